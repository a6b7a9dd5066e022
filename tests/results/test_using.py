"""Computing with a result, and exporting it to the tools that each file is meant for."""

import csv
import functools
import shutil
import subprocess

import bed_reader
import netCDF4
import networkx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg
import xarray as xr

import streamcov
from streamcov import ConvergenceError, InputError, banded_covariance, correlation_graph
from streamcov.results import algebra, estimate, stored

import oracle
from samples import B, chain, field, with_missing

read_mtx = functools.partial(scipy.io.mmread, spmatrix=False)


@pytest.fixture(scope="module", params=[pytest.param("index", marks=pytest.mark.slow), "km"])
def case(request):
    """A result on a grid with land, its data and its dense estimate."""
    grid, x, distances = field(40, np.arange(-60.0, 61, 10), np.arange(0.0, 360, 12), 1500)
    grid.values[:, 2:4, 5:9] = np.nan
    x = grid.values.reshape(x.shape)
    result = streamcov.run(grid, distance=request.param, taper="band", threshold=0.6)
    apart = distances if request.param == "km" else oracle.lags(len(distances))
    return result, x, oracle.covariance(x) * (apart < result.band.tau)


@pytest.fixture(params=["direct", pytest.param("iterative", marks=pytest.mark.slow)])
def band(request, case, monkeypatch):
    if request.param == "iterative":
        monkeypatch.setattr(algebra, "MOST_DENSE", 0)
    return streamcov.open_result(case[0].path).band


def test_correlations_blocks_and_maps(case):
    result, x, dense = case
    band, used = result.band, oracle.usable(x)
    np.testing.assert_allclose(
        band.to_sparse(correlation=True).toarray(), np.nan_to_num(oracle.correlation(x)) * (dense != 0), atol=1e-12
    )
    lat, lon = (c.values.ravel() for c in xr.broadcast(result.variables["lat"], result.variables["lon"]))
    rows, columns = np.flatnonzero(abs(lat) <= 10), np.flatnonzero((lon >= 340) | (lon <= 30))
    block = band.block({"lat": slice(-10, 10)}, "lon=-20:30")
    np.testing.assert_allclose(block, dense[np.ix_(rows, columns)], atol=1e-12)
    np.testing.assert_array_equal(block["lon_j"], lon[columns])
    np.testing.assert_allclose(band.block([9, 3, 9]), dense[np.ix_([9, 3, 9], [9, 3, 9])], atol=1e-12)
    own, found = np.flatnonzero((lat == 10) & (lon == 348))[0], band.covariances(lat=11, lon=-13)
    assert found.dims == ("lat", "lon")
    np.testing.assert_allclose(found.values.ravel(), np.where(used, dense[own], np.nan), atol=1e-12)
    with pytest.raises(InputError, match="wholly missing"):
        band.covariances(lat=-40, lon=60)
    with pytest.raises(InputError, match="ambiguous"):
        band.covariances(lat=0)


@pytest.mark.parametrize("memory", [None, "1kB"])
def test_the_operator_held_or_streamed(case, memory):
    operator, dense = case[0].band.operator(memory), case[2]
    x = np.random.default_rng(0).standard_normal((len(dense), 3))
    assert isinstance(operator, scipy.sparse.linalg.LinearOperator)
    for ours, expected in ((operator @ x, dense @ x), (operator.T @ (1j * x[:, 0]), 1j * dense @ x[:, 0])):
        np.testing.assert_allclose(ours, expected, atol=1e-11)


def test_eigenvalues(case, band):
    used, dense = oracle.usable(case[1]), case[2]
    expected = np.linalg.eigvalsh(dense[used][:, used])
    values, vectors = band.eigs(4)
    np.testing.assert_allclose(values, expected[::-1][:4], rtol=1e-10)
    assert vectors.dims == ("mode", "lat", "lon")
    flat = vectors.values.reshape(4, -1).T
    np.testing.assert_allclose(dense @ flat, flat * values, atol=1e-8)
    np.testing.assert_allclose(flat.T @ flat, np.eye(4), atol=1e-10)
    assert band.min_eigenvalue() == pytest.approx(expected[0], rel=1e-8)
    assert expected[0] < 0


