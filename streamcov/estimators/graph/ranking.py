"""The rules that rank all pairs, fdr and density, without holding them.

Random pairs give a floor under the threshold. One sweep stores the pairs above it as candidates, each with its
*strength*: |r|, or the reciprocal of its p-value. A coarse census of those, and an exact one of the few that it
leaves in doubt, then give the cut.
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
from streamcov.estimators.graph.context import Setting
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.null_law import Floats, tails_between
from streamcov.estimators.graph.rule import STRENGTH, Rule
from streamcov.estimators.graph.sample import Sample
from streamcov.estimators.graph.score import Edges
from streamcov.estimators.graph.significance.p_values import Significance
from streamcov.estimators.graph.significance.staging import significance_for
from streamcov.estimators.graph.sweep import part_tasks, sweep_tasks
from streamcov.results.edges import edge_bytes, edge_writer, list_parts, write_empty_part
from streamcov.runtime.execute import Task
from streamcov.runtime.resources import size_text
from streamcov.storage import free_disk

FEWEST_DRAWS, MOST_DRAWS, PAIRS_PER_DRAW = 2**15, 2**21, 4096
PANEL = 1024  # a task's random pairs involve at most twice as many variables
DOUBT = 1e-12  # the chance that the random pairs put the floor of fdr too high
COARSE = 2**44 - 1  # the low bits of a float64 that the first census ignores: steps of under 0.4%
Written = tuple[Floats, NDArray[np.int64], int]  # a part's coarse strengths, the count of each, and its bytes
Census = tuple[Floats, NDArray[np.int64]]  # distinct strengths, falling, and how many pairs reach each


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


def _random_strengths(setting: Setting, strength: Strength, seed: int) -> tuple[Floats, int]:
    """Those of independent random pairs, falling, and how many were drawn: none if all pairs are as few."""
    nodes, rng = setting.nodes, np.random.default_rng([seed, 2])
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
    positions = nodes.positions(slice(0, len(nodes)))[pairs[:, order]]
    calls = [partial(_drawn, nodes, part, strength) for part in np.split(positions, starts[1:], axis=1)]
    return -np.sort(-np.concatenate(setting.executor.run_small("Random pairs", calls))), draws


def _coarse(strengths: Floats) -> Floats:
    return (strengths.view(np.int64) & ~COARSE).view(float)


def _next_coarse(strengths: Floats) -> Floats:
    return (strengths.view(np.int64) + COARSE + 1).view(float)


def _merged(parts: Iterable[tuple[Floats, NDArray[np.int64]]]) -> tuple[Floats, NDArray[np.int64]]:
    """Distinct values, rising, with the count of each."""
    values, counts = (np.concatenate(column) for column in zip((np.zeros(0), np.zeros(0, int)), *parts, strict=True))
    distinct, places = np.unique(values, return_inverse=True)
    return distinct, np.bincount(places, counts).astype(np.int64)


def _store(folder: Path, strength: Strength, name: str, batches: Iterable[Edges]) -> Written:
    census = _merged([])
    with edge_writer(folder, name, (STRENGTH,)) as writer:
        for edges in batches:
            strengths = strength(edges)
            writer.add(edges.adding(**{STRENGTH: strengths}).columns)
            census = _merged([census, np.unique(_coarse(strengths), return_counts=True)])
    return *census, writer.n_bytes


def _recount(low: float, high: float, _: str, batches: Iterable[Edges]) -> tuple[Floats, NDArray[np.int64]]:
    strengths = (edges.more[STRENGTH] for edges in batches)
    return _merged(np.unique(each[(each >= low) & (each < high)], return_counts=True) for each in strengths)


@dataclass(frozen=True, slots=True)
class Candidates:
    setting: Setting
    folder: Path
    screen: str
    coarse: Census

    @classmethod
    def _written(
        cls, setting: Setting, folder: Path, screen: str, title: str, tasks: list[Task[Written]]
    ) -> "Candidates":
        write_empty_part(folder, (STRENGTH,))
        room, written = free_disk(folder) // 2, 0

        def check(part: Written) -> None:
            nonlocal written
            if (written := written + part[2]) > room:
                raise InputError(
                    f"The pairs that --threshold {setting.options.threshold} must rank take over {size_text(room)}, "
                    "half of the free disk. Give a stricter rule, or a number."
                )

        values, counts = _merged(part[:2] for part in setting.executor.map(title, tasks, watch=check))
        return cls(setting, folder, screen, (values[::-1], np.cumsum(counts[::-1])))

    @classmethod
    def sweep(cls, setting: Setting, floor: float, strength: Strength) -> "Candidates":
        folder, screen = (
            setting.spare / f"candidates-{floor:.11g}",
            setting.screen(setting.variables, setting.nodes, floor),
        )
        tasks = sweep_tasks(setting.nodes, screen, floor, partial(_store, folder, strength), setting.plan)
        return cls._written(setting, folder, screen.name, "Candidates", tasks)

    def tested(self, strength: Strength) -> "Candidates":
        """The same pairs, with other strengths."""
        name, parts = f"tested-{strength.surest:.11g}", list_parts(self.folder)
        tasks = part_tasks(parts, partial(_store, self.setting.spare / name, strength))
        keyed = [replace(task, key=(name, part)) for task, part in zip(tasks, parts, strict=True)]
        return self._written(self.setting, self.setting.spare / name, self.screen, "Testing", keyed)

    def exact(self, first: int, last: int) -> Census:
        """The census within those coarse steps."""
        values, reached = self.coarse
        reducer = partial(_recount, values[last], _next_coarse(values)[first])
        distinct, counts = _merged(self.setting.executor.map("Ranking", part_tasks(list_parts(self.folder), reducer)))
        return distinct[::-1], np.cumsum(counts[::-1]) + (reached[first - 1] if first else 0)


def _by_density(setting: Setting, share: float) -> tuple[Rule, Candidates, int]:
    wanted = max(1, round(share * setting.nodes.n_pairs))
    drawn, draws = _random_strengths(setting, Strength(), setting.options.seed)
    drawn, expected = np.append(drawn, 0), share * draws
    spread = 5 * math.sqrt(expected) + 10
    if not setting.options.min_distance:
        likely = Sample.of(setting, setting.rule(float(drawn[min(int(expected), len(drawn) - 1)])))
        likely.check_size(wanted * edge_bytes(setting.columns) if draws else 0)
    while True:
        floor = float(drawn[min(int(expected + spread), len(drawn) - 1)])
        candidates = Candidates.sweep(setting, floor, Strength())
        found = int(candidates.coarse[1].max(initial=0))
        if found >= wanted or not floor:
            break
        spread *= 4
    if not found:  # no pair has a value
        return setting.rule(1.0), candidates, 0
    step = int(candidates.coarse[1].searchsorted(min(wanted, found)))
    values, reached = candidates.exact(step, step)
    cut = reached.searchsorted(min(wanted, found))
    return setting.rule(float(values[cut])), candidates, int(reached[cut])


def _tail_bounds(setting: Setting, level: float, strength: Strength) -> tuple[float, float]:
    """The p-value at Benjamini and Hochberg's cut is likely to be above the first, and is below the second."""
    drawn, draws = _random_strengths(setting, strength, setting.options.seed)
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


