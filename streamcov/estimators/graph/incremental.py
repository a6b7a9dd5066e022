"""An update that looks only at the pairs that new rows can have moved, and the state that it needs.

A run keeps the pairs whose |r| reaches a *floor* a little below t, and each variable's length. Rows that are added
later give variable i a further share g_i of squared length, the shift of its mean included. They can bring any
other pair to no more than (floor + x) / (1 + x), with x = √(g_i g_j). So only the kept pairs need a recheck, and
only the variables that have *grown*, whose g lets that reach t, need a search.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.graph.context import Context
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.sample import Sample
from streamcov.estimators.graph.score import CORRELATION, Edges, Score
from streamcov.estimators.graph.sweep import Reducer, part_tasks, sweep_tasks
from streamcov.prepared.null_law import Floats
from streamcov.results.edges import checked_parts, count_edges, edge_writer, list_parts, write_empty_part
from streamcov.results.folder import STATE
from streamcov.results.stored import Stored
from streamcov.runtime.execute import Task
from streamcov.runtime.grid import spans
from streamcov.runtime.panels import Panels, lookup
from streamcov.storage import copy, load_arrays, save_array
from streamcov.summary import State

T = TypeVar("T")
LENGTHS = "lengths.npy"
GROWTH = 1 / 32  # the g that a floor allows for, which serves about 1% of new rows for Gaussian data
FEW_PAIRS, PAIRS_PER_PRODUCT = 100_000, 5e-7  # more kept pairs than these would slow the first run by some percent
MOST_GROWN = 0.25  # beyond this share, a whole sweep costs little more and gives a fresh state
RECHECK_PAIRS = 2048


def obstacle(context: Context) -> str | None:
    """Why these data and options allow no incremental update."""
    options = context.options
    reasons = {
        "the data have missing values": context.data.correlations.has_missing,
        "the data are prepared or ranked": context.data.recipe.changes_values or options.maf,
        "--last drops old rows": options.last,
        f"the rule {options.threshold.rule} looks at all pairs": options.threshold.rule in ("cv", "fdr", "density"),
        f"the score is {options.score}": options.score != CORRELATION,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def _lengths(context: Context) -> Floats:
    return context.data.variables.spread() * np.sqrt(context.data.variables.n)


def floor_to_keep(context: Context, sample: Sample) -> float | None:
    """None if no state is worth keeping."""
    if obstacle(context) or not context.executor.journal:
        return None
    floor = sample.rule.t - min(GROWTH * (1 - sample.rule.t), sample.rule.t / 8)
    kept = sample.reaching[max(0, int(sample.thresholds.searchsorted(floor, "right")) - 1)] * sample.scale
    return floor if kept <= FEW_PAIRS + PAIRS_PER_PRODUCT * context.nodes.n_pairs * context.data.variables.n else None


def keeping(reducer: Reducer[T], folder: Path, name: str, batches: Iterable[Edges]) -> T:
    """The reducer, with every pair that it is given also written to the state."""
    with edge_writer(folder / STATE, name, ()) as writer:

        def written() -> Iterator[Edges]:
            for edges in batches:
                writer.add(edges.columns)
                yield edges

        return reducer(name, written())


def begin_state(context: Context, folder: Path) -> None:
    write_empty_part(folder / STATE, ())
    save_array(folder / STATE / LENGTHS, _lengths(context))


def _rechecked(reducer: Reducer[T], score: Score, grown: Panels, t: float, name: str, batches: Iterable[Edges]) -> T:
    def edges() -> Iterator[Edges]:
        for kept in batches:
            pairs = np.stack([kept.i, kept.j])[:, ~(lookup(grown, kept.i) | lookup(grown, kept.j))[:, 0]]
            for group in spans(0, pairs.shape[1], len(kept) if score.correlations.data.in_place else RECHECK_PAIRS):
                yield score.pair_edges(pairs[:, group], t)

    return reducer(f"kept-{name}", edges())


@dataclass(frozen=True, slots=True)
class IncrementalUpdate:
    earlier: Stored
    state: State
    grown: NDArray[np.bool_]  # by position

    @classmethod
    def of(cls, context: Context, earlier: Stored, t: float) -> "IncrementalUpdate | str":
        """Or why there is none."""
        state = earlier.facts.state
        if reason := obstacle(context):
            return reason
        if not state:
            return "the earlier run kept no state, as for a graph with many pairs near its threshold"
        then = load_arrays(earlier.folder / STATE / LENGTHS)
        with np.errstate(all="ignore"):
            growth = (_lengths(context) / then) ** 2 - 1 + 1e-9
        grown = ((state.floor + growth) >= t * (1 + growth)) | (then == 0)
        if grown[context.data.variables.used].mean() > MOST_GROWN:
            return f"the rows added since n = {state.n:,} could move too many pairs"
        return cls(earlier, state, grown)

    def tasks(self, context: Context, t: float, reducer: Reducer[T], folder: Path) -> tuple[str, list[Task[T]]]:
        """The screen's name, and tasks that give the reducer every pair that reaches t. The state is carried over."""
        variables, score, state = context.data.variables, context.nodes.score, self.earlier.folder / STATE
        parts = checked_parts(state, self.state.pairs)
        copy(state, folder / STATE)
        tasks = part_tasks(parts, partial(_rechecked, reducer, score, variables.workspace.table(self.grown), t))
        if not self.grown[variables.used].any():
            return "none", tasks
        nodes = Nodes.of(variables, score, first=self.grown)
        screen = context.screen(variables, nodes, t)
        tiles = (tile for tile in nodes.tiles(context.plan) if nodes.group_of(tile.left) == 0)
        return screen.name, sweep_tasks("grown", tiles, nodes, screen, t, reducer) + tasks


def state_summary(context: Context, floor: float, folder: Path) -> State:
    return State(n=context.data.variables.n, floor=floor, pairs=count_edges(list_parts(folder / STATE)))
