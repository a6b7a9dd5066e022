"""Where a text table's header and data begin, from its first rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamcov.sources.tables.cells import BadCell, Numbers, as_written, tidy
from streamcov.sources.tables.columns import MOST_SHOWN
from streamcov.sources.tables.roles import has_role, is_id_like

Row = list[str]
COMMENT = ("#", "!")


@dataclass(frozen=True, slots=True)
class Head:
    names: list[str] | None
    start: int  # the row at which the data begin
    numeric: list[bool]
    unused: set[int]
    numbers: Numbers
    units: list[str]


def is_label_name(name: str) -> bool:
    return has_role(name, "time", "id", "name") or is_id_like(name)


def _aligned(row: Row, width: int, used: int) -> Row | None:
    """The row at the data's width, if it could be a part of the table."""
    row = row[1:] if row[:1] == ["#"] and len(row) > used else row
    if len(row) == width - 1 and used == width:  # R writes no name above its row names
        return ["", *row]
    if len(row) >= used and not any(row[width:]):
        return (row + [""] * width)[:width]
    return None


def _numbers_are_names(first: NDArray[np.float64], rest: NDArray[np.float64]) -> bool:
    """Ids and wavelengths are distinct, and unlike the values beneath them."""
    named = ~np.isnan(first) & ~np.isnan(rest).all(axis=0)
    first, rest = first[named], rest[:, named]
    if len(set(first)) < max(2, len(first)) or len(rest) < 3:
        return False
    low, high = np.nanmin(rest, axis=0), np.nanmax(rest, axis=0)
    apart = np.mean((first > 2 * high - low) | (first < 2 * low - high)) > 0.75
    rising = len(first) > 2 and (np.diff(first) > 0).all() and np.mean((np.diff(rest) > 0).all(axis=1)) < 0.5
    whole = (first % 1 == 0).all() and first.size > 2 and np.mean(rest[~np.isnan(rest)] % 1 == 0) < 0.5
    counting = np.array_equal(first - first[0], np.arange(len(first))) and first[0] in (0, 1)
    return bool(apart or (rising and len(first) > 9) or (whole and (counting or len(first) > 9)))


def _is_header(
    cells: NDArray[np.object_], numeric: NDArray[np.bool_], is_number: NDArray[np.bool_], numbers: Numbers
) -> bool:
    """Whether the first of these rows, which has numbers where the others do, is their header all the same."""
    for first, *rest in cells[:, ~numeric].T:
        has_digits = [any(map(str.isdigit, text)) for text in (first, *rest)]
        if all(rest) and first not in rest and (is_label_name(first) or (all(has_digits[1:]) and not has_digits[0])):
            return True
    words = np.flatnonzero(numeric & ~is_number[0] & ~numbers.is_missing(pa.array(cells[0], pa.string())))
    if (
        len(words)
        and words[-1] < np.argmax(is_number[0])
        and cells[0, words[0]][0].isalpha()
        and len(set(cells[0])) == len(numeric)
    ):
        return True
    try:
        values = numbers.read(pa.array(np.where(is_number, cells, "")[:, numeric].ravel(), pa.string())).reshape(
            len(cells), -1
        )
    except BadCell:
        return False  # reading the table will name the cell
    first, steps = values[0], np.diff(values[0])
    is_counted = (
        len(steps) > 1 and (steps > 0).all() and not (first % 1).any() and (np.diff(values[1:]) <= 0).any(axis=1).all()
    )
    if is_counted and not numeric[0] and (len(steps) > 4 or first[-1] > np.nanmax(values[1:], initial=0)):
        return True  # samples by number, after a word
    return _numbers_are_names(values[0], values[1:])


def _pattern(label: str) -> str:
    return re.sub(r"\d+", "0", label)


def _is_spoilt_data(row: NDArray[np.object_], numeric: NDArray[np.bool_], numbers: int, labels: list[set[str]]) -> bool:
    """Whether a row with text in place of numbers is an observation all the same, so that reading must name it."""
    labelled = [_pattern(cell) in column for cell, column in zip(row[~numeric], labels, strict=True)]
    errors = any(re.fullmatch(r"#[A-Z/0]+[!?]", cell) for cell in row[numeric])
    return errors or (all(labelled) if labelled else bool(numbers) and not any(map(is_label_name, row)))


