"""The rules that rank all pairs, fdr and density, without holding them.

Random pairs give a floor under the threshold. One sweep stores the pairs above it, each with its *strength*:
|r|, or the reciprocal of its p-value. A coarse histogram of those, and exact counts within the few bins that it leaves
in doubt, then give the cut.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy.special
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.estimators.graph.context import Context
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.rule import STRENGTH, Rule
from streamcov.estimators.graph.sample import Sample
from streamcov.estimators.graph.score import Edges
from streamcov.estimators.graph.significance.p_values import Significance
from streamcov.estimators.graph.significance.staging import significance_for
from streamcov.estimators.graph.sweep import part_tasks, sweep_tasks
from streamcov.prepared.null_law import Floats, tails_between
from streamcov.results.edges import edge_bytes, edge_writer, list_parts, write_empty_part
from streamcov.runtime.execute import Task
from streamcov.runtime.resources import size_text
from streamcov.storage import free_disk

FEWEST_DRAWS, MOST_DRAWS, PAIRS_PER_DRAW = 2**15, 2**21, 4096
PANEL = 1024  # a task's random pairs involve at most twice as many variables
DOUBT = 1e-12  # the chance that the random pairs put the floor of fdr too high
COARSE = 2**44 - 1  # the low bits of a float64 that the histogram ignores: steps of under 0.4%
Written = tuple[Floats, NDArray[np.int64], int]  # a part's coarse strengths, the count of each, and its bytes
CumulativeCounts = tuple[Floats, NDArray[np.int64]]  # distinct strengths, falling, and how many pairs reach each


@dataclass(frozen=True, slots=True)
class Strength:
    """|r|; or with an effective n, the reciprocal of the p-value.

    A pair's p-value is never below that of its |r| on the effective n, so that every edge reaches t.
    """

    effective_n: float | None = None
    significance: Significance | None = None
    surest: float = 0.0  # p-values within this are taken as equal to it, and those beyond `weakest` as infinite
    weakest: float = 1.0

    def __call__(self, edges: Edges) -> Floats:
        if self.effective_n is None:
            return abs(edges.r)
        p = tails_between(abs(edges.r), np.full(len(edges), self.effective_n), self.surest, self.weakest)
        if self.significance:
            hopeful = p <= self.weakest
            own = self.significance.p_values(edges.where(hopeful), self.surest, self.weakest)
            p[hopeful] = np.maximum(p[hopeful], own)
        return np.where(p <= self.weakest, 1 / p.clip(self.surest), 0)


def _drawn(nodes: Nodes, pairs: NDArray[np.intp], strength: Strength) -> Floats:
    return strength(nodes.score.pair_edges(pairs, 0))


def _random_strengths(context: Context, strength: Strength, seed: int) -> tuple[Floats, int]:
    """Those of independent random pairs, falling, and how many were drawn: none if all pairs are as few."""
    nodes, rng = context.nodes, np.random.default_rng([seed, 2])
    draws = min(max(FEWEST_DRAWS, nodes.n_pairs // PAIRS_PER_DRAW), MOST_DRAWS)
    if nodes.n_pairs <= draws:
        return np.zeros(0), 0
    first = rng.integers(len(nodes), size=draws)
    pairs = np.sort([first, (first + rng.integers(1, len(nodes), draws)) % len(nodes)], axis=0)
    tiles = pairs[0] // PANEL * len(nodes) + pairs[1] // PANEL
    order = np.argsort(tiles, kind="stable")
    # A call takes about PANEL pairs of many tiles, or all those of a tile that has more.
    starts = np.flatnonzero(np.diff(tiles[order], prepend=-1))
    starts = starts[np.diff(starts // PANEL, prepend=-1) > 0]
    positions = nodes.positions()[pairs[:, order]]
    calls = [partial(_drawn, nodes, batch, strength) for batch in np.split(positions, starts[1:], axis=1)]
    return -np.sort(-np.concatenate(context.executor.run_small("Random pairs", calls))), draws


def _coarse(strengths: Floats) -> Floats:
    return (strengths.view(np.int64) & ~COARSE).view(float)


def _next_coarse(strengths: Floats) -> Floats:
    return (strengths.view(np.int64) + COARSE + 1).view(float)


def _merged(histograms: Iterable[tuple[Floats, NDArray[np.int64]]]) -> tuple[Floats, NDArray[np.int64]]:
    """Distinct values, rising, with the count of each."""
    values, counts = (
        np.concatenate(column) for column in zip((np.zeros(0), np.zeros(0, int)), *histograms, strict=True)
    )
    distinct, places = np.unique(values, return_inverse=True)
    return distinct, np.bincount(places, counts).astype(np.int64)


def _store(folder: Path, strength: Strength, name: str, batches: Iterable[Edges]) -> Written:
    histogram = _merged([])
    with edge_writer(folder, name, (STRENGTH,)) as writer:
        for edges in batches:
            strengths = strength(edges)
            writer.add(edges.adding(**{STRENGTH: strengths}).columns)
            histogram = _merged([histogram, np.unique(_coarse(strengths), return_counts=True)])
    return *histogram, writer.n_bytes


def _recount(low: float, high: float, _: str, batches: Iterable[Edges]) -> tuple[Floats, NDArray[np.int64]]:
    strengths = (edges.more[STRENGTH] for edges in batches)
    return _merged(np.unique(each[(each >= low) & (each < high)], return_counts=True) for each in strengths)


@dataclass(frozen=True, slots=True)
class RankedPairs:
    context: Context
    folder: Path
    screen: str
    coarse: CumulativeCounts

    @classmethod
    def _written(
        cls, context: Context, folder: Path, screen: str, title: str, tasks: list[Task[Written]]
    ) -> "RankedPairs":
        write_empty_part(folder, (STRENGTH,))
        room, written = free_disk(folder) // 2, 0

        def check(part: Written) -> None:
            nonlocal written
            if (written := written + part[2]) > room:
                raise InputError(
                    f"The pairs that --threshold {context.options.threshold} must rank take over {size_text(room)}, "
                    "half of the free disk. Give a stricter rule, or a number."
                )

        values, counts = _merged(part[:2] for part in context.executor.map(title, tasks, watch=check))
        return cls(context, folder, screen, (values[::-1], np.cumsum(counts[::-1])))

    @classmethod
    def sweep(cls, context: Context, floor: float, strength: Strength) -> "RankedPairs":
        nodes, folder = context.nodes, context.target.work / f"ranked-{floor:.11g}"
        screen, reducer = context.screen(context.data.variables, nodes, floor), partial(_store, folder, strength)
        tasks = sweep_tasks("ranked", nodes.tiles(context.plan), nodes, screen, floor, reducer)
        return cls._written(context, folder, screen.name, "Strong pairs", tasks)

    def tested(self, strength: Strength) -> "RankedPairs":
        """The same pairs, with other strengths."""
        name, parts = f"tested-{strength.surest:.11g}", list_parts(self.folder)
        tasks = part_tasks(parts, partial(_store, self.context.target.work / name, strength))
        keyed = [replace(task, id=(name, part)) for task, part in zip(tasks, parts, strict=True)]
        return self._written(self.context, self.context.target.work / name, self.screen, "Testing", keyed)

    def exact(self, first: int, last: int) -> CumulativeCounts:
        """The counts within those bins of the histogram."""
        values, reached = self.coarse
        reducer = partial(_recount, values[last], _next_coarse(values)[first])
        distinct, counts = _merged(self.context.executor.map("Ranking", part_tasks(list_parts(self.folder), reducer)))
        return distinct[::-1], np.cumsum(counts[::-1]) + (reached[first - 1] if first else 0)


def _by_density(context: Context, share: float) -> tuple[Rule, RankedPairs, int]:
    wanted = max(1, round(share * context.nodes.n_pairs))
    drawn, draws = _random_strengths(context, Strength(), context.options.seed)
    drawn, expected = np.append(drawn, 0), share * draws
    spread = 5 * math.sqrt(expected) + 10
    if not context.options.min_distance:
        likely = Sample.of(context, context.rule(float(drawn[min(int(expected), len(drawn) - 1)])))
        likely.check_size(wanted * edge_bytes(context.columns) if draws else 0)
    while True:
        floor = float(drawn[min(int(expected + spread), len(drawn) - 1)])
        ranked = RankedPairs.sweep(context, floor, Strength())
        found = int(ranked.coarse[1].max(initial=0))
        if found >= wanted or not floor:
            break
        spread *= 4
    if not found:  # no pair has a value
        return context.rule(1.0), ranked, 0
    step = int(ranked.coarse[1].searchsorted(min(wanted, found)))
    values, reached = ranked.exact(step, step)
    cut = reached.searchsorted(min(wanted, found))
    return context.rule(float(values[cut])), ranked, int(reached[cut])


def _tail_bounds(context: Context, level: float, strength: Strength) -> tuple[float, float]:
    """The p-value at Benjamini and Hochberg's cut is likely to be above the first, and is below the second."""
    drawn, draws = _random_strengths(context, strength, context.options.seed)
    if not draws:
        return strength.surest, strength.weakest
    # The cut is the largest p-value that at least the share p / level of all pairs is within.
    tails = np.append(1 / drawn[drawn > 0], strength.weakest)
    counts = np.arange(1, len(tails) + 1)
    most = level * scipy.special.gammainccinv(counts, DOUBT / len(tails)) / draws  # for the p-values below each
    least = level * scipy.special.gammaincinv(counts, 1e-3) / draws
    possible = np.minimum(most, tails)[most >= np.append(0, tails[:-1])]
    high = max(strength.surest, float(possible.max()))
    return min(high, float(least[least >= tails].max(initial=strength.surest))), high


