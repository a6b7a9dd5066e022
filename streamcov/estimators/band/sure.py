"""SURE_c from per-lag sums, exactly where they are known and as a lower bound beyond."""

from dataclasses import dataclass

import numpy as np

from streamcov.estimators.band.tapers import Taper
from streamcov.kernels.moments import Floats

ROUNDING = 1e-10  # a bound is lowered by this share of the sums that it is a difference of


@dataclass(frozen=True, slots=True)
class Lags:
    """Lag k has the pairs from ``bounds[k]`` up to ``bounds[k + 1]`` apart, and is weighted as at ``distances[k]``."""

    bounds: Floats
    distances: Floats
    taus: Floats  # the bandwidths to choose among

    def __len__(self) -> int:
        return len(self.distances)

    def below(self, tau: float) -> int:
        """How many lags have a weight."""
        return int(self.distances.searchsorted(tau))

    def taus_within(self, lags: int) -> int:
        """How many bandwidths need only the first `lags`."""
        return int(self.taus.searchsorted(self.bounds[lags], "right")) if lags < len(self) else len(self.taus)


@dataclass(frozen=True, slots=True)
class LagSums:
    """Sums over the ordered pairs of variables at each lag."""

    lags: Lags
    squares: Floats  # A: of squared covariances, for the first lags
    products: Floats  # B: of the products of two variances. Beyond those lags, some may be counted too late.
    total: float  # of squared covariances, over all pairs
    total_products: float  # over all pairs, those without a lag included
    at_most: Floats | None = None  # entry k is at least A_0 + … + A_k; needed while A is incomplete


@dataclass(frozen=True, slots=True)
class Tapered:
    """For each τ, the weighted sums that every criterion is made of."""

    sums: LagSums
    taper: Taper
    squares: tuple[Floats, Floats]  # by the weights, and by their squares
    unknown: tuple[Floats, Floats]  # the same for the unknown A, if it came at as early lags as the bounds allow
    products: Floats

    @classmethod
    def of(cls, sums: LagSums, taper: Taper) -> "Tapered":
        lags, known = sums.lags, len(sums.squares)

        def both(values: Floats) -> tuple[Floats, Floats]:
            linear = taper.sums(values, lags.distances, lags.taus)
            return linear, linear if taper.name == "band" else taper.sums(values, lags.distances, lags.taus, True)

        unknown = np.zeros(len(lags))
        if sums.at_most is not None:
            unknown[known:] = np.diff(np.maximum(sums.at_most[known:] - sums.squares.sum(), 0), prepend=0)
        squares = both(np.pad(sums.squares, (0, len(lags) - known)))
        return cls(sums, taper, squares, both(unknown), taper.sums(sums.products, lags.distances, lags.taus))


@dataclass(frozen=True, slots=True)
class Curve:
    exact: Floats  # SURE at the first bandwidths
    at_least: Floats  # lower bounds for those that follow
    tau: float  # the first minimiser of `exact`
    last_rival: float  # the largest τ not yet proven worse, or 0

    @property
    def certified(self) -> bool:
        return not self.last_rival


@dataclass(frozen=True, slots=True)
class Criterion:
    """SURE_c(τ) = Σ_k (γ − w_k)² A_k + (c w_k − γ)(a A_k + b B_k), Li and Zou's equation 5."""

    n: float
    c: float

    @property
    def _constants(self) -> tuple[float, float, float]:
        """γ, a and b."""
        n = self.n
        return n / (n - 1), n * (n - 3) / ((n - 1) * (n - 2) * (n + 1)), n / ((n + 1) * (n - 2))

    def at(self, sums: LagSums, taper: Taper, tau: float) -> float:
        """The value at one τ. It needs A at the lags below τ."""
        gamma, a, b = self._constants
        w = taper.weights(sums.lags.distances[: sums.lags.below(taper.reach(tau))], tau)
        squares, products = sums.squares[: len(w)], sums.products[: len(w)]
        inside = (gamma - w) ** 2 @ squares + (self.c * w - gamma) @ (a * squares + b * products)
        outside = sums.squares[len(w) :].sum() + (sums.total - sums.squares.sum())
        return float(inside + gamma * ((gamma - a) * outside - b * (sums.total_products - products.sum())))

    def best_alpha(self, sums: LagSums, taper: Taper, tau: float) -> float:
        """SURE is quadratic in it. It needs A at every lag."""
        gamma, a, b = self._constants
        w = taper.weights(sums.lags.distances, tau)
        gain = (1 - w) @ ((2 * (gamma - w) - self.c * a) * sums.squares - self.c * b * sums.products)
        cost = 2 * (1 - w) ** 2 @ sums.squares
        return float(np.clip(gain / cost, 0, 1)) if cost else 0.0

    def curve(self, tapered: Tapered) -> Curve:
        (gamma, a, b), sums = self._constants, tapered.sums
        taus, known = sums.lags.taus, sums.lags.taus_within(len(sums.squares))
        slope = 2 * gamma - self.c * a  # a lag's A lowers SURE by w * (slope − w): its reward
        change = tapered.squares[1] - slope * tapered.squares[0] + self.c * b * tapered.products
        # If the reward never rises with the lag, SURE is least when the unknown A comes early. It does not
        # rise for a slope of 2 or more, and a larger slope only lowers the bound.
        change[known:] += (tapered.unknown[1] - max(slope, 2) * tapered.unknown[0])[known:]
        change[known:] -= ROUNDING * (sums.total + self.c * b * sums.total_products)
        best = int(change[:known].argmin())
        rivals = taus[known:][change[known:] < change[best]]
        sure = change + (self.at(sums, tapered.taper, taus[best].item()) - change[best])
        return Curve(sure[:known], sure[known:], taus[best].item(), rivals[-1].item() if len(rivals) else 0)
