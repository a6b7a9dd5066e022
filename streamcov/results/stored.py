"""A finished OUT, as the result objects see it."""

import html
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from streamcov.errors import InputError, lacks_secret
from streamcov.results.folder import facts_in, read_facts, read_summary
from streamcov.results.labels import Labels
from streamcov.results.recorded import files_in, recorded_options
from streamcov.results.store import read_variables
from streamcov.runtime.resources import memory_limit, size_text
from streamcov.sources.files import file_set
from streamcov.storage import as_path, is_url, is_within
from streamcov.summary import Summary


class InputLost(InputError):
    """What was asked of a result needs its input, which is not at hand."""


class Reader(Protocol):
    """Gives a result what it does not hold. The first two read its input, and refuse one that has changed."""

    def correlations(
        self, stored: "Stored", positions: NDArray[np.intp], select: tuple[str, ...]
    ) -> NDArray[np.float64]:
        """Every r among the usable variables within `select`, which are at `positions`; NaN with too little overlap."""

    def band(self, stored: "Stored", **changes: Any) -> "Stored":
        """A temporary result with the band's estimate, under the same options but for these."""

    def raised(self, stored: "Stored", out: Any, **options: Any) -> "Stored":
        """A result with those of the stored edges that reach a higher threshold."""


@dataclass(frozen=True, eq=False, repr=False)
class Stored:
    path: Path
    facts: Summary
    reader: Reader
    owner: Any = None  # keeps a temporary folder alive for as long as any object reads from it

    @cached_property
    def summary(self) -> dict[str, Any]:
        """All that the file holds, for users."""
        return read_summary(self.folder)

    @property
    def folder(self) -> Path:
        if read_facts(self.path).run_id != self.facts.run_id:
            raise InputError(f"A later run has replaced the result in {self.path}. Open it again.")
        return self.path

    @cached_property
    def variables(self) -> xr.Dataset:
        return read_variables(self.folder, self.facts)

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.variables["status"])

    def check_target(self, path: Path) -> None:
        """Refuse to write a file over an input, or into a result."""
        for name in self.facts.input.paths + files_in(recorded_options(self.facts)):
            if lacks_secret(name) or is_url(name) != is_url(path):
                continue
            if any(is_within(path, file) for file in file_set(as_path(name))):
                raise InputError(f"{path} is a part of the input, which is never written over. Give another name.")
        if is_within(path, self.path) or facts_in(path.parent):
            raise InputError(f"{path} is inside a result, which holds only its own files. Give a name outside it.")

    def moments(self, positions: NDArray[np.intp]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The means and the standard deviations."""
        mean, variance = (self.variables[name].values.ravel()[positions] for name in ("mean", "variance"))
        return mean, np.sqrt(variance)


class View:
    """What Result, Band and Graph have in common."""

    def __init__(self, stored: Stored) -> None:
        self._stored = stored

    @property
    def variables(self) -> xr.Dataset:
        """The values of each variable, on the input's dimensions and coordinates.

        Returns
        -------
        xarray.Dataset
            `mean`, `variance`, `count` and `status`, and with a graph `degree` and others. Each has a `long_name`,
            and `units` where they are known.
        """
        return self._stored.variables

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def check_fits(n_bytes: int, what: str, instead: str) -> None:
    if n_bytes > memory_limit():
        raise InputError(
            f"{what} would need about {size_text(n_bytes)} of memory, and there is {size_text(memory_limit())}. "
            f"Use {instead}."
        )
