"""A result as other tools read it. The file's extension chooses the format."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.options import parse_options
from streamcov.results import formats
from streamcov.results.band import Band
from streamcov.results.edges import Columns
from streamcov.results.estimate import Entries
from streamcov.results.graph import Graph
from streamcov.results.store import read_group
from streamcov.results.stored import Stored, check_fits
from streamcov.runtime.grid import spans
from streamcov.sources.source import CONTIG, POSITION
from streamcov.storage import as_path, make_folder, replacing

SEPARATORS = {".csv": ",", ".tsv": "\t", ".ld": " ", ".txt": " "}
MATRICES = {".npz": formats.write_npz, ".mtx": formats.write_matrix_market}
EXTENSIONS = {
    "graph": (".csv", ".tsv", ".parquet", ".ld", *MATRICES, ".nc"),
    "band": (".csv", ".tsv", ".parquet", *MATRICES, ".nc"),
    "rejected": (".csv", ".tsv", ".parquet"),
    "correlation": (".ld", ".txt", ".csv", ".tsv", ".npy"),
}
PLINK_LABELS = {"CHR": CONTIG, "BP": POSITION, "SNP": "id"}
Pairs: TypeAlias = Band | Graph | pd.DataFrame
MOST_SORTED, BATCH_ROWS = 2**22, 2**17
LONG_NAMES = {
    "mean": "mean of the prepared values",
    "variance": "variance of the prepared values, with the divisor n",
    "count": "number of observations present",
    "status": "whether the variable was used",
    "degree": "number of edges",
    "rejected_degree": "number of pairs that reach the threshold and are no edges",
    "mean_edge_length": "mean length of the edges",
    "area": "share of the usable area",
    "area_weighted_degree": "share of the usable area that the cell has edges to",
}


def _label_columns(stored: Stored, spreadsheet: bool) -> pd.DataFrame:
    table = stored.labels.plain_table()
    texts = [name for name, column in table.items() if spreadsheet and column.dtype.kind == "O"]
    return table.assign(**{name: formats.inert(table[name]) for name in texts})


def _pair_columns(part: Pairs) -> Iterator[Columns]:
    """At least one batch."""
    if isinstance(part, pd.DataFrame):
        for rows in spans(0, max(1, len(part)), BATCH_ROWS):
            yield {str(name): column.to_numpy() for name, column in part[rows].items()}
    elif isinstance(part, Band):
        for i, j, values in map(Entries.nonzero, part.entries()):
            yield {"i": np.minimum(i, j), "j": np.maximum(i, j), "s": values}
    elif part.n_edges <= MOST_SORTED:
        yield from _pair_columns(part.edges)
    else:
        yield from part.batches()


def _pair_tables(part: Pairs, labels: dict[str, Any], inside: NDArray[np.bool_], plink: bool) -> Iterator[pa.Table]:
    arrays = {name: pa.array(column) for name, column in labels.items()}
    for batch in _pair_columns(part):
        kept = inside[batch["i"]] & inside[batch["j"]]
        columns = {name: column[kept] for name, column in batch.items()}
        ends = {"A": columns["i"], "B": columns["j"]} if plink else {end: columns[end] for end in "ij"}
        names = {f"{name}_{end}": array.take(ends[end]) for end in ends for name, array in arrays.items()}
        yield pa.table(names | {"R2": columns["r"] ** 2} if plink else ends | names | columns)


def _write_pairs(stored: Stored, part: Pairs, path: Path, extension: str, inside: NDArray[np.bool_]) -> None:
    table = _label_columns(stored, spreadsheet=extension != ".parquet")
    if extension == ".ld":
        if not set(PLINK_LABELS.values()) <= set(table):
            raise InputError("A PLINK .ld table needs each variant's contig, position and id. Export to .tsv instead.")
        words = {
            name: table[label].astype(str).str.replace(r'[\s",]|^$', "_", regex=True)
            for name, label in PLINK_LABELS.items()
        }
        formats.write_text(path, _pair_tables(part, words, inside, True), " ", "none")
    elif extension == ".parquet":
        formats.write_parquet(path, _pair_tables(part, dict(table.items()), inside, False))
    else:
        formats.write_text(path, _pair_tables(part, dict(table.items()), inside, False), SEPARATORS[extension])


def _write_netcdf(stored: Stored, path: Path) -> None:
    """The curves' names begin with band_ or graph_."""
    dataset = stored.variables.copy(deep=True)
    for name, text in LONG_NAMES.items():
        if name in dataset.data_vars:
            dataset[name].attrs["long_name"] = text
    dataset["status"].attrs["flag_values"] = np.array(dataset["status"].attrs["flag_values"], dataset["status"].dtype)
    if "mean_edge_length" in dataset:
        dataset["mean_edge_length"].attrs["units"] = stored.summary["graph"]["unit"]
    dataset.attrs = {"Conventions": "CF-1.10", "source": f"streamcov {stored.summary['versions']['streamcov']}"}
    for part in [part for part in ("band", "graph") if part in stored.summary]:
        curves = read_group(stored.folder, part)
        curves = curves.drop_dims([dim for dim, size in curves.sizes.items() if not size])
        dataset.update(curves.rename({name: f"{part}_{name}" for name in {*curves.variables, *curves.dims}}))
        facts = stored.summary[part].items()
        dataset.attrs |= {
            f"{part}_{k}": int(v) if isinstance(v, bool) else v for k, v in facts if isinstance(v, int | float | str)
        }
    dataset = dataset.drop_encoding()
    dataset = dataset.assign_coords(
        {name: c.astype(object) for name, c in dataset.coords.items() if c.dtype.kind == "T"}
    )
    dataset.to_netcdf(path, engine="netcdf4", encoding={name: {"_FillValue": None} for name in dataset.indexes})


