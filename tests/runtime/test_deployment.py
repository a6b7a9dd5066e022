"""A real S3 server, and a real cluster whose workers come and go."""

import os
import signal
import subprocess
import sys
import threading
import time
import uuid

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client, LocalCluster
from moto.server import ThreadedMotoServer

import streamcov
from streamcov.runtime.journal import Journal

import oracle
from kills import assert_same_result
from samples import assert_edges, assert_result, chain

LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module")
def server():
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    settings = {"ENDPOINT_URL": "http://{}:{}".format(*moto.get_host_and_port()), "DEFAULT_REGION": "us-east-1"}
    settings |= {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "EC2_METADATA_DISABLED": "true"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        yield fsspec.filesystem("s3", use_listings_cache=False)
    moto.stop()


@pytest.fixture
def bucket(server):
    server.mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


@pytest.mark.slow
def test_input_out_and_scratch_on_s3_with_a_resume_and_an_update(server, bucket, cli, monkeypatch, tmp_path):
    x = chain(302, 800)
    array = zarr.create_array(f"{bucket}/x.zarr", data=x[:300], chunks=(200, 500))
    call = "run", f"{bucket}/x.zarr", "-o", f"{bucket}/out", "--threshold", 0.4
    call += "--memory", "30MB", "--scratch", f"{bucket}/scratch"
    save, left = Journal.save, iter(range(5))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Journal, "save", lambda *given: 1 / (next(left, -1) + 1) and save(*given))
        cli(*call)
    assert "unfinished" in cli("show", f"{bucket}/out", code=2).output
    assert "with 3 finished tasks" in cli(*call).output
    assert_result(result := streamcov.open_result(f"{bucket}/out"), x[:300], 0.4)
    assert len(pd.read_parquet(f"{bucket}/out/edges")) == result.graph.n_edges
    cli(*call)
    assert streamcov.open_result(f"{bucket}/out").summary == result.summary
    array.append(x[300:])
    updated = streamcov.update(f"{bucket}/out")
    assert updated.summary["update"]["shortcut"]
    assert_result(updated, x, 0.4)
    cli("export", f"{bucket}/out", f"{bucket}/edges.csv")
    assert len(pd.read_csv(f"{bucket}/edges.csv")) == updated.graph.n_edges
    assert not [name for name in server.find(bucket) if "/scratch/" in name or "/.work/" in name]


def test_files_on_s3_by_pattern(server, bucket, cli, tmp_path):
    x = chain(40, 8)
    for k in range(2):
        pd.DataFrame(x[20 * k : 20 * k + 20]).add_prefix("s").to_csv(f"{bucket}/days/{k}.csv", index=False)
    assert_edges(streamcov.correlation_graph(f"{bucket}/days/*.csv", threshold=0.5), oracle.edges(x, 0.5))
    assert "does not exist" in cli("run", f"{bucket}/none.zarr", "-o", tmp_path, code=2).output
    assert "never overwritten" in cli("run", f"{bucket}/days/0.csv", "-o", f"{bucket}/days", code=2).output
    assert len(server.find(bucket)) == 2


KILLED_WHILE_READING = """
import os, sys, streamcov, streamcov.pipeline.job
streamcov.pipeline.job.Job.stage = lambda *_: os.kill(os.getpid(), 9)
streamcov.run(*sys.argv[1:])
"""


@pytest.mark.slow
def test_the_rerun_removes_the_local_copy_that_a_kill_left(server, bucket, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    pd.DataFrame(chain(40, 8)).add_prefix("s").to_csv(f"{bucket}/x.csv", index=False)
    call = [sys.executable, "-c", KILLED_WHILE_READING, f"{bucket}/x.csv", f"{bucket}/out"]
    assert subprocess.run(call, env=os.environ | {"TMPDIR": str(temporary)}).returncode == -9
    assert list(temporary.rglob("x.csv"))
    streamcov.run(f"{bucket}/x.csv", f"{bucket}/out", no_report=True)
    assert not list(temporary.iterdir())


@pytest.mark.slow
def test_workers_that_are_killed_and_added(tmp_path):
    store = streamcov.simulate("li-zou-2", 200, 14_000, tmp_path / "x.zarr")
    options = {"threshold": 0.3, "screen": "float64", "no_report": True}
    streamcov.run(store, tmp_path / "whole", **options)
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster) as client:
        victim, seen = min(client.run(os.getpid).values()), []

        def meddle():
            while len(list(tmp_path.glob("out/.work/*/journal/*.npz"))) < 4 and not seen:
                time.sleep(0.005)
            os.kill(victim, signal.SIGKILL)
            seen.append((tmp_path / "out/summary.json").exists())
            cluster.scale(3)

        (thread := threading.Thread(target=meddle)).start()
        try:
            streamcov.run(store, tmp_path / "out", **options)
        finally:
            seen.append(True)
            thread.join()
    assert seen == [False, True]
    assert_same_result(tmp_path / "out", tmp_path / "whole")


@pytest.mark.slow
@pytest.mark.parametrize("private", ["the input", "OUT", "scratch"])
def test_a_worker_that_cannot_reach_a_folder_is_found_first(tmp_path, private):
    # This path leads each process to its own working directory, as a node's local disk would.
    folders = dict.fromkeys(("the input", "OUT", "scratch"), tmp_path / "client") | {private: "/proc/self/cwd"}
    (tmp_path / "client").mkdir()
    np.save(tmp_path / "client/x.npy", chain(30, 20))
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **LOOPBACK) as cluster:
        command = [sys.executable, "-m", "streamcov", "run", f"{folders['the input']}/x.npy"]
        command += ["-o", f"{folders['OUT']}/out", "--scratch", f"{folders['scratch']}/scratch"]
        command += ["--scheduler", cluster.scheduler_address]
        run = subprocess.run(command, cwd=tmp_path / "client", capture_output=True, text=True)
    assert run.returncode == 2
    assert f"cannot reach {private}, /proc/self/cwd" in run.stderr
