import numpy as np
import pytest
import scipy.stats

from streamcov.kernels import moments
from streamcov.kernels.float_products import GROUP

PAIRS = np.array([[0, 3, 7, 29], [1, 3, 2, 5]])


def sample(missing=0.2):
    """Values, a scaling for them, and the standardised values."""
    rng = np.random.default_rng(0)
    values = np.where(rng.random((30, 50)) < missing, np.nan, rng.normal(8, 2, (30, 50)))
    gain = np.append(rng.uniform(1, 2, 29), 0)[:, None]
    mean = np.nanmean(values / 8, axis=1, keepdims=True)
    scaling = np.hstack([0 * gain + 1 / 8, mean - 0.01, 0 * gain + 0.01, gain])
    return values, scaling, np.where(gain, (values / 8 - mean) * gain, 0)


@pytest.mark.parametrize("offset", [0, 2.0**45])
def test_central_moments_keep_their_digits_at_any_offset(offset):
    x = sample()[0].round()
    count, centre, drift, *found = moments.central_moments(x + offset, np.full(30, 0.5)).T
    np.testing.assert_array_equal(count, np.isfinite(x).sum(axis=1))
    np.testing.assert_allclose(centre - offset / 2 + drift, np.nanmean(x / 2, axis=1), rtol=1e-13)
    np.testing.assert_allclose(found, [scipy.stats.moment(x / 2, k, 1, "omit") for k in (2, 3, 4)], atol=1e-12)


def test_a_missing_call_is_left_out():
    calls = np.array([[0, 2, moments.MISSING_CALL, 1]], np.int8)
    np.testing.assert_allclose(moments.central_moments(calls, np.ones(1)), [[3, 1, 0, 2 / 3, 0, 2 / 3]], atol=1e-15)


def test_standardising_chosen_variables_and_rows():
    (values, scaling, z), chosen, out = sample(), np.array([29, 4, 11]), np.empty((3, 40))
    moments.standardise(values, chosen, 7, scaling[chosen], -9.0, out)
    np.testing.assert_allclose(out, np.nan_to_num(z[chosen, 7:47], nan=-9), atol=1e-14)


@pytest.mark.parametrize("of_rows", [False, True])
def test_groups_are_the_same_values_padded_with_zeros(of_rows):
    (values, scaling, z), chosen = sample(), np.arange(30)[::-1].copy()
    expected = np.nan_to_num(z[chosen, 7:47] if of_rows else z[chosen, 7:47].T)
    out = np.full((2, len(expected), GROUP), np.nan)
    moments.standardise_groups(values, chosen, 7, scaling[chosen], 40, of_rows, out)
    np.testing.assert_allclose(np.hstack(out), np.pad(expected, ((0, 0), (0, 48 - expected.shape[1]))), atol=1e-14)


@pytest.mark.parametrize(
    ("add", "missing", "power"), [(moments.add_pair_products, 0, 1), (moments.add_squared_products, 0.2, 2)]
)
def test_sums_of_products_of_pairs(add, missing, power):
    (values, scaling, z), out = sample(missing), np.ones((4, 1))
    add(values, scaling, PAIRS, out)
    np.testing.assert_allclose(out[:, 0], 1 + np.nansum(z[PAIRS].prod(axis=0) ** power, axis=1))


@pytest.mark.parametrize("add", [moments.add_overlap_sums, moments.add_recentred_sums])
def test_sums_over_the_shared_rows(add):
    (values, scaling, _), out = sample(), np.zeros((4, 6))
    add(values, scaling, PAIRS, out)
    for pair, found in zip(PAIRS.T, out, strict=True):
        both = values[pair][:, np.isfinite(values[pair]).all(axis=0)] / 8
        x, y = both - (scaling[pair, moments.CENTRE] if add is moments.add_overlap_sums else both.mean(axis=1))[:, None]
        np.testing.assert_allclose(found, [len(x), x.sum(), y.sum(), x @ x, y @ y, x @ y], atol=1e-13)
