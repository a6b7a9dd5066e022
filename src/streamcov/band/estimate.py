"""What a task needs in order to write its share of the estimate."""

from dataclasses import dataclass
from pathlib import Path

from streamcov.band.geometry import Floats
from streamcov.band.tapers import Taper
from streamcov.pairwise import Correlations
from streamcov.runtime.grid import Index, positions_of
from streamcov.runtime.panels import Panels
from streamcov.runtime.standardised import Standardised


@dataclass(frozen=True, slots=True)
class Covariances:
    data: Standardised  # without gaps, its products are the covariances
    correlations: Correlations
    lengths: Panels  # of the centred variables
    tau: float
    taper: Taper
    folder: Path

    @property
    def has_gaps(self) -> bool:
        return self.correlations.min_overlap is not None

    def pairwise(self, left: Index, right: Index) -> Floats:
        """Each covariance on its pair's own rows, and 0 for a pair with too few."""
        overlap = self.correlations.overlap(left, right)
        itself = positions_of(left)[:, None] == positions_of(right)
        valued = (overlap.rows >= (self.correlations.min_overlap or 0)) | itself
        return overlap.xy / overlap.rows.clip(1) * valued * self.lengths.read(left) * self.lengths.read(right).T
