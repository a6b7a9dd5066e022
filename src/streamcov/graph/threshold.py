"""The law of r under independence, and the discount for skewed and sparse variables."""

from typing import Any

import numpy as np
import scipy.special
from numpy.typing import NDArray

Floats = NDArray[np.float64]
TIE = 1e-12  # an |r| this little below t counts as t, so rounding does not decide ties


def critical_r(tail: float, n: Any) -> Floats:
    """The |r| that n independent Gaussian rows pass with this chance. With too few rows, none is enough."""
    # Without correlation, r² follows a beta law: this is Student's two-sided tail.
    return np.where(n > 2, np.sqrt(scipy.special.betainccinv(0.5, (n - 2) / 2, tail)), np.inf)


def two_sided_tail(size: Floats, n: Floats) -> Floats:
    """The inverse of `critical_r`."""
    with np.errstate(all="ignore"):
        return np.where(n > 2, 2 * scipy.special.stdtr(n - 2, -size * np.sqrt((n - 2) / (1 - size * size))), 1)


def shape(skewness: Floats, kurtosis: Floats, n: NDArray[np.integer]) -> Floats:
    """Each variable's distance from Gaussian, beyond sampling noise."""
    return np.sqrt(np.maximum(np.maximum(skewness**2, kurtosis - 3) - np.sqrt(24 / n), 0))


def evidence(size: Floats, shapes: Floats) -> Floats:
    """The |r| that would be as surprising between Gaussian variables, by Bennett's inequality.

    `size` is a pair's |r|, and `shapes` the product of its variables' shapes.
    """
    u = np.maximum(shapes * size, 1e-300)
    with np.errstate(all="ignore"):
        return size * np.where(u < 1e-4, 1 - u / 6, np.sqrt(2 * ((1 + u) * np.log1p(u) - u)) / u)
