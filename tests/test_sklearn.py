"""The scikit-learn estimator, against dense NumPy and SciPy."""

import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from sklearn.covariance import EmpiricalCovariance, LedoitWolf
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import streamcov
from streamcov.sklearn import BandedCovariance

pytestmark = pytest.mark.formats  # to check the declared lowest version of scikit-learn


def moving_average(n, p, width=3, seed=0):
    """Variables that are `width` or more apart are independent."""
    noise = np.random.default_rng(seed).normal(size=(n, p + width))
    return sum(noise[:, lag : lag + p] for lag in range(width))


X, HELD_OUT = np.split(moving_average(100, 30) * np.linspace(0.5, 4, 30) + np.arange(30), [80])


@pytest.mark.slow
@parametrize_with_checks([BandedCovariance()])
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("options", [{}, {"taper": "band"}, {"taper": "linear", "tau": 6}, {"tau": 1}, {"tau": 99}])
def test_everything_is_that_of_the_dense_gaussian(options):
    model = BandedCovariance(**options).fit(X)
    band = streamcov.banded_covariance(X, **{"taper": "gaspari-cohn"} | options)
    sigma = (1 - model.shrinkage_) * band.to_sparse().toarray() + model.shrinkage_ * np.diag(X.var(axis=0))
    centred = HELD_OUT - X.mean(axis=0)
    assert model.tau_ == band.tau
    np.testing.assert_allclose(model.covariance_, sigma, atol=1e-12)
    np.testing.assert_allclose(model.precision_, np.linalg.inv(sigma), atol=1e-9)
    np.testing.assert_allclose(model.mahalanobis(HELD_OUT), np.diag(centred @ np.linalg.solve(sigma, centred.T)))
    assert model.score(HELD_OUT) == pytest.approx(multivariate_normal(X.mean(axis=0), sigma).logpdf(HELD_OUT).mean())


def test_a_band_over_every_pair_is_the_empirical_covariance():
    ours, theirs = BandedCovariance(taper="band", tau=30, shrinkage=0).fit(X), EmpiricalCovariance().fit(X)
    assert ours.error_norm(theirs.covariance_) < 1e-20
    assert ours.score(HELD_OUT) == pytest.approx(theirs.score(HELD_OUT))
    np.testing.assert_allclose(ours.mahalanobis(HELD_OUT), theirs.mahalanobis(HELD_OUT))


@pytest.mark.parametrize("options", [{}, {"taper": "band", "tau": 8}, {"taper": "band", "tau": 30}])
def test_four_rows_give_a_positive_definite_matrix(options):
    model = BandedCovariance(**options).fit(X[:4])
    assert np.linalg.eigvalsh(model.covariance_ / np.outer(*[X[:4].std(axis=0)] * 2))[0] > 0.1


def test_only_a_nearly_singular_estimate_is_shrunk():
    assert BandedCovariance().fit(X).shrinkage_ == 0
    x = np.random.default_rng(0).multivariate_normal(
        np.zeros(200), streamcov.true_covariance("li-zou-2", 200, 0.95), 250
    )
    scores = [
        model.fit(x[:50]).score(x[50:]) for model in (BandedCovariance(shrinkage=0), LedoitWolf(), BandedCovariance())
    ]
    assert scores == sorted(scores)


def test_a_given_shrinkage_is_applied_or_refused():
    plain = np.cov(X[:4].T, bias=True) * (abs(np.subtract.outer(*[np.arange(30)] * 2)) < 8)
    model = BandedCovariance(taper="band", tau=8, shrinkage=0.9).fit(X[:4])
    np.testing.assert_allclose(model.covariance_, 0.1 * plain + 0.9 * np.diag(plain.diagonal()), atol=1e-12)
    with pytest.raises(streamcov.InputError, match="indefinite"):
        model.set_params(shrinkage=0).fit(X[:4])


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({"shrinkage": 2}, X, "shrinkage cannot be 2"),
        ({"taper": "round"}, X, "`taper` cannot be 'round'"),
        ({}, X[:3], "minimum of 4"),
        ({}, np.where(X > 30, np.nan, X), "NaN"),
        ({}, np.ones((9, 3)), "constant"),
    ],
)
def test_what_is_refused(options, x, message):
    with pytest.raises(ValueError, match=message):
        BandedCovariance(**options).fit(x)


