"""What a pair must show to be an edge."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.graph.score import CORRELATION, Edges, least_size
from streamcov.estimators.graph.significance.p_values import Significance
from streamcov.prepared.places import Places

STRENGTH = "strength"  # the column of ranked pairs: |r|, or the reciprocal of the p-value


@dataclass(frozen=True, slots=True)
class Rule:
    """The size must reach t. The p-value may have to be within `tail`, and the ends to be `min_distance` apart."""

    t: float
    score: str = CORRELATION
    significance: Significance | None = None
    tail: float = 0.0
    places: Places | None = None
    min_distance: float = 0.0

    @property
    def may_reject(self) -> bool:
        return bool(self.significance or self.min_distance)

    def is_far(self, pairs: Edges) -> NDArray[np.bool_]:
        if not self.min_distance or self.places is None:
            return np.ones(len(pairs), bool)
        return self.places.between(pairs.i, pairs.j) >= self.min_distance

    def _is_significant(self, pairs: Edges) -> NDArray[np.bool_]:
        if self.significance is None:
            return np.ones(len(pairs), bool)
        if STRENGTH in pairs.more:  # they have been judged
            return pairs.more[STRENGTH] * self.tail >= 1 - 1e-14
        return self.significance.p_values(pairs, self.tail, self.tail) <= self.tail

    def select(self, pairs: Edges) -> tuple[Edges, Edges, Edges]:
        """Of the pairs that reach t: the edges, those that are not significant, and those that are so but too near."""
        reached = pairs.where(pairs.size >= least_size(self.t, self.score))
        significant, far = self._is_significant(reached), self.is_far(reached)
        return reached.where(significant & far), reached.where(~significant), reached.where(significant & ~far)
