"""Whether the observations are a series, and in which order they come."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from streamcov.sources.choose import is_time
from streamcov.sources.source import SAMPLE, Source

SERIAL_TIME = 3  # rows with names are a series all the same above this autocorrelation time


def clock(source: Source) -> pd.Index | None:
    """Each observation's time, as a date or a number. A row without one has that of the row before."""
    dims, time = source.observation_dims, source.time
    if time is None:  # numbers that repeat may be hours of the day, which give no order
        numbers = (c for name, c in source.coordinates(dims[-1:]).items() if c.dtype.kind in "iuf" and is_time(name, c))
        time = next((c for c in numbers if pd.Index(c.values).is_unique), None)
    if time is None:
        return None
    values = source.flat(time, dims)
    known = np.flatnonzero(pd.notna(values))
    if not len(known):
        return None
    if len(known) < len(values):
        values = values[known[(known.searchsorted(np.arange(len(values)), "right") - 1).clip(0)]]
    return xr.IndexVariable("time", values).to_index()


def time_order(source: Source) -> NDArray[np.intp] | None:
    """The observations sorted by time along their last dimension; None if they have no times or are in order."""
    if (times := clock(source)) is None:
        return None
    times = times.values.reshape(-1, source.sizes[source.observation_dims[-1]])
    if (times[:, 1:] >= times[:, :-1]).all():
        return None
    rows = np.arange(times.size).reshape(times.shape)
    if (times[:, 1:] <= times[:, :-1]).all():  # newest first, among the rows that share a date too
        return rows[:, ::-1].ravel()
    return np.take_along_axis(rows, times.argsort(axis=1, kind="stable"), axis=1).ravel()


def sample_ids(source: Source) -> pd.Index | None:
    named = source.coordinates(source.observation_dims)
    texts = [
        c
        for name, c in named.items()
        if name == SAMPLE or (c.dtype.kind in "OUT" and c is not source.time and name in c.dims)
    ]
    return pd.Index(source.flat(texts[0], source.observation_dims).astype(str)) if texts else None


def _has_names(source: Source) -> bool:
    """Numbers that only rise or fall count the rows, and do not name them."""
    if len(source.observation_dims) > 1 or (ids := sample_ids(source)) is None:
        return False
    numbers = pd.to_numeric(ids, errors="coerce")
    return not (numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing)


@dataclass(frozen=True, slots=True)
class Order:
    """Whether the rows are a series. None leaves that to their autocorrelation time."""

    ordered: bool | None
    reason: str

    @classmethod
    def of(cls, source: Source, option: str) -> "Order":
        if option != "auto":
            return cls(option == "yes", f"--ordered {option} was given")
        if source.ordered or source.time is not None:
            return cls(True, "they have a time axis")
        if source.ordered is False:
            return cls(False, "they are samples, cells or members")
        return cls(None, "they have names") if _has_names(source) else cls(True, "nothing marks them as samples")

    def settled(self, autocorrelation_time: float) -> "Order":
        if autocorrelation_time > SERIAL_TIME:
            return Order(True, f"their autocorrelation time is {autocorrelation_time:.1f}")
        return Order(False, self.reason)
