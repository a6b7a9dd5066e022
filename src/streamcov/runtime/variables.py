"""What staging learns of each variable: whether it is usable, and its moments."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.kernels.moments import central_moments
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import length, spans
from streamcov.runtime.panels import Panels, Workspace
from streamcov.runtime.plan import Plan
from streamcov.runtime.standardised import Standardised
from streamcov.sources.source import Source

STATUSES = ("used", "empty", "constant")
USED, EMPTY, CONSTANT, GAPS, INFINITE = range(5)

# All but `status` and `exponent` describe the values divided by 2**exponent.
RECORD = np.dtype(
    [("status", "i1"), ("exponent", "i2"), ("peak", "f4")]
    + [(name, "f8") for name in ("centre", "drift", "deviation", "skewness", "kurtosis")]
)


def _describe(values: Panels, variables: slice) -> NDArray[np.void]:
    x = values.read(variables)
    low, high = x.min(axis=1).astype(float), x.max(axis=1).astype(float)
    records = np.zeros(len(x), RECORD)
    status = records["status"]
    status[low == high] = CONSTANT  # not by the variance, which rounding makes positive
    odd = np.flatnonzero(~(np.isfinite(low) & np.isfinite(high)))
    status[odd] = np.select([np.isinf(x[odd]).any(axis=1), np.isnan(x[odd]).all(axis=1)], [INFINITE, EMPTY], GAPS)
    records["exponent"] = np.frexp(np.maximum(-low, high))[1].clip(-1020, 1020)
    units = np.ldexp(1.0, -records["exponent"])
    centre, drift, second, third, fourth = central_moments(x, units).T
    with np.errstate(all="ignore"):
        deviation = np.sqrt(second)
        peak = np.maximum(high * units - centre - drift, centre - low * units + drift) / deviation
        described = {"drift": drift, "deviation": deviation, "peak": peak}
        described |= {"skewness": third / deviation**3, "kurtosis": fourth / second**2}
        records["centre"] = np.where(status == USED, centre, low * units)
    for name, column in described.items():
        records[name] = np.where(status == USED, column, 0)
    return records


@dataclass(frozen=True, slots=True)
class Variables:
    """The staged values, with a RECORD for each variable. `peak` is its largest size in standard deviations."""

    values: Panels
    records: NDArray[np.void]
    workspace: Workspace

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
    def mean(self) -> NDArray[np.float64]:
        return np.ldexp(self.records["centre"] + self.records["drift"], self.records["exponent"])

    @property
    def common_exponent(self) -> int:
        """The power of two that brings the largest standard deviation near 1."""
        used = self.records[self.status == USED]
        return int((used["exponent"] + np.frexp(used["deviation"])[1]).max())

    def variance(self, exponent: int = 0) -> NDArray[np.float64]:
        """Of the values divided by 2**exponent, with the divisor n; 0 if skipped."""
        with np.errstate(over="ignore"):
            return np.ldexp(self.records["deviation"], self.records["exponent"] - exponent) ** 2

    def _scaled(self, gain: NDArray[np.float64]) -> Standardised:
        units, gain = np.ldexp(1.0, -self.records["exponent"]), np.where(self.status == USED, gain, 0)
        scaling = self.workspace.table(units, self.records["centre"], self.records["drift"], gain / np.sqrt(self.n))
        return Standardised(self.values, scaling)

    def for_correlations(self) -> Standardised:
        """Unit vectors."""
        with np.errstate(divide="ignore"):
            return self._scaled(1 / self.records["deviation"])

    def for_covariances(self, exponent: int = 0) -> Standardised:
        """Vectors whose products are the covariances of the values divided by 2**exponent."""
        with np.errstate(over="ignore"):
            return self._scaled(np.ldexp(1.0, self.records["exponent"] - exponent))


def _refuse_unusable(status: NDArray[np.int8], source: Source) -> None:
    for fault, what, remedy in (
        (INFINITE, "infinite values", "Replace them, or remove the variable."),
        (
            GAPS,
            "missing values (NaN) among its observations",
            "Gaps are not supported: fill them, or remove the variable.",
        ),
    ):
        if len(found := np.flatnonzero(status == fault)):
            others = f", as do {len(found) - 1:,} more" if len(found) > 1 else ""
            raise InputError(f"In {source.title}, {source.name_of(int(found[0]))} has {what}{others}. {remedy}")
    if not (status == USED).any():
        raise InputError(
            f"There is no usable variable in {source.title}: {(status == CONSTANT).sum():,} are constant and "
            f"{(status == EMPTY).sum():,} are wholly missing. Check --var and --dim."
        )


def describe(values: Panels, source: Source, plan: Plan, workspace: Workspace, executor: Executor) -> Variables:
    """Each variable is summed whole, so its moments do not depend on the input's chunks."""
    panels = spans(0, plan.p, plan.whole_variables)
    tasks = [Task(partial(_describe, values, panel), length(panel)) for panel in panels]
    records = np.concatenate(executor.run("Moments", tasks))
    _refuse_unusable(records["status"], source)
    return Variables(values, records, workspace)
