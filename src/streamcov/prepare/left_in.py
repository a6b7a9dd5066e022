"""How much of the variance a trend or a cycle still explains, since either correlates everything that shares it."""

from contextlib import suppress
from datetime import timedelta
from functools import partial

import numpy as np

from streamcov.errors import InputError
from streamcov.kernels.moments import Floats
from streamcov.prepare.recipe import Recipe, cycle_steps
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import Index
from streamcov.runtime.panels import Panels
from streamcov.runtime.standardised import Standardised
from streamcov.runtime.variables import Variables
from streamcov.sources.source import Source

MOST_VARIABLES, MOST_VALUES = 200, 2**19
PERIODS = {"month": timedelta(365), "hour": timedelta(1), "weekday": timedelta(7)}


def _shares(data: Standardised, sample: Index, cycles: Panels | None) -> Floats:
    """The mean adjusted R² of the trend, and of each cycle."""
    z, line = data.read(sample), np.linspace(-1, 1, data.n)
    fits = [(np.mean((z @ line) ** 2) / (line @ line), 1)]
    for steps in cycles.read(slice(0, cycles.variables.size)) if cycles else ():
        sizes = np.bincount(steps)
        fits.append((np.mean([np.sum(np.bincount(steps, row) ** 2 / sizes) for row in z]), len(sizes) - 1))
    return np.array([1 - (1 - share) * (data.n - 1) / max(1, data.n - 1 - spent) for share, spent in fits])


def left_in(
    source: Source, recipe: Recipe, variables: Variables, data: Standardised, executor: Executor
) -> dict[str, float]:
    """`data` are unit vectors. A cycle counts only where the times cover two turns of it."""
    if not source.ordered or len(source.observation_dims) > 1:
        return {}
    cycles = {}
    with suppress(InputError):  # there are no times, or this calendar has no weeks
        times = source.times("") if recipe.times is None else recipe.times
        for name, period in PERIODS.items():
            if times.max() - times.min() >= 2 * period:
                cycles[name] = cycle_steps(times, name)
    used = variables.used
    sample = used[:: -(-len(used) // max(1, min(MOST_VARIABLES, MOST_VALUES // data.n)))]
    table = variables.workspace.matrix(np.stack(list(cycles.values()))) if cycles else None
    (shares,) = executor.run("Cycles", [Task(partial(_shares, data, sample, table))])
    return dict(zip(("trend", *cycles), shares.clip(0, 1).round(3).tolist(), strict=True))
