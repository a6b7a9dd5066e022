"""From cells to times. A spelling that could mean two things is never guessed."""

import datetime
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from streamcov.sources.tables.cells import as_written
from streamcov.sources.tables.columns import at_the_ends, key_of

Times = NDArray[np.datetime64]
CLOCK = r"\d{1,2}[:.]\d\d([:.]\d\d(\.\d+)?)?( ?[AaPp][Mm])?"
DAY_END = r"(?<=[ T])24(?=:00)|(?<=^\d{8})24(?=0*$)"
DATE_PARTS = {
    "year": "year|yr|yy(yy)?",
    "month": "month|mon?|mm",
    "day": "day|d[yd]",
    "hour": "hour|h[rh]",
    "minute": "minute",
}


def texts_of(cells: Any) -> "pd.Series[str]":
    """With "" for a missing cell."""
    return pd.Series(np.asarray(as_written(cells.cast(pa.string())), object), dtype=object)


def full_years(years: Any) -> Any:
    """Two digits mean the latest such year that is not to come."""
    now = datetime.datetime.now(datetime.UTC).year
    return np.where(years < 100, now - (now - years) % 100, years)


def _found(texts: Any, pattern: str) -> NDArray[np.bool_]:
    """pandas' own methods for text are slower, and keep a column in memory until garbage is collected."""
    return np.asarray(pc.match_substring_regex(pa.array(texts, pa.string()), pattern))


def _plain(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Clocks with colons, and years in full."""
    if _found(texts, r"^(\d{4}-|$)").all():
        return texts
    texts = texts.str.normalize("NFKC").str.replace("−", "-")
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
        midnight = texts.str.replace(DAY_END, "00", regex=True) if _found(texts, r"( |T|^\d{8})24").any() else texts
        times = pd.to_datetime(midnight, format=spelling, errors="coerce", utc=True)
        times += pd.to_timedelta((midnight != texts).astype(int), "D")
    return times.dt.tz_localize(None).to_numpy("datetime64[us]")


def _spellings(text: str) -> list[str]:
    """The likeliest first."""
    if text.replace(".", "", 1).isdigit():
        size = float(text)
        compact = ["%Y%m%d%H%M%S"[: len(text) - 2]] * bool(re.fullmatch(r"(1[7-9]|2[0-2])(\d\d){1,6}", text))
        return compact + ["D"] * (1e4 < size < 1e5) + ["s"] * (1e8 < size < 1e10) + ["ms"] * (1e11 < size < 1e13)
    text = re.sub(DAY_END, "00", text)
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


def are_compact_dates(numbers: NDArray[np.floating]) -> bool:
    """Such as 20200131 or 2020013112."""
    texts = pd.Series([f"{number:.0f}" for number in numbers])
    spelling = (_spellings(texts[0]) or [""])[0]
    return "%d" in spelling and not np.isnat(_parse(texts, spelling)).any()


def date_parts(names: list[str]) -> dict[str, int]:
    """The columns that spell a date between them, from the year on."""
    keys, parts = {key_of(names[k]): k for k in reversed(at_the_ends(names))}, {}
    for part, spellings in DATE_PARTS.items():
        if not (found := [k for key, k in keys.items() if re.fullmatch(spellings, key)]):
            break
        parts[part] = min(found)
    return parts if len(parts) > 1 or "year" in keys else {}


def _as_clock(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Whole numbers are hours, or else hours and minutes as in 1330."""
    if not texts.str.fullmatch(r"\d{0,4}").all():
        return texts
    digits = texts.str.zfill(4) if pd.to_numeric(texts).max() > 24 else texts.str.zfill(2) + "00"
    return (digits.str[:2] + ":" + digits.str[2:]).where(texts != "", "")


def time_texts(
    names: list[str], labels: dict[int, "pd.Series[str]"], named: set[int]
) -> tuple[list[int], "pd.Series[str]"] | None:
    """The columns that give the rows' times, and those times as text. `named` are those with a name for time."""
    heads = {k: texts[texts != ""].head(9) for k, texts in labels.items()}
    clocks = [k for k, head in heads.items() if head.str.fullmatch(CLOCK).mean() > 0.5]
    clocks += [
        k for k, head in heads.items() if key_of(names[k]) in ("hour", "time") and head.str.fullmatch(r"\d{1,4}").all()
    ]
    for k in sorted(labels, key=lambda k: (k not in named, k in clocks)):
        is_plain = heads[k].str.fullmatch(r"[\d.]*(?<!\.\d{4})|\d*").all()
        is_plain = is_plain and not (
            heads[k].str.isdigit().all() and len(heads[k]) and are_compact_dates(heads[k].to_numpy(float))
        )
        if (k in named or not is_plain) and not heads[k].str.fullmatch(CLOCK).all() and looks_like_times(labels[k]):
            if (others := [other for other in clocks if other != k]) and not _found(labels[k], r":|\d{9}").any():
                return [k, others[0]], (labels[k] + " " + _as_clock(labels[others[0]])).str.strip()
            return [k], labels[k]
    if parts := {part: k for part, k in date_parts(names).items() if k in labels}:
        numbers = {"month": 1, "day": 1} | {
            part: pd.to_numeric(labels[k], errors="coerce") for part, k in parts.items()
        }
        dates = pd.to_datetime(pd.DataFrame(numbers | {"year": full_years(numbers["year"])}), errors="coerce")
        return list(parts.values()), dates.dt.strftime("%Y-%m-%d %H:%M").fillna("").astype(object)
    return None


def utc_offsets(texts: Any) -> NDArray[np.timedelta64]:
    """How far each time's own clock is ahead of UTC."""
    zones = pc.extract_regex(pa.array(texts, pa.string()), r":\d\d(?:\.\d+)? ?(?P<sign>[+-])(?P<h>\d\d):?(?P<m>\d\d)?$")
    sign, hours, minutes = (part.fill_null("") for part in zones.flatten())
    hours, minutes = (np.asarray(pc.utf8_lpad(part, 1, "0").cast(pa.int32())) for part in (hours, minutes))
    return (np.where(pc.equal(sign, "-"), -60, 60) * (60 * hours + minutes)).astype("m8[s]")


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
        elif len(self.spellings) > 1 and not texts[0].isdigit():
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
