"""Widens a screen's margins for missing values.

A screen sees the filled unit vectors. On a pair's overlap, the rows that the partner misses have hidden at most a
share h of a variable's squares, and moved its mean. Let `length` be the least that is left of it, and `shift` the
largest move in units of that. With its error bounds divided by `length`, and shift² / 2 added to the error, the
screen's own inequality holds for the pair's |r|. Where pairs are ranked again, the most that this can turn the
variable is added too.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamcov.backends.screen.base import ERROR, Bounds
from streamcov.estimators.graph.nodes import Nodes
from streamcov.kernels.moments import GAIN, UNIT
from streamcov.prepared.correlations import ranking_turn
from streamcov.prepared.null_law import Floats
from streamcov.prepared.variables import Variables
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import Index, compact, spans
from streamcov.runtime.panels import Panels

SHORTEST = 0.25  # a variable of which less may be left is not screened at all
HOPELESS = 2.0  # an error that lets every pair through


def _losses(nodes: Nodes, own: slice, counts: NDArray[np.int32]) -> Floats:
    """(nodes, 2 × groups): each group's `length`, then what each group adds to the error."""
    positions = compact(nodes.positions(own))
    squares = np.sort(nodes.data.read(positions, dtype=np.float32) ** 2, axis=1)
    missing = np.array(nodes.most_missing)
    hidden = np.stack([squares[:, squares.shape[1] - g :].sum(axis=1, dtype=float) for g in missing], axis=1)
    hidden *= 1 + 1e-6  # the squares were rounded to float32
    moved = missing * hidden / np.maximum(counts[:, None] - missing, 1)  # by Cauchy-Schwarz on the hidden values' sum
    left = np.maximum(1 - hidden - moved, 1e-12)
    errors = moved / left / 2
    if nodes.score.correlations.rank_counts:
        scaling = nodes.data.scaling.read(positions)
        in_ranks = left / (scaling[:, [UNIT]] * scaling[:, [GAIN]]) ** 2
        errors += ranking_turn(counts[:, None] + missing, counts[:, None], in_ranks)  # a pair may have all those rows
    return np.hstack([np.sqrt(left), errors])


@dataclass(frozen=True, slots=True)
class Margins:
    nodes: Nodes
    losses: Panels | None  # by node; None without missing values

    @classmethod
    def of(cls, nodes: Nodes, variables: Variables, width: int, executor: Executor) -> "Margins":
        """A task takes `width` nodes."""
        if not any(nodes.most_missing):
            return cls(nodes, None)
        counts = variables.count[nodes.positions()]
        panels = spans(0, len(nodes), width)
        losses = executor.run("Missing values", [Task(partial(_losses, nodes, own, counts[own])) for own in panels])
        return cls(nodes, variables.workspace.table(*np.concatenate(losses).T))

    @property
    def magnification(self) -> float:
        """Of a screen's own rounding, at most."""
        return 1 if self.losses is None else SHORTEST**-2

    def widened(self, bounds: Bounds, own: Index, partners: slice) -> Bounds:
        """`bounds` of the nodes `own`, for their pairs with `partners`."""
        if self.losses is None:
            return bounds
        length, added = self.losses.read(own).T.reshape(2, len(self.nodes.groups), -1)[:, self.nodes.group_of(partners)]
        widened = bounds / np.maximum(length, SHORTEST)
        widened[ERROR] = np.where(length < SHORTEST, HOPELESS, widened[ERROR] + added)
        return widened.astype(np.float32, order="C")
