"""An array's coordinates, wherever in its file they are."""

import posixpath
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from streamcov.sources.cf import times
from streamcov.sources.coordinates import DRIFT_DEGREES, is_angle
from streamcov.sources.limits import checked_labels
from streamcov.sources.source import TIME_NAMES, UTC_OFFSET, holds_times

Coordinates = dict[str, xr.Variable]


def is_coordinate(name: Any, variable: xr.Variable) -> bool:
    """Files do not always say so of their places and times."""
    is_dated = " since " in str(variable.attrs.get("units")) or str(name).lower() in TIME_NAMES
    return is_angle(name, variable) or (is_dated and variable.ndim <= 1)


def _in_reach(groups: dict[str, xr.Dataset], path: str) -> Iterator[tuple[str, xr.Variable, bool]]:
    """The variables of the array's group, of those above it and of the others; and whether each is a coordinate."""
    folder = posixpath.dirname(path)
    above = sorted((name for name in groups if f"{folder}/".startswith(f"{name}/") or not name), key=len, reverse=True)
    for name in [*above, *(name for name in groups if name not in above and not name.endswith("/.."))]:
        for key, variable in groups[name].variables.items():
            yield str(key), variable, key in groups[name].coords if name in above else False


def _gathered(points: xr.Variable, reach: Coordinates, sizes: dict[Any, int]) -> Coordinates:
    """Land points, say, are stored as positions in a grid."""
    dims = str(points.attrs["compress"]).split()
    if not set(dims) <= set(sizes):
        return {}
    places = np.unravel_index(points.values.astype(int), [sizes[dim] for dim in dims])
    index = {dim: xr.Variable(points.dims, place) for dim, place in zip(dims, places, strict=True)}
    return {
        name: checked_labels(variable, name).compute().isel(index, missing_dims="ignore")
        for name, variable in reach.items()
        if variable.dims and set(variable.dims) <= set(dims) and (name in dims or is_angle(name, variable))
    }


def coordinates_of(array: xr.DataArray, groups: dict[str, xr.Dataset], path: str) -> Coordinates:
    """With times decoded. The others are still lazy."""
    stacked = [dim for dim in array.dims if dim in array.indexes and array.indexes[dim].nlevels > 1]
    found = {str(name): c.variable for name, c in array.reset_index(stacked).coords.items()}
    listed = str(array.encoding.get("coordinates") or array.attrs.get("coordinates", "")).split()
    reach: Coordinates = {}
    sizes: dict[Any, int] = {}
    for name, variable, is_one in _in_reach(groups, path):
        sizes = dict(variable.sizes) | sizes
        is_new = reach.setdefault(name, variable) is variable and name != array.name and name not in stacked
        fits = variable.ndim and variable.sizes.items() <= array.sizes.items()
        is_place = is_angle(name, variable) and variable.ndim < array.ndim
        if is_new and fits and (is_one or is_place or name in map(posixpath.basename, listed)):
            found.setdefault(name, variable)
    for points in [variable for variable in found.values() if "compress" in variable.attrs]:
        found = _gathered(points, reach, sizes) | found
    for name, stored in list(found.items()):
        if not is_angle(name, stored):
            found[name] = times.decoded(name, loaded(name, stored))
        if holds_times(found[name]):
            about = stored.encoding | stored.attrs
            bounds = reach.get(posixpath.basename(str(about.get("bounds", f"{name}_bnds"))))
            if bounds is not None and bounds.size == 2 * stored.size:
                clock = {key: about[key] for key in ("units", "calendar") if key in about and not holds_times(bounds)}
                bounds = times.decoded("", xr.Variable(bounds.dims, bounds.values, clock | bounds.attrs))
                found[name] = times.within_bounds(found[name], bounds)
            if stored.ndim and (offsets := times.utc_offsets(stored)) is not None:
                found.setdefault(UTC_OFFSET, xr.Variable(stored.dims, offsets))
    return found


def loaded(name: str, variable: xr.Variable) -> xr.Variable:
    return xr.Variable(variable.dims, checked_labels(variable, name).values, variable.attrs)


def standing(found: Coordinates, observation_dims: tuple[str, ...]) -> tuple[Coordinates, list[str]]:
    """Loaded. WRF repeats its grid at every time, so places that hardly move are taken once. Others get a note."""
    kept, notes = {}, []
    for name, variable in found.items():
        along = {dim: size for dim, size in variable.sizes.items() if dim in observation_dims}
        if not (is_angle(name, variable) and along and len(along) < variable.ndim):
            kept[name] = loaded(name, variable)
            continue
        first, *later = (
            loaded(name, variable.isel({dim: int(share * (size - 1)) for dim, size in along.items()}))
            for share in (0, 0.3, 0.7, 1)
        )
        if (moved := max(float(abs((other - first + 180) % 360 - 180).max()) for other in later)) > DRIFT_DEGREES:
            notes.append(
                f"The coordinate {name} moves by {moved:.2g}° between the observations, so it gives no distances."
            )
        else:
            kept[name], first.encoding["drifts"] = first, True
    return kept, notes
