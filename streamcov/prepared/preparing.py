"""Stages a Source, then prepares it a few whole variables at a time."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.options import Options
from streamcov.prepared.recipe import Recipe
from streamcov.prepared.steps import Steps, with_nan
from streamcov.prepared.variables import (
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
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import Grid, compact, spans
from streamcov.runtime.overflow import Overflow
from streamcov.runtime.panels import ChosenPanels, Panels, Workspace, WritablePanels
from streamcov.runtime.plan import Plan, make_plan
from streamcov.runtime.stage import layout_of, stage
from streamcov.sources.missing_codes import Sentinel, look_like_sentinels, refuse_repeated_sentinels, sentinels_in
from streamcov.sources.source import Source

FEWEST_DOUBTED, MOST_DOUBTED_VALUES = 200, 2**23  # that are read again, of the variables that end in a code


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


def _sentinels(values: Panels, positions: NDArray[np.intp], options: Options) -> list[Sentinel]:
    own = zip(values.read(compact(positions)), positions.tolist(), strict=True)
    return [sentinel for variable, position in own for sentinel in sentinels_in(variable, position, options)]


def _refuse_codes(
    source: Source, values: Panels, records: Records, options: Options, plan: Plan, executor: Executor
) -> None:
    doubted = np.flatnonzero(
        (look_like_sentinels(records["low"], options) | look_like_sentinels(records["high"], options))
        & (records["status"] == USED)
    )
    most = max(FEWEST_DOUBTED, MOST_DOUBTED_VALUES // source.n)
    doubted = doubted[:: max(1, len(doubted) // most)]
    plain = Options(not_missing=options.not_missing)  # the others may hold tables
    groups = spans(0, len(doubted), plan.whole_variables(source.n))
    found = executor.run_small("Codes", [partial(_sentinels, values, doubted[group], plain) for group in groups])
    refuse_repeated_sentinels(itertools.chain(*found), source.title, source.name_of)


def _allele_shares(values: Panels, ploidies: Panels, own: slice, positions: NDArray[np.intp]) -> NDArray[np.float64]:
    dosages, ploidy = with_nan(values.read(compact(positions))), ploidies.read(own)
    counted = np.nansum(np.where(ploidy == 1, dosages / 2, dosages), axis=1, dtype=float)  # a haploid call is 0 or 2
    return counted / ploidy.sum(axis=1, where=~np.isnan(dosages)).clip(1)


def _frequencies(
    source: Source, values: Panels, records: Records, plan: Plan, overflow: Overflow, executor: Executor
) -> NDArray[np.float64]:
    """Of the counted allele, among the called ones."""
    frequencies, (dim,) = staged_means(records) / 2, source.variable_dims
    if source.ploidy and (irregular := source.ploidy.irregular[source.selection.get(dim, slice(None))]).any():
        own, positions = replace(source, values=source.ploidy.values).take(dim, irregular), np.flatnonzero(irregular)
        staging = make_plan(layout_of(own, own.n, 0), executor.resources)
        ploidies = stage(own, [], staging, overflow.workspace(own.n * own.p), executor)
        groups = spans(0, own.p, plan.whole_variables(own.n))
        calls = [partial(_allele_shares, values, ploidies, group, positions[group]) for group in groups]
        frequencies[positions] = np.concatenate(executor.run_small("Allele frequencies", calls))
    return frequencies


def _common(frequency: NDArray[np.float64], maf: float) -> NDArray[np.bool_]:
    common = np.minimum(frequency, 1 - frequency) >= maf - 1e-12
    if not common.any():
        raise InputError(f"No variant has a minor allele frequency of {maf} or more. Lower --maf.")
    return common


def prepare(
    source: Source,
    recipe: Recipe,
    options: Options,
    plan: Plan,
    workspace: Workspace,
    overflow: Overflow,
    executor: Executor,
) -> tuple[Source, Variables, Steps]:
    """The source less any variables that --maf leaves out, the prepared variables, and the steps that made them."""
    values = stage(source, options.na_numbers, plan, workspace, executor)
    records = describe(values, plan, executor)
    if options.maf:
        common = _common(_frequencies(source, values, records, plan, overflow, executor), options.maf)
        source, records = source.take(source.variable_dims[0], common), records[common]
        values = ChosenPanels(values, workspace.table(np.flatnonzero(common)))
    outside = np.zeros(source.p, bool) if source.outside is None else source.flat(source.outside, source.variable_dims)
    empty = np.zeros((), RECORD)
    empty["status"] = EMPTY
    records[outside] = empty
    refuse_unusable(records, source)
    if not (source.genotypes or source.resampled):  # readings that were binned were looked at then
        _refuse_codes(source, values, records, options, plan, executor)
    steps = Steps.of(values, recipe, workspace)
    if recipe.dtype:
        values, records = _transform(steps, recipe, plan, workspace, executor)
        records[outside] = empty
        refuse_unusable(records, source, " once prepared")
    has_missing = bool((records["count"][records["status"] == USED] < recipe.n).any())
    pairwise = has_missing and options.missing == "pairwise"
    variables = Variables(
        values=values, records=records, workspace=workspace, pairwise=pairwise, standardize=options.standardize
    )
    return source, variables, steps
