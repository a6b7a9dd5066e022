"""From cells to times. A spelling that could mean two things is never guessed."""

import datetime
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from streamcov.sources.tables.cells import tidy

Times = NDArray[np.datetime64]
CLOCK = r"\d{1,2}[:.]\d\d([:.]\d\d(\.\d+)?)?( ?[AaPp][Mm])?"


def texts_of(cells: Any) -> "pd.Series[str]":
    """Tidy text, with "" for a missing cell."""
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        cells = cells.cast(pa.timestamp(cells.type.unit))  # as UTC
    return pd.Series(np.asarray(tidy(cells.cast(pa.string())), object), dtype=object)


def full_years(years: Any) -> Any:
    """Two digits mean the latest such year that is not to come."""
    now = datetime.datetime.now(datetime.UTC).year
    return np.where(years < 100, now - (now - years) % 100, years)


def _plain(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Clocks with colons, and years in full."""
    if texts.str.match(r"\d{4}-|$").all():
        return texts
    texts = texts.str.replace(r"(?<= )(\d{1,2})\.(\d\d)\.(\d\d)$", r"\1:\2:\3", regex=True)
    texts = texts.str.replace(r"(?<= )(\d{1,2})\.(\d\d)$", r"\1:\2", regex=True)
    short_year = r"^(\d{1,2}[./-]\w{1,3}[./-])(\d\d)(?= |$)"
    return texts.str.replace(short_year, lambda match: f"{match[1]}{full_years(int(match[2]))}", regex=True)


def _parse(texts: "pd.Series[str]", spelling: str) -> Times:
    if spelling in ("s", "ms", "D"):  # since 1970, or a spreadsheet's days
        origin = "1899-12-30" if spelling == "D" else "unix"
        times = pd.to_datetime(pd.to_numeric(texts, errors="coerce"), unit=spelling, origin=origin, utc=True).dt.round(
            "ms"
        )
    else:
        times = pd.to_datetime(texts, format=spelling, errors="coerce", utc=True)
    return times.dt.tz_localize(None).to_numpy("datetime64[us]")


def _spellings(text: str) -> list[str]:
    if text.replace(".", "", 1).isdigit():
        size = float(text)
        if text.isdigit() and len(text) in (4, 6, 8) and "1700" < text[:4] < "2300":
            return ["%Y%m%d"[: len(text) - 2]]
        return ["D"] * (1e4 < size < 1e5) + ["s"] * (1e8 < size < 1e10) + ["ms"] * (1e11 < size < 1e13)
    if text[:4].isdigit() and not np.isnat(_parse(pd.Series([text]), "ISO8601")[0]):
        return ["ISO8601"]
    with warnings.catch_warnings(action="ignore"):
        guesses = [
            guess_datetime_format(text, dayfirst=first) for first in ([False] if text[:4].isdigit() else [False, True])
        ]
    return [guess for guess in dict.fromkeys(guesses) if guess and "%Y" in guess]


def looks_like_times(texts: "pd.Series[str]") -> bool:
    sample = _plain(texts[texts != ""].head(9))
    return 2 * sum(bool(_spellings(text)) for text in sample) > len(sample)


@dataclass
class TimeReader:
    """Shown all of a column in parts, it finds the one spelling that fits, or a `problem`."""

    spellings: list[str] | None = None
    _unreadable: str | None = None
    _ambiguous: list[str] = field(default_factory=list)

    def look(self, texts: "pd.Series[str]") -> None:
        texts = _plain(pd.Series(texts[texts != ""].unique(), dtype=object))
        if self._unreadable is not None or not len(texts):
            return
        if self.spellings is None:
            self.spellings = _spellings(texts[0])
        readings = {spelling: _parse(texts, spelling) for spelling in self.spellings}
        self.spellings = [spelling for spelling, times in readings.items() if not np.isnat(times).any()]
        if not self.spellings:
            self._unreadable = texts[max((np.isnat(times).argmax() for times in readings.values()), default=0)]
        elif len(self.spellings) > 1:
            first, second = readings.values()
            self._ambiguous += list(texts[first != second][:1])

    @property
    def problem(self) -> str | None:
        if self._unreadable is not None or not self.spellings:
            return f"{self._unreadable or ''!r} cannot be read as a time like the others. Write it as 2024-01-31 12:00"
        if len(self.spellings) > 1 and self._ambiguous:
            return f"{self._ambiguous[0]!r} could have the day or the month first. Write the dates as 2024-01-31"
        return None

    def read(self, texts: "pd.Series[str]") -> Times:
        assert self.spellings
        return _parse(_plain(texts), self.spellings[0])
