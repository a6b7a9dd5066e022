"""Tests on several 8-bit products of each pair. Each gives an array (right, left) of the pairs that may be edges.

`sums` holds the levels' products, each (right, left). A side's bounds are the step and the error of its values, and
then the step, the error and the length of its squares.
"""

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel, summing_kernel

SLACK = np.float32(1e-4)  # covers ties, and float32's rounding of the sums of unit vectors
LARGEST_SQUARE = 8  # times the mean. Larger ones are cut, since only lower bounds on their sums are needed.


@summing_kernel
def fill_factors(z: NDArray[np.float64], factors: NDArray[np.float64]) -> NDArray[np.float64]:
    """Set `factors` to the filled values, the cut squares and the masks of unit vectors with NaN for a missing value.

    It gives each vector's cut, and the length of its squares.
    """
    out = np.empty((2, len(z)))
    for i in range(len(z)):
        count = total = 0.0
        for k in range(z.shape[1]):
            present = z[i, k] == z[i, k]
            factors[0, i, k], factors[2, i, k] = z[i, k] if present else 0.0, 1.0 if present else 0.0
            count += factors[2, i, k]
        cut = LARGEST_SQUARE / count
        for k in range(z.shape[1]):
            factors[1, i, k] = square = min(factors[0, i, k] ** 2, cut)
            total += square * square
        out[0, i], out[1, i] = cut, np.sqrt(total)
    return out


@kernel
def _most_product(total: float, left: NDArray[np.float32], i: int, step: float, error: float) -> float:
    """At least |Σxy|."""
    return abs(total) * left[0, i] * step + left[1, i] * (np.float32(1) + error) + error + SLACK


@kernel
def sift_overlaps(
    sums: NDArray[np.float32], left: NDArray[np.float32], right: NDArray[np.float32], t: float, min_overlap: int
) -> NDArray[np.bool_]:
    """For |r| on the shared rows, from Σxy, the count, Σx, Σx², Σy and Σy². On m rows an error e adds at most e√m."""
    zero, one, least, squared = np.float32(0), np.float32(1), np.float32(min_overlap), np.float32(t * t)
    passed = np.empty((right.shape[1], left.shape[1]), np.bool_)
    for j in range(right.shape[1]):
        step, error, square_step, square_error = right[0, j], right[1, j], right[2, j], right[3, j]
        for i in range(left.shape[1]):
            root = np.sqrt(max(sums[1, j, i], one))
            x, y = abs(sums[2, j, i]) * left[0, i] / root + left[1, i], abs(sums[4, j, i]) * step / root + error
            xx = max(sums[3, j, i] * left[2, i] - left[3, i] * root - x * x - SLACK, zero)
            yy = max(sums[5, j, i] * square_step - square_error * root - y * y - SLACK, zero)
            xy = _most_product(sums[0, j, i], left, i, step, error) + x * y
            passed[j, i] = (xy * xy >= squared * xx * yy) & (sums[1, j, i] >= least)
    return passed


@kernel
def sift_adaptive(
    sums: NDArray[np.float32], left: NDArray[np.float32], right: NDArray[np.float32], usual: float, n: int
) -> NDArray[np.bool_]:
    """For the adaptive score, from Σxy and Σx²y². It reaches t if r² (1 + u²) ≥ u² n Σx²y², with u = t √(log p / n)."""
    factor = np.float32(usual**2 * n / (1 + usual**2) * (1 - SLACK))
    passed = np.empty((right.shape[1], left.shape[1]), np.bool_)
    for j in range(right.shape[1]):
        step, error, square_step, square_error, square_length = right[:, j]
        for i in range(left.shape[1]):
            xy = _most_product(sums[0, j, i], left, i, step, error)
            doubt = left[3, i] * (square_length + square_error) + left[4, i] * square_error
            passed[j, i] = xy * xy >= factor * (sums[1, j, i] * left[2, i] * square_step - doubt)
    return passed
