"""Chooses the cheapest screen for the data and the threshold. Costs are in the back ends' `pair_cost`."""

import itertools
import math
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.backends.screen.available import screen_backends
from streamcov.backends.screen.base import ERROR, STEP, TAIL, ScreenBackend, upper_bounds
from streamcov.errors import InputError
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.plan import TILE_WIDTH, GraphPlan
from streamcov.estimators.graph.score import ADAPTIVE
from streamcov.estimators.graph.screens.base import NoScreen, Screen
from streamcov.estimators.graph.screens.margins import Margins
from streamcov.estimators.graph.screens.one_product import OneProductScreen, tails
from streamcov.estimators.graph.screens.several_products import FACTORS, MixedScreen, SeveralProductsScreen
from streamcov.pairs.tile import Tile, triangle
from streamcov.prepared.null_law import Floats
from streamcov.prepared.standardised import ROW_BLOCK
from streamcov.prepared.variables import Variables
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import length
from streamcov.runtime.panels import Panels, Workspace

CROWDED = 2.2  # at fewer standard errors than this, so many pairs pass by chance that a screen is wasted
RECHECK_COST, SCATTERED_READ_COST = 120.0, 1500.0  # the second for a lone pair whose values are in scratch
NODES_PER_TRIED, FEWEST_TRIED = 64, 64  # on each side of the tile that early stops are tried on
STOPS = 64
MASKED_COST = 4  # in screens of one product; low, since a recheck with missing values is dear too


def _allowed(option: str) -> list[ScreenBackend]:
    if option == "auto":
        return screen_backends(only_fast=True)
    if not (allowed := [backend for backend in screen_backends() if backend.name == option]):
        names = ", ".join(["auto", *(backend.name for backend in screen_backends()), NoScreen.name])
        raise InputError(f"This processor cannot run --screen {option}. Give one of: {names}.")
    return allowed


def allowed_backends(option: str, executor: Executor) -> list[ScreenBackend]:
    """Those that the option allows and one of the workers can run."""
    return [] if option == NoScreen.name else executor.run("Processor", [Task(partial(_allowed, option))])[0]


def _chance(floor: float, n: int) -> float:
    """The share of independent pairs that pass a screen at that floor."""
    return math.erfc(max(floor, 0) * math.sqrt(n / 2))


def best_backend(backends: list[ScreenBackend], t: float, peaks: Floats, n: int) -> ScreenBackend | None:
    """Coarser levels are faster to multiply, but leave more pairs to recheck."""
    peak = float(np.median(peaks))
    return min(
        backends,
        key=lambda each: each.pair_cost + RECHECK_COST * _chance(t - 2 * each.likely_error(peak, n, n), n),
        default=None,
    )


def _rows_worth_screening(margins: Margins, backend: ScreenBackend, t: float, table: Panels) -> int:
    """The later rows can add no more than the product of their lengths, so a screen may stop early.

    The sooner it does, the more pairs are left to recheck. This counts them in one tile of the nodes in `table`, which
    has each one's number and peak.
    """
    nodes, n = margins.nodes, margins.nodes.data.n
    numbers, peaks = table.read(slice(0, table.variables.size)).T
    tried, half = numbers.astype(np.intp), len(numbers) // 2
    stops = np.unique(np.linspace(max(1, n * (1 - t)), n, STOPS).round().astype(int)).tolist()
    products, squares, costs = np.zeros((half, half), np.float32), np.zeros(len(tried)), []
    word_cost = backend.pair_cost / math.prod(backend.shape(n))
    recheck_cost = RECHECK_COST if nodes.data.in_place else SCATTERED_READ_COST

    @lru_cache(maxsize=1)
    def block(start: int) -> NDArray[np.float32]:
        return nodes.data.read(nodes.positions(tried), slice(start, min(start + ROW_BLOCK, n)), np.float32)

    for start, stop in itertools.pairwise([0, *stops]):
        for first in range(start - start % ROW_BLOCK, stop, ROW_BLOCK):
            z = block(first)[:, max(0, start - first) : stop - first]
            products += z[:half] @ z[half:].T
            squares += np.einsum("ij,ij->i", z, z)
        bounds = np.array([np.ones(len(tried)), backend.likely_error(peaks, stop, n), tails(squares)], np.float32)
        bounds = margins.widened(bounds, tried, nodes.middle)
        # A small tile shows few of the pairs that pass by chance, so they are counted by the law of noise too.
        margins_left = t - 2 * np.median(bounds[ERROR]) - np.mean(bounds[TAIL]) ** 2
        passed = max(
            np.mean(upper_bounds(products, bounds[:, half:], bounds[:, :half]) >= t),
            _chance(margins_left / np.median(bounds[STEP]) ** 2 * math.sqrt(n / stop), n),
        )
        costs.append(word_cost * math.prod(backend.shape(stop)) + recheck_cost * passed)
    return stops[int(np.argmin(costs))]


