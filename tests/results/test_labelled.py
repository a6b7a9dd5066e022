"""Finding variables by their labels, and the labels and units on what a result gives."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr

import streamcov
from streamcov import InputError, correlation_graph
from streamcov.results.labels import Labels

from samples import chain


def grid(**coordinates):
    return Labels(xr.DataArray(np.zeros([len(values) for values in coordinates.values()], int), coordinates))


def points(**coordinates):
    labels = {name: ("site", values) for name, values in coordinates.items()}
    return Labels(xr.DataArray(np.zeros(len(next(iter(coordinates.values()))), int), labels, "site"))


PACIFIC = grid(lat=np.arange(-22.5, 63, 5), lon=np.arange(117.5, 263, 5))
EUROPE = grid(lat=np.arange(35.0, 71), lon=np.r_[0:41, 350:360])
GLOBE = grid(lat=[-60, 0, 60], lon=[-180, -90, 0, 90])
CITY = points(lat=[34.0, 34.05, 34.1, -999], lon=[-118.2, -118.3, -118.4, -999])
LEVELS = grid(level=[1000, 850, 500])
VARIANTS = points(contig=["1", "1", "2", "2"], position=[100, 200, 9000, 9100])
RADIANS = Labels(
    CITY.status[:3].assign_coords(
        {c: np.radians(CITY.status[c][:3]).assign_attrs(units="radian") for c in ("lat", "lon")}
    )
)


@pytest.mark.parametrize(
    ("labels", "wanted", "found"),
    [
        (PACIFIC, {"lat": 1, "lon": -151}, (2.5, 207.5)),
        (PACIFIC, {"lat": 66, "lon": 115}, (62.5, 117.5)),
        (EUROPE, {"lat": 50, "lon": -3}, (50, 357)),
        (EUROPE, {"lat": 50, "lon": 359.8}, (50, 0)),
        (GLOBE, {"lat": 90, "lon": 140}, (60, None)),
        (GLOBE, {"lat": 5, "lon": -136}, (0, -180)),
        (GLOBE, {"lat": 5, "lon": 134}, (0, 90)),
        (CITY, {"lat": 34.3, "lon": -118.6}, (34.1, -118.4)),
        (RADIANS, {"lat": 34.3, "lon": -118.6}, np.radians([34.1, -118.4])),
        (LEVELS, {"level": 1013}, (1000,)),
        (grid(sigma=np.float32([0.995])), {"sigma": 0.995}, (np.float32(0.995),)),
        (VARIANTS, {"contig": 2, "position": 9080}, ("2", 9100)),
        (points(x=[0, 5, 9], y=[0, 7, 3]), {"x": 5.2, "y": 6}, (5, 7)),
    ],
)
def test_a_point_among_the_variables_or_just_beside_them_takes_the_nearest(labels, wanted, found, caplog):
    row = labels.table.loc[labels.position(wanted), list(wanted)]
    assert all(expected in (None, ours) for ours, expected in zip(row, found, strict=True))
    assert not caplog.text


@pytest.mark.parametrize(
    ("labels", "wanted", "message"),
    [
        (PACIFIC, {"lat": 80, "lon": 0}, "far outside.*lat runs from -22.5 to 62.5"),
        (PACIFIC, {"lat": 0, "lon": 0}, "lon runs from 117.5 to 262.5"),
        (EUROPE, {"lat": 50, "lon": 180}, "lon runs from -10 to 40"),
        (CITY, {"lat": 34, "lon": 118}, "lon runs from -118.4 to -118.2"),
        (GLOBE, {"lat": 100, "lon": 0}, "point in degrees"),
        (LEVELS, {"level": 85000}, "level runs from 500 to 1000"),
        (LEVELS, {"level": np.nan}, "far outside"),
        (LEVELS, {"level": "top"}, "takes one number"),
        (VARIANTS, {"contig": "1", "position": 9000}, "position runs from 100 to 200"),
        (VARIANTS, {"contig": "3", "position": 9000}, "no variable"),
    ],
)
def test_a_point_far_outside_is_refused(labels, wanted, message):
    with pytest.raises(InputError, match=message):
        labels.position(wanted)


def test_a_point_in_a_hole_is_told_how_far_the_nearest_variable_is(caplog):
    angles = np.radians(np.arange(0, 360, 5))
    coast = points(lat=np.append(10 * np.sin(angles), 9), lon=np.append(10 * np.cos(angles), 0))
    assert coast.position({"lat": 0, "lon": 0}) == len(angles)
    assert "nearest variable is 1,001 km away" in caplog.text


def test_a_skipped_variable_is_refused_by_name_and_has_zeros_in_a_range():
    frame = pd.DataFrame(chain(40, 4), columns=list("abcd")).assign(b=1.0, d=np.nan)
    result = streamcov.run(frame, threshold=0.1)
    for call in (result.graph.neighbors, result.band.covariances, lambda name: result.band.block(["a", name])):
        for name, why in (("b", "constant"), ("d", "wholly missing")):
            with pytest.raises(InputError, match=f"'{name}'.* was skipped, because it is {why}"):
                call(name)
    for rows in (slice(0, 4), range(4)):
        np.testing.assert_allclose(result.band.block(rows).values.diagonal(), frame.var(ddof=0).fillna(0))


def test_the_table_has_both_ends_labels_and_students_p_values(tmp_path):
    x = chain(60, 8, rho=0.9)
    x[:15, 3] = np.nan
    labels = {"site": list("abcdefgh"), "lat": ("site", np.arange(8.0)), "lon": ("site", np.arange(8.0) * 2)}
    graph = correlation_graph(xr.DataArray(x, labels, ("time", "site")), threshold="fdr:0.01", effective_n="iid")
    table = graph.table()
    pd.testing.assert_frame_equal(table[graph.edges.columns], graph.edges)
    assert set(table["n"]) == {45, 60}
    for end in "ij":
        assert table[f"site_{end}"].tolist() == [labels["site"][k] for k in table[end]]
        np.testing.assert_array_equal(table[f"lon_{end}"], 2 * table[end])
    shared = (pd.DataFrame(x[:, pair]).dropna() for pair in table[["i", "j"]].to_numpy())
    expected = [scipy.stats.pearsonr(pair[0], pair[1]).pvalue for pair in shared]
    np.testing.assert_allclose(table["student_p_value"], expected, rtol=1e-8)
    graph.export(tmp_path / "edges.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "edges.parquet"), table.drop(columns="student_p_value"))
    assert graph.above(1).table().columns.tolist() == table.columns.tolist()


def test_p_values_rest_on_the_effective_n_and_only_tested_edges_have_them():
    table = correlation_graph(x := chain(200, 6, rho=0.9), effective_n=50).table()
    t = abs(table["r"]) * np.sqrt(48 / (1 - table["r"] ** 2))
    np.testing.assert_allclose(table["student_p_value"], 2 * scipy.stats.t.sf(t, 48))
    assert len(table) >= 5
    assert correlation_graph(x, threshold=0.5).table().columns.tolist() == ["i", "j", "r", "n"]


def measured(units):
    labels = {"lat": [0.0, 10], "lon": [0.0, 10, 20]}
    return xr.DataArray(chain(30, 6).reshape(30, 2, 3), labels, ("time", "lat", "lon"), attrs={"units": units})


@pytest.mark.parametrize(
    ("data", "options", "own", "squared"),
    [
        (measured("K"), {}, "K", "K^2"),
        pytest.param(measured("m s-1"), {"detrend": True}, "m s-1", "(m s-1)^2", marks=pytest.mark.slow),
        pytest.param(measured("K"), {"standardize": True}, "1", "1", marks=pytest.mark.slow),
        pytest.param(measured("K"), {"method": "spearman"}, "1", "1", marks=pytest.mark.slow),
        pytest.param(measured("K").drop_attrs(), {}, None, None, marks=pytest.mark.slow),
        pytest.param(
            xr.Dataset({"t": measured("K"), "u": measured("m")}),
            {"var": ["t", "u"]},
            None,
            None,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_values_by_variable_have_long_names_and_units(tmp_path, data, options, own, squared):
    result = streamcov.run(data, threshold=0.3, **options)
    band, graph = result.band, result.graph.above(0.4)
    result.export(tmp_path / "maps.nc")
    for variables in (graph.variables, xr.load_dataset(tmp_path / "maps.nc")[list(graph.variables)]):
        assert all(values.attrs["long_name"] for values in variables.values())
        units = [variables[name].attrs.get("units") for name in ("mean", "variance", "mean_edge_length", "degree")]
        assert units == [own, squared, "km", None]
    derived = [band.covariances(0), band.block([0, 1]), band.covariances(0, True), band.eigs(1)[1], graph.components()]
    assert all(values.attrs["long_name"] for values in derived)
    assert [values.attrs.get("units") for values in derived] == [squared, squared, "1", "1", None]
    assert not band.solve(band.variables["mean"], ridge=100).attrs
