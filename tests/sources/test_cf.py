"""NetCDF and Zarr files as archives and models write them."""

import json

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from cases import slow_but
from hypothesis import given, settings
from hypothesis import strategies as st

import streamcov
from streamcov import InputError

import oracle
from samples import R_AB, R_HOURLY, R_MONTHLY, R_WITHOUT_ROW_3, B, assert_pairwise, chain, cyclic, field, r_01


def netcdf(path, **variables):
    """Each is (dims, values, attrs), written exactly so. A name may have groups before it."""
    with netCDF4.Dataset(path.with_suffix(".nc"), "w") as file:
        for name, (dims, values, attrs) in variables.items():
            values, attrs = np.asarray(values), dict(attrs)
            for dim, size in zip(dims, values.shape, strict=True):
                file.dimensions.get(dim) or file.createDimension(dim, size)
            stored = file.createVariable(name, values.dtype, dims, fill_value=attrs.pop("_FillValue", None))
            stored.set_auto_maskandscale(False)
            stored.setncatts(attrs)
            stored[...] = values
    return path.with_suffix(".nc")


def store(path, **variables):
    for name, (dims, values, attrs) in variables.items():
        attrs = {key: np.asarray(value).tolist() for key, value in attrs.items()}
        zarr.create_array(path, name=name, data=np.asarray(values), dimension_names=dims, attributes=attrs)
    return path


both_formats = pytest.mark.parametrize("write", slow_but([netcdf, store], netcdf))
DIMS, SCALED = ("time", "x"), {"scale_factor": np.float32(0.01)}


def marked(values, dtype, mark):
    values = values.astype(dtype)
    values[3, 0] = mark
    return values


MARKS = {
    "valid_range": (100 * B, "i2", -9999, SCALED | {"valid_range": np.int16([0, 200])}),
    "just above it": (100 * B, "i2", 201, SCALED | {"valid_range": np.int16([0, 200])}),
    "packed range as floats": (100 * B, "i2", 201, SCALED | {"valid_range": [0.0, 200.0]}),
    "unpacked range": (100 * B, "i2", 900, SCALED | {"add_offset": 280.0, "valid_range": np.float32([279, 283])}),
    "unpacked range with decimals": (100 * B, "i2", 260, SCALED | {"valid_range": np.float32([-0.5, 2.5])}),
    "falling scale": (-100 * B, "i2", 1, {"scale_factor": -0.01, "valid_range": np.int16([-200, 0])}),
    "valid_min": (B - 1.8, "f4", -5, {"valid_min": -1.8}),
    "valid_max as text": (B, "f8", 7, {"valid_max": "2"}),
    "unsigned": (100 * B, "u1", 250, {"_Unsigned": "true", "valid_range": np.int8([0, -56])}),
    "unsigned fill": (100 * B, "u1", 255, {"_Unsigned": "true", "_FillValue": np.int8(-1)}),
    "double mark": (B, "f4", -999.9, {"missing_value": -999.9}),
    "single mark": (B, "f8", 1e20, {"missing_value": np.float32(1e20)}),
    "mark as text": (B, "f4", -999.9, {"missing_value": "-999.9"}),
    "several marks": (B, "i4", -7, {"missing_value": [-8.0, -7.0], "_FillValue": np.int32(-9)}),
    "unpacked mark": (100 * B, "i2", -9990, SCALED | {"missing_value": -99.9}),
}


@both_formats
@pytest.mark.parametrize("name", MARKS)
def test_every_way_to_mark_a_missing_value(tmp_path, write, name):
    values, dtype, mark, attrs = MARKS[name]
    stored = marked(values, dtype, mark).view(dtype.replace("u", "i"))
    result = streamcov.correlation_graph(write(tmp_path / "a", v=(DIMS, stored, attrs)), threshold=0.1)
    assert result.variables["count"].values.tolist() == [7, 8, 8, 8]
    assert result.to_sparse()[0, 1] == pytest.approx(R_WITHOUT_ROW_3, abs=1e-7)


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4"])
def test_the_librarys_default_fill(tmp_path, dtype):
    values = marked(100 * B, dtype, netCDF4.default_fillvals[dtype])
    assert r_01(netcdf(tmp_path / "a", v=(DIMS, values, SCALED))) == R_WITHOUT_ROW_3


