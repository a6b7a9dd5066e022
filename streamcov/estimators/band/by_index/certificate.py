"""Upper bounds on the squared covariances within any index lag, without computing a covariance.

With G_I the n × n Gram matrix of a block I of variables, the squared covariances between blocks I and J add up to
⟨G_I, G_J⟩, their *block norm*. Pairs within a lag lie in blocks a known number apart. Neighbouring G's add up to those
of blocks twice as wide, so a few offsets at each width cover every lag.

The certificate by distance has to compare every two blocks instead. With it and its tiles, `band` on 1,000 × 200,000
takes twice as long, 28.6 s against 14.4 s, and an update has no exact sums to carry over.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from streamcov.backends.products.base import Block
from streamcov.estimators.band.plan import BandPlan
from streamcov.estimators.band.row_pairs import sum_over_row_pairs
from streamcov.estimators.band.scaled import ScaledData
from streamcov.kernels.moments import Floats
from streamcov.pairs.tile import Tile, rectangle, triangle
from streamcov.prepared.standardised import CACHED_VALUES, Standardised
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import length, spans

# More offsets give tighter bounds. They are dear only for narrow blocks, which are many.
NARROW_REACH, WIDE_REACH, NARROW_LEVELS = 4, 8, 2


@dataclass(frozen=True, slots=True)
class BlockNorms:
    """What a result keeps of its certificate, under these names."""

    n: int
    exponent: int  # as in ScaledData
    block_width: int
    values: list[float]  # as `ProductBackend.block_norms` gives them


def _runs(plan: BandPlan) -> list[slice]:
    """Blocks start afresh on each contig, which keeps other contigs out of the bounds. Short ones go together."""
    edges = [0]
    for edge in plan.contigs.edges[1:]:
        if edge - edges[-1] >= NARROW_REACH * plan.block_width or edge == plan.p:
            edges.append(edge)
    return [slice(*ends) for ends in itertools.pairwise(edges)]


def _reaches(plan: BandPlan) -> list[int]:
    """The block offsets to keep at each width, up to the width at which one block is a whole run."""
    blocks = -(-max(map(length, _runs(plan))) // plan.block_width)
    return [
        max(1, min(NARROW_REACH if level < NARROW_LEVELS else WIDE_REACH, (blocks - 1) >> level))
        for level in range((blocks - 1).bit_length() + 1)
    ]


def _blocks(sides: Tile[Standardised], n_rows: int, plan: BandPlan) -> Iterator[Block]:
    for run in _runs(plan):
        for number, block in enumerate(spans(run.start, run.stop, plan.block_width)):
            held = sides.map(partial(Standardised.held, variables=block, n_rows=n_rows))
            yield Block(held, number, block.stop == run.stop)


def _share(old: Standardised, new: Standardised, old_n: int, plan: BandPlan, rows: Tile[slice]) -> Floats:
    """What these pairs of rows add to the norms. The rows before `old_n` are read from `old`."""
    sides = Tile(old, new) if rows.left.start < old_n else Tile.within(new)
    return plan.backend.block_norms(_blocks(sides, length(rows.left), plan), rows, _reaches(plan))


def _row_blocks(rows: slice, plan: BandPlan) -> list[slice]:
    """Nearly equal, in lengths that suit the back end, and at least two if the rows are enough."""
    unit = plan.backend.side_multiple
    units = -(-length(rows) // unit)
    count = max(min(2, units), -(-units * unit // plan.gram_rows))
    ends = rows.start + unit * np.linspace(0, units, count + 1).round().astype(int)
    return [slice(start, min(stop, rows.stop)) for start, stop in itertools.pairwise(ends.tolist())]


def _sums(data: Standardised, panel: slice, rows: slice) -> Floats:
    return data.read(panel, rows).sum(axis=1)


def _recentred(scaled: ScaledData, old_n: int, executor: Executor) -> tuple[Standardised, Standardised]:
    """The values to read for the rows before `old_n`, and for the others.

    The earlier rows keep their own mean, so their norms stand. The new ones are centred so that their products also
    carry the shift of the mean, after Chan, Golub and LeVeque.
    """
    data, workspace = scaled.data, scaled.variables.workspace
    new, panels = slice(old_n, data.n), spans(0, data.p, max(1, CACHED_VALUES * 16 // (data.n - old_n)))
    sums = np.concatenate(executor.run("New rows", [Task(partial(_sums, data, panel, new)) for panel in panels]))
    old_mean, new_mean = -sums / old_n, sums / length(new)
    new_centre = new_mean - math.sqrt(old_n / data.n) * (new_mean - old_mean)
    return data.less(old_mean, workspace), data.less(new_centre, workspace)


def block_norms(scaled: ScaledData, earlier: BlockNorms | None, executor: Executor) -> BlockNorms:
    """`earlier` are those of the first rows. Only the pairs of rows that they lack are computed."""
    plan, old_n = scaled.plan, earlier.n if earlier else 0
    old, new = _recentred(scaled, old_n, executor) if earlier else (scaled.data, scaled.data)
    old_rows, new_rows = _row_blocks(slice(0, old_n), plan), _row_blocks(slice(old_n, plan.n), plan)
    tiles, step = [*rectangle(old_rows, new_rows), *triangle(new_rows)], ("index norms", plan.block_width, old_n)
    values = sum_over_row_pairs("Certificate", step, partial(_share, old, new, old_n, plan), tiles, executor)
    if earlier:
        values += np.ldexp(earlier.values, 4 * (earlier.exponent - scaled.exponent)) * (old_n / plan.n) ** 2
    return BlockNorms(plan.n, scaled.exponent, plan.block_width, values.tolist())


def upper_bounds(norms: BlockNorms, plan: BandPlan) -> tuple[Floats, float]:
    """For each k, at least the sum of squared products at lags up to k; and that sum over all pairs."""
    reaches = _reaches(plan)
    *levels, total = np.split(np.array(norms.values), np.cumsum(np.add(reaches, 1)))
    at_most = np.full(plan.contigs.n_lags, np.inf)
    for level, by_offset in enumerate(levels):
        within = 2 * np.cumsum(by_offset) - by_offset[0]
        width = plan.block_width << level
        lags = np.arange(min(len(at_most), reaches[level] * width + 1))
        at_most[lags] = np.minimum(at_most[lags], within[-(-lags // width)])
    return at_most, float(total[0])
