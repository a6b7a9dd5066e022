"""The survey of index lags, within contigs."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamcov.band.certificate import Masses, mass_bounds
from streamcov.band.estimate import Covariances
from streamcov.band.geometry import Floats, both_triangles
from streamcov.band.plan import STRIP, BandPlan
from streamcov.band.spectrum import squares_by_fft
from streamcov.band.sure import Lags, LagSums
from streamcov.band.tiles import band_tile, by_lag, squares_by_tiles
from streamcov.options import Options
from streamcov.results.estimate import CHUNK_ENTRIES, create_diagonals
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import length, spans
from streamcov.runtime.standardised import Standardised
from streamcov.runtime.variables import USED, Variables

WIDENING = 4


def _pairwise_tile(covariances: Covariances, panel: slice, lags: slice) -> Floats:
    """As `band_tile`, with each covariance on its pair's own rows."""
    tiles = []
    for strip in spans(panel.start, panel.stop, STRIP):
        tile = np.zeros((STRIP, length(lags) + STRIP))
        reach = slice(strip.start + lags.start, min(strip.stop + lags.stop - 1, covariances.data.p))
        for part in spans(reach.start, reach.stop, 4 * STRIP):
            tile[: length(strip), part.start - reach.start : part.stop - reach.start] = covariances.pairwise(
                strip, part
            )
        tiles.append(tile)
    return by_lag(np.stack(tiles), length(lags))


def _write_chunk(covariances: Covariances, estimate: Any, plan: BandPlan, own: slice, lags: slice) -> None:
    offsets, room = np.arange(lags.start, lags.stop), plan.geometry.room(own)
    if room.max() <= lags.start:
        return
    tile_at: Callable[[slice, slice], Floats] = (
        partial(_pairwise_tile, covariances) if covariances.has_gaps else partial(band_tile, covariances.data)
    )
    chunk = np.full((length(own), length(lags)), np.nan)
    for panel in spans(own.start, min(own.stop, plan.p - lags.start), plan.panel_width):
        chunk[panel.start - own.start : panel.stop - own.start] = tile_at(panel, lags).reshape(-1, length(lags))[
            : length(panel)
        ]
    chunk *= covariances.taper.weights(offsets, covariances.tau)
    if room.min() < lags.stop:
        chunk[offsets >= room[:, None]] = np.nan
    estimate[own, lags] = chunk


class IndexSurvey:
    step: float = 1

    def __init__(
        self,
        variables: Variables,
        data: Standardised,
        deviations: Floats,
        options: Options,
        plan: BandPlan,
        executor: Executor,
        find_masses: Callable[[Standardised], Masses],
    ) -> None:
        geometry, steps = plan.geometry, cast(Floats, np.arange(plan.geometry.n_lags + 1))
        self._plan, self._executor, self._used = plan, executor, variables.used
        self._data, self._variances = data, deviations**2
        self.lags, self.first_lags = Lags(steps, steps[:-1], steps[1:]), plan.first_lags
        self.route = plan.route(options.all_tau, options.tau)
        # Exact zeros at the lags that no two used variables have, or rounding would pick among ties.
        self._pairs = geometry.pair_sums(1.0 * (variables.status == USED)).round().astype(np.int64)
        self._occurs = self._pairs > 0
        self._products = geometry.pair_sums(self._variances).clip(0) * self._occurs
        self.masses = find_masses(self._data) if self.route == "certificate" else None
        self._bounds = mass_bounds(self.masses, plan) if self.masses else None
        self._upper = np.zeros((2, 0))

    def sums_to(self, lags: int) -> LagSums:
        plan, (at_most, total) = self._plan, self._bounds or (None, 0.0)
        lags = lags if self._bounds else plan.p  # without bounds, the total needs the pairs across contigs too
        if plan.tile_cost(lags) > plan.fft_cost or self.route == "fft":
            squares = squares_by_fft(self._data, plan, self._executor).clip(0)
            self.route, self._upper = "fft", np.tile(squares, (2, 1))
        else:
            more = squares_by_tiles(self._data, slice(self._upper.shape[1], lags), plan, self._executor)
            self.route, self._upper = "tiles" if lags >= len(self.lags) else self.route, np.hstack([self._upper, more])
        if self._upper.shape[1] == plan.p:
            total = float(both_triangles(self._upper[1]).sum())
        squares = both_triangles(self._upper[0, : len(self.lags)])
        squares *= self._occurs[: len(squares)]
        return LagSums(self.lags, squares, self._products, total, self._variances.sum() ** 2, at_most)

    def wider(self, known: int, needed: int) -> int:
        return min(max(needed, known + self._plan.block_width), WIDENING * known)

    def pairs(self) -> NDArray[np.int64]:
        return self._pairs

    def span(self) -> float:
        return min(int(self._used[-1] - self._used[0] + 1), len(self.lags))

    def entries(self, tau: float) -> int:
        return self._plan.geometry.entries(int(tau))

    def write_estimate(self, covariances: Covariances) -> None:
        plan, lags = self._plan, self.lags.below(covariances.tau)
        width, panels = min(lags, 2 * plan.panel_width), -(-plan.p // plan.panel_width)
        share = max(1, min(CHUNK_ENTRIES // (width * plan.panel_width), panels // (8 * plan.threads)))
        height = min(plan.p, share * plan.panel_width)
        estimate = create_diagonals(covariances.folder, (plan.p, lags), (height, width))
        chunks = itertools.product(spans(0, plan.p, height), spans(0, lags, width))
        self._executor.run(
            "Estimate", [Task(partial(_write_chunk, covariances, estimate, plan, *chunk)) for chunk in chunks]
        )
