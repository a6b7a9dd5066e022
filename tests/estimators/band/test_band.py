import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamcov
from streamcov.estimators.band import estimator, scaled

import oracle
from samples import S_AB, B, assert_band, chain, stations

OTHER_CRITERIA = [(2, "linear"), (7.5, "linear"), (1.2, "band"), (300, "band")]


def test_small_case():
    band = streamcov.banded_covariance(B, effective_n="iid")
    np.testing.assert_allclose(band.sure, [1.2322927, 1.0685376, 1.0041207, 1.0726067], atol=1e-7)
    assert band.tau == 3
    assert band.to_sparse()[0, 1] == pytest.approx(S_AB, abs=1e-15)


@pytest.mark.parametrize("taper", ["band", "linear"])
def test_the_oracle_by_lags_is_the_sum_over_entries(taper):
    x = chain(9, 12)
    s = oracle.covariance(x)
    products = np.outer(s.diagonal(), s.diagonal())
    by_entries = [oracle.sure_of(s**2, products, oracle.weights(oracle.lags(12), k, taper), 9, 3) for k in range(1, 13)]
    np.testing.assert_allclose(oracle.sure_curve(x, 3, taper), by_entries)


@pytest.mark.parametrize("route", ["tiles", "fft", "certificate"])
@pytest.mark.parametrize(
    ("c", "taper"), [(2, "band"), *(pytest.param(*case, marks=pytest.mark.slow) for case in OTHER_CRITERIA)]
)
def test_every_route_gives_the_dense_answer(force, route, c, taper):
    force(route)
    x = chain(41, 701)
    x[:, [0, 255, 256, 700]], x[:, 300:310] = 3.3, np.nan
    band = streamcov.banded_covariance(x, c=c, taper=taper, memory="64MB")
    assert_band(band, x, c, taper)
    for penalty, tau in ((2, band.tau_aic), (np.log(band.effective_n), band.tau_bic)):
        assert tau == oracle.sure_curve(x, penalty, taper, band.effective_n).argmin() + 1
    for name, expected in zip("AB", oracle.lag_sums(x), strict=True):
        np.testing.assert_allclose(band.curves[name], expected[: len(band.sure)], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("n", "p"), [(4, 1), (4, 2), (5, 127), (6, 129), (1025, 257), (2100, 600), (30, 1537)])
def test_sizes_across_tile_edges(n, p):
    x = chain(n, p)
    assert_band(streamcov.banded_covariance(x, memory="64MB", all_tau=True), x)


@pytest.mark.parametrize("p", [2, 32, 33, 128, 129, 513, 2048, 2049, 8193, 33_000])
def test_the_transform_at_sizes_around_its_own(force, p):
    force("fft")
    x = chain(5, p)
    x -= x.mean(axis=0)
    found = streamcov.banded_covariance(x, all_tau=True, no_estimate=True).curves["A"].values
    lags = np.unique(np.linspace(0, p - 1, 300).astype(int))
    direct = [(1 + (k > 0)) * np.sum(np.mean(x[:, : p - k] * x[:, k:], axis=0) ** 2) for k in lags]
    np.testing.assert_allclose(found[lags], direct, rtol=0, atol=1e-14 * direct[0])


@pytest.mark.slow
def test_wide_data_are_certified_without_all_lags():
    x = chain(400, 5000, rho=0.7)
    band = streamcov.banded_covariance(x)
    assert band.summary["route"] == "certificate"
    assert len(band.sure) < 1000
    assert_band(band, x)


def test_all_tau_takes_the_cheaper_route():
    assert streamcov.run(np.empty((20, 30_000)), all_tau=True, dry_run=True)["band"]["route"] == "fft"
    assert streamcov.run(np.empty((500, 5000)), all_tau=True, dry_run=True)["band"]["route"] == "tiles"


def test_a_common_factor_widens_the_search_to_every_lag(force):
    force("certificate")
    x = chain(80, 400) + 3 * np.random.default_rng(1).standard_normal((80, 1))
    band = streamcov.banded_covariance(x, effective_n="iid")
    assert len(band.sure) == 400
    assert_band(band, x)
    assert "order of the variables" in repr(streamcov.run(x))


