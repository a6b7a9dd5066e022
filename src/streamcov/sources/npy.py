"""NumPy's .npy files."""

from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from streamcov.sources.lazy import contiguous_chunks, lazy_variable, numbered_dims
from streamcov.sources.source import Contents


def open_npy(path: Path) -> Contents:
    reopen = partial(np.lib.format.open_memmap, path, mode="r")
    array = reopen()
    chunks = contiguous_chunks(array.shape, np.isfortran(array))
    variable = lazy_variable(reopen, array, numbered_dims(array.ndim), {}, chunks)
    return Contents({"": xr.Dataset({path.stem: variable})})
