"""The Python calls.

Their options are declared in `options.Options`. Type checkers read them from the overloads, and `with_options` shows
them at run time.
"""

from typing import Any, Literal, Unpack, cast, overload

from streamcov.options import UPDATE_KEYWORDS, declarations
from streamcov.options.keywords import BandOptions, GraphOptions, RunOptions, UpdateOptions
from streamcov.options.signatures import with_options
from streamcov.pipeline import entry
from streamcov.pipeline.destination import Folder
from streamcov.results.band import Band
from streamcov.results.graph import Graph
from streamcov.results.result import Result

Plan = dict[str, Any]


@overload
def run(
    data: Any, out: Folder | None = None, *, dry_run: Literal[False] = False, **options: Unpack[RunOptions]
) -> Result: ...
@overload
def run(data: Any, out: Folder | None = None, *, dry_run: Literal[True], **options: Unpack[RunOptions]) -> Plan: ...
@with_options(declarations(("band", "graph")))
def run(data: Any, out: Folder | None = None, **options: Any) -> Result | Plan:
    """Compute the banded covariance and the correlation graph, from one reading of the data.

    Parameters
    ----------
    data : path, list of paths, or array-like
        The observations (rows) of the variables (columns): a path, a URL, a pattern such as ``"sst.*.nc"`` or a list
        of those; or a DataFrame, or an xarray, NumPy, Dask, Zarr or AnnData object.
    out : str or path, optional
        The folder for the result. Without it the result lies in a temporary folder for as long as an object uses it,
        and has no report.
    **options
        Those of `banded_covariance` and of `correlation_graph`.

    Returns
    -------
    Result or dict
        The result, with its `band` and its `graph`. With ``dry_run=True``, the plan as a dict.

    Raises
    ------
    InputError
        For a wrong option or bad input. The message names the cause and the remedy.

    Examples
    --------
    >>> import streamcov
    >>> data = streamcov.simulate("li-zou-3", n=500, p=200, out="x.zarr")
    >>> result = streamcov.run(data, "out", threshold=0.25)
    >>> result.band.tau, result.graph.threshold
    (5, 0.25)
    >>> streamcov.run(data, dry_run=True)["p"]
    200
    """
    return entry.compute(data, out, ("band", "graph"), options)


@overload
def banded_covariance(
    data: Any, out: Folder | None = None, *, dry_run: Literal[False] = False, **options: Unpack[BandOptions]
) -> Band: ...
@overload
def banded_covariance(
    data: Any, out: Folder | None = None, *, dry_run: Literal[True], **options: Unpack[BandOptions]
) -> Plan: ...
@with_options(declarations(("band",)))
def banded_covariance(data: Any, out: Folder | None = None, **options: Any) -> Band | Plan:
    """Estimate the covariances of nearby variables, and set those of distant ones to zero.

    Pairs that are less than the bandwidth τ apart are kept. Unless `tau` is given, τ minimises SURE, which is Stein's
    unbiased estimate of the squared error.

    Parameters
    ----------
    data : path, list of paths, or array-like
        The observations (rows) of the variables (columns): a path, a URL, a pattern such as ``"sst.*.nc"`` or a list
        of those; or a DataFrame, or an xarray, NumPy, Dask, Zarr or AnnData object.
    out : str or path, optional
        The folder for the result. Without it the result lies in a temporary folder for as long as an object uses it,
        and has no report.
    **options
        Those of ``streamcov band``, with underscores.

    Returns
    -------
    Band or dict
        The bandwidth, and the estimate as a sparse matrix or an operator. With ``dry_run=True``, the plan as a dict.

    Raises
    ------
    InputError
        For a wrong option or bad input. The message names the cause and the remedy.

    Examples
    --------
    >>> import streamcov
    >>> data = streamcov.simulate("li-zou-3", n=500, p=200, out="x.zarr")
    >>> band = streamcov.banded_covariance(data, c="logn")
    >>> band.tau
    5
    >>> band.to_sparse().shape
    (200, 200)
    """
    result = entry.compute(data, out, ("band",), options)
    return cast(Band, result.band) if isinstance(result, Result) else result


