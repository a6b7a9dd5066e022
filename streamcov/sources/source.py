"""The one view of an input that the rest of the program has."""

import csv
import errno
import importlib
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from streamcov.errors import InputError, cause
from streamcov.options import Options
from streamcov.sources.lazy import Box
from streamcov.sources.mosaic import LazyBox, Mosaic
from streamcov.storage import is_url

SAMPLE, CONTIG, POSITION = "sample_id", "contig", "position"  # coordinates that mean the same in every format
FAMILY, UTC_OFFSET = "family_id", "utc_offset"  # PLINK's FID, and how far the local clock is ahead of the times
TIME_NAMES = {"time", "times", "t", "valid_time", "date", "datetime", "timestamp"}
PLINK_CONTIGS = {"23": "x", "24": "y", "25": "xy", "26": "mt", "m": "mt"}


@dataclass(frozen=True, slots=True)
class Request:
    """What a format needs to know."""

    options: Options
    scratch: Callable[[], Path]  # a new folder that workers can reach, for input that cannot be read by boxes
    memory: int = 2**62  # the bytes for data
    beside: bool = False  # whether it is a table that describes the input, which may have no column of numbers


def extra(module: str, path: Path | str) -> Any:
    """A library that only some formats need."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"Reading {path} needs {error.name or module}, which is not installed. Install streamcov with its "
            "genetics extra: pip install '.[genetics]' in its folder."
        ) from error


@contextmanager
def opening(path: Path | str) -> Iterator[None]:
    """Turns whatever a library raises for a damaged file into a message."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"The labels of {path} do not fit in memory: {error}. Store a subset.") from error
    except Exception as error:
        if not (
            is_url(path) or isinstance(error, (OSError, ValueError, TypeError, KeyError, csv.Error, zipfile.BadZipFile))
        ):
            raise
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):  # our scratch, not the input
            raise
        raise InputError(f"Cannot open {path}: {error}. Check that it is whole and readable.") from cause(error, path)


def holds_times(variable: xr.Variable | xr.DataArray) -> bool:
    if variable.dtype.kind != "O" or not variable.size:
        return variable.dtype.kind == "M"
    return hasattr(variable.values.flat[0], "calendar")


def plain_contig(name: Any) -> str:
    """One spelling for 23, X and chrX."""
    name = str(name).lower().removeprefix("chr")
    return PLINK_CONTIGS.get(name, name)


