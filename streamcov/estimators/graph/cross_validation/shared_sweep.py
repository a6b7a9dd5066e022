"""One 8-bit sweep that screens the training correlations of all disjoint splits.

The rows are laid out by held-out set, and each set's products are summed apart. A split's training products are
then the total less its own set's. The candidates are recorded, and each split replays its own as a screen.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from streamcov.backends.screen.base import EPSILON, SPLITS, Candidates, ScreenBackend, SplitSide
from streamcov.estimators.graph.context import Context
from streamcov.estimators.graph.cross_validation.held_out import Rows
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.screens.choice import best_backend
from streamcov.estimators.graph.screens.one_product import SLACK
from streamcov.estimators.graph.sweep import tile_tasks
from streamcov.pairs.tile import Tile
from streamcov.prepared.null_law import Floats
from streamcov.runtime.execute import Task
from streamcov.runtime.grid import Grid, compact
from streamcov.runtime.panels import Panels, WritablePanels
from streamcov.storage import load_arrays, make_folder, replacing

WHOLE_TILE = -1  # in place of a count of pairs


@dataclass(frozen=True, slots=True)
class RecordedScreen:
    folder: Path
    width: int  # of the squares that were recorded
    split: int
    name = "recorded"

    def candidates(self, tile: Tile[slice], t: float) -> Iterator[Candidates]:
        with load_arrays(self.folder / f"{tile.name}.npz") as file:
            counts, found = file["counts"][:, self.split], file[f"arr_{self.split}"].astype(np.intp)
        ends = np.cumsum(counts.clip(0))
        for square, count, end in zip(tile.split(self.width), counts.tolist(), ends.tolist(), strict=True):
            if count:
                yield square if count == WHOLE_TILE else found[:, end - count : end]


@dataclass(frozen=True, slots=True)
class _SplitVectors:
    backend: ScreenBackend
    n_splits: int
    shape: tuple[int, int, int]  # of one variable's: sets of rows, runs in each, and words
    vectors: WritablePanels  # by node
    bounds: WritablePanels  # by node, as a SplitSide has them
    held_tiles: int  # the right sides that a task keeps

    def encode(self, nodes: Nodes, slots: Panels, peaks: Floats, box: int) -> None:
        """`slots` has each row's place, in a layout where every set fills its runs with zeros."""
        z = nodes.data.read(compact(nodes.positions(*self.vectors.variables.slices(box))))
        sets, runs, words = self.shape
        places, laid = slots.read(slice(0, 1))[0], np.zeros((len(z), sets * runs * self.backend.run_rows(words)))
        laid[:, places] = z
        vectors, bounds = self.backend.encode(laid, peaks, (sets * runs, words))
        held = laid.reshape(len(z), sets, -1)[:, : self.n_splits]
        shifts = held.sum(axis=2) / np.sqrt(len(places) - np.bincount(places // held.shape[2])[: self.n_splits])
        lengths = np.sqrt((1 - np.einsum("isk,isk->is", held, held) - shifts**2).clip(0))
        self.vectors.write(box, 0, vectors.reshape(len(z), -1))
        self.bounds.write(box, 0, np.hstack([bounds.T, shifts, lengths], dtype=np.float32))

    def _side(self, as_left: bool, start: int, stop: int) -> SplitSide:
        vectors = self.vectors.read(slice(start, stop)).reshape(stop - start, -1, self.shape[2])
        bounds = self.bounds.read(slice(start, stop)).T
        return SplitSide(
            self.backend.here().pack(vectors, as_left), self.shape[0], bounds.copy() if as_left else bounds
        )

    def record(self, t: float, folder: Path, tile: Tile[slice]) -> int:
        lefts, rights = lru_cache(1)(partial(self._side, True)), lru_cache(self.held_tiles)(partial(self._side, False))
        slack, counts = SLACK + 16 * EPSILON * math.prod(self.shape[:2]), []
        recorded = [[np.zeros((2, 0), np.int32)] for _ in range(self.n_splits)]
        for square in tile.split(self.backend.tile_width):
            sides = lefts(square.left.start, square.left.stop), rights(square.right.start, square.right.stop)
            for own, found in zip(
                recorded, self.backend.here().split_candidates(square, *sides, t, slack), strict=True
            ):
                counts.append(WHOLE_TILE if isinstance(found, Tile) else found.shape[1])
                own += [] if isinstance(found, Tile) else [found.astype(np.int32)]
        with replacing(folder / f"{tile.name}.npz") as path, path.open("wb") as file:
            np.savez(file, *map(np.hstack, recorded), counts=np.reshape(counts, (-1, self.n_splits)))
        return 0


def screen_splits(context: Context, held_out: list[Rows], t: float) -> list[RecordedScreen] | None:
    """None where each split is better off with a sweep of its own."""
    variables, nodes, plan, n_splits = context.data.variables, context.nodes, context.plan, len(held_out)
    n, every = variables.n, np.concatenate(held_out)
    if nodes.score.columns or n_splits < 3 or len(np.unique(every)) < len(every) or not t:
        return None
    peaks = variables.peak[nodes.positions()]
    backend = best_backend(context.backends, t, peaks, n - len(held_out[0]))
    sets = [rows for rows in (*held_out, np.delete(np.arange(n), every)) if len(rows)]
    if backend is None or not backend.top_level:
        return None
    shape = len(sets), *backend.shape(max(map(len, sets)))
    if (held_tiles := plan.held_tiles(4 * math.prod(shape))) < 1:
        return None

    slots = np.empty((1, n), np.intp)
    for k, rows in enumerate(sets):
        slots[0, rows] = k * shape[1] * backend.run_rows(shape[2]) + np.arange(len(rows))
    folder = make_folder(context.target.work / f"splits-{t:.11g}")
    with variables.workspace.temporary() as workspace:
        boxes = Grid.regular(len(nodes), context.run.plan.whole_variables(2 * n))
        vectors = workspace.panels(boxes, Grid.regular(math.prod(shape)), np.int32)
        bounds = workspace.panels(boxes, Grid.regular(SPLITS + 2 * n_splits), np.float32)
        staged = _SplitVectors(backend, n_splits, shape, vectors, bounds, held_tiles)
        encode = partial(staged.encode, nodes, workspace.matrix(slots))
        tasks = [Task(partial(encode, peaks[boxes.slices(box)], box)) for box in range(len(boxes))]
        context.executor.run("Quantising", tasks)
        context.executor.run(
            "All splits", tile_tasks("splits", nodes.tiles(plan), partial(staged.record, t, folder), t)
        )
    return [RecordedScreen(folder, backend.tile_width, split) for split in range(n_splits)]
