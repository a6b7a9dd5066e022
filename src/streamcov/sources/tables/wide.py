"""Tables with a row for each observation and a column for each variable."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.sources.source import SAMPLE, Request, Source, frame_of
from streamcov.sources.spool import Spool
from streamcov.sources.tables.columns import (
    ID_NAMES,
    TIME_NAMES,
    Labels,
    key_of,
    listing,
    matching_columns,
    split_columns,
    time_texts,
)
from streamcov.sources.tables.table import Table
from streamcov.sources.tables.times import TimeReader, texts_of

ROWS, VARIABLE, TIME = "row", "variable", "time"
TOTALS = {"total", "totals", "grandtotal", "sum", "summe", "mean", "average"}


def _spool_table(
    table: Table, values: list[int], labels: list[int], spool: Spool, offset: int
) -> tuple[list["pd.Series[str]"], NDArray[np.bool_], str | None]:
    """The labels' text, the rows that are observations, and a note if the last is not."""
    places, texts = np.full(len(table.names), -1), defaultdict(list)
    places[values] = range(len(values))
    filled, sums, last = np.zeros(0, bool), np.zeros(len(values)), np.zeros((2, len(values)))
    for block in table.blocks(sorted(labels + values), together=False):
        columns = np.array(block.columns)[np.argsort(places[block.columns])]
        for k in columns[places[columns] < 0]:
            texts[k].append(texts_of(block.cells([k])))
        columns = columns[places[columns] >= 0]
        filled = np.pad(filled, (0, max(0, block.first + block.n_rows - len(filled))))
        # Another file's order may scatter a block's columns over the matrix.
        for run in filter(len, np.split(columns, np.flatnonzero(np.diff(places[columns]) > 1) + 1)):
            numbers, where = table.values(block, run.tolist()), places[run]
            spool.add(offset + block.first, where[0], numbers.T)
            present = ~np.isnan(numbers)
            rows = np.flatnonzero(present.any(axis=0))
            filled[block.first + rows] = True
            sums[where] += numbers.sum(axis=1, where=present, dtype=float)
            if len(rows):
                last[0, where], last[1, where] = numbers[:, rows[-1]], block.first + rows[-1]
    columns_of_text = [pd.concat(texts[k] or [pd.Series([], dtype=object)], ignore_index=True) for k in labels]
    kept, note = filled.copy(), None
    for column in columns_of_text:  # a row with a date or a number for a label, but no values, is a gap in all
        kept |= column.str.match(r"\d" if values else ".").to_numpy(bool)
    if filled.any():
        end = int(np.flatnonzero(filled)[-1])
        adds_up = (
            end > 4 and (last[1] == end).all() and last[0].any() and np.allclose(sums, 2 * last[0], rtol=1e-6, atol=0)
        )
        if (adds_up and len(values) > 1) or any(key_of(column[end]) in TOTALS for column in columns_of_text):
            kept[end], note = False, f"{table.title}, {table.place(end)}, holds totals and is left out."
    return columns_of_text, kept, note


def _row_labels(first: Table, labels: Labels, dim: str) -> tuple[dict[str, Any], list[int], str]:
    """The coordinates of the rows, the columns that give their times, and why there may be none."""
    coordinates: dict[str, Any] = {}
    time_columns, problem = list[int](), "it has no column of dates"
    if found := time_texts(first.names, labels, first.numeric):
        reader, (time_columns, texts) = TimeReader(), found
        reader.look(texts)
        problem = reader.problem or ""
        if not problem:
            coordinates[TIME] = dim, reader.read(texts)
    others = [k for k in labels if k not in time_columns or problem]
    # Ids are named as such, or else are the first labels that never repeat.
    ids = [k for name in ID_NAMES for k in others if key_of(first.names[k]) == name]
    ids += [k for k in others if k not in time_columns and labels[k].is_unique]
    if ids:
        coordinates[SAMPLE if dim == ROWS else VARIABLE] = dim, labels[ids[0]].to_numpy(object)
    for k in others:
        name = first.names[k] or f"column {k + 1}"
        if k not in ids[:1]:
            coordinates[f"{name}_" if name in (TIME, ROWS, VARIABLE, SAMPLE) else name] = (
                dim,
                labels[k].to_numpy(object),
            )
    return coordinates, time_columns, problem


def _dated_columns(names: NDArray[Any]) -> dict[str, Any]:
    """The times of a transposed table whose header holds dates."""
    reader, texts = TimeReader(), pd.Series(names, dtype=object)
    if time_texts([""], {0: texts}, [False]):
        reader.look(texts)
    return {} if reader.problem else {TIME: (ROWS, reader.read(texts))}


def wide_source(tables: Iterable[Table], request: Request) -> Source:
    options, tables = request.options, iter(tables)
    if set(options.dim) - {ROWS, TIME}:
        raise InputError(
            "The observations of a table are its rows. Give --transpose, not --dim, if they are its columns."
        )
    first, dims = next(tables), (VARIABLE, ROWS) if options.transpose else (ROWS, VARIABLE)
    values, labels = split_columns(first, options.var)
    if not values and not request.labels_suffice:
        raise InputError(f"{first.title} has no column of numbers, only: {listing(first.names)}. Check its separators.")
    spool, parts, offset = Spool(request.scratch(), dims), [], 0
    for table in itertools.chain([first], tables):
        own = (matching_columns(first, table, columns) for columns in (values, labels))
        parts.append(_spool_table(table, next(own), next(own), spool, offset))
        offset += len(parts[-1][1])
    if not values:
        spool.add(0, 0, np.empty((offset, 0)))
    kept = np.concatenate([rows for _, rows, _ in parts])
    texts = {
        k: pd.concat([columns[place] for columns, *_ in parts], ignore_index=True)[kept].reset_index(drop=True)
        for place, k in enumerate(labels)
    }
    coordinates, time_columns, problem = _row_labels(first, texts, dims[0])
    names = np.array([first.names[k] for k in values], object)
    coordinates[SAMPLE if options.transpose else VARIABLE] = dims[1], names
    timed = [k for k in labels if key_of(first.names[k]) in TIME_NAMES and not options.transpose]
    if options.transpose:
        coordinates = _dated_columns(names) | coordinates
    elif not time_columns and (numbered := [k for k in timed if first.numeric[k]]):  # seconds, say
        coordinates[TIME] = ROWS, pd.to_numeric(texts[numbered[0]], errors="coerce").to_numpy(float)
    taken = {
        "values": len(values),
        "time": [first.names[k] for k in time_columns],
        "labels": [first.names[k] or f"column {k + 1}" for k in labels if k not in time_columns],
    }
    source = Source(
        values=spool.mosaic(first.title),
        frame=frame_of({}),
        observation_dims=(ROWS,),
        ordered=bool(timed or (time_columns and not options.transpose)) or None,
        details={"columns": taken | first.details},
        notes=tuple(note for *_, note in parts if note),
        has_dates=bool(time_columns),
        time_problem=problem,
    )
    return replace(source.take(dims[0], kept), frame=frame_of(coordinates))
