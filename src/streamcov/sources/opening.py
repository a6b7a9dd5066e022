"""From a path or an object to a Source."""

import os
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from streamcov.errors import InputError
from streamcov.options import Options
from streamcov.sources.choose import choose_array, choose_observations, may_be_ordered
from streamcov.sources.lazy import contiguous_chunks
from streamcov.sources.source import Contents, Source
from streamcov.sources.zarr_store import open_zarr_folder, open_zarr_node, open_zarr_zip

FEWEST_OBSERVATIONS = 4  # SURE's constants need n > 3
MOST_OBSERVATIONS = 100_000_000
MOST_VARIABLES = 20_000_000


def _format_of(path: Path) -> Callable[[Path], Contents]:
    if path.is_dir():
        return open_zarr_folder
    with path.open("rb") as file:
        magic = file.read(8)
    if magic.startswith(b"PK"):
        return open_zarr_zip
    if magic.startswith(b"\x93NUMPY"):
        from streamcov.sources.npy import open_npy

        return open_npy
    if magic.startswith((b"CDF", b"\x89HDF")):
        from streamcov.sources.netcdf import open_netcdf

        return open_netcdf
    raise InputError(f"{path} is not in a format that streamcov reads: Zarr (a folder or a zip), NetCDF or .npy.")


def _open_path(path: Path) -> Contents:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        return _format_of(path)(path)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot open {path}: {error}. Check that it is whole and readable.") from error


def _open_object(data: Any) -> Contents:
    if isinstance(data, zarr.Array | zarr.Group):
        return open_zarr_node(data)
    if isinstance(data, xr.Dataset):
        return Contents({"": data})
    if not hasattr(data, "shape") or not hasattr(data, "__array__"):
        raise InputError(f"Cannot read a {type(data).__name__}. Give a path, or an xarray, NumPy, Dask or Zarr array.")
    if any(np.isnan(size) for size in data.shape):
        raise InputError("The Dask array's shape is unknown. Call its compute_chunk_sizes() first.")
    array = data if isinstance(data, xr.DataArray) else xr.DataArray(data).rename(None)
    named = array.name is not None and array.name not in array.coords
    return Contents({"": array.to_dataset(name=str(array.name) if named else "data")})


def _decode(dataset: xr.Dataset) -> xr.Dataset:
    """Apply CF's masks and packing, lazily. Times stay as they are, so any calendar will do."""
    dataset = dataset.copy()
    for variable in dataset.data_vars.values():
        for name in {"scale_factor", "add_offset"} & set(variable.attrs):
            variable.attrs[name] = np.float64(np.squeeze(variable.attrs[name]))  # float32 would round the values
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        return xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)


def _chunks(array: xr.DataArray) -> tuple[int, ...]:
    if array.chunks:
        return tuple(max(1, *sizes) for sizes in array.chunks)
    if array.variable._in_memory:  # its encoding may still describe the file that it came from
        return contiguous_chunks(array.shape, np.isfortran(array.values))
    preferred = array.encoding.get("preferred_chunks")
    if not preferred:
        return contiguous_chunks(array.shape)
    return tuple(max(1, min(preferred.get(dim, size), size)) for dim, size in array.sizes.items())


def _check_size(source: Source) -> None:
    found = f"{source.n:,} observations (along {', '.join(source.observation_dims)}) of {source.p:,} variables"
    if source.n < FEWEST_OBSERVATIONS or not source.p:
        raise InputError(
            f"There are {found} in {source.title}; at least {FEWEST_OBSERVATIONS} observations of one are needed. "
            "If the observations lie along another dimension, give --dim or --transpose."
        )
    if source.n > MOST_OBSERVATIONS or source.p > MOST_VARIABLES:
        raise InputError(
            f"There are {found} in {source.title}; the limits are {MOST_OBSERVATIONS:,} and {MOST_VARIABLES:,}. "
            "Take a subset, or check --dim."
        )


def open_source(data: Any, options: Options) -> Source:
    """Open `data` and check its metadata. No values are read but coordinates."""
    path = Path(data).expanduser().absolute() if isinstance(data, str | os.PathLike) else None
    title = str(path or "the data")
    contents = _open_path(path) if path else _open_object(data)
    name, array = choose_array({k: _decode(group) for k, group in contents.groups.items()}, options.var, title)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name!r} in {title} holds {array.dtype} values. Give an array of real numbers.")
    array = array.rename({dim: str(dim) for dim in array.dims if not isinstance(dim, str)})
    observation_dims = choose_observations(array, options.dim, options.transpose)
    source = Source(
        array=array,
        chunks=_chunks(array),
        observation_dims=observation_dims,
        ordered=may_be_ordered(array, observation_dims),
        path=str(path) if path else None,
        var=name,
        notes=(),
    )
    _check_size(source)
    return replace(source, notes=tuple(contents.remarks(name)))
