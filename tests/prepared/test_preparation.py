"""Subsets, joins and preparation of gridded data."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import streamcov

import oracle
from samples import B, assert_pairwise, chain, correlations, with_missing


def field(n=120, freq="MS", calendar="standard", missing=0.0):
    times = xr.date_range("1990-01-01", periods=n, freq=freq, calendar=calendar)
    x = with_missing(chain(n, 48) + 3 * np.sin(np.arange(n) * np.pi / 6)[:, None] + np.arange(n)[:, None] / 30, missing)
    coordinates = {"time": times, "level": np.linspace(50, -50, 6), "x": np.arange(8) * 45.0}
    return xr.DataArray(x.reshape(n, 6, 8), coordinates, name="v")


def flat(array):
    return array.values.reshape(len(array), -1)


def dummies(values):
    return pd.get_dummies(np.asarray(values)).to_numpy(float)


@pytest.mark.slow
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    ("cycle", "n", "freq", "calendar"),
    [
        ("month", 120, "MS", "standard"),
        ("month", 400, "D", "360_day"),
        ("dayofyear", 1500, "D", "noleap"),
        ("weekday", 90, "D", "standard"),
        ("hour", 200, "h", "standard"),
    ],
)
def test_anomalies_on_the_calendar_of_the_file(tmp_path, cycle, n, freq, calendar, missing):
    data = field(n, freq, calendar, missing)
    data.to_netcdf(tmp_path / "a.nc")
    groups = data.groupby(f"time.{cycle}")
    result = streamcov.run(tmp_path / "a.nc", anomalies=cycle, threshold=0.3, effective_n="iid")
    assert_pairwise(result, flat(groups - groups.mean()), 0.3)
    assert result.summary["effective_n"] == n - len(groups) + 1
    assert result.summary["preparation"]["anomalies"] == [cycle]


@pytest.mark.parametrize("missing", [0, 0.15])
def test_everything_is_regressed_out_together(missing):
    data = field(500, "5h", missing=missing).drop_isel(time=range(100, 140))
    data[data.time.dt.hour == 3, 0, 0], data[data.time.dt.weekday == 2, 0, 1] = np.nan, np.nan
    rng, times = np.random.default_rng(1), data.indexes["time"]
    covariates = pd.DataFrame({"load": rng.normal(1e6, 1, 460), "crew": rng.choice(list("abc"), 460)}, times)
    covariates["twice"] = 2 * covariates["load"]
    elapsed = (times - times[0]).total_seconds() / 1e6
    design = [
        dummies(times.hour),
        dummies(times.day_of_week),
        elapsed,
        covariates["load"] - 1e6,
        dummies(covariates["crew"]),
    ]
    steps = {"anomalies": ["weekday", "hour"], "detrend": True, "covariates": covariates[::-1]}
    result = streamcov.run(data, threshold=0.3, effective_n="iid", memory="64MB", **steps)
    assert_pairwise(result, oracle.residuals(flat(data), np.column_stack(design)), 0.3)
    assert result.summary["effective_n"] == 460 - 23 - 6 - 1 - 1 - 2


def test_regressors_come_off_the_default_threshold():
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame(rng.standard_normal((60, 30)))
    graphs = [streamcov.correlation_graph(rng.standard_normal((60, 500)), covariates=covariates) for _ in range(10)]
    assert {graph.effective_n for graph in graphs} == {30}
    assert sum(graph.n_edges for graph in graphs) <= 2


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_variable_that_is_constant_afterwards_is_skipped(dtype):
    data = field()
    data[:, 0, 0] = 280 + np.sin(data.time.dt.month) / 3
    data[:, 0, 1] = 0.1 * (data.time - data.time[0]).dt.days + 1000.1
    data[:, 0, 2] = data[:, 0, 0] + 1e-3 * data[:, 0, 2]
    status = streamcov.run(data.astype(dtype), anomalies="month", detrend=True).variables["status"]
    assert status.values[0, :3].tolist() == [2, 2, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[1:], "no row for the time 1990-01-01"),
        (lambda table: pd.concat([table, table[:1]]), "more than once"),
        (lambda table: table.reset_index(drop=True)[1:], "119 rows, but there are 120"),
        (lambda table: table.shift(), "'load' has no value in row 1"),
    ],
)
def test_covariates_that_do_not_match(change, message):
    table = pd.DataFrame({"load": np.arange(120.0) ** 2}, field().indexes["time"])
    with pytest.raises(streamcov.InputError, match=message):
        streamcov.run(field(), covariates=change(table))


@pytest.mark.parametrize("missing", [0, 0.1])
def test_standardize(missing):
    x = with_missing(chain(70, 300), missing)
    assert_pairwise(streamcov.run(x, standardize=True, threshold=0.4), x / np.nanstd(x, axis=0), 0.4)


@pytest.mark.parametrize(
    ("interval", "frequency", "calendar"), [("1month", "MS", "360_day"), ("10d", "10D", "standard")]
)
def test_resample(interval, frequency, calendar):
    data = field(700, "D", calendar, missing=0.3)
    means = data.resample(time=frequency).mean()
    assert_pairwise(streamcov.run(data, resample=interval, threshold=0.5), flat(means), 0.5)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
@pytest.mark.parametrize(
    ("options", "index"),
    [
        ({"select": "level=-30:30"}, {"level": slice(1, 5)}),
        ({"select": ["x=0:45", "X=270:", "level=10"]}, {"x": [0, 1, 6, 7], "level": [2]}),
        ({"select": "time=1992:1995"}, {"time": slice(24, 72)}),
        ({"select": "time=:1991-03-01T00:00:00"}, {"time": slice(15)}),
        ({"select": "time=1998-07-01 00:00:1999"}, {"time": slice(102, None)}),
        ({"last": "360d"}, {"time": slice(-12, None)}),
        ({"last": 30, "select": "time=1990:1994"}, {"time": slice(30, 60)}),
    ],
)
def test_subsets(tmp_path, calendar, options, index):
    data = field(calendar=calendar)
    data.to_dataset().to_zarr(tmp_path, encoding={"v": {"chunks": (7, 4, 3)}}, consolidated=False)
    result = streamcov.run(tmp_path, threshold=0.7, **options)
    assert_pairwise(result, flat(data.isel(index)), 0.7)
    np.testing.assert_array_equal(result.graph.degree["x"], data.isel(index)["x"])


@pytest.mark.parametrize(
    ("name", "attrs", "expected"),
    [
        ("lon", {}, [0, 45, 315]),
        ("nav_lon", {}, [0, 45, 315]),
        ("x", {"units": "degrees_east"}, [0, 45, 315]),
        ("x", {"standard_name": "longitude"}, [0, 45, 315]),
        ("x", {"units": "km"}, [0, 45]),
    ],
)
def test_only_longitudes_wrap_round(name, attrs, expected):
    data = field()
    data = data.assign_coords(x=("x", data["x"].values, attrs)).rename(x=name)
    assert streamcov.correlation_graph(data, select=f"{name}=-50:50").degree[name].values.tolist() == expected


def test_a_range_on_a_curvilinear_grid_skips_the_rest_of_its_box():
    height = np.add.outer(np.arange(6), np.arange(8))
    data = field().assign_coords(height=(("level", "x"), height))
    result = streamcov.run(data, select="height=0:3", threshold=0.7)
    assert_pairwise(result, flat(data.where(data.height <= 3)[:, :4, :4]), 0.7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": "depth=0:9"}, "cannot find 'depth'.*level"),
        ({"select": "level=70:80"}, "leaves nothing along level"),
        ({"select": "time=spring"}, "Cannot read select="),
        ({"select": "22:1-9"}, "has no contigs"),
        ({"maf": 0.1}, "for genotype files"),
        ({"long": "a,b,c"}, "for tables"),
        ({"resample": "5m"}, "such as 30s, 15min"),
        ({"resample": "1s"}, "over 100,000,000"),
        ({"anomalies": "month", "last": 14}, "leaves too little"),
        ({"min_overlap": 500}, "more than the 120"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(streamcov.InputError, match=message):
        streamcov.run(field(), **options)
    with pytest.raises(streamcov.InputError, match="`anomalies` needs the times"):
        streamcov.run(B, anomalies="month")


def test_netcdf_files_along_time(tmp_path, cli):
    data = field(calendar="noleap").isel(time=slice(5, 110))
    for name, (_, year) in zip("zyxwvutsrq", data.groupby("time.year"), strict=True):
        year.to_netcdf(tmp_path / f"{name}.nc", encoding={"time": {"units": f"days since {year.time.item(0)}"}})
    groups = data.groupby("time.month")
    assert_pairwise(
        streamcov.run(tmp_path / "*.nc", anomalies="month", threshold=0.3), flat(groups - groups.mean()), 0.3
    )
    assert "n = 105" in cli("run", *tmp_path.glob("*.nc"), "--dry-run").stdout

    data[:3].to_netcdf(tmp_path / "again.nc")
    assert "times overlap" in cli("run", tmp_path / "*.nc", "--dry-run", code=2).stderr
    data[:3].assign_coords(x=data.x + 1).to_netcdf(tmp_path / "again.nc")
    assert "values of x differ" in cli("run", tmp_path / "*.nc", "--dry-run", code=2).stderr


def test_files_of_one_time_step_each(tmp_path):
    data = field(12)
    for k, step in enumerate(data):
        step.to_netcdf(tmp_path / f"{k}.nc")
    assert_pairwise(streamcov.run(tmp_path / "*.nc", threshold=0.9), flat(data), 0.9)


def test_several_variables_choose_tau_on_standardised_data():
    rain = field().copy(data=1e-6 * chain(120, 48, seed=1).reshape(120, 6, 8))
    both = xr.Dataset({"heat": field(), "rain": rain.transpose("x", "time", "level"), "other": field()[:, 0]})
    x = np.hstack([flat(field()), flat(rain)])
    result = streamcov.run(both, var=["heat", "rain"], threshold=0.5, effective_n="iid")
    assert result.graph.degree.dims == ("var", "level", "x")
    assert result.band.tau == oracle.sure_curve(x / x.std(axis=0)).argmin() + 1
    np.testing.assert_allclose(
        result.band.to_sparse().toarray(), oracle.covariance(x) * (oracle.lags(96) < result.band.tau)
    )
    with pytest.raises(streamcov.InputError, match="on one grid"):
        streamcov.run(both, var=["heat", "other"])


def test_a_packed_value_that_is_missing(tmp_path):
    raw = (100 * B[:, :2]).astype("i2")
    raw[3, 0] = -32767
    attrs = {"scale_factor": np.float32(0.01), "add_offset": np.float32(280), "_FillValue": np.int16(-32767)}
    xr.DataArray(raw, attrs=attrs).to_netcdf(tmp_path / "a.nc")
    assert correlations(tmp_path / "a.nc")[0, 1] == pytest.approx(0.9074852130, abs=1e-10)
