"""Float64 products of *groups*: arrays (depth, GROUP), whose columns are multiplied along the depth.

The band needs many thin and ragged products, and BLAS would copy both sides again for each. `backends.products.x86`
records what these kernels save.
"""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamcov.kernels.emitter import I64, LINE_BYTES, Emitter, multiply_step, target_has
from streamcov.kernels.jit import kernel, summing_kernel

Floats = NDArray[np.float64]

GROUP = 24
GROUP_BYTES = 8 * GROUP  # of one step of depth
VECTORS = 3  # across a register tile
CACHED_DEPTH = 3000  # of all the right groups that stay in L2 while the left ones go by


def _emit_product(builder: Any, arguments: Any) -> None:
    """A square of GROUP² products is computed as a few register tiles, each of `lanes` rows and VECTORS vectors."""
    left, right, depth, out, out_bytes, fresh, ahead = arguments
    emit, lanes = Emitter(builder), 8 if target_has("avx512f") else 4
    kind, across = ir.VectorType(ir.DoubleType(), lanes), GROUP // (VECTORS * lanes)
    n_tiles = across * GROUP // lanes
    slots = [[cgutils.alloca_once(builder, kind) for _ in range(VECTORS)] for _ in range(lanes)]

    def line(step: Any) -> list[Any]:
        start = emit.at(emit.at(right, column, 8), step, GROUP_BYTES)
        return [emit.load(emit.at(start, v * lanes, 8), kind) for v in range(VECTORS)]

    def value(step: Any, r: int) -> Any:
        return emit.broadcast(emit.at(emit.at(emit.at(left, row, 8), step, GROUP_BYTES), r, 8), kind)

    def add_product(slot: Any, x: Any, y: Any) -> None:
        builder.store(emit.fused(y, x, builder.load(slot)), slot)

    with cgutils.for_range(builder, I64(n_tiles)) as tile:
        row = emit.at(0, builder.udiv(tile.index, I64(across)), lanes)
        column = emit.at(0, builder.urem(tile.index, I64(across)), VECTORS * lanes)
        corner = emit.at(emit.at(out, row, out_bytes), column, 8)
        for r, offset in itertools.product(range(lanes), range(0, 8 * VECTORS * lanes, LINE_BYTES)):
            emit.prefetch(emit.at(emit.at(corner, r, out_bytes), offset, 1))
        for slot in itertools.chain(*slots):
            builder.store(kind(None), slot)
        with cgutils.for_range(builder, depth) as step:
            # At most one cache line of `ahead` falls to each step of each tile.
            emit.prefetch(emit.at(ahead, emit.at(step.index, tile.index, depth), GROUP_BYTES // n_tiles))
            multiply_step(slots, [step.index], line, value, builder.fadd, add_product)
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
    depth, held = left.shape[1], max(1, CACHED_DEPTH // left.shape[1])
    for first in range(0, len(right), held):
        for k in range(len(out)):
            own, begin = firsts[k, 0], firsts[k, 1]
            rows = left.ctypes.data + own * left.strides[0]
            for other in range(max(first, begin), min(first + held, begin + wanted.shape[1], len(right))):
                if own < len(left) and wanted[k, other - begin]:
                    columns = right.ctypes.data + other * right.strides[0]
                    square = out.ctypes.data + k * out.strides[0] + (other - begin) * GROUP_BYTES
                    _product(rows, columns, depth, square, out.strides[1], fresh, rows + left.strides[0])  # type: ignore[call-arg]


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
                _product(*sides, left.shape[1], square.ctypes.data, GROUP_BYTES, True, sides[0] + left.strides[0])  # type: ignore[call-arg]
                for k in range(GROUP * GROUP):
                    sums[np.uint64(other - own), k] += square[k] * square[k]


@summing_kernel
def _add_norms(ring: Floats, starts: NDArray[np.intp], count: int, last: bool, weight: float, norms: Floats) -> None:
    """Take in the newest square of one ring, and pass each finished pair on to the next level."""
    for level in range(len(starts) - 1):
        first, size = starts[level], starts[level + 1] - starts[level]
        new = np.uint64(first + count % size)
        for back in range(min(size, count + 1)):
            old, total = np.uint64(first + (count - back) % size), 0.0
            for k in range(GROUP * GROUP):
                total += ring[new, k] * ring[old, k]
            norms[first + back] += weight * total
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
    norms: Floats,
) -> None:
    """Add to `norms` the inner products of a block's Gram matrix with those of the blocks before it, at every width.

    The sides are groups of observations, whose depth is the block's variables. Each of the `pairs` (left group, right
    group, weight) has a ring (slots, GROUP²) of its latest squares. A level's slots, and its norms by offset, begin at
    its entry in `starts`; each level's blocks are twice as wide as the one before. The block has `count` others
    before it. After the `last`, the top level's first slot has the sum of them all.
    """
    slot = rings.strides[1] * (count % starts[1])
    for k in range(len(pairs)):
        ring = rings.ctypes.data + k * rings.strides[0]
        sides = left.ctypes.data + pairs[k, 0] * left.strides[0], right.ctypes.data + pairs[k, 1] * right.strides[0]
        _product(*sides, left.shape[1], ring + slot, GROUP_BYTES, True, ring)  # type: ignore[call-arg]
        _add_norms(rings[k], starts, count, last, float(pairs[k, 2]), norms)
