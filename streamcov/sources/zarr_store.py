"""Zarr v2 and v3: arrays and groups, in folders or zip files, with or without dimension names."""

import asyncio
import base64
import itertools
import json
import math
import posixpath
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr
import zarr
from zarr.abc.store import Store
from zarr.registry import get_pipeline_class
from zarr.storage import LocalStore, MemoryStore, StorePath, ZipStore

from streamcov.errors import InputError
from streamcov.sources.arrays import Contents
from streamcov.sources.cf.masks import numbers
from streamcov.sources.lazy import Box, Reader, lazy_variable, numbered_dims
from streamcov.sources.limits import MOST_CHUNKS, checked_labels
from streamcov.storage import for_zarr, is_web

METADATA = ("zarr.json", ".zarray", ".zgroup")
MOST_NAMED = 5

Node = zarr.Array[Any] | zarr.Group


def is_store(path: Path) -> bool:
    """A web server may deny that the folder itself exists, or answer any name below a file with that file."""
    return not (is_web(path) and "?" in str(path)) and any((path / name).exists() for name in METADATA)


def _root(store: Any, path: str = "") -> Node:
    """Consolidated metadata go stale when rows are appended."""
    try:
        return zarr.open_group(store, path=path, mode="r", use_consolidated=False)
    except (FileNotFoundError, ValueError):
        return zarr.open_array(store, path=path, mode="r")


def open_node(path: Path) -> Node:
    """The root of the store in a folder or a zip file."""
    if is_store(path):
        return _root(for_zarr(path))
    if path.is_dir():
        raise InputError(f"{path} is a folder but not a Zarr store. Give a store, or files inside the folder.")
    with zipfile.ZipFile(path) as archive:
        roots = [posixpath.dirname(name) for name in archive.namelist() if posixpath.basename(name) in METADATA]
    if not roots:
        raise InputError(f"{path} is a zip file without a Zarr store in it. Unpack it, or save a workbook as CSV.")
    # Zipping a store's folder puts the store one level down.
    return _root(ZipStore(path, mode="r"), min(roots, key=len))


def fresh(node: Node) -> Node:
    return node if isinstance(node, zarr.Array) else _root(node.store, node.path)


class _LoopNotingStore(MemoryStore):
    async def set(self, *arguments: Any, **more: Any) -> None:
        self.loop = asyncio.get_running_loop()


def _zarr_loop() -> asyncio.AbstractEventLoop:
    """A store's methods are coroutines, and a remote one works only on Zarr's event loop, which any store is shown."""
    zarr.create_group(store := _LoopNotingStore())
    return store.loop


def _listed(keys: Any) -> list[str]:
    """Nothing, where a server lists no folders."""

    async def gather() -> list[str]:
        return [key async for key in keys]

    listing = asyncio.run_coroutine_threadsafe(gather(), _zarr_loop())
    try:
        return listing.result()
    except Exception:  # each file system has its own
        return []


def _consolidated(place: StorePath, version: Any) -> list[str]:
    """The paths of the members, which serve where there is no listing."""
    file = place / (".zmetadata" if version == 2 else "zarr.json")
    text = asyncio.run_coroutine_threadsafe(file.get(), _zarr_loop()).result()
    about = json.loads(text.to_bytes()) if text else {}
    keys = (about if version == 2 else about.get("consolidated_metadata") or {}).get("metadata", {})
    return [posixpath.dirname(key) if version == 2 else key for key in keys]


def members(group: zarr.Group, prefix: str = "") -> Iterator[tuple[str, zarr.Array[Any] | Exception]]:
    """Each array at any depth, or why it cannot be opened. Zarr's own walk ends at the first such."""
    listed = [name.strip("/") for name in _listed(group.store.list_dir(group.path))]
    is_listed = bool(set(listed) & set(METADATA))
    names = listed if is_listed else listed + _consolidated(group.store_path, group.metadata.zarr_format)
    for name in sorted({name for name in names if name not in ("", *METADATA) and name[0] not in ".?"}):
        try:
            node = group.get(name)
        except (ValueError, TypeError, KeyError) as error:
            yield prefix + name, error
            continue
        if isinstance(node, zarr.Array):
            yield prefix + name, node
        elif node is not None:
            yield from members(node, f"{prefix}{name}/")


