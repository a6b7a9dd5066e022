"""The defaults on data that break the papers' assumptions."""

import numpy as np
import pytest
import scipy.signal
import xarray as xr

import streamcov

import oracle
from samples import chain

MODEL_3 = np.linalg.cholesky(np.eye(500) + 0.25 * (oracle.lags(500) <= 4))


def autoregressive(x, phi):
    return scipy.signal.lfilter([1], [1, -phi], x, axis=0)


ROWS = {
    "independent": lambda rng: rng.standard_normal((250, 500)),
    "ar 0.8": lambda rng: autoregressive(rng.standard_normal((450, 500)), 0.8)[200:],
    "ar 0.9": lambda rng: autoregressive(rng.standard_normal((450, 500)), 0.9)[200:],
    "student 5": lambda rng: rng.standard_normal((250, 500)) / np.sqrt(rng.chisquare(5, (250, 1)) / 5),
}
SHAPE = (200, 2000)
INDEPENDENT = {
    "gaussian": lambda rng: rng.standard_normal(SHAPE),
    "rare alleles": lambda rng: rng.binomial(2, 0.01, SHAPE),
    "spectrum": lambda rng: rng.binomial(2, np.exp(rng.uniform(np.log(1 / 400), np.log(0.5), SHAPE[1])), SHAPE),
    "sparse counts": lambda rng: rng.negative_binomial(0.1, 0.4, SHAPE),
    "rainfall": lambda rng: rng.gamma(0.6, 5, SHAPE) * (rng.random(SHAPE) < 0.25),
    "lognormal": lambda rng: rng.lognormal(0, 1.2, SHAPE),
    "student 3": lambda rng: rng.standard_t(3, SHAPE),
}


@pytest.mark.slow
@pytest.mark.parametrize("rows", ROWS)
def test_dependent_or_heavy_tailed_rows_do_not_move_tau(rows):
    samples = [ROWS[rows](np.random.default_rng(seed)) @ MODEL_3.T for seed in range(20)]
    assert [streamcov.banded_covariance(x, no_estimate=True).tau for x in samples] == [5] * 20
    plain = np.median([oracle.sure_curve(x).argmin() + 1 for x in samples[:5]])
    assert plain == 5 if rows == "independent" else plain > 300


@pytest.mark.slow
@pytest.mark.parametrize("kind", INDEPENDENT)
def test_independent_variables_get_no_edges(kind):
    graphs = [streamcov.correlation_graph(INDEPENDENT[kind](np.random.default_rng(seed))) for seed in range(6)]
    assert sum(graph.n_edges for graph in graphs) <= 2  # the rule allows 0.3 in 6 runs, on average
    assert kind == "gaussian" or all(graph.summary["not_significant"] > 10 for graph in graphs)


def effective_n(data, **options):
    return streamcov.correlation_graph(data, threshold=1, **options).effective_n


@pytest.mark.parametrize("p", [1, 2, 513, 1100])
def test_effective_n_equals_its_definition(p):
    x = autoregressive(abs(chain(300, p)) ** 1.5, 0.6)
    assert effective_n(x) == pytest.approx(oracle.effective_n(x), rel=1e-10)


def test_effective_n_from_a_sample_is_close_to_that_of_all_variables():
    x = autoregressive(np.random.default_rng(0).lognormal(0, 1.5, (100, 5000)), 0.7)
    assert effective_n(x) == pytest.approx(oracle.effective_n(x), rel=0.02)


def test_the_bounds_on_effective_n():
    rng = np.random.default_rng(0)
    assert effective_n(rng.standard_normal((100, 300))) == 100
    trend = np.exp(np.linspace(0, 30, 200))[:, None] * rng.uniform(1, 2, 30)
    assert oracle.effective_n(trend) < 8
    assert effective_n(trend) == 8
    assert effective_n(trend[:6]) == 6
    assert effective_n(trend, effective_n="iid") == 200
    assert effective_n(trend, effective_n=12.5) == 12.5


@pytest.mark.parametrize(
    ("dims", "ordered"), [(("time", "x"), True), (("member", "x"), False), (("samples", "variants"), False)]
)
def test_rows_without_an_order_have_no_memory(dims, ordered):
    x = autoregressive(np.random.default_rng(0).standard_normal((200, 100)), 0.8)
    assert (effective_n(xr.DataArray(x, dims=dims)) < 100) == ordered
