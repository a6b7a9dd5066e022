"""Tables with one reading in each row: a time, the names of a series, and a value."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.sources.binning import bin_starts, is_local
from streamcov.sources.files import natural_order
from streamcov.sources.limits import check_size
from streamcov.sources.missing_codes import look_like_sentinels, refuse_repeated_sentinels, sentinels_in
from streamcov.sources.source import SAMPLE, UTC_OFFSET, Request, Source, frame_of
from streamcov.sources.spool import Spool, deal
from streamcov.sources.tables.columns import find_column, key_of
from streamcov.sources.tables.roles import has_role
from streamcov.sources.tables.table import Table
from streamcov.sources.tables.times import TimeReader, looks_like_times, texts_of, utc_offsets
from streamcov.sources.tables.wide import ROWS, TIME, TOTALS, VARIABLE

BLOCK_CELLS = 2**22
Key = tuple[str, ...]  # the names of a series


@dataclass(frozen=True, slots=True)
class _Readings:
    """One block of rows, kept in scratch."""

    path: Path
    table: Table

    def load(self) -> dict[str, NDArray[Any]]:
        with np.load(self.path) as arrays:
            return dict(arrays)


def _spool_readings(
    table: Table, names: tuple[str, ...], series: dict[Key, int], request: Request
) -> Iterator[_Readings]:
    columns, folder = [find_column(table, name, "--long") for name in names], request.scratch()
    for block in table.blocks(sorted(set(columns)), together=True):
        first, values = block.first, table.values(block, columns[-1:])[0]
        labels = pd.DataFrame({place: texts_of(block.cells([k])) for place, k in enumerate(columns[:-1])})
        is_total = (
            labels.map(key_of).isin(TOTALS).any(axis=1) & (labels == "").any(axis=1)
            if (labels == "").any(axis=None)
            else False
        )
        kept = ~((labels == "").all(axis=1) & np.isnan(values) | is_total).to_numpy()
        if len(blank := np.flatnonzero(kept & (labels == "").any(axis=1) & ~np.isnan(values))):
            raise InputError(
                f"{table.title}, {table.place(first + int(blank[0]))}: the reading lacks a time or a series."
            )
        kept &= (labels != "").all(axis=1).to_numpy()
        labels, values = labels[kept], values[kept].astype(float)
        values[np.isin(values, request.options.na_numbers)] = np.nan
        if not kept.any():
            continue
        (time_codes, times), (key_codes, found) = (
            pd.factorize(labels[0]),
            pd.MultiIndex.from_frame(labels.iloc[:, 1:]).factorize(),
        )
        numbers = np.array([series.setdefault(key, len(series)) for key in found])
        for code in (
            np.unique(key_codes[look_like_sentinels(values, request.options)]) if request.options.resample else ()
        ):
            refuse_repeated_sentinels(
                sentinels_in(values[key_codes == code], " ".join(found[code]), request.options), table.title
            )
        path = folder / f"{first}.npz"
        rows = first + np.flatnonzero(kept)
        np.savez(path, times=np.asarray(times, str), time=time_codes, series=numbers[key_codes], value=values, row=rows)
        yield _Readings(path, table)


def _time_keys(readings: list[_Readings], name: str, local: bool) -> Any:
    """A function from a block's distinct times, as text, to values that sort: times, numbers or names."""

    def texts() -> Iterator["pd.Series[str]"]:
        return (pd.Series(block.load()["times"], dtype=object) for block in readings)

    sample = next(texts())
    numeric = all(pd.to_numeric(part, errors="coerce").notna().all() for part in texts())
    if looks_like_times(sample) and (not numeric or has_role(name, "time")):
        reader = TimeReader()
        for part in texts():
            reader.look(part)
        if not reader.problem:
            return lambda times: reader.read(pd.Series(times, dtype=object)) + local * utc_offsets(times)
        if not numeric:
            raise InputError(f"In the column {name!r} of {readings[0].table.title}, {reader.problem}.")
    return lambda times: times.astype(float) if numeric else times


def _refuse_duplicates(readings: list[_Readings], rows_of: Any, row: int, own: NDArray[np.bool_], name: str) -> None:
    places = []
    for block in readings:
        arrays = block.load()
        hits = (rows_of(arrays)[arrays["time"]] == row) & own[arrays["series"]] & ~np.isnan(arrays["value"])
        places += [f"{block.table.title}, {block.table.place(int(line))}" for line in arrays["row"][hits][:2]]
        time = arrays["times"][arrays["time"][hits]][0] if hits.any() else None
        if len(places) > 1:
            raise InputError(
                f"The series {name!r} has duplicate readings at {time}: {places[0]} and {places[1]}. "
                "Add the column that tells them apart to --long, or average them with --resample."
            )


