"""Every option, declared once for Python and the command line. Imports stay light, for `--help`."""

import difflib
import math
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from streamcov.errors import InputError

SCREENS = ("auto", "avx512-vnni", "avx512-folded", "avx-vnni", "avx2", "float32", "float64")


@dataclass(frozen=True, slots=True)
class Threshold:
    """A rule for t: "fwer" with its level, "r2" with its square, or "number" with t itself."""

    rule: str
    value: float

    def __str__(self) -> str:
        return "number" if self.rule == "number" else f"{self.rule}:{self.value}"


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


def _size(value: Any) -> int:
    from dask.utils import parse_bytes

    size = parse_bytes(_require(any(map(str.isdigit, str(value))), str(value)))
    return _require(size > 0, size)


def _switch(value: Any) -> bool:
    return bool(_require(value in (True, False), value))


def _threshold(value: Any) -> Threshold:
    rule, _, number = ("fwer:0.05" if _word(value) == "fwer" else _word(value)).rpartition(":")
    threshold = Threshold(rule or "number", float(number))
    return _require(rule in ("", "r2", "fwer") and 0 < threshold.value <= 1, threshold)


def _option(default: Any, parse: Callable[[Any], Any], form: str, text: str, **more: Any) -> Any:
    """`form` is the value's name in `--help`, and `takes` says in words what is legal."""
    return field(default=default, metadata={"parse": parse, "form": form, "help": text, **more})


def _flag(text: str, **more: Any) -> Any:
    return _option(False, _switch, "", text, takes="True or False", **more)


SIZE = "a size such as 500MB or 4GB"


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """Checked values. An option with a `part` serves only the band or only the graph."""

    var: str | None = _option(None, str, "NAME", "The data variable, where the input has several.")
    dim: tuple[str, ...] = _option(
        (),
        _names,
        "NAME",
        "The dimension of the observations; repeatable. Default: time or samples, else the first.",
        repeatable=True,
    )
    transpose: bool = _flag("The observations are the last dimension.")
    c: str | float = _option(
        2.0,
        _word_or_number(("logn",), 0),
        "2|logn|N",
        "SURE's penalty: 2 for least risk, logn for the true bandwidth.",
        takes="logn or a number of at least 0",
        part="band",
    )
    taper: str = _option("band", _one_of("band", "linear"), "band|linear", "The weights by lag.", part="band")
    tau: int | None = _option(
        None,
        _whole(1),
        "N",
        "Use this bandwidth: keep the lags below N.",
        takes="a whole number of at least 1",
        part="band",
    )
    all_tau: bool = _flag("Compute SURE at every bandwidth, even where a proof makes that needless.", part="band")
    no_estimate: bool = _flag("Do not store the banded covariance.", part="band")
    threshold: Threshold = _option(
        Threshold("fwer", 0.05),
        _threshold,
        "fwer:A|r2:X|R",
        "The least |r| of an edge, or a rule for it.",
        takes="a number in (0, 1], alone for |r| or after r2: or fwer:",
        part="graph",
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
    scratch: str | None = _option(None, os.fspath, "DIR", "A folder for staged data. Default: inside OUT.")
    max_output: int | None = _option(
        None, _size, "SIZE", "The largest result to write. Default: 20GB, or half the free disk.", takes=SIZE
    )
    dry_run: bool = _flag("Print the plan and stop.")
    overwrite: bool = _flag("Replace an earlier result in OUT.")
    quiet: bool = _flag("Show no progress, and on the command line no summary.")

    def recorded(self) -> dict[str, Any]:
        """As JSON values that `parse_options` takes back."""
        rule = self.threshold
        return {**asdict(self), "dim": list(self.dim), "threshold": rule.value if rule.rule == "number" else str(rule)}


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
    options = Options(**values)
    if options.dim and options.transpose:
        raise InputError("--dim and --transpose both choose the observations. Give one of them.")
    return options
