"""The bandwidth that the options ask for, as a result records it."""

import math
from typing import Any

import numpy as np
import xarray as xr

from streamcov.band.plan import BandPlan
from streamcov.band.search import search
from streamcov.band.sure import Criterion
from streamcov.options import Options
from streamcov.runtime.execute import Executor
from streamcov.runtime.variables import Variables


def choose_bandwidth(
    variables: Variables, effective_n: float, mixed_units: bool, options: Options, plan: BandPlan, executor: Executor
) -> tuple[dict[str, Any], xr.Dataset]:
    """The band's part of the summary, and its curves."""
    log_n = math.log(effective_n)
    c = log_n if options.c == "logn" else float(options.c)
    asked, aic, bic = (Criterion(effective_n, penalty, options.taper) for penalty in (c, 2.0, log_n))
    # Dividing a filled variable by its share of rows makes its covariances unbiased.
    deviations = variables.deviation(standardize=mixed_units)
    deviations /= np.sqrt(variables.share) if variables.pairwise else 1
    found = search(variables, deviations, {asked, aic, bic}, options, plan, executor)
    curve, sums, known = found.curves[asked], found.sums, len(found.sums.squares)
    tau, used = options.tau or curve.tau, variables.used

    def rescaled(values: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.ldexp(values, 4 * found.exponent)

    sure = float(rescaled(asked.at(sums, tau)))
    summary = {
        "tau": tau,
        "unit": "index",
        "c": int(c) if c.is_integer() else c,
        "taper": options.taper,
        "sure": sure if math.isfinite(sure) else None,
        "certified": curve.certified and tau == curve.tau,
        "standardized": mixed_units or options.standardize,
        "given": options.tau is not None,
        "tau_aic": found.curves[aic].tau,
        "tau_bic": found.curves[bic].tau,
        "certified_aic": found.curves[aic].certified,
        "certified_bic": found.curves[bic].certified,
        "route": found.route,
        "exact_lags": known,
        "span": min(int(used[-1] - used[0] + 1), plan.geometry.n_lags),
        "entries": plan.geometry.entries(tau),
    }
    curves = xr.Dataset(
        {
            "sure": ("tau", rescaled(curve.exact)),
            "sure_aic": ("tau", rescaled(found.curves[aic].exact)),
            "sure_bic": ("tau", rescaled(found.curves[bic].exact)),
            "lower_bound": ("far_tau", rescaled(curve.at_least)),
            "A": ("lag", rescaled(sums.squares)),
            "B": ("lag", rescaled(sums.products[:known])),
            "total_A": ((), rescaled(sums.total)),
            "total_B": ((), rescaled(sums.total_products)),
        },
        {"tau": np.arange(known) + 1, "far_tau": np.arange(known, plan.geometry.n_lags) + 1, "lag": np.arange(known)},
    )
    return summary, curves
