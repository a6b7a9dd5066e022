"""Tiles hold each pair of their set once."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamcov.pairs.tile import Tile, rectangle, triangle
from streamcov.runtime.grid import spans

widths = st.integers(1, 12)


def counted(tiles, p, weight=lambda tile: tile.once(np.ones(tile.shape, int))):
    counts = np.zeros((p, p), int)
    for tile in tiles:
        counts[tile.left, tile.right] += weight(tile)
    return counts


@given(st.integers(1, 30), widths, widths)
def test_a_triangle_and_its_squares_hold_each_pair_once(p, width, finer):
    tiles, upper = list(triangle(spans(0, p, width))), np.triu(np.ones((p, p), int), 1)
    np.testing.assert_array_equal(counted(tiles, p), upper)
    np.testing.assert_array_equal(counted((square for tile in tiles for square in tile.split(finer)), p), upper)
    assert counted(tiles, p, lambda tile: tile.copies).sum() == p * p


@given(widths, widths, widths)
def test_a_rectangle_has_no_diagonal_even_where_its_sides_are_numbered_alike(p, width, finer):
    squares = [square for tile in rectangle(*2 * [spans(0, p, width)]) for square in tile.split(finer)]
    assert (counted(squares, p) == 1).all()


def test_a_tile_on_the_diagonal_reads_its_side_once():
    read = []
    assert Tile.within(slice(2, 5)).map(read.append).on_diagonal
    assert not Tile(slice(0, 2), slice(2, 5)).map(read.append).on_diagonal
    assert read == [slice(2, 5), slice(0, 2), slice(2, 5)]


def test_a_square_knows_its_place():
    whole = Tile(slice(10, 15), slice(20, 27))
    *_, last = whole.split(4)
    assert last.places_in(whole) == Tile(slice(4, 5), slice(4, 7))
