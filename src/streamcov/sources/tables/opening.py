"""From table files or a DataFrame to a Source. Values are read once, into scratch."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from streamcov.sources.source import Request, Source, opening
from streamcov.sources.tables.long import long_source
from streamcov.sources.tables.table import Table
from streamcov.sources.tables.text import TextTable
from streamcov.sources.tables.typed import FrameTable, ParquetTable
from streamcov.sources.tables.wide import wide_source


def _open(path: Path, request: Request) -> Table:
    with path.open("rb") as file, opening(path):
        return (
            ParquetTable(path, request.options.na_values)
            if file.read(4) == b"PAR1"
            else TextTable(path, request.options)
        )


def _source(tables: Iterable[Table], request: Request) -> Source:
    return (long_source if request.options.long else wide_source)(tables, request)


def table_source(paths: list[Path], request: Request) -> Source:
    return _source((_open(path, request) for path in paths), request)


def frame_source(frame: pd.DataFrame, request: Request) -> Source:
    return _source([FrameTable(frame, request.options.na_values)], request)
