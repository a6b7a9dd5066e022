"""Sets up the views of a run: measures each on a sample, and stages those that many distant pairs will need."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.graph.context import Context
from streamcov.estimators.graph.plan import TILE_WIDTH
from streamcov.estimators.graph.sample import sample_positions, sample_tiles
from streamcov.estimators.graph.score import Score
from streamcov.estimators.graph.significance.p_values import Significance, View
from streamcov.estimators.graph.significance.views import COUNT, KURTOSIS, Viewed, ViewMaker, filled_of, traits_of
from streamcov.pairs.tile import Tile
from streamcov.prepared.calendar import calendar_regressions
from streamcov.prepared.effective_n import evenly_spaced, tails_factor
from streamcov.prepared.null_law import Floats
from streamcov.prepared.steps import SharedRegression
from streamcov.runtime.execute import Task
from streamcov.runtime.grid import Grid, Index, compact
from streamcov.runtime.panels import WritablePanels

MOST_MEASURED = 512
MOST_TRIED = 128  # pairs of each tile of the sample
WORTH_STAGING = 0.5  # distant pairs for each variable: each would make the view of both its ends afresh
WORTH_SCREENING = 50  # from which rounding the view to 8 bits pays
Positions = NDArray[np.intp]


def _write(
    maker: ViewMaker, tables: dict[str, WritablePanels], box: int, positions: Index, measured: bool
) -> Floats | None:
    row_sums = np.zeros((2, maker.n)) if measured else None
    for name, values in maker.look(positions, row_sums).items():
        tables[name].write(box, 0, values)
    return row_sums


def _bytes(maker: ViewMaker, count: int) -> int:
    return count * sum(width * np.dtype(kind).itemsize for width, kind in maker.tables.values())


def _stage(context: Context, maker: ViewMaker, positions: Positions, measured: bool) -> tuple[Viewed, Floats]:
    """These variables, numbered from 0, and if they are `measured` their row sums."""
    workspace = context.run.overflow.workspace(_bytes(maker, len(positions)))
    boxes = Grid.regular(len(positions), min(_width(context), MOST_MEASURED // 2 if measured else len(positions)))
    tables = {name: workspace.panels(boxes, Grid.regular(width), kind) for name, (width, kind) in maker.tables.items()}
    tasks = [
        Task(partial(_write, maker, tables, box, compact(positions[boxes.slices(box)]), measured))
        for box in range(len(boxes))
    ]
    by_task = context.executor.map("Views", tasks, per_thread=1 if measured else 32)
    row_sums = sum((sums for sums in by_task if sums is not None), np.zeros((2, maker.n)))
    return maker.viewed(dict(tables), workspace), row_sums


def _width(context: Context) -> int:
    return context.run.plan.whole_variables(max(context.plan.n, context.data.steps.staged.rows.size))


def _measured(context: Context, view: View, sample: Positions) -> View:
    """With its tails factor. If the sample is all there is, the view stays staged."""
    variables, whole = context.data.variables, len(sample) == context.data.variables.p
    viewed, (squares, even) = _stage(context, view.maker, sample, measured=True)
    assert viewed.correlations
    traits, numbers, n = viewed.traits.read(slice(0, len(sample))), np.arange(len(sample)), view.maker.n
    kurtosis = traits[:, KURTOSIS] * n / traits[:, COUNT]
    tails = tails_factor(
        viewed.correlations.data, numbers, squares, kurtosis, kurtosis.mean(), len(variables.used), context.executor
    )
    # Rows that many variables lack are uneven too, but each pair's own count allows for them.
    tails /= n * (even @ even) / even.sum() ** 2
    return replace(view, tails=max(1.0, float(tails)), staged=view.staged or (viewed if whole else None))


def _views(context: Context) -> list[View]:
    variables, recipe, has_missing = context.data.variables, context.data.recipe, context.data.correlations.has_missing
    estimated = context.options.effective_n == "auto"  # a given one says all there is to say of the rows
    in_series, spent = estimated and context.data.ordered, recipe.regressors
    regressions = [recipe.regression] if recipe.regression else []
    if in_series:
        regressions, spent = calendar_regressions(recipe)
    shared = tuple(SharedRegression.of(regression, variables.workspace) for regression in regressions)
    shape = recipe.shape if in_series or (estimated and len(recipe.shape) > 1) else None
    min_overlap = recipe.min_overlap if has_missing else None
    makers = [
        ViewMaker(context.data.steps, shared, shape, min_overlap, scores, innovations=False) for scores in (False, True)
    ]
    makers += [replace(maker, innovations=True) for maker in makers if in_series and recipe.shape[-1] > 1]

    sample = evenly_spaced(variables.used, variables.n, MOST_MEASURED)
    tails = (variables.n - spent) / context.data.effective_n.value
    views = [View(maker, spent, tails, _width(context)) for maker in makers]
    if not shape and (variables.pairwise or not has_missing):
        traits = variables.workspace.matrix(traits_of(variables))
        views[0] = replace(views[0], staged=Viewed(traits, filled=filled_of(context.data.correlations)))
    return [_measured(context, view, sample) for view in views] if estimated else views


def _waiting(significance: Significance, score: Score, t: float, tail: float, tile: Tile[Positions]) -> Floats:
    """How many of a tile's distant pairs each view has to look at."""
    pairs, counts = score.tile_edges(tile, t), list[int]()
    pairs = pairs.where(pairs.j - pairs.i >= min(TILE_WIDTH, significance.views[0].width))
    tried = pairs.where(np.random.default_rng(0).random(len(pairs)) * len(pairs) < MOST_TRIED)
    significance.p_values(tried, tail, tail, counts)
    return np.array(counts) * len(pairs) / max(1, len(tried))


def _staged(context: Context, view: View, waiting: float) -> View:
    """`waiting` distant pairs will need it."""
    maker, p, width = view.maker, context.data.variables.p, max(view.width, TILE_WIDTH)
    if waiting > WORTH_SCREENING * p and not maker.has_missing and context.plan.fits_prefilter(width, maker.n):
        quantising = (backend for backend in context.backends if backend.top_level)
        maker = replace(maker, backend=max(quantising, key=lambda backend: backend.top_level, default=None))
    if not view.staged and waiting > WORTH_STAGING * p and context.run.overflow.has_room(_bytes(maker, p)):
        view = replace(view, staged=_stage(context, maker, np.arange(p), measured=False)[0])
    return replace(view, width=width) if view.staged else view


def significance_for(context: Context, t: float, tail: float) -> Significance:
    """Ready to judge the pairs that reach about t, at about that tail. Staging changes the time, never the answer."""
    significance, nodes = Significance(tuple(_views(context))), context.nodes
    waiting = np.zeros(len(significance.views))
    if not all(view.staged for view in significance.views):
        positions = sample_positions(nodes, context.options.seed)
        tasks = [Task(partial(_waiting, significance, nodes.score, t, tail, tile)) for tile in sample_tiles(positions)]
        waiting = np.sum(context.executor.run("Distant pairs", tasks), axis=0) * (len(nodes) / len(positions)) ** 2
    return Significance(tuple(map(partial(_staged, context), significance.views, waiting)))
