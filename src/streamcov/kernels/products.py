"""Float64 products of *groups*: arrays (depth, GROUP), whose columns are multiplied along the depth.

The band needs many thin and ragged products. BLAS would copy both sides again for each, and round it up to a wide
rectangle, which together take over a third of its time.
"""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel, summing_kernel
from streamcov.kernels.vectors import I64, LINE_BYTES, Emitter, target_has

Floats = NDArray[np.float64]

GROUP = 24
VECTORS = 3  # across a register tile, which has as many rows as a vector has lanes
DEPTH = 512  # of one pass over the groups
CACHED_DEPTH = 3000  # of all the right groups that stay in L2 while the left ones go by


def _emit_product(builder: Any, arguments: Any) -> None:
    left, right, depth, out, out_bytes, fresh, ahead = arguments
    emit, lanes = Emitter(builder), 8 if target_has("avx512f") else 4
    kind, across = ir.VectorType(ir.DoubleType(), lanes), GROUP // (VECTORS * lanes)
    slots = [[cgutils.alloca_once(builder, kind) for _ in range(VECTORS)] for _ in range(lanes)]
    with cgutils.for_range(builder, I64(across * GROUP // lanes)) as part:
        row = emit.at(0, builder.udiv(part.index, I64(across)), lanes)
        column = emit.at(0, builder.urem(part.index, I64(across)), VECTORS * lanes)
        corner = emit.at(emit.at(out, row, out_bytes), column, 8)
        for r, line in itertools.product(range(lanes), range(0, 8 * VECTORS * lanes, LINE_BYTES)):
            emit.prefetch(emit.at(emit.at(corner, r, out_bytes), line, 1))
        for slot in (slot for own in slots for slot in own):
            builder.store(kind(None), slot)
        with cgutils.for_range(builder, depth) as step:
            emit.prefetch(emit.at(ahead, emit.at(step.index, part.index, depth), LINE_BYTES * lanes * lanes // 64))
            rows = emit.at(emit.at(left, row, 8), step.index, 8 * GROUP)
            columns = emit.at(emit.at(right, column, 8), step.index, 8 * GROUP)
            vectors = [emit.load(emit.at(columns, v, 8 * lanes), kind) for v in range(VECTORS)]
            for r, own in enumerate(slots):
                value = emit.broadcast(emit.at(rows, r, 8), kind)
                for slot, vector in zip(own, vectors, strict=True):
                    builder.store(emit.fused(value, vector, builder.load(slot)), slot)
        places = ((r, v, slot) for r, own in enumerate(slots) for v, slot in enumerate(own))
        emit.put([(emit.at(emit.at(corner, r, out_bytes), v, 8 * lanes), builder.load(s)) for r, v, s in places], fresh)


@intrinsic
def _product(_, left, right, depth, out, out_bytes, fresh, ahead):  # type: ignore[no-untyped-def]
    """Add two groups' product to a square, or set it if `fresh`; all by address.

    As many bytes as a group has are fetched from `ahead` meanwhile.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _emit_product(builder, arguments)
        return context.get_dummy_value()

    return types.void(*5 * [types.int64], types.boolean, types.int64), emit


@kernel
def multiply_windows(
    left: Floats, right: Floats, firsts: NDArray[np.intp], wanted: NDArray[np.bool_], out: Floats, fresh: bool
) -> None:
    """Add to ``out[k]``, or set it if `fresh`, the products of one left group with consecutive right ones.

    The sides are (groups, depth, GROUP). `firsts` is (windows, 2): the left group, and the first right one. `out` is
    (windows, GROUP, whole groups), and is left as it is past the last group of either side, and where
    `wanted` (windows, groups) is not set.
    """
    steps = out.shape[2] // GROUP
    for start in range(0, left.shape[1], DEPTH):
        depth, skipped, first_pass = min(DEPTH, left.shape[1] - start), 8 * GROUP * start, fresh and not start
        for first in range(0, len(right), CACHED_DEPTH // depth):
            for k in range(len(out)):
                own, begin = firsts[k, 0], firsts[k, 1]
                stop = min(first + CACHED_DEPTH // depth, begin + steps, len(right)) if own < len(left) else 0
                for other in range(max(first, begin), stop):
                    if not wanted[k, other - begin]:
                        continue
                    square = out.ctypes.data + k * out.strides[0] + 8 * GROUP * (other - begin)
                    rows = left.ctypes.data + own * left.strides[0] + skipped
                    columns = right.ctypes.data + other * right.strides[0] + skipped
                    _product(rows, columns, depth, square, out.strides[1], first_pass, rows + left.strides[0])  # type: ignore[call-arg]


@kernel
def add_window_squares(left: Floats, right: Floats, square: Floats, sums: Floats) -> None:
    """Add to ``sums[k]`` the squared entries of the product of each left group with the right one k further on.

    `sums` is (steps, GROUP²), and `square` is room for one product.
    """
    held = max(1, CACHED_DEPTH // left.shape[1])
    for first in range(0, len(right), held):
        for own in range(max(0, first - len(sums)), min(len(left), first + held)):
            for other in range(max(first, own), min(first + held, own + len(sums), len(right))):
                sides = left.ctypes.data + own * left.strides[0], right.ctypes.data + other * right.strides[0]
                _product(*sides, left.shape[1], square.ctypes.data, 8 * GROUP, True, sides[0] + left.strides[0])  # type: ignore[call-arg]
                for k in range(GROUP * GROUP):
                    sums[np.uint64(other - own), k] += square[k] * square[k]


@summing_kernel
def _add_masses(ring: Floats, starts: NDArray[np.intp], count: int, last: bool, weight: float, masses: Floats) -> None:
    """Take in the newest square of one ring, and pass each finished pair on to the next level."""
    for level in range(len(starts) - 1):
        first, size = starts[level], starts[level + 1] - starts[level]
        new = np.uint64(first + count % size)
        for back in range(min(size, count + 1)):
            old, total = np.uint64(first + (count - back) % size), 0.0
            for k in range(GROUP * GROUP):
                total += ring[new, k] * ring[old, k]
            masses[first + back] += weight * total
        if level + 2 == len(starts) or not (last or count % 2):
            return
        wider = ring[starts[level + 1] + count // 2 % (starts[level + 2] - starts[level + 1])]
        newest, before = ring[new], ring[first + (count - 1) % size]
        for k in range(GROUP * GROUP):
            wider[k] = newest[k] + before[k] if count % 2 else newest[k]
        count //= 2


@kernel
def add_block(
    left: Floats,
    right: Floats,
    pairs: NDArray[np.intp],
    rings: Floats,
    starts: NDArray[np.intp],
    count: int,
    last: bool,
    masses: Floats,
) -> None:
    """Add to `masses` the products of a block's Gram matrix with those of the blocks before it, at every width.

    The sides are groups of observations, whose depth is the block's variables. Each of the `pairs` (left group, right
    group, weight) has a ring (slots, GROUP²) of its latest squares. A level's slots, and its masses by offset, begin at
    its entry in `starts`; each level's blocks are twice as wide as the one before. The block has `count` others
    before it. After the `last`, the top level's first slot has the sum of them all.
    """
    slot = rings.strides[1] * (count % starts[1])
    for k in range(len(pairs)):
        ring = rings.ctypes.data + k * rings.strides[0]
        sides = left.ctypes.data + pairs[k, 0] * left.strides[0], right.ctypes.data + pairs[k, 1] * right.strides[0]
        _product(*sides, left.shape[1], ring + slot, 8 * GROUP, True, ring)  # type: ignore[call-arg]
        _add_masses(rings[k], starts, count, last, float(pairs[k, 2]), masses)
