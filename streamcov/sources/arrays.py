"""From the named arrays of a file or an object to a Source: CF decoding, and the choice among them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from streamcov.errors import InputError
from streamcov.options import Options
from streamcov.sources.cf import masks
from streamcov.sources.cf.frame import coordinates_of, is_coordinate, standing
from streamcov.sources.cf.times import without_zones
from streamcov.sources.choose import choose_array, choose_observations, is_ordered
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import Source, frame_of, holds_times

FIELD = "var"  # the dimension along which several --var stand
VERSIONS = "expver"  # ERA5 has its final data under one of these, and the latest months under another


@dataclass(frozen=True, slots=True)
class Contents:
    """What a format finds in a path or an object, without reading data."""

    groups: dict[str, xr.Dataset]  # by path, with "" for the root; values may still be CF-encoded
    remarks: Callable[[str], list[str]] = lambda name: []  # what users should know of the array with this path
    is_stored: bool = True  # False for an object, which may have been computed from what its attributes describe
    unreadable: dict[str, str] = field(default_factory=dict)  # arrays that could not be opened, with the reasons


def contents_of(data: Any) -> Contents:
    """Of an xarray, NumPy or Dask object."""
    if isinstance(data, xr.Dataset):
        return Contents({"": data}, is_stored=False)
    if not hasattr(data, "shape") or not hasattr(data, "__array__"):
        raise InputError(
            f"Cannot read a {type(data).__name__}. Give a path, a DataFrame, an AnnData, or an xarray, NumPy, SciPy, "
            "Dask or Zarr array."
        )
    if any(np.isnan(size) for size in data.shape):
        raise InputError("The Dask array's shape is unknown. Call its compute_chunk_sizes() first.")
    array = data if isinstance(data, xr.DataArray) else xr.DataArray(data).rename(None)
    named = array.name is not None and array.name not in array.coords
    return Contents({"": array.to_dataset(name=str(array.name) if named else "data")}, is_stored=False)


def _decode(dataset: xr.Dataset, options: Options) -> xr.Dataset:
    """Apply CF's masks and packing, lazily."""
    dataset = without_zones(dataset).copy()
    for variable in dataset.variables.values():
        masks.mend_attributes(variable)
    dataset = xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)
    widest = max((array.ndim for array in dataset.data_vars.values()), default=0)
    return dataset.set_coords(
        name
        for name, array in dataset.data_vars.items()
        if name not in options.var and (array.ndim < widest or str(name).upper() in ("XLAT", "XLONG"))
        if name == options.distance or is_coordinate(name, array.variable)
    )


def _values(array: xr.DataArray, is_stored: bool, options: Options) -> tuple[xr.Variable, tuple[Any, Any] | None]:
    """And the valid range, if that applies. Arithmetic keeps an array's attributes, but not its encoding."""
    variable = array.variable
    if ends := masks.valid_range(variable) if is_stored or "source" in variable.encoding else None:
        variable = masks.within(variable, *ends)
    if VERSIONS in variable.dims and not any(VERSIONS in text for text in options.dim + options.select):
        variable = masks.merged(variable, VERSIONS)
    return variable, ends


def _meaning(arrays: dict[str, xr.DataArray]) -> dict[str, str]:
    return {
        f"{about} of {name}": str(array.attrs[key])
        for name, array in arrays.items()
        for key, about in (("units", "units"), ("standard_name", "standard name"))
        if key in array.attrs
    }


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
    for name, reason in contents.unreadable.items():
        if name in options.var or not contents.groups:
            raise InputError(f"Cannot open {name!r} in {title}: {reason}.")
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        groups = {path: _decode(group, options) for path, group in contents.groups.items()}
        chosen = dict(choose_array(groups, var, title) for var in options.var or [None])
        arrays = [_checked(name, array, next(iter(chosen.values())), title) for name, array in chosen.items()]
        is_stored = contents.is_stored or any(
            {*masks.MARKS, *masks.PACKING} & set(variable.attrs) for variable in contents.groups[""].variables.values()
        )
        variables, ranges = zip(*(_values(array, is_stored, options) for array in arrays), strict=True)
        found = coordinates_of(arrays[0], groups, next(iter(chosen)))
    found = {name: c for name, c in found.items() if set(c.dims) <= set(variables[0].dims)}
    values, like = Mosaic.of(variables[0]), xr.Dataset({"": variables[0]}, frame_of(found).coords)[""]
    if len(arrays) > 1:
        values = Mosaic.join([Mosaic.of(variable) for variable in variables], FIELD)
        found = {FIELD: xr.Variable(FIELD, np.array(list(chosen), object)), **found}
    times = {str(name): c for name, c in found.items() if holds_times(c)}
    observation_dims: tuple[str, ...]
    if one_of_many and times and not any(c.ndim for c in times.values()):
        dim = "time" if "time" in times else next(iter(times))
        values, observation_dims = Mosaic.join([values], dim), (dim,)
        found[dim] = times[dim].set_dims(dim)
    else:
        observation_dims = choose_observations(like, options.dim, options.transpose)
    found, notes = standing(found, observation_dims)
    return Source(
        values=values,
        frame=frame_of(found),
        observation_dims=observation_dims,
        ordered=is_ordered(like, observation_dims),
        var=tuple(chosen),
        meaning=_meaning(chosen),
        details={"valid_range": [f"{end:.6g}" for end in ranges[0]]} if ranges[0] else {},
        notes=(
            *notes,
            *(f"The array {name!r} cannot be opened: {why}." for name, why in contents.unreadable.items()),
            *(note for name in chosen for note in contents.remarks(name)),
        ),
        time_problem="no coordinate of theirs holds dates with units that CF defines",
    )
