"""Centring and scaling that hold for any offset and magnitude.

`values` has one variable in each row. A missing value is NaN, or MISSING_CALL among int8 genotypes.
A variable's row of `scaling` is (unit, centre, drift, gain), and its standardised values are
``((x * unit - centre) - drift) * gain``:

- `unit` is a power of two that brings x near 1, so no square overflows or vanishes;
- `centre` is the mean as closely as one float holds it, and `drift` is the rest of the mean;
- `gain` is 0 for a skipped variable, which then reads as zeros.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from streamcov.kernels.emitter import prefetch
from streamcov.kernels.float_products import GROUP
from streamcov.kernels.jit import fusing_kernel, kernel, summing_kernel
from streamcov.kernels.transpose import transpose_into

UNIT, CENTRE, DRIFT, GAIN = range(4)
MISSING_CALL = -127

Floats = NDArray[np.float64]
Values = NDArray[Any]


def is_present(x: Any) -> Any:
    return x != MISSING_CALL if x.dtype == np.int8 else x == x


@overload(is_present)
def _compiled_is_present(x):  # type: ignore[no-untyped-def]
    return (lambda x: x != MISSING_CALL) if x == types.int8 else (lambda x: x == x)


@fusing_kernel
def _centred(x: Any, unit: float, centre: float) -> float:
    """Compiled apart, so that no reordered sum can move the subtraction. The product is exact, fused or not."""
    return x * unit - centre


@kernel
def _deviation(x: Any, unit: float, centre: float) -> float:
    return _centred(x, unit, centre) if is_present(x) else 0.0


@summing_kernel
def _mean_about(x: Values, unit: float, centre: float) -> tuple[float, float]:
    """The mean deviation, and the count."""
    total = count = 0.0
    for k in range(len(x)):
        total += _deviation(x[k], unit, centre)
        count += 1.0 if is_present(x[k]) else 0.0
    return total / count, count


@summing_kernel
def _power_sums(x: Values, unit: float, centre: float) -> tuple[float, float, float, float]:
    first = second = third = fourth = 0.0
    for k in range(len(x)):
        deviation = _deviation(x[k], unit, centre)
        square = deviation * deviation
        first += deviation
        second += square
        third += square * deviation
        fourth += square * square
    return first, second, third, fourth


@kernel
def central_moments(values: Values, units: Floats) -> Floats:
    """Rows of (count, centre, drift, second, third, fourth central moment) of ``values * units``."""
    out = np.empty((len(values), 6))
    for i in range(len(values)):
        centre, count = _mean_about(values[i], units[i], 0.0)
        centre += _mean_about(values[i], units[i], centre)[0]
        sums = _power_sums(values[i], units[i], centre)
        drift, second, third, fourth = sums[0] / count, sums[1] / count, sums[2] / count, sums[3] / count
        out[i, 0] = count
        out[i, 1] = centre
        out[i, 2] = drift
        out[i, 3] = second - drift * drift
        out[i, 4] = third - drift * (3 * second - 2 * drift * drift)
        out[i, 5] = fourth - drift * (4 * third - drift * (6 * second - 3 * drift * drift))
    return out


@kernel
def _standardise_one(source: Values, scaling: Floats, i: int, fill: float, target: NDArray[np.floating]) -> None:
    unit, centre, drift, gain = scaling[i, UNIT], scaling[i, CENTRE], scaling[i, DRIFT], scaling[i, GAIN]
    if not gain:
        target[:] = 0
        return
    for k in range(len(target)):
        target[k] = (_deviation(source[k], unit, centre) - drift) * gain if is_present(source[k]) else fill


@kernel
def standardise(
    values: Values, chosen: NDArray[np.intp], first_row: int, scaling: Floats, fill: float, out: NDArray[np.floating]
) -> None:
    """Set `out` to the `chosen` variables from `first_row` on, standardised, with `fill` for missing values."""
    for i in range(len(out)):
        _standardise_one(values[chosen[i]][first_row:], scaling, i, fill, out[i])


@kernel
def standardise_groups(
    values: Values, chosen: NDArray[np.intp], first_row: int, scaling: Floats, n_rows: int, of_rows: bool, out: Floats
) -> None:
    """The same, in groups of variables or `of_rows` for `kernels.float_products`. Missing values and padding are 0."""
    work = np.zeros((1, len(out) * GROUP) if of_rows else (GROUP, n_rows))
    for group in range(0, len(chosen), len(work)):
        for i in range(group, min(group + len(work), len(chosen))):
            later = chosen[min(i + 2, len(chosen) - 1)]  # the processor does not foresee the jumps between variables
            ahead = values.ctypes.data + later * values.strides[0] + first_row * values.itemsize
            prefetch(ahead, n_rows * values.itemsize)  # type: ignore[call-arg]
            _standardise_one(values[chosen[i]][first_row:], scaling, i, 0.0, work[i - group][:n_rows])
        if of_rows:
            for rows in range(len(out)):
                for k in range(out.shape[2]):  # with a constant count, LLVM would not use vectors
                    out[rows, np.uint64(group), k] = work[0, np.uint64(rows * GROUP + k)]
            continue
        if len(chosen) - group < GROUP:
            work[len(chosen) - group :] = 0
        transpose_into(work, out[group // GROUP], 0)


@summing_kernel
def add_pair_products(values: Values, scaling: Floats, pairs: NDArray[np.intp], out: Floats) -> None:
    """Add to `out` (pairs, 1) the products of complete, standardised pairs. They are right once all rows are in."""
    for pair in range(len(out)):
        i, j = pairs[0, pair], pairs[1, pair]
        if not (scaling[i, GAIN] and scaling[j, GAIN]):  # a skipped variable may be wholly missing
            continue
        x, unit_x, centre_x = values[i], scaling[i, UNIT], scaling[i, CENTRE]
        y, unit_y, centre_y = values[j], scaling[j, UNIT], scaling[j, CENTRE]
        total = 0.0
        for k in range(len(x)):
            total += _centred(x[k], unit_x, centre_x) * _centred(y[k], unit_y, centre_y)
        total -= len(x) * scaling[i, DRIFT] * scaling[j, DRIFT]
        out[pair, 0] += total * scaling[i, GAIN] * scaling[j, GAIN]


@summing_kernel
def add_squared_products(values: Values, scaling: Floats, pairs: NDArray[np.intp], out: Floats) -> None:
    """Add to `out` (pairs, 1) the squares of the filled, standardised pairs' products, row by row."""
    for pair in range(len(out)):
        i, j = pairs[0, pair], pairs[1, pair]
        if not (scaling[i, GAIN] and scaling[j, GAIN]):
            continue
        x, unit_x, centre_x, drift_x = values[i], scaling[i, UNIT], scaling[i, CENTRE], scaling[i, DRIFT]
        y, unit_y, centre_y, drift_y = values[j], scaling[j, UNIT], scaling[j, CENTRE], scaling[j, DRIFT]
        total = 0.0
        for k in range(len(x)):
            product = (_centred(x[k], unit_x, centre_x) - drift_x) * (_centred(y[k], unit_y, centre_y) - drift_y)
            total += product * product if is_present(x[k]) & is_present(y[k]) else 0.0
        out[pair, 0] += total * (scaling[i, GAIN] * scaling[j, GAIN]) ** 2


