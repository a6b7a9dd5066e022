"""Covariances by variable and lag, from matrix products."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from streamcov.band.geometry import Floats, Geometry
from streamcov.band.plan import STRIP, TASK_COST, BandPlan
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import length, spans
from streamcov.runtime.standardised import Standardised

T = TypeVar("T")


def band_tile(data: Standardised, panel: slice, lags: slice) -> Floats:
    """A view (strips, STRIP, lags) of the products of the panel's variables with those `lags` later.

    It is 0 past the panel's end, and past the last variable.
    """
    strips = spans(0, length(panel), STRIP)
    reach = slice(panel.start + lags.start, min(panel.stop + lags.stop - 1, data.p))
    products = np.zeros((len(strips), STRIP, length(lags) + STRIP))
    for rows in data.row_blocks:
        right = data.read(reach, rows)
        left = data.read(panel, rows) if lags.start else right
        for strip, out in zip(strips, products, strict=True):
            partners = right[strip.start : strip.stop + length(lags) - 1].T
            part = out[: length(strip), : partners.shape[1]]
            if rows.start:
                part += left[strip] @ partners
            else:
                np.matmul(left[strip], partners, out=part)
    return by_lag(products)


def by_lag(products: Floats) -> Floats:
    """From (strips, STRIP, lags + STRIP) by partner to a view (strips, STRIP, lags): row i starts i further on."""
    across, down, along = products.strides
    return as_strided(products, (len(products), STRIP, products.shape[2] - STRIP), (across, down + along, along))


def tile_tasks(plan: BandPlan, lags: slice, job: Callable[[list[slice], slice], T]) -> Iterator[Task[T]]:
    """Tasks that call ``job(panels, lags)`` once for every tile that has a pair at these lags."""
    width = plan.panel_width
    for segment in spans(lags.start, lags.stop, 2 * width):
        panels = spans(0, plan.p - segment.start, width)
        cost = width * (length(segment) + STRIP) * plan.n
        share = max(1, min(int(TASK_COST // cost), len(panels) // (8 * plan.threads)))
        for group in spans(0, len(panels), share):
            yield Task(partial(job, panels[group], segment), cost * length(group), key=(segment, panels[group]))


def _squares(data: Standardised, geometry: Geometry, panels: list[slice], lags: slice) -> tuple[int, Floats]:
    sums = np.zeros((2, length(lags)))
    for panel in panels:
        tile, room = band_tile(data, panel, lags), geometry.room(panel)
        squares = np.einsum("sik,sik->k", tile, tile)
        sums[1] += squares
        if room.min() < lags.stop:
            lagged = tile.reshape(-1, length(lags))[: len(room)] * (np.arange(lags.start, lags.stop) < room[:, None])
            squares = np.einsum("ik,ik->k", lagged, lagged)
        sums[0] += squares
    return lags.start, sums


def squares_by_tiles(data: Standardised, lags: slice, plan: BandPlan, executor: Executor) -> Floats:
    """(2, lags): the sums of squared products over the pairs i ≤ j on one contig, and on any."""
    sums = np.zeros((2, lags.stop))
    tasks = list(tile_tasks(plan, lags, partial(_squares, data, plan.geometry)))
    for first, part in executor.map(f"Lags to {lags.stop:,}", tasks):
        sums[:, first : first + part.shape[1]] += part
    return sums[:, lags]
