"""A table of covariates, as columns of numbers in the order of the observations."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.sources.opening import MOST_COLUMNS, open_table, table_numbers
from streamcov.sources.order import sample_ids
from streamcov.sources.source import SAMPLE, Request, Source


def _by_key(ours: pd.Index, theirs: pd.Index, kind: str, title: str) -> NDArray[np.intp]:
    """The table may have more rows than are needed, as it does for a subset."""
    if theirs.has_duplicates:
        raise InputError(
            f"{title} has the {kind} {theirs[theirs.duplicated()][0]} more than once. Keep one row for it."
        )
    rows = theirs.get_indexer(ours)
    if len(absent := ours[rows < 0]):
        raise InputError(
            f"{title} has no row for the {kind} {absent[0]} ({len(absent):,} of {len(ours):,} are absent). "
            "Add the rows, or leave those observations out with --select."
        )
    return rows


def _clock_texts(times: pd.Index) -> pd.Index:
    """Times of any calendar compare as text."""
    return pd.Index(
        times.strftime("%Y-%m-%d %H:%M:%S.%f" if isinstance(times, pd.DatetimeIndex) else "%Y-%m-%d %H:%M:%S.000000")
    )


def _rows(table: Source, source: Source, times: pd.Index | None) -> NDArray[np.intp]:
    """`times` are those of the prepared observations, if they were resampled."""
    ours, theirs = None if times is not None else sample_ids(source), sample_ids(table)
    if ours is not None and theirs is not None:
        return _by_key(ours, theirs, "sample", table.title)
    if table.has_dates and (source.has_dates or source.time is not None):
        ours = source.times("--covariates") if times is None else times
        return _by_key(_clock_texts(ours), _clock_texts(table.times("--covariates")), "time", table.title)
    n, dim = source.n if times is None else len(times), source.observation_dims[0]
    if table.n == n:
        return np.arange(n)
    if times is None and source.observation_dims == (dim,) and table.n == source.values.sizes[dim]:
        return source.selection[dim]
    raise InputError(
        f"{table.title} has {table.n:,} rows, but there are {n:,} observations. Give it one row for each, or a column "
        "of sample ids or times that both sides have."
    )


def _groups(texts: NDArray[Any], name: str, title: str) -> NDArray[Any]:
    """One spelling for each group. Case may be a slip or may matter, as in AA and Aa, so it is not guessed at."""
    groups = pd.Series(texts, dtype=str).str.normalize("NFC").str.replace(r"(?<=\w)\.$", "", regex=True)
    distinct = groups.drop_duplicates()
    folded = distinct.str.casefold()
    if len(repeated := folded[folded.duplicated()]):
        first, second, *_ = distinct[folded == repeated.iloc[0]]
        raise InputError(
            f"In {title}, the covariate {name!r} has both {first!r} and {second!r}. Spell them alike if they are one "
            "group, and otherwise so that they differ in more than case."
        )
    return groups.to_numpy(object)


def read_covariates(source: Source, times: pd.Index | None, request: Request) -> tuple[NDArray[np.float64], list[str]]:
    """An array (observations, columns), and the covariates' names. Text gives a column for each of its values."""
    table = open_table(request.options.covariates, "--covariates", request)
    rows, numbers = _rows(table, source, times), table_numbers(table, request.options)
    names, columns = [name for name, _ in numbers], [column[rows] for _, column in numbers]
    for name, label in table.coordinates(table.observation_dims).items():
        if (
            name not in (SAMPLE, "time")
            and name.lower() not in ("fid", "#fid")
            and name not in table.details["columns"]["time"]
        ):
            names.append(name)
            columns.append(_groups(label.values[rows], name, table.title))
    for name, column in zip(names, columns, strict=True):
        missing = np.isin(column, ["", "NA"]) if column.dtype == object else ~np.isfinite(column)
        if missing.any():
            raise InputError(
                f"In {table.title}, the covariate {name!r} has no value in row {rows[missing.argmax()] + 1}. "
                "Fill it in, or leave that observation out with --select."
            )
        if column.dtype == object and len(set(column)) > MOST_COLUMNS:
            raise InputError(
                f"In {table.title}, the covariate {name!r} has over {MOST_COLUMNS:,} values of text. Remove it."
            )
    if not columns:
        raise InputError(f"{table.title} has no covariates, only ids or times. Add a column.")
    return np.column_stack([pd.get_dummies(c).to_numpy(float) if c.dtype == object else c for c in columns]), names
