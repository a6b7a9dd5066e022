"""Upper bounds on the squared covariances within any lag, without computing a covariance.

With G_I the n × n Gram matrix of a block I of variables, the squared covariances between blocks I and J
add up to ⟨G_I, G_J⟩. Pairs within a lag lie in blocks a known number apart. Neighbouring G's add up to
those of blocks twice as wide, so a few offsets at each width cover every lag.
"""

import itertools
from functools import partial

import numpy as np

from streamcov.band.plan import BandPlan
from streamcov.band.sure import Floats
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import even_spans, length, spans
from streamcov.runtime.standardised import Standardised

# More offsets give tighter bounds. They are dear only for narrow blocks, which are many.
NARROW_REACH, WIDE_REACH, NARROW_LEVELS = 4, 8, 2
BLOCKS_IN_A_READ = 8


def _reaches(plan: BandPlan) -> list[int]:
    """The block offsets to keep at each width, up to the width at which they span all variables."""
    reaches = [NARROW_REACH]
    while reaches[-1] * plan.block_width << (len(reaches) - 1) < plan.p:
        reaches.append(NARROW_REACH if len(reaches) < NARROW_LEVELS else WIDE_REACH)
    return reaches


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

    def finish(self) -> list[Floats]:
        """The masses by offset, for this width and each wider one."""
        if not self.wider:
            return [self.mass]
        if self.count % 2:
            self.wider.slot()[:] = self.slot(1)
            self.wider.advance()
        return [self.mass, *self.wider.finish()]


def _masses(data: Standardised, first: slice, second: slice, plan: BandPlan) -> Floats:
    """The share of these two blocks of observations in every level's masses, end to end."""
    shape = length(first), length(second)
    finest = _Level(shape[0] * shape[1], _reaches(plan))
    for panel in spans(0, data.p, BLOCKS_IN_A_READ * plan.block_width):
        left = data.read(panel, first)
        right = left if first == second else data.read(panel, second)
        for block in spans(0, len(left), plan.block_width):
            np.matmul(left[block].T, right[block], out=finest.slot().reshape(shape))
            finest.advance()
    return np.concatenate(finest.finish()) * (1 if first == second else 2)


def mass_bounds(data: Standardised, plan: BandPlan, executor: Executor) -> tuple[Floats, float]:
    """For each k, at least the sum of squared products at lags up to k; and that sum over all lags."""
    pairs = itertools.combinations_with_replacement(even_spans(plan.n, plan.gram_rows), 2)
    tasks = [Task(partial(_masses, data, first, second, plan), 2 - (first == second)) for first, second in pairs]
    reaches = _reaches(plan)
    masses = np.split(sum(executor.map("Certificate", tasks)), np.cumsum(np.add(reaches, 1))[:-1])
    at_most = np.full(plan.p, np.inf)
    for level, mass in enumerate(masses):
        within = 2 * np.cumsum(mass) - mass[0]
        width = plan.block_width << level
        lags = np.arange(min(plan.p, reaches[level] * width + 1))
        at_most[lags] = np.minimum(at_most[lags], within[-(-lags // width)])
    return at_most, float(within[-1])
