"""Stops a graph that would be too large to write, and shows which thresholds would do."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.graph.nodes import Nodes
from streamcov.graph.rule import Rule
from streamcov.graph.screens import blocks
from streamcov.graph.threshold import TIE, Floats
from streamcov.kernels.int8 import TILE
from streamcov.results.edges import EDGE_BYTES
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import Index
from streamcov.runtime.resources import size_text

SAMPLE_PRODUCTS = 2**32  # multiply-adds
MOST_SAMPLED = 4 * TILE
CHOICES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)


def _count(nodes: Nodes, left: Index, right: Index | None, rule: Rule, choices: Floats) -> NDArray[np.int64]:
    """The edges under the rule, and at each of the plain numbers in `choices`."""
    edges = nodes.tile_edges(left, left if right is None else right, rule.t)
    return np.array([rule.passes(edges).sum(), *(np.count_nonzero(abs(edges.r) >= t - TIE) for t in choices)])


@dataclass(frozen=True, slots=True)
class Guard:
    """Edge counts among a random sample of the variables, whose pairs are a fair sample of all pairs."""

    limit: int
    thresholds: Floats
    counts: NDArray[np.int64]
    scale: float  # pairs in all, for each sampled one

    def check_size(self, n_bytes: float) -> None:
        if n_bytes <= self.limit:
            return
        rows = [
            f"{t:11.4g} {count * self.scale:17,.0f} {size_text(count * self.scale * EDGE_BYTES):>9}"
            for t, count in zip(self.thresholds, self.counts, strict=True)
        ]
        raise InputError(
            f"The graph at |r| >= {self.thresholds[0]:.4g} is larger than --max-output, {size_text(self.limit)}. "
            f"Raise --threshold or --max-output. {'Estimated from a sample' if self.scale > 1 else 'The choices'}:\n"
            + "\n".join([f"{'threshold':>11} {'edges':>17} {'size':>9}", *rows])
        )


def guard_output(nodes: Nodes, rule: Rule, limit: int, seed: int, executor: Executor) -> Guard:
    """Raise if the graph is clearly too large. Where the sample leaves doubt, the sweep's own count decides."""
    p = len(nodes)
    m = min(p, MOST_SAMPLED, max(128, math.isqrt(SAMPLE_PRODUCTS // nodes.data.n)))
    sample = np.sort(np.random.default_rng(seed).choice(p, m, replace=False))
    thresholds = np.array([rule.t, *(choice for choice in CHOICES if choice > rule.t)])
    tasks = [
        Task(partial(_count, nodes, sample[left], None if right is left else sample[right], rule, thresholds[1:]))
        for left, right in blocks(slice(0, m), slice(0, m), TILE)
    ]
    counts = np.sum(executor.run("Output size", tasks), axis=0)
    guard = Guard(limit, thresholds, counts, p * (p - 1) / (m * (m - 1)) if m < p else 1)
    # Edges come in cliques, so the count varies as that of the √(2 count) variables in one.
    doubt = 4 * (2 * counts[0]) ** 0.75 * math.sqrt(1 - m / p)
    guard.check_size((counts[0] - doubt) * guard.scale * EDGE_BYTES)
    return guard
