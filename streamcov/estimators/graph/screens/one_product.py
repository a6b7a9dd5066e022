"""The usual screen: one product of encoded vectors for each pair."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.backends.screen.base import EPSILON, TAIL, Bounds, Candidates, ScreenBackend
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.plan import GraphPlan
from streamcov.estimators.graph.screens.margins import Margins
from streamcov.pairs.tile import Tile
from streamcov.prepared.null_law import Floats
from streamcov.prepared.standardised import CACHED_VALUES
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import Grid, compact, length, spans
from streamcov.runtime.panels import Panels, Workspace, WritablePanels

SLACK = 1e-5  # covers ties, and the rounding of the bounds and of the test itself


def tails(squares: NDArray[np.floating]) -> NDArray[np.floating]:
    """The length that is left of unit vectors after these squares, rounded up."""
    return np.sqrt((1 - squares).clip(0) + 1e-9)


def _encode(
    nodes: Nodes, backend: ScreenBackend, n_rows: int, out: WritablePanels | None, box: int, own: slice, peaks: Floats
) -> Bounds:
    positions, encoded, bounds = nodes.positions(own), [], np.empty((3, length(own)), np.float32)
    for group in spans(0, len(positions), max(1, CACHED_VALUES // n_rows)):
        z = nodes.data.read(compact(positions[group]), slice(0, n_rows))
        vectors, bounds[:, group] = backend.encode(z, peaks[group])
        encoded += [vectors.reshape(len(z), -1)] if out else []
        if n_rows < nodes.data.n:
            bounds[TAIL, group] = tails(np.einsum("ij,ij->i", z, z))
    if out:
        out.write(box, 0, np.concatenate(encoded))
    return bounds


@dataclass(frozen=True, slots=True)
class OneProductScreen:
    """Quantised vectors are staged. Floats would take four times the room, so each task makes its own."""

    backend: ScreenBackend
    margins: Margins
    n_rows: int  # the first observations, which are multiplied
    staged: Panels | None  # by node
    bounds_table: Panels  # by node
    memory: int

    @classmethod
    def of(
        cls,
        backend: ScreenBackend,
        margins: Margins,
        n_rows: int,
        peaks: Floats,
        workspace: Workspace,
        plan: GraphPlan,
        executor: Executor,
    ) -> "OneProductScreen":
        boxes, words = Grid.regular(len(peaks), plan.encoded_width(n_rows)), math.prod(backend.shape(n_rows))
        staged = workspace.panels(boxes, Grid.regular(words), np.int32) if backend.top_level else None
        encode = partial(_encode, margins.nodes, backend, n_rows, staged)
        tasks = [Task(partial(encode, box, *boxes.slices(box), peaks[boxes.slices(box)])) for box in range(len(boxes))]
        bounds = workspace.table(*np.concatenate(executor.run("Quantising", tasks), axis=1))
        return cls(backend, margins, n_rows, staged, bounds, plan.screen_bytes)

    @property
    def name(self) -> str:
        return self.backend.name

    @property
    def shape(self) -> tuple[int, int]:
        return self.backend.shape(self.n_rows)

    def vectors(self, own: slice, runs: slice) -> NDArray[Any]:
        nodes, words = self.margins.nodes, self.shape[1]
        if self.staged:
            return self.staged.read(own, slice(runs.start * words, runs.stop * words)).reshape(length(own), -1, words)
        rows = slice(*(min(end * self.backend.run_rows(words), self.n_rows) for end in (runs.start, runs.stop)))
        z = nodes.data.read(compact(nodes.positions(own)), rows, np.float32)
        return self.backend.encode(z, None, (length(runs), words))[0]

    def bounds(self, own: slice, partners: slice) -> Bounds:
        return self.margins.widened(self.bounds_table.read(own).T.copy(), own, partners)

    def candidates(self, tile: Tile[slice], t: float) -> Iterator[Candidates]:
        # The runs' sums are added in float32, and quantised vectors are at most twice as long as unit ones.
        floor = t - (SLACK + 8 * EPSILON * self.shape[0]) * self.margins.magnification
        return self.backend.here().candidates(tile, self, floor, self.memory)