def _write_correlations(stored: Stored, path: Path, beside: Path, extension: str, select: tuple[str, ...]) -> None:
    """Every r among the usable variables of a region, untapered; NaN for a pair with too little overlap."""
    kept = np.intersect1d(np.flatnonzero(stored.labels.within(select)), stored.labels.used)
    check_fits(10 * len(kept) ** 2, f"The correlations of {len(kept):,} variables", "--select for a smaller region")
    matrix = stored.reader.correlations(stored, kept, select)
    if extension == ".npy":
        with path.open("wb") as file:
            np.save(file, matrix)
    else:
        formats.write_square(path, matrix, SEPARATORS[extension])
    table = _label_columns(stored, spreadsheet=True).loc[kept]
    table = table.assign(i=kept, **{name: stored.variables[name].values.ravel()[kept] for name in ("mean", "count")})
    formats.write_text(beside, iter([pa.Table.from_pandas(table, preserve_index=False)]), "\t")


def export(
    stored: Stored,
    file: str | os.PathLike[str],
    what: str | None,
    select: Any,
    overwrite: bool,
    band: Band | None = None,
) -> None:
    """`band` stands in for the stored one."""
    target, select = as_path(file), parse_options({"select": select}, ()).select
    what, extension = (what or ("graph" if "graph" in stored.summary else "band")).lower(), target.suffix.lower()
    if what not in EXTENSIONS:
        raise InputError(f"--what cannot be {what!r}. It takes {', '.join(EXTENSIONS)}.")
    if extension not in EXTENSIONS[what]:
        raise InputError(f"Cannot export the {what} as {target.name}. End the name in {', '.join(EXTENSIONS[what])}.")
    if what != "correlation" and (needed := "graph" if what == "rejected" else what) not in stored.summary:
        raise InputError(f"{stored.path} holds no {needed}. Compute it with streamcov {needed}.")
    if select and extension == ".nc":
        raise InputError("A NetCDF export has whole maps. Leave out --select.")
    beside = target.with_suffix(".variants.tsv")
    for path in (target, beside) if what == "correlation" else (target,):
        stored.check_target(path)
        if path.is_dir() or (path.exists() and not overwrite):
            raise InputError(f"{path} exists. Give another name" + ", or --overwrite" * path.is_file() + ".")
    make_folder(target.parent)
    with replacing(target) as path:
        if what == "correlation":
            with replacing(beside) as table_path:
                return _write_correlations(stored, path, table_path, extension, select)
        if extension == ".nc":
            return _write_netcdf(stored, path)
        inside = stored.labels.within(select)
        if what == "rejected":
            return _write_pairs(stored, Graph(stored).rejected, path, extension, inside)
        part = Graph(stored) if what == "graph" else band or Band(stored)
        if extension not in MATRICES:
            return _write_pairs(stored, part, path, extension, inside)
        batches: Iterator[Entries] = (
            entries.where(inside[entries.i] & inside[entries.j]) for entries in part.entries()
        )
        return MATRICES[extension](path, batches, stored.summary["p"])
