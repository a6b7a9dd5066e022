"""The values that the estimate stores, for a window of index lags or for near tiles.

They come in *layers*. The first is the covariances. With missing values, those are computed on each pair's shared rows,
and a second layer has the correlations.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streamcov.backends.products.base import ProductBackend
from streamcov.estimators.band.tapers import Taper
from streamcov.kernels.moments import Floats
from streamcov.pairs.near import STRIP, Batch
from streamcov.pairs.tile import Tile
from streamcov.pairs.window import Window
from streamcov.prepared.correlations import Correlations
from streamcov.prepared.standardised import Standardised
from streamcov.runtime.grid import Index, compact, positions_of
from streamcov.runtime.panels import Panels


@dataclass(frozen=True, slots=True)
class EntryValues:
    """What a task needs in order to write its share of the estimate. It applies the taper itself."""

    data: Standardised  # without missing values, its products are the covariances
    correlations: Correlations
    lengths: Panels  # of the centred variables
    backend: ProductBackend
    tau: float
    taper: Taper
    folder: Path

    @property
    def is_pairwise(self) -> bool:
        return self.correlations.min_overlap is not None

    def in_window(self, window: Window) -> Floats:
        """An array (layers, panel, lags)."""
        if self.is_pairwise:
            return window.collect(lambda tile: self._pairwise(tile, window.holds(tile)), STRIP, 4 * STRIP, (2,))
        return self.backend.by_lag(self.data, window, slice(0, self.data.n))[None]

    def in_batches(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Floats]]:
        """Each batch with an array (layers, tiles, STRIP, STRIP)."""
        if self.is_pairwise:
            return ((batch, batch.collect(partial(self._pairwise_within, batch), (2,))) for batch in batches)
        return ((batch, products[None]) for batch, products in self.backend.near_tiles(self.data, batches))

    def _pairwise_within(self, batch: Batch, places: Tile[slice]) -> Floats:
        left, right = batch.variables.map(positions_of)
        return self._pairwise(Tile(left[places.left], right[places.right]).map(compact))

    def _pairwise(self, tile: Tile[Index], wanted: Any = True) -> Floats:
        """(2, left, right): each covariance and each `wanted` r on its pair's own rows; 0 for a pair with too few."""
        overlap, (left, right) = self.correlations.overlap(tile), tile
        itself = positions_of(left)[:, None] == positions_of(right)
        valued = (overlap.rows >= (self.correlations.min_overlap or 0)) | itself
        s = overlap.xy / overlap.rows.clip(1) * valued * self.lengths.read(left) * self.lengths.read(right).T
        r = self.correlations.tile(tile, 1 - np.asarray(wanted), overlap)[0]
        return np.stack([s, np.where(itself, s > 0, np.nan_to_num(r).clip(-1, 1))])
