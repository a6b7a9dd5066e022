"""The life of OUT: what may be written over, and how a finished result takes an earlier one's place.

A run builds in a folder of OUT/.work that is named for its data and options, so a rerun finds its parts, and no
other run does. Once the result there has a summary it is complete, and is moved into OUT with the summary last.
Every step of the move can be repeated, so the next run finishes one that was cut short.
"""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from streamcov.errors import InputError
from streamcov.results.edges import EDGES, PARTS
from streamcov.results.store import GROUPS, STORE, consolidate
from streamcov.storage import UNFINISHED, as_path, copy, is_url, make_folder, new_folder, remove, replacing

FORMAT_VERSION = 1
SUMMARY, WORK, STATE, CHANGES, REPORT = "summary.json", ".work", "state", "changes.parquet", "report.html"
REJECTED = "rejected.parquet"
CONTENTS = (STORE, EDGES, REJECTED, STATE, CHANGES, REPORT)
LOCK, SCRATCH, ELSEWHERE, RUNS = "streamcov.lock", "scratch", "scratch.txt", "run-*"  # in WORK
RESULT, JOURNAL, MANIFEST = "result", "journal", "contents.json"  # in a run's folder
SCRATCH_PREFIX = "streamcov-"
HARMLESS = (".DS_Store", "Thumbs.db", UNFINISHED, ".snakemake_timestamp")  # left by other tools, or by a kill
log = logging.getLogger("streamcov")


def read_summary(folder: Path) -> dict[str, Any]:
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        version, _ = summary["format_version"], summary["versions"]["streamcov"]
    except FileNotFoundError:
        state = (
            "is unfinished: run its command again" if (folder / WORK).exists() else "holds no result: check the path"
        )
        raise InputError(f"{folder} {state if folder.exists() else 'does not exist: check the path'}.") from None
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} is not a result of streamcov, or its {SUMMARY} is damaged.") from None
    if version != FORMAT_VERSION:
        raise InputError(f"{folder} is in format {version}, and this streamcov reads {FORMAT_VERSION}. Upgrade it.")
    return summary


def summary_in(folder: Path) -> dict[str, Any] | None:
    try:
        return read_summary(folder)
    except InputError:
        return None


def _complete_runs(out: Path) -> list[Path]:
    return [run for run in (out / WORK).glob(RUNS) if summary_in(run / RESULT)]


def _strays(folder: Path, *patterns: str) -> list[Path]:
    if folder.is_file():
        return [folder]
    return [path for path in folder.glob("*") if not any(map(Path(path.name).match, patterns + HARMLESS))]


def check_out(out: Path) -> None:
    """Refuse an OUT that holds anything that no run of ours put there."""
    if out.is_file():
        raise InputError(f"{out} is a file. Give a new or empty folder for the result.")
    summary = summary_in(out)
    own = (SUMMARY, *CONTENTS) if summary else CONTENTS if _complete_runs(out) else ()
    foreign = _strays(out, WORK, *own) + _strays(out / WORK, LOCK, SCRATCH, ELSEWHERE, RUNS)
    foreign += _strays(out / EDGES, PARTS) + _strays(out / STORE, *GROUPS, "zarr.json")
    if summary and not summary.get("state"):
        foreign += _strays(out / STATE)
    if foreign:
        raise InputError(
            f"{out} holds {foreign[0].relative_to(out)}, which is not part of a streamcov result and is never "
            "overwritten. Give a new or empty folder."
        )


def _move_in(run: Path, out: Path) -> None:
    result, contents = run / RESULT, json.loads((run / MANIFEST).read_bytes())
    remove(run / JOURNAL)  # it must not outlive the parts that it vouches for
    remove(out / SUMMARY)
    for name in (*CONTENTS, SUMMARY):
        if name not in contents:
            remove(out / name)
        elif (result / name).exists():
            remove(out / name)
            copy(result / name, out / name) if is_url(out) else (result / name).rename(out / name)
    remove(result / SUMMARY)
    remove(run)


@dataclass
class Claim:
    """OUT, held for one run."""

    out: Path
    run: Path | None = None
    scratch: Path | None = None

    @property
    def work(self) -> Path:
        return self.out / WORK

    def new_scratch(self, parent: Path | None) -> Path:
        """A folder that is removed at the end, or after a kill by the next run."""
        if self.scratch is None:
            self.scratch = new_folder(parent, SCRATCH_PREFIX, self.work / ELSEWHERE) if parent else self.work / SCRATCH
        return new_folder(self.scratch)

    def clear_scratch(self) -> None:
        note = self.work / ELSEWHERE
        if note.exists() and (folder := as_path(note.read_text() or ".")).name.startswith(SCRATCH_PREFIX):
            remove(folder)
        remove(note)
        remove(self.work / SCRATCH)

    def begin(self, key: str) -> Path:
        """The run's folder, with what earlier attempts at the same run left in it. It builds in RESULT there."""
        self.run = self.work / RUNS.replace("*", key)
        for other in list(self.work.glob(RUNS)):
            if other.name != self.run.name:
                log.warning(f"The unfinished run in {self.out} had other data or options, so its parts are not used.")
                remove(other)
        for name in (STORE, CHANGES):
            remove(self.run / RESULT / name)
        make_folder(self.run / RESULT)
        return self.run

    def publish(self, summary: dict[str, Any]) -> None:
        assert self.run is not None
        result = self.run / RESULT
        for pattern in () if is_url(result) else (UNFINISHED, "*.partial"):  # left by workers that were killed
            for path in result.rglob(pattern):
                remove(path)
        consolidate(result)
        contents = [name for name in CONTENTS if (result / name).exists()]
        for path, value in ((self.run / MANIFEST, [*contents, SUMMARY]), (result / SUMMARY, summary)):
            with replacing(path) as temporary:
                temporary.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n")
        _move_in(self.run, self.out)


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    """The operating system frees the lock of a killed process."""
    work, is_new = out / WORK, not out.exists()
    try:
        lock = FileLock(make_folder(work) / LOCK, timeout=0)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {out}. Wait for it, or give another folder.") from None
    except (PermissionError, NotADirectoryError, FileNotFoundError) as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Give another folder.") from error
    try:
        yield
    finally:
        with suppress(OSError):
            (work / LOCK).unlink()
            work.rmdir()
            if is_new:
                out.rmdir()  # only if the run left nothing
        lock.release()


@contextmanager
def claim(out: Path) -> Iterator[Claim]:
    """A refused run takes its parts with it. Any other end leaves them for the rerun."""
    check_out(out)
    with ExitStack() as stack:
        if not is_url(out):
            stack.enter_context(_locked(out))
        held = Claim(out)
        for run in _complete_runs(out):
            _move_in(run, out)
        for run in [run for run in held.work.glob(RUNS) if not (run / JOURNAL).exists()]:
            remove(run)
        held.clear_scratch()
        try:
            yield held
        except InputError:
            if held.run:
                remove(held.run)
            raise
        finally:
            with suppress(OSError):
                held.clear_scratch()
