"""The ways in which x86 processors multiply words of four 8-bit levels."""

from dataclasses import dataclass

from streamcov.kernels.emitter import has_spare_adders, target_has

ROWS = 6  # variables of one side that a register tile holds
ROW_BIAS, COLUMN_BIAS, HEADER = range(3)

# PLAIN: one dot-product instruction a word.
# FOLDED: of every three words, two share one product; see `emitter.multiply_step`.
# NARROW: products are summed in 16 bits, for want of a dot-product instruction.
PLAIN, FOLDED, NARROW = range(3)


@dataclass(frozen=True, slots=True)
class InstructionSet:
    name: str
    features: tuple[str, ...]  # as LLVM names them
    lanes: int  # 32-bit lanes in a vector
    vectors: int  # vectors across a register tile
    method: int
    pair_cost: float  # the time of one pair, roughly

    @property
    def top_level(self) -> int:
        """A folded sum must fit a byte, and two narrow products must not saturate."""
        return 127 if self.method == PLAIN else 63

    @property
    def columns(self) -> int:
        return self.lanes * self.vectors

    @property
    def step_words(self) -> int:
        return 3 if self.method == FOLDED else 1

    @property
    def number(self) -> int:
        """How kernels are told the set."""
        return INSTRUCTION_SETS.index(self)

    @property
    def is_fast(self) -> bool:
        return self.method != FOLDED or has_spare_adders()

    def shape(self, n_observations: int) -> tuple[int, int]:
        """The runs and the words of a quantised vector."""
        words = -(-n_observations // 4)
        runs = -(-words // (128 if self.method == NARROW else 256))
        each = -(-words // (runs * self.step_words)) * self.step_words
        return -(-words // each), HEADER + each


INSTRUCTION_SETS = (
    InstructionSet("avx512-vnni", ("avx512vnni", "avx512bw"), 16, 4, PLAIN, 1.0),
    InstructionSet("avx512-folded", ("avx512vnni", "avx512bw"), 16, 3, FOLDED, 0.8),
    InstructionSet("avx-vnni", ("avxvnni", "avx2"), 8, 2, PLAIN, 2.0),
    InstructionSet("avx2", ("avx2",), 8, 2, NARROW, 2.2),
)


def compiled_sets() -> list[InstructionSet]:
    """Those that numba's target processor has."""
    return [each for each in INSTRUCTION_SETS if target_has(*each.features)]
