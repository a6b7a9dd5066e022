"""The tile, in which pairs are computed; and the two plain sets of pairs, as tiles between panels."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamcov.runtime.grid import length, spans

Side = TypeVar("Side", covariant=True)  # a slice, or an array of distinct numbers
Other = TypeVar("Other")


@dataclass(frozen=True, slots=True)
class Tile(Generic[Side]):
    """Each left item with each right one. On the diagonal the sides are the same, and each pair is there twice.

    The items are variables, or for Gram matrices observations.
    """

    left: Side
    right: Side
    on_diagonal: bool = False

    @staticmethod
    def within(items: Other) -> "Tile[Other]":
        return Tile(items, items, True)

    def map(self, function: Callable[[Side], Other]) -> "Tile[Other]":
        """With a function of each side, such as its values. On the diagonal it is called once."""
        left = function(self.left)
        return Tile(left, left if self.on_diagonal else function(self.right), self.on_diagonal)

    def __iter__(self) -> Iterator[Side]:
        return iter((self.left, self.right))

    @property
    def shape(self: "Tile[Any]") -> tuple[int, int]:
        return length(self.left), length(self.right)

    @property
    def copies(self) -> int:
        """How often it stands in the symmetric matrix: off the diagonal, its mirror image does too."""
        return 1 if self.on_diagonal else 2

    @property
    def n_pairs(self) -> float:
        """About, for the cost of a task."""
        return self.shape[0] * self.shape[1] * self.copies / 2

    def once(self, matrix: NDArray[Any]) -> NDArray[Any]:
        """An array (left, right), with zeros for the pairs of an item with itself and for those that are repeated."""
        return np.triu(matrix, 1) if self.on_diagonal else matrix

    @property
    def name(self: "Tile[slice]") -> str:
        """For a file."""
        return f"{self.left.start:08}-{self.right.start:08}"

    def part(self: "Tile[slice]", left: slice, right: slice) -> "Tile[slice]":
        """A square of it."""
        return Tile(left, right, self.on_diagonal and left == right)

    def places_in(self: "Tile[slice]", whole: "Tile[slice]") -> "Tile[slice]":
        """This part of a tile, counted from that tile's corner."""
        sides = zip(self, whole, strict=True)
        left, right = (slice(own.start - outer.start, own.stop - outer.start) for own, outer in sides)
        return Tile(left, right, self.on_diagonal)

    def split(self: "Tile[slice]", width: int) -> Iterator["Tile[slice]"]:
        """Into squares, row by row, without those below the diagonal."""
        lefts, rights = (spans(side.start, side.stop, width) for side in self)
        return triangle(lefts) if self.on_diagonal else rectangle(lefts, rights)


def triangle(panels: Sequence[Side]) -> Iterator[Tile[Side]]:
    """The tiles of each panel with itself and with each later one. The panels share no item."""
    for (k, left), (later, right) in itertools.combinations_with_replacement(enumerate(panels), 2):
        yield Tile(left, right, k == later)


def rectangle(lefts: Sequence[Side], rights: Sequence[Side]) -> Iterator[Tile[Side]]:
    """The tiles between the panels of two sets."""
    return itertools.starmap(Tile, itertools.product(lefts, rights))
