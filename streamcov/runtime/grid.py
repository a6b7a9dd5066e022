"""Boxes over the dimensions of the observations, or of the variables. Integers only."""

import bisect
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Index = slice | NDArray[np.integer]  # distinct positions; a slice has both ends and no step


def spans(start: int, stop: int, width: int) -> list[slice]:
    """Consecutive slices of that width, the last one shorter."""
    return [slice(first, min(first + width, stop)) for first in range(start, stop, width)]


def even_spans(size: int, most: int) -> list[slice]:
    """The fewest slices no wider than `most`, as nearly equal as one width allows."""
    return spans(0, size, -(-size // -(-size // most)))


def length(index: Index) -> int:
    return index.stop - index.start if isinstance(index, slice) else len(index)


def compact(positions: NDArray[np.integer]) -> Index:
    """A slice, if the positions are consecutive: slices index without a copy."""
    if len(positions) and positions[-1] - positions[0] + 1 == len(positions) and (np.diff(positions) == 1).all():
        return slice(int(positions[0]), int(positions[-1]) + 1)
    return positions


def positions_of(index: Index) -> NDArray[np.integer]:
    return np.arange(index.start, index.stop) if isinstance(index, slice) else index


def outer(first: Index, second: Index) -> tuple[Index, ...]:
    """The key that takes these rows and these columns of a matrix."""
    if isinstance(first, slice) or isinstance(second, slice):
        return first, second
    return np.ix_(first, second)


Found = list[tuple[int, Index, Index]]


@dataclass(frozen=True, slots=True)
class Grid:
    """Boxes between the `edges` along each dimension. Positions and boxes are both numbered in C order."""

    edges: tuple[tuple[int, ...], ...]  # each rises from 0 to its dimension's size

    @classmethod
    def regular(cls, size: int, width: int | None = None) -> "Grid":
        """Of one dimension; by default one box."""
        return cls(((*range(0, size, width or size), size),))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(edges[-1] for edges in self.edges)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self.edges)

    def __len__(self) -> int:
        return math.prod(self.counts)

    def slices(self, number: int) -> tuple[slice, ...]:
        boxes: Any = np.unravel_index(number, self.counts) if self.edges[1:] else [number]
        corner = zip(boxes, self.edges, strict=True)
        return tuple(slice(edges[k], edges[k + 1]) for k, edges in corner)

    def box_size(self, number: int) -> int:
        return math.prod(map(length, self.slices(number)))

    def positions(self, number: int) -> Index:
        axes = np.ix_(*(np.arange(side.start, side.stop) for side in self.slices(number)))
        return compact(np.ravel_multi_index(axes, self.shape).ravel())

    def locate(self, wanted: Index) -> Found:
        """For each box with wanted positions: its number, their places in `wanted`, and their places in it."""
        return _locate_span(self, wanted.start, wanted.stop) if isinstance(wanted, slice) else _locate(self, wanted)


def _locate(grid: Grid, wanted: NDArray[np.integer]) -> Found:
    numbers, offsets = np.zeros((2, len(wanted)), np.int64)
    for index, edges in zip(np.unravel_index(wanted, grid.shape), map(np.array, grid.edges), strict=True):
        box = edges.searchsorted(index, "right") - 1
        numbers = numbers * (len(edges) - 1) + box
        offsets = offsets * np.diff(edges)[box] + index - edges[box]
    order = np.argsort(numbers, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    return [(int(numbers[places[0]]), compact(places), compact(offsets[places])) for places in groups]


@lru_cache(maxsize=32)  # tasks ask for the same rows again and again
def _locate_span(grid: Grid, start: int, stop: int) -> Found:
    if len(grid.edges) > 1:
        return _locate(grid, np.arange(start, stop))
    (edges,) = grid.edges
    boxes = range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop))
    overlaps = ((box, max(start, edges[box]), min(stop, edges[box + 1])) for box in boxes)
    return [(box, slice(a - start, b - start), slice(a - edges[box], b - edges[box])) for box, a, b in overlaps]
