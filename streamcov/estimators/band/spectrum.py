"""Every lag's sum of squared covariances by Fourier transforms, for few observations.

s_ij² is the sum over observations u and v of (x_ui x_vi)(x_uj x_vj). So the sums by lag are the
autocorrelations of the products x_u x_v, added over all u and v.
"""

import itertools
from functools import partial

import numpy as np
import scipy.fft

from streamcov.estimators.band.geometry import Floats
from streamcov.estimators.band.plan import BandPlan
from streamcov.kernels.emitter import aligned
from streamcov.kernels.spectrum import LANES, add_power
from streamcov.prepared.standardised import Standardised
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import even_spans, length, spans

READ_WIDTH = 8192


def _turns(remainders: int, points: int) -> list[Floats]:
    """The angles of c at each level of splitting, as (remainders, parts, LANES) in whole turns.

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


def _power(data: Standardised, first: slice, second: slice, remainders: int, points: int) -> Floats:
    left = _observations(data, first)
    right = left if first == second else _observations(data, second)
    levels, folds = _turns(remainders, points // 4), -(-data.p // points)
    # Modulo x^points − c, each further stretch of a series counts c times as much.
    weights, roots = _as_points(levels[0] * np.arange(folds)[:, None]), _as_points(np.hstack(levels) / 4)
    series, remainder = np.zeros(folds * points), aligned((points, 2 * LANES), float)
    power = aligned((remainders, points, LANES), float)
    power[:] = 0
    for u, v in np.ndindex(len(left), len(right)):
        if first.start + u > second.start + v:
            continue
        np.multiply(left[u], right[v], out=series[: data.p])
        if first.start + u == second.start + v:  # the others stand for (v, u) too
            series *= np.sqrt(0.5)
        for k in range(remainders):
            np.matmul(series.reshape(folds, points).T, weights[k], out=remainder)
            add_power(remainder, roots[k], power[k])
    return power


def squares_by_fft(data: Standardised, plan: BandPlan, executor: Executor) -> Floats:
    """At every lag, the sum of squared products over the pairs i ≤ j."""
    remainders, points = plan.fft_shape
    size = remainders * points * LANES
    pairs = itertools.combinations_with_replacement(even_spans(plan.n, plan.fft_rows), 2)
    small = (plan.n / plan.fft_rows) ** 2 * size <= 4 * plan.n * plan.p  # or the journal would outgrow the data
    tasks = [
        Task(
            partial(_power, data, first, second, remainders, points),
            length(first) * length(second) / (1 + (first == second)),
            id=("spectrum", first, second) if small else (),
        )
        for first, second in pairs
    ]
    per_thread = max(1, plan.task_bytes // (64 * size))  # each result is a whole spectrum
    power = sum(executor.map("Every lag", tasks, per_thread))
    turns, in_order = _turns(remainders, points)[-1], np.empty(size)
    in_order[(np.minimum(turns, 1 - turns) * 2 * size).astype(np.intp)] = power
    return scipy.fft.dct(in_order)[: plan.p] / size
