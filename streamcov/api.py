"""The Python calls. Their options are those of the command line: see `options.Options`."""

import logging
import os
import tempfile
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from streamcov.errors import InputError, lacks_secret
from streamcov.options import RUNNING, TABLES, UPDATING, Options, declarations, flag_of, parse_options
from streamcov.pipeline.launch import carry_out, carry_out_raise, check_unchanged, plan_only
from streamcov.results.folder import REPORT, claim, read_summary, summary_in
from streamcov.results.graph import Graph
from streamcov.results.recorded import files_in, input_paths, parts_of, recorded_options
from streamcov.results.result import Result
from streamcov.results.stored import InputLost, Stored
from streamcov.runtime.resources import release_freed
from streamcov.storage import as_path, free_disk, new_folder, remove

Folder = str | os.PathLike[str]
log = logging.getLogger("streamcov")
NOT_AGAIN = ("all_tau", "no_estimate", "scheduler", "scratch", "max_output")
RAISING = (
    "threshold",
    "memory",
    "threads",
    "scheduler",
    "overwrite",
    "no_report",
    "quiet",
)  # the options that a result takes


class _TemporaryOut:
    """A private folder that lasts as long as this object."""

    def __init__(self, parent: str | None) -> None:
        self.path = new_folder(as_path(parent or tempfile.gettempdir()), "streamcov-")
        weakref.finalize(self, remove, self.path)


@dataclass(frozen=True, slots=True)
class _Calls:
    """Holds what a summary cannot: data and tables that were objects."""

    data: Any = None
    tables: dict[str, Any] = field(default_factory=dict)

    def again(self, stored: Stored, part: str, changes: dict[str, Any]) -> Stored:
        recorded = recorded_options(stored.summary)
        options = {
            name: value for name, value in recorded.items() if name in declarations(("band",) * (part == "band"))
        }
        options = {name: value for name, value in options.items() if name not in NOT_AGAIN} | self.tables
        options |= {"not_missing": "all", "labels": options["labels"] or "none"}  # the first run settled any doubt
        paths = input_paths(stored.summary)
        paths = [] if lacks_secret(paths) and self.data is not None else paths
        as_before = parse_options(options, (part,))
        files = paths + files_in(as_before.recorded())
        if cut := [file for file in files if lacks_secret(file)]:
            raise InputLost(f"That needs {cut[0]}, whose secrets {stored.path} does not keep. Compute it again.")
        if (lost := [file for file in files if not as_path(file).exists()]) or (not paths and self.data is None):
            what = lost[0] if lost else "the data, which were not a file"
            raise InputLost(f"That needs the input of {stored.path}, and {what} cannot be found. Compute it again.")
        data, temporary = paths or self.data, _TemporaryOut(None)
        check_unchanged(stored, data, temporary.path, as_before)
        if part == "band":
            options["max_output"] = free_disk(Path(tempfile.gettempdir())) // 2
        return _stored(data, None, (part,), parse_options(options | changes, (part,)))

    def raised(self, stored: Stored, out: Folder | None, options: dict[str, Any]) -> Stored:
        return _stored(stored, out, ("graph",), parse_options(options, ("graph",)))


def _stored(
    data: Any, out: Folder | None, parts: tuple[str, ...], options: Options, updated: Stored | None = None
) -> Stored:
    reported = out and not (options.no_report or options.dry_run)
    with ThreadPoolExecutor(1) as pool:
        if reported:  # afterwards it would keep every other core waiting
            pool.submit(import_module, "matplotlib.figure")
        stored = _published(data, out, parts, options, updated)
    if reported and not (stored.path / REPORT).exists():
        release_freed()
        try:
            Result(stored).report()
        except Exception as error:  # the result is whole without it
            log.warning(f"The report was not written: {error}. streamcov report tries again.")
    return stored


def _published(
    data: Any, out: Folder | None, parts: tuple[str, ...], options: Options, updated: Stored | None
) -> Stored:
    temporary = None if out else _TemporaryOut(options.scratch)
    path = temporary.path if temporary else as_path(out)
    if isinstance(data, Stored):
        defaults = Options().recorded()
        others = [name for name, value in options.recorded().items() if value != defaults[name] and name not in RAISING]
        if "band" in parts or others:
            what = "the band" if "band" in parts else flag_of(others[0])
            raise InputError(f"{data.path} is a result, and {what} needs the data. Give the data as INPUT.")
        return Stored(path, carry_out_raise(data, path, options), data.calls, temporary)
    if options.dry_run:
        return Stored(path, plan_only(data, parts, path, options), _Calls())
    tables = {name: getattr(options, name) for name in TABLES if getattr(options, name) is not None}
    summary = carry_out(data, parts, path, options, not temporary, updated)
    return Stored(path, summary, _Calls(data, tables), temporary)


