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
def _box_separations(low: Floats, high: Floats, i: int, first: int, on_sphere: bool, near: Floats, far: Floats) -> None:
    """The least and the greatest between box i and each from `first` on."""
    x0, y0, z0, x1, y1, z1 = (
        low[0][first:],
        low[1][first:],
        low[2][first:],
        high[0][first:],
        high[1][first:],
        high[2][first:],
    )
    a0, b0, c0, a1, b1, c1 = low[0, i], low[1, i], low[2, i], high[0, i], high[1, i], high[2, i]
    for j in range(len(near)):
        x, y, z = max(x0[j] - a1, a0 - x1[j], 0.0), max(y0[j] - b1, b0 - y1[j], 0.0), max(z0[j] - c1, c0 - z1[j], 0.0)
        near[j] = _separation(x, y, z, on_sphere)
    for j in range(len(far)):
        x, y, z = max(x1[j] - a0, a1 - x0[j]), max(y1[j] - b0, b1 - y0[j]), max(z1[j] - c0, c1 - z0[j])
        far[j] = _separation(x, y, z, on_sphere)


@kernel
def compare_boxes(
    low: Floats,
    high: Floats,
    variances: Floats,
    first: int,
    stop: int,
    per_block: int,
    ruler: Ruler,
    grades: NDArray[np.uint32],
) -> Any:
    """For the boxes from `first` to `stop`, with corners (3, boxes), against those of their own and later blocks:

    the least lag between the blocks; and the products of the boxes' sums of variances, by the grade of that lag and
    of the greatest between the boxes.
    """
    n_boxes, n_grades = len(variances), np.int64(grades[-1]) + 1
    least = np.full((-(-(stop - first) // per_block), -(-n_boxes // per_block)), len(grades) - 1, np.uint32)
    products = np.zeros((n_grades, n_grades))
    for start in range(first, stop, per_block):
        size, own = n_boxes - start, min(per_block, stop - start)
        near, far, lags = np.empty(size), np.empty(size), np.empty((own, size), np.uint32)
        nearest, row = np.full(size, np.inf), least[(start - first) // per_block][start // per_block :]
        for i in range(own):
            _box_separations(low, high, start + i, start, ruler.on_sphere, near, far)
            np.minimum(nearest, near, nearest)
            _find_lags(far, ruler, lags[i])
        _find_lags(np.array([nearest[k : k + per_block].min() for k in range(0, size, per_block)]), ruler, row)
        for j in range(size):
            sums, weight = (
                products[grades[row[j // per_block]]],
                (2.0 if j >= per_block else 1.0) * variances[start + j],
            )
            for i in range(own):
                sums[grades[lags[i, j]]] += weight * variances[start + i]
    return least, products
