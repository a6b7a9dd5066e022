"""The products of quantised vectors, and the test for pairs that may reach the threshold.

Plain loops do not compile to the dot-product instructions, so the inner loop is written as LLVM IR.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamcov.kernels.emitter import I8, I16, I32, I64, Emitter, aligned, multiply_step
from streamcov.kernels.instruction_sets import (
    COLUMN_BIAS,
    HEADER,
    NARROW,
    ROW_BIAS,
    ROWS,
    InstructionSet,
    compiled_sets,
)
from streamcov.kernels.jit import kernel, summing_kernel
from streamcov.kernels.quantise import ERROR, SPLITS, STEP, TAIL

TILE = 384  # a multiple of every register tile's sides; at 1,000 observations it stays in L2
DENSE = -1  # the count of a tile with more candidates than there is room for
SIFTED = 64  # pairs that are tested at once
CACHED_WORDS = 320  # the deepest vector of which a whole strip stays in L2


def _dot_step(builder: Any, instructions: InstructionSet, total: Any, unsigned: Any, signed: Any) -> Any:
    """`total` plus the products of the bytes of two vectors."""
    if instructions.method != NARROW:
        name = f"llvm.x86.avx512.vpdpbusd.{32 * instructions.lanes}"
        return Emitter(builder).call(name, total.type, total, unsigned, signed)
    octets = [builder.bitcast(vector, ir.VectorType(I8, 32)) for vector in (unsigned, signed)]
    # The sum may wrap on the way; `quantise` makes sure that the run's total fits.
    return builder.add(total, Emitter(builder).call("llvm.x86.avx2.pmadd.ub.sw", total.type, *octets))


def _emit_register_tile(builder: Any, instructions: InstructionSet, arguments: Any) -> None:
    columns, rows, words, ahead, out, out_bytes, fresh = arguments
    floats = ir.VectorType(ir.FloatType(), instructions.lanes)
    lanes = ir.VectorType(I32, instructions.lanes)
    sum_type = ir.VectorType(I16, 16) if instructions.method == NARROW else lanes
    emit, vector_bytes = Emitter(builder), 4 * instructions.lanes

    def broadcast(word: Any, row: int) -> Any:
        return emit.broadcast(emit.at(emit.at(rows, word, 4 * ROWS), row, 4), lanes)

    def line(word: Any) -> list[Any]:
        start = emit.at(columns, word, 4 * instructions.columns)
        return [emit.load(emit.at(start, v, vector_bytes), lanes) for v in range(instructions.vectors)]

    def add_bytes(first: Any, second: Any) -> Any:
        values = ir.VectorType(I8, vector_bytes)
        return builder.bitcast(builder.add(*(builder.bitcast(v, values) for v in (first, second))), lanes)

    def add_product(slot: Any, unsigned: Any, signed: Any) -> None:
        builder.store(_dot_step(builder, instructions, builder.load(slot), unsigned, signed), slot)

    def start(row: int, bias: Any) -> Any:
        total = builder.add(broadcast(ROW_BIAS, row), bias)
        return cgutils.alloca_once_value(builder, builder.bitcast(total, sum_type))

    def take_step(number: Any) -> None:
        words = [emit.at(HEADER + k, number, instructions.step_words) for k in range(instructions.step_words)]
        multiply_step(sums, words, line, broadcast, add_bytes, add_product)

    sums = [[start(r, bias) for bias in line(COLUMN_BIAS)] for r in range(ROWS)]
    steps = builder.udiv(builder.sub(words, I64(HEADER)), I64(instructions.step_words))
    # Two steps a round: with one, counting takes up to a quarter of the instructions. With four, registers spill.
    with cgutils.for_range(builder, builder.udiv(steps, I64(2))) as loop:
        emit.prefetch(emit.at(ahead, loop.index, 8 * instructions.step_words))
        for half in range(2):
            take_step(emit.at(half, loop.index, 2))
    with builder.if_then(builder.trunc(steps, ir.IntType(1))):
        take_step(builder.sub(steps, I64(1)))

    totals = []
    for r, slots in enumerate(sums):
        for v, slot in enumerate(slots):
            total = builder.load(slot)
            if instructions.method == NARROW:
                total = emit.call("llvm.x86.avx2.pmadd.wd", lanes, total, sum_type([1] * 16))
            totals.append((emit.at(emit.at(out, r, out_bytes), v, vector_bytes), builder.sitofp(total, floats)))
    emit.put(totals, fresh)


@intrinsic
def _register_tile(_, number, columns, rows, words, ahead, out, out_bytes, fresh):  # type: ignore[no-untyped-def]
    """One run of a group of rows times one of a strip, by address, in the instruction set of that number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for instructions in compiled_sets():
            with builder.if_then(builder.icmp_signed("==", arguments[0], I64(instructions.number))):
                _emit_register_tile(builder, instructions, arguments[1:])
        return context.get_dummy_value()

    return types.void(*7 * [types.int64], types.boolean), emit


