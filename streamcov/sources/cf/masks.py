"""Missing values. xarray applies the marks and the packing once their attributes have the values' own type."""

from functools import partial, reduce
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from streamcov.sources.lazy import chunk_sizes, mapped

MARKS, PACKING = ("_FillValue", "missing_value"), ("scale_factor", "add_offset")


def numbers(attribute: Any) -> NDArray[Any]:
    """Some writers give them as text."""
    values = np.ravel(attribute)
    if values.dtype.kind in "iuf":
        return values
    return np.array(" ".join(values.astype(str)).replace(",", " ").split(), float)


def _stored(mark: Any, dtype: np.dtype[Any], scale: float, offset: float) -> list[Any]:
    """The values of that type which the mark may stand for."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            single = np.float32(mark)  # the mark or the values may have been through this type
            return [dtype.type(each) for each in ([mark, single, str(single)] if np.isfinite(single) else [mark])]
    span = 2 ** (8 * dtype.itemsize)
    if not np.isfinite(mark):
        return []
    if mark % 1 or abs(float(mark)) > span:  # given unpacked, or else cut as C does
        mark = np.trunc(mark) if (scale, offset) == (1, 0) else np.round((mark - offset) / scale)
    fits = -span // 2 <= int(mark) <= np.iinfo(dtype).max  # an unsigned value's mark may be written with a sign
    return [np.array(int(mark) % span, f"u{dtype.itemsize}").view(dtype)[()]] if fits else []


def mend_attributes(variable: xr.Variable) -> None:
    attrs, dtype = variable.attrs, variable.dtype
    for name in set(PACKING) & set(attrs):
        attrs[name] = np.float64(numbers(attrs[name])[0])  # float32 would round the values
    if dtype.kind not in "iuf" or not set(MARKS) & set(attrs):
        return
    kind = "u" if attrs.get("_Unsigned") == "true" and dtype.kind == "i" else dtype.kind
    decoded = np.dtype(f"{kind}{dtype.itemsize}")
    given = [mark for name in MARKS if attrs.get(name) is not None for mark in numbers(attrs[name]) if mark == mark]
    packing = attrs.get("scale_factor", 1), attrs.get("add_offset", 0)
    marks = np.unique(np.array([each for mark in given for each in _stored(mark, decoded, *packing)], decoded))
    variable.attrs = {name: value for name, value in attrs.items() if name not in MARKS}
    variable.attrs |= {"missing_value": marks} if len(marks) else {}


def _mostly_within(variable: xr.Variable, low: float, high: float) -> bool:
    """In a chunk at the middle."""
    steps = (np.ravel(step)[0] for step in chunk_sizes(variable))
    box = tuple(
        slice(start := size // 2 // step * step, start + step) for size, step in zip(variable.shape, steps, strict=True)
    )
    values = variable[box].values
    return 2 * np.sum((values >= low) & (values <= high)) > np.isfinite(values).sum()


def valid_range(variable: xr.Variable) -> tuple[Any, Any] | None:
    """Of a decoded variable, in the units of its values."""
    attrs, encoding = variable.attrs, variable.encoding
    ends = [numbers(attrs[name])[0] if name in attrs else None for name in ("valid_min", "valid_max")]
    ends = list(numbers(attrs["valid_range"])[[0, -1]]) if "valid_range" in attrs else ends
    if not (given := [end for end in ends if end is not None]):
        return None
    stored, is_integer = np.dtype(encoding.get("dtype", variable.dtype)), given[0].dtype.kind != "f"
    low, high = (default if end is None else float(end) for end, default in zip(ends, (-np.inf, np.inf), strict=True))
    if encoding.get("_Unsigned") == "true" and is_integer:
        low, high = (end + 2.0 ** (8 * stored.itemsize) * (-np.inf < end < 0) for end in (low, high))
    if set(PACKING) & set(encoding) and not any(end % 1 for end in given):
        scale, offset = float(encoding.get("scale_factor", 1)), float(encoding.get("add_offset", 0))
        slack = 0.5 if stored.kind in "iu" else 0
        unpacked = sorted([(low - slack) * scale + offset, (high + slack) * scale + offset])
        # CF asks for the packed units, but a range of floats is often in the unpacked ones.
        if is_integer or _mostly_within(variable, *unpacked):
            return unpacked[0], unpacked[1]
    if low > high:
        return None
    slack = abs(float(encoding.get("scale_factor", 0))) / 2 * (stored.kind in "iu")
    return low - slack - 1e-7 * abs(low), high + slack + 1e-7 * abs(high)  # either side may have been float32


def _within(low: float, high: float, values: Any) -> Any:
    missing = np.result_type(values.dtype, "f4").type("nan")
    return np.where((values >= np.float64(low)) & (values <= np.float64(high)), values, missing)


def within(variable: xr.Variable, low: float, high: float) -> xr.Variable:
    return mapped(partial(_within, low, high), variable)


def _first_present(*versions: Any) -> Any:
    return reduce(lambda values, later: np.where(np.isnan(values), later, values), versions)


def merged(variable: xr.Variable, dim: str) -> xr.Variable:
    """The first value along `dim` that is present."""
    return mapped(_first_present, *(variable.isel({dim: k}) for k in range(variable.sizes[dim])))
