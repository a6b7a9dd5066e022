"""A run that is stopped in any way goes on from its finished parts, and ends as an unbroken one does."""

import json
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import zarr

import streamcov
from streamcov import InputError
from streamcov.results import folder
from streamcov.runtime.journal import Journal

from kills import assert_same_result, kill_at_random
from samples import B, assert_result, chain, stations


@pytest.fixture
def stop_after(monkeypatch):
    """Interrupts a run once that many tasks of it are journalled."""

    def use(count):
        save, left = Journal.save, iter(range(count + 2))  # two entries pin the plan

        def failing(journal, name, result):
            if next(left, None) is None:
                monkeypatch.setattr(Journal, "save", save)
                raise KeyboardInterrupt
            save(journal, name, result)

        monkeypatch.setattr(Journal, "save", failing)

    return use


@pytest.mark.parametrize("threshold", [0.4, "cv", "fdr:0.05", "density:0.002"])
@pytest.mark.parametrize("share", [0.3, 0.95])
def test_a_rerun_reuses_what_was_finished(tmp_path, monkeypatch, force, stop_after, threshold, share):
    force("certificate", 64)
    data = stations(60, 1200, 300)[0] if threshold == 0.4 else chain(90, 1200)
    saved, save = [], Journal.save
    monkeypatch.setattr(Journal, "save", lambda *given: (saved.append(1), save(*given)))
    options = {"threshold": threshold, "no_report": True}
    streamcov.run(data, tmp_path / "whole", threads=2, **options)
    stop_after(count := int(share * (len(saved) - 2)))
    with pytest.raises(KeyboardInterrupt):
        streamcov.run(data, tmp_path / "out", threads=2, **options)
    with pytest.raises(InputError, match="unfinished"):
        streamcov.open_result(tmp_path / "out")
    assert streamcov.run(data, tmp_path / "out", threads=7, **options).summary["reused_tasks"] == count
    assert_same_result(tmp_path / "out", tmp_path / "whole")


@pytest.mark.parametrize("change", ["value", "order", "option"])
def test_parts_of_other_data_or_options_are_not_used(tmp_path, stop_after, caplog, change):
    x, t = chain(50, 1300), 0.6
    stop_after(5)
    with pytest.raises(KeyboardInterrupt):
        streamcov.run(x, tmp_path, threshold=t)
    if change == "value":
        x[7, 100] += 3
    x, t = x[:, ::-1] if change == "order" else x, 0.7 if change == "option" else t
    result = streamcov.run(x, tmp_path, threshold=t)
    assert (result.summary["reused_tasks"], "other data or options" in caplog.text) == (0, True)
    assert_result(result, x, t)


def test_a_finished_run_is_not_repeated(cli, tmp_path, monkeypatch):
    path, out = tmp_path / "x.zarr", tmp_path / "out"
    array = zarr.create_array(path, data=B)
    first = json.loads(cli("run", path, "-o", out, "--json").stdout)
    with monkeypatch.context() as patch:
        patch.delattr("streamcov.pipeline.launch.Job")  # the input is not even opened
        assert json.loads(cli("run", path, "-o", out, "--json", "--threads", 1).stdout) == first
    array[:] = B
    assert json.loads(cli("run", path, "-o", out, "--json").stdout) == first
    assert "from other options" in cli("run", path, "-o", out, "--tau", 2, code=2).output
    array[3, 1] = 2
    assert "input has changed" in cli("run", path, "-o", out, code=2).output
    assert streamcov.open_result(out).summary == first


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_stop_just_after_publishing_leaves_nothing_to_mislead_a_rerun(tmp_path, monkeypatch, overwrite):
    x, remove = chain(50, 400), folder.remove
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(folder, "remove", lambda path: sys.exit() if path.match(folder.RUNS) else remove(path))
        streamcov.run(x, tmp_path, threshold=0.5)
    assert_result(streamcov.run(x, tmp_path, threshold=0.5, overwrite=overwrite, no_report=True), x, 0.5)
    assert not (tmp_path / ".work").exists()


def test_a_stop_just_after_making_the_scratch_leaves_none(tmp_path, monkeypatch):
    new_folder = folder.new_folder
    monkeypatch.setattr(folder, "new_folder", lambda *arguments: sys.exit(new_folder(*arguments)))
    with pytest.raises(SystemExit):
        streamcov.run(chain(200, 12_000), tmp_path / "out", memory="40MB", scratch=tmp_path / "scratch")
    assert not list((tmp_path / "scratch").iterdir())


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    base = tmp_path_factory.mktemp("job")
    store = streamcov.simulate("li-zou-2", 200, 12_000, base / "x.zarr")
    command = [sys.executable, "-m", "streamcov", "run", store, "--threshold", "0.3", "--memory", "40MB"]
    command += ["--screen", "float64"]
    subprocess.run([*command, "-o", base / "whole"], check=True)
    return command, base / "whole"


@pytest.mark.slow
def test_kills_at_random_moments(long_job, tmp_path):
    command, whole = long_job
    kill_at_random([*command, "--scratch", tmp_path / "scratch"], tmp_path / "out", whole, kills=4, seed=0)
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_a_run_and_frees_its_lock(long_job, tmp_path, number):
    command = [*long_job[0], "-o", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and len(list(tmp_path.glob(".work/*/journal/*.npz"))) < 4:
            time.sleep(0.005)
        process.send_signal(number)
        assert process.wait(10) == 128 + number
        assert "Traceback" not in process.stderr.read()
    assert "Resumed" in subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert_same_result(tmp_path, long_job[1])


@pytest.mark.slow
def test_no_room_gives_one_message_and_the_run_resumes(long_job, tmp_path):
    command = [*long_job[0], "-o", tmp_path]
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))  # noqa: E731
    failed = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
    assert failed.returncode == 1
    assert [line[:23] for line in failed.stderr.splitlines()] == ["Error: The disk is full"]
    subprocess.run(command, check=True)
    assert_same_result(tmp_path, long_job[1])


@pytest.mark.parametrize("failures", [2, 99])
def test_a_failed_read_is_tried_again_and_then_named(tmp_path, failures):
    left = iter(range(failures))

    class Flaky(zarr.storage.MemoryStore):
        async def get(self, key, *more, **named):
            if key == "c/1/0" and next(left, None) is not None:
                raise OSError("connection reset")
            return await super().get(key, *more, **named)

    data = zarr.create_array(Flaky(), data=B, chunks=(4, 2))
    if failures < 3:
        np.testing.assert_allclose(streamcov.run(data).variables["mean"], B.mean(axis=0))
    else:
        with pytest.raises(InputError, match=r"Cannot read the data, in 4 tries.*connection reset"):
            streamcov.run(data)


def test_a_log_gets_plain_lines(monkeypatch, capsys):
    monkeypatch.setattr("streamcov.runtime.progress.LINE_SECONDS", 0)
    streamcov.correlation_graph(chain(30, 1500))
    lines = capsys.readouterr().err.split("\n")
    assert any(line.startswith("Graph: ") and line.endswith(" left") for line in lines)
    assert all(line.isprintable() for line in lines)
