"""A checksum that does not depend on how the values are cut into panels. It finds accidents, not forgeries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel


@kernel
def checksum(bits: NDArray[Any], first_variable: int, start: int, stop: int) -> np.uint64:
    """Of the rows from `start` to `stop` of an unsigned array (variables, rows). Checksums add, modulo 2⁶⁴."""
    total, half = np.uint64(0), np.uint64(32)
    for i in range(len(bits)):
        values = bits[i][start:stop]
        place = np.uint64(first_variable + i) << half | np.uint64(start)
        for k in range(len(values)):
            mixed = (np.uint64(values[k]) ^ (place + np.uint64(k)) * np.uint64(0x9E3779B97F4A7C15)) * np.uint64(
                0xBF58476D1CE4E5B9
            )
            mixed = (mixed ^ mixed >> half) * np.uint64(0x94D049BB133111EB)
            total += mixed ^ mixed >> half
    return total
