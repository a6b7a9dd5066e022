"""Covariances by variable and lag, from matrix products."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided

from streamcov.estimators.band.geometry import Floats, Geometry
from streamcov.estimators.band.plan import STRIP, TASK_COST, TILE_ROWS, BandPlan
from streamcov.kernels.emitter import aligned
from streamcov.kernels.float_products import GROUP, add_window_squares, multiply_windows
from streamcov.prepared.standardised import ROW_BLOCK, Standardised
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import length, spans


def _reach(panel: slice, lags: slice, p: int) -> slice:
    return slice(panel.start + lags.start, min(panel.stop + lags.stop - 1, p))


def _steps(lags: slice) -> int:
    """The groups of partners that a group has at these lags."""
    return -(-(length(lags) + GROUP - 1) // GROUP)


def band_tile(data: Standardised, panel: slice, lags: slice, rows: slice | None = None) -> Floats:
    """A view (strips, GROUP, lags) of the products of the panel's variables with those `lags` later.

    It is 0 past the last variable. Only the last panel may end within a strip.
    """
    strips, rows = np.arange(-(-length(panel) // GROUP)), rows or slice(0, data.n)
    products = aligned((len(strips), GROUP, GROUP * _steps(lags)), np.float64)
    products[:], wanted = 0, np.ones((len(strips), _steps(lags)), bool)
    reach = _reach(panel, lags, data.p)
    # A few partners at a time, so that they are multiplied while they are in the cache.
    parts = spans(reach.start, reach.stop, STRIP) if lags.start else [panel, *spans(panel.stop, reach.stop, STRIP)]
    for block in spans(rows.start, rows.stop, TILE_ROWS):
        left = data.groups(panel, block)
        for part in parts:
            firsts = np.column_stack([strips, strips - (part.start - reach.start) // GROUP])
            right = left if part is panel else data.groups(part, block)
            multiply_windows(left, right, firsts, wanted, products, False, data.even)
    return by_lag(products, length(lags))


def by_lag(products: Floats, n_lags: int) -> Floats:
    """From (strips, variables, partners) to a view (strips, variables, lags): row i starts i further on."""
    across, down, along = products.strides
    return as_strided(products, (*products.shape[:2], n_lags), (across, down + along, along))


def _squares(data: Standardised, geometry: Geometry, panels: list[slice], lags: slice) -> tuple[int, Floats]:
    sums = np.zeros((2, length(lags)))
    for panel in panels:
        room, reach = geometry.room(panel), _reach(panel, lags, data.p)
        crosses = room[0] + panel.start < reach.stop  # into another contig
        if data.n <= ROW_BLOCK and not crosses:  # each product is then squared while it is in the cache
            found, rows = np.zeros((_steps(lags), GROUP, GROUP)), slice(0, data.n)
            right = data.groups(reach, rows)
            left = data.groups(panel, rows) if lags.start else right[: -(-length(panel) // GROUP)]
            add_window_squares(left, right, aligned((GROUP**2,), float), found.reshape(len(found), -1))
            sums += by_lag(np.hstack(list(found))[None], length(lags))[0].sum(axis=0)
            continue
        tile = band_tile(data, panel, lags)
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
    width, tasks = plan.panel_width, []
    for segment in spans(lags.start, lags.stop, width * (2 if data.n <= ROW_BLOCK else 4)):
        panels, cost = spans(0, plan.p - segment.start, width), width * (length(segment) + GROUP) * plan.n
        for group in spans(0, len(panels), max(1, min(int(TASK_COST // cost), len(panels) // (8 * plan.threads)))):
            job = partial(_squares, data, plan.geometry, panels[group], segment)
            partners = min(length(segment), plan.p - segment.start - panels[group.start].start)
            tasks.append(Task(job, length(group) * partners, id=("lags by index", segment, panels[group])))
    for first, part in executor.map(f"Lags to {lags.stop:,}", tasks):
        sums[:, first : first + part.shape[1]] += part
    return sums[:, lags]