@dataclass(frozen=True, slots=True)
class Ploidy:
    """The number of alleles in each call, as `Source.values` lies. It is 2 in all but the `irregular` variants."""

    values: Mosaic
    irregular: NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class Source:
    """Observations of variables, each numbered in C order over its own dimensions.

    A missing value is NaN, or MISSING_CALL among int8 genotypes.
    """

    values: Mosaic
    frame: xr.Dataset  # the coordinates of what is selected
    observation_dims: tuple[str, ...]
    ordered: bool | None = None  # whether the observations are a series, where the format says
    genotypes: bool = False
    ploidy: Ploidy | None = None  # of genotypes, if --maf needs it
    unplaced: str | None = None  # the contig of the variables that lie nowhere
    meaning: dict[str, str] = field(default_factory=dict)  # what files must agree in to be joined
    other_labels: tuple[str, ...] = ()  # that the format has, and reads only if an option names them
    resampled: bool = False  # whether the format has already applied --resample
    selection: dict[str, NDArray[np.intp]] = field(default_factory=dict)  # ascending positions in `values`
    outside: xr.Variable | None = None  # cells that are selected only to keep a grid rectangular
    path: str | list[str] | None = None
    var: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)  # how the format was read
    notes: tuple[str, ...] = ()
    has_dates: bool = False  # whether a table has a column of dates, readable or not
    time_problem: str = "there are none"  # why there are no times, if there are none

    @property
    def title(self) -> str:
        if isinstance(self.path, list):
            return f"{self.path[0]} and {len(self.path) - 1:,} more"
        return self.path or "the data"

    @property
    def variable_dims(self) -> tuple[str, ...]:
        return tuple(dim for dim in self.values.dims if dim not in self.observation_dims)

    @property
    def sizes(self) -> dict[str, int]:
        return self.values.sizes | {dim: len(positions) for dim, positions in self.selection.items()}

    def shape(self, dims: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(self.sizes[dim] for dim in dims)

    @property
    def n(self) -> int:
        return math.prod(self.shape(self.observation_dims))

    @property
    def p(self) -> int:
        return math.prod(self.shape(self.variable_dims))

    @property
    def dtype(self) -> np.dtype[Any]:
        """As staged: int8 for genotype calls, else the smaller float type that holds the values."""
        if self.genotypes and self.values.dtype == np.int8:
            return self.values.dtype
        return np.dtype("f4" if np.can_cast(self.values.dtype, "f4") else "f8")

    def _positions(self, dim: str, side: slice) -> NDArray[np.intp]:
        return self.selection[dim][side] if dim in self.selection else np.arange(side.start, side.stop)

    def take(self, dim: str, kept: NDArray[np.bool_]) -> "Source":
        """A subset along one dimension."""
        if kept.all():
            return self
        index = {dim: np.flatnonzero(kept)}
        return replace(
            self,
            selection=self.selection | {dim: self._positions(dim, slice(0, len(kept)))[kept]},
            frame=self.frame.isel(index, missing_dims="ignore"),
            outside=None if self.outside is None else self.outside.isel(index, missing_dims="ignore"),
        )

    def box(self, observations: Box, variables: Box) -> LazyBox:
        sides = dict(zip(self.observation_dims + self.variable_dims, observations + variables, strict=True))
        return self.values.box([self._positions(dim, sides[dim]) for dim in self.values.dims])

    def coordinates(self, dims: tuple[str, ...]) -> dict[str, xr.Variable]:
        return {str(name): c for name, c in self.frame.variables.items() if c.dims and set(c.dims) <= set(dims)}

    def labels(self) -> dict[str, xr.Variable]:
        """The coordinates that describe the variables."""
        return self.coordinates(self.variable_dims)

    def flat(self, coordinate: xr.Variable, dims: tuple[str, ...]) -> NDArray[Any]:
        """A value for each observation or each variable."""
        return coordinate.set_dims({dim: self.sizes[dim] for dim in dims}).values.ravel()

    @property
    def time(self) -> xr.Variable | None:
        """The coordinate with the observations' times."""
        found = {name: c for name, c in self.coordinates(self.observation_dims).items() if holds_times(c)}
        best = min(
            found, key=lambda name: (name not in self.observation_dims, name.lower() not in TIME_NAMES), default=""
        )
        return found.get(best)

    def times(self, needed_by: str, local: bool = False) -> pd.Index:
        """Each observation's time, on the input's own calendar. Those with a zone are in UTC, unless `local`."""
        if self.time is None:
            raise InputError(
                f"{needed_by} needs the times of the observations in {self.title}, but {self.time_problem}."
            )
        times = xr.IndexVariable("time", self.flat(self.time, self.observation_dims)).to_index()
        if times.hasnans:
            raise InputError(
                f"{needed_by} needs times, but observation {times.isna().argmax() + 1} has none. Give it one."
            )
        return self.on_local_clock(times) if local else times

    def on_local_clock(self, times: pd.Index) -> pd.Index:
        """`times` are those of the observations."""
        if UTC_OFFSET not in self.frame.variables or not isinstance(times, pd.DatetimeIndex):
            return times
        return times + pd.TimedeltaIndex(self.flat(self.frame.variables[UTC_OFFSET], self.observation_dims))

    @property
    def contig_numbers(self) -> NDArray[np.intp]:
        """Of each variable. An unplaced one has a contig to itself, unless the file places none."""
        if CONTIG not in self.labels():
            return np.zeros(self.p, np.intp)
        codes, names = pd.factorize(self.flat(self.labels()[CONTIG], self.variable_dims), use_na_sentinel=False)
        plain = pd.Index(map(plain_contig, names))
        is_alone = (plain == self.unplaced)[codes] & (len(names) > 1)
        return np.where(is_alone, len(names) + np.arange(self.p), plain.factorize()[0][codes])

    @property
    def contig_edges(self) -> tuple[int, ...]:
        """Where each run of variables on one contig begins, and p."""
        return 0, *(np.flatnonzero(np.diff(self.contig_numbers)) + 1).tolist(), self.p

    def name_of(self, position: int) -> str:
        """A variable as a message names it."""
        index = dict(zip(self.variable_dims, np.unravel_index(position, self.shape(self.variable_dims)), strict=True))
        places = [f"{name}={c.isel(index, missing_dims='ignore').values}" for name, c in self.labels().items()]
        if not places and len(index) > 1:
            places = [f"{dim}={i}" for dim, i in index.items()]
        return f"variable {position}" + (f" ({', '.join(places[:4])})" if places else "")

    def identity(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "var": list(self.var),
            "dtype": str(self.values.dtype),
            "observation_dims": {dim: self.sizes[dim] for dim in self.observation_dims},
            "variable_dims": {dim: self.sizes[dim] for dim in self.variable_dims},
            **self.details,
        }


def frame_of(coordinates: Mapping[Any, Any]) -> xr.Dataset:
    """Without indexes, so labels may repeat and long ones cost nothing to hold."""
    return xr.Dataset(coords=xr.Coordinates(coordinates, indexes={}))
