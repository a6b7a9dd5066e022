"""The usable variables, numbered from 0 as nodes, and the exact edges among them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.graph.threshold import TIE, Floats, evidence, shape
from streamcov.runtime.grid import Index, compact
from streamcov.runtime.panels import Panels
from streamcov.runtime.standardised import Standardised
from streamcov.runtime.variables import Variables

Edges = tuple[NDArray[np.integer], NDArray[np.integer], Floats]  # positions i < j, and r


@dataclass(frozen=True, slots=True)
class Nodes:
    """Leaving the skipped variables out of the numbering keeps them out of every tile."""

    data: Standardised  # unit vectors, by position
    position_table: Panels  # by node
    shape_table: Panels | None  # by position; None if |r| is not discounted

    @classmethod
    def of(cls, variables: Variables, data: Standardised, discounted: bool) -> "Nodes":
        shapes = shape(variables.records["skewness"], variables.records["kurtosis"], variables.n)
        table = variables.workspace.table
        return cls(data, table(variables.used), table(shapes) if discounted else None)

    def __len__(self) -> int:
        return self.position_table.variables.size

    def positions(self, nodes: Index) -> NDArray[np.intp]:
        return self.position_table.read(nodes)[:, 0]

    def index(self, nodes: Index) -> Index:
        return compact(self.positions(nodes))

    def products(self, left: Index, right: Index, dtype: Any = np.float64) -> NDArray[Any]:
        first = self.index(left)
        return self.data.products(first, first if right is left else self.index(right), dtype)

    def tile_edges(self, left: Index, right: Index, t: float) -> Edges:
        """By one float64 product. `right` is `left` itself, or wholly after it."""
        r = self.products(left, right)
        reached = abs(r) >= t - TIE
        flat = np.flatnonzero(np.triu(reached, 1) if right is left else reached)
        i, j = np.divmod(flat, r.shape[1])
        return self.positions(left)[i], self.positions(right)[j], r.ravel()[flat].clip(-1, 1)

    def pair_edges(self, pairs: NDArray[np.intp], t: float) -> Edges:
        """Those of the (2, m) pairs of positions that reach t."""
        i, j = pairs
        r = self.data.pair_products(i, j)
        reached = abs(r) >= t - TIE
        return i[reached], j[reached], r[reached].clip(-1, 1)

    def strength(self, edges: Edges) -> Floats:
        """What the rule compares with t: |r|, or its evidence."""
        i, j, r = edges
        if self.shape_table is None or not len(r):
            return abs(r)
        first = int(i.min())
        shapes = self.shape_table.read(slice(first, int(j.max()) + 1))[:, 0]
        return evidence(abs(r), shapes[i - first] * shapes[j - first])