def _screened_rows(
    margins: Margins, backend: ScreenBackend, t: float, peaks: Floats, workspace: Workspace, executor: Executor
) -> int:
    half = min(TILE_WIDTH, len(peaks) // NODES_PER_TRIED)
    if half < FEWEST_TRIED or margins.nodes.score.columns:  # under the other scores, t differs from block to block
        return margins.nodes.data.n
    tried = np.random.default_rng(0).choice(len(peaks), 2 * half, replace=False)
    trial = partial(_rows_worth_screening, margins, backend, t, workspace.table(tried, peaks[tried]))
    return executor.run("Early stop", [Task(trial)])[0]


def _ragged(margins: Margins, backend: ScreenBackend, t: float, peaks: Floats) -> frozenset[tuple[int, int]]:
    """The pairs of groups between which widened margins would leave more to recheck than the masks cost."""
    nodes, n = margins.nodes, margins.nodes.data.n

    def usual(own: slice, partners: slice) -> Any:
        bounds = np.array([np.ones(length(own)), backend.likely_error(peaks[own], n, n)], np.float32)
        return np.median(margins.widened(bounds, own, partners), axis=1)

    def is_blunt(tile: Tile[slice]) -> bool:
        steps, errors = np.array([usual(*tile), usual(tile.right, tile.left)]).T
        return RECHECK_COST * _chance((t - errors.sum()) / steps.prod(), n) > MASKED_COST * backend.pair_cost

    blunt = filter(is_blunt, triangle(nodes.groups if margins.losses else ()))
    return frozenset((nodes.group_of(left), nodes.group_of(right)) for left, right in blunt)


def make_screen(
    backends: list[ScreenBackend],
    is_forced: bool,
    variables: Variables,
    nodes: Nodes,
    t: float,
    plan: GraphPlan,
    executor: Executor,
) -> Screen:
    """The forced screen, or the coarsest one that still rules most pairs out."""
    n, peaks, workspace = variables.n, variables.peak[nodes.positions()], variables.workspace
    backend = best_backend(backends, t, peaks, n)
    if backend is None or (not is_forced and t < CROWDED / math.sqrt(n)):
        return NoScreen()
    held_tiles = plan.held_tiles(FACTORS * 4 * math.prod(backend.shape(n)))
    several = SeveralProductsScreen(nodes, backend, held_tiles) if held_tiles > 0 and backend.top_level else None
    if nodes.score.name == ADAPTIVE:
        return several or NoScreen()
    margins = Margins.of(nodes, variables, plan.whole_variables, executor)
    n_rows = _screened_rows(margins, backend, t, peaks, workspace, executor)
    usual = OneProductScreen.of(backend, margins, n_rows, peaks, workspace, plan, executor)
    # The masks' products bound Pearson's r alone.
    if several and not nodes.score.correlations.rank_counts and (ragged := _ragged(margins, backend, t, peaks)):
        return MixedScreen(nodes, usual, several, ragged)
    return usual
