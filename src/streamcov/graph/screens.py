"""Fast, inexact products that rule pairs out. No screen can rule out an edge.

A screen goes through the tiles between two ranges of nodes, and gives those that may hold an edge as
(left, right, found): the survivors as `kernels.int8.sift` numbers them, or None for one tile with many.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from streamcov.graph.margins import Margins, Marks
from streamcov.graph.nodes import Nodes
from streamcov.kernels import int8
from streamcov.kernels.int8 import CAPACITY, DENSE, TILE, Dialect
from streamcov.kernels.processor import working_dialects
from streamcov.kernels.vectors import aligned
from streamcov.runtime.grid import compact, even_spans, length, spans
from streamcov.runtime.panels import Panels
from streamcov.runtime.standardised import ROW_BLOCK

Tiles = Iterator[tuple[slice, slice, NDArray[np.int32] | None]]
EPSILON = 2.0**-24  # float32's relative rounding error
SLACK = 1e-5  # covers ties, and the rounding of the marks and of the test itself
DEEP_RUNS = 8  # the runs read at a time where whole codes do not fit


def blocks(left: slice, right: slice, width: int) -> Iterator[tuple[slice, slice]]:
    """The pairs of blocks with any i < j. A block on the diagonal comes as the same object twice."""
    for first in spans(left.start, left.stop, width):
        for second in spans(max(right.start, first.start), right.stop, width):
            yield first, first if second == first else second


def tails(squares: NDArray[np.floating]) -> NDArray[np.floating]:
    """The length that is left of unit vectors after these squares, rounded up."""
    return np.sqrt((1 - squares).clip(0) + 1e-9)


def _within(part: slice, whole: slice) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)


def tile_of(left: slice, right: slice, found: NDArray[np.int32], count: int) -> Tiles:
    if count:
        yield left, left if right == left else right, None if count == DENSE else found[:count].copy()


def _sift_strip(
    sums: NDArray[np.float32], strip: slice, right: slice, marks: tuple[Marks, Marks], floor: float, column: int = 0
) -> Tiles:
    """`sums` is (right, strip) from its `column` on, and `marks` are those of the strip and of `right`."""
    found = np.empty(CAPACITY, np.int32)
    for tile in spans(max(right.start, strip.start), right.stop, TILE):
        rows, offset = _within(tile, right), tile.start - strip.start
        count = int8.sift(
            sums[rows], column, marks[0], marks[1][:, rows].copy(), 0, length(tile), offset, floor, found, 0, CAPACITY
        )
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
class Float32Screen:
    margins: Margins
    block_width: int
    n_rows: int  # the first observations, which are multiplied
    name = "float32"

    def tiles(self, left: slice, right: slice, t: float) -> Tiles:
        nodes, row_blocks = self.margins.nodes, even_spans(self.n_rows, ROW_BLOCK)
        # For unit vectors, each rounding on the way to a sum costs at most EPSILON.
        floor = t - (SLACK + 1.01 * EPSILON * (ROW_BLOCK + len(row_blocks))) * self.margins.magnification

        known: dict[tuple[int, int], NDArray[np.float32]] = {}

        @lru_cache(maxsize=2)  # the left side stays, if it is one block of rows
        def side(start: int, stop: int, block: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
            z = nodes.data.read(compact(nodes.positions(slice(start, stop))), row_blocks[block], np.float32)
            if (start, block) not in known:
                known[start, block] = np.einsum("ij,ij->i", z, z)
            return z, known[start, block]

        for first, second in blocks(left, right, self.block_width):
            sums, squares = None, [np.zeros(length(own)) for own in (first, second)]
            for block in range(len(row_blocks)):
                (x, xx), (y, yy) = (side(own.start, own.stop, block) for own in (first, second))
                sums, squares = y @ x.T if sums is None else sums + y @ x.T, [squares[0] + xx, squares[1] + yy]
            assert sums is not None
            left_marks, marks = self._marks(first, second, squares[0]), self._marks(second, first, squares[1])
            for strip in spans(first.start, first.stop, TILE):
                own = _within(strip, first)
                yield from _sift_strip(sums, strip, second, (left_marks[:, own].copy(), marks), floor, own.start)

    def _marks(self, own: slice, partners: slice, squares: NDArray[np.float64]) -> Marks:
        early = self.n_rows < self.margins.nodes.data.n
        marks = [np.ones(len(squares)), 0 * squares, tails(squares * (1 - 2 * EPSILON * ROW_BLOCK)) * early]
        return self.margins.widened(np.array(marks, np.float32), own, partners)


@dataclass(frozen=True, slots=True)
class Int8Screen:
    dialect: Dialect
    codes: Panels  # by node, of the rows that `fallback` multiplies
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
        return self.dialect.code_shape(self.fallback.n_rows)

    def _codes(self, nodes: slice, runs: slice | None = None) -> NDArray[np.int32]:
        words = self._shape[1]
        part = runs and slice(runs.start * words, runs.stop * words)
        return self.codes.read(nodes, part).reshape(length(nodes), -1, words)

    def _marks(self, own: slice, partners: slice) -> Marks:
        return self.fallback.margins.widened(self.marks.read(own).T.copy(), own, partners)

    def _scan_whole(self, left: slice, right: slice, floor: float) -> Tiles:
        rows, marks, left_marks = int8.pack_rows(self._codes(right)), self._marks(right, left), self._marks(left, right)
        tiles, left_codes = spans(right.start, right.stop, TILE), self._codes(left)
        sums, found = int8.empty_sums(TILE), np.empty(len(tiles) * CAPACITY, np.int32)
        for strip in spans(left.start, left.stop, TILE):
            own, dense = _within(strip, left), np.zeros(len(tiles), bool)
            strip_marks = aligned((len(marks), length(own)), np.float32)
            strip_marks[:] = left_marks[:, own]
            operands = int8.pack_strip(left_codes[own], self.dialect), rows, strip_marks, marks
            count = int8.scan(self.dialect.number, *operands, right.start - strip.start, floor, sums, found, dense)
            yield from tile_of(strip, right, found, count)
            for k in np.flatnonzero(dense):
                yield from tile_of(strip, tiles[k], found, DENSE)

    def _scan_deep(self, left: slice, right: slice, floor: float) -> Tiles:
        strips = spans(left.start, left.stop, TILE)
        reaches = [slice(max(right.start, strip.start), right.stop) for strip in strips]
        sums = [int8.empty_sums(length(reach)) for reach in reaches]
        for runs in even_spans(self._shape[0], DEEP_RUNS):
            left_codes = self._codes(left, runs)
            rows = int8.pack_rows(left_codes if right is left else self._codes(right, runs))
            for strip, reach, out in zip(strips, reaches, sums, strict=True):
                packed, within = int8.pack_strip(left_codes[_within(strip, left)], self.dialect), _within(reach, right)
                int8.multiply(self.dialect.number, packed, rows, within.start, within.stop, out, False)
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
