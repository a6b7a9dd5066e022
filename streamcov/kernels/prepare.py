"""Transformations of whole variables: one in each row, with NaN if missing."""

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel, summing_kernel

Floats = NDArray[np.float64]
DEPENDENT = 1e-9  # a unit regressor with this little of its square left adds nothing to the others


@kernel
def bin_means(values: Floats, bins: NDArray[np.intp], n_bins: int) -> Floats:
    out, counts, rests = np.zeros((len(values), n_bins)), np.zeros(n_bins), np.zeros(n_bins)
    for i in range(len(values)):
        counts[:], rests[:] = 0, 0
        for k in range(len(bins)):
            if not np.isnan(values[i, k]):
                counts[bins[k]] += 1
                out[i, bins[k]] += (values[i, k] - out[i, bins[k]]) / counts[bins[k]]  # exact for a constant
        for k in range(len(bins)):  # the running mean's rounding would grow with the count
            if not np.isnan(values[i, k]):
                rests[bins[k]] += values[i, k] - out[i, bins[k]]
        for b in range(n_bins):
            out[i, b] = out[i, b] + rests[b] / counts[b] if counts[b] else np.nan
    return out


@kernel
def average_ranks(values: NDArray[np.floating], order: NDArray[np.intp], rounding: float, out: Floats) -> None:
    """Ranks from 1, with ties sharing their mean. `order` sorts each row of `values`; a missing one is infinity.

    Values tie within the share `rounding` of their own size and of the variable's usual one, which is what a mean
    near 0 was summed from.
    """
    for i in range(len(out)):
        row, places, count = values[i], order[i], out.shape[1]
        while count and np.isinf(row[places[count - 1]]):
            count -= 1
            out[i, places[count]] = np.nan
        usual, first = max(abs(row[places[count // 10]]), abs(row[places[9 * count // 10]])), 0
        for k in range(1, count + 1):
            least = row[places[first]]
            if k == count or row[places[k]] > least + (rounding * abs(least) + rounding * usual):
                for tie in range(first, k):
                    out[i, places[tie]] = (first + k + 1) / 2
                first = k


@kernel
def _solve(gram: Floats, right: Floats) -> None:
    """Overwrite `right` with a solution of the normal equations, which may be singular."""
    size = len(right)
    for a in range(size):
        if gram[a, a] < DEPENDENT:
            gram[a], right[a] = 0, 0
            continue
        for b in range(size):
            if b != a and gram[b, a]:
                factor = gram[b, a] / gram[a, a]
                right[b] -= factor * right[a]
                for c in range(a, size):
                    gram[b, c] -= factor * gram[a, c]
    for a in range(size):
        right[a] = right[a] / gram[a, a] if gram[a, a] else 0


@summing_kernel
def _present_sum(y: Floats) -> tuple[float, float]:
    """And the count."""
    total = count = 0.0
    for k in range(len(y)):
        total += y[k] if y[k] == y[k] else 0.0
        count += 1.0 if y[k] == y[k] else 0.0
    return total, count


@kernel
def _remove_group_means(y: Floats, groups: NDArray[np.intp], counts: Floats) -> None:
    if len(counts) == 1:  # adding to one place in memory, each row would wait for the last
        y -= _present_sum(y)[0] / counts[0]
        return
    sums = np.zeros(len(counts))
    for k in range(len(y)):
        sums[groups[k]] += 0.0 if np.isnan(y[k]) else y[k]
    sums /= counts
    for k in range(len(y)):
        y[k] -= sums[groups[k]]


@kernel
def _gram_without(missing: NDArray[np.intp], groups: NDArray[np.intp], counts: Floats, basis: Floats) -> Floats:
    """The Gram matrix of the basis on the other rows, once those rows' group means are removed from it."""
    gram, lost = np.eye(len(basis)), np.zeros((len(counts), len(basis)))
    for k in missing:
        for a in range(len(basis)):
            lost[groups[k], a] += basis[a, k]
            for b in range(len(basis)):
                gram[a, b] -= basis[a, k] * basis[b, k]
    for group in np.unique(groups[missing]):
        for a in range(len(basis) if counts[group] else 0):
            for b in range(len(basis)):
                gram[a, b] -= lost[group, a] * lost[group, b] / counts[group]
    return gram


@summing_kernel
def _present_product(y: Floats, x: Floats) -> float:
    total = 0.0
    for k in range(len(y)):
        total += y[k] * x[k] if y[k] == y[k] else 0.0
    return total


@kernel
def regress_out(values: Floats, groups: NDArray[np.intp], basis: Floats) -> None:
    """Replace each variable by its least-squares residuals, fitted on its own present rows.

    The model has a mean for each group, and the rows of `basis`: orthonormal, and summing to 0 in each group.
    """
    sizes = np.bincount(groups).astype(np.float64)
    for y in values:
        missing = np.flatnonzero(np.isnan(y)) if _present_sum(y)[1] < len(y) else np.arange(0)
        counts = sizes.copy()
        for row in missing:
            counts[groups[row]] -= 1
        _remove_group_means(y, groups, counts)
        if not len(basis):
            continue
        slopes = np.array([_present_product(y, x) for x in basis])
        if len(missing):
            _solve(_gram_without(missing, groups, counts, basis), slopes)
        for a in range(len(basis)):
            for k in range(len(y)):
                y[k] -= slopes[a] * basis[a, k]
        if len(missing):
            _remove_group_means(y, groups, counts)
