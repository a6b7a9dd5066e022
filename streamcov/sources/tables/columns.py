"""A table's columns, by their names."""

import re
from collections import Counter

from streamcov.errors import InputError
from streamcov.sources.joining import check_meaning
from streamcov.sources.tables.table import Table

MOST_SHOWN = 1000  # columns at each end of a wide table; its layout is found from those


def at_the_ends(names: list[str]) -> list[int]:
    return [*range(min(MOST_SHOWN, len(names))), *range(max(MOST_SHOWN, len(names) - MOST_SHOWN), len(names))]


def key_of(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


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


def matching_columns(first: Table, other: Table, columns: list[int]) -> list[int]:
    """Where `other` has these columns of `first`. The order and the letter case may differ."""

    def keyed(table: Table) -> dict[tuple[str, int], int]:
        seen: Counter[str] = Counter()
        keys = {}
        for k, name in enumerate(table.names):
            seen[name.lower()] += 1
            keys[name.lower(), seen[name.lower()]] = k
        return {key: k for key, k in keys.items() if k not in table.unused}

    check_meaning(first.title, first.units, other.title, other.units)
    if other.names == first.names:
        return columns
    ours, theirs = keyed(first), keyed(other)
    if odd := sorted(ours.keys() ^ theirs.keys()):
        raise InputError(
            f"{other.title} does not match {first.title}: only one has the column {odd[0][0]!r}. Give files of one set."
        )
    places = {k: theirs[key] for key, k in ours.items()}
    return [places[k] for k in columns]
