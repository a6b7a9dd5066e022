"""8-bit products by the vector instructions of x86 processors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.backends.screen.base import DENSE_SHARE, Bounds, Candidates, Multiplier, SplitSide, VectorSource
from streamcov.backends.screen.plain import PlainScreen
from streamcov.kernels.byte_products import DENSE, TILE, multiply, padded_bounds, scan, scan_splits, sift
from streamcov.kernels.emitter import aligned
from streamcov.kernels.instruction_sets import HEADER, NARROW, ROWS, InstructionSet, compiled_sets
from streamcov.kernels.quantise import SPLITS, pack_rows, pack_strip, quantise
from streamcov.pairs.tile import Tile
from streamcov.runtime.grid import even_spans, spans

CAPACITY = int(DENSE_SHARE * TILE**2)
WIDEST = 64  # tiles on a block's side; by then, packing takes 1% of the time
DEEP_RUNS = 8  # the runs read at a time where whole vectors do not fit
DEEP_RUN_BYTES = 6000  # a run of about 1 kB on both sides: as read, and packed, with the last one's not yet freed


def _candidates(tile: Tile[slice], found: NDArray[np.int32], count: int) -> Candidates:
    """From the kernels' numbering."""
    if count == DENSE:
        return tile
    j, i = np.divmod(found[:count].astype(np.intp), TILE)
    return np.stack([tile.left.start + i, tile.right.start + j])


def _offset(tile: Tile[slice]) -> int:
    """As the kernels take it."""
    return 0 if tile.on_diagonal else TILE


class _Emulated(PlainScreen):
    """The same levels, on a processor without their instructions."""

    def pack(self, vectors: NDArray[Any], as_left: bool) -> Any:
        return super().pack(vectors[:, :, HEADER:].view(np.int8), as_left)


