"""NumPy's .npy files."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from streamcov.sources.arrays import Contents
from streamcov.sources.lazy import Box, contiguous_chunks, lazy_variable, numbered_dims


def _read(path: Path, box: Box) -> NDArray[Any]:
    return np.lib.format.open_memmap(path, mode="r")[box]


def npy_variable(path: Path, dims: Sequence[str] | None = None) -> xr.Variable:
    array = np.lib.format.open_memmap(path, mode="r")
    sizes = list(zip(dims or numbered_dims(array.ndim), array.shape, strict=True))
    return lazy_variable(partial(_read, path), sizes, array.dtype, contiguous_chunks(array.shape, np.isfortran(array)))


def npy_contents(path: Path) -> Contents:
    return Contents({"": xr.Dataset({path.stem: npy_variable(path)})})
