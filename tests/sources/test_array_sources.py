"""Arrays, however they are stored or held."""

import pickle
import shutil
import warnings
from collections import Counter
from functools import partial

import dask.array as da
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from cases import slow_but
from zarr.storage import LocalStore, WrapperStore

import streamcov
from streamcov.options import Options
from streamcov.sources.lazy import chunk_sizes
from streamcov.sources.opening import open_source
from streamcov.sources.source import Request
from streamcov.sources.zarr_store import fused_pipeline

import oracle
from samples import R_AB, S_AB, B, W, assert_edges, assert_result, chain

X = chain(30, 84)
CUBE = xr.DataArray(X.reshape(30, 7, 12), dims=("time", "y", "x"), name="field")


def zarr_array(path, x=X, **settings):
    zarr.create_array(path, data=x, **{"chunks": (7, 10), **settings})
    return path


def netcdf(path, data=CUBE, **settings):
    data.to_netcdf(path, **settings)
    return path


def named_zarr(path, data=CUBE, **settings):
    data.to_zarr(path, consolidated=False, **settings)
    return path


def npy(path, x):
    np.save(path / "x.npy", x)
    return path / "x.npy"


FORMS = {
    "zarr v2 array": lambda path: zarr_array(path / "a", zarr_format=2),
    "zarr v3 array": lambda path: zarr_array(path / "a"),
    "zarr in Fortran order": lambda path: zarr_array(path / "a", zarr_format=2, order="F"),
    "zarr shards": lambda path: zarr_array(path / "a", shards=(14, 40)),
    "zarr v2 group": lambda path: named_zarr(path / "a", zarr_format=2, encoding={"field": {"chunks": (1, 7, 12)}}),
    "zarr v3 group": lambda path: named_zarr(path / "a", encoding={"field": {"chunks": (30, 2, 5)}}),
    "zarr subgroup": lambda path: named_zarr(path / "a", group="deep/down"),
    "zarr group without names": lambda path: zarr_array(
        zarr_array(path / "a", name="x"), X[0, :5], name="y", chunks=(5,)
    ),
    "zarr zip": lambda path: shutil.make_archive(path / "z", "zip", named_zarr(path / "a")),
    "zipped zarr folder": lambda path: shutil.make_archive(path / "z", "zip", zarr_array(path / "a").parent, "a"),
    "zarr.Array": lambda path: zarr.open_array(zarr_array(path / "a")),
    "zarr.Group": lambda path: zarr.open_group(named_zarr(path / "a")),
    "zarr in memory": lambda path: zarr.array(X),
    "netcdf 3": lambda path: netcdf(path / "a.nc", format="NETCDF3_CLASSIC", unlimited_dims="time"),
    "netcdf 4": lambda path: netcdf(path / "a.NC4", encoding={"field": {"zlib": True, "chunksizes": (4, 3, 5)}}),
    "netcdf group": lambda path: netcdf(path / "a.nc", group="inner"),
    "time in the middle": lambda path: netcdf(path / "a.nc", CUBE.transpose("y", "time", "x")),
    "npy": lambda path: npy(path, X),
    "npy in Fortran order": lambda path: npy(path, np.asfortranarray(X)),
    "big-endian npy": lambda path: npy(path, CUBE.values.astype(">f8")),
    "numpy": lambda path: X,
    "strided numpy": lambda path: X.repeat(2, axis=1)[:, ::2],
    "dask": lambda path: da.from_array(X, chunks=((3, 20, 7), 9)),
    "DataArray": lambda path: CUBE,
    "Dataset": lambda path: CUBE.to_dataset().assign(height=CUBE[0]),
    "lazy DataArray": lambda path: xr.open_dataarray(netcdf(path / "a.nc")),
    "dask DataArray": lambda path: CUBE.chunk(time=4, x=5),
    "stacked DataArray": lambda path: CUBE.stack(cell=("y", "x")),
}


@pytest.mark.formats
@pytest.mark.parametrize(
    "name", slow_but(FORMS, "zarr v3 group", "zarr zip", "netcdf 4", "npy", "dask", "lazy DataArray")
)
def test_every_form_gives_the_same_result(tmp_path, name):
    assert_result(streamcov.run(FORMS[name](tmp_path), threshold=0.4), X, 0.4)


