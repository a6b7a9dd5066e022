"""Finds a result's variables by name, coordinate or region, and puts values back on its grid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.prepared.variables import USED
from streamcov.sources.coordinates import NAMES, claim_to, geographic
from streamcov.sources.locations import unit_vectors
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import CONTIG, POSITION, Source, frame_of
from streamcov.sources.subset import selected

Positions = NDArray[np.intp]
NAME_LABELS = ("id", "variable")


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

    def on_grid(self, values: NDArray[Any], name: str, first: str | None = None) -> xr.DataArray:
        """`values` has the positions last, after the dimension `first` if that is named."""
        dims = (first, *self.status.dims) if first else self.status.dims
        return xr.DataArray(values.reshape(values.shape[:-1] + self.status.shape), self.status.coords, dims, name)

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
        angles = [name for axis in ("latitude", "longitude") for name in wanted if claim_to(axis, name, labels[name])]
        angles = angles if geographic(labels) and len(angles) == 2 else []
        for name in sorted(wanted.keys() - angles, key=lambda name: rows[name].dtype.kind in "iuf"):
            apart = abs(rows[name] - float(wanted[name])) if rows[name].dtype.kind in "iuf" else None
            rows = rows[rows[name].astype(str) == str(wanted[name]) if apart is None else apart == apart.min()]
        if angles and len(rows):
            points = unit_vectors(*(rows[name].to_numpy(float) for name in angles))
            apart = np.linalg.norm(points - unit_vectors(*(np.float64(wanted[name]) for name in angles)), axis=1)
            rows = rows[(rows[angles] == rows[angles].iloc[np.nanargmin(apart)]).all(axis=1)]
        return rows.index.to_numpy()

    def position(self, label: Any) -> int:
        """Of one variable, given as a position, a name, or a dict of coordinates."""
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

    def within(self, selections: tuple[str, ...]) -> NDArray[np.bool_]:
        """By position, for selections as --select takes them."""
        kept = selected(self._source, selections)
        if not kept.any():
            raise InputError(f"No variable of the result is within {' and '.join(selections)}. Widen it.")
        return kept

    def positions(self, which: Any) -> Positions:
        """Of some variables: a list of labels, a slice of positions, selections, or a dict of coordinates' ranges."""
        if isinstance(which, slice):
            return np.arange(self.status.size)[which]
        if isinstance(which, dict):
            which = [f"{name}={_as_text(value)}" for name, value in which.items()]
        items = [which] if isinstance(which, str | int | np.integer) else list(which)
        if items and all(isinstance(x, str) and (set(x) & {"=", ":"}) and not len(self._named(x)) for x in items):
            return np.flatnonzero(self.within(tuple(map(str, items))))
        return np.array([self.position(item) for item in items], np.intp)


def _as_text(value: Any) -> str:
    if isinstance(value, slice):
        return ":".join("" if end is None else str(end) for end in (value.start, value.stop))
    return ",".join(map(str, np.atleast_1d(value)))
