"""A result as other tools read it. To add a format, write a function and enter it in WRITERS."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from streamcov.errors import InputError
from streamcov.options import parse_options
from streamcov.results import formats
from streamcov.results.edges import Columns
from streamcov.results.estimate import Entries
from streamcov.results.labels import as_arrays, with_labels
from streamcov.results.recorded import estimators_of
from streamcov.results.store import read_group
from streamcov.results.stored import Stored, check_fits
from streamcov.runtime.grid import spans
from streamcov.sources.source import CONTIG, POSITION
from streamcov.storage import as_path, make_folder, replacing
from streamcov.summary import to_json

File = str | os.PathLike[str]
Selections = str | Sequence[str]
SEPARATORS = {".csv": ",", ".tsv": "\t", ".ld": " ", ".txt": " "}
PLINK_LABELS = {"CHR": CONTIG, "BP": POSITION, "SNP": "id"}
BATCH_ROWS = 2**17


class Pairs(NamedTuple):
    """The pairs to export, in the two forms that files take. Neither is read until it is called."""

    rows: Callable[[], Iterable[Columns]] = tuple  # of a table, in at least one batch
    entries: Callable[[], Iterable[Entries]] = tuple  # of a matrix


def in_batches(table: pd.DataFrame) -> Iterator[Columns]:
    for rows in spans(0, max(1, len(table)), BATCH_ROWS):
        yield {str(name): column.to_numpy() for name, column in table[rows].items()}


@dataclass(frozen=True)
class Export:
    """What a writer is to write."""

    stored: Stored
    pairs: Pairs
    select: tuple[str, ...]
    target: Path  # the writer is given a temporary path, which then gets this name

    @property
    def beside(self) -> Path:
        """The table that names the rows of a square matrix."""
        return self.target.with_suffix(".variants.tsv")

    def labels(self, spreadsheet: bool) -> pd.DataFrame:
        table = self.stored.labels.plain_table()
        texts = [name for name, column in table.items() if spreadsheet and column.dtype.kind == "O"]
        return table.assign(**{name: formats.inert(table[name]) for name in texts})

    def tables(self, labels: pd.DataFrame) -> Iterator[pa.Table]:
        """The selected pairs, with these labels of their ends."""
        arrays, inside = as_arrays(labels), self.stored.labels.within(self.select)
        for batch in self.pairs.rows():
            kept = inside[batch["i"]] & inside[batch["j"]]
            yield with_labels({name: column[kept] for name, column in batch.items()}, arrays)


def _write_text(job: Export, path: Path) -> None:
    formats.write_text(path, job.tables(job.labels(spreadsheet=True)), SEPARATORS[job.target.suffix.lower()])


def _write_parquet(job: Export, path: Path) -> None:
    formats.write_parquet(path, job.tables(job.labels(spreadsheet=False)))


def _write_plink(job: Export, path: Path) -> None:
    labels = job.labels(spreadsheet=True)
    if not set(PLINK_LABELS.values()) <= set(labels):
        raise InputError("A PLINK .ld table needs each variant's contig, position and id. Export to .tsv instead.")
    words = labels[list(PLINK_LABELS.values())].astype(str).replace(r'[\s",]|^$', "_", regex=True)
    ends = {"i": "A", "j": "B"}
    names = {f"{name}_{end}": f"{word}_{ends[end]}" for end in ends for word, name in PLINK_LABELS.items()}
    tables = (
        table.select(list(names)).rename_columns(names).append_column("R2", [table["r"].to_numpy() ** 2])
        for table in job.tables(words)
    )
    formats.write_text(path, tables, " ", "none")


def _write_matrix(write: Callable[[Path, Iterable[Entries], int], None], job: Export, path: Path) -> None:
    inside = job.stored.labels.within(job.select)
    write(path, (batch.where(inside[batch.i] & inside[batch.j]) for batch in job.pairs.entries()), job.stored.facts.p)


def _write_netcdf(job: Export, path: Path) -> None:
    """The names of an estimator's curves and findings begin with its own, as in band_sure."""
    if job.select:
        raise InputError("A NetCDF export has whole maps. Leave out --select.")
    stored, dataset = job.stored, job.stored.variables.copy(deep=True)
    dataset["status"].attrs["flag_values"] = np.array(dataset["status"].attrs["flag_values"], dataset["status"].dtype)
    dataset.attrs = {"Conventions": "CF-1.10", "source": f"streamcov {stored.facts.made_by}"}
    for estimator in estimators_of(stored.facts):
        curves = read_group(stored.folder, estimator)
        curves = curves.drop_dims([dim for dim, size in curves.sizes.items() if not size])
        dataset.update(curves.rename({name: f"{estimator}_{name}" for name in {*curves.variables, *curves.dims}}))
        for name, value in to_json(getattr(stored.facts, estimator)).items():
            if isinstance(value, int | float | str):
                dataset.attrs[f"{estimator}_{name}"] = int(value) if isinstance(value, bool) else value
    dataset = dataset.drop_encoding()
    dataset = dataset.assign_coords(
        {name: c.astype(object) for name, c in dataset.coords.items() if c.dtype.kind == "T"}
    )
    dataset.to_netcdf(path, engine="netcdf4", encoding={name: {"_FillValue": None} for name in dataset.indexes})


