"""Tall data as few observations with the same covariances, so that the rows are gone through once."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg

from streamcov.estimators.band.geometry import Floats
from streamcov.estimators.band.plan import BandPlan
from streamcov.estimators.band.tiles import band_tile
from streamcov.prepared.standardised import Standardised
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import even_spans
from streamcov.runtime.panels import Panels, Workspace

FEWEST_ROWS, ROWS_PER_VARIABLE = 4096, 8
TASK_ROWS, MOST_TASKS = 2**15, 256


def is_tall(plan: BandPlan) -> bool:
    """And narrow enough for a task to hold the whole matrix."""
    return plan.n >= max(FEWEST_ROWS, ROWS_PER_VARIABLE * plan.p) and 32 * plan.p**2 <= plan.task_bytes


def _within(p: int) -> np.ndarray:
    """By variable and lag, whether there is a partner."""
    return np.tri(p, dtype=bool)[::-1]


def _products(unit_vectors: Standardised, rows: slice) -> Floats:
    """One triangle, row by row."""
    p = unit_vectors.p
    return band_tile(unit_vectors, slice(0, p), slice(0, p), rows).reshape(-1, p)[:p][_within(p)]


def condense(unit_vectors: Standardised, workspace: Workspace, executor: Executor) -> Panels:
    """At most p observations of each variable, whose products are the correlations: a Cholesky factor."""
    n, p, even = unit_vectors.n, unit_vectors.p, replace(unit_vectors, even=True)
    count = min(MOST_TASKS, 2 ** max(2, round(math.log2(n / TASK_ROWS))))
    tasks = [Task(partial(_products, even, rows), id=("condense", rows)) for rows in even_spans(n, -(-n // count))]
    upper = np.zeros((p, p))
    upper[np.tri(p, dtype=bool).T] = sum(executor.map("Every pair", tasks, per_thread=1))
    # With pivots, since the matrix may be singular.
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(upper.T, tol=1e-15, lower=True, overwrite_a=True)
    return workspace.matrix(np.tril(factor[:, :rank])[np.argsort(order)])
