"""The trend and the calendar's cycles, which correlate all series that share them."""

import itertools
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.kernels.prepare import regress_out
from streamcov.prepared.recipe import Floats, Recipe, Regression, cycle_steps

Steps = NDArray[np.intp]  # each row's place in a cycle, from 0
PERIODS = {"month": 365 * 86_400, "hour": 86_400, "weekday": 7 * 86_400}  # in seconds
FEWEST_TURNS = 1.9  # two, on any calendar
FEWEST_VISITS = 3  # to each step of a finer cycle, which then takes a coarser one's place
INDEPENDENT = 1e-3  # with less of its length left, a regressor is one of the cycles


def _seconds(times: pd.Index) -> Floats:
    return np.asarray((times - times[0]).total_seconds(), float)


def cycles_in(times: pd.Index | None) -> dict[str, Steps]:
    """Those of --anomalies that the times go through twice, with more than one reading in a turn."""
    if times is None or times.dtype.kind not in "MO" or len(distinct := np.unique(_seconds(times))) < 2:
        return {}
    spacing, cycles = np.median(np.diff(distinct)), {}
    for name, period in PERIODS.items():
        if np.ptp(distinct) + spacing >= FEWEST_TURNS * period and spacing < 0.6 * period:
            with suppress(InputError):  # this calendar has no weeks
                cycles[name] = cycle_steps(times, name)
    return cycles


def _finer_cycles(times: pd.Index, cycles: dict[str, Steps]) -> list[Steps]:
    """The time of day to its own resolution, and of the week: offices are shut on Sundays."""
    if "hour" not in cycles:
        return []
    of_day = [cycles["hour"] * 60 + np.asarray(times.minute), cycles["hour"]]
    of_week = [steps * 7 + cycles["weekday"] for steps in of_day if "weekday" in cycles]
    numbered = (np.unique(steps, return_inverse=True)[1] for steps in (*of_week, *of_day))
    return list(itertools.islice((steps for steps in numbered if len(steps) >= FEWEST_VISITS * (steps.max() + 1)), 1))


def _follows_from(coarse: Steps, fine: Steps) -> bool:
    table = np.zeros(fine.max() + 1, np.intp)
    table[fine] = coarse
    return np.array_equal(table[fine], coarse)


def calendar_regressions(recipe: Recipe) -> tuple[list[Regression], int]:
    """Regressions that in turn remove the trend, the cycles and what preparation removes; and the rows that costs.

    One model of them all would need a column of n values for each step of every further cycle.
    """
    found, own = cycles_in(recipe.local), recipe.regression
    candidates = [*found.values(), *_finer_cycles(recipe.local, found), *([own.groups] if own else [])]
    cycles: list[Steps] = []
    for steps in sorted(candidates, key=np.max, reverse=True) or [np.zeros(recipe.n, np.intp)]:
        if not any(_follows_from(steps, finer) for finer in cycles):
            cycles.append(steps)
    columns, nothing = np.vstack([recipe.elapsed(), *(own.basis if own else [])]), np.zeros((0, recipe.n))
    lengths = columns.std(axis=1)
    for steps in cycles * len(cycles):
        regress_out(columns, steps, nothing)
    last = Regression.of(cycles[:1], list(columns[columns.std(axis=1) > INDEPENDENT * lengths]), recipe.n)
    # Cycles are nearly orthogonal, so it is enough to come back to the first.
    earlier = [Regression(steps, nothing) for steps in cycles] if cycles[1:] else []
    return [*earlier, last], last.regressors + sum(int(steps.max()) for steps in cycles[1:])