@pytest.mark.parametrize("version", [2, 3])
def test_the_fill_value_of_zarr(tmp_path, version):
    zarr.create_array(tmp_path, data=marked(B, "i2", -9999), fill_value=-9999, zarr_format=version)
    assert r_01(tmp_path) == R_WITHOUT_ROW_3


@pytest.mark.parametrize("chunks", [None, 3])
def test_a_valid_range_holds_for_an_opened_file_but_not_for_what_is_computed_from_it(tmp_path, chunks):
    values, dtype, mark, attrs = MARKS["valid_range"]
    with xr.open_dataarray(netcdf(tmp_path / "a", v=(DIMS, marked(values, dtype, mark), attrs)), chunks=chunks) as data:
        assert r_01(data) == R_WITHOUT_ROW_3
        assert "valid range" in repr(streamcov.run(data))
        anomalies = (data[:, 1:] - data[:, 1:].mean("time")).assign_attrs(data.attrs)
        assert streamcov.run(anomalies).summary["gaps"]["values"] == 0


def halves(tmp_path, first, second, **scalars):
    for k, attrs in enumerate((first, second)):
        times = (("time",), np.arange(4) + 4 * k, {"units": "days since 2000-01-01"})
        levels = {name: ((), values[k], {}) for name, values in scalars.items()}
        attrs = attrs | {"coordinates": " ".join(scalars)} if scalars else attrs
        netcdf(tmp_path / str(k), t=(DIMS, B[4 * k : 4 * k + 4], attrs), time=times, **levels)
    return tmp_path / "*.nc"


def test_joined_files_must_agree_in_units_and_meaning(tmp_path):
    for first, second in (("K", "Kelvin"), ("degC", "degrees_Celsius"), ("m/s", "m s**-1")):
        assert r_01(halves(tmp_path, {"units": first}, {"units": second})) == R_AB
    with pytest.raises(InputError, match="units of t as 'degC', not 'K'"):
        streamcov.run(halves(tmp_path, {"units": "K"}, {"units": "degC"}))
    with pytest.raises(InputError, match="'air_temperature', not 'sea_water_temperature'"):
        streamcov.run(halves(tmp_path, *({"standard_name": f"{name}_temperature"} for name in ("sea_water", "air"))))
    with pytest.raises(InputError, match="its level is 850, not 500"):
        streamcov.run(halves(tmp_path, {}, {}, level=(500, 850)))


@both_formats
def test_era5s_two_versions_are_one_field(tmp_path, write):
    values = np.full((8, 2, 2, 2), np.nan)
    values[:6, 0], values[6:, 1] = B[:6].reshape(6, 2, 2), B[6:].reshape(2, 2, 2)
    dims = ("time", "expver", "latitude", "longitude")
    path = write(tmp_path / "a", t2m=(dims, values, {}), expver=(("expver",), [1, 5], {}))
    assert (streamcov.run(path).summary["p"], R_AB) == (4, r_01(path))
    assert streamcov.run(path, select="expver=1").variables["count"].max() == 6


