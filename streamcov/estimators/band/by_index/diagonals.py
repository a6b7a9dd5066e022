"""Stores the estimate by position and lag.

Listing the entries, as by distance, takes three times as long here: 1.7 s against 0.6 s on 1,000 × 200,000, or 8% more
for the whole run, and 10% more disk. Other programs also read this layout, which docs/format.md promises.
"""

import itertools
from functools import partial
from typing import Any

import numpy as np

from streamcov.estimators.band.entries import EntryValues
from streamcov.estimators.band.plan import BandPlan
from streamcov.pairs.window import Window
from streamcov.results.estimate import CHUNK_ENTRIES, create_diagonals
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import positions_of, spans


def _write_chunk(entries: EntryValues, arrays: list[Any], plan: BandPlan, own: slice, lags: slice) -> None:
    has_lag = plan.contigs.have_lag(Window(own, lags, plan.p))
    if not has_lag.any():
        return
    chunks = np.empty((len(arrays), *has_lag.shape))
    weights = entries.taper.weights(positions_of(lags), entries.tau)
    for panel in spans(own.start, min(own.stop, plan.p - lags.start), plan.panel_width):
        values = entries.in_window(Window(panel, lags, plan.p))
        np.multiply(values, weights, out=chunks[:, panel.start - own.start : panel.stop - own.start])
    np.copyto(chunks, np.nan, where=~has_lag)
    for array, chunk in zip(arrays, chunks, strict=True):
        array[own, lags] = chunk


def write_diagonals(entries: EntryValues, n_lags: int, plan: BandPlan, executor: Executor) -> None:
    """Each task writes one chunk, which is a whole number of panels high."""
    width, n_panels = min(n_lags, 2 * plan.panel_width), -(-plan.p // plan.panel_width)
    per_chunk = max(1, min(CHUNK_ENTRIES // (width * plan.panel_width), n_panels // (8 * plan.threads)))
    height = min(plan.p, per_chunk * plan.panel_width)
    arrays = create_diagonals(entries.folder, (plan.p, n_lags), (height, width), entries.is_pairwise)
    chunks = itertools.product(spans(0, plan.p, height), spans(0, n_lags, width))
    executor.run("Estimate", [Task(partial(_write_chunk, entries, arrays, plan, *chunk)) for chunk in chunks])
