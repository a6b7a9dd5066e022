"""Which columns of a wide table are values, and which are labels."""

import re
from collections import Counter

import pandas as pd

from streamcov.errors import InputError
from streamcov.sources.tables.table import Table
from streamcov.sources.tables.times import CLOCK, full_years, looks_like_times

TIME_NAMES = {"time", "date", "datetime", "timestamp", "epoch", "datum", "zeit", "fecha", "unixtime"}
ID_NAMES = ["iid", "sampleid", "sample", "samples", "id", "subject", "subjectid", "cell", "barcode", "fid", "index"]
DATE_PARTS = {
    "year": {"year", "yr", "yyyy", "yy"},
    "month": {"month", "mo", "mon", "mm"},
    "day": {"day", "dy", "dd"},
    "hour": {"hour", "hr", "hh"},
    "minute": {"minute"},
}
Labels = dict[int, "pd.Series[str]"]  # by column


def key_of(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def is_label_name(name: str) -> bool:
    return key_of(name) in {"", *TIME_NAMES, *ID_NAMES, "gene", "name"}


def find_column(table: Table, name: str, option: str) -> int:
    found = [k for k, own in enumerate(table.names) if own == name.strip()]
    found = found or [k for k, own in enumerate(table.names) if own.lower() == name.strip().lower()]
    if len(found) > 1:
        raise InputError(f"The name {name!r} is ambiguous: {table.title} has {len(found)} such columns. Rename them.")
    if not found:
        raise InputError(
            f"There is no column {name!r} in {table.title}. Give {option} some of: {listing(table.names)}."
        )
    return found[0]


def listing(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def date_parts(names: list[str]) -> dict[str, int]:
    """The columns that spell a date between them, from the year on."""
    keys, parts = [key_of(name) for name in names], {}
    for part, spellings in DATE_PARTS.items():
        if not (found := [k for k, key in enumerate(keys) if key in spellings]):
            break
        parts[part] = found[0]
    return parts if len(parts) > 1 or "year" in keys else {}


def split_columns(table: Table, wanted: tuple[str, ...]) -> tuple[list[int], list[int]]:
    """The columns of values and of labels. Numbers are labels where the name says so, unless --var asks for them."""
    keys, dates = [key_of(name) for name in table.names], set(date_parts(table.names).values())
    present = [k for k in range(len(keys)) if k not in table.unused]
    labels = {k for k in present if not table.numeric[k] or k in dates or keys[k] in TIME_NAMES}
    # An id may be a gene's name further on, and a nameless column a variable, so these count only at the edges.
    for k in present[:2]:
        if (keys[k] in ID_NAMES or re.fullmatch(r"(unnamed0)?", keys[k])) and (k == 0 or keys[k]):
            labels.add(k)
    labels |= {k for k in present if table.names[k].lower() in ("id", "sample_id", "iid", "index", "")} & set(
        present[-1:]
    )
    values = sorted({find_column(table, name, "--var") for name in wanted}) or [k for k in present if k not in labels]
    return values, sorted(labels - set(values))


def matching_columns(first: Table, other: Table, columns: list[int]) -> list[int]:
    """Where `other` has these columns of `first`. The order and the letter case may differ."""

    def keyed(table: Table) -> dict[tuple[str, int], int]:
        seen: Counter[str] = Counter()
        keys = {}
        for k, name in enumerate(table.names):
            seen[name.lower()] += 1
            keys[name.lower(), seen[name.lower()]] = k
        return {key: k for key, k in keys.items() if k not in table.unused}

    if other.names == first.names:
        return columns
    ours, theirs = keyed(first), keyed(other)
    if odd := sorted(ours.keys() ^ theirs.keys()):
        raise InputError(
            f"{other.title} does not match {first.title}: only one has the column {odd[0][0]!r}. Give files of one set."
        )
    places = {k: theirs[key] for key, k in ours.items()}
    return [places[k] for k in columns]


def time_texts(names: list[str], labels: Labels, numeric: list[bool]) -> tuple[list[int], "pd.Series[str]"] | None:
    """The columns that give the rows' times, and those times as text."""
    clocks = [k for k, texts in labels.items() if texts[texts != ""].head(9).str.fullmatch(CLOCK).mean() > 0.5]
    for k in sorted(labels, key=lambda k: key_of(names[k]) not in TIME_NAMES):
        named = key_of(names[k]) in TIME_NAMES
        digits = numeric[k] or labels[k].head(9).str.fullmatch(r"[\d.]*(?<!\.\d{4})|\d*").all()
        if k not in clocks and (named or not digits) and looks_like_times(labels[k]):
            if clocks and not labels[k].str.contains(":").any():
                return [k, clocks[0]], (labels[k] + " " + labels[clocks[0]]).str.strip()
            return [k], labels[k]
    if parts := {part: k for part, k in date_parts(names).items() if k in labels}:
        numbers = {"month": 1, "day": 1} | {
            part: pd.to_numeric(labels[k], errors="coerce") for part, k in parts.items()
        }
        dates = pd.to_datetime(pd.DataFrame(numbers | {"year": full_years(numbers["year"])}), errors="coerce")
        return list(parts.values()), dates.dt.strftime("%Y-%m-%d %H:%M").fillna("").astype(object)
    return None
