"""Which pairs of variables have a lag: those on one contig. All others are infinitely far apart."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.fft
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def both_triangles(sums: Floats) -> Floats:
    return np.concatenate([sums[:1], 2 * sums[1:]])


@dataclass(frozen=True, slots=True)
class Geometry:
    edges: tuple[int, ...]  # of the contigs, from 0 to p

    @property
    def contigs(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.edges)]

    @property
    def sizes(self) -> NDArray[np.intp]:
        return np.diff(self.edges)

    @property
    def n_lags(self) -> int:
        return int(self.sizes.max())

    def room(self, panel: slice) -> NDArray[np.intp]:
        """For each variable of the panel, the first lag at which it has no partner."""
        positions = np.arange(panel.start, panel.stop)
        return np.take(self.edges, np.searchsorted(self.edges, positions, "right")) - positions

    def entries(self, lags: int) -> int:
        """The pairs i ≤ j at lags below `lags`."""
        kept = np.minimum(self.sizes, lags)
        return int(np.sum(kept * self.sizes - kept * (kept - 1) // 2))

    def pair_sums(self, values: Floats) -> Floats:
        """For each lag, the sum of ``values[i] * values[j]`` over the ordered pairs."""
        sums = np.zeros(self.n_lags)
        for contig in self.contigs:
            part = values[contig]
            size = scipy.fft.next_fast_len(2 * len(part), real=True)
            sums[: len(part)] += scipy.fft.irfft(abs(scipy.fft.rfft(part, size)) ** 2, size)[: len(part)]
        return both_triangles(sums)