def test_solve(case, band):
    dense, used = case[2], oracle.usable(case[1])
    b = np.random.default_rng(0).standard_normal((len(dense), 2))
    least = np.linalg.eigvalsh(dense)[0]
    with pytest.raises(InputError, match=r"indefinite.*positive_definite\(\)"):
        band.solve(b, ridge=-0.9 * least)
    for ridge in (-1.1 * least, 20):
        expected = np.linalg.solve(dense + ridge * np.eye(len(b)), b)
        np.testing.assert_allclose(band.solve(b, ridge=ridge), expected, atol=1e-6 * abs(expected).max())
    mean = band.variables["mean"]
    found = band.solve(mean.T, ridge=20)
    assert found.dims == ("lon", "lat")
    expected = np.linalg.solve(dense + 20 * np.eye(len(b)), mean.fillna(0).values.ravel())
    np.testing.assert_allclose(found.T.values.ravel(), np.where(used, expected, np.nan), atol=1e-9)
    with pytest.raises(InputError, match="not on the coordinates"):
        band.solve(mean[::-1])


@pytest.mark.parametrize("most_dense", [0, 3000])
@pytest.mark.slow
def test_a_singular_system_gives_no_answer(monkeypatch, most_dense):
    monkeypatch.setattr(algebra, "MOST_DENSE", most_dense)
    with pytest.raises(ConvergenceError, match="larger ridge"):
        banded_covariance(chain(10, 50), tau=50).solve(np.arange(50))


def test_three_copies_are_indefinite_until_mended(tmp_path):
    band = banded_covariance(B[:, [0, 0, 0]], tmp_path / "out", tau=2)
    np.testing.assert_allclose(band.eigs(3)[0], [1.47116139, 0.609375, -0.25241139], atol=1e-8)
    mended = band.positive_definite()
    assert (mended.taper, mended.shrinkage) == ("gaspari-cohn", 0)
    assert np.linalg.eigvalsh(mended.to_sparse().toarray())[0] > 0
    assert "no shrinkage was needed" in repr(mended)
    shrunk = streamcov.open_result(tmp_path / "out").band.positive_definite()
    assert shrunk.shrinkage == pytest.approx(1 - 0.5**0.5, abs=1e-7)
    assert 0 < shrunk.min_eigenvalue() < 1e-7
    assert "input is not at hand" in repr(shrunk)


@pytest.mark.parametrize("most_dense", [0, 3000])
@pytest.mark.slow
def test_missing_values_need_shrinking_as_well(monkeypatch, most_dense):
    monkeypatch.setattr(algebra, "MOST_DENSE", most_dense)
    x = with_missing(chain(40, 150, rho=0.98), 0.3)
    mended = banded_covariance(x).positive_definite()
    tapered = oracle.pairwise(x, 10)[1] * oracle.weights(oracle.lags(150), mended.tau, "gaspari-cohn")
    expected = tapered * np.where(np.eye(150), 1, 1 - mended.shrinkage)
    np.testing.assert_allclose(mended.to_sparse().toarray(), expected, atol=1e-10)
    assert mended.shrinkage > 0.01
    deviations = np.sqrt(expected.diagonal())
    assert 0 < np.linalg.eigvalsh(mended.to_sparse().toarray() / np.outer(deviations, deviations))[0] < 1e-5


@pytest.mark.slow
def test_an_estimate_that_was_not_stored_comes_from_the_input(tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "CHUNK_ENTRIES", 100)
    grid, x, distances = field(30, np.arange(0.0, 50, 5), np.arange(0.0, 50, 5), 800)
    grid.rename("x").to_netcdf(tmp_path / "x.nc")
    banded_covariance(tmp_path / "x.nc", tmp_path / "out", taper="band", no_estimate=True)
    band = streamcov.open_result(tmp_path / "out").band
    np.testing.assert_allclose(band.operator() @ np.eye(100), oracle.covariance(x) * (distances < band.tau), atol=1e-12)
    (tmp_path / "x.nc").unlink()
    with pytest.raises(InputError, match=r"x\.nc cannot be found"):
        streamcov.open_result(tmp_path / "out").band.operator()


@pytest.mark.parametrize("name", ["i", "j", "estimate"])
@pytest.mark.slow
def test_a_lost_chunk_is_noticed(tmp_path, name):
    band = banded_covariance(field(30, np.arange(0.0, 50, 5), np.arange(0.0, 50, 5), 800)[0], tmp_path)
    (tmp_path / f"results.zarr/band/{name}/c/0/0").unlink()
    with pytest.raises(InputError, match="is lost"):
        band.to_sparse()


