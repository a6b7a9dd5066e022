"""The band's estimate in OUT/results.zarr/band, in one of two layouts.

By index, `estimate` is (position, offset): the entry of the variables i and i + k, and NaN past the end of i's
contig. By distance, `i`, `j` and `estimate` are (part, slot): each pair once, in the first `count` slots of a part.
With missing values, `correlation` lies as `estimate` does, since a pair's own r does not follow from the variances.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec

from streamcov.errors import InputError
from streamcov.results.store import STORE
from streamcov.runtime.grid import spans
from streamcov.storage import for_zarr

ENTRY_BYTES = 8  # about, on disk: positions nearly vanish
CHUNK_ENTRIES = 2**19
VALUES = ("estimate", "correlation")


class Entries(NamedTuple):
    """Of a symmetric matrix. Each stands for its mirror image too."""

    i: NDArray[np.int32]
    j: NDArray[np.int32]
    values: NDArray[np.float64]

    def where(self, kept: NDArray[np.bool_]) -> "Entries":
        return self if kept.all() else Entries(self.i[kept], self.j[kept], self.values[kept])

    def nonzero(self) -> "Entries":
        return self.where(self.values != 0)

    def mirrored(self) -> "Entries":
        """Both triangles, without zeros."""
        upper = self.nonzero()
        lower = upper.where(upper.i != upper.j)
        return Entries(np.append(upper.i, lower.j), np.append(upper.j, lower.i), np.append(upper.values, lower.values))


def _create(folder: Path, name: str, dims: tuple[str, ...], shape: Any, chunks: Any, fill: float) -> zarr.Array[Any]:
    return zarr.create_array(
        for_zarr(folder / STORE),
        name=f"band/{name}",
        shape=shape,
        chunks=chunks,
        dtype="f8" if np.isnan(fill) else "i8" if name == "count" else "i4",
        fill_value=fill,  # one that no entry has, so that a lost chunk shows
        compressors=BloscCodec(cname="lz4", clevel=1, shuffle="noshuffle"),
        dimension_names=dims,
        config={"write_empty_chunks": True},  # spares the search of each chunk for a value
    )


def create_diagonals(
    folder: Path, shape: tuple[int, int], chunks: tuple[int, int], correlations: bool
) -> list[zarr.Array[Any]]:
    return [_create(folder, name, ("position", "offset"), shape, chunks, np.nan) for name in VALUES[: 1 + correlations]]


def create_entries(folder: Path, parts: int, most: int, correlations: bool) -> list[zarr.Array[Any]]:
    chunk, fills = min(most, CHUNK_ENTRIES), {"i": -1, "j": -1} | dict.fromkeys(VALUES[: 1 + correlations], np.nan)
    return [
        _create(folder, name, ("part", "slot"), (parts, -(-most // chunk) * chunk), (1, chunk), fill)
        for name, fill in fills.items()
    ]


def write_counts(folder: Path, counts: list[int]) -> None:
    _create(folder, "count", ("part",), (len(counts),), (len(counts),), -1)[:] = np.array(counts)


def _open(folder: Path, name: str) -> zarr.Array[Any]:
    return zarr.open_array(for_zarr(folder / STORE), path=f"band/{name}", mode="r", zarr_format=3)


class EntryWriter:
    """Fills one part, a whole chunk at a time."""

    def __init__(self, arrays: list[zarr.Array[Any]], part: int) -> None:
        self._arrays, self._part = arrays, part
        self._chunks = [np.empty(array.chunks, array.dtype) for array in arrays]
        self._size, self.count = arrays[0].chunks[1], 0

    def add(self, *columns: NDArray[Any]) -> None:
        while taken := min(len(columns[0]), self._size - self.count % self._size):
            for chunk, column in zip(self._chunks, columns, strict=True):
                chunk[0, self.count % self._size :][:taken] = column[:taken]
            self.count, columns = self.count + taken, tuple(column[taken:] for column in columns)
            if not self.count % self._size:
                self._flush(self._size)

    def _flush(self, filled: int) -> None:
        place = slice(self._part, self._part + 1), slice(self.count - filled, self.count - filled + self._size)
        for array, chunk in zip(self._arrays, self._chunks, strict=True):
            chunk[0, filled:] = array.fill_value
            array[place] = chunk

    def __enter__(self) -> "EntryWriter":
        return self

    def __exit__(self, kind: type | None, *_: Any) -> None:
        if kind is None and self.count % self._size:
            self._flush(self.count % self._size)


def _diagonals(folder: Path, name: str) -> Iterator[Entries]:
    array = _open(folder, name)
    (p, n_lags), (height, width) = array.shape, array.chunks
    for panel in spans(0, p, height * max(1, CHUNK_ENTRIES // (height * width))):
        for lags in spans(0, min(n_lags, p - panel.start), width):
            values = np.asarray(array[panel, lags])
            i = np.arange(panel.start, panel.stop, dtype=np.int32).repeat(values.shape[1])
            j = i + np.tile(np.arange(lags.start, lags.stop, dtype=np.int32), len(values))
            yield Entries(i, j, values.ravel())


def _listed(folder: Path, name: str) -> Iterator[Entries]:
    arrays = [_open(folder, each) for each in ("i", "j", name, "count")]
    for part, count in enumerate(np.asarray(arrays.pop()[:]).tolist()):
        for slots in spans(0, count, arrays[0].chunks[1]):
            entries = Entries(*(np.asarray(array[part, slots]) for array in arrays))
            yield entries.where((entries.i >= 0) & (entries.j >= 0))


def read_entries(folder: Path, by_index: bool, expected: int, correlations: bool) -> Iterator[Entries]:
    """Zeros included. It raises at the end if any are lost."""
    found = 0
    for stored in (_diagonals if by_index else _listed)(folder, VALUES[correlations]):
        entries = stored.where(~np.isnan(stored.values))
        found += len(entries.i)
        yield entries
    if found != expected:
        raise InputError(f"Part of the estimate in {folder} is lost. Run its command again with --overwrite.")
