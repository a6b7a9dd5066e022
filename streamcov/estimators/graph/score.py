"""What is compared with the threshold: |r|, the size of the covariance s, or s in units of its own noise."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.moments import add_squared_products
from streamcov.pairs.tile import Tile
from streamcov.prepared.correlations import Correlations
from streamcov.prepared.null_law import TIE, Floats
from streamcov.prepared.standardised import Standardised
from streamcov.results.edges import sizes
from streamcov.runtime.grid import Index, positions_of
from streamcov.runtime.panels import Panels, WithCopies, lookup

CORRELATION, COVARIANCE, ADAPTIVE = "correlation", "covariance", "adaptive"


@dataclass(frozen=True, slots=True)
class Edges:
    """The columns of a part of OUT/edges. `more` may hold s, score and distance."""

    i: NDArray[np.integer]  # positions, with i < j
    j: NDArray[np.integer]
    r: Floats
    n: NDArray[np.integer]
    more: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: dict[str, Any]) -> "Edges":
        return cls(columns.pop("i"), columns.pop("j"), columns.pop("r"), columns.pop("n"), columns)

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        return {"i": self.i, "j": self.j, "r": self.r, "n": self.n, **self.more}

    def __len__(self) -> int:
        return len(self.r)

    @property
    def value(self) -> Floats:
        """The entry of the matrix that is estimated."""
        return self.more.get("s", self.r)

    @property
    def size(self) -> Floats:
        return sizes(self.columns)

    def adding(self, **columns: Floats) -> "Edges":
        return replace(self, more=self.more | columns)

    def where(self, kept: NDArray[np.bool_]) -> "Edges":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def take(self, places: NDArray[np.intp]) -> "Edges":
        return Edges.of({name: column[places] for name, column in self.columns.items()})


def least_size(t: Any, score: str) -> Any:
    """A size this little below t counts as t."""
    return t - TIE * (1 if score == CORRELATION else t)


@dataclass(frozen=True, slots=True)
class Score:
    """Gives exact edges, in float64."""

    name: str
    correlations: Correlations
    deviations: Panels  # by position
    log_p: float

    @classmethod
    def of(cls, name: str, correlations: Correlations, deviations: Panels, n_used: int) -> "Score":
        return cls(name, correlations, deviations, math.log(max(n_used, 2)))

    @property
    def columns(self) -> tuple[str, ...]:
        return {CORRELATION: (), COVARIANCE: ("s",), ADAPTIVE: ("s", "score")}[self.name]

    def with_shuffled_copies(self, rows: Panels) -> "Score":
        """Position p + k is then variable k with its rows in that order."""
        data = self.correlations.data
        doubled = Standardised(WithCopies(data.values, rows), WithCopies(data.scaling))
        counts = self.correlations.rank_counts
        correlations = replace(self.correlations, data=doubled, rank_counts=counts and WithCopies(counts))
        return replace(self, correlations=correlations, deviations=WithCopies(self.deviations))

    def _adaptive(self, r: Floats, fourth: Any) -> Floats:
        """Cai and Liu's |s| / √(θ log p / n), in which the variables' scales cancel. `fourth` is Σx²y²."""
        with np.errstate(all="ignore"):
            noise = (fourth - r * r / self.correlations.data.n).clip(0)
            return np.where(abs(r) > TIE, abs(r) / np.sqrt(noise * self.log_p), 0)

    def _edges(self, first: NDArray[np.integer], second: NDArray[np.integer], r: Floats, n: Any) -> Edges:
        edges = Edges(np.minimum(first, second), np.maximum(first, second), r.clip(-1, 1), np.broadcast_to(n, r.shape))
        return edges if self.name == CORRELATION else edges.adding(s=edges.r * self._scales(first, second))

    def _scales(self, first: NDArray[np.integer], second: NDArray[np.integer]) -> Floats:
        return lookup(self.deviations, first)[:, 0] * lookup(self.deviations, second)[:, 0]

    def tile_edges(self, tile: Tile[Index], t: float) -> Edges:
        """The pairs of a tile of positions that reach t."""
        (left, right), (r, n) = tile, self.correlations.tile(tile, t - TIE)
        scores, data = abs(r), self.correlations.data
        if self.name == ADAPTIVE:
            scores = self._adaptive(r, data.squared_products(tile))
        if self.name == COVARIANCE:
            scores *= self.deviations.read(left) * self.deviations.read(right).T
        flat = np.flatnonzero(tile.once(scores >= least_size(t, self.name)))
        i, j = np.divmod(flat, r.shape[1])
        n = n if np.isscalar(n) else n[i, j]
        edges = self._edges(positions_of(left)[i], positions_of(right)[j], r.ravel()[flat], n)
        return edges.adding(score=scores.ravel()[flat]) if self.name == ADAPTIVE else edges

    def pair_edges(self, pairs: NDArray[np.integer], t: float) -> Edges:
        """Those of the (2, m) pairs of positions that reach t."""
        edges = self._edges(pairs[0], pairs[1], *self.correlations.pairs(pairs, t - TIE))
        if self.name == ADAPTIVE:
            fourth = self.correlations.data.pair_sums(add_squared_products, 1, pairs)[:, 0]
            edges = edges.adding(score=self._adaptive(edges.r, fourth))
        return edges.where(edges.size >= least_size(t, self.name))

    def values_at(self, edges: Edges) -> Floats:
        """The value that these data give each of those edges."""
        r = self.correlations.at(edges.i, edges.j)[0]
        return r if self.name == CORRELATION else r * self._scales(edges.i, edges.j)
