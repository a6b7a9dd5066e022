"""The answer does not depend on how the work is cut or where it runs, and memory stays within the budget."""

import copy
import json
import re
import subprocess
import sys
from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from distributed import Client, LocalCluster, default_client
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

import streamcov
from streamcov.pipeline.job import Job
from streamcov.runtime.grid import Grid
from streamcov.runtime.panels import Workspace
from streamcov.runtime.plan import Chunks, Layout, make_plan
from streamcov.runtime.resources import Resources

import oracle
from samples import B, W, assert_edges, assert_result, chain


def grids(most):
    sides = st.integers(1, most).flatmap(lambda size: st.tuples(st.just(size), st.integers(1, size)))
    return st.lists(sides, min_size=1, max_size=3).map(
        lambda pairs: Grid(tuple((*range(0, size, step), size) for size, step in pairs))
    )


@given(variables=grids(4), rows=grids(3), on_disk=st.booleans(), order=st.sampled_from("CF"), data=st.data())
def test_panels_give_back_what_was_written(tmp_path_factory, variables, rows, on_disk, order, data):
    x = np.arange(variables.size * rows.size, dtype="f4").reshape(variables.size, -1)
    panels = Workspace(tmp_path_factory.mktemp("panels") if on_disk else None).panels(variables, rows, x.dtype)
    for variable_box, row_box in np.ndindex(len(variables), len(rows)):
        box = x.reshape(variables.shape + rows.shape)[variables.slices(variable_box) + rows.slices(row_box)]
        panels.write(variable_box, row_box, np.asarray(box.reshape(variables.box_size(variable_box), -1), order=order))
    wanted = np.array(sorted(data.draw(st.sets(st.integers(0, variables.size - 1), min_size=1))))
    part = slice(data.draw(st.integers(0, rows.size - 1)), rows.size)
    np.testing.assert_array_equal(panels.read(wanted, part), x[wanted, part])
    np.testing.assert_array_equal(panels.read(slice(0, variables.size)), x)


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
@pytest.mark.parametrize(("n", "p"), [(8, 8), (7, 20), (20, 7), (16, 259), (19, 264), (33, 521)])
def test_boxes_are_transposed_across_the_edges_of_squares(n, p, dtype):
    x = np.random.default_rng(0).integers(-100, 100, (n + 3, p))
    panels = Workspace(None).panels(Grid.regular(p), Grid(((0, 3, n + 3),)), dtype)
    panels.write(0, 0, x[:3].T)
    panels.write(0, 1, x[3:].astype(dtype).T)
    np.testing.assert_array_equal(panels.read(slice(0, p)), x.T)


@given(grids(400), grids(200), st.integers(1, 64), st.integers(10**7, 10**11), st.booleans())
def test_a_plan_keeps_to_the_budget_and_to_whole_chunks(observations, variables, threads, memory, cluster):
    chunks = [Chunks(tuple(map(np.array, grid.edges)), grid.box_size(0)) for grid in (observations, variables)]
    layout = Layout(observations=chunks[0], variables=chunks[1], itemsize=4, read_itemsize=4, n=observations.size)
    try:
        plan = make_plan(layout, Resources(threads, memory, cluster=cluster), further_bytes=1)
    except streamcov.InputError as error:
        memory = int(re.search(r"(\d+)MB\W* or more", str(error))[1]) * 10**6
        plan = make_plan(layout, Resources(threads, memory, cluster=cluster), further_bytes=1)
    assert plan.peak_bytes <= memory
    assert 3 * 4 * plan.observations.box_size(0) * plan.variables.box_size(0) <= plan.task_bytes
    for boxes, grid in ((plan.observations, observations), (plan.variables, variables)):
        assert boxes.shape == grid.shape
        assert all(set(ours) <= set(theirs) for ours, theirs in zip(boxes.edges, grid.edges, strict=True))


@pytest.fixture(scope="module")
def field():
    return chain(1100, 2160).astype("f4")


