"""Rules out, by 8-bit products, the pairs that are far from significant in a view. Under a cycle that is most."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.backends.screen.base import Bounds, ScreenBackend, upper_bounds
from streamcov.prepared.standardised import dense_tile
from streamcov.runtime.grid import Index, length, spans
from streamcov.runtime.panels import Panels

WORTH_A_TILE = 1 / 40  # the share of its pairs from which its 8-bit product is faster than those pairs' own
SLACK = 1e-4  # covers float32's rounding of the vectors and of the sums


@dataclass(frozen=True, slots=True)
class Prefilter:
    backend: ScreenBackend
    n: int
    vectors: Panels  # by position
    bounds: Panels

    def _side(self, positions: Index) -> tuple[NDArray[Any], Bounds]:
        return self.vectors.read(positions).reshape(-1, *self.backend.shape(self.n)), self.bounds.read(
            positions
        ).T.copy()

    def hopeful(self, i: NDArray[np.integer], j: NDArray[np.integer], least: float) -> NDArray[np.intp]:
        """The places of the pairs whose |r| may reach `least`."""
        if not (dense := dense_tile(i, j, WORTH_A_TILE)):
            return np.arange(len(i))
        ((rows, own), (columns, other)), multiplier = dense[0].map(self._side), self.backend.here()
        packed, passed = multiplier.pack(rows, as_left=False), np.empty(dense[0].shape, bool)
        for strip in spans(0, len(columns), self.backend.tile_width):
            (sums,) = multiplier.multiply([(multiplier.pack(columns[strip], as_left=True), packed)])
            passed[:, strip] = upper_bounds(sums[: len(rows), : length(strip)], other[:, strip], own) >= least - SLACK
        return np.flatnonzero(passed.take(dense[1]))
