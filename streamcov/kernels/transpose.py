"""From observation-major to variable-major order, and back.

The band's headline speed needs it. On 1,000 × 200,000, the whole process takes 14.4 s on a busy host. With NumPy's copy
it takes 18.8 s if that packs the products' operands, and 17.2 s if that stages the input, of which the staging itself
accounts for 0.8 s.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamcov.kernels.emitter import I32, Emitter
from streamcov.kernels.jit import kernel

SIDE = 8  # of a square that is turned in registers
SPAN = 256  # variables whose lines stay in L1 together


@intrinsic
def _turn(_, like, source, source_bytes, target, target_bytes):  # type: ignore[no-untyped-def]
    """Transpose a square of values like those of that array, by address and by the bytes from row to row."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit, kind = Emitter(builder), ir.VectorType(context.get_data_type(like.dtype), SIDE)
        rows = [emit.load(emit.at(arguments[1], k, arguments[2]), kind) for k in range(SIDE)]
        for step in (1, 2, 4):  # swaps that bit between the row's number and the lane's
            lower = [lane - step + SIDE if lane & step else lane for lane in range(SIDE)]
            masks = [ir.VectorType(I32, SIDE)([lane + shift for lane in lower]) for shift in (0, step)]
            rows = [builder.shuffle_vector(rows[k & ~step], rows[k | step], masks[k & step > 0]) for k in range(SIDE)]
        for k, row in enumerate(rows):
            emit.store(emit.at(arguments[3], k, arguments[4]), row)
        return context.get_dummy_value()

    return types.void(like, *4 * [types.int64]), emit


@kernel
def transpose_into(values: NDArray[np.number], out: NDArray[np.number], first_row: int) -> None:
    """Set ``out[:, first_row : first_row + len(values)]`` to ``values.T``. Both are in C order, and of one type."""
    (n, p), down, across, size = values.shape, values.strides[0], out.strides[0], values.itemsize
    whole_n, whole_p = n - n % SIDE, p - p % SIDE
    for start in range(0, whole_p, SPAN):
        for row in range(0, whole_n, SIDE):
            source, target = values.ctypes.data + row * down, out.ctypes.data + (first_row + row) * size
            for variable in range(start, min(start + SPAN, whole_p), SIDE):
                _turn(values, source + variable * size, down, target + variable * across, across)  # type: ignore[call-arg]
    for variable in range(p):  # what the squares have left
        for row in range(whole_n if variable < whole_p else 0, n):
            out[variable, first_row + row] = values[row, variable]
