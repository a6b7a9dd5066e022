"""Every option, declared once for Python and the command line. Imports stay light, for `--help`."""

import difflib
import math
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from streamcov.errors import FLAGS, InputError
from streamcov.storage import as_path

CYCLES = ("month", "dayofyear", "weekday", "hour")
MOST_SPLITS = 1000
TABLES = ("covariates", "coordinates")  # the options that may be DataFrames
# The options that say how to run, and leave the result as it is.
RUNNING = (
    "memory",
    "threads",
    "scheduler",
    "scratch",
    "max_output",
    "dry_run",
    "overwrite",
    "no_report",
    "quiet",
    "screen",
)
# Those that an update takes.
UPDATING = ("not_missing", "memory", "threads", "scheduler", "scratch", "max_output", "no_report", "quiet")
TAPERS = ("auto", "band", "linear", "gaspari-cohn")
SCORES = ("correlation", "covariance", "adaptive")
SCREENS = ("auto", "avx512-vnni", "avx512-folded", "avx-vnni", "avx2", "float32", "float64")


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


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


# Each parser takes text or a Python value, and raises ValueError or TypeError for one that it cannot take.


def _require(condition: bool, value: Any) -> Any:
    if not condition:
        raise ValueError(value)
    return value


def _word(value: Any) -> str:
    return str(value).strip().lower()


def _one_of(*choices: str) -> Callable[[Any], str]:
    return lambda value: _require(_word(value) in choices, _word(value))


def _word_or_number(words: tuple[str, ...], least: float) -> Callable[[Any], str | float]:
    def parse(value: Any) -> str | float:
        if _word(value) in words:
            return _word(value)
        return _require(least <= float(value) < math.inf, float(value))

    return parse


def _whole(least: int) -> Callable[[Any], int]:
    return lambda value: int(_require(float(value).is_integer() and least <= float(value) < 2**53, float(value)))


def _names(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list | tuple) else (str(value),)


def _selections(value: Any) -> tuple[str, ...]:
    """A list's path is made absolute, so that an update finds it from anywhere."""
    return tuple(re.sub(r"= *@(.+)", lambda found: f"=@{as_path(found[1].strip())}", text) for text in _names(value))


def _long_columns(value: Any) -> tuple[str, ...]:
    names = tuple(name.strip() for name in (value.split(",") if isinstance(value, str) else _names(value)))
    return _require(len(names) > 2 or value in ([], ()), names)


def _yes_or_no(value: Any) -> str:
    return _one_of("yes", "no")({True: "yes", False: "no"}.get(value, value))


def _span(value: Any) -> int | str:
    if str(value).isdigit():
        return _whole(1)(value)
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


def _codes(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(_word_or_number(("all",), -math.inf)(text)) for text in _names(value)))


def _size(value: Any) -> int:
    from dask.utils import parse_bytes

    size = parse_bytes(_require(any(map(str.isdigit, str(value))), str(value)))
    return _require(size > 0, size)


def _switch(value: Any) -> bool:
    return bool(_require(value in (True, False), value))


def _threshold(value: Any) -> Threshold:
    word = _word(value)
    if word == "cv":
        return Threshold(word)
    rule, _, number = (f"{word}:0.05" if word in ("fwer", "fdr") else word).rpartition(":")
    threshold = Threshold(rule.strip() or "number", float(number))
    most = {"number": sys.float_info.max, **dict.fromkeys(("r2", "fwer", "fdr", "density"), 1)}
    return _require(0 < threshold.value <= most.get(threshold.rule, 0), threshold)


def _splits(value: Any) -> int | tuple[tuple[int, ...], ...]:
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        return _require(_whole(1)(value) <= MOST_SPLITS, _whole(1)(value))
    sets = tuple(tuple(map(_whole(0), rows)) for rows in value)
    return _require(0 < len(sets) <= MOST_SPLITS, sets)


def _positive(value: Any) -> float:
    number = _require(0 < float(value) < 2**53, float(value))
    return int(number) if number.is_integer() else number


def _option(default: Any, parse: Callable[[Any], Any], form: str, text: str, **more: Any) -> Any:
    """`form` is the value's name in `--help`, and `takes` says in words what is legal."""
    return field(default=default, metadata={"parse": parse, "form": form, "help": text, **more})


def _list(parse: Callable[[Any], Any], form: str, text: str) -> Any:
    return _option((), parse, form, f"{text} Repeatable.", repeatable=True)


def _flag(text: str, **more: Any) -> Any:
    return _option(False, _switch, "", text, takes="True or False", **more)


