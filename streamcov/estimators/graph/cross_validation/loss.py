"""Jiang's cross-validation: CV(t) is the mean over splits of ‖T_t(R₁) − R₂‖², off the diagonal.

That is Σ r₂², plus r₁² − 2 r₁ r₂ for each pair whose size on the training rows passes t. So above any floor, the
curve needs only the graph of the training rows at that floor, which the ordinary sweep finds.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from streamcov.estimators.graph.context import Context
from streamcov.estimators.graph.cross_validation.held_out import Rows, held_out_sets
from streamcov.estimators.graph.cross_validation.shared_sweep import screen_splits
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.plan import TILE_WIDTH
from streamcov.estimators.graph.sample import Sample, sample_positions
from streamcov.estimators.graph.score import ADAPTIVE, CORRELATION, Edges, Score, least_size
from streamcov.estimators.graph.screens.base import Screen
from streamcov.estimators.graph.sweep import sweep_tasks
from streamcov.pairs.tile import Tile, triangle
from streamcov.prepared.correlations import Correlations
from streamcov.prepared.effective_n import off_diagonal_squares
from streamcov.prepared.null_law import Floats
from streamcov.prepared.row_subsets import take_rows
from streamcov.prepared.standardised import Standardised
from streamcov.prepared.variables import Variables
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import even_spans, spans

COARSEST_STEP = 0.005
EVEN_STEPS = 4000  # beyond them each step is a share 1 / EVEN_STEPS of the threshold
MOST_PILOTED = 2 * TILE_WIDTH
BELOW, INSIDE = 0.85, 1.07  # the floor as a share of the likely minimiser, which must end up this far above it


@dataclass(frozen=True, slots=True)
class Validation:
    thresholds: Floats
    loss: Floats
    held_out: list[Rows]

    @property
    def t(self) -> float:
        return float(self.thresholds[self.loss.argmin()])


def _grid(context: Context) -> Floats:
    """Round steps, well under the noise of a size, up to where no pair can be."""
    variables, score = context.data.variables, context.options.score
    fine = context.typical_size * min(COARSEST_STEP, 1 if score == ADAPTIVE else 0.25 / math.sqrt(variables.n))
    decade = 10.0 ** math.floor(math.log10(fine))
    step = decade * max(digit for digit in (1, 2, 5) if digit * decade <= fine * (1 + 1e-9))
    tops = {CORRELATION: 1, ADAPTIVE: 4 * math.sqrt(variables.n / context.nodes.score.log_p)}
    top = tops.get(score) or 2 * float(variables.deviation().max()) ** 2
    even = np.arange(min(EVEN_STEPS, math.ceil(top / step)) + 1) / (1 / step)
    growth = 1 + 1 / EVEN_STEPS
    rest = even[-1] * growth ** np.arange(1, math.ceil(math.log(top / even[-1], growth)) + 1)
    return np.concatenate([even, rest]).clip(max=max(top, even[-1]))


def _changes(held: Score, thresholds: Floats, _: str, batches: Iterable[Edges]) -> Floats:
    """Entry k sums r₁² − 2 r₁ r₂ over the pairs that pass k of the thresholds."""
    changes = np.zeros(len(thresholds) + 1)
    passing = 2 * thresholds - least_size(thresholds, held.name)  # a tie does not pass
    for edges in filter(len, batches):
        change = edges.value * (edges.value - 2 * held.values_at(edges))
        changes += np.bincount(passing.searchsorted(edges.size), change, len(changes))
    return changes


def _gram_squares(data: Standardised, rows: Tile[slice]) -> float:
    gram = sum(
        data.read(panel, rows.left).T @ data.read(panel, rows.right) for panel in spans(0, data.p, 8 * TILE_WIDTH)
    )
    return float(np.vdot(gram, gram)) * rows.copies


def _all_squares(variables: Variables, lengths: Floats, executor: Executor) -> float:
    """Off the diagonal. The squared products of these vectors add up as the observations' do, so the fewer are used."""
    data, by_rows = variables.with_lengths(lengths), variables.p > 4 * variables.n
    sides = even_spans(variables.n, TILE_WIDTH // 2) if by_rows else spans(0, variables.p, 2 * TILE_WIDTH)
    job = partial(_gram_squares if by_rows else off_diagonal_squares, data)
    tasks = [Task(partial(job, tile)) for tile in triangle(sides)]
    return sum(executor.map("Held-out rows", tasks)) - by_rows * float(np.sum(lengths[variables.used] ** 4))


def _split_loss(
    context: Context, positions: Rows, held_out: Rows, thresholds: Floats, split: int, recorded: Screen | None
) -> Floats:
    """`recorded` holds the candidates among all the positions, if they are already known."""
    whole, plan, executor, name = context.data.variables, context.run.plan, context.executor, context.options.score
    units = whole.spread()[positions] if whole.standardize else 1

    def score_of(side: Variables) -> tuple[Score, Floats]:
        deviations = side.deviation() / units
        correlations, table = Correlations.of(side, 0), side.workspace.table(deviations)
        return replace(context.nodes.score, correlations=correlations, deviations=table), deviations

    with whole.workspace.temporary() as workspace:
        sides = np.delete(np.arange(whole.n), held_out), held_out
        training, held = (take_rows(whole, positions, rows, workspace, plan, executor) for rows in sides)
        held_score, deviations = score_of(held)
        loss = _all_squares(held, np.ones(held.p) if name == CORRELATION else deviations, executor)
        changes = np.zeros(len(thresholds) + 1)
        if len(training.used) > 1:
            score, reducer = score_of(training)[0], partial(_changes, held_score, thresholds)
            every = replace(context.nodes, score=score, position_table=workspace.table(np.arange(len(positions))))
            nodes = every if recorded else Nodes.of(training, score)
            screen = recorded or context.screen(training, nodes, thresholds[0])
            tasks = sweep_tasks(("split", split), nodes.tiles(context.plan), nodes, screen, thresholds[0], reducer)
            changes = sum(executor.map(f"Split {split + 1}", tasks), changes)
    return loss + 2 * np.cumsum(changes[::-1])[::-1][1:]


def cross_validate(context: Context) -> Validation:
    variables, options = context.data.variables, context.options
    serial, order = (
        context.data.effective_n.is_serial(variables.n - context.data.recipe.regressors),
        context.data.recipe.order,
    )
    run = 4 * variables.n / context.data.effective_n.value if serial else None
    held_out, grid = held_out_sets(options.splits, context.data.canonical_rows, run, options.seed), _grid(context)
    if isinstance(options.splits, tuple) and order is not None:  # they number the rows as the input has them
        places = order.argsort()
        held_out = [np.sort(places[rows]) for rows in held_out]

    def validate(positions: Rows, floor: float) -> Validation:
        thresholds = grid[max(0, grid.searchsorted(floor, "right") - 1) :]
        screens = screen_splits(context, held_out, thresholds[0]) if floor else None
        losses = [
            _split_loss(context, positions, rows, thresholds, k, screens[k] if screens else None)
            for k, rows in enumerate(held_out)
        ]
        return Validation(thresholds, np.mean(losses, axis=0), held_out)

    # A sample's whole curve shows where to start, and whether a far lower threshold is better still.
    piloted = sample_positions(context.nodes, options.seed, MOST_PILOTED)
    found = validate(piloted, 0)
    if len(piloted) == len(context.nodes):
        return found
    Sample.of(context, context.rule(found.t / BELOW**2)).guard()
    floor = BELOW * found.t
    while True:
        found = validate(variables.used, floor)
        first = found.thresholds[0]
        if not first or (found.t >= INSIDE * first and found.loss.argmin() >= 2):
            return found
        floor = first * (BELOW if found.t > first else BELOW**3)
