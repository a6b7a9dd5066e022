"""Public data, against values from dense float64 arithmetic."""

import bed_reader
import numpy as np
import pandas as pd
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


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "shape", "edges", "band"),
    [
        ("genotypes/1000G_eur_chr22.bed", {}, (378, 15_938), {0.5: 147_969, 0.9: 34_590}, (236, 5189.601597, 114)),
        ("genotypes/hapmap3.bed", {}, (957, 14_389), {0.5: 11, 0.6: 8}, (1125, 66278.96461, 1)),
        ("genotypes/chr22.vcf.gz", {}, (100, 100), {0.5: 14}, None),
        ("expression/Khan_xtrain.csv", {}, (63, 2308), {0.7: 3348}, (2305, 16274.4159, 22)),
        ("expression/Khan_xtrain.csv", {"method": "spearman"}, (63, 2308), {0.7: 2518}, None),
        ("expression/10x_pbmc68k_reduced.h5ad", {}, (700, 765), {0.5: 500}, None),
        ("expression/10x_pbmc68k_reduced.h5ad", {"var": "raw"}, (700, 765), {0.5: 775}, None),
        ("sensors/sonar.csv", {}, (208, 60), {0.5: 133}, (60, 0.01692693122, 29)),
        ("sensors/gasoline.csv", {}, (60, 402), {0.99: 2308}, (396, 0.1803484128, 395)),
        ("sensors/los_speed.csv", {}, (2016, 207), {0.7: 648}, (207, 353839.5991, 207)),
        ("sensors/wind.data", {}, (6574, 12), {0.8: 29}, (12, 21.76803143, None)),
        ("sensors/AirQualityUCI.csv", {"na_values": -200}, (9357, 13), {0.8: 15}, (13, 141122658.6, None)),
        ("sensors/air_quality_long.csv", {"long": "date.utc,location,parameter,value"}, (1713, 5), {0.3: 5}, None),
        ("climate/sst.mnmean.nc", {"anomalies": "month"}, (128, 16_020), {0.8: 377_897, 0.9: 164_928}, None),
    ],
)
def test_files_as_their_users_keep_them(data_folder, name, options, shape, edges, band):
    result = streamcov.run(data_folder / name, threshold=min(edges), effective_n="iid", no_estimate=True, **options)
    assert (result.summary["n"], result.summary["p"]) == shape
    assert {t: result.graph.counts.sel(threshold=t) for t in edges} == edges
    if band:
        assert (result.band.tau, result.band.certified) == (band[0], True)
        assert result.band.summary["sure"] == pytest.approx(band[1], rel=1e-9)
        assert band[2] in (None, result.band.tau_bic)


@pytest.mark.parametrize(
    ("name", "options", "effective_n"),
    [
        ("genotypes/hapmap3.bed", {}, 957),
        ("expression/Khan_xtrain.csv", {}, 48.0),
        ("expression/10x_pbmc68k_reduced.h5ad", {}, 700),
        ("sensors/sonar.csv", {}, 74.8),
        ("sensors/gasoline.csv", {}, 21.9),
        ("sensors/los_speed.csv", {}, 75.9),
        ("sensors/wind.data", {}, 2399),
        ("sensors/AirQualityUCI.csv", {"na_values": -200}, 62.5),
        ("climate/sst.mnmean.nc", {"anomalies": "month"}, 36.1 * (128 - 11) / 128),
    ],
)
def test_effective_n_of_real_files(data_folder, name, options, effective_n):
    graph = streamcov.correlation_graph(data_folder / name, threshold=1, **options)
    assert graph.effective_n == pytest.approx(effective_n, rel=0.02)


def test_sites_that_do_not_vary_and_too_few_samples(data_folder):
    assert sum(streamcov.run(data_folder / "genotypes/chr22.vcf.gz").summary["skipped"].values()) == 86
    with pytest.raises(streamcov.InputError, match="3 observations of 9 variables"):
        streamcov.run(data_folder / "genotypes/sample.vcf.gz")


def test_long_readings_by_name(data_folder):
    path = data_folder / "sensors/air_quality_long.csv"
    graph = streamcov.correlation_graph(path, long="date.utc,location,parameter,value", threshold=0.3)
    i, j = np.flatnonzero(graph.variables["location"] == "London Westminster")
    assert graph.to_sparse()[i, j] == pytest.approx(0.701196, abs=1e-6)
    with pytest.raises(streamcov.InputError, match="duplicate readings"):
        streamcov.run(path, long="date.utc,location,value")


@pytest.mark.parametrize(
    ("name", "options", "n"),
    [("AirQualityUCI.csv", {"select": "time=2004-04"}, 720), ("wind.data", {"select": "time=1968:1969"}, 731)],
)
def test_dates_in_several_columns(data_folder, name, options, n):
    assert streamcov.run(data_folder / "sensors" / name, dry_run=True, **options)["n"] == n


def test_tumour_classes_as_covariates(data_folder):
    x, classes = (data_folder / f"expression/Khan_{side}train.csv" for side in "xy")
    variables = streamcov.correlation_graph(x, covariates=classes, threshold=1).variables
    frame, y = pd.read_csv(x), pd.read_csv(classes)["x"]
    np.testing.assert_allclose(variables["variance"], frame.var(ddof=0) * (1 - frame.corrwith(y) ** 2))


@pytest.mark.parametrize(
    ("name", "var", "tau", "sure", "tau_bic"),
    [
        ("sst.mnmean.nc", None, 20_016, 23235433.23, None),
        ("sst_ndjfm_anom.nc", None, 16_457, 411.3109293, 8402),
        ("hgt_djf.nc", None, 12_114, 1.46776287e11, 7889),
        ("A1B_north_america.nc", None, 9581, 373888.3396, None),
        ("ERA5land_Rwanda_20160101.nc", "t2m", 401, 1906085.154, None),
        ("HISTALP_oetztal.nc", "prcp", 68, 11635449.61, None),
        ("test_stageiv_xyt.nc", None, 54, 5447673447, 36),
    ],
)
def test_climate_bands_in_kilometres(data_folder, name, var, tau, sure, tau_bic):
    options = {"var": var, "taper": "band", "effective_n": "iid", "no_estimate": True}
    band = streamcov.banded_covariance(data_folder / "climate" / name, **options)
    assert (band.tau, band.unit, band.certified) == (tau, "km", True)
    assert band.summary["sure"] == pytest.approx(sure, rel=1e-8)
    assert tau_bic in (None, band.tau_bic)


def test_anomalies_shorten_the_band_of_sea_surface_temperatures(data_folder):
    path = data_folder / "climate/sst.mnmean.nc"
    band = streamcov.banded_covariance(path, anomalies="month", taper="band", no_estimate=True)
    assert band.tau == pytest.approx(8000, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["expression/Khan_xtrain.csv", "sensors/los_speed.csv"])
def test_cross_validation_on_random_rows_keeps_every_pair(data_folder, name):
    assert streamcov.correlation_graph(data_folder / name, threshold="cv", effective_n="iid").threshold < 0.02
