"""Updates, resuming, a cluster of processes, the forecast of --dry-run, and the price of the report."""

import json
import shutil
import subprocess
import time

import numpy as np
import zarr
from distributed import Client, LocalCluster
from harness import ENVIRONMENT, PYTHON, Bench, Timing, main, middle, row, timed

STREAMCOV = *PYTHON, "-m", "streamcov"
LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}


def update(bench: Bench) -> None:
    """The store holds 1,010 rows, and shows only the first 1,000 to the first run."""
    store, earlier, updated = bench.store(1010, 200_000), bench.folder / "earlier", bench.folder / "updated"
    metadata = store / "x/zarr.json"
    whole = metadata.read_text()
    try:
        metadata.write_text(json.dumps(json.loads(whole) | {"shape": [1000, 200_000]}))
        assert zarr.open_array(store, path="x", mode="r").shape[0] == 1000
        first = bench.streamcov("run", store, "--no-report")
        shutil.rmtree(earlier, ignore_errors=True)
        bench.out.rename(earlier)
        row("a first `run --no-report`, with its state and journal", first, "without", bench.python("run", store))
    finally:
        metadata.write_text(whole)
    runs = []
    for _ in range(3):  # a short job's time varies more, so the middle one is taken
        shutil.rmtree(updated, ignore_errors=True)
        shutil.copytree(earlier, updated)
        runs.append(timed(*STREAMCOV, "update", updated, "--json", "--quiet"))
    ours, fresh = middle(runs), bench.streamcov("run", store)
    assert ours.json["update"]["shortcut"]
    assert (ours.json["graph"]["edges"], ours.json["band"]["tau"]) == (
        fresh.json["graph"]["edges"],
        fresh.json["band"]["tau"],
    )
    row("`update`, 1% more rows, 1,000 × 200,000", ours, "a fresh `run`", fresh)


def cluster(bench: Bench) -> None:
    store = bench.store(1000, 200_000)
    forecast = lambda *how: Timing(bench.streamcov("run", store, "--dry-run", *how).json["expected_seconds"], 0, "")  # noqa: E731
    threads = bench.streamcov("run", store)
    row("`run`, 1,000 × 200,000, two threads", threads, "`--dry-run`", forecast())
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit="1GB", scheduler_kwargs=quiet, **LOOPBACK
        ) as local,
        Client(local) as client,
    ):
        where = "--scheduler", local.scheduler_address
        bench.streamcov("run", bench.store(1000, 20_000), *where)  # the workers import their libraries
        before = client.run(lambda: __import__("os").getpid())
        workers = bench.streamcov("run", store, *where)
        peaks = client.run(lambda: __import__("resource").getrusage(0).ru_maxrss * 1024 / 1e6)
        assert peaks.keys() == before.keys(), "a worker was restarted"
        assert workers.json["graph"]["edges"] == threads.json["graph"]["edges"]
        workers = Timing(workers.seconds, max(peaks.values()), "")
        row("the same on two workers of one thread and 1GB (a worker's peak)", workers, "two threads", threads)
        row("the same", workers, "`--dry-run`", forecast(*where))


def resume(bench: Bench) -> None:
    store, journal = bench.store(1000, 200_000), ".work/*/journal/*.npz"
    shutil.rmtree(bench.out, ignore_errors=True)
    command = [*STREAMCOV, "graph", store, "-o", bench.out, "--json", "--quiet"]
    with subprocess.Popen(command, env=ENVIRONMENT) as process:
        while len(list(bench.out.glob(journal))) < 150:
            assert process.poll() is None, "the run ended before it could be killed"
            time.sleep(0.2)
        process.kill()
    written = len(list(bench.out.glob(".work/*/result/edges/part-0*")))
    tasks = timed(*command, "--dry-run").json["graph"]["tasks"]
    rerun = timed(*command)
    again = written - rerun.json["reused_tasks"] + 2  # and those that were running
    row(f"`graph` after a kill halfway: at most {again} of {tasks} tasks again", rerun)


def report(bench: Bench) -> None:
    for n, p in ((200, 1500), (1000, 50_000)):
        runs = [[bench.streamcov("run", bench.store(n, p), *how) for how in ((), ("--no-report",))] for _ in range(3)]
        drawn, bare = (min(side, key=lambda run: run.seconds) for side in np.transpose(runs))
        row(f"`run`, {n:,} × {p:,}, with its report", drawn, "`--no-report`", bare)


if __name__ == "__main__":
    main([update, cluster, resume, report])
