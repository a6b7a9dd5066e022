"""Upper bounds on the squared covariances within any lag, without computing a covariance.

With G_I the n × n Gram matrix of a block I of variables, the squared covariances between blocks I and J
add up to ⟨G_I, G_J⟩. Pairs within a lag lie in blocks a known number apart. Neighbouring G's add up to
those of blocks twice as wide, so a few offsets at each width cover every lag.
"""

import itertools
from functools import partial

import numpy as np

from streamcov.band.geometry import Floats
from streamcov.band.plan import BandPlan
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import even_spans, length, spans
from streamcov.runtime.standardised import Standardised

# More offsets give tighter bounds. They are dear only for narrow blocks, which are many.
NARROW_REACH, WIDE_REACH, NARROW_LEVELS = 4, 8, 2
BLOCKS_IN_A_READ = 8


def _stretches(plan: BandPlan) -> list[slice]:
    """Blocks start afresh on each contig, which keeps other contigs out of the bounds. Short ones go together."""
    edges = [0]
    for edge in plan.geometry.edges[1:]:
        if edge - edges[-1] >= NARROW_REACH * plan.block_width or edge == plan.p:
            edges.append(edge)
    return [slice(*ends) for ends in itertools.pairwise(edges)]


def _reaches(plan: BandPlan) -> list[int]:
    """The block offsets to keep at each width, up to the width at which one block is a whole stretch."""
    blocks = -(-max(map(length, _stretches(plan))) // plan.block_width)
    return [
        max(1, min(NARROW_REACH if level < NARROW_LEVELS else WIDE_REACH, (blocks - 1) >> level))
        for level in range((blocks - 1).bit_length() + 1)
    ]


class _Level:
    """The latest Gram matrices of one width, and their products so far by offset."""

    def __init__(self, size: int, reaches: list[int]) -> None:
        self.ring, self.mass, self.count = np.zeros((reaches[0] + 1, size)), np.zeros(reaches[0] + 1), 0
        self.wider = _Level(size, reaches[1:]) if reaches[1:] else None

    def slot(self, back: int = 0) -> Floats:
        """Where the next Gram matrix goes, or one that came that many earlier."""
        return self.ring[(self.count - back) % len(self.ring)]

    def advance(self) -> None:
        """Take in the matrix that was written to `slot()`."""
        self.mass += (self.ring @ self.slot())[(self.count - np.arange(len(self.ring))) % len(self.ring)]
        self.count += 1
        if self.wider and self.count % 2 == 0:
            np.add(self.slot(1), self.slot(2), out=self.wider.slot())
            self.wider.advance()

    def finish(self) -> Floats:
        """End a stretch, and give its whole Gram matrix."""
        whole = self.slot(1).copy()
        if self.wider:
            if self.count % 2:
                self.wider.slot()[:] = whole
                self.wider.advance()
            whole = self.wider.finish()
        self.ring[:], self.count = 0, 0
        return whole

    def masses(self) -> list[Floats]:
        """By offset, for this width and each wider one."""
        return [self.mass, *(self.wider.masses() if self.wider else [])]


def _masses(data: Standardised, first: slice, second: slice, plan: BandPlan) -> Floats:
    """The share of these two blocks of observations in every level's masses, end to end, and in the total."""
    shape = length(first), length(second)
    finest, whole = _Level(shape[0] * shape[1], _reaches(plan)), np.zeros(shape[0] * shape[1])
    for stretch in _stretches(plan):
        for panel in spans(stretch.start, stretch.stop, BLOCKS_IN_A_READ * plan.block_width):
            left = data.read(panel, first)
            right = left if first == second else data.read(panel, second)
            for block in spans(0, len(left), plan.block_width):
                np.matmul(left[block].T, right[block], out=finest.slot().reshape(shape))
                finest.advance()
        whole += finest.finish()
    return np.concatenate([*finest.masses(), [whole @ whole]]) * (1 if first == second else 2)


def mass_bounds(data: Standardised, plan: BandPlan, executor: Executor) -> tuple[Floats, float]:
    """For each k, at least the sum of squared products at lags up to k; and that sum over all pairs."""
    pairs = itertools.combinations_with_replacement(even_spans(plan.n, plan.gram_rows), 2)
    tasks = [
        Task(partial(_masses, data, first, second, plan), 2 - (first == second), key=(first, second))
        for first, second in pairs
    ]
    reaches = _reaches(plan)
    *masses, total = np.split(sum(executor.map("Certificate", tasks)), np.cumsum(np.add(reaches, 1)))
    at_most = np.full(plan.geometry.n_lags, np.inf)
    for level, mass in enumerate(masses):
        within = 2 * np.cumsum(mass) - mass[0]
        width = plan.block_width << level
        lags = np.arange(min(len(at_most), reaches[level] * width + 1))
        at_most[lags] = np.minimum(at_most[lags], within[-(-lags // width)])
    return at_most, float(total[0])
