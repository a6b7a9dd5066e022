"""Stages a Source, then prepares it a few whole variables at a time."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.options import Options
from streamcov.prepare.recipe import Recipe
from streamcov.prepare.steps import Steps
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import Grid
from streamcov.runtime.panels import ChosenPanels, Panels, Workspace, WritablePanels
from streamcov.runtime.plan import Plan
from streamcov.runtime.stage import stage
from streamcov.runtime.variables import (
    EMPTY,
    RECORD,
    USED,
    Records,
    Variables,
    describe,
    records_of,
    refuse_unusable,
    staged_means,
)
from streamcov.sources.source import Source


def _prepare(steps: Steps, out: WritablePanels, box: int) -> Records:
    prepared = np.empty((out.variables.box_size(box), steps.n), out.dtype)
    for group, values in steps.prepared(*out.variables.slices(box)):
        prepared[group] = values
    out.write(box, 0, prepared)
    return records_of(prepared)


def _transform(
    steps: Steps, recipe: Recipe, plan: Plan, workspace: Workspace, executor: Executor
) -> tuple[Panels, Records]:
    boxes = Grid.regular(steps.staged.variables.size, plan.whole_variables(max(recipe.n, steps.staged.rows.size)))
    out = workspace.panels(boxes, Grid.regular(recipe.n), np.dtype(recipe.dtype))
    tasks = [Task(partial(_prepare, steps, out, box)) for box in range(len(boxes))]
    return out, np.concatenate(executor.run("Preparing", tasks))


def _common(records: Records, maf: float) -> NDArray[np.bool_]:
    frequency = staged_means(records) / 2
    common = np.minimum(frequency, 1 - frequency) >= maf - 1e-12
    if not common.any():
        raise InputError(f"No variant has a minor allele frequency of {maf} or more. Lower --maf.")
    return common


def prepare(
    source: Source, recipe: Recipe, options: Options, plan: Plan, workspace: Workspace, executor: Executor
) -> tuple[Source, Variables, Steps]:
    """The source less any variables that --maf leaves out, the prepared variables, and the steps that made them."""
    values = stage(source, options.na_numbers, plan, workspace, executor)
    records = describe(values, plan, executor)
    if options.maf:
        common = _common(records, options.maf)
        source, records = source.take(source.variable_dims[0], common), records[common]
        values = ChosenPanels(values, workspace.table(np.flatnonzero(common)))
    outside = np.zeros(source.p, bool) if source.outside is None else source.flat(source.outside, source.variable_dims)
    empty = np.zeros((), RECORD)
    empty["status"] = EMPTY
    records[outside] = empty
    refuse_unusable(records, source)
    steps = Steps.of(values, recipe, workspace)
    if recipe.dtype:
        values, records = _transform(steps, recipe, plan, workspace, executor)
        records[outside] = empty
        refuse_unusable(records, source, " once prepared")
    has_gaps = bool((records["count"][records["status"] == USED] < recipe.n).any())
    pairwise = has_gaps and options.missing == "pairwise"
    variables = Variables(
        values=values, records=records, workspace=workspace, pairwise=pairwise, standardize=options.standardize
    )
    return source, variables, steps
