import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamcov
from streamcov.backends.screen.available import screen_backends
from streamcov.estimators.graph.screens import choice

import oracle
import oracle_rule
from samples import R_AB, B, W, assert_edges, chain

HERE = [backend.name for backend in screen_backends()]
every_screen = pytest.mark.parametrize("screen", [*HERE, "float64"])


@every_screen
@pytest.mark.parametrize(
    ("n", "p", "t"),
    [(4, 2, 0.01), (7, 385, 0.9), (130, 1600, 0.3), (1030, 769, 0.12), (1500, 400, 0.5), (20, 800, 0.05)],
)
def test_every_screen_gives_the_dense_graph(screen, n, p, t):
    x = chain(n, p)
    x[:, 5::97], x[:, 11::201] = 0.1, np.nan
    graph = streamcov.correlation_graph(x, threshold=t, screen=screen)
    assert graph.summary["screen"] == screen
    assert_edges(graph, oracle.edges(x, t))


@pytest.mark.slow
@every_screen
def test_tall_data_under_a_tight_budget(screen):
    x = chain(35_000, 390).astype("f4")
    x[:, 7] = x[:, 389] = np.sign(x[:, 3] - x[:, 3].mean())  # every level is the largest: 32-bit sums are tested
    graph = streamcov.correlation_graph(x, threshold=0.3, screen=screen, memory="64MB", effective_n="iid")
    assert_edges(graph, oracle.edges(x, 0.3))


@pytest.mark.slow
@every_screen
def test_the_screen_never_loses_an_edge(screen):
    @settings(max_examples=30)
    @given(
        n=st.sampled_from([4, 5, 13, 64, 511, 513, 1025, 1300, 2600]),
        t=st.floats(0.05, 0.999),
        hair=st.sampled_from([1e-11, 1e-8, 1e-5]),
        seed=st.integers(0, 2**32),
    )
    def attack(n, t, hair, seed):
        rng = np.random.default_rng(seed)
        kinds = [
            rng.standard_normal((n, 8)),
            rng.standard_cauchy((n, 8)) ** 3,
            rng.random((n, 8)) < 2 / n,
            rng.choice([-1, 1], (n, 8)),
            # One spike sets the step, and the rest lie just under half of it: all are rounded away.
            np.vstack([np.repeat([63, 127], 4), 0.49 * rng.choice([-1, 1], (n - 1, 8))]),
        ]
        first = np.hstack(kinds) + 1e-3 * rng.standard_normal((n, 40))
        first -= first.mean(axis=0)
        first /= np.linalg.norm(first, axis=0)
        other = rng.permutation(first, axis=1) + 1e-2 * rng.standard_normal(first.shape) / np.sqrt(n)
        other -= other.mean(axis=0)
        for _ in range(2):
            other -= first * np.sum(first * other, axis=0)
        r = (t + hair * rng.choice([-1, 1], 40)) * rng.choice([-1, 1], 40)
        second = r * first + np.sqrt(1 - r**2) * other / np.linalg.norm(other, axis=0)
        x = np.hstack([first, second])
        graph = streamcov.correlation_graph(x, threshold=t, screen=screen, effective_n="iid")
        assert_edges(graph, oracle.edges(x, t))
        planted = graph.edges.query("j == i + 40")["i"]
        assert list(planted) == list(np.flatnonzero(abs(r) > t))

    attack()


def test_small_cases():
    assert streamcov.correlation_graph(B, threshold=0.7).to_sparse()[1, 0] == pytest.approx(R_AB, abs=1e-10)
    edges = streamcov.correlation_graph(W, threshold=0.5).edges
    assert (len(edges), edges["r"].sum()) == (611, pytest.approx(-27.35995565, abs=1e-8))
    assert set(edges["n"]) == {24}


def test_rounding_in_the_mean_does_not_make_constants_vary():
    x = np.column_stack([np.full(12, 0.1), np.full(12, 0.7), chain(12, 2)])
    result = streamcov.run(x, threshold=1e-15)
    assert result.summary["skipped"] == {"empty": 0, "constant": 2}
    assert result.graph.edges[["i", "j"]].values.tolist() == [[2, 3]]
    assert result.variables["status"].values.tolist() == [2, 2, 0, 0]
    assert result.variables["mean"].values[:2].tolist() == [0.1, 0.7]


@every_screen
def test_ties_count_and_r_stays_within_one(screen):
    x = chain(37, 5) @ np.diag([1, 0, 0, 0, 0]) @ np.ones((5, 30)) * np.linspace(-3, 7, 30)
    graph = streamcov.correlation_graph(x, threshold=1, screen=screen)
    assert graph.n_edges == 30 * 29 // 2
    assert abs(graph.edges["r"]).max() <= 1


