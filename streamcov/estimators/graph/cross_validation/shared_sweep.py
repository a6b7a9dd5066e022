"""One 8-bit sweep that screens the training correlations of all disjoint splits.

The rows are laid out by held-out set, and each set's products are summed apart. A split's training products are
then the total less its own set's. The survivors are recorded, and each split replays its own as a screen.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from streamcov.estimators.graph.context import Setting
from streamcov.estimators.graph.cross_validation.held_out import Rows
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.null_law import Floats
from streamcov.estimators.graph.screens.choice import best_dialect
from streamcov.estimators.graph.screens.one_product import EPSILON, SLACK, Tiles, blocks, tile_of
from streamcov.estimators.graph.sweep import block_tasks
from streamcov.kernels.byte_products import CAPACITY, DENSE, TILE, scan_splits
from streamcov.kernels.instruction_sets import HEADER, Dialect
from streamcov.kernels.processor import working_dialects
from streamcov.kernels.quantise import SPLITS, pack_rows, pack_strip, quantise
from streamcov.runtime.execute import Task
from streamcov.runtime.grid import Grid, compact, length, spans
from streamcov.runtime.panels import Panels, WritablePanels
from streamcov.storage import load_arrays, make_folder, replacing


def _name(left: slice, right: slice) -> str:
    return f"{left.start}-{right.start}.npz"


@dataclass(frozen=True, slots=True)
class RecordedScreen:
    folder: Path
    split: int
    name = "recorded"

    def tiles(self, left: slice, right: slice, t: float) -> Tiles:
        with load_arrays(self.folder / _name(left, right)) as file:
            counts, found = file["counts"][:, self.split], file[f"arr_{self.split}"]
        ends = np.cumsum(counts.clip(0))
        for (first, second), count, end in zip(blocks(left, right, TILE), counts.tolist(), ends.tolist(), strict=True):
            yield from tile_of(first, second, found[end - count :], count)


@dataclass(frozen=True, slots=True)
class _Codes:
    dialect: Dialect
    shape: tuple[int, int, int]  # of one variable's: sets of rows, runs in each, and words
    words: WritablePanels  # by node
    marks: WritablePanels  # by node, as `kernels.screen.scan_splits` describes
    held_tiles: int  # whose packed codes a task has room for

    def encode(self, nodes: Nodes, slots: Panels, n_splits: int, peaks: Floats, box: int) -> None:
        """`slots` has each row's place, in a layout where every set fills its runs with zeros."""
        z = nodes.data.read(compact(nodes.positions(*self.words.variables.slices(box))))
        sets, runs, words = self.shape
        places, laid = slots.read(slice(0, 1))[0], np.zeros((len(z), sets * runs * 4 * (words - HEADER)))
        laid[:, places] = z
        codes, marks = quantise(laid, peaks, self.dialect, (sets * runs, words))
        held = laid.reshape(len(z), sets, -1)[:, :n_splits]
        shifts = held.sum(axis=2) / np.sqrt(len(places) - np.bincount(places // held.shape[2])[:n_splits])
        lengths = np.sqrt((1 - np.einsum("isk,isk->is", held, held) - shifts**2).clip(0))
        self.words.write(box, 0, codes.reshape(len(z), -1))
        self.marks.write(box, 0, np.hstack([marks.T, shifts, lengths], dtype=np.float32))

    def _side(self, nodes: slice, pack: Callable[[Any], Any]) -> tuple[Any, Any]:
        """The packed codes by set, and the marks."""
        packed = pack(self.words.read(nodes).reshape(length(nodes), -1, self.shape[2]))
        return packed.reshape(*self.shape[:2], *packed.shape[1:]), self.marks.read(nodes)

    def record(self, n_splits: int, t: float, folder: Path, left: slice, right: slice) -> int:
        counts: list[np.ndarray] = []
        survivors: list[list[np.ndarray]] = [[np.zeros(0, np.int32)] for _ in range(n_splits)]
        found, slack = np.empty((n_splits, CAPACITY), np.int32), SLACK + 16 * EPSILON * math.prod(self.shape[:2])
        tiles = lru_cache(self.held_tiles)(
            lambda first: self._side(slice(first, min(first + TILE, right.stop)), pack_rows)
        )
        for strip in spans(left.start, left.stop, TILE):
            packed, marks = self._side(strip, partial(pack_strip, dialect=self.dialect))
            marks = marks.T.copy()
            for first in range(max(right.start, strip.start), right.stop, TILE):
                counts.append(np.full(n_splits, DENSE))
                if self.dialect in working_dialects():
                    rows, row_marks = tiles(first)
                    operands = packed, rows, marks, row_marks, first - strip.start
                    scan_splits(self.dialect.number, *operands, t, slack, found, counts[-1])
                for own, pairs, count in zip(survivors, found, counts[-1].tolist(), strict=True):
                    own.append(pairs[: max(0, count)].copy())
        with replacing(folder / _name(left, right)) as path, path.open("wb") as file:
            np.savez(file, *map(np.concatenate, survivors), counts=np.array(counts))
        return 0


def screen_splits(setting: Setting, held_out: list[Rows], t: float) -> list[RecordedScreen] | None:
    """None where each split is better off with a sweep of its own."""
    variables, nodes, plan, n_splits = setting.variables, setting.nodes, setting.plan, len(held_out)
    n, every = variables.n, np.concatenate(held_out)
    if nodes.score.columns or n_splits < 3 or len(np.unique(every)) < len(every) or not t:
        return None
    peaks = variables.peak[nodes.positions(slice(0, len(nodes)))]
    dialect = best_dialect(setting.dialects, t, peaks, n - len(held_out[0]))
    sets = [rows for rows in (*held_out, np.delete(np.arange(n), every)) if len(rows)]
    if dialect is None or dialect.floats:
        return None
    shape = len(sets), *dialect.code_shape(max(map(len, sets)))
    if 24 * TILE * math.prod(shape) > plan.task_bytes:
        return None

    slots = np.empty((1, n), np.intp)
    for k, rows in enumerate(sets):
        slots[0, rows] = k * shape[1] * 4 * (shape[2] - HEADER) + np.arange(len(rows))
    folder = make_folder(setting.spare / f"splits-{t:.11g}")
    with variables.workspace.temporary() as workspace:
        boxes, table = Grid.regular(len(nodes), plan.whole_variables(2 * n)), workspace.matrix(slots)
        words = workspace.panels(boxes, Grid.regular(math.prod(shape)), np.int32)
        marks = workspace.panels(boxes, Grid.regular(SPLITS + 2 * n_splits), np.float32)
        codes = _Codes(dialect, shape, words, marks, plan.task_bytes // (12 * TILE * math.prod(shape)))
        encode = partial(codes.encode, nodes, table, n_splits)
        setting.executor.run("Rounding", [Task(partial(encode, peaks[boxes.slices(k)], k)) for k in range(len(boxes))])
        setting.executor.run("All splits", block_tasks(nodes, partial(codes.record, n_splits, t, folder), t, plan))
    return [RecordedScreen(folder, split) for split in range(n_splits)]
