"""The sums by lag of distance.

Tiles are computed in the order of the least lag between their blocks, and each pair is added at its own lag. For the
blocks not yet computed, the certificate bounds the squared covariances in all, and none of those can come before the
least lag.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.band.by_distance.certificate import block_norms
from streamcov.estimators.band.by_distance.listing import write_part
from streamcov.estimators.band.by_distance.steps import make_lags
from streamcov.estimators.band.entries import EntryValues
from streamcov.estimators.band.plan import BINNING_COST, TASK_COST, BandPlan
from streamcov.estimators.band.scaled import ScaledData
from streamcov.estimators.band.sure import LagSums
from streamcov.kernels.distance import add_by_lag, separation_of
from streamcov.options import Options
from streamcov.pairs.near import STRIP, NearPairs, by_strip
from streamcov.pairs.proximity import SharedRuler, compact_order, compare_blocks, grades
from streamcov.prepared.standardised import Standardised
from streamcov.results.estimate import create_entries, write_counts
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import spans
from streamcov.runtime.panels import Panels
from streamcov.sources.locations import Locations

WIDENING = 1.44  # of the pairs within reach, from one try at a proof to the next


def _lag_sums(
    plan: BandPlan, data: Standardised, table: Panels, ruler: SharedRuler, pairs: NearPairs, panels: list[slice]
) -> Any:
    """The lags that occur in these panels' tiles, and their A, B and count over the pairs i < j."""
    made = ruler.make()
    sums = np.zeros((len(made.limits) - 1, 3))
    for panel in panels:
        for batch, products in plan.backend.near_tiles(data, pairs.batches(panel, table)):
            add_by_lag(products, batch.numbers, batch.sides, pairs.p, made, sums)
    lags = np.flatnonzero(sums[:, 2])
    return lags, sums[lags]


class DistanceLags:
    """A LagSource."""

    norms: Any = None  # its own are only bounds, which an update cannot add to

    def __init__(self, scaled: ScaledData, locations: Locations, options: Options, executor: Executor) -> None:
        plan, used, workspace = scaled.plan, scaled.variables.used, scaled.variables.workspace
        self._data, self._plan, self._workspace, self._executor = scaled.data, plan, workspace, executor
        on_sphere, width = locations.on_sphere, plan.distance_block_width(len(used), locations.on_sphere)
        self._order = used[compact_order(locations.points[used], on_sphere, width)]
        self._points, variances = locations.points[self._order], scaled.variances[self._order]
        self._table, self._total_products = by_strip(self._points, variances, workspace), variances.sum() ** 2

        self.lags, self.step = make_lags(self._points, on_sphere, options.taper != "band", options.tau)
        self._grades = grades(self.lags.bounds)
        self._ruler = SharedRuler(workspace.matrix(self.lags.bounds[None].astype(float)), on_sphere)
        least, self._late_products = compare_blocks(self._points, variances, width, self._ruler, workspace, executor)
        tables = workspace.table(self._order), workspace.matrix(least)
        self._pairs = NearPairs(*tables, width, plan.panel_width, on_sphere, lags=slice(0, 0))

        # Over the ordered pairs: A, B and the count, starting with each variable and itself.
        self._sums, self._known = np.zeros((len(self.lags) + 1, 3)), 0
        self._sums[0] = variances @ variances, variances @ variances, len(used)
        # The first range is that in which a block has its nearest few neighbours.
        neighbours = min((6 if on_sphere else 3) * len(least), least.size - 1)
        some = least[:: -(-len(least) // 256)]
        self.first_lags = max(2, int(np.quantile(some, neighbours / least.size, method="lower")))

        every_lag = len(used) ** 2 / 2 * (plan.n + BINNING_COST)
        proof = neighbours * width**2 * (plan.n + BINNING_COST) + plan.n**2 * (len(used) + len(least) ** 2 / 4)
        self.route = "tiles" if options.all_tau or plan.is_worth_every_lag(every_lag, proof) else "certificate"
        self._far = block_norms(scaled, self._pairs, len(self.lags), executor) if self.route == "certificate" else None

    def _shares(self, pairs: NearPairs, per_thread: int) -> list[tuple[list[slice], int]]:
        """Each task's panels, and the most pairs that they have."""
        panels = spans(0, pairs.p, pairs.panel_width)
        sizes = np.array([len(pairs.strip_pairs(panel)) for panel in panels]) * STRIP**2
        share = max(1, min(TASK_COST / (self._plan.n + BINNING_COST), sizes.sum() / (per_thread * self._plan.threads)))
        numbers = np.cumsum(sizes) // share
        groups = (np.flatnonzero((numbers == number) & (sizes > 0)) for number in np.unique(numbers[sizes > 0]))
        return [([panels[k] for k in group], int(sizes[group].sum())) for group in groups]

    def sums_to(self, lags: int) -> LagSums:
        grade = int(self._grades.searchsorted(lags))
        # Without a certificate, the total needs the pairs across contigs too.
        stop = len(self.lags) + 1 if self._far is None else int(self._grades[grade])
        pairs = replace(self._pairs, lags=slice(self._known, stop))
        job = partial(_lag_sums, self._plan, self._data, self._table, self._ruler, pairs)
        tasks = [
            Task(partial(job, panels), size, id=("lags by distance", pairs.lags, panels))
            for panels, size in self._shares(pairs, 6)
        ]
        for found, sums in self._executor.map(f"To {self.lags.bounds[lags]:,.10g}", tasks, per_thread=16):
            self._sums[found] += 2 * sums
        self._known = known = min(stop, len(self.lags))
        self.route = "tiles" if known == len(self.lags) else self.route
        squares, products, _ = self._sums[:-1].T.copy()
        if self._far is None:
            return LagSums(self.lags, squares, products, self._sums[:, 0].sum(), self._total_products)
        bounds, total = self._far[: len(squares)], float(self._far[-1])
        at_most = np.cumsum(squares + np.where(np.arange(len(squares)) < known, 0, bounds))
        # The B of the blocks not yet computed is counted at the last lag that it could have.
        products[self._grades[1:] - 1] += self._late_products[grade:-1, :-1].sum(axis=0)
        return LagSums(self.lags, squares[:known], products, total, self._total_products, at_most)

    def wider(self, known: int, needed: int) -> int:
        reach = self.lags.bounds[known] * WIDENING ** (0.5 if self._pairs.on_sphere else 1)
        return max(min(int(self.lags.bounds.searchsorted(reach)), needed), known + 1)

    def pairs(self) -> NDArray[np.int64]:
        return self._sums[:, 2].astype(np.int64)

    def span(self) -> float:
        last = np.flatnonzero(self._sums[:-1, 2])[-1] + 1 if self._known == len(self.lags) else -1
        return self.lags.bounds[last].item()

    def n_entries(self, tau: float) -> int:
        return int(self._sums[: self.lags.below(tau), 2].sum() + len(self._order)) // 2

    def write_estimate(self, entries: EntryValues) -> None:
        reach = entries.taper.reach(entries.tau)
        limit = float(separation_of(reach, self._pairs.on_sphere))
        pairs = replace(self._pairs, lags=slice(0, self.lags.below(reach)), limit=limit)
        shares = self._shares(pairs, 8)
        most = min(max(size for _, size in shares), self.n_entries(reach))
        arrays = create_entries(entries.folder, len(shares), most, entries.is_pairwise)
        job = partial(write_part, entries, arrays, pairs, by_strip(self._points, self._order, self._workspace))
        tasks = [Task(partial(job, part, panels), size) for part, (panels, size) in enumerate(shares)]
        write_counts(entries.folder, self._executor.run("Estimate", tasks))