@every_screen
def test_r_does_not_depend_on_offset_or_scale(screen):
    rng = np.random.default_rng(0)
    x = np.round(chain(90, 120) * 4)
    moved = (x + rng.choice([0, 1e9, -3e12, 2.0**52], 120)) * 2.0 ** rng.choice([-1060, -600, 0, 500, 960], 120)
    assert_edges(streamcov.correlation_graph(moved, threshold=0.3, screen=screen), oracle.edges(x, 0.3))


def test_r2_is_the_square_of_the_threshold():
    graph = streamcov.correlation_graph(W, threshold="r2:0.25")
    assert (graph.threshold, graph.n_edges, graph.summary["rule"]) == (0.5, 611, "r2:0.25")


def test_counts_at_higher_thresholds():
    counts = streamcov.correlation_graph(W, threshold=0.4321).counts.sel(threshold=slice(0.4321, None))
    assert counts["threshold"].values[[0, 1, -1]].tolist() == [0.4321, 0.435, 1]
    assert counts.values.tolist() == [len(oracle.edges(W, t)[0]) for t in counts["threshold"].values]


def test_fwer_discounts_skewed_variables():
    x = np.exp(chain(200, 500) / 2)
    graph = streamcov.correlation_graph(x, threshold="fwer:0.1", effective_n=150.5)
    t = oracle.student_threshold(150.5, 0.1 / (500 * 499 / 2))
    assert graph.threshold == pytest.approx(t, rel=1e-12)
    assert_edges(graph, oracle_rule.edges(x, "fwer", 0.1, 150.5, effective_n=150.5))
    assert graph.summary["not_significant"] == len(oracle.edges(x, t)[0]) - graph.n_edges > 0


@pytest.mark.parametrize("p", [300, 4000])
def test_a_graph_past_max_output_is_refused_with_the_choices(tmp_path, p):
    x = chain(30, p) + 2 * np.random.default_rng(0).standard_normal((30, 1))
    with pytest.raises(streamcov.InputError, match="larger than `max_output`") as refusal:
        streamcov.run(x, tmp_path / "out", threshold=0.3, max_output="20kB")
    table = {float(row.split()[0]): row.split()[1] for row in str(refusal.value).splitlines()[2:]}
    assert int(table[0.7].replace(",", "")) == pytest.approx(len(oracle.edges(x, 0.7)[0]), rel=0.15)
    assert not (tmp_path / "out").exists()


def test_edges_that_the_sample_misses_still_count_against_max_output():
    x = np.random.default_rng(0).standard_normal((40, 30_000))
    x[:, 1:3000:2] = x[:, :3000:2]
    with pytest.raises(streamcov.InputError, match="larger than `max_output`"):
        streamcov.correlation_graph(x, threshold=0.99, max_output="10kB")
    assert streamcov.correlation_graph(x, threshold=0.99, max_output="30kB").n_edges == 1500


@pytest.mark.slow
@pytest.mark.parametrize("screen", HERE)
@pytest.mark.parametrize("memory", ["1GB", "64MB"])
def test_a_screen_that_stops_early_keeps_edges_made_in_the_last_rows(monkeypatch, screen, memory):
    monkeypatch.setattr(choice, "_screened_rows", lambda *_: 301)
    rng, x = np.random.default_rng(0), chain(600, 1300, 0.3)
    for k, size in enumerate(np.linspace(0.5, 3, 30)):  # from well below t to well above
        x[-80:, [k, 1299 - k]] += 3 * size * rng.standard_normal((80, 1)) * x[:, [k, 1299 - k]].std(axis=0)
    graph = streamcov.correlation_graph(x, threshold=0.7, screen=screen, memory=memory)
    assert graph.n_edges > 10
    assert_edges(graph, oracle.edges(x, 0.7))


@pytest.mark.parametrize(("t", "least", "most"), [(0.8, 0.2, 0.45), (0.2, 0.9, 1)])
def test_a_high_threshold_stops_the_screen_early(monkeypatch, t, least, most):
    stops, choose = [], choice._screened_rows
    monkeypatch.setattr(choice, "_screened_rows", lambda *given: stops.append(choose(*given)) or stops[-1])
    x = chain(600, 4200)
    assert_edges(streamcov.correlation_graph(x, threshold=t), oracle.edges(x, t))
    assert least <= stops[0] / 600 <= most
