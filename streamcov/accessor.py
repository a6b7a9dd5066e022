"""The Python calls as methods of xarray objects: ``sst.streamcov.correlation_graph(dim="time")``."""

from types import ModuleType
from typing import Any

import streamcov


class Accessor:
    def __init__(self, data: Any) -> None:
        self._data = data

    def run(self, out: Any = None, **options: Any) -> Any:
        """See `streamcov.run`."""
        return streamcov.run(self._data, out, **options)

    def banded_covariance(self, out: Any = None, **options: Any) -> Any:
        """See `streamcov.banded_covariance`."""
        return streamcov.banded_covariance(self._data, out, **options)

    def correlation_graph(self, out: Any = None, **options: Any) -> Any:
        """See `streamcov.correlation_graph`."""
        return streamcov.correlation_graph(self._data, out, **options)


def register(xarray: ModuleType) -> None:
    xarray.register_dataarray_accessor("streamcov")(Accessor)
    xarray.register_dataset_accessor("streamcov")(Accessor)
