"""The survey of lags by distance.

Tiles are computed in the order of the least lag between their blocks, and each pair is added at its own lag. For
the blocks not yet computed, the products of Gram matrices give the squared covariances in all, as in
`certificate`, and none of those can come before the least lag.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.band.blocks import SharedRuler, block_width, compact_order, compare_blocks, grades, make_lags
from streamcov.estimators.band.certificate import Masses
from streamcov.estimators.band.estimate import Covariances
from streamcov.estimators.band.far_masses import far_masses
from streamcov.estimators.band.geometry import Floats
from streamcov.estimators.band.near_tiles import GROUPS, Batch, Tiles, by_strip
from streamcov.estimators.band.plan import STRIP, TASK_COST, BandPlan
from streamcov.estimators.band.sure import LagSums
from streamcov.kernels.distance import add_by_lag, distance_of, gather_near, near_parts, separation_of
from streamcov.options import Options
from streamcov.prepared.standardised import Standardised
from streamcov.prepared.variables import Variables
from streamcov.results.estimate import EntryWriter, create_entries, write_counts
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import spans
from streamcov.runtime.panels import Panels
from streamcov.sources.locations import Locations

BINNING_COST = 120  # of a pair, in multiply-adds
WIDENING = 1.44  # of the pairs within reach, from one try at a proof to the next


def _lag_sums(data: Standardised, sides: Panels, ruler: SharedRuler, tiles: Tiles, panels: list[slice]) -> Any:
    made = ruler.make()
    sums = np.zeros((len(made.limits) - 1, 3))
    for panel in panels:
        for batch, products in tiles.products(data, panel, sides):
            add_by_lag(products, batch.numbers, batch.sides, tiles.p, made, sums)
    lags = np.flatnonzero(sums[:, 2])
    return lags, sums[lags]


def _write_entries(
    covariances: Covariances, arrays: Any, sides: Panels, on_sphere: bool, tiles: Tiles, part: int, panels: list[slice]
) -> int:
    tau, taper = covariances.tau, covariances.taper
    limit, room = float(separation_of(covariances.reach, on_sphere)), tiles.panel_width**2 + 1
    (i, j), values, apart = np.empty((2, room), np.int32), np.empty((1 + covariances.has_missing, room)), np.empty(room)

    def near(batch: Batch) -> NDArray[np.bool_]:
        return near_parts(batch.numbers, batch.sides, GROUPS, on_sphere, limit)

    with EntryWriter(arrays, part) as writer:
        for panel in panels:
            found = (
                tiles.pairwise(covariances, panel, sides)
                if covariances.has_missing
                else tiles.products(covariances.data, panel, sides, near)
            )
            for batch, products in found:
                for layer, own in zip(products if covariances.has_missing else [products], values, strict=True):
                    count = gather_near(
                        layer, batch.numbers, batch.sides, tiles.p, on_sphere, limit, (i, j, own, apart)
                    )
                if taper.name != "band":
                    values[:, :count] *= taper.weights(distance_of(apart[:count], on_sphere), tau)
                writer.add(i[:count], j[:count], *values[:, :count])
    return writer.count


class DistanceSurvey:
    masses: Masses | None = None

    def __init__(
        self,
        variables: Variables,
        data: Standardised,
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
            block_width(plan.n, len(used), on_sphere),
        )
        self._order = used[compact_order(locations.points[used], on_sphere, self._width)]
        self._points, variances = locations.points[self._order], deviations[self._order] ** 2
        self.lags, self.step = make_lags(self._points, on_sphere, options.taper != "band", options.tau)
        self._ruler = SharedRuler(workspace.matrix(self.lags.bounds[None].astype(float)), on_sphere)
        least, self._late_products = compare_blocks(
            self._points, variances, self._width, self._ruler, workspace, executor
        )
        self._grades = grades(self.lags.bounds)
        self._tables = workspace.table(self._order), workspace.matrix(least)
        self._data, self._total_products = data, variances.sum() ** 2
        self._sides = by_strip(self._points, variances, workspace)

        # Over the ordered pairs: A, B and the count, starting with each variable and itself.
        self._sums, self._known = np.zeros((len(self.lags) + 1, 3)), 0
        self._sums[0] = variances @ variances, variances @ variances, len(used)
        # The first range is that in which a block has its nearest few neighbours.
        neighbours = min((6 if on_sphere else 3) * len(least), least.size - 1)
        some = least[:: -(-len(least) // 256)]
        self.first_lags = max(2, int(np.quantile(some, neighbours / least.size, method="lower")))
        every_lag = len(used) ** 2 / 2 * (plan.n + BINNING_COST)
        near = neighbours * self._width**2 * (plan.n + BINNING_COST)
        proof = near + plan.n**2 * (len(used) + len(least) ** 2 / 4)
        self.route = "tiles" if options.all_tau or plan.is_worth_every_lag(every_lag, proof) else "certificate"
        self._far = None
        if self.route == "certificate":
            self._far = far_masses(self._data, self._tiles(slice(0, 0)), len(self.lags), plan, executor)

    def _tiles(self, lags: slice) -> Tiles:
        return Tiles(*self._tables, self._width, self._plan.panel_width, lags)

    def _shares(self, tiles: Tiles, per_thread: int) -> list[tuple[list[slice], int]]:
        """Each task's panels, and the most pairs that they have."""
        panels = spans(0, len(self._order), tiles.panel_width)
        pairs = np.array([len(tiles.wanted(panel)) for panel in panels]) * STRIP**2
        share = max(1, min(TASK_COST / (self._plan.n + BINNING_COST), pairs.sum() / (per_thread * self._plan.threads)))
        numbers = np.cumsum(pairs) // share
        groups = (np.flatnonzero((numbers == number) & (pairs > 0)) for number in np.unique(numbers[pairs > 0]))
        return [([panels[k] for k in group], int(pairs[group].sum())) for group in groups]

    def sums_to(self, lags: int) -> LagSums:
        # Without the masses, the total needs the pairs across contigs too.
        grade = int(self._grades.searchsorted(lags))
        tiles = self._tiles(slice(self._known, len(self.lags) + 1 if self._far is None else int(self._grades[grade])))
        job = partial(_lag_sums, self._data, self._sides, self._ruler, tiles)
        tasks = [
            Task(partial(job, panels), pairs, id=("lags by distance", tiles.lags, panels))
            for panels, pairs in self._shares(tiles, 6)
        ]
        for found, sums in self._executor.map(f"To {self.lags.bounds[lags]:,.10g}", tasks, per_thread=16):
            self._sums[found] += 2 * sums
        self._known = known = min(tiles.lags.stop, len(self.lags))
        squares, products, _ = self._sums[:-1].T
        self.route = "tiles" if known == len(self.lags) else self.route
        if self._far is None:
            return LagSums(self.lags, squares.copy(), products.copy(), self._sums[:, 0].sum(), self._total_products)
        masses, total = self._far
        at_most = np.cumsum(squares + np.where(np.arange(len(squares)) < known, 0, masses[:-1]))
        products = products.copy()
        products[self._grades[1:] - 1] += self._late_products[grade:-1, :-1].sum(axis=0)
        return LagSums(self.lags, squares[:known].copy(), products, total, self._total_products, at_most)

    def wider(self, known: int, needed: int) -> int:
        reach = self.lags.bounds[known] * WIDENING ** (0.5 if self._ruler.on_sphere else 1)
        return max(min(int(self.lags.bounds.searchsorted(reach)), needed), known + 1)

    def pairs(self) -> NDArray[np.int64]:
        return self._sums[:, 2].astype(np.int64)

    def span(self) -> float:
        last = np.flatnonzero(self._sums[:-1, 2])[-1] + 1 if self._known == len(self.lags) else -1
        return self.lags.bounds[last].item()

    def entries(self, tau: float) -> int:
        return int(self._sums[: self.lags.below(tau), 2].sum() + len(self._order)) // 2

    def write_estimate(self, covariances: Covariances) -> None:
        tiles = self._tiles(slice(0, self.lags.below(covariances.reach)))
        shares = self._shares(tiles, 8)
        most = min(max(pairs for _, pairs in shares), self.entries(covariances.reach))
        arrays = create_entries(covariances.folder, len(shares), most, covariances.has_missing)
        table = by_strip(self._points, self._order, self._workspace)
        job = partial(_write_entries, covariances, arrays, table, self._ruler.on_sphere, tiles)
        tasks = [Task(partial(job, part, panels), pairs) for part, (panels, pairs) in enumerate(shares)]
        write_counts(covariances.folder, self._executor.run("Estimate", tasks))
