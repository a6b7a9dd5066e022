"""One suite for every back end of the screen."""

from dataclasses import dataclass

import array_api_strict
import numpy as np
import pytest

import streamcov
from streamcov.backends.screen import available, x86
from streamcov.backends.screen.base import SplitSide, upper_bounds
from streamcov.backends.screen.plain import PlainScreen
from streamcov.kernels.instruction_sets import INSTRUCTION_SETS, compiled_sets
from streamcov.options import SCREENS
from streamcov.pairs.tile import Tile

import oracle
from samples import W, assert_edges, chain, unit_vectors, with_missing

BACKENDS = {each.name: each for each in available.screen_backends()} | {"strict": PlainScreen(array_api_strict)}
every_backend = pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)
TILES = [Tile.within(slice(3, 900)), Tile(slice(0, 400), slice(400, 900)), Tile(slice(500, 900), slice(1, 50))]


@dataclass
class Held:
    encoded: np.ndarray
    table: np.ndarray

    @property
    def shape(self):
        return self.encoded.shape[1:]

    def vectors(self, own, runs):
        return self.encoded[own, runs].copy()

    def bounds(self, own, partners):
        return self.table[:, own].copy()


def marked(candidates, p):
    """How often each pair is given."""
    counts = np.zeros((p, p), int)
    for found in candidates:
        if isinstance(found, Tile):
            counts[found.left, found.right] += found.once(np.ones(found.shape, int))
        else:
            np.add.at(counts, tuple(found), 1)
    return counts


def test_every_instruction_set_of_this_processor_passes_its_trial():
    assert [screen.instructions for screen in x86.working_screens()] == compiled_sets()
    assert {each.name for each in (*INSTRUCTION_SETS, PlainScreen())} < set(SCREENS)


@every_backend
@pytest.mark.parametrize("n", [3, 1024, 2051])
def test_the_bounds_hold_and_are_tight(backend, n):
    z = unit_vectors(70, n)
    (vectors, bounds), multiplier = backend.encode(z, abs(z).max(axis=1)), backend.here()
    (sums,) = multiplier.multiply([(multiplier.pack(vectors[:50], True), multiplier.pack(vectors[50:], False))])
    excess = upper_bounds(sums[:20, :50], bounds[:, :50], bounds[:, 50:]) - abs(z[50:] @ z[:50].T)
    assert -1e-6 < excess.min() <= excess.max() < (0.1 if backend.top_level else 3e-4)


@every_backend
@pytest.mark.parametrize("tile", TILES, ids=str)
@pytest.mark.parametrize(("n", "memory"), [(300, 10**8), (2100, 10**6)])
def test_candidates_hold_every_pair_that_reaches_the_floor_once(backend, tile, n, memory):
    z = unit_vectors(900, n)
    z[400:600] = z[5]  # so many pairs that some tiles are given whole
    source, inside = Held(*backend.encode(z, abs(z).max(axis=1))), marked([tile], 900)
    found = list(backend.here().candidates(tile, source, 0.5, memory))
    counts, r = marked(found, 900), abs(z @ z.T)
    assert (counts <= inside).all()
    assert counts[(inside > 0) & (r >= 0.5)].all()
    assert not marked((each for each in found if not isinstance(each, Tile)), 900)[r < 0.4].any()


@every_backend
@pytest.mark.parametrize("tile", [Tile.within(slice(0, 300)), Tile(slice(0, 200), slice(200, 300))], ids=str)
def test_split_candidates_follow_each_training_correlation(backend, tile):
    z, (runs, words) = unit_vectors(300, 288), backend.shape(96)
    sets, multiplier = z.reshape(300, 3, 96), backend.here()
    vectors, bounds = backend.encode(z, abs(z).max(axis=1), (3 * runs, words))
    shifts = sets.sum(axis=2) / np.sqrt(192)
    bounds = np.vstack([bounds, shifts.T, np.sqrt(1 - (sets**2).sum(axis=2) - shifts**2).T], dtype=np.float32)
    sides = (
        SplitSide(multiplier.pack(vectors[side], as_left), 3, bounds[:, side])
        for side, as_left in zip(tile, (True, False), strict=True)
    )
    for split, found in enumerate(multiplier.split_candidates(tile, *sides, 0.5, 1e-4)):
        r, counts = abs(np.corrcoef(np.delete(sets, split, 1).reshape(300, -1))), marked([found], 300)
        assert counts[(marked([tile], 300) > 0) & (r >= 0.5)].all()
        assert counts.any()
        assert not counts[r < 0.35].any()


def test_a_kernel_that_disagrees_with_the_plain_back_end_is_not_used(monkeypatch):
    monkeypatch.setattr(x86, "multiply", lambda *given: given[-2].fill(0))
    monkeypatch.setattr(available, "working_screens", x86.working_screens.__wrapped__)
    graph = streamcov.correlation_graph(W, threshold=0.7)
    assert graph.summary["screen"] == "float32"
    assert_edges(graph, oracle.edges(W, 0.7))
    with pytest.raises(streamcov.InputError, match=r"cannot run .*avx2"):
        streamcov.correlation_graph(W, screen="avx2")


@pytest.mark.skipif(not compiled_sets(), reason="there is only the plain back end")
@pytest.mark.parametrize(
    ("missing", "options"), [(0, {"threshold": 0.4}), (0.3, {"threshold": 0.3}), (0, {"threshold": "cv"})]
)
def test_a_worker_with_another_processor_gives_the_same_graph(monkeypatch, missing, options):
    x = with_missing(chain(400, 900), missing)
    expected = streamcov.correlation_graph(x, **options)
    monkeypatch.setattr(x86, "working_screens", tuple)
    monkeypatch.setattr(x86, "multiply", None)
    graph = streamcov.correlation_graph(x, **options)
    assert graph.summary["screen"] == expected.summary["screen"] != "float32"
    assert_edges(graph, [expected.edges[name] for name in "ijr"])