def test_what_would_not_fit_points_to_the_streaming_call(case, monkeypatch):
    monkeypatch.setattr(stored, "memory_limit", lambda: 1000)
    result = streamcov.open_result(case[0].path)
    for call, advice in (
        (result.band.to_sparse, "operator"),
        (lambda: result.graph.edges, "batches"),
        (result.graph.table, "export"),
    ):
        with pytest.raises(InputError, match=f"need about .*B of memory.*{advice}"):
            call()
    assert result.graph.components().max() >= 0


def test_neighbours_components_and_networkx():
    x = chain(100, 900, rho=0.6)
    x[:, 5] = 1
    graph = correlation_graph(pd.DataFrame(x).add_prefix("g"), threshold=0.55)
    r = np.nan_to_num(oracle.correlation(x)) * (1 - np.eye(900))
    r[abs(r) < 0.55] = 0
    hub = np.count_nonzero(r, axis=1).argmax()
    partners = np.argsort(-abs(r[hub]))[: np.count_nonzero(r[hub])]
    assert graph.neighbors(f"g{hub}")["variable"].tolist() == [f"g{k}" for k in partners]
    np.testing.assert_allclose(graph.neighbors(hub)["r"], r[hub, partners])
    found, (count, expected) = graph.components().values, scipy.sparse.csgraph.connected_components(r)
    assert len(set(zip(found, expected, strict=True))) == len(set(found)) == count
    assert found[5] == -1
    assert (np.diff(np.bincount(found[found >= 0])) <= 0).all()
    net = graph.to_networkx()
    assert (net.number_of_edges(), networkx.number_connected_components(net)) == (graph.n_edges, count - 1)
    assert net.nodes[7]["variable"] == "g7"


@pytest.mark.slow
def test_a_repeated_name_is_ambiguous():
    graph = correlation_graph(pd.DataFrame(B, columns=["g1", "g2", "g1", "g3"]), threshold=0.5)
    with pytest.raises(InputError, match="'g1' is ambiguous: it fits the positions 0, 2"):
        graph.neighbors("g1")


