"""The survey of lags by distance.

Tiles are computed in the order of the least lag between their blocks, and each pair is added at its own lag. For
the blocks not yet computed, the products of Gram matrices give the squared covariances in all, as in
`certificate`, and none of those can come before the least lag.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.band.blocks import SharedRuler, block_width, compact_order, compare_blocks, grades, make_lags
from streamcov.band.estimate import Covariances
from streamcov.band.geometry import Floats
from streamcov.band.plan import STRIP, TASK_COST, BandPlan
from streamcov.band.sure import LagSums
from streamcov.kernels.distance import add_by_lag, distance_of, gather_near, separation_of
from streamcov.options import Options
from streamcov.results.estimate import EntryWriter, create_entries, write_counts
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import compact, even_spans, length, spans
from streamcov.runtime.panels import Panels
from streamcov.runtime.standardised import Standardised
from streamcov.runtime.variables import Variables
from streamcov.sources.locations import Locations

Runs = list[tuple[slice, slice]]  # a strip of places in the order, with consecutive partners from itself on
BINNING_COST = 120  # of a pair, in multiply-adds
WIDENING = 1.2  # the tiles grow with the square of the distance


@dataclass(frozen=True, slots=True)
class _Tiles:
    """Those whose blocks' least lag is in a range."""

    order: Panels  # the position at each place
    least: Panels
    width: int
    panel_width: int
    lags: slice

    def positions(self, places: slice) -> Any:
        return compact(self.order.read(places)[:, 0])

    def wanted(self, panel: slice) -> NDArray[np.bool_]:
        """(strips of the panel, all strips)."""
        firsts, own = np.arange(0, self.order.variables.size, STRIP), np.arange(panel.start, panel.stop, STRIP)
        blocks = slice(panel.start // self.width, (panel.stop - 1) // self.width + 1)
        least = self.least.read(blocks)[own // self.width - blocks.start][:, firsts // self.width]
        return (least >= self.lags.start) & (least < self.lags.stop) & (firsts >= own[:, None])

    def groups(self, panel: slice) -> Iterator[tuple[slice, Runs]]:
        """A range of partners that is read once, and the runs within it."""
        p, wanted, strips = self.order.variables.size, self.wanted(panel), self.panel_width // STRIP
        for first in np.unique(np.flatnonzero(wanted.any(axis=0)) // strips) * strips:
            rows, ends = np.nonzero(np.diff(wanted[:, first : first + strips], prepend=False, append=False))
            starts, ends = (panel.start + STRIP * rows[::2]).tolist(), np.minimum((first + ends) * STRIP, p)
            runs = zip(starts, ends[::2].tolist(), ends[1::2].tolist(), strict=True)
            reach = slice(int(ends.min()), int(ends.max()))
            yield reach, [(slice(start, min(start + STRIP, p)), slice(*partners)) for start, *partners in runs]

    def products(self, data: Standardised, panel: slice) -> Iterator[tuple[slice, slice, Floats]]:
        own = self.positions(panel)
        whole = data.read(own) if len(data.row_blocks) == 1 else None
        for reach, runs in self.groups(panel):
            partial_sums: list[Any] = [None] * len(runs)
            for rows in data.row_blocks:
                left, right = data.read(own, rows) if whole is None else whole, data.read(self.positions(reach), rows)
                for k, (strip, partners) in enumerate(runs):
                    tile = left[strip.start - panel.start : strip.stop - panel.start]
                    tile = tile @ right[partners.start - reach.start : partners.stop - reach.start].T
                    tile = np.add(tile, partial_sums[k], out=tile) if rows.start else tile
                    if rows.stop == data.n:  # given at once, while it is in the cache
                        yield strip, partners, tile
                    else:
                        partial_sums[k] = tile

    def pairwise(self, covariances: Covariances, panel: slice) -> Iterator[tuple[slice, slice, Floats]]:
        for strip, partners in (run for _, runs in self.groups(panel) for run in runs):
            yield strip, partners, covariances.pairwise(self.positions(strip), self.positions(partners))


def _side(table: Panels, places: slice) -> Floats:
    return table.read(slice(0, 4), places)


def _lag_sums(data: Standardised, table: Panels, ruler: SharedRuler, tiles: _Tiles, panels: list[slice]) -> Any:
    made = ruler.make()
    sums = np.zeros((len(made.limits) - 1, 3))
    for panel in panels:
        for strip, partners, tile in tiles.products(data, panel):
            add_by_lag(tile, _side(table, strip), _side(table, partners), partners.start - strip.start, made, sums)
    lags = np.flatnonzero(sums[:, 2])
    return lags, sums[lags]


def _masses(data: Standardised, tiles: _Tiles, n_lags: int, first: slice, second: slice) -> Floats:
    """The share of these two blocks of observations in the squared covariances between blocks, by least lag."""
    p, width = tiles.order.variables.size, tiles.width
    grams: Floats = np.zeros((-(-p // width), length(first), length(second)))
    for block, gram in zip(spans(0, p, width), grams, strict=True):
        for panel in map(tiles.positions, spans(block.start, block.stop, tiles.panel_width)):
            left = data.read(panel, first)
            gram += left.T @ (left if second is first else data.read(panel, second))
    if second is first:  # one triangle stands for both
        rows, columns = np.triu_indices(length(first))
        grams = grams[:, rows, columns] * np.where(rows == columns, math.sqrt(0.5), 1)
    grams, masses = grams.reshape(len(grams), -1), np.zeros(n_lags + 1)
    for own in spans(0, len(grams), 128):
        products = np.triu(grams[own] @ grams[own.start :].T)
        products[np.diag_indices(length(own))] /= 2
        masses += np.bincount(
            tiles.least.read(own, slice(own.start, len(grams))).ravel(), products.ravel(), len(masses)
        )
    return 4 * masses


def _write_entries(
    covariances: Covariances, table: Panels, on_sphere: bool, tiles: _Tiles, part: int, panels: list[slice]
) -> int:
    tau, taper = covariances.tau, covariances.taper
    limit = float(separation_of(tau, on_sphere))
    room = STRIP * tiles.panel_width + 1
    out = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room), np.empty(room)
    with EntryWriter(covariances.folder, part) as writer:
        for panel in panels:
            found = (
                tiles.pairwise(covariances, panel) if covariances.has_gaps else tiles.products(covariances.data, panel)
            )
            for strip, partners, tile in found:
                sides, offset = (_side(table, strip), _side(table, partners)), partners.start - strip.start
                count = gather_near(tile, *sides, offset, on_sphere, limit, out, 0)
                i, j, values, apart = (column[:count] for column in out)
                if taper.name != "band":
                    values *= taper.weights(distance_of(apart, on_sphere), tau)
                writer.add(i, j, values)
    return writer.count


class DistanceSurvey:
    def __init__(
        self,
        variables: Variables,
        deviations: Floats,
        locations: Locations,
        options: Options,
        plan: BandPlan,
        executor: Executor,
    ) -> None:
        used, workspace, on_sphere = variables.used, variables.workspace, locations.on_sphere
        self._plan, self._executor, self._workspace, self._width = (
            plan,
            executor,
            workspace,
            block_width(plan.n, len(used)),
        )
        self._order = used[compact_order(locations.points[used], on_sphere, self._width)]
        self._points, variances = locations.points[self._order], deviations[self._order] ** 2
        self.lags, self.step = make_lags(self._points, on_sphere, options.taper != "band", options.tau)
        self._ruler = SharedRuler(workspace.matrix(self.lags.bounds[None].astype(float)), on_sphere)
        least, self._late_products = compare_blocks(
            self._points, variances, self._width, self._ruler, workspace, executor
        )
        self._grades = grades(len(self.lags))
        self._tables = workspace.table(self._order), workspace.matrix(least)
        self._data, self._total_products = variables.with_lengths(deviations), variances.sum() ** 2
        self._sides = workspace.matrix(np.vstack([self._points.T, variances]))

        # Over the ordered pairs: A, B and the count, starting with each variable and itself.
        self._sums, self._known = np.zeros((len(self.lags) + 1, 3)), 0
        self._sums[0] = variances @ variances, variances @ variances, len(used)
        # The first range is that in which a block has its nearest few neighbours.
        neighbours = min((6 if on_sphere else 3) * len(least), least.size - 1)
        self.first_lags = max(2, int(np.partition(least, neighbours, axis=None)[neighbours]))
        every_lag = len(used) ** 2 / 2 * (plan.n + BINNING_COST)
        near = neighbours * self._width**2 * (plan.n + BINNING_COST)
        proof = near + plan.n**2 * (len(used) + len(least) ** 2 / 4)
        self.route = "tiles" if options.all_tau or plan.is_worth_every_lag(every_lag, proof) else "certificate"
        self._masses = self._block_masses(len(least)) if self.route == "certificate" else None

    def _tiles(self, lags: slice) -> _Tiles:
        return _Tiles(*self._tables, self._width, self._plan.panel_width, lags)

    def _block_masses(self, n_blocks: int) -> Floats:
        plan = self._plan
        rows = min(math.isqrt(plan.task_bytes // (24 * n_blocks)), 256, -(-plan.n // 2))
        job = partial(_masses, self._data, self._tiles(slice(0, 0)), len(self.lags))
        pairs = itertools.combinations_with_replacement(even_spans(plan.n, rows), 2)
        tasks = [
            Task(partial(job, first, second), 2 - (first is second), key=(first, second)) for first, second in pairs
        ]
        return sum(self._executor.map("Certificate", tasks, per_thread=8), np.zeros(1))

    def _shares(self, tiles: _Tiles) -> list[tuple[list[slice], int]]:
        """Each task's panels, and the most pairs that they have."""
        panels = spans(0, len(self._order), tiles.panel_width)
        pairs = np.array([np.count_nonzero(tiles.wanted(panel)) for panel in panels]) * STRIP**2
        share = max(1, min(TASK_COST / (self._plan.n + BINNING_COST), pairs.sum() / (8 * self._plan.threads)))
        numbers = np.cumsum(pairs) // share
        groups = (np.flatnonzero((numbers == number) & (pairs > 0)) for number in np.unique(numbers[pairs > 0]))
        return [([panels[k] for k in group], int(pairs[group].sum())) for group in groups]

    def sums_to(self, lags: int) -> LagSums:
        # Without the masses, the total needs the pairs across contigs too.
        grade = int(self._grades.searchsorted(lags))
        tiles = self._tiles(
            slice(self._known, len(self.lags) + 1 if self._masses is None else int(self._grades[grade]))
        )
        job = partial(_lag_sums, self._data, self._sides, self._ruler, tiles)
        tasks = [Task(partial(job, panels), pairs, key=(tiles.lags, panels)) for panels, pairs in self._shares(tiles)]
        for found, sums in self._executor.map(f"To {self.lags.bounds[lags]:,.6g}", tasks, per_thread=16):
            self._sums[found] += 2 * sums
        self._known = known = min(tiles.lags.stop, len(self.lags))
        squares, products, _ = self._sums[:-1].T
        self.route = "tiles" if known == len(self.lags) else self.route
        if self._masses is None:
            return LagSums(self.lags, squares.copy(), products.copy(), self._sums[:, 0].sum(), self._total_products)
        at_most = np.cumsum(squares + np.where(np.arange(len(squares)) < known, 0, self._masses[:-1]))
        products = products.copy()
        products[self._grades[1:] - 1] += self._late_products[grade:-1, :-1].sum(axis=0)
        return LagSums(self.lags, squares[:known].copy(), products, self._masses.sum(), self._total_products, at_most)

    def wider(self, known: int, needed: int) -> int:
        return math.ceil(known * WIDENING) if needed > known * WIDENING else max(needed, known + 1)

    def pairs(self) -> NDArray[np.int64]:
        return self._sums[:, 2].astype(np.int64)

    def span(self) -> float:
        last = np.flatnonzero(self._sums[:-1, 2])[-1] + 1 if self._known == len(self.lags) else -1
        return self.lags.bounds[last].item()

    def entries(self, tau: float) -> int:
        return int(self._sums[: self.lags.below(tau), 2].sum() + len(self._order)) // 2

    def write_estimate(self, covariances: Covariances) -> None:
        tiles = self._tiles(slice(0, self.lags.below(covariances.tau)))
        shares = self._shares(tiles)
        create_entries(
            covariances.folder, len(shares), min(max(pairs for _, pairs in shares), self.entries(covariances.tau))
        )
        table = self._workspace.matrix(np.vstack([self._points.T, self._order]))
        job = partial(_write_entries, covariances, table, self._ruler.on_sphere, tiles)
        tasks = [Task(partial(job, part, panels), pairs) for part, (panels, pairs) in enumerate(shares)]
        write_counts(covariances.folder, self._executor.run("Estimate", tasks))