@both_formats
@pytest.mark.parametrize(
    ("steps", "attrs"),
    [
        (np.arange(48), {"units": "months since 1960-01-01"}),
        (np.arange(48), {"units": "months since 1960-01-31", "calendar": "Gregorian"}),
        (np.arange(48) + 0.5, {"units": "months since 1960-01-01", "calendar": "360"}),
        (np.float32(np.arange(48) / 12), {"units": "years since 1850-1-1 00:00:00", "calendar": "noleap"}),
        (19600101.5 + np.arange(48) // 12 * 10_000 + np.arange(48) % 12 * 100, {"units": "day as %Y%m%d.%f"}),
    ],
)
def test_monthly_axes(tmp_path, write, steps, attrs):
    path = write(tmp_path / "a", v=(DIMS, cyclic(12), {}), time=(("time",), steps, attrs))
    assert r_01(path, anomalies="month") == R_MONTHLY
    assert streamcov.run(path, select="month=1").variables["mean"][0] == cyclic(12)[::12, 0].mean()


def test_files_that_count_months_from_their_own_origins(tmp_path):
    for k, name in enumerate("dcba"):
        times = (("time",), np.arange(12), {"units": f"months since {1990 + k}-01-01"})
        netcdf(tmp_path / name, v=(DIMS, cyclic(12)[12 * k : 12 * k + 12], {}), time=times)
    assert r_01(tmp_path / "*.nc", anomalies="month") == R_MONTHLY


@both_formats
@pytest.mark.parametrize("calendar", slow_but(["standard", "noleap"], "noleap"))
def test_means_stamped_at_the_end_of_their_bounds(tmp_path, write, calendar):
    ends = xr.date_range("2001-01-01", periods=49, freq="MS", calendar=calendar)
    days = np.asarray((ends - ends[0]).days, float)
    times = (("time",), days[1:], {"units": "days since 2001-01-01", "calendar": calendar, "bounds": "ends"})
    bounds = (("time", "two"), np.column_stack([days[:-1], days[1:]]), {})
    path = write(tmp_path / "a", v=(DIMS, cyclic(12), {}), time=times, ends=bounds)
    with xr.open_dataset(path, **({} if write is netcdf else {"engine": "zarr", "consolidated": False})) as opened:
        for data in (path, opened):
            assert streamcov.run(data, select="month=1").variables["mean"][0] == cyclic(12)[::12, 0].mean()
            assert streamcov.run(data, select="time=2001").variables["mean"][0] == cyclic(12)[:12, 0].mean()


def wrf(path, values, lat, lon, start="2020-01-01"):
    stamps = pd.date_range(start, periods=len(values), freq="h").strftime("%Y-%m-%d_%H:%M:%S")
    times, dims = np.array([list(stamp) for stamp in stamps], "S1"), ("Time", "south_north", "west_east")
    places = {name: (dims, np.broadcast_to(each, values.shape), {}) for name, each in (("XLAT", lat), ("XLONG", lon))}
    return netcdf(path, T2=(dims, values, {}), Times=(("Time", "DateStrLen"), times, {}), **places)


def test_the_times_of_wrf(tmp_path):
    values = cyclic(24)[:, None]
    assert r_01(wrf(tmp_path / "all", values, 40.0, [1.0, 2.0]), anomalies="hour") == R_HOURLY
    for day in (1, 2):
        wrf(tmp_path / f"day{day}", values[24 * day - 24 : 24 * day], 40 + day / 100, [1.0, 2.0], f"2020-01-0{day}")
    assert r_01(tmp_path / "day*.nc", anomalies="hour") == R_HOURLY


GRID, X, _ = field(30, np.arange(40.0, 50, 2), np.arange(10.0, 22, 2), 300)
LAT, LON = (angle.values for angle in xr.broadcast(GRID["lat"], GRID["lon"]))
AXES = {"lat": (("lat",), LAT[:, 0], {}), "lon": (("lon",), LON[0], {})}
PLANE = {"lat": (("y", "x"), LAT, {}), "lon": (("y", "x"), LON, {})}
CUBE = ("time", "y", "x"), GRID.values
PLACED = {
    "axes in a parent group": {**AXES, "model/run/v": (("time", "lat", "lon"), GRID.values, {})},
    "places in a parent group": {**PLANE, "model/v": (*CUBE, {"coordinates": "../lat ../lon"})},
    "places in another group": {"grid/lat": PLANE["lat"], "grid/lon": PLANE["lon"], "model/v": (*CUBE, {})},
    "gathered": {**AXES, "land": (("land",), np.arange(30), {"compress": "lat lon"}), "v": (("time", "land"), X, {})},
    "gathered from a plane": {**PLANE, "k": (("k",), np.arange(30), {"compress": "y x"}), "v": (("time", "k"), X, {})},
}


@both_formats
@pytest.mark.parametrize("name", slow_but(PLACED, "gathered"))
def test_coordinates_wherever_they_are(tmp_path, write, name):
    band, expected = (streamcov.banded_covariance(data) for data in (write(tmp_path / "a", **PLACED[name]), GRID))
    assert (band.unit, band.tau) == ("km", expected.tau)
    assert abs(band.to_sparse() - expected.to_sparse()).max() < 1e-12


def test_a_grid_that_is_repeated_along_time(tmp_path):
    jitter = np.random.default_rng(0).uniform(-0.02, 0.02, GRID.shape)
    band = streamcov.banded_covariance(wrf(tmp_path / "a", GRID.values, LAT + jitter, LON))
    assert (band.unit, band.tau) == ("km", pytest.approx(streamcov.banded_covariance(GRID).tau, rel=0.02))
    moving = streamcov.run(wrf(tmp_path / "b", GRID.values, LAT + np.arange(30)[:, None, None] / 10, LON))
    assert (moving.band.unit, "XLAT moves by 2.9°" in repr(moving)) == ("index", True)


def test_an_unknown_type_in_another_array(tmp_path):
    store(tmp_path, v=(DIMS, B, {}), other=(("x",), B[0], {}))
    about = json.loads((tmp_path / "other/zarr.json").read_text())
    (tmp_path / "other/zarr.json").write_text(json.dumps(about | {"data_type": "complex256"}))
    assert r_01(tmp_path) == R_AB
    with pytest.raises(InputError, match=r"Cannot open 'other'.*complex256"):
        streamcov.run(tmp_path, var="other")


@pytest.mark.slow
@settings(max_examples=12)
@given(st.integers(1, 12), st.integers(2, 7), st.sampled_from(["standard", "360_day"]), st.integers(0, 3))
def test_months_and_seasons(first, length, calendar, spelling):
    months = (first - 1 + np.arange(length)) % 12 + 1
    names = pd.to_datetime(months.astype(str), format="%m").strftime("%b")
    text = [
        f"month={','.join(map(str, months))}",
        f"month={months[0]}:{months[-1]}",
        f"Month={names[0]}:{names[-1]}",
        f"season={''.join(name[0] for name in names)}",
    ][spelling]
    times, x = xr.date_range("2000", periods=60, freq="MS", calendar=calendar), chain(60, 5)
    result = streamcov.run(xr.DataArray(x, {"time": times}, DIMS), select=text, threshold=0.3)
    assert_pairwise(result, x[np.isin(times.month, months)], 0.3)


@pytest.mark.parametrize("text", ["month=13", "season=XYZ", "hour=24"])
def test_a_month_that_there_is_not(text):
    with pytest.raises(InputError, match="Cannot read select="):
        streamcov.run(pd.DataFrame(B, pd.date_range("2020", periods=8)), select=text)


LOCAL = pd.date_range("2021-01-01", periods=24 * 365, freq="h", tz="Europe/Berlin", name="time")
OFFICE = pd.DataFrame(np.random.default_rng(0).standard_normal((len(LOCAL), 2)), LOCAL, ["a", "b"])
OFFICE += 5 * ((LOCAL.hour >= 9) & (LOCAL.hour < 17))[:, None]


@pytest.mark.parametrize("form", slow_but(["frame", "csv", "parquet", "long", "xarray"], "csv"))
def test_cycles_follow_the_local_clock(tmp_path, form):
    OFFICE.to_csv(tmp_path / "csv")
    OFFICE.to_parquet(tmp_path / "parquet")
    OFFICE.melt(ignore_index=False).to_csv(tmp_path / "long")
    data = {"frame": OFFICE, "xarray": xr.DataArray(OFFICE.values, {"time": LOCAL}, DIMS)}.get(form, tmp_path / form)
    options = {"long": "time,variable,value"} if form == "long" else {}
    expected = oracle.correlation(OFFICE - OFFICE.groupby(LOCAL.hour).transform("mean"))[0, 1]
    assert abs(expected) < 0.03
    for more in ({}, {"resample": "1h"}):
        assert r_01(data, anomalies="hour", **options, **more) == expected
    assert r_01(data, resample="1d", **options) == OFFICE.resample("1D").mean().corr().iloc[0, 1]
    assert (
        r_01(data, select=["hour=9:16", "time=2021-06"], **options)
        == (OFFICE.loc["2021-06"].between_time("9:00", "16:00").corr().iloc[0, 1])
    )
    assert streamcov.correlation_graph(data, **options).n_edges == 0
