"""Rules out, by 8-bit products, the pairs that are far from significant in a view. Under a cycle that is most."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.byte_products import TILE, empty_sums, multiply
from streamcov.kernels.instruction_sets import Dialect
from streamcov.kernels.processor import working_dialects
from streamcov.kernels.quantise import ERROR, STEP, pack_rows, pack_strip
from streamcov.prepared.standardised import dense_tile
from streamcov.runtime.grid import Index, length, spans
from streamcov.runtime.panels import Panels

WORTH_A_TILE = 1 / 40  # the share of its pairs from which its 8-bit product is faster than those pairs' own
SLACK = 1e-4  # covers float32's rounding of the vectors and of the sums


@dataclass(frozen=True, slots=True)
class ViewScreen:
    dialect: Dialect
    n: int
    codes: Panels  # by position
    marks: Panels

    def _side(self, positions: Index) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        return self.codes.read(positions).reshape(-1, *self.dialect.code_shape(self.n)), self.marks.read(positions).T

    def hopeful(self, i: NDArray[np.integer], j: NDArray[np.integer], least: float) -> NDArray[np.intp]:
        """The places of the pairs whose |r| may reach `least`."""
        if self.dialect not in working_dialects() or not (tile := dense_tile(i, j, WORTH_A_TILE)):
            return np.arange(len(i))
        (left, own), (right, other) = self._side(tile[0]), self._side(tile[1])
        packed, sums, passed = pack_rows(left), empty_sums(len(left)), np.empty((len(left), len(right)), bool)
        for strip in spans(0, len(right), TILE):
            multiply(self.dialect.number, pack_strip(right[strip], self.dialect), packed, 0, len(left), sums, True)
            most = abs(sums[: len(left), : length(strip)]) * other[STEP, strip] * own[STEP, :, None]
            passed[:, strip] = most + (1 + own[ERROR, :, None]) * (1 + other[ERROR, strip]) >= 1 + least - SLACK
        return np.flatnonzero(passed.take(tile[2]))
