"""The graph as an estimator: chooses the rule, and collects the edges that pass it."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from msgspec import structs

from streamcov.errors import InputError
from streamcov.estimators.base import Findings, Forecast, Run, Target
from streamcov.estimators.graph import incremental
from streamcov.estimators.graph.collector import (
    REJECTED,
    Collector,
    Tally,
    contig_table,
    per_variable,
)
from streamcov.estimators.graph.context import Context
from streamcov.estimators.graph.cross_validation.loss import Validation, cross_validate
from streamcov.estimators.graph.incremental import (
    IncrementalUpdate,
)
from streamcov.estimators.graph.plan import QUANTISED_BYTES, GraphPlan
from streamcov.estimators.graph.ranking import RANKINGS, RankedPairs
from streamcov.estimators.graph.rejected import gather
from streamcov.estimators.graph.rule import Rule
from streamcov.estimators.graph.sample import Sample
from streamcov.estimators.graph.score import ADAPTIVE, CORRELATION
from streamcov.estimators.graph.screens.choice import allowed_backends
from streamcov.estimators.graph.significance.staging import significance_for
from streamcov.estimators.graph.sweep import Reducer, part_tasks, sweep_tasks
from streamcov.options import Options
from streamcov.prepared.data import PreparedData
from streamcov.prepared.null_law import Floats
from streamcov.prepared.recipe import Recipe
from streamcov.prepared.variables import Variables
from streamcov.results.changes import write_changes
from streamcov.results.edges import edge_bytes, list_parts
from streamcov.results.labels import Labels
from streamcov.results.rejected import REJECTED_DEGREE, all_rejected, write_rejected
from streamcov.results.store import labelled
from streamcov.results.stored import Stored
from streamcov.sources.locations import Locations
from streamcov.sources.source import CONTIG, POSITION, Source
from streamcov.summary import GraphSummary, RaisedFrom, State

ROW_COST = 0.1  # of a back end's unit of cost, for each row, in float64 multiply-adds
SIFTING_COST = 4  # of a pair
RULE_COSTS = {"cv": 3.0, "fdr": 1.3, "density": 1.3}  # in sweeps


def _check_score(variables: Variables, options: Options) -> None:
    if variables.pairwise and (options.threshold.rule == "cv" or options.score != CORRELATION):
        what = "--threshold cv" if options.threshold.rule == "cv" else f"--score {options.score}"
        raise InputError(
            f"{what} needs complete data, and these have missing values. Give --missing mean to fill them."
        )
    deviations = variables.deviation()[variables.used]
    if options.score != CORRELATION and not 1e-75 < deviations.min() <= deviations.max() < 1e75:
        raise InputError(f"--score {options.score} needs standard deviations from 1e-75 to 1e75. Rescale the data.")


class Choice(NamedTuple):
    """The rule, and what choosing it has left."""

    rule: Rule
    ranked: RankedPairs | None = None  # every pair that may be an edge
    known_edges: int = 0
    curves: xr.Dataset | None = None


def _validation_curves(validation: Validation, recipe: Recipe) -> xr.Dataset:
    places = np.arange(recipe.n) if recipe.order is None else recipe.order.argsort()
    held_out = np.array([np.isin(places, rows) for rows in validation.held_out])
    return xr.Dataset(
        {"cv": ("cv_threshold", validation.loss), "held_out": (("split", "observation"), held_out)},
        {"cv_threshold": validation.thresholds},
    )


def _chosen_rule(context: Context) -> Choice:
    threshold = context.options.threshold
    if threshold.rule in RANKINGS:
        return Choice(*RANKINGS[threshold.rule](context, threshold.value))
    if threshold.rule == "cv":
        validation = cross_validate(context)
        return Choice(context.rule(validation.t), curves=_validation_curves(validation, context.data.recipe))
    if threshold.rule != "fwer":
        return Choice(context.rule(threshold.number))
    untested = context.significant(None, threshold.value / max(1, context.nodes.n_pairs))
    return Choice(replace(untested, significance=significance_for(context, untested.t, untested.tail)))


def _collector(context: Context, sample: Sample, areas: Floats | None) -> Collector:
    data, rule = context.data, sample.rule
    return Collector(
        rule,
        sample.thresholds[sample.thresholds >= rule.t],
        context.target.result,
        data.variables.p,
        context.columns,
        context.places if data.locations else None,
        None if areas is None else data.workspace.table(areas),
        contig_table(data.source.labels().get(CONTIG), data.workspace),
        context.target.work / "rejected" if rule.may_reject else None,
    )


def _pass(
    context: Context, choice: Choice, sample: Sample, collector: Collector, update: IncrementalUpdate | str | None
) -> tuple[Tally, str, State | None]:
    """Give the collector every pair that reaches t, by the cheapest way. Also the screen's name, and any state."""
    nodes, t, folder, floor, state = context.nodes, choice.rule.t, context.target.result, None, None
    if choice.ranked:
        name, tasks = choice.ranked.screen, part_tasks(list_parts(choice.ranked.folder), collector)
    elif isinstance(update, IncrementalUpdate):
        (name, tasks), state = update.tasks(context, t, collector, folder), update.state
    else:
        if floor := incremental.floor_to_keep(context, sample):
            incremental.begin_state(context, folder)
        reducer: Reducer[Tally] = partial(incremental.keeping, collector, folder) if floor else collector
        screen = context.screen(context.data.variables, nodes, floor or t)
        name, tasks = screen.name, sweep_tasks("edges", nodes.tiles(context.plan), nodes, screen, floor or t, reducer)
    tally = collector.run(tasks, sample.check_size, context.executor)
    return tally, name, incremental.state_summary(context, floor, folder) if floor else state


