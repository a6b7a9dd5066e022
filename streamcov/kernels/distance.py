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
LOOSE = 1.6  # two blocks whose separations range wider are compared box by box. At 2 no proof could hold.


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
def _separate_tile(left: Floats, right: Floats, on_sphere: bool, out: Floats) -> None:
    """The sides are (4, variables), with the points first."""
    for i in range(left.shape[1]):
        x, y, z = left[0, i], left[1, i], left[2, i]
        for j in range(right.shape[1]):
            out[i, j] = _separation(right[0, j] - x, right[1, j] - y, right[2, j] - z, on_sphere)


@kernel
def add_by_lag(tiles: Floats, strips: NDArray[np.intp], sides: Floats, p: int, ruler: Ruler, sums: Floats) -> None:
    """Add to `sums` (lags + 1, 3) the squared covariances, the products of variances and the number of pairs i < j.

    `strips` is (tiles, 2, 2): for each tile and side, the strip's number among all, and its place in `sides`, which is
    (strips, 4, variables): points and variances. The strips end at variable `p`.
    """
    size = tiles.shape[1]
    apart, lags = np.empty((size, size)), np.empty((size, size), np.uint32)
    for k in range(len(tiles)):
        tile, left, right = tiles[k], sides[strips[k, 0, 1]], sides[strips[k, 1, 1]]
        _separate_tile(left, right, ruler.on_sphere, apart)
        _find_lags(apart.reshape(-1), ruler, lags.reshape(-1))
        width, diagonal = min(size, p - size * strips[k, 1, 0]), strips[k, 0, 0] == strips[k, 1, 0]
        for i in range(min(size, p - size * strips[k, 0, 0])):
            variance = left[3, i]
            for j in range(np.uint64((i + 1) * diagonal), np.uint64(width)):
                lag, value = lags[i, j], tile[i, j]
                product = variance * right[3, j]
                sums[lag, 0] += value * value
                sums[lag, 1] += product
                sums[lag, 2] += 1


@kernel
def gather_near(
    tiles: Floats, strips: NDArray[np.intp], sides: Floats, p: int, on_sphere: bool, limit: float, out: Any
) -> int:
    """Put the pairs i ≤ j with a separation below `limit` in `out`, and give their number.

    As `add_by_lag`, with positions in place of variances. `out` is two positions, a covariance and a separation.
    """
    first, second, values, separations = out
    size, end = tiles.shape[1], np.uint64(0)
    apart = np.empty((size, size))
    for k in range(len(tiles)):
        tile, left, right = tiles[k], sides[strips[k, 0, 1]], sides[strips[k, 1, 1]]
        _separate_tile(left, right, on_sphere, apart)
        width, diagonal = min(size, p - size * strips[k, 1, 0]), strips[k, 0, 0] == strips[k, 1, 0]
        own, partners = left[3].astype(np.int32), right[3].astype(np.int32)
        for i in range(min(size, p - size * strips[k, 0, 0])):
            position = own[i]
            for j in range(np.uint64(i * diagonal), np.uint64(width)):
                separation = apart[i, j]
                first[end], second[end], values[end], separations[end] = position, partners[j], tile[i, j], separation
                end += np.uint64(separation < limit)
    return int(np.int64(end))


