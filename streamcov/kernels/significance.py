"""Loops over the views that a pair is tested in. Each row of `z` is a unit vector, with NaN if missing."""

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel, summing_kernel

Floats = NDArray[np.float64]
ATOMS = 24  # the points that stand for a variable's values
STEEPEST = 30.0  # the largest tilt tried
MOST_TRIES = 60


@summing_kernel
def innovations(z: Floats) -> Floats:
    """What each row adds to the one before it: the residuals of an AR(1) fit.

    `z` is (variables, series, rows), and each series loses its first row.
    """
    out = np.empty((*z.shape[:2], z.shape[2] - 1))
    for i in range(len(z)):
        products = pairs = present = 0.0
        for series in z[i]:
            for k in range(len(series) - 1):
                product = series[k] * series[k + 1]
                products += product if product == product else 0.0
                pairs += 1.0 if product == product else 0.0
                present += 1.0 if series[k] == series[k] else 0.0
        slope = products * present / max(pairs, 1.0)
        for s in range(z.shape[1]):
            for k in range(out.shape[2]):
                out[i, s, k] = z[i, s, k + 1] - slope * z[i, s, k]
    return out


@kernel
def persistence(z: Floats, lags: NDArray[np.intp]) -> Floats:
    """(variables, 2): the share of each one's values that have another one row later, and that many rows later."""
    out = np.empty((len(z), 2))
    for i in range(len(z)):
        present = z[i] == z[i]
        for k, lag in enumerate((1, lags[i])):
            out[i, k] = (np.count_nonzero(present[lag:] & present[:-lag]) + 1e-9) / (present.sum() + 1e-9)
    return out


@summing_kernel
def _differing(series: NDArray[np.floating], lag: int) -> float:
    """The share of the values that differ from the one that many rows later. The first counts as one."""
    later, pairs, differing = series[lag:], 0.0, 0.0
    for k in range(len(later)):
        step = later[k] - series[k]
        pairs += 1.0 if step == step else 0.0
        differing += 1.0 if abs(step) > 0 else 0.0
    return (differing + 1) / (pairs + 1)


@kernel
def hold_lengths(x: NDArray[np.floating]) -> Floats:
    """For how many rows each variable keeps a reading, beyond what its ties explain. `x` may have any scale."""
    out = np.ones(len(x))
    for i in range(len(x)):
        near = _differing(x[i], 1)
        if near < 1:
            far = _differing(x[i], max(1, int((x[i] == x[i]).sum()) // 3))
            out[i] = min(far / near, x.shape[1]) if far > near else 1.0
    return out


@kernel
def atoms(z: Floats, low: Floats, high: Floats) -> Floats:
    """(variables, 2, ATOMS): the means of even bins in standard deviations, and their shares. Empty bins come last."""
    out, bins = np.zeros((len(z), 2, ATOMS)), np.empty((2, ATOMS))
    for i in range(len(z)):
        bins[:], scale = 0, ATOMS / max(high[i] - low[i], 1e-300)
        for value in z[i]:
            if value == value:
                place = np.uint32(min((value - low[i]) * scale, ATOMS - 1))
                bins[0, place] += value
                bins[1, place] += 1
        count = bins[1].sum()
        for k, own in enumerate(np.flatnonzero(bins[1])):
            out[i, 0, k], out[i, 1, k] = bins[0, own] / bins[1, own] * np.sqrt(count), bins[1, own] / count
    return out


@kernel
def _cumulant(first: Floats, second: Floats, met: float, s: float) -> tuple[float, float, float]:
    """Of a shared row's product at the tilt s, and two derivatives.

    Each row of `first` draws from `second` at random with the chance `met`, and otherwise a missing value. What the
    atoms leave of the variance counts as Gaussian, or an r just beyond their reach would seem impossible.
    """
    size = np.count_nonzero(second[1])
    value = slope = curve = own = other = 0.0
    for b in range(size):
        other += second[1, b] * second[0, b] ** 2
    for a in range(np.count_nonzero(first[1])):
        x, share = first[0, a], first[1, a] / met
        top = max(s * x * second[0, 0], s * x * second[0, size - 1])
        total, mean, square = (1 / met - 1) * np.exp(-top) if met < 1 else 0.0, 0.0, 0.0
        for b in range(size):
            product = x * second[0, b]
            weight = second[1, b] * np.exp(s * product - top)
            total, mean, square = total + weight, mean + weight * product, square + weight * product * product
        value += share * (top + np.log(met * total))
        slope += share * mean / total
        curve += share * (square / total - (mean / total) ** 2)
        own += first[1, a] * x * x
    rest = max(0.0, 1 - own * other)
    return value + rest * s * s / 2, slope + rest * s, curve + rest


@kernel
def _rate(first: Floats, second: Floats, met: float, r: float, s: float, useless: float, enough: float) -> float:
    """The most of s r less the cumulant, by Newton's method from s. It is concave, so tangents bound it."""
    sign, best = np.sign(r), 0.0
    low, at_low, slope_low, high, at_high, slope_high = 0.0, 0.0, abs(r), STEEPEST, np.inf, 0.0
    for _ in range(MOST_TRIES):
        value, slope, curve = _cumulant(first, second, met, sign * s)
        value, slope = s * abs(r) - value, abs(r) - sign * slope
        best = max(best, value)
        if slope > 0:
            low, at_low, slope_low = s, value, slope
        else:
            high, at_high, slope_high = s, value, slope
        peak = min(high, low + (at_high - at_low - slope_high * (high - low)) / (slope_low - slope_high))
        most = at_low + slope_low * (peak - low)
        if best >= enough or most < useless or most - best <= 1e-10 * best:
            break
        s = min(s + slope / max(curve, 1e-300), 8 * s, STEEPEST)
        if not (low < s < high or at_high == np.inf):
            s = peak
    return best


@kernel
def chernoff_rates(
    table: Floats, pairs: NDArray[np.intp], met: Floats, r: Floats, starts: Floats, useless: Floats, enough: Floats
) -> Floats:
    """For each pair of the `atoms` in `table`, a rate such that m independent shared rows reach r with a chance below
    exp(−m rate). It is exact between `useless` and `enough`. `met` has the share of each end's rows that are shared.
    """
    out = np.zeros(len(r))
    for k, end in np.ndindex(len(r), 2):
        if out[k] < enough[k]:
            first, second = table[pairs[end, k]], table[pairs[1 - end, k]]
            out[k] = max(out[k], _rate(first, second, met[end, k], r[k], starts[k], max(useless[k], out[k]), enough[k]))
    return out
