"""Each gets one message that names the cause, exit code 2, and no OUT."""

import re

import numpy as np
import pytest
import xarray as xr
import zarr

import streamcov

from samples import B, chain


@pytest.fixture
def refused(cli, tmp_path):
    def check(path, message, *options):
        result = cli("run", path, "-o", tmp_path / "out", *options, code=2)
        assert re.search(message, result.stderr, re.DOTALL), result.stderr
        assert result.stderr.count("Error:") == 1
        assert not result.stdout
        assert not (tmp_path / "out").exists()

    return check


@pytest.fixture
def saved(tmp_path):
    def save(x):
        np.save(tmp_path / "x.npy", x)
        return tmp_path / "x.npy"

    return save


def test_paths_that_hold_no_data(refused, tmp_path):
    refused(tmp_path / "absent.zarr", "absent.zarr does not exist")
    assert not (tmp_path / "absent.zarr").exists()
    refused(tmp_path, "not a Zarr store")
    (tmp_path / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) + bytes(99))
    refused(tmp_path / "picture.png", "not in a format")
    zarr.open_group(tmp_path / "empty.zarr", mode="w")
    refused(tmp_path / "empty.zarr", "no array")


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF4", "npy", "zarr"])
def test_truncated_files(refused, saved, tmp_path, kind):
    path = file = tmp_path / "x"
    if kind == "npy":
        path = file = saved(chain(40, 50))
    elif kind == "zarr":
        zarr.create_array(path, data=chain(40, 50))
        file = path / "c/0/0"
    else:
        xr.DataArray(chain(40, 50)).to_netcdf(path, format=kind)
    file.write_bytes(file.read_bytes()[:-900])
    refused(path, f"{path}.*(whole|again)")


def test_ambiguous_or_unknown_names_list_the_choices(refused, tmp_path):
    dims = ("time", "x")
    xr.Dataset({"rain": (dims, B), "wind": (dims, B), "height": ("x", B[0])}).to_netcdf(tmp_path / "a.nc")
    refused(tmp_path / "a.nc", r"several variables.*--var one of: rain, wind\.")
    refused(tmp_path / "a.nc", "no variable 'snow'.*rain, wind", "--var", "snow")
    refused(tmp_path / "a.nc", "no dimension 'day'.*time .8., x .4.", "--var", "rain", "--dim", "day")
    refused(tmp_path / "a.nc", "need distinct dimensions", "--var", "height")
    refused(tmp_path / "a.nc", "leaves no variables", "--var", "rain", "--dim", "time", "--dim", "x")


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (B[:3], "3 observations.*at least 4"),
        (B[:0], "0 observations"),
        (B[:, :0], "0 variables"),
        (np.ones((9, 3)) * [1, 2, np.nan], "no usable variable.*2 are constant and 1"),
        (np.where(np.eye(8, 4, 2), -np.inf, B), "variable 2 has infinite values, as do 1 more"),
        (np.ones((9, 3)) * [1, 2, np.inf], "variable 2 has infinite"),
        (B * 1j, "complex"),
        (B.astype(str), "real numbers"),
    ],
)
def test_unusable_values(refused, saved, x, message):
    refused(saved(x), message)


def test_a_variable_is_named_by_its_coordinates():
    cube = xr.DataArray(B.reshape(8, 2, 2).copy(), dims=("time", "lat", "lon"), coords={"lat": [10, 20], "lon": [5, 6]})
    cube[3, 1, 0] = np.inf
    with pytest.raises(streamcov.InputError, match=r"variable 2 \(lat=20, lon=5\)"):
        streamcov.run(cube)


@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("--threshold", ["0", "1.01", "-0.5", "nan", "r2:2", "fwer:0", "best", "r3:0.2", ""]),
        ("--c", ["-1", "inf", "aic"]),
        ("--tau", ["0", "2.5", "1e99", "wide"]),
        ("--taper", ["cosine"]),
        ("--effective-n", ["3", "nan", "many"]),
        ("--memory", ["lots", "0", "-1GB", "GB"]),
        ("--threads", ["0"]),
        ("--seed", ["-1"]),
    ],
)
def test_values_out_of_range(refused, saved, option, values):
    for value in values:
        refused(saved(B), f"{option} cannot be.*It takes", option, value)


def test_a_budget_too_small_says_what_would_do(cli, saved, tmp_path):
    message = cli("run", saved(B), "-o", tmp_path / "out", "--memory", "1MB", code=2).stderr
    cli("run", saved(B), "-o", tmp_path / "out", "--memory", re.search(r"--memory (\w+)", message)[1])


def test_absurd_sizes(refused, tmp_path):
    zarr.create_array(tmp_path / "huge", shape=(10**6, 10**10), chunks=(1, 1), dtype="f4")
    refused(tmp_path / "huge", "chunks; the limit is")
    zarr.create_array(tmp_path / "vast", shape=(10**6, 10**10), chunks=(10**6, 10**9), dtype="f4")
    refused(tmp_path / "vast", "the limits are")


def test_python_calls_name_a_wrong_option_or_type():
    with pytest.raises(streamcov.InputError, match="Did you mean 'threshold'"):
        streamcov.run(B, treshold=0.5)
    with pytest.raises(streamcov.InputError, match="no option 'tau'"):
        streamcov.correlation_graph(B, tau=3)
    with pytest.raises(streamcov.InputError, match="Cannot read a dict"):
        streamcov.run({})
