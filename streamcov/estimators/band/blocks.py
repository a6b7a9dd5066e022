"""The used variables in an order that keeps blocks of them compact, and the least lag between two blocks."""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.band.geometry import Floats
from streamcov.estimators.band.plan import STRIP
from streamcov.estimators.band.sure import Lags
from streamcov.kernels.distance import (
    EARTH_RADIUS_KM,
    EVEN_LAGS,
    Ruler,
    compare_boxes,
    distance_of,
    halving_order,
    separations,
)
from streamcov.kernels.float_products import GROUP
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import spans
from streamcov.runtime.panels import Panels, Workspace

MOST_BLOCKS, BOXES_IN_A_BLOCK = 2304, 15
BOX = STRIP // BOXES_IN_A_BLOCK
GROWTH = 1.001  # from one uneven lag to the next
BEYOND = 8  # a smooth taper may want a τ of several times the span
Order = NDArray[np.intp]


def block_width(n: int, p: int, on_sphere: bool) -> int:
    """Comparing two blocks takes n² / 2 multiply-adds, which must stay under the cost of the near tiles."""
    return STRIP * math.ceil(p / STRIP / min(MOST_BLOCKS, max(64, math.isqrt((8000 if on_sphere else 3000) * p // n))))


def compact_order(points: Floats, on_sphere: bool, width: int) -> Order:
    return halving_order(points, (width, STRIP, GROUP, BOX)) if on_sphere else np.lexsort(points.T[:2])


def _span_and_spacing(points: Floats, on_sphere: bool) -> tuple[float, float]:
    """At least the greatest finite distance, and the usual distance to a neighbour. The points are in order."""
    steps = distance_of(separations(np.diff(points, axis=0), on_sphere), on_sphere)
    if on_sphere:
        span = distance_of(np.sum(np.ptp(points, axis=0) ** 2) * (1 + 1e-9), True)
        spacings = np.minimum(steps[1:], steps[:-1]) if len(steps) > 1 else steps
    else:
        ends = np.flatnonzero(np.append(np.isinf(steps), True))
        span, spacings = np.max(points[ends, 0] - points[np.append(0, ends[:-1] + 1), 0]), steps
    spacings = spacings[np.isfinite(spacings) & (spacings > 1e-13 * span)]  # not the rounding of equal points
    return float(span), float(np.median(spacings)) if len(spacings) else float(span) or 1.0


def _growing(start: int, stop: float, factor: float) -> NDArray[np.int64]:
    counts = (start * factor ** np.arange(math.log(stop / start, factor))).astype(np.int64)
    return counts[counts < stop]


def _in_steps(counts: NDArray[np.int64], power: int) -> Any:
    """The numbers that users would type: 0.3, not 3 × 0.1."""
    return counts / 10.0**-power if power < 0 else counts * (10**power if power < 4 else 10.0**power)


def make_lags(points: Floats, on_sphere: bool, smooth: bool, tau: float | None) -> tuple[Lags, float]:
    """The lags, and their step: a power of ten well under the spacing, and finer still for a smooth taper."""
    span, spacing = _span_and_spacing(points, on_sphere)
    power = math.floor(math.log10(spacing / (2 if not smooth else 20 if on_sphere else 200)))
    if on_sphere:
        power = min(power, 0)
    elif not smooth and not (points[:, 0] % 1).any():
        power = max(power, 0)
    steps = int(span / 10.0**power * (1 + 1e-15)) + 1
    counts = np.concatenate([np.arange(1, min(steps, EVEN_LAGS)), _growing(EVEN_LAGS, steps, GROWTH), [steps]])
    taus = _in_steps(counts, power)
    step = taus[0].item()
    if tau and tau < taus[-1]:
        taus = np.union1d(taus, tau)
    bounds = np.concatenate([[0, 0], taus])
    if smooth:  # on the sphere, Gaspari and Cohn's taper is positive definite only up to the antipodes
        most = min(BEYOND * taus[-1], np.pi * EARTH_RADIUS_KM if on_sphere else np.inf)
        taus = np.union1d(taus, _in_steps(_growing(steps, most / step, GROWTH**10), power))
    return Lags(bounds, (bounds[1:] + bounds[:-1]) / 2, taus), step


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


def _compare(boxes: Panels, own: slice, ruler: SharedRuler) -> Any:
    parts = boxes.read(slice(0, 7)).reshape(7, -1, BOXES_IN_A_BLOCK)
    blocks = np.vstack([parts[:3].min(axis=2), parts[3:6].max(axis=2), parts[6].sum(axis=1)])
    return compare_boxes(blocks, parts, own.start, own.stop, ruler.make(), ruler.graded())


def compare_blocks(
    points: Floats, variances: Floats, width: int, ruler: SharedRuler, workspace: Workspace, executor: Executor
) -> tuple[NDArray[np.uint32], Floats]:
    """The least lag between each block and each later one.

    And B by the grade of that lag, and by a grade no earlier than each pair's own.
    """
    starts = np.arange(0, len(points), width // BOXES_IN_A_BLOCK)
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    table = np.vstack([low.T, high.T, np.add.reduceat(variances, starts)])
    table = np.pad(table, ((0, 0), (0, -len(starts) % BOXES_IN_A_BLOCK)), "edge")
    table[6, len(starts) :] = 0
    boxes = workspace.matrix(table)
    tasks = [Task(partial(_compare, boxes, own, ruler)) for own in spans(0, -(-len(points) // width), 256)]
    least, products = [], np.zeros(1)
    for rows, part in executor.map("Distances", tasks, per_thread=4):
        least.append(rows)
        products = products + part
    return np.vstack(least), products