SIZE = "a size such as 500MB or 4GB"


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """Checked values. An option with a `part` serves only the band or only the graph."""

    var: tuple[str, ...] = _list(
        _names, "NAME", "The data variable, layer, field or column, where the input has several."
    )
    dim: tuple[str, ...] = _list(
        _names, "NAME", "The observations' dimension. Default: time or samples, else the first."
    )
    transpose: bool = _flag("The observations are the last dimension.")
    long: tuple[str, ...] = _option(
        (),
        _long_columns,
        "TIME,SERIES,VALUE",
        "The columns of a table with one reading in each row.",
        takes="three or more column names: the time, those that name a series, and the value",
    )
    ordered: str = _option(
        "auto",
        lambda value: "auto" if _word(value) == "auto" else _yes_or_no(value),
        "auto|yes|no",
        "Whether the rows are a series. auto is yes with times, and no for samples, cells and members.",
    )
    header: str | None = _option(None, _yes_or_no, "yes|no", "Whether a text table's first row of numbers holds names.")
    na_values: tuple[str, ...] = _list(_names, "V", "A number or a word that means a missing value.")
    not_missing: tuple[str, ...] = _option(
        (),
        _codes,
        "V",
        "A number such as -200 that looks like a code for a missing value, and is data; or all. Repeatable.",
        takes="a number, or all",
        repeatable=True,
    )
    labels: tuple[str, ...] = _list(_names, "NAME", "A table's column that is a label and no variable; or none.")
    coordinates: Any = _option(
        None, _table, "FILE", "A table of the variables' names and positions.", takes="a path or a DataFrame"
    )
    select: tuple[str, ...] = _list(
        _selections, "SUBSET", "Such as 22:16e6-17e6, lat=-30:30, time=1990:2020, season=DJF or sample=@FILE."
    )
    maf: float | None = _option(
        None,
        lambda value: _require(0 <= float(value) <= 0.5, float(value)),
        "F",
        "Keep the variants with at least this minor allele frequency.",
        takes="a number from 0 to 0.5",
    )
    last: int | str | None = _option(
        None,
        _span,
        "SPAN",
        "Keep the latest observations: a time such as 30d, or a count.",
        takes="a count, or a time in s, min, h, d or w",
    )
    resample: str | None = _option(None, str, "INTERVAL", "Average over intervals such as 15min, 1h, 1d or 1month.")
    anomalies: tuple[str, ...] = _list(
        lambda value: tuple(map(_one_of(*CYCLES), _names(value))), "|".join(CYCLES), "Remove the means of this cycle."
    )
    detrend: bool = _flag("Remove each variable's linear trend.")
    covariates: Any = _option(
        None,
        _table_or_labels,
        "FILE|NAMES",
        "What to regress out: a table, or labels of the observations such as batch,age.",
        takes="a path, a DataFrame or names",
    )
    standardize: bool = _flag("Scale each variable to unit variance.")
    method: str = _option(
        "pearson", _one_of("pearson", "spearman"), "pearson|spearman", "Spearman ranks each variable."
    )
    missing: str = _option(
        "pairwise",
        _one_of("pairwise", "mean"),
        "pairwise|mean",
        "Use each pair's shared rows, or fill gaps with the mean.",
    )
    min_overlap: int | None = _option(
        None,
        _whole(2),
        "N",
        "The fewest shared rows that give a pair a value. Default: 10, or half of a smaller n.",
        takes="a whole number of at least 2",
    )
    distance: str = _option(
        "auto",
        lambda value: str(value).strip(),
        "auto|index|km|bp|cM|NAME",
        "What lags and lengths are measured in. auto is km where there are latitudes and longitudes, else index.",
    )
    c: str | float = _option(
        2.0,
        _word_or_number(("logn",), 0),
        "2|logn|N",
        "SURE's penalty: 2 for least risk, logn for the true bandwidth.",
        takes="logn or a number of at least 0",
        part="band",
    )
    taper: str = _option(
        TAPERS[0],
        _one_of(*TAPERS),
        "|".join(TAPERS),
        "The weights by lag. auto is gaspari-cohn in km, else band.",
        part="band",
    )
    tau: float | None = _option(
        None,
        _positive,
        "N",
        "Use this bandwidth: keep the pairs less than N apart, in the unit of --distance.",
        takes="a positive number",
        part="band",
    )
    all_tau: bool = _flag("Compute SURE at every bandwidth, even where a proof makes that needless.", part="band")
    no_estimate: bool = _flag("Do not store the banded covariance.", part="band")
    threshold: Threshold = _option(
        Threshold("fwer", 0.05),
        _threshold,
        "RULE",
        "The least |r| of an edge, or a rule for it: fwer:A, fdr:Q, density:D, r2:X or cv.",
        takes="cv, or a number in (0, 1], alone for |r| or after fwer:, fdr:, density: or r2:",
        part="graph",
    )
    raise_to: float | None = _option(
        None,
        lambda value: _require(0 < float(value) <= 1, float(value)),
        "T",
        "Under fwer or fdr, keep only the edges whose |r| also reaches T.",
        takes="a number in (0, 1]",
        part="graph",
    )
    score: str = _option(
        SCORES[0], _one_of(*SCORES), "|".join(SCORES), "What is compared with the threshold.", part="graph"
    )
    splits: int | tuple[tuple[int, ...], ...] | None = _option(
        None,
        _splits,
        "N",
        "For cv: N random splits. Default: disjoint held-out sets.",
        takes=f"a count up to {MOST_SPLITS:,}, or in Python each split's held-out row numbers",
        part="graph",
    )
    min_distance: float | None = _option(
        None, _positive, "D", "Drop the edges shorter than this.", takes="a positive number", part="graph"
    )
    screen: str = _option(
        "auto",
        _one_of(*SCREENS),
        "NAME",
        f"Force a way to find edges: {', '.join(SCREENS[1:])}. All give the same graph.",
        takes=f"one of {', '.join(SCREENS)}",
        part="graph",
    )
    effective_n: str | float = _option(
        "auto",
        _word_or_number(("auto", "iid"), 4),
        "auto|iid|N",
        "The number of independent observations.",
        takes="auto, iid or a number of at least 4",
    )
    seed: int = _option(0, _whole(0), "N", "The seed of random samples.", takes="a whole number of at least 0")
    memory: int | None = _option(
        None,
        _size,
        "SIZE",
        "Memory for data (on a cluster, for each worker). Default: half of what there is.",
        takes=SIZE,
    )
    threads: int | None = _option(
        None,
        _whole(1),
        "N",
        "The most threads to use. Default: one for each core.",
        takes="a whole number of at least 1",
    )
    scheduler: str | None = _option(None, os.fspath, "ADDRESS|FILE", "A Dask scheduler, or its scheduler file.")
    scratch: str | None = _option(
        None, lambda value: str(as_path(value)), "DIR|URL", "A folder for staged data. Default: inside OUT."
    )
    max_output: int | None = _option(
        None,
        _size,
        "SIZE",
        "The largest result to write. Default: 20GB or half the free disk; for the estimate, "
        "at most 2GB or ten times the input.",
        takes=SIZE,
    )
    dry_run: bool = _flag("Print the plan and stop.")
    overwrite: bool = _flag("Replace an earlier result in OUT.")
    no_report: bool = _flag("Do not write report.html.")
    quiet: bool = _flag("Show no progress, and on the command line no summary.")

    @property
    def na_numbers(self) -> list[float]:
        return [
            float(text)
            for text in self.na_values
            if re.fullmatch(r"[+-]?(inf|(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)", _word(text))
        ]

    def recorded(self) -> dict[str, Any]:
        """As JSON values that `parse_options` takes back, but for objects that only Python can give."""
        values = {option.name: getattr(self, option.name) for option in fields(self)}
        values = {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}
        return values | {
            "threshold": self.threshold.value if self.threshold.rule == "number" else str(self.threshold),
            "splits": self.splits if isinstance(self.splits, int | None) else "given",
            **{name: "a DataFrame" for name in TABLES if not isinstance(values[name], str | list | None)},
        }


