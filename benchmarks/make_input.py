"""Writes the inputs that make_data.py does not.

python make_input.py KIND STORE N P       # simulates data of that kind
python make_input.py FORMAT FILE STORE    # converts a store
"""

import sys

import numpy as np
import pandas as pd
import scipy.ndimage
import scipy.signal
import xarray as xr
import zarr

rng = np.random.default_rng(1)


def chain(n, p, rho=0.8):
    noise = rng.standard_normal((n, p), "f4")
    return scipy.signal.lfilter(np.float32([np.sqrt(1 - rho**2)]), np.float32([1, -rho]), noise, axis=1)


def heavy(n, p):
    """Student's t with 3 degrees of freedom, and a wild value in one variable of 50."""
    x = chain(n, p) / np.sqrt(rng.chisquare(3, (n, p)).astype("f4") / 3)
    x[rng.integers(n, size=p // 50), rng.integers(p, size=p // 50)] = 100
    return x


def counts(n, p):
    """About 85% zeros."""
    return rng.poisson(rng.lognormal(-2.2, 0.8, p) * np.exp(0.7 * chain(n, p, 0.9)))


def smooth(n, p):
    side = round(p**0.5)
    return scipy.ndimage.gaussian_filter(chain(n, p, 0).reshape(n, side, side), (0, 8, 8), mode="wrap").reshape(n, p)


def missing(n, p, share):
    return np.where(rng.random((n, p), "f4") < float(share), np.nan, chain(n, p))


def rare(path, n, p):
    """Allele frequencies from 0.1% to 5%, most of them low."""
    from bed_reader import to_bed

    cuts = scipy.special.ndtri(np.exp(rng.uniform(np.log(0.001), np.log(0.05), p)))
    calls = sum((chain(n, p, 0.95) < cuts).astype("i1") for _ in range(2))
    to_bed(path, calls, {"chromosome": np.ones(p, int), "bp_position": 100 * np.arange(1, p + 1)})


def series(path, n, p):
    """Daily, at uneven wavelengths, with a table of covariates beside it."""
    days = pd.date_range("2020", periods=n, name="time")
    labels = {"time": days, "wavelength": ("variable", np.cumsum(rng.uniform(0.5, 1.5, p)))}
    data = xr.Dataset({"x": (("time", "variable"), chain(n, p))}, labels)
    data.to_zarr(path, encoding={"x": {"chunks": (500, 4096)}}, consolidated=False)
    pd.DataFrame(rng.standard_normal((n, 10)), days).add_prefix("c").to_csv(f"{path}.csv")


def seasons(path, n, p):
    """An autocorrelated monthly field, whose seasonal cycle grows from the equator toward opposite poles."""
    side, x = round(p**0.5), smooth(n + 50, p)
    x = scipy.signal.lfilter(np.float32([0.6 / x.std()]), np.float32([1, -0.8]), x, axis=0)[50:].reshape(n, side, side)
    lat, lon = np.linspace(-70, 70, side), np.linspace(0, 360, side, endpoint=False)
    turn = 2 * np.pi * np.arange(n)[:, None, None] / 12 + 0.5 * np.sin(np.radians(lon))
    x += (2 * np.sin(np.radians(lat))[:, None] * np.sin(turn)).astype("f4")
    labels = {"time": pd.date_range("1940", periods=n, freq="MS"), "lat": lat, "lon": lon}
    data = xr.Dataset({"x": (("time", "lat", "lon"), x)}, labels)
    data.to_zarr(path, encoding={"x": {"chunks": (500, 4096 // side, side)}}, consolidated=False)


def annotated(x, kind=np.asarray):
    import anndata

    return anndata.AnnData(kind(x))


def write_csv(x, path):
    import pyarrow.csv

    pyarrow.csv.write_csv(pyarrow.table(pd.DataFrame(x).add_prefix("v")), path)


def store(x, path, chunks=(500, 4096), **more):
    zarr.create_array(path, name="x", data=x, chunks=chunks, dimension_names=("obs", "variable"), **more)


DATA = {"heavy": heavy, "counts": counts, "smooth": smooth, "missing": missing}
DATA["factor"] = lambda n, p: chain(n, p) + 0.5 * rng.standard_normal((n, 1))
FORMATS = {
    "rows.zarr": lambda x, path: store(x, path, (1, x.shape[1])),
    "columns.zarr": lambda x, path: store(x, path, (len(x), 16)),
    "small.zarr": lambda x, path: store(x, path, (50, 100)),
    "gzip.zarr": lambda x, path: store(x, path, compressors=zarr.codecs.GzipCodec(level=1)),
    "x.npy": lambda x, path: np.save(path, x),
    "x.nc": lambda x, path: xr.DataArray(x, name="x").to_netcdf(path, encoding={"x": {"zlib": True, "complevel": 1}}),
    "dense.h5ad": lambda x, path: annotated(x).write_h5ad(path),
    "csr.h5ad": lambda x, path: annotated(x, scipy.sparse.csr_matrix).write_h5ad(path),
    "x.parquet": lambda x, path: pd.DataFrame(x).add_prefix("v").to_parquet(path),
    "x.csv": write_csv,
}

if __name__ == "__main__":
    kind, path, *rest = sys.argv[1:]
    if kind in FORMATS:
        FORMATS[kind](zarr.open_array(rest[0], path="x")[:], path)
    elif kind in DATA:
        store(DATA[kind](int(rest[0]), int(rest[1]), *rest[2:]).astype("f4"), path)
    else:
        {"rare": rare, "series": series, "seasons": seasons}[kind](path, *map(int, rest))
