"""Made results.zip, with version 0.2.2 installed: python make_results.py ARCHIVE.zip

The archive has the inputs and that version's results of them. A result records the absolute path of its input, so the
folder's name is replaced by {FOLDER} in each summary.json. Nothing else is changed.
"""

import contextlib
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.signal
import xarray as xr
from bed_reader import to_bed

import streamcov

rng = np.random.default_rng(0)


def chain(n, p, rho=0.8):
    return scipy.signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal((n, p)))


def wide():
    """So many variables that far lags are bounded and not computed. RandomState's numbers never change."""
    bits = np.random.RandomState(0).randint(2, size=(81, 8001))
    return 1.0 * (bits[:, 1:] + bits[:, :-1])


def write_inputs():
    np.save("x.npy", chain(60, 30))
    pd.DataFrame(chain(60, 12)).add_prefix("sensor ").to_csv("table.csv", index=False)

    calls = 1.0 * (chain(60, 30) > 0.3) + (chain(60, 30) > 0.3)
    positions = np.tile(np.cumsum(rng.integers(100, 900, 15)), 2)
    to_bed("calls.bed", calls, {"chromosome": np.repeat([1, 2], 15), "bp_position": positions})

    grid = chain(60, 24).reshape(60, 4, 6) + np.sin(np.arange(60) * np.pi / 6)[:, None, None]
    grid[:, 0, 0] = np.nan  # land
    places = {"lat": np.arange(0.0, 40, 10), "lon": np.arange(0.0, 60, 10)}
    times = pd.date_range("2000", periods=60, freq="MS")
    xr.DataArray(grid, {"time": times} | places, ("time", "lat", "lon"), name="x").to_netcdf("grid.nc")


def write_results():
    plain = {"no_report": True, "quiet": True}
    streamcov.run("x.npy", "cv", threshold="cv", taper="linear", **plain)
    streamcov.correlation_graph("x.npy", "adaptive", threshold=2, score="adaptive", **plain)
    streamcov.banded_covariance("x.npy", "no-estimate", no_estimate=True, **plain)
    streamcov.banded_covariance(wide()[:80], "certificate", no_estimate=True, **plain)
    streamcov.correlation_graph("table.csv", "fdr", threshold="fdr:0.05", **plain)
    streamcov.run("calls.bed", "genotypes", distance="bp", threshold="r2:0.2", **plain)
    streamcov.banded_covariance("calls.bed", "contigs", distance="index", **plain)
    streamcov.run(
        "grid.nc", "grid", anomalies="month", taper="gaspari-cohn", threshold="density:0.1", min_distance=1000, **plain
    )
    streamcov.run(np.load("x.npy")[:50], "updated", threshold=0.6, **plain)
    streamcov.update("updated", np.load("x.npy")[:59], **plain)


assert streamcov.__version__ == "0.2.2"
archive = Path(sys.argv[1]).absolute()
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    write_inputs()
    write_results()
    for summary in Path().glob("*/summary.json"):
        summary.write_text(summary.read_text().replace(folder, "{FOLDER}"))
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        for file in sorted(filter(Path.is_file, Path().rglob("*"))):
            zipped.write(file)
