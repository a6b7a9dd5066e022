"""What a processor must offer for the band.

The *product* of two variables is the sum of their standardised values' products over the rows. Back ends read those
values themselves, since each lays them out in its own way. Their results differ only by rounding.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from streamcov.kernels.moments import Floats
from streamcov.pairs.near import Batch
from streamcov.pairs.tile import Tile
from streamcov.pairs.window import Window
from streamcov.prepared.standardised import Standardised

TILE_ROWS = 512  # multiplied at a time; with more, a panel would leave the cache between being read and being used


class Block(NamedTuple):
    """One of a run of consecutive blocks of variables."""

    sides: Tile[tuple[Standardised, slice]]  # where to read it for the left rows and for the right ones
    number: int  # in its run
    is_last: bool


class ProductBackend(Protocol):
    @property
    def side_multiple(self) -> int:
        """No work is wasted on a side whose length is a multiple of this."""

    def by_lag(self, data: Standardised, window: Window, rows: slice) -> Floats:
        """The products on these rows, as (panel, lags). They are 0 past the last variable."""

    def squares_by_lag(self, data: Standardised, window: Window) -> Floats:
        """For each lag, the sum of the squared products."""

    def near_tiles(self, data: Standardised, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Floats]]:
        """Each of one panel's batches with its products (tiles, STRIP, STRIP).

        An array holds only until the next is asked for. Pairs that are not wanted, and padding, may hold anything.
        """

    def block_norms(self, blocks: Iterable[Block], rows: Tile[slice], reaches: list[int]) -> Floats:
        """Sums of inner products of the blocks' Gram matrices, over their entries in `rows` and its mirror image.

        At level 0 the blocks are those given. Each further level joins pairs of blocks, and the last has one block for
        a run. A level has a sum for each offset between two blocks of a run, from 0 to its reach. The levels' sums are
        given end to end, and then the squared norm of the sum of all the Gram matrices.
        """
