"""The intervals of --resample, on any calendar."""

import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from streamcov.errors import InputError
from streamcov.sources.limits import MOST_OBSERVATIONS, OBSERVATION_BYTES, check_memory

# As pandas spells them, with about their length in seconds. A bare "m" is refused: minutes or months?
UNITS = {
    "s": (1, ("s", "sec", "second")),
    "min": (60, ("min", "minute", "t")),
    "h": (3600, ("h", "hr", "hour")),
    "D": (86_400, ("d", "day")),
    "W": (604_800, ("w", "week")),
    "MS": (2_600_000, ("mo", "month", "me")),
    "YS": (31_500_000, ("y", "yr", "year", "ye")),
}


def _parsed(interval: str) -> tuple[int, str]:
    match = re.fullmatch(r"(\d*)\s*([a-z]+?)s?", interval.strip().lower())
    unit = next((unit for unit, (_, names) in UNITS.items() if match and match[2] in names), None)
    unit = "MS" if interval.strip().lstrip("0123456789") == "MS" else unit
    if not match or not unit or not int(match[1] or 1):
        raise InputError(
            f"--resample cannot be {interval!r}. It takes an interval such as 30s, 15min, 1h, 1d, 1w, 1month or 1y."
        )
    return int(match[1] or 1), unit


def is_local(interval: str) -> bool:
    """Days and months are those of the local clock. Hours are not, since it repeats one each autumn."""
    count, unit = _parsed(interval)
    return count * UNITS[unit][0] >= UNITS["D"][0]


def bin_starts(times: pd.Index, interval: str, memory: int) -> pd.Index:
    """The start of every interval from the first time to the last. Each holds its start but not its end."""
    (count, unit), ends = _parsed(interval), times[[times.argmin(), times.argmax()]].unique()
    if (n := int((ends[-1] - ends[0]).total_seconds() / (count * UNITS[unit][0]))) > MOST_OBSERVATIONS:
        raise InputError(
            f"--resample {interval} would give over {MOST_OBSERVATIONS:,} observations. Give a longer one."
        )
    check_memory(n * OBSERVATION_BYTES, memory, f"the {n + 1:,} observations that --resample {interval} gives")
    frequency: Any = {"time": f"{7 * count}D" if unit == "W" else f"{count}{unit}"}
    return xr.DataArray(np.zeros(len(ends)), {"time": ends}).resample(frequency).count().indexes["time"]
