"""A stored graph at a higher threshold, from its edges alone."""

from pathlib import Path
from typing import Any

import numpy as np

from streamcov.errors import InputError
from streamcov.estimators.base import Findings
from streamcov.estimators.graph.collector import BETWEEN_CONTIGS, BYTES, Collector, contig_table, per_variable
from streamcov.estimators.graph.rule import Rule
from streamcov.estimators.graph.score import Edges, least_size
from streamcov.estimators.graph.sweep import part_tasks
from streamcov.options import Threshold
from streamcov.results.edges import checked_parts
from streamcov.results.rejected import REJECTED_DEGREE, TOO_NEAR, all_rejected, read_rejected, write_rejected
from streamcov.results.store import read_group
from streamcov.results.stored import Stored
from streamcov.runtime.execute import Executor
from streamcov.runtime.panels import Workspace
from streamcov.sources.source import CONTIG


def _raise_rejected(stored: Stored, t: float, folder: Path, maps: dict[str, Any]) -> dict[str, Any]:
    """Keep those that reach t, and give what changes in the summary. They are counted again if none is missing."""
    old = stored.summary["graph"]
    counted = {"rejected_at": old.get("rejected_at", old["threshold"])}
    if not old.get("rejected_kept"):
        return counted
    table = read_rejected(stored.folder, old)
    kept = table[Edges.of({"n": None, **dict(table.items())}).size >= least_size(t, old["score"])]
    write_rejected(folder, kept)
    if len(kept) < len(table) or len(table) == old["not_significant"] + old["too_near"]:
        near = int((kept["reason"] == TOO_NEAR).sum())
        counted = {"rejected_at": t, "too_near": near, "not_significant": len(kept) - near}
        maps[REJECTED_DEGREE] = np.bincount(kept[["i", "j"]].to_numpy().ravel(), minlength=stored.summary["p"])
    return counted | {"rejected_kept": len(kept)}


def raise_threshold(
    stored: Stored, threshold: Threshold, folder: Path, workspace: Workspace, executor: Executor
) -> Findings:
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
    contigs = stored.labels.table[CONTIG] if CONTIG in stored.variables.coords else None
    collector = Collector(
        Rule(t, old["score"]),
        thresholds[thresholds >= t],
        folder,
        stored.summary["p"],
        tuple(old["columns"]),
        areas=None if areas is None else workspace.table(areas),
        contigs=contig_table(contigs, workspace),
    )
    tasks = part_tasks(checked_parts(stored.folder, old["edges"]), collector)
    tally = collector.run(tasks, lambda n_bytes: None, executor)
    chance, maps = np.interp(thresholds, curves["threshold"], curves["chance"]), per_variable(tally, areas)
    curves = curves.reindex(threshold=thresholds, fill_value={"edges": 0, "sampled": False})
    curves["edges"].values[thresholds >= t], curves["chance"].values[:] = tally.counts, chance
    summary = old | {
        "threshold": t,
        "r2": old["r2"] and t * t,
        "rule": str(threshold),
        "raised_from": old.get("raised_from", {key: old[key] for key in ("rule", "threshold")}),
        "edges": int(tally.counts[0]),
        "between_contigs": int(tally.others[BETWEEN_CONTIGS]),
        "chance_edges": float(chance[thresholds.searchsorted(t)]),
        "bytes": int(tally.others[BYTES]),
    }
    summary |= _raise_rejected(stored, t, folder, maps)
    if REJECTED_DEGREE in maps:
        summary["all_rejected"] = all_rejected(maps, lambda: stored.labels)
    return Findings({"graph": summary}, curves.drop_encoding(), maps)