@pytest.mark.parametrize(
    ("chunks", "options"),
    [
        pytest.param((1, 36, 60), {"memory": "64MB"}, marks=pytest.mark.slow),
        pytest.param((1100, 36, 7), {"memory": "64MB", "threads": 1}, marks=pytest.mark.slow),
        ((300, 5, 11), {"memory": "100MB", "threads": 3}),
        pytest.param((1100, 5, 60), {"threads": 5}, marks=pytest.mark.slow),
    ],
)
def test_chunks_budget_and_threads_do_not_matter(tmp_path, field, chunks, options):
    zarr.create_array(tmp_path / "x", data=field.reshape(-1, 36, 60), chunks=chunks)
    result = streamcov.run(tmp_path / "x", tmp_path / "out", threshold=0.15, scratch=tmp_path / "scratch", **options)
    assert_result(result, field, 0.15)
    assert not list(tmp_path.glob("scratch/*"))


@pytest.fixture(scope="module")
def cluster():
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "scheduler_kwargs": loopback}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="1GB", **settings) as local:
        yield local


def tasks_run(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.parametrize("kind", ["zarr", "netcdf", "numpy", "persisted dask"])
def test_an_active_client_is_used(tmp_path, monkeypatch, cluster, kind):
    monkeypatch.chdir(tmp_path)  # the workers are elsewhere, so relative paths must not reach them
    x = chain(120, 900)
    zarr.create_array("x.zarr", data=x, chunks=(50, 200))
    xr.DataArray(x).to_netcdf("x.nc")
    with Client(cluster) as client:
        before = tasks_run(client)
        data = {"zarr": "x.zarr", "netcdf": "x.nc", "numpy": x}.get(kind, da.from_array(x, chunks=100).persist())
        result = streamcov.run(data, "out", threshold=0.3)
        assert all(count > before[worker] for worker, count in tasks_run(client).items())
    assert_result(result, x, 0.3)


@pytest.mark.slow
def test_a_scheduler_by_address_or_file(cli, tmp_path, cluster):
    x = chain(300, 4000)
    np.save(tmp_path / "x.npy", x)
    with Client(cluster, set_as_default=False) as client:
        (tmp_path / "scheduler.json").write_text(json.dumps({"address": cluster.scheduler_address}))
        for scheduler in (cluster.scheduler_address, tmp_path / "scheduler.json"):
            before = sum(tasks_run(client).values())
            options = ("--scheduler", scheduler, "--threshold", 0.3, "--overwrite")
            cli("run", tmp_path / "x.npy", "-o", tmp_path / "out", *options)
            assert sum(tasks_run(client).values()) > before + 20
    assert_result(streamcov.open_result(tmp_path / "out"), x, 0.3)
    assert (
        "neither a file nor an address"
        in cli("run", tmp_path / "x.npy", "--dry-run", "--scheduler", "no", code=2).stderr
    )


def state_of(client):
    def of_worker(dask_worker):
        import os

        import dask
        import numpy  # noqa: F401
        import threadpoolctl
        import zarr

        limits = {library["num_threads"] for library in threadpoolctl.threadpool_info()}
        return limits, set(dask_worker.plugins), dict(os.environ), dask.config.config, zarr.config.config

    return client.run(of_worker), client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.worker_plugins))


def test_a_borrowed_cluster_is_left_as_it_was(tmp_path, monkeypatch, cluster):
    zarr.create_array(tmp_path / "x", data=B)
    with Client(cluster, set_as_default=False) as client:
        streamcov.run(tmp_path / "x", scheduler=cluster.scheduler_address)  # the workers load their libraries
        client.run(lambda: bool(threadpool_limits(3)))
        before, during, settings = state_of(client), [], copy.deepcopy(dask.config.config)
        compute = Job.compute
        monkeypatch.setattr(Job, "compute", lambda *given: (during.append(state_of(client)), compute(*given))[1])
        streamcov.run(tmp_path / "x", scheduler=cluster.scheduler_address)
        assert during == [before] == [state_of(client)]
        client.run(lambda: bool(threadpool_limits(1)))
        assert dask.config.config == settings
        with pytest.raises(ValueError, match="No clients found"):
            default_client()


