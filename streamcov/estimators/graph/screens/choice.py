"""Chooses the cheapest screen for the data and the threshold, and makes it."""

import itertools
import math
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.score import ADAPTIVE
from streamcov.estimators.graph.screens.margins import Margins, Marks
from streamcov.estimators.graph.screens.one_product import NoScreen, ProductScreen, Screen, ScreenByGaps
from streamcov.estimators.graph.screens.several_products import CompoundScreen
from streamcov.kernels.byte_products import TILE
from streamcov.kernels.instruction_sets import Dialect
from streamcov.kernels.processor import dialects_for, working_dialects
from streamcov.kernels.quantise import TAIL, quantise
from streamcov.prepared.standardised import CACHED_VALUES, ROW_BLOCK
from streamcov.prepared.variables import Variables
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import Grid, compact, length, spans
from streamcov.runtime.panels import Panels, Workspace, WritablePanels
from streamcov.runtime.plan import Plan

CROWDED = 2.2  # at fewer standard errors than this, so many pairs pass by chance that a screen is wasted
# The time of one pair, roughly, by each way to its product.
PAIR_COSTS = {"avx512-folded": 0.8, "avx512-vnni": 1.0, "avx-vnni": 2.0, "avx2": 2.2, "float32": 4.5}
RECHECK_COST, SCATTERED_READ_COST = 120.0, 1500.0  # the second for a lone pair whose values are in scratch
NODES_PER_TRIED, FEWEST_TRIED = 64, 64  # on each side of the tile that early stops are tried on
STOPS = 64
MASKED_COST = 4  # in plain screens; low, since a recheck with gaps is dear too


def _allowed(option: str) -> list[Dialect]:
    if not (allowed := dialects_for(option)) and option != "auto":
        names = ", ".join(["auto", *(dialect.name for dialect in working_dialects()), NoScreen.name])
        raise InputError(f"This processor cannot run --screen {option}. Give one of: {names}.")
    return allowed


def choose_dialects(option: str, executor: Executor) -> list[Dialect]:
    """Those that the option allows and one of the workers can run."""
    return [] if option == NoScreen.name else executor.run("Processor", [Task(partial(_allowed, option))])[0]


