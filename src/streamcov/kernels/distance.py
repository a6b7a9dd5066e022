"""Distances between points, and the lags that they fall in.

A point is a unit vector on the sphere, or else (coordinate, the contig's number, 0). The *separation* of two
points rises with their distance and is cheaper: the squared chord, or the distance itself. Points on different
contigs are infinitely far apart.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel

Floats = NDArray[np.float64]
EARTH_RADIUS_KM = 6371.0088


def distance_of(separation: Any, on_sphere: bool) -> Floats:
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(np.sqrt(separation) / 2, 1)) if on_sphere else separation


@kernel
def _separation(x: float, y: float, z: float, on_sphere: bool) -> float:
    """Of two points that differ by this much along each axis."""
    if on_sphere:
        return x * x + y * y + z * z
    return np.inf if y else abs(x)


@kernel
def separations(differences: Floats, on_sphere: bool) -> Floats:
    """For the rows of an array (pairs, 3)."""
    out = np.empty(len(differences))
    for k in range(len(out)):
        out[k] = _separation(differences[k, 0], differences[k, 1], differences[k, 2], on_sphere)
    return out