@pytest.mark.parametrize("extension", ["csv", "tsv", "parquet"])
@pytest.mark.parametrize("most_sorted", [0, 2**22])
def test_edge_tables(case, cli, tmp_path, monkeypatch, extension, most_sorted):
    monkeypatch.setattr("streamcov.results.graph.MOST_SORTED", most_sorted)
    result, path = case[0], tmp_path / f"edges.{extension}"
    cli("export", result.path, path)
    table = (
        pd.read_parquet(path) if extension == "parquet" else pd.read_csv(path, sep={"csv": ",", "tsv": "\t"}[extension])
    )
    table = table.sort_values(["i", "j"], ignore_index=True)
    pd.testing.assert_frame_equal(table[result.graph.edges.columns], result.graph.edges, check_dtype=False)
    np.testing.assert_array_equal(table["lat_j"], result.variables["lat"][table["j"].to_numpy() // 30])
    assert "--overwrite" in cli("export", result.path, path, code=2).output


@pytest.mark.parametrize(("extension", "read"), [("npz", scipy.sparse.load_npz), ("mtx", read_mtx)])
def test_matrices(case, cli, tmp_path, extension, read):
    result, _, dense = case
    for what, expected in (("band", dense), ("graph", result.graph.to_sparse().toarray())):
        cli("export", result.path, tmp_path / f"{what}.{extension}", "--what", what)
        np.testing.assert_allclose(read(tmp_path / f"{what}.{extension}").toarray(), expected, atol=1e-12)
    result.band.export(tmp_path / f"north.{extension}", select="lat=0:90")
    north = np.arange(len(dense)) >= 6 * 30
    np.testing.assert_allclose(
        read(tmp_path / f"north.{extension}").toarray(), dense * np.outer(north, north), atol=1e-12
    )


def test_netcdf(case, cli, tmp_path):
    result = case[0]
    cli("export", result.path, tmp_path / "maps.nc")
    with netCDF4.Dataset(tmp_path / "maps.nc") as file:
        assert file.Conventions.startswith("CF-")
        assert file["degree"].dimensions == ("lat", "lon")
        np.testing.assert_array_equal(file["degree"][:], result.graph.degree)
        assert file["band_tau"][file["band_sure"][:].argmin()] == file.band_tau == result.band.tau
        np.testing.assert_array_equal(file["graph_edges"][:], result.graph.counts)


@pytest.mark.parametrize("extension", ["csv", "tsv", "parquet", "npz", "mtx", "nc"])
@pytest.mark.slow
def test_a_graph_without_edges_exports(tmp_path, extension):
    correlation_graph(pd.DataFrame(B, columns=list("abcd")), threshold=1).export(tmp_path / f"none.{extension}")
    read = {"parquet": pd.read_parquet, "npz": scipy.sparse.load_npz, "mtx": read_mtx}
    read["nc"] = lambda path: xr.load_dataset(path)["degree"].to_series().pipe(lambda degree: degree[degree > 0])
    assert read.get(extension, pd.read_csv)(tmp_path / f"none.{extension}").size == 0


@pytest.mark.slow
def test_names_stay_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1", '@x,"y"', "-3", "plain"]
    graph = correlation_graph(pd.DataFrame(B, columns=names), threshold=0.01)
    graph.export(tmp_path / "edges.csv")
    graph.export(tmp_path / "edges.parquet")
    with (tmp_path / "edges.csv").open(newline="") as file:
        assert {row["variable_i"] for row in csv.DictReader(file)} == {"'=1+1", '\'@x,"y"', "-3"}
    assert set(pd.read_parquet(tmp_path / "edges.parquet")["variable_i"]) == set(names[:3])


@pytest.fixture
def genotypes(tmp_path):
    z = chain(120, 60, rho=0.9)
    calls = with_missing(np.digitize((z - z.mean(axis=0)) / z.std(axis=0), [0, 1.2]).astype(float), 0.03)
    calls[:, 33] = 0
    labels = {"chromosome": ["1"] * 25 + ["2"] * 35, "bp_position": 1000 * np.arange(1, 61)}
    bed_reader.to_bed(tmp_path / "g.bed", calls, labels | {"sid": [f"rs{k}" for k in range(60)]})
    return tmp_path / "g.bed", calls


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="PLINK 1.9 is not installed")
@pytest.mark.slow
def test_the_ld_table_is_plinks(genotypes, cli, tmp_path):
    cli("graph", genotypes[0], "-o", tmp_path / "out", "--threshold", "r2:0.2")
    cli("export", tmp_path / "out", tmp_path / "ours.ld")
    call = "--bfile g --r2 inter-chr --ld-window-r2 0.2 --memory 256 --out theirs"
    subprocess.run(["plink1.9", *call.split()], cwd=tmp_path, check=True, capture_output=True)
    ours, theirs = (pd.read_csv(tmp_path / f"{name}.ld", sep=r"\s+") for name in ("ours", "theirs"))
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-6)


@pytest.mark.parametrize(
    "options", [(), pytest.param(("--select", "2:30000-50000", "--maf", 0.3), marks=pytest.mark.slow)]
)
def test_a_regions_correlations_for_fine_mapping(genotypes, cli, tmp_path, options):
    path, calls = genotypes
    cli("band", path, "-o", tmp_path / "out", "--distance", "bp", *options)
    cli("export", tmp_path / "out", tmp_path / "r.ld", "--what", "correlation", "--select", "2:28000-45000")
    variants = pd.read_csv(tmp_path / "r.variants.tsv", sep="\t")
    kept = [k for k in range(29 if options else 27, 45) if np.nanmean(calls[:, k]) >= (0.6 if options else 0.01)]
    assert variants["id"].tolist() == [f"rs{k}" for k in kept]
    assert {"contig", "position", "alt", "ref"} <= set(variants)
    np.testing.assert_allclose(np.loadtxt(tmp_path / "r.ld"), pd.DataFrame(calls[:, kept]).corr(), atol=1e-12)


def test_wrong_exports_leave_no_file(case, cli, tmp_path):
    for name, options, message in (
        ("a.xlsx", (), "End the name in .csv"),
        ("a.ld", (), "contig, position and id"),
        ("a.csv", ("--select", "lat=80:90"), "Widen it"),
        ("a.npy", ("--what", "correlation"), "not a file"),
    ):
        assert message in cli("export", case[0].path, tmp_path / name, *options, code=2).output
    assert not list(tmp_path.iterdir())
