"""NetCDF 3 and 4."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from streamcov.errors import InputError
from streamcov.sources.arrays import Contents
from streamcov.sources.lazy import Box, lazy_variable
from streamcov.sources.limits import checked_labels
from streamcov.sources.source import frame_of


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """The library is not thread-safe. Closing each time keeps thousands of files from each holding a cache."""
    with NETCDF4_PYTHON_LOCK, netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        yield file


def _read(path: Path, name: str, box: Box) -> NDArray[Any]:
    with _opened(path) as file:
        return file[name][box or ...]


def _variable(path: Path, stored: Any) -> xr.Variable:
    attrs = {name: stored.getncattr(name) for name in stored.ncattrs()}
    dtype, chunks = np.dtype(object if stored.dtype is str else stored.dtype), stored.chunking()
    if stored.dimensions == (stored.name,):
        return xr.Variable(stored.dimensions, checked_labels(stored, stored.name)[:], attrs)
    # Cells never written hold this, whether or not an attribute says so. Bytes need every value; ids stay whole.
    if dtype.kind == "f" or (dtype.kind in "iu" and dtype.itemsize > 1 and stored.ndim > 1):
        attrs.setdefault("_FillValue", dtype.type(netCDF4.default_fillvals[f"{dtype.kind}{dtype.itemsize}"]))
    read = partial(_read, path, posixpath.join(stored.group().path, stored.name))
    sizes = list(zip(stored.dimensions, stored.shape, strict=True))
    return lazy_variable(read, sizes, dtype, chunks if isinstance(chunks, list) else None, attrs)


def _groups(path: Path, group: Any, inherited: dict[str, xr.Variable]) -> Iterator[tuple[str, xr.Dataset]]:
    variables = {name: _variable(path, stored) for name, stored in group.variables.items()}
    coordinates = {name: variable for name, variable in inherited.items() if name not in group.dimensions}
    coordinates |= {name: variable for name, variable in variables.items() if variable.dims == (name,)}
    data = {name: variable for name, variable in variables.items() if name not in coordinates}
    yield group.path.strip("/"), xr.Dataset(data, frame_of(coordinates).coords)
    for child in group.groups.values():
        yield from _groups(path, child, coordinates)


def netcdf_contents(path: Path) -> Contents:
    with _opened(path) as file:
        groups, classic = dict(_groups(path, file, {})), file.data_model.startswith("NETCDF3")
    if classic and path.stat().st_size < groups[""].nbytes:  # the library would read the lost end as zeros
        raise InputError(f"{path} is shorter than the data that its header lists. Copy or download it again.")
    return Contents(groups)
