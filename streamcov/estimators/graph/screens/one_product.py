"""Fast, inexact products that rule pairs out. No screen can rule out an edge.

A screen goes through the tiles between two ranges of nodes, and gives those that may hold an edge as
(left, right, found): the survivors as `kernels.screen.sift` numbers them, or None for one tile with many.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.screens.margins import Margins, Marks
from streamcov.kernels.byte_products import CAPACITY, DENSE, TILE, empty_sums, multiply, scan, sift, strip_marks
from streamcov.kernels.instruction_sets import HEADER, Dialect
from streamcov.kernels.processor import working_dialects
from streamcov.kernels.quantise import ERROR, STEP, float_codes, pack_rows, pack_strip
from streamcov.runtime.grid import compact, even_spans, length, spans
from streamcov.runtime.panels import Panels

Tiles = Iterator[tuple[slice, slice, NDArray[np.int32] | None]]
EPSILON = 2.0**-24  # float32's relative rounding error
SLACK = 1e-5  # covers ties, and the rounding of the marks and of the test itself
DEEP_RUNS = 8  # the runs read at a time where whole codes do not fit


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
    found, left = np.empty(CAPACITY, np.int32), strip_marks(marks[0])
    for tile in spans(max(right.start, strip.start), right.stop, TILE):
        rows, offset = _within(tile, right), tile.start - strip.start
        count = sift(sums[rows], left, marks[1][:, rows].copy(), 0, length(tile), offset, floor, found, 0, CAPACITY)
        yield from tile_of(strip, tile, found, count)


class Screen(Protocol):
    @property
    def name(self) -> str: ...

    def tiles(self, left: slice, right: slice, t: float) -> Tiles: ...


@dataclass(frozen=True, slots=True)
class NoScreen:
    """Every tile goes to a float64 product."""

    name = "float64"

    def tiles(self, left: slice, right: slice, t: float) -> Tiles:
        return ((first, second, None) for first, second in blocks(left, right, TILE))


@dataclass(frozen=True, slots=True)
class ProductScreen:
    """One product for each pair, of bytes that are staged or of floats that each task makes for itself."""

    dialect: Dialect
    margins: Margins
    n_rows: int  # the first observations, which are multiplied
    codes: Panels | None  # by node
    marks: Panels  # by node
    task_bytes: int

    @property
    def name(self) -> str:
        return self.dialect.name

    def tiles(self, left: slice, right: slice, t: float) -> Tiles:
        if self.dialect not in working_dialects():  # a worker with another processor
            others = (replace(self, dialect=each, codes=None) for each in working_dialects() if each.floats)
            yield from next(others, NoScreen()).tiles(left, right, t)
            return
        # The runs' sums are added in float32, and rounded vectors are at most twice as long as unit ones. Within a
        # run of floats, the sizes of the folded terms add up to at most 3.
        runs, words = self._shape
        floor = t - (SLACK + EPSILON * (8 * runs + 4 * words * self.dialect.floats)) * self.margins.magnification
        # Both sides' codes and a packed strip take a third of a task; the recheck and the edges take the rest.
        whole = min(64, (self.task_bytes // 3 // (4 * runs * words * TILE) - 1) // 2)
        # Otherwise a block has its sums, and some runs of both sides: as read, as codes and packed.
        deep = next((k for k in (4, 3, 2) if TILE * k * (4 * TILE * k + 6000 * DEEP_RUNS) <= self.task_bytes // 2), 1)
        for first, second in blocks(left, right, TILE * (whole if whole > 0 else deep)):
            yield from (self._scan_whole if whole > 0 else self._scan_deep)(first, second, floor)

    @property
    def _shape(self) -> tuple[int, int]:
        return self.dialect.code_shape(self.n_rows)

    def _codes(self, own: slice, runs: slice | None = None) -> NDArray[np.int32]:
        nodes, words, runs = self.margins.nodes, self._shape[1], runs or slice(0, self._shape[0])
        if self.codes:
            return self.codes.read(own, slice(runs.start * words, runs.stop * words)).reshape(length(own), -1, words)
        rows = slice(*(min(end * (words - HEADER), self.n_rows) for end in (runs.start, runs.stop)))
        z = nodes.data.read(compact(nodes.positions(own)), rows, np.float32)
        return float_codes(z, self.dialect, (length(runs), words))

    def _marks(self, own: slice, partners: slice) -> Marks:
        marks = self.marks.read(own).T.copy()
        if self.dialect.floats:
            marks[STEP], marks[ERROR] = 1, 0
        return self.margins.widened(marks, own, partners)

    def _scan_whole(self, left: slice, right: slice, floor: float) -> Tiles:
        rows, marks, left_marks = pack_rows(self._codes(right)), self._marks(right, left), self._marks(left, right)
        tiles = spans(right.start, right.stop, TILE)
        sums, found = empty_sums(TILE), np.empty(len(tiles) * CAPACITY, np.int32)
        for strip in spans(left.start, left.stop, TILE):
            own, dense = _within(strip, left), np.zeros(len(tiles), bool)
            operands = pack_strip(self._codes(strip), self.dialect), rows, strip_marks(left_marks[:, own]), marks
            count = scan(self.dialect.number, *operands, right.start - strip.start, floor, sums, found, dense)
            yield from tile_of(strip, right, found, count)
            for k in np.flatnonzero(dense):
                yield from tile_of(strip, tiles[k], found, DENSE)

    def _scan_deep(self, left: slice, right: slice, floor: float) -> Tiles:
        strips = spans(left.start, left.stop, TILE)
        reaches = [slice(max(right.start, strip.start), right.stop) for strip in strips]
        sums = [empty_sums(length(reach)) for reach in reaches]
        for runs in even_spans(self._shape[0], DEEP_RUNS):
            left_codes = self._codes(left, runs)
            rows = pack_rows(left_codes if right is left else self._codes(right, runs))
            for strip, reach, out in zip(strips, reaches, sums, strict=True):
                packed, within = pack_strip(left_codes[_within(strip, left)], self.dialect), _within(reach, right)
                multiply(self.dialect.number, packed, rows, within.start, within.stop, out, False)
        for strip, reach, out in zip(strips, reaches, sums, strict=True):
            yield from _sift_strip(out, strip, reach, (self._marks(strip, right), self._marks(reach, left)), floor)


@dataclass(frozen=True, slots=True)
class ScreenByGaps:
    """Another screen between the `ragged` pairs of the nodes' groups."""

    nodes: Nodes
    usual: Screen
    other: Screen
    ragged: frozenset[tuple[int, int]]

    @property
    def name(self) -> str:
        return self.usual.name

    def tiles(self, left: slice, right: slice, t: float) -> Tiles:
        groups = self.nodes.group_of(left), self.nodes.group_of(right)
        return (self.other if groups in self.ragged else self.usual).tiles(left, right, t)
