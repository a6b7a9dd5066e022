"""Computes lags until each criterion's minimiser is proven."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.band.by_index.certificate import BlockNorms
from streamcov.estimators.band.entries import EntryValues
from streamcov.estimators.band.sure import Criterion, Curve, Lags, LagSums, Tapered
from streamcov.estimators.band.tapers import Taper


class LagSource(Protocol):
    """Computes the sums by lag, for one meaning of a lag. No lag is computed twice."""

    lags: Lags
    step: float
    route: str
    first_lags: int  # worth computing before a proof is tried
    norms: BlockNorms | None  # what an update can carry over

    def sums_to(self, lags: int) -> LagSums:
        """Exact for at least that many lags."""

    def wider(self, known: int, needed: int) -> int:
        """How many lags to compute next, where a proof has failed for `needed` of them."""

    def pairs(self) -> NDArray[np.int64]:
        """The ordered pairs of used variables at each lag that is computed."""

    def span(self) -> float:
        """A bandwidth that takes in every pair with a lag."""

    def n_entries(self, tau: float) -> int:
        """The pairs i ≤ j that an estimate holds, once its lags are computed."""

    def write_estimate(self, entries: EntryValues) -> None: ...


def search(
    source: LagSource, criteria: set[Criterion], taper: Taper, tau: float | None, all_tau: bool
) -> tuple[LagSums, dict[Criterion, Curve]]:
    """With a given τ, no further lags are spent on a proof."""
    lags = len(source.lags) if all_tau else max(source.first_lags, source.lags.below(tau or 0))
    while True:
        sums = source.sums_to(min(lags, len(source.lags)))
        tapered = Tapered.of(sums, taper)
        curves = {criterion: criterion.curve(tapered) for criterion in criteria}
        rival = max(curve.last_rival for curve in curves.values())
        if tau or not rival:
            return sums, curves
        lags = source.wider(len(sums.squares), source.lags.below(rival))
