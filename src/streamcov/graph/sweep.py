"""One pass over all pairs: screen, recheck in float64, write the edges, count them."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streamcov.graph.nodes import Edges, Nodes
from streamcov.graph.rule import Rule
from streamcov.graph.screens import Screen
from streamcov.graph.threshold import TIE
from streamcov.kernels.int8 import TILE
from streamcov.results.edges import edge_writer, write_empty_part
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import length
from streamcov.runtime.plan import Plan

TASK_PRODUCTS = 2**36  # multiply-adds in a task: a few tenths of a second
MOST_PANELS = 64  # keeps the tasks, and the parts that they write, to about 2,000
RECHECK_VARIABLES = 1024  # survivors wait until they involve this many, since each read has its price
STEPS = 200  # edges are counted at thresholds that are multiples of 1 / STEPS


def counted_thresholds(t: float) -> NDArray[np.float64]:
    grid = np.arange(1, STEPS + 1) / STEPS
    return np.append(t, grid[grid > t])


@dataclass(slots=True)
class Tally:
    """What a task, or the whole sweep, found."""

    positions: NDArray[np.intp]
    degree: NDArray[np.int64]  # at those positions
    by_step: NDArray[np.int64]  # entry k counts the edges with k / STEPS ≤ |r| < (k + 1) / STEPS
    removed: int = 0  # pairs that reach t, but are not significant
    n_bytes: int = 0

    def at_least(self, t: float) -> NDArray[np.int64]:
        """The edges at each of `counted_thresholds`."""
        above = np.cumsum(self.by_step[::-1])[::-1]
        return np.append(above[0], above[len(above) + 1 - len(counted_thresholds(t)) :])


def _exact_edges(nodes: Nodes, screen: Screen, left: slice, right: slice, t: float) -> Iterator[Edges]:
    ends = nodes.positions(left), nodes.positions(right)
    waiting: list[NDArray[np.intp]] = []
    involved = 0
    for first, second, found in screen.tiles(left, right, t):
        if found is None:
            yield nodes.tile_edges(first, second, t)
            continue
        j, i = np.divmod(found, TILE)
        waiting.append(np.stack([ends[0][first.start - left.start + i], ends[1][second.start - right.start + j]]))
        involved += 2 * min(len(found), TILE)
        if involved >= RECHECK_VARIABLES:
            yield nodes.pair_edges(np.hstack(waiting), t)
            waiting, involved = [], 0
    if waiting:
        yield nodes.pair_edges(np.hstack(waiting), t)


def _sweep_block(nodes: Nodes, screen: Screen, left: slice, right: slice, rule: Rule, folder: Path) -> Tally:
    positions = np.sort(
        np.concatenate([nodes.positions(side) for side in ([left] if right is left else [left, right])])
    )
    degree, by_step, removed = np.zeros(len(positions), np.int64), np.zeros(STEPS + 1, np.int64), 0
    with edge_writer(folder, f"{left.start:08}-{right.start:08}") as writer:
        for reached in _exact_edges(nodes, screen, left, right, rule.t):
            edges = reached.where(rule.passes(reached))
            writer.add(*edges)
            removed += len(reached.r) - len(edges.r)
            degree += np.bincount(positions.searchsorted(np.append(edges.i, edges.j)), minlength=len(positions))
            by_step += np.bincount(((abs(edges.r) + TIE) * STEPS).astype(int), minlength=STEPS + 1)
    linked = degree > 0
    return Tally(positions[linked], degree[linked], by_step, removed, writer.n_bytes)


def panel_width(plan: Plan, n_nodes: int) -> int:
    """A task takes the pairs between two panels. There are enough tasks to keep every thread busy."""
    worthwhile = max(math.isqrt(TASK_PRODUCTS // plan.n), n_nodes // MOST_PANELS, 2 * TILE)
    shared = n_nodes // math.isqrt(8 * plan.threads)
    return TILE * max(1, min(worthwhile, shared) // TILE)


def sweep(
    nodes: Nodes,
    screen: Screen,
    rule: Rule,
    folder: Path,
    check_size: Callable[[int], None],
    plan: Plan,
    executor: Executor,
) -> Tally:
    """Write the edges under `folder`. `check_size` is told the bytes written so far, and may raise."""
    tasks = [
        Task(
            partial(_sweep_block, nodes, screen, left, right, rule, folder),
            length(left) * length(right) / (1 + (left is right)),
        )
        for left, right in itertools.combinations_with_replacement(nodes.panels(panel_width(plan, len(nodes))), 2)
    ]
    total = Tally(np.arange(plan.p), np.zeros(plan.p, np.int64), np.zeros(STEPS + 1, np.int64))

    def add(part: Tally) -> None:  # whole numbers, so the order of arrival does not matter
        total.degree[part.positions] += part.degree
        total.by_step += part.by_step
        total.removed += part.removed
        total.n_bytes += part.n_bytes
        check_size(total.n_bytes)

    write_empty_part(folder)
    for _ in executor.map("Graph", tasks, watch=add):
        pass
    return total
