"""What every estimator is given, and what it gives back."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import xarray as xr

from streamcov.options import Options
from streamcov.prepared.data import PreparedData
from streamcov.results.folder import RESULT
from streamcov.results.stored import Stored
from streamcov.runtime.execute import Executor
from streamcov.runtime.overflow import Overflow
from streamcov.runtime.plan import Plan
from streamcov.runtime.resources import release_freed
from streamcov.sources.locations import Locations
from streamcov.sources.source import Source


@dataclass
class Run:
    """The options and the means of one run, and what it has to remark."""

    options: Options
    executor: Executor
    plan: Plan
    output_bytes: int  # that it may still write
    notes: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    overflow: Overflow = field(init=False)  # comes with staging

    def note(self, text: str, level: int = logging.WARNING) -> None:
        self.notes.append(text)
        logging.getLogger("streamcov").log(level, text)

    @contextmanager
    def timed(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if not self.plan.in_memory:
            release_freed()
        self.seconds[step] = round(time.perf_counter() - start, 3)


@dataclass(frozen=True, slots=True)
class Target:
    """Where a run builds its result, and what that will replace."""

    work: Path  # lasts until the result is published, through any rerun
    updated: Stored | None = None  # the result that an update replaces
    appended: bool = False  # whether that one's rows are the first of these

    @property
    def result(self) -> Path:
        return self.work / RESULT

    @property
    def earlier(self) -> Stored | None:
        """A result to build on."""
        return self.updated if self.appended else None


@dataclass(frozen=True, slots=True)
class Findings:
    """What an estimator has found, beyond the edges or entries that it wrote itself."""

    summary: dict[str, Any]  # its fields of the run's summary
    curves: xr.Dataset
    per_variable: dict[str, Any] = field(default_factory=dict)
    why_afresh: str | None = None  # why an update cannot build on the earlier result
    changes: dict[str, int] = field(default_factory=dict)  # since the result that is updated


class Forecast(NamedTuple):
    """An estimator's share of a dry run."""

    facts: dict[str, Any]
    cost: float  # in float64 multiply-adds of a matrix product
    tasks: int = 0


class Estimator(Protocol):
    name: str  # of its options, of its field in the summary and of its group in results.zarr

    def staged_bytes(self, options: Options, itemsize: int) -> float:
        """What it stages for each prepared value, which has that size."""

    def forecast(self, source: Source, locations: Locations | None, run: Run) -> Forecast:
        """Without reading a value."""

    def compute(self, data: PreparedData, run: Run, target: Target) -> Findings: ...
