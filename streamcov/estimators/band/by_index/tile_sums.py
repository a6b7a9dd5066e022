"""The sums of squared covariances by lag, from matrix products."""

from functools import partial

import numpy as np

from streamcov.estimators.band.plan import OVERHANG, TASK_COST, BandPlan
from streamcov.kernels.moments import Floats
from streamcov.pairs.window import Window
from streamcov.prepared.standardised import Standardised
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import length, spans


def _squares(data: Standardised, plan: BandPlan, panels: list[slice], lags: slice) -> tuple[int, Floats]:
    sums = np.zeros((2, length(lags)))
    for panel in panels:
        window = Window(panel, lags, data.p)
        if plan.contigs.divide(window):
            products = plan.backend.by_lag(data, window, slice(0, data.n))
            sums[0] += np.einsum("ik,ik->k", products, products * plan.contigs.have_lag(window))
            sums[1] += np.einsum("ik,ik->k", products, products)
        else:
            sums += plan.backend.squares_by_lag(data, window)
    return lags.start, sums


def squares_by_tiles(data: Standardised, lags: slice, plan: BandPlan, executor: Executor) -> Floats:
    """(2, lags): the sums of squared products over the pairs i ≤ j on one contig, and on any."""
    sums, tasks = np.zeros((2, lags.stop)), []
    for segment in spans(lags.start, lags.stop, plan.window_lags):
        panels = spans(0, plan.p - segment.start, plan.panel_width)
        panel_cost = plan.panel_width * (length(segment) + OVERHANG) * plan.n
        per_task = max(1, min(int(TASK_COST // panel_cost), len(panels) // (8 * plan.threads)))
        for own in (panels[some] for some in spans(0, len(panels), per_task)):
            cost = len(own) * min(length(segment), plan.p - segment.start - own[0].start)
            tasks.append(Task(partial(_squares, data, plan, own, segment), cost, id=("window squares", segment, own)))
    for first, share in executor.map(f"Lags to {lags.stop:,}", tasks):
        sums[:, first : first + share.shape[1]] += share
    return sums[:, lags]
