"""Which dialects this processor runs rightly."""

from functools import cache

import numpy as np

from streamcov.kernels import byte_products as screen
from streamcov.kernels.instruction_sets import HEADER, Dialect, compiled_dialects, suits
from streamcov.kernels.quantise import float_codes, pack_rows, pack_strip, quantise


def _passes_trial(dialect: Dialect) -> bool:
    """Whether a small tile's product is NumPy's. The values are whole numbers, so it is exact."""
    z = np.random.default_rng(0).standard_normal((72, 1100))
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    if dialect.floats:
        levels = np.rint(300 * z).astype(np.float32)
        codes = float_codes(levels, dialect, dialect.code_shape(z.shape[1]))
    else:
        codes, _ = quantise(z, abs(z).max(axis=1), dialect)
        levels = codes[:, :, HEADER:].view(np.int8).reshape(len(z), -1).astype(float)
    sums = screen.empty_sums(len(z))
    screen.multiply(dialect.number, pack_strip(codes, dialect), pack_rows(codes), 0, len(z), sums, True)
    return np.array_equal(sums[:, : len(z)], levels @ levels.T)


@cache
def working_dialects() -> tuple[Dialect, ...]:
    return tuple(filter(_passes_trial, compiled_dialects()))


def dialects_for(option: str) -> list[Dialect]:
    """Those that --screen allows."""
    return [each for each in working_dialects() if option == each.name or (option == "auto" and suits(each))]
