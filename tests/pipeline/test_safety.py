"""Nothing is lost, nothing leaks, and no answer is stale."""

import base64
import errno
import fcntl
import logging
import os
import shutil
import subprocess
import sys
import threading
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import bed_reader
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import streamcov
from streamcov import InputError
from streamcov.results import folder

import oracle
from samples import R_AB, B, W, assert_edges, assert_result, chain, r_01

SECRET = "s3cr3t"
FRAME = pd.DataFrame(chain(60, 5).round(2)).add_prefix("v")


class Handler(SimpleHTTPRequestHandler):
    """Lists no folders, and serves what is private only to those with the secret."""

    def list_directory(self, path):
        self.send_error(403)

    def send_head(self):
        login = base64.b64decode(self.headers.get("Authorization", "Basic ").split(" ")[1]).decode()
        if "private" in self.path and SECRET not in self.path + login:
            return self.send_error(401)
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path):
    """A folder, and the address that serves it."""
    (root := tmp_path / "web").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield root, f"127.0.0.1:{server.server_port}"
        server.shutdown()


def all_bytes(path):
    return b"".join(file.read_bytes() for file in path.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    "form", ["http://me:{secret}@{host}/{name}", "http://{host}/{name}?expires=9&sig={secret}/a+b%2F="]
)
def test_the_secrets_of_a_url_are_neither_stored_nor_printed(cli, web, tmp_path, caplog, form):
    caplog.set_level(logging.INFO, "streamcov")
    (root, host), out = web, tmp_path / "out"
    data, covariates, absent = (form.format(secret=SECRET, host=host, name=f"private{k}.csv") for k in range(3))
    FRAME[:50].to_csv(root / "private0.csv", index=False)
    FRAME[["v0"]][:50].to_csv(root / "private1.csv", index=False)
    texts = [cli("run", data, "-o", out, "--covariates", covariates, "--no-estimate").output]
    texts += [cli("run", data, "--dry-run", "--json").output, cli("run", absent, "-o", out / "x", code=2).output]
    FRAME.to_csv(root / "private0.csv", index=False)
    FRAME[["v0"]].to_csv(root / "private1.csv", index=False)
    assert "Give the whole URL again as INPUT" in cli("update", out, code=2).output
    assert "again as --covariates" in cli("update", out, data, code=2).output
    texts.append(cli("update", out, data, "--covariates", covariates).output)
    assert "n = 60" in texts[-1]
    with pytest.raises(InputError, match="does not keep"):
        streamcov.open_result(out).band.to_sparse()
    assert streamcov.banded_covariance(data, no_estimate=True).to_sparse()[0, 0] == pytest.approx(
        FRAME["v0"].var(ddof=0)
    )
    (root / "private0.csv").write_text("a,b\n1,2\n3,x\n5,6\n7,8\n")
    with pytest.raises(InputError) as refusal:
        streamcov.run(data)
    texts += [caplog.text, all_bytes(out).decode("latin-1"), *traceback.format_exception(refusal.value)]
    assert (out / "report.html").exists()
    assert [text for text in texts if SECRET in text] == []


@pytest.mark.formats
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_consolidated_store_on_a_server_without_listings(web, version):
    root, host = web
    xr.Dataset({"v": (("time", "x"), B)}, {"x": list("abcd")}).to_zarr(root / "private.zarr", zarr_format=version)
    url = f"http://me:{SECRET}@{host}/private.zarr"
    result = streamcov.run(url)
    assert (result.variables["x"].values.tolist(), result.summary["notes"]) == (list("abcd"), [])
    assert r_01(url) == R_AB


def test_a_file_set_behind_a_signed_url(web):
    bed_reader.to_bed(web[0] / "private.bed", B.copy())
    assert r_01(f"http://{web[1]}/private.bed?sig={SECRET}") == R_AB


def test_the_report_names_files_without_their_folders(tmp_path):
    (study := tmp_path / "patient study").mkdir()
    FRAME.to_csv(study / "x.csv", index=False)
    FRAME[["v0"]].to_csv(study / "age.csv", index=False)
    (study / "keep").write_text("v1\nv2\nv3\n")
    streamcov.run(study / "x*.csv", tmp_path / "out", covariates=study / "age.csv", select=f"variable=@{study}/keep")
    text = (tmp_path / "out/report.html").read_text()
    assert ("x.csv" in text, "--covariates=age.csv" in text, "=@keep" in text) == (True, True, True)
    assert ("patient" in text, tmp_path.name in text) == (False, False)


