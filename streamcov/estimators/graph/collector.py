"""Writes the pairs that pass a rule, and counts them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamcov.estimators.graph.rejected import Strongest
from streamcov.estimators.graph.rule import Rule
from streamcov.estimators.graph.score import CORRELATION, Edges, least_size
from streamcov.prepared.null_law import Floats
from streamcov.prepared.places import Places
from streamcov.results.edges import checked_parts, edge_writer, write_empty_part
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.panels import Panels, Workspace, lookup

STEPS = 200  # correlations are counted at the multiples of 1 / STEPS
DEGREE, REJECTED, WITH_LENGTH, LENGTH, AREA = range(5)  # the sums over each variable's pairs


def counted_thresholds(t: float, score: str, typical: float = 1.0) -> Floats:
    """The thresholds at which edges are counted: t and others on both sides of it, rising."""
    if score == CORRELATION:
        return np.union1d(np.arange(1, STEPS + 1) / STEPS, t)
    return np.union1d((t or typical) * 2 ** (np.arange(-80, 160) / 16), t)


def at_least(edges: Edges, thresholds: Floats, score: str) -> NDArray[np.intp]:
    return len(edges) - np.sort(edges.size).searchsorted(least_size(thresholds, score))


class Tally(NamedTuple):
    """What a task, or a whole pass, found."""

    positions: NDArray[np.intp]
    sums: Floats  # (DEGREE and those that follow, positions)
    counts: NDArray[np.intp]  # of the edges that reach each threshold
    not_significant: int = 0
    too_near: int = 0
    between_contigs: int = 0
    n_bytes: int = 0


@dataclass(frozen=True, slots=True)
class Collector:
    """The reducer that makes a graph of batches of pairs."""

    rule: Rule
    thresholds: Floats  # from t upward
    folder: Path
    p: int
    columns: tuple[str, ...]  # beyond i, j, r and n
    lengths: Places | None = None  # gives the column distance, unless the pairs come with it
    areas: Panels | None = None
    contigs: Panels | None = None  # each position's, as a number
    rejected: Path | None = None  # where each task leaves the strongest pairs that the rule rejects

    @property
    def scores(self) -> tuple[str, ...]:
        """The columns that a pair comes with."""
        return tuple(name for name in self.columns if name != "distance")

    def _zeros(self) -> tuple[Floats, NDArray[np.intp]]:
        return np.zeros((2 + 3 * ("distance" in self.columns), self.p)), np.zeros(len(self.thresholds), np.intp)

    def _add_ends(self, edges: Edges, sums: Floats) -> None:
        for own, other in ((edges.i, edges.j), (edges.j, edges.i)):
            np.add.at(sums[DEGREE], own, 1.0)
            if (distance := edges.more.get("distance")) is not None:
                np.add.at(sums[WITH_LENGTH], own, 1.0 * np.isfinite(distance))
                np.add.at(sums[LENGTH], own, np.where(np.isfinite(distance), distance, 0))
            if self.areas:
                np.add.at(sums[AREA], own, lookup(self.areas, other)[:, 0])

    def __call__(self, name: str, batches: Iterable[Edges]) -> Tally:
        (sums, counts), strongest = self._zeros(), Strongest(self.scores)
        not_significant = too_near = between_contigs = 0
        with edge_writer(self.folder, name, self.columns) as writer:
            for edges, weak, near in map(self.rule.select, batches):
                not_significant, too_near = not_significant + len(weak), too_near + len(near)
                for pairs in filter(len, (weak, near)):
                    strongest.add(pairs, near=pairs is near)
                    np.add.at(sums[REJECTED], np.append(pairs.i, pairs.j), 1.0)
                if self.lengths:
                    edges = edges.adding(distance=self.lengths.between(edges.i, edges.j))
                if self.contigs:
                    between_contigs += int(np.sum(lookup(self.contigs, edges.i) != lookup(self.contigs, edges.j)))
                writer.add(edges.columns)
                counts += at_least(edges, self.thresholds, self.rule.score)
                self._add_ends(edges, sums)
        if self.rejected:
            with edge_writer(self.rejected, name, strongest.more) as rejected_writer:
                rejected_writer.add(strongest.kept().columns)
        linked = np.flatnonzero(sums[DEGREE] + sums[REJECTED])
        return Tally(linked, sums[:, linked], counts, not_significant, too_near, between_contigs, writer.n_bytes)

    def run(self, tasks: Sequence[Task[Tally]], check: Callable[[int], None], executor: Executor) -> Tally:
        """`check` is told the bytes written so far, and may raise."""
        (sums, counts), totals = self._zeros(), np.zeros(4, int)
        write_empty_part(self.folder, self.columns)
        if self.rejected:
            write_empty_part(self.rejected, ())

        def watch(found: Tally) -> None:
            totals[:] += found[3:]
            check(totals[-1])

        for positions, own_sums, own_counts, *_ in executor.map("Graph", tasks, per_thread=32, watch=watch):
            sums[:, positions] += own_sums
            counts += own_counts
        checked_parts(self.folder, int(counts[0]))
        return Tally(np.arange(self.p), sums, counts, *totals.tolist())


def contig_table(contigs: Any, workspace: Workspace) -> Panels | None:
    """From each variable's contig; None unless there are several."""
    numbers, names = pd.factorize(np.ravel([] if contigs is None else contigs))
    return workspace.table(numbers) if len(names) > 1 else None


def per_variable(total: Tally, areas: Floats | None) -> dict[str, Any]:
    """The maps of a whole pass. An edge between contigs has no length."""
    maps: dict[str, Any] = {"degree": total.sums[DEGREE].astype(np.int64)}
    if len(total.sums) > LENGTH:
        with np.errstate(invalid="ignore"):
            maps["mean_edge_length"] = total.sums[LENGTH] / total.sums[WITH_LENGTH]
    return maps if areas is None else maps | {"area": areas, "area_weighted_degree": total.sums[AREA]}