@overload
def correlation_graph(
    data: Any, out: Folder | None = None, *, dry_run: Literal[False] = False, **options: Unpack[GraphOptions]
) -> Graph: ...
@overload
def correlation_graph(
    data: Any, out: Folder | None = None, *, dry_run: Literal[True], **options: Unpack[GraphOptions]
) -> Plan: ...
@with_options(declarations(("graph",)))
def correlation_graph(data: Any, out: Folder | None = None, **options: Any) -> Graph | Plan:
    """Find every pair of variables whose absolute correlation reaches a threshold.

    By default the threshold leaves at most a 5% chance that any pair of independent variables is an edge.

    Parameters
    ----------
    data : path, list of paths, or array-like
        The observations (rows) of the variables (columns): a path, a URL, a pattern such as ``"sst.*.nc"`` or a list
        of those; or a DataFrame, or an xarray, NumPy, Dask, Zarr or AnnData object.
        It may also be a graph, or its folder, whose threshold is then raised without reading the data again.
    out : str or path, optional
        The folder for the result. Without it the result lies in a temporary folder for as long as an object uses it,
        and has no report.
    **options
        Those of ``streamcov graph``, with underscores.

    Returns
    -------
    Graph or dict
        The edges, and each variable's degree. With ``dry_run=True``, the plan as a dict.

    Raises
    ------
    InputError
        For a wrong option or bad input. The message names the cause and the remedy.

    Examples
    --------
    >>> import streamcov
    >>> data = streamcov.simulate("li-zou-3", n=500, p=200, out="x.zarr")
    >>> graph = streamcov.correlation_graph(data, threshold=0.25)
    >>> edges = graph.edges
    >>> bool((edges["r"].abs() >= 0.25).all()), int((edges["j"] - edges["i"]).max())
    (True, 4)
    """
    result = entry.compute(data, out, ("graph",), options)
    return cast(Graph, result.graph) if isinstance(result, Result) else result


@with_options(UPDATE_KEYWORDS)
def update(out: Folder, data: Any = None, **options: Unpack[UpdateOptions]) -> Result:
    """Take in the rows that were appended to the input since a result was computed.

    The new result is that of a fresh run with the recorded options, so the options here mostly say how to run.
    `covariates`, `coordinates`, `select` and `splits` serve only to give again what a result cannot keep: DataFrames,
    held-out row numbers, and URLs with secrets.

    Parameters
    ----------
    out : str or path
        The folder of the result, which is replaced.
    data : path, list of paths, or array-like, optional
        All the observations, old and new. By default, the recorded path or pattern.
    **options
        Those of ``streamcov update``, with underscores.

    Returns
    -------
    Result
        The new result. Its ``summary["update"]`` says what changed.

    Examples
    --------
    >>> import numpy as np
    >>> import streamcov
    >>> x = np.random.default_rng(0).normal(size=(120, 30))
    >>> graph = streamcov.correlation_graph(x[:100], "out", threshold=0.3)
    >>> streamcov.update("out", x).summary["n"]
    120
    """
    return entry.update(out, data, dict(options))


def open_result(out: Folder) -> Result:
    """Open the result that a run left in a folder.

    Parameters
    ----------
    out : str or path
        The folder, or its URL.

    Returns
    -------
    Result
        Its values are read when they are asked for. `band` or `graph` is None if the run did not compute it.

    Examples
    --------
    >>> import streamcov
    >>> data = streamcov.simulate("li-zou-3", n=500, p=200, out="x.zarr")
    >>> band = streamcov.banded_covariance(data, "out")
    >>> streamcov.open_result("out").band.tau
    5
    """
    return entry.open_result(out)
