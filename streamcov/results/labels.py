"""Finds a result's variables by name, coordinate or region, and puts values back on its grid."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.kernels.distance import EARTH_RADIUS_KM
from streamcov.prepared.variables import EMPTY, USED
from streamcov.sources.coordinates import NAMES, claim_to, geographic
from streamcov.sources.locations import Floats, unit_vectors
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import CONTIG, POSITION, Source, frame_of
from streamcov.sources.subset import selected

Positions = NDArray[np.intp]
Variable = int | np.integer | str | dict[str, Any]  # a position, a name, or coordinates
Variables = Variable | slice | Iterable[Variable]  # text may also be a selection, and a dict may hold ranges
NAME_LABELS = ("id", "variable")
MARGIN_SHARE, MARGIN_DEGREES = 0.05, 0.5  # see _checked_margin
log = logging.getLogger("streamcov")


@dataclass(frozen=True)
class Labels:
    status: xr.DataArray

    @property
    def used(self) -> Positions:
        return np.flatnonzero(self.status.values.ravel() == USED)

    @cached_property
    def _source(self) -> Source:
        """One observation of these variables, for --select to work on."""
        values = Mosaic.of(self.status.variable.set_dims(("", *self.status.dims)))
        frame = frame_of({name: label.variable for name, label in self.status.coords.items()})
        return Source(values=values, frame=frame, observation_dims=("",), path="the result")

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each position, and a column for each label."""
        return self._rows(slice(None))

    def _rows(self, positions: Positions | slice) -> pd.DataFrame:
        source = self._source
        columns = {name: source.flat(label, source.variable_dims)[positions] for name, label in source.labels().items()}
        order = sorted(columns, key=lambda name: (name not in NAME_LABELS, name not in self.status.dims, name))
        plain = {
            name: columns[name].astype(object) if columns[name].dtype.kind in "TU" else columns[name] for name in order
        }
        return pd.DataFrame(plain, pd.RangeIndex(source.p)[positions], copy=False)

    def plain_table(self) -> pd.DataFrame:
        """With text for the labels that are neither numbers nor times."""
        return self.table.astype({name: str for name, column in self.table.items() if column.dtype.kind not in "biufM"})

    def names(self, positions: Positions) -> list[str]:
        """Short ones, for a reader."""
        rows = self._rows(positions)
        angles = {axis[:3]: name for axis in NAMES for name in rows if claim_to(axis, name, self.status[name].variable)}
        own = [name for name in rows if name in NAME_LABELS or name in self.status.dims or rows[name].dtype.kind == "O"]
        own = [name for name in own if name not in angles.values()]
        own = own[:1] if set(own[:1]) & set(NAME_LABELS) or CONTIG in own else own[:3]
        found = []
        for position, row in rows.astype(object).iterrows():
            words = [f"{row[name]:g}" if isinstance(row[name], float) else str(row[name]) for name in own]
            if len(angles) == len(NAMES):
                lat, lon = row[angles["lat"]], (row[angles["lon"]] + 180) % 360 - 180
                words.append(f"{abs(lat):.5g}°{'NS'[int(lat < 0)]} {abs(lon):.5g}°{'EW'[int(lon < 0)]}")
            if CONTIG in row and POSITION in row:
                words.append(f"({row[CONTIG]}:{row[POSITION]:,})")
            found.append(" ".join(words)[:120] or f"variable {position}")
        return found

    def on_grid(self, values: NDArray[Any], name: str, attrs: dict[str, str], first: str | None = None) -> xr.DataArray:
        """`values` has the positions last, after the dimension `first` if that is named."""
        dims = (first, *self.status.dims) if first else self.status.dims
        values = values.reshape(values.shape[:-1] + self.status.shape)
        return xr.DataArray(values, self.status.coords, dims, name, attrs)

    def _named(self, name: str) -> Positions:
        texts = (column for _, column in self.table.items() if column.dtype.kind == "O")
        return next(filter(len, (np.flatnonzero(column == name) for column in texts)), np.arange(0))

    def _nearest(self, wanted: dict[str, Any]) -> Positions:
        """Text must match. Numbers take the nearest, and a latitude with a longitude the nearest on the sphere."""
        if unknown := [name for name in wanted if name not in self.table]:
            raise InputError(
                f"The variables have no label {unknown[0]!r}. They have: {', '.join(self.table) or 'none'}."
            )
        rows, labels = self.table, {name: self.status[name].variable for name in wanted}
        numbers = {name: _as_number(name, value) for name, value in wanted.items() if rows[name].dtype.kind in "iuf"}
        for name in wanted.keys() - numbers:
            rows = rows[rows[name].astype(str) == str(wanted[name])]
        if rows.empty:
            return np.arange(0)
        angles = {name: axis for axis in NAMES for name in numbers if claim_to(axis, name, labels[name])}
        degrees = geographic(labels) if len(angles) == 2 else None
        candidates = rows
        for name in [name for name in numbers if not (degrees and name in angles)]:
            _checked_margin(name, numbers[name], candidates[name].to_numpy(float), name in angles)
            apart = abs(rows[name] - numbers[name])
            rows = rows[apart == apart.min()]
        if not degrees:
            return rows.index.to_numpy()
        lat, lon = (self._source.flat(angle, self._source.variable_dims)[rows.index] for angle in degrees)
        return rows.index.to_numpy()[_nearest_on_sphere(lat, lon, {name: numbers[name] for name in angles})]

    def _position(self, label: object) -> int:
        if isinstance(label, int | np.integer):
            found = np.arange(label, label + (0 <= label < self.status.size))
        elif isinstance(label, str | dict) and label:
            found = self._named(label) if isinstance(label, str) else self._nearest(label)
        else:
            raise InputError(f"Give a variable as its name, its position or its coordinates, not as {label!r}.")
        if not len(found):
            raise InputError(f"There is no variable {label!r} in the result. Its labels are in .variables.")
        if len(found) > 1:
            shown = ", ".join(map(str, found[:6])) + ", …" * (len(found) > 6)
            raise InputError(f"{label!r} is ambiguous: it fits the positions {shown}. Give one, or more coordinates.")
        return int(found[0])

    def position(self, label: Variable | None) -> int:
        """Of one variable, which must not be a skipped one."""
        position = self._position(label)
        if (status := self.status.values.flat[position]) != USED:
            (name,), why = self.names(np.array([position])), "wholly missing" if status == EMPTY else "constant"
            raise InputError(f"{name!r} (position {position}) was skipped, because it is {why}. Choose another.")
        return position

    def within(self, selections: tuple[str, ...]) -> NDArray[np.bool_]:
        """By position, for selections as --select takes them."""
        kept = selected(self._source, selections)
        if not kept.any():
            raise InputError(f"No variable of the result is within {' and '.join(selections)}. Widen it.")
        return kept

    def positions(self, which: Variables) -> Positions:
        """Ranges and positions may take in skipped variables, but one that is asked for by its labels is refused."""
        if isinstance(which, slice):
            return np.arange(self.status.size)[which]
        if isinstance(which, dict):
            which = [f"{name}={_as_text(value)}" for name, value in which.items()]
        items = [which] if isinstance(which, str | int | np.integer) else list(which)
        if items and all(isinstance(x, str) and (set(x) & {"=", ":"}) and not len(self._named(x)) for x in items):
            return np.flatnonzero(self.within(tuple(map(str, items))))
        return np.array([self.position(x) if isinstance(x, str | dict) else self._position(x) for x in items], np.intp)


