import json
import os
import subprocess
import sys

import numpy as np
import pytest
import zarr

import streamcov

import oracle
from samples import W


@pytest.mark.parametrize(
    ("command", "estimators"), [("run", {"band", "graph"}), ("band", {"band"}), ("graph", {"graph"})]
)
def test_each_command_computes_its_estimators(cli, tmp_path, command, estimators):
    np.save(tmp_path / "w.npy", W)
    text = cli(command, tmp_path / "w.npy", "-o", tmp_path / "out").stdout
    assert "n = 24" in text
    assert "p = 300" in text
    assert cli("show", tmp_path / "out").stdout == text
    summary = json.loads(cli(command, tmp_path / "w.npy", "-o", tmp_path / "out", "--overwrite", "--json").stdout)
    assert summary == json.loads(cli("show", tmp_path / "out", "--json").stdout)
    assert {"band", "graph"} & set(summary) == estimators
    assert not cli(command, tmp_path / "w.npy", "-o", tmp_path / "out", "--overwrite", "--quiet").output


def test_a_threshold_is_printed_as_r_and_as_r2(cli, tmp_path):
    np.save(tmp_path / "w.npy", W)
    text = cli("graph", tmp_path / "w.npy", "-o", tmp_path / "out", "--threshold", "R2:0.25").stdout
    assert "611 edges with |r| >= 0.5 (r2 >= 0.25)" in text


def test_wrong_calls(cli, tmp_path):
    assert "-o OUT" in cli("run", "x.npy", code=2).stderr
    assert "holds no result" in cli("show", tmp_path, code=2).stderr
    assert "never overwritten" in cli("simulate", "li-zou-3", "-n", 9, "-p", 9, "-o", tmp_path, code=2).stderr
    new = ("-n", 9, "-p", 9, "-o", tmp_path / "new")
    assert "li-zou-1" in cli("simulate", "li", *new, code=2).stderr
    assert "--parameter 1.5 the model is not" in cli("simulate", "li-zou-2", *new, "--parameter", 1.5, code=2).stderr
    assert "--raise-to cannot be '2'" in cli("graph", "x.npy", "-o", tmp_path, "--raise-to", 2, code=2).stderr


@pytest.mark.slow
def test_the_demo_finds_the_true_bandwidth(cli):
    assert "tau = 5 variables, chosen and certified" in cli("demo").stdout


LAG = oracle.lags(24)
HALF = np.maximum.outer(np.arange(24), np.arange(24)) < 12
MODELS = {
    ("li-zou-1", 0.1): np.eye(24) + 0.6 * (LAG > 0) / np.maximum(LAG, 1) ** 1.1,
    ("li-zou-2", 0.95): 0.95**LAG,
    ("li-zou-3", None): np.eye(24) + (LAG < 5) / 4,
    ("jiang-4.1", None): np.maximum(np.eye(24), 0.3 * HALF),
    ("jiang-4.2", None): HALF * (10 - LAG).clip(0) / 10 + 4 * np.eye(24) * ~HALF,
}


@pytest.mark.parametrize(
    ("model", "parameter"),
    [case if case[0] == "jiang-4.2" else pytest.param(*case, marks=pytest.mark.slow) for case in MODELS],
)
def test_simulated_data_have_the_covariance_of_their_model(tmp_path, model, parameter):
    x = zarr.open_array(streamcov.simulate(model, 300_000, 24, tmp_path / "x", parameter) / "x")[:]
    sigma = MODELS[model, parameter]
    errors = (np.cov(x.T) - sigma) / np.sqrt((sigma**2 + np.outer(sigma.diagonal(), sigma.diagonal())) / len(x))
    assert abs(errors).max() < 4.5


def test_help_loads_no_numerical_library():
    script = "import sys, streamcov.cli; print(*{'numpy', 'dask', 'xarray', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.mark.parametrize("imports", ["streamcov, xarray", pytest.param("xarray, streamcov", marks=pytest.mark.slow)])
def test_the_accessor_is_there_in_either_order_of_imports(imports):
    script = f"import {imports}; print(hasattr(xarray.Dataset(), 'streamcov'))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True"


@pytest.mark.slow
def test_a_terminal_gets_progress_bars_with_the_time_left(tmp_path):
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    np.save(tmp_path / "w.npy", W)
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-m", "streamcov", "graph", tmp_path / "w.npy", "-o", tmp_path / "out", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal) as process:
        shown = b""
        while b"Graph" not in shown:
            shown += os.read(screen, 4096)
        assert json.load(process.stdout)["p"] == 300
    assert b"Reading" in shown
    assert b" left" in shown