@dataclass(frozen=True, slots=True)
class X86Screen:
    """A ScreenBackend and its Multiplier."""

    instructions: InstructionSet

    tile_width = TILE

    @property
    def name(self) -> str:
        return self.instructions.name

    @property
    def pair_cost(self) -> float:
        return self.instructions.pair_cost

    @property
    def top_level(self) -> int:
        return self.instructions.top_level

    def shape(self, n_rows: int) -> tuple[int, int]:
        return self.instructions.shape(n_rows)

    def run_rows(self, words: int) -> int:
        return 4 * (words - HEADER)

    def likely_error(self, peak: Any, n_rows: int, n: int) -> Any:
        # Sums of 16 bits limit the levels however small the peak is.
        least = 0.028 * math.sqrt(min(n_rows / 512, 1) * n_rows / n) if self.instructions.method == NARROW else 0
        return np.maximum(peak / self.top_level * math.sqrt(n_rows / 12), least)

    def encode(self, z: NDArray[Any], peaks: Any, shape: tuple[int, int] | None = None) -> tuple[NDArray[Any], Bounds]:
        return quantise(z, peaks, self.instructions, shape or self.shape(z.shape[1]))

    def here(self) -> Multiplier:
        return self if self in working_screens() else _Emulated()

    def pack(self, vectors: NDArray[Any], as_left: bool) -> NDArray[np.int32]:
        return pack_strip(vectors, self.instructions) if as_left else pack_rows(vectors)

    def multiply(self, sides: Sequence[tuple[Any, Any]]) -> NDArray[np.float32]:
        sums = aligned((len(sides), sides[0][1].shape[1] * ROWS, TILE), np.float32)
        for (left, right), out in zip(sides, sums, strict=True):
            multiply(self.instructions.number, left, right, 0, len(out), out, True)
        return sums

    def candidates(self, tile: Tile[slice], source: VectorSource, floor: float, memory: int) -> Iterator[Candidates]:
        # A block's right side is held as read and packed, with one packed strip of its left side.
        whole = min(WIDEST, (2 * memory // 3 // (4 * math.prod(source.shape) * TILE) - 1) // 2)
        # Otherwise a block holds its float32 sums, and some runs of both sides.
        deep = next((k for k in (4, 3, 2) if TILE * k * (4 * TILE * k + DEEP_RUN_BYTES * DEEP_RUNS) <= memory), 1)
        for block in tile.split(TILE * (whole if whole > 0 else deep)):
            yield from (self._scan_whole if whole > 0 else self._scan_deep)(block, source, floor)

    def _scan_whole(self, block: Tile[slice], source: VectorSource, floor: float) -> Iterator[Candidates]:
        runs, panels = slice(0, source.shape[0]), spans(block.right.start, block.right.stop, TILE)
        rows = pack_rows(source.vectors(block.right, runs))
        left, right = source.bounds(*block), source.bounds(block.right, block.left)
        sums, found = aligned((TILE, TILE), np.float32), np.empty(len(panels) * CAPACITY, np.int32)
        for strip in spans(block.left.start, block.left.stop, TILE):
            first, dense = strip.start - block.left.start, np.zeros(len(panels), bool)
            packed, own = self.pack(source.vectors(strip, runs), True), padded_bounds(left[:, first : first + TILE])
            offset = -first if block.on_diagonal else TILE
            if count := scan(self.instructions.number, packed, rows, own, right, offset, floor, sums, found, dense):
                yield _candidates(Tile(strip, block.right), found, count)
            yield from (block.part(strip, panels[k]) for k in np.flatnonzero(dense))

    def _scan_deep(self, block: Tile[slice], source: VectorSource, floor: float) -> Iterator[Candidates]:
        squares, found = list(block.split(TILE)), np.empty(CAPACITY, np.int32)
        sums = aligned((len(squares), TILE, TILE), np.float32)
        for runs in even_spans(source.shape[0], DEEP_RUNS):
            left, right = block.map(partial(source.vectors, runs=runs))
            strips, rows = [self.pack(left[strip], True) for strip in spans(0, len(left), TILE)], pack_rows(right)
            for square, out in zip(squares, sums, strict=True):
                own, other = square.places_in(block)
                strip = strips[own.start // TILE]
                multiply(self.instructions.number, strip, rows, other.start, other.stop, out, not runs.start)
        for square, out in zip(squares, sums, strict=True):
            bounds = padded_bounds(source.bounds(*square)), source.bounds(square.right, square.left)
            if count := sift(out, *bounds, 0, square.shape[1], _offset(square), floor, found, 0, CAPACITY):
                yield _candidates(square, found, count)

    def split_candidates(
        self, tile: Tile[slice], left: SplitSide, right: SplitSide, t: float, slack: float
    ) -> list[Candidates]:
        counts = np.zeros((len(left.bounds) - SPLITS) // 2, np.int64)
        found = np.empty((len(counts), CAPACITY), np.int32)
        sides = (side.packed.reshape(side.n_sets, -1, *side.packed.shape[1:]) for side in (left, right))
        bounds = np.ascontiguousarray(left.bounds), np.ascontiguousarray(right.bounds.T)
        scan_splits(self.instructions.number, *sides, *bounds, _offset(tile), t, slack, found, counts)
        return [_candidates(tile, pairs, count) for pairs, count in zip(found, counts.tolist(), strict=True)]


def _passes_trial(screen: X86Screen) -> bool:
    """Whether a small tile's product is the plain back end's. The levels are whole numbers, so both are exact."""
    z = np.random.default_rng(0).standard_normal((72, 1100))
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    vectors, _ = screen.encode(z, abs(z).max(axis=1))
    tuned, plain = (
        each.multiply([(each.pack(vectors, True), each.pack(vectors, False))]) for each in (screen, _Emulated())
    )
    return np.array_equal(tuned[:, : len(z), : len(z)], plain)


@cache
def working_screens() -> tuple[X86Screen, ...]:
    """Those that this processor runs rightly."""
    return tuple(filter(_passes_trial, map(X86Screen, compiled_sets())))
