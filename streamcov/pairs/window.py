"""The pairs within a range of index lags, and the contigs that limit them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from streamcov.kernels.moments import Floats
from streamcov.pairs.tile import Tile
from streamcov.runtime.grid import length, positions_of, spans


@dataclass(frozen=True, slots=True)
class Window:
    """The pairs (i, i + k) among p variables, for each i of the `panel` and each k of the `lags`."""

    panel: slice
    lags: slice
    p: int

    @property
    def partners(self) -> slice:
        return slice(self.panel.start + self.lags.start, min(self.panel.stop + self.lags.stop - 1, self.p))

    def tiles(self, height: int, width: int) -> Iterator[Tile[slice]]:
        """Tiles that cover each pair once. Their corners stick out of the window, which `holds` tells."""
        for strip in spans(self.panel.start, self.panel.stop, height):
            partners = replace(self, panel=strip).partners
            if not self.lags.start and length(partners) > width:
                yield Tile.within(strip)
                partners = slice(strip.stop, partners.stop)
            for some in spans(partners.start, partners.stop, width):
                yield Tile(strip, some, some == strip)

    def holds(self, tile: Tile[slice]) -> NDArray[np.bool_]:
        """For one of its tiles, an array (left, right)."""
        apart = positions_of(tile.right) - positions_of(tile.left)[:, None]
        return (apart >= self.lags.start) & (apart < self.lags.stop)

    def collect(
        self, compute: Callable[[Tile[slice]], Floats], height: int, width: int, layers: tuple[int, ...] = ()
    ) -> Floats:
        """From an array (*layers, left, right) for each tile, one of (*layers, panel, lags), with 0 past the end."""
        strips = np.zeros((*layers, -(-length(self.panel) // height), height, length(self.lags) + height))
        for tile in self.tiles(height, width):
            strip = strips[..., (tile.left.start - self.panel.start) // height, :, :]
            first = tile.right.start - tile.left.start - self.lags.start
            strip[..., : length(tile.left), first : first + length(tile.right)] = compute(tile)
        return self.by_lag(strips)

    def by_lag(self, strips: Floats) -> Floats:
        """From (..., strips, variables, partners) to (..., panel, lags): row i of a strip starts i further on."""
        *outer, down, along = strips.strides
        sheared = as_strided(strips, (*strips.shape[:-1], length(self.lags)), (*outer, down + along, along))
        return sheared.reshape(*strips.shape[:-3], -1, length(self.lags))[..., : length(self.panel), :]


def both_triangles(sums: Floats) -> Floats:
    """From sums by lag over the pairs i ≤ j, those over the ordered pairs."""
    return np.concatenate([sums[:1], 2 * sums[1:]])


@dataclass(frozen=True, slots=True)
class Contigs:
    """Runs of consecutive variables. Only pairs on one contig have a lag; all others are infinitely far apart."""

    edges: tuple[int, ...]  # from 0 to p

    @property
    def sizes(self) -> NDArray[np.intp]:
        return np.diff(self.edges)

    @property
    def n_lags(self) -> int:
        return int(self.sizes.max())

    def _ends(self, positions: NDArray[np.integer] | int) -> NDArray[np.intp]:
        return np.take(self.edges, np.searchsorted(self.edges, positions, "right"))

    def divide(self, window: Window) -> bool:
        """Whether the window's variables lie on more than one contig."""
        return bool(self._ends(window.panel.start) < window.partners.stop)

    def have_lag(self, window: Window) -> NDArray[np.bool_]:
        """An array (panel, lags): whether the partner lies on the same contig."""
        positions = positions_of(window.panel)
        return positions_of(window.lags) < (self._ends(positions) - positions)[:, None]

    def n_pairs(self, lags: int) -> int:
        """The pairs i ≤ j at lags below `lags`."""
        kept = np.minimum(self.sizes, lags)
        return int(np.sum(kept * self.sizes - kept * (kept - 1) // 2))

    def pair_sums(self, values: Floats) -> Floats:
        """For each lag, the sum of ``values[i] * values[j]`` over the ordered pairs."""
        sums = np.zeros(self.n_lags)
        for start, stop in pairwise(self.edges):
            size = scipy.fft.next_fast_len(2 * (stop - start), real=True)
            power = abs(scipy.fft.rfft(values[start:stop], size)) ** 2
            sums[: stop - start] += scipy.fft.irfft(power, size)[: stop - start]
        return both_triangles(sums)
