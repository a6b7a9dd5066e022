"""A finished run."""

import os
from typing import Any

import xarray as xr

from streamcov.results.band import Band
from streamcov.results.describe import describe_result
from streamcov.results.graph import Graph
from streamcov.results.stored import Stored


class Result:
    """`band` or `graph` is None if the run did not compute it."""

    def __init__(self, stored: Stored) -> None:
        self._stored = stored
        self.path, self.summary = stored.path, stored.summary
        self.band = Band(stored) if "band" in self.summary else None
        self.graph = Graph(stored) if "graph" in self.summary else None

    @property
    def variables(self) -> xr.Dataset:
        """Mean, variance, count, status and degree, on the input's dimensions and coordinates."""
        return self._stored.variables

    def export(
        self, path: str | os.PathLike[str], what: str | None = None, select: Any = (), overwrite: bool = False
    ) -> None:
        """As ``streamcov export``: the extension chooses the format."""
        from streamcov.results.export import export

        export(self._stored, path, what, select, overwrite)

    def __repr__(self) -> str:
        return describe_result(self.summary)
