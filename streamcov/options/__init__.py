"""Every option, declared once for Python and the command line. Imports stay light, for `--help`.

To add an option, give `Options` a field, and run ``python tests/write_keywords.py``. The flag, its help, the keyword of
the Python calls and its documentation all follow from that field. List it in `RUNNING` too if it leaves the result as
it is, and describe it in docs/command-line.md.
"""

import difflib
import re
from dataclasses import dataclass, field, fields
from typing import Any

from streamcov.errors import FLAGS, InputError
from streamcov.options import parsers
from streamcov.options.parsers import Parser, Threshold, one_of, whole, word_or_number, yes_or_no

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
UPDATE_KEYWORDS = (*UPDATING, *TABLES, "select", "splits")  # with those that a summary may be unable to keep
SCREENS = ("auto", "avx512-vnni", "avx512-folded", "avx-vnni", "avx2", "float32", "float64")


@dataclass(frozen=True, slots=True)
class Declaration:
    default: Any
    parser: Parser
    metavar: str  # the value's name in `--help`
    help: str
    estimator: str | None = None  # "band" or "graph", if the option serves that one alone
    repeatable: bool = False


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def _option(default: Any, parser: Parser, metavar: str, text: str, **more: Any) -> Any:
    return field(default=default, metadata={"declaration": Declaration(default, parser, metavar, text, **more)})


def _choice(words: tuple[str, ...], text: str, **more: Any) -> Any:
    """The first word is the default."""
    return _option(words[0], one_of(*words), "|".join(words), text, **more)


def _list(parser: Parser, metavar: str, text: str) -> Any:
    return _option((), parser, metavar, text, repeatable=True)


