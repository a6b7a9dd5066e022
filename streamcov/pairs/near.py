"""The pairs that lie near each other by distance, as tiles between strips of variables.

The variables are taken in the order that `proximity` gives them, and a variable's *place* is its number in that
order. A *strip* is STRIP consecutive places. Blocks and panels are whole numbers of strips.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.distance import Floats, near_squares
from streamcov.pairs.tile import Tile
from streamcov.runtime.grid import Index, compact, length, spans
from streamcov.runtime.panels import Panels, Workspace

Numbers = NDArray[np.intp]
STRIP = 120


def by_strip(points: Floats, values: NDArray[Any], workspace: Workspace) -> Panels:
    """A table with a row for each strip: its points' three axes, and then their values."""
    table = np.pad(np.column_stack([points, values]), ((0, -len(points) % STRIP), (0, 0)), "edge")
    return workspace.matrix(table.reshape(-1, STRIP, 4).transpose(0, 2, 1).reshape(-1, 4 * STRIP))


@dataclass(frozen=True, slots=True)
class Batch:
    """Tiles between the strips of a panel and a few partner strips."""

    variables: Tile[Index]  # the positions in those two sets of strips
    strips: Numbers  # (tiles, 2): each tile's strips, counted within the two sets
    numbers: Numbers  # these two are as the kernels of `kernels.distance` take them
    sides: Floats
    on_sphere: bool
    limit: float  # the separation from which no pair is wanted

    def collect(self, compute: Callable[[Tile[slice]], Floats], layers: tuple[int, ...] = ()) -> Floats:
        """From an array (*layers, left, right) for each tile of `variables`, one of (*layers, tiles, STRIP, STRIP)."""
        lefts, rights = (spans(0, length(side), STRIP) for side in self.variables)
        out = np.zeros((*layers, len(self.strips), STRIP, STRIP))
        for k, (own, partner) in enumerate(self.strips):
            tile = Tile(lefts[own], rights[partner])
            out[..., k, : length(tile.left), : length(tile.right)] = compute(tile)
        return out

    def wanted_squares(self, size: int) -> NDArray[np.bool_]:
        """With each tile cut into squares of that size, (tiles, down, across): which may have a wanted pair."""
        if self.limit == np.inf:
            return np.ones((len(self.strips), STRIP // size, STRIP // size), bool)
        return near_squares(self.numbers, self.sides, size, self.on_sphere, self.limit)


@dataclass(frozen=True, slots=True)
class NearPairs:
    """The pairs between those blocks whose least lag is among the `lags`."""

    order: Panels  # the position at each place
    least: Panels  # the least lag between each block and each later one
    block_width: int
    panel_width: int
    on_sphere: bool
    lags: slice
    limit: float = np.inf  # a separation, as `kernels.distance` defines it, from which pairs are not wanted even so

    @property
    def p(self) -> int:
        return self.order.variables.size

    @property
    def n_blocks(self) -> int:
        return self.least.rows.size

    def positions(self, places: Index) -> Index:
        return compact(self.order.read(places)[:, 0])

    def _in_strips(self, strips: Numbers) -> Index:
        places = (STRIP * strips[:, None] + np.arange(STRIP)).ravel()
        return self.positions(places[places < self.p])

    def strip_pairs(self, panel: slice) -> Numbers:
        """Pairs of a strip of the panel and a partner from itself on, as (pairs, 2), in the partners' order."""
        per_block, own = self.block_width // STRIP, np.arange(panel.start // STRIP, -(-panel.stop // STRIP))
        blocks = slice(int(own[0] // per_block), int(own[-1] // per_block) + 1)
        least = self.least.read(blocks, slice(blocks.start, self.n_blocks))
        inside = ((least >= self.lags.start) & (least < self.lags.stop))[own // per_block - blocks.start]
        partners, strips = np.divmod(np.flatnonzero(inside.T.repeat(per_block, axis=0)), len(own))
        pairs = np.column_stack([own[strips], partners + blocks.start * per_block])
        return pairs[(pairs[:, 0] <= pairs[:, 1]) & (pairs[:, 1] * STRIP < self.p)]

    def batches(self, panel: slice, table: Panels) -> Iterator[Batch]:
        """The panel's tiles. All batches have the same left side. `table` is one that `by_strip` made."""
        pairs = self.strip_pairs(panel)
        (own, left), (partners, right) = (np.unique(side, return_inverse=True) for side in pairs.T)
        for some in spans(0, len(partners), self.panel_width // STRIP):
            tiles, both = slice(*right.searchsorted([some.start, some.stop])), np.append(own, partners[some])
            strips = np.column_stack([left[tiles], right[tiles] - some.start])
            in_both = strips + np.array([0, len(own)])
            numbers, sides = np.stack([both[in_both], in_both], axis=2), table.read(both).reshape(-1, 4, STRIP)
            variables = Tile(own, partners[some]).map(self._in_strips)
            yield Batch(variables, strips, numbers, sides, self.on_sphere, self.limit)
