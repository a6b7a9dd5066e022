"""The steps of distance that serve as lags, and the bandwidths to choose among."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.band.sure import Lags
from streamcov.kernels.distance import EARTH_RADIUS_KM, EVEN_LAGS, Floats, distance_of, separations

GROWTH = 1.001  # from one uneven lag to the next
BEYOND = 8  # a smooth taper may want a τ of several times the span


def _span_and_spacing(points: Floats, on_sphere: bool) -> tuple[float, float]:
    """At least the greatest finite distance, and the usual distance to a neighbour. The points are in order."""
    steps = distance_of(separations(np.diff(points, axis=0), on_sphere), on_sphere)
    if on_sphere:
        span = distance_of(np.sum(np.ptp(points, axis=0) ** 2) * (1 + 1e-9), True)
        spacings = np.minimum(steps[1:], steps[:-1]) if len(steps) > 1 else steps
    else:
        ends = np.flatnonzero(np.append(np.isinf(steps), True))
        span, spacings = np.max(points[ends, 0] - points[np.append(0, ends[:-1] + 1), 0]), steps
    spacings = spacings[np.isfinite(spacings) & (spacings > 1e-13 * span)]  # not the rounding of equal points
    return float(span), float(np.median(spacings)) if len(spacings) else float(span) or 1.0


def _growing(start: int, stop: float, factor: float) -> NDArray[np.int64]:
    counts = (start * factor ** np.arange(math.log(stop / start, factor))).astype(np.int64)
    return counts[counts < stop]


def _in_steps(counts: NDArray[np.int64], power: int) -> Any:
    """The numbers that users would type: 0.3, not 3 × 0.1."""
    return counts / 10.0**-power if power < 0 else counts * (10**power if power < 4 else 10.0**power)


def make_lags(points: Floats, on_sphere: bool, smooth: bool, tau: float | None) -> tuple[Lags, float]:
    """The lags, and their step: a power of ten well under the spacing, and finer still for a smooth taper."""
    span, spacing = _span_and_spacing(points, on_sphere)
    power = math.floor(math.log10(spacing / (2 if not smooth else 20 if on_sphere else 200)))
    if on_sphere:
        power = min(power, 0)
    elif not smooth and not (points[:, 0] % 1).any():
        power = max(power, 0)
    steps = int(span / 10.0**power * (1 + 1e-15)) + 1
    counts = np.concatenate([np.arange(1, min(steps, EVEN_LAGS)), _growing(EVEN_LAGS, steps, GROWTH), [steps]])
    taus = _in_steps(counts, power)
    step = taus[0].item()
    if tau and tau < taus[-1]:
        taus = np.union1d(taus, tau)
    bounds = np.concatenate([[0, 0], taus])
    if smooth:  # on the sphere, Gaspari and Cohn's taper is positive definite only up to the antipodes
        most = min(BEYOND * taus[-1], np.pi * EARTH_RADIUS_KM if on_sphere else np.inf)
        taus = np.union1d(taus, _in_steps(_growing(steps, most / step, GROWTH**10), power))
    return Lags(bounds, (bounds[1:] + bounds[:-1]) / 2, taus), step
