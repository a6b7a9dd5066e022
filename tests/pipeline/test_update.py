"""An update gives what a fresh run on all rows gives."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import streamcov
from streamcov import InputError

import oracle
from kills import assert_same_result
from samples import assert_edges, assert_result, chain, with_missing


def pairs(edges):
    return set(zip(edges["i"], edges["j"], strict=True))


def test_appended_rows_update_incrementally_until_they_are_too_many(cli, tmp_path):
    x, out = chain(1200, 900, rho=0.7), tmp_path / "out"
    array = zarr.create_array(tmp_path / "x.zarr", data=x[:1000], chunks=(300, 400))
    cli("run", tmp_path / "x.zarr", "-o", out, "--threshold", 0.24, "--no-report")
    for n, incremental in ((1005, True), (1012, True), (1190, False), (1200, True)):
        before = streamcov.open_result(out).graph.edges
        array.append(x[array.shape[0] : n])
        update = json.loads(cli("update", out, "--json", "--no-report").stdout)["update"]
        result = streamcov.open_result(out)
        assert_result(result, x[:n], 0.24)
        assert update["shortcut"] == incremental
        changes, after = pd.read_parquet(out / "changes.parquet"), pairs(result.graph.edges)
        assert pairs(changes[changes["change"] == "gained"]) == after - pairs(before) != set()
        assert pairs(changes[changes["change"] == "lost"]) == pairs(before) - after != set()
        assert update["gained"] + update["lost"] == len(changes)
    assert json.loads(cli("update", out, "--json").stdout) == result.summary


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 4), st.floats(0, 40), st.floats(0.12, 0.9))
def test_new_rows_that_make_edges_out_of_nothing(tmp_path_factory, seed, added, size, t):
    rng, x, out = np.random.default_rng(seed), chain(400 + added, 420, 0.6, seed), tmp_path_factory.mktemp("out")
    hit = rng.permutation(420)[:30]
    x[400:, hit] += size * rng.uniform(-1, 1, 30)
    x[:400, hit[:2]] = 1  # constant until now
    streamcov.correlation_graph(x[:400], out, threshold=t, no_report=True)
    assert_edges(streamcov.update(out, x, no_report=True).graph, oracle.edges(x, t))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, None),
        ({"threshold": "r2:0.1", "min_distance": 2, "taper": "linear", "memory": "64MB"}, None),
        ({"incomplete": True}, "missing values"),
        ({"edited": True}, "earlier rows have changed"),
        ({"detrend": True}, "prepared"),
        ({"method": "spearman"}, "prepared or ranked"),
        ({"last": "300d"}, "--last"),
        ({"threshold": "fdr:0.05"}, "rule fdr"),
        ({"threshold": "cv"}, "rule cv"),
    ],
)
def test_every_kind_of_run_updates_to_a_fresh_one(tmp_path, options, reason):
    options, x = options | {"no_report": True}, chain(503, 200)
    x[-2:] = with_missing(x[-2:], 0.1 * options.pop("incomplete", False))
    data = xr.DataArray(x, {"time": pd.date_range("2020", periods=503)}, ("time", "sensor"))
    earlier = data[:500].copy()
    earlier[17, 5] += 1e-9 * options.pop("edited", False)
    streamcov.run(earlier, tmp_path / "out", **options)
    result = streamcov.update(tmp_path / "out", data, no_report=True)
    streamcov.run(data, tmp_path / "fresh", **options)
    assert_same_result(tmp_path / "out", tmp_path / "fresh")
    assert result.summary["update"]["shortcut"] if reason is None else reason in repr(result)


def test_a_pattern_finds_the_new_files_and_changes_have_names(cli, tmp_path):
    frame = pd.DataFrame(chain(90, 6), pd.date_range("2024", periods=90, freq="h", name="time")).add_prefix("s")
    frame.iloc[60:, 5] = 9 * frame.iloc[60:, 0]
    frame[:60].to_csv(tmp_path / "day1.csv")
    cli("graph", tmp_path / "day*.csv", "-o", tmp_path / "out", "--threshold", 0.55)
    frame[60:].to_csv(tmp_path / "day2.csv")
    assert "Update       from n = 60" in cli("update", tmp_path / "out").output
    assert_edges(streamcov.open_result(tmp_path / "out").graph, oracle.edges(frame.to_numpy(), 0.55))
    assert {"change", "variable_i", "variable_j", "r"} <= set(pd.read_parquet(tmp_path / "out/changes.parquet"))


def test_what_an_update_refuses_leaves_the_result(tmp_path):
    frame = pd.DataFrame(chain(40, 6)).add_prefix("s")
    earlier = streamcov.run(frame[:30], tmp_path, no_report=True)
    for data, options, message in (
        (frame.iloc[:, ::-1], {}, "number, order or labels"),
        (frame.iloc[:, 1:], {}, "number, order or labels"),
        (None, {}, "Give the data"),
        (frame, {"threshold": 0.5}, "takes no threshold"),
    ):
        with pytest.raises(InputError, match=message):
            streamcov.update(tmp_path, data, **options)
    assert streamcov.update(tmp_path, frame[:30]).summary == earlier.summary
    assert len(earlier.graph.edges) == earlier.graph.n_edges


def test_the_earlier_result_stays_until_the_update_is_whole(tmp_path, monkeypatch):
    x = chain(204, 500)
    earlier = streamcov.run(x[:200], tmp_path, threshold=0.4, no_report=True)
    with monkeypatch.context() as patch, pytest.raises(AttributeError):
        patch.delattr("streamcov.results.store.write_variables")
        streamcov.update(tmp_path, x)
    assert_result(earlier, x[:200], 0.4)
    assert_result(streamcov.update(tmp_path, x), x, 0.4)


@pytest.mark.parametrize(("old_n", "shift", "scale"), [(96, 0, 1), (70, 5, 1), (30, 1e6, 1e-3), (99, 0, 1e9)])
def test_a_certificate_is_carried_over_exactly(tmp_path, force, old_n, shift, scale):
    force("certificate")
    x = chain(100, 700) + shift
    x[old_n:, ::3] = (x[old_n:, ::3] - shift) * scale + shift + 1
    x[:old_n, 40] = 3  # constant until now
    streamcov.banded_covariance(x[: old_n - 2], tmp_path, effective_n="iid")
    streamcov.update(tmp_path, x[:old_n])
    result, fresh = streamcov.update(tmp_path, x), streamcov.banded_covariance(x, effective_n="iid")
    assert result.summary["update"]["shortcut"]
    assert (result.band.tau, result.band.certified) == (fresh.tau, True)
    carried, whole = (band.curves.attrs["masses"]["values"] for band in (result.band, fresh))
    np.testing.assert_allclose(carried, whole, rtol=1e-11)
    np.testing.assert_allclose(result.band.curves["total_A"], np.sum(np.cov(x.T, bias=True) ** 2), rtol=1e-9)


@pytest.mark.parametrize("options", [{"standardize": True}, {"missing": "mean"}])
def test_no_certificate_is_carried_over_where_new_rows_change_the_old(tmp_path, force, options):
    force("certificate")
    x = with_missing(chain(100, 700), 0.02 * ("missing" in options))
    streamcov.banded_covariance(x[:90], tmp_path, **options)
    result = streamcov.update(tmp_path, x)
    assert not result.summary["update"]["shortcut"]
    np.testing.assert_allclose(result.band.sure, streamcov.banded_covariance(x, **options).sure, rtol=1e-12)
