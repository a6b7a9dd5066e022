"""Each pair's p-value, by its own autocorrelation, shape and shared rows. It is the least among the pair's views."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from streamcov.estimators.graph.score import Edges
from streamcov.estimators.graph.significance.views import COUNT, HOLD, LATER, NEXT, OWN_TIME, SHAPE, Viewed, ViewMaker
from streamcov.kernels.significance import ATOMS, chernoff_rates
from streamcov.kernels.sparse import distinct
from streamcov.prepared.null_law import Floats, critical_r, evidence, is_surely_within, tails_between
from streamcov.runtime.grid import compact
from streamcov.runtime.panels import lookup

SECOND_CHANCE = 3  # the later views' p-values count this many times
LARGEST = 1 - 1e-7  # views are float32, so rounding must not tell an r of 1 from this
NOTABLE_DISCOUNT = 0.5  # below this product of the shapes and |r|, Bennett's discount is under 7%
NOTABLE_LOSS = 1.25
REASONS = ("borderline", "few shared rows", "shared trend or cycle", "autocorrelation", "skewed or sparse values")
SHARED_PATTERN = REASONS.index("shared trend or cycle")
Ends = NDArray[np.integer]


class _Pairs(NamedTuple):
    """In one view. The ends are numbered as in its Viewed."""

    i: Ends
    j: Ends
    r: Floats
    shared: Floats  # rows
    first: Floats  # the ends' traits
    second: Floats

    @classmethod
    def of(cls, viewed: Viewed, i: Ends, j: Ends, r: Floats, shared: Floats) -> "_Pairs":
        return cls(i, j, r, shared, lookup(viewed.traits, i), lookup(viewed.traits, j))

    def take(self, places: NDArray[np.intp]) -> "_Pairs":
        return _Pairs(*(np.take(column, places, axis=0) for column in cast(tuple[Any, ...], self)))

    def both(self, trait: int) -> Floats:
        return self.first[:, trait] * self.second[:, trait]

    def lesser(self, trait: int) -> Floats:
        return np.minimum(self.first[:, trait], self.second[:, trait])


def _within(places: Any, some: NDArray[np.intp]) -> NDArray[np.intp]:
    """`places` may be a slice of all."""
    return some if isinstance(places, slice) else places[some]


def _evidence(viewed: Viewed, pairs: _Pairs) -> tuple[Floats, Floats]:
    """Each |r| after Bennett's discount, and the pair's mean product in its ends' own standard deviations.

    That product is r itself, unless the shared rows lack the values that gave an end its shape and its spectrum.
    """
    shapes, kept = pairs.both(SHAPE), np.ones(len(pairs.r))
    if viewed.filled and len(
        some := np.flatnonzero(bool(viewed.spectra) | (shapes * abs(pairs.r) >= NOTABLE_DISCOUNT))
    ):
        own = pairs.take(some)
        products = viewed.filled.at(own.i, own.j)[0] * np.sqrt(own.both(COUNT)) / own.shared
        kept[some] = (products / own.r).clip(1e-9, 1)
    scale = np.minimum(1, NOTABLE_LOSS * kept)
    return evidence(abs(pairs.r) * scale, shapes * scale / kept), pairs.r * kept


def _permutation_bounds(
    viewed: Viewed, pairs: _Pairs, products: Floats, effective_rows: Floats, low: float, high: float
) -> Floats:
    """Chernoff's bound in place of Bennett's discount. It is never below Student's undiscounted tail."""
    assert viewed.atoms
    p = tails_between(abs(pairs.r), effective_rows, low, high)
    if len(hopeful := np.flatnonzero(p <= high)):
        pairs, products, effective_rows = pairs.take(hopeful), products[hopeful], effective_rows[hopeful]
        positions, numbers = distinct(np.append(pairs.i, pairs.j))
        table = viewed.atoms.read(compact(positions)).reshape(-1, 2, ATOMS)
        met = pairs.shared / np.stack([pairs.first[:, COUNT], pairs.second[:, COUNT]])
        starts = np.log1p(pairs.both(SHAPE) * abs(products)) / pairs.both(SHAPE)  # Bennett's own tilt
        useless, enough = (
            (math.log(2 / tail) + slack) / effective_rows for tail, slack in ((high, -1e-6), (low, 1e-6))
        )
        rates = chernoff_rates(table, numbers.reshape(2, -1), met, products, starts, useless, enough)
        p[hopeful] = np.maximum(p[hopeful], 2 * np.exp(-rates * effective_rows))
    return p