def _discoveries(ranked: RankedPairs, step: float) -> int:
    """The most pairs whose p-values are all within `step` times their number."""

    def hold(strengths: Floats, reached: NDArray[np.int64]) -> NDArray[np.intp]:
        return np.flatnonzero(strengths * reached * step >= 1 - 1e-14)

    values, reached = ranked.coarse
    if not len(possible := hold(_next_coarse(values), reached)):
        return 0
    values, reached = ranked.exact(int(hold(values, reached).max(initial=0)), int(possible[-1]))
    return int(reached[hold(values, reached)].max(initial=0))


def _by_false_discoveries(context: Context, level: float) -> tuple[Rule, RankedPairs, int]:
    """Testing a pair can only raise its p-value, so the cut by |r| alone bounds the true one.

    Exact p-values are dear, and a cut needs none far below itself. So they are first found only near that bound.
    """
    step, n = level / max(1, context.nodes.n_pairs), context.data.effective_n.value
    low, high = _tail_bounds(context, level, Strength(n, None, step, level))
    significance = significance_for(context, context.critical(low), low)
    Sample.of(context, context.significant(significance, step)).guard()
    untested = RankedPairs.sweep(context, context.critical(high), Strength(n, None, step, high))
    most = max(1, _discoveries(untested, step))
    sample = Sample.of(context, context.significant(significance, step * most))
    passing = (sample.edges[0] + 1) / (sample.reaching[sample.thresholds.searchsorted(sample.rule.t)] + 1)
    for share in (0.9 if passing > 0.95 else passing / 3, 0):  # of the most discoveries: a likely least, a certain one
        fewest = max(1, int(share * most))
        ranked = untested.tested(Strength(n, significance, step * fewest, step * most * (1 + 1e-13)))
        if (found := _discoveries(ranked, step)) or fewest == 1:
            break
        values, reached = ranked.coarse
        most = max(1, min(fewest, int(reached[values > 0].max(initial=0))))
    known = 0 if context.options.raise_to else found
    return context.significant(significance, step * max(1, found)), ranked, known


RANKINGS: dict[str, Callable[[Context, float], tuple[Rule, RankedPairs, int]]] = {
    "density": _by_density,
    "fdr": _by_false_discoveries,
}  # each gives the rule, the ranked pairs, and how many of them are edges but for --min-distance
