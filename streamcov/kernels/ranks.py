"""Spearman's r on the rows that a pair shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel, summing_kernel

Floats = NDArray[np.float64]


@kernel
def _rank_again(ranks: NDArray[Any], partner: NDArray[Any], lost: NDArray[np.int32], out: Floats) -> None:
    """Twice the ranks on the shared rows, and 0 elsewhere. Each falls by the values below it that the partner hides."""
    lost[:] = 0
    for k in range(len(ranks)):
        if partner[k] != partner[k] and ranks[k] == ranks[k]:
            lost[np.uint32(2 * ranks[k])] += 1
    below = 0
    for place in range(len(lost)):
        tied = lost[place]
        lost[place] = 2 * below + tied
        below += tied
    for k in range(len(ranks)):
        twice = np.uint32(2 * ranks[k] if (ranks[k] == ranks[k]) & (partner[k] == partner[k]) else 0)
        out[k] = np.int32(twice) - lost[twice]


@summing_kernel
def _centred_products(x: Floats, y: Floats) -> tuple[float, float, float]:
    centre = 1.0
    for k in range(len(x)):
        centre += 1.0 if x[k] else 0.0
    xx = yy = xy = 0.0
    for k in range(len(x)):
        u, v = x[k] - centre if x[k] else 0.0, y[k] - centre if x[k] else 0.0
        xx += u * u
        yy += v * v
        xy += u * v
    return xx, yy, xy


@kernel
def set_rank_correlations(ranks: NDArray[Any], scaling: Floats, pairs: NDArray[np.intp], out: Floats) -> None:
    """Set `out` (pairs, 1) from each variable's ranks on its own rows, with NaN if missing. It needs no scaling."""
    n = ranks.shape[1]
    lost, x, y = np.empty(2 * n + 1, np.int32), np.empty(n), np.empty(n)
    for pair in range(len(out)):
        first, second = ranks[pairs[0, pair]], ranks[pairs[1, pair]]
        _rank_again(first, second, lost, x)
        _rank_again(second, first, lost, y)
        xx, yy, xy = _centred_products(x, y)
        out[pair, 0] = xy / (np.sqrt(xx) * np.sqrt(yy))
