"""Upper bounds on the squared covariances between blocks of variables, by the least lag between the blocks.

The bounds are block norms, as in `by_index.certificate`. Points have no order in which a few offsets would cover every
lag, so here every two blocks are compared, in matrix products of their flattened Gram matrices.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from streamcov.estimators.band.row_pairs import sum_over_row_pairs
from streamcov.estimators.band.scaled import ScaledData
from streamcov.kernels.moments import Floats
from streamcov.pairs.near import NearPairs
from streamcov.pairs.tile import Tile, triangle
from streamcov.prepared.standardised import Standardised
from streamcov.runtime.execute import Executor
from streamcov.runtime.grid import even_spans, length, spans

# A norm is only a bound, so it may be summed in float32, DEPTH terms at a time, and raised by all that rounding can
# cost. Beside the noise between two blocks that allowance grows with n.
DEPTH, MOST_SINGLE_ROWS = 1024, 1000
BLOCKS_AT_ONCE = 256


def _grams(data: Standardised, pairs: NearPairs, rows: Tile[slice], dtype: Any) -> tuple[Any, Floats]:
    """A row for each block with this piece of its Gram matrix, and their sum in float64."""
    width, per_read = pairs.block_width, max(1, pairs.panel_width // pairs.block_width)
    u, v = np.triu_indices(rows.shape[0])  # on the diagonal, one triangle stands for both
    kept, weights = u * rows.shape[0] + v, np.where(u == v, math.sqrt(0.5), 1)
    grams = np.empty((pairs.n_blocks, len(kept) if rows.on_diagonal else math.prod(rows.shape)), dtype)
    whole, sums = np.zeros(grams.shape[1]), np.empty((per_read, *rows.shape))
    for blocks in spans(0, len(grams), per_read):
        sums[:] = 0
        for panel in spans(blocks.start * width, min(blocks.stop * width, pairs.p), pairs.panel_width):
            left, right = rows.map(partial(data.read, pairs.positions(panel)))
            for block, gram in zip(spans(0, len(left), width), sums, strict=False):
                gram += left[block].T @ right[block]
        entries = sums[: length(blocks)].reshape(length(blocks), -1)
        grams[blocks] = entries = entries.take(kept, axis=1) * weights if rows.on_diagonal else entries
        whole += entries.sum(axis=0)
    return grams, whole


def _share(data: Standardised, pairs: NearPairs, n_lags: int, rows: Tile[slice]) -> Floats:
    """What these pairs of rows add to the norms."""
    grams, whole = _grams(data, pairs, rows, np.float32 if data.n <= MOST_SINGLE_ROWS else float)
    allowances = np.sqrt(np.einsum("ij,ij->i", grams, grams, dtype=float) * np.finfo(grams.dtype).eps * (DEPTH / 2 + 8))
    norms = np.zeros(n_lags + 1)
    for own in spans(0, len(grams), BLOCKS_AT_ONCE):
        products = np.outer(allowances[own], allowances[own.start :])
        for terms in even_spans(grams.shape[1], DEPTH):
            products += grams[own, terms] @ grams[own.start :, terms].T
        products[:, : length(own)] *= np.tri(length(own)).T - np.eye(length(own)) / 2
        least = pairs.least.read(own, slice(own.start, len(grams)))
        norms += np.bincount(least.ravel(), products.ravel(), len(norms))
    # Each pair of rows stands for two, and so does each pair of blocks.
    return np.append(4 * norms, 2 * whole @ whole)


def block_norms(scaled: ScaledData, pairs: NearPairs, n_lags: int, executor: Executor) -> Floats:
    """The bounds for each lag and for the blocks without one, and then exactly the squared covariances of all pairs."""
    tiles = triangle(even_spans(scaled.plan.n, scaled.plan.distance_gram_rows(pairs.n_blocks)))
    share = partial(_share, scaled.data, pairs, n_lags)
    return sum_over_row_pairs("Certificate", ("distance norms",), share, tiles, executor)
