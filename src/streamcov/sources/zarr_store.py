"""Zarr v2 and v3: arrays and groups, in folders or zip files, with or without dimension names."""

import base64
import itertools
import math
import posixpath
import struct
import threading
import zipfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr
import zarr
from zarr.abc.store import Store
from zarr.core import codec_pipeline
from zarr.core.sync import sync
from zarr.storage import LocalStore, ZipStore

from streamcov.errors import InputError
from streamcov.sources.arrays import Contents
from streamcov.sources.lazy import Box, Reader, lazy_variable, numbered_dims
from streamcov.sources.limits import MOST_CHUNKS, checked_labels
from streamcov.storage import for_zarr

METADATA = ("zarr.json", ".zarray", ".zgroup")
FUSED = "FusedCodecPipeline"
_CONFIGURING = threading.Lock()  # Zarr's settings are the whole process's


Node = zarr.Array[Any] | zarr.Group


def open_node(path: Path) -> Node:
    """The root of the store in a folder or a zip file."""
    if path.is_dir():
        if not any((path / name).exists() for name in METADATA):
            raise InputError(f"{path} is a folder but not a Zarr store. Give a store, or files inside the folder.")
        return fresh(zarr.open(for_zarr(path), mode="r"))
    with zipfile.ZipFile(path) as archive:
        roots = [posixpath.dirname(name) for name in archive.namelist() if posixpath.basename(name) in METADATA]
    if not roots:
        raise InputError(f"{path} is a zip file without a Zarr store in it. Unpack it, or save a workbook as CSV.")
    # Zipping a store's folder puts the store one level down.
    return fresh(zarr.open(ZipStore(path, mode="r"), path=min(roots, key=len), mode="r"))


def fresh(node: Node) -> Node:
    """Consolidated metadata go stale when rows are appended."""
    if isinstance(node, zarr.Array):
        return node
    return zarr.open_group(node.store, path=node.path, mode="r", use_consolidated=False)


def _open(store: Store, path: str, version: Any) -> zarr.Array[Any]:
    """Zarr's usual pipeline changes threads several times for each chunk, so local files get its fused one.

    That one would pass by the `get` of a user's own store class. Zarr's releases for Python 3.11 lack it.
    """
    array = zarr.open_array(store, path=path, mode="r", zarr_format=version)
    is_usual = isinstance(array.async_array.codec_pipeline, codec_pipeline.BatchedCodecPipeline)
    if not (type(store) is LocalStore and is_usual and hasattr(codec_pipeline, FUSED)):
        return array
    with _CONFIGURING, zarr.config.set({"codec_pipeline.path": f"{codec_pipeline.__name__}.{FUSED}"}):
        return zarr.Array(zarr.AsyncArray(array.metadata, array.store_path))


def _read(store: Store, path: str, version: Any, box: Box) -> Any:
    try:
        return _open(store, path, version)[box]
    except OSError as error:
        raise OSError(
            f"{path or 'the array'}[{', '.join(f'{side.start}:{side.stop}' for side in box)}]: {error}"
        ) from error


def reader(array: zarr.Array[Any]) -> Reader:
    return partial(_read, absolute(array.store), array.path, array.metadata.zarr_format)


def zarr_contents(node: Node) -> Contents:
    if isinstance(node, zarr.Array):
        arrays = {node.basename or "data": node}
    else:
        members = node.members(max_depth=None)
        arrays = dict(sorted((name, array) for name, array in members if isinstance(array, zarr.Array)))
    variables: dict[str, dict[str, xr.Variable]] = defaultdict(dict)
    for name, array in arrays.items():
        folder, base = posixpath.split(name)
        variable = _variable(checked_labels(array, name) if _dims(array) == (base,) else array)
        # Unnamed arrays share no dimensions, so each stands in a group of its own.
        variables[folder if _dims(array) or not array.ndim else f"{name}/.."][base] = variable
    groups = {folder: xr.Dataset(members) for folder, members in variables.items()}
    return Contents(groups, lambda name: absent_chunks(arrays[name]))


def absolute(store: Store) -> Store:
    """Under another working directory, a store with a relative path would hold nothing."""
    if isinstance(store, LocalStore):
        return type(store)(store.root.absolute(), read_only=True)
    if isinstance(store, ZipStore) and store.path:
        return type(store)(store.path.absolute(), mode="r")
    return store


def _dims(array: zarr.Array[Any]) -> tuple[str, ...]:
    names: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    return tuple(name or f"dim_{axis}" for axis, name in enumerate(names))


def _variable(array: zarr.Array[Any]) -> xr.Variable:
    attrs: dict[str, Any] = {name: value for name, value in array.attrs.items() if name != "_ARRAY_DIMENSIONS"}
    version = array.metadata.zarr_format
    # In v2 the fill value marks missing data, but 0 is Zarr's default and far likelier to be a value.
    if version == 2 and array.dtype.kind in "iuf" and array.fill_value:
        attrs.setdefault("_FillValue", array.fill_value)
    elif array.dtype.kind == "f" and isinstance(attrs.get("_FillValue"), str):  # xarray's spelling in v3
        (attrs["_FillValue"],) = struct.unpack("<d", base64.standard_b64decode(attrs["_FillValue"]))
    sizes = list(zip(_dims(array) or numbered_dims(array.ndim), array.shape, strict=True))
    return lazy_variable(reader(array), sizes, array.dtype, array.chunks, attrs)


def absent_chunks(array: zarr.Array[Any]) -> list[str]:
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
