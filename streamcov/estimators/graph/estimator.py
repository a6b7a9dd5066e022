"""The graph that the options ask for, as a result records it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from streamcov.estimators.graph.collector import (
    BETWEEN_CONTIGS,
    BYTES,
    NOT_SIGNIFICANT,
    REJECTED,
    TOO_NEAR,
    Collector,
    Tally,
    contig_table,
    per_variable,
)
from streamcov.estimators.graph.context import Setting
from streamcov.estimators.graph.cross_validation.loss import Validation, cross_validate
from streamcov.estimators.graph.incremental import Shortcut, begin_state, floor_to_keep, keeping, state_summary
from streamcov.estimators.graph.ranking import RANKINGS
from streamcov.estimators.graph.rejected import gather
from streamcov.estimators.graph.rule import Rule
from streamcov.estimators.graph.sample import Sample
from streamcov.estimators.graph.significance.staging import significance_for
from streamcov.estimators.graph.sweep import Reducer, part_tasks, sweep_tasks
from streamcov.prepared.recipe import Recipe
from streamcov.results.edges import edge_bytes, list_parts
from streamcov.results.rejected import REJECTED_DEGREE, write_rejected
from streamcov.results.stored import Stored
from streamcov.sources.source import CONTIG


@dataclass(frozen=True, slots=True)
class BuiltGraph:
    summary: dict[str, Any]
    curves: xr.Dataset
    per_variable: dict[str, Any]
    state: dict[str, Any] | None = None
    no_shortcut: str | None = None  # why an update swept all pairs


def _stated_rule(setting: Setting) -> Rule:
    threshold = setting.options.threshold
    if threshold.rule != "fwer":
        return setting.rule(threshold.number)
    plain = setting.significant(None, threshold.value / max(1, setting.nodes.n_pairs))
    return replace(plain, significance=significance_for(setting, plain.t, plain.tail))


def _validation_curves(validation: Validation, recipe: Recipe) -> xr.Dataset:
    places = np.arange(recipe.n) if recipe.order is None else recipe.order.argsort()
    held_out = np.array([np.isin(places, rows) for rows in validation.held_out])
    return xr.Dataset(
        {"cv": ("cv_threshold", validation.loss), "held_out": (("split", "observation"), held_out)},
        {"cv_threshold": validation.thresholds},
    )


def build_graph(setting: Setting, folder: Path, earlier: Stored | None) -> BuiltGraph:
    """Write the edges under `folder`. `earlier` is a result for the first of these rows."""
    variables, options, locations = setting.variables, setting.options, setting.locations
    curves, candidates, known_edges = xr.Dataset(), None, 0
    if options.threshold.rule in RANKINGS:
        rank = RANKINGS[options.threshold.rule]
        rule, candidates, known_edges = rank(setting, options.threshold.value)
    elif options.threshold.rule == "cv":
        validation = cross_validate(setting)
        rule, curves = setting.rule(validation.t), _validation_curves(validation, setting.recipe)
    else:
        rule = _stated_rule(setting)
    sample = Sample.of(setting, rule).guard()
    sample.check_size(0 if rule.min_distance else known_edges * edge_bytes(setting.columns))

    exact = sample.thresholds >= rule.t
    areas = None
    if locations and locations.areas is not None:
        areas = locations.areas / (locations.areas[variables.used].sum() or 1)
    collector = Collector(
        rule,
        sample.thresholds[exact],
        folder,
        variables.p,
        setting.columns,
        setting.places if setting.has_lengths else None,
        None if areas is None else variables.workspace.table(areas),
        contig_table(setting.source.labels().get(CONTIG), variables.workspace),
        setting.spare / "rejected" if rule.may_reject else None,
    )
    shortcut = Shortcut.of(setting, earlier, rule.t) if earlier else None
    floor, state = None, None
    if candidates:
        screen, tasks = candidates.screen, part_tasks(list_parts(candidates.folder), collector)
    elif isinstance(shortcut, Shortcut):
        (screen, tasks), state = shortcut.tasks(setting, rule.t, collector, folder), shortcut.earlier.summary["state"]
    else:
        if floor := floor_to_keep(setting, sample):
            begin_state(setting, folder)
        reducer: Reducer[Tally] = partial(keeping, collector, folder) if floor else collector
        chosen = setting.screen(variables, setting.nodes, floor or rule.t)
        screen, tasks = chosen.name, sweep_tasks(setting.nodes, chosen, floor or rule.t, reducer, setting.plan)
    tally = collector.run(tasks, sample.check_size, setting.executor)
    state = state_summary(setting, floor, folder) if floor else state

    maps, kept = per_variable(tally, areas), 0
    if collector.rejected:
        table = gather(collector.rejected, collector.scores, rule.significance, setting.executor)
        write_rejected(folder, table)
        maps[REJECTED_DEGREE], kept = tally.sums[REJECTED].astype(np.int64), len(table)

    # Each pair may be a false edge with the chance `tail`.
    chance, resolution = sample.chance(rule.tail * setting.nodes.n_pairs if rule.significance else None)
    counts = np.append(tally.counts[0] + np.round(sample.short[~exact] * sample.scale).astype(int), tally.counts)
    curves = curves.assign(edges=("threshold", counts), chance=("threshold", chance))
    curves = curves.assign_coords(threshold=sample.thresholds, sampled=("threshold", ~exact))
    summary: dict[str, Any] = {
        "threshold": rule.t,
        "r2": None if setting.nodes.score.columns else rule.t**2,
        "rule": str(options.threshold),
        "score": options.score,
        "edges": int(tally.counts[0]),
        "not_significant": int(tally.others[NOT_SIGNIFICANT]),
        "too_near": int(tally.others[TOO_NEAR]),
        "rejected_kept": kept,
        "between_contigs": int(tally.others[BETWEEN_CONTIGS]),
        "unit": locations and locations.unit,
        "min_distance": options.min_distance,
        "chance_edges": float(chance[exact][0]),
        "chance_resolution": resolution,
        "columns": list(setting.columns),
        "screen": screen,
        "bytes": int(tally.others[BYTES]),
    }
    if rule.significance and rule.t > (own := setting.critical(rule.tail)):
        summary |= {"rule": "number", "raised_from": {"rule": summary["rule"], "threshold": own}, "rejected_at": rule.t}
    return BuiltGraph(summary, curves, maps, state, shortcut if isinstance(shortcut, str) else None)
