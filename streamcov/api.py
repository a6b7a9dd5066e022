"""The Python calls. Their options are those of the command line: see `options.Options`."""

from typing import Any

from streamcov.pipeline import entry
from streamcov.pipeline.entry import compute
from streamcov.pipeline.launch import Folder
from streamcov.results.result import Result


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
    return entry.update(out, data, options)


def open_result(out: Folder) -> Result:
    """The result that a run left in `out`."""
    return entry.open_result(out)
