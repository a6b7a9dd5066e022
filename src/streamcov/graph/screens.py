"""Fast, inexact products that rule pairs out. No screen can rule out an edge.

A screen goes through the tiles between two ranges of nodes, and gives each tile that may hold an edge as
(left, right, found): the survivors as `kernels.int8.sift` numbers them, or None if they are many.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.graph.margins import Margins, Marks
from streamcov.graph.nodes import Nodes
from streamcov.graph.score import ADAPTIVE
from streamcov.kernels import int8
from streamcov.kernels.int8 import CAPACITY, DENSE, TILE, Dialect
from streamcov.kernels.processor import working_dialects
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import Grid, compact, even_spans, length, spans
from streamcov.runtime.panels import Panels, WritablePanels
from streamcov.runtime.plan import Plan
from streamcov.runtime.standardised import ROW_BLOCK
from streamcov.runtime.variables import Variables

Tiles = Iterator[tuple[slice, slice, NDArray[np.int32] | None]]
EPSILON = 2.0**-24  # float32's relative rounding error
SLACK = 1e-5  # covers ties, and the rounding of the marks and of the test itself
DEEP_RUNS = 8  # the runs read at a time where whole codes do not fit
CROWDED = 2.2  # at fewer standard errors than this, so many pairs pass by chance that a screen is wasted

# The time of one pair, roughly, by each way to its product.
PAIR_COSTS = {"avx512-folded": 0.8, "avx512-vnni": 1.0, "avx-vnni": 2.0, "avx2": 2.6}
FLOAT32_COST, RECHECK_COST = 6.0, 80.0


def blocks(left: slice, right: slice, width: int) -> Iterator[tuple[slice, slice]]:
    """The pairs of blocks with any i < j. A block on the diagonal comes as the same object twice."""
    for first in spans(left.start, left.stop, width):
        for second in spans(max(right.start, first.start), right.stop, width):
            yield first, first if second == first else second


def _within(part: slice, whole: slice) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)


def tile_of(left: slice, right: slice, found: NDArray[np.int32], count: int) -> Tiles:
    if count:
        yield left, left if right == left else right, None if count == DENSE else found[:count].copy()


def _sift_strip(
    sums: NDArray[np.float32], strip: slice, right: slice, marks: tuple[Marks, Marks], floor: float
) -> Tiles:
    """`sums` is (right, strip), and `marks` are those of the strip and of `right`."""
    found = np.empty(CAPACITY, np.int32)
    for tile in spans(max(right.start, strip.start), right.stop, TILE):
        rows, offset = _within(tile, right), tile.start - strip.start
        count = int8.sift(sums[rows], marks[0], marks[1][:, rows].copy(), 0, length(tile), offset, floor, found, 0)
        yield from tile_of(strip, tile, found, count)


@dataclass(frozen=True, slots=True)
class NoScreen:
    """Every tile goes to a float64 product."""

    name = "float64"

    def tiles(self, left: slice, right: slice, t: float) -> Tiles:
        return ((first, second, None) for first, second in blocks(left, right, TILE))


@dataclass(frozen=True, slots=True)
class Float32Screen:
    margins: Margins
    block_width: int
    name = "float32"

    def tiles(self, left: slice, right: slice, t: float) -> Tiles:
        nodes = self.margins.nodes
        # For unit vectors, each rounding on the way to a sum costs at most EPSILON.
        floor = t - (SLACK + 1.01 * EPSILON * (ROW_BLOCK + len(nodes.data.row_blocks))) * self.margins.magnification
        for first, second in blocks(left, right, self.block_width):
            sums, marks = nodes.data.products(*nodes.indices(second, first), np.float32), self._marks(second, first)
            for strip in spans(first.start, first.stop, TILE):
                part = sums[:, _within(strip, first)].copy()
                yield from _sift_strip(part, strip, second, (self._marks(strip, second), marks), floor)

    def _marks(self, own: slice, partners: slice) -> Marks:
        return self.margins.widened(np.array([[1], [0]], np.float32).repeat(length(own), axis=1), own, partners)


@dataclass(frozen=True, slots=True)
class Int8Screen:
    dialect: Dialect
    codes: Panels  # by node
    marks: Panels  # by node
    whole_width: int  # how many whole codes a task holds for each side; 0 if not even a tile's
    fallback: Float32Screen  # for a worker with another processor

    @property
    def name(self) -> str:
        return self.dialect.name

    def tiles(self, left: slice, right: slice, t: float) -> Tiles:
        if self.dialect not in working_dialects():
            yield from self.fallback.tiles(left, right, t)
            return
        # The runs' sums are added in float32, and rounded vectors are at most twice as long as unit ones.
        floor = t - (SLACK + 8 * EPSILON * self._shape[0]) * self.fallback.margins.magnification
        scan = self._scan_whole if self.whole_width else self._scan_deep
        for first, second in blocks(left, right, self.whole_width or self.fallback.block_width):
            yield from scan(first, second, floor)

    @property
    def _shape(self) -> tuple[int, int]:
        return self.dialect.code_shape(self.fallback.margins.nodes.data.n)

    def _codes(self, nodes: slice, runs: slice | None = None) -> NDArray[np.int32]:
        words = self._shape[1]
        part = runs and slice(runs.start * words, runs.stop * words)
        return self.codes.read(nodes, part).reshape(length(nodes), -1, words)

    def _marks(self, own: slice, partners: slice) -> Marks:
        return self.fallback.margins.widened(self.marks.read(own).T.copy(), own, partners)

    def _scan_whole(self, left: slice, right: slice, floor: float) -> Tiles:
        left_codes, left_marks = self._codes(left), self._marks(left, right)
        codes, marks = (left_codes, left_marks) if right is left else (self._codes(right), self._marks(right, left))
        tiles, sums = spans(right.start, right.stop, TILE), int8.empty_sums(TILE)
        found = np.empty((len(tiles), CAPACITY), np.int32)
        for strip in spans(left.start, left.stop, TILE):
            own, counts = _within(strip, left), np.zeros(len(tiles), np.int64)
            operands = int8.pack(left_codes[own], self.dialect), codes, left_marks[:, own].copy(), marks
            int8.scan(self.dialect.number, *operands, right.start - strip.start, floor, sums, found, counts)
            for k in np.flatnonzero(counts):
                yield from tile_of(strip, tiles[k], found[k] - k * TILE * TILE, counts[k])

    def _scan_deep(self, left: slice, right: slice, floor: float) -> Tiles:
        strips = spans(left.start, left.stop, TILE)
        reaches = [slice(max(right.start, strip.start), right.stop) for strip in strips]
        sums = [int8.empty_sums(length(reach)) for reach in reaches]
        for runs in even_spans(self._shape[0], DEEP_RUNS):
            left_codes = self._codes(left, runs)
            codes = left_codes if right is left else self._codes(right, runs)
            for strip, reach, out in zip(strips, reaches, sums, strict=True):
                packed = int8.pack(left_codes[_within(strip, left)], self.dialect)
                int8.multiply(self.dialect.number, packed, codes[_within(reach, right)], out, False)
        for strip, reach, out in zip(strips, reaches, sums, strict=True):
            yield from _sift_strip(out, strip, reach, (self._marks(strip, right), self._marks(reach, left)), floor)


class Screen(Protocol):
    @property
    def name(self) -> str: ...

    def tiles(self, left: slice, right: slice, t: float) -> Tiles: ...


def choose_dialects(option: str, executor: Executor) -> list[Dialect]:
    """The 8-bit dialects that the option allows and one of the workers can run, the fastest first."""
    if option in (NoScreen.name, Float32Screen.name):
        return []
    (working,) = executor.run("Processor", [Task(working_dialects)])
    allowed = [dialect for dialect in working if option in ("auto", dialect.name)]
    if not allowed and option != "auto":
        names = ", ".join(["auto", *(dialect.name for dialect in working), Float32Screen.name, NoScreen.name])
        raise InputError(f"This processor cannot run --screen {option}. Give one of: {names}.")
    return allowed


def _encode(
    nodes: Nodes, dialect: Dialect, codes: WritablePanels, box: int, peaks: NDArray[np.float64], step: int
) -> Marks:
    (own,) = codes.variables.slices(box)
    positions = nodes.positions(own)
    parts = [
        int8.quantise(nodes.data.read(compact(positions[group])), peaks[group], dialect)
        for group in spans(0, len(positions), step)
    ]
    codes.write(box, 0, np.concatenate([code for code, _ in parts]).reshape(len(positions), -1))
    return np.concatenate([marks for _, marks in parts], axis=1)


def _recheck_cost(floor: float, n: int) -> float:
    """For the share of independent pairs that pass a screen at that floor."""
    return RECHECK_COST * math.erfc(max(floor, 0) * math.sqrt(n / 2))


def _cost(dialect: Dialect, t: float, peak: float, n: int) -> float:
    """Coarser levels are faster to multiply, but leave more pairs to recheck."""
    return PAIR_COSTS[dialect.name] + _recheck_cost(t - 2 * dialect.likely_error(peak, n), n)


def best_dialect(option: str, dialects: list[Dialect], t: float, peaks: NDArray[np.float64], n: int) -> Dialect | None:
    """None if float32 is faster."""
    costs = {dialect: _cost(dialect, t, float(np.median(peaks)), n) for dialect in dialects}
    dialect = min(costs, key=costs.__getitem__, default=None)
    return None if dialect and option == "auto" and costs[dialect] > FLOAT32_COST + _recheck_cost(t, n) else dialect


def make_screen(
    option: str, dialects: list[Dialect], variables: Variables, nodes: Nodes, t: float, plan: Plan, executor: Executor
) -> Screen:
    """The forced screen, or the coarsest one that still rules most pairs out."""
    n = variables.n
    chance = CROWDED / math.sqrt(n)
    if option == NoScreen.name or nodes.score.name == ADAPTIVE or (option == "auto" and t < chance):
        return NoScreen()
    # A block's bytes: its sums twice over, and two sides of raw values, float32 or deep codes.
    widths = (TILE * k for k in (4, 3, 2) if 8 * (TILE * k) ** 2 + 40 * ROW_BLOCK * TILE * k <= plan.task_bytes // 2)
    float32 = Float32Screen(Margins.of(nodes, variables, plan, executor), next(widths, TILE))
    peaks = variables.peak[nodes.positions(slice(0, len(nodes)))]
    if (dialect := best_dialect(option, dialects, t, peaks, n)) is None:
        return float32

    words = math.prod(dialect.code_shape(n))
    boxes = Grid.regular(len(nodes), max(1, min(plan.task_bytes // 8, 2**25) // n))
    codes = variables.workspace.panels(boxes, Grid.regular(words), np.int32)
    step = max(1, plan.whole_variables(n) // 4)
    tasks = [
        Task(partial(_encode, nodes, dialect, codes, box, peaks[boxes.slices(box)], step)) for box in range(len(boxes))
    ]
    marks = variables.workspace.table(*np.concatenate(executor.run("Rounding", tasks), axis=1))
    # Both sides' codes and a packed strip take a third of a task; the recheck and the edges take the rest.
    tiles = (plan.task_bytes // 3 // (4 * words * TILE) - 1) // 2
    return Int8Screen(dialect, codes, marks, TILE * max(0, min(tiles, 24)), float32)
