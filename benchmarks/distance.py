"""The band in kilometres against tuned NumPy, and the operator against SciPy."""

import timeit
from functools import partial
from pathlib import Path

import numpy as np
from harness import Bench, Timing, main, middle, row, script

import streamcov


def globe_store(bench: Bench) -> Path:
    return bench.made("globe.zarr", lambda path: script("make_globe.py", path))


def globe(bench: Bench) -> None:
    store = globe_store(bench)
    numpy = script("baseline.py", "curve", store)
    for options, runs in ((("--taper", "band"), 5), (("--taper", "band", "--no-estimate"), 1), ((), 1)):
        ours = middle([bench.streamcov("band", store, "--memory", "1GB", *options) for _ in range(runs)])
        assert ours.json["band"]["certified"]
        job = f"`{' '.join(('band --memory 1GB', *options))}`, 200 × 259,920, τ = {ours.json['band']['tau']} km"
        row(job, ours, "NumPy", numpy)


def operator(bench: Bench) -> None:
    """In seconds for 100 products."""
    for name, store, options in (
        ("200,000 variables, τ = 5", bench.store(100, 200_000), {"tau": 5}),
        ("200,000 variables, τ = 100", bench.store(100, 200_000), {"tau": 100}),
        ("87,120 cells, τ = 500 km", globe_store(bench), {"tau": 500, "select": "lat=-30:30", "taper": "band"}),
    ):
        band = streamcov.banded_covariance(store, **options)
        matrices = band.operator(), band.to_sparse()
        x = np.random.default_rng(0).standard_normal(matrices[0].shape[0])
        np.testing.assert_allclose(matrices[0] @ x, matrices[1] @ x, atol=1e-9)
        ours, scipy = (Timing(10 * min(timeit.repeat(partial(m.dot, x), number=10)), 0, "") for m in matrices)
        row(f"100 products of `operator()`, {name}", ours, "SciPy CSR", scipy)


if __name__ == "__main__":
    main([globe, operator])
