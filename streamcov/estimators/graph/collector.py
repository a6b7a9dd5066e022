"""Writes the pairs that pass a rule, and counts them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamcov.estimators.graph.null_law import Floats
from streamcov.estimators.graph.rejected import Strongest
from streamcov.estimators.graph.rule import Rule
from streamcov.estimators.graph.score import CORRELATION, Edges, least_size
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


NOT_SIGNIFICANT, TOO_NEAR, BETWEEN_CONTIGS, BYTES = range(4)


class Tally(NamedTuple):
    """What a task, or a whole pass, found."""

    positions: NDArray[np.intp]
    sums: Floats  # (DEGREE and those that follow, positions)
    counts: NDArray[np.intp]  # of the edges that reach each threshold
    others: NDArray[np.intp]  # NOT_SIGNIFICANT and those that follow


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

    def _empty(self) -> Tally:
        sums = np.zeros((2 + 3 * ("distance" in self.columns), self.p))
        return Tally(np.arange(0), sums, np.zeros(len(self.thresholds), np.intp), np.zeros(BYTES + 1, np.intp))

    def __call__(self, name: str, batches: Iterable[Edges]) -> Tally:
        tally, strongest = self._empty(), Strongest(self.scores)
        with edge_writer(self.folder, name, self.columns) as writer:
            for batch in batches:
                edges, *left_out = self.rule.select(batch)
                for kind, pairs in zip((NOT_SIGNIFICANT, TOO_NEAR), left_out, strict=True):
                    if len(pairs):
                        tally.others[kind] += len(pairs)
                        strongest.add(pairs, near=kind == TOO_NEAR)
                        for ends in (pairs.i, pairs.j):
                            np.add.at(tally.sums[REJECTED], ends, 1.0)
                if self.lengths:
                    edges = edges.adding(distance=self.lengths.between(edges.i, edges.j))
                writer.add(edges.columns)
                tally.counts[:] += at_least(edges, self.thresholds, self.rule.score)
                if self.contigs:
                    apart = lookup(self.contigs, edges.i) != lookup(self.contigs, edges.j)
                    tally.others[BETWEEN_CONTIGS] += np.count_nonzero(apart)
                for own, other in ((edges.i, edges.j), (edges.j, edges.i)):
                    np.add.at(tally.sums[DEGREE], own, 1.0)
                    if (distance := edges.more.get("distance")) is not None:
                        np.add.at(tally.sums[WITH_LENGTH], own, 1.0 * np.isfinite(distance))
                        np.add.at(tally.sums[LENGTH], own, np.where(np.isfinite(distance), distance, 0))
                    if self.areas:
                        np.add.at(tally.sums[AREA], own, lookup(self.areas, other)[:, 0])
        tally.others[BYTES], linked = writer.n_bytes, np.flatnonzero(tally.sums[DEGREE] + tally.sums[REJECTED])
        if self.rejected:
            with edge_writer(self.rejected, name, strongest.more) as writer:
                writer.add(strongest.kept().columns)
        return tally._replace(positions=linked, sums=tally.sums[:, linked])

    def run(self, tasks: Sequence[Task[Tally]], check: Callable[[int], None], executor: Executor) -> Tally:
        """`check` is told the bytes written so far, and may raise."""
        total = self._empty()

        def add(own: Tally) -> None:
            positions, sums, counts, others = own
            total.sums[:, positions] += sums
            total.counts[:] += counts
            total.others[:] += others
            check(int(total.others[BYTES]))

        write_empty_part(self.folder, self.columns)
        if self.rejected:
            write_empty_part(self.rejected, ())
        for _ in executor.map("Graph", tasks, per_thread=32, watch=add):
            pass
        checked_parts(self.folder, int(total.counts[0]))
        return total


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
