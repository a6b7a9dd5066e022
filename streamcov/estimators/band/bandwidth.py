"""Chooses the bandwidth that the options ask for, and describes the choice as a result records it."""

import math
from dataclasses import asdict, dataclass, replace

import xarray as xr

from streamcov.estimators.band.by_distance.lags import DistanceLags
from streamcov.estimators.band.by_index.certificate import BlockNorms
from streamcov.estimators.band.by_index.lags import IndexLags
from streamcov.estimators.band.plan import BandPlan
from streamcov.estimators.band.scaled import ScaledData
from streamcov.estimators.band.search import LagSource, search
from streamcov.estimators.band.sure import Criterion, Curve, LagSums
from streamcov.estimators.band.tapers import Taper
from streamcov.options import Options
from streamcov.prepared.data import PreparedData
from streamcov.results.store import read_attributes
from streamcov.results.stored import Stored
from streamcov.runtime.execute import Executor
from streamcov.sources.locations import INDEX, KM
from streamcov.summary import BandSummary

NORMS_ATTRIBUTE = "masses"


@dataclass(frozen=True, slots=True, kw_only=True)
class Bandwidth:
    tau: float
    taper: Taper
    unit: str
    is_given: bool
    is_standardized: bool
    criterion: Criterion  # that was asked for
    curve: Curve  # of that criterion
    aic: Curve
    bic: Curve
    sums: LagSums
    source: LagSource
    scaled: ScaledData
    carried_over: bool  # whether an earlier certificate served

    @property
    def n_entries(self) -> int:
        return self.source.n_entries(self.taper.reach(self.tau))

    def summary(self, estimate_stored: bool) -> BandSummary:
        c, sure = self.criterion.c, float(self.scaled.unscaled(self.criterion.at(self.sums, self.taper, self.tau)))
        return BandSummary(
            tau=self.tau,
            unit=self.unit,
            step=self.source.step,
            c=int(c) if c.is_integer() else c,
            taper=self.taper.name,
            alpha=self.taper.alpha,
            sure=sure if math.isfinite(sure) else None,
            certified=self.curve.certified and self.tau == self.curve.tau,
            standardized=self.is_standardized,
            given=self.is_given,
            tau_aic=self.aic.tau,
            tau_bic=self.bic.tau,
            certified_aic=self.aic.certified,
            certified_bic=self.bic.certified,
            route=self.source.route,
            exact_to=self.source.lags.taus[len(self.curve.exact) - 1].item(),
            span=self.source.span(),
            contigs=len(self.scaled.plan.contigs.sizes),
            entries=self.n_entries,
            estimate_stored=estimate_stored,
            correlations_stored=estimate_stored and self.scaled.variables.pairwise,
        )

    def curves(self) -> xr.Dataset:
        """The group `band` of results.zarr, without the estimate."""
        lags, sums, unscaled = self.source.lags, self.sums, self.scaled.unscaled
        n_exact, known = len(self.curve.exact), len(sums.squares)
        axes = {"tau": lags.taus[:n_exact], "far_tau": lags.taus[n_exact:], "lag": lags.bounds[:known]}
        return xr.Dataset(
            {
                "sure": ("tau", unscaled(self.curve.exact)),
                "sure_aic": ("tau", unscaled(self.aic.exact)),
                "sure_bic": ("tau", unscaled(self.bic.exact)),
                "lower_bound": ("far_tau", unscaled(self.curve.at_least)),
                "A": ("lag", unscaled(sums.squares)),
                "B": ("lag", unscaled(sums.products[:known])),
                "pairs": ("lag", self.source.pairs()[:known]),
                "total_A": ((), unscaled(sums.total)),
                "total_B": ((), unscaled(sums.total_products)),
            },
            {name: (name, axis, {} if self.taper.by_index else {"units": self.unit}) for name, axis in axes.items()},
            {NORMS_ATTRIBUTE: asdict(self.source.norms)} if self.source.norms and not self.scaled.is_condensed else {},
        )


def _earlier_norms(earlier: Stored | None, scaled: ScaledData, is_standardized: bool) -> BlockNorms | None:
    """The certificate of the first rows, unless the new rows change their scale or what fills their missing values."""
    variables = scaled.variables
    if not earlier or scaled.is_condensed or is_standardized or (variables.share[variables.used] < 1).any():
        return None
    kept = read_attributes(earlier.folder, "band").get(NORMS_ATTRIBUTE)
    return BlockNorms(**kept) if kept and kept["block_width"] == scaled.plan.block_width else None


def choose_bandwidth(
    prepared: PreparedData, earlier: Stored | None, options: Options, plan: BandPlan, executor: Executor
) -> Bandwidth:
    """`earlier` is a result for the first of these rows."""
    locations, n = prepared.locations, prepared.effective_n.value
    if options.taper == "auto":
        options = replace(options, taper="gaspari-cohn" if locations and locations.on_sphere else "band")
    taper, unit = Taper(options.taper, not locations), locations.unit if locations else INDEX
    is_standardized = options.standardize or len(prepared.source.var) > 1  # several fields have different units
    scaled = ScaledData.of(prepared.variables, is_standardized, plan, executor)

    kept = _earlier_norms(earlier, scaled, is_standardized)
    source: LagSource = (
        DistanceLags(scaled, locations, options, executor) if locations else IndexLags(scaled, kept, options, executor)
    )
    aic, bic = Criterion(n, 2.0), Criterion(n, math.log(n))
    asked = bic if options.c == "logn" else Criterion(n, float(options.c))
    sums, curves = search(source, {asked, aic, bic}, taper, options.tau, options.all_tau)

    tau = options.tau or curves[asked].tau
    # On the globe a wider taper would not be positive definite, but a mixture of the widest with no taper is.
    if taper.name == "gaspari-cohn" and unit == KM and not options.tau and tau == source.lags.taus[-1]:
        taper = replace(taper, alpha=asked.best_alpha(sums, taper, tau))
    return Bandwidth(
        tau=tau,
        taper=taper,
        unit=unit,
        is_given=options.tau is not None,
        is_standardized=is_standardized,
        criterion=asked,
        curve=curves[asked],
        aic=curves[aic],
        bic=curves[bic],
        sums=sums,
        source=source,
        scaled=scaled,
        carried_over=bool(source.norms and kept),
    )
