"""The usable variables, numbered from 0 as nodes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.graph.plan import GraphPlan
from streamcov.estimators.graph.score import COVARIANCE, Edges, Score
from streamcov.pairs.tile import Tile, triangle
from streamcov.prepared.standardised import Standardised
from streamcov.prepared.variables import Variables
from streamcov.runtime.grid import Index, compact, spans
from streamcov.runtime.panels import Panels

MISSING_SHARES = (0.025, 0.06, 0.15)  # nodes are grouped at these, so a few ragged ones do not blunt every screen


@dataclass(frozen=True, slots=True)
class Nodes:
    """Leaving the skipped variables out of the numbering keeps them out of every tile."""

    score: Score  # by position
    position_table: Panels  # by node
    groups: tuple[slice, ...]  # of nodes with about as many missing values
    most_missing: tuple[int, ...]  # in each group

    @classmethod
    def of(cls, variables: Variables, score: Score, first: NDArray[np.bool_] | None = None) -> "Nodes":
        """`first` marks the positions that are to be a group before all others."""
        used = variables.used
        if score.name == COVARIANCE:  # within a block, one |r| then stands for about one covariance
            used = used[np.argsort(-score.deviations.read(used)[:, 0], kind="stable")]
        missing = variables.n - variables.count[used]
        grades = np.searchsorted(MISSING_SHARES, missing / variables.n) if first is None else 1 - first[used]
        order, sizes = np.argsort(grades, kind="stable"), np.bincount(grades).tolist()
        groups = tuple(slice(sum(sizes[:k]), sum(sizes[: k + 1])) for k, size in enumerate(sizes) if size)
        most_missing = tuple(int(missing[order[group]].max()) for group in groups)
        return cls(score, variables.workspace.table(used[order]), groups, most_missing)

    def __len__(self) -> int:
        return self.position_table.variables.size

    @property
    def n_pairs(self) -> int:
        return len(self) * (len(self) - 1) // 2

    @property
    def data(self) -> Standardised:
        return self.score.correlations.data

    @property
    def middle(self) -> slice:
        """One node that stands for the usual one."""
        return slice(len(self) // 2, len(self) // 2 + 1)

    def tiles(self, plan: GraphPlan) -> Iterator[Tile[slice]]:
        """All pairs, with a tile for each task. Each side is within one group."""
        width = plan.panel_width(len(self))
        return triangle([panel for group in self.groups for panel in spans(group.start, group.stop, width)])

    def group_of(self, nodes: slice) -> int:
        return next(k for k, group in enumerate(self.groups) if nodes.stop <= group.stop)

    def positions(self, nodes: Index | None = None) -> NDArray[np.intp]:
        """By default of all."""
        return self.position_table.read(slice(0, len(self)) if nodes is None else nodes)[:, 0]

    def least_r(self, tile: Tile[slice], t: float) -> float:
        """The |r| that a pair of the tile needs for its size to reach t; if adaptive, with the usual tails."""
        if self.score.name != COVARIANCE:
            return t * math.sqrt(self.score.log_p / self.data.n) if self.score.columns else t
        largest = (self.score.deviations.read(self.positions(side)).max() for side in tile)
        return t / next(largest) / next(largest)

    def tile_edges(self, tile: Tile[slice], t: float) -> Edges:
        return self.score.tile_edges(tile.map(self.positions).map(compact), t)
