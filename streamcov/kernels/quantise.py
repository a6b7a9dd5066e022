"""Unit vectors as 8-bit levels, in the form that `byte_products` multiplies.

A unit vector is rounded to ``step * levels + residual``, and `error` is the residual's length.
A *quantised* vector is an int32 array (runs, HEADER + words). A word holds four levels. A run's header holds two
biases, for its use as a row and as a column, which cancel what an instruction set adds to the true product.
*Bounds* are float32 (3, variables): the steps, the errors, and the lengths of any observations that are left out.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.emitter import aligned
from streamcov.kernels.instruction_sets import COLUMN_BIAS, FOLDED, HEADER, NARROW, ROW_BIAS, ROWS, InstructionSet
from streamcov.kernels.jit import kernel, summing_kernel

STEP, ERROR, TAIL, SPLITS = range(4)  # `scan_splits` has further bounds from SPLITS on


@summing_kernel
def _longest_lane(z: NDArray[np.float64], run: int) -> float:
    """The greatest length among the sets of observations that share a 16-bit sum."""
    longest = 0.0
    for start in range(0, len(z), run):
        values, whole, odd = z[start : start + run], 0.0, 0.0
        for k in range(len(values)):
            whole += values[k] * values[k]
            odd += values[k] * values[k] * (k >> 1 & 1)
        longest = max(longest, odd, whole - odd)
    return np.sqrt(longest)


@summing_kernel
def _round_run(z: NDArray[np.float64], step: float, top_level: int, levels: NDArray[np.int8]) -> float:
    """Round to `levels`, and give the residual's squared length."""
    residual, inverse, top = 0.0, 1 / step, float(top_level)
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
    top_level: int,
    method: int,
    vectors: NDArray[np.int32],
    octets: NDArray[np.int8],
    bounds: NDArray[np.float32],
) -> None:
    run = 4 * (vectors.shape[2] - HEADER)
    # By Cauchy-Schwarz, lanes this short have products that fit 16 bits. Rounding adds half a level to each.
    room = np.sqrt(32767.0) - 0.5 * np.sqrt(run / 2)
    for i in range(len(z)):
        step, residual = peaks[i] / top_level, 0.0
        if method == NARROW:
            step = max(step, _longest_lane(z[i], run) / room)
        for r in range(vectors.shape[1]):
            levels = octets[i, r][4 * HEADER :]
            residual += _round_run(z[i][r * run : (r + 1) * run], step, top_level, levels)
            vectors[i, r, ROW_BIAS], vectors[i, r, COLUMN_BIAS] = _biases(levels, method)
        bounds[STEP, i], bounds[ERROR, i] = step, np.sqrt(residual)


def quantise(
    z: NDArray[np.float64], peaks: NDArray[np.float64], instructions: InstructionSet, shape: tuple[int, int]
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The vectors and the bounds for unit vectors `z` (variables, observations) whose largest sizes are `peaks`."""
    vectors = np.zeros((len(z), *shape), np.int32)
    bounds = np.zeros((3, len(z)), np.float32)
    _quantise(z, peaks, instructions.top_level, instructions.method, vectors, vectors.view(np.int8), bounds)
    return vectors, bounds


@kernel
def _interleave(
    vectors: NDArray[np.int32], flip: NDArray[np.uint32], excess: NDArray[np.uint32], packed: NDArray[np.int32]
) -> None:
    runs, _, words, size = packed.shape
    for i in range(len(vectors)):
        group, place = np.uint64(i // size), np.uint64(i % size)
        for run in range(runs):
            for word in range(words):
                packed[run, group, word, place] = (vectors[i, run, word] ^ flip[word]) - excess[word]


def _packed(vectors: NDArray[np.int32], size: int, flip: NDArray[np.uint32], excess: Any) -> NDArray[np.int32]:
    """As (runs, groups, words, variables of a group), which is the order that they are read in."""
    packed = aligned((vectors.shape[1], -(-len(vectors) // size), vectors.shape[2], size), np.int32)
    packed[:, -1] = 0
    _interleave(vectors, flip, excess, packed)
    return packed


def pack_strip(vectors: NDArray[np.int32], instructions: InstructionSet) -> NDArray[np.int32]:
    """The side that is loaded as vectors. The instructions want it unsigned: add 128 to a level, or 64 if narrow."""
    flip = np.full(vectors.shape[2], 0x80808080, np.uint32)
    flip[:HEADER] = 0
    if instructions.method == FOLDED:  # the middle word stays signed
        flip[HEADER + 1 :: 3] = 0
    return _packed(vectors, instructions.columns, flip, flip // 2 * (instructions.method == NARROW))


def pack_rows(vectors: NDArray[np.int32]) -> NDArray[np.int32]:
    """The side that is loaded a word at a time."""
    unchanged = np.zeros(vectors.shape[2], np.uint32)
    return _packed(vectors, ROWS, unchanged, unchanged)
