"""What a pair must show to be an edge."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamcov.graph.nodes import Edges
from streamcov.graph.threshold import TIE, Floats, critical_r, evidence, shape
from streamcov.options import Threshold
from streamcov.runtime.panels import Panels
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

    def evidence(self, edges: Edges) -> Floats:
        if not len(edges.r):
            return edges.r
        first = int(edges.i.min())
        shapes = self.shapes.read(slice(first, int(edges.j.max()) + 1))[:, 0]
        return evidence(abs(edges.r), shapes[edges.i - first] * shapes[edges.j - first])

    def worth(self, overlaps: NDArray[np.integer]) -> Floats:
        """The effective n of pairs with that many rows."""
        return (overlaps - self.regressors) / (self.n - self.regressors) * self.effective_n


@dataclass(frozen=True, slots=True)
class Rule:
    """|r| must reach t. Under a rule of significance, its evidence must also have at most this two-sided tail."""

    t: float
    significance: Significance | None = None
    tail: float = 0.0

    def passes(self, edges: Edges) -> NDArray[np.bool_]:
        """For edges that reach t."""
        if self.significance is None:
            return np.ones(len(edges.r), bool)
        needed: Floats | float = self.t
        if (edges.n != self.significance.n).any():
            overlaps, places = np.unique(edges.n, return_inverse=True)
            needed = critical_r(self.tail, self.significance.worth(overlaps))[places]
        return self.significance.evidence(edges) >= needed - TIE


def make_rule(threshold: Threshold, variables: Variables, effective_n: float, regressors: int) -> Rule:
    if threshold.rule != "fwer":
        return Rule(threshold.value ** (0.5 if threshold.rule == "r2" else 1))
    p = len(variables.used)
    tail = threshold.value / max(1, p * (p - 1) // 2)
    return Rule(float(critical_r(tail, effective_n)), Significance.of(variables, effective_n, regressors), tail)
