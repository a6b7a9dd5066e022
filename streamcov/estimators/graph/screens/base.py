"""What every screen is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from streamcov.backends.screen.base import Candidates
from streamcov.estimators.graph.plan import TILE_WIDTH
from streamcov.pairs.tile import Tile


class Screen(Protocol):
    @property
    def name(self) -> str: ...

    def candidates(self, tile: Tile[slice], t: float) -> Iterator[Candidates]:
        """Among the pairs of a tile of nodes, all whose |r| reaches t, and few others."""


@dataclass(frozen=True, slots=True)
class NoScreen:
    """Every pair goes to a float64 product."""

    name = "float64"

    def candidates(self, tile: Tile[slice], t: float) -> Iterator[Candidates]:
        return tile.split(TILE_WIDTH)
