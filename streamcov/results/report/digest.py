"""What the figures need of the edges and of the estimate, from one pass and in a size that p does not set."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamcov.results.band import Band
from streamcov.results.edges import sizes
from streamcov.results.graph import Graph

BINS, STRONGEST = 200, 15
MOST_ENTRIES = 4_000_000  # of an estimate, that a figure reads


@dataclass(frozen=True, slots=True)
class Binned:
    """A symmetric matrix with a mean over each square of `width` positions."""

    values: NDArray[np.float64]
    width: int


class _Squares:
    def __init__(self, size: int) -> None:
        self._size, self._width = size, -(-size // BINS)
        self._bins = -(-size // self._width)
        self._sums = np.zeros(self._bins**2)

    def add(self, i: NDArray[np.int32], j: NDArray[np.int32], values: NDArray[np.float64] | None = None) -> None:
        self._sums += np.bincount(i // self._width * self._bins + j // self._width, values, len(self._sums))

    def means(self) -> Binned:
        sums = self._sums.reshape(self._bins, -1)
        sides = np.bincount(np.arange(self._size) // self._width)
        return Binned((sums + sums.T) / (np.outer(sides, sides) - np.diag(sides)).clip(1), self._width)


def digest_edges(graph: Graph, p: int) -> tuple[Binned, pd.DataFrame]:
    """The share of pairs that are edges, and the strongest edges."""
    squares, strongest, cut = _Squares(p), [], 0.0
    for batch in graph.batches():
        squares.add(batch["i"], batch["j"])
        size = sizes(batch)
        top = np.flatnonzero(size >= cut)
        if len(top) > STRONGEST:
            top = top[np.argpartition(-size[top], STRONGEST)[:STRONGEST]]
            cut = float(size[top].min())
        strongest.append({name: column[top] for name, column in (batch | {"size": size}).items()})
    table = pd.DataFrame({name: np.concatenate([each[name] for each in strongest]) for name in [*strongest, {}][0]})
    if len(table):
        table = table.sort_values(["size", "i", "j"], ascending=[False, True, True])[:STRONGEST].drop(columns="size")
    return squares.means(), table


def band_corner(band: Band, p: int) -> Binned:
    """The mean |r|. A narrow band would be invisible in the whole matrix, so by index this is its first corner."""
    size = min(p, 2000, max(BINS, 4 * int(band.tau))) if band.unit == "index" else p
    squares = _Squares(size)
    for entries in band.entries(correlation=True):
        if band.unit == "index" and len(entries.i) and entries.i[0] >= size:
            break
        i, j, values = entries.where((entries.i != entries.j) & (entries.j < size))
        squares.add(i, j, abs(values))
    return squares.means()


def linkage_decay(band: Band, positions: NDArray[np.integer]) -> "pd.Series[float]":
    """The mean r² by distance in base pairs, among the first entries of the band."""
    sums, counts, seen = np.zeros(BINS), np.zeros(BINS), 0
    for i, j, r in band.entries(correlation=True):
        apart = abs(positions[i] - positions[j])
        kept = (apart > 0) & (r != 0)
        steps = (8 * np.log10(apart[kept])).astype(int).clip(0, BINS - 1)
        sums, counts = sums + np.bincount(steps, r[kept] ** 2, BINS), counts + np.bincount(steps, minlength=BINS)
        if (seen := seen + len(r)) >= MOST_ENTRIES:
            break
    enough = np.flatnonzero(counts >= 20)
    return pd.Series(sums[enough] / counts[enough], 10 ** ((enough + 0.5) / 8))