def test_a_constant_feature_is_left_out():
    x, others = np.where(np.arange(30) == 7, 0.1, X), np.arange(30) != 7
    model = BandedCovariance().fit(x)
    gaussian = multivariate_normal(x.mean(axis=0)[others], model.covariance_[np.ix_(others, others)])
    assert not model.covariance_[7].any()
    assert model.score(HELD_OUT) == pytest.approx(gaussian.logpdf(HELD_OUT[:, others]).mean())
    np.testing.assert_allclose(model.precision_, np.linalg.pinv(model.covariance_), atol=1e-9)


def test_every_column_of_a_table_is_a_feature():
    table = pd.DataFrame({"year": np.arange(1940, 2020), "a": X[:, 0], "b": np.where(X[:, 1] > 2, -999, X[:, 1])})
    model = BandedCovariance().fit(table)
    assert list(model.feature_names_in_) == ["year", "a", "b"]
    np.testing.assert_allclose(model.covariance_.diagonal(), table.var(ddof=0))
    with pytest.raises(ValueError, match="same order"):
        model.score(table[["a", "year", "b"]])


@pytest.mark.slow
def test_a_fitted_model_holds_no_folder_and_works_in_another_process(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = BandedCovariance().fit(X)
    assert not list(tmp_path.iterdir())
    script = "import pickle, sys; model, x = pickle.load(sys.stdin.buffer); print(model.score(x))"
    shown = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((model, HELD_OUT)))
    assert float(shown) == pytest.approx(model.score(HELD_OUT))


@pytest.mark.slow
def test_a_search_over_a_pipeline_finds_the_true_bandwidth():
    noise = np.random.default_rng(0).normal(size=(200, 41))
    x = noise[:, 1:] + 0.5 * noise[:, :-1]
    x[3, 5] = np.nan
    pipeline = make_pipeline(SimpleImputer(), BandedCovariance(taper="band"))
    search = GridSearchCV(pipeline, {"bandedcovariance__tau": [1, 2, 12]}, cv=2, error_score="raise").fit(x)
    assert search.best_estimator_[-1].tau_ == 2


def test_it_improves_discriminant_analysis_of_few_rows():
    classes = np.arange(1060) % 2
    x = moving_average(1060, 100) + np.outer(classes, np.arange(100) % 3 == 0)
    banded, plain = (
        LinearDiscriminantAnalysis(solver="lsqr", covariance_estimator=estimator).fit(x[:60], classes[:60])
        for estimator in (BandedCovariance(), None)
    )
    assert banded.score(x[60:], classes[60:]) > max(0.95, plain.score(x[60:], classes[60:]))


@pytest.mark.slow
def test_a_hundred_thousand_features_need_no_dense_matrix():
    noise = np.random.default_rng(0).normal(size=(210, 100_001))
    x = noise[:, 1:] + 0.5 * noise[:, :-1]
    model = BandedCovariance().fit(x[:200])
    entropy = np.log(2 * np.pi * np.e) / 2  # of each variable given those before it
    assert model.score(x[200:]) / 100_000 == pytest.approx(-entropy, abs=0.05)
    assert len(pickle.dumps(model)) < 50e6
    assert "BandedCovariance" in model._repr_html_()
    with pytest.raises(streamcov.InputError, match="mahalanobis"):
        model.get_precision()


def test_without_scikit_learn_the_import_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.covariance", None)
    monkeypatch.delitem(sys.modules, "streamcov.sklearn")
    with pytest.raises(ImportError, match="sklearn extra"):
        __import__("streamcov.sklearn")