def _encode(
    nodes: Nodes,
    dialect: Dialect,
    n_rows: int,
    codes: WritablePanels | None,
    box: int,
    own: slice,
    peaks: NDArray[np.float64],
) -> Marks:
    positions, parts = nodes.positions(own), []
    marks = np.zeros((3, len(positions)), np.float32)
    if not codes and n_rows == nodes.data.n:
        return marks
    for group in spans(0, len(positions), max(1, CACHED_VALUES // n_rows)):
        z = nodes.data.read(compact(positions[group]), slice(0, n_rows))
        if codes:
            code, marks[:, group] = quantise(z, peaks[group], dialect)
            parts.append(code.reshape(len(z), -1))
        if n_rows < nodes.data.n:
            marks[TAIL, group] = _tails(np.einsum("ij,ij->i", z, z))
    if codes:
        codes.write(box, 0, np.concatenate(parts))
    return marks


def _tails(squares: NDArray[np.floating]) -> NDArray[np.floating]:
    """The length that is left of unit vectors after these squares, rounded up."""
    return np.sqrt((1 - squares).clip(0) + 1e-9)


def _rows_worth_screening(margins: Margins, dialect: Dialect, t: float, table: Panels) -> int:
    """The later rows can add no more than the product of their lengths, so a screen may stop early.

    The sooner it does, the more pairs are left to recheck. This counts them in one tile of the nodes in `table`, which
    has each one's number and peak.
    """
    nodes, n = margins.nodes, margins.nodes.data.n
    numbers, peaks = table.read(slice(0, table.variables.size)).T
    tried, half = numbers.astype(np.intp), len(numbers) // 2
    stops = np.unique(np.linspace(max(1, n * (1 - t)), n, STOPS).round().astype(int)).tolist()
    products, squares, costs = np.zeros((half, half), np.float32), np.zeros(len(tried)), []
    all_words = math.prod(dialect.code_shape(n))
    recheck_cost = RECHECK_COST if nodes.data.in_place else SCATTERED_READ_COST

    @lru_cache(maxsize=1)
    def block(start: int) -> NDArray[np.float32]:
        return nodes.data.read(nodes.positions(tried), slice(start, min(start + ROW_BLOCK, n)), np.float32)

    for start, stop in itertools.pairwise([0, *stops]):
        for first in range(start - start % ROW_BLOCK, stop, ROW_BLOCK):
            z = block(first)[:, max(0, start - first) : stop - first]
            products += z[:half] @ z[half:].T
            squares += np.einsum("ij,ij->i", z, z)
        marks = np.array(
            [np.ones(len(tried)), dialect.likely_error(peaks, stop, n), _tails(squares)],
            np.float32,
        )
        step, error, tail = margins.widened(marks, tried, nodes.middle)
        most = abs(products) * np.outer(step[:half], step[half:]) + np.outer(tail[:half], tail[half:])
        # A small tile shows few of the pairs that pass by chance, so they are counted by the law of noise too.
        margins_left = t - 2 * np.median(error) - np.mean(tail) ** 2
        passed = max(
            np.mean(most + error[:half, None] + error[half:] >= t),
            _chance(margins_left / np.median(step) ** 2 * math.sqrt(n / stop), n),
        )
        costs.append(PAIR_COSTS[dialect.name] * math.prod(dialect.code_shape(stop)) / all_words + recheck_cost * passed)
    return stops[int(np.argmin(costs))]


def _screened_rows(
    margins: Margins,
    dialect: Dialect,
    t: float,
    peaks: NDArray[np.float64],
    workspace: Workspace,
    executor: Executor,
) -> int:
    half = min(TILE, len(peaks) // NODES_PER_TRIED)
    if half < FEWEST_TRIED or margins.nodes.score.columns:  # under the other scores, t differs from block to block
        return margins.nodes.data.n
    tried = np.random.default_rng(0).choice(len(peaks), 2 * half, replace=False)
    trial = partial(_rows_worth_screening, margins, dialect, t, workspace.table(tried, peaks[tried]))
    return executor.run("Early stop", [Task(trial)])[0]


def _chance(floor: float, n: int) -> float:
    """The share of independent pairs that pass a screen at that floor."""
    return math.erfc(max(floor, 0) * math.sqrt(n / 2))


def _cost(dialect: Dialect, t: float, peak: float, n: int) -> float:
    """Coarser levels are faster to multiply, but leave more pairs to recheck."""
    return PAIR_COSTS[dialect.name] + RECHECK_COST * _chance(t - 2 * dialect.likely_error(peak, n, n), n)


def best_dialect(dialects: list[Dialect], t: float, peaks: NDArray[np.float64], n: int) -> Dialect | None:
    return min(dialects, key=partial(_cost, t=t, peak=float(np.median(peaks)), n=n), default=None)


def _ragged(margins: Margins, dialect: Dialect, t: float, peaks: NDArray[np.float64]) -> frozenset[tuple[int, int]]:
    """The pairs of groups between which widened margins would leave more to recheck than the masks cost."""
    nodes, n = margins.nodes, margins.nodes.data.n

    def usual(own: slice, partners: slice) -> Any:
        marks = np.array([np.ones(length(own)), dialect.likely_error(peaks[own], n, n)], np.float32)
        return np.median(margins.widened(marks, own, partners), axis=1)

    def is_blunt(left: slice, right: slice) -> bool:
        steps, errors = np.array([usual(left, right), usual(right, left)]).T
        return RECHECK_COST * _chance((t - errors.sum()) / steps.prod(), n) > MASKED_COST * PAIR_COSTS[dialect.name]

    pairs = itertools.combinations_with_replacement(enumerate(nodes.groups if margins.losses else ()), 2)
    return frozenset((a, b) for (a, left), (b, right) in pairs if is_blunt(left, right))


def _product_screen(
    margins: Margins,
    dialect: Dialect,
    t: float,
    peaks: NDArray[np.float64],
    workspace: Workspace,
    plan: Plan,
    executor: Executor,
) -> ProductScreen:
    n_rows = _screened_rows(margins, dialect, t, peaks, workspace, executor)
    boxes = Grid.regular(len(peaks), max(1, min(plan.task_bytes // 8, 2**23) // n_rows))
    words = Grid.regular(math.prod(dialect.code_shape(n_rows)))
    codes = None if dialect.floats else workspace.panels(boxes, words, np.int32)
    encode = partial(_encode, margins.nodes, dialect, n_rows, codes)
    tasks = [Task(partial(encode, box, *boxes.slices(box), peaks[boxes.slices(box)])) for box in range(len(boxes))]
    marks = workspace.table(*np.concatenate(executor.run("Rounding", tasks), axis=1))
    return ProductScreen(dialect, margins, n_rows, codes, marks, plan.task_bytes)


def make_screen(
    option: str, dialects: list[Dialect], variables: Variables, nodes: Nodes, t: float, plan: Plan, executor: Executor
) -> Screen:
    """The forced screen, or the coarsest one that still rules most pairs out."""
    n, peaks = variables.n, variables.peak[nodes.positions(slice(0, len(nodes)))]
    dialect = best_dialect(dialects, t, peaks, n)
    if dialect is None or (option == "auto" and t < CROWDED / math.sqrt(n)):
        return NoScreen()
    width = TILE * (plan.task_bytes // (8 * n * TILE) - 3)
    compound = CompoundScreen(nodes, dialect, width) if width > 0 and not dialect.floats else None
    if nodes.score.name == ADAPTIVE:
        return compound or NoScreen()
    margins = Margins.of(nodes, variables, plan, executor)
    usual = _product_screen(margins, dialect, t, peaks, variables.workspace, plan, executor)
    # The masks' products bound Pearson's r alone.
    if compound and not nodes.score.correlations.rank_counts and (ragged := _ragged(margins, dialect, t, peaks)):
        return ScreenByGaps(nodes, usual, compound, ragged)
    return usual
