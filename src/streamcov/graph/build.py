"""The graph that the options ask for, as a result records it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from streamcov.graph.guard import guard_output
from streamcov.graph.nodes import Nodes
from streamcov.graph.screens import choose_dialect, make_screen
from streamcov.graph.sweep import counted_thresholds, sweep
from streamcov.graph.threshold import threshold_value
from streamcov.options import Options
from streamcov.runtime.execute import Executor
from streamcov.runtime.plan import Plan
from streamcov.runtime.standardised import Standardised
from streamcov.runtime.variables import Variables


@dataclass(frozen=True, slots=True)
class BuiltGraph:
    summary: dict[str, Any]
    counts: xr.Dataset
    degree: NDArray[np.int64]


def build_graph(
    variables: Variables,
    unit_vectors: Standardised,
    effective_n: float,
    options: Options,
    folder: Path,
    max_bytes: int,
    plan: Plan,
    executor: Executor,
) -> BuiltGraph:
    """Write the edges under `folder`."""
    nodes = Nodes.of(variables, unit_vectors, discounted=options.threshold.rule == "fwer")
    t = threshold_value(options.threshold, effective_n, len(nodes))
    dialect = choose_dialect(options.screen, executor)
    guard = guard_output(nodes, t, max_bytes, options.seed, executor)
    screen = make_screen(options.screen, dialect, variables, nodes, t, plan, executor)
    tally = sweep(nodes, screen, t, folder, guard.check_size, plan, executor)
    summary = {
        "threshold": t,
        "r2": t * t,
        "rule": str(options.threshold),
        "edges": int(tally.by_step.sum()),
        "removed_by_shape": tally.removed,
        "screen": screen.name,
        "bytes": tally.n_bytes,
    }
    counts = xr.Dataset({"edges": ("threshold", tally.at_least(t))}, {"threshold": counted_thresholds(t)})
    return BuiltGraph(summary, counts, tally.degree)
