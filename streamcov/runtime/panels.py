"""Variable-major matrices that tasks share: in memory for threads, else as raw files in scratch.

Each box of a matrix is written by one task, whole or not at all. Reading a box that is not there raises.

Raw files halve the time of `run --memory 64MB` on 1,000 × 30,000: 8.9 s, against 18.3 s with mapped .npy files and
over 20 s with Zarr arrays. Tasks make many small reads, and both of those spend more on each than the read takes.
"""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamcov.kernels.transpose import transpose_into
from streamcov.runtime.grid import Grid, Index, compact, length, outer, positions_of
from streamcov.storage import is_url, new_folder, read_range, remove, replacing

CACHED_BYTES = 8_000_000
WORTH_READING = 5  # whole variables are read where at least one in this many of their rows is wanted


@lru_cache(maxsize=12)  # tasks read the same small tables again and again, and no box is ever rewritten
def _cached(path: Path) -> bytes:
    return path.read_bytes()


@lru_cache(maxsize=256)  # making a path takes longer than reading a cached table
def _box_path(folder: Path, variable_box: int, row_box: int) -> Path:
    return folder / f"{variable_box}.{row_box}"


def _read_variables(path: Path, offsets: Index, n_rows: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """From a local box, with one read for each run of consecutive variables."""
    out, positions = np.empty((length(offsets), n_rows), dtype), positions_of(offsets)
    firsts = np.flatnonzero(np.diff(positions, prepend=-2) != 1).tolist()
    with path.open("rb") as file:
        for first, stop, position in zip(firsts, [*firsts[1:], len(out)], positions[firsts].tolist(), strict=True):
            file.seek(position * out.strides[0])
            if file.readinto(out[first:stop].data) < (stop - first) * out.strides[0]:
                raise OSError(f"{path} in scratch is cut short")
    return out


def _are_few(wanted_rows: int, n_rows: int) -> bool:
    return WORTH_READING * wanted_rows < n_rows


def _all(rows: Index | None, grid: Grid) -> Index:
    return slice(0, grid.size) if rows is None else rows


def _c_order(values: NDArray[Any]) -> NDArray[Any]:
    if not np.isfortran(values):
        return np.ascontiguousarray(values)
    out = np.empty(values.shape, values.dtype)
    transpose_into(values.T, out, 0)
    return out


@dataclass(frozen=True, slots=True)
class MemoryPanels:
    variables: Grid
    rows: Grid
    values: NDArray[Any]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def write(self, variable_box: int, row_box: int, values: NDArray[Any]) -> None:
        variables, rows = self.variables.positions(variable_box), self.rows.positions(row_box)
        if np.isfortran(values) and isinstance(variables, slice) and isinstance(rows, slice):
            transpose_into(values.T.astype(self.dtype, copy=False), self.values[variables], rows.start)
        else:
            self.values[outer(variables, rows)] = _c_order(values)

    def read(self, variables: Index, rows: Index | None = None) -> NDArray[Any]:
        """A C-ordered array (variables, rows), not to be written to."""
        return np.ascontiguousarray(self.values[outer(variables, _all(rows, self.rows))])


@dataclass(frozen=True, slots=True)
class DiskPanels:
    variables: Grid
    rows: Grid
    dtype: np.dtype[Any]
    folder: Path

    def write(self, variable_box: int, row_box: int, values: NDArray[Any]) -> None:
        with replacing(_box_path(self.folder, variable_box, row_box)) as path:
            path.write_bytes(_c_order(values).data)

    def _is_small(self, n_rows: int) -> bool:
        return self.variables.size * n_rows * self.dtype.itemsize <= CACHED_BYTES

    def _rows_of(self, path: Path, offsets: Index, n_rows: int) -> tuple[NDArray[Any], Index]:
        """A read-only stretch of a box that has these variables, and their places in it."""
        size = n_rows * self.dtype.itemsize
        if self._is_small(n_rows):
            data: Any = _cached(path)
        elif not is_url(path):
            # Mapped one at a time, since the pages that a map has touched count as resident.
            with path.open("rb") as file:
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            first, last = int(positions_of(offsets).min()), int(positions_of(offsets).max())
            data, offsets = read_range(path, first * size, (last + 1) * size), compact(positions_of(offsets) - first)
        return np.frombuffer(data, self.dtype).reshape(-1, n_rows), offsets

    def read(self, variables: Index, rows: Index | None = None) -> NDArray[Any]:
        """A C-ordered array (variables, rows)."""
        rows = _all(rows, self.rows)
        out = np.empty((length(variables), length(rows)), self.dtype)
        row_boxes = [(*found, self.rows.box_size(found[0])) for found in self.rows.locate(rows)]
        for variable_box, places, offsets in self.variables.locate(variables):
            for row_box, row_places, row_offsets, n_rows in row_boxes:
                path = _box_path(self.folder, variable_box, row_box)
                if self._is_small(n_rows) or is_url(path) or _are_few(length(row_offsets), n_rows):
                    box, chosen = self._rows_of(path, offsets, n_rows)
                else:  # a map's page faults would cost more
                    box, chosen = _read_variables(path, offsets, n_rows, self.dtype), slice(0, length(offsets))
                    if box.shape == out.shape and isinstance(rows, slice) and isinstance(places, slice):
                        return box
                out[outer(places, row_places)] = box[outer(chosen, row_offsets)]
        return out


@dataclass(frozen=True, slots=True)
class _View:
    source: "Panels"

    @property
    def rows(self) -> Grid:
        return self.source.rows

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype


@dataclass(frozen=True, slots=True)
class ChosenPanels(_View):
    """Some of the variables of other panels, in any order, without a copy."""

    positions: "Panels"

    @property
    def variables(self) -> Grid:
        return self.positions.variables

    def read(self, variables: Index, rows: Index | None = None) -> NDArray[Any]:
        return self.source.read(compact(self.positions.read(variables)[:, 0]), rows)


@dataclass(frozen=True, slots=True)
class WithCopies(_View):
    """After the variables of other panels, the same again, with their rows in the `order` given."""

    order: "Panels | None" = None

    @property
    def variables(self) -> Grid:
        return Grid.regular(2 * self.source.variables.size)

    def read(self, variables: Index, rows: Index | None = None) -> NDArray[Any]:
        rows = _all(rows, self.rows)
        half, originals = np.divmod(positions_of(variables), self.source.variables.size)
        out = np.empty((len(half), length(rows)), self.dtype)
        for chosen, order in ((half == 0, rows), (half == 1, self.order.read(rows)[:, 0] if self.order else rows)):
            if chosen.any():
                out[chosen] = self.source.read(originals[chosen], order if isinstance(order, slice) else compact(order))
        return out


WritablePanels = MemoryPanels | DiskPanels
Panels = WritablePanels | ChosenPanels | WithCopies


def reads_whole_variables(panels: Panels, n_rows: int) -> bool:
    """Whether a read of that many rows is as dear as one of all the rows."""
    return not isinstance(panels, MemoryPanels) and not _are_few(n_rows, panels.rows.size)


def lookup(table: Panels, positions: NDArray[np.integer]) -> NDArray[Any]:
    """A narrow table's rows at these positions, which may repeat."""
    if not len(positions):
        return np.empty((0, table.rows.size), table.dtype)
    first = int(positions.min())
    return table.read(slice(first, int(positions.max()) + 1)).take(positions - first, axis=0)


@dataclass(frozen=True, slots=True)
class Workspace:
    """Makes a run's panels: in `folder`, or in memory if there is none."""

    folder: Path | None

    @contextmanager
    def temporary(self) -> Iterator["Workspace"]:
        """For panels that are needed only within the block."""
        if self.folder is None:
            yield self
            return
        folder = new_folder(self.folder)
        try:
            yield Workspace(folder)
        finally:
            with suppress(OSError):
                remove(folder)

    def panels(self, variables: Grid, rows: Grid, dtype: DTypeLike) -> WritablePanels:
        if self.folder is None:
            return MemoryPanels(variables, rows, np.empty((variables.size, rows.size), dtype))
        return DiskPanels(variables, rows, np.dtype(dtype), new_folder(self.folder))

    def matrix(self, values: NDArray[Any]) -> Panels:
        """For tasks to read from. As their argument it would flood a scheduler. It must not be changed afterwards."""
        grids = Grid.regular(values.shape[0]), Grid.regular(values.shape[1])
        if self.folder is None:
            return MemoryPanels(*grids, np.require(values, requirements=("C", "W")))
        matrix = self.panels(*grids, values.dtype)
        matrix.write(0, 0, values)
        return matrix

    def table(self, *columns: NDArray[Any]) -> Panels:
        """A matrix of per-variable columns."""
        return self.matrix(np.stack(columns, axis=1))
