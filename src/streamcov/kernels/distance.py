"""Distances between points, and the lags that they fall in.

A point is a unit vector on the sphere, or else (coordinate, the contig's number, 0). The *separation* of two
points rises with their distance and is cheaper: the squared chord, or the distance itself. Points on different
contigs are infinitely far apart.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel

Floats = NDArray[np.float64]
EARTH_RADIUS_KM = 6371.0088
EVEN_LAGS = 2**17  # that are one step wide; later ones grow


def distance_of(separation: Any, on_sphere: bool) -> Floats:
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(np.sqrt(separation) / 2, 1)) if on_sphere else separation


@kernel
def _separation(x: float, y: float, z: float, on_sphere: bool) -> float:
    """Of two points that differ by this much along each axis."""
    if on_sphere:
        return x * x + y * y + z * z
    return np.inf if y else abs(x)


@kernel
def separations(differences: Floats, on_sphere: bool) -> Floats:
    """For the rows of an array (pairs, 3)."""
    out = np.empty(len(differences))
    for k in range(len(out)):
        out[k] = _separation(differences[k, 0], differences[k, 1], differences[k, 2], on_sphere)
    return out


def separation_of(distance: Any, on_sphere: bool) -> Floats:
    """It goes on rising beyond the antipodes."""
    half = distance / (2 * EARTH_RADIUS_KM)
    return np.where(half <= np.pi / 2, 4 * np.sin(half) ** 2, 4 + half) if on_sphere else distance


class Ruler(NamedTuple):
    """Finds a separation's lag. The lag after the last is for the pairs that have none."""

    on_sphere: bool
    limits: Floats  # the least separation of each lag, then NaN
    guesses: NDArray[np.uint32]  # a lag no later than the true one, by chord or distance times `scale`
    scale: float

    @classmethod
    def of(cls, bounds: Floats, on_sphere: bool) -> "Ruler":
        limits = np.append(separation_of(bounds, on_sphere), np.nan)
        limits[1] = np.finfo(float).smallest_subnormal  # lag 0 is for points that coincide
        roots = np.sqrt(limits[:-1]) if on_sphere else limits[:-1]
        even = min(len(bounds), EVEN_LAGS)
        scale = 3 * even / roots[even - 1]
        guesses = roots.searchsorted(np.arange(3 * even) / scale * (1 - 1e-12), "right") - 1
        return cls(on_sphere, limits, guesses.astype(np.uint32), float(scale))


@kernel
def _separate(point: Floats, others: Floats, on_sphere: bool, out: Floats) -> None:
    """`others` is (3, points)."""
    x, y, z, xs, ys, zs = point[0], point[1], point[2], others[0], others[1], others[2]
    for j in range(len(out)):
        out[j] = _separation(xs[j] - x, ys[j] - y, zs[j] - z, on_sphere)


@kernel
def _find_lags(apart: Floats, ruler: Ruler, out: NDArray[np.uint32]) -> None:
    on_sphere, limits, guesses, scale = ruler
    last = len(guesses) - 1.0
    for j in range(len(out)):
        out[j] = np.int32(min((np.sqrt(apart[j]) if on_sphere else apart[j]) * scale, last))
    one, searched = np.uint32(1), np.uint32(0)
    for j in range(len(out)):
        lag = np.uint32(guesses[out[j]])
        lag = np.uint32(lag + np.uint32(apart[j] >= limits[lag + one]))  # the usual step, without a branch
        if apart[j] >= limits[lag + one]:
            if apart[j] < limits[searched] or apart[j] >= limits[searched + one]:
                searched = np.uint32(np.searchsorted(limits[:-1], apart[j], "right") - 1)
            lag = searched
        out[j] = lag


@kernel
def add_by_lag(tile: Floats, left: Floats, right: Floats, offset: int, ruler: Ruler, sums: Floats) -> None:
    """Add to `sums` (lags + 1, 3) the squared covariances, the products of variances and the number of pairs i < j.

    The sides are (4, variables): points and variances. The tile's first column is `offset` after its first row.
    """
    width = tile.shape[1]
    apart, lags, variances = np.empty(width), np.empty(width, np.uint32), right[3]
    for i in range(len(tile)):
        _separate(left[:, i], right, ruler.on_sphere, apart)
        _find_lags(apart, ruler, lags)
        row, variance = tile[i], left[3, i]
        for j in range(np.uint64(max(0, i + 1 - offset)), np.uint64(width)):
            lag = lags[j]
            sums[lag, 0] += row[j] * row[j]
            sums[lag, 1] += variance * variances[j]
            sums[lag, 2] += 1


@kernel
def gather_near(
    tile: Floats, left: Floats, right: Floats, offset: int, on_sphere: bool, limit: float, out: Any, count: int
) -> int:
    """Append the pairs i ≤ j with a separation below `limit` to `out`, and give the new count.

    The sides are (4, variables): points and positions. `out` is two positions, a covariance and a separation.
    """
    first, second, values, separations = out
    width, end = tile.shape[1], np.uint64(count)
    apart, positions = np.empty(width), right[3].astype(np.int32)
    for i in range(len(tile)):
        _separate(left[:, i], right, on_sphere, apart)
        row, start = tile[i], end
        for j in range(np.uint64(max(0, i - offset)), np.uint64(width)):
            second[end], values[end], separations[end] = positions[j], row[j], apart[j]
            end += np.uint64(apart[j] < limit)
        first[start:end] = np.int32(left[3, i])
    return int(np.int64(end))


@kernel
def compare_boxes(
    low: Floats, high: Floats, variances: Floats, first: int, stop: int, per_block: int, ruler: Ruler
) -> Any:
    """For the boxes from `first` to `stop` against themselves and all later ones, with corners (3, boxes):

    the least lag between their blocks, and the products of their sums of variances, by greatest lag.
    """
    n_boxes, n_lags = len(variances), len(ruler.limits) - 2
    nearest = np.full((-(-(stop - first) // per_block), -(-n_boxes // per_block)), np.inf)
    products = np.zeros(n_lags + 1)
    for i in range(first, stop):
        size, row = n_boxes - i, nearest[(i - first) // per_block]
        near, far, lags = np.empty(size), np.empty(size), np.empty(size, np.uint32)
        x0, y0, z0, x1, y1, z1 = low[0][i:], low[1][i:], low[2][i:], high[0][i:], high[1][i:], high[2][i:]
        for j in range(size):
            x, y, z = (
                max(x0[j] - x1[0], x0[0] - x1[j]),
                max(y0[j] - y1[0], y0[0] - y1[j]),
                max(z0[j] - z1[0], z0[0] - z1[j]),
            )
            near[j] = _separation(max(x, 0.0), max(y, 0.0), max(z, 0.0), ruler.on_sphere)
        for j in range(size):
            x, y, z = (
                max(x1[j] - x0[0], x1[0] - x0[j]),
                max(y1[j] - y0[0], y1[0] - y0[j]),
                max(z1[j] - z0[0], z1[0] - z0[j]),
            )
            far[j] = _separation(x, y, z, ruler.on_sphere)
        _find_lags(far, ruler, lags)
        for j in range(size):
            products[lags[j]] += (2.0 if j else 1.0) * variances[i] * variances[i + j]
        for block in range(i // per_block, len(row)):
            for j in range(max(0, block * per_block - i), min(size, (block + 1) * per_block - i)):
                row[block] = min(row[block], near[j])
    least = np.empty(nearest.size, np.uint32)
    _find_lags(nearest.ravel(), ruler, least)
    return least.reshape(nearest.shape), products
