"""AnnData as .h5ad, Zarr or an object, and SciPy's arrays. Sparse matrices are made dense a box at a time.

anndata reads the annotations; its import takes 0.25 s. The matrix is read by the code that 10x's files and SciPy's
arrays need in any case. anndata's backed mode would break the memory bound, since it loads every layer whole.
"""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr
import zarr

from streamcov.errors import InputError
from streamcov.options import Options
from streamcov.sources.lazy import Box, contiguous_chunks, lazy_variable
from streamcov.sources.limits import checked_labels
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import SAMPLE, Source, extra, frame_of
from streamcov.storage import as_path

Opener = Callable[[], AbstractContextManager[Any]]  # gives the root, whose members h5py and Zarr index alike
Columns = Mapping[str, Callable[[], Any]]  # each is read when it is called
DIMS = ("obs", "genes")
BLOCK_VALUES = 2**22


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
        data, indices = (root[name][key][starts[0] : starts[-1]] for key in ("data", "indices"))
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
    return sparse_variable(opener, name, shape, by_column, stored["data"].dtype)


def sparse_variable(opener: Opener, name: str, shape: tuple[int, ...], by_column: bool, dtype: Any) -> xr.Variable:
    """Of the group with `data`, `indices` and `indptr`."""
    width = shape[not by_column]
    lines = contiguous_chunks((shape[by_column], width))[0], width
    read = partial(_read_sparse, opener, name, by_column, width)
    return lazy_variable(read, list(zip(DIMS, shape, strict=True)), dtype, lines[:: -1 if by_column else 1])


def _plain(column: Any) -> Any:
    """Numbers with NaN where they are missing, and anything else as text with "" there."""
    values = pd.Series(column)
    if values.dtype.kind not in "biuf":
        return values.astype(str).where(values.notna(), "").to_numpy(object)
    return values.to_numpy(float, na_value=np.nan) if values.hasnans else values.to_numpy().astype(values.dtype.type)


def _of_frame(frame: pd.DataFrame) -> tuple[Any, Columns]:
    return frame.index.astype(str).to_numpy(object), {str(name): partial(_plain, frame[name]) for name in frame}


def _annotations(root: Any, path: str, title: str) -> tuple[Any, Columns]:
    """The index of obs or var, and its other columns."""
    anndata, table = extra("anndata", title), root[path]
    if hasattr(table, "dtype"):  # before anndata 0.7: records, whose categories lie elsewhere in the file
        checked_labels(table, path)
        data = anndata.read_zarr(root) if isinstance(root, zarr.Group) else anndata.read_h5ad(root.filename, backed="r")
        return _of_frame(attrgetter(path.replace("/", "."))(data))
    if hasattr(index := table[table.attrs["_index"]], "shape"):
        checked_labels(index, path)
    if "__categories" in table:  # before 0.8 a column cannot be read alone
        return _of_frame(anndata.io.read_elem(table))

    def column(name: str) -> Any:
        return _plain(anndata.io.read_elem(table[name]))

    return column(table.attrs["_index"]), {name: partial(column, name) for name in table.attrs["column-order"]}


def _chosen(choices: Iterable[str], options: Options, title: str) -> str:
    name = (options.var or ("X",))[0].removeprefix("layers/").removesuffix(".X").removesuffix("/X")
    if name not in choices or len(options.var) > 1:
        raise InputError(f"Give --var one of the matrices in {title}: {', '.join(choices) or 'it has none'}.")
    return name


