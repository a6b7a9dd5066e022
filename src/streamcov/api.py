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
from streamcov.job import carry_out
from streamcov.options import declarations, parse_options
from streamcov.results.folder import read_summary
from streamcov.results.objects import Band, Result, Stored

Folder = str | os.PathLike[str]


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
    summary = carry_out(data, parts, path, options)
    if options.dry_run:
        return summary
    return Result(Stored(path, summary, temporary), partial(_recompute_band, data, options.covariates))


def _recompute_band(data: Any, covariates: Any, stored: Stored) -> Band:
    """The band of a result whose estimate was not stored."""
    summary = stored.summary
    data = summary["input"]["path"] or data
    if data is None:
        raise InputError("The estimate was not stored, and the input was not a file. Compute the band again.")
    options = {name: value for name, value in summary["options"].items() if name in declarations(("band",))}
    options |= dict.fromkeys(("all_tau", "no_estimate", "scheduler", "max_output"))
    options |= {"tau": summary["band"]["tau"], "effective_n": "iid"}
    band = banded_covariance(data, **options | ({} if covariates is None else {"covariates": covariates}))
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
    """Every pair of variables whose |r| reaches the threshold, as a Graph. See `run`."""
    result = compute(data, out, ("graph",), options)
    return result.graph if isinstance(result, Result) else result


def open_result(out: Folder) -> Result:
    """The result that a run left in `out`."""
    path = Path(out).expanduser().absolute()
    return Result(Stored(path, read_summary(path)), partial(_recompute_band, None, None))
