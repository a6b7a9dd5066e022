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
from streamcov.sources.limits import OBSERVATION_BYTES, check_memory
from streamcov.sources.source import FAMILY, SAMPLE, UTC_OFFSET, Request, Source, frame_of
from streamcov.sources.spool import Spool
from streamcov.sources.tables.columns import key_of, listing, matching_columns
from streamcov.sources.tables.roles import has_role, is_id_like, refuse_long, split_columns
from streamcov.sources.tables.table import Table
from streamcov.sources.tables.times import TimeReader, texts_of, time_texts, utc_offsets

Labels = dict[int, "pd.Series[str]"]  # by column
ROWS, VARIABLE, TIME = "row", "variable", "time"
TIMES_AT_ONCE = 2**17
TOTALS = {"total", "totals", "grandtotal", "sum", "summe", "mean", "average"}


def _spool_table(
    table: Table, values: list[int], labels: list[int], spool: Spool, offset: int, memory: int
) -> tuple[list["pd.Series[str]"], NDArray[np.bool_], str | None]:
    """The labels' text, the rows that are observations, and a note if the last is not."""
    places, texts = np.full(len(table.names), -1), defaultdict(list)
    places[values] = range(len(values))
    filled, sums, last = np.zeros(0, bool), np.zeros(len(values)), np.zeros((2, len(values)))
    for block in table.blocks(sorted(labels + values), together=False):
        n_rows = offset + block.first + block.n_rows
        check_memory(n_rows * OBSERVATION_BYTES, memory, f"even the first {n_rows:,} rows of {table.title}")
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
    for column in columns_of_text:  # a row with a date or a number for a label, but no values, is missing in all
        kept |= column.str.match(r"\d" if values else ".").to_numpy(bool)
    if filled.any():
        end = int(np.flatnonzero(filled)[-1])
        adds_up = (
            end > 4 and (last[1] == end).all() and last[0].any() and np.allclose(sums, 2 * last[0], rtol=1e-6, atol=0)
        )
        if (adds_up and len(values) > 1) or any(key_of(column[end]) in TOTALS for column in columns_of_text):
            kept[end], note = False, f"{table.title}, {table.place(end)}, holds totals and is left out."
    return columns_of_text, kept, note


def _dates(texts: "pd.Series[str]") -> tuple[dict[str, Any], str]:
    """The rows' times, or why there are none."""
    reader, parts = (
        TimeReader(),
        [texts[start : start + TIMES_AT_ONCE] for start in range(0, len(texts), TIMES_AT_ONCE)],
    )
    for part in parts:
        reader.look(part)
    if reader.problem:
        return {}, reader.problem
    times, offsets = (np.concatenate([read(part) for part in parts]) for read in (reader.read, utc_offsets))
    return {TIME: times} | ({UTC_OFFSET: offsets} if offsets.any() else {}), ""


