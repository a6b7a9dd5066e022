"""Times give the rows' order, and the order of samples changes nothing."""

import calendar

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import streamcov
from streamcov import correlation_graph

import oracle
from samples import assert_edges, chain


def slow(x, phi=0.95):
    return scipy.signal.lfilter([1], [1, -phi], x, axis=0)[100:]


def dated(x):
    return pd.DataFrame(x, pd.date_range("2001", periods=len(x), name="date")).add_prefix("s")


def shuffled(frame, seed=0):
    return frame.sample(frac=1, random_state=seed)


def assert_same_graph(first, second):
    assert first.effective_n == pytest.approx(second.effective_n, rel=1e-9)
    pd.testing.assert_frame_equal(first.edges, second.edges)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["frame", "csv", "transposed csv", "netcdf", "numbers"])
def test_shuffled_dates_still_show_the_autocorrelation(tmp_path, form):
    frame = dated(slow(np.random.default_rng(0).standard_normal((700, 60))))
    mixed = shuffled(frame)
    mixed.to_csv(tmp_path / "rows.csv")
    mixed.T.rename_axis("series").to_csv(tmp_path / "columns.csv")
    array = xr.DataArray(mixed.values, {"time": mixed.index.values}, ("time", "series"), name="x")
    array.to_netcdf(tmp_path / "x.nc")
    data = {
        "frame": mixed,
        "csv": tmp_path / "rows.csv",
        "transposed csv": tmp_path / "columns.csv",
        "netcdf": tmp_path / "x.nc",
        "numbers": array.assign_coords(time=(mixed.index - frame.index[0]).days.values),
    }[form]
    result = streamcov.run(data, transpose=form == "transposed csv")
    assert (result.graph.n_edges, result.summary["rows"]["sorted"]) == (0, True)
    assert result.graph.effective_n == pytest.approx(correlation_graph(frame).effective_n)
    assert correlation_graph(mixed.to_numpy()).n_edges > 100


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.integers(0, 999),
    st.sampled_from(["fwer", "fdr", "cv"]),
    st.sampled_from([{}, {"detrend": True}, {"anomalies": "weekday"}, {"resample": "2d"}, {"last": 150}]),
    st.sampled_from(["pearson", "spearman"]),
)
def test_the_order_of_dated_rows_changes_nothing(seed, rule, steps, method):
    frame = dated(slow(chain(300, 30, 0.8, seed), 0.7))
    covariates = pd.DataFrame({"load": np.cos(np.arange(200) / 9)}, frame.index)
    steps = steps or {"covariates": covariates}
    assert_same_graph(
        *(correlation_graph(rows, threshold=rule, method=method, **steps) for rows in (frame, shuffled(frame, seed)))
    )


@pytest.mark.parametrize("last", [100, "100d"])
def test_last_takes_the_latest_rows(tmp_path, last):
    frame = dated(chain(365, 20))
    frame[::-1].to_csv(tmp_path / "newest-first.txt")
    for month, rows in frame.groupby(frame.index.month):
        rows.to_csv(tmp_path / f"{calendar.month_abbr[month]}.csv")
    for path in (tmp_path / "newest-first.txt", tmp_path / "*.csv"):
        assert_edges(correlation_graph(path, last=last, threshold=0.3), oracle.edges(frame.values[-100:], 0.3))


def test_a_newest_first_feed_updates(tmp_path):
    frame = dated(chain(200, 20))
    frame[:150][::-1].to_csv(tmp_path / "feed.csv")
    correlation_graph(tmp_path / "feed.csv", tmp_path / "out", threshold=0.3)
    frame[::-1].to_csv(tmp_path / "feed.csv")
    assert_edges(streamcov.update(tmp_path / "out").graph, oracle.edges(frame.values, 0.3))


@pytest.mark.parametrize("rule", ["fwer", "fdr", "cv"])
def test_the_order_of_named_samples_changes_nothing(rule):
    x = chain(60, 200) + np.random.default_rng(1).standard_normal((4, 200)).repeat(15, axis=0) / 2
    frame = pd.DataFrame(x, [f"patient {k}" for k in range(60)])
    assert_same_graph(*(correlation_graph(rows, threshold=rule) for rows in (frame, shuffled(frame))))


def test_tumours_sorted_by_class_or_shuffled(data_folder, tmp_path):
    frame, classes = (pd.read_csv(data_folder / f"expression/Khan_{side}train.csv") for side in "xy")
    frame.index = pd.Index([f"tumour{k}" for k in range(len(frame))], name="sample")
    frame.iloc[classes["x"].argsort(kind="stable")].to_csv(tmp_path / "sorted.csv")
    shuffled(frame).to_csv(tmp_path / "shuffled.csv")
    assert_same_graph(correlation_graph(tmp_path / "sorted.csv"), correlation_graph(tmp_path / "shuffled.csv"))


def test_the_option_settles_the_rest_and_the_run_says_which():
    x = np.random.default_rng(0).standard_normal((400, 40))
    names = [f"row {k}" for k in range(300)]
    for data, option, text in (
        (slow(x), "auto", "ordered, since nothing marks them as samples"),
        (slow(x), "no", "not ordered, since --ordered no"),
        (pd.DataFrame(slow(x, 0.5), names), "auto", "not ordered, since they have names"),
        (pd.DataFrame(slow(x, 0.5), names), True, "ordered, since --ordered yes"),
        (pd.DataFrame(slow(x), names), "auto", "ordered, since their autocorrelation time is"),
    ):
        result = streamcov.run(data, ordered=option)
        assert f"  {text}" in repr(result)
        assert (result.graph.effective_n < 250) == text.startswith("ordered")


@pytest.mark.parametrize("dims", [("member", "time"), ("time", "member")])
@pytest.mark.parametrize("phi", [0, 0.8])
def test_pooled_members_that_are_alike_count_as_one(dims, phi):
    rng = np.random.default_rng(0)
    apart = slow(rng.standard_normal((220, 10, 150)), phi)
    apart[..., 1] += 2 * apart[..., 0]
    alike, apart = (
        xr.DataArray(x, dims=("time", "member", "cell")).transpose(*dims, "cell")
        for x in (apart[:, :1] + 0.05 * rng.standard_normal(apart.shape), apart)
    )
    one, pooled = correlation_graph(alike.isel(member=0)), correlation_graph(alike, dim=dims)
    assert pooled.effective_n == pytest.approx(one.effective_n, rel=0.15)
    assert pooled.edges[["i", "j"]].values.tolist() == [[0, 1]]
    assert correlation_graph(apart, dim=dims).effective_n > 7 * one.effective_n
