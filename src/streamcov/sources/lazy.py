"""Any array that can be opened and sliced, as a lazy xarray variable."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing


class _Reopened(BackendArray):
    """Opens the array for each read, so a worker that cannot reach it raises instead of reading fill values."""

    def __init__(self, reopen: Callable[[], Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.reopen, self.shape, self.dtype = reopen, shape, dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, box: tuple[Any, ...]) -> Any:
        return np.asarray(self.reopen()[box])


def numbered_dims(ndim: int) -> tuple[str, ...]:
    return tuple(f"dim_{axis}" for axis in range(ndim))


def lazy_variable(
    reopen: Callable[[], Any], like: Any, dims: Sequence[str], attrs: dict[str, Any], chunks: Sequence[int]
) -> xr.Variable:
    """`reopen` is picklable and gives an array with the shape and type of `like`."""
    data = indexing.LazilyIndexedArray(_Reopened(reopen, like.shape, like.dtype))
    return xr.Variable(dims, data, attrs, {"preferred_chunks": dict(zip(dims, chunks, strict=True))})


def contiguous_chunks(shape: Sequence[int], fortran: bool = False) -> tuple[int, ...]:
    """A box that lies in one stretch of an unchunked array, long enough to be read efficiently."""
    chunks, room = [], 2**18
    for size in shape if fortran else reversed(shape):
        chunks.append(max(1, min(size, room)))
        room //= max(1, size)
    return tuple(chunks if fortran else reversed(chunks))
