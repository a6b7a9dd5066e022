"""The sizes of the graph's tiles and tasks. Integers only."""

import math
from dataclasses import dataclass

from streamcov.runtime.plan import Plan

TILE_WIDTH = 384  # variables on a side of a float64 product; at 1,000 observations it stays in L2
TASK_PRODUCTS = 2**39  # multiply-adds in a task: about a second, of which packing its vectors takes 1%
MOST_PANELS = 64  # keeps the tasks, and the Parquet parts that they write, to about 2,000
QUANTISED_BYTES = 1.05  # an 8-bit level, with its share of headers and padding
MOST_ENCODED_VALUES = 2**23  # in one task


@dataclass(frozen=True, slots=True)
class GraphPlan:
    n: int
    threads: int
    task_bytes: int
    whole_variables: int  # that a task takes at once with all their observations

    @classmethod
    def of(cls, plan: Plan) -> "GraphPlan":
        return cls(plan.n, plan.threads, plan.task_bytes, plan.whole_variables(plan.n))

    def panel_width(self, n_nodes: int) -> int:
        """A task takes the pairs between two panels. There are about four tasks for each thread, or more."""
        worthwhile = max(math.isqrt(TASK_PRODUCTS // self.n), n_nodes // MOST_PANELS, 2 * TILE_WIDTH)
        shared = n_nodes // math.isqrt(8 * self.threads + 48)
        return TILE_WIDTH * max(1, min(worthwhile, shared) // TILE_WIDTH)

    @property
    def screen_bytes(self) -> int:
        """The rest of a task is for the exact products and the edges."""
        return self.task_bytes // 2

    def encoded_width(self, n_rows: int) -> int:
        """The variables that one task encodes. A value takes up to 8 bytes as it is read, encoded and joined."""
        return max(1, min(self.task_bytes // 8, MOST_ENCODED_VALUES) // n_rows)

    def held_tiles(self, vector_bytes: int) -> int:
        """How many sides of tiles a screen may keep packed, beside the one that it is making."""
        return self.screen_bytes // (vector_bytes * TILE_WIDTH) - 2

    def fits_prefilter(self, width: int, n_rows: int) -> bool:
        """Both sides take a byte for each value as read, and another packed."""
        return 4 * width * n_rows <= self.screen_bytes
