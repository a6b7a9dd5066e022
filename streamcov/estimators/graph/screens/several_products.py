"""8-bit screens for sizes that one product cannot bound: r among many gaps, and the adaptive score.

A variable then has codes for its filled unit vector, for that vector's squares, and for its mask. A task makes them for
itself, since they would treble what is staged.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.score import ADAPTIVE
from streamcov.estimators.graph.screens.one_product import NoScreen, Tiles, tile_of
from streamcov.kernels.byte_products import CAPACITY, DENSE, TILE, multiply
from streamcov.kernels.emitter import aligned
from streamcov.kernels.instruction_sets import Dialect
from streamcov.kernels.processor import working_dialects
from streamcov.kernels.quantise import ERROR, STEP, pack_rows, pack_strip, quantise
from streamcov.kernels.score_bounds import fill_parts, sift_adaptive, sift_overlaps
from streamcov.prepared.standardised import CACHED_VALUES
from streamcov.runtime.grid import compact, length, spans

VALUES, SQUARES, MASK = range(3)
# The left and the right code of each product, in the order that the kernels take them.
OVERLAP_PRODUCTS = ((VALUES, VALUES), (MASK, MASK), (VALUES, MASK), (SQUARES, MASK), (MASK, VALUES), (MASK, SQUARES))
ADAPTIVE_PRODUCTS = ((VALUES, VALUES), (SQUARES, SQUARES))

Side = tuple[list[NDArray[np.int32]], NDArray[np.float32]]  # a tile's packed codes, and its marks


@dataclass(frozen=True, slots=True)
class CompoundScreen:
    nodes: Nodes
    dialect: Dialect
    width: int  # how many variables' codes a task holds

    @property
    def name(self) -> str:
        return self.dialect.name

    @property
    def _adaptive(self) -> bool:
        return self.nodes.score.name == ADAPTIVE

    def _side(self, own: slice, as_strip: bool) -> Side:
        """The marks are as `kernels.compound` describes them."""
        codes, marks, positions, dialect = [], [], self.nodes.positions(own), self.dialect
        for group in spans(0, length(own), max(1, CACHED_VALUES // self.nodes.data.n)):
            z = self.nodes.data.read(compact(positions[group]), fill=np.nan)
            cuts, lengths = fill_parts(z, filled := np.empty((3, *z.shape)))
            peaks = np.maximum(filled[VALUES].max(axis=1), -filled[VALUES].min(axis=1))
            parts = [quantise(filled[VALUES], peaks, dialect), quantise(filled[SQUARES], cuts, dialect)]
            marks.append([*(m[k] for _, m in parts for k in (STEP, ERROR)), lengths])
            if not self._adaptive:  # exact, in steps of 1
                parts.append(quantise(filled[MASK], np.full(len(z), float(dialect.largest)), dialect))
            codes.append([code for code, _ in parts])
        whole = map(np.concatenate, zip(*codes, strict=True))
        packed = [pack_strip(code, dialect) if as_strip else pack_rows(code) for code in whole]
        return packed, np.concatenate(marks, axis=1, dtype=np.float32)

    def _survivors(
        self, left: Side, right: Side, offset: int, t: float, sums: NDArray[np.float32]
    ) -> NDArray[np.int32]:
        for (own, other), out in zip(ADAPTIVE_PRODUCTS if self._adaptive else OVERLAP_PRODUCTS, sums, strict=False):
            multiply(self.dialect.number, left[0][own], right[0][other], 0, right[1].shape[1], out, True)
        passed = np.zeros((TILE, TILE), bool)
        if self._adaptive:
            sift_adaptive(sums, left[1], right[1], offset, t, self.nodes.data.n, passed)
        else:
            sift_overlaps(sums, left[1], right[1], offset, t, self.nodes.score.correlations.min_overlap or 0, passed)
        return np.flatnonzero(passed).astype(np.int32)

    def tiles(self, left: slice, right: slice, t: float) -> Tiles:
        if self.dialect not in working_dialects():  # a worker with another processor
            yield from NoScreen().tiles(left, right, t)
            return
        sums = aligned((len(OVERLAP_PRODUCTS), TILE, TILE), np.float32)
        for part in spans(left.start, left.stop, self.width):
            strips = [(strip, self._side(strip, True)) for strip in spans(part.start, part.stop, TILE)]
            for tile in spans(max(right.start, part.start), right.stop, TILE):
                rows = self._side(tile, False)
                for strip, columns in (each for each in strips if each[0].start <= tile.start):
                    found = self._survivors(columns, rows, tile.start - strip.start, t, sums)
                    yield from tile_of(strip, tile, found, len(found) if len(found) <= CAPACITY else DENSE)
