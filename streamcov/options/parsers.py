"""The kinds of value that options take, each with the function that checks it."""

import math
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamcov.storage import as_path

CYCLES = ("month", "dayofyear", "weekday", "hour")
RULES = ("r2", "fwer", "fdr", "density")  # of a threshold, each followed by a number up to 1
MOST_SPLITS = 1000


@dataclass(frozen=True, slots=True)
class Parser:
    """`parse` takes text or a Python value, and raises ValueError or TypeError for one that it cannot take."""

    parse: Callable[[Any], Any]
    annotation: str  # the type that Python's callers give
    takes: str = ""  # what is legal, in words, where the value's name in `--help` does not say it
    words: tuple[str, ...] = ()  # that are values by themselves


@dataclass(frozen=True, slots=True)
class Threshold:
    """A rule for t: "fwer" or "fdr" with its level, "density" with its share, "r2", "number" or "cv"."""

    rule: str
    value: float = 0.0

    @property
    def number(self) -> float:
        """t itself, under the rules "r2" and "number"."""
        return math.sqrt(self.value) if self.rule == "r2" else self.value

    @property
    def tests_pairs(self) -> bool:
        """Whether a pair must be significant as well as reach t."""
        return self.rule in ("fwer", "fdr")

    def __str__(self) -> str:
        return self.rule if self.rule in ("number", "cv") else f"{self.rule}:{self.value}"


def _require(condition: bool, value: Any) -> Any:
    if not condition:
        raise ValueError(value)
    return value


def _word(value: Any) -> str:
    return str(value).strip().lower()


def _literal(words: tuple[str, ...]) -> str:
    return f"Literal[{', '.join(map(repr, words))}]".replace("'", '"')


def one_of(*words: str) -> Parser:
    return Parser(lambda value: _require(_word(value) in words, _word(value)), _literal(words), "|".join(words), words)


def yes_or_no(*other_words: str) -> Parser:
    text, as_word = one_of(*other_words, "yes", "no"), {True: "yes", False: "no"}
    return Parser(lambda value: text.parse(as_word.get(value, value)), f"bool | {text.annotation}", "", text.words)


def word_or_number(*words: str, least: float) -> Parser:
    def parse(value: Any) -> str | float:
        if _word(value) in words:
            return _word(value)
        return _require(least <= float(value) < math.inf, float(value))

    return Parser(parse, f"float | {_literal(words)}", f"{', '.join(words)} or a number of at least {least}", words)


def whole(least: int) -> Parser:
    def parse(value: Any) -> int:
        return int(_require(float(value).is_integer() and least <= float(value) < 2**53, float(value)))

    return Parser(parse, "int", f"a whole number of at least {least}")


def _names(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list | tuple) else (str(value),)


def _selections(value: Any) -> tuple[str, ...]:
    """A list's path is made absolute, so that an update finds it from anywhere."""
    return tuple(re.sub(r"= *@(.+)", lambda found: f"=@{as_path(found[1].strip())}", text) for text in _names(value))


def _long_columns(value: Any) -> tuple[str, ...]:
    names = tuple(name.strip() for name in (value.split(",") if isinstance(value, str) else _names(value)))
    return _require(len(names) > 2 or value in ([], ()), names)


def _cycles(value: Any) -> tuple[str, ...]:
    return tuple(map(one_of(*CYCLES).parse, _names(value)))


def _span(value: Any) -> int | str:
    if str(value).isdigit():
        return whole(1).parse(value)
    match = re.fullmatch(r"(\d+\.?\d*) ?(s|sec|second|min|minute|h|hour|d|day|w|week)s?", _word(value))
    count, unit = _require(match is not None, match).groups()
    return _require(float(count) > 0, count + {"m": "min", "d": "D", "w": "W"}.get(unit[0], unit[0]))


def _table(value: Any) -> Any:
    return value if hasattr(value, "columns") else str(as_path(value))


def _table_or_labels(value: Any) -> Any:
    """A word that names no file names labels of the observations."""
    if isinstance(value, str) and "/" not in value and not as_path(value).exists():
        value = [name.strip() for name in value.split(",")]
    return _require(len(value) > 0, _names(value)) if isinstance(value, list | tuple) else _table(value)


def _numbers_or_all(value: Any) -> tuple[str, ...]:
    parse = word_or_number("all", least=-math.inf).parse
    return tuple(dict.fromkeys(str(parse(text)) for text in _names(value)))


def _size(value: Any) -> int:
    from dask.utils import parse_bytes

    size = parse_bytes(_require(any(map(str.isdigit, str(value))), str(value)))
    return _require(size > 0, size)


def _threshold(value: Any) -> Threshold:
    word = _word(value)
    if word == "cv":
        return Threshold(word)
    rule, _, number = (f"{word}:0.05" if word in ("fwer", "fdr") else word).rpartition(":")
    threshold = Threshold(rule.strip() or "number", float(number))
    most = {"number": sys.float_info.max, **dict.fromkeys(RULES, 1)}
    return _require(0 < threshold.value <= most.get(threshold.rule, 0), threshold)


def _splits(value: Any) -> int | tuple[tuple[int, ...], ...]:
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        count = whole(1).parse(value)
        return _require(count <= MOST_SPLITS, count)
    sets = tuple(tuple(map(whole(0).parse, rows)) for rows in value)
    return _require(0 < len(sets) <= MOST_SPLITS, sets)


def _positive(value: Any) -> float:
    number = _require(0 < float(value) < 2**53, float(value))
    return int(number) if number.is_integer() else number


_NAMES, _PATH = "str | Sequence[str]", "str | PathLike[str]"
_VALUES = "str | float | Sequence[str | float]"

SWITCH = Parser(lambda value: bool(_require(value in (True, False), value)), "bool", "True or False")
TEXT = Parser(str, "str")
NAMES = Parser(_names, _NAMES, words=("none",))
VALUES = Parser(_names, _VALUES)
NUMBERS_OR_ALL = Parser(_numbers_or_all, _VALUES, "a number, or all", ("all",))
SELECTIONS = Parser(_selections, _NAMES)
LONG = Parser(_long_columns, _NAMES, "three or more column names: the time, those that name a series, and the value")
CYCLE_NAMES = Parser(_cycles, _NAMES, words=CYCLES)
SPAN = Parser(_span, "int | str", "a count, or a time in s, min, h, d or w")
DISTANCE = Parser(lambda value: str(value).strip(), "str", words=("auto", "index", "km", "bp", "cM"))
TABLE = Parser(_table, f"{_PATH} | DataFrame", "a path or a DataFrame")
TABLE_OR_LABELS = Parser(_table_or_labels, f"{_PATH} | DataFrame | Sequence[str]", "a path, a DataFrame or names")
FOLDER = Parser(lambda value: str(as_path(value)), _PATH)
ADDRESS = Parser(os.fspath, _PATH)
SIZE = Parser(_size, "int | str", "a size such as 500MB or 4GB")
POSITIVE = Parser(_positive, "float", "a positive number")
FREQUENCY = Parser(lambda value: _require(0 <= float(value) <= 0.5, float(value)), "float", "a number from 0 to 0.5")
CORRELATION = Parser(lambda value: _require(0 < float(value) <= 1, float(value)), "float", "a number in (0, 1]")
THRESHOLD = Parser(
    _threshold,
    "float | str",
    "cv, or a number in (0, 1], alone for |r| or after fwer:, fdr:, density: or r2:",
    ("cv", *RULES),
)
SPLITS = Parser(
    _splits,
    "int | Iterable[Iterable[SupportsInt]]",
    f"a count up to {MOST_SPLITS:,}, or in Python each split's held-out row numbers",
)
