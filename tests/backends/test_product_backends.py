"""One suite for every back end of the band's products, against dense matrices."""

import array_api_strict
import numpy as np
import pytest

from streamcov.backends.products import available
from streamcov.backends.products.base import Block
from streamcov.backends.products.plain import PlainProducts
from streamcov.backends.products.x86 import X86Products
from streamcov.pairs.near import STRIP, NearPairs, by_strip
from streamcov.pairs.tile import Tile, triangle
from streamcov.pairs.window import Window
from streamcov.prepared.standardised import Standardised
from streamcov.runtime.grid import length, spans
from streamcov.runtime.panels import Workspace

BACKENDS = {"x86": X86Products(), "plain": PlainProducts(), "strict": PlainProducts(array_api_strict)}
every_backend = pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)
MEMORY = Workspace(None)


def vectors(p, n):
    """As the back ends take them, and as a matrix."""
    rng = np.random.default_rng(0)
    values, gains = rng.standard_normal((p, n)), rng.uniform(0, 2, p)
    return Standardised.scaled(MEMORY.matrix(values), MEMORY, gains), values * gains[:, None]


@pytest.mark.parametrize(("has_avx2", "kind"), [(True, X86Products), (False, PlainProducts)])
def test_processors_without_avx2_get_the_plain_back_end(monkeypatch, has_avx2, kind):
    monkeypatch.setattr(available, "target_has", lambda feature: has_avx2)
    assert isinstance(available.product_backend(), kind)


@every_backend
@pytest.mark.parametrize("n", [5, 513, 1025])
@pytest.mark.parametrize(
    ("panel", "lags"),
    [((0, 240), (0, 170)), ((240, 401), (0, 300)), ((7, 20), (0, 1)), ((3, 140), (0, 50)), ((100, 350), (70, 401))],
    ids=str,
)
def test_the_products_in_a_window(backend, n, panel, lags):
    (data, x), window = vectors(401, n), Window(slice(*panel), slice(*lags), 401)
    i, k = np.ogrid[window.panel, window.lags]

    def dense(x):
        return np.pad(x @ x.T, (0, 401))[i, i + k]

    np.testing.assert_allclose(backend.by_lag(data, window, slice(2, n)), dense(x[:, 2:]), atol=1e-10)
    np.testing.assert_allclose(backend.squares_by_lag(data, window), (dense(x) ** 2).sum(axis=0), rtol=1e-12)


@every_backend
@pytest.mark.parametrize("n", [5, 600])
@pytest.mark.parametrize("limit", [np.inf, 140.0])
def test_near_tiles_hold_the_product_of_every_wanted_pair(backend, n, limit):
    p, (data, x) = 700, vectors(700, n)
    order, places = np.random.default_rng(0).permutation(p), np.arange(p)
    table = by_strip(np.column_stack([places, 0 * places, 0 * places]).astype(float), order, MEMORY)
    least = MEMORY.matrix(np.zeros((6, 6), np.uint32))
    pairs = NearPairs(MEMORY.table(order), least, STRIP, 2 * STRIP, False, slice(0, 1), limit)
    found = np.full((6, STRIP, 6, STRIP), np.nan)
    for panel in spans(0, p, pairs.panel_width):
        for batch, products in backend.near_tiles(data, pairs.batches(panel, table)):
            found[batch.numbers[:, 0, 0], :, batch.numbers[:, 1, 0]] = products
    i, j = np.nonzero(np.triu(places - places[:, None] < limit))
    np.testing.assert_allclose(found.reshape(720, 720)[i, j], (x[order] @ x[order].T)[i, j], atol=1e-10)


@every_backend
@pytest.mark.parametrize("runs", [[slice(0, 53)], [slice(0, 16), slice(16, 19), slice(19, 53)]], ids=str)
def test_block_norms_are_the_squared_products_between_blocks(backend, runs):
    (data, x), reaches = vectors(53, 61), [4, 3, 2, 1, 1]
    blocks = [
        Block(Tile.within((data, block)), number, block.stop == run.stop)
        for run in runs
        for number, block in enumerate(spans(run.start, run.stop, 4))
    ]
    found = sum(backend.block_norms(blocks, rows, reaches) for rows in triangle([slice(0, 30), slice(30, 61)]))
    squares, expected = (x @ x.T) ** 2, []
    for level, reach in enumerate(reaches):
        numbers = [np.arange(length(run)) // (4 << level) for run in runs]
        for offset in range(reach + 1):
            apart = (own - own[:, None] == offset for own in numbers)
            expected.append(sum(squares[run, run][chosen].sum() for run, chosen in zip(runs, apart, strict=True)))
    np.testing.assert_allclose(found, [*expected, squares.sum()], rtol=1e-12)
