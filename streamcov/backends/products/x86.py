"""Float64 products by kernels that are tuned for the vector registers and the caches of x86 processors.

Values are standardised straight into *groups* of GROUP columns, which the kernels multiply without another copy.

The documented speeds need them. On a busy host, `band` on 1,000 × 200,000 takes 12.5 s as a whole process, against
20.9 s on the plain back end. On the global grid of `benchmarks/distance.py`, BLAS makes the run 10 to 20% longer.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from streamcov.backends.products.base import TILE_ROWS, Block
from streamcov.kernels.emitter import aligned
from streamcov.kernels.float_products import GROUP, add_block, add_window_squares, multiply_windows
from streamcov.kernels.moments import Floats, standardise_groups
from streamcov.pairs.near import STRIP, Batch
from streamcov.pairs.tile import Tile
from streamcov.pairs.window import Window
from streamcov.prepared.standardised import ROW_BLOCK, Standardised
from streamcov.runtime.grid import Index, even_spans, length, spans

GROUPS = STRIP // GROUP  # in a strip


def _n_groups(size: int) -> int:
    return -(-size // GROUP)


def _pack(data: Standardised, variables: Index, rows: slice, of_rows: bool = False) -> Floats:
    """An array (groups, depth, GROUP). The groups are of variables and the depth is the rows, or the reverse."""
    across, depth = (rows, variables) if of_rows else (variables, rows)
    out = aligned((_n_groups(length(across)), length(depth), GROUP), np.float64)
    standardise_groups(*data.operands(variables, rows), length(rows), of_rows, out)
    return out


def _partner_groups(window: Window) -> int:
    """How many groups of partners one group has."""
    return _n_groups(length(window.lags) + GROUP - 1)


@dataclass(frozen=True, slots=True)
class X86Products:
    """A ProductBackend."""

    side_multiple = GROUP

    def by_lag(self, data: Standardised, window: Window, rows: slice) -> Floats:
        groups = np.arange(_n_groups(length(window.panel)))
        panel = slice(window.panel.start, min(window.panel.start + GROUP * len(groups), data.p))  # whole groups
        products = aligned((len(groups), GROUP, GROUP * _partner_groups(window)), np.float64)
        products[:], wanted = 0, np.ones((len(groups), _partner_groups(window)), bool)
        for some in spans(rows.start, rows.stop, TILE_ROWS):
            left = _pack(data, panel, some)
            # A few partners at a time, so that they are multiplied while they are in the cache.
            for tile in replace(window, panel=panel).tiles(length(panel), STRIP):
                right = left if tile.on_diagonal else _pack(data, tile.right, some)
                firsts = np.column_stack([groups, groups - (tile.right.start - window.partners.start) // GROUP])
                multiply_windows(left, right, firsts, wanted, products, False)
        return window.by_lag(products)

    def squares_by_lag(self, data: Standardised, window: Window) -> Floats:
        rows, (n_groups, rest) = slice(0, data.n), divmod(length(window.panel), GROUP)
        if data.n > ROW_BLOCK:
            products = self.by_lag(data, window, rows)
            return np.einsum("ik,ik->k", products, products)
        # With all rows at once, each product is squared while it is in the cache.
        right = _pack(data, window.partners, rows)
        left = _pack(data, window.panel, rows) if window.lags.start or rest else right[:n_groups]
        sums = np.zeros((_partner_groups(window), GROUP, GROUP))
        add_window_squares(left, right, aligned((GROUP**2,), float), sums.reshape(len(sums), -1))
        return window.by_lag(np.hstack(list(sums))[None]).sum(axis=0)

    def near_tiles(self, data: Standardised, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Floats]]:
        row_blocks, room, left = even_spans(data.n, TILE_ROWS), np.empty(0), None
        for batch in batches:
            # The kernel takes a tile as one window for each of its left groups.
            firsts = GROUPS * batch.strips.repeat(GROUPS, axis=0)
            firsts[:, 0] += np.arange(len(firsts)) % GROUPS
            if len(room) < len(firsts):
                room = aligned((len(firsts), GROUP, STRIP), float)
            wanted, out = batch.wanted_squares(GROUP).reshape(-1, GROUPS), room[: len(firsts)]
            for rows in row_blocks:
                if left is None or len(row_blocks) > 1:
                    left = _pack(data, batch.variables.left, rows)
                multiply_windows(left, _pack(data, batch.variables.right, rows), firsts, wanted, out, not rows.start)
            yield batch, out.reshape(-1, STRIP, STRIP)

    def block_norms(self, blocks: Iterable[Block], rows: Tile[slice], reaches: list[int]) -> Floats:
        groups = rows.map(lambda side: slice(0, _n_groups(length(side))))
        pairs = np.array([(each.left.start, each.right.start, each.copies) for each in groups.split(1)])
        starts = np.cumsum([0, *np.add(reaches, 1)])
        rings = aligned((len(pairs), starts[-1], GROUP**2), np.float64)
        norms, whole = np.zeros(starts[-1]), np.zeros((len(pairs), GROUP**2))
        for sides, number, is_last in blocks:
            left = _pack(*sides.left, rows.left, of_rows=True)
            right = left if rows.on_diagonal else _pack(*sides.right, rows.right, of_rows=True)
            add_block(left, right, pairs, rings, starts, number, is_last, norms)
            if is_last:
                whole += rings[:, starts[-2]]
        return np.append(norms, np.einsum("k,ki,ki->", pairs[:, 2], whole, whole))
