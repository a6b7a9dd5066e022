"""A finished OUT, as the result objects see it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import xarray as xr

from streamcov.errors import InputError
from streamcov.results.folder import read_summary
from streamcov.results.store import read_group
from streamcov.runtime.resources import memory_limit, size_text


@dataclass(frozen=True, eq=False, repr=False)
class Stored:
    path: Path
    summary: dict[str, Any]
    owner: Any = None  # keeps a temporary folder alive for as long as any object reads from it

    @property
    def folder(self) -> Path:
        if read_summary(self.path)["run_id"] != self.summary["run_id"]:
            raise InputError(f"A later run has replaced the result in {self.path}. Open it again.")
        return self.path

    @cached_property
    def variables(self) -> xr.Dataset:
        return read_group(self.folder, "variables")


def check_fits(n_bytes: int, what: str, instead: str) -> None:
    if n_bytes > memory_limit():
        raise InputError(
            f"{what} would need about {size_text(n_bytes)} of memory, and there is {size_text(memory_limit())}. "
            f"Use {instead}."
        )
