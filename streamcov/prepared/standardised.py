"""Staged values read as centred, scaled float64, and their products."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamcov.kernels.moments import DRIFT, GAIN, add_squared_products, standardise
from streamcov.kernels.sparse import distinct
from streamcov.pairs.tile import Tile
from streamcov.runtime.grid import Index, compact, even_spans, length, positions_of
from streamcov.runtime.panels import MemoryPanels, Panels, Workspace, reads_whole_variables

ROW_BLOCK = 1024  # products add up over blocks of rows, so their memory does not grow with n
CACHED_VALUES = 2**16  # that stay in L2 as float64 between one pass and the next


def dense_tile(
    i: NDArray[np.integer], j: NDArray[np.integer], share: float
) -> tuple[Tile[Index], NDArray[np.intp]] | None:
    """The tile that holds these pairs, and their flat places in it; None below that `share` of it."""
    (left, rows), (right, columns) = distinct(i), distinct(j)
    if len(i) <= share * len(left) * len(right):
        return None
    return Tile(compact(left), compact(right)), rows * np.intp(len(right)) + columns


@dataclass(frozen=True, slots=True)
class Standardised:
    """`values` under a `scaling` table, as `kernels.moments` describes it."""

    values: Panels
    scaling: Panels

    @classmethod
    def scaled(cls, values: Panels, workspace: Workspace, gains: NDArray[np.float64]) -> "Standardised":
        """Values that need no centring."""
        return cls(values, workspace.table(np.ones_like(gains), 0 * gains, 0 * gains, gains))

    @property
    def n(self) -> int:
        return self.values.rows.size

    @property
    def p(self) -> int:
        return self.values.variables.size

    @property
    def row_blocks(self) -> list[slice]:
        return even_spans(self.n, ROW_BLOCK)

    @property
    def in_place(self) -> bool:
        """Whether pairs are summed where their values lie. Long variables are better off in cached blocks."""
        return isinstance(self.values, MemoryPanels) and self.n <= 4 * ROW_BLOCK

    @property
    def dense_share(self) -> float:
        """With more of a tile's pairs wanted, its product is faster than the pairs one by one."""
        return 1 / 4 if self.in_place else 1 / 8

    def read(
        self, variables: Index, rows: slice | None = None, dtype: DTypeLike = np.float64, fill: float = 0.0
    ) -> NDArray[Any]:
        """An array (variables, rows), with `fill` for missing values."""
        rows = rows or slice(0, self.n)
        out = np.empty((length(variables), length(rows)), dtype)
        standardise(*self.operands(variables, rows), fill, out)
        return out

    def held(self, variables: slice, n_rows: int) -> tuple["Standardised", slice]:
        """For reads of that many rows: these variables in memory if that is cheaper, and their numbers there."""
        if not reads_whole_variables(self.values, n_rows):
            return self, variables
        values, scaling = (Workspace(None).matrix(table.read(variables)) for table in (self.values, self.scaling))
        return Standardised(values, scaling), slice(0, length(variables))

    def less(self, shifts: NDArray[np.float64], workspace: Workspace) -> "Standardised":
        """The same values, less a shift for each variable."""
        scaling = self.scaling.read(slice(0, self.p)).copy()
        scaling[:, DRIFT] += shifts / np.where(scaling[:, GAIN], scaling[:, GAIN], 1)
        return Standardised(self.values, workspace.matrix(scaling))

    def operands(self, variables: Index, rows: slice) -> tuple[NDArray[Any], NDArray[np.intp], int, NDArray[Any]]:
        """The values, the chosen variables, the first row and the scaling, as `kernels.moments` takes them."""
        scaling = self.scaling.read(variables)
        if isinstance(self.values, MemoryPanels):  # no copy is needed
            return self.values.values, np.asarray(positions_of(variables), np.intp), rows.start, scaling
        return self.values.read(variables, rows), np.arange(length(variables)), 0, scaling

    def products(self, tile: Tile[Index]) -> NDArray[np.float64]:
        """The matrix (left, right) of the variables' products."""
        total = None
        for rows in self.row_blocks:
            left, right = tile.map(partial(self.read, rows=rows))
            product = left @ right.T  # BLAS halves the work for an array times itself
            total = product if total is None else np.add(total, product, out=total)
        assert total is not None
        return total

    def squared_products(self, tile: Tile[Index]) -> Any:
        """The matrix (left, right) of Σx²y²."""
        return sum(self.read(tile.left, rows) ** 2 @ (self.read(tile.right, rows) ** 2).T for rows in self.row_blocks)

    def squared_products_at(self, i: NDArray[np.integer], j: NDArray[np.integer]) -> NDArray[np.float64]:
        if dense := dense_tile(i, j, self.dense_share):
            return self.squared_products(dense[0]).take(dense[1])
        return self.pair_sums(add_squared_products, 1, np.stack([i, j]))[:, 0]

    def pair_sums(self, add: Any, width: int, pairs: NDArray[np.integer], whole: bool = False) -> NDArray[np.float64]:
        """The `width` sums that the kernel `add` makes for each of the (2, m) pairs, over row blocks or `whole`."""
        out = np.zeros((pairs.shape[1], width))
        if self.in_place:
            every = slice(0, self.p)
            add(self.values.read(every), self.scaling.read(every), np.ascontiguousarray(pairs, np.intp), out)
            return out
        positions, places = np.unique(pairs, return_inverse=True)
        variables = compact(positions)
        scaling = self.scaling.read(variables)
        for rows in even_spans(self.n, self.n if whole else max(ROW_BLOCK, 2**21 // len(positions))):
            add(self.values.read(variables, rows), scaling, np.ascontiguousarray(places.reshape(2, -1)), out)
        return out