def _discoveries(candidates: Candidates, step: float) -> int:
    """The most pairs whose p-values are all within `step` times their number."""

    def hold(strengths: Floats, reached: NDArray[np.int64]) -> NDArray[np.intp]:
        return np.flatnonzero(strengths * reached * step >= 1 - 1e-14)

    values, reached = candidates.coarse
    if not len(possible := hold(_next_coarse(values), reached)):
        return 0
    values, reached = candidates.exact(int(hold(values, reached).max(initial=0)), int(possible[-1]))
    return int(reached[hold(values, reached)].max(initial=0))


def _by_false_discoveries(setting: Setting, level: float) -> tuple[Rule, Candidates, int]:
    """Testing a pair can only raise its p-value, so the cut by |r| alone bounds the true one.

    Exact p-values are dear, and a cut needs none far below itself. So they are first found only near that bound.
    """
    step, n = level / max(1, setting.nodes.n_pairs), setting.effective_n
    low, high = _tail_bounds(setting, level, Strength(n, None, step, level))
    significance = significance_for(setting, setting.critical(low), low)
    Sample.of(setting, setting.significant(significance, step)).guard()
    untested = Candidates.sweep(setting, setting.critical(high), Strength(n, None, step, high))
    most = max(1, _discoveries(untested, step))
    sample = Sample.of(setting, setting.significant(significance, step * most))
    passing = (sample.edges[0] + 1) / (sample.reaching[sample.thresholds.searchsorted(sample.rule.t)] + 1)
    for share in (0.9 if passing > 0.95 else passing / 3, 0):  # of the most discoveries: a likely least, a certain one
        fewest = max(1, int(share * most))
        candidates = untested.tested(Strength(n, significance, step * fewest, step * most * (1 + 1e-13)))
        if (found := _discoveries(candidates, step)) or fewest == 1:
            break
        values, reached = candidates.coarse
        most = max(1, min(fewest, int(reached[values > 0].max(initial=0))))
    known = 0 if setting.options.raise_to else found
    return setting.significant(significance, step * max(1, found)), candidates, known


RANKINGS: dict[str, Callable[[Setting, float], tuple[Rule, Candidates, int]]] = {
    "density": _by_density,
    "fdr": _by_false_discoveries,
}  # each gives the rule, the candidates, and how many of them are edges but for --min-distance
