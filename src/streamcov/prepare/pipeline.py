"""Stages a Source, then resamples, regresses and ranks it, a few whole variables at a time."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.kernels.moments import Floats, is_present
from streamcov.kernels.prepare import average_ranks, bin_means, regress_out
from streamcov.options import Options
from streamcov.prepare.recipe import Recipe
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import Grid, spans
from streamcov.runtime.panels import ChosenPanels, Panels, Workspace, WritablePanels
from streamcov.runtime.plan import Plan
from streamcov.runtime.stage import stage
from streamcov.runtime.standardised import CACHED_VALUES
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


def _residuals(x: Floats, precision: float, groups: Panels, basis: Panels | None) -> Floats:
    """What is left within the input's own rounding is no variation, and becomes 0."""
    size = np.fmax.reduce(abs(x), axis=1, keepdims=True)
    unit = np.ldexp(1.0, -np.frexp(size)[1].clip(-1020, 1020))
    x = x * unit
    x -= np.fmax.reduce(x, axis=1, keepdims=True)  # an offset would swamp the fit's last digits
    spread = -np.fmin.reduce(x, axis=1, keepdims=True)
    regress_out(x, groups.read(slice(0, 1))[0], basis.read(slice(0, basis.variables.size)) if basis else x[:0].copy())
    left = np.fmax.reduce(abs(x), axis=1, keepdims=True)
    return x * (left > np.maximum(2 * precision * size * unit, 1e-11 * spread)) / unit


def _transformed(x: NDArray[Any], n: int, bins: Panels | None, regress: Any, ranks: bool) -> NDArray[Any]:
    if x.dtype == np.int8:
        x = np.where(is_present(x), x, np.float32("nan"))
    precision = float(np.finfo(x.dtype).eps)
    if bins:
        x = bin_means(x.astype(float), bins.read(slice(0, 1))[0], n)
    if regress:
        x = regress(x.astype(float), precision)
    if ranks:
        ordered, x = np.where(np.isnan(x), np.inf, x), np.empty(x.shape)  # NaN would slow the sort
        average_ranks(ordered, ordered.argsort(axis=1), x)
    return x


def _prepare(staged: Panels, out: WritablePanels, box: int, bins: Panels | None, regress: Any, ranks: bool) -> Records:
    values = staged.read(*out.variables.slices(box))
    prepared = np.empty((len(values), out.rows.size), out.dtype)
    for group in spans(0, len(values), max(1, CACHED_VALUES // values.shape[1])):
        prepared[group] = _transformed(values[group], out.rows.size, bins, regress, ranks)
    out.write(box, 0, prepared)
    return records_of(prepared)


def _transform(
    staged: Panels, recipe: Recipe, plan: Plan, workspace: Workspace, executor: Executor
) -> tuple[Panels, Records]:
    regression, regress = recipe.regression, None
    if regression:
        basis = workspace.matrix(regression.basis) if len(regression.basis) else None
        regress = partial(_residuals, groups=workspace.matrix(regression.groups[None]), basis=basis)
    bins = None if recipe.bins is None else workspace.matrix(recipe.bins[None])
    boxes = Grid.regular(staged.variables.size, plan.whole_variables(max(recipe.n, staged.rows.size)))
    out = workspace.panels(boxes, Grid.regular(recipe.n), np.dtype(recipe.dtype))
    tasks = [Task(partial(_prepare, staged, out, box, bins, regress, recipe.ranks)) for box in range(len(boxes))]
    return out, np.concatenate(executor.run("Preparing", tasks))


def _common(records: Records, maf: float) -> NDArray[np.bool_]:
    frequency = staged_means(records) / 2
    common = np.minimum(frequency, 1 - frequency) >= maf - 1e-12
    if not common.any():
        raise InputError(f"No variant has a minor allele frequency of {maf} or more. Lower --maf.")
    return common


def prepare(
    source: Source, recipe: Recipe, options: Options, plan: Plan, workspace: Workspace, executor: Executor
) -> tuple[Source, Variables]:
    """The prepared variables, and the source less any that --maf leaves out."""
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
    if recipe.dtype:
        values, records = _transform(values, recipe, plan, workspace, executor)
        records[outside] = empty
        refuse_unusable(records, source, " once prepared")
    has_gaps = bool((records["count"][records["status"] == USED] < recipe.n).any())
    pairwise = has_gaps and options.missing == "pairwise"
    return source, Variables(
        values=values, records=records, workspace=workspace, pairwise=pairwise, standardize=options.standardize
    )
