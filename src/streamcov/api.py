"""The Python calls. Their options are those of the command line: see `options.Options`."""

import os
import shutil
import tempfile
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streamcov.errors import InputError
from streamcov.job import carry_out, carry_out_raise
from streamcov.options import TABLES, Options, declarations, flag_of, parse_options
from streamcov.results.folder import SUMMARY, read_summary
from streamcov.results.graph import Graph
from streamcov.results.result import Result
from streamcov.results.stored import InputLost, Stored
from streamcov.runtime.resources import free_disk

Folder = str | os.PathLike[str]
NOT_AGAIN = ("all_tau", "no_estimate", "scheduler", "scratch", "max_output")
RAISING = ("threshold", "memory", "threads", "scheduler", "overwrite", "quiet")  # the options that a result takes


class _TemporaryOut:
    """A private folder that lasts as long as this object."""

    def __init__(self, parent: str | None) -> None:
        if parent:
            Path(parent).mkdir(parents=True, exist_ok=True)
        self.path = Path(tempfile.mkdtemp(prefix="streamcov-", dir=parent)).absolute()
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass(frozen=True, slots=True)
class _Calls:
    """Holds what a summary cannot: data and tables that were objects."""

    data: Any = None
    tables: dict[str, Any] = field(default_factory=dict)

    def again(self, stored: Stored, part: str, changes: dict[str, Any]) -> Stored:
        recorded, paths = stored.summary["options"], stored.summary["input"]["path"]
        options = {
            name: value for name, value in recorded.items() if name in declarations(("band",) * (part == "band"))
        }
        options = {name: value for name, value in options.items() if name not in NOT_AGAIN} | self.tables | changes
        files = [*([paths] if isinstance(paths, str) else paths or []), *(options[name] for name in TABLES)]
        lost = [file for file in files if isinstance(file, str) and not Path(file).exists()]
        if lost or (paths is None and self.data is None):
            what = lost[0] if lost else "the data, which were not a file"
            raise InputLost(f"That needs the input of {stored.path}, and {what} cannot be found. Compute it again.")
        if part == "band":
            options["max_output"] = free_disk(Path(tempfile.gettempdir())) // 2
        return _stored(paths or self.data, None, (part,), parse_options(options, (part,)))

    def raised(self, stored: Stored, out: Folder | None, options: dict[str, Any]) -> Stored:
        return _stored(stored, out, ("graph",), parse_options(options, ("graph",)))


def _stored(data: Any, out: Folder | None, parts: tuple[str, ...], options: Options) -> Stored:
    temporary = None if out else _TemporaryOut(options.scratch)
    path = temporary.path if temporary else Path(out or "").expanduser().absolute()
    if isinstance(data, Stored):
        defaults = Options().recorded()
        others = [name for name, value in options.recorded().items() if value != defaults[name] and name not in RAISING]
        if "band" in parts or others:
            what = "the band" if "band" in parts else flag_of(others[0])
            raise InputError(f"{data.path} is a result, and {what} needs the data. Give the data as INPUT.")
        return Stored(path, carry_out_raise(data, path, options), data.calls, temporary)
    tables = {name: getattr(options, name) for name in TABLES if getattr(options, name) is not None}
    return Stored(path, carry_out(data, parts, path, options), _Calls(data, tables), temporary)


def compute(data: Any, out: Folder | None, parts: tuple[str, ...], given: dict[str, Any]) -> Any:
    """A Result with these parts, or under `dry_run` the plan as a dict."""
    options = parse_options(given, parts)
    (one,) = data if isinstance(data, list | tuple) and len(data) == 1 else [data]
    if isinstance(one, str | os.PathLike) and (Path(one).expanduser() / SUMMARY).is_file():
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


def open_result(out: Folder) -> Result:
    """The result that a run left in `out`."""
    path = Path(out).expanduser().absolute()
    return Result(Stored(path, read_summary(path), _Calls()))
