"""Correlations of pairs of variables, each on the rows where both are present."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.missing import add_hidden
from streamcov.kernels.moments import GAIN, UNIT, Floats, add_overlap_sums, add_pair_products, add_recentred_sums
from streamcov.kernels.ranks import set_rank_correlations
from streamcov.pairs.tile import Tile
from streamcov.prepared.recipe import Recipe
from streamcov.prepared.standardised import ROW_BLOCK, Standardised, dense_tile
from streamcov.prepared.variables import Variables
from streamcov.runtime.grid import Index, positions_of, spans
from streamcov.runtime.panels import Panels, lookup

CANCELLED = 1e-3  # with a smaller share of its squares left after centring, a pair is summed again
MANY_MISSING = 0.1  # beyond this share, matrix products of the masks are faster than a loop over the missing values


def _add_hidden(z: Floats, own_missing: NDArray[np.bool_], missing: NDArray[np.bool_], out: Floats) -> None:
    if missing.mean() <= MANY_MISSING:
        return add_hidden(z, missing, out)
    filled, hiding = np.where(own_missing, 0, z), missing.astype(float)
    out[0] += hiding @ filled.T
    out[1] += hiding @ (filled * filled).T
    out[2] += hiding.astype(np.float32) @ own_missing.T.astype(np.float32)  # exact, for a block of rows
    return None


def ranking_turn(own_rows: Any, shared_rows: Any, squares: Any) -> Floats:
    """The most by which ranking again on the shared rows can turn a vector of ranks, as an angle.

    `squares` is its centred sum of squares on those rows. Each value that is lost lowers the ranks above it by a step,
    and no step is further than √(rows / 12) from a multiple of the new ranks.
    """
    with np.errstate(all="ignore"):
        sine = (own_rows - shared_rows) * np.sqrt(shared_rows / 12 / squares)
    return np.arcsin(np.where(sine < 1, sine, 1)) + 1e-9


class Overlap(NamedTuple):
    """For each pair: the rows that it shares, and the centred sums of squares and products on them."""

    rows: Floats
    xx: Floats
    yy: Floats
    xy: Floats

    @classmethod
    def centred(cls, count: Floats, x: Floats, y: Floats, xx: Floats, yy: Floats, xy: Floats) -> "Overlap":
        rows = np.maximum(count, 1)
        return cls(count, xx - x * x / rows, yy - y * y / rows, xy - x * y / rows)


@dataclass(frozen=True, slots=True)
class Correlations:
    """Gives r, and each pair's number of rows. A pair with no value has r = NaN."""

    data: Standardised  # unit vectors
    has_missing: bool
    min_overlap: int | None  # None if missing values hold the mean, and so count as rows
    rank_counts: Panels | None = None  # if each pair is ranked again on its shared rows, how many each variable has

    @classmethod
    def of(cls, variables: Variables, min_overlap: int, ranks: bool = False) -> "Correlations":
        """`ranks` says that the values are each variable's ranks."""
        missing = bool((variables.share[variables.used] < 1).any())
        counts = variables.workspace.table(variables.count) if ranks and variables.pairwise else None
        return cls(variables.with_lengths(1.0), missing, min_overlap if variables.pairwise else None, counts)

    @classmethod
    def prepared_by(cls, recipe: Recipe, variables: Variables) -> "Correlations":
        return cls.of(variables, recipe.min_overlap, recipe.ranks and not recipe.regression)

    def overlap(self, tile: Tile[Index]) -> Overlap:
        """The whole sums, less what the other side's missing values hide."""
        shape = tile.shape
        products, of_left, of_right = np.zeros(shape), np.zeros((3, *shape[::-1])), np.zeros((3, *shape))
        count = np.full(shape, float(self.data.n))
        for rows in self.data.row_blocks:
            x, y = (self.data.read(side, rows, fill=np.nan) for side in tile)
            x_missing, y_missing = np.isnan(x), np.isnan(y)
            _add_hidden(x, x_missing, y_missing, of_left)
            _add_hidden(y, y_missing, x_missing, of_right)
            count -= np.count_nonzero(x_missing, axis=1)[:, None] + np.count_nonzero(y_missing, axis=1)
            x[x_missing], y[y_missing] = 0, 0
            products += x @ y.T
        x_sums, x_squares, _ = of_left.transpose(0, 2, 1)
        return Overlap.centred(count + of_right[2], -x_sums, -of_right[0], 1 - x_squares, 1 - of_right[1], products)

    def tile(self, tile: Tile[Index], least: Any = 0.0, overlap: Overlap | None = None) -> tuple[Floats, Any]:
        """Arrays (left, right). An r below `least` in size may be inexact, but stays below it."""
        if self.min_overlap is None:
            return self.data.products(tile), self.data.n
        overlap = overlap or self.overlap(tile)
        left, right = tile
        doubtful = np.nonzero((np.minimum(overlap.xx, overlap.yy) < CANCELLED) & (overlap.rows >= self.min_overlap))
        pairs = np.stack([positions_of(left)[doubtful[0]], positions_of(right)[doubtful[1]]])
        r, n = self._finish(overlap, doubtful, pairs)
        if self.rank_counts:
            overlap.xx[doubtful] = 0  # those are in other units now
            self._rank_again(r, positions_of(left)[:, None], positions_of(right)[None], overlap, least, False)
        return r, n

    def at(self, i: NDArray[np.integer], j: NDArray[np.integer]) -> tuple[Floats, Any]:
        """For any number of pairs of positions, by the faster way."""
        if not (dense := dense_tile(i, j, self.data.dense_share)):
            return self.pairs(np.stack([i, j]))
        (r, n), places = self.tile(dense[0]), dense[1]
        return r.take(places), n if np.isscalar(n) else n.take(places)

    def pairs(self, pairs: NDArray[np.integer], least: float = 0.0) -> tuple[Floats, Any]:
        """For the (2, m) pairs of positions."""
        if not self.has_missing:
            return self.data.pair_sums(add_pair_products, 1, pairs)[:, 0], self.data.n
        sums = self.data.pair_sums(add_overlap_sums, 6, pairs).T
        if self.min_overlap is None:
            return self._filled(pairs, sums), self.data.n
        overlap = Overlap.centred(*sums)
        cancelled = (overlap.xx < CANCELLED * sums[3]) | (overlap.yy < CANCELLED * sums[4])
        doubtful = np.nonzero(cancelled & (overlap.rows >= self.min_overlap))
        r, n = self._finish(overlap, doubtful, pairs[:, doubtful[0]])
        if self.rank_counts:
            self._rank_again(r, pairs[0], pairs[1], overlap, least, True)
        return r, n

    def _rank_again(self, r: Floats, i: Any, j: Any, overlap: Overlap, least: Any, unscaled: bool) -> None:
        """Replace each r that could then reach `least`. The sums are of unit vectors unless they are `unscaled`."""
        assert self.rank_counts
        turn, changed, used = np.zeros(r.shape), np.zeros(r.shape, bool), np.ones(r.shape, bool)
        for ends, squares in ((i, overlap.xx), (j, overlap.yy)):
            counts = lookup(self.rank_counts, ends.ravel()).reshape(ends.shape)
            scaling = lookup(self.data.scaling, ends.ravel())
            per_rank = (scaling[:, UNIT] * (1 if unscaled else scaling[:, GAIN])).reshape(ends.shape)
            with np.errstate(all="ignore"):
                turn += ranking_turn(counts, overlap.rows, squares / per_rank**2)
            changed |= counts > overlap.rows
            used &= scaling[:, GAIN].reshape(ends.shape) > 0
        may_reach = np.arccos(abs(r).clip(max=1)) - turn <= np.arccos(np.clip(least, 0, 1))
        wanted = np.nonzero(changed & used & may_reach)
        pairs = np.stack([np.broadcast_to(ends, r.shape)[wanted] for ends in (i, j)])
        step = len(wanted[0]) if self.data.n <= 4 * ROW_BLOCK else 2**20 // self.data.n
        for group in spans(0, len(wanted[0]), max(1, step)):
            again = self.data.pair_sums(set_rank_correlations, 1, pairs[:, group], whole=True)
            r[tuple(index[group] for index in wanted)] = again[:, 0]

    def _filled(self, pairs: NDArray[np.integer], sums: Floats) -> Floats:
        count, x, y, _, _, xy = sums
        (_, _, x_drift, x_gain), (_, _, y_drift, y_gain) = (lookup(self.data.scaling, side).T for side in pairs)
        return (xy - x * y_drift - y * x_drift + count * x_drift * y_drift) * x_gain * y_gain

    def _finish(self, overlap: Overlap, doubtful: tuple[Any, ...], pairs: NDArray[np.integer]) -> tuple[Floats, Any]:
        for group in spans(0, pairs.shape[1], max(1, 2**20 // self.data.n)):
            again = Overlap.centred(*self.data.pair_sums(add_recentred_sums, 6, pairs[:, group], whole=True).T)
            for sums, better in zip(overlap, again, strict=True):
                sums[tuple(index[group] for index in doubtful)] = better
        valued = (overlap.rows >= (self.min_overlap or 0)) & (overlap.xx > 0) & (overlap.yy > 0)
        with np.errstate(all="ignore"):
            r = np.where(valued, overlap.xy / (np.sqrt(overlap.xx) * np.sqrt(overlap.yy)), np.nan)
        return r, overlap.rows.astype(np.int32)
