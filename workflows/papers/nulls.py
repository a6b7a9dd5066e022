"""Independent variables of many kinds, on which a rule must find no edges."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.signal
import xarray as xr
from study import ONE_THREAD

import streamcov

N, P = 600, 200
ROW = np.arange(N)[:, None]
FIFTH = np.arange(P) < P // 5
MONTHS, HOURS = (pd.date_range("1970-01-05", periods=N, freq=step) for step in ("MS", "h"))


def white(rng, rows=N):
    return rng.standard_normal((rows, P))


def red(rng, phi):
    """Stationary AR(1) series of unit variance, with one φ or with one for each."""
    x = white(rng)
    for row in range(1, N):
        x[row] = phi * x[row - 1] + np.sqrt(1 - np.square(phi)) * x[row]
    return x


def wave(rng, period):
    return np.sin(2 * np.pi * ROW / period + rng.uniform(0, 1, P))


def never_constant(counts):
    return counts + np.eye(N, P)


def scattered(rng):
    """A fifth of each variable's values."""
    return rng.random((N, P)) < 0.2


def outages(rng):
    """A third of the rows, in stretches of 5, for every variable of one half; and 100 rows in each of the others."""
    starts = rng.integers(N - 100, size=P)
    own = abs(ROW - starts - 49.5) < 50
    return np.where(np.arange(P) // 2 % 2, own, (rng.random((N // 5, 1)) < 1 / 3).repeat(5, axis=0))


MISSING = {"complete": lambda rng: np.zeros((N, P), bool), "missing at random": scattered, "outages": outages}


@dataclass(frozen=True)
class Null:
    """`found` is the share of planted pairs that a dense trial of the rule finds in the same 20 data sets."""

    make: Callable[[np.random.Generator], Any]
    found: float | None
    times: Any = None
    options: dict[str, Any] = field(default_factory=dict)

    def data(self, seed, missing="complete", planted=False):
        """Planted pairs are the variables 0 and 1, 2 and 3 and so on, with r = 0.6."""
        rng = np.random.default_rng(seed)
        x = np.array(self.make(rng), float)
        if planted:
            x[:, 1::2] = 0.6 * x[:, ::2] + 0.8 * x[:, 1::2]
        x[MISSING[missing](rng)] = np.nan
        return x if self.times is None else xr.DataArray(x, {"time": self.times}, ("time", "series"))


SAMPLES = {"options": {"ordered": "no"}}
NULLS = {
    "white": Null(white, 1),
    "AR(1), 0.8": Null(lambda rng: red(rng, 0.8), 1),
    "a fifth AR(1), 0.95": Null(lambda rng: red(rng, 0.95 * FIFTH), 1),
    "AR(1), 0.3 to 0.95": Null(lambda rng: red(rng, rng.uniform(0.3, 0.95, P)), 1),
    "AR(1), −0.8": Null(lambda rng: red(rng, -0.8), 1),
    "random walks": Null(lambda rng: white(rng).cumsum(axis=0), 0.028),
    "a fifth random walks": Null(lambda rng: np.where(FIFTH, white(rng).cumsum(axis=0), white(rng)), 0.958),
    "trends": Null(lambda rng: red(rng, 0.3) + ROW / N * rng.normal(0, 10, P), 0.283),
    "a calendar cycle": Null(lambda rng: red(rng, 0.3) + 3 * wave(rng, 12), 1, MONTHS),
    "office hours": Null(lambda rng: white(rng) + 5 * (ROW % 24 < 8), 1, HOURS),
    "an unknown cycle": Null(lambda rng: red(rng, 0.3) + 3 * wave(rng, 36.5), 0.761),
    "held for ten rows": Null(lambda rng: white(rng, N // 10).repeat(10, axis=0), 0.471),
    "interpolated": Null(lambda rng: scipy.signal.resample_poly(white(rng, N // 6 + 20), 6, 1)[60:-60], 0.705),
    "shared volatility": Null(lambda rng: white(rng) * (1 + 0.9 * np.sin(ROW / 16)), 1),
    "seasonal rain": Null(lambda rng: (red(rng, 0.5) + wave(rng, 12) - 1).clip(0) ** 2, 0.999, MONTHS),
    "rare alleles": Null(
        lambda rng: never_constant(rng.binomial(2, rng.uniform(0.008, 0.03, P), (N, P))), 0.987, **SAMPLES
    ),
    "sparse counts": Null(lambda rng: never_constant(rng.poisson(0.1 * rng.gamma(0.3, 3, (N, P)))), 1, **SAMPLES),
    "lognormal": Null(lambda rng: np.exp(1.5 * white(rng)), 0.984, **SAMPLES),
    "a fifth held for ten rows": Null(
        lambda rng: np.where(FIFTH, white(rng, N // 10).repeat(10, axis=0), white(rng)), None
    ),
    "office hours on weekdays": Null(lambda rng: white(rng) + 5 * ((ROW % 24 < 8) & (ROW % 168 < 120)), None, HOURS),
}


def random_phases(x, seed):
    """Each column's own spectrum, with no link to any other."""
    spectra = np.fft.rfft(x - x.mean(axis=0), axis=0)
    return np.fft.irfft(spectra * np.exp(2j * np.pi * np.random.default_rng(seed).random(spectra.shape)), len(x), 0)


def _sea_temperatures(folder):
    sst = xr.load_dataset(folder / "climate/sst.mnmean.nc")["sst"][:, ::4, ::4].astype(float).groupby("time.month")
    x = (sst - sst.mean()).stack(cell=("lat", "lon")).dropna("cell").values
    return x[:, x.std(axis=0) > 1e-3]


def _heights(folder):
    z = xr.load_dataset(folder / "climate/hgt_djf.nc", decode_times=False)["z"]
    return z.values[:, 0, :-1:2, ::2].reshape(len(z), -1)


def _winds(folder):
    return pd.read_csv(folder / "sensors/wind.data", sep=r"\s+").iloc[:, 3:].interpolate().bfill().to_numpy()


SPECTRA = {
    "anomalies of `sst.mnmean.nc`": _sea_temperatures,
    "`hgt_djf.nc`": _heights,
    "`los_speed.csv`": lambda folder: pd.read_csv(folder / "sensors/los_speed.csv").to_numpy(),
    "`wind.data`": _winds,
}


@cache
def _real(name):
    return SPECTRA[name](Path(os.environ["STREAMCOV_DATA"]))


def _false_edges(data, **options):
    """The pairs that reach the default's t; then the edges under fwer, and under fdr."""
    fwer, fdr = (streamcov.correlation_graph(data, threshold=rule, **options, **ONE_THREAD) for rule in ("fwer", "fdr"))
    return fwer.n_edges + fwer.summary["not_significant"], fwer.n_edges, fdr.n_edges


def _simulated(name, seed):
    null = NULLS[name]
    graph = partial(streamcov.correlation_graph, **null.options, **ONE_THREAD)
    return *_false_edges(null.data(seed), **null.options), *(
        graph(null.data(seed, kind)).n_edges for kind in [*MISSING][1:]
    )


def _from_spectra(name, seed):
    return _false_edges(random_phases(_real(name), seed))


def _found(name, seed):
    edges = streamcov.correlation_graph(NULLS[name].data(seed, planted=True), **NULLS[name].options, **ONE_THREAD).edges
    return (edges["i"] // 2 == edges["j"] // 2).sum() / (P // 2)


def _counted(study, name, job):
    counts = np.sum(study.each(partial(job, name), range(study.runs)), axis=0)
    study.check(f"false edges, {name}", counts[1:].max() <= max(2, study.runs / 10))
    columns = ("by r alone", "fwer", "fdr", *(f"fwer, {kind}" for kind in [*MISSING][1:]))
    return {"variables": name} | dict(zip(columns, counts, strict=False))


def report(study):
    study.say("# The test of each pair")
    rows = []
    for name, null in NULLS.items():
        found = np.mean(study.each(partial(_found, name), range(study.fewer_runs)))
        if null.found:
            study.check(f"planted pairs, {name}", found >= null.found - 0.05)
        rows.append(
            _counted(study, name, _simulated) | {"planted pairs found": found, "in the dense trial": null.found}
        )
    study.table(f"False edges in all of {study.runs} runs, among {P} independent variables with n = {N}", rows)
    if "STREAMCOV_DATA" in os.environ:
        rows = [_counted(study, name, _from_spectra) for name in SPECTRA]
        study.table(f"False edges in all of {study.runs} runs, among real spectra with random phases", rows)