def _switch(text: str, **more: Any) -> Any:
    return _option(False, parsers.SWITCH, "", text, **more)


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """Checked values. Their order enters the checksum by which a stored result is recognised."""

    # What to read
    var: tuple[str, ...] = _list(
        parsers.NAMES, "NAME", "The data variable, layer, field or column, where the input has several."
    )
    dim: tuple[str, ...] = _list(
        parsers.NAMES, "NAME", "The observations' dimension. Default: time or samples, else the first."
    )
    transpose: bool = _switch("The observations are the last dimension.")
    long: tuple[str, ...] = _option(
        (), parsers.LONG, "TIME,SERIES,VALUE", "The columns of a table with one reading in each row."
    )
    ordered: str = _option(
        "auto",
        yes_or_no("auto"),
        "auto|yes|no",
        "Whether the rows are a series. auto is yes with times, and no for samples, cells and members.",
    )
    header: str | None = _option(
        None, yes_or_no(), "yes|no", "Whether a text table's first row of numbers holds names."
    )
    na_values: tuple[str, ...] = _list(parsers.VALUES, "V", "A number or a word that means a missing value.")
    not_missing: tuple[str, ...] = _list(
        parsers.NUMBERS_OR_ALL,
        "V",
        "A number such as -200 that looks like a code for a missing value, and is data; or all.",
    )
    labels: tuple[str, ...] = _list(parsers.NAMES, "NAME", "A table's column that is a label and no variable; or none.")
    coordinates: Any = _option(None, parsers.TABLE, "FILE", "A table of the variables' names and positions.")
    select: tuple[str, ...] = _list(
        parsers.SELECTIONS,
        "SUBSET",
        "Keep a subset, such as 22:16e6-17e6, lat=-30:30, time=1990:2020, season=DJF or sample=@FILE.",
    )
    maf: float | None = _option(
        None, parsers.FREQUENCY, "F", "Keep the variants with at least this minor allele frequency."
    )
    last: int | str | None = _option(
        None, parsers.SPAN, "SPAN", "Keep the latest observations: a time such as 30d, or a count."
    )

    # How to prepare it
    resample: str | None = _option(
        None, parsers.TEXT, "INTERVAL", "Average over intervals such as 15min, 1h, 1d or 1month."
    )
    anomalies: tuple[str, ...] = _list(
        parsers.CYCLE_NAMES, "|".join(parsers.CYCLES), "Remove the means by month, dayofyear, weekday or hour."
    )
    detrend: bool = _switch("Remove each variable's linear trend.")
    covariates: Any = _option(
        None,
        parsers.TABLE_OR_LABELS,
        "FILE|NAMES",
        "What to regress out: a table, or labels of the observations such as batch,age.",
    )
    standardize: bool = _switch("Scale each variable to unit variance.")
    method: str = _choice(("pearson", "spearman"), "The kind of correlation. Spearman ranks each variable.")
    missing: str = _choice(("pairwise", "mean"), "Use each pair's shared rows, or fill missing values with the mean.")
    min_overlap: int | None = _option(
        None, whole(2), "N", "The fewest shared rows that give a pair a value. Default: 10, or half of a smaller n."
    )

    # What to estimate
    distance: str = _option(
        "auto",
        parsers.DISTANCE,
        "auto|index|km|bp|cM|NAME",
        "What lags and lengths are measured in: index, km, bp, cM or a coordinate. "
        "auto is km where there are latitudes and longitudes, else index.",
    )
    c: str | float = _option(
        2.0,
        word_or_number("logn", least=0),
        "2|logn|N",
        "SURE's penalty: 2 for least risk, logn for the true bandwidth.",
        estimator="band",
    )
    taper: str = _choice(
        ("auto", "band", "linear", "gaspari-cohn"),
        "The weights by lag. auto is gaspari-cohn in km, else band.",
        estimator="band",
    )
    tau: float | None = _option(
        None,
        parsers.POSITIVE,
        "N",
        "Use this bandwidth: keep the pairs less than this far apart, in the unit of --distance.",
        estimator="band",
    )
    all_tau: bool = _switch(
        "Compute SURE at every bandwidth, even where a proof makes that needless.", estimator="band"
    )
    no_estimate: bool = _switch("Do not store the banded covariance.", estimator="band")
    threshold: Threshold = _option(
        Threshold("fwer", 0.05),
        parsers.THRESHOLD,
        "RULE",
        "The least |r| of an edge, or a rule for it: fwer:A, fdr:Q, density:D, r2:X or cv.",
        estimator="graph",
    )
    raise_to: float | None = _option(
        None,
        parsers.CORRELATION,
        "T",
        "Under fwer or fdr, keep only the edges whose |r| also reaches this.",
        estimator="graph",
    )
    score: str = _choice(
        ("correlation", "covariance", "adaptive"), "What is compared with the threshold.", estimator="graph"
    )
    splits: int | tuple[tuple[int, ...], ...] | None = _option(
        None,
        parsers.SPLITS,
        "N",
        "For cv: this many random splits. Default: disjoint held-out sets.",
        estimator="graph",
    )
    min_distance: float | None = _option(
        None, parsers.POSITIVE, "D", "Drop the edges shorter than this.", estimator="graph"
    )
    screen: str = _choice(SCREENS, "Force a way to find edges. All give the same graph.", estimator="graph")
    effective_n: str | float = _option(
        "auto", word_or_number("auto", "iid", least=4), "auto|iid|N", "The number of independent observations."
    )
    seed: int = _option(0, whole(0), "N", "The seed of random samples.")

    # How to run
    memory: int | None = _option(
        None, parsers.SIZE, "SIZE", "Memory for data (on a cluster, for each worker). Default: half of what there is."
    )
    threads: int | None = _option(None, whole(1), "N", "The most threads to use. Default: one for each core.")
    scheduler: str | None = _option(None, parsers.ADDRESS, "ADDRESS|FILE", "A Dask scheduler, or its scheduler file.")
    scratch: str | None = _option(None, parsers.FOLDER, "DIR|URL", "A folder for staged data. Default: inside OUT.")
    max_output: int | None = _option(
        None,
        parsers.SIZE,
        "SIZE",
        "The largest result to write. Default: 20GB or half the free disk; for the estimate, "
        "at most 2GB or ten times the input.",
    )
    dry_run: bool = _switch("Give the plan and the expected time, and stop.")
    overwrite: bool = _switch("Replace an earlier result in OUT.")
    no_report: bool = _switch("Do not write report.html.")
    quiet: bool = _switch("Show no progress, and on the command line no summary.")

    @property
    def na_numbers(self) -> list[float]:
        number = re.compile(r"[+-]?(inf|(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)", re.IGNORECASE)
        return [float(text) for text in self.na_values if number.fullmatch(text.strip())]

    def recorded(self) -> dict[str, Any]:
        """As JSON values that `parse_options` takes back, but for objects that only Python can give."""
        values = {option.name: getattr(self, option.name) for option in fields(self)}
        values = {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}
        return values | {
            "threshold": self.threshold.value if self.threshold.rule == "number" else str(self.threshold),
            "splits": self.splits if isinstance(self.splits, int | None) else "given",
            **{name: "a DataFrame" for name in TABLES if not isinstance(values[name], str | list | None)},
        }


DECLARED: dict[str, Declaration] = {option.name: option.metadata["declaration"] for option in fields(Options)}
FLAGS.update({flag_of(name): None if each.default is False else each.parser.words for name, each in DECLARED.items()})


def declarations(estimators: tuple[str, ...]) -> dict[str, Declaration]:
    """The options that serve these estimators, by name."""
    return {name: each for name, each in DECLARED.items() if each.estimator in (None, *estimators)}


def parse_options(given: dict[str, Any], estimators: tuple[str, ...]) -> Options:
    """Check the options for a run of these estimators. None stands for the default."""
    known, values = declarations(estimators), {}
    for name, value in given.items():
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"The options are: {', '.join(known)}."
            raise InputError(f"This call has no option {name!r}. {advice}")
        if value is None:
            continue
        try:
            values[name] = known[name].parser.parse(value)
        except (ValueError, TypeError, OverflowError):
            takes = known[name].parser.takes or known[name].metavar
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
