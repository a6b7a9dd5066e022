"""Unit vectors in the form that the screen multiplies.

A unit vector is rounded to ``step * levels + residual``, and `error` is the residual's length.
Its *code* is an int32 array (runs, HEADER + words). A word holds four levels. A run's header holds two
biases, for its use as a row and as a column, which cancel what a dialect adds to the true product.
A code may leave out the last observations, and `tail` is the length of that part of the vector.
*Marks* are float32 (3, variables): the steps, the errors and the tails.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.emitter import aligned
from streamcov.kernels.instruction_sets import COLUMN_BIAS, FOLDED, HEADER, NARROW, ROW_BIAS, ROWS, Dialect
from streamcov.kernels.jit import kernel, summing_kernel

STEP, ERROR, TAIL, SPLITS = range(4)  # `scan_splits` has further marks from SPLITS on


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
    """A run's row and column bias. They undo the shift that `pack_strip` adds, and the folded cross terms."""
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


@summing_kernel
def _lay_out(z: NDArray[np.float32], folded: bool, codes: NDArray[np.float32]) -> None:
    run = codes.shape[2] - HEADER
    for i in range(len(z)):
        for r in range(codes.shape[1]):
            source, words, cross = z[i][r * run : (r + 1) * run], codes[i, r][HEADER:], np.float32(0)
            for k in range(len(source)):
                words[k] = source[k]
            words[len(source) :] = 0
            for k in range(np.uint64(run // 3 * folded)):
                cross += words[np.uint64(3) * k] * words[np.uint64(3) * k + np.uint64(1)]
            codes[i, r, ROW_BIAS] = codes[i, r, COLUMN_BIAS] = -cross


def float_codes(z: NDArray[np.float32], dialect: Dialect, shape: tuple[int, int]) -> NDArray[np.int32]:
    """A word is then one value, the step is 1 and the error is 0."""
    codes = np.empty((len(z), *shape), np.float32)
    _lay_out(z, dialect.method == FOLDED, codes)
    return codes.view(np.int32)


@kernel
def _interleave(
    codes: NDArray[np.int32], flip: NDArray[np.uint32], excess: NDArray[np.uint32], packed: NDArray[np.int32]
) -> None:
    runs, _, words, size = packed.shape
    for i in range(len(codes)):
        group, place = np.uint64(i // size), np.uint64(i % size)
        for run in range(runs):
            for word in range(words):
                packed[run, group, word, place] = (codes[i, run, word] ^ flip[word]) - excess[word]


def _packed(codes: NDArray[np.int32], size: int, flip: NDArray[np.uint32], excess: Any) -> NDArray[np.int32]:
    """Codes as (runs, groups, words, variables of a group), which is the order that they are read in."""
    packed = aligned((codes.shape[1], -(-len(codes) // size), codes.shape[2], size), np.int32)
    packed[:, -1] = 0
    _interleave(codes, flip, excess, packed)
    return packed


def pack_strip(codes: NDArray[np.int32], dialect: Dialect) -> NDArray[np.int32]:
    """The side that is loaded as vectors. The instructions want it unsigned: add 128 to a level, or 64 if narrow."""
    flip = np.full(codes.shape[2], 0 if dialect.floats else 0x80808080, np.uint32)
    flip[:HEADER] = 0
    if dialect.method == FOLDED:  # the middle word stays signed
        flip[HEADER + 1 :: 3] = 0
    return _packed(codes, dialect.columns, flip, flip // 2 * (dialect.method == NARROW))


def pack_rows(codes: NDArray[np.int32]) -> NDArray[np.int32]:
    """The side that is loaded a word at a time."""
    unchanged = np.zeros(codes.shape[2], np.uint32)
    return _packed(codes, ROWS, unchanged, unchanged)
