"""Lazy arrays laid side by side as one, without reading them.

The memory bound needs this in place of Dask's concatenation, whose graph has several tasks for each stored chunk. For
1,000 × 100,000 values in two stores with chunks of 50 × 100, staging under `--memory 100MB` peaks at 409 MB, against
570 MB through Dask. With large chunks it saves little: 13% of `band` on 1,000 files of one row.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from streamcov.errors import InputError, cause
from streamcov.kernels.moments import MISSING_CALL
from streamcov.sources.lazy import Box, chunk_sizes
from streamcov.sources.limits import MOST_CHUNKS
from streamcov.sources.missing_codes import VAST

RETRY_SECONDS = (0.1, 0.4, 1.0)


@dataclass(frozen=True, slots=True)
class LazyBox:
    """A box of a Mosaic, for one task. The `pieces` are lazy variables, or Dask arrays that the task is given."""

    shape: tuple[int, ...]
    places: tuple[Box, ...]
    pieces: tuple[Any, ...]

    def read(self, dtype: np.dtype[Any], na_values: Sequence[float], title: str) -> NDArray[Any]:
        pieces = [_with_missing_values(_fetched(piece, title), dtype, na_values) for piece in self.pieces]
        if len(pieces) == 1:
            return pieces[0].reshape(self.shape)
        values = np.empty(self.shape, dtype, order="F" if np.isfortran(pieces[0]) else "C")
        for place, piece in zip(self.places, pieces, strict=True):
            values[place] = piece
        return values


def _fetched(piece: Any, title: str, pauses: Sequence[float] = RETRY_SECONDS) -> NDArray[Any]:
    """Network storage fails now and then, so a read is tried again after each pause."""
    try:
        return np.asarray(piece)
    except (MemoryError, InputError):
        raise
    except Exception as error:  # every codec and library has its own
        if not pauses:
            raise InputError(
                f"Cannot read {title}, in {len(RETRY_SECONDS) + 1} tries: {error}. Check that it is whole, and that "
                "every worker can reach it."
            ) from cause(error, title)
    time.sleep(pauses[0])
    return _fetched(piece, title, pauses[1:])


def _equal(piece: NDArray[Any], value: float) -> NDArray[np.bool_]:
    """The value may have been float32, or packed, before it was stored in this type."""
    is_rounded = abs(value) >= VAST or (piece.dtype == np.float64 and value % 1)
    return np.isclose(piece, value, 3e-7, 0) if is_rounded else piece == value


def _with_missing_values(piece: NDArray[Any], dtype: np.dtype[Any], na_values: Sequence[float]) -> NDArray[Any]:
    values = piece.astype(dtype, copy=False)
    for value in na_values:  # compared in the input's own type, as the user sees it printed
        values = np.where(_equal(piece, value), dtype.type(MISSING_CALL if dtype == np.int8 else np.nan), values)
    return values


@dataclass(frozen=True)
class Mosaic:
    """Each block has the mosaic's dimensions, less any leading ones along which it is one step."""

    dims: tuple[str, ...]
    blocks: tuple[xr.Variable, ...]
    corners: NDArray[np.int64]  # (blocks, dims)

    @classmethod
    def of(cls, variable: xr.Variable) -> "Mosaic":
        return cls(tuple(map(str, variable.dims)), (variable,), np.zeros((1, variable.ndim), np.int64))

    @classmethod
    def join(cls, mosaics: Sequence["Mosaic"], dim: str) -> "Mosaic":
        """End to end along `dim`, which becomes the first dimension if it is new."""
        is_new = dim not in mosaics[0].dims
        dims = (dim,) * is_new + mosaics[0].dims
        corners, start = [], 0
        for mosaic in mosaics:
            corners.append(np.pad(mosaic.corners, ((0, 0), (is_new, 0))))
            corners[-1][:, dims.index(dim)] += start
            start += mosaic.sizes.get(dim, 1)
        return cls(dims, tuple(block for mosaic in mosaics for block in mosaic.blocks), np.concatenate(corners))

    def reordered(self, dim: str, positions: NDArray[np.intp]) -> "Mosaic":
        """Each block must span `dim`."""
        blocks = tuple(block.isel({dim: positions}) for block in self.blocks)
        for block in blocks:  # any box of it may now need every chunk
            block.encoding["preferred_chunks"] = block.encoding.get("preferred_chunks", {}) | {dim: len(positions)}
        return Mosaic(self.dims, blocks, self.corners)

    @cached_property
    def _ends(self) -> NDArray[np.int64]:
        return self.corners + np.array([[block.sizes.get(dim, 1) for dim in self.dims] for block in self.blocks])

    @cached_property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self._ends.max(axis=0).tolist(), strict=True))

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{block.dtype for block in self.blocks})

    @property
    def is_dask(self) -> bool:
        return any(block.chunks for block in self.blocks)

    @property
    def overhead(self) -> int:
        """The bytes that a format holds for each value while it reads it, where that is more than its size."""
        return max(block.encoding.get("read_bytes", 0) for block in self.blocks)

    def chunk_edges(self, dim: str) -> NDArray[np.intp]:
        """Where every block's chunks along `dim` begin and end."""
        edges = []
        for block, start in zip(self.blocks, self.corners[:, self.dims.index(dim)], strict=True):
            size, steps = block.sizes.get(dim, 1), dict(zip(block.dims, chunk_sizes(block), strict=True)).get(dim, 1)
            if not isinstance(steps, tuple) and math.ceil(size / steps) > MOST_CHUNKS:
                raise InputError(f"There are over {MOST_CHUNKS:,} chunks along {dim}. Store the input in larger ones.")
            own = np.cumsum((0, *steps)) if isinstance(steps, tuple) else np.append(np.arange(0, size, steps), size)
            edges.append(start + own)
        return np.unique(np.concatenate(edges))

    def box(self, positions: Sequence[NDArray[np.intp]]) -> LazyBox:
        """The box of these ascending positions along each dimension."""
        firsts, stops = (
            np.stack([wanted.searchsorted(side[:, axis]) for axis, wanted in enumerate(positions)], axis=1)
            for side in (self.corners, self._ends)
        )
        places, pieces = [], []
        for k in np.flatnonzero((firsts < stops).all(axis=1)):
            place, block, index = tuple(map(slice, firsts[k], stops[k])), self.blocks[k], {}
            for dim, wanted, side, start in zip(self.dims, positions, place, self.corners[k], strict=True):
                own = wanted[side] - start
                index[dim] = slice(int(own[0]), int(own[-1]) + 1) if own[-1] - own[0] + 1 == len(own) else own
            piece = block.isel(index, missing_dims="ignore")
            places.append(place)
            pieces.append(piece.data if piece.chunks else piece)
        return LazyBox(tuple(map(len, positions)), tuple(places), tuple(pieces))
