"""The default estimate as something to compute with, and what a run says of its τ."""

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import streamcov
from streamcov import InputError, banded_covariance
from streamcov.estimators.band import estimator
from streamcov.results import algebra

import oracle
from samples import B, chain, field, stations, with_missing

HALF_ROUND = 20_016


def test_the_default_taper_follows_the_distance():
    grid, x, _ = field(30, np.arange(-60.0, 61, 10), np.arange(0.0, 360, 12), 1500)
    band = banded_covariance(grid)
    assert (band.taper, band.alpha) == ("gaspari-cohn", 0)
    assert np.linalg.eigvalsh(band.to_sparse().toarray())[0] > 0
    assert banded_covariance(grid, distance="index").taper == banded_covariance(x).taper == "band"


@pytest.mark.parametrize(("common", "stored"), [(0.7, True), pytest.param(3, False, marks=pytest.mark.slow)])
def test_past_the_antipodes_every_pair_keeps_a_share(common, stored):
    data, x, distances = stations(60, 100, 2000)
    x = x + common * np.random.default_rng(1).standard_normal((60, 1))
    band = banded_covariance(data.copy(data=x), no_estimate=not stored)
    alphas = np.linspace(0, 1, 1001)
    sure = [oracle.sure_by_distance(x, distances, [HALF_ROUND], band.effective_n, 2, band.taper, a) for a in alphas]
    assert (band.tau, band.certified) == (HALF_ROUND, True)
    assert band.alpha == pytest.approx(alphas[np.argmin(sure)], abs=2e-3)
    assert band.summary["sure"] == pytest.approx(np.min(sure), rel=1e-3)
    weights = band.alpha + (1 - band.alpha) * oracle.weights(distances, HALF_ROUND, band.taper)
    np.testing.assert_allclose(band.to_sparse().toarray(), oracle.covariance(x) * weights, atol=1e-10)
    assert band.min_eigenvalue() > -1e-10
    assert f"every pair keeps at least {band.alpha:.0%}" in repr(band)


def halves(data_folder, name, n, anomalies=False):
    """The first n rows as the file has them, and the usable cells of those and of the others."""
    with xr.open_dataset(data_folder / "climate" / name, decode_times=anomalies) as file:
        data = max(file.data_vars.values(), key=np.size).squeeze().astype(float).load()
    if anomalies:
        data = data.groupby("time.month") - data.groupby("time.month").mean()
    data = data[:, ::3, ::3] if name == "sst.mnmean.nc" else data
    x = data.values.reshape(len(data), -1)
    return data[:n], oracle.usable(x[:n]), x[:n], x[n:]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "n", "anomalies"),
    [("sst.mnmean.nc", 72, True), ("sst_ndjfm_anom.nc", 25, False), ("hgt_djf.nc", 20, False)],
)
def test_the_default_fills_in_held_out_cells(data_folder, name, n, anomalies):
    data, used, first, later = halves(data_folder, name, n, anomalies)
    later, seen = (later - first.mean(axis=0))[:, used], np.random.default_rng(0).random(used.sum()) < 0.5

    def error(**options):
        s = banded_covariance(data, **options).to_sparse().toarray()[used][:, used]
        gain = np.linalg.solve(s[seen][:, seen] + 0.1 * s.diagonal().mean() * np.eye(seen.sum()), s[seen][:, ~seen])
        return np.sqrt(np.mean((later[:, seen] @ gain - later[:, ~seen]) ** 2))

    pure_taper = error(taper="gaspari-cohn", tau=banded_covariance(data, no_estimate=True).tau)
    assert error() < min(1.1 * pure_taper, 0.6 * np.sqrt(np.mean(later**2)))


@pytest.mark.slow
def test_raw_temperatures_are_estimated_as_well_as_by_the_sample(data_folder):
    data, _, first, later = halves(data_folder, "sst.mnmean.nc", 72)
    ours, sample, truth = banded_covariance(data).to_sparse().toarray(), *map(oracle.covariance, (first, later))
    assert np.linalg.norm(ours - truth) < 1.2 * np.linalg.norm(sample - truth)


def test_an_estimate_far_larger_than_its_input_is_stored_only_on_request(monkeypatch):
    monkeypatch.setattr(estimator, "LARGE_ESTIMATE", 10**6)
    x = chain(10, 600)
    band = banded_covariance(x, tau=600)
    assert not band.summary["estimate_stored"]
    np.testing.assert_allclose(band.to_sparse().toarray(), oracle.covariance(x), atol=1e-12)
    assert banded_covariance(x, tau=600, max_output="1GB").summary["estimate_stored"]
    assert banded_covariance(x, tau=150).summary["estimate_stored"]
    assert banded_covariance(chain(100, 600), tau=600).summary["estimate_stored"]


@pytest.mark.parametrize("most_dense", [0, 3000])
def test_solve_refuses_an_indefinite_system(monkeypatch, most_dense):
    monkeypatch.setattr(algebra, "MOST_DENSE", most_dense)
    band = banded_covariance(B[:, [0, 0, 0]], tau=2)
    with pytest.raises(InputError, match=r"is indefinite.*positive_definite\(\).*ridge"):
        band.solve(np.ones(3))
    np.testing.assert_allclose((band.to_sparse() + np.eye(3)) @ band.solve(np.ones(3), ridge=1), 1)


def heat_map(result):
    return result.plot_heat_map(matplotlib.figure.Figure().subplots()).images[0].get_array()


@pytest.mark.parametrize("taper", [pytest.param("band", marks=pytest.mark.slow), "gaspari-cohn"])
@pytest.mark.parametrize("distance", ["index", "km"])
def test_with_missing_values_a_correlation_is_the_pairs_own(taper, distance):
    data, x, distances = stations(80, 40, 5000)
    x[:40, ::3] *= 4
    x = with_missing(x, 0.2)
    x[:40, 1::3] = np.nan
    result = streamcov.run(data.copy(data=x), taper=taper, distance=distance, tau=9000 if distance == "km" else 20)
    weights = oracle.weights(distances if distance == "km" else oracle.lags(40), result.band.tau, taper)
    r = oracle.pairwise(x, 10)[0]
    np.testing.assert_allclose(result.band.to_sparse(correlation=True).toarray(), r * weights, atol=1e-10)
    np.testing.assert_allclose(heat_map(result)[weights > 0], r[weights > 0], atol=1e-10)


@pytest.mark.slow
def test_a_gas_sensor_with_few_readings(data_folder):
    result = streamcov.run(data_folder / "sensors/AirQualityUCI.csv", na_values=-200, tau=13)
    i, j = (list(result.variables["variable"].values).index(name) for name in ("NMHC(GT)", "NOx(GT)"))
    for r in (result.band.to_sparse(correlation=True).toarray(), heat_map(result)):
        assert (r[i, j], abs(r).max()) == (pytest.approx(0.813, abs=5e-4), 1)


def test_tau_has_its_unit_and_is_not_passed_off_as_a_window():
    x = chain(100, 60)
    assert "tau = 7 variables, given" in repr(banded_covariance(x, tau=7))
    assert "only" not in repr(banded_covariance(x))
    x += 3 * np.random.default_rng(0).standard_normal((100, 1))
    assert "only the length of the table" in repr(banded_covariance(pd.DataFrame(x)))
    genome = xr.DataArray(x, {"contig": ("variant", np.repeat(["1", "2"], [40, 20]))}, ("sample", "variant"))
    assert "only the length of the longest contig" in repr(banded_covariance(genome))
