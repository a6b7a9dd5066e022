"""The screen: 8-bit products, and the test for pairs that may reach the threshold.

A unit vector is rounded to ``step * levels + residual``, and `error` is the residual's length.
Its *code* is an int32 array (runs, HEADER + words). A word holds four levels. A run's header holds two
biases, for its use as a row and as a column, which cancel what a dialect adds to the true product.
*Marks* are float32 (2, variables): the steps and the errors.

Plain loops do not compile to the dot-product instructions, so the inner loop is written as LLVM IR.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamcov.kernels.jit import kernel, summing_kernel

ROWS = 6  # variables of one side that a register tile holds
TILE = 384  # a multiple of every register tile's sides; at 1,000 observations it stays in L2
CAPACITY = TILE * TILE // 16  # with more survivors, a float64 product of the tile is faster
DENSE = -1  # the count of a tile with more survivors than that
CACHED_WORDS = 320  # the deepest code of which a whole strip stays in L2
STEP, ERROR = range(2)
ROW_BIAS, COLUMN_BIAS, HEADER = range(3)

# PLAIN: one dot-product instruction a word.
# FOLDED: of a run's thirds a, b and c, the first two share one product by Winograd's identity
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

    def likely_error(self, peak: float, n_observations: int) -> float:
        """About the error of a unit vector with this largest size."""
        error = peak / self.largest * math.sqrt(n_observations / 12)
        return max(error, 0.028 * math.sqrt(min(n_observations / 512, 1))) if self.method == NARROW else error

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
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return [dialect for dialect in DIALECTS if all(f"+{name}" in features for name in dialect.features)]


I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _dot_step(builder: Any, dialect: Dialect, total: Any, unsigned: Any, signed: Any) -> Any:
    """`total` plus the products of the bytes of two vectors."""
    if dialect.method != NARROW:
        name = f"llvm.x86.avx512.vpdpbusd.{32 * dialect.lanes}"
        return _call(builder, name, total.type, total, unsigned, signed)
    octets = [builder.bitcast(vector, ir.VectorType(I8, 32)) for vector in (unsigned, signed)]
    # The sum may wrap on the way; `quantise` makes sure that the run's total fits.
    return builder.add(total, _call(builder, "llvm.x86.avx2.pmadd.ub.sw", total.type, *octets))


def _emit_register_tile(builder: Any, dialect: Dialect, arguments: Any) -> None:
    columns, rows, row_bytes, last_row, words, ahead, out, out_bytes, fresh = arguments
    lanes, floats = ir.VectorType(I32, dialect.lanes), ir.VectorType(ir.FloatType(), dialect.lanes)
    sum_type = ir.VectorType(I16, 16) if dialect.method == NARROW else lanes
    vector_bytes = 4 * dialect.lanes

    def at(base: Any, index: Any, stride: Any) -> Any:
        return builder.add(base, builder.mul(index, stride))

    def load(address: Any, kind: Any) -> Any:
        return builder.load(builder.inttoptr(address, kind.as_pointer()), align=4)

    def broadcast(address: Any) -> Any:
        word = builder.insert_element(lanes(None), load(address, I32), I32(0))
        return builder.shuffle_vector(word, word, lanes([0] * dialect.lanes))

    def line(word: Any) -> list[Any]:
        start = at(columns, word, I64(4 * dialect.columns))
        return [load(at(start, I64(v), I64(vector_bytes)), lanes) for v in range(dialect.vectors)]

    def add_bytes(first: Any, second: Any) -> Any:
        octets = ir.VectorType(I8, vector_bytes)
        return builder.bitcast(builder.add(*(builder.bitcast(v, octets) for v in (first, second))), lanes)

    def add_product(slot: Any, unsigned: Any, signed: Any) -> None:
        builder.store(_dot_step(builder, dialect, builder.load(slot), unsigned, signed), slot)

    # Past the last variable, the last one is read again and its sums are ignored.
    starts = [
        at(rows, builder.select(builder.icmp_signed("<", I64(r), last_row), I64(r), last_row), row_bytes)
        for r in range(ROWS)
    ]
    sums = [
        [
            cgutils.alloca_once_value(builder, builder.bitcast(builder.add(broadcast(start), bias), sum_type))
            for bias in line(I64(COLUMN_BIAS))
        ]
        for start in starts
    ]
    steps = builder.udiv(builder.sub(words, I64(HEADER)), I64(dialect.parts))
    with cgutils.for_range(builder, steps) as loop:
        soon = builder.inttoptr(at(ahead, loop.index, I64(4 * dialect.parts)), I8.as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), soon, I32(0), I32(3), I32(1))
        first = builder.add(loop.index, I64(HEADER))
        *folded, plain = (at(first, steps, I64(part)) for part in range(dialect.parts))
        if folded:
            lines = [line(word) for word in folded]
            for start, slots in zip(starts, sums, strict=True):
                row_a, row_b = (broadcast(at(start, word, I64(4))) for word in folded)
                for slot, column_a, column_b in zip(slots, *lines, strict=True):
                    add_product(slot, add_bytes(column_a, row_b), add_bytes(column_b, row_a))
        vectors = line(plain)
        for start, slots in zip(starts, sums, strict=True):
            row = broadcast(at(start, plain, I64(4)))
            for slot, column in zip(slots, vectors, strict=True):
                add_product(slot, column, row)
    for r, slots in enumerate(sums):
        for v, slot in enumerate(slots):
            total = builder.load(slot)
            if dialect.method == NARROW:
                total = _call(builder, "llvm.x86.avx2.pmadd.wd", lanes, total, sum_type([1] * 16))
            address = at(at(out, I64(r), out_bytes), I64(v), I64(vector_bytes))
            total = builder.sitofp(total, floats)
            total = builder.select(fresh, total, builder.fadd(total, load(address, floats)))
            builder.store(total, builder.inttoptr(address, floats.as_pointer()), align=4)


@intrinsic
def _register_tile(  # type: ignore[no-untyped-def]
    _, number, columns, rows, row_bytes, last_row, words, ahead, out, out_bytes, fresh
):
    """One run of ROWS codes times one group of a strip, by address, in the dialect of that number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for dialect in compiled_dialects():
            with builder.if_then(builder.icmp_signed("==", arguments[0], I64(dialect.number))):
                _emit_register_tile(builder, dialect, arguments[1:])
        return context.get_dummy_value()

    return types.void(*9 * [types.int64], types.boolean), emit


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
        a, b = levels[: len(levels) // 3], levels[len(levels) // 3 :]
        for k in range(len(a)):
            middle += b[k]
            cross += a[k] * b[k]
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
    marks = np.empty((2, len(z)), np.float32)
    _quantise(z, peaks, dialect.largest, dialect.method, codes, codes.view(np.int8), marks)
    return codes, marks


@kernel
def _interleave(codes: NDArray[np.int32], method: int, strip: NDArray[np.int32]) -> None:
    runs, _, words, columns = strip.shape
    # The instructions want one side unsigned: add 128 to each level, or 64 if narrow.
    flip = np.full(words, 0x80808080, np.uint32)
    flip[:HEADER] = 0
    if method == FOLDED:  # the middle third stays signed
        third = (words - HEADER) // 3
        flip[HEADER + third : HEADER + 2 * third] = 0
    excess = flip // 2 * (method == NARROW)
    for i in range(len(codes)):
        for run in range(runs):
            source, target = codes[i, run], strip[run, i // columns]
            for word in range(words):
                target[word, i % columns] = (source[word] ^ flip[word]) - excess[word]


def pack(codes: NDArray[np.int32], dialect: Dialect) -> NDArray[np.int32]:
    """A strip: codes as (runs, groups, words, columns), so that one load serves many variables."""
    shape = (codes.shape[1], -(-len(codes) // dialect.columns), codes.shape[2], dialect.columns)
    size = math.prod(shape)
    space = np.zeros(size + 16, np.int32)
    strip = space[-space.ctypes.data % 64 // 4 :][:size].reshape(shape)  # no load straddles two cache lines
    _interleave(codes, dialect.method, strip)
    return strip


@kernel
def multiply(
    number: int, strip: NDArray[np.int32], codes: NDArray[np.int32], sums: NDArray[np.float32], fresh: bool
) -> None:
    """Add the levels' products to ``sums[variable of codes, variable of strip]``, or set them if `fresh`.

    `sums` has room for whole register tiles.
    """
    runs, groups, words, columns = strip.shape
    row_bytes, sum_bytes = codes.strides[0], sums.strides[0]
    for run in range(runs):
        for row in range(0, len(codes), ROWS):
            rows = codes.ctypes.data + row * row_bytes + 4 * run * words
            for group in range(groups):
                _register_tile(  # type: ignore[call-arg]  # numba supplies the first argument
                    number,
                    strip.ctypes.data + 4 * (run * groups + group) * words * columns,
                    rows,
                    row_bytes,
                    len(codes) - row - 1,
                    words,
                    rows + (ROWS + group % ROWS) * row_bytes,
                    sums.ctypes.data + row * sum_bytes + 4 * group * columns,
                    sum_bytes,
                    fresh and run == 0,
                )


@summing_kernel
def sift(
    sums: NDArray[np.float32],
    left_marks: NDArray[np.float32],
    right_marks: NDArray[np.float32],
    first: int,
    stop: int,
    offset: int,
    floor: float,
    found: NDArray[np.int32],
    count: int,
) -> int:
    """Append to ``found[:count]`` the pairs whose |r| may reach `floor`; give the new count, or DENSE.

    `sums` holds the right variables from `first` to `stop` against all left ones. Left variable i precedes
    right variable j if ``i < j + offset``, and only such pairs count. A pair is ``j * TILE + i``.
    """
    steps, errors = left_marks[STEP], left_marks[ERROR]
    for j in range(first, stop):
        row, width = sums[j - first], min(len(steps), j + offset)
        step, error = right_marks[STEP, j], right_marks[ERROR, j]
        # |r| is at most |sum| * step_i * step_j + error_i + error_j + error_i * error_j.
        growth, cut, reached = np.float32((1 + error) / step), np.float32((floor - error) / step), False
        for i in range(width):
            reached |= abs(row[i]) * steps[i] + errors[i] * growth >= cut
        if not reached:
            continue
        if count + width > len(found):
            return DENSE
        for i in range(width):
            found[count] = j * TILE + i
            count += abs(row[i]) * steps[i] + errors[i] * growth >= cut
    return count


@kernel
def scan(
    number: int,
    strip: NDArray[np.int32],
    codes: NDArray[np.int32],
    left_marks: NDArray[np.float32],
    right_marks: NDArray[np.float32],
    offset: int,
    floor: float,
    sums: NDArray[np.float32],
    found: NDArray[np.int32],
    counts: NDArray[np.int64],
) -> None:
    """`multiply` and `sift` a strip against each tile of `codes`, while the sums are still in cache."""
    height = 2 * ROWS if strip.shape[0] * strip.shape[2] <= CACHED_WORDS else TILE
    for tile in range(max(0, -offset // TILE), len(counts)):
        count, end = 0, min((tile + 1) * TILE, len(codes))
        for first in range(tile * TILE, end, height):
            stop = min(first + height, end)
            multiply(number, strip, codes[first:stop], sums, True)
            count = sift(sums, left_marks, right_marks, first, stop, offset, floor, found[tile], count)
            if count == DENSE:
                break
        counts[tile] = count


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
        shifts, lengths, reached = left[2 + s], left[2 + n_splits + s], np.int32(0)
        shift, cut, excess = own[2 + s], np.float32(t * own[2 + n_splits + s]), work[3]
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
    codes: NDArray[np.int32],
    left_marks: NDArray[np.float32],
    right_marks: NDArray[np.float32],
    offset: int,
    t: float,
    slack: float,
    found: NDArray[np.int32],
    counts: NDArray[np.int64],
) -> None:
    """As `sift` for one tile, for the correlations on all rows but each of the first sets of rows.

    `strips` and `codes` have one entry for each set. After the steps and errors, the marks give for each split the
    held-out sum over the root of the training rows' number, and then for each the length left after centring.
    `right_marks` has a row for each variable.
    """
    height = 2 * ROWS
    sums, work = np.empty((height, len(codes), TILE), np.float32), np.empty((4, TILE), np.float32)
    counts[:] = 0
    for first in range(0, codes.shape[1], height):
        stop = min(first + height, codes.shape[1])
        for s in range(len(codes)):
            multiply(number, strips[s], codes[s][first:stop], sums.reshape(height, -1)[:, s * TILE :], True)
        for j in range(first, stop):
            width = min(left_marks.shape[1], j + offset)
            _sift_splits(sums[j - first], left_marks, right_marks[j], j * TILE, width, t, slack, work, found, counts)


def empty_sums(n_rows: int) -> NDArray[np.float32]:
    """Room for the products of a strip with that many variables."""
    return np.zeros((n_rows + -n_rows % ROWS, TILE), np.float32)
