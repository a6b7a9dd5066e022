"""Zarr v2 and v3: arrays and groups, in folders or zip files, with or without dimension names."""

import base64
import itertools
import math
import posixpath
import struct
import zipfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr
import zarr
from zarr.abc.store import Store
from zarr.core.sync import sync
from zarr.storage import LocalStore, ZipStore

from streamcov.errors import InputError
from streamcov.sources.lazy import lazy_variable, numbered_dims
from streamcov.sources.source import Contents

METADATA = ("zarr.json", ".zarray", ".zgroup")
MOST_CHUNKS = 50_000_000


def open_zarr_folder(path: Path) -> Contents:
    if not any((path / name).exists() for name in METADATA):
        raise InputError(f"{path} is a folder but not a Zarr store. Give a store, or a file inside the folder.")
    return open_zarr_node(zarr.open(LocalStore(path, read_only=True), mode="r"))


def open_zarr_zip(path: Path) -> Contents:
    with zipfile.ZipFile(path) as archive:
        roots = [posixpath.dirname(name) for name in archive.namelist() if posixpath.basename(name) in METADATA]
    if not roots:
        raise InputError(f"{path} is a zip file without a Zarr store in it. Unpack it, and give one array.")
    # Zipping a store's folder puts the store one level down.
    return open_zarr_node(zarr.open(ZipStore(path, mode="r"), path=min(roots, key=len), mode="r"))


def open_zarr_node(node: zarr.Array[Any] | zarr.Group) -> Contents:
    store = _absolute(node.store)
    if isinstance(node, zarr.Array):
        arrays = {node.basename or "data": node}
    else:  # consolidated metadata go stale when rows are appended
        group = zarr.open_group(store, path=node.path, mode="r", use_consolidated=False)
        members = group.members(max_depth=None)
        arrays = dict(sorted((name, array) for name, array in members if isinstance(array, zarr.Array)))
    variables: dict[str, dict[str, xr.Variable]] = defaultdict(dict)
    for name, array in arrays.items():
        folder, base = posixpath.split(name)
        variable = _variable(store, array)
        # Unnamed arrays share no dimensions, so each stands in a group of its own.
        variables[folder if _dims(array) or not array.ndim else f"{name}/.."][base] = variable
    groups = {folder: xr.Dataset(members) for folder, members in variables.items()}
    return Contents(groups, lambda name: _absent_chunks(arrays[name]))


def _absolute(store: Store) -> Store:
    """Under another working directory, a store with a relative path would hold nothing."""
    if isinstance(store, LocalStore):
        return LocalStore(store.root.absolute(), read_only=True)
    if isinstance(store, ZipStore):
        return ZipStore(store.path.absolute(), mode="r")
    return store


def _dims(array: zarr.Array[Any]) -> tuple[str, ...]:
    names: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    return tuple(name or f"dim_{axis}" for axis, name in enumerate(names))


def _variable(store: Store, array: zarr.Array[Any]) -> xr.Variable:
    attrs: dict[str, Any] = {name: value for name, value in array.attrs.items() if name != "_ARRAY_DIMENSIONS"}
    version = array.metadata.zarr_format
    # In v2 the fill value marks missing data, but 0 is Zarr's default and far likelier to be a value.
    if version == 2 and array.dtype.kind in "iuf" and array.fill_value:
        attrs.setdefault("_FillValue", array.fill_value)
    elif array.dtype.kind == "f" and isinstance(attrs.get("_FillValue"), str):  # xarray's spelling in v3
        (attrs["_FillValue"],) = struct.unpack("<d", base64.standard_b64decode(attrs["_FillValue"]))
    reopen = partial(zarr.open_array, store, path=array.path, mode="r", zarr_format=version)
    return lazy_variable(reopen, array, _dims(array) or numbered_dims(array.ndim), attrs, array.chunks)


def _absent_chunks(array: zarr.Array[Any]) -> list[str]:
    """Zarr reads an absent chunk as the fill value, and says nothing."""
    if not array.store.supports_listing:
        return []
    prefix = f"{array.path}/" if array.path else ""

    async def stored() -> set[str]:
        return {key.removeprefix(prefix) async for key in array.store.list_prefix(prefix)}

    grid = [range(-(-size // step)) for size, step in zip(array.shape, array.shards or array.chunks, strict=True)]
    total = math.prod(map(len, grid))
    if total > MOST_CHUNKS:
        raise InputError(f"The array has {total:,} chunks; the limit is {MOST_CHUNKS:,}. Store it in larger ones.")
    keys = sync(stored())
    absent = sum(array.metadata.encode_chunk_key(index) not in keys for index in itertools.product(*grid))
    if not absent:
        return []
    unit, fill = "shards" if array.shards else "chunks", array.fill_value or 0
    return [
        f"{absent:,} of {total:,} {unit} {'is' if absent == 1 else 'are'} absent and read as the fill value, {fill}."
    ]
