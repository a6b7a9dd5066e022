"""AnnData as .h5ad or Zarr: dense, CSR or CSC. Sparse matrices are made dense a box at a time."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import xarray as xr
import zarr

from streamcov.errors import InputError
from streamcov.options import Options
from streamcov.sources.lazy import Box, contiguous_chunks, lazy_variable
from streamcov.sources.limits import checked_labels
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import SAMPLE, Source, extra, frame_of

Opener = Callable[[], AbstractContextManager[Any]]  # gives the root, whose members h5py and Zarr index alike
DIMS = ("obs", "genes")


def h5ad_opener(path: Path) -> Opener:
    return partial(extra("h5py", path).File, path, "r")


def _zarr_root(store: Any, path: str) -> AbstractContextManager[Any]:
    return nullcontext(zarr.open_group(store, path=path, mode="r", use_consolidated=False))


def zarr_opener(store: Any, path: str) -> Opener:
    return partial(_zarr_root, store, path)


def _read_dense(opener: Opener, name: str, box: Box) -> Any:
    with opener() as root:
        return root[name][box]


def _read_sparse(opener: Opener, name: str, by_column: bool, width: int, box: Box) -> Any:
    major, minor = box[::-1] if by_column else box
    with opener() as root:
        starts = root[name]["indptr"][major.start : major.stop + 1]
        data, indices = (root[name][part][starts[0] : starts[-1]] for part in ("data", "indices"))
    matrix = scipy.sparse.csr_array((data, indices, starts - starts[0]), shape=(len(starts) - 1, width))
    matrix.check_format()  # an index out of range would write outside the dense array
    dense = matrix.toarray()[:, minor]
    return dense.T if by_column else dense


def _matrix(opener: Opener, root: Any, name: str) -> xr.Variable:
    stored = root[name]
    if hasattr(stored, "dtype"):
        sizes = list(zip(DIMS, stored.shape, strict=True))
        return lazy_variable(partial(_read_dense, opener, name), sizes, stored.dtype, stored.chunks)
    attrs = dict(stored.attrs)
    shape = tuple(map(int, attrs["shape" if "shape" in attrs else "h5sparse_shape"]))
    by_column = str(attrs.get("encoding-type", attrs.get("h5sparse_format"))).startswith("csc")
    width = shape[not by_column]
    lines = contiguous_chunks((shape[by_column], width))[0], width
    read = partial(_read_sparse, opener, name, by_column, width)
    return lazy_variable(
        read, list(zip(DIMS, shape, strict=True)), stored["data"].dtype, lines[:: -1 if by_column else 1]
    )


def _whole(stored: Any) -> Any:
    return checked_labels(stored, getattr(stored, "name", "of obs or var"))[:]


def _column(stored: Any) -> Any:
    if not hasattr(stored, "dtype"):  # categorical or nullable
        if "categories" in stored:
            return np.append(_column(stored["categories"]).astype(object), "")[_column(stored["codes"])]
        values = _column(stored["values"])
        return np.where(_column(stored["mask"]), "" if values.dtype == object else np.nan, values)
    values = np.asarray(_whole(stored))
    if values.dtype.kind in "biuf":
        return values
    return np.array([text.decode() if isinstance(text, bytes) else str(text) for text in values], object)


def _annotations(table: Any, index_name: str, wanted: set[str]) -> Iterator[tuple[str, Any]]:
    if hasattr(table, "dtype"):  # the layout before anndata 0.7: one array of records
        yield index_name, _column(_whole(table)[table.dtype.names[0]])
        return
    yield index_name, _column(table[table.attrs["_index"]])
    yield from ((name, _column(table[name])) for name in table.attrs["column-order"] if name.lower() in wanted)


def anndata_source(opener: Opener, options: Options, title: str) -> Source:
    """Of the columns of `obs` and `var`, those that --select names come along."""
    with opener() as root:
        raw = "raw." if "raw.X" in root else "raw/"
        layers = {name: f"layers/{name}" for name in (root["layers"] if "layers" in root else ())}  # noqa: SIM401
        choices = {name: path for name, path in {"X": "X", "raw": f"{raw}X", **layers}.items() if path in root}
        name = (options.var or ("X",))[0].removeprefix("layers/").removesuffix(".X").removesuffix("/X")
        if name not in choices or len(options.var) > 1:
            raise InputError(f"Give --var one of the matrices in {title}: {', '.join(choices) or 'it has none'}.")
        wanted = {selection.partition("=")[0].rstrip("!").strip().lower() for selection in options.select}
        matrix = _matrix(opener, root, choices[name])
        labels = {k: (DIMS[0], column) for k, column in _annotations(root["obs"], SAMPLE, wanted)}
        genes = root[f"{raw}var" if name == "raw" else "var"]
        labels |= {k: (DIMS[1], column) for k, column in _annotations(genes, DIMS[1], wanted)}
    if any(len(column) != matrix.sizes[dim] for dim, column in labels.values()):
        raise InputError(f"In {title}, obs or var does not match the matrix {name} in length. Write the file again.")
    if set(options.dim) - set(DIMS) or len(options.dim) > 1:
        raise InputError(f"Give --dim one of: {', '.join(DIMS)}.")
    observations = options.dim or (DIMS[options.transpose],)
    return Source(
        values=Mosaic.of(matrix), frame=frame_of(labels), observation_dims=observations, ordered=False, var=(name,)
    )
