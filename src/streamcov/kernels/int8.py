"""The screen: 8-bit products, and the test for pairs that may reach the threshold.

A unit vector is rounded to ``step * levels + residual``, and `error` is the residual's length.
Its *code* is an int32 array (runs, HEADER + words). A word holds four levels. A run's header holds two
biases, for its use as a row and as a column, which cancel what a dialect adds to the true product.
A code may leave out the last observations, and `tail` is the length of that part of the vector.
*Marks* are float32 (3, variables): the steps, the errors and the tails.

Plain loops do not compile to the dot-product instructions, so the inner loop is written as LLVM IR.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel, summing_kernel
from streamcov.kernels.vectors import I8, I16, I32, I64, Emitter, aligned, target_has

ROWS = 6  # variables of one side that a register tile holds
TILE = 384  # a multiple of every register tile's sides; at 1,000 observations it stays in L2
CAPACITY = TILE * TILE // 16  # with more survivors, a float64 product of the tile is faster
DENSE = -1  # the count of a tile with more survivors than that
CACHED_WORDS = 320  # the deepest code of which a whole strip stays in L2
STEP, ERROR, TAIL, SPLITS = range(4)  # `scan_splits` has further marks from SPLITS on
ROW_BIAS, COLUMN_BIAS, HEADER = range(3)

# PLAIN: one dot-product instruction a word.
# FOLDED: of every three words a, b and c, the first two share one product by Winograd's identity
#   a1·a2 + b1·b2 = (a1 + b2)·(b1 + a2) − a1·b1 − a2·b2.
#   That gains a third on processors whose adders idle beside their multipliers.
# NARROW: products are summed in 16 bits, for want of a dot-product instruction.
PLAIN, FOLDED, NARROW = range(3)


@dataclass(frozen=True, slots=True)
class Dialect:
    """One family of processors' way to multiply bytes."""

    name: str
    features: tuple[str, ...]
    lanes: int  # 32-bit lanes in a vector
    vectors: int  # vectors across a register tile
    method: int

    @property
    def largest(self) -> int:
        """The top level. A folded sum must fit a byte, and two narrow products must not saturate."""
        return 127 if self.method == PLAIN else 63

    @property
    def columns(self) -> int:
        return self.lanes * self.vectors

    @property
    def parts(self) -> int:
        """The words of a run that one step takes."""
        return 3 if self.method == FOLDED else 1

    @property
    def number(self) -> int:
        """How kernels are told the dialect."""
        return DIALECTS.index(self)

    def likely_error(self, peak: Any, n_rows: int, n: int) -> Any:
        """About the error in the first `n_rows` of a unit vector of n observations, with this largest size."""
        least = 0.028 * math.sqrt(min(n_rows / 512, 1) * n_rows / n) if self.method == NARROW else 0
        return np.maximum(peak / self.largest * math.sqrt(n_rows / 12), least)

    def code_shape(self, n_observations: int) -> tuple[int, int]:
        words = -(-n_observations // 4)
        runs = -(-words // (128 if self.method == NARROW else 256))
        return runs, HEADER + -(-words // (runs * self.parts)) * self.parts


DIALECTS = (
    Dialect("avx512-vnni", ("avx512vnni", "avx512bw"), 16, 4, PLAIN),
    Dialect("avx512-folded", ("avx512vnni", "avx512bw"), 16, 3, FOLDED),
    Dialect("avx-vnni", ("avxvnni", "avx2"), 8, 2, PLAIN),
    Dialect("avx2", ("avx2",), 8, 2, NARROW),
)


def compiled_dialects() -> list[Dialect]:
    """Those that numba's target processor has."""
    return [dialect for dialect in DIALECTS if target_has(*dialect.features)]


def _dot_step(builder: Any, dialect: Dialect, total: Any, unsigned: Any, signed: Any) -> Any:
    """`total` plus the products of the bytes of two vectors."""
    if dialect.method != NARROW:
        name = f"llvm.x86.avx512.vpdpbusd.{32 * dialect.lanes}"
        return Emitter(builder).call(name, total.type, total, unsigned, signed)
    octets = [builder.bitcast(vector, ir.VectorType(I8, 32)) for vector in (unsigned, signed)]
    # The sum may wrap on the way; `quantise` makes sure that the run's total fits.
    return builder.add(total, Emitter(builder).call("llvm.x86.avx2.pmadd.ub.sw", total.type, *octets))


def _emit_register_tile(builder: Any, dialect: Dialect, arguments: Any) -> None:
    columns, rows, words, ahead, out, out_bytes, fresh = arguments
    lanes, floats = ir.VectorType(I32, dialect.lanes), ir.VectorType(ir.FloatType(), dialect.lanes)
    sum_type = ir.VectorType(I16, 16) if dialect.method == NARROW else lanes
    emit, vector_bytes = Emitter(builder), 4 * dialect.lanes

    def broadcast(word: Any, row: int) -> Any:
        return emit.broadcast(emit.at(emit.at(rows, word, 4 * ROWS), row, 4), lanes)

    def line(word: Any) -> list[Any]:
        start = emit.at(columns, word, 4 * dialect.columns)
        return [emit.load(emit.at(start, v, vector_bytes), lanes) for v in range(dialect.vectors)]

    def add_bytes(first: Any, second: Any) -> Any:
        octets = ir.VectorType(I8, vector_bytes)
        return builder.bitcast(builder.add(*(builder.bitcast(v, octets) for v in (first, second))), lanes)

    def add_product(slot: Any, unsigned: Any, signed: Any) -> None:
        builder.store(_dot_step(builder, dialect, builder.load(slot), unsigned, signed), slot)

    def start(row: int, bias: Any) -> Any:
        total = builder.add(broadcast(ROW_BIAS, row), bias)
        return cgutils.alloca_once_value(builder, builder.bitcast(total, sum_type))

    sums = [[start(r, bias) for bias in line(COLUMN_BIAS)] for r in range(ROWS)]
    with cgutils.for_range(builder, builder.udiv(builder.sub(words, I64(HEADER)), I64(dialect.parts))) as loop:
        emit.prefetch(emit.at(ahead, loop.index, 4 * dialect.parts))
        *folded, plain = (emit.at(HEADER + part, loop.index, dialect.parts) for part in range(dialect.parts))
        if folded:
            lines = [line(word) for word in folded]
            for r, slots in enumerate(sums):
                row_a, row_b = (broadcast(word, r) for word in folded)
                for slot, column_a, column_b in zip(slots, *lines, strict=True):
                    add_product(slot, add_bytes(column_a, row_b), add_bytes(column_b, row_a))
        vectors = line(plain)
        for r, slots in enumerate(sums):
            row = broadcast(plain, r)
            for slot, column in zip(slots, vectors, strict=True):
                add_product(slot, column, row)

    totals = []
    for r, slots in enumerate(sums):
        for v, slot in enumerate(slots):
            total = builder.load(slot)
            if dialect.method == NARROW:
                total = emit.call("llvm.x86.avx2.pmadd.wd", lanes, total, sum_type([1] * 16))
            totals.append((emit.at(emit.at(out, r, out_bytes), v, vector_bytes), builder.sitofp(total, floats)))
    emit.put(totals, fresh)


@intrinsic
def _register_tile(_, number, columns, rows, words, ahead, out, out_bytes, fresh):  # type: ignore[no-untyped-def]
    """One run of a group of rows times one of a strip, by address, in the dialect of that number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for dialect in compiled_dialects():
            with builder.if_then(builder.icmp_signed("==", arguments[0], I64(dialect.number))):
                _emit_register_tile(builder, dialect, arguments[1:])
        return context.get_dummy_value()

    return types.void(*7 * [types.int64], types.boolean), emit


@summing_kernel
def _longest_lane(z: NDArray[np.float64], run: int) -> float:
    """The greatest length among the sets of observations that share a 16-bit sum."""
    longest = 0.0
    for start in range(0, len(z), run):
        part, whole, odd = z[start : start + run], 0.0, 0.0
        for k in range(len(part)):
            whole += part[k] * part[k]
            odd += part[k] * part[k] * (k >> 1 & 1)
        longest = max(longest, odd, whole - odd)
    return np.sqrt(longest)


@summing_kernel
def _round_run(z: NDArray[np.float64], step: float, largest: int, levels: NDArray[np.int8]) -> float:
    """Round to `levels`, and give the residual's squared length."""
    residual, inverse, top = 0.0, 1 / step, float(largest)
    for k in range(len(z)):
        level = min(max(np.rint(z[k] * inverse), -top), top)
        levels[k] = np.int32(level)
        residual += (z[k] - level * step) ** 2
    return residual


@kernel
def _biases(levels: NDArray[np.int8], method: int) -> tuple[int, int]:
    """A run's row and column bias. They undo the shift that `pack` adds, and the folded cross terms."""
    whole = odd = middle = cross = 0
    for k in range(len(levels)):
        whole += levels[k]
    if method == NARROW:  # one for each 16-bit lane
        for k in range(len(levels)):
            odd += levels[k] if k & 2 else 0
        return (-64 * (whole - odd) & 0xFFFF) | (-64 * odd << 16), 0
    if method == FOLDED:
        for step in range(np.uint64(len(levels) // 12)):
            for k in range(np.uint64(4)):
                a = np.uint64(12) * step + k
                middle += levels[a + np.uint64(4)]
                cross += levels[a] * levels[a + np.uint64(4)]
    return -128 * (whole - middle) - cross, -128 * middle - cross


@kernel
def _quantise(
    z: NDArray[np.float64],
    peaks: NDArray[np.float64],
    largest: int,
    method: int,
    codes: NDArray[np.int32],
    octets: NDArray[np.int8],
    marks: NDArray[np.float32],
) -> None:
    run = 4 * (codes.shape[2] - HEADER)
    # By Cauchy-Schwarz, lanes this short have products that fit 16 bits. Rounding adds half a level to each.
    room = np.sqrt(32767.0) - 0.5 * np.sqrt(run / 2)
    for i in range(len(z)):
        step, residual = peaks[i] / largest, 0.0
        if method == NARROW:
            step = max(step, _longest_lane(z[i], run) / room)
        for r in range(codes.shape[1]):
            levels = octets[i, r][4 * HEADER :]
            residual += _round_run(z[i][r * run : (r + 1) * run], step, largest, levels)
            codes[i, r, ROW_BIAS], codes[i, r, COLUMN_BIAS] = _biases(levels, method)
        marks[STEP, i], marks[ERROR, i] = step, np.sqrt(residual)


def quantise(
    z: NDArray[np.float64], peaks: NDArray[np.float64], dialect: Dialect, shape: tuple[int, int] | None = None
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The codes and marks of unit vectors `z` (variables, observations) whose largest sizes are `peaks`."""
    codes = np.zeros((len(z), *(shape or dialect.code_shape(z.shape[1]))), np.int32)
    marks = np.zeros((3, len(z)), np.float32)
    _quantise(z, peaks, dialect.largest, dialect.method, codes, codes.view(np.int8), marks)
    return codes, marks


@kernel
def _interleave(
    codes: NDArray[np.int32], flip: NDArray[np.uint32], excess: NDArray[np.uint32], packed: NDArray[np.int32]
) -> None:
    runs, groups, words, size = packed.shape
    for group in range(groups):
        own = codes[group * size : (group + 1) * size]
        for run in range(runs):
            for word in range(words):
                for i in range(len(own)):
                    packed[run, group, word, i] = (own[i, run, word] ^ flip[word]) - excess[word]


def _packed(codes: NDArray[np.int32], size: int, flip: NDArray[np.uint32], excess: Any) -> NDArray[np.int32]:
    """Codes as (runs, groups, words, variables of a group), which is the order that they are read in."""
    packed = aligned((codes.shape[1], -(-len(codes) // size), codes.shape[2], size), np.int32)
    packed[:, -1] = 0
    _interleave(codes, flip, excess, packed)
    return packed


def pack_strip(codes: NDArray[np.int32], dialect: Dialect) -> NDArray[np.int32]:
    """The side that is loaded as vectors. The instructions want it unsigned: add 128 to a level, or 64 if narrow."""
    flip = np.full(codes.shape[2], 0x80808080, np.uint32)
    flip[:HEADER] = 0
    if dialect.method == FOLDED:  # the middle word stays signed
        flip[HEADER + 1 :: 3] = 0
    return _packed(codes, dialect.columns, flip, flip // 2 * (dialect.method == NARROW))


def pack_rows(codes: NDArray[np.int32]) -> NDArray[np.int32]:
    """The side that is loaded a word at a time."""
    unchanged = np.zeros(codes.shape[2], np.uint32)
    return _packed(codes, ROWS, unchanged, unchanged)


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


@summing_kernel
def _may_reach(total: float, left: NDArray[np.float32], i: int, own: tuple[float, float, float, float]) -> bool:
    """|r| is at most |sum| * step_i * step_j + error_i + error_j + error_i * error_j + tail_i * tail_j."""
    step, growth, tail, cut = own
    return abs(total) * left[STEP, i] * step + left[ERROR, i] * growth + left[TAIL, i] * tail >= cut


@summing_kernel
def sift(
    sums: NDArray[np.float32],
    column: int,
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

    `sums` holds the right variables from `first` to `stop` against the left ones from its `column` on, and the
    sides are their marks. Left variable i precedes right variable j if ``i < j + offset``, and only such pairs count.
    A pair is ``j * TILE + i``.
    """
    for j in range(first, stop):
        row, width, reached = np.uint64(j - first), min(left.shape[1], j + offset), np.int32(0)
        own = right[STEP, j], np.float32(1 + right[ERROR, j]), right[TAIL, j], np.float32(floor - right[ERROR, j])
        for i in range(width):
            reached = np.int32(reached + np.int32(_may_reach(sums[row, np.uint64(column + i)], left, i, own)))
        if not reached:
            continue
        if count + width > limit:
            return DENSE
        for i in range(width):
            found[count] = j * TILE + i
            count += _may_reach(sums[row, np.uint64(column + i)], left, i, own)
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
            count = sift(sums, 0, left, right, first, stop, offset, floor, found, count, total + CAPACITY)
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
    """For one right variable with the marks `own`, whose `sums` are (sets, left variables)."""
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
    left_marks: NDArray[np.float32],
    right_marks: NDArray[np.float32],
    offset: int,
    t: float,
    slack: float,
    found: NDArray[np.int32],
    counts: NDArray[np.int64],
) -> None:
    """As `sift` for one tile, for the correlations on all rows but each of the first sets of rows.

    `strips` and `rows` have one entry for each set. From SPLITS on, the marks give for each split the
    held-out sum over the root of the training rows' number, and then for each the length left after centring.
    `right_marks` has a row for each variable.
    """
    height = 2 * ROWS
    sums, work = np.empty((height, len(rows), TILE), np.float32), np.empty((4, TILE), np.float32)
    counts[:] = 0
    for first in range(0, len(right_marks), height):
        stop = min(first + height, len(right_marks))
        for s in range(len(rows)):
            multiply(number, strips[s], rows[s], first, stop, sums.reshape(height, -1)[:, s * TILE :], True)
        for j in range(first, stop):
            width = min(left_marks.shape[1], j + offset)
            _sift_splits(sums[j - first], left_marks, right_marks[j], j * TILE, width, t, slack, work, found, counts)


def empty_sums(n_rows: int) -> NDArray[np.float32]:
    """Room for the products of a strip with that many variables."""
    sums = aligned((n_rows + -n_rows % ROWS, TILE), np.float32)
    sums[:] = 0
    return sums
