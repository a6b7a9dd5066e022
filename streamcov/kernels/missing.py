"""What one variable's missing values hide of another."""

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel

STRETCH = 128  # variables whose sums stay in registers and L1 while a row of a mask goes by


@kernel
def add_hidden(z: NDArray[np.float64], missing: NDArray[np.bool_], out: NDArray[np.float64]) -> None:
    """Add to ``out[:, j, i]`` the sum, the sum of squares and the number of NaN of `z[i]` in the rows that j misses.

    `z` is (variables, rows), and `missing` is (other variables, rows). The work grows with the missing values.
    """
    starts, rows = np.zeros(len(missing) + 1, np.intp), np.empty(np.count_nonzero(missing) + 1, np.intp)
    for j in range(len(missing)):
        count = starts[j]
        for row in range(missing.shape[1]):
            rows[count] = row
            count += missing[j, row]
        starts[j + 1] = count
    for first in range(0, len(z), STRETCH):
        by_row = z[first : first + STRETCH].T.copy()
        for j in range(len(missing)):
            sums, squares, both = out[0, j][first:], out[1, j][first:], out[2, j][first:]
            for place in range(starts[j], starts[j + 1]):
                row = rows[place]
                for i in range(by_row.shape[1]):
                    value = by_row[row, i]
                    present = value == value
                    sums[i] += value if present else 0.0
                    squares[i] += value * value if present else 0.0
                    both[i] += 0.0 if present else 1.0
