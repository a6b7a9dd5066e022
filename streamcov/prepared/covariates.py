"""Covariates, from a table or from the input's own labels, in the order of the observations."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.sources.matching import Rows, Samples, as_ids, rows_by_sample, rows_by_time
from streamcov.sources.missing_codes import refuse_repeated_sentinels, sentinels_in
from streamcov.sources.opening import MOST_COLUMNS, open_table, table_numbers
from streamcov.sources.source import FAMILY, SAMPLE, UTC_OFFSET, Request, Source

Columns = list[tuple[str, NDArray[Any]]]
Clocks = tuple[pd.Index, Any]  # times, and those by the local clock
REMEDY = "Add the rows, or leave those observations out with --select."


@dataclass(frozen=True, slots=True)
class Covariates:
    names: list[str] = field(default_factory=list)
    numbers: list[NDArray[np.float64]] = field(default_factory=list)
    groups: list[NDArray[np.intp]] = field(default_factory=list)  # for each column of text, the rows' group from 0
    notes: tuple[str, ...] = ()


def _clocks(source: Source) -> Clocks:
    return source.times("--covariates"), source.times("--covariates", local=True)


def _holds(ours: Samples, theirs: Samples) -> bool:
    """Whether they name most of our samples, each once."""
    own, other = ours.keys_for(theirs)
    return other.is_unique and own.unique().isin(other).mean() > 0.5


def _key(ours: Samples, table: Source, columns: Columns) -> tuple[Samples, list[str]] | None:
    """The table's samples, and any of `columns` that they are. Unless a name marks them, they are found by our ids."""
    named, about = Samples.of(table), table.details["columns"]
    if named and about["named_ids"]:
        return named, []
    by_name = dict(columns) | ({about["ids"]: named.ids} if named else {})
    if about.get("header") is False and {"0", "1"} <= set(by_name):  # PLINK's FID and IID
        both = Samples(as_ids(by_name["1"]), as_ids(by_name["0"]))
        if _holds(ours, both):
            return both, ["0", "1"]
    for name, column in by_name.items():
        if _holds(ours, Samples(as_ids(column))):
            return Samples(as_ids(column)), [name]
    counts_rows = named and any(named.ids.equals(as_ids(np.arange(table.n) + first)) for first in (0, 1))
    return (named, []) if named and not counts_rows else None


def _by_position(table: Source, source: Source, n: int) -> Rows:
    dim = source.observation_dims[0]
    if table.n == n:
        return np.arange(n)
    if n == source.n and source.observation_dims == (dim,) and table.n == source.values.sizes[dim]:
        return source.selection[dim]
    raise InputError(
        f"{table.title} has {table.n:,} rows, but there are {n:,} observations. Give it one row for each, or a column "
        "of sample ids or times that both sides have."
    )


def _from_table(source: Source, bins: Clocks | None, request: Request) -> tuple[Columns, Rows, str, tuple[str, ...]]:
    """The columns, each observation's row in them, their title, and a note."""
    table = open_table(request.options.covariates, "--covariates", request)
    keys = (SAMPLE, FAMILY, UTC_OFFSET, "time", *table.details["columns"]["time"], *table.details["columns"]["keys"])
    columns = table_numbers(table, request.options)
    columns += [(name, c.values) for name, c in table.coordinates(table.observation_dims).items() if name not in keys]
    ours, theirs = None if bins else Samples.of(source), Samples.of(table)
    if not (ours or bins) and source.path is None and "columns" in source.details and theirs:
        # A DataFrame's plain index is a key too, as it is in pandas.
        numbers = Samples(as_ids(source.selection.get(source.observation_dims[0], np.arange(source.n))))
        ours = numbers if table.path is None and numbers.ids.isin(theirs.ids).all() else None
    is_dated = table.has_dates and (source.has_dates or source.time is not None)
    if ours and (key := _key(ours, table, columns)) and (not is_dated or _holds(ours, key[0])):
        columns = [column for column in columns if column[0] not in key[1]]
        return columns, rows_by_sample(ours, key[0], table.title, REMEDY), table.title, ()
    if is_dated:
        return columns, rows_by_time(bins or _clocks(source), _clocks(table), table.title, REMEDY), table.title, ()
    note = f"The rows of {table.title} are matched by position, since no ids or times are on both sides."
    return columns, _by_position(table, source, len(bins[0]) if bins else source.n), table.title, (note,)


def _from_labels(source: Source, names: tuple[str, ...], is_binned: bool) -> Columns:
    own = {name.lower(): label for name, label in source.coordinates(source.observation_dims).items()}
    if unknown := [name for name in names if name.lower() not in own]:
        known = ", ".join(dict.fromkeys([*own, *source.other_labels])) or "none"
        raise InputError(
            f"--covariates {unknown[0]} does not exist as a file, nor as a label of the observations in "
            f"{source.title}. The labels are: {known}."
        )
    if is_binned:
        raise InputError("--resample leaves the observations no labels. Give --covariates a table with times.")
    return [(name, source.flat(own[name.lower()], source.observation_dims)) for name in names]


def _groups(texts: NDArray[Any], name: str, title: str) -> NDArray[np.intp]:
    """One spelling for each group. Case may be a slip or may matter, as in AA and Aa, so it is not guessed at."""
    groups = pd.Series(texts, dtype=str).str.normalize("NFKC").str.replace(r"(?<=\w)\.$", "", regex=True)
    distinct = groups.drop_duplicates()
    folded = distinct.str.casefold()
    if len(repeated := folded[folded.duplicated()]):
        first, second, *_ = distinct[folded == repeated.iloc[0]]
        raise InputError(
            f"In {title}, the covariate {name!r} has both {first!r} and {second!r}. Spell them alike if they are one "
            "group, and otherwise so that they differ in more than case."
        )
    if len(distinct) > MOST_COLUMNS:
        raise InputError(f"In {title}, the covariate {name!r} has over {MOST_COLUMNS:,} values of text. Remove it.")
    return pd.factorize(groups, sort=True)[0]


def read_covariates(source: Source, bins: Clocks | None, request: Request) -> Covariates:
    """`bins` are the times of the prepared observations, if they were resampled."""
    given = request.options.covariates
    if given is None:
        return Covariates()
    if isinstance(given, tuple):
        columns, rows, title = _from_labels(source, given, bool(bins)), np.arange(source.n), source.title
        found = Covariates()
    else:
        columns, rows, title, notes = _from_table(source, bins, request)
        found = Covariates(notes=notes)
    if not columns:
        raise InputError(f"{title} has no covariates, only ids or times. Add a column.")
    for name, column in columns:
        column, is_text = column[rows], column.dtype.kind not in "biuf"
        missing = pd.isna(column) | np.isin(column, ["", "NA"]) if is_text else ~np.isfinite(column)
        if missing.any():
            raise InputError(
                f"In {title}, the covariate {name!r} has no value in row {rows[missing.argmax()] + 1}. "
                "Fill it in, or leave that observation out with --select."
            )
        found.names.append(f"column {name}" if name.isdigit() else name)
        if is_text:
            found.groups.append(_groups(column, name, title))
        else:
            refuse_repeated_sentinels(sentinels_in(column, name, request.options), title)
            found.numbers.append(column.astype(float))
    return found
