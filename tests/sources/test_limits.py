"""Metadata that claim absurd sizes are refused before anything that large is allocated."""

import json
import subprocess
import sys

import h5py
import netCDF4
import numpy as np
import pytest
import zarr

VAST = 10**12
UNDER_A_CAP = """
import json, resource, sys, streamcov
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
answers = {}
for path in sys.argv[1:]:
    try:
        answers[path] = repr(streamcov.run(path, threads=1))
    except Exception as error:
        answers[path] = f"{type(error).__name__}: {error}"
print(json.dumps(answers))
"""


def array(path, shape, chunks, name=None, dims=None, dtype="f4"):
    zarr.create_array(path, name=name, shape=shape, chunks=chunks, dtype=dtype, dimension_names=dims)


def with_coordinate(path, name):
    array(path, (100, VAST), (100, VAST // 10), "x", ("time", "cell"))
    array(path, (VAST,), (VAST // 10,), name, ("cell",))


def beside_a_small_array(path):
    array(path, (VAST,), (VAST // 10,), "other", ("other",))
    array(path, (100, 10**9), (100, 10**8), "x", ("time", "cell"))


def variants(path):
    array(path, (VAST, 100, 2), (VAST // 10, 100, 2), "call_genotype", ("variants", "samples", "ploidy"), "i1")
    array(path, (VAST,), (VAST // 10,), "variant_position", ("variants",), "i4")


def alleles(path):
    array(path, (50, 100, 2), (50, 100, 2), "call_genotype", ("variants", "samples", "ploidy"), "i1")
    array(path, (50, VAST), (50, VAST // 10), "variant_allele", ("variants", "alleles"), str)


def npy(path):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**7)})


def netcdf(path):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("time", 100)
        file.createDimension("cell", 4 * 10**9)
        file.createVariable("cell", "f8", ("cell",), chunksizes=(10**6,))
        file.createVariable("x", "f4", ("time", "cell"), chunksizes=(100, 10**6))


def h5ad(path, genes=VAST):
    with h5py.File(path, "w") as file:
        file.create_dataset("X", (100, genes), "f4", chunks=(100, 10**4))
        for name, size in (("obs", 100), ("var", VAST)):
            file.create_group(name).attrs.update({"_index": "_index", "column-order": []})
            file[name].create_dataset("_index", (size,), "i8", chunks=True)


STORES = {
    "shape.zarr": lambda path: array(path, (VAST, VAST), (VAST, VAST)),
    "overflow.zarr": lambda path: array(path, (2**62, 2**62, 8), (2**62, 2**62, 8)),
    "chunks.zarr": lambda path: array(path, (10**6, 10**6), (1, 1)),
    "one-chunk.zarr": lambda path: array(path, (10**6, 10**6), (10**6, 10**6)),
    "chunk-past-the-end.zarr": lambda path: array(path, (100, 100), (10**7, 10**7)),
    "petabytes.zarr": lambda path: array(path, (10**7, 2 * 10**7), (10**4, 10**4)),
    "index.zarr": lambda path: with_coordinate(path, "cell"),
    "latitudes.zarr": lambda path: with_coordinate(path, "lat"),
    "beside.zarr": beside_a_small_array,
    "variants.vcz": variants,
    "alleles.vcz": alleles,
    "x.npy": npy,
    "x.nc": netcdf,
    "x.h5ad": h5ad,
    "labels.h5ad": lambda path: h5ad(path, 10**4),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_absurd_metadata_are_refused_under_a_memory_cap(tmp_path):
    for name, make in STORES.items():
        make(tmp_path / name)
    output = subprocess.check_output([sys.executable, "-c", UNDER_A_CAP, *STORES], cwd=tmp_path, timeout=300)
    answers = json.loads(output)
    assert answers.keys() == STORES.keys()
    assert {name: text for name, text in answers.items() if not text.startswith("InputError")} == {}
    assert not [text for text in answers.values() if "Unable to allocate" in text]
