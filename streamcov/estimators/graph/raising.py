"""A stored graph at a higher threshold, from its edges alone."""

from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamcov.errors import InputError
from streamcov.estimators.base import Findings
from streamcov.estimators.graph.collector import Collector, contig_table, per_variable
from streamcov.estimators.graph.rule import Rule
from streamcov.estimators.graph.score import least_size
from streamcov.estimators.graph.sweep import part_tasks
from streamcov.options import Threshold
from streamcov.results.edges import checked_parts, sizes
from streamcov.results.rejected import REJECTED_DEGREE, TOO_NEAR, all_rejected, read_rejected, write_rejected
from streamcov.results.store import read_group
from streamcov.results.stored import Stored
from streamcov.runtime.execute import Executor
from streamcov.runtime.panels import Workspace
from streamcov.sources.source import CONTIG
from streamcov.summary import GraphSummary


def _raise_rejected(
    stored: Stored, old: GraphSummary, new: GraphSummary, folder: Path, maps: dict[str, Any]
) -> GraphSummary:
    """Keep the rejected pairs that reach the new threshold. They are counted again if none of those is missing."""
    if not old.rejected_kept:
        return new
    table = read_rejected(stored.folder, old)
    kept = table[sizes(dict(table.items())) >= least_size(new.threshold, old.score)]
    write_rejected(folder, kept)
    if len(kept) == len(table) < old.not_significant + old.too_near:
        return replace(new, rejected_kept=len(kept))
    near = int((kept["reason"] == TOO_NEAR).sum())
    maps[REJECTED_DEGREE] = np.bincount(kept[["i", "j"]].to_numpy().ravel(), minlength=stored.facts.p)
    return replace(
        new,
        rejected_kept=len(kept),
        rejected_at=new.threshold,
        too_near=near,
        not_significant=len(kept) - near,
        all_rejected=all_rejected(maps, lambda: stored.labels),
    )


def raise_threshold(
    stored: Stored, threshold: Threshold, folder: Path, workspace: Workspace, executor: Executor
) -> Findings:
    """The edges are a subset of the stored ones, so whatever else their rule asked of them still holds."""
    if not (old := stored.facts.graph):
        raise InputError(f"{stored.path} holds no graph. Give the data as INPUT.")
    stated = threshold.rule == "number" or (threshold.rule == "r2" and old.r2 is not None)
    if not stated or not old.threshold <= threshold.number <= (np.inf if old.r2 is None else 1):
        raise InputError(
            f"{stored.path} is a result, which can only have its threshold raised. Give --threshold a number from "
            f"{old.threshold:.6g} up, or give the data as INPUT."
        )
    t, curves = threshold.number, read_group(stored.folder, "graph")
    thresholds = np.union1d(curves["threshold"], t)
    areas = stored.variables["area"].values.ravel() if "area" in stored.variables else None
    contigs = stored.labels.table[CONTIG] if CONTIG in stored.variables.coords else None
    collector = Collector(
        Rule(t, old.score),
        thresholds[thresholds >= t],
        folder,
        stored.facts.p,
        tuple(old.columns),
        areas=None if areas is None else workspace.table(areas),
        contigs=contig_table(contigs, workspace),
    )
    tasks = part_tasks(checked_parts(stored.folder, old.edges), collector)
    tally = collector.run(tasks, lambda n_bytes: None, executor)
    chance, maps = np.interp(thresholds, curves["threshold"], curves["chance"]), per_variable(tally, areas)
    curves = curves.reindex(threshold=thresholds, fill_value={"edges": 0, "sampled": False})
    curves["edges"].values[thresholds >= t], curves["chance"].values[:] = tally.counts, chance
    new = replace(
        old,
        threshold=t,
        r2=old.r2 and t * t,
        rule=str(threshold),
        raised_from=old.first,
        rejected_at=old.rejected_at or old.threshold,
        edges=tally.counts[0],
        between_contigs=tally.between_contigs,
        chance_edges=chance[thresholds.searchsorted(t)],
        bytes=tally.n_bytes,
    )
    return Findings({"graph": _raise_rejected(stored, old, new, folder, maps)}, curves.drop_encoding(), maps)
