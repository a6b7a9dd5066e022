"""Edge counts among a random sample of the variables, whose pairs are a fair sample of all pairs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.estimators.graph.collector import at_least, counted_thresholds
from streamcov.estimators.graph.context import Context
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.plan import TILE_WIDTH
from streamcov.estimators.graph.rule import Rule
from streamcov.estimators.graph.score import CORRELATION, Score
from streamcov.pairs.tile import Tile, triangle
from streamcov.prepared.null_law import Floats
from streamcov.results.edges import edge_bytes
from streamcov.runtime.execute import Task
from streamcov.runtime.grid import spans
from streamcov.runtime.resources import size_text

SAMPLE_PRODUCTS = 2**32  # multiply-adds
MOST_SAMPLED = 4 * TILE_WIDTH
SHUFFLED_PAIRS, MOST_SHUFFLES = 20_000, 16  # few variables are shuffled again and again
CHOICES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
Positions = NDArray[np.intp]


def sample_positions(nodes: Nodes, seed: int, most: int = MOST_SAMPLED) -> Positions:
    m = min(len(nodes), most, max(128, math.isqrt(SAMPLE_PRODUCTS // nodes.data.n)))
    return np.sort(nodes.positions(np.random.default_rng(seed).choice(len(nodes), m, replace=False)))


def sample_tiles(positions: Positions) -> Iterator[Tile[Positions]]:
    return triangle([positions[panel] for panel in spans(0, len(positions), TILE_WIDTH)])


def _count(score: Score, tile: Tile[Positions], shift: int, rule: Rule, thresholds: Floats) -> Floats:
    """The three counts of a Sample. `shift` leads from a position to its shuffled copy."""
    pairs = score.tile_edges(Tile(tile.left, tile.right + shift) if shift else tile, thresholds[0])
    if shift:
        pairs = replace(pairs, j=pairs.j - shift)
        pairs = pairs.where(pairs.i < pairs.j)
    reaching = at_least(pairs, thresholds, rule.score)
    plain = at_least(pairs.where(rule.is_far(pairs)), thresholds, rule.score) if rule.min_distance else reaching
    below = np.maximum(plain - plain[thresholds.searchsorted(rule.t)], 0)
    return np.stack([at_least(rule.select(pairs)[0], thresholds, rule.score), below, reaching])


@dataclass(frozen=True, slots=True)
class Sample:
    context: Context
    rule: Rule
    positions: Positions
    thresholds: Floats
    edges: Floats  # that reach each threshold
    short: Floats  # pairs that reach each threshold, but not t
    reaching: Floats  # all pairs that reach each, edges or not

    @classmethod
    def of(cls, context: Context, rule: Rule) -> "Sample":
        positions = sample_positions(context.nodes, context.options.seed)
        thresholds = counted_thresholds(rule.t, rule.score, context.typical_size)
        counts = cls._counts(context, "Output size", [context.nodes.score], 0, positions, rule, thresholds)
        return cls(context, rule, positions, thresholds, *counts)

    @staticmethod
    def _counts(
        context: Context, title: str, scores: list[Score], shift: int, among: Positions, rule: Rule, thresholds: Floats
    ) -> Floats:
        tiles = sample_tiles(among)
        tasks = [Task(partial(_count, score, tile, shift, rule, thresholds)) for tile in tiles for score in scores]
        return np.sum(context.executor.run(title, tasks), axis=0) / len(scores)

    @property
    def n_pairs(self) -> int:
        return max(1, math.comb(len(self.positions), 2))

    @property
    def scale(self) -> float:
        """The pairs in all, for each sampled one."""
        return max(1, self.context.nodes.n_pairs / self.n_pairs)

    def chance(self, allowed: float | None) -> tuple[Floats, float]:
        """The edges at each threshold with one side's rows out of order, and what one sampled edge stands for.

        A rule that tests each pair has `allowed` a number of false edges, which then stands from t upward.
        """
        context, n, shape = self.context, self.context.data.variables.n, self.context.data.recipe.shape
        rng = np.random.default_rng([context.options.seed, 1])
        affordable = SAMPLE_PRODUCTS // (64 * n * len(self.positions))
        scores = []
        for _ in range(max(1, min(MOST_SHUFFLES, SHUFFLED_PAIRS // self.n_pairs, affordable))):
            # A rotation keeps each variable's own autocorrelation, which makes chance correlations larger.
            turn = rng.integers(shape[-1] // 4, 3 * shape[-1] // 4, endpoint=True)
            order = np.roll(np.arange(n).reshape(shape), turn, axis=-1).ravel()
            if not context.data.ordered:
                order[context.data.canonical_rows] = rng.permutation(context.data.canonical_rows)
            scores.append(context.nodes.score.with_shuffled_copies(context.data.variables.workspace.table(order)))
        plain = replace(self.rule, significance=None)
        counts = self._counts(
            context, "Chance", scores, context.data.variables.p, self.positions, plain, self.thresholds
        )
        edges, short = counts[:2] * self.scale
        return short + (edges if allowed is None else allowed), self.scale / len(scores)

    def check_size(self, n_bytes: float) -> None:
        limit, t = self.context.run.output_bytes, self.rule.t
        if n_bytes <= limit:
            return
        higher = np.flatnonzero(self.thresholds > t)
        higher = higher[np.isin(self.thresholds[higher], CHOICES)] if self.rule.score == CORRELATION else higher[7::16]
        rows = [
            f"{self.thresholds[k]:11.4g} {(count := self.edges[k] * self.scale):17,.0f} "
            f"{size_text(count * edge_bytes(self.context.columns)):>9}"
            for k in (self.thresholds.searchsorted(t), *higher)
        ]
        raise InputError(
            f"The graph at the threshold {t:.4g} is larger than --max-output, {size_text(limit)}. "
            f"Raise --threshold or --max-output. {'Estimated from a sample' if self.scale > 1 else 'The choices'}:\n"
            + "\n".join([f"{'threshold':>11} {'edges':>17} {'size':>9}", *rows])
        )

    def guard(self) -> "Sample":
        """Raise if the graph is clearly too large. Where the sample leaves doubt, the sweep's own count decides."""
        count, share = self.edges[0], len(self.positions) / len(self.context.nodes)
        # Edges come in cliques, so the count varies as that of the √(2 count) variables in one.
        doubt = 4 * (2 * count) ** 0.75 * math.sqrt(1 - share)
        self.check_size((count - doubt) * self.scale * edge_bytes(self.context.columns))
        return self
