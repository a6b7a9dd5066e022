"""Finds the bandwidth: computes lags until each criterion's minimiser is proven."""

from dataclasses import dataclass

import numpy as np

from streamcov.band.certificate import mass_bounds
from streamcov.band.plan import BandPlan
from streamcov.band.spectrum import squares_by_fft
from streamcov.band.sure import Criterion, Curve, LagSums, both_triangles, pair_sums
from streamcov.band.tiles import squares_by_tiles
from streamcov.runtime.execute import Executor
from streamcov.runtime.variables import USED, Variables

WIDENING = 4  # no lag is computed twice, so small steps cost little


@dataclass(frozen=True, slots=True)
class Search:
    """The sums and curves are those of the data divided by 2**exponent, so no fourth power overflows."""

    sums: LagSums
    curves: dict[Criterion, Curve]
    route: str
    exponent: int


def search(
    variables: Variables, criteria: set[Criterion], route: str, tau: int | None, plan: BandPlan, executor: Executor
) -> Search:
    """With a given `tau`, the lags below it are computed and no more are spent on a proof."""
    p, exponent = plan.p, variables.common_exponent
    data = variables.for_covariances(exponent)
    # Exact zeros at the lags that no two used variables have, or a transform's rounding would pick among ties.
    occurs = pair_sums((variables.status == USED).astype(float)) > 0.5
    products = pair_sums(variables.variance(exponent)).clip(0) * occurs

    at_most, total, lags = None, 0.0, p
    if route == "certificate":
        at_most, total = mass_bounds(data, plan, executor)
        lags = min(p, max(plan.first_lags, tau or 0))
    upper = np.zeros(0)
    while True:
        if plan.tile_cost(lags) > plan.fft_cost or route == "fft":
            route, upper = "fft", squares_by_fft(data, plan, executor).clip(0) * occurs
        else:
            upper = np.append(upper, squares_by_tiles(data, slice(len(upper), lags), plan, executor))
        squares = both_triangles(upper)
        sums = LagSums(squares, products, float(squares.sum()) if len(squares) == p else total, at_most)
        curves = {criterion: criterion.curve(sums) for criterion in criteria}
        needed = max(curve.last_rival for curve in curves.values())
        if tau or not needed:
            return Search(sums, curves, "tiles" if route != "fft" and lags == p else route, exponent)
        lags = min(max(needed, lags + plan.block_width), WIDENING * lags, p)
