"""The 8-bit kernels, against integer arithmetic."""

import os
import subprocess
import sys

import numpy as np
import pytest

from streamcov.kernels.byte_products import TILE, multiply
from streamcov.kernels.instruction_sets import HEADER, INSTRUCTION_SETS, ROWS, compiled_sets
from streamcov.kernels.quantise import ERROR, STEP, pack_rows, pack_strip, quantise

from samples import unit_vectors


def quantised(z, instructions):
    vectors, bounds = quantise(z, abs(z).max(axis=1), instructions, instructions.shape(z.shape[1]))
    return vectors, bounds, vectors[:, :, HEADER:].view(np.int8).reshape(len(z), -1).astype(int)


@pytest.mark.parametrize("instructions", INSTRUCTION_SETS, ids=lambda each: each.name)
@pytest.mark.parametrize("n", [2, 13, 1024, 1025])
def test_the_error_is_the_length_of_what_rounding_loses(instructions, n):
    z = unit_vectors(9, n)
    _, bounds, levels = quantised(z, instructions)
    assert not levels[:, n:].any()
    assert 0 < abs(levels).max() <= instructions.top_level
    residuals = z - bounds[STEP, :, None] * levels[:, :n]
    np.testing.assert_allclose(bounds[ERROR], np.linalg.norm(residuals, axis=1), atol=1e-6)


@pytest.mark.parametrize("instructions", compiled_sets(), ids=lambda each: each.name)
@pytest.mark.parametrize(("n", "left", "right"), [(2, 1, 1), (13, 49, 7), (1025, TILE, 13), (3000, 65, 6)])
def test_products_of_levels_are_exact(instructions, n, left, right):
    z = unit_vectors(left + right, n)
    z[0] = z[-1] = n**-0.5  # the largest sums that there can be
    vectors, _, levels = quantised(z, instructions)
    sums = np.ones((right + -right % ROWS, TILE), np.float32)
    sides = pack_strip(vectors[:left], instructions), pack_rows(vectors[left:])
    multiply(instructions.number, *sides, 0, right, sums, False)
    np.testing.assert_allclose(sums[:right, :left], 1 + levels[left:] @ levels[:left].T, rtol=2e-7, atol=0)


@pytest.mark.slow
@pytest.mark.skipif(not compiled_sets(), reason="LLVM builds for the host's architecture")
@pytest.mark.parametrize(
    ("cpu", "features", "instructions"),
    [
        ("icelake-server", "+avx2,+avx512f,+avx512bw,+avx512vnni", {"vpdpbusd", "vpaddb", "vpmaddubsw"}),
        ("alderlake", "+avx2,+avxvnni", {"vpdpbusd", "vpmaddubsw"}),
        ("haswell", "+avx2", {"vpmaddubsw"}),
        ("x86-64", "+sse2", set()),
    ],
)
def test_the_kernel_compiles_for_other_processors(tmp_path, cpu, features, instructions):
    script = """
import numba
from streamcov.kernels.byte_products import multiply
types = "int64, int32[:, :, :, ::1], int32[:, :, :, ::1], int64, int64, float32[:, ::1], boolean"
compiled = numba.njit(f"void({types})")(multiply.py_func)
print(compiled.inspect_asm(compiled.signatures[0]))
"""
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assembly = subprocess.check_output([sys.executable, "-c", script], env=os.environ | target, text=True)
    assert {name for name in ("vpdpbusd", "vpaddb", "vpmaddubsw") if name in assembly} == instructions
