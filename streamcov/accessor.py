"""The Python calls as methods of xarray objects: ``sst.streamcov.correlation_graph(dim="time")``."""

from os import PathLike
from types import ModuleType
from typing import Any

import streamcov
from streamcov.options import declarations
from streamcov.options.signatures import with_options


class Accessor:
    """What ``.streamcov`` of a DataArray or a Dataset gives, once streamcov is imported."""

    def __init__(self, data: Any) -> None:
        self._data = data

    @with_options(declarations(("band", "graph")))
    def run(self, out: str | PathLike[str] | None = None, **options: Any) -> "streamcov.Result | dict[str, Any]":
        """Compute the banded covariance and the correlation graph. See `streamcov.run`.

        Parameters
        ----------
        out : str or path, optional
            The folder for the result. By default it is a temporary one.
        **options
            Those of `streamcov.run`.

        Returns
        -------
        Result or dict
            With ``dry_run=True``, the plan as a dict.

        Examples
        --------
        >>> import streamcov, xarray
        >>> data = xarray.open_zarr(streamcov.simulate("li-zou-3", n=500, p=200, out="x.zarr"), consolidated=False)
        >>> data.streamcov.run(dim="obs").band.tau
        5
        """
        return streamcov.run(self._data, out, **options)

    @with_options(declarations(("band",)))
    def banded_covariance(
        self, out: str | PathLike[str] | None = None, **options: Any
    ) -> "streamcov.Band | dict[str, Any]":
        """Estimate the covariances of nearby variables. See `streamcov.banded_covariance`.

        Parameters
        ----------
        out : str or path, optional
            The folder for the result. By default it is a temporary one.
        **options
            Those of `streamcov.banded_covariance`.

        Returns
        -------
        Band or dict
            With ``dry_run=True``, the plan as a dict.

        Examples
        --------
        >>> import streamcov, xarray
        >>> data = xarray.open_zarr(streamcov.simulate("li-zou-3", n=500, p=200, out="x.zarr"), consolidated=False)
        >>> data["x"].streamcov.banded_covariance(dim="obs").tau
        5
        """
        return streamcov.banded_covariance(self._data, out, **options)

    @with_options(declarations(("graph",)))
    def correlation_graph(
        self, out: str | PathLike[str] | None = None, **options: Any
    ) -> "streamcov.Graph | dict[str, Any]":
        """Find every pair whose absolute correlation reaches a threshold. See `streamcov.correlation_graph`.

        Parameters
        ----------
        out : str or path, optional
            The folder for the result. By default it is a temporary one.
        **options
            Those of `streamcov.correlation_graph`.

        Returns
        -------
        Graph or dict
            With ``dry_run=True``, the plan as a dict.

        Examples
        --------
        >>> import streamcov, xarray
        >>> data = xarray.open_zarr(streamcov.simulate("li-zou-3", n=500, p=200, out="x.zarr"), consolidated=False)
        >>> data["x"].streamcov.correlation_graph(dim="obs", threshold=0.25).degree.dims
        ('variable',)
        """
        return streamcov.correlation_graph(self._data, out, **options)


def register(xarray: ModuleType) -> None:
    xarray.register_dataarray_accessor("streamcov")(Accessor)
    xarray.register_dataset_accessor("streamcov")(Accessor)
