"""Writers of other tools' files. Each takes its rows or entries in batches."""

import itertools
import shutil
import tempfile
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from streamcov.results.estimate import Entries
from streamcov.runtime.grid import spans

FORMULA = r"\s*[=+\-@]|[\t\r]"  # how text begins that a spreadsheet would run
COUNT_WIDTH = 20
BATCH_CELLS = 2**18
RENDERING_THREADS = 4


def inert(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Spreadsheets take a cell that begins with an apostrophe as text."""
    runs = texts.str.match(FORMULA) & pd.to_numeric(texts, errors="coerce").isna()
    return texts.mask(runs, "'" + texts)


def write_parquet(path: Path, tables: Iterator[pa.Table]) -> None:
    """There is at least one table."""
    first = next(tables)
    texts = [column.name for column in first.schema if not pa.types.is_primitive(column.type)]
    with pq.ParquetWriter(path, first.schema, use_dictionary=texts, write_statistics=["i", "j"]) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_each(file: IO[bytes], render: Callable[[Any], Any], batches: Iterable[Any]) -> None:
    """In order. Spelling numbers is slow, so a few batches are rendered at once."""
    waiting: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(RENDERING_THREADS) as pool:
        for batch in batches:
            waiting.append(pool.submit(render, batch))
            if len(waiting) > RENDERING_THREADS:
                file.write(waiting.popleft().result())
        file.writelines(text.result() for text in waiting)


def _rows(separator: str, quoting: str, table: pa.Table) -> pa.Buffer:
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
    pyarrow.csv.write_csv(table, text := pa.BufferOutputStream(), options)
    return text.getvalue()


def _lines(separator: str, rows: NDArray[np.float64]) -> bytes:
    cells = pa.FixedSizeListArray.from_arrays(pa.array(rows.ravel()).cast(pa.string()), rows.shape[1])
    return "\n".join([*pc.binary_join(cells.cast(pa.list_(pa.string())), separator).to_pylist(), ""]).encode()


def write_square(path: Path, matrix: NDArray[np.float64], separator: str) -> None:
    with path.open("wb") as file:
        batches = spans(0, len(matrix), 1 + BATCH_CELLS // max(1, len(matrix)))
        _write_each(file, partial(_lines, separator), (matrix[rows] for rows in batches))


def write_text(path: Path, tables: Iterator[pa.Table], separator: str, quoting: str = "needed") -> None:
    """There is at least one table."""
    first = next(tables)
    with path.open("wb") as file:
        names = pd.DataFrame(columns=inert(pd.Series(first.column_names)))
        file.write(names.to_csv(sep=separator, index=False, lineterminator="\n").encode())
        _write_each(file, partial(_rows, separator, quoting), itertools.chain([first], tables))


def write_matrix_market(path: Path, batches: Iterable[Entries], p: int) -> None:
    counts = []

    def lower_triangle() -> Iterator[pa.Table]:
        for i, j, values in map(Entries.nonzero, batches):
            counts.append(len(values))
            yield pa.table([np.maximum(i, j) + 1, np.minimum(i, j) + 1, values], list("ijv"))

    with path.open("wb") as file:
        file.write(f"%%MatrixMarket matrix coordinate real symmetric\n{p} {p} ".encode())
        place = file.tell()
        file.write(b" " * COUNT_WIDTH + b"\n")
        _write_each(file, partial(_rows, " ", "none"), lower_triangle())
        file.seek(place)
        file.write(f"{sum(counts):{COUNT_WIDTH}}".encode())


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
