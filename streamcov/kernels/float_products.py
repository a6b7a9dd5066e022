"""Float64 products of *groups*: arrays (depth, GROUP), whose columns are multiplied along the depth.

The band needs many thin and ragged products. BLAS would copy both sides again for each, and round it up to a wide
rectangle, which together take over a third of its time.

A *folded* product uses the identity in `dialects`. Its rounding error is in proportion to the longer column's square,
so it is only for columns of like lengths.
"""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamcov.kernels.emitter import I64, LINE_BYTES, Emitter, has_spare_adders, target_has
from streamcov.kernels.jit import kernel, summing_kernel

Floats = NDArray[np.float64]

GROUP = 24
GROUP_BYTES = 8 * GROUP  # of one step of depth
VECTORS = 3  # across a register tile
DEPTH = 512  # of one pass over the groups
CACHED_DEPTH = 3000  # of all the right groups that stay in L2 while the left ones go by
FOLDS = target_has("avx512f") and has_spare_adders()
FOLDED_HEIGHT = 6  # of a register tile, which leaves registers for the sums of factors
FOLDED_STEPS = 29  # at a time: folding loads faster than L2 can give, so both sides must stay in L1


def _emit_product(builder: Any, arguments: Any, folded: bool) -> None:
    left, right, steps, out, out_bytes, fresh, ahead = arguments
    emit, lanes = Emitter(builder), 8 if target_has("avx512f") else 4
    kind, across = ir.VectorType(ir.DoubleType(), lanes), GROUP // (VECTORS * lanes)
    height, step_depth = (FOLDED_HEIGHT, 3) if folded else (lanes, 1)
    parts, add = across * GROUP // height, emit.fused_in_place if folded else emit.fused
    slots = [[cgutils.alloca_once(builder, kind) for _ in range(VECTORS)] for _ in range(height)]

    def line(columns: Any, k: int) -> list[Any]:
        return [emit.load(emit.at(columns, k * GROUP + v * lanes, 8), kind) for v in range(VECTORS)]

    def value(rows: Any, k: int, r: int) -> Any:
        return emit.broadcast(emit.at(rows, k * GROUP + r, 8), kind)

    def take_step(rows: Any, columns: Any) -> None:
        if folded:
            lines = line(columns, 1), line(columns, 2)
            for r, own in enumerate(slots):
                row_a, row_b = value(rows, 1, r), value(rows, 2, r)
                for slot, column_a, column_b in zip(own, *lines, strict=True):
                    factors = builder.fadd(column_a, row_b), builder.fadd(column_b, row_a)
                    builder.store(add(*factors, builder.load(slot)), slot)
        vectors = line(columns, 0)
        for r, own in enumerate(slots):
            row = value(rows, 0, r)
            for slot, vector in zip(own, vectors, strict=True):
                builder.store(add(row, vector, builder.load(slot)), slot)

    with cgutils.for_range(builder, I64(parts)) as part:
        row = emit.at(0, builder.udiv(part.index, I64(across)), height)
        column = emit.at(0, builder.urem(part.index, I64(across)), VECTORS * lanes)
        corner, step_bytes = emit.at(emit.at(out, row, out_bytes), column, 8), GROUP_BYTES * step_depth
        for r, offset in itertools.product(range(height), range(0, 8 * VECTORS * lanes, LINE_BYTES)):
            emit.prefetch(emit.at(emit.at(corner, r, out_bytes), offset, 1))
        for slot in (slot for own in slots for slot in own):
            builder.store(kind(None), slot)
        with cgutils.for_range(builder, steps) as step:
            share = emit.at(ahead, emit.at(step.index, part.index, steps), step_bytes // parts)
            for offset in range(0, step_bytes // parts, LINE_BYTES):
                emit.prefetch(emit.at(share, offset, 1))
            take_step(*(emit.at(emit.at(*side, 8), step.index, step_bytes) for side in ((left, row), (right, column))))
        places = ((r, v, slot) for r, own in enumerate(slots) for v, slot in enumerate(own))
        emit.put([(emit.at(emit.at(corner, r, out_bytes), v, 8 * lanes), builder.load(s)) for r, v, s in places], fresh)


@intrinsic
def _product(_, left, right, depth, out, out_bytes, fresh, ahead):  # type: ignore[no-untyped-def]
    """Add two groups' product to a square, or set it if `fresh`; all by address.

    As many bytes as a group has are fetched from `ahead` meanwhile.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _emit_product(builder, arguments, False)
        return context.get_dummy_value()

    return types.void(*5 * [types.int64], types.boolean, types.int64), emit


@intrinsic
def _folded_product(_, left, right, steps, out, out_bytes, fresh, ahead):  # type: ignore[no-untyped-def]
    """The same for three times `steps` of depth, with both sides' cross terms left in."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if FOLDS:
            _emit_product(builder, arguments, True)
        return context.get_dummy_value()

    return types.void(*5 * [types.int64], types.boolean, types.int64), emit


@intrinsic
def _cross_terms(_, group, steps, out):  # type: ignore[no-untyped-def]
    """Set `out` to what folding adds for each of a group's columns; both by address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit, kind = Emitter(builder), ir.VectorType(ir.DoubleType(), GROUP)
        total = cgutils.alloca_once_value(builder, kind(None))
        with cgutils.for_range(builder, arguments[1]) as step:
            a, b = (emit.load(emit.at(arguments[0], emit.at(k, step.index, 3), GROUP_BYTES), kind) for k in (1, 2))
            builder.store(emit.fused(a, b, builder.load(total)), total)
        emit.store(arguments[2], builder.load(total))
        return context.get_dummy_value()

    return types.void(*3 * [types.int64]), emit


@kernel
def _add_folded(left: int, depth: int, partners: list[tuple[int, int, int]], out_bytes: int, crosses: Floats) -> None:
    """Add a group's products to their squares. A partner is the addresses of its group, cross terms and square.

    The product of (cross terms, -1) and (-1, cross terms) takes both sides' away. `crosses` is room for the first.
    """
    for start in range(0, depth, 3 * FOLDED_STEPS):
        steps, skipped = min(FOLDED_STEPS, (depth - start) // 3), GROUP_BYTES * start
        ahead = left + skipped + 3 * GROUP_BYTES * steps
        for right, _, square in partners:
            _folded_product(left + skipped, right + skipped, steps, square, out_bytes, False, ahead)  # type: ignore[call-arg]
    _cross_terms(left, depth // 3, crosses.ctypes.data)  # type: ignore[call-arg]
    for _, right_crosses, square in partners:
        _product(crosses.ctypes.data, right_crosses, 2, square, out_bytes, False, left)


@kernel
def multiply_windows(
    left: Floats,
    right: Floats,
    firsts: NDArray[np.intp],
    wanted: NDArray[np.bool_],
    out: Floats,
    fresh: bool,
    may_fold: bool,
) -> None:
    """Add to ``out[k]``, or set it if `fresh`, the products of one left group with consecutive right ones.

    The sides are (groups, depth, GROUP). `firsts` is (windows, 2): the left group, and the first right one. `out` is
    (windows, GROUP, whole groups), and is left as it is past the last group of either side, and where
    `wanted` (windows, groups) is not set.
    """
    width, down = out.shape[2] // GROUP, out.strides[1]
    left_crosses, right_crosses = np.full((2, GROUP), -1.0), np.full((len(right), 2, GROUP), -1.0)
    for start in range(0, left.shape[1], DEPTH):
        depth, first_pass = min(DEPTH, left.shape[1] - start), fresh and not start
        folded = depth - depth % 3 if FOLDS and may_fold else 0  # of the depth; a plain product takes the rest
        for other in range(len(right) if folded else 0):
            _cross_terms(right[other, start].ctypes.data, folded // 3, right_crosses[other, 1].ctypes.data)  # type: ignore[call-arg]
        for first in range(0, len(right), CACHED_DEPTH // depth):
            for k in range(len(out)):
                own, begin = firsts[k, 0], firsts[k, 1]
                stop = min(first + CACHED_DEPTH // depth, begin + width, len(right)) if own < len(left) else 0
                partners = [
                    (
                        right[other, start].ctypes.data,
                        right_crosses[other].ctypes.data,
                        out[k, 0, GROUP * (other - begin) :].ctypes.data,
                    )
                    for other in range(max(first, begin), stop)
                    if wanted[k, other - begin]
                ]
                rows, rest = left.ctypes.data + own * left.strides[0] + GROUP_BYTES * start, GROUP_BYTES * folded
                for columns, _, square in partners:
                    _product(
                        rows + rest, columns + rest, depth - folded, square, down, first_pass, rows + left.strides[0]
                    )  # type: ignore[call-arg]
                if folded and partners:
                    _add_folded(rows, folded, partners, down, left_crosses)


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
        _product(*sides, left.shape[1], ring + slot, GROUP_BYTES, True, ring)  # type: ignore[call-arg]
        _add_masses(rings[k], starts, count, last, float(pairs[k, 2]), masses)
