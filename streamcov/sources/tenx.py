"""What 10x Genomics' Cell Ranger writes: an HDF5 file, or a Matrix Market file with its features and barcodes."""

import io
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from streamcov.errors import InputError
from streamcov.options import Options
from streamcov.sources.anndata import DIMS, Columns, cell_source, h5ad_opener, sparse_variable
from streamcov.sources.files import companion
from streamcov.sources.lazy import Box, lazy_variable
from streamcov.sources.limits import check_size, checked_labels
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import Request, Source
from streamcov.sources.spool import deal

ENTRY = np.dtype([("cell", "i4"), ("gene", "i4"), ("count", "f8")])
BUCKET_VALUES = 2**20  # once dense
FEATURES = {
    "gene_ids": "id",
    "feature_types": "feature_type",
    "genome": "genome",
}  # as Scanpy and as the file name them


def _source(values: Mosaic, barcodes: Any, genes: Any, columns: Columns, options: Options, title: str) -> Source:
    if options.var not in ((), ("X",)):
        raise InputError(f"{title} holds one matrix. Leave out --var.")
    source = cell_source(values, [(barcodes, {}), (genes, columns)], "X", options, title)
    kinds = sorted(set(columns["feature_types"]())) if "feature_types" in columns else []
    if kinds[1:] and "feature_types" not in source.frame:
        return replace(
            source, notes=(f"The features are of several types. --select 'feature_types={kinds[-1]}' keeps one.",)
        )
    return source


def _texts(stored: Any) -> Any:
    return checked_labels(stored, stored.name).asstr("utf-8")[:]


def open_hdf5(path: Path, options: Options) -> Source | None:
    """None for any other HDF5 file. Before Cell Ranger 3 there is a group for each genome."""
    opener = h5ad_opener(path)
    with opener() as root:
        groups = [
            name for name, group in root.items() if hasattr(group, "keys") and {"barcodes", "indptr"} <= set(group)
        ]
        if not groups:
            return None
        if groups[1:] and not (len(options.var) == 1 and options.var[0] in groups):
            raise InputError(f"There are several genomes in {path}. Give --var one of: {', '.join(groups)}.")
        group = root[name := options.var[0] if groups[1:] else groups[0]]
        genes = group["features/name" if "features" in group else "gene_names"]
        paths = (
            {label: f"features/{own}" for label, own in FEATURES.items()}
            if "features" in group
            else {"gene_ids": "genes"}
        )
        columns = {label: partial(_texts, group[own]) for label, own in paths.items() if own in group}
        # Genes by cells in columns is cells by genes in rows.
        values = sparse_variable(opener, name, tuple(group["shape"][:].tolist())[::-1], False, group["data"].dtype)
        options = replace(options, var=()) if groups[1:] else options
        return _source(Mosaic.of(values), _texts(group["barcodes"]), _texts(genes), columns, options, str(path))


def _read_buckets(folder: Path, height: int, p: int, box: Box) -> Any:
    first, stop = box[0].start // height, -(-box[0].stop // height)
    entries = np.concatenate([np.fromfile(folder / str(bucket), ENTRY) for bucket in range(first, stop)])
    places = (entries["cell"] - np.int64(first * height)) * p + entries["gene"]
    dense = np.bincount(places, entries["count"], (stop - first) * height * p).reshape(-1, p)
    return dense[box[0].start - first * height : box[0].stop - first * height, box[1]]


def _heading(path: Path) -> tuple[int, list[int], bool]:
    """The number of lines before the entries; the numbers of genes, cells and entries; and whether they are counts."""
    with io.TextIOWrapper(pa.input_stream(path), "utf-8", "replace") as lines:
        kind = lines.readline().lower().split()
        if kind[:3] != ["%%matrixmarket", "matrix", "coordinate"] or kind[3:] not in (
            ["integer", "general"],
            ["real", "general"],
        ):
            raise InputError(f"{path} is not a general sparse Matrix Market file of numbers. Write it again as one.")
        count, line = next(((k, line) for k, line in enumerate(lines, 2) if line.strip() and line[0] != "%"), (0, ""))
    return count, [int(word) for word in line.split()], kind[3] == "integer"


def _lines(path: Path) -> pd.DataFrame:
    return pd.read_csv(pa.input_stream(path), sep="\t", header=None, dtype=object, na_filter=False, quoting=3)


def open_matrix_market(path: Path, request: Request) -> Source:
    """SciPy would hold every entry at once. Here they are dealt into scratch, by runs of cells."""
    if not path.name.lower().removesuffix(".gz").endswith("matrix.mtx"):
        raise InputError(
            f"{path} is not named as 10x does. Give a folder with matrix.mtx, features.tsv and barcodes.tsv."
        )
    features = _lines(companion(path, "features.tsv.gz", "features.tsv", "genes.tsv.gz", "genes.tsv"))
    barcodes = _lines(companion(path, "barcodes.tsv.gz", "barcodes.tsv"))[0].to_numpy()
    skipped, (p, n, n_entries), are_counts = _heading(path)
    if (n, p) != (len(barcodes), len(features)):
        raise InputError(
            f"{path} has {p:,} features of {n:,} cells, but {len(features):,} and {len(barcodes):,} are listed beside "
            "it. The files are not of one set: copy them again."
        )
    check_size(n, p, f"in {path}", least=1)
    folder, height, count, largest = request.scratch(), max(1, BUCKET_VALUES // p), 0, 0.0
    for bucket in range(-(-n // height)):
        (folder / str(bucket)).touch()
    for batch in pyarrow.csv.open_csv(
        pa.input_stream(path),
        pyarrow.csv.ReadOptions(
            skip_rows=skipped, column_names=["gene", "cell", "count"], block_size=2**22, use_threads=False
        ),
        pyarrow.csv.ParseOptions(delimiter=" "),
        pyarrow.csv.ConvertOptions(
            column_types={name: pa.from_numpy_dtype(ENTRY[name]) for name in ("gene", "cell", "count")}
        ),
    ):
        cells, genes, counts = (np.asarray(batch[name]) for name in ("cell", "gene", "count"))
        if not ((cells >= 1) & (cells <= n) & (genes >= 1) & (genes <= p)).all():
            raise InputError(f"{path} has an entry outside its {p:,} × {n:,} matrix. Write it again.")
        entries = np.rec.fromarrays([cells - 1, genes - 1, counts], ENTRY)
        deal(entries, (cells - 1) // height, folder)
        count, largest = count + len(entries), max(largest, abs(counts).max(initial=0))
    if count != n_entries:
        raise InputError(f"{path} has {count:,} of its {n_entries:,} entries. It is truncated: copy it again.")
    dtype = "f4" if are_counts and largest < 2**24 else "f8"
    values = lazy_variable(partial(_read_buckets, folder, height, p), [(DIMS[0], n), (DIMS[1], p)], dtype, (height, p))
    values.encoding["read_bytes"] = 8
    columns = {name: features[k].to_numpy for k, name in ((0, "gene_ids"), (2, "feature_types")) if k in features}
    genes = features[min(1, features.shape[1] - 1)].to_numpy()
    return _source(Mosaic.of(values), barcodes, genes, columns, request.options, str(path))
