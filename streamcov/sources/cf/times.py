"""Times, in every spelling that archives and models write."""

import re
from contextlib import suppress
from datetime import timedelta

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from streamcov.sources.source import TIME_NAMES, UTC_OFFSET, holds_times

CALENDARS = {"360": "360_day", "365": "365_day", "366": "366_day", "no_leap": "noleap"}
MONTHS = {"month": 1, "months": 1, "year": 12, "years": 12, "common_years": 12}


def _month_start(origin: cftime.datetime, months: int) -> cftime.datetime:
    year, month = divmod(12 * origin.year + origin.month - 1 + months, 12)
    return origin.replace(year=year, month=month + 1, day=1)


def _in_days(months: np.ndarray, since: str, calendar: str) -> np.ndarray:
    """Libraries refuse months, whose length varies. Their makers mean the calendar's."""
    origin = cftime.num2date(0, f"days since {since}", calendar)
    whole, places = np.unique(np.floor(months + 1e-3).astype(int), return_inverse=True)  # float32 falls just short
    starts, ends = (
        np.array([(_month_start(origin, k + more) - origin).days for k in whole.tolist()]) for more in (0, 1)
    )
    starts, lengths = starts[places], (ends - starts)[places]
    return starts + np.minimum(origin.day - 1 + (months - whole[places]).clip(0) * lengths, lengths - 1).round(3)


def _from_numbers(variable: xr.Variable) -> xr.Variable:
    calendar = str(variable.attrs.get("calendar", "standard")).strip().lower()
    attrs, values = variable.attrs | {"calendar": CALENDARS.get(calendar, calendar)}, variable.values
    step, _, since = str(attrs["units"]).strip().partition(" since ")
    if step.lower() in MONTHS:
        values = _in_days(values.ravel() * float(MONTHS[step.lower()]), since, attrs["calendar"]).reshape(values.shape)
        attrs["units"] = f"days since {since}"
    return xr.coders.CFDatetimeCoder().decode(xr.Variable(variable.dims, values, attrs)).load()


def decoded(name: str, variable: xr.Variable) -> xr.Variable:
    """As dates, if this coordinate holds any."""
    units, values = str(variable.attrs.get("units")), variable.values
    with suppress(ValueError, OverflowError):
        if " since " in units:
            return _from_numbers(variable)
        if units == "day as %Y%m%d.%f":  # CDO's absolute axis
            days = pd.to_datetime(values.ravel().astype(int).astype(str), format="%Y%m%d")
            dates = days + pd.to_timedelta(values.ravel() % 1, "D").round("s")
            return xr.Variable(variable.dims, dates.to_numpy().reshape(values.shape))
        if name.lower() in TIME_NAMES and values.dtype.kind in "SUTO" and not holds_times(variable):
            texts = pd.Series([text.decode() if isinstance(text, bytes) else str(text) for text in values.flat])
            if texts.str.match(r"\d{4}-\d\d").all():
                dates = pd.to_datetime(texts.str.replace("_", " "), format="ISO8601", utc=True).dt.tz_localize(None)
                return xr.Variable(variable.dims, dates.to_numpy().reshape(values.shape))
    return variable


def within_bounds(times: xr.Variable, bounds: xr.Variable) -> xr.Variable:
    """A mean that is stamped with the end of its interval belongs to the middle."""
    if not (
        times.ndim <= 1
        and holds_times(bounds)
        and bounds.shape == (*times.shape, 2)
        and bounds.dtype.kind == times.dtype.kind
    ):
        return times
    lower, upper = np.moveaxis(np.sort(bounds.values), -1, 0)
    return times.copy(data=np.where(times.values >= upper, lower + (upper - lower) / 2, times.values))


def without_zones(dataset: xr.Dataset) -> xr.Dataset:
    """Times whose type has a zone become UTC, with their offsets beside them."""
    for name, variable in dict(dataset.variables).items():
        if getattr(variable.dtype, "tz", None):
            zoned = pd.DatetimeIndex(variable.data)
            utc = zoned.tz_convert(None)
            dataset = dataset.assign_coords(
                {name: (variable.dims, utc.values), UTC_OFFSET: (variable.dims, (zoned.tz_localize(None) - utc).values)}
            )
    return dataset


def utc_offsets(variable: xr.Variable) -> np.ndarray | None:
    """How far the local clock is ahead of the decoded times, where a coordinate's units say so."""
    if zone := re.search(r" since .*:[\d.]+ ?([+-])(\d\d?):?(\d\d)?$", str(variable.attrs.get("units"))):
        offset = int(f"{zone[1]}1") * timedelta(hours=int(zone[2]), minutes=int(zone[3] or 0))
        return np.full(variable.shape, np.timedelta64(offset))
    return None
