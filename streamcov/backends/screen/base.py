"""What a processor must offer for the graph's screens.

A back end *encodes* a unit vector as ``step * levels + residual``. Encoded *vectors* are 32-bit arrays (variables,
runs, words), in which a run holds consecutive observations. Their *bounds* are float32 (3, variables): the step; the
error, which is at least the residual's length; and the tail, the length of any last observations that are left out.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.quantise import ERROR, SPLITS, STEP, TAIL
from streamcov.pairs.tile import Tile

__all__ = ["ERROR", "SPLITS", "STEP", "TAIL"]  # the rows of bounds

Bounds = NDArray[np.float32]
Candidates = NDArray[np.intp] | Tile[slice]  # pairs that may reach a threshold, as (2, m); or a tile that has many
DENSE_SHARE = 1 / 16  # with more of its pairs left, a float64 product of a tile is faster than those pairs' own
EPSILON = 2.0**-24  # float32's relative rounding error


class VectorSource(Protocol):
    """Where a back end reads the sides of a tile."""

    @property
    def shape(self) -> tuple[int, int]:
        """The runs and the words of one vector."""

    def vectors(self, own: slice, runs: slice) -> NDArray[Any]: ...

    def bounds(self, own: slice, partners: slice) -> Bounds:
        """Of `own`, for their pairs with `partners`."""


class SplitSide(NamedTuple):
    """One side of a tile, for the correlations on all rows but one held-out set."""

    packed: Any
    n_sets: int  # of rows, with as many runs each; the held-out ones come first
    bounds: Bounds  # after the usual three, each split's shift and then each split's length


class Multiplier(Protocol):
    """Multiplies encoded vectors in this process."""

    def pack(self, vectors: NDArray[Any], as_left: bool) -> Any:
        """As one side of `multiply`. A left one has at most `tile_width` variables."""

    def multiply(self, sides: Sequence[tuple[Any, Any]]) -> NDArray[np.float32]:
        """The products of the levels of each packed (left, right), as (products, right, left), perhaps padded."""

    def candidates(self, tile: Tile[slice], source: VectorSource, floor: float, memory: int) -> Iterator[Candidates]:
        """All pairs whose `upper_bounds` reach `floor`, found within `memory` bytes."""

    def split_candidates(
        self, tile: Tile[slice], left: SplitSide, right: SplitSide, t: float, slack: float
    ) -> list[Candidates]:
        """For each split, the pairs whose training correlation may reach t, in a tile of at most `tile_width`.

        A shift is the held-out rows' sum over the root of the other rows' number. A length is what is left of the
        unit vector on those rows, once centred.
        """


class ScreenBackend(Protocol):
    @property
    def name(self) -> str:
        """As --screen takes it."""

    @property
    def pair_cost(self) -> float:
        """The time of one pair, where 8-bit dot products of 512 bits take 1."""

    @property
    def top_level(self) -> int:
        """The level that a vector's largest size is encoded as; 0 if its values are kept as they are."""

    @property
    def tile_width(self) -> int: ...

    def shape(self, n_rows: int) -> tuple[int, int]:
        """The runs and the words of a vector with that many observations."""

    def run_rows(self, words: int) -> int:
        """The observations in a run."""

    def likely_error(self, peak: Any, n_rows: int, n: int) -> Any:
        """About the error in the first `n_rows` of a unit vector of n observations, with this largest size."""

    def encode(self, z: NDArray[Any], peaks: Any, shape: tuple[int, int] | None = None) -> tuple[NDArray[Any], Bounds]:
        """Of the rows of `z`, whose largest sizes are `peaks`. It works on any processor."""

    def here(self) -> Multiplier:
        """A cluster's workers may have other processors than the one that the back end was chosen for."""


def upper_bounds(sums: Any, left: Any, right: Any) -> Any:
    """At least the size of each product of two unit vectors, from their levels' `sums` (right, left) and bounds."""
    step, error, tail = (right[row, :][:, None] for row in (STEP, ERROR, TAIL))
    return abs(sums) * left[STEP, :] * step + left[ERROR, :] * (1 + error) + error + left[TAIL, :] * tail


def candidates_in(tile: Tile[slice], passed: NDArray[np.bool_]) -> Candidates:
    """From an array (right, left)."""
    found = np.flatnonzero(tile.once(passed.T).T)
    if len(found) > DENSE_SHARE * tile.n_pairs:
        return tile
    j, i = np.divmod(found, passed.shape[1])
    return np.stack([tile.left.start + i, tile.right.start + j])
