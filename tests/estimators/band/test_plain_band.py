"""Whole runs on the plain back end, which processors without AVX2 get."""

import numpy as np
import pytest

import streamcov
from streamcov.backends.products.plain import PlainProducts
from streamcov.backends.products.x86 import X86Products
from streamcov.estimators.band import plan

import oracle
from samples import assert_band, chain, stations


@pytest.fixture(autouse=True)
def plain(monkeypatch):
    monkeypatch.setattr(plan, "product_backend", PlainProducts)


@pytest.mark.parametrize(
    ("route", "n", "p"),
    [("tiles", 41, 701), ("certificate", 41, 701), ("certificate", 1100, 130), ("tiles", 4100, 130)],
)
def test_by_index(force, route, n, p):
    force(route)
    x = chain(n, p)
    assert_band(streamcov.banded_covariance(x, memory="64MB"), x)


def test_by_distance(force):
    force("certificate")
    data, x, distances = stations(40, 500, 700)
    band = streamcov.banded_covariance(data, taper="band", memory="64MB")
    assert band.certified
    assert [band.summary["sure"]] == pytest.approx(oracle.sure_by_distance(x, distances, [band.tau], band.effective_n))
    np.testing.assert_allclose(band.to_sparse().toarray(), oracle.covariance(x) * (distances < band.tau), atol=1e-10)


@pytest.mark.parametrize("backends", [(X86Products, PlainProducts), (PlainProducts, X86Products)])
def test_an_update_carries_over_the_other_back_ends_certificate(tmp_path, monkeypatch, force, backends):
    force("certificate")
    x, path = chain(90, 300), tmp_path / "x.npy"
    monkeypatch.setattr(plan, "product_backend", backends[0])
    np.save(path, x[:60])
    streamcov.banded_covariance(path, tmp_path / "out")
    np.save(path, x)
    fresh = streamcov.banded_covariance(path)
    monkeypatch.setattr(plan, "product_backend", backends[1])
    updated = streamcov.update(tmp_path / "out")
    assert updated.summary["update"]["shortcut"]
    assert_band(updated.band, x)
    np.testing.assert_allclose(*(band.curves.attrs["masses"]["values"] for band in (updated.band, fresh)), rtol=1e-10)
