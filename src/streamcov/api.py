"""The Python calls. Their options are those of the command line: see `options.Options`."""

import os
import shutil
import tempfile
import weakref
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streamcov.errors import InputError
from streamcov.job import carry_out, carry_out_raise
from streamcov.options import TABLES, Options, declarations, flag_of, parse_options
from streamcov.results.folder import SUMMARY, read_summary
from streamcov.results.objects import Band, Graph, Result
from streamcov.results.stored import Stored

Folder = str | os.PathLike[str]
RAISING = ("threshold", "memory", "threads", "scheduler", "overwrite", "quiet")  # the options that a result takes


class _TemporaryOut:
    """A private folder that lasts as long as this object."""

    def __init__(self, parent: str | None) -> None:
        if parent:
            Path(parent).mkdir(parents=True, exist_ok=True)
        self.path = Path(tempfile.mkdtemp(prefix="streamcov-", dir=parent)).absolute()
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def compute(data: Any, out: Folder | None, parts: tuple[str, ...], given: dict[str, Any]) -> Any:
    """A Result with these parts, or under `dry_run` the plan as a dict."""
    options = parse_options(given, parts)
    temporary = None if out else _TemporaryOut(options.scratch)
    path = temporary.path if temporary else Path(out or "").expanduser().absolute()
    if stored := _stored_in(data):
        if parts != ("graph",) or (others := [name for name in _differing(options) if name not in RAISING]):
            what = "the band" if "band" in parts else flag_of(others[0])
            raise InputError(f"{stored.path} is a result, and {what} needs the data. Give the data as INPUT.")
        return _result(Stored(path, carry_out_raise(stored, path, options), temporary))
    summary = carry_out(data, parts, path, options)
    if options.dry_run:
        return summary
    tables = {name: getattr(options, name) for name in TABLES if getattr(options, name) is not None}
    return _result(Stored(path, summary, temporary), data, tables)


def _differing(options: Options) -> list[str]:
    defaults = Options().recorded()
    return [name for name, value in options.recorded().items() if value != defaults[name]]


def _stored_in(data: Any) -> Stored | None:
    """The result that `data` is or names, if any."""
    (one,) = data if isinstance(data, list | tuple) and len(data) == 1 else [data]
    if isinstance(one, str | os.PathLike) and (Path(one).expanduser() / SUMMARY).is_file():
        return open_result(one)._stored
    return one._stored if isinstance(one, Result | Graph) else None


def _result(stored: Stored, data: Any = None, tables: dict[str, Any] | None = None) -> Result:
    return Result(stored, partial(_recompute_band, data, tables or {}), correlation_graph)


def _recompute_band(data: Any, tables: dict[str, Any], stored: Stored) -> Band:
    """The band of a result whose estimate was not stored."""
    summary = stored.summary
    data = summary["input"]["path"] or data
    if data is None:
        raise InputError("The estimate was not stored, and the input was not a file. Compute the band again.")
    options = {name: value for name, value in summary["options"].items() if name in declarations(("band",))}
    options |= dict.fromkeys(("all_tau", "no_estimate", "scheduler", "max_output"))
    options |= {"tau": summary["band"]["tau"], "effective_n": "iid"}
    band = banded_covariance(data, **options | tables)
    for name in ("mean", "variance"):
        then, now = stored.variables[name], band.variables[name]
        spread = np.sqrt(stored.variables["variance"]) if name == "mean" else 0
        if then.shape != now.shape or (abs(then - now) > 1e-12 * (abs(then) + spread)).any():
            raise InputError(f"The input has changed since {stored.path} was computed. Compute the band again.")
    if not band.summary["estimate_stored"]:
        raise InputError(
            "The temporary folder has no room for the estimate. Compute the band with out= and max_output=."
        )
    return band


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
    return _result(Stored(path, read_summary(path)))
