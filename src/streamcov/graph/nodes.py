"""The usable variables, numbered from 0 as nodes, and the exact edges among them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcov.graph.threshold import TIE, Floats
from streamcov.pairwise import Correlations
from streamcov.runtime.grid import Index, compact, spans
from streamcov.runtime.panels import Panels
from streamcov.runtime.standardised import Standardised
from streamcov.runtime.variables import Variables

GAP_SHARES = (0.025, 0.06, 0.15)  # nodes are grouped at these, so a few ragged ones do not blunt every screen


class Edges(NamedTuple):
    i: NDArray[np.integer]  # positions, with i < j
    j: NDArray[np.integer]
    r: Floats
    n: NDArray[np.integer]

    @classmethod
    def between(cls, first: NDArray[np.integer], second: NDArray[np.integer], r: Floats, n: Any) -> "Edges":
        return cls(np.minimum(first, second), np.maximum(first, second), r.clip(-1, 1), np.broadcast_to(n, r.shape))

    def where(self, kept: NDArray[np.bool_]) -> "Edges":
        return self if kept.all() else Edges(self.i[kept], self.j[kept], self.r[kept], self.n[kept])


@dataclass(frozen=True, slots=True)
class Nodes:
    """Leaving the skipped variables out of the numbering keeps them out of every tile."""

    correlations: Correlations  # by position
    position_table: Panels  # by node
    groups: tuple[slice, ...]  # of nodes with about as many gaps
    most_gaps: tuple[int, ...]  # in each group

    @classmethod
    def of(cls, variables: Variables, correlations: Correlations) -> "Nodes":
        used = variables.used
        gaps = variables.n - variables.count[used]
        grades = np.searchsorted(GAP_SHARES, gaps / variables.n)
        order, sizes = np.argsort(grades, kind="stable"), np.bincount(grades).tolist()
        groups = tuple(slice(sum(sizes[:k]), sum(sizes[: k + 1])) for k, size in enumerate(sizes) if size)
        most_gaps = tuple(int(gaps[order[group]].max()) for group in groups)
        return cls(correlations, variables.workspace.table(used[order]), groups, most_gaps)

    def __len__(self) -> int:
        return self.position_table.variables.size

    @property
    def data(self) -> Standardised:
        return self.correlations.data

    def panels(self, width: int) -> list[slice]:
        """Ranges of nodes, each within one group."""
        return [panel for group in self.groups for panel in spans(group.start, group.stop, width)]

    def group_of(self, nodes: slice) -> int:
        return next(k for k, group in enumerate(self.groups) if nodes.stop <= group.stop)

    def positions(self, nodes: Index) -> NDArray[np.intp]:
        return self.position_table.read(nodes)[:, 0]

    def indices(self, left: Index, right: Index) -> tuple[Index, Index]:
        """The positions of both sides; one object twice if the sides are."""
        first = compact(self.positions(left))
        return first, first if right is left else compact(self.positions(right))

    def tile_edges(self, left: Index, right: Index, t: float) -> Edges:
        """By float64 products. `right` is `left` itself, or shares no node with it."""
        r, n = self.correlations.tile(*self.indices(left, right))
        reached = abs(r) >= t - TIE
        flat = np.flatnonzero(np.triu(reached, 1) if right is left else reached)
        i, j = np.divmod(flat, r.shape[1])
        n = n if np.isscalar(n) else n[i, j]
        return Edges.between(self.positions(left)[i], self.positions(right)[j], r.ravel()[flat], n)

    def pair_edges(self, pairs: NDArray[np.intp], t: float) -> Edges:
        """Those of the (2, m) pairs of positions that reach t."""
        edges = Edges.between(pairs[0], pairs[1], *self.correlations.pairs(pairs))
        return edges.where(abs(edges.r) >= t - TIE)
