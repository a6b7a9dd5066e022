"""Tables whose columns have types: Parquet files and DataFrames."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from streamcov.errors import InputError
from streamcov.sources.tables.cells import Numbers, tidy
from streamcov.sources.tables.table import SAMPLE_ROWS, Block, Table, is_text

BLOCK_CELLS = 2**21
UNNAMED = ("__index_level_", "__null_dask_index__")


def _is_numeric(kind: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null
    return any(test(kind) for test in tests)


def _mostly_numbers(cells: Any, numbers: Numbers) -> bool:
    """One text cell turns a whole column of numbers into text, which must not pass as a label."""
    cells = tidy(cells.cast(pa.string()))
    return bool(2 * numbers.is_number(cells).sum() > (~numbers.is_missing(cells)).sum())


def _groups(columns: list[int], n_rows: int, together: bool) -> list[list[int]]:
    width = len(columns) if together else max(1, BLOCK_CELLS // max(1, min(n_rows, 2**16)))
    return [columns[start : start + width] for start in range(0, len(columns), width)]


def _block(first: int, columns: list[int], arrays: list[Any]) -> Block:
    by_column = dict(zip(columns, arrays, strict=True))

    def cells(wanted: Sequence[int]) -> Any:
        chosen = [by_column[k] for k in wanted]
        if len({array.type for array in chosen}) > 1:
            chosen = [array if is_text(array.type) else array.cast(pa.float64(), safe=False) for array in chosen]
            if any(is_text(array.type) for array in chosen):
                chosen = [array.cast(pa.string()) for array in chosen]
        return pa.concat_arrays(chosen)

    return Block(first, len(arrays[0]), columns, cells)


def partitions(path: Path) -> dict[str, str]:
    """The values that a data set keeps in its folders' names, such as year=2020."""
    folders = list(takewhile(lambda name: "=" in name, reversed(path.parts[:-1])))
    return {key: value for key, _, value in (name.partition("=") for name in reversed(folders))}


class ParquetTable(Table):
    def __init__(self, path: Path, na_values: tuple[str, ...]) -> None:
        super().__init__(str(path), Numbers(na_values))
        self._file = pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
        schema = self._file.schema_arrow
        if schema.names != [self._file.schema.column(k).path for k in range(len(self._file.schema))]:
            raise InputError(f"{path} has nested columns. Save it with one column for each variable.")
        self._folders = {key: unquote(value) for key, value in partitions(path).items() if key not in schema.names}
        self.names = ["" if name.startswith(UNNAMED) else name.strip() for name in (*schema.names, *self._folders)]
        self.numeric = [_is_numeric(kind) for kind in schema.types] + [False] * len(self._folders)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.index = {k for k, name in enumerate(schema.names) if name in index}
        if texts := [k for k, kind in enumerate(schema.types) if is_text(kind)]:
            for batch in islice(self._batches(texts, SAMPLE_ROWS), 1):
                for k, cells in zip(texts, batch.columns, strict=True):
                    self.numeric[k] = _mostly_numbers(cells, self.numbers)

    def _batches(self, columns: list[int], n_rows: int) -> Any:
        groups = range(self._file.num_row_groups)  # by index, since names may repeat
        return self._file.reader.iter_batches(n_rows, row_groups=groups, column_indices=columns, use_threads=False)

    def blocks(self, columns: list[int], together: bool) -> Iterator[Block]:
        for group in _groups(columns, self._file.metadata.num_rows, together):
            first, stored = 0, [k for k in group if k < len(self.names) - len(self._folders)]
            constant = [self._folders[self.names[k]] for k in group[len(stored) :]]
            for batch in self._batches(stored or [0], max(1, BLOCK_CELLS // len(group))):
                yield _block(first, group, batch.columns[: len(stored)] + [pa.repeat(c, len(batch)) for c in constant])
                first += len(batch)


class FrameTable(Table):
    def __init__(self, frame: pd.DataFrame, na_values: tuple[str, ...]) -> None:
        super().__init__("the DataFrame", Numbers(na_values))
        self._frame, index = frame, frame.index
        plain = isinstance(index, pd.RangeIndex) and (index.name, index.start, index.step) == (None, 0, 1)
        self._levels = [] if plain else [index.get_level_values(k) for k in range(index.nlevels)]
        names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
        self.names = [str(level.name or "") for level in self._levels] + names
        self.numeric = [False] * len(self._levels) + [kind.kind in "biuf" for kind in frame.dtypes]
        for k in range(len(self._levels), len(self.names)):
            if not self.numeric[k] and is_text((cells := self._column(k, slice(SAMPLE_ROWS))).type):
                self.numeric[k] = _mostly_numbers(cells, self.numbers)

    def _column(self, k: int, rows: slice) -> Any:
        column = self._levels[k][rows] if k < len(self._levels) else self._frame.iloc[rows, k - len(self._levels)]
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.array.to_timestamp()
        elif column.dtype.kind == "O":  # cells of any type
            return pa.array(np.asarray(column).astype(str), pa.string(), mask=np.asarray(pd.isna(column)))
        array = pa.array(column)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array

    def blocks(self, columns: list[int], together: bool) -> Iterator[Block]:
        for group in _groups(columns, len(self._frame), together):
            step = max(1, BLOCK_CELLS // len(group))
            for first in range(0, len(self._frame), step):
                yield _block(first, group, [self._column(k, slice(first, first + step)) for k in group])
