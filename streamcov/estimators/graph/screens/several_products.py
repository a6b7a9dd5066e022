"""Screens for sizes that one product cannot bound: r among many missing values, and the adaptive score.

A variable is then encoded three times: its filled unit vector, that vector's squares, and its mask. A task does so
for itself, since that would treble what is staged.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from streamcov.backends.screen.base import ERROR, STEP, Bounds, Candidates, ScreenBackend, candidates_in
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.score import ADAPTIVE
from streamcov.estimators.graph.screens.base import Screen
from streamcov.kernels.score_bounds import fill_factors, sift_adaptive, sift_overlaps
from streamcov.pairs.tile import Tile
from streamcov.prepared.standardised import CACHED_VALUES
from streamcov.runtime.grid import compact, spans

VALUES, SQUARES, MASK, FACTORS = range(4)
# The left and the right factor of each product, in the order that the kernels take them.
OVERLAP_PRODUCTS = ((VALUES, VALUES), (MASK, MASK), (VALUES, MASK), (SQUARES, MASK), (MASK, VALUES), (MASK, SQUARES))
ADAPTIVE_PRODUCTS = ((VALUES, VALUES), (SQUARES, SQUARES))


@dataclass(frozen=True, slots=True)
class SeveralProductsScreen:
    nodes: Nodes
    backend: ScreenBackend
    held_tiles: int  # the left sides that a task keeps

    @property
    def name(self) -> str:
        return self.backend.name

    @property
    def _adaptive(self) -> bool:
        return self.nodes.score.name == ADAPTIVE

    def _side(self, as_left: bool, start: int, stop: int) -> tuple[list[Any], Bounds]:
        """The packed factors, and their bounds as `kernels.score_bounds` describes them."""
        encoded, bounds, positions, backend = [], [], self.nodes.positions(slice(start, stop)), self.backend
        for group in spans(0, len(positions), max(1, CACHED_VALUES // self.nodes.data.n)):
            z = self.nodes.data.read(compact(positions[group]), fill=np.nan)
            cuts, lengths = fill_factors(z, filled := np.empty((FACTORS, *z.shape)))
            peaks = np.maximum(filled[VALUES].max(axis=1), -filled[VALUES].min(axis=1))
            factors = [backend.encode(filled[VALUES], peaks), backend.encode(filled[SQUARES], cuts)]
            bounds.append([*(own[k] for _, own in factors for k in (STEP, ERROR)), lengths])
            if not self._adaptive:  # exact, in steps of 1
                factors.append(backend.encode(filled[MASK], np.full(len(z), float(backend.top_level))))
            encoded.append([vectors for vectors, _ in factors])
        packed = [backend.here().pack(np.concatenate(groups), as_left) for groups in zip(*encoded, strict=True)]
        return packed, np.concatenate(bounds, axis=1, dtype=np.float32)

    def candidates(self, tile: Tile[slice], t: float) -> Iterator[Candidates]:
        width, products = self.backend.tile_width, ADAPTIVE_PRODUCTS if self._adaptive else OVERLAP_PRODUCTS
        lefts, rights = lru_cache(self.held_tiles)(partial(self._side, True)), lru_cache(1)(partial(self._side, False))
        sift = sift_adaptive if self._adaptive else sift_overlaps
        rows = self.nodes.data.n if self._adaptive else self.nodes.score.correlations.min_overlap or 0

        def turn(square: Tile[slice]) -> tuple[int, int]:
            """Each right side meets all the left ones that are held."""
            return (square.left.start - tile.left.start) // (self.held_tiles * width), square.right.start

        for square in sorted(tile.split(width), key=turn):
            (left, own), (right, other) = (
                lefts(square.left.start, square.left.stop),
                rights(square.right.start, square.right.stop),
            )
            sums = self.backend.here().multiply([(left[a], right[b]) for a, b in products])
            if (passed := sift(sums, own, other, t, rows)).any():
                yield candidates_in(square, passed)


@dataclass(frozen=True, slots=True)
class MixedScreen:
    """Another screen between the `ragged` pairs of the nodes' groups, which miss many values."""

    nodes: Nodes
    usual: Screen
    other: Screen
    ragged: frozenset[tuple[int, int]]

    @property
    def name(self) -> str:
        return self.usual.name

    def candidates(self, tile: Tile[slice], t: float) -> Iterator[Candidates]:
        is_ragged = tuple(tile.map(self.nodes.group_of)) in self.ragged
        return (self.other if is_ragged else self.usual).candidates(tile, t)
