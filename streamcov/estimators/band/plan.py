"""The band's block sizes, what they take of a task's memory, and the costs of the routes to the sums by lag.

Costs are in float64 multiply-adds of a matrix product. Nothing here depends on the back end, so neither does the route.
"""

import math
from dataclasses import dataclass

from streamcov.backends.products.available import product_backend
from streamcov.backends.products.base import ProductBackend
from streamcov.kernels.spectrum import LANES
from streamcov.pairs.near import STRIP
from streamcov.pairs.window import Contigs
from streamcov.prepared.standardised import ROW_BLOCK
from streamcov.runtime.plan import Plan

OVERHANG = 24  # lags that are computed in vain, because a tile's corners stick out of the window
PAIR_COST = 25  # reading a covariance back and squaring it
BINNING_COST = 120  # finding a pair's lag by distance, and adding it there
FFT_COST = 6  # for each frequency and each halving
REMAINDER_COST = 8  # for each value and each lane of a remainder that a transform starts from
GRAM_COST = 1.4  # with the products of neighbouring Gram matrices
TRIFLE = 2e9  # not worth saving
TASK_COST = 2e10  # about half a second

# Memory is counted in float64 values.
PANEL_COPIES = 8  # panels' worth of values, and squares of products, that a tile holds with its partners and copies
GRAM_PIECES = 170  # a task of the index certificate keeps at most 9 Gram matrices at each of up to 19 widths
FFT_VECTORS = 12  # of length p, beside the observations: a series, its remainders, their roots and the spectrum
MATRIX_COPIES = 4  # of the p × p matrix of tall data: as computed, by lag, its triangle, and the sum over the tasks

FEWEST_TALL_ROWS, ROWS_PER_VARIABLE = 4096, 8
MOST_BLOCKS = 2304  # by distance, since every two are compared


@dataclass(frozen=True, slots=True, kw_only=True)
class BandPlan:
    n: int
    contigs: Contigs
    threads: int
    task_values: int  # the float64 values that a task may hold
    backend: ProductBackend
    block_width: int = 256  # of the index certificate's finest blocks

    @classmethod
    def of(cls, plan: Plan, contigs: Contigs) -> "BandPlan":
        values = plan.task_bytes // 8
        return cls(n=plan.n, contigs=contigs, threads=plan.threads, task_values=values, backend=product_backend())

    @property
    def p(self) -> int:
        return self.contigs.edges[-1]

    @property
    def is_tall(self) -> bool:
        """And narrow enough for a task to hold the whole matrix."""
        fits = MATRIX_COPIES * self.p**2 <= self.task_values
        return fits and self.n >= max(FEWEST_TALL_ROWS, ROWS_PER_VARIABLE * self.p)

    @property
    def first_lags(self) -> int:
        """Nearer than this, the blocks' bounds are too loose to prove anything."""
        return min(self.contigs.n_lags, 3 * self.block_width // 2)

    @property
    def panel_width(self) -> int:
        """The variables of one window, or of one side of a batch of near tiles."""
        for width in (8 * STRIP, 4 * STRIP):
            if PANEL_COPIES * width * (min(self.n, ROW_BLOCK) + width) <= self.task_values:
                return width
        return 2 * STRIP

    @property
    def window_lags(self) -> int:
        """Rows beyond one block are read in turn, which leaves room for more lags."""
        return self.panel_width * (2 if self.n <= ROW_BLOCK else 4)

    @property
    def gram_rows(self) -> int:
        """The side of the piece of each Gram matrix that a task of the index certificate holds. More is no faster."""
        return 264 if self.task_values >= GRAM_PIECES * 264**2 else 120

    def distance_block_width(self, n_used: int, on_sphere: bool) -> int:
        """Comparing two blocks takes n² / 2 multiply-adds, which must stay under the cost of the near tiles."""
        affordable = math.isqrt((8000 if on_sphere else 3000) * n_used // self.n)
        return STRIP * math.ceil(n_used / STRIP / min(MOST_BLOCKS, max(64, affordable)))

    def distance_gram_rows(self, n_blocks: int) -> int:
        """By distance, all blocks' pieces are held at once, in half of the memory. There are at least six tasks."""
        return min(math.isqrt(self.task_values // (2 * n_blocks)), 256, -(-self.n // 3))

    @property
    def fft_rows(self) -> int:
        """How many observations of all variables a task holds on each of its two sides; 0 if none fits."""
        return max(0, min((self.task_values // self.p - FFT_VECTORS) // 2, 16))

    @property
    def fft_shape(self) -> tuple[int, int]:
        """The number of remainders that a transform starts from, and their length."""
        shapes = ((-(-self.p // (LANES * 4**k)), 4**k) for k in range(1, 16))
        return min(shapes, key=self._transform_cost)

    def waiting_spectra(self, size: int) -> int:
        """How many finished spectra may wait to be added up, for each thread: an eighth of its memory."""
        return max(1, self.task_values // (8 * size))

    def _transform_cost(self, shape: tuple[int, int]) -> float:
        remainders, points = shape
        return remainders * LANES * (REMAINDER_COST * self.p + FFT_COST * points * math.log2(points))

    def tile_cost(self, lags: int) -> float:
        """Tiles run across contigs, and count those pairs apart."""
        return Contigs((0, self.p)).n_pairs(lags + OVERHANG) * (self.n + PAIR_COST)

    @property
    def fft_cost(self) -> float:
        if not self.fft_rows or len(self.contigs.sizes) > 1:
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
        lags = self.contigs.n_lags if all_tau else max(self.first_lags, int(tau or 0))
        return self.tile_cost(lags) + GRAM_COST * self.n**2 * self.p / 2

    def route(self, all_tau: bool, tau: float | None) -> str:
        """By index: "tiles" or "fft" for every lag, or "certificate"."""
        if self.is_worth_every_lag(self.every_lag_cost, self.certificate_cost(all_tau, tau)):
            return "fft" if self.fft_cost < self.tile_cost(self.p) else "tiles"
        return "certificate"
