"""What a task needs in order to write its share of the estimate."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamcov.estimators.band.geometry import Floats
from streamcov.estimators.band.tapers import Taper
from streamcov.pairs.tile import Tile
from streamcov.prepared.correlations import Correlations
from streamcov.prepared.standardised import Standardised
from streamcov.runtime.grid import Index, positions_of
from streamcov.runtime.panels import Panels


@dataclass(frozen=True, slots=True)
class Covariances:
    data: Standardised  # without gaps, its products are the covariances
    correlations: Correlations
    lengths: Panels  # of the centred variables
    tau: float
    taper: Taper
    folder: Path

    @property
    def has_missing(self) -> bool:
        return self.correlations.min_overlap is not None

    @property
    def reach(self) -> float:
        return self.taper.reach(self.tau)

    def pairwise(self, left: Index, right: Index, wanted: Any = True) -> Floats:
        """(2, left, right): each covariance and each `wanted` r on its pair's own rows; 0 for a pair with too few."""
        overlap = self.correlations.overlap(tile := Tile(left, right))
        itself = positions_of(left)[:, None] == positions_of(right)
        valued = (overlap.rows >= (self.correlations.min_overlap or 0)) | itself
        s = overlap.xy / overlap.rows.clip(1) * valued * self.lengths.read(left) * self.lengths.read(right).T
        r = self.correlations.tile(tile, 1 - np.asarray(wanted), overlap)[0]
        return np.stack([s, np.where(itself, s > 0, np.nan_to_num(r).clip(-1, 1))])
