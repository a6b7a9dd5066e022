"""A stored graph at a higher threshold, from its edges alone."""

from pathlib import Path
from typing import Any

import numpy as np

from streamcov.errors import InputError
from streamcov.graph.build import BuiltGraph
from streamcov.graph.rule import Rule
from streamcov.graph.sweep import part_tasks
from streamcov.graph.tally import BYTES, Collector, per_variable
from streamcov.options import Threshold
from streamcov.results.edges import checked_parts
from streamcov.results.store import read_group
from streamcov.results.stored import Stored
from streamcov.runtime.execute import Executor
from streamcov.runtime.panels import Workspace


def raise_threshold(
    stored: Stored, threshold: Threshold, folder: Path, workspace: Workspace, executor: Executor
) -> BuiltGraph:
    """The edges are a subset of the stored ones, so whatever else their rule asked of them still holds."""
    if "graph" not in stored.summary:
        raise InputError(f"{stored.path} holds no graph. Give the data as INPUT.")
    old: dict[str, Any] = stored.summary["graph"]
    stated = threshold.rule == "number" or (threshold.rule == "r2" and old["r2"] is not None)
    if not stated or not old["threshold"] <= threshold.number <= (np.inf if old["r2"] is None else 1):
        raise InputError(
            f"{stored.path} is a result, which can only have its threshold raised. Give --threshold a number from "
            f"{old['threshold']:.6g} up, or give the data as INPUT."
        )
    t, curves = threshold.number, read_group(stored.folder, "graph")
    thresholds = np.union1d(curves["threshold"], t)
    areas = stored.variables["area"].values.ravel() if "area" in stored.variables else None
    collector = Collector(
        Rule(t, old["score"]),
        thresholds[thresholds >= t],
        folder,
        stored.summary["p"],
        tuple(old["columns"]),
        areas=None if areas is None else workspace.table(areas),
    )
    tasks = part_tasks(checked_parts(stored.folder, old["edges"]), collector)
    tally = collector.run(tasks, lambda n_bytes: None, executor)
    chance = np.interp(thresholds, curves["threshold"], curves["chance"])
    curves = curves.reindex(threshold=thresholds, fill_value={"edges": 0, "sampled": False})
    curves["edges"].values[thresholds >= t], curves["chance"].values[:] = tally.counts, chance
    summary = old | {
        "threshold": t,
        "r2": old["r2"] and t * t,
        "rule": str(threshold),
        "raised_from": old.get("raised_from", {key: old[key] for key in ("rule", "threshold")}),
        "edges": int(tally.counts[0]),
        "chance_edges": float(chance[thresholds.searchsorted(t)]),
        "bytes": int(tally.others[BYTES]),
    }
    return BuiltGraph(summary, curves.drop_encoding(), per_variable(tally, areas))
