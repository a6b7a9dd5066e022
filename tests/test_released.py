"""Results that a released version stored. `released/VERSION.zip` has that version's runs of the INPUTS."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import streamcov

import oracle
from samples import W, assert_edges, assert_result

X = W[:, :60] + W[:, 1:61] + W[:, 2:62]
LATITUDES, LONGITUDES = np.arange(60) / 7, np.arange(60) / 3
INPUTS = {
    "by-index": X[:22],
    "by-distance": xr.DataArray(X, {"lat": ("site", LATITUDES), "lon": ("site", LONGITUDES)}, ("time", "site")),
}
THRESHOLD = 0.6


@pytest.fixture(params=sorted((Path(__file__).parent / "released").glob("*.zip")), ids=lambda path: path.stem)
def released(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_a_band_by_index_opens_and_updates(released):
    assert_result(streamcov.open_result(released / "by-index"), INPUTS["by-index"], THRESHOLD)
    assert_result(streamcov.update(released / "by-index", X), X, THRESHOLD)


def test_a_band_by_distance_opens(released):
    result = streamcov.open_result(released / "by-distance")
    near = oracle.kilometres(LATITUDES, LONGITUDES) < result.band.tau
    assert 60 < near.sum() < near.size
    np.testing.assert_allclose(result.band.to_sparse().toarray(), oracle.covariance(X) * near)
    assert_edges(result.graph, oracle.edges(X, THRESHOLD))
    np.testing.assert_array_equal(result.variables["lat"], LATITUDES)
