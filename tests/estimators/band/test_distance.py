"""Lags and edge lengths by kilometres, base pairs and other coordinates."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import streamcov
from streamcov import InputError, banded_covariance, correlation_graph
from streamcov.estimators.band import plan
from streamcov.kernels.distance import EVEN_LAGS

import oracle
from samples import B, assert_edges, chain, field, stations, with_missing

TAPERS = ("band", "linear", "gaspari-cohn")
ONE_QUICK_TAPER = (
    pytest.param("band", marks=pytest.mark.slow),
    pytest.param("linear", marks=pytest.mark.slow),
    "gaspari-cohn",
)


def along(x, positions, **labels):
    coords = {name: ("site", values) for name, values in {"place": positions, **labels}.items()}
    return xr.DataArray(x, coords, ("obs", "site"))


def assert_distance_band(band, x, distances, c=2.0):
    """The curve where it is exact, the bounds beyond, and the estimate."""
    taus, far, bounds = band.sure["tau"].values, band.curves["far_tau"].values, band.curves["lower_bound"].values
    some, beyond = (slice(None, None, 1 + len(each) // 12) for each in (taus, far))
    near = taus[np.argsort(abs(taus - band.tau))[:5]]
    dense = partial(oracle.sure_by_distance, x, distances, n=band.effective_n, c=c, taper=band.taper)
    exact, others, (chosen,) = dense(taus[some]), dense(far[beyond]), dense([band.tau], alpha=band.alpha)
    least = min(*exact, *others, *dense(near))
    slack = 1e-9 if band.taper == "band" else 1e-3
    assert band.certified
    assert chosen <= least + slack * abs(least)
    assert (bounds[beyond] <= others + slack * abs(others)).all()
    if band.taper == "band":
        np.testing.assert_allclose(band.sure[some], exact, rtol=1e-9)
    assert band.summary["sure"] == pytest.approx(chosen, rel=slack)
    estimate = oracle.covariance(x) * (band.alpha + (1 - band.alpha) * oracle.weights(distances, band.tau, band.taper))
    np.testing.assert_allclose(band.to_sparse().toarray(), estimate, rtol=0, atol=1e-10 * estimate.max())


@pytest.mark.parametrize("route", [pytest.param("tiles", marks=pytest.mark.slow), "certificate"])
@pytest.mark.parametrize("taper", ONE_QUICK_TAPER)
def test_a_global_grid_with_poles_and_land(force, route, taper):
    force(route)
    grid, x, distances = field(60, np.linspace(90, -90, 25), np.arange(0, 360, 7.5), 700)
    grid.values[:, 5:9, 10:20] = np.nan
    band = banded_covariance(grid, taper=taper)
    assert (band.unit, band.summary["step"]) == ("km", 1)
    assert_distance_band(band, grid.values.reshape(x.shape), distances)


@pytest.mark.slow
def test_the_certificate_spares_far_tiles(force):
    force("certificate")
    data, x, distances = stations(40, 3000, 150)
    band = banded_covariance(data, c="logn", taper="band")
    assert band.summary["route"] == "certificate"
    assert band.summary["exact_to"] < 15_000
    assert_distance_band(band, x, distances, band.c)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"memory": "64MB"}, {"threads": 1, "all_tau": True}])
@pytest.mark.parametrize("taper", ["band", "auto"])
def test_tall_data_and_wide_blocks(force, monkeypatch, options, taper):
    force("certificate" if "memory" in options else "tiles")
    monkeypatch.setattr(plan, "MOST_BLOCKS", 3)
    data, x, distances = stations(1100, 700, 400)
    assert_distance_band(banded_covariance(data, taper=taper, **options), x, distances)


@pytest.mark.slow
@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from(TAPERS), st.floats(0, 2), st.sampled_from([0, 2, 9]), st.booleans())
def test_hidden_far_structure_never_fools_the_certificate(force, seed, taper, strength, c, with_contigs):
    force("certificate")
    rng, p = np.random.default_rng(seed), 900
    x, positions = chain(30, p, 0.6, seed), np.cumsum(rng.exponential(3, p)).round(1)
    shift = rng.integers(130, 700)
    x[:, shift:] += strength * x[:, :-shift]
    contigs = np.sort(rng.integers(0, 1 + 2 * with_contigs, p))
    order = rng.permutation(p)
    x, positions, contigs = x[:, order], positions[order], contigs[order]
    band = banded_covariance(along(x, positions, contig=contigs), distance="place", taper=taper, c=c)
    distances = np.where(contigs == contigs[:, None], abs(positions - positions[:, None]), np.inf)
    assert_distance_band(band, x, distances, c)


@pytest.mark.parametrize("taper", ONE_QUICK_TAPER)
def test_a_span_far_beyond_the_spacing_keeps_fine_steps(taper):
    x, positions = chain(50, 400), np.arange(400) * 2.0 + np.arange(400) // 100 * 3e9
    band = banded_covariance(along(x, positions), distance="place", taper=taper)
    assert band.tau < 100
    assert_distance_band(band, x, abs(positions - positions[:, None]))


def test_unsorted_positions():
    band = banded_covariance(along(B, [100, 900, 200, 1000]), distance="place", tau=150)
    kept = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 1, 0], [0, 1, 0, 1]])
    np.testing.assert_allclose(band.to_sparse().toarray(), oracle.covariance(B) * kept, atol=1e-15)


@pytest.mark.parametrize("tau", [100, 100.5, *(pytest.param(tau, marks=pytest.mark.slow) for tau in (0.01, 800, 1e9))])
@pytest.mark.parametrize("taper", TAPERS)
def test_a_given_tau_is_exact_between_the_steps(tau, taper):
    positions = np.array([100.0, 900, 200, 1000])
    band = banded_covariance(along(B, positions), distance="place", tau=tau, taper=taper, effective_n="iid")
    distances = abs(positions - positions[:, None])
    expected = oracle.covariance(B) * oracle.weights(distances, tau, taper)
    np.testing.assert_allclose(band.to_sparse().toarray(), expected, atol=1e-13)
    (sure,) = oracle.sure_by_distance(B, distances, [tau], 8, taper=taper)
    assert band.summary["sure"] == pytest.approx(sure, rel=1e-12 if taper == "band" else 1e-2)


@pytest.mark.parametrize("route", ["tiles", "certificate", "fft"])
def test_gaspari_cohn_by_index(force, route):
    force(route)
    x = chain(40, 300)
    band = banded_covariance(x, taper="gaspari-cohn")
    curve = oracle.sure_curve(x, taper="gaspari-cohn", n=band.effective_n)
    assert (band.tau, band.certified) == (curve.argmin() + 1, True)
    np.testing.assert_allclose(band.sure, curve[: len(band.sure)], rtol=1e-9)
    assert band.min_eigenvalue() > 0


def test_missing_values_by_distance():
    data, x, distances = stations(50, 300, 900)
    x = with_missing(x, 0.2)
    band = banded_covariance(data.copy(data=x), taper="band")
    np.testing.assert_allclose(
        band.to_sparse().toarray(), oracle.pairwise(x, 10)[1] * (distances < band.tau), atol=1e-10
    )
    (sure,) = oracle.sure_by_distance(oracle.filled(x), distances, [band.tau], band.effective_n)
    assert band.summary["sure"] == pytest.approx(sure, rel=1e-9)


def test_every_way_to_name_the_same_grid():
    grid, _, _ = field(30, np.arange(40.0, 60, 2), np.arange(170.0, 190, 2), 300)
    lat, lon = xr.broadcast(grid["lat"], grid["lon"])
    bare = xr.DataArray(grid.values, dims=("time", "y", "x"))
    west = (lon.values + 180) % 360 - 180
    north, east = {"units": "degrees_north"}, {"standard_name": "longitude"}
    radians = {"units": "radian"}
    cells = xr.DataArray(grid.values.reshape(30, -1), dims=("time", "cell"))
    forms = [
        bare.assign_coords(a=(("y", "x"), lat.values, north), b=(("x", "y"), west.T, east)),
        xr.Dataset({"t": bare, "Latitude": (("y", "x"), lat.values), "Longitude": (("y", "x"), west)}),
        bare.assign_coords(XLAT=(bare.dims, np.tile(lat, (30, 1, 1))), XLONG=(bare.dims, np.tile(lon, (30, 1, 1)))),
        cells.assign_coords(
            clat=("cell", np.radians(lat.values.ravel()), radians), clon=("cell", np.radians(west.ravel()), radians)
        ),
    ]
    expected = banded_covariance(grid)
    assert 200 < expected.tau < 2000
    for form in forms:
        band = banded_covariance(form)
        assert (band.unit, band.tau) == ("km", expected.tau)
        assert abs(band.to_sparse() - expected.to_sparse()).max() < 1e-12
    assert banded_covariance(grid, distance="index").unit == "index"
    assert banded_covariance(grid.isel(lat=3)).unit == "km"


def test_a_table_of_stations(tmp_path, cli):
    data, x, distances = stations(40, 30, 3000)
    names = [str(7000 + k) for k in range(30)]
    pd.DataFrame(x, columns=[f"{name}" for name in names]).rename_axis("time").to_csv(tmp_path / "x.csv")
    places = pd.DataFrame({"row": range(30), "Sensor": names, "Latitude": data["lat"], "LON": data["lon"]})
    places[::-1].to_csv(tmp_path / "places.csv", index=False, sep=";", decimal=",")
    call = "band", tmp_path / "x.csv", "--coordinates", tmp_path / "places.csv", "-o", tmp_path / "out", "--overwrite"
    assert " km " in cli(*call).output
    assert_distance_band(streamcov.open_result(tmp_path / "out").band, x, distances)
    places[1:].to_csv(tmp_path / "places.csv", index=False)
    assert "variable=7000" in cli(*call, code=2).output
    pd.concat([places, places[:1].assign(LON=0)]).to_csv(tmp_path / "places.csv", index=False)
    assert "twice" in cli(*call, code=2).output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distance": "cM"}, "same position in cM"),
        ({"distance": "km"}, "no latitude and longitude"),
        ({"distance": "height"}, "Give one of: index, place, cM"),
        ({"distance": "place"}, r"variable 2 \(place=nan"),
        ({"tau": 1.5}, "whole number"),
    ],
)
def test_distances_that_mean_nothing_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        banded_covariance(along(B, [1, 2, np.nan, 4], cM=np.zeros(4)), **options)


@pytest.mark.parametrize("threshold", [0.5, "density:0.05"])
def test_lengths_areas_and_long_links(threshold):
    grid, x, distances = field(50, np.arange(-75.0, 80, 6), np.arange(0.0, 360, 15), 1200)
    whole, graph = (correlation_graph(grid, threshold=threshold, min_distance=least) for least in (None, 1500))
    assert graph.threshold == whole.threshold
    r = oracle.correlation(x)
    for result, t in ((graph, graph.threshold), (graph.above(0.58), 0.58)):
        linked = (abs(r) >= t - 1e-12) & (distances >= 1500)
        i, j, values = oracle.edges_of(r, 1.0 * linked, 0.5)
        assert_edges(result, (i, j, values))
        np.testing.assert_allclose(result.edges["distance"], distances[i, j], rtol=1e-7)
        weights = np.cos(np.radians(grid["lat"].values)).repeat(24)
        maps = result.variables
        np.testing.assert_allclose(maps["area_weighted_degree"].values.ravel(), linked @ weights / weights.sum())
        lengths = pd.DataFrame(distances).where(linked).mean()
        np.testing.assert_allclose(maps["mean_edge_length"].values.ravel(), lengths, rtol=1e-7)
    assert graph.summary["too_near"] == whole.n_edges - graph.n_edges > 0


def test_edges_between_contigs_are_long_and_have_no_length():
    data = along(B, [10, 30, 20, 25], contig=["1", "1", "2", "2"])
    graph = correlation_graph(data, threshold=0.01, distance="place", min_distance=6)
    assert graph.edges["distance"].tolist() == [20, *[np.inf] * 4]
    np.testing.assert_array_equal(graph.variables["mean_edge_length"], [20, 20, np.nan, np.nan])
    by_index = correlation_graph(B, threshold=0.01, min_distance=2).edges
    assert list(zip(by_index["i"], by_index["j"], strict=True)) == [(0, 2), (0, 3), (1, 3)]


def test_tall_stations():
    data, x, distances = stations(4200, 150, 2000)
    assert_distance_band(streamcov.banded_covariance(data, taper="band"), x, distances)


def test_a_short_range_is_certified_where_far_lags_are_uneven(force):
    force("certificate")
    positions = np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 30_000))
    band = streamcov.banded_covariance(along(chain(20, 30_000, 0.5), positions), distance="place", effective_n="iid")
    assert band.summary["span"] > 2 * EVEN_LAGS * band.summary["step"]
    assert band.certified
    assert band.summary["exact_to"] < 0.2 * band.summary["span"]