def as_arrays(labels: pd.DataFrame) -> dict[str, pa.Array]:
    return {str(name): pa.array(column) for name, column in labels.items()}


def with_labels(pairs: Mapping[str, Any], labels: dict[str, pa.Array]) -> pa.Table:
    """The columns i and j of the pairs, then each end's labels as NAME_i and NAME_j, and then the other columns."""
    named = {f"{name}_{end}": array.take(pairs[end]) for end in "ij" for name, array in labels.items()}
    return pa.table({"i": pairs["i"], "j": pairs["j"], **named, **pairs})


def _as_number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} cannot be {value!r}. It takes one number.") from None


def _checked_margin(name: str, wanted: float, values: Floats, is_angle: bool) -> float:
    """How far beyond the ends of a coordinate a value still means the nearest variable. One farther out is refused.

    The margin is the widest step between the values, so that coarse grids have room. It is at least a share of their
    range, so that dense networks have too.
    """
    values = np.unique(values[np.isfinite(values)])
    if not len(values):
        raise InputError(f"None of those variables has a valid {name}. Give a name or a position.")
    low, high = values[0], values[-1]
    least = MARGIN_DEGREES if is_angle else 1e-6 * abs(high)  # float32 may have rounded a lone value
    margin = max(np.diff(values).max(initial=least), MARGIN_SHARE * (high - low))
    if not low - margin <= wanted <= high + margin:
        raise InputError(
            f"That point is far outside the variables, whose {name} runs from {low:.9g} to {high:.9g}. Give a point "
            "among them."
        )
    return float(margin)


def _in_one_piece(lon: Floats, wanted: float) -> tuple[Floats, float]:
    """Longitudes renumbered so that they break in the middle of the widest stretch that has no variable."""
    distinct = np.unique(lon % 360)
    steps = np.diff(distinct, append=distinct[0] + 360)
    east = distinct[steps.argmax()] + steps.max() / 2
    east -= 360 * (distinct[steps.argmax()] > lon.max())  # the input counts that end as west
    return east - (east - lon) % 360, east - (east - wanted) % 360


def _nearest_on_sphere(lat: Floats, lon: Floats, wanted: dict[str, float]) -> NDArray[np.bool_]:
    """Which of the points are at the place that is nearest to `wanted`: a latitude and a longitude, by their names."""
    (lat_name, at_lat), (lon_name, at_lon) = wanted.items()
    chords = np.linalg.norm(unit_vectors(lat, lon) - unit_vectors(np.float64(at_lat), np.float64(at_lon)), axis=1)
    if not (valid := np.isfinite(chords)).any():
        raise InputError(
            f"No variable lies near {lat_name}={at_lat:g}, {lon_name}={at_lon:g}. Give a point in degrees."
        )
    around, at_lon = _in_one_piece(lon[valid], at_lon)
    margins = _checked_margin(lat_name, at_lat, lat[valid], True), _checked_margin(lon_name, at_lon, around, True)
    best = np.nanargmin(chords)
    angle = 2 * np.arcsin(chords[best] / 2)
    if np.degrees(angle) > max(margins):  # the point lies in a hole among the variables
        log.warning(f"The nearest variable is {angle * EARTH_RADIUS_KM:,.0f} km away, at {lat[best]:g}, {lon[best]:g}.")
    return (lat == lat[best]) & (lon == lon[best])


def _as_text(value: Any) -> str:
    if isinstance(value, slice):
        return ":".join("" if end is None else str(end) for end in (value.start, value.stop))
    return ",".join(map(str, np.atleast_1d(value)))
