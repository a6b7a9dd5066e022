"""Sums of power spectra.

A series is a polynomial, and its spectrum is that polynomial's values on the unit circle. Its remainder modulo x^s − c
splits into those modulo x^(s/4) − w·i^j, where w⁴ = c, until only values are left. A vector's lanes follow different c.
The values come out of order, which a sum does not mind.

With this transform, `band --all-tau` on 100 × 200,000 takes 10.3 s as a whole process, against 17.1 s with batches of
`scipy.fft.rfft`, so it saves two fifths.

A *point* is LANES real parts and then LANES imaginary ones.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamcov.kernels.emitter import I64, Emitter
from streamcov.kernels.jit import kernel

LANES = 8
POINT_BYTES = 16 * LANES
CACHED_POINTS = 256  # that stay in L1


def _emit_split(builder: Any, arguments: Any) -> None:
    points, quarter, root, power = arguments
    emit, kind = Emitter(builder), ir.VectorType(ir.DoubleType(), LANES)

    def halves(address: Any) -> list[Any]:
        return [address, emit.at(address, LANES, 8)]

    def load(address: Any) -> list[Any]:
        return [emit.load(half, kind) for half in halves(address)]

    def times(x: list[Any], y: list[Any]) -> list[Any]:
        real = emit.fused(x[0], y[0], builder.fneg(builder.fmul(x[1], y[1])))
        return [real, emit.fused(x[0], y[1], builder.fmul(x[1], y[0]))]

    def sum_and_difference(x: list[Any], y: list[Any]) -> list[list[Any]]:
        return [[join(*parts) for parts in zip(x, y, strict=True)] for join in (builder.fadd, builder.fsub)]

    def split(places: list[Any]) -> list[list[Any]]:
        even, odd = sum_and_difference(load(places[0]), times(load(places[2]), squared))
        near, (real, imaginary) = sum_and_difference(times(load(places[1]), w), times(load(places[3]), cubed))
        first, third = sum_and_difference(even, near)
        second, fourth = sum_and_difference(odd, [builder.fneg(imaginary), real])
        return [first, second, third, fourth]

    w = load(root)
    squared = times(w, w)
    cubed = times(squared, w)
    with builder.if_else(builder.icmp_signed("==", quarter, I64(1))) as (last, earlier):
        with last:
            for j, (real, imaginary) in enumerate(split([emit.at(points, j, POINT_BYTES) for j in range(4)])):
                place = emit.at(power, j, 8 * LANES)
                emit.store(place, emit.fused(real, real, emit.fused(imaginary, imaginary, emit.load(place, kind))))
        with earlier, cgutils.for_range(builder, quarter) as loop:
            places = [emit.at(points, emit.at(loop.index, j, quarter), POINT_BYTES) for j in range(4)]
            for place, point in zip(places, split(places), strict=True):
                for half, vector in zip(halves(place), point, strict=True):
                    emit.store(half, vector)


@intrinsic
def _split(_, points, quarter, root, power):  # type: ignore[no-untyped-def]
    """Split a remainder in place, or add the squared sizes to `power` if its quarters are values; all by address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _emit_split(builder, arguments)
        return context.get_dummy_value()

    return types.void(*4 * [types.int64]), emit


@kernel
def add_power(points: NDArray[np.float64], roots: NDArray[np.float64], power: NDArray[np.float64]) -> None:
    """Add to `power` (points, LANES) the squared values of a remainder, which is overwritten.

    Its length is a power of 4. `roots` has each split's w as a point, level by level.
    """
    cached = min(CACHED_POINTS, len(points))
    for start in range(0, len(points), cached):
        size, level = len(points), 0
        while size > 1:
            root = roots.ctypes.data + POINT_BYTES * (level + start // size)
            for first in range(start, start + cached * (start % size == 0), size):
                own = points.ctypes.data + POINT_BYTES * first
                _split(own, size // 4, root, power.ctypes.data + 8 * LANES * first)  # type: ignore[call-arg]
                root += POINT_BYTES
            size, level = size // 4, 4 * level + 1
