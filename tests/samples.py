"""Inputs and comparisons that many tests share."""

import numpy as np
import pytest
import scipy.signal
import xarray as xr

import streamcov

import oracle

B = np.array(
    [[0, 1, 2, 0, 1, 2, 1, 0], [0, 1, 2, 1, 1, 2, 0, 0], [2, 1, 0, 2, 0, 1, 1, 2], [1, 0, 0, 2, 2, 1, 0, 1]], float
).T
R_AB, S_AB = 0.7948717949, 0.484375
R_WITHOUT_ROW_3, R_GIVEN_D = 0.9074852130, 0.8710620791  # of a and b, the first two of B; d is the last
R_MONTHLY, R_HOURLY = 0.8151457514, 0.8559132118  # of the anomalies of `cyclic` 12 and 24


def cyclic(period):
    rows = np.arange(48)
    x = 10.0 * (rows % period) + rows % 7
    return np.column_stack([x, x + rows % 5])


_t, _j = np.ogrid[1:25, 1:301]
W = ((_t * _j**2 + 7 * _t**2 * _j + _t**3) % 1009).astype(float)


def chain(n, p, rho=0.8, seed=0):
    """Neighbours are correlated, a few far pairs too, and each variable has its own mean and scale."""
    rng = np.random.default_rng(seed)
    x = scipy.signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal((n, p)))
    source, target = rng.permutation(p)[: p // 50 * 2].reshape(2, -1)
    x[:, target] = 0.6 * x[:, target] - 0.8 * x[:, source]
    return x * rng.uniform(0.5, 2, p) + rng.normal(0, 5, p)


def unit_vectors(p, n, seed=0):
    """Centred rows, of which neighbours are correlated."""
    z = chain(n, p, seed=seed).T
    z = z - z.mean(axis=1, keepdims=True)
    return np.ascontiguousarray(z / np.linalg.norm(z, axis=1, keepdims=True))


def assert_edges(graph, expected, atol=1e-12):
    i, j, r = expected
    np.testing.assert_array_equal(graph.edges["i"], i)
    np.testing.assert_array_equal(graph.edges["j"], j)
    np.testing.assert_allclose(graph.edges["r"], r, rtol=0, atol=atol)
    np.testing.assert_array_equal(graph.degree.values.ravel(), np.bincount([*i, *j], minlength=graph.degree.size))


def assert_band(band, x, c=2.0, taper="band"):
    curve = oracle.sure_curve(x, c, taper, band.effective_n)
    assert band.tau == curve.argmin() + 1
    assert band.certified
    np.testing.assert_allclose(band.sure, curve[: len(band.sure)], rtol=1e-9)
    np.testing.assert_allclose(band.summary["sure"], curve.min(), rtol=1e-9)
    estimate = oracle.covariance(x) * oracle.weights(oracle.lags(x.shape[1]), band.tau, taper)
    np.testing.assert_allclose(band.to_sparse().toarray(), estimate, rtol=0, atol=1e-12 * abs(estimate).max())


def assert_result(result, x, t):
    assert (result.summary["n"], result.summary["p"]) == x.shape
    assert_band(result.band, x)
    assert_edges(result.graph, oracle.edges(x, t))


def with_missing(x, share, seed=0):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


def assert_pairwise(result, x, t, min_overlap=None):
    """The graph and the estimate are pandas' own, and tau is that of the filled data."""
    min_overlap = min_overlap or min(10, max(3, len(x) // 2))
    assert (result.summary["n"], result.summary["p"]) == x.shape
    r, s, overlap = oracle.pairwise(x, min_overlap)
    i, j, values = oracle.edges_of(r, abs(r), t)
    assert_edges(result.graph, (i, j, values), atol=1e-10)
    np.testing.assert_array_equal(result.graph.edges["n"], overlap[i, j])
    lag = oracle.lags(x.shape[1], result.variables.get("contig"))
    curve = oracle.sure_curve(oracle.filled(x), n=result.band.effective_n, lag=lag)
    assert (result.band.tau, result.band.certified) == (curve.argmin() + 1, True)
    np.testing.assert_allclose(result.band.sure, curve[: len(result.band.sure)], rtol=1e-9)
    np.testing.assert_allclose(
        result.band.to_sparse().toarray(), s * (lag < result.band.tau), rtol=0, atol=1e-10 * s.max()
    )


def correlations(data, **options):
    """The whole matrix off the diagonal, from the product."""
    return streamcov.correlation_graph(data, threshold=1e-13, **options).to_sparse().toarray()


def r_01(data, **options):
    return pytest.approx(correlations(data, **options)[0, 1], abs=1e-9)


def _smooth(n, latitude, longitude, scale, seed):
    distances = oracle.kilometres(latitude, longitude)
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, len(distances))) @ np.exp(-((distances / scale) ** 2))
    return x / x.std(axis=0) * rng.uniform(0.8, 1.2, len(distances)) + 0.2 * rng.standard_normal(x.shape), distances


def field(n, latitudes, longitudes, scale, seed=0):
    """A grid whose cells are correlated over about `scale` km; its values as a matrix; and the cells' distances."""
    lat, lon = np.meshgrid(latitudes, longitudes, indexing="ij")
    x, distances = _smooth(n, lat.ravel(), lon.ravel(), scale, seed)
    grid = xr.DataArray(x.reshape(n, *lat.shape).copy(), {"lat": latitudes, "lon": longitudes}, ("time", "lat", "lon"))
    return grid, x, distances


def stations(n, p, scale, seed=0):
    """As `field`, for points all over the globe."""
    rng = np.random.default_rng(seed)
    lat, lon = np.degrees(np.arcsin(rng.uniform(-1, 1, p))), rng.uniform(-180, 180, p)
    x, distances = _smooth(n, lat, lon, scale, seed)
    return xr.DataArray(x, {"lat": ("station", lat), "lon": ("station", lon)}, ("time", "station")), x, distances