@kernel
def halving_order(points: Floats, units: tuple[int, ...]) -> NDArray[np.intp]:
    """Split across the widest side again and again, at a whole number of the first of the `units` that fits."""
    order, axes, ranges = np.arange(len(points)), points.T.copy(), [(0, len(points))]
    while ranges:
        start, stop = ranges.pop()
        fitting = [unit for unit in units if unit < stop - start]
        if not fitting:
            order[start:stop].sort()  # neighbours in memory are read faster
            continue
        first = fitting[0] * (-((start - stop) // fitting[0]) // 2)
        widest = np.array([np.ptp(axes[axis][start:stop]) for axis in range(3)]).argmax()
        places = np.argpartition(axes[widest][start:stop], first)
        order[start:stop] = order[start:stop][places]
        for axis in range(3):
            axes[axis][start:stop] = axes[axis][start:stop][places]
        ranges.extend([(start, start + first), (start + first, stop)])
    return order


@kernel
def _box_separations(box: Floats, others: Floats, on_sphere: bool, near: Floats, far: Floats) -> None:
    """The least and the greatest between one box and each of (7, boxes). A box is two corners and a weight."""
    a0, b0, c0, a1, b1, c1 = box[0], box[1], box[2], box[3], box[4], box[5]
    x0, y0, z0, x1, y1, z1 = others[0], others[1], others[2], others[3], others[4], others[5]
    for j in range(len(near)):
        x, y, z = max(x0[j] - a1, a0 - x1[j], 0.0), max(y0[j] - b1, b0 - y1[j], 0.0), max(z0[j] - c1, c0 - z1[j], 0.0)
        near[j] = _separation(x, y, z, on_sphere)
    for j in range(len(far)):
        x, y, z = max(x1[j] - a0, a1 - x0[j]), max(y1[j] - b0, b1 - y0[j]), max(z1[j] - c0, c1 - z0[j])
        far[j] = _separation(x, y, z, on_sphere)


@kernel
def compare_boxes(
    blocks: Floats, boxes: Floats, first: int, stop: int, ruler: Ruler, grades: NDArray[np.uint32]
) -> Any:
    """For the blocks from `first` to `stop` against themselves and later ones: the least lag between the blocks; and
    the products of sums of weights, by the grade of that lag and of one that none of the pairs is beyond.

    `blocks` is (7, blocks) as `_box_separations` takes them, and `boxes` is (7, blocks, boxes) for the boxes in them.
    """
    (_, n_blocks, count), n_grades = boxes.shape, np.int64(grades[-1]) + 1
    least, products = np.empty((stop - first, n_blocks), np.uint32), np.zeros((n_grades, n_grades))
    near, far, lags = np.empty(n_blocks), np.empty(n_blocks), np.empty(n_blocks, np.uint32)
    for block in range(first, stop):
        _box_separations(blocks[:, block], blocks, ruler.on_sphere, near, far)
        near[:block] = far[:block] = np.inf
        close = np.flatnonzero(far > LOOSE * near)
        others = np.ascontiguousarray(boxes[:, close]).reshape(7, -1)
        nearest, fine = np.full(others.shape[1], np.inf), np.empty((2, others.shape[1]))
        fine_lags = np.empty((count, others.shape[1]), np.uint32)
        for box in range(count):
            _box_separations(boxes[:, block, box], others, ruler.on_sphere, fine[0], fine[1])
            np.minimum(nearest, fine[0], nearest)
            _find_lags(fine[1], ruler, fine_lags[box])
        for k, other in enumerate(close):
            near[other] = nearest[k * count : (k + 1) * count].min()
        row, weights = least[block - first], 2 * blocks[6]
        _find_lags(near, ruler, row)
        _find_lags(far, ruler, lags)
        weights[block], weights[close] = blocks[6, block], 0
        for later in range(block, n_blocks):
            products[grades[row[later]], grades[lags[later]]] += blocks[6, block] * weights[later]
        for k, other in enumerate(close):
            sums = products[grades[row[other]]]
            for j in range(k * count, (k + 1) * count):
                weight = (1 + (other != block)) * others[6, j]
                for box in range(count):
                    sums[grades[fine_lags[box, j]]] += weight * boxes[6, block, box]
    return least, products


@kernel
def near_squares(strips: NDArray[np.intp], sides: Floats, size: int, on_sphere: bool, limit: float) -> Any:
    """For tiles as `add_by_lag` takes them, cut into squares of that size: which may be nearer than `limit`."""
    count = sides.shape[2] // size
    boxes = np.empty((len(sides), 6, count))
    for strip, axis, box in np.ndindex(len(sides), 3, count):
        own = sides[strip, axis][box * size : (box + 1) * size]
        boxes[strip, axis, box], boxes[strip, 3 + axis, box] = own.min(), own.max()
    near, far = np.empty((len(strips), count, count)), np.empty(count)
    for k, box in np.ndindex(len(strips), count):
        _box_separations(boxes[strips[k, 0, 1]][:, box], boxes[strips[k, 1, 1]], on_sphere, near[k, box], far)
    return near < limit * (1 + 1e-9)
