"""The strongest pairs that reach t and are no edges."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from streamcov.estimators.graph.score import Edges
from streamcov.estimators.graph.significance.p_values import REASONS, Significance
from streamcov.results.edges import list_parts, read_batches
from streamcov.results.rejected import MOST_REJECTED, TOO_NEAR
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import spans

NEAR = "near"  # the column that is 1 for a significant pair that is too near
EXPLAINED_AT_ONCE = 25_000


class Strongest:
    """Keeps MOST_REJECTED of the pairs that it is given."""

    def __init__(self, more: tuple[str, ...]) -> None:
        ends, self.more = np.zeros(0, np.int32), (*more, NEAR)
        self._batches = [Edges(ends, ends, np.zeros(0), ends, dict.fromkeys(self.more, np.zeros(0)))]
        self._least, self._count = 0.0, 0

    def add(self, pairs: Edges, near: bool | None = None) -> None:
        pairs = pairs.where(pairs.size >= self._least)
        self._batches.append(pairs if near is None else pairs.adding(**{NEAR: np.full(len(pairs), float(near))}))
        self._count += len(pairs)
        if self._count > 3 * MOST_REJECTED:
            self.kept()

    def kept(self) -> Edges:
        """In no order. Among ties the first positions win, so that rounding and the order of arrival decide nothing."""
        names = self._batches[0].columns
        pairs = Edges.of({name: np.concatenate([batch.columns[name] for batch in self._batches]) for name in names})
        if len(pairs) > MOST_REJECTED:
            sizes = pairs.size.astype(np.float32)
            cut = np.partition(sizes, -MOST_REJECTED)[-MOST_REJECTED]
            kept, tied = sizes > cut, np.flatnonzero(sizes == cut)
            kept[tied[np.lexsort((pairs.j[tied], pairs.i[tied]))[: MOST_REJECTED - kept.sum()]]] = True
            pairs, self._least = pairs.where(kept), float(np.nextafter(cut, np.float32(0)))
        self._batches, self._count = [pairs], len(pairs)
        return pairs


def gather(folder: Path, more: tuple[str, ...], significance: Significance | None, executor: Executor) -> pd.DataFrame:
    """The strongest of those that the tasks left in `folder`, with their reasons."""
    strongest = Strongest(more)
    for path in list_parts(folder).values():
        for batch in read_batches(path):
            strongest.add(Edges.of(batch))
    pairs = strongest.kept()
    pairs = pairs.take(np.lexsort((pairs.j, pairs.i)))
    reasons, weak = np.full(len(pairs), TOO_NEAR, object), np.flatnonzero(pairs.more[NEAR] == 0)
    if significance and len(weak):
        groups = spans(0, len(weak), EXPLAINED_AT_ONCE)
        tasks = [Task(partial(significance.views[0].reasons, pairs.take(weak[group]))) for group in groups]
        reasons[weak] = np.array(REASONS, object)[np.concatenate(executor.run("Reasons", tasks))]
    table = pd.DataFrame({name: pairs.columns[name] for name in ("i", "j", "r", *more)} | {"reason": reasons})
    return table.iloc[np.argsort(-pairs.size.round(12), kind="stable")].reset_index(drop=True)
