"""The tiles between strips of variables that lie near each other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.band.estimate import Covariances
from streamcov.estimators.band.geometry import Floats
from streamcov.estimators.band.plan import STRIP, TILE_ROWS
from streamcov.kernels.emitter import aligned
from streamcov.kernels.float_products import GROUP, multiply_windows
from streamcov.prepared.standardised import Standardised
from streamcov.runtime.grid import Index, compact, even_spans, spans
from streamcov.runtime.panels import Panels, Workspace

Numbers = NDArray[np.intp]
GROUPS = STRIP // GROUP


def by_strip(points: Floats, values: NDArray[Any], workspace: Workspace) -> Panels:
    """A row for each strip: its points' three axes, and then their values."""
    table = np.pad(np.column_stack([points, values]), ((0, -len(points) % STRIP), (0, 0)), "edge")
    return workspace.matrix(table.reshape(-1, STRIP, 4).transpose(0, 2, 1).reshape(-1, 4 * STRIP))


class Batch(NamedTuple):
    """Tiles between a panel's strips and a few partner strips, by their places in those two."""

    strips: Numbers
    partners: Numbers
    left: Numbers
    right: Numbers
    numbers: Numbers  # these two are as the kernels of `kernels.distance` take them
    sides: Floats


@dataclass(frozen=True, slots=True)
class Tiles:
    """Those whose blocks' least lag is in a range. Panels, blocks and strips are ranges of places in the order."""

    order: Panels  # the position at each place
    least: Panels
    width: int  # of a block
    panel_width: int
    lags: slice

    @property
    def p(self) -> int:
        return self.order.variables.size

    def positions(self, places: Index) -> Index:
        return compact(self.order.read(places)[:, 0])

    def _in_strips(self, strips: Numbers) -> Index:
        places = (STRIP * strips[:, None] + np.arange(STRIP)).ravel()
        return self.positions(places[places < self.p])

    def wanted(self, panel: slice) -> Numbers:
        """Pairs of a strip of the panel and a partner from itself on, as (pairs, 2), in the partners' order."""
        per_block, own = self.width // STRIP, np.arange(panel.start // STRIP, -(-panel.stop // STRIP))
        blocks = slice(int(own[0] // per_block), int(own[-1] // per_block) + 1)
        least = self.least.read(blocks, slice(blocks.start, self.least.rows.size))
        inside = ((least >= self.lags.start) & (least < self.lags.stop))[own // per_block - blocks.start]
        partners, strips = np.divmod(np.flatnonzero(inside.T.repeat(per_block, axis=0)), len(own))
        pairs = np.column_stack([own[strips], partners + blocks.start * per_block])
        return pairs[(pairs[:, 0] <= pairs[:, 1]) & (pairs[:, 1] * STRIP < self.p)]

    def _batches(self, panel: slice, table: Panels) -> Iterator[Batch]:
        """`table` is one that `by_strip` made."""
        pairs, most = self.wanted(panel), self.panel_width // STRIP
        (strips, left), (partners, right) = (np.unique(side, return_inverse=True) for side in pairs.T)
        for some in spans(0, len(partners), most):
            tiles = slice(*right.searchsorted([some.start, some.stop]))
            own, other, both = left[tiles], right[tiles] - some.start, np.append(strips, partners[some])
            places = np.column_stack([own, other + len(strips)])
            numbers = np.stack([both[places], places], axis=2)
            yield Batch(strips, partners[some], own, other, numbers, table.read(both).reshape(-1, 4, STRIP))

    def products(
        self, data: Standardised, panel: slice, table: Panels, near: Callable[[Batch], NDArray[np.bool_]] | None = None
    ) -> Iterator[tuple[Batch, Floats]]:
        """An array (tiles, STRIP, STRIP) holds only until the next is asked for. `near` picks its squares."""
        blocks, room = (
            even_spans(data.n, TILE_ROWS),
            aligned((self.panel_width**2 // STRIP // GROUP, GROUP, STRIP), float),
        )
        left = None
        for batch in self._batches(panel, table):
            partners, tiles = self._in_strips(batch.partners), room[: GROUPS * len(batch.left)]
            firsts = GROUPS * np.column_stack([batch.left, batch.right]).repeat(GROUPS, axis=0)
            firsts[:, 0] += np.arange(len(firsts)) % GROUPS
            wanted = near(batch).reshape(-1, GROUPS) if near else np.ones((len(firsts), GROUPS), bool)
            for rows in blocks:
                if left is None or len(blocks) > 1:
                    left = data.groups(self._in_strips(batch.strips), rows)
                multiply_windows(left, data.groups(partners, rows), firsts, wanted, tiles, not rows.start, data.even)
            yield batch, tiles.reshape(-1, STRIP, STRIP)

    def pairwise(self, covariances: Covariances, panel: slice, table: Panels) -> Iterator[tuple[Batch, Floats]]:
        """The same as (2, tiles, STRIP, STRIP): the covariances and the correlations on each pair's own rows."""
        for batch in self._batches(panel, table):
            tiles = np.zeros((2, len(batch.left), STRIP, STRIP))
            for k, sides in enumerate(zip(batch.strips[batch.left], batch.partners[batch.right], strict=True)):
                found = covariances.pairwise(*(self._in_strips(np.array([side])) for side in sides))
                tiles[:, k, : found.shape[1], : found.shape[2]] = found
            yield batch, tiles