def cell_source(
    values: Mosaic, sides: Iterable[tuple[Any, Columns]], name: str, options: Options, title: str
) -> Source:
    """`sides` are the cells' and the genes' names and columns. The columns that an option names come along."""
    wanted = {text.partition("=")[0].strip("&! ").lower() for text in (*options.select, options.distance)}
    wanted |= {name.lower() for name in options.covariates} if isinstance(options.covariates, tuple) else set()
    labels, others = dict[str, Any](), list[str]()
    for dim, key, (index, columns) in zip(DIMS, (SAMPLE, DIMS[1]), sides, strict=False):
        others += columns
        labels = {name: (dim, read()) for name, read in columns.items() if name.lower() in wanted} | labels
        labels[key] = dim, index
    if any(len(column) != values.sizes[dim] for dim, column in labels.values()):
        raise InputError(f"In {title}, the cells or the genes do not match the matrix in number. Write the file again.")
    if set(options.dim) - set(DIMS) or len(options.dim) > 1:
        raise InputError(f"Give --dim one of: {', '.join(DIMS)}.")
    return Source(
        values=values,
        frame=frame_of(labels),
        observation_dims=options.dim or (DIMS[options.transpose],),
        ordered=False,
        var=(name,),
        other_labels=tuple(others),
    )


def anndata_source(opener: Opener, options: Options, title: str) -> Source:
    with opener() as root, warnings.catch_warnings(action="ignore"):  # anndata warns of every older layout
        raw = "raw." if "raw.X" in root else "raw/"
        layers = {name: f"layers/{name}" for name in (root["layers"] if "layers" in root else ())}  # noqa: SIM401
        choices = {name: path for name, path in {"X": "X", "raw": f"{raw}X", **layers}.items() if path in root}
        name = _chosen(choices, options, title)
        sides = [_annotations(root, path, title) for path in ("obs", f"{raw}var" if name == "raw" else "var")]
        return cell_source(Mosaic.of(_matrix(opener, root, choices[name])), sides, name, options, title)


def _in_blocks(matrix: Any) -> Mosaic:
    """Each is a view of a few of a sparse matrix's lines, so that a task on a cluster is sent only its own."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not min(matrix.shape):
        raise InputError(
            f"The sparse array has the shape {matrix.shape} and {matrix.dtype} values. Give a real matrix."
        )
    matrix, blocks = matrix if matrix.format == "csc" else matrix.tocsr(), []
    by_column, width = matrix.format == "csc", matrix.shape[matrix.format != "csc"]
    for first in range(0, len(matrix.indptr) - 1, step := max(1, BLOCK_VALUES // width)):
        starts = matrix.indptr[first : first + step + 1]
        own, shape = slice(starts[0], starts[-1]), (len(starts) - 1, width)[:: -1 if by_column else 1]
        arrays = {"data": matrix.data[own], "indices": matrix.indices[own], "indptr": starts - starts[0]}
        blocks.append(
            Mosaic.of(sparse_variable(partial(nullcontext, {"": arrays}), "", shape, by_column, matrix.dtype))
        )
    return Mosaic.join(blocks, DIMS[by_column])


def sparse_source(matrix: Any, options: Options) -> Source:
    return replace(
        cell_source(_in_blocks(matrix), (), _chosen(["X"], options, "the data"), options, "the data"), ordered=None
    )


def object_source(data: Any, options: Options) -> Source:
    if data.isbacked and data.is_view:
        raise InputError("A view of a backed AnnData cannot be read by parts. Give the whole of it, with select.")
    choices = {"X": data, "raw": data.raw, **dict.fromkeys(data.layers, data)}
    name = _chosen([name for name, owner in choices.items() if owner is not None], options, "the data")
    sides = _of_frame(data.obs), _of_frame(choices[name].var)
    if name in ("X", "raw") and data.isbacked:
        values = anndata_source(h5ad_opener(as_path(data.filename)), options, "the data").values
    else:
        matrix = choices[name].X if name in ("X", "raw") else data.layers[name]
        if matrix is None:
            raise InputError(f"The AnnData has no X. Give --var one of its layers: {', '.join(data.layers) or 'none'}.")
        if hasattr(matrix, "tocsr"):
            values = _in_blocks(matrix)
        else:
            values = Mosaic.of(xr.Variable(DIMS, matrix if hasattr(matrix, "dask") else np.asarray(matrix)))
    return cell_source(values, sides, name, options, "the data")
