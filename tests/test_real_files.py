"""Public data, against values from dense float64 arithmetic."""

import bed_reader
import pytest
import xarray as xr

import streamcov


@pytest.mark.parametrize(
    ("name", "var", "shape", "skipped", "effective_n", "t", "edges"),
    [
        ("sst.mnmean.nc", None, (128, 16_020), (5032, 194), 75.5, 0.99, 90_520),
        ("sst_ndjfm_anom.nc", None, (50, 540), (90, 0), 43.4, 0.8, 3445),
        ("hgt_djf.nc", None, (65, 1421), (0, 0), 65, 0.9, 35_517),
        ("hgt_djf.nc", None, (65, 1421), (0, 0), 65, 1, 1176),
        ("A1B_north_america.nc", None, (240, 1813), (0, 0), 8.0, 0.95, 111_438),
        ("ERA5land_Rwanda_20160101.nc", "t2m", (24, 651), (0, 0), 10.8, 0.99, 10_794),
        ("HISTALP_oetztal.nc", "prcp", (2556, 49), (0, 0), 1804, 0.95, 570),
        ("test_stageiv_xyt.nc", None, (23, 10_266), (0, 760), 17.7, 0.95, 73_131),
    ],
)
def test_climate_graphs(data_folder, name, var, shape, skipped, effective_n, t, edges):
    result = streamcov.correlation_graph(data_folder / "climate" / name, var=var, threshold=t)
    assert result.n_edges == edges
    assert (int(result.variables["count"].max()), result.degree.size) == shape
    assert tuple((result.variables["status"] == status).sum() for status in (1, 2)) == skipped
    assert result.effective_n == pytest.approx(effective_n, rel=0.03)


def test_the_default_threshold_of_sea_surface_temperatures(data_folder):
    graph = streamcov.correlation_graph(data_folder / "climate/sst.mnmean.nc", effective_n=75.5)
    assert graph.threshold == pytest.approx(0.6346, abs=2e-4)
    assert graph.degree.dims == ("lat", "lon")


@pytest.fixture(scope="module")
def chromosome_22(data_folder, tmp_path_factory):
    calls = bed_reader.open_bed(data_folder / "genotypes/1000G_eur_chr22.bed").read(dtype="int8")
    path = tmp_path_factory.mktemp("chr22")
    xr.Dataset({"dosage": (("samples", "variants"), calls)}).to_zarr(path, consolidated=False)
    return path


def test_chromosome_22(chromosome_22):
    result = streamcov.run(chromosome_22, effective_n="iid", threshold=0.5)
    assert (result.band.tau, result.band.tau_bic, result.band.certified) == (236, 114, True)
    assert result.band.summary["sure"] == pytest.approx(5189.601597, rel=1e-9)
    assert result.graph.n_edges == 147_969
    assert result.graph.counts.sel(threshold=0.9) == 34_590
    default = streamcov.correlation_graph(chromosome_22)
    assert (default.effective_n, round(default.threshold, 4)) == (378, 0.3146)