def fused_pipeline() -> AbstractContextManager[Any]:
    """For the command line alone, since Zarr's settings are the whole process's.

    Zarr's usual pipeline changes threads several times for each chunk, and the fused one reads chunks of 50 × 100
    twice as fast. Zarr's releases for Python 3.11 lack it.
    """
    fused = {"codec_pipeline.path": "zarr.core.codec_pipeline.FusedCodecPipeline"}
    if zarr.config.get("codec_pipeline.path").endswith(".BatchedCodecPipeline"):  # else the user has chosen
        with suppress(ValueError):
            with zarr.config.set(fused):
                get_pipeline_class()  # raises if there is none
            return zarr.config.set(fused)
    return nullcontext()


def _read(store: Store, path: str, version: Any, box: Box) -> Any:
    try:
        return zarr.open_array(store, path=path, mode="r", zarr_format=version)[box]
    except OSError as error:
        raise OSError(
            f"{path or 'the array'}[{', '.join(f'{side.start}:{side.stop}' for side in box)}]: {error}"
        ) from error


def reader(array: zarr.Array[Any]) -> Reader:
    return partial(_read, absolute(array.store), array.path, array.metadata.zarr_format)


def zarr_contents(node: Node) -> Contents:
    found = {node.basename or "data": node} if isinstance(node, zarr.Array) else dict(members(node))
    arrays = {name: array for name, array in found.items() if isinstance(array, zarr.Array)}
    variables: dict[str, dict[str, xr.Variable]] = defaultdict(dict)
    for name, array in arrays.items():
        folder, base = posixpath.split(name)
        variable = _variable(checked_labels(array, name) if _dims(array) == (base,) else array)
        # Unnamed arrays share no dimensions, so each stands in a group of its own.
        variables[folder if _dims(array) or not array.ndim else f"{name}/.."][base] = variable
    groups = {folder: xr.Dataset(own) for folder, own in variables.items()}
    unreadable = {name: str(error).rstrip(".") for name, error in found.items() if name not in arrays}
    return Contents(groups, lambda name: absent_chunks(arrays[name]), unreadable=unreadable)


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
    if array.dtype.kind == "f" and isinstance(mark := attrs.get("_FillValue"), str) and mark.endswith("="):
        (attrs["_FillValue"],) = struct.unpack("<d", base64.standard_b64decode(mark))  # xarray's spelling in v3
    # The fill value marks missing data, but 0 is Zarr's default and far likelier to be a value.
    if array.dtype.kind in "iuf" and array.fill_value and array.fill_value == array.fill_value:
        attrs["missing_value"] = [array.fill_value, *numbers(attrs.get("missing_value", []))]
    sizes = list(zip(_dims(array) or numbered_dims(array.ndim), array.shape, strict=True))
    return lazy_variable(reader(array), sizes, array.dtype, array.chunks, attrs)


def absent_chunks(array: zarr.Array[Any]) -> list[str]:
    """Zarr reads an absent chunk as the fill value, and says nothing."""
    if not array.store.supports_listing:
        return []
    prefix = f"{array.path}/" if array.path else ""
    grid = [range(-(-size // step)) for size, step in zip(array.shape, array.shards or array.chunks, strict=True)]
    total = math.prod(map(len, grid))
    if total > MOST_CHUNKS:
        raise InputError(f"The array has {total:,} chunks; the limit is {MOST_CHUNKS:,}. Store it in larger ones.")
    keys = {key.removeprefix(prefix) for key in _listed(array.store.list_prefix(prefix))}
    if not keys & set(METADATA):  # then it is no listing
        return []
    absent = (key for key in map(array.metadata.encode_chunk_key, itertools.product(*grid)) if key not in keys)
    if not (named := [prefix + key for key in itertools.islice(absent, MOST_NAMED)]):
        return []
    count = len(named) + sum(1 for _ in absent)
    unit, fill = "shards" if array.shards else "chunks", array.fill_value or 0
    names = ", ".join(named) + " and others" * (count > len(named))
    return [
        f"{count:,} of {total:,} {unit} {'is' if count == 1 else 'are'} absent and read as the fill value, "
        f"{fill}: {names}."
    ]
