"""What version 0.2.2 promised still holds: its manual's examples run, and each kind of its results opens whole.

`released/0.2.2/examples` has that manual's blocks word for word. Never edit them: programs follow a released manual.
`released/0.2.2/make_results.py` says how the results were made. More are tested in `results/test_released.py`.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from bed_reader import open_bed

import streamcov

import oracle
from manual import EXAMPLES, examples_of, run_examples
from samples import assert_band, assert_edges, assert_result

RELEASED = Path(__file__).parent / "released/0.2.2"
OLD_EXAMPLES = examples_of(sorted(RELEASED.glob("examples/*.txt")))
KINDS = "adaptive", "certificate", "contigs", "cv", "fdr", "genotypes", "grid", "no-estimate", "updated"


@pytest.fixture
def reports_only_where_tested():
    """Replaces the fixture of conftest.py, since reports are tested here."""


# test_docs.py already runs a page whose code has not changed since.
@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, blocks in OLD_EXAMPLES.items() if blocks != EXAMPLES.get(name)])
def test_the_examples_of_a_released_page_run_in_order(request, name):
    run_examples(name, OLD_EXAMPLES[name], request)


@pytest.fixture
def folder(tmp_path):
    """The stored results, beside their inputs."""
    shutil.unpack_archive(RELEASED / "results.zip", tmp_path)
    for summary in tmp_path.glob("*/summary.json"):
        summary.write_text(summary.read_text().replace("{FOLDER}", str(tmp_path)))
    return tmp_path


def assert_estimate(band, x, weights):
    np.testing.assert_allclose(band.to_sparse().toarray(), oracle.covariance(x) * weights, rtol=0, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "certificate"])  # its input was an array
def test_a_stored_result_is_described_exported_and_reported(folder, cli, kind):
    out = folder / kind
    result = streamcov.open_result(out)
    assert f"{result.summary['p']:,} variables" in cli("show", out).output
    if "graph" in result.summary:
        cli("export", out, folder / "edges.csv")
        np.testing.assert_allclose(pd.read_csv(folder / "edges.csv")["r"], result.graph.edges["r"], rtol=1e-12)
    if "band" in result.summary:
        cli("export", out, folder / "band.npz", "--what", "band")
        assert abs(scipy.sparse.load_npz(folder / "band.npz") - result.band.to_sparse()).max() < 1e-12
    cli("export", out, folder / "maps.nc")
    np.testing.assert_array_equal(xr.load_dataset(folder / "maps.nc")["variance"], result.variables["variance"])
    cli("report", out)
    assert "data:image" in (out / "report.html").read_text()


def test_a_cross_validated_graph_and_a_linear_taper(folder):
    result, x = streamcov.open_result(folder / "cv"), np.load(folder / "x.npy")
    graph = result.graph
    thresholds = graph.curves["cv_threshold"].values
    np.testing.assert_allclose(graph.cv, oracle.cv_curve(x, thresholds, graph.splits), rtol=1e-9)
    assert_edges(graph, oracle.edges(x, graph.threshold))
    assert_band(result.band, x, taper="linear")


def test_a_graph_by_the_adaptive_score(folder):
    graph, x = streamcov.open_result(folder / "adaptive").graph, np.load(folder / "x.npy")
    s, score = oracle.scores(x, "adaptive")
    i, j, r = oracle.edges_of(oracle.correlation(x), score, 2)
    assert_edges(graph, (i, j, r))
    np.testing.assert_allclose(graph.edges["s"], s[i, j])
    np.testing.assert_allclose(graph.edges["score"], score[i, j])


def test_a_table_under_fdr(folder):
    graph, table = streamcov.open_result(folder / "fdr").graph, pd.read_csv(folder / "table.csv")
    assert_edges(graph, oracle.edges(table.to_numpy(), graph.threshold))
    strongest = table.corr()["sensor 0"].abs().drop("sensor 0").max()
    assert graph.neighbors("sensor 0")["r"].iloc[0] == pytest.approx(strongest)


def test_a_band_without_its_estimate_computes_it_from_the_input(folder):
    band = streamcov.open_result(folder / "no-estimate").band
    assert not band.summary["estimate_stored"]
    assert_band(band, np.load(folder / "x.npy"))


def test_genotypes_on_two_contigs(folder):
    bed = open_bed(folder / "calls.bed")
    x, together = bed.read(dtype="float64"), bed.chromosome == bed.chromosome[:, None]
    distance = np.where(together, abs(bed.bp_position - bed.bp_position[:, None]), np.inf)
    result, by_index = streamcov.open_result(folder / "genotypes"), streamcov.open_result(folder / "contigs").band
    assert 30 < (distance < result.band.tau).sum() < together.sum()
    assert_estimate(result.band, x, distance < result.band.tau)
    assert_estimate(by_index, x, oracle.lags(30, bed.chromosome) < by_index.tau)
    i, j, r = oracle.edges(x, 0.2**0.5)
    assert_edges(result.graph, (i, j, r))
    np.testing.assert_array_equal(result.graph.edges["distance"], distance[i, j])

    result.export(folder / "edges.ld")
    np.testing.assert_allclose(pd.read_csv(folder / "edges.ld", sep=r"\s+")["R2"], r**2, rtol=1e-5)
    result.export(folder / "second.npy", what="correlation", select="2:0-1e6")
    np.testing.assert_allclose(np.load(folder / "second.npy"), oracle.correlation(x[:, 15:]), atol=1e-12)


def test_anomalies_on_a_grid_with_land(folder):
    result, grid = streamcov.open_result(folder / "grid"), xr.load_dataarray(folder / "grid.nc")
    cells = (grid.groupby("time.month") - grid.groupby("time.month").mean()).stack(cell=("lat", "lon"))
    x, distance = cells.values, oracle.kilometres(cells["lat"].values, cells["lon"].values)
    assert_estimate(result.band, x, oracle.weights(distance, result.band.tau, "gaspari-cohn"))
    i, j, r = oracle.edges(x, result.graph.threshold)
    far = distance[i, j] >= 1000
    assert (len(r), result.graph.summary["too_near"]) == (round(0.1 * 23 * 22 / 2), (~far).sum())
    assert_edges(result.graph, (i[far], j[far], r[far]))
    assert result.variables["area_weighted_degree"].dims == ("lat", "lon")


def test_an_updated_result_has_its_changes_and_updates_again(folder):
    out, x = folder / "updated", np.load(folder / "x.npy")
    result, changes = streamcov.open_result(out), pd.read_parquet(out / "changes.parquet")
    assert_result(result, x[:59], 0.6)
    before, after = (set(zip(*oracle.edges(x[:n], 0.6)[:2], strict=True)) for n in (50, 59))
    for change, pairs in (("gained", after - before), ("lost", before - after)):
        listed = changes[changes["change"] == change]
        assert set(zip(listed["i"], listed["j"], strict=True)) == pairs
        assert result.summary["update"][change] == len(pairs) > 0
    assert_result(streamcov.update(out, x, no_report=True), x, 0.6)


@pytest.mark.slow
def test_a_certified_band_is_reported_and_updates_from_its_stored_block_norms(folder):
    bits = np.random.RandomState(0).randint(2, size=(81, 8001))
    x = 1.0 * (bits[:, 1:] + bits[:, :-1])
    result = streamcov.open_result(folder / "certificate")
    assert (result.band.tau, result.band.certified) == (2, True)
    assert "8,000 variables" in repr(result)
    z = x[:80] - x[:80].mean(axis=0)
    squares = [2 * np.sum(np.mean(z[:, lag:] * z[:, :-lag], axis=0) ** 2) for lag in range(1, 10)]
    np.testing.assert_allclose(result.band.curves["A"][1:10], squares, rtol=1e-10)
    result.report()
    assert "data:image" in (folder / "certificate/report.html").read_text()

    updated = streamcov.update(folder / "certificate", x, no_report=True).band
    fresh = streamcov.banded_covariance(x, no_estimate=True)
    assert (updated.tau, updated.certified) == (fresh.tau, True)
    xr.testing.assert_allclose(updated.curves, fresh.curves, rtol=1e-6)
