"""The graph that the options ask for, as a result records it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from streamcov.graph.guard import guard_output
from streamcov.graph.nodes import Nodes
from streamcov.graph.rule import make_rule
from streamcov.graph.screens import choose_dialect, make_screen
from streamcov.graph.sweep import counted_thresholds, sweep
from streamcov.options import Options
from streamcov.pairwise import Correlations
from streamcov.runtime.execute import Executor
from streamcov.runtime.plan import Plan
from streamcov.runtime.variables import Variables


@dataclass(frozen=True, slots=True)
class BuiltGraph:
    summary: dict[str, Any]
    counts: xr.Dataset
    degree: NDArray[np.int64]


def build_graph(
    variables: Variables,
    correlations: Correlations,
    effective_n: float,
    regressors: int,
    options: Options,
    folder: Path,
    max_bytes: int,
    plan: Plan,
    executor: Executor,
) -> BuiltGraph:
    """Write the edges under `folder`."""
    nodes, rule = Nodes.of(variables, correlations), make_rule(options.threshold, variables, effective_n, regressors)
    t = rule.t
    dialect = choose_dialect(options.screen, executor)
    guard = guard_output(nodes, rule, max_bytes, options.seed, executor)
    screen = make_screen(options.screen, dialect, variables, nodes, t, plan, executor)
    tally = sweep(nodes, screen, rule, folder, guard.check_size, plan, executor)
    summary = {
        "threshold": t,
        "r2": t * t,
        "rule": str(options.threshold),
        "edges": int(tally.by_step.sum()),
        "not_significant": tally.removed,
        "screen": screen.name,
        "bytes": tally.n_bytes,
    }
    counts = xr.Dataset({"edges": ("threshold", tally.at_least(t))}, {"threshold": counted_thresholds(t)})
    return BuiltGraph(summary, counts, tally.degree)
