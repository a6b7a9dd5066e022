"""The test of each pair under fwer and fdr, the pairs that it rejects, and what a run says of chance."""

import shlex

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from nulls import MISSING, NULLS, random_phases

import streamcov
from streamcov import InputError, correlation_graph
from streamcov.estimators.graph import rejected
from streamcov.estimators.graph.significance import staging
from streamcov.results.report import page

import oracle
import oracle_rule
from samples import assert_edges, chain, with_missing


def pairs_of(table):
    return set(zip(table["i"], table["j"], strict=True))


def rare_alleles(n=300, p=400, seed=0):
    z = chain(n, p, 0.9, seed)
    return 1.0 * (z > np.quantile(z, np.linspace(0.9, 0.99, p), axis=0).diagonal())


def seasons(n, p, seed=0):
    """Monthly series with memory, a shared cycle and true links between neighbours."""
    x = scipy.signal.lfilter([1], [1, -0.6], chain(n + 20, p, 0.7, seed), axis=0)[20:]
    x += 4 * np.sin(np.arange(n)[:, None] * np.pi / 6 + np.random.default_rng(seed).uniform(0, 2, p))
    return xr.DataArray(x, {"time": pd.date_range("1980", periods=n, freq="MS")}, ("time", "site"))


@pytest.mark.slow
@pytest.mark.parametrize("name", NULLS)
def test_unrelated_series_get_no_edges(name):
    null = NULLS[name]
    assert (
        sum(correlation_graph(null.data(seed, missing), **null.options).n_edges for seed, missing in enumerate(MISSING))
        <= 1
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, null in NULLS.items() if null.found])
def test_planted_pairs_are_found_as_by_the_definition(name):
    null = NULLS[name]
    data = null.data(0, planted=True)[:, :100]
    cycle = 1 if null.times is None else 12 if null.times.freqstr == "MS" else 168
    graph = correlation_graph(data, **null.options)
    how = {"ordered": not null.options, "cycle": cycle}
    assert_edges(graph, oracle_rule.edges(np.asarray(data), "fwer", 0.05, graph.effective_n, **how))
    assert (graph.edges["i"] // 2 == graph.edges["j"] // 2).sum() / 50 >= null.found - 0.15


@pytest.mark.slow
@settings(max_examples=20)
@given(
    st.integers(0, 999),
    st.integers(30, 200),
    st.integers(2, 60),
    st.floats(-0.9, 0.97),
    st.sampled_from([np.asarray, np.round, np.exp, lambda z: 1.0 * (z > 1), lambda z: z.repeat(3, axis=0)]),
    st.sampled_from(["fwer", "fdr"]),
    st.booleans(),
)
def test_any_autocorrelation_and_shape(seed, n, p, phi, distort, rule, ordered):
    z = scipy.signal.lfilter([1], [1, -phi], chain(n + 100, p, 0.8, seed), axis=0)[100:]
    x = distort((z - z.mean(axis=0)) / z.std(axis=0))
    graph = correlation_graph(x, threshold=f"{rule}:0.1", ordered=ordered)
    assert_edges(graph, oracle_rule.edges(x, rule, 0.1, graph.effective_n, ordered=ordered))


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "missing"), [("fwer", 0.05), ("fwer", 0), ("fdr", 0)])
def test_the_graph_is_the_same_wherever_the_views_are_kept(monkeypatch, rule, missing):
    data = seasons(240, 800)
    data = data.copy(data=with_missing(data.values, missing))
    graphs = []
    for staged, screened, memory in ((np.inf, np.inf, "1GB"), (0, np.inf, "1GB"), (0, 0, "1GB"), (0, 0, "64MB")):
        monkeypatch.setattr(staging, "WORTH_STAGING", staged)
        monkeypatch.setattr(staging, "WORTH_SCREENING", screened)
        graphs.append(correlation_graph(data, threshold=rule, memory=memory))
    assert graphs[0].summary["not_significant"] > 10_000 > graphs[0].n_edges > 700
    for graph in graphs[1:]:
        pd.testing.assert_frame_equal(graph.edges, graphs[0].edges)
        assert pairs_of(graph.rejected) == pairs_of(graphs[0].rejected)


def test_heavy_tails_do_not_hide_an_obvious_link():
    rng = np.random.default_rng(0)
    flow = np.exp(1.6 * scipy.signal.lfilter([0.2], [1, -0.98], rng.standard_normal(11_000)))
    gauges = np.column_stack([flow, 2 * flow * np.exp(0.07 * rng.standard_normal(11_000))])
    edges = correlation_graph(pd.DataFrame(gauges, pd.date_range("1990", periods=11_000))).edges
    assert edges["r"].tolist() == [pytest.approx(0.997, abs=0.002)]


def test_identical_rare_variants_are_linked(data_folder):
    partners = correlation_graph(data_folder / "genotypes/1000G_eur_chr22.bed").neighbors("rs5750498")
    assert (abs(partners["r"]) > 1 - 1e-12).sum() == 3


def test_sparse_genes_are_linked(data_folder):
    graph = correlation_graph(data_folder / "expression/10x_pbmc68k_reduced.h5ad", var="raw")
    partners = graph.neighbors("SPINK2")
    assert partners["r"][(partners == "EGFL7").any(axis=1)].tolist() == [pytest.approx(0.7036, abs=1e-4)]


