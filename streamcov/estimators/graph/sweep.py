"""One pass over a set of pairs: screen them, recheck the candidates in float64, and hand those to a reducer."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.plan import TILE_WIDTH
from streamcov.estimators.graph.score import ADAPTIVE, COVARIANCE, Edges
from streamcov.estimators.graph.screens.base import Screen
from streamcov.pairs.tile import Tile
from streamcov.results.edges import read_batches
from streamcov.runtime.execute import Task

T = TypeVar("T")
Reducer = Callable[[str, Iterable[Edges]], T]  # given a task's name and its pairs

RECHECK_VARIABLES = 1024  # candidates wait until they involve this many, since each read has its price
RECHECK_PAIRS = 100_000  # or, where the values are read in place, until they are this many
EVEN_WIDTH = 3 * TILE_WIDTH  # nodes whose deviations are alike enough to share a screen's threshold


def _rechecked(nodes: Nodes, waiting: list[NDArray[np.intp]], t: float) -> Edges:
    """In the order of the right variables, each comes from memory once, while the few left ones stay in cache."""
    pairs = np.hstack(waiting)
    return nodes.score.pair_edges(pairs.take(pairs[1].argsort(kind="stable"), axis=1), t)


def _exact_edges(nodes: Nodes, screen: Screen, tile: Tile[slice], t: float) -> Iterator[Edges]:
    left, right = tile.map(nodes.positions)
    waiting: list[NDArray[np.intp]] = []
    filled, in_place = 0.0, nodes.data.in_place
    for block in tile.split(EVEN_WIDTH) if nodes.score.name == COVARIANCE else [tile]:
        least_r = nodes.least_r(block, t)
        for found in screen.candidates(block, least_r) if least_r < 1.001 or nodes.score.name == ADAPTIVE else ():
            if isinstance(found, Tile):
                yield nodes.tile_edges(found, t)
                continue
            pairs = np.stack([left[found[0] - tile.left.start], right[found[1] - tile.right.start]])
            # A batch's values are read at once, so it involves no more variables than a tile.
            ends = () if in_place else np.flatnonzero(np.diff(found[1]))[TILE_WIDTH::TILE_WIDTH] + 1
            for batch in np.split(pairs, ends, axis=1):
                waiting.append(batch)
                count = batch.shape[1]
                filled += count / RECHECK_PAIRS if in_place else 2 * min(count, TILE_WIDTH) / RECHECK_VARIABLES
                if filled >= 1:
                    yield _rechecked(nodes, waiting, t)
                    waiting, filled = [], 0
    if filled:
        yield _rechecked(nodes, waiting, t)


def _reduce_tile(reducer: Reducer[T], nodes: Nodes, screen: Screen, t: float, tile: Tile[slice]) -> T:
    return reducer(tile.name, _exact_edges(nodes, screen, tile, t))


def tile_tasks(step: Any, tiles: Iterable[Tile[slice]], job: Callable[[Tile[slice]], T], t: float) -> list[Task[T]]:
    """`step` tells this pass from the run's others at the same t."""
    return [Task(partial(job, tile), tile.n_pairs, id=(step, tile, f"{t:.11g}")) for tile in tiles]


def sweep_tasks(
    step: Any, tiles: Iterable[Tile[slice]], nodes: Nodes, screen: Screen, t: float, reducer: Reducer[T]
) -> list[Task[T]]:
    """Between them, the tasks give the reducer every pair of the tiles whose size reaches t, once."""
    return tile_tasks((step, len(nodes)), tiles, partial(_reduce_tile, reducer, nodes, screen, t), t)


def _reduce_part(reducer: Reducer[T], name: str, path: Path) -> T:
    return reducer(name, map(Edges.of, read_batches(path)))


def part_tasks(parts: dict[str, Path], reducer: Reducer[T]) -> list[Task[T]]:
    """The same over pairs that are already stored."""
    return [Task(partial(_reduce_part, reducer, name, path), path.stat().st_size) for name, path in parts.items()]
