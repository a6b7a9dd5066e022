"""What preparation will do, worked out from the observations' labels before any value is read."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.prepared.covariates import read_covariates
from streamcov.sources.binning import bin_starts, is_local
from streamcov.sources.limits import FEWEST_OBSERVATIONS, OBSERVATION_BYTES, check_memory, check_size
from streamcov.sources.order import clock, time_order
from streamcov.sources.source import Request, Source
from streamcov.summary import Preparation

Floats = NDArray[np.float64]
REGRESSOR_BYTES = 40  # for each value of the design, while it is made orthonormal
SPARE_BYTES = 100_000_000  # the kernels and the report have not yet taken their share of the process


@dataclass(frozen=True, slots=True)
class Regression:
    """One least-squares model for all that is regressed out, so the order of the options does not matter.

    The cycle or the covariate of text with the most steps is `groups`. The other regressors are `basis`, as
    `regress_out` takes it.
    """

    groups: NDArray[np.intp]
    basis: Floats

    @classmethod
    def of(cls, cycles: list[NDArray[np.intp]], columns: list[Floats], n: int) -> "Regression":
        groups, *others = sorted(cycles, key=np.max, reverse=True) or [np.zeros(n, np.intp)]
        design = np.column_stack([np.zeros((n, 0)), *columns, *(np.eye(c.max() + 1)[c] for c in others)])
        design -= design[:1]
        design /= np.maximum(abs(design).max(axis=0), 1e-300)
        design /= np.maximum(np.linalg.norm(design, axis=0), 1e-300)
        design -= pd.DataFrame(design).groupby(groups).transform("mean").to_numpy().reshape(design.shape)
        vectors, sizes, _ = np.linalg.svd(design, full_matrices=False)
        return cls(groups, vectors.T[sizes > 1e-9].copy())

    @property
    def regressors(self) -> int:
        """Beyond the mean, which every covariance removes."""
        return int(self.groups.max()) + len(self.basis)


@dataclass(frozen=True, slots=True, kw_only=True)
class Recipe:
    n: int  # observations once prepared
    shape: tuple[int, ...]  # of those, over their dimensions
    bins: NDArray[np.intp] | None  # of each input observation, under --resample
    order: NDArray[np.intp] | None  # the input observation in each prepared row, if times put them in another order
    times: pd.Index | None  # of the prepared rows: dates or numbers
    local: pd.Index | None  # the same by the local clock, which cycles follow
    elapsed: Callable[[], Floats]  # the same in any unit; without times, the rows' numbers
    regression: Regression | None
    ranks: bool
    staged_dtype: np.dtype[Any]
    min_overlap: int
    record: Preparation
    notes: tuple[str, ...]

    @property
    def regressors(self) -> int:
        return self.regression.regressors if self.regression else 0

    @property
    def changes_values(self) -> bool:
        return bool(self.ranks or self.regression or self.record.resample)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """Of the prepared values; None if they are the staged ones."""
        if self.ranks and not self.regression:
            return np.dtype("f4" if self.n < 2**23 else "f8")
        if self.regression or self.bins is not None:
            return np.dtype("f8")
        return None if self.order is None else self.staged_dtype


def cycle_steps(times: pd.Index, name: str) -> NDArray[np.intp]:
    try:
        steps = getattr(xr.DataArray(times).dt, "dayofweek" if name == "weekday" else name).values
    except (ValueError, AttributeError) as error:
        raise InputError(f"--anomalies {name} has no meaning on this calendar: {error}. Leave it out.") from error
    return np.unique(steps, return_inverse=True)[1]


def _elapsed(source: Source, times: pd.Index | None) -> Floats:
    if times is not None:
        return np.asarray(times if times.dtype.kind in "iuf" else (times - times[0]).total_seconds(), float)
    dim = source.observation_dims[-1]
    steps = source.coordinates(source.observation_dims).get(dim)
    if steps is None or steps.dtype.kind not in "iuf" or not np.isfinite(steps.values).all():
        steps = xr.Variable(dim, source.selection.get(dim, np.arange(source.sizes[dim])))
    return source.flat(steps, source.observation_dims).astype(float)


def _binned(source: Source, interval: str, memory: int) -> tuple[NDArray[np.intp], pd.Index, pd.Index]:
    """Each observation's bin; and the bins' starts, which come again by the local clock."""
    if len(source.observation_dims) > 1:
        raise InputError("--resample would average over the pooled dimensions too. Give one --dim.")
    readings = source.times("--resample", is_local(interval))
    starts = bin_starts(readings, interval, memory)
    check_size(len(starts), source.p, f"after --resample {interval}")
    bins = np.asarray(starts.searchsorted(readings, "right")) - 1
    if is_local(interval) or (local := source.on_local_clock(readings)) is readings:
        return bins, starts, starts
    offsets = pd.Series(local - readings).groupby(bins).first().reindex(range(len(starts))).ffill()
    return bins, starts, starts + pd.TimedeltaIndex(offsets)


def make_recipe(source: Source, request: Request) -> Recipe:
    options, shape, bins = request.options, source.shape(source.observation_dims), None
    check_memory(source.n * OBSERVATION_BYTES, request.memory, f"{source.n:,} observations")
    times = local = None
    if options.resample and not source.resampled:
        bins, times, local = _binned(source, options.resample, request.memory)
        shape = (len(times),)
    n, order = math.prod(shape), time_order(source) if bins is None else None
    rows = slice(None) if order is None else order
    covariates = read_covariates(source, None if times is None else (times, local), request)
    columns, groups = [column[rows] for column in covariates.numbers], [steps[rows] for steps in covariates.groups]
    if times is None:
        needs_dates = options.anomalies or (options.detrend and (source.time is not None or source.has_dates))
        times = source.times("--anomalies" if options.anomalies else "--detrend") if needs_dates else clock(source)
        times, local = (None, None) if times is None else (times[rows], source.on_local_clock(times)[rows])
    elapsed = partial(_elapsed, source, times)
    if options.detrend:
        columns.append(elapsed())
    groups += [cycle_steps(local, name) for name in options.anomalies]
    if width := len(columns) + sum(sorted(int(steps.max()) + 1 for steps in groups)[:-1]):
        check_memory(
            n * width * REGRESSOR_BYTES - SPARE_BYTES, request.memory, f"{width:,} regressors of {n:,} observations"
        )
    regression = Regression.of(groups, columns, n) if groups or columns else None
    regressors = regression.regressors if regression else 0
    if n - regressors < FEWEST_OBSERVATIONS:
        raise InputError(
            f"Regressing out {regressors + 1:,} means and slopes leaves too little of {n:,} observations. "
            "Give a shorter cycle to --anomalies, or fewer covariates."
        )
    min_overlap = options.min_overlap or min(10, max(3, n // 2))
    if min_overlap > n:
        raise InputError(f"--min-overlap {min_overlap} is more than the {n:,} observations. Lower it.")
    record = Preparation(
        **{name: getattr(options, name) for name in ("resample", "detrend", "standardize", "method", "missing")},
        anomalies=list(options.anomalies),
        covariates=covariates.names,
        regressors=regressors,
        min_overlap=min_overlap,
    )
    return Recipe(
        n=n,
        shape=shape,
        bins=bins,
        order=order,
        times=times,
        local=local,
        notes=covariates.notes,
        elapsed=elapsed,
        regression=regression,
        ranks=options.method == "spearman",
        staged_dtype=source.dtype,
        min_overlap=min_overlap,
        record=record,
    )
