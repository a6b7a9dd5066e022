"""Writers of other tools' files. Each takes its rows or entries in batches."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from streamcov.results.estimate import Entries

FORMULA = r"\s*[=+\-@]|[\t\r]"  # how text begins that a spreadsheet would run
COUNT_WIDTH = 20


def inert(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Spreadsheets take a cell that begins with an apostrophe as text."""
    runs = texts.str.match(FORMULA) & pd.to_numeric(texts, errors="coerce").isna()
    return texts.mask(runs, "'" + texts)


def write_parquet(path: Path, tables: Iterator[pa.Table]) -> None:
    """There is at least one table."""
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def write_rows(file: IO[bytes], tables: Iterable[pa.Table], separator: str, quoting: str = "none") -> int:
    options, count = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting), 0
    for table in tables:
        pyarrow.csv.write_csv(table, file, options)
        count += len(table)
    return count


def write_text(path: Path, tables: Iterator[pa.Table], separator: str, quoting: str = "needed") -> None:
    """There is at least one table."""
    first = next(tables)
    with path.open("wb") as file:
        names = pd.DataFrame(columns=inert(pd.Series(first.column_names)))
        file.write(names.to_csv(sep=separator, index=False, lineterminator="\n").encode())
        write_rows(file, [first], separator, quoting)
        write_rows(file, tables, separator, quoting)


def write_matrix_market(path: Path, batches: Iterable[Entries], p: int) -> None:
    with path.open("wb") as file:
        file.write(f"%%MatrixMarket matrix coordinate real symmetric\n{p} {p} ".encode())
        place = file.tell()
        file.write(b" " * COUNT_WIDTH + b"\n")
        nonzero = map(Entries.nonzero, batches)
        lower = (
            pa.table([np.maximum(i, j) + 1, np.minimum(i, j) + 1, values], list("ijv")) for i, j, values in nonzero
        )
        count = write_rows(file, lower, " ")
        file.seek(place)
        file.write(f"{count:{COUNT_WIDTH}}".encode())


def write_npz(path: Path, batches: Iterable[Entries], p: int) -> None:
    """As `scipy.sparse.save_npz` stores a COO array. An archive takes one member at a time, so they wait in files."""
    types, count = {"row": "<i4", "col": "<i4", "data": "<f8"}, 0
    with ExitStack() as stack:
        columns = [stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for _ in types]
        for entries in map(Entries.mirrored, batches):
            count += len(entries.i)
            for file, column, kind in zip(columns, entries, types.values(), strict=True):
                file.write(np.asarray(column, kind).data)
        small: dict[str, Any] = {"format": b"coo", "shape": (p, p), "_is_array": True}
        with path.open("wb") as start:
            np.savez(start, **small)
        with zipfile.ZipFile(path, "a") as archive:
            for file, (name, kind) in zip(columns, types.items(), strict=True):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(
                        member, {"descr": kind, "fortran_order": False, "shape": (count,)}
                    )
                    file.seek(0)
                    shutil.copyfileobj(file, member, 2**22)
