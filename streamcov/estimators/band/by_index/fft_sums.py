"""Every lag's sum of squared covariances by Fourier transforms, for few observations.

As `row_pairs` shows, they are the autocorrelations of the series x_u x_v, added over all observations u and v.
"""

from functools import partial

import numpy as np
import scipy.fft

from streamcov.estimators.band.plan import BandPlan
from streamcov.estimators.band.row_pairs import sum_over_row_pairs
from streamcov.kernels.emitter import aligned
from streamcov.kernels.moments import Floats
from streamcov.kernels.spectrum import LANES, add_power
from streamcov.pairs.tile import Tile, triangle
from streamcov.prepared.standardised import Standardised
from streamcov.runtime.execute import Executor
from streamcov.runtime.grid import even_spans, length, spans

READ_WIDTH = 8192


def _turns(remainders: int, points: int) -> list[Floats]:
    """The angles of c at each level of splitting, as (remainders, splits, LANES) in whole turns.

    They lie halfway between the usual frequencies, so none is its own mirror image and half of them are enough.
    """
    count = remainders * LANES
    levels = [((np.arange(count) + 0.5) / (2 * count)).reshape(remainders, 1, LANES)]
    while levels[-1].shape[1] < points:
        levels.append(((levels[-1][:, :, None] + np.arange(4)[:, None]) / 4).reshape(remainders, -1, LANES))
    return levels


def _as_points(turns: Floats) -> Floats:
    return np.concatenate([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], axis=-1)


def _observations(data: Standardised, rows: slice) -> Floats:
    out = np.empty((length(rows), data.p))
    for panel in spans(0, data.p, READ_WIDTH):
        out[:, panel] = data.read(panel, rows).T
    return out


def _power(data: Standardised, remainders: int, points: int, rows: Tile[slice]) -> Floats:
    left, right = rows.map(partial(_observations, data))
    levels, folds = _turns(remainders, points // 4), -(-data.p // points)
    # Modulo x^points − c, each further stretch of a series counts c times as much.
    weights, roots = _as_points(levels[0] * np.arange(folds)[:, None]), _as_points(np.hstack(levels) / 4)
    series, remainder = np.zeros(folds * points), aligned((points, 2 * LANES), float)
    power = aligned((remainders, points, LANES), float)
    power[:] = 0
    for pair in rows.split(1):
        u, v = pair.places_in(rows)
        np.multiply(left[u.start], right[v.start], out=series[: data.p])
        if pair.on_diagonal:  # the others stand for (v, u) too
            series *= np.sqrt(0.5)
        for k in range(remainders):
            np.matmul(series.reshape(folds, points).T, weights[k], out=remainder)
            add_power(remainder, roots[k], power[k])
    return power


def squares_by_fft(data: Standardised, plan: BandPlan, executor: Executor) -> Floats:
    """At every lag, the sum of squared products over the pairs i ≤ j."""
    remainders, points = plan.fft_shape
    size = remainders * points * LANES
    # Spectra are journalled only where they would not outgrow the data.
    step = ("spectrum",) if (plan.n / plan.fft_rows) ** 2 * size <= 4 * plan.n * plan.p else ()
    share, tiles = partial(_power, data, remainders, points), triangle(even_spans(plan.n, plan.fft_rows))
    power = sum_over_row_pairs("Every lag", step, share, tiles, executor, plan.waiting_spectra(size))
    turns, in_order = _turns(remainders, points)[-1], np.empty(size)
    in_order[(np.minimum(turns, 1 - turns) * 2 * size).astype(np.intp)] = power
    return scipy.fft.dct(in_order)[: plan.p] / size
