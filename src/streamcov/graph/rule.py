"""What a pair must show to be an edge."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamcov.graph.score import CORRELATION, Edges, least_size
from streamcov.graph.threshold import TIE, Floats, critical_r, evidence, shape, two_sided_tail
from streamcov.runtime.panels import Panels, lookup
from streamcov.runtime.places import Places
from streamcov.runtime.variables import Variables


@dataclass(frozen=True, slots=True)
class Significance:
    """Judges a pair by its own overlap and by its variables' shapes."""

    shapes: Panels  # by position
    n: int
    effective_n: float
    regressors: int

    @classmethod
    def of(cls, variables: Variables, effective_n: float, regressors: int) -> "Significance":
        shapes = shape(*variables.skewness_and_kurtosis(filled=not variables.pairwise), variables.count.clip(1))
        return cls(variables.workspace.table(shapes), variables.n, effective_n, regressors)

    def _evidence(self, edges: Edges) -> Floats:
        return evidence(abs(edges.r), lookup(self.shapes, edges.i)[:, 0] * lookup(self.shapes, edges.j)[:, 0])

    def _worth(self, overlaps: NDArray[np.integer]) -> Floats:
        """The effective n of pairs with that many rows."""
        return (overlaps - self.regressors) / (self.n - self.regressors) * self.effective_n

    def within(self, edges: Edges, tail: float) -> NDArray[np.bool_]:
        """Whether each p-value is at most `tail`. Far cheaper than the p-values."""
        first = edges.n.min(initial=self.n)
        overlaps = np.flatnonzero(np.bincount(edges.n - first))
        needed = np.zeros(self.n + 1 - first)
        needed[overlaps] = critical_r(tail, self._worth(overlaps + first))
        return self._evidence(edges) >= needed[edges.n - first] - TIE

    def p_values(self, edges: Edges) -> Floats:
        return two_sided_tail(self._evidence(edges), self._worth(edges.n))


@dataclass(frozen=True, slots=True)
class Rule:
    """The size must reach t. The p-value may have to be within `tail`, and the ends to be `min_distance` apart."""

    t: float
    score: str = CORRELATION
    significance: Significance | None = None
    tail: float = 0.0
    places: Places | None = None
    min_distance: float = 0.0

    def far_enough(self, edges: Edges) -> Edges:
        if not self.min_distance or self.places is None:
            return edges
        return edges.where(self.places.between(edges.i, edges.j) >= self.min_distance)

    def select(self, pairs: Edges) -> tuple[Edges, int, int]:
        """The edges; and how many more pairs reach t but are not significant, and are so but too near."""
        reached = pairs.where(pairs.size >= least_size(self.t, self.score))
        significant = reached.where(self.significance.within(reached, self.tail)) if self.significance else reached
        edges = self.far_enough(significant)
        return edges, len(reached) - len(significant), len(significant) - len(edges)
