"""The graph that the options ask for, as a result records it."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from streamcov.graph.ranking import RANKINGS
from streamcov.graph.rule import Rule
from streamcov.graph.sample import Sample
from streamcov.graph.setting import Setting
from streamcov.graph.sweep import part_tasks, sweep_tasks
from streamcov.graph.tally import Collector, per_variable
from streamcov.graph.threshold import critical_r
from streamcov.graph.validation import Validation, cross_validate
from streamcov.results.edges import edge_bytes, list_parts

CANDIDATES = "candidates"


@dataclass(frozen=True, slots=True)
class BuiltGraph:
    summary: dict[str, Any]
    curves: xr.Dataset
    per_variable: dict[str, Any]


def _stated_rule(setting: Setting) -> Rule:
    threshold = setting.options.threshold
    if threshold.rule != "fwer":
        return setting.rule(threshold.number)
    tail = threshold.value / max(1, setting.nodes.n_pairs)
    return setting.rule(float(critical_r(tail, setting.effective_n)), tail)


def _validation_curves(validation: Validation, n: int) -> xr.Dataset:
    held_out = np.array([np.isin(np.arange(n), rows) for rows in validation.held_out])
    return xr.Dataset(
        {"cv": ("cv_threshold", validation.loss), "held_out": (("split", "observation"), held_out)},
        {"cv_threshold": validation.thresholds},
    )


def build_graph(setting: Setting, folder: Path) -> BuiltGraph:
    """Write the edges under `folder`."""
    variables, options, locations = setting.variables, setting.options, setting.locations
    curves, candidates, known_edges = xr.Dataset(), None, 0
    if options.threshold.rule in RANKINGS:
        rank = RANKINGS[options.threshold.rule]
        rule, candidates, known_edges = rank(setting, options.threshold.value, folder / CANDIDATES)
    elif options.threshold.rule == "cv":
        validation = cross_validate(setting)
        rule, curves = setting.rule(validation.t), _validation_curves(validation, variables.n)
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
    )
    if candidates:
        screen, tasks = candidates.screen, part_tasks(list_parts(candidates.folder), collector)
    else:
        chosen = setting.screen(variables, setting.nodes, rule.t)
        screen, tasks = chosen.name, sweep_tasks(setting.nodes, chosen, rule.t, collector, setting.plan)
    tally = collector.run("Graph", tasks, sample.check_size, setting.executor)
    shutil.rmtree(folder / CANDIDATES, ignore_errors=True)

    chance, resolution = sample.chance()
    counts = np.append(tally.counts[0] + np.round(sample.short[~exact] * sample.scale).astype(int), tally.counts)
    curves = curves.assign(edges=("threshold", counts), chance=("threshold", chance))
    curves = curves.assign_coords(threshold=sample.thresholds, sampled=("threshold", ~exact))
    summary = {
        "threshold": rule.t,
        "r2": None if setting.nodes.score.columns else rule.t**2,
        "rule": str(options.threshold),
        "score": options.score,
        "edges": int(tally.counts[0]),
        "not_significant": tally.not_significant,
        "too_near": tally.too_near,
        "unit": locations and locations.unit,
        "min_distance": options.min_distance,
        "chance_edges": float(chance[exact][0]),
        "chance_resolution": resolution,
        "columns": list(setting.columns),
        "screen": screen,
        "bytes": tally.n_bytes,
    }
    return BuiltGraph(summary, curves, per_variable(tally, areas))
