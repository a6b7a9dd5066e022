"""Float32 products through the array API: the reference for the tuned back end, and what other processors get.

It also serves on x86 where 8 bits are too coarse, as for the small thresholds of tall data. A tuned float32 kernel
would save under a tenth of such a run.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.backends.screen.base import (
    EPSILON,
    Bounds,
    Candidates,
    SplitSide,
    VectorSource,
    candidates_in,
    upper_bounds,
)
from streamcov.kernels.quantise import ERROR, SPLITS, STEP
from streamcov.pairs.tile import Tile
from streamcov.runtime.grid import spans

RUN_ROWS = 1024  # a sum of that many products of 8-bit levels is still exact in float32
PAIR_BYTES = 8  # a block's sums, and one run's products
VALUE_BYTES = 24  # of a run: as read, standardised and encoded, on both sides
WIDEST = 6  # tiles on a block's side; by then, reading the sides is a small share of the time


@dataclass(frozen=True)
class PlainScreen:
    """A ScreenBackend and its Multiplier. The levels are the values themselves."""

    xp: Any = np  # any namespace of the array API

    name, pair_cost, top_level, tile_width = "float32", 5.0, 0, 384

    def shape(self, n_rows: int) -> tuple[int, int]:
        runs = -(-n_rows // RUN_ROWS)
        return runs, -(-n_rows // runs)

    def run_rows(self, words: int) -> int:
        return words

    def likely_error(self, peak: Any, n_rows: int, n: int) -> Any:
        return 0 * peak

    def encode(self, z: NDArray[Any], peaks: Any, shape: tuple[int, int] | None = None) -> tuple[NDArray[Any], Bounds]:
        """The error stands for the rounding of a run's sum, too."""
        runs, words = shape or self.shape(z.shape[1])
        z, bounds = z.astype(np.float32, copy=False), np.zeros((3, len(z)), np.float32)
        bounds[STEP], bounds[ERROR] = 1, (words + 2) * EPSILON * np.sqrt(np.vecdot(z, z))
        padding = runs * words - z.shape[1]
        return (np.pad(z, ((0, 0), (0, padding))) if padding else z).reshape(len(z), runs, words), bounds

    def here(self) -> "PlainScreen":
        return self

    def pack(self, vectors: NDArray[Any], as_left: bool) -> Any:
        return self.xp.asarray(vectors)

    def _product(self, left: Any, right: Any) -> Any:
        floats = partial(self.xp.astype, copy=False)
        runs = ([floats(side[:, run, :], self.xp.float32) for side in (right, left)] for run in range(left.shape[1]))
        products = (rows @ columns.T for rows, columns in runs)
        return sum(products, next(products))

    def multiply(self, sides: Sequence[tuple[Any, Any]]) -> NDArray[np.float32]:
        return np.asarray(self.xp.stack([self._product(left, right) for left, right in sides]))

    def _block_sums(self, block: Tile[slice], source: VectorSource) -> Any:
        def product(run: int) -> Any:
            return self._product(*block.map(lambda side: self.pack(source.vectors(side, slice(run, run + 1)), False)))

        sums = product(0)
        for run in range(1, source.shape[0]):
            sums += product(run)
        return sums

    def candidates(self, tile: Tile[slice], source: VectorSource, floor: float, memory: int) -> Iterator[Candidates]:
        xp, side = self.xp, min(math.isqrt(memory // 2 // PAIR_BYTES), memory // 2 // (VALUE_BYTES * RUN_ROWS))
        largest = partial(xp.max, axis=1, keepdims=True)
        for block in tile.split(self.tile_width * min(WIDEST, max(1, side // self.tile_width))):
            sums = self._block_sums(block, source)
            left, right = xp.asarray(source.bounds(*block)), xp.asarray(source.bounds(block.right, block.left))
            for square in block.split(self.tile_width):
                columns, rows = square.places_in(block)
                sizes, own, other = abs(sums[rows, columns]), left[:, columns], right[:, rows]
                # Most squares have no pair near the floor, which each row's largest size shows.
                if xp.any(upper_bounds(largest(sizes), largest(own), other) >= floor):
                    yield candidates_in(square, np.asarray(upper_bounds(sizes, own, other) >= floor))

    def split_candidates(
        self, tile: Tile[slice], left: SplitSide, right: SplitSide, t: float, slack: float
    ) -> list[Candidates]:
        sets = spans(0, left.packed.shape[1], left.packed.shape[1] // left.n_sets)
        sums = [self._product(left.packed[:, runs, :], right.packed[:, runs, :]) for runs in sets]
        total, own, other = sum(sums[1:], sums[0]), self.xp.asarray(left.bounds), self.xp.asarray(right.bounds)
        n_splits, margin = (own.shape[0] - SPLITS) // 2, upper_bounds(0 * total, own, other) + slack

        def outer(row: int) -> Any:
            return other[row, :][:, None] * own[row, :]

        sizes = (abs((total - sums[k]) * outer(STEP) - outer(SPLITS + k)) + margin for k in range(n_splits))
        passed = (size >= t * outer(SPLITS + n_splits + k) for k, size in enumerate(sizes))
        return [candidates_in(tile, np.asarray(each)) for each in passed]
