"""The threshold that a rule gives, and the discount for skewed and sparse variables."""

import math

import numpy as np
import scipy.special
from numpy.typing import NDArray

from streamcov.options import Threshold

Floats = NDArray[np.float64]
TIE = 1e-12  # an |r| this little below t counts as t, so rounding does not decide ties


def threshold_value(threshold: Threshold, effective_n: float, p: int) -> float:
    """t for p usable variables."""
    if threshold.rule == "fwer":
        # Without correlation, r² follows a beta law: this is Student's two-sided tail.
        tail = threshold.value / max(1, p * (p - 1) // 2)
        return math.sqrt(scipy.special.betainccinv(0.5, (effective_n - 2) / 2, tail))
    return math.sqrt(threshold.value) if threshold.rule == "r2" else threshold.value


def shape(skewness: Floats, kurtosis: Floats, n: int) -> Floats:
    """Each variable's distance from Gaussian, beyond sampling noise."""
    return np.sqrt(np.maximum(np.maximum(skewness**2, kurtosis - 3) - math.sqrt(24 / n), 0))


def evidence(size: Floats, shapes: Floats) -> Floats:
    """The |r| that would be as surprising between Gaussian variables, by Bennett's inequality.

    `size` is a pair's |r|, and `shapes` the product of its variables' shapes.
    """
    u = np.maximum(shapes * size, 1e-300)
    with np.errstate(all="ignore"):
        return size * np.where(u < 1e-4, 1 - u / 6, np.sqrt(2 * ((1 + u) * np.log1p(u) - u)) / u)
