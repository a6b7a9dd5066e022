"""The life of OUT: what may be written over, and how a finished result takes an earlier one's place.

A run builds in OUT/.work/result. Once that holds a summary it is complete, and is moved into OUT with the
summary last. Every step of the move can be repeated, so the next run finishes one that was cut short.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from streamcov.errors import InputError
from streamcov.results.edges import EDGES, PARTS
from streamcov.results.store import GROUPS, STORE, consolidate
from streamcov.runtime.panels import replacing

FORMAT_VERSION = 1
SUMMARY, WORK = "summary.json", ".work"
LOCK, RESULT, SCRATCH = "streamcov.lock", "result", "scratch"  # in WORK
HARMLESS = {".DS_Store", "Thumbs.db"}  # left by file browsers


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


def _has_summary(folder: Path) -> bool:
    try:
        return bool(read_summary(folder))
    except InputError:
        return False


def _foreign(out: Path) -> list[Path]:
    """What OUT holds that no run of ours put there."""
    own = set()
    if {path.name for path in (out / WORK).glob("*")} <= {LOCK, RESULT, SCRATCH} and not (out / WORK).is_file():
        own.add(WORK)
    if _has_summary(out):
        own |= {SUMMARY, STORE, EDGES}
    elif _has_summary(out / WORK / RESULT):
        own |= {STORE, EDGES}
    strays = [path for path in (out / EDGES).glob("*") if not path.match(PARTS)]
    strays += [path for path in (out / STORE).glob("*") if path.name not in (*GROUPS, "zarr.json")]
    strays += [path for path in out.iterdir() if path.name not in own]
    return sorted(path for path in strays if path.name not in HARMLESS)


def check_out(out: Path, overwrite: bool) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out} is a file. Give a new or empty folder for the result.")
    if foreign := _foreign(out):
        raise InputError(
            f"{out} holds {foreign[0].relative_to(out)}, which is not part of a streamcov result and is never "
            "overwritten. Give a new or empty folder."
        )
    if (out / SUMMARY).exists() and not overwrite:
        raise InputError(f"{out} already holds a result. Give --overwrite to replace it, or another folder.")


def _remove(path: Path) -> None:
    if path.exists():
        shutil.rmtree(path)


def _move_in(out: Path) -> None:
    result = out / WORK / RESULT
    has_graph = "graph" in read_summary(result)
    (out / SUMMARY).unlink(missing_ok=True)
    if not has_graph:
        _remove(out / EDGES)
    for name in (STORE, EDGES):
        if (result / name).exists():
            _remove(out / name)
            (result / name).rename(out / name)
    (result / SUMMARY).rename(out / SUMMARY)


def _clear(work: Path) -> None:
    if not (work / RESULT / SUMMARY).exists():  # a complete result waits for the next run to move it in
        _remove(work / RESULT)
    _remove(work / SCRATCH)


@contextmanager
def claim(out: Path, overwrite: bool) -> Iterator[Path]:
    """Hold OUT for one run, and give the folder to build in."""
    work, is_new = out / WORK, not out.exists()
    check_out(out, overwrite)
    try:
        work.mkdir(parents=True, exist_ok=True)
        lock = FileLock(work / LOCK, timeout=0)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {out}. Wait for it, or give another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Give another folder.") from error
    try:
        if (work / RESULT / SUMMARY).exists():
            _move_in(out)
        _clear(work)
        check_out(out, overwrite)
        (work / RESULT).mkdir()
        yield work / RESULT
    finally:
        with suppress(OSError):
            _clear(work)
            (work / LOCK).unlink()
            work.rmdir()
            if is_new:
                out.rmdir()  # only if the run left nothing
        lock.release()


def publish(out: Path, summary: dict[str, Any]) -> None:
    result = out / WORK / RESULT
    consolidate(result)
    with replacing(result / SUMMARY) as path:
        path.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")
    _move_in(out)
