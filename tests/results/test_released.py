"""Results that a released version stored. `released/VERSION.zip` has that version's runs of the INPUTS."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import streamcov

import oracle
import oracle_rule
from samples import W, assert_edges, assert_pairwise, assert_result

X = W[:, :60] + W[:, 1:61] + W[:, 2:62]
LATITUDES, LONGITUDES = np.arange(60) / 7, np.arange(60) / 3
INPUTS = {
    "by-index": X[:22],
    "by-distance": xr.DataArray(X, {"lat": ("site", LATITUDES), "lon": ("site", LONGITUDES)}, ("time", "site")),
}
THRESHOLD = 0.6
pytestmark = pytest.mark.formats
RARE = 1.0 * (np.quantile(X, np.linspace(0.5, 0.95, 60), axis=0).diagonal() < X)
RAISED = xr.DataArray(np.hstack([RARE, RARE[:, ::3]]), dims=("samples", "variants"))  # by fwer, and then to 0.85
INCOMPLETE = np.where(W[:, 100:160] < 150, np.nan, X)


@pytest.fixture(params=sorted((Path(__file__).parents[1] / "released").glob("*.zip")), ids=lambda path: path.stem)
def released(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


@pytest.mark.slow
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
    assert all(values.attrs["long_name"] for values in result.variables.values())
    assert result.variables["mean_edge_length"].attrs["units"] == "km"


@pytest.fixture
def later(tmp_path):
    """Results that only the archives from 0.2.2 on have."""
    shutil.unpack_archive(Path(__file__).parents[1] / "released/0.2.2.zip", tmp_path)
    return tmp_path


def test_a_raised_graph_opens_and_updates_by_its_rule(later):
    result = streamcov.open_result(later / "raised")
    assert (result.graph.n_edges, len(result.graph.edges), result.graph.threshold) == (17, 17, 0.85)
    assert result.graph.table()["student_p_value"].max() < 0.05 / (80 * 79 / 2)
    assert "chance of any false edge" in repr(result)
    with pytest.raises(streamcov.InputError, match="does not hold its rejected pairs"):
        len(result.graph.rejected)
    graph = streamcov.update(later / "raised", RAISED).graph
    i, j, r = oracle_rule.edges(RAISED.values, "fwer", 0.05, graph.effective_n)
    assert_edges(graph, (i[abs(r) >= 0.85], j[abs(r) >= 0.85], r[abs(r) >= 0.85]))


def test_a_result_with_missing_values_opens(later):
    result = streamcov.open_result(later / "gaps")
    assert_pairwise(result, INCOMPLETE, THRESHOLD)
    assert "Missing      219 values in 59 variables" in repr(result)
    assert result.band.to_sparse(correlation=True).diagonal().tolist() == [1] * 60
