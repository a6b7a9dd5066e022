"""The squared covariances between blocks of variables, from the blocks' Gram matrices as in `certificate`."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np

from streamcov.estimators.band.geometry import Floats
from streamcov.estimators.band.near_tiles import Tiles
from streamcov.estimators.band.plan import BandPlan
from streamcov.prepared.standardised import Standardised
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import even_spans, length, spans

# A mass is only a bound, so it may be summed in float32, DEPTH terms at a time, and raised by all that rounding can
# cost. Beside the noise between two blocks that allowance grows with n.
DEPTH, MOST_SINGLE_ROWS = 1024, 1000
BLOCKS_AT_ONCE = 256


def _grams(data: Standardised, tiles: Tiles, first: slice, second: slice, dtype: Any) -> tuple[Any, Floats]:
    """A row for each block with this part of its Gram matrix, and their sum in float64."""
    shape, per_read = (length(first), length(second)), max(1, tiles.panel_width // tiles.width)
    rows, columns = np.triu_indices(shape[0])  # on the diagonal, one triangle stands for both
    kept, weights = rows * shape[0] + columns, np.where(rows == columns, math.sqrt(0.5), 1)
    grams = np.empty((-(-tiles.p // tiles.width), len(kept) if second is first else math.prod(shape)), dtype)
    whole, sums = np.zeros(grams.shape[1]), np.empty((per_read, *shape))
    for blocks in spans(0, len(grams), per_read):
        sums[:] = 0
        for panel in spans(blocks.start * tiles.width, min(blocks.stop * tiles.width, tiles.p), tiles.panel_width):
            left = data.read(positions := tiles.positions(panel), first)
            right = left if second is first else data.read(positions, second)
            for block, gram in zip(spans(0, len(left), tiles.width), sums, strict=False):
                gram += left[block].T @ right[block]
        entries = sums[: length(blocks)].reshape(length(blocks), -1)
        grams[blocks] = entries = entries.take(kept, axis=1) * weights if second is first else entries
        whole += entries.sum(axis=0)
    return grams, whole


def _masses(data: Standardised, tiles: Tiles, n_lags: int, first: slice, second: slice) -> tuple[Floats, float]:
    """The share of these two blocks of observations."""
    grams, whole = _grams(data, tiles, first, second, np.float32 if data.n <= MOST_SINGLE_ROWS else float)
    allowances = np.sqrt(np.einsum("ij,ij->i", grams, grams, dtype=float) * np.finfo(grams.dtype).eps * (DEPTH / 2 + 8))
    masses = np.zeros(n_lags + 1)
    for own in spans(0, len(grams), BLOCKS_AT_ONCE):
        products = np.outer(allowances[own], allowances[own.start :])
        for terms in even_spans(grams.shape[1], DEPTH):
            products += grams[own, terms] @ grams[own.start :, terms].T
        products[:, : length(own)] *= np.tri(length(own)).T - np.eye(length(own)) / 2
        least = tiles.least.read(own, slice(own.start, len(grams)))
        masses += np.bincount(least.ravel(), products.ravel(), len(masses))
    return 4 * masses, 2 * float(whole @ whole)


def far_masses(
    data: Standardised, tiles: Tiles, n_lags: int, plan: BandPlan, executor: Executor
) -> tuple[Floats, float]:
    """At least the squared covariances between blocks, by their least lag; and exactly those of all pairs."""
    rows = min(math.isqrt(plan.task_bytes // (16 * tiles.least.rows.size)), 256, -(-plan.n // 3))
    tasks = [
        Task(
            partial(_masses, data, tiles, n_lags, first, second),
            2 - (first is second),
            id=("certificate by distance", first, second),
        )
        for first, second in itertools.combinations_with_replacement(even_spans(plan.n, rows), 2)
    ]
    masses, total = np.zeros(n_lags + 1), 0.0
    for part, share in executor.map("Certificate", tasks, per_thread=8):
        masses, total = masses + part, total + share
    return masses, total
