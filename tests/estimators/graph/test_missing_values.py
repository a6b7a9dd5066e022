import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamcov
from streamcov.backends.screen.available import screen_backends
from streamcov.backends.screen.x86 import working_screens
from streamcov.estimators.graph.screens import several_products
from streamcov.prepared.correlations import Correlations
from streamcov.prepared.standardised import Standardised
from streamcov.runtime.panels import Workspace

import oracle
import oracle_rule
from samples import B, assert_edges, assert_pairwise, assert_result, chain, correlations, with_missing

every_screen = pytest.mark.parametrize("screen", [*(backend.name for backend in screen_backends()), "float64"])


def test_small_cases():
    x = np.array([[0, 9, 1, 5, 4, 5, np.nan, np.nan], [1, 8, 3, np.nan, np.nan, np.nan, 4, 5]]).T
    assert correlations(x, min_overlap=3)[0, 1] == pytest.approx(0.9839330980, abs=1e-10)
    assert correlations(x, missing="mean")[0, 1] == pytest.approx(0.9482747643, abs=1e-10)
    assert correlations(x)[0, 1] == 0  # the default asks for 4 shared rows
    marked = np.where(np.arange(32).reshape(8, 4) == 12, -9.9, B).astype("f4")
    assert correlations(marked, na_values=-9.9)[0, 1] == pytest.approx(0.9074852130, abs=1e-10)


@pytest.mark.slow
@every_screen
@pytest.mark.parametrize(("n", "p", "share", "t"), [(1100, 400, 0.01, 0.25), (150, 900, 0.3, 0.4), (12, 130, 0.3, 0.8)])
def test_pairwise_statistics_equal_pandas(screen, n, p, share, t):
    x = with_missing(chain(n, p), share)
    x[:, 5], x[: n // 2, 9], x[n // 2 - 2 :, 10], x[1:, 11] = np.nan, np.nan, np.nan, np.nan
    x[:, 40:90:3] = with_missing(x[:, 40:90:3], 0.1, seed=1)
    assert_pairwise(streamcov.run(x, threshold=t, screen=screen, memory="64MB"), x, t)


@pytest.mark.slow
@every_screen
def test_missing_values_cannot_hide_an_edge_from_the_screen(screen):
    @settings(max_examples=20)
    @given(
        n=st.sampled_from([90, 400]),
        missing=st.integers(1, 9),
        t=st.floats(0.4, 0.95),
        spike=st.floats(0, 30),
        seed=st.integers(0, 2**32),
    )
    def attack(n, missing, t, spike, seed):
        """Each variable's largest values lie in the rows that its partner misses, and shrink the filled product."""
        rng = np.random.default_rng(seed)
        first, noise = rng.standard_normal((2, n, 60))
        r = rng.uniform(t - 0.05, t + 0.04, 60)
        second = r * first + np.sqrt(1 - r**2) * noise
        first[:missing] += spike * rng.random(60)
        second[-missing:] += spike * rng.uniform(-1, 1, 60)
        first[-missing:], second[:missing] = np.nan, np.nan
        x = np.hstack([first, second])
        r = oracle.pairwise(x, 10)[0]
        graph = streamcov.correlation_graph(x, threshold=t, screen=screen, effective_n="iid")
        assert_edges(graph, oracle.edges_of(r, abs(r), t), atol=1e-10)

    attack()


@pytest.mark.parametrize("screen", ["float32", "float64"])
def test_an_overlap_far_from_the_mean_or_constant(screen):
    y = chain(60, 4, rho=0.9)
    x = y.copy()
    x[30:, 0] += 1e9
    x[:30, 1:3] = np.nan
    x[30:, 3] = 0.1
    r = correlations(x, screen=screen)
    assert r[0, 1] == pytest.approx(np.corrcoef(x[30:, 0] - 1e9, y[30:, 1])[0, 1], abs=1e-12)
    assert r[1, 3] == r[2, 3] == 0


def test_missing_mean_is_the_filled_data():
    x = with_missing(chain(80, 500), 0.2)
    whole = pd.DataFrame(x).fillna(pd.DataFrame(x).mean()).to_numpy()
    result = streamcov.run(x, missing="mean", threshold=0.4)
    assert_result(result, whole, 0.4)
    np.testing.assert_array_equal(result.variables["count"], np.isfinite(x).sum(axis=0))


def test_filled_missing_values_are_no_evidence():
    """Two variables that are present on the same few rows have a filled r as noisy as those rows make it."""
    x = np.random.default_rng(0).standard_normal((400, 300))
    x[40:, :100] = np.nan
    graph = streamcov.correlation_graph(x, missing="mean", ordered="no")
    assert (graph.n_edges, graph.summary["not_significant"] > 100) == (0, True)


def test_under_fwer_a_pair_clears_the_threshold_of_its_own_overlap():
    x = with_missing(chain(200, 300), np.linspace(0, 0.8, 300))
    graph = streamcov.correlation_graph(x, effective_n="iid")
    assert_edges(graph, oracle_rule.edges(x, "fwer", 0.05, 200, 10, effective_n=200), atol=1e-10)
    assert graph.summary["not_significant"] > 1000


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["1%", "30%", "outages", "rows"])
def test_missing_values_do_not_move_tau(kind):
    factor = np.linalg.cholesky(np.eye(500) + 0.25 * (oracle.lags(500) <= 4))
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x, outage = rng.standard_normal((250, 500)) @ factor.T, np.arange(250)[:, None] - rng.integers(0, 200, 500)
        chance = {"1%": 0.01, "30%": 0.3, "outages": (outage >= 0) & (outage < 50), "rows": rng.random((250, 1)) < 0.2}
        assert streamcov.banded_covariance(with_missing(x, chance[kind], seed)).tau == 5


@pytest.mark.slow
@pytest.mark.parametrize("screen", [backend.name for backend in working_screens()])
@pytest.mark.parametrize(("n", "share", "tails"), [(400, 0.3, 99), (1100, 0.7, 99), (500, 0.25, 2)])
def test_many_missing_values_are_screened_with_their_masks(monkeypatch, screen, n, share, tails):
    sifted, sift = [], several_products.sift_overlaps
    monkeypatch.setattr(several_products, "sift_overlaps", lambda *given: sifted.append(sift(*given)) or sifted[-1])
    rng = np.random.default_rng(0)
    x = chain(n, 500) + rng.standard_t(tails, (n, 500)) / 3
    x[: n // 2, 20:30] += 6  # a step, which the partners' outages hide
    x = with_missing(x, share)
    x[: n // 2, 25:40], x[n // 2 :, 450:460] = np.nan, np.nan
    r, _, _ = oracle.pairwise(x, 10)
    t = np.sort(abs(r[np.triu(abs(r), 1) > 0]))[-1500]  # a tie
    assert_edges(streamcov.correlation_graph(x, threshold=t, screen=screen), oracle.edges_of(r, abs(r), t), atol=1e-10)
    assert np.mean([passed.mean() for passed in sifted]) < 0.25


def test_a_pair_with_an_empty_variable_has_no_product():
    """A split's held-out rows can hold nothing of a variable, and all of every other."""
    x = chain(30, 3)
    x[:, 1] = np.nan
    gains = np.array([1.0, 0, 1])
    data = Standardised.scaled(Workspace(None).matrix(x.T), Workspace(None), gains)
    r, _ = Correlations(data, False, None).pairs(np.array([[0, 0, 1], [1, 2, 2]]))
    np.testing.assert_allclose(r, [0, x[:, 0] @ x[:, 2], 0])
