"""Float64 products through the array API: the reference for the tuned back end, and what other processors get."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from streamcov.backends.products.base import TILE_ROWS, Block
from streamcov.kernels.moments import Floats
from streamcov.pairs.near import STRIP, Batch
from streamcov.pairs.tile import Tile
from streamcov.pairs.window import Window
from streamcov.prepared.standardised import Standardised
from streamcov.runtime.grid import Index, even_spans, length, spans


def _product(left: Any, right: Any, tile: Tile[slice]) -> Floats:
    return np.asarray(left[tile.left, :] @ right[tile.right, :].T)


@dataclass(frozen=True)
class PlainProducts:
    """A ProductBackend."""

    xp: Any = np  # any namespace of the array API

    side_multiple = 1

    def _read(self, data: Standardised, variables: Index, rows: slice) -> Any:
        return self.xp.asarray(data.read(variables, rows))

    def _by_lag(self, data: Standardised, window: Window, rows: slice) -> Floats:
        whole = Tile(window.panel, window.partners)
        left, right = (self._read(data, side, rows) for side in whole)
        return window.collect(lambda tile: _product(left, right, tile.places_in(whole)), STRIP, length(whole.right))

    def by_lag(self, data: Standardised, window: Window, rows: slice) -> Floats:
        first, *others = spans(rows.start, rows.stop, TILE_ROWS)
        total = self._by_lag(data, window, first)
        for some in others:
            total += self._by_lag(data, window, some)
        return total

    def squares_by_lag(self, data: Standardised, window: Window) -> Floats:
        products = self.by_lag(data, window, slice(0, data.n))
        return np.einsum("ik,ik->k", products, products)

    def near_tiles(self, data: Standardised, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Floats]]:
        for batch in batches:
            total = np.zeros((len(batch.strips), STRIP, STRIP))
            for rows in even_spans(data.n, TILE_ROWS):
                total += batch.collect(partial(_product, *(self._read(data, side, rows) for side in batch.variables)))
            yield batch, total

    def block_norms(self, blocks: Iterable[Block], rows: Tile[slice], reaches: list[int]) -> Floats:
        xp, norms = self.xp, [np.zeros(reach + 1) for reach in reaches]
        latest = [deque[Any](maxlen=reach + 1) for reach in reaches]  # each level's Gram matrices, the newest first
        whole = xp.zeros(rows.shape[0] * rows.shape[1])
        for sides, number, is_last in blocks:
            left = self._read(*sides.left, rows.left)
            right = left if rows.on_diagonal else self._read(*sides.right, rows.right)
            gram = xp.reshape(left.T @ right, (-1,))
            for sums, grams in zip(norms, latest, strict=True):
                grams.appendleft(gram)
                for offset in range(min(len(grams), number + 1)):
                    sums[offset] += float(gram @ grams[offset])
                if number % 2:
                    gram = gram + grams[1]
                elif not is_last:  # the wider block still lacks its second half
                    break
                number //= 2
            if is_last:
                whole += gram
        return rows.copies * np.concatenate([*norms, [float(whole @ whole)]])