def test_nothing_is_written_over_an_input_or_into_the_result(tmp_path):
    bed_reader.to_bed(tmp_path / "g.bed", B.copy())
    FRAME[["v0"]][:8].to_csv(tmp_path / "age.csv", index=False)
    zarr.create_array(tmp_path / "x.zarr", data=B)
    (tmp_path / "link.csv").symlink_to(tmp_path / "age.csv")
    result = streamcov.run(tmp_path / "g", tmp_path / "out", covariates=tmp_path / "age.csv", no_report=True)
    other = streamcov.run(tmp_path / "x.zarr", tmp_path / "other", no_report=True)
    before = all_bytes(tmp_path)
    for call, message in (
        (partial(result.report, tmp_path / "g.bed"), "part of the input"),
        (partial(result.report, tmp_path / "g.fam"), "part of the input"),
        (partial(result.report, tmp_path / "out/summary.json"), "inside a result"),
        (partial(result.export, tmp_path / "age.csv", overwrite=True), "part of the input"),
        (partial(result.export, tmp_path / "link.csv", overwrite=True), "part of the input"),
        (partial(result.export, tmp_path / "out/edges.csv"), "inside a result"),
        (partial(result.export, tmp_path / "other/edges.csv"), "inside a result"),
        (partial(other.export, tmp_path / "x.zarr/c/edges.csv"), "part of the input"),
        (partial(streamcov.run, tmp_path / "x.zarr", tmp_path / "x.zarr/out"), "lie in each other"),
        (partial(streamcov.run, tmp_path / "out/edges", tmp_path / "out", overwrite=True), "lie in each other"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    assert all_bytes(tmp_path) == before


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    result = streamcov.run(B, tmp_path / "out", no_report=True)
    for name in ("a.csv", "a.parquet", "a.nc", "a.html"):
        (tmp_path / name).touch(0o600)
        result.report(tmp_path / name) if name == "a.html" else result.export(tmp_path / name, overwrite=True)
        assert ((tmp_path / name).stat().st_mode & 0o777, (tmp_path / name).stat().st_size > 0) == (0o600, True)
    (tmp_path / "out/edges").chmod(0o700)
    streamcov.run(W, tmp_path / "out", overwrite=True, no_report=True)
    assert (tmp_path / "out/edges").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "name", ["state/notes.txt", "results.zarr/band/mine/zarr.json", "edges/part-mine.parquet", "report.html"]
)
def test_a_users_file_among_the_results_is_never_deleted(tmp_path, name):
    streamcov.run(W[:20], tmp_path, threshold=0.5, no_report=True)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    for call in (partial(streamcov.run, W, tmp_path, overwrite=True), partial(streamcov.update, tmp_path, W)):
        with pytest.raises(InputError, match=f"holds {name}.*never overwritten"):
            call()
    assert (tmp_path / name).read_text() == "mine"


def test_nor_is_one_that_is_put_there_during_the_run(tmp_path, monkeypatch):
    streamcov.run(W[:20], tmp_path, threshold=0.5, no_report=True)
    consolidate = folder.consolidate
    monkeypatch.setattr(folder, "consolidate", lambda path: ((tmp_path / "state/mine").touch(), consolidate(path)))
    assert_result(streamcov.update(tmp_path, W, no_report=True), W, 0.5)
    assert (tmp_path / "state/mine").exists()


@pytest.mark.parametrize("name", ["edges", "results.zarr", "results.zarr/band"])
def test_a_part_that_is_a_link(tmp_path, name):
    streamcov.run(W[:20], out := tmp_path / "out", threshold=0.5, no_report=True)
    (out / name).symlink_to((out / name).rename(tmp_path / "elsewhere"))
    before = all_bytes(tmp_path / "elsewhere")
    assert_result(streamcov.update(out, W, no_report=True), W, 0.5)
    assert all_bytes(tmp_path / "elsewhere") == before


def test_an_update_remembers_where_the_same_rows_lie_now(cli, tmp_path):
    for name in ("old.csv", "new.csv"):
        FRAME[:50].to_csv(tmp_path / name, index=False)
    cli("graph", tmp_path / "old.csv", "-o", tmp_path / "out", "--threshold", 0.3, "--no-report")
    cli("update", tmp_path / "out", tmp_path / "new.csv", "--no-report")
    FRAME.to_csv(tmp_path / "new.csv", index=False)
    assert_edges(streamcov.update(tmp_path / "out", no_report=True).graph, oracle.edges(FRAME, 0.3))


def test_changes_that_sizes_and_times_do_not_show(web, tmp_path):
    root, host = web
    np.save(root / "x.npy", B)
    array = zarr.create_array(tmp_path / "x.zarr", data=B)
    (tmp_path / "x.zarr/c").symlink_to((tmp_path / "x.zarr/c").rename(tmp_path / "chunks"))
    inputs = {"web": f"http://{host}/x.npy", "linked": tmp_path / "x.zarr"}
    for name, data in inputs.items():
        streamcov.correlation_graph(data, tmp_path / f"out-{name}", threshold=0.3, no_report=True)
    then = (root / "x.npy").stat()
    np.save(root / "x.npy", changed := B[:, ::-1].copy())
    os.utime(root / "x.npy", ns=(then.st_atime_ns, then.st_mtime_ns))
    array[:] = changed
    for name in inputs:
        assert_edges(streamcov.update(tmp_path / f"out-{name}", no_report=True).graph, oracle.edges(changed, 0.3))


def test_corrected_times_are_a_change(tmp_path):
    streamcov.run(FRAME.set_axis(pd.date_range("2020", periods=60)), tmp_path, no_report=True)
    with pytest.raises(InputError, match="input has changed"):
        streamcov.run(FRAME.set_axis(pd.date_range("2020", periods=60, freq="MS")), tmp_path)


@pytest.mark.parametrize("raised", [False, True])
def test_what_is_computed_later_needs_the_same_values(tmp_path, raised):
    x, path = chain(600, 20), tmp_path / "x.npy"
    np.save(path, x[:300])
    options = {"last": 300, "method": "spearman", "no_estimate": True, "threshold": 0.3, "no_report": True}
    result = streamcov.run(path, out := tmp_path / "out", **options)
    if raised:
        result.graph.above(0.5, out := tmp_path / "raised")
    np.save(path, x[:300])
    assert streamcov.open_result(out).band.to_sparse().nnz > 20
    np.save(path, x)
    result = streamcov.open_result(out)
    for call in (result.band.to_sparse, partial(result.export, tmp_path / "r.npy", "correlation", "index=0:5")):
        with pytest.raises(InputError, match="input has changed"):
            call()


def test_an_upgrade_of_any_kernel_module_compiles_its_users_again(tmp_path):
    shutil.copytree(
        Path(streamcov.__file__).parent, tmp_path / "streamcov", ignore=shutil.ignore_patterns("__pycache__")
    )
    kernels, head = tmp_path / "streamcov/kernels", "from streamcov.kernels.jit import kernel\n"
    (kernels / "outer.py").write_text(f"{head}from .inner import inner\n@kernel\ndef outer():\n    return inner()\n")
    for value in ("1", "22"):
        (kernels / "inner.py").write_text(f"{head}@kernel\ndef inner():\n    return {value}\n")
        script = "from streamcov.kernels.outer import outer; print(outer())"
        assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == value
    assert list(tmp_path.rglob("outer*.nbi")) or os.environ["NUMBA_CACHE_DIR"]


KILLED_WITHOUT_FLOCK = """
import fcntl, os, pathlib, socket, sys
def flock(*_):
    raise OSError(int(sys.argv[2]), "no locks")
fcntl.flock, socket.gethostname = flock, lambda: "another-node"
from streamcov.results import folder
folder.LEASE_SECONDS = 0.5
with folder.claim(pathlib.Path(sys.argv[1])):
    os.kill(os.getpid(), 9)
"""


@pytest.mark.slow
@pytest.mark.formats
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_flock(tmp_path, monkeypatch, code):
    def flock(*_):
        raise OSError(code, "no locks")

    assert subprocess.run([sys.executable, "-c", KILLED_WITHOUT_FLOCK, tmp_path, str(code)]).returncode == -9
    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(folder, "LEASE_SECONDS", 0.5)
    assert_result(streamcov.run(W, tmp_path, threshold=0.5, no_report=True), W, 0.5)
    assert not (tmp_path / ".work").exists()
    with folder.claim(tmp_path), pytest.raises(InputError, match="Another run"):
        streamcov.run(B, tmp_path, overwrite=True)
