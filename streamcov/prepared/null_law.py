"""The law of r under independence, and the discount for skewed and sparse variables."""

from functools import lru_cache
from typing import Any

import numpy as np
import scipy.special
from numpy.typing import NDArray

Floats = NDArray[np.float64]
TIE = 1e-12  # an |r| this little below t counts as t, so rounding does not decide ties
STEPS = 64  # of the table of critical values, from n to 2n


def critical_r(tail: float, n: Any) -> Floats:
    """The |r| that n independent Gaussian rows pass with this chance. With too few rows, none is enough."""
    # Without correlation, r² follows a beta law: this is Student's two-sided tail.
    return np.where(n > 2, np.sqrt(scipy.special.betainccinv(0.5, (n - 2) / 2, tail)), np.inf)


def two_sided_tail(size: Floats, n: Floats) -> Floats:
    """The inverse of `critical_r`."""
    with np.errstate(all="ignore"):
        return np.where(n > 2, 2 * scipy.special.stdtr(n - 2, -size * np.sqrt((n - 2) / (1 - size * size))), 1)


@lru_cache(maxsize=32)
def _critical_table(tail: float, octaves: int) -> Floats:
    return critical_r(tail, 2 ** (np.arange(STEPS * octaves + 1) / STEPS))


def _critical_near(tail: float, n: Floats, up: int) -> Floats:
    """`critical_r` with n rounded down or `up` to a step of the table."""
    steps = (np.log2(n.clip(1)) * STEPS).astype(np.intp) + up
    return _critical_table(tail, 4 * (int(steps.max(initial=0)) // (4 * STEPS) + 1)).take(steps)


def is_surely_within(size: Floats, n: Floats, tail: float) -> NDArray[np.bool_]:
    """Far cheaper than the tails themselves, and False for a few that are just within."""
    return size >= _critical_near(tail, n, 0) * (1 + 1e-9)


def tails_between(size: Floats, n: Floats, low: float, high: float) -> Floats:
    """`two_sided_tail`, but with 0 for most of those within `low`, and 1 for most of those beyond `high`."""
    tails = np.where(is_surely_within(size, n, low), 0.0, 1.0)
    doubt = np.flatnonzero((tails > 0) & (size >= _critical_near(high, n, 1) * (1 - 1e-9)))
    tails[doubt] = two_sided_tail(size[doubt], n[doubt])
    return tails


def shape(skewness: Floats, kurtosis: Floats, n: NDArray[np.integer]) -> Floats:
    """Each variable's distance from Gaussian, beyond sampling noise."""
    return np.sqrt(np.maximum(np.maximum(skewness**2, kurtosis - 3) - np.sqrt(24 / n), 0))


def evidence(size: Floats, shapes: Floats) -> Floats:
    """The |r| that would be as surprising between Gaussian variables, by Bennett's inequality.

    `size` is a pair's |r|, and `shapes` the product of its variables' shapes.
    """
    u = shapes * size
    factors, large = 1 - u / 6, np.flatnonzero(u >= 1e-4)
    u = u[large]
    factors[large] = np.sqrt(2 * ((1 + u) * np.log1p(u) - u)) / u
    return size * factors
