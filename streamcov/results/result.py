"""A finished run."""

import os
from pathlib import Path
from typing import Any

import xarray as xr

from streamcov.errors import InputError
from streamcov.results import owned
from streamcov.results.band import Band
from streamcov.results.describe import as_html, describe_result
from streamcov.results.folder import REPORT, WORK
from streamcov.results.graph import Graph
from streamcov.results.report.plots import Plots
from streamcov.results.stored import Stored
from streamcov.storage import as_path, replacing


class Result(Plots):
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

    def report(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the report, by default as report.html in the result's folder, and give its path."""
        from streamcov.results.report.page import render  # Matplotlib is slow to import

        usual = self._stored.folder / REPORT
        if (target := as_path(path) if path else usual) != usual:
            self._stored.check_target(target)
        elif REPORT in owned.sort_out(self.path, WORK)[1]:
            raise InputError(f"{usual} was not written by streamcov, and is never overwritten. Move it away.")
        else:
            owned.add(self.path, REPORT)
        with replacing(target) as temporary:
            temporary.write_text(render(self), "utf-8", "replace")
        return target

    def __repr__(self) -> str:
        return describe_result(self.summary)

    def _repr_html_(self) -> str:
        return as_html(repr(self))
