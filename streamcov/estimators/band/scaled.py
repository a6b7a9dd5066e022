"""The data as the search takes them: scaled so that no fourth power overflows, and condensed if they are tall."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from streamcov.estimators.band.plan import BandPlan
from streamcov.kernels.moments import Floats
from streamcov.pairs.window import Window
from streamcov.prepared.standardised import Standardised
from streamcov.prepared.variables import Variables
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import even_spans

TASK_ROWS, MOST_TASKS = 2**15, 256


def _upper_triangle(unit_vectors: Standardised, plan: BandPlan, rows: slice) -> Floats:
    """The products of the pairs i ≤ j on these rows, in the order of i and then j."""
    every = slice(0, plan.p)
    has_partner = np.tri(plan.p, dtype=bool)[::-1]
    return plan.backend.by_lag(unit_vectors, Window(every, every, plan.p), rows)[has_partner]


def condense(unit_vectors: Standardised, plan: BandPlan, executor: Executor) -> Floats:
    """At most p observations of each variable, whose products are the correlations: a Cholesky factor.

    The many rows of tall data are then gone through only once.
    """
    count = min(MOST_TASKS, 2 ** max(2, round(math.log2(plan.n / TASK_ROWS))))
    job = partial(_upper_triangle, unit_vectors, plan)
    tasks = [Task(partial(job, rows), id=("condense", rows)) for rows in even_spans(plan.n, -(-plan.n // count))]
    upper = np.zeros((plan.p, plan.p))
    upper[np.tri(plan.p, dtype=bool).T] = sum(executor.map("Every pair", tasks, per_thread=1))
    # With pivots, since the matrix may be singular.
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(upper.T, tol=1e-15, lower=True, overwrite_a=True)
    return np.tril(factor[:, :rank])[np.argsort(order)]


@dataclass(frozen=True, slots=True)
class ScaledData:
    variables: Variables
    plan: BandPlan  # for the rows of `data`
    data: Standardised  # whose products are the covariances over 4 ** `exponent`
    variances: Floats  # in that unit too
    exponent: int
    with_lengths: Callable[[Floats], Standardised]  # the same vectors at other lengths
    is_condensed: bool

    @classmethod
    def of(cls, variables: Variables, standardize: bool, plan: BandPlan, executor: Executor) -> "ScaledData":
        deviations = variables.deviation(standardize)
        if variables.pairwise:  # dividing a filled variable by its share of rows makes its covariances unbiased
            deviations /= np.sqrt(variables.share)
        exponent = int(np.frexp(deviations.max())[1])
        deviations = np.ldexp(deviations, -exponent)
        with_lengths: Callable[[Floats], Standardised] = variables.with_lengths
        if is_tall := plan.is_tall:
            factor = variables.workspace.matrix(condense(variables.with_lengths(1.0), plan, executor))
            with_lengths = partial(Standardised.scaled, factor, variables.workspace)
            plan = replace(plan, n=factor.rows.size)
        return cls(variables, plan, with_lengths(deviations), deviations**2, exponent, with_lengths, is_tall)

    def unscaled(self, squares: Any) -> Any:
        """Sums of squared covariances in the input's unit, where they may be infinite."""
        with np.errstate(over="ignore"):
            return np.ldexp(squares, 4 * self.exponent)
