"""From observation-major to variable-major order."""

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel

LINE = 16  # float32 values in a cache line
SPAN = 512  # variables whose lines stay in L1 together


@kernel
def transpose_into(values: NDArray[np.number], out: NDArray[np.number], first_row: int) -> None:
    """Set ``out[:, first_row : first_row + len(values)]`` to ``values.T``, a cache line at a time."""
    for start in range(0, values.shape[1], SPAN):
        for row in range(0, len(values), LINE):
            source = values[row : row + LINE]
            for variable in range(start, min(start + SPAN, values.shape[1])):
                target = out[variable][first_row + row :]
                for k in range(len(source)):
                    target[k] = source[k, variable]
