"""Spearman's r: with missing values, with ties, and where something is regressed out."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamcov
from streamcov import correlation_graph
from streamcov.backends.screen.available import screen_backends

import oracle
from samples import assert_edges, assert_pairwise, chain, correlations, with_missing

every_screen = pytest.mark.parametrize("screen", [*(backend.name for backend in screen_backends()), "float64"])


def spearman(x, min_overlap=10):
    return pd.DataFrame(x).corr("spearman", min_overlap).to_numpy()


def test_complete_data_are_their_ranks():
    x = np.round(chain(70, 1000))  # more variables than are prepared at once
    assert_pairwise(streamcov.run(x**3, method="Spearman", threshold=0.4), pd.DataFrame(x).rank().to_numpy(), 0.4)


def test_a_pair_is_ranked_on_its_shared_rows():
    x = np.array([np.arange(1, 9), [10, np.nan, np.nan, np.nan, 20, 30, 40, 50]]).T
    assert correlations(x, method="spearman")[0, 1] == pytest.approx(1, abs=1e-12)


@cache
def incomplete(n, p, share):
    x = with_missing(np.round(chain(n, p), 1), share)
    x[:, 5], x[:, 6], x[: n // 2, 9] = np.nan, 3, np.nan
    return x, spearman(x, min(10, n // 2))


@pytest.mark.slow
@every_screen
@pytest.mark.parametrize(("n", "p", "share", "t"), [(200, 390, 0.005, 0.3), (70, 200, 0.2, 0.5), (14, 90, 0.3, 0.8)])
def test_with_missing_values_the_graph_is_pandas(screen, n, p, share, t):
    x, r = incomplete(n, p, share)
    graph = correlation_graph(x, method="spearman", threshold=t, screen=screen, memory="64MB")
    assert_edges(graph, oracle.edges_of(r, abs(r), t), atol=1e-10)


@pytest.mark.slow
@every_screen
def test_missing_values_cannot_hide_a_ranked_edge_from_the_screen(screen):
    @settings(max_examples=12)
    @given(st.integers(0, 999), st.sampled_from([30, 200]), st.floats(0.01, 0.5), st.sampled_from([0.3, 1, 100]))
    def attack(seed, n, share, levels):
        """Missing values hide a stretch of the partner's ranks, which bends them the most. t is a pair's own r."""
        rng = np.random.default_rng(seed)
        first = rng.standard_normal((n, 50))
        second = first + rng.uniform(0, 1.5, 50) * rng.standard_normal((n, 50))
        place = first.argsort(axis=0).argsort(axis=0) / n - rng.uniform(0, 1 - share, 50)
        x = np.round(levels * np.hstack([first, np.where((place >= 0) & (place < share), np.nan, second)]))
        r = spearman(x)
        t = np.nanmedian(abs(r.diagonal(50)))
        assert_edges(
            correlation_graph(x, method="spearman", threshold=t, screen=screen), oracle.edges_of(r, abs(r), t), 1e-10
        )

    attack()


def test_with_missing_values_ranked_rules_and_the_bands_correlations_are_pandas():
    x = with_missing(chain(60, 120), 0.15)
    r = spearman(x)
    result = streamcov.run(x, method="spearman", threshold="density:0.05", tau=9)
    t = np.sort(abs(r[np.triu_indices(120, 1)]))[-round(0.05 * 120 * 119 / 2)]
    assert_edges(result.graph, oracle.edges_of(r, abs(r), t), atol=1e-10)
    np.testing.assert_allclose(
        result.band.to_sparse(correlation=True).toarray(), r * (oracle.lags(120) < 9), atol=1e-10
    )
    edges = correlation_graph(x, method="spearman").edges
    assert len(edges) > 50
    np.testing.assert_allclose(edges["r"], r[edges["i"], edges["j"]], atol=1e-10)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_ranks_come_before_the_regression(missing):
    x, covariate = with_missing(np.round(chain(80, 60)), missing), np.random.default_rng(1).standard_normal(80)
    result = streamcov.run(x, method="spearman", covariates=pd.DataFrame({"age": covariate}), threshold=0.4)
    left = oracle.residuals(pd.DataFrame(x).rank().to_numpy(), np.column_stack([np.ones(80), covariate]))
    assert_pairwise(result, left, 0.4)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_a_covariate_does_not_link_sparse_counts(method):
    rng = np.random.default_rng(0)
    x, covariates = rng.poisson(0.1, (500, 200)), pd.DataFrame({"age": rng.standard_normal(500)})
    assert correlation_graph(x, method=method, covariates=covariates).n_edges == 0


@pytest.mark.parametrize(("unit", "dtype"), [(1, "f8"), (0.1, "f8"), (0.1, "f4")])
def test_rounding_does_not_break_ties(unit, dtype):
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.3, (60, 24))
    x = (unit * np.column_stack([counts.ravel(), rng.permuted(counts, axis=1).ravel()])).astype(dtype)
    frame = pd.DataFrame(x, pd.date_range("2020", periods=len(x), freq="h"))
    assert correlations(frame, resample="1d", method="spearman")[0, 1] == pytest.approx(1, abs=1e-12)
