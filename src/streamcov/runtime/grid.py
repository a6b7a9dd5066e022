"""Boxes over the dimensions of the observations, or of the variables. Integers only."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Index = slice | NDArray[np.integer]  # ascending positions; a slice has both ends and no step


def spans(start: int, stop: int, width: int) -> list[slice]:
    """Consecutive slices of that width, the last one shorter."""
    return [slice(first, min(first + width, stop)) for first in range(start, stop, width)]


def even_spans(size: int, most: int) -> list[slice]:
    """The fewest slices no wider than `most`, as nearly equal as one width allows."""
    return spans(0, size, -(-size // -(-size // most)))


def length(index: Index) -> int:
    return index.stop - index.start if isinstance(index, slice) else len(index)


def compact(positions: NDArray[np.integer]) -> Index:
    """A slice, if the ascending positions are consecutive: slices index without a copy."""
    if len(positions) and positions[-1] - positions[0] + 1 == len(positions):
        return slice(int(positions[0]), int(positions[-1]) + 1)
    return positions


def outer(first: Index, second: Index) -> tuple[Index, ...]:
    """The key that takes these rows and these columns of a matrix."""
    if isinstance(first, slice) or isinstance(second, slice):
        return first, second
    return np.ix_(first, second)


Found = list[tuple[int, Index, Index]]


@dataclass(frozen=True, slots=True)
class Grid:
    """Equal boxes that cover `shape`. Positions and boxes are both numbered in C order."""

    shape: tuple[int, ...]
    box: tuple[int, ...]

    @classmethod
    def whole(cls, size: int) -> "Grid":
        return cls((size,), (size,))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(-(-size // step) for size, step in zip(self.shape, self.box, strict=True))

    def __len__(self) -> int:
        return math.prod(self.counts)

    def slices(self, number: int) -> tuple[slice, ...]:
        corner = zip(map(int, np.unravel_index(number, self.counts)), self.box, self.shape, strict=True)
        return tuple(slice(k * step, min((k + 1) * step, size)) for k, step, size in corner)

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
    for index, size, step in zip(np.unravel_index(wanted, grid.shape), grid.shape, grid.box, strict=True):
        box, inside = np.divmod(index, step)
        numbers = numbers * -(-size // step) + box
        offsets = offsets * np.minimum(step, size - box * step) + inside
    order = np.argsort(numbers, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    return [(int(numbers[places[0]]), compact(places), compact(offsets[places])) for places in groups]


@lru_cache(maxsize=32)  # tasks ask for the same rows again and again
def _locate_span(grid: Grid, start: int, stop: int) -> Found:
    return _locate(grid, np.arange(start, stop))