@pytest.mark.slow
def test_the_certificate_is_never_wrong(force):
    force("certificate", block_width=4)
    outcomes = set()

    @settings(max_examples=120)
    @given(
        n=st.integers(4, 70),
        p=st.integers(20, 260),
        hidden=st.sampled_from(["nothing", "pair", "period", "blocks", "factor"]),
        strength=st.floats(0.1, 8),
        c=st.sampled_from([0, 1.5, 2, 5, 60]),
        taper=st.sampled_from(["band", "linear"]),
        seed=st.integers(0, 2**32),
    )
    def attack(n, p, hidden, strength, c, taper, seed):
        rng = np.random.default_rng(seed)
        x, far, signal = chain(n, p, 0.5, seed), rng.integers(p // 3, p - 5), strength * rng.standard_normal((n, 1))
        if hidden == "period":
            x[:, far:] += strength * (x[:, :-far] - x[:, :-far].mean(axis=0))
        else:
            places = {"nothing": [], "pair": [0, far], "blocks": np.r_[:5, far : far + 5], "factor": slice(None)}
            x[:, places[hidden]] += signal
        band = streamcov.banded_covariance(x, c=c, taper=taper, effective_n="iid", no_estimate=True)
        curve, known = oracle.sure_curve(x, c, taper), len(band.sure)
        assert band.certified
        assert band.tau == curve.argmin() + 1
        assert (band.curves["lower_bound"] <= curve[known:]).all()
        outcomes.add((known < p, band.tau > 6))

    attack()
    assert len(outcomes) == 4  # proofs and failures, of near and far minima


@pytest.mark.parametrize("taper", [pytest.param("band", marks=pytest.mark.slow), "linear"])
@pytest.mark.parametrize("tau", [1, 30, 5000, *(pytest.param(tau, marks=pytest.mark.slow) for tau in (2, 600, 650))])
def test_a_given_tau(force, tau, taper):
    force("certificate")
    x = chain(40, 650)
    band = streamcov.banded_covariance(x, tau=tau, taper=taper, effective_n="iid", memory="64MB")
    w = oracle.weights(np.arange(650), tau, taper)
    assert (band.tau, band.certified) == (tau, False)
    assert band.summary["sure"] == pytest.approx(oracle.sure_of(*oracle.lag_sums(x), w, 40, 2), rel=1e-9)
    np.testing.assert_allclose(band.to_sparse().toarray(), oracle.covariance(x) * w[oracle.lags(650)], atol=1e-12)


@pytest.mark.parametrize(
    "scale", [1e-150, 1e150, *(pytest.param(scale, marks=pytest.mark.slow) for scale in (1e-30, 1e60))]
)
def test_tau_does_not_depend_on_the_unit(scale):
    x = chain(60, 200)
    plain, other = streamcov.banded_covariance(x), streamcov.banded_covariance(x * scale)
    assert other.tau == plain.tau
    np.testing.assert_allclose(other.to_sparse().toarray() / scale**2, plain.to_sparse().toarray(), atol=1e-12)


@pytest.mark.parametrize("route", ["tiles", "fft"])
def test_lags_that_only_skipped_variables_have_do_not_widen_the_band(force, route):
    force(route)
    x = np.full((30, 200), np.nan)
    x[:, 10:20] = chain(30, 10) + 5 * np.random.default_rng(0).standard_normal((30, 1))
    assert streamcov.banded_covariance(x).tau == 10


@pytest.mark.parametrize("options", [{"no_estimate": True}, {"max_output": "1kB"}])
def test_an_estimate_that_is_not_stored_is_computed_from_the_input(tmp_path, options):
    x = chain(50, 300)
    np.save(tmp_path / "x.npy", x)
    assert_band(streamcov.banded_covariance(x, **options), x)
    streamcov.banded_covariance(tmp_path / "x.npy", tmp_path / "out", **options)
    result = streamcov.open_result(tmp_path / "out")
    assert "is not stored" in repr(result)
    assert not (tmp_path / "out/results.zarr/band/estimate").exists()
    assert_band(result.band, x)

    x[3, 7] += 1
    np.save(tmp_path / "x.npy", x)
    with pytest.raises(streamcov.InputError, match="has changed"):
        streamcov.open_result(tmp_path / "out").band.to_sparse()


@pytest.mark.parametrize(("p", "options"), [(1, {}), (130, {}), (500, {"memory": "64MB", "taper": "linear"})])
def test_tall_data_are_condensed(monkeypatch, p, options):
    calls, condense = [], scaled.condense
    monkeypatch.setattr(scaled, "condense", lambda *given: calls.append(1) or condense(*given))
    x = chain(4100, p + 99)[:, :p] * np.geomspace(1, 30, p)
    if p > 1:
        x[:, 7], x[:, 9], x[:, 20] = x[:, 6], x[:, 5] - 2 * x[:, 8], 4  # so that the matrix is singular
    assert_band(streamcov.banded_covariance(x, **options), x, taper=options.get("taper", "band"))
    assert calls


@pytest.mark.parametrize("ratio", [1, 20, 1e12])
def test_each_lag_keeps_its_digits_among_variables_of_unlike_scales(ratio):
    x = chain(1100, 90)
    x[:, ::3] *= ratio
    x[:, 1::3] = 7  # skipped, so that the last lags have no pairs
    x[:, -2:] = 7
    squares = oracle.covariance(x) ** 2
    expected = np.bincount(oracle.lags(90).ravel().astype(int), squares.ravel())
    found = streamcov.banded_covariance(x, all_tau=True, effective_n="iid").curves["A"].values
    np.testing.assert_allclose(found, expected[: len(found)], rtol=1e-10)


@pytest.mark.parametrize(("route", "distance"), [("certificate", "index"), ("fft", "index"), ("certificate", "km")])
def test_a_rerun_takes_the_search_from_the_journal(tmp_path, monkeypatch, force, route, distance):
    force(route)
    path, options = tmp_path / "x.nc", {"distance": distance, "taper": "band"}
    stations(40, 300, 700)[0].to_dataset(name="x").to_netcdf(path)
    expected = streamcov.banded_covariance(path, **options)
    with monkeypatch.context() as patch:
        patch.setattr(estimator, "_why_not_stored", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            streamcov.banded_covariance(path, tmp_path / "out", **options)
    band = streamcov.banded_covariance(path, tmp_path / "out", **options)
    assert streamcov.open_result(tmp_path / "out").summary["reused_tasks"] > 0
    np.testing.assert_array_equal(band.sure, expected.sure)