def find_head(
    read: Callable[[], Iterator[Row]], hidden: int, header: str | None, plain: Numbers, semicolons: bool
) -> Head:
    """`header` is "yes", "no", or None to tell from the rows. That many `hidden` columns are not looked at for it."""
    rows = [row[:MOST_SHOWN] + row[MOST_SHOWN + hidden :] for row in read()]
    filled = [k for k, row in enumerate(rows) if any(map(str.strip, row)) and not row[0].startswith(("!", "TOA5"))]
    if not (late := [k for k in filled if not rows[k][0].startswith(COMMENT)] or filled):
        raise ValueError("it has only empty cells")
    late = late[len(late) // 2 :]  # titles come first
    width = Counter(len(rows[k]) for k in late).most_common(1)[0][0]
    used = max(c + 1 for k in late if len(rows[k]) == width for c, cell in enumerate(rows[k]) if cell.strip())
    aligned = {k: row for k in filled if (row := _aligned(rows[k], width, used))}
    tidied = tidy(pa.array([cell for row in aligned.values() for cell in row], pa.string()))
    order, cells = list(aligned), np.array(tidied.to_pylist(), object).reshape(-1, width)
    is_late = np.isin(order, late)
    is_number = plain.is_number(tidied).reshape(-1, width)
    is_text = ~is_number & ~plain.is_missing(tidied).reshape(-1, width)
    numeric = is_number[is_late].sum(axis=0) >= is_text[is_late].sum(axis=0)
    numbers = Numbers.of(pa.array(cells[is_late][:, numeric].ravel(), pa.string()), plain.na_values, semicolons)

    n_numbers, n_texts = is_number[:, numeric].sum(axis=1), is_text[:, numeric].sum(axis=1)
    is_data = (n_numbers > 0) & (n_numbers >= n_texts)
    if not is_data.any():  # only text, as covariates may be: the first row names it
        return Head(list(cells[0]), order[0] + 1, [False] * width, set(), numbers, [])
    n_filled = (cells != "").sum(axis=1)
    is_full = (n_filled > np.median(n_filled[is_late]) / 2) | ((width == 2) & (cells[:, -1] != ""))
    first_data = int(np.argmax(is_data & is_full))
    # Above the data may stand titles, a row of groups and a row of units. The names are the most varied.
    labels = [set(map(_pattern, column)) - {""} for column in cells[first_data:, ~numeric].T]
    above = [k for k in range(first_data) if is_full[k] and n_texts[k] > n_numbers[k]]
    above = [k for k in above if k == above[0] or not _is_spoilt_data(cells[k], numeric, n_numbers[k], labels)]
    found = max(
        above,
        key=lambda k: (len(set(cells[k]) - {""}), -2 * len(rows) + k if rows[order[k]][0] == "#" else order[k] - k),
        default=None,
    )
    if found is None:
        while first_data and is_data[first_data - 1] and not n_texts[first_data - 1]:
            first_data -= 1
        if header == "yes" or (not header and _is_header(cells[first_data:], numeric, is_number[first_data:], numbers)):
            found = first_data
    start = order[first_data] if found is None else order[max([found, *above])] + 1

    def whole(k: int) -> Any:
        return as_written(
            pa.array(_aligned(next(islice(read(), order[k], None)), width + hidden, used + hidden), pa.string())
        )

    names = None if found is None else [name.strip('"').lstrip("#").strip() for name in whole(found).to_pylist()]
    units = whole(found + 1).to_pylist() if found is not None and found + 1 in above else []
    middle = [tidy(whole(k)[MOST_SHOWN:][:hidden]) for k in np.flatnonzero(is_late)[-3:] if hidden]
    texts = sum((1 * ~(plain.is_number(row) | plain.is_missing(row)) for row in middle), np.zeros(hidden))
    numeric = np.insert(numeric, min(MOST_SHOWN, width), 2 * texts <= len(middle))
    unused = {c for c in range(used + hidden, width + hidden) if not (names and names[c])}
    return Head(names, start, numeric.tolist(), unused, numbers, units)