@kernel
def multiply(
    number: int,
    strip: NDArray[np.int32],
    rows: NDArray[np.int32],
    first: int,
    stop: int,
    sums: NDArray[np.float32],
    fresh: bool,
) -> None:
    """Add the levels' products to ``sums[row - first, variable of strip]``, or set them if `fresh`.

    `first` is a multiple of ROWS, and `sums` has room for whole register tiles.
    """
    runs, groups, words, columns = strip.shape
    for run in range(runs):
        for row in range(first, stop, ROWS):
            own = rows.ctypes.data + 4 * (run * rows.shape[1] * ROWS + row) * words
            for group in range(groups):
                _register_tile(  # type: ignore[call-arg]  # numba supplies the first argument
                    number,
                    strip.ctypes.data + 4 * (run * groups + group) * words * columns,
                    own,
                    words,
                    own + 4 * words * (ROWS + group % ROWS),  # a share of the next rows, to be fetched meanwhile
                    sums.ctypes.data + (row - first) * sums.strides[0] + 4 * group * columns,
                    sums.strides[0],
                    fresh and run == 0,
                )


@intrinsic
def _may_reach(_, sums, left, step, growth, tail, cut):  # type: ignore[no-untyped-def]
    """A bit for each of SIFTED pairs, from the addresses of their sums and of their left variables' bounds.

    |r| is at most |sum| * step_i * step_j + error_i + error_j + error_i * error_j + tail_i * tail_j.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit, kind = Emitter(builder), ir.VectorType(ir.FloatType(), SIFTED)
        sums, left, *own = arguments
        step, growth, tail, cut = (emit.spread(value, kind) for value in own)
        steps, errors, tails = (emit.load(emit.at(left, row, 4 * TILE), kind) for row in (STEP, ERROR, TAIL))
        size = builder.fmul(emit.call(f"llvm.fabs.v{SIFTED}f32", kind, emit.load(sums, kind)), steps)
        most = emit.fused(size, step, emit.fused(errors, growth, builder.fmul(tails, tail)))
        return builder.bitcast(builder.fcmp_ordered(">=", most, cut), I64)

    return types.uint64(*2 * [types.int64], *4 * [types.float32]), emit


@intrinsic
def _lowest_bit(_, bits):  # type: ignore[no-untyped-def]
    return types.int64(types.uint64), lambda _, builder, __, given: builder.cttz(given[0], cgutils.true_bit)


def padded_bounds(bounds: NDArray[np.float32]) -> NDArray[np.float32]:
    """As `sift` takes the left ones: TILE wide, where the padding reaches nothing."""
    padded = aligned((len(bounds), TILE), np.float32)
    padded[:, : bounds.shape[1]], padded[:, bounds.shape[1] :] = bounds, np.nan
    return padded


@kernel
def sift(
    sums: NDArray[np.float32],
    left: NDArray[np.float32],
    right: NDArray[np.float32],
    first: int,
    stop: int,
    offset: int,
    floor: float,
    found: NDArray[np.int32],
    count: int,
    limit: int,
) -> int:
    """Append to ``found[:count]`` the pairs whose |r| may reach `floor`; give the new count, or DENSE past `limit`.

    `sums` holds the right variables from `first` to `stop` against all left ones, and the sides are their bounds. Left
    variable i precedes right variable j if ``i < j + offset``, and only such pairs count. A pair is ``j * TILE + i``.
    """
    for j in range(first, stop):
        row, width = sums.ctypes.data + (j - first) * sums.strides[0], min(TILE, j + offset)
        own = right[STEP, j], np.float32(1 + right[ERROR, j]), right[TAIL, j], np.float32(floor - right[ERROR, j])
        for start in range(0, width, SIFTED):
            bits: Any = _may_reach(row + 4 * start, left.ctypes.data + 4 * start, *own)  # type: ignore[call-arg]
            while bits:
                i = start + _lowest_bit(bits)
                if i >= width:
                    break
                if count == limit:
                    return DENSE
                found[count] = j * TILE + i
                count, bits = count + 1, bits & (bits - np.uint64(1))
    return count


@kernel
def scan(
    number: int,
    strip: NDArray[np.int32],
    rows: NDArray[np.int32],
    left: NDArray[np.float32],
    right: NDArray[np.float32],
    offset: int,
    floor: float,
    sums: NDArray[np.float32],
    found: NDArray[np.int32],
    dense: NDArray[np.bool_],
) -> int:
    """`multiply` and `sift` a strip against each tile of `rows`, while the sums are still in cache.

    It gives the number of pairs `found`. A tile with too many has none there, and is marked as `dense`.
    """
    height = 2 * ROWS if strip.shape[0] * strip.shape[2] <= CACHED_WORDS else TILE
    total = 0
    for tile in range(max(0, -offset // TILE), len(dense)):
        count, end = total, min((tile + 1) * TILE, right.shape[1])
        for first in range(tile * TILE, end, height):
            stop = min(first + height, end)
            multiply(number, strip, rows, first, stop, sums, True)
            count = sift(sums, left, right, first, stop, offset, floor, found, count, total + len(found) // len(dense))
            if count == DENSE:
                break
        dense[tile], total = count == DENSE, max(total, count)
    return total


@summing_kernel
def _sift_splits(
    sums: NDArray[np.float32],
    left: NDArray[np.float32],
    own: NDArray[np.float32],
    first: int,
    width: int,
    t: float,
    slack: float,
    work: NDArray[np.float32],
    found: NDArray[np.int32],
    counts: NDArray[np.int64],
) -> None:
    """For one right variable with the bounds `own`, whose `sums` are (sets, left variables)."""
    n_splits, steps, errors = len(counts), left[STEP], left[ERROR]
    total, scale, margin = work[0], work[1], work[2]
    step, growth, least = own[STEP], np.float32(1 + own[ERROR]), np.float32(own[ERROR] + slack)
    for i in range(width):
        total[i], scale[i], margin[i] = 0, steps[i] * step, errors[i] * growth + least
    for s in range(len(sums)):
        for i in range(width):
            total[i] += sums[s, i]
    for s in range(n_splits):
        shifts, lengths, reached = left[SPLITS + s], left[SPLITS + n_splits + s], np.int32(0)
        shift, cut, excess = own[SPLITS + s], np.float32(t * own[SPLITS + n_splits + s]), work[3]
        for i in range(width):
            excess[i] = abs((total[i] - sums[s, i]) * scale[i] - shifts[i] * shift) + margin[i] - cut * lengths[i]
        for i in range(width):
            reached = np.int32(reached + np.int32(excess[i] >= 0))
        count = counts[s]
        if not reached or count == DENSE:
            continue
        counts[s] = count + reached if count + reached <= found.shape[1] else DENSE
        i = 0
        while count < counts[s]:
            if excess[i] >= 0:
                found[s, count] = first + i
                count += 1
            i += 1


@kernel
def scan_splits(
    number: int,
    strips: NDArray[np.int32],
    rows: NDArray[np.int32],
    left_bounds: NDArray[np.float32],
    right_bounds: NDArray[np.float32],
    offset: int,
    t: float,
    slack: float,
    found: NDArray[np.int32],
    counts: NDArray[np.int64],
) -> None:
    """As `sift` for one tile, for the correlations on all rows but each of the first sets of rows.

    `strips` and `rows` have one entry for each set. From SPLITS on, the bounds give for each split the
    held-out sum over the root of the training rows' number, and then for each the length left after centring.
    `right_bounds` has a row for each variable.
    """
    height = 2 * ROWS
    sums, work = np.empty((height, len(rows), TILE), np.float32), np.empty((4, TILE), np.float32)
    counts[:] = 0
    for first in range(0, len(right_bounds), height):
        stop = min(first + height, len(right_bounds))
        for s in range(len(rows)):
            multiply(number, strips[s], rows[s], first, stop, sums.reshape(height, -1)[:, s * TILE :], True)
        for j in range(first, stop):
            width = min(left_bounds.shape[1], j + offset)
            _sift_splits(sums[j - first], left_bounds, right_bounds[j], j * TILE, width, t, slack, work, found, counts)
