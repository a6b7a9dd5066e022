import numpy as np
import pytest

from streamcov.kernels import distance

import oracle

P, SIDE = 21, 12  # two strips, of which the second is short
STRIPS = np.array([[[0, 0], [0, 0]], [[0, 0], [1, 1]], [[1, 1], [1, 1]]])
BOUNDS = np.array([0.0, 0, 1000, 3000, 3001, 9000, 21_000])
both_geometries = pytest.mark.parametrize("on_sphere", [False, True])


def located(p, on_sphere):
    """Points in order, of which the first two coincide, and their distances. On a line there are two contigs."""
    rng = np.random.default_rng(0)
    lat, lon = np.sort(rng.uniform(-80, 80, p)), rng.uniform(0, 90, p)
    lat[1], lon[1] = lat[0], lon[0]
    if on_sphere:
        a, b = np.radians([lat, lon])
        distances = oracle.kilometres(lat, lon)
        distances[distances < 1e-6] = 0
        return np.column_stack([np.cos(a) * np.cos(b), np.cos(a) * np.sin(b), np.sin(a)]), distances
    x, contig = 100 * lat, np.arange(p) // (p - 4)
    return np.column_stack([x, contig, 0 * x]), np.where(contig == contig[:, None], abs(x - x[:, None]), np.inf)


def lags_of(distances):
    return np.where(distances > 0, BOUNDS.searchsorted(distances, "right") - 1, 0)


def in_strips(points, values):
    """The sides, the tiles of a symmetric matrix, and that matrix."""
    table = np.pad(np.column_stack([points, values]), ((0, 2 * SIDE - P), (0, 0)), "edge")
    matrix = np.add.outer(*2 * [np.arange(2.0 * SIDE) ** 2])
    tiles = matrix.reshape(2, SIDE, 2, SIDE)[STRIPS[:, 0, 0], :, STRIPS[:, 1, 0]]
    return table.reshape(2, SIDE, 4).transpose(0, 2, 1).copy(), tiles, matrix


@both_geometries
def test_separations_and_distances_are_inverse(on_sphere):
    points, distances = located(P, on_sphere)
    apart = distance.separations(points - points[0], on_sphere)
    np.testing.assert_allclose(distance.distance_of(apart, on_sphere), distances[0])
    np.testing.assert_allclose(distance.separation_of(distances[0], on_sphere), apart)


@both_geometries
def test_each_pair_is_added_at_its_own_lag(on_sphere):
    (points, distances), variances, sums = located(P, on_sphere), np.arange(1.0, P + 1), np.zeros((len(BOUNDS), 3))
    (sides, tiles, matrix), (i, j) = in_strips(points, variances), np.triu_indices(P, 1)
    distance.add_by_lag(tiles, STRIPS, sides, P, distance.Ruler.of(BOUNDS, on_sphere), sums)
    terms = matrix[i, j] ** 2, variances[i] * variances[j], None
    np.testing.assert_allclose(sums.T, [np.bincount(lags_of(distances[i, j]), each, len(BOUNDS)) for each in terms])


@both_geometries
def test_the_near_pairs_are_gathered_and_lie_in_near_squares(on_sphere):
    (points, distances), limit = located(P, on_sphere), float(distance.separation_of(2500.0, on_sphere))
    sides, tiles, matrix = in_strips(points, np.arange(P))
    out = (*np.empty((2, 500), np.int32), *np.empty((2, 500)))
    count = distance.gather_near(tiles, STRIPS, sides, P, on_sphere, limit, out)
    i, j, values, apart = (column[:count] for column in out)
    np.testing.assert_array_equal(np.sort(i * P + j), np.flatnonzero(np.triu(distances < 2500)))
    np.testing.assert_array_equal(values, matrix[i, j])
    np.testing.assert_allclose(distance.distance_of(apart, on_sphere), distances[i, j])
    squares = distance.near_squares(STRIPS, sides, 3, on_sphere, limit)
    assert squares[i // SIDE + j // SIDE, i % SIDE // 3, j % SIDE // 3].all()
    assert not squares[1, 0, -1]


def test_halving_gives_compact_blocks():
    points = np.random.default_rng(0).permutation(np.indices((8, 8, 1)).reshape(3, -1).T).astype(float)
    order = distance.halving_order(points, (16, 4))
    assert sorted(order) == list(range(64))
    for size, side in ((16, 4), (4, 2)):
        assert (np.ptp(points[order].reshape(-1, size, 3), axis=1) == [side - 1, side - 1, 0]).all()


@both_geometries
def test_boxes_bound_the_lags_of_their_pairs(on_sphere):
    (points, distances), grades = located(24, on_sphere), np.arange(len(BOUNDS), dtype=np.uint32)

    def boxes(size):
        own = points.reshape(-1, size, 3)
        return np.vstack([own.min(axis=1).T, own.max(axis=1).T, np.full(len(own), size)]).copy()

    ruler, lags = distance.Ruler.of(BOUNDS, on_sphere), lags_of(distances)
    least, pairs = distance.compare_boxes(boxes(4), boxes(2).reshape(7, 6, 2), 0, 6, ruler, grades)
    upper, true_least = np.triu_indices(6), lags.reshape(6, 4, 6, 4).min(axis=(1, 3))
    assert (least[upper] <= true_least[upper]).all()
    assert least[0, 5] == true_least[0, 5] > 3
    assert pairs.sum() == 24**2
    assert (np.cumsum(pairs.sum(axis=0)) <= np.cumsum(np.bincount(lags.ravel(), minlength=len(BOUNDS)))).all()