def test_the_budget_on_a_cluster_comes_from_the_workers(cluster):
    with Client(cluster):
        plan = streamcov.run(W, dry_run=True)
        assert (plan["threads"], plan["in_memory"]) == (2, False)
        assert plan["peak_bytes"] <= 500e6
        with pytest.raises(streamcov.InputError, match="infinite"):
            streamcov.run(np.where(W > 1000, np.inf, W))


def peak_resident_bytes(*arguments, code=0):
    """Of one command. A child starts from its parent's peak, so a small process stands between."""
    script = "import resource as r, subprocess as s, sys; s.run(sys.argv[2:]).returncode == int(sys.argv[1]) or 1 / 0; "
    script += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [
        sys.executable,
        "-c",
        script,
        str(code),
        sys.executable,
        "-m",
        "streamcov",
        *map(str, arguments),
        "--quiet",
    ]
    return int(subprocess.check_output(command)) * 1024


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the unit of ru_maxrss differs")
@pytest.mark.parametrize(("shape", "chunks"), [((1000, 40_000), (1, 40_000)), ((40_000, 1000), (500, 1000))])
def test_memory_stays_within_the_budget(tmp_path, shape, chunks):
    x = np.random.default_rng(0).standard_normal(shape, "f4")
    for name, values in (("large", x), ("small", x[:200, :300])):
        zarr.create_array(tmp_path / name, data=values, chunks=chunks if values is x else "auto", compressors=None)
    streamcov.run(x[:200, :300], memory="64MB")  # compile first
    options = ("-o", tmp_path / "out", "--overwrite", "--memory", "100MB")
    idle, busy = (peak_resident_bytes("run", tmp_path / name, *options) for name in ("small", "large"))
    assert busy - idle < 125e6 < x.nbytes


def many_groups(folder, rng):
    np.save(folder / "x.npy", rng.standard_normal((100_000, 3)))
    pd.DataFrame({"site": [f"s{k}" for k in rng.integers(400, size=100_000)]}).to_csv(folder / "c.csv", index=False)
    return 0, "run", folder / "x.npy", "--covariates", folder / "c.csv"


def many_columns(folder, rng):
    rows = [[f"v{k}" for k in range(500_000)], *rng.integers(300, size=(12, 500_000)).tolist()]
    (folder / "x.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return 0, "band", folder / "x.csv"


def many_bins(folder, rng):
    times = pd.date_range("2000", periods=2_000_000, freq="10min", name="time")
    pd.DataFrame(rng.standard_normal((len(times), 3)), times, list("abc")).to_parquet(folder / "x.parquet")
    return 2, "run", folder / "x.parquet", "--resample", "1min"


def many_rows(folder, rng):
    zarr.create_array(folder / "x.zarr", shape=(10**7, 3), chunks=(10**5, 3), dtype="f4")
    return 2, "run", folder / "x.zarr", "--detrend"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the unit of ru_maxrss differs")
@pytest.mark.parametrize("case", [many_groups, many_columns, many_bins, many_rows])
def test_labels_and_regressors_stay_within_the_budget_or_are_refused_first(tmp_path, case):
    code, *call = case(tmp_path, np.random.default_rng(0))
    peak = partial(peak_resident_bytes, *call, "-o", tmp_path / "out", "--overwrite", "--memory", "100MB", code=code)
    assert peak() < 600e6 or peak() < 600e6  # the first run may have had to compile


@pytest.mark.slow
def test_a_dense_graph_under_a_tight_budget():
    x = np.tile(W, 20)
    graph = streamcov.correlation_graph(x, threshold=0.5, memory="64MB", threads=16)
    assert graph.n_edges == 301_400
    assert_edges(graph, oracle.edges(x, 0.5))


def test_a_dry_run_counts_in_64_bits_and_writes_nothing(cli, tmp_path):
    zarr.create_array(tmp_path / "x", shape=(8, 300_000), dtype="f4")
    command = ("band", tmp_path / "x", "-o", tmp_path / "out", "--dry-run", "--tau", 8001)
    assert "2,368,296,000 entries" in cli(*command).stdout
    assert json.loads(cli(*command, "--json").stdout)["band"]["entries"] == 2_368_296_000
    assert not (tmp_path / "out").exists()
