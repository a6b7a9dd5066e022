"""The kernels that prepare and describe variables, against NumPy, pandas and SciPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from streamcov.kernels.checksum import checksum
from streamcov.kernels.genotypes import dosages
from streamcov.kernels.missing import STRETCH, add_hidden
from streamcov.kernels.moments import MISSING_CALL
from streamcov.kernels.prepare import average_ranks, bin_means, regress_out
from streamcov.kernels.ranks import set_rank_correlations

from samples import with_missing


@pytest.fixture(params=[0, 0.3], ids=["complete", "missing"])
def x(request):
    """(variables, rows), with ties."""
    return with_missing(np.random.default_rng(0).normal(5, 2, (6, 40)).round(), request.param)


def test_bin_means_skip_missing_values_and_leave_empty_bins_missing(x):
    bins = np.arange(40) // 3 * 2
    assert_allclose(bin_means(x, bins, 28), pd.DataFrame(x.T).groupby(bins).mean().reindex(range(28)).T)


def test_ties_share_their_mean_rank(x):
    filled, ranks = np.nan_to_num(x, nan=np.inf), np.empty(x.shape)
    average_ranks(filled, filled.argsort(axis=1), 0.0, ranks)
    assert_array_equal(ranks, scipy.stats.rankdata(x, axis=1, nan_policy="omit"))


def test_ranks_are_taken_again_on_the_shared_rows(x):
    pairs, r = np.array(np.triu_indices(6, 1)), np.empty((15, 1))
    set_rank_correlations(scipy.stats.rankdata(x, axis=1, nan_policy="omit").copy(), np.zeros((6, 4)), pairs, r)
    assert_allclose(r[:, 0], pd.DataFrame(x.T).corr("spearman").to_numpy()[tuple(pairs)], atol=1e-14)


def test_residuals_are_those_of_least_squares_on_the_present_rows(x):
    groups = np.arange(40) % 3
    design = np.column_stack([np.eye(3)[groups], np.random.default_rng(1).normal(size=(40, 2))])
    residuals = x.copy()
    regress_out(residuals, groups, np.linalg.qr(design)[0].T[3:].copy())
    for y, found, rows in zip(x, residuals, ~np.isnan(x), strict=True):
        assert_allclose(found[rows], y[rows] - design[rows] @ np.linalg.lstsq(design[rows], y[rows])[0], atol=1e-12)
        assert np.isnan(found[~rows]).all()


def test_hidden_sums_are_products_with_the_mask():
    rng = np.random.default_rng(0)
    z, missing = with_missing(rng.normal(size=(STRETCH + 3, 30)), 0.2), rng.random((5, 30)) < 0.2
    out, filled = np.ones((3, 5, len(z))), np.nan_to_num(z)
    add_hidden(z, missing, out)
    assert_allclose(out - 1, [missing @ each.T for each in (filled, filled**2, 1.0 * np.isnan(z))], atol=1e-12)


def test_checksums_add_over_any_cut_and_notice_a_swap():
    bits = np.random.default_rng(0).integers(2**32, size=(7, 9), dtype=np.uint32)
    pieces = checksum(bits[:3], 0, 0, 4), checksum(bits[:3], 0, 4, 9), checksum(bits[3:], 3, 0, 9)
    assert sum(map(int, pieces)) % 2**64 == checksum(bits, 0, 0, 9)
    assert len({checksum(each.copy(), 0, 0, 9) for each in (bits, bits[::-1], bits[:, ::-1])}) == 3


@pytest.mark.parametrize("dtype", ["i1", "i2"])
def test_dosages_count_other_alleles_and_double_haploid_calls(dtype):
    calls = np.array([[0, 0], [0, 1], [2, 1], [1, -2], [0, -2], [-1, -1], [1, -1]], dtype)
    assert dosages(calls).tolist() == [0, 1, 2, 2, 0, MISSING_CALL, MISSING_CALL]
