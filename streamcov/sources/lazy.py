"""Anything that can read a box, as a lazy xarray variable."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

Box = tuple[slice, ...]
Reader = Callable[[Box], NDArray[Any]]


class _Boxes(BackendArray):
    def __init__(self, read: Reader, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.read, self.shape, self.dtype = read, shape, dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[Any, ...]) -> Any:
        steps = [range(size)[index] for index, size in zip(key, self.shape, strict=True)]
        if range(0) in steps:  # no file need be opened
            return np.empty([len(step) for step in steps if isinstance(step, range)], self.dtype)
        box = tuple(slice(s.start, s.stop) if isinstance(s, range) else slice(s, s + 1) for s in steps)
        return np.asarray(self.read(box))[
            tuple(slice(None, None, s.step) if isinstance(s, range) else 0 for s in steps)
        ]


def numbered_dims(ndim: int) -> tuple[str, ...]:
    return tuple(f"dim_{axis}" for axis in range(ndim))


def lazy_variable(
    read: Reader,
    sizes: Sequence[tuple[str, int]],
    dtype: DTypeLike,
    chunks: Sequence[int] | None = None,
    attrs: dict[str, Any] | None = None,
) -> xr.Variable:
    """`read` is picklable and opens its file each time, so a worker that cannot reach the file raises.

    Without `chunks`, the values lie in one stretch in C order.
    """
    dims, shape = tuple(dim for dim, _ in sizes), tuple(int(size) for _, size in sizes)
    encoding = {"preferred_chunks": dict(zip(dims, chunks or contiguous_chunks(shape), strict=True))}
    return xr.Variable(dims, indexing.LazilyIndexedArray(_Boxes(read, shape, np.dtype(dtype))), attrs, encoding)


def contiguous_chunks(shape: Sequence[int], fortran: bool = False) -> tuple[int, ...]:
    """A box that lies in one stretch of an unchunked array, long enough to be read efficiently."""
    chunks, room = [], 2**18
    for size in shape if fortran else reversed(shape):
        chunks.append(max(1, min(size, room)))
        room //= max(1, size)
    return tuple(chunks if fortran else reversed(chunks))


def _is_loaded(variable: xr.Variable) -> bool:
    """xarray has no public way to ask. Empty slices read nothing, and only in memory are they views of one array."""
    try:
        first, second = (variable[(slice(0),) * variable.ndim].values for _ in range(2))
    except Exception:  # a back end that cannot read an empty box
        return False
    return first.base is not None and first.base is second.base


def chunk_sizes(variable: xr.Variable) -> tuple[int | tuple[int, ...], ...]:
    if variable.chunks:
        return variable.chunks
    if _is_loaded(variable):  # its encoding may still describe the file that it came from
        return contiguous_chunks(variable.shape, np.isfortran(variable.values))
    if preferred := variable.encoding.get("preferred_chunks"):
        return tuple(max(1, preferred.get(dim, size)) for dim, size in variable.sizes.items())
    return contiguous_chunks(variable.shape)


def _read_mapped(function: Callable[..., Any], variables: Sequence[xr.Variable], box: Box) -> NDArray[Any]:
    return function(*(variable[box].values for variable in variables))


def mapped(function: Callable[..., Any], *variables: xr.Variable) -> xr.Variable:
    """An elementwise function of variables with one shape, as lazy as they are."""
    first = variables[0]
    if first.chunks or _is_loaded(first):
        return xr.Variable(first.dims, function(*(variable.data for variable in variables)))
    dtype = function(*(np.zeros(0, variable.dtype) for variable in variables)).dtype
    sizes = [(str(dim), size) for dim, size in first.sizes.items()]
    return lazy_variable(
        partial(_read_mapped, function, variables), sizes, dtype, np.ravel(chunk_sizes(first)).tolist()
    )