def compute(data: Any, out: Folder | None, parts: tuple[str, ...], given: dict[str, Any]) -> Any:
    """A Result with these parts, or under `dry_run` the plan as a dict."""
    options = parse_options(given, parts)
    (one,) = data if isinstance(data, list | tuple) and len(data) == 1 else [data]
    if isinstance(one, str | os.PathLike) and summary_in(as_path(one)):
        one = open_result(one)
    stored = _stored(one._stored if isinstance(one, Result | Graph) else data, out, parts, options)
    return stored.summary if options.dry_run else Result(stored)


def run(data: Any, out: Folder | None = None, **options: Any) -> Any:
    """The band and the graph of `data`, as a Result.

    Parameters
    ----------
    data
        A path, a pattern or a list of paths; or a DataFrame, or an xarray, NumPy, Dask or Zarr object.
    out
        The folder for the result. By default a temporary one, removed with the result.
    **options
        Those of ``streamcov run``, with underscores. With ``dry_run=True`` the plan is returned as a dict.
    """
    return compute(data, out, ("band", "graph"), options)


def banded_covariance(data: Any, out: Folder | None = None, **options: Any) -> Any:
    """The banded or tapered covariance whose bandwidth minimises SURE_c, as a Band. See `run`."""
    result = compute(data, out, ("band",), options)
    return result.band if isinstance(result, Result) else result


def correlation_graph(data: Any, out: Folder | None = None, **options: Any) -> Any:
    """Every pair of variables whose |r| reaches the threshold, as a Graph. See `run`.

    `data` may also be a graph, or its folder, whose threshold is then raised without a new sweep.
    """
    result = compute(data, out, ("graph",), options)
    return result.graph if isinstance(result, Result) else result


def update(out: Folder, data: Any = None, **options: Any) -> Result:
    """Take in the rows that were appended to the input since the result in `out` was computed.

    The result is that of a fresh run with the recorded options. `data` is by default the recorded path or pattern.
    `options` may say how to run, and give again any DataFrame or splits that the first run was given.
    """
    if not as_path(out).exists():
        open_result(out)  # says so
    with claim(as_path(out), options.get("scratch")):  # completes a publication that was cut short
        earlier = open_result(out)._stored
    recorded, parts = recorded_options(earlier.summary), parts_of(earlier.summary)
    objects = [name for name in (*TABLES, "splits") if recorded.get(name) in ("a DataFrame", "given")]
    cut = [name for name in (*TABLES, "select") if lacks_secret(recorded[name])]
    options = {name: value for name, value in options.items() if value is not None}
    if wrong := [name for name in options if name not in (*UPDATING, *objects, *cut)]:
        raise InputError(f"An update keeps the options of its result, so it takes no {wrong[0]}. Compute it again.")
    if missing := [name for name in objects if options.get(name) is None]:
        raise InputError(f"The result's {missing[0]} were given in Python. Give them to update() again.")
    data = earlier.summary["input"].get("patterns") if data is None else data
    if data is None:
        raise InputError(f"The result in {earlier.path} was not computed from a file. Give the data with the new rows.")
    for name, value in {"INPUT": data, **{flag_of(name): options.get(name, recorded[name]) for name in cut}}.items():
        if isinstance(value, str | list | tuple) and lacks_secret(value):
            raise InputError(f"A result keeps no secrets of a URL: it has {value}. Give the whole URL again as {name}.")
    kept = {name: value for name, value in recorded.items() if name not in RUNNING or name == "max_output"}
    more_data = parse_options({"not_missing": options.get("not_missing")}, ()).not_missing
    given = kept | options | {"not_missing": [*kept["not_missing"], *more_data]}
    return Result(_stored(data, out, parts, parse_options(given, parts), earlier))


def open_result(out: Folder) -> Result:
    """The result that a run left in `out`."""
    path = as_path(out)
    return Result(Stored(path, read_summary(path), _Calls()))