@pytest.mark.parametrize("dtype", slow_but(["?", "i1", "u1", ">i2", "u4", "i8", "u8", "f2", "f4", "g"], "?", ">i2"))
def test_every_numeric_type(dtype):
    x = np.tile(B, (50, 1)).astype(dtype)
    result = streamcov.run(x, threshold=0.1, tau=4)
    assert_edges(result.graph, oracle.edges(x, 0.1))
    assert dtype == "?" or result.band.to_sparse()[0, 1] == pytest.approx(S_AB, abs=1e-14)


def test_a_masked_array_has_missing_values():
    x = np.ma.masked_array(X, np.broadcast_to(np.arange(84) == 3, X.shape))
    assert streamcov.run(x).summary["skipped"] == {"empty": 1, "constant": 0}


def r_ab(data, **options):
    return streamcov.correlation_graph(data, threshold=0.1, **options).to_sparse()[0, 1]


def test_a_v2_fill_value_of_zero_is_data(tmp_path):
    attributes = {"_ARRAY_DIMENSIONS": ["sample", "variable"]}
    zarr_array(tmp_path, B, name="x", zarr_format=2, fill_value=0, attributes=attributes)
    assert r_ab(tmp_path) == pytest.approx(R_AB, abs=1e-10)


@pytest.mark.parametrize("write", slow_but([netcdf, named_zarr, partial(named_zarr, zarr_format=2)], named_zarr))
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "i2", "scale_factor": np.float32(0.25), "add_offset": np.float32(280), "_FillValue": -32767},
        {"dtype": "f4", "_FillValue": -9999.0},
        {"dtype": "f8", "missing_value": 1e20, "_FillValue": None},
    ],
)
def test_packing_and_fill_values(tmp_path, write, encoding):
    x = np.round(X * 4) / 4 + 280
    x[:, 9] = np.nan
    if write is not netcdf:
        encoding = {key: float(value) if isinstance(value, np.floating) else value for key, value in encoding.items()}
    result = streamcov.run(write(tmp_path / "a", CUBE.copy(data=x.reshape(CUBE.shape)), encoding={"field": encoding}))
    assert result.summary["skipped"] == {"empty": 1, "constant": 0}
    np.testing.assert_allclose(result.variables["mean"].values.ravel(), x.mean(axis=0), rtol=1e-15)


