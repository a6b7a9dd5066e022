"""Which of the 8-bit dialects this processor runs rightly, and how fast."""

import timeit
from functools import cache, partial

import numpy as np

from streamcov.kernels import int8


def _trial_seconds(dialect: int8.Dialect) -> float | None:
    """The time for a small tile, or None if its product is not NumPy's."""
    z = np.random.default_rng(0).standard_normal((192, 1100))
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    codes, _ = int8.quantise(z, abs(z).max(axis=1), dialect)
    levels = codes[:, :, int8.HEADER :].view(np.int8).reshape(len(z), -1).astype(float)
    sums = int8.empty_sums(len(z))
    sides = int8.pack_strip(codes, dialect), int8.pack_rows(codes)
    product = partial(int8.multiply, dialect.number, *sides, 0, len(z), sums, True)
    seconds = min(timeit.repeat(product, number=1, repeat=20))
    return seconds if np.array_equal(sums[:, : len(z)], levels @ levels.T) else None


@cache
def working_dialects() -> tuple[int8.Dialect, ...]:
    """Those that pass the trial, fastest first."""
    seconds = {dialect: time for dialect in int8.compiled_dialects() if (time := _trial_seconds(dialect))}
    return tuple(sorted(seconds, key=seconds.__getitem__))
