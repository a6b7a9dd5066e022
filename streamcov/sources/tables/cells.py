"""From cells to numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MISSING = ("", "NA", "NaN", "nan", "N/A", "#N/A", "<NA>", "null", "None", "missing", ".", "-", "--", "?")
# With any thousands marks in their places, and the decimal mark of the name.
PATTERNS = {
    mark: rf"(?i)^[+-]?(((\d+|\d{{1,3}}([{thousands} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf(inity)?)$"
    for mark, thousands in (".,", ",.")
}


class BadCell(Exception):
    """Text among numbers."""

    def __init__(self, index: int, text: str) -> None:
        self.index, self.text = index, text


def tidy(cells: Any) -> Any:
    """Text as it is compared: composed, trimmed, with plain spaces, digits and minus signs."""
    return pc.replace_substring(pc.utf8_trim(pc.utf8_normalize(cells.fill_null(""), "NFKC"), " \t\r\n\0"), "−", "-")


def as_written(cells: Any) -> Any:
    """Names and labels, which are only composed and trimmed: NO₂ keeps its subscript."""
    spaced = pc.replace_substring_regex(pc.utf8_normalize(cells.fill_null(""), "NFC"), r"\p{Zs}", " ")
    return pc.utf8_trim(spaced, " \t\r\n\0")


def _matches(cells: Any, mark: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(cells, PATTERNS[mark]))


@dataclass(frozen=True, slots=True)
class Numbers:
    """How one table spells its numbers."""

    na_values: tuple[str, ...]
    decimal: str = "."
    grouped: bool = False  # whether the other mark is known to set off thousands

    @classmethod
    def of(cls, sample: Any, na_values: tuple[str, ...], semicolons: bool) -> "Numbers":
        """1,234 could be either; only cells that fit one spelling count."""
        cells = tidy(sample)
        point, comma = _matches(cells, "."), _matches(cells, ",")
        zero = np.asarray(pc.match_substring_regex(cells, r"^[+-]?0[.,]"))
        has_point = np.asarray(pc.match_substring(cells, "."))
        points, commas = (point & (~comma | zero & has_point)).sum(), (comma & (~point | zero & ~has_point)).sum()
        if commas > points or (semicolons and not points and not (point & has_point).any()):
            return cls(na_values, ",", bool(commas))
        return cls(na_values, ".", bool(points))

    def is_missing(self, cells: Any) -> NDArray[np.bool_]:
        """Of tidy cells."""
        spellings = pa.array([text.lower() for text in (*MISSING, *self.na_values)])
        return np.asarray(pc.is_in(pc.utf8_lower(cells), spellings))

    def is_number(self, cells: Any) -> NDArray[np.bool_]:
        """Of tidy cells, in either spelling."""
        return _matches(cells, ".") | _matches(cells, ",")

    def read(self, cells: Any) -> NDArray[np.float64]:
        """Raises BadCell."""
        if self.decimal == ".":
            try:
                missing = pc.is_in(cells, pa.array([*MISSING, *self.na_values]))
                return _floats(pc.if_else(missing, None, cells) if pc.any(missing).as_py() else cells)
            except pa.ArrowInvalid:
                pass  # not every cell is a plain number
        tidied, other = tidy(cells), "," if self.decimal == "." else "."
        missing, fits = self.is_missing(tidied), _matches(tidied, self.decimal)
        if not self.grouped:
            fits = fits & ~np.asarray(pc.match_substring(tidied, other))
        if len(bad := np.flatnonzero(~fits & ~missing)):
            raise BadCell(int(bad[0]), cells[int(bad[0])].as_py())
        plain = pc.replace_substring(pc.replace_substring_regex(tidied, f"[{other} '+]", ""), ",", ".")
        return _floats(pc.if_else(missing, None, plain))


def _floats(cells: Any) -> NDArray[np.float64]:
    return np.asarray(cells.cast(pa.float64()))
