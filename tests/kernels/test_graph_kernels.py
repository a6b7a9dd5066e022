"""The kernels that bound, test and join pairs, against NumPy, pandas and SciPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse.csgraph
from numpy.testing import assert_allclose, assert_array_equal

from streamcov.kernels.score_bounds import fill_factors, sift_adaptive, sift_overlaps
from streamcov.kernels.significance import atoms, chernoff_rates, hold_lengths, innovations, persistence
from streamcov.kernels.sparse import add_product, distinct, join, roots

from samples import unit_vectors, with_missing


def exact_factors(z):
    """Bounds with steps of 1 and no error, so that the tests are as sharp as they can be."""
    _, lengths = fill_factors(z, factors := np.empty((3, *z.shape)))
    return factors, np.array([1 + 0 * lengths, 0 * lengths, 1 + 0 * lengths, 0 * lengths, lengths], np.float32)


def test_the_test_on_shared_rows_passes_every_edge_and_few_others():
    z = with_missing(unit_vectors(60, 200), 0.3)
    (values, squares, mask), bounds = exact_factors(z)
    sides = (values, values), (mask, mask), (values, mask), (squares, mask), (mask, values), (mask, squares)
    passed = sift_overlaps(np.array([right @ left.T for left, right in sides], np.float32), bounds, bounds, 0.4, 10)
    r = abs(pd.DataFrame(z.T).corr().to_numpy())
    assert passed[r >= 0.4].all()
    assert not passed[r < 0.3].any()


def test_the_adaptive_test_passes_every_edge_and_few_others():
    z = unit_vectors(60, 200)
    (values, squares, _), bounds = exact_factors(z)
    passed = sift_adaptive(np.array([values @ values.T, squares @ squares.T], np.float32), bounds, bounds, 0.4, 200)
    products = z[:, None] * z
    score = abs(products.mean(axis=2)) / products.std(axis=2)
    assert passed[score >= 0.4].all()
    assert not passed[score < 0.3].any()


def test_innovations_take_away_the_first_autocorrelation():
    z = unit_vectors(3, 50)
    slopes = np.sum(z[:, 1:] * z[:, :-1], axis=1, keepdims=True)
    assert_allclose(innovations(z[:, None].copy())[:, 0], z[:, 1:] - slopes * z[:, :-1], atol=1e-15)


def test_persistence_counts_the_values_that_have_a_later_one():
    assert_allclose(persistence(np.array([[1, 1, np.nan, 1, np.nan, 1, 1, 1]]), np.array([3])), [[3 / 6, 2 / 6]])


def test_held_readings_are_told_from_ties():
    rng = np.random.default_rng(0)
    x = np.array([rng.normal(size=3000), rng.normal(size=300).repeat(10), rng.random(3000) < 0.5])
    assert_allclose(hold_lengths(x), [1, 10, 1], rtol=0.06)


@pytest.mark.parametrize("r", [0.1, 0.5, -0.08])
def test_the_rate_of_binary_variables_is_chernoffs(r):
    x = np.array([np.arange(200) < 20, np.arange(200) < 50], float)
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    z, one = x / np.sqrt(200), np.ones(1)

    def rate(own, other):
        def loss(s):
            return np.log(np.exp(s * np.outer(own, other)).mean(axis=1)).mean() - s * r

        return -scipy.optimize.minimize_scalar(loss, bounds=(-30, 30), options={"xatol": 1e-9}).fun

    table, pair = atoms(z, z.min(axis=1), z.max(axis=1)), np.array([[0], [1]])
    found = chernoff_rates(table, pair, np.ones((2, 1)), r * one, 0.1 * one, 0 * one, np.inf * one)
    assert_allclose(found, max(rate(*x), rate(*x[::-1])), rtol=1e-6)


def test_joined_sets_are_the_connected_components():
    (i, j), parents = np.random.default_rng(0).integers(60, size=(2, 40), dtype=np.int32), np.arange(60)
    join(parents, i, j)
    _, labels = scipy.sparse.csgraph.connected_components(scipy.sparse.coo_array((i + 1, (i, j)), (60, 60)), False)
    assert_array_equal(np.unique(roots(parents), return_inverse=True)[1], labels)


def test_distinct_is_unique_with_its_inverse():
    positions = np.random.default_rng(0).integers(1000, 1050, 30)
    for found, expected in zip(distinct(positions), np.unique(positions, return_inverse=True), strict=True):
        assert_array_equal(found, expected)


def test_one_triangle_multiplies_as_the_symmetric_matrix():
    rng = np.random.default_rng(0)
    upper = scipy.sparse.csr_array(np.triu(rng.normal(size=(9, 9)) * (rng.random((9, 9)) < 0.4), 1))
    diagonal, x, y = rng.normal(size=(3, 9))
    expected = y + (upper + upper.T) @ x + diagonal * x
    rows, ends, columns = (each.astype(np.uint32) for each in (np.arange(9), upper.indptr[1:], upper.indices))
    add_product(rows, ends, diagonal, columns, upper.data, x, y)
    assert_allclose(y, expected)