@summing_kernel
def _overlap_sums(
    x: Values, unit_x: float, centre_x: float, y: Values, unit_y: float, centre_y: float, out: Floats
) -> None:
    count = sum_x = sum_y = square_x = square_y = product = 0.0
    for k in range(len(x)):
        both = is_present(x[k]) & is_present(y[k])
        u = _deviation(x[k], unit_x, centre_x) if both else 0.0
        v = _deviation(y[k], unit_y, centre_y) if both else 0.0
        count += 1.0 if both else 0.0
        sum_x += u
        sum_y += v
        square_x += u * u
        square_y += v * v
        product += u * v
    for k, total in enumerate((count, sum_x, sum_y, square_x, square_y, product)):
        out[k] += total


@kernel
def add_overlap_sums(values: Values, scaling: Floats, pairs: NDArray[np.intp], out: Floats) -> None:
    """Add to `out` (pairs, 6) the count, Σx, Σy, Σx², Σy² and Σxy over the rows where both are present."""
    for pair in range(len(out)):
        i, j = pairs[0, pair], pairs[1, pair]
        x, y = scaling[i], scaling[j]
        _overlap_sums(values[i], x[UNIT], x[CENTRE], values[j], y[UNIT], y[CENTRE], out[pair])


@kernel
def add_recentred_sums(values: Values, scaling: Floats, pairs: NDArray[np.intp], out: Floats) -> None:
    """As `add_overlap_sums`, but about each pair's own means, so nothing cancels. It needs all rows at once."""
    for pair in range(len(out)):
        i, j, sums = pairs[0, pair], pairs[1, pair], out[pair]
        centre_x = centre_y = 0.0
        for _ in range(3):  # the mean, its rounding error, and the sums about it
            sums[:] = 0
            _overlap_sums(values[i], scaling[i, UNIT], centre_x, values[j], scaling[j, UNIT], centre_y, sums)
            centre_x += sums[1] / sums[0]
            centre_y += sums[2] / sums[0]
