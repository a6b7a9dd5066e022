"""From observation-major to variable-major order."""

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel

LINE = 16  # float32 values in a cache line


@kernel
def transpose_into(values: NDArray[np.floating], out: NDArray[np.floating], first_row: int) -> None:
    """Set ``out[:, first_row : first_row + len(values)]`` to ``values.T``, a cache line at a time."""
    n_rows, n_variables = values.shape
    for start in range(0, n_variables, LINE):
        source, target = values[:, start : start + LINE], out[start : start + LINE, first_row:]
        for row in range(n_rows):
            for variable in range(source.shape[1]):
                target[variable, row] = source[row, variable]
