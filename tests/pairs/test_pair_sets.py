"""The window of index lags and the near pairs, against dense masks."""

import numpy as np
import pytest

from streamcov.kernels.distance import Ruler
from streamcov.options import Options
from streamcov.pairs.near import STRIP, NearPairs, by_strip
from streamcov.pairs.proximity import SharedRuler, compact_order, compare_blocks
from streamcov.pairs.window import Contigs, Window
from streamcov.runtime.execute import open_executor
from streamcov.runtime.grid import spans
from streamcov.runtime.panels import Workspace

import oracle


@pytest.mark.parametrize("lags", [slice(0, 1), slice(0, 3), slice(0, 30), slice(2, 9), slice(25, 60)], ids=str)
@pytest.mark.parametrize(("height", "width"), [(4, 4), (5, 11), (30, 3)])
def test_a_windows_tiles_hold_each_of_its_pairs_once(lags, height, width):
    window, counts, matrix = Window(slice(3, 26), lags, 40), np.zeros((40, 40)), np.arange(1600.0).reshape(40, 40)
    for tile in window.tiles(height, width):
        counts[tile.left, tile.right] += window.holds(tile)
        assert tile.on_diagonal == (tile.left == tile.right)
    i, j = np.ogrid[:40, :40]
    np.testing.assert_array_equal(counts, (i >= 3) & (i < 26) & (j - i >= lags.start) & (j - i < lags.stop))
    i, k = np.ogrid[window.panel, lags]
    collected = window.collect(lambda tile: matrix[tile.left, tile.right], height, width)
    np.testing.assert_array_equal(collected, np.pad(matrix, (0, 60))[i, i + k])


def test_contigs_limit_the_lags():
    contigs, values = Contigs((0, 5, 6, 14)), np.arange(14.0)
    lag = oracle.lags(14, np.repeat([0, 1, 2], [5, 1, 8]))
    assert contigs.n_pairs(6) == np.triu(lag < 6).sum()
    np.testing.assert_allclose(contigs.pair_sums(values), [np.outer(values, values)[lag == k].sum() for k in range(8)])
    i, k = np.ogrid[2:9, 1:4]
    np.testing.assert_array_equal(contigs.have_lag(Window(slice(2, 9), slice(1, 4), 14)), lag[i, i + k] == k)
    assert [contigs.divide(Window(slice(0, 3), slice(0, stop), 14)) for stop in (3, 4)] == [False, True]


def test_near_pairs_take_in_every_close_pair_once_and_spare_far_ones():
    p, workspace, bounds = 2000, Workspace(None), np.array([0.0, 0, 500, 1000, 21_000])
    points = np.random.default_rng(0).standard_normal((p, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    order = compact_order(points, True, STRIP)
    points, ruler = points[order], SharedRuler(workspace.matrix(bounds[None]), True)
    with open_executor(Options(quiet=True)) as executor:
        least, weights = compare_blocks(points, np.ones(p), STRIP, ruler, workspace, executor)
    assert weights.sum() == p**2
    pairs = NearPairs(workspace.table(order), workspace.matrix(least), STRIP, 4 * STRIP, True, slice(0, 3))
    table, counts = by_strip(points, order, workspace), np.zeros((len(least), len(least)), int)
    for panel in spans(0, p, pairs.panel_width):
        for batch in pairs.batches(panel, table):
            np.add.at(counts, tuple(batch.numbers[:, :, 0].T), 1)
    i, j = np.nonzero(np.triu(2 - 2 * points @ points.T < Ruler.of(bounds, True).limits[3]))
    assert (counts[i // STRIP, j // STRIP] == 1).all()
    assert counts.sum() < 0.6 * len(least) ** 2 / 2
