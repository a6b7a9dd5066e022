"""The sums by index lag, by whichever route is cheapest."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.band.by_index.certificate import BlockNorms, block_norms, upper_bounds
from streamcov.estimators.band.by_index.diagonals import write_diagonals
from streamcov.estimators.band.by_index.fft_sums import squares_by_fft
from streamcov.estimators.band.by_index.tile_sums import squares_by_tiles
from streamcov.estimators.band.entries import EntryValues
from streamcov.estimators.band.scaled import ScaledData
from streamcov.estimators.band.sure import Lags, LagSums
from streamcov.kernels.moments import Floats
from streamcov.options import Options
from streamcov.pairs.window import both_triangles
from streamcov.prepared.variables import USED
from streamcov.runtime.execute import Executor

WIDENING = 4  # of the exact lags, from one try at a proof to the next


class IndexLags:
    """A LagSource."""

    step: float = 1

    def __init__(self, scaled: ScaledData, earlier: BlockNorms | None, options: Options, executor: Executor) -> None:
        plan, steps = scaled.plan, cast(Floats, np.arange(scaled.plan.contigs.n_lags + 1))
        self._scaled, self._plan, self._executor = scaled, plan, executor
        self.lags, self.first_lags = Lags(steps, steps[:-1], steps[1:]), plan.first_lags
        self.route = plan.route(options.all_tau, options.tau)
        # Exact zeros at the lags that no two used variables have, or rounding would pick among ties.
        self._pairs = plan.contigs.pair_sums(1.0 * (scaled.variables.status == USED)).round().astype(np.int64)
        self._occurs = self._pairs > 0
        self._products = plan.contigs.pair_sums(scaled.variances).clip(0) * self._occurs
        self.norms = block_norms(scaled, earlier, executor) if self.route == "certificate" else None
        self._bounds = upper_bounds(self.norms, plan) if self.norms else None
        self._upper = np.zeros((2, 0))  # A over the pairs i ≤ j on one contig, and on any

    def sums_to(self, lags: int) -> LagSums:
        plan, data, (at_most, total) = self._plan, self._scaled.data, self._bounds or (None, 0.0)
        lags = lags if self._bounds else plan.p  # without bounds, the total needs the pairs across contigs too
        if plan.tile_cost(lags) > plan.fft_cost or self.route == "fft":
            squares = squares_by_fft(data, plan, self._executor).clip(0)
            self.route, self._upper = "fft", np.tile(squares, (2, 1))
        else:
            more = squares_by_tiles(data, slice(self._upper.shape[1], lags), plan, self._executor)
            self.route, self._upper = "tiles" if lags >= len(self.lags) else self.route, np.hstack([self._upper, more])
        if self._upper.shape[1] == plan.p:
            total = float(both_triangles(self._upper[1]).sum())
        squares = both_triangles(self._upper[0, : len(self.lags)])
        squares *= self._occurs[: len(squares)]
        return LagSums(self.lags, squares, self._products, total, self._scaled.variances.sum() ** 2, at_most)

    def wider(self, known: int, needed: int) -> int:
        return min(max(needed, known + self._plan.block_width), WIDENING * known)

    def pairs(self) -> NDArray[np.int64]:
        return self._pairs

    def span(self) -> float:
        return min(int(np.ptp(self._scaled.variables.used)) + 1, len(self.lags))

    def n_entries(self, tau: float) -> int:
        return self._plan.contigs.n_pairs(int(tau))

    def write_estimate(self, entries: EntryValues) -> None:
        write_diagonals(entries, self.lags.below(entries.tau), self._plan, self._executor)
