"""Centring and scaling that hold for any offset and magnitude.

`values` has one variable in each row. A variable's row of `scaling` is (unit, centre, drift, gain),
and its standardised values are ``((x * unit - centre) - drift) * gain``:

- `unit` is a power of two that brings x near 1, so no square overflows or vanishes;
- `centre` is the mean as closely as one float holds it, and `drift` is the rest of the mean;
- `gain` is 0 for a skipped variable, which then reads as zeros.
"""

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel, summing_kernel

UNIT, CENTRE, DRIFT, GAIN = range(4)


@summing_kernel
def _mean_about(x: NDArray[np.floating], unit: float, centre: float) -> float:
    total = 0.0
    for k in range(len(x)):
        total += _deviation(x[k], unit, centre)
    return total / len(x)


@kernel
def _deviation(x: float, unit: float, centre: float) -> float:
    """Compiled apart, so that no reordered sum can move the subtraction."""
    return x * unit - centre


@summing_kernel
def _power_means(x: NDArray[np.floating], unit: float, centre: float) -> tuple[float, float, float, float]:
    first = second = third = fourth = 0.0
    for k in range(len(x)):
        deviation = _deviation(x[k], unit, centre)
        square = deviation * deviation
        first += deviation
        second += square
        third += square * deviation
        fourth += square * square
    return first / len(x), second / len(x), third / len(x), fourth / len(x)


@kernel
def central_moments(values: NDArray[np.floating], units: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rows of (centre, drift, second, third, fourth central moment) of ``values * units``."""
    out = np.empty((len(values), 5))
    for i in range(len(values)):
        centre = _mean_about(values[i], units[i], 0.0)
        centre += _mean_about(values[i], units[i], centre)
        drift, second, third, fourth = _power_means(values[i], units[i], centre)
        out[i, 0] = centre
        out[i, 1] = drift
        out[i, 2] = second - drift * drift
        out[i, 3] = third - drift * (3 * second - 2 * drift * drift)
        out[i, 4] = fourth - drift * (4 * third - drift * (6 * second - 3 * drift * drift))
    return out


@kernel
def standardise(
    values: NDArray[np.floating], first_row: int, scaling: NDArray[np.float64], out: NDArray[np.floating]
) -> None:
    """Fill `out` with the standardised observations from `first_row` on."""
    for i in range(len(out)):
        unit, centre = scaling[i, UNIT], scaling[i, CENTRE]
        drift, gain = scaling[i, DRIFT], scaling[i, GAIN]
        source, target = values[i][first_row:], out[i]
        for k in range(len(target)):
            target[k] = (_deviation(source[k], unit, centre) - drift) * gain if gain else 0.0


@summing_kernel
def add_pair_products(
    values: NDArray[np.floating],
    scaling: NDArray[np.float64],
    left: NDArray[np.intp],
    right: NDArray[np.intp],
    out: NDArray[np.float64],
) -> None:
    """Add to `out` the products of standardised pairs. They are right once all observations are in."""
    for pair in range(len(out)):
        i, j = left[pair], right[pair]
        x, unit_x, centre_x = values[i], scaling[i, UNIT], scaling[i, CENTRE]
        y, unit_y, centre_y = values[j], scaling[j, UNIT], scaling[j, CENTRE]
        total = 0.0
        for k in range(len(x)):
            total += _deviation(x[k], unit_x, centre_x) * _deviation(y[k], unit_y, centre_y)
        total -= len(x) * scaling[i, DRIFT] * scaling[j, DRIFT]
        out[pair] += total * scaling[i, GAIN] * scaling[j, GAIN]
