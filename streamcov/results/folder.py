"""The life of OUT: what may be written over, and how a finished result takes an earlier one's place.

A run builds in a folder of OUT/.work that is named for its data and options, so a rerun finds its parts, and no
other run does. Once the result there has a summary it is complete, and is moved into OUT with the summary last.
Every step of the move can be repeated, so the next run finishes one that was cut short.
"""

import errno
import json
import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from streamcov.errors import InputError, lacks_secret, public
from streamcov.results import owned
from streamcov.results.edges import EDGES
from streamcov.results.store import STORE, consolidate
from streamcov.storage import UNFINISHED, as_path, files_under, is_url, make_folder, move, new_folder, remove, replacing
from streamcov.summary import FORMAT_VERSION, Summary, from_json, to_json

SUMMARY, WORK, STATE, CHANGES, REPORT = "summary.json", ".work", "state", "changes.parquet", "report.html"
REJECTED = "rejected.parquet"
CONTENTS = (STORE, EDGES, REJECTED, STATE, CHANGES, REPORT)
LOCK, LEASE, SCRATCH, RUNS = "streamcov.lock", "streamcov.lease", "scratch", "run-*"  # in WORK
NOTES = "scratch*.txt"  # in WORK too; each names a scratch folder elsewhere
RESULT, JOURNAL = "result", "journal"  # in a run's folder
SCRATCH_PREFIX = "streamcov-"
LEASE_SECONDS = 20.0
log = logging.getLogger("streamcov")


def read_summary(folder: Path) -> dict[str, Any]:
    """The file as it is, for users. The package itself works with `read_facts`."""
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


def read_facts(folder: Path) -> Summary:
    values = read_summary(folder)
    try:
        return from_json(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"The {SUMMARY} of {folder} is damaged: {error}. Compute it again in a new folder.") from None


def facts_in(folder: Path) -> Summary | None:
    try:
        return read_facts(folder)
    except InputError:
        return None


def _complete_runs(out: Path) -> list[Path]:
    return [run for run in (out / WORK).glob(RUNS) if facts_in(run / RESULT)]


def write_summary(folder: Path, summary: Summary) -> None:
    with replacing(folder / SUMMARY) as temporary:
        temporary.write_text(json.dumps(public(to_json(summary)), indent=2, allow_nan=False) + "\n")


def check_out(out: Path) -> None:
    """Refuse an OUT that holds anything that no run of ours put there."""
    if out.is_file():
        raise InputError(f"{out} is a file. Give a new or empty folder for the result.")
    if facts_in(out) or _complete_runs(out):
        foreign = owned.sort_out(out, WORK)[1]
    else:
        foreign = [path.name for path in out.glob("*") if path.name != WORK and not owned.is_harmless(path.name)]
        foreign += [WORK] * (out / WORK).is_file()
    ours = (f"{LOCK}*", f"{LEASE}*", ".*", SCRATCH, NOTES, RUNS, *owned.HARMLESS)
    foreign += [f"{WORK}/{path.name}" for path in (out / WORK).glob("*") if not any(map(Path(path.name).match, ours))]
    if foreign:
        raise InputError(
            f"{out} holds {foreign[0]}, which is not part of a streamcov result and is never overwritten. Move it "
            "away, or give a new or empty folder."
        )


def _move_in(run: Path, out: Path) -> None:
    result = run / RESULT
    remove(run / JOURNAL)  # it must not outlive the parts that it vouches for
    if (result / owned.FILES).exists():  # it moves first, which marks that the earlier result is gone
        for name in () if is_url(out) else (*CONTENTS, SUMMARY):
            if (out / name).exists() and (result / name).exists():
                shutil.copymode(out / name, result / name)
        remove(out / SUMMARY)
        owned.clear(out, WORK)
    for name in (owned.FILES, *CONTENTS, SUMMARY):
        if (result / name).exists():
            move(result / name, out / name)
    remove(run)


@dataclass
class Claim:
    """OUT, held for one run."""

    out: Path
    scratch: Path | None  # as --scratch gives it
    run: Path | None = None
    _roots: dict[str, Path] = field(default_factory=dict)

    @property
    def work(self) -> Path:
        return self.out / WORK

    def new_scratch(self, local: bool = False) -> Path:
        """A folder that is removed at the end, or after a kill by the next run. Libraries may need a `local` one."""
        name, parent = "", self.scratch
        if local and is_url(parent or self.out):
            name, parent = "-local", Path(tempfile.gettempdir())
        if parent and name not in self._roots:
            self._roots[name] = new_folder(parent, SCRATCH_PREFIX, self.work / NOTES.replace("*", name))
        return new_folder(self._roots.get(name, self.work / SCRATCH))

    def clear_scratch(self) -> None:
        for note in list(self.work.glob(NOTES)):
            text = note.read_text()
            if (name := Path(text).name).startswith(SCRATCH_PREFIX):
                if not lacks_secret(text):
                    remove(as_path(text))
                elif self.scratch:
                    remove(self.scratch / name)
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

    def publish(self, summary: Summary) -> None:
        assert self.run is not None
        result = self.run / RESULT
        for pattern in () if is_url(result) else (UNFINISHED, "*.partial"):  # left by workers that were killed
            for path in result.rglob(pattern):
                remove(path)
        consolidate(result)
        owned.write_list(result, [*files_under(result), SUMMARY])
        write_summary(result, summary)
        _move_in(self.run, self.out)


def _acquired(work: Path) -> BaseFileLock:
    """The operating system frees the lock of a killed process. Where it has no locks, a lease runs out."""
    lock: BaseFileLock = FileLock(work / LOCK, timeout=0, fallback_to_soft=False)
    try:
        lock.acquire()
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        lock = SoftFileLease(work / LEASE, lease_duration=LEASE_SECONDS, timeout=1.5 * LEASE_SECONDS)
        lock.acquire()
    return lock


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    work, is_new = out / WORK, not out.exists()
    try:
        lock = _acquired(make_folder(work))
    except Timeout:
        raise InputError(f"Another run is writing to {out}. Wait for it, or give another folder.") from None
    except (PermissionError, NotADirectoryError, FileNotFoundError) as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Give another folder.") from error
    try:
        yield
    finally:
        with suppress(OSError):
            (work / LOCK).unlink()
        lock.release()
        with suppress(OSError):
            work.rmdir()
            if is_new:
                out.rmdir()  # only if the run left nothing


@contextmanager
def claim(out: Path, scratch: str | None = None) -> Iterator[Claim]:
    """A refused run takes its parts with it. Any other end leaves them for the rerun."""
    check_out(out)
    with ExitStack() as stack:
        if not is_url(out):
            stack.enter_context(_locked(out))
        held = Claim(out, as_path(scratch) if scratch else None)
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
