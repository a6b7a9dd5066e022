"""SURE_c from per-lag sums, exactly where they are known and as a lower bound beyond."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamcov.band.geometry import Floats

ROUNDING = 1e-10  # a bound is lowered by this share of the sums that it is a difference of


@dataclass(frozen=True, slots=True)
class LagSums:
    """Sums over the ordered pairs of variables at each lag."""

    squares: Floats  # A: of squared covariances, for the first lags
    products: Floats  # B: of the products of two variances, for every lag
    total: float  # of squared covariances, over all pairs
    total_products: float  # over all pairs, those without a lag included
    at_most: Floats | None = None  # entry k is at least A_0 + … + A_k; needed while A is incomplete


def _ramp(tau: NDArray[np.int64] | int, taper: str) -> NDArray[np.int64]:
    """The lags over which the weight falls from 1 to 0."""
    return np.maximum(tau // 2, 1) if taper == "linear" else np.ones_like(tau)


def weights(lags: NDArray[np.integer], tau: int, taper: str) -> Floats:
    return np.clip((tau - lags) / _ramp(tau, taper), 0, 1)


def _tapered_sums(values: Floats, taper: str, linear: float, square: float, cap: float = 1.0) -> Floats:
    """For each τ from 1, the sum over lags of ``(linear * w + square * w**2) * values``, with w at most `cap`."""
    tau, lags = np.arange(1, len(values) + 1), np.arange(len(values), dtype=float)
    ramp = _ramp(tau, taper)
    flat = np.minimum(np.floor(tau - cap * ramp).astype(int) + 1, tau)  # the lags below it have w = cap
    sums = np.cumsum(values)[flat - 1] * (linear * cap + square * cap**2)
    if taper == "band":
        return sums
    # On the ramp w = (τ − k) / ramp, so the summand is a quadratic in k.
    top = tau / ramp
    for power, factor in enumerate(
        (linear * top + square * top**2, -(linear + 2 * square * top) / ramp, square / ramp**2.0)
    ):
        running = np.cumsum(values * lags**power)
        sums += factor * (running - running[flat - 1])
    return sums


@dataclass(frozen=True, slots=True)
class Curve:
    exact: Floats  # SURE at τ = 1, 2, …
    at_least: Floats  # lower bounds for the τ that follow, up to p
    tau: int  # the first minimiser of `exact`
    last_rival: int  # the largest τ not yet proven worse, or 0

    @property
    def certified(self) -> bool:
        return not self.last_rival


@dataclass(frozen=True, slots=True)
class Criterion:
    """SURE_c(τ) = Σ_k (γ − w_k)² A_k + (c w_k − γ)(a A_k + b B_k), Li and Zou's equation 5."""

    n: float
    c: float
    taper: str

    @property
    def _constants(self) -> tuple[float, float, float]:
        """γ, a and b."""
        n = self.n
        return n / (n - 1), n * (n - 3) / ((n - 1) * (n - 2) * (n + 1)), n / ((n + 1) * (n - 2))

    def at(self, sums: LagSums, tau: int) -> float:
        """The value at one τ. It needs A at the lags below τ."""
        gamma, a, b = self._constants
        w = weights(np.arange(min(tau, len(sums.products))), tau, self.taper)
        squares, products = sums.squares[: len(w)], sums.products[: len(w)]
        inside = (gamma - w) ** 2 @ squares + (self.c * w - gamma) @ (a * squares + b * products)
        outside = sums.squares[len(w) :].sum() + (sums.total - sums.squares.sum())
        return float(inside + gamma * ((gamma - a) * outside - b * (sums.total_products - products.sum())))

    def curve(self, sums: LagSums) -> Curve:
        gamma, a, b = self._constants
        known, p = len(sums.squares), len(sums.products)
        slope = 2 * gamma - self.c * a  # a lag's A lowers SURE by w * (slope − w): its reward
        change = _tapered_sums(np.pad(sums.squares, (0, p - known)), self.taper, -slope, 1)
        change += _tapered_sums(sums.products, self.taper, self.c * b, 0)
        if known < p:
            # If the reward never rises with the lag, SURE is least when the unknown mass comes as early as
            # the bounds allow. Capping w at the reward's peak gives its non-increasing envelope.
            assert sums.at_most is not None
            unknown = np.maximum(sums.at_most - sums.squares.sum(), 0)
            unknown[:known] = 0
            change += _tapered_sums(np.diff(unknown, prepend=0), self.taper, -slope, 1, min(max(slope / 2, 0), 1))
            change[known:] -= ROUNDING * (sums.total + self.c * b * sums.total_products)
        tau = int(change[:known].argmin()) + 1
        rivals = np.flatnonzero(change[known:] < change[tau - 1])
        sure = change + (self.at(sums, tau) - change[tau - 1])
        return Curve(sure[:known], sure[known:], tau, int(rivals[-1]) + known + 1 if len(rivals) else 0)