def _write_correlations(job: Export, path: Path) -> None:
    """Every r among the usable variables of a region, untapered; NaN for a pair with too little overlap."""
    stored, extension = job.stored, job.target.suffix.lower()
    kept = np.intersect1d(np.flatnonzero(stored.labels.within(job.select)), stored.labels.used)
    check_fits(10 * len(kept) ** 2, f"The correlations of {len(kept):,} variables", "--select for a smaller region")
    matrix = stored.reader.correlations(stored, kept, job.select)
    if extension == ".npy":
        with path.open("wb") as file:
            np.save(file, matrix)
    else:
        formats.write_square(path, matrix, SEPARATORS[extension])
    table = job.labels(spreadsheet=True).loc[kept]
    table = table.assign(i=kept, **{name: stored.variables[name].values.ravel()[kept] for name in ("mean", "count")})
    with replacing(job.beside) as beside:
        formats.write_text(beside, iter([pa.Table.from_pandas(table, preserve_index=False)]), "\t")


Writers = dict[str, Callable[[Export, Path], None]]  # by the file's extension
TABLES: Writers = {".csv": _write_text, ".tsv": _write_text, ".parquet": _write_parquet}
ARRAYS: Writers = {
    ".npz": partial(_write_matrix, formats.write_npz),
    ".mtx": partial(_write_matrix, formats.write_matrix_market),
    ".nc": _write_netcdf,
}
WRITERS: dict[str, Writers] = {  # by the word for --what
    "graph": TABLES | {".ld": _write_plink} | ARRAYS,
    "band": TABLES | ARRAYS,
    "rejected": TABLES,
    "correlation": dict.fromkeys((".ld", ".txt", ".csv", ".tsv", ".npy"), _write_correlations),
}


def export(stored: Stored, what: str, pairs: Pairs | None, file: File, select: Selections, overwrite: bool) -> None:
    """`pairs` is None if the result does not hold `what`."""
    if what not in WRITERS:
        raise InputError(f"--what cannot be {what!r}. It takes {', '.join(WRITERS)}.")
    if pairs is None:
        needed = "graph" if what == "rejected" else what
        raise InputError(f"{stored.path} holds no {needed}. Compute it with streamcov {needed}.")
    job = Export(stored, pairs, parse_options({"select": select}, ()).select, as_path(file))
    if not (write := WRITERS[what].get(job.target.suffix.lower())):
        raise InputError(f"Cannot export the {what} as {job.target.name}. End the name in {', '.join(WRITERS[what])}.")
    for path in (job.target, job.beside) if write is _write_correlations else (job.target,):
        stored.check_target(path)
        if path.is_dir() or (path.exists() and not overwrite):
            raise InputError(f"{path} exists. Give another name" + ", or --overwrite" * path.is_file() + ".")
    make_folder(job.target.parent)
    with replacing(job.target) as path:
        write(job, path)