def _usual_spellings(readings: list[_Readings], keys: list[Key]) -> dict[Key, Key]:
    """Names that differ only in case or a full stop are one series, unless they report at once, as CO and Co do."""
    plain = pd.factorize(
        pd.Series([tuple(normalize("NFKC", part).casefold().rstrip(".") for part in key) for key in keys])
    )[0]
    doubtful, usual = np.bincount(plain)[plain] > 1, dict(zip(keys, keys, strict=True))
    seen = [
        pd.DataFrame({"series": arrays["series"], "time": arrays["times"][arrays["time"]]})[doubtful[arrays["series"]]]
        for arrays in (block.load() for block in readings if doubtful.any())
    ]
    for _, group in pd.concat(seen).drop_duplicates().pipe(lambda f: f.groupby(plain[f["series"]])) if seen else ():
        if group["time"].is_unique:
            usual |= {keys[number]: keys[group["series"].mode()[0]] for number in group["series"].unique()}
    return usual


def long_source(tables: Iterable[Table], request: Request) -> Source:
    options, numbers = request.options, dict[Key, int]()
    if options.var or options.dim or options.transpose:
        raise InputError("--long says what the observations and variables are. Leave out --var, --dim and --transpose.")
    readings = [block for table in tables for block in _spool_readings(table, options.long, numbers, request)]
    if not readings:
        raise InputError("The table has no rows of values. Export it again.")
    local = bool(options.resample and is_local(options.resample))
    first, keys_of = readings[0].table, _time_keys(readings, options.long[0], local)
    usual = _usual_spellings(readings, list(numbers))
    series = sorted(set(usual.values()), key=lambda key: ([natural_order(part) for part in key], key))
    names = [" ".join(key) for key in series]

    # Readings at their own times are binned here, or the matrix would have a row for each of them.
    keys = keys_of(readings[0].load()["times"])
    binned = bool(options.resample) and keys.dtype.kind == "M"
    for block in readings:
        keys = np.union1d(keys, keys_of(block.load()["times"]))
        keys = keys[[0, -1]] if binned else keys
    steps = np.asarray(bin_starts(pd.DatetimeIndex(keys), options.resample or "", request.memory)) if binned else keys
    check_size(len(steps), len(series), f"in {first.title}", least=0)

    def rows_of(arrays: dict[str, NDArray[Any]]) -> NDArray[np.intp]:
        return steps.searchsorted(keys_of(arrays["times"]), "right") - 1

    # Each reading is dealt to the block of the matrix that it falls in, so memory holds one block at a time.
    places_of = {key: place for place, key in enumerate(series)}
    columns = np.array([places_of[usual[key]] for key in numbers])
    height, folder = max(1, BLOCK_CELLS // len(series)), request.scratch()
    offsets, cell_type = np.full(len(steps), np.timedelta64("NaT", "s")), np.dtype([("cell", "i8"), ("value", "f8")])
    for block in readings:
        arrays = block.load()
        cells: Any = np.rec.fromarrays(
            [rows_of(arrays)[arrays["time"]] * len(series) + columns[arrays["series"]], arrays["value"]], cell_type
        )
        cells = cells[~np.isnan(cells["value"])]
        deal(cells, cells["cell"] // (height * len(series)), folder)
        offsets[rows_of(arrays)] = utc_offsets(arrays["times"])
    spool = Spool(request.scratch(), (ROWS, VARIABLE))
    for number, start in enumerate(range(0, len(steps), height)):
        size = min(height, len(steps) - start) * len(series)
        sums, counts = np.zeros((2, size))
        path = folder / str(number)
        for offset in range(0, path.stat().st_size if path.exists() else 0, BLOCK_CELLS * cell_type.itemsize):
            cells = np.fromfile(path, cell_type, BLOCK_CELLS, offset=offset)
            sums += np.bincount(cells["cell"] - start * len(series), cells["value"], size)
            counts += np.bincount(cells["cell"] - start * len(series), minlength=size)
        if counts.max() > 1 and not binned:
            row, column = divmod(int(counts.argmax()), len(series))
            _refuse_duplicates(readings, rows_of, start + row, columns == column, names[column])
        with np.errstate(invalid="ignore"):
            spool.add(start, 0, (sums / counts).reshape(-1, len(series)))

    coordinates: dict[str, Any] = {VARIABLE: (VARIABLE, np.array(names, object))}
    for place, name in enumerate(options.long[1:-1] if len(options.long) > 3 else ()):
        coordinates.setdefault(name, (VARIABLE, np.array([key[place] for key in series], object)))
    named = steps.dtype.kind == "U"
    coordinates[SAMPLE if named else TIME] = ROWS, steps.astype(object) if named else steps
    if (offsets := pd.Series(offsets).ffill().to_numpy()).any() and not local:
        coordinates[UTC_OFFSET] = ROWS, offsets
    taken = {"time": [options.long[0]], "series": list(options.long[1:-1]), "value": options.long[-1]}
    return Source(
        values=spool.mosaic(first.title),
        frame=frame_of(coordinates),
        observation_dims=(ROWS,),
        ordered=not named or has_role(options.long[0], "time") or None,
        resampled=binned,
        notes=tuple(f"The series {' '.join(a)!r} is read as {' '.join(b)!r}." for a, b in usual.items() if a != b)[:9],
        details={"columns": taken | first.details},
        time_problem=f"the column {options.long[0]!r} holds no dates",
    )