FLAGS.update({flag_of(option.name): option.metadata["form"].split("|") for option in fields(Options)})
FLAGS.update({flag_of(option.name): None for option in fields(Options) if option.default is False})
FLAGS.update({"--threshold": ["cv", "fwer", "fdr", "density", "r2"], "--labels": ["none"], "--screen": [*SCREENS]})


def declarations(parts: tuple[str, ...]) -> dict[str, Any]:
    """The dataclass fields, by name, of the options that serve these parts."""
    return {option.name: option for option in fields(Options) if option.metadata.get("part") in (None, *parts)}


def parse_options(given: dict[str, Any], parts: tuple[str, ...]) -> Options:
    """Check the options for a run of these parts. None stands for the default."""
    known, values = declarations(parts), {}
    for name, value in given.items():
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"The options are: {', '.join(known)}."
            raise InputError(f"This call has no option {name!r}. {advice}")
        if value is None:
            continue
        about = known[name].metadata
        try:
            values[name] = about["parse"](value)
        except (ValueError, TypeError, OverflowError):
            takes = about.get("takes", about["form"])
            raise InputError(f"{flag_of(name)} cannot be {value!r}. It takes {takes}.") from None
    return Options(**values)


def check_together(options: Options) -> None:
    """Refuse options that contradict each other."""
    threshold = options.threshold
    if options.dim and options.transpose:
        raise InputError("--dim and --transpose both choose the observations. Give one of them.")
    if options.score == "correlation" and threshold.value > 1:
        raise InputError(
            f"--threshold cannot be {threshold.value:g}, since no |r| is above 1. It takes a number in (0, 1]."
        )
    if options.score != "correlation" and threshold.rule not in ("cv", "number"):
        raise InputError(f"--score {options.score} has no rule {threshold}. Give --threshold cv, or a number.")
    if options.raise_to and not threshold.tests_pairs:
        raise InputError("--raise-to is for the rules fwer and fdr. Give the number as --threshold.")
    if options.splits and threshold.rule != "cv":
        raise InputError("--splits is for cross-validation. Give --threshold cv too, or leave it out.")
