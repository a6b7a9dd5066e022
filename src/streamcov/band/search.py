"""Finds the bandwidth: computes lags until each criterion's minimiser is proven."""

from dataclasses import dataclass

import numpy as np

from streamcov.band.certificate import mass_bounds
from streamcov.band.geometry import Floats, both_triangles
from streamcov.band.plan import BandPlan
from streamcov.band.spectrum import squares_by_fft
from streamcov.band.sure import Criterion, Curve, LagSums
from streamcov.band.tiles import squares_by_tiles
from streamcov.options import Options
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
    variables: Variables,
    deviations: Floats,
    criteria: set[Criterion],
    options: Options,
    plan: BandPlan,
    executor: Executor,
) -> Search:
    """On the filled data with these standard deviations. With a given τ, no further lags are spent on a proof."""
    geometry, route = plan.geometry, plan.route(options.all_tau, options.tau)
    exponent = int(np.frexp(deviations.max())[1])
    deviations = np.ldexp(deviations, -exponent)
    data, variances = variables.with_lengths(deviations), deviations**2
    # Exact zeros at the lags that no two used variables have, or a transform's rounding would pick among ties.
    occurs = geometry.pair_sums(1.0 * (variables.status == USED)) > 0.5
    products = geometry.pair_sums(variances).clip(0) * occurs

    at_most, total, lags = None, 0.0, plan.p
    if route == "certificate":
        at_most, total = mass_bounds(data, plan, executor)
        lags = geometry.n_lags if options.all_tau else min(geometry.n_lags, max(plan.first_lags, options.tau or 0))
    upper = np.zeros((2, 0))
    while True:
        if plan.tile_cost(lags) > plan.fft_cost or route == "fft":
            route, upper = "fft", np.tile(squares_by_fft(data, plan, executor).clip(0) * occurs, (2, 1))
        else:
            upper = np.hstack([upper, squares_by_tiles(data, slice(upper.shape[1], lags), plan, executor)])
        if upper.shape[1] == plan.p:
            total = float(both_triangles(upper[1]).sum())
        sums = LagSums(both_triangles(upper[0, : geometry.n_lags]), products, total, variances.sum() ** 2, at_most)
        curves = {criterion: criterion.curve(sums) for criterion in criteria}
        needed = max(curve.last_rival for curve in curves.values())
        if options.tau or not needed:
            return Search(sums, curves, "tiles" if route != "fft" and lags >= geometry.n_lags else route, exponent)
        lags = min(max(needed, lags + plan.block_width), WIDENING * lags, geometry.n_lags)
