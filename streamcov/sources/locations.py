"""Where each variable lies, under the distance that the options choose."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.sources.coordinates import geographic
from streamcov.sources.source import POSITION, Source

Floats = NDArray[np.float64]
INDEX, KM = "index", "km"


@dataclass(frozen=True, slots=True)
class Locations:
    """A point is a unit vector on the sphere, or else (coordinate, the contig's number, 0). NaN if unknown."""

    unit: str
    on_sphere: bool
    points: Floats  # (p, 3)
    areas: Floats | None = None  # of a grid's cells, in any unit

    def check_known(self, used: NDArray[np.intp], source: Source) -> None:
        if len(lost := used[~np.isfinite(self.points[used]).all(axis=1)]):
            others = f", nor have {len(lost) - 1:,} more" if len(lost) > 1 else ""
            raise InputError(
                f"In {source.title}, {source.name_of(int(lost[0]))} has no valid position in {self.unit}{others}. "
                "Give it one with --coordinates, leave it out with --select, or give --distance index."
            )


def _fixed(source: Source) -> dict[str, xr.Variable]:
    """The coordinates that do not change from one observation to the next."""
    variables = source.frame.variables.items()
    return {str(name): c for name, c in variables if not set(c.dims) & set(source.observation_dims)}


def unit_vectors(latitude: Any, longitude: Any) -> Floats:
    valid = (abs(latitude) <= 90.001) & (abs(longitude) <= 720)  # files mark unknown cells with -999 and the like
    lat, lon = (np.radians(np.where(valid, angle, np.nan)) for angle in (latitude, longitude))
    ring = np.where(abs(latitude) == 90, 0, np.cos(lat))  # every longitude meets at a pole
    return np.stack([ring * np.cos(lon), ring * np.sin(lon), np.sin(lat)], axis=-1)


def _widths(degrees: xr.Variable) -> xr.Variable:
    """The step to the nearer neighbour, so that a hole left by a subset widens no cell."""
    steps = abs((np.diff(degrees.values) + 180) % 360 - 180)
    return degrees.copy(data=np.fmin(np.append(steps, np.nan), np.append(np.nan, steps))).fillna(1.0)


def _areas(latitude: xr.Variable, longitude: xr.Variable) -> xr.Variable | None:
    """None for stations and unstructured grids, whose coordinates give no areas."""
    if latitude.ndim == longitude.ndim == 1 and latitude.dims != longitude.dims:
        return latitude.copy(data=np.cos(np.radians(latitude.values)).clip(0)) * _widths(latitude) * _widths(longitude)
    if latitude.ndim != 2 or set(latitude.dims) != set(longitude.dims) or min(latitude.shape) < 2:
        return None
    sides = np.gradient(unit_vectors(latitude.values, longitude.transpose(*latitude.dims).values), axis=(0, 1))
    areas = latitude.copy(data=np.linalg.norm(np.cross(*sides), axis=-1))
    return areas.fillna(areas.median())


def _on_sphere(source: Source) -> Locations | None:
    if not (found := geographic(_fixed(source))):
        return None
    dims, areas = source.variable_dims, _areas(*found)
    points = unit_vectors(*(source.flat(angle, dims) for angle in found))
    return Locations(KM, True, points, None if areas is None else source.flat(areas, dims))


def _on_line(unit: str, values: Any, contigs: Any) -> Locations:
    return Locations(unit, False, np.column_stack([values, contigs, np.zeros(len(values))]))


def by_index(source: Source) -> Locations:
    sizes = np.diff(source.contig_edges)
    return _on_line(INDEX, np.arange(source.p), np.repeat(np.arange(len(sizes)), sizes))


def _along(source: Source, name: str) -> Locations:
    labels = {key: c for key, c in _fixed(source).items() if c.dims}
    wanted = POSITION if name.lower() == "bp" else name
    key = wanted if wanted in labels else next((key for key in labels if key.lower() == wanted.lower()), None)
    if key is None:
        numeric = ["bp" if key == POSITION else key for key, c in labels.items() if c.dtype.kind in "iuf"]
        raise InputError(
            f"{source.title} has no coordinate for --distance {name}. Give one of: {', '.join([INDEX, *numeric])}; "
            "or a table of positions as --coordinates."
        )
    values = source.flat(labels[key], source.variable_dims)
    values = pd.to_numeric(values, errors="coerce") if values.dtype.kind in "OU" else values
    if values.dtype.kind not in "iuf" or np.isnan(values).all():
        raise InputError(f"The coordinate {key!r} of {source.title} holds no numbers. Give another --distance.")
    return _on_line("bp" if key == POSITION else key, values, source.contig_numbers)


def _spread_out(locations: Locations) -> bool:
    known = locations.points[np.isfinite(locations.points).all(axis=1), : 3 if locations.on_sphere else 1]
    return bool((known != known[:1]).any())


def locate(source: Source, distance: str, has_table: bool) -> Locations | None:
    """None for index lags. `has_table` says that --coordinates was given."""
    if distance.lower() == INDEX:
        return None
    found = _on_sphere(source) if distance.lower() in ("auto", KM) else _along(source, distance)
    if distance.lower() == "auto" and not (has_table and found is None):
        return found if found and _spread_out(found) else None
    if found is None:
        raise InputError(
            f"The variables of {source.title} have no latitude and longitude. Give --coordinates a table with such "
            "columns, or give --distance the name of another coordinate."
        )
    if source.p > 1 and not _spread_out(found):
        raise InputError(
            f"Every variable of {source.title} has the same position in {found.unit}, so --distance {distance} means "
            "nothing. Give another --distance, or the positions as --coordinates."
        )
    return found