def test_real_spectra_with_random_phases_get_no_edges(data_folder):
    speeds = pd.read_csv(data_folder / "sensors/los_speed.csv").to_numpy()
    graphs = [correlation_graph(random_phases(speeds, seed)) for seed in range(3)]
    assert [(graph.n_edges, graph.summary["not_significant"] > 100) for graph in graphs] == [(0, True)] * 3


@pytest.mark.parametrize("rule", ["fwer", "fdr"])
def test_edges_and_rejected_pairs_are_all_that_reach_t(cli, tmp_path, rule):
    x = rare_alleles()
    graph = correlation_graph(pd.DataFrame(x).add_prefix("v"), tmp_path / "out", threshold=rule, ordered="no")
    table, r = graph.rejected, oracle.correlation(x)
    assert len(table) == graph.summary["not_significant"] > 100
    assert pairs_of(table) == set(zip(*oracle.edges(x, graph.threshold)[:2], strict=True)) - pairs_of(graph.edges)
    np.testing.assert_allclose(table["r"], r[table["i"], table["j"]], atol=1e-12)
    assert table["r"].abs().round(12).is_monotonic_decreasing
    cli("export", tmp_path / "out", tmp_path / "rejected.csv", "--what", "rejected")
    written = pd.read_csv(tmp_path / "rejected.csv")
    assert pairs_of(written) == pairs_of(table)
    assert (written["variable_i"] == "v" + written["i"].astype(str)).all()
    assert set(written["reason"]) == set(table["reason"])


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("a fifth AR(1), 0.95", "autocorrelation"),
        ("a calendar cycle", "shared trend or cycle"),
        ("trends", "shared trend or cycle"),
        ("rare alleles", "skewed or sparse values"),
    ],
)
def test_the_reason_is_the_cause(name, reason):
    reasons = correlation_graph(NULLS[name].data(0), **NULLS[name].options).rejected["reason"]
    assert (reasons == reason).mean() > 0.8


def test_few_shared_rows_and_nearness_are_reasons():
    x = chain(400, 100, 0.6)
    x[15:, 50:] = np.nan
    table = correlation_graph(x, ordered="no", min_distance=2).rejected
    assert set(table.query("j < 50 and j == i + 1")["reason"]) == {"too near"}
    assert table.query("j >= 50")["reason"].mode().tolist() == ["few shared rows"]


def test_only_the_strongest_rejected_pairs_are_kept():
    data = seasons(240, 1100)
    graph = correlation_graph(data, memory="64MB")
    size = np.triu(abs(oracle.correlation(data.values)), 1)
    size[graph.edges["i"], graph.edges["j"]] = 0
    assert graph.summary["not_significant"] > len(graph.rejected) == rejected.MOST_REJECTED == 100_000
    np.testing.assert_allclose(graph.rejected["r"].abs(), np.sort(size.ravel())[::-1][:100_000], atol=1e-7)


def test_a_variable_whose_pairs_are_all_rejected_is_named():
    frame = pd.DataFrame(np.random.default_rng(0).uniform(size=(300, 6))).add_prefix("sensor ")
    frame["spike"], frame["glitch"] = (np.where(np.arange(300) == 7, size, 0.0) for size in (9, 5))
    graph = correlation_graph(frame)
    assert graph.summary["all_rejected"] == {"count": 2, "names": ["spike", "glitch"]}
    assert "all pairs of spike, glitch are rejected" in repr(graph)


def test_a_number_rejects_nothing():
    table = correlation_graph(rare_alleles(), threshold=0.3).rejected
    assert (len(table), list(table)) == (0, ["i", "j", "r", "reason"])


def test_a_run_says_one_thing_of_chance_or_nothing(tmp_path):
    x = rare_alleles()
    tested = streamcov.run(x, tmp_path)
    for text in (repr(tested), page.render(tested)):
        assert (text.count("the chance of any false edge to 5%"), "would give" in text) == (1, False)
    assert tested.graph.summary["chance_edges"] == pytest.approx(0.05)
    assert repr(correlation_graph(x, threshold=0.2)).count("chance") == 1
    assert "chance" not in repr(correlation_graph(chain(300, 3000), threshold=0.7))


@pytest.mark.parametrize("rule", ["fwer", "fdr"])
def test_a_raised_graph_is_reproduced_by_update_and_by_its_command(cli, tmp_path, rule):
    x = rare_alleles(130)
    np.save(path := tmp_path / "x.npy", x[:100])
    first = correlation_graph(path, tmp_path / "first", threshold=rule, ordered="no")
    raised = first.above(0.58).above(0.6, tmp_path / "raised")
    assert 0 < raised.n_edges < len(oracle.edges(x[:100], 0.6)[0])
    assert pairs_of(raised.rejected) == pairs_of(first.rejected.query("abs(r) >= 0.6 - 1e-12"))
    cli(*shlex.split(page.command(streamcov.open_result(tmp_path / "raised").summary))[1:-1], tmp_path / "again")
    pd.testing.assert_frame_equal(streamcov.open_result(tmp_path / "again").graph.edges, raised.edges)
    expected = raised.edges
    pd.testing.assert_frame_equal(streamcov.update(tmp_path / "raised").graph.edges, expected)
    np.save(path, x)
    expected = correlation_graph(path, threshold=rule, ordered="no").above(0.6).edges
    pd.testing.assert_frame_equal(streamcov.update(tmp_path / "raised").graph.edges, expected)
    with pytest.raises(InputError, match="`raise_to` is for"):
        correlation_graph(x, threshold=0.5, raise_to=0.6)