def _build(context: Context) -> Findings:
    data, options, locations, earlier = context.data, context.options, context.locations, context.target.earlier
    choice = _chosen_rule(context)
    rule, sample = choice.rule, Sample.of(context, choice.rule).guard()
    sample.check_size(0 if rule.min_distance else choice.known_edges * edge_bytes(context.columns))

    exact, areas = sample.thresholds >= rule.t, None
    if locations and locations.areas is not None:
        areas = locations.areas / (locations.areas[data.variables.used].sum() or 1)
    collector = _collector(context, sample, areas)
    update = IncrementalUpdate.of(context, earlier, rule.t) if earlier else incremental.obstacle(context)
    tally, screen, state = _pass(context, choice, sample, collector, update)

    maps, kept = per_variable(tally, areas), 0
    if collector.rejected:
        table = gather(collector.rejected, collector.scores, rule.significance, context.executor)
        write_rejected(context.target.result, table)
        maps[REJECTED_DEGREE], kept = tally.sums[REJECTED].astype(np.int64), len(table)

    # Each pair may be a false edge with the chance `tail`.
    chance, resolution = sample.chance(rule.tail * context.nodes.n_pairs if rule.significance else None)
    counts = np.append(tally.counts[0] + np.round(sample.short[~exact] * sample.scale).astype(int), tally.counts)
    curves = (choice.curves or xr.Dataset()).assign(edges=("threshold", counts), chance=("threshold", chance))
    curves = curves.assign_coords(threshold=sample.thresholds, sampled=("threshold", ~exact))
    summary = GraphSummary(
        threshold=rule.t,
        r2=None if context.nodes.score.columns else rule.t**2,
        rule=str(options.threshold),
        score=options.score,
        edges=tally.counts[0],
        not_significant=tally.not_significant,
        too_near=tally.too_near,
        rejected_kept=kept,
        between_contigs=tally.between_contigs,
        unit=locations.unit if locations else None,
        min_distance=options.min_distance,
        chance_edges=chance[exact][0],
        chance_resolution=resolution,
        columns=list(context.columns),
        screen=screen,
        bytes=tally.n_bytes,
        all_rejected=all_rejected(maps, partial(_labels, data)),
    )
    if rule.significance and rule.t > (own := context.critical(rule.tail)):  # by --raise-to
        raised_from = RaisedFrom(rule=summary.rule, threshold=own)
        summary = structs.replace(summary, rule="number", raised_from=raised_from, rejected_at=rule.t)
    context.run.output_bytes -= summary.bytes
    return Findings({"graph": summary, "state": state}, curves, maps, update if isinstance(update, str) else None)


def _labels(data: PreparedData) -> Labels:
    return Labels(labelled(data.source, {"status": data.variables.status})["status"])


def _changes(updated: Stored, degree: Any, context: Context) -> dict[str, int]:
    run = context.run
    if run.options.maf and not np.array_equal(context.data.source.labels()[POSITION], updated.variables[POSITION]):
        run.note("--maf now keeps other variants, so the edges are not compared with the earlier ones.")
        return {}
    with run.timed("changes"):
        return write_changes(updated, context.target.result, degree, run.plan.task_bytes)


class GraphEstimator:
    name = "graph"

    def staged_bytes(self, options: Options, itemsize: int) -> float:
        """Cross-validation copies the values, as float64 if their missing ones are filled."""
        return QUANTISED_BYTES + (8 if options.missing == "mean" else itemsize) * (options.threshold.rule == "cv")

    def forecast(self, source: Source, locations: Locations | None, run: Run) -> Forecast:
        options, p, pairs = run.options, run.plan.p, math.comb(run.plan.p, 2)
        tasks = math.comb(-(-p // GraphPlan.of(run.plan).panel_width(p)) + 1, 2)
        row_cost = min(
            (ROW_COST * each.pair_cost for each in allowed_backends(options.screen, run.executor)), default=1
        )
        pair_cost = row_cost * run.plan.n * (1 + 2 * (options.score == ADAPTIVE)) + SIFTING_COST
        cost = pairs * pair_cost * RULE_COSTS.get(options.threshold.rule, 1)
        return Forecast({"pairs": pairs, "tasks": tasks, "bytes_per_edge": edge_bytes()}, cost, tasks)

    def compute(self, data: PreparedData, run: Run, target: Target) -> Findings:
        _check_score(data.variables, run.options)
        context = Context(data, run, target)
        with run.timed(self.name):
            found = _build(context)
        if not target.updated:
            return found
        return replace(found, changes=_changes(target.updated, found.per_variable["degree"], context))
