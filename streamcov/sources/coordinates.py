"""Latitudes and longitudes among an input's coordinates, and a table of positions given beside it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from streamcov.errors import InputError
from streamcov.sources.source import CONTIG, POSITION, Source, frame_of

NAMES = {
    "latitude": {"lat", "lats", "latitude", "latitudes", "nav_lat", "xlat", "latcell", "clat", "tlat", "lat_rho"},
    "longitude": {"lon", "lons", "long", "lng", "longitude", "longitudes", "nav_lon", "xlong", "loncell", "clon"}
    | {"tlon", "tlong", "lon_rho"},
}
COMPASS = {"latitude": ("north", "n"), "longitude": ("east", "e")}
DRIFT_DEGREES = 0.05  # by which the copies of one grid may differ, where a file repeats it for every time
COLUMNS = {"chr": CONTIG, "chrom": CONTIG, "chromosome": CONTIG, "pos": POSITION, "bp": POSITION, "cm": "cM"}


def claim_to(axis: str, name: Any, variable: xr.Variable) -> int:
    """How surely this is the "latitude" or the "longitude": 0 for not at all."""
    if variable.dtype.kind not in "iuf" or str(name).endswith(("_bnds", "_bounds")):
        return 0
    standard, units = (str(variable.attrs.get(key)).lower() for key in ("standard_name", "units"))
    if standard == f"grid_{axis}":  # about a rotated pole, which leaves distances as they are
        return 1
    in_degrees = units.startswith("degree") and units.removeprefix("degree").lstrip("s_ ") in COMPASS[axis]
    return 2 * (standard == axis or in_degrees) + 2 * (str(name).lower().split("(")[0].strip() in NAMES[axis])


def is_angle(name: Any, variable: xr.Variable) -> bool:
    return any(claim_to(axis, name, variable) for axis in NAMES)


def in_radians(variable: xr.Variable) -> bool:
    return str(variable.attrs.get("units")).lower().startswith("rad")


def geographic(coordinates: Mapping[Any, xr.Variable]) -> tuple[xr.Variable, xr.Variable] | None:
    """The latitude and the longitude in degrees, if there are both."""
    found = []
    for axis in NAMES:
        claims = {name: claim_to(axis, name, variable) for name, variable in coordinates.items()}
        if not any(claims.values()):
            return None
        best = coordinates[max(claims, key=claims.__getitem__)].astype(float)
        found.append(best * (180 / np.pi) if in_radians(best) else best)
    return found[0], found[1]


def _keys(values: Any) -> pd.Index:
    """Names compare without case or padding, and ids as numbers."""
    texts = pd.Series(np.asarray(values).astype(str)).str.strip().str.casefold()
    numbers = pd.to_numeric(texts, errors="coerce")
    return pd.Index(texts.where(numbers.isna(), numbers.astype(float).astype(str)))


def with_coordinates(source: Source, columns: dict[str, Any], title: str) -> Source:
    """The table's columns as labels. Rows are matched by the column that holds most of the variables' names."""
    named = {name: c for name, c in source.labels().items() if c.ndim == 1}
    pairs = [(_keys(c.values), c.dims, _keys(column), name) for c in named.values() for name, column in columns.items()]
    best = max(pairs, key=lambda pair: pair[0].unique().isin(pair[2]).mean(), default=None)
    if best is None or not best[0].isin(best[2]).any():
        raise InputError(f"No column of {title} holds the names of the variables in {source.title}. Add one.")
    ours, dims, theirs, key = best
    table = pd.DataFrame(columns, theirs).drop(columns=key)
    table = table[~table.assign(**{key: theirs}).duplicated().to_numpy() & theirs.isin(ours)]
    if table.index.has_duplicates:
        raise InputError(f"{title} places {table.index[table.index.duplicated()][0]!r} twice. Keep one row for it.")
    table = table.reindex(ours).rename(columns=lambda name: COLUMNS.get(name.lower(), name))
    added = {name: (dims, table[name].to_numpy()) for name in table if name not in source.sizes}
    return replace(source, frame=frame_of({**source.frame.variables, **added}))
