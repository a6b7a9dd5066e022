"""One pass over all pairs: screen them, recheck the survivors in float64, and hand those to a reducer."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.score import ADAPTIVE, COVARIANCE, Edges
from streamcov.estimators.graph.screens.one_product import Screen, blocks
from streamcov.kernels.byte_products import TILE
from streamcov.results.edges import read_batches
from streamcov.runtime.execute import Task
from streamcov.runtime.grid import length
from streamcov.runtime.plan import Plan

T = TypeVar("T")
Reducer = Callable[[str, Iterable[Edges]], T]  # given a task's name and its pairs

TASK_PRODUCTS = 2**39  # multiply-adds in a task: about a second, of which packing its codes takes 1%
MOST_PANELS = 64  # keeps the tasks, and the parts that they write, to about 2,000
RECHECK_VARIABLES = 1024  # survivors wait until they involve this many, since each read has its price
RECHECK_PAIRS = 100_000  # or, where the values are read in place, until they are this many
EVEN_WIDTH = 3 * TILE  # nodes whose deviations are alike enough to share a screen's threshold


def _rechecked(nodes: Nodes, parts: list[NDArray[np.intp]], t: float) -> Edges:
    """In the order of the right variables, each comes from memory once, while the few left ones stay in cache."""
    pairs = np.hstack(parts)
    return nodes.score.pair_edges(pairs.take(pairs[1].argsort(kind="stable"), axis=1), t)


def _exact_edges(nodes: Nodes, screen: Screen, left: slice, right: slice, t: float) -> Iterator[Edges]:
    ends = nodes.positions(left), nodes.positions(right)
    waiting: list[NDArray[np.intp]] = []
    filled, in_place = 0.0, nodes.data.in_place
    for block in blocks(left, right, EVEN_WIDTH) if nodes.score.name == COVARIANCE else [(left, right)]:
        least_r = nodes.least_r(*block, t)
        for first, second, found in (
            screen.tiles(*block, least_r) if least_r < 1.001 or nodes.score.name == ADAPTIVE else ()
        ):
            if found is None:
                yield nodes.tile_edges(first, second, t)
                continue
            j, i = np.divmod(found, TILE)
            pairs = np.stack([ends[0][first.start - left.start + i], ends[1][second.start - right.start + j]])
            # A part's values are read at once, so it involves no more variables than a tile.
            for part in [pairs] if in_place else np.split(pairs, np.flatnonzero(np.diff(j))[TILE::TILE] + 1, axis=1):
                waiting.append(part)
                count = part.shape[1]
                filled += count / RECHECK_PAIRS if in_place else 2 * min(count, TILE) / RECHECK_VARIABLES
                if filled >= 1:
                    yield _rechecked(nodes, waiting, t)
                    waiting, filled = [], 0
    if waiting:
        yield _rechecked(nodes, waiting, t)


def panel_width(plan: Plan, n_nodes: int) -> int:
    """A task takes the pairs between two panels. There are enough tasks to keep every thread busy."""
    worthwhile = max(math.isqrt(TASK_PRODUCTS // plan.n), n_nodes // MOST_PANELS, 2 * TILE)
    shared = n_nodes // math.isqrt(8 * plan.threads + 48)
    return TILE * max(1, min(worthwhile, shared) // TILE)


def _reduce_block(reducer: Reducer[T], nodes: Nodes, screen: Screen, t: float, left: slice, right: slice) -> T:
    return reducer(f"{left.start:08}-{right.start:08}", _exact_edges(nodes, screen, left, right, t))


def block_tasks(
    nodes: Nodes, job: Callable[[slice, slice], T], t: float, plan: Plan, stop: int | None = None
) -> list[Task[T]]:
    """A task for each pair of panels, or for those with a node before `stop`."""
    pairs = itertools.combinations_with_replacement(nodes.panels(panel_width(plan, len(nodes))), 2)
    return [
        Task(
            partial(job, left, right),
            length(left) * length(right) / (1 + (left is right)),
            key=(left, right, len(nodes), f"{t:.11g}"),
        )
        for left, right in pairs
        if stop is None or left.start < stop
    ]


def sweep_tasks(
    nodes: Nodes, screen: Screen, t: float, reducer: Reducer[T], plan: Plan, stop: int | None = None
) -> list[Task[T]]:
    """Between them, the tasks give the reducer every pair whose size reaches t, once."""
    return block_tasks(nodes, partial(_reduce_block, reducer, nodes, screen, t), t, plan, stop)


def _reduce_part(reducer: Reducer[T], name: str, path: Path) -> T:
    return reducer(name, map(Edges.of, read_batches(path)))


def part_tasks(parts: dict[str, Path], reducer: Reducer[T]) -> list[Task[T]]:
    """The same over pairs that are already stored."""
    return [Task(partial(_reduce_part, reducer, name, path), path.stat().st_size) for name, path in parts.items()]
