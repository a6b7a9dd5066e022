"""The costs and block sizes of the three routes to the per-lag sums. Integers only.

Costs are in float64 multiply-adds of a matrix product.
"""

import math
from dataclasses import dataclass

from streamcov.estimators.band.geometry import Geometry
from streamcov.kernels.float_products import GROUP
from streamcov.kernels.spectrum import LANES
from streamcov.prepared.standardised import ROW_BLOCK
from streamcov.runtime.plan import Plan

STRIP = 5 * GROUP  # variables on the side of a tile by distance, or of one with gaps
TILE_ROWS = 512  # with more, a panel would leave the cache between being read and being multiplied
PAIR_COST = 25  # reading a covariance back and squaring it
FFT_COST = 6  # for each frequency and each halving
FOLD_COST = 8  # for each value and each lane of a remainder
GRAM_COST = 1.4  # with the products of neighbouring Gram matrices
TRIFLE = 2e9  # not worth saving
TASK_COST = 2e10  # about half a second


@dataclass(frozen=True, slots=True, kw_only=True)
class BandPlan:
    n: int
    geometry: Geometry
    threads: int
    task_bytes: int
    block_width: int = 256  # of the certificate's finest blocks

    @classmethod
    def of(cls, plan: Plan, geometry: Geometry) -> "BandPlan":
        return cls(n=plan.n, geometry=geometry, threads=plan.threads, task_bytes=plan.task_bytes)

    @property
    def p(self) -> int:
        return self.geometry.edges[-1]

    @property
    def first_lags(self) -> int:
        """Nearer than this, the blocks' bounds are too loose to prove anything."""
        return min(self.geometry.n_lags, 3 * self.block_width // 2)

    @property
    def panel_width(self) -> int:
        """A tile is this many variables by twice as many lags, or four times with more than a block of rows."""
        rows = min(self.n, ROW_BLOCK)
        fits = (width for width in (8 * STRIP, 4 * STRIP) if 64 * width * (rows + width) <= self.task_bytes)
        return next(fits, 2 * STRIP)

    @property
    def gram_rows(self) -> int:
        """The side of the part of each Gram matrix that one task holds."""
        return GROUP * (11 if self.task_bytes >= 100_000_000 else 5)

    @property
    def fft_rows(self) -> int:
        """How many observations of all variables a task holds, twice over; 0 if none fits."""
        return max(0, min((self.task_bytes // (8 * self.p) - 12) // 2, 16))

    @property
    def fft_shape(self) -> tuple[int, int]:
        """The number of remainders that a transform starts from, and their length."""
        shapes = ((-(-self.p // (LANES * 4**k)), 4**k) for k in range(1, 16))
        return min(shapes, key=self._transform_cost)

    def _transform_cost(self, shape: tuple[int, int]) -> float:
        remainders, points = shape
        return remainders * LANES * (FOLD_COST * self.p + FFT_COST * points * math.log2(points))

    def tile_cost(self, lags: int) -> float:
        """Tiles run across contigs, and count those pairs apart."""
        return Geometry((0, self.p)).entries(lags + GROUP) * (self.n + PAIR_COST)

    @property
    def fft_cost(self) -> float:
        if not self.fft_rows or len(self.geometry.contigs) > 1:
            return math.inf
        return self.n * (self.n + 1) / 2 * self._transform_cost(self.fft_shape)

    @staticmethod
    def is_worth_every_lag(cost: float, certificate: float) -> bool:
        """Every lag is worth a little more: it gives the whole curve, and a proof may fail."""
        return cost <= 1.5 * certificate + TRIFLE

    @property
    def every_lag_cost(self) -> float:
        return min(self.tile_cost(self.p), self.fft_cost)

    def certificate_cost(self, all_tau: bool, tau: float | None) -> float:
        lags = self.geometry.n_lags if all_tau else max(self.first_lags, int(tau or 0))
        return self.tile_cost(lags) + GRAM_COST * self.n**2 * self.p / 2

    def route(self, all_tau: bool, tau: float | None) -> str:
        """ "tiles" or "fft" for every lag, or "certificate"."""
        if self.is_worth_every_lag(self.every_lag_cost, self.certificate_cost(all_tau, tau)):
            return "fft" if self.fft_cost < self.tile_cost(self.p) else "tiles"
        return "certificate"
