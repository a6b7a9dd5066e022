"""The ways in which processors multiply the words of codes."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from streamcov.kernels.emitter import has_spare_adders, target_has

ROWS = 6  # variables of one side that a register tile holds
ROW_BIAS, COLUMN_BIAS, HEADER = range(3)

# PLAIN: one dot-product instruction a word.
# FOLDED: of every three words a, b and c, the first two share one product by Winograd's identity
#   a1·a2 + b1·b2 = (a1 + b2)·(b1 + a2) − a1·b1 − a2·b2.
#   That gains a third on processors whose adders idle beside their multipliers.
# NARROW: products are summed in 16 bits, for want of a dot-product instruction.
PLAIN, FOLDED, NARROW = range(3)


@dataclass(frozen=True, slots=True)
class Dialect:
    """One family of processors' way to multiply bytes, or `floats`."""

    name: str
    features: tuple[str, ...]
    lanes: int  # 32-bit lanes in a vector
    vectors: int  # vectors across a register tile
    method: int
    floats: bool = False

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
        if self.floats:
            return 0 * peak
        least = 0.028 * math.sqrt(min(n_rows / 512, 1) * n_rows / n) if self.method == NARROW else 0
        return np.maximum(peak / self.largest * math.sqrt(n_rows / 12), least)

    def code_shape(self, n_observations: int) -> tuple[int, int]:
        words = n_observations if self.floats else -(-n_observations // 4)
        runs = -(-words // (128 if self.method == NARROW else 256))
        each = -(-words // (runs * self.parts)) * self.parts
        return -(-words // each), HEADER + each


DIALECTS = (
    Dialect("avx512-vnni", ("avx512vnni", "avx512bw"), 16, 4, PLAIN),
    Dialect("avx512-folded", ("avx512vnni", "avx512bw"), 16, 3, FOLDED),
    Dialect("avx-vnni", ("avxvnni", "avx2"), 8, 2, PLAIN),
    Dialect("avx2", ("avx2",), 8, 2, NARROW),
    # A processor takes the first of these that suits it. LLVM fits the last to any.
    Dialect("float32", ("avx512f",), 16, 3, FOLDED, floats=True),
    Dialect("float32", ("avx512f",), 16, 4, PLAIN, floats=True),
    Dialect("float32", (), 8, 2, PLAIN, floats=True),
)


def suits(dialect: Dialect) -> bool:
    return dialect.method != FOLDED or has_spare_adders()


@cache
def compiled_dialects() -> tuple[Dialect, ...]:
    """Those that numba's target processor has. The last is its one for floats."""
    known = [dialect for dialect in DIALECTS if target_has(*dialect.features)]
    return *(each for each in known if not each.floats), next(each for each in known if each.floats and suits(each))
