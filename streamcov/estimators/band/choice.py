"""The bandwidth that the options ask for, as a result records it."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from streamcov.estimators.band.by_distance import DistanceSurvey
from streamcov.estimators.band.by_index import IndexSurvey
from streamcov.estimators.band.certificate import Masses, block_masses
from streamcov.estimators.band.condense import condense, is_tall
from streamcov.estimators.band.geometry import Floats
from streamcov.estimators.band.plan import BandPlan
from streamcov.estimators.band.search import Survey, search
from streamcov.estimators.band.sure import Criterion
from streamcov.estimators.band.tapers import Taper
from streamcov.options import Options
from streamcov.prepared.data import PreparedData
from streamcov.prepared.standardised import Standardised
from streamcov.results.store import read_attributes
from streamcov.results.stored import Stored
from streamcov.runtime.execute import Executor
from streamcov.sources.locations import INDEX, KM

EVEN_RATIO = 100  # between deviations; folding then costs the smallest covariances at most two digits


@dataclass(frozen=True, slots=True)
class Choice:
    summary: dict[str, Any]
    curves: xr.Dataset
    survey: Survey
    taper: Taper
    vectors: Callable[[Floats], Standardised]  # whose products are the covariances, given the deviations
    carried_over: bool  # whether an earlier certificate served


def _kept_masses(earlier: Stored, plan: BandPlan) -> Masses | None:
    kept = read_attributes(earlier.folder, "band").get("masses")
    return Masses(**kept) if kept and kept["block_width"] == plan.block_width else None


def choose_bandwidth(
    prepared: PreparedData,
    earlier: Stored | None,
    options: Options,
    plan: BandPlan,
    executor: Executor,
) -> Choice:
    """`earlier` is a result for the first of these rows."""
    variables, locations, effective_n = prepared.variables, prepared.locations, prepared.effective_n.value
    mixed_units = len(prepared.source.var) > 1
    if options.taper == "auto":
        options = replace(options, taper="gaspari-cohn" if locations and locations.on_sphere else "band")
    log_n = math.log(effective_n)
    c = log_n if options.c == "logn" else float(options.c)
    asked, aic, bic = (Criterion(effective_n, penalty) for penalty in (c, 2.0, log_n))
    # Dividing a filled variable by its share of rows makes its covariances unbiased.
    deviations = variables.deviation(standardize=mixed_units)
    deviations /= np.sqrt(variables.share) if variables.pairwise else 1
    exponent = int(np.frexp(deviations.max())[1])
    deviations = np.ldexp(deviations, -exponent)  # so that no fourth power overflows
    vectors: Callable[[Floats], Standardised] = variables.with_lengths
    if tall := is_tall(plan):
        factor = condense(variables.with_lengths(1.0), variables.workspace, executor)
        vectors, plan = partial(Standardised.scaled, factor, variables.workspace), replace(plan, n=factor.rows.size)
    kept = _kept_masses(earlier, plan) if earlier and not (tall or mixed_units or options.standardize) else None
    kept = kept if (variables.share[variables.used] == 1).all() else None  # new rows would move what fills the gaps
    find_masses = partial(
        block_masses, exponent=exponent, earlier=kept, plan=plan, workspace=variables.workspace, executor=executor
    )
    data = replace(vectors(deviations), even=bool(deviations[variables.used].min() * EVEN_RATIO >= deviations.max()))
    survey: Survey = (
        DistanceSurvey(variables, data, deviations, locations, options, plan, executor)
        if locations
        else IndexSurvey(variables, data, deviations, options, plan, executor, find_masses)
    )
    taper, lags, unit = Taper(options.taper, not locations), survey.lags, locations.unit if locations else INDEX
    sums, found = search(survey, {asked, aic, bic}, taper, options.tau, options.all_tau)
    curve, known = found[asked], len(sums.squares)
    tau, exact_taus = options.tau or curve.tau, lags.taus[: len(curve.exact)]
    # On the globe a wider taper would not be positive definite, but a mixture of the widest with no taper is.
    if taper.name == "gaspari-cohn" and unit == KM and not options.tau and tau == lags.taus[-1]:
        taper = replace(taper, alpha=asked.best_alpha(sums, taper, tau))

    def rescaled(values: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.ldexp(values, 4 * exponent)

    sure = float(rescaled(asked.at(sums, taper, tau)))
    summary = {
        "tau": tau,
        "unit": unit,
        "step": survey.step,
        "c": int(c) if c.is_integer() else c,
        "taper": options.taper,
        "alpha": taper.alpha,
        "sure": sure if math.isfinite(sure) else None,
        "certified": curve.certified and tau == curve.tau,
        "standardized": mixed_units or options.standardize,
        "given": options.tau is not None,
        "tau_aic": found[aic].tau,
        "tau_bic": found[bic].tau,
        "certified_aic": found[aic].certified,
        "certified_bic": found[bic].certified,
        "route": survey.route,
        "exact_to": exact_taus[-1].item(),
        "span": survey.span(),
        "contigs": len(plan.geometry.sizes),
        "entries": survey.entries(taper.reach(tau)),
    }
    axes = {"tau": exact_taus, "far_tau": lags.taus[len(exact_taus) :], "lag": lags.bounds[:known]}
    curves = xr.Dataset(
        {
            "sure": ("tau", rescaled(curve.exact)),
            "sure_aic": ("tau", rescaled(found[aic].exact)),
            "sure_bic": ("tau", rescaled(found[bic].exact)),
            "lower_bound": ("far_tau", rescaled(curve.at_least)),
            "A": ("lag", rescaled(sums.squares)),
            "B": ("lag", rescaled(sums.products[:known])),
            "pairs": ("lag", survey.pairs()[:known]),
            "total_A": ((), rescaled(sums.total)),
            "total_B": ((), rescaled(sums.total_products)),
        },
        {name: (name, values, {"units": unit} if locations else {}) for name, values in axes.items()},
    )
    masses = None if tall else survey.masses
    return Choice(
        summary,
        curves.assign_attrs({"masses": asdict(masses)} if masses else {}),
        survey,
        taper,
        vectors,
        bool(masses and kept),
    )
