"""What staging learns of each variable: whether it is usable, and its moments."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.kernels.moments import Floats, Values, central_moments
from streamcov.prepared.standardised import Standardised
from streamcov.runtime.execute import Executor
from streamcov.runtime.grid import spans
from streamcov.runtime.panels import Panels, Workspace
from streamcov.runtime.plan import Plan
from streamcov.sources.source import Source

STATUSES = ("used", "empty", "constant")
USED, EMPTY, CONSTANT, INFINITE = range(4)

# The moments are those of the present values divided by 2**exponent. `peak` is the largest size in
# standard deviations.
RECORD = np.dtype(
    [("status", "i1"), ("exponent", "i2"), ("count", "i4"), ("peak", "f4"), ("low", "f4"), ("high", "f4")]
    + [(name, "f8") for name in ("centre", "drift", "deviation", "skewness", "kurtosis")]
)
Records = NDArray[np.void]


def _range(x: Values) -> tuple[Floats, Floats]:
    """The least and greatest present value of each variable."""
    if x.dtype == np.int8:  # as an unsigned byte, a missing call is above every dosage
        return x.view(np.uint8).min(axis=1).astype(float), x.max(axis=1).astype(float)
    return np.fmin.reduce(x, axis=1).astype(float), np.fmax.reduce(x, axis=1).astype(float)


def records_of(x: Values) -> Records:
    """A RECORD for each row of `x`."""
    records, (low, high) = np.zeros(len(x), RECORD), _range(x)
    with np.errstate(over="ignore"):
        records["low"], records["high"] = low, high
    records["exponent"] = np.frexp(np.maximum(-low, high))[1].clip(-1020, 1020)
    units = np.ldexp(1.0, -records["exponent"])
    records["count"], centre, drift, second, third, fourth = central_moments(x, units).T
    # Constant by its range, not by its variance, which rounding makes positive.
    faults = [records["count"] == 0, np.isinf(low) | np.isinf(high), low == high]
    records["status"] = np.select(faults, [EMPTY, INFINITE, CONSTANT], USED)
    used = records["status"] == USED
    with np.errstate(all="ignore"):
        deviation = np.sqrt(second)
        peak = np.maximum(high * units - centre - drift, centre - low * units + drift) / deviation
        described = {"drift": drift, "deviation": deviation, "peak": peak}
        described |= {"skewness": third / deviation**3, "kurtosis": fourth / second**2}
        records["centre"] = np.select([used, faults[0]], [centre, 0], low * units)
    for name, column in described.items():
        records[name] = np.where(used, column, 0)
    return records


def staged_means(records: Records) -> Floats:
    return np.ldexp(records["centre"] + records["drift"], records["exponent"])


def _describe(values: Panels, variables: slice) -> Records:
    return records_of(values.read(variables))


def describe(values: Panels, plan: Plan, executor: Executor) -> Records:
    """Each variable is summed whole, so its moments do not depend on the input's chunks."""
    panels = spans(0, values.variables.size, plan.whole_variables(values.rows.size))
    return np.concatenate(executor.run_small("Moments", [partial(_describe, values, panel) for panel in panels]))


def refuse_unusable(records: Records, source: Source, when: str = "") -> None:
    status = records["status"]
    if len(found := np.flatnonzero(status == INFINITE)):
        others = f", as do {len(found) - 1:,} more" if len(found) > 1 else ""
        raise InputError(
            f"In {source.title}, {source.name_of(int(found[0]))} has infinite values{others}. "
            "Replace them, or leave the variable out with --select."
        )
    if not (status == USED).any():
        raise InputError(
            f"There is no usable variable in {source.title}{when}: {(status == CONSTANT).sum():,} are constant and "
            f"{(status == EMPTY).sum():,} are wholly missing. Check the options that choose and prepare the data."
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Variables:
    """The prepared values, with a RECORD for each variable. A *filled* one has its mean for each missing value."""

    values: Panels
    records: Records
    workspace: Workspace
    pairwise: bool  # whether any pair is to be computed on its own overlap; otherwise the filled data stand
    standardize: bool

    @property
    def n(self) -> int:
        return self.values.rows.size

    @property
    def p(self) -> int:
        return len(self.records)

    @property
    def status(self) -> NDArray[np.int8]:
        return self.records["status"]

    @property
    def used(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.status == USED)

    @property
    def count(self) -> NDArray[np.int32]:
        """The rows that each variable's statistics rest on."""
        return self.records["count"] if self.pairwise else np.full(self.p, self.n, np.int32)

    @property
    def share(self) -> Floats:
        """Of its observations that each variable has; never 0."""
        return self.records["count"].clip(1) / self.n

    @property
    def centre(self) -> Floats:
        return staged_means(self.records)

    @property
    def mean(self) -> Floats:
        return np.where(self.status == EMPTY, np.nan, 0 if self.standardize else self.centre)

    def spread(self) -> Floats:
        """The standard deviation of the staged values, with the divisor `count`; 0 if skipped."""
        present = np.ldexp(self.records["deviation"], self.records["exponent"])
        return present if self.pairwise else present * np.sqrt(self.share)

    def deviation(self, standardize: bool = False) -> Floats:
        return 1.0 * (self.status == USED) if standardize or self.standardize else self.spread()

    def skewness_and_kurtosis(self, filled: bool) -> tuple[Floats, Floats]:
        share = self.share if filled else 1
        return self.records["skewness"] / np.sqrt(share), self.records["kurtosis"] / share

    @property
    def peak(self) -> Floats:
        """The largest size in each unit vector."""
        return self.records["peak"] / np.sqrt(self.n * self.share)

    def with_lengths(self, lengths: Floats | float) -> Standardised:
        """The filled, centred variables as vectors of these lengths. Their products are correlations for 1."""
        used, records = self.status == USED, self.records
        gain = np.where(used, lengths, 0) / np.where(used, records["deviation"] * np.sqrt(self.n * self.share), 1)
        units = np.ldexp(1.0, -records["exponent"])
        return Standardised(self.values, self.workspace.table(units, records["centre"], records["drift"], gain))
