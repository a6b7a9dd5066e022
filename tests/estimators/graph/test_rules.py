"""Thresholds chosen from the data, the other two scores, and what every graph records."""

import numpy as np
import pandas as pd
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

import streamcov
from streamcov import InputError, correlation_graph
from streamcov.backends.screen.x86 import working_screens
from streamcov.estimators.graph import ranking
from streamcov.estimators.graph.cross_validation import loss

import oracle
import oracle_rule
from samples import B, assert_edges, chain, with_missing

SCORES = ("correlation", "covariance", "adaptive")


def assert_cv(graph, x, score="correlation", every=1):
    kept = np.union1d(np.arange(0, len(graph.cv), every), int(graph.cv.argmin("threshold")))
    expected = oracle.cv_curve(x, graph.cv["threshold"].values[kept], graph.splits, score)
    np.testing.assert_allclose(graph.cv[kept], expected, rtol=1e-9)
    assert graph.threshold == graph.cv.idxmin()


def assert_scored(graph, x, score):
    value, size = oracle.scores(x, score)
    both = np.outer(oracle.usable(x), oracle.usable(x))
    i, j, r = oracle.edges_of(oracle.correlation(x), np.where(both, size, -1), graph.threshold)
    assert_edges(graph, (i, j, r))
    np.testing.assert_allclose(graph.edges["r" if score == "correlation" else "s"], value[i, j], atol=1e-11)


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("splits", [None, 3, [[0, 5, 9], range(20, 50)]])
def test_cv_equals_the_dense_curve(score, splits):
    x = chain(61, 40)
    graph = correlation_graph(x, threshold="cv", score=score, splits=splits)
    assert_cv(graph, x, score, every=1 + len(graph.cv) // 300)
    assert_scored(graph, x, score)
    assert graph.cv["threshold"][0] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("score", "options"),
    [
        ("correlation", {}),
        ("correlation", {"memory": "64MB", "screen": "float32"}),
        ("covariance", {}),
        ("adaptive", {}),
    ],
)
def test_cv_across_tiles_starts_above_zero_and_ends_well_inside(score, options):
    x = chain(120, 900)
    graph = correlation_graph(x, threshold="cv", score=score, **options)
    assert_cv(graph, x, score, every=1 + len(graph.cv) // 20)
    assert_scored(graph, x, score)
    assert 0 < graph.cv["threshold"][0] <= graph.threshold / 1.05
    below = np.linspace(0, graph.cv["threshold"].values[0], 8)
    assert oracle.cv_curve(x, below, graph.splits, score).min() > graph.cv.min()


@pytest.mark.slow
@pytest.mark.parametrize("screen", [backend.name for backend in working_screens()])
@pytest.mark.parametrize(("n", "splits"), [(131, None), (1700, [range(0, 1100), range(1100, 1200), range(1200, 1700)])])
def test_one_sweep_screens_every_split(monkeypatch, screen, n, splits):
    monkeypatch.setattr(loss, "MOST_PILOTED", 300)
    x = chain(n, 850)
    x[3, ::40] += 60  # held out in one split, it is most of the variable
    x[:, 7], x[5, 7], x[:, 100:300] = 0, 1, x[:, 100:300] + 2 * x[:, [99]]
    graph = correlation_graph(x, threshold="cv", screen=screen, splits=splits, effective_n="iid")
    assert graph.cv["threshold"][0] > 0
    assert_cv(graph, x, every=1 + len(graph.cv) // 6)


def test_cv_moves_down_from_a_start_that_is_too_high(monkeypatch):
    x = chain(120, 300)
    whole = correlation_graph(x, threshold="cv")
    monkeypatch.setattr(loss, "MOST_PILOTED", 2)  # one pair, which is never worth keeping
    monkeypatch.setattr(loss, "BELOW", 0.95)
    monkeypatch.setattr(loss.Validation, "t", property(lambda self: self.thresholds[self.loss.argmin()] or 0.9))
    for seed in range(2):
        assert correlation_graph(x, threshold="cv", splits=whole.splits, seed=seed).threshold == whole.threshold


def test_cv_keeps_every_pair_under_a_common_factor():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100, 800)) + 2 * rng.standard_normal((100, 1))
    graph = correlation_graph(x, threshold="cv")
    assert (graph.threshold, graph.n_edges) == (0, 800 * 799 // 2)


def test_default_splits_are_disjoint_of_the_papers_size_and_follow_the_seed():
    x = chain(100, 10)
    first, again, other = (correlation_graph(x, threshold="cv", seed=seed) for seed in (1, 1, 2))
    assert [len(rows) for rows in first.splits] == [21] * 4
    assert len(np.unique(first.splits)) == 84
    assert np.array_equal(first.splits, again.splits)
    assert not np.array_equal(first.splits, other.splits)
    assert np.diff(first.cv["threshold"]).max() < 0.00501


def test_dependent_rows_are_held_out_in_runs():
    x = scipy.signal.lfilter([1], [1, -0.9], chain(600, 150, rho=0.7), axis=0)[100:]
    graph = correlation_graph(x, threshold="cv")
    runs = [np.count_nonzero(np.diff(rows) > 1) + 1 for rows in graph.splits]
    assert 80 / np.mean(runs) == pytest.approx(4 * 500 / graph.effective_n, rel=0.35)
    assert graph.threshold > 0.2 > correlation_graph(x, threshold="cv", effective_n="iid").threshold


@pytest.mark.parametrize("score", SCORES[:2])
def test_a_variable_that_is_constant_within_a_split_adds_no_nan(score):
    x = chain(40, 12)
    x[:, 3], x[:, 4], x[:, 5] = 0.1, 0.7, 0.3
    x[7, 3], x[[7, 30], 4] = 1e3, 2
    assert_cv(correlation_graph(x, threshold="cv", score=score, splits=[[1, 7, 9], [2, 3, 4]]), x, score, every=7)


def test_cv_and_the_other_scores_need_complete_data_or_filled_missing_values():
    x = with_missing(chain(60, 20), 0.1)
    for options in ({"threshold": "cv"}, {"threshold": 1, "score": "covariance"}):
        with pytest.raises(InputError, match='missing="mean"'):
            correlation_graph(x, **options)
    filled = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    assert_cv(correlation_graph(x, threshold="cv", missing="mean"), filled)
    graph = correlation_graph(x, threshold="cv", missing="mean", score="covariance", standardize=True)
    assert_cv(graph, filled / filled.std(axis=0), "covariance", every=11)


@pytest.mark.parametrize(("score", "t"), [("covariance", 1.5), ("covariance", 40), ("adaptive", 1.7)])
@pytest.mark.parametrize("screen", ["auto", "float32"])
def test_the_other_scores_take_a_number(score, t, screen):
    x = chain(150, 1300 if score == "covariance" else 400)
    x *= np.random.default_rng(0).lognormal(size=x.shape[1])
    graph = correlation_graph(x, score=score, threshold=t, screen=screen)
    assert graph.n_edges > 10
    assert_scored(graph, x, score)


def ranked_inputs():
    rng = np.random.default_rng(0)
    ragged = with_missing(chain(80, 600), rng.uniform(0, 0.5, 600))
    ragged[:, 17], ragged[3:, 20] = 1, np.nan
    return {
        "few": chain(30, 12),
        "many": chain(100, 900),
        "independent": rng.standard_normal((50, 500)),
        "factor": chain(60, 400) + rng.standard_normal((60, 1)),
        "missing": ragged,
        "rare": 1.0 * (chain(120, 500) - chain(120, 500).mean(axis=0) > 2.5),
    }


@pytest.mark.parametrize(
    ("name", "level"),
    [
        ("few", 0.05),
        ("few", 0.6),
        *(
            pytest.param(name, level, marks=pytest.mark.slow)
            for name, level in {"many": 0.05, "independent": 0.6, "factor": 0.6, "missing": 0.05, "rare": 0.05}.items()
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_fdr_is_benjamini_and_hochberg(name, level):
    x = ranked_inputs()[name]
    graph = correlation_graph(x, threshold=f"fdr:{level}", effective_n=(n := 0.9 * len(x)))
    assert_edges(graph, oracle_rule.edges(x, "fdr", level, n, 10, effective_n=n), atol=1e-10)
    share = max(graph.n_edges, 1) / (oracle.usable(x).sum() * (oracle.usable(x).sum() - 1) / 2)
    assert graph.threshold == pytest.approx(oracle.student_threshold(graph.effective_n, level * share))


def assert_strongest(graph, x, share):
    r, p = oracle.pairwise(x, min(10, max(3, len(x) // 2)))[0], oracle.usable(x).sum()
    sizes = np.sort(abs(r[np.triu(np.isfinite(r), 1)]))[::-1]
    t = sizes[: max(1, round(share * p * (p - 1) / 2))][-1]
    assert graph.threshold == pytest.approx(t, abs=1e-11)
    assert_edges(graph, oracle.edges_of(r, abs(r), t), atol=1e-10)


@pytest.mark.parametrize("name", ranked_inputs())
@pytest.mark.parametrize("share", [1e-7, 0.01, 1])
def test_density_keeps_the_strongest_share_with_its_ties(name, share):
    x = ranked_inputs()[name]
    assert_strongest(correlation_graph(x, threshold=f"density:{share}", memory="64MB" if share < 1 else None), x, share)


def test_density_sweeps_again_if_its_floor_was_too_high(monkeypatch):
    monkeypatch.setattr(ranking, "_random_strengths", lambda *_: (np.linspace(1, 0, 2000), 2000))
    assert_strongest(correlation_graph(chain(100, 300), threshold="density:0.05"), chain(100, 300), 0.05)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(12, 60), st.integers(2, 330), st.floats(0.001, 1), st.floats(0, 0.95))
def test_fdr_at_any_level_and_size(seed, n, p, level, rho):
    x = chain(n, p, rho, seed)
    graph = correlation_graph(x, threshold=f"fdr:{level}", seed=seed, effective_n="iid")
    assert_edges(graph, oracle_rule.edges(x, "fdr", level, n, effective_n=n), atol=1e-10)


@pytest.mark.parametrize("rule", ["cv", "fdr:0.05", "density:0.5"])
@pytest.mark.parametrize("p", [100, 2000])
def test_a_rule_that_picks_too_large_a_graph_shows_the_choices(rule, p, tmp_path):
    x = chain(50, p) + 3 * np.random.default_rng(0).standard_normal((50, 1))
    with pytest.raises(InputError, match=r"(?s)larger than `max_output`.*threshold +edges +size\n.*0\.99"):
        correlation_graph(x, tmp_path / "out", threshold=rule, max_output="10kB")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("rule", ["cv", "fdr:0.05", "density:0.5"])
def test_one_variable_has_no_edges_under_any_rule(rule):
    assert correlation_graph(B[:, :1], threshold=rule).n_edges == 0


def test_counts_are_exact_from_t_up_and_sampled_below():
    x = chain(100, 2500)
    counts, sizes = correlation_graph(x, threshold=0.412).counts, abs(oracle.correlation(x)[np.triu_indices(2500, 1)])
    truth = len(sizes) - np.sort(sizes).searchsorted(counts["threshold"] - 1e-12)
    np.testing.assert_array_equal(counts["sampled"], counts["threshold"] < 0.412)
    np.testing.assert_array_equal(counts[~counts["sampled"]], truth[~counts["sampled"]])
    np.testing.assert_allclose(counts, truth, rtol=0.05)
    assert (np.diff(counts) <= 0).all()


@pytest.mark.parametrize("kind", ["independent", "serial", "missing", "few"])
def test_chance_gives_the_edges_of_unrelated_variables(kind):
    x = np.random.default_rng(0).standard_normal((300, 60 if kind == "few" else 1800))
    x = scipy.signal.lfilter([1], [1, -0.7], x, axis=0) if kind == "serial" else x
    graph = correlation_graph(
        with_missing(x, 0.3) if kind == "missing" else x, threshold=0.1 if kind == "few" else 0.17
    )
    assert graph.summary["chance_edges"] == pytest.approx(graph.n_edges, rel=0.2)
    assert "chance alone would give about" in repr(graph)


def test_chance_does_not_count_real_edges():
    graph = correlation_graph(chain(200, 500))
    assert graph.n_edges > 1000
    assert graph.summary["chance_edges"] < 3


def test_a_threshold_is_raised_without_the_data(cli, tmp_path):
    x, path, out = chain(100, 900), tmp_path / "x.npy", tmp_path / "out"
    np.save(path, x)
    first = streamcov.run(path, out, threshold=0.4)
    band = first.band.to_sparse()
    path.unlink()
    raised = first.graph.above(0.6123)
    assert_edges(raised, oracle.edges(x, 0.6123))
    assert raised.counts.sel(threshold=[0.4, 0.6123]).values.tolist() == [first.graph.n_edges, raised.n_edges]
    cli("graph", out, "-o", out, "--overwrite", "--threshold", "r2:0.49")
    assert_edges(streamcov.open_result(out).graph, oracle.edges(x, 0.7))
    assert (streamcov.open_result(out).band.to_sparse() != band).nnz == 0
    assert len(pd.read_parquet(out / "edges")) == len(oracle.edges(x, 0.7)[0])
    assert "from 0.7 up" in cli("graph", out, "-o", tmp_path / "b", "--threshold", 0.5, code=2).output
    assert "--detrend needs" in cli("graph", out, "-o", tmp_path / "b", "--threshold", 0.8, "--detrend", code=2).output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "adaptive"}, 'Give threshold="cv", or a number'),
        ({"splits": 5}, 'Give threshold="cv" too'),
        ({"threshold": "cv", "splits": [[0, 8]]}, "row numbers from 0 to 7"),
        ({"threshold": "cv", "splits": [[0]]}, "from 2 to 6"),
        ({"threshold": "density:2"}, "cannot be"),
    ],
)
def test_wrong_calls(options, message):
    with pytest.raises(InputError, match=message):
        correlation_graph(B, **options)


@pytest.mark.slow
@pytest.mark.parametrize("screen", [backend.name for backend in working_screens()])
@pytest.mark.parametrize(("n", "tails", "t"), [(300, 99, 1.5), (1100, 2, 1.2), (40, 5, 1.3), (200, 99, 6)])
def test_the_adaptive_score_is_screened(screen, n, tails, t):
    x = chain(n, 800) + np.random.default_rng(0).standard_t(tails, (n, 800)) / 3
    x[:, 5] = np.sign(x[:, 0] - np.median(x[:, 0]))  # even sizes, whose products hardly vary
    x[:, 700] = x[:, 5] + 0.05 * x[:, 1]
    graph = correlation_graph(x, score="adaptive", threshold=t, screen=screen)
    assert (graph.summary["screen"], graph.n_edges > 0) == (screen, True)
    assert_scored(graph, x, "adaptive")
