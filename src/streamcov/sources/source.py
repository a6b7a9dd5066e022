"""The one view of an input that the rest of the program has."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from streamcov.errors import InputError


@dataclass(frozen=True, slots=True)
class Contents:
    """What a format finds in a path or an object, without reading data."""

    groups: dict[str, xr.Dataset]  # by path, with "" for the root; values may still be CF-encoded
    remarks: Callable[[str], list[str]] = lambda name: []  # what users should know of the array with this path


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """Observations of variables, each numbered in C order over its own dimensions. NaN means missing."""

    array: xr.DataArray  # decoded but not loaded, with its dimensions in the stored order
    chunks: tuple[int, ...]  # the shape of the cheapest read
    observation_dims: tuple[str, ...]
    ordered: bool  # whether the order of the observations may mean something
    path: str | None
    var: str | None
    notes: tuple[str, ...]

    @property
    def title(self) -> str:
        return self.path or "the data"

    @property
    def variable_dims(self) -> tuple[str, ...]:
        return tuple(str(dim) for dim in self.array.dims if dim not in self.observation_dims)

    def axes(self, dims: tuple[str, ...]) -> tuple[int, ...]:
        return self.array.get_axis_num(dims)

    def shape(self, dims: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(self.array.sizes[dim] for dim in dims)

    @property
    def n(self) -> int:
        return math.prod(self.shape(self.observation_dims))

    @property
    def p(self) -> int:
        return math.prod(self.shape(self.variable_dims))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The smaller float type that holds the values."""
        return np.dtype("f4" if np.can_cast(self.array.dtype, "f4") else "f8")

    def part(self, observations: tuple[slice, ...], variables: tuple[slice, ...]) -> Any:
        """A box of the data for `read_part`: a Dask array, or a lazy variable that pickles small."""
        box = dict(zip(self.observation_dims + self.variable_dims, observations + variables, strict=True))
        part = self.array.variable.isel(box)
        return part.data if part.chunks else part

    def labels(self) -> dict[str, xr.Variable]:
        """The coordinates that describe the variables."""
        array = self.array.reset_index([dim for dim in self.array.dims if self._is_stacked(str(dim))])
        dims = set(self.variable_dims)
        return {str(name): c.variable for name, c in array.coords.items() if c.dims and set(c.dims) <= dims}

    def _is_stacked(self, dim: str) -> bool:
        return dim in self.array.indexes and self.array.indexes[dim].nlevels > 1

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
            "var": self.var,
            "dtype": str(self.array.dtype),
            "observation_dims": {dim: self.array.sizes[dim] for dim in self.observation_dims},
            "variable_dims": {dim: self.array.sizes[dim] for dim in self.variable_dims},
        }


def read_part(part: Any, title: str) -> NDArray[Any]:
    """The values of a `Source.part`."""
    try:
        return np.asarray(part)
    except MemoryError:
        raise
    except Exception as error:  # every codec and library has its own
        raise InputError(
            f"Cannot read {title}: {error}. Check that it is whole, and that every worker can reach it."
        ) from error
