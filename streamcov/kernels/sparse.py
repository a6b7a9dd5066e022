"""Work on a symmetric sparse matrix that comes a batch of entries at a time."""

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel, summing_kernel

Floats = NDArray[np.float64]
Positions = NDArray[np.uint32]  # unsigned, so that no index is checked for its sign


@summing_kernel
def add_product(
    rows: Positions, ends: Positions, diagonal: Floats, columns: Positions, values: Floats, x: Floats, y: Floats
) -> None:
    """Add (D + M + Mᵀ) x to y. Each run has a row, its share of the `diagonal` D, and M's entries up to its end."""
    start = np.uint64(0)
    for run in range(len(rows)):
        row, end = rows[run], np.uint64(ends[run])
        own = x[row]
        total = diagonal[run] * own
        for k in range(start, end):
            column, value = columns[k], values[k]
            total += value * x[column]
            y[column] += value * own
        y[row] += total
        start = end


@kernel
def _root(parents: NDArray[np.int64], node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def join(parents: NDArray[np.int64], i: NDArray[np.int32], j: NDArray[np.int32]) -> None:
    """Merge the sets of each pair. A set's root is its first member."""
    for k in range(len(i)):
        first, second = _root(parents, i[k]), _root(parents, j[k])
        parents[max(first, second)] = min(first, second)


@kernel
def roots(parents: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.array([_root(parents, node) for node in range(len(parents))])


@kernel
def distinct(positions: NDArray[np.integer]) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """As `np.unique` with the inverse, but without a sort. There is at least one position."""
    first = last = positions[0]
    for k in range(len(positions)):
        first, last = min(first, positions[k]), max(last, positions[k])
    numbers, places = np.zeros(last - first + 1, np.int32), np.empty(len(positions), np.int32)
    for k in range(len(positions)):
        numbers[np.uint32(positions[k] - first)] = 1
    found = np.flatnonzero(numbers)
    numbers[found] = np.arange(len(found))
    for k in range(len(positions)):
        places[k] = numbers[np.uint32(positions[k] - first)]
    return found + first, places