def test_cells_of_a_netcdf_file_that_were_never_written_are_missing(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        dims = [file.createDimension(name, size) for name, size in zip(("time", "x"), B.shape, strict=True)]
        file.createVariable("v", "f4", dims)[:, :3] = B[:, :3]
    assert streamcov.run(tmp_path / "a.nc").summary["skipped"] == {"empty": 1, "constant": 0}


def test_absent_chunks_are_counted(tmp_path, caplog):
    zarr_array(tmp_path, B, chunks=(4, 2), fill_value=0)
    assert streamcov.run(tmp_path).summary["notes"] == []
    (tmp_path / "c/1/0").unlink()
    assert streamcov.run(tmp_path).summary["notes"] == ["1 of 4 chunks is absent and read as the fill value, 0: c/1/0."]
    assert "1 of 4 chunks is absent" in caplog.text


def test_rows_appended_after_consolidation_are_read(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        CUBE[:20].to_zarr(tmp_path, consolidated=True)
    zarr.open_array(tmp_path / "field").append(CUBE.values[20:])
    assert streamcov.run(tmp_path).summary["n"] == 30


class CountingStore(WrapperStore):
    reads = Counter()  # noqa: RUF012 (Zarr copies stores, and the copies must count here too)

    async def get(self, key, *arguments, **more):
        self.reads.update([key] if key.startswith("c/") else [])
        return await super().get(key, *arguments, **more)


class ReversingStore(LocalStore):
    async def get(self, key, *arguments, **more):
        found = await super().get(key, *arguments, **more)
        return found.from_bytes(found.to_bytes()[::-1]) if key.startswith("c/") else found


@pytest.mark.formats
def test_a_users_own_store_class_does_the_reading(tmp_path):
    zarr.create_array(tmp_path, data=W, compressors=None)
    for chunk in (tmp_path / "c").glob("*/*"):
        chunk.write_bytes(chunk.read_bytes()[::-1])
    result = streamcov.run(zarr.open_array(ReversingStore(tmp_path, read_only=True), mode="r"))
    np.testing.assert_allclose(result.variables["mean"], W.mean(axis=0))


@pytest.mark.formats
def test_reading_makes_no_setting_of_zarr(tmp_path, monkeypatch):
    zarr_array(tmp_path, W, chunks=(5, 33))
    monkeypatch.setattr(zarr.config, "set", None)
    np.testing.assert_allclose(streamcov.run(tmp_path).variables["mean"], W.mean(axis=0))


@pytest.mark.formats
def test_the_fused_pipeline_is_taken_only_where_zarr_has_it(tmp_path):
    with fused_pipeline():
        assert_result(streamcov.run(zarr_array(tmp_path), threshold=0.4), X, 0.4)


def test_a_loaded_variable_is_not_cut_as_its_file_was(tmp_path):
    with xr.open_dataarray(netcdf(tmp_path / "a.nc", encoding={"field": {"chunksizes": (4, 3, 5)}})) as opened:
        assert chunk_sizes(opened.variable) == (4, 3, 5)
        assert chunk_sizes(opened.load().variable) == CUBE.shape
    wide = xr.Variable(("row", "column"), np.zeros((4, 2**18), "i1"))
    assert (chunk_sizes(wide), chunk_sizes(wide.T)) == ((1, 2**18), (2**18, 1))


@pytest.mark.parametrize("chunks", slow_but([(1, 6000), (24, 7), (5, 333)], (5, 333)))
def test_each_chunk_is_read_once(tmp_path, chunks):
    zarr_array(tmp_path, np.tile(W, 20), chunks=chunks)
    CountingStore.reads.clear()
    array = zarr.open_array(CountingStore(LocalStore(tmp_path, read_only=True)), mode="r")
    plan = streamcov.run(array, dry_run=True, memory="64MB")
    assert not CountingStore.reads
    assert streamcov.run(array, threshold=0.5, memory="64MB").graph.n_edges == 301_400
    assert len(CountingStore.reads) == plan["chunks"]
    assert set(CountingStore.reads.values()) == {plan["reads_per_chunk"]}


@pytest.mark.parametrize("name", ["zarr v3 group", "zarr zip", "netcdf 4", "npy", "zarr.Array"])
def test_a_box_pickles_small_and_reads_from_any_folder(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    source = open_source(FORMS[name](type(tmp_path)(".")), Request(Options(), None))
    box = source.box((slice(0, source.n),), tuple(slice(0, size) for size in source.shape(source.variable_dims)))
    box.read(X.dtype, [], name)
    monkeypatch.chdir("/")
    assert len(pickle.dumps(box)) < 3000
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(box)).read(X.dtype, [], name).reshape(X.shape), X)


def test_the_observations_can_be_any_dimension():
    named = xr.DataArray(B.T, dims=("gene", "patient"))
    assert r_ab(named, dim="patient") == r_ab(B.T, transpose=True) == pytest.approx(R_AB, abs=1e-10)
    for calendar in ("standard", "360_day"):
        dates = xr.date_range("2000-02-26", periods=8, calendar=calendar)
        assert r_ab(named.assign_coords(patient=dates)) == pytest.approx(R_AB, abs=1e-10)


def test_an_ensemble_needs_dim_and_can_be_pooled():
    ensemble = xr.DataArray(X.reshape(6, 5, 84), dims=("time", "member", "x"))
    with pytest.raises(streamcov.InputError, match=r"could be time or member.*`dim`"):
        streamcov.run(ensemble)
    assert_result(streamcov.run(ensemble, dim=["time", "member"], threshold=0.4), X, 0.4)
    assert_result(streamcov.run(ensemble, dim="time", threshold=0.9), X.reshape(6, -1), 0.9)


def test_results_come_back_on_the_coordinates_of_the_input(tmp_path):
    cube = CUBE.assign_coords(
        y=list("abcdefg"),
        x=pd.date_range("2020", periods=12),
        lat=(("y", "x"), np.arange(84.0).reshape(7, 12), {"units": "degrees_north"}),
        degree=("y", np.arange(7)),
        age=("x", np.arange(12), {"units": "months since 1960-01-01"}),
    )
    graph = cube.streamcov.correlation_graph(tmp_path, dim="time", threshold=0.4)
    for name in ("y", "x", "lat"):
        np.testing.assert_array_equal(graph.degree[name], cube[name])
    assert graph.degree.dims == ("y", "x")
    assert graph.degree["lat"].attrs == {"units": "degrees_north"}
    np.testing.assert_allclose(graph.variables["variance"], CUBE.var("time"), rtol=1e-13)
    assert cube.to_dataset().streamcov.banded_covariance(dim="time").tau == cube.streamcov.run(dim="time").band.tau
