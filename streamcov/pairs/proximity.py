"""An order of points that keeps blocks of them compact, and the least lag between any two blocks.

A *lag* is here a range of distances, and a *grade* is a run of lags. Two blocks are compared by the boxes around them,
or if they are close by the smaller boxes around a few of their points.
"""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.distance import Floats, Ruler, compare_boxes, halving_order
from streamcov.pairs.near import STRIP
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import spans
from streamcov.runtime.panels import Panels, Workspace

BOXES_IN_A_BLOCK = 15
BOX = STRIP // BOXES_IN_A_BLOCK


def compact_order(points: Floats, on_sphere: bool, width: int) -> NDArray[np.intp]:
    """Blocks of that width are compact. So are the strips in them, each three boxes of a strip, and each box."""
    return halving_order(points, (width, STRIP, 3 * BOX, BOX)) if on_sphere else np.lexsort(points.T[:2])


@dataclass(frozen=True, slots=True)
class SharedRuler:
    """A Ruler that tasks make for themselves, since its tables would flood a scheduler."""

    bounds: Panels
    on_sphere: bool

    def make(self) -> Ruler:
        return _ruler(self.bounds.read(slice(0, 1)).tobytes(), self.on_sphere)[0]

    def graded(self) -> NDArray[np.uint32]:
        """Each lag's grade."""
        return _ruler(self.bounds.read(slice(0, 1)).tobytes(), self.on_sphere)[1]


@lru_cache(maxsize=1)
def _ruler(stored: bytes, on_sphere: bool) -> tuple[Ruler, NDArray[np.uint32]]:
    bounds = np.frombuffer(stored).copy()
    graded = grades(bounds).searchsorted(np.arange(len(bounds)), "right") - 1
    return Ruler.of(bounds, on_sphere), graded.astype(np.uint32)


def grades(bounds: Floats) -> NDArray[np.intp]:
    """The first lag of each grade, about 2% of the distance wide. The last grade is for the pairs without a lag."""
    steps = np.floor(np.log(bounds[2:] / bounds[2]) / math.log(1.02))
    return np.union1d(2 + np.flatnonzero(np.diff(steps, prepend=-1)), [0, 1, len(bounds) - 1])


def _compare(table: Panels, own: slice, ruler: SharedRuler) -> Any:
    boxes = table.read(slice(0, 7)).reshape(7, -1, BOXES_IN_A_BLOCK)  # two corners and a weight
    blocks = np.vstack([boxes[:3].min(axis=2), boxes[3:6].max(axis=2), boxes[6].sum(axis=1)])
    return compare_boxes(blocks, boxes, own.start, own.stop, ruler.make(), ruler.graded())


def compare_blocks(
    points: Floats, weights: Floats, width: int, ruler: SharedRuler, workspace: Workspace, executor: Executor
) -> tuple[NDArray[np.uint32], Floats]:
    """The least lag between each block and each later one.

    And the sums of ``weights[i] * weights[j]`` over the ordered pairs, as a matrix: by the grade of their blocks' least
    lag, and by a grade no earlier than the pair's own.
    """
    starts = np.arange(0, len(points), width // BOXES_IN_A_BLOCK)
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    table = np.vstack([low.T, high.T, np.add.reduceat(weights, starts)])
    table = np.pad(table, ((0, 0), (0, -len(starts) % BOXES_IN_A_BLOCK)), "edge")
    table[6, len(starts) :] = 0
    boxes = workspace.matrix(table)
    tasks = [Task(partial(_compare, boxes, own, ruler)) for own in spans(0, -(-len(points) // width), 256)]
    least, products = [], np.zeros(1)
    for rows, share in executor.map("Distances", tasks, per_thread=4):
        least.append(rows)
        products = products + share
    return np.vstack(least), products
