"""Upper bounds on the squared covariances within any lag, without computing a covariance.

With G_I the n × n Gram matrix of a block I of variables, the squared covariances between blocks I and J
add up to ⟨G_I, G_J⟩. Pairs within a lag lie in blocks a known number apart. Neighbouring G's add up to
those of blocks twice as wide, so a few offsets at each width cover every lag.
"""

import itertools
import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from streamcov.estimators.band.geometry import Floats
from streamcov.estimators.band.plan import BandPlan
from streamcov.kernels.emitter import aligned
from streamcov.kernels.float_products import GROUP, add_block
from streamcov.prepared.standardised import CACHED_VALUES, Standardised
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import length, spans
from streamcov.runtime.panels import Workspace

# More offsets give tighter bounds. They are dear only for narrow blocks, which are many.
NARROW_REACH, WIDE_REACH, NARROW_LEVELS = 4, 8, 2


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


def _masses(sides: tuple[Standardised, Standardised], first: slice, second: slice, plan: BandPlan) -> Floats:
    """The share of these two blocks of observations in every level's masses, end to end, and in the total."""
    starts, counts = np.cumsum([0, *np.add(_reaches(plan), 1)]), (-(-length(rows) // GROUP) for rows in (first, second))
    # One triangle stands for both.
    pairs = np.array(
        [(u, v, 1 + (first != second or u != v)) for u, v in np.ndindex(*counts) if first != second or u <= v]
    )
    rings = aligned((len(pairs), starts[-1], GROUP**2), np.float64)
    masses, whole = np.zeros(starts[-1]), np.zeros((len(pairs), GROUP**2))
    for stretch in _stretches(plan):
        for count, block in enumerate(spans(stretch.start, stretch.stop, plan.block_width)):
            own = sides[0].held(block, length(first))
            other = own if sides[1] is sides[0] else sides[1].held(block, length(second))
            left = own[0].groups(own[1], first, of_rows=True)
            right = left if first == second else other[0].groups(other[1], second, of_rows=True)
            add_block(left, right, pairs, rings, starts, count, block.stop == stretch.stop, masses)
        whole += rings[:, starts[-2]]
    return np.append(masses, np.einsum("k,ki,ki->", pairs[:, 2], whole, whole))


def _row_blocks(rows: slice, plan: BandPlan) -> list[slice]:
    """Of whole groups, nearly equal, and at least two if there are that many."""
    groups = -(-length(rows) // GROUP)
    ends = np.linspace(0, groups, max(min(2, groups), -(-groups * GROUP // plan.gram_rows)) + 1).round().astype(int)
    return [
        slice(rows.start + a, min(rows.start + b, rows.stop)) for a, b in itertools.pairwise((GROUP * ends).tolist())
    ]


def _sum(
    pairs: list[tuple[tuple[Standardised, Standardised], slice, slice]], plan: BandPlan, executor: Executor
) -> Floats:
    tasks = [
        Task(
            partial(_masses, sides, first, second, plan),
            length(first) * length(second) / (1 + (first == second)),
            id=("certificate by index", first, second, plan.block_width, sides[0] is sides[1]),
        )
        for sides, first, second in pairs
    ]
    return sum(executor.map("Certificate", tasks), np.zeros(1))


def _all_masses(data: Standardised, plan: BandPlan, executor: Executor) -> Floats:
    """Every level's masses by offset, end to end, and then the sum of squared products over all pairs."""
    pairs = itertools.combinations_with_replacement(_row_blocks(slice(0, plan.n), plan), 2)
    return _sum([((data, data), *pair) for pair in pairs], plan, executor)


def _added_masses(data: Standardised, old_n: int, plan: BandPlan, workspace: Workspace, executor: Executor) -> Floats:
    """What the rows from `old_n` on add to the masses of the earlier ones, at the same gains.

    Masses add up over pairs of rows. The earlier rows keep their own mean, and the new ones are centred so that
    their products also carry the shift of the mean, after Chan, Golub and LeVeque.
    """
    new, panels = slice(old_n, plan.n), spans(0, plan.p, max(1, CACHED_VALUES * 16 // (plan.n - old_n)))
    sums = np.concatenate(executor.run("New rows", [Task(partial(_sums, data, panel, new)) for panel in panels]))
    old_mean, new_mean = -sums / old_n, sums / length(new)
    old, added = (
        data.less(centres, workspace)
        for centres in (old_mean, new_mean - math.sqrt(old_n / plan.n) * (new_mean - old_mean))
    )
    blocks = _row_blocks(new, plan)
    pairs = [((old, added), *pair) for pair in itertools.product(_row_blocks(slice(0, old_n), plan), blocks)]
    pairs += [((added, added), *pair) for pair in itertools.combinations_with_replacement(blocks, 2)]
    return _sum(pairs, plan, executor)


@dataclass(frozen=True, slots=True)
class Masses:
    """What a result keeps of its certificate. The values are for data scaled to covariances over 4 ** `exponent`."""

    n: int
    exponent: int
    block_width: int
    values: list[float]


def block_masses(
    data: Standardised, exponent: int, earlier: Masses | None, plan: BandPlan, workspace: Workspace, executor: Executor
) -> Masses:
    """`earlier` are those of the first rows."""
    if earlier:
        kept = np.ldexp(earlier.values, 4 * (earlier.exponent - exponent)) * (earlier.n / plan.n) ** 2
        values = kept + _added_masses(data, earlier.n, plan, workspace, executor)
    else:
        values = _all_masses(data, plan, executor)
    return Masses(plan.n, exponent, plan.block_width, values.tolist())


def _sums(data: Standardised, panel: slice, rows: slice) -> Floats:
    return data.read(panel, rows).sum(axis=1)


def mass_bounds(found: Masses, plan: BandPlan) -> tuple[Floats, float]:
    """For each k, at least the sum of squared products at lags up to k; and that sum over all pairs."""
    reaches = _reaches(plan)
    *masses, total = np.split(np.array(found.values), np.cumsum(np.add(reaches, 1)))
    at_most = np.full(plan.geometry.n_lags, np.inf)
    for level, mass in enumerate(masses):
        within = 2 * np.cumsum(mass) - mass[0]
        width = plan.block_width << level
        lags = np.arange(min(len(at_most), reaches[level] * width + 1))
        at_most[lags] = np.minimum(at_most[lags], within[-(-lags // width)])
    return at_most, float(total[0])
