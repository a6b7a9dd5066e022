"""The survey of index lags, within contigs."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.band.certificate import Masses, mass_bounds
from streamcov.estimators.band.estimate import Covariances
from streamcov.estimators.band.geometry import Floats, both_triangles
from streamcov.estimators.band.plan import STRIP, BandPlan
from streamcov.estimators.band.spectrum import squares_by_fft
from streamcov.estimators.band.sure import Lags, LagSums
from streamcov.estimators.band.tiles import band_tile, by_lag, squares_by_tiles
from streamcov.options import Options
from streamcov.prepared.standardised import Standardised
from streamcov.prepared.variables import USED, Variables
from streamcov.results.estimate import CHUNK_ENTRIES, create_diagonals
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import length, positions_of, spans

WIDENING = 4


def _pairwise_tiles(covariances: Covariances, panel: slice, lags: slice) -> list[Floats]:
    """As `band_tile`, with the covariances and then the correlations on each pair's own rows."""
    strips = spans(panel.start, panel.stop, STRIP)
    tiles = np.zeros((2, len(strips), STRIP, length(lags) + STRIP))
    for k, strip in enumerate(strips):
        reach = slice(strip.start + lags.start, min(strip.stop + lags.stop - 1, covariances.data.p))
        for part in spans(reach.start, reach.stop, 4 * STRIP):
            apart = positions_of(part) - positions_of(strip)[:, None]
            found = covariances.pairwise(strip, part, (apart >= lags.start) & (apart < lags.stop))
            tiles[:, k, : length(strip), part.start - reach.start : part.stop - reach.start] = found
    return [by_lag(layer, length(lags)) for layer in tiles]


def _write_chunk(covariances: Covariances, arrays: list[Any], plan: BandPlan, own: slice, lags: slice) -> None:
    offsets, room = np.arange(lags.start, lags.stop), plan.geometry.room(own)
    if room.max() <= lags.start:
        return
    chunks = np.full((len(arrays), length(own), length(lags)), np.nan)
    for panel in spans(own.start, min(own.stop, plan.p - lags.start), plan.panel_width):
        tiles = (
            _pairwise_tiles(covariances, panel, lags)
            if covariances.has_missing
            else [band_tile(covariances.data, panel, lags)]
        )
        for chunk, tile in zip(chunks, tiles, strict=True):
            chunk[panel.start - own.start : panel.stop - own.start] = tile.reshape(-1, length(lags))[: length(panel)]
    chunks *= covariances.taper.weights(offsets, covariances.tau)
    if room.min() < lags.stop:
        chunks[:, offsets >= room[:, None]] = np.nan
    for array, chunk in zip(arrays, chunks, strict=True):
        array[own, lags] = chunk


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
        arrays = create_diagonals(covariances.folder, (plan.p, lags), (height, width), covariances.has_missing)
        chunks = itertools.product(spans(0, plan.p, height), spans(0, lags, width))
        self._executor.run(
            "Estimate", [Task(partial(_write_chunk, covariances, arrays, plan, *chunk)) for chunk in chunks]
        )
