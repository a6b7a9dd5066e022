"""Kills a command again and again. The long version: python tests/kills.py STORE FOLDER KILLS [OPTION ...]"""

import contextlib
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import xarray as xr

import streamcov


def assert_same_result(out, whole):
    ours, expected = streamcov.open_result(out), streamcov.open_result(whole)
    pd.testing.assert_frame_equal(ours.graph.edges, expected.graph.edges, rtol=0, atol=1e-12)
    xr.testing.assert_allclose(ours.variables, expected.variables, rtol=1e-12)
    xr.testing.assert_allclose(ours.graph.curves, expected.graph.curves, rtol=1e-11)
    assert (ours.band.tau, ours.band.certified) == (expected.band.tau, expected.band.certified)
    np.testing.assert_allclose(ours.band.summary["sure"], expected.band.summary["sure"], rtol=1e-11)
    assert abs(ours.band.to_sparse() - expected.band.to_sparse()).max() < 1e-11


def _phase(out):
    for name, pattern in (
        ("finished", "summary.json"),
        ("publishing", ".work/*/contents.json"),
        ("band", ".work/*/result/results.zarr"),
        ("graph", ".work/*/result/edges"),
    ):
        if list(out.glob(pattern)):
            return name
    return "reading"


def _holds_lock(process):
    """Until then it is only importing."""
    with contextlib.suppress(psutil.Error):
        return any(file.path.endswith("streamcov.lock") for file in psutil.Process(process.pid).open_files())


def kill_at_random(command, out, whole, kills, seed):
    """Each finished result is compared with `whole` and removed. Gives the number of kills in each phase."""
    rng, phases, command = np.random.default_rng(seed), Counter(), [*command, "-o", out, "--quiet"]
    seconds = sum(streamcov.open_result(whole).summary["seconds"].values())
    while phases.total() < kills:
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            # Publishing is too brief for chance to hit, so some kills wait for it.
            late = rng.random() < 0.15
            while process.poll() is None and not _holds_lock(process):
                time.sleep(0.02)
            while late and process.poll() is None and not list(out.glob(".work/*/contents.json")):
                time.sleep(0.0005)
            time.sleep(rng.uniform(0, 0.002 if late else seconds))
            process.kill()
        assert process.returncode in (0, -9)
        phases[_phase(out)] += process.returncode == -9
        if (out / "summary.json").exists():
            assert_same_result(out, whole)
            subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
            assert not (out / ".work").exists()
            shutil.rmtree(out)
    subprocess.run(command, check=True)
    assert_same_result(out, whole)
    return phases


if __name__ == "__main__":
    store, folder, kills, *options = sys.argv[1:]
    command = [sys.executable, "-m", "streamcov", "run", store, *options]
    subprocess.run([*command, "-o", Path(folder) / "whole", "--quiet"], check=True)
    print(dict(kill_at_random(command, Path(folder) / "out", Path(folder) / "whole", int(kills), seed=1)))
