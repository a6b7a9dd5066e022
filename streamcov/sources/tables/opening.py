"""From table files or a DataFrame to a Source. Values are read once, into scratch."""

import gc
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from streamcov.sources.source import Request, Source, opening
from streamcov.sources.tables.long import long_source
from streamcov.sources.tables.table import Table
from streamcov.sources.tables.text import TextTable
from streamcov.sources.tables.typed import FrameTable, ParquetTable
from streamcov.sources.tables.wide import wide_source

MANY_ROWS = 100_000


def _open(path: Path, request: Request) -> Table:
    with path.open("rb") as file, opening(path):
        if file.read(4) == b"PAR1":
            return ParquetTable(path, request.options.na_values)
        return TextTable(path, request.options, request.memory)


def _source(tables: Iterable[Table], request: Request) -> Source:
    source = (long_source if request.options.long else wide_source)(tables, request)
    if source.n > MANY_ROWS:  # pandas keeps the labels' text in cycles
        gc.collect()
    pa.default_memory_pool().release_unused()  # nothing else in the run could use it
    return source


def table_source(paths: list[Path], request: Request) -> Source:
    return _source((_open(path, request) for path in paths), request)


def frame_source(frame: pd.DataFrame, request: Request) -> Source:
    return _source([FrameTable(frame, request.options.na_values)], request)
