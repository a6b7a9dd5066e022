"""Writes a global 0.5° field of 200 independent time steps, whose correlation falls to 1/e at about 200 km.

The array `x` is flat, so the dense baseline reads the same store; `lat` and `lon` give each cell's place.
"""

import sys

import numpy as np
import scipy.sparse
import scipy.spatial
import xarray as xr

N, LENGTH_KM, RADIUS_KM = 200, 200, 6371.0088


def unit_vectors(lat, lon):
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)


lat, lon = (axis.ravel() for axis in np.meshgrid(np.arange(-90, 90.1, 0.5), np.arange(0, 360, 0.5), indexing="ij"))
k = np.arange(80_000)  # sources of noise, evenly spread along a spiral
sources = unit_vectors(np.arcsin(1 - (2 * k + 1) / len(k)), k * np.pi * (3 - np.sqrt(5)))
cells = scipy.spatial.KDTree(RADIUS_KM * unit_vectors(np.radians(lat), np.radians(lon)))
near = cells.sparse_distance_matrix(scipy.spatial.KDTree(RADIUS_KM * sources), 2 * LENGTH_KM, output_type="ndarray")
kernel = scipy.sparse.csr_array((np.exp(-2 * (near["v"] / LENGTH_KM) ** 2), (near["i"], near["j"])))
x = (kernel @ np.random.default_rng(0).standard_normal((len(k), N))).T.astype("f4")
field = xr.Dataset({"x": (("obs", "cell"), x)}, {"lat": ("cell", lat), "lon": ("cell", lon)})
field.to_zarr(sys.argv[1], encoding={"x": {"chunks": (N, 8192)}}, consolidated=False)