def _row_labels(first: Table, labels: Labels, dim: str, beside: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The coordinates that the columns other than times give, and which of them name the rows."""
    names = {k: first.names[k] or f"column {k + 1}" for k in labels}
    keys = [k for k in labels if has_role(first.names[k], "id") or (is_id_like(names[k]) and labels[k].is_unique)]
    named = [k for k in keys if first.names[k] and not key_of(first.names[k]).startswith(("unnamed", "index"))]
    named.sort(key=lambda k: (key_of(names[k]) != "iid", key_of(names[k]) == "fid", not labels[k].is_unique))
    # Ids are named as such, or else are the first labels that never repeat, with words before numbers.
    unique = [
        k
        for k in labels
        if labels[k].is_unique and not (first.numeric[k] and has_role(names[k], "counter", "position"))
    ]
    ids = named + sorted(unique, key=lambda k: not has_role(names[k], "name") and first.numeric[k]) + keys
    coordinates = {}
    for k, texts in labels.items():
        is_number = first.numeric[k] and k not in (*ids[:1], *keys) and not beside
        name = f"{names[k]}_" if names[k] in (TIME, ROWS, VARIABLE, SAMPLE) else names[k]
        name = (SAMPLE if dim == ROWS else VARIABLE) if k in ids[:1] else FAMILY if key_of(name) == "fid" else name
        coordinates[name] = pd.to_numeric(texts, errors="coerce").to_numpy() if is_number else texts.to_numpy(object)
    spare = [names[k] for k in keys if k not in named or k in first.index or labels[k].is_unique]
    about = {"labels": list(names.values()), "ids": names[ids[0]] if ids else None}
    return coordinates, about | {"named_ids": bool(named), "keys": spare}


def wide_source(tables: Iterable[Table], request: Request) -> Source:
    options, tables = request.options, iter(tables)
    if set(options.dim) - {ROWS, TIME}:
        raise InputError(
            "The observations of a table are its rows. Give --transpose, not --dim, if they are its columns."
        )
    first = next(tables)
    transposed = options.transpose or (first.details.get("samples_are_columns", False) and not options.dim)
    dims = (VARIABLE, ROWS) if transposed else (ROWS, VARIABLE)
    values, labels = split_columns(first, transposed, request)
    if not values and not request.beside:
        raise InputError(f"{first.title} has no column of numbers, only: {listing(first.names)}. Check its separators.")
    spool, parts, offset = Spool(request.scratch(), dims), [], 0
    for table in itertools.chain([first], tables):
        own = (matching_columns(first, table, columns) for columns in (values, labels))
        parts.append(_spool_table(table, next(own), next(own), spool, offset, request.memory))
        offset += len(parts[-1][1])
    if not values:
        spool.add(0, 0, np.empty((offset, 0)))
    kept = np.concatenate([rows for _, rows, _ in parts])
    texts = {
        k: pd.concat([columns[place] for columns, *_ in parts], ignore_index=True)[kept].reset_index(drop=True)
        for place, k in enumerate(labels)
    }
    names = np.array([first.names[k] for k in values], object)
    timed = {k for k in labels if has_role(first.names[k], "time")}
    time_columns, times = time_texts(first.names, texts, timed) or ([], None)
    dates, problem = ({}, "it has no column of dates") if times is None else _dates(times)
    others = {k: column for k, column in texts.items() if problem or k not in time_columns}
    if not (transposed or request.beside or options.labels):
        clock = next(iter(time_columns or timed), None)
        by_name = {first.names[k]: column for k, column in others.items() if k != clock}
        stamps = None if clock is None else (texts[clock] if times is None else times).rename(first.names[clock])
        refuse_long(first.title, stamps, by_name, list(names))
    row_labels, taken = _row_labels(first, others, dims[0], request.beside)
    coordinates = {name: (dims[0], column) for name, column in (row_labels | dates).items()}
    coordinates[SAMPLE if transposed else VARIABLE] = dims[1], names
    if transposed and time_texts([""], {0: pd.Series(names)}, set()):
        coordinates = {name: (ROWS, column) for name, column in _dates(pd.Series(names))[0].items()} | coordinates
    elif not (transposed or time_columns) and (
        numbered := sorted(k for k in timed if first.numeric[k])
    ):  # seconds, say
        coordinates[TIME] = ROWS, pd.to_numeric(texts[numbered[0]], errors="coerce").to_numpy(float)
    taken |= {"values": len(values), "time": [first.names[k] for k in time_columns]}
    source = Source(
        values=spool.mosaic(first.title),
        frame=frame_of({}),
        observation_dims=(ROWS,),
        ordered=bool((timed or time_columns) and not transposed) or None,
        details={"columns": taken | first.details},
        notes=tuple(note for *_, note in parts if note),
        has_dates=bool(time_columns),
        time_problem=problem,
    )
    return replace(source.take(dims[0], kept), frame=frame_of(coordinates))