@dataclass(frozen=True, slots=True)
class View:
    maker: ViewMaker
    spent: int  # the rows that regressions have cost
    tails: float  # how many rows make one, for their sizes' sake
    width: int  # the variables on each side that a task takes at once
    staged: Viewed | None = None  # by position; without it, a task makes the view of the variables that it needs

    def _groups(self, edges: Edges) -> list[Any]:
        """The places of the edges, in groups whose ends are few enough to be held."""
        reads_values = not self.staged or self.staged.correlations or self.staged.filled
        if not reads_values or max(np.ptp(edges.i), np.ptp(edges.j)) < self.width:
            return [slice(None)]
        (left, i), (right, j) = distinct(edges.i), distinct(edges.j)
        if max(len(left), len(right)) <= self.width:
            return [slice(None)]
        blocks = i // self.width * np.intp(len(right) // self.width + 1) + j // self.width
        order = blocks.astype(np.min_scalar_type(blocks.max())).argsort(kind="stable")
        return np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1)

    def _batches(self, edges: Edges, least: float) -> Iterator[tuple[NDArray[np.intp], Viewed, _Pairs]]:
        """The edges whose |r| in this view reaches `least`, some at a time, with their places."""
        for places in self._groups(edges) if len(edges) else ():
            viewed, i, j = self.staged, edges.i[places], edges.j[places]
            if viewed and viewed.prefilter:
                if not len(hopeful := viewed.prefilter.hopeful(i, j, least)):
                    continue
                places, i, j = _within(places, hopeful), i[hopeful], j[hopeful]
            if viewed is None:
                positions, numbers = distinct(np.append(i, j))
                viewed, (i, j) = self.maker.at_hand(compact(positions)), numbers.reshape(2, -1)
            r, shared = viewed.correlations.at(i, j) if viewed.correlations else (edges.r[places], edges.n[places])
            if len(kept := np.flatnonzero(abs(r) >= least)):
                r, shared = r[kept].clip(-LARGEST, LARGEST), np.broadcast_to(shared, r.shape)[kept]
                yield _within(places, kept), viewed, _Pairs.of(viewed, i[kept], j[kept], r, shared)

    def _free_rows(self, pairs: _Pairs) -> Floats:
        return pairs.shared * (1 - self.spent / pairs.lesser(COUNT)).clip(0)

    def _counted_twice(self, pairs: _Pairs, lag: int) -> Floats:
        """Where two variables miss the same rows, the product of their own shares at that lag is too small by this."""
        return np.minimum(pairs.shared * self.maker.n / pairs.both(COUNT), 1 / pairs.lesser(lag)).clip(1)

    def _effective_rows(self, viewed: Viewed, pairs: _Pairs, exact: bool) -> Floats:
        """The independent rows of each pair. Unless `exact`, a lower bound that needs no product."""
        effective_rows = self._free_rows(pairs) / self.tails
        if not viewed.spectra:
            return effective_rows
        # The pair's autocorrelation time. A true r inflates the overlap of the spectra; the product of
        # the two variables' own times caps that.
        time, spanned = pairs.both(OWN_TIME), pairs.shared
        if exact and len(slow := np.flatnonzero(time > 1)):
            overlaps = viewed.spectra.squared_products_at(pairs.i[slow], pairs.j[slow])
            time[slow] = np.minimum(time[slow], (self.maker.n - 1) * overlaps)
        if self.maker.has_missing:  # filling with zeros whitens the spectra, and a short outage hides no held reading
            time = 1 + (time - 1) * self._counted_twice(pairs, LATER)
            spanned = np.minimum(spanned / (pairs.both(NEXT) * self._counted_twice(pairs, NEXT)), self.maker.n)
        return np.minimum(
            effective_rows / time.clip(1), spanned / pairs.lesser(HOLD)
        )  # a row that both repeat is no news

    def _tested(self, viewed: Viewed, pairs: _Pairs, low: float, high: float) -> Floats:
        (discounted, products), p = _evidence(viewed, pairs), np.zeros(len(pairs.r))
        doubt = np.flatnonzero(~is_surely_within(discounted, self._effective_rows(viewed, pairs, exact=False), low))
        pairs, products = pairs.take(doubt), products[doubt]
        effective_rows = self._effective_rows(viewed, pairs, exact=True)
        p[doubt] = found = tails_between(discounted[doubt], effective_rows, low, high)
        skewed = np.flatnonzero((found > low) & (pairs.both(SHAPE) * abs(pairs.r) >= NOTABLE_DISCOUNT))
        if viewed.atoms and len(skewed):
            bound = _permutation_bounds(viewed, pairs.take(skewed), products[skewed], effective_rows[skewed], low, high)
            p[doubt[skewed]] = np.minimum(found[skewed], bound)
        return p

    def p_values(self, edges: Edges, low: float, high: float) -> Iterator[tuple[NDArray[np.intp], Floats]]:
        """The places of the edges that may be within `high`, with their p-values as `Significance` gives them."""
        least = float(critical_r(high, (self.maker.n - self.spent) / self.tails)) * (1 - 1e-9)
        return (
            (places, self._tested(viewed, pairs, low, high)) for places, viewed, pairs in self._batches(edges, least)
        )

    def reasons(self, edges: Edges) -> NDArray[np.intp]:
        """For each pair, the one of REASONS that costs it the most of rows × r²."""
        reasons = np.full(len(edges), SHARED_PATTERN)  # for those of which nothing is left in this view
        for places, viewed, pairs in self._batches(edges, 1e-9):
            size, free = abs(pairs.r), self._free_rows(pairs).clip(1e-9)
            overlap = (self.maker.n - self.spent) / free
            time = free / self.tails / self._effective_rows(viewed, pairs, exact=True).clip(1e-9)
            shape = self.tails * (size / _evidence(viewed, pairs)[0]) ** 2
            # Removing a trend moves a slow pair's r by chance too, so only a fall beyond its autocorrelation counts.
            pattern = (abs(edges.r[places]) / size) ** 2 / time
            reasons[places] = np.argmax([np.full(len(size), NOTABLE_LOSS), overlap, pattern, time, shape], axis=0)
        return reasons


@dataclass(frozen=True, slots=True)
class Significance:
    views: tuple[View, ...]

    def p_values(self, edges: Edges, low: float, high: float, waiting: list[int] | None = None) -> Floats:
        """Exact between `low` and `high`. Beyond either, they are only on its right side.

        `waiting` is told how many pairs each view had to look at.
        """
        p, unsure = np.ones(len(edges)), np.arange(len(edges))
        for k, view in enumerate(self.views):
            times, settled = SECOND_CHANCE if k else 1, np.zeros(len(edges), bool)
            for places, found in view.p_values(edges, low / times, high / times):
                p[unsure[places]] = np.minimum(p[unsure[places]], times * found)
                settled[places] = times * found <= low
            if waiting is not None:
                waiting.append(len(edges))
            if settled.any():
                edges, unsure = edges.where(~settled), unsure[~settled]
        return p
