"""From the named arrays of a file or an object to a Source: CF decoding, and the choice among them."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from streamcov.errors import InputError
from streamcov.options import Options
from streamcov.sources.choose import choose_array, choose_observations, is_ordered
from streamcov.sources.coordinates import NAMES, claim_to
from streamcov.sources.limits import checked_labels
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import Source, frame_of, holds_times

FIELD = "var"  # the dimension along which several --var stand


@dataclass(frozen=True, slots=True)
class Contents:
    """What a format finds in a path or an object, without reading data."""

    groups: dict[str, xr.Dataset]  # by path, with "" for the root; values may still be CF-encoded
    remarks: Callable[[str], list[str]] = lambda name: []  # what users should know of the array with this path


def contents_of(data: Any) -> Contents:
    """Of an xarray, NumPy or Dask object."""
    if isinstance(data, xr.Dataset):
        return Contents({"": data})
    if not hasattr(data, "shape") or not hasattr(data, "__array__"):
        raise InputError(
            f"Cannot read a {type(data).__name__}. Give a path, a DataFrame, or an xarray, NumPy, Dask or Zarr array."
        )
    if any(np.isnan(size) for size in data.shape):
        raise InputError("The Dask array's shape is unknown. Call its compute_chunk_sizes() first.")
    array = data if isinstance(data, xr.DataArray) else xr.DataArray(data).rename(None)
    named = array.name is not None and array.name not in array.coords
    return Contents({"": array.to_dataset(name=str(array.name) if named else "data")})


def _decode(dataset: xr.Dataset, options: Options) -> xr.Dataset:
    """Apply CF's masks and packing, lazily. Positions count as coordinates even where the file does not say so."""
    dataset = dataset.copy()
    for variable in dataset.data_vars.values():
        for name in {"scale_factor", "add_offset"} & set(variable.attrs):
            variable.attrs[name] = np.float64(np.squeeze(variable.attrs[name]))  # float32 would round the values
    dataset = xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)
    widest = max((array.ndim for array in dataset.data_vars.values()), default=0)
    return dataset.set_coords(
        name
        for name, array in dataset.data_vars.items()
        if name not in options.var and array.ndim < widest
        if name == options.distance or any(claim_to(axis, name, array.variable) for axis in NAMES)
    )


def _coordinate(variable: xr.Variable) -> xr.Variable:
    """Loaded, and with times decoded where their units allow."""
    variable = xr.Variable(variable.dims, variable.values, variable.attrs)
    if " since " in str(variable.attrs.get("units")):
        with suppress(ValueError, OverflowError):
            return xr.coders.CFDatetimeCoder().decode(variable).load()
    return variable


def _frame(array: xr.DataArray) -> xr.Dataset:
    stacked = [dim for dim in array.dims if dim in array.indexes and array.indexes[dim].nlevels > 1]
    return frame_of(
        {
            str(name): _coordinate(checked_labels(c.variable, name))
            for name, c in array.reset_index(stacked).coords.items()
        }
    )


def _checked(name: str, array: xr.DataArray, first: xr.DataArray, title: str) -> xr.DataArray:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name!r} in {title} holds {array.dtype} values. Give an array of real numbers.")
    if dict(array.sizes) != dict(first.sizes):
        raise InputError(
            f"In {title}, {name!r} has the dimensions {dict(array.sizes)}, but {first.name!r} has {dict(first.sizes)}. "
            "Give --var only variables on one grid."
        )
    array = array if array.dims == first.dims else array.transpose(*first.dims)
    return array.rename({dim: str(dim) for dim in array.dims if not isinstance(dim, str)})


def array_source(contents: Contents, options: Options, title: str, one_of_many: bool = False) -> Source:
    """A file that is `one_of_many` may hold one time step, with its time as a scalar."""
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        groups = {path: _decode(group, options) for path, group in contents.groups.items()}
        chosen = dict(choose_array(groups, var, title) for var in options.var or [None])
        arrays = [_checked(name, array, next(iter(chosen.values())), title) for name, array in chosen.items()]
        frame, mosaics = _frame(arrays[0]), [Mosaic.of(array.variable) for array in arrays]
    values, like = mosaics[0], arrays[0]
    if len(arrays) > 1:
        values = Mosaic.join(mosaics, FIELD)
        frame = frame_of({FIELD: (FIELD, np.array(list(chosen), object)), **frame.variables})
    times = {str(name): c for name, c in frame.variables.items() if holds_times(c)}
    observation_dims: tuple[str, ...]
    if one_of_many and times and not any(c.ndim for c in times.values()):
        dim = "time" if "time" in times else next(iter(times))
        values, observation_dims = Mosaic.join([values], dim), (dim,)
        frame = frame_of({**frame.variables, dim: times[dim].set_dims(dim)})
    else:
        observation_dims = choose_observations(like, options.dim, options.transpose)
    return Source(
        values=values,
        frame=frame,
        observation_dims=observation_dims,
        ordered=is_ordered(like, observation_dims),
        var=tuple(chosen),
        notes=tuple(note for name in chosen for note in contents.remarks(name)),
        time_problem="no coordinate of theirs holds dates with units that CF defines",
    )
