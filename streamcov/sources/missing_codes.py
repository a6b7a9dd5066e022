"""Numbers such as −200 and −9999, which stand for a missing value in a file that does not say so."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.options import Options

_NINES = [10**digits - 10.0**-decimals for digits in range(1, 10) for decimals in range(4)]
_ROUND = [digit * 10.0**zeros for digit in range(1, 10) for zeros in range(1, 10)]
_LIMITS = [32767, 65535, 2**31 - 1]
# Real values are often round, so a positive code must be nines or the end of a type.
CODES = np.sort(
    [-size for size in (*_NINES, *_ROUND, *_LIMITS, 32768, 2**31, 127, 128, 777, 888, 7777, 8888, 6999, 7999)]
    + [size for size in (*_NINES, *_LIMITS) if size >= 99]
)
VAST = 1e19  # any such size may be a fill value
FEWEST_OTHERS = 3  # distinct values, for there to be a rest to lie outside of


class Sentinel(NamedTuple):
    code: float
    repeats: int
    name: Any  # of the variable


def look_like_sentinels(values: NDArray[Any], options: Options) -> NDArray[np.bool_]:
    """Whether each looks like one, and is not declared to be data."""
    if "all" in options.not_missing:
        return np.zeros(values.shape, bool)
    values = values.astype(float)
    above = CODES.searchsorted(values).clip(1, len(CODES) - 1)
    found = (abs(values) >= VAST) & np.isfinite(values)
    for near in (CODES[above - 1], CODES[above]):
        found |= np.isclose(values, near, 2e-7, 0)  # it may have been float32
    for text in options.not_missing:
        found &= ~np.isclose(values, float(text), 1e-5, 0)
    return found


def sentinels_in(values: NDArray[Any], name: Any, options: Options) -> list[Sentinel]:
    """The least and the greatest of one variable's values, if they look like codes and lie far from the rest."""
    values = values[np.isfinite(values)].astype(float)
    ends, found = np.array([values.min(initial=np.inf), values.max(initial=-np.inf)]), []
    for code in ends[look_like_sentinels(ends, options)].tolist():
        if len(rest := np.unique(values[values != code])) >= FEWEST_OTHERS:
            apart, spread = abs(rest[[0, -1]] - code).min(), rest[-1] - rest[0]
            if apart > spread * (1 if abs(code) >= 999 else 2) or (code < 0 <= rest[0] and apart > rest[1] - rest[0]):
                found.append(Sentinel(code, int((values == code).sum()), name))
    return found


def refuse_repeated_sentinels(sentinels: Iterable[Sentinel], title: str, describe: Any = repr) -> None:
    """Once may be an outlier, and so may a small code once in each of many variables."""
    seen = set()
    for code, count, name in sentinels:
        if count > 1 or (code in seen and abs(code) >= 99):
            text = f"{code:.7g}" if abs(code) >= VAST or code % 1 else f"{code:.0f}"
            raise InputError(
                f"In {title}, the value {text} repeats far outside the others, as in {describe(name)}. Give "
                f"--na-values {text} if it marks a missing value, or --not-missing {text} if it is data."
            )
        seen.add(code)
