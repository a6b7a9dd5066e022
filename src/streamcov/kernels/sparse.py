"""Work on a symmetric sparse matrix that comes a batch of entries at a time."""

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel, summing_kernel

Floats = NDArray[np.float64]
Positions = NDArray[np.uint32]  # unsigned, so that no index is checked for its sign


@summing_kernel
def add_product(rows: Positions, ends: Positions, columns: Positions, values: Floats, x: Floats, y: Floats) -> None:
    """Add (M + Mᵀ) x to y. M has runs of entries, each in one of the `rows` and up to one of the `ends`."""
    start = np.uint64(0)
    for run in range(len(rows)):
        row, end = rows[run], np.uint64(ends[run])
        own, total = x[row], 0.0
        for k in range(start, end):
            total += values[k] * x[columns[k]]
            y[columns[k]] += values[k] * own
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
