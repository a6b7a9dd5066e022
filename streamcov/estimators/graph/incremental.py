"""The shortcut of an update, and the state that it needs.

A run keeps the pairs whose |r| reaches a *floor* a little below t, and each variable's length. Rows that are added
later give variable i a further share g_i of squared length, the shift of its mean included. They can bring any
other pair to no more than (floor + x) / (1 + x), with x = √(g_i g_j). So only the kept pairs need a recheck, and
only the *suspects*, whose g lets that reach t, need a search.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.graph.context import Setting
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.null_law import Floats
from streamcov.estimators.graph.sample import Sample
from streamcov.estimators.graph.score import CORRELATION, Edges, Score
from streamcov.estimators.graph.sweep import Reducer, part_tasks, sweep_tasks
from streamcov.results.edges import checked_parts, count_edges, edge_writer, list_parts, write_empty_part
from streamcov.results.folder import STATE
from streamcov.results.stored import Stored
from streamcov.runtime.execute import Task
from streamcov.runtime.grid import spans
from streamcov.runtime.panels import Panels, lookup
from streamcov.storage import copy, load_arrays, save_array

T = TypeVar("T")
LENGTHS = "lengths.npy"
GROWTH = 1 / 32  # the g that a floor allows for, which serves about 1% of new rows for Gaussian data
FEW_PAIRS, PAIRS_PER_PRODUCT = 100_000, 5e-7  # more kept pairs than these would slow the first run by some percent
MOST_SUSPECTS = 0.25  # beyond this share, a whole sweep costs little more and gives a fresh state
RECHECK_PAIRS = 2048


def obstacle(setting: Setting) -> str | None:
    """Why these data and options can have no shortcut."""
    options = setting.options
    reasons = {
        "the data have gaps": setting.correlations.gaps,
        "the data are prepared or ranked": setting.recipe.changes_values or options.maf,
        "--last drops old rows": options.last,
        f"the rule {options.threshold.rule} looks at all pairs": options.threshold.rule in ("cv", "fdr", "density"),
        f"the score is {options.score}": options.score != CORRELATION,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def _lengths(setting: Setting) -> Floats:
    return setting.variables.spread() * np.sqrt(setting.variables.n)


def floor_to_keep(setting: Setting, sample: Sample) -> float | None:
    """None if no state is worth keeping."""
    if obstacle(setting) or not setting.keeps_state:
        return None
    floor = sample.rule.t - min(GROWTH * (1 - sample.rule.t), sample.rule.t / 8)
    kept = sample.reaching[max(0, int(sample.thresholds.searchsorted(floor, "right")) - 1)] * sample.scale
    return floor if kept <= FEW_PAIRS + PAIRS_PER_PRODUCT * setting.nodes.n_pairs * setting.variables.n else None


def keeping(reducer: Reducer[T], folder: Path, name: str, batches: Iterable[Edges]) -> T:
    """The reducer, with every pair that it is given also written to the state."""
    with edge_writer(folder / STATE, name, ()) as writer:

        def written() -> Iterator[Edges]:
            for edges in batches:
                writer.add(edges.columns)
                yield edges

        return reducer(name, written())


def begin_state(setting: Setting, folder: Path) -> None:
    write_empty_part(folder / STATE, ())
    save_array(folder / STATE / LENGTHS, _lengths(setting))


def _rechecked(reducer: Reducer[T], score: Score, suspect: Panels, t: float, name: str, batches: Iterable[Edges]) -> T:
    def edges() -> Iterator[Edges]:
        for kept in batches:
            pairs = np.stack([kept.i, kept.j])[:, ~(lookup(suspect, kept.i) | lookup(suspect, kept.j))[:, 0]]
            for group in spans(0, pairs.shape[1], len(kept) if score.correlations.data.in_place else RECHECK_PAIRS):
                yield score.pair_edges(pairs[:, group], t)

    return reducer(f"kept-{name}", edges())


@dataclass(frozen=True, slots=True)
class Shortcut:
    earlier: Stored
    suspect: NDArray[np.bool_]  # by position

    @classmethod
    def of(cls, setting: Setting, earlier: Stored, t: float) -> "Shortcut | str":
        """Or why there is none."""
        state = earlier.summary.get("state")
        if reason := obstacle(setting):
            return reason
        if not state:
            return "the earlier run kept no state, as for a graph with many pairs near its threshold"
        then = load_arrays(earlier.folder / STATE / LENGTHS)
        with np.errstate(all="ignore"):
            growth = (_lengths(setting) / then) ** 2 - 1 + 1e-9
        suspect = ((state["floor"] + growth) >= t * (1 + growth)) | (then == 0)
        if suspect[setting.variables.used].mean() > MOST_SUSPECTS:
            return f"the rows added since n = {state['n']:,} could move too many pairs"
        return cls(earlier, suspect)

    def tasks(self, setting: Setting, t: float, reducer: Reducer[T], folder: Path) -> tuple[str, list[Task[T]]]:
        """The screen's name, and tasks that give the reducer every pair that reaches t. The state is carried over."""
        variables, score, state = setting.variables, setting.nodes.score, self.earlier.folder / STATE
        parts = checked_parts(state, self.earlier.summary["state"]["pairs"])
        copy(state, folder / STATE)
        tasks = part_tasks(parts, partial(_rechecked, reducer, score, variables.workspace.table(self.suspect), t))
        if not self.suspect[variables.used].any():
            return "none", tasks
        nodes = Nodes.of(variables, score, first=self.suspect)
        screen = setting.screen(variables, nodes, t)
        return screen.name, sweep_tasks(nodes, screen, t, reducer, setting.plan, nodes.groups[0].stop) + tasks


def state_summary(setting: Setting, floor: float, folder: Path) -> dict[str, Any]:
    return {"n": setting.variables.n, "floor": floor, "pairs": count_edges(list_parts(folder / STATE))}
