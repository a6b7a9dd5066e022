"""How much of the variance a trend or a cycle still explains, since either correlates everything that shares it."""

from functools import partial

import numpy as np

from streamcov.kernels.moments import Floats
from streamcov.prepared.calendar import cycles_in
from streamcov.prepared.recipe import Recipe
from streamcov.prepared.standardised import Standardised
from streamcov.prepared.variables import Variables
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import Index
from streamcov.runtime.panels import Panels

MOST_VARIABLES, MOST_VALUES = 200, 2**19


def _shares(data: Standardised, sample: Index, cycles: Panels | None) -> Floats:
    """The mean adjusted R² of the trend, and of each cycle."""
    z, line = data.read(sample), np.linspace(-1, 1, data.n)
    fits = [(np.mean((z @ line) ** 2) / (line @ line), 1)]
    for steps in cycles.read(slice(0, cycles.variables.size)) if cycles else ():
        sizes = np.bincount(steps)
        fits.append((np.mean([np.sum(np.bincount(steps, row) ** 2 / sizes) for row in z]), len(sizes) - 1))
    return np.array([1 - (1 - share) * (data.n - 1) / max(1, data.n - 1 - spent) for share, spent in fits])


def left_in(recipe: Recipe, variables: Variables, data: Standardised, executor: Executor) -> dict[str, float]:
    """`data` are unit vectors, whose rows are a series."""
    if len(recipe.shape) > 1:
        return {}
    cycles = cycles_in(recipe.local)
    used = variables.used
    sample = used[:: -(-len(used) // max(1, min(MOST_VARIABLES, MOST_VALUES // data.n)))]
    table = variables.workspace.matrix(np.stack(list(cycles.values()))) if cycles else None
    (shares,) = executor.run("Cycles", [Task(partial(_shares, data, sample, table))])
    return dict(zip(("trend", *cycles), shares.clip(0, 1).round(3).tolist(), strict=True))
