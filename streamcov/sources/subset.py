"""--select and --last: subsets by label, which copy nothing."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from streamcov.errors import InputError, cause
from streamcov.options import Options
from streamcov.sources import binning
from streamcov.sources.coordinates import claim_to, in_radians
from streamcov.sources.matching import Samples, listed, listed_samples
from streamcov.sources.order import time_order
from streamcov.sources.source import CONTIG, POSITION, SAMPLE, UTC_OFFSET, Source, holds_times, plain_contig
from streamcov.storage import as_path

Mask = NDArray[np.bool_]
SYNONYMS = [
    (SAMPLE, "sample", "samples", "iid", "cell", "cells"),
    ("id", "variable", "variables", "variant", "variants", "snp", "genes", "gene", "column"),
    (CONTIG, "chr", "chrom", "chromosome"),
    ("lat", "latitude"),
    ("lon", "longitude"),
]
CYCLES = {"month": (1, 12), "season": (1, 12), "hour": (0, 23)}
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
ALSO = "&"  # selections that begin so narrow what the others have left
UNITS = {"kb": 1e3, "mb": 1e6}


def _coordinate(source: Source, key: str) -> xr.Variable:
    named = {str(name).lower(): c for name, c in source.frame.variables.items() if c.dims}
    for name in (key, *next((names for names in SYNONYMS if key in names), ())):
        if name in named:
            return named[name]
    if key == "time" and source.times("--select time=") is not None and source.time is not None:
        return source.time
    dims = {dim.lower(): dim for dim in source.sizes}
    if len(source.variable_dims) == len(source.observation_dims) == 1:
        dims = (
            dict.fromkeys(SYNONYMS[0], source.observation_dims[0])
            | dict.fromkeys(SYNONYMS[1], source.variable_dims[0])
            | dims
        )
    if key in dims:  # a dimension without labels is selected by position
        dim = dims[key]
        return named.get(dim.lower(), xr.Variable(dim, np.arange(source.sizes[dim])))
    raise InputError(
        f"--select cannot find {key!r} in {source.title}. Use one of: "
        f"{', '.join(dict.fromkeys([*named, *source.sizes, *source.other_labels]))}."
    )


def _number(text: str) -> float:
    text = text.strip().lower().replace(",", "").replace("_", "")
    return float(text[:-2]) * UNITS[text[-2:]] if text[-2:] in UNITS else float(text)


def _region(source: Source, text: str) -> xr.Variable:
    labels = source.labels()
    if CONTIG not in labels or POSITION not in labels:
        raise InputError(f"{source.title} has no contigs, so --select takes NAME=LOW:HIGH or NAME=A,B, not {text!r}.")
    codes, names = pd.factorize(labels[CONTIG].values)
    known = [plain_contig(name) for name in names]
    contig, _, span = (text, "", "") if plain_contig(text) in known else text.rpartition(":")
    if plain_contig(contig) not in known:
        raise InputError(
            f"There is no contig {contig or text!r} in {source.title}. It has: {', '.join(map(str, names[:30]))}."
        )
    low, _, high = span.partition("-")
    positions = labels[POSITION].values
    inside = (positions >= _number(low or "-inf")) & (positions <= _number(high or "inf"))
    return xr.Variable(labels[CONTIG].dims, (np.array(known) == plain_contig(contig))[codes] & inside)


def _time_range(times: xr.Variable, text: str) -> Mask:
    """Both ends count in full: 2020 runs to the end of that year."""
    ends = re.split(r":(?=\s*\d{4}(?:-|$|\s*$)|\s*$)", text, maxsplit=1)
    low, high = (end.strip() or None for end in (ends[0], ends[-1]))
    if not all(re.match(r"\d{4}", end) for end in (low, high) if end):
        raise ValueError("dates begin with the year")
    order = np.argsort(times.values.ravel())
    order = order[pd.notna(times.values.ravel()[order])]
    kept = np.zeros(times.size, bool)
    kept[order[xr.IndexVariable("time", times.values.ravel()[order]).to_index().slice_indexer(low, high)]] = True
    return kept.reshape(times.shape)


def _number_range(values: NDArray[Any], text: str, circular: bool) -> Mask:
    low, _, high = text.partition(":")
    start, stop = _number(low.strip() or "-inf"), _number(high.strip() or "inf")
    if circular and abs(stop - start) < 360:  # eastward from the first, whichever way the file numbers them
        return (values.astype(float) - start + 1e-4) % 360 <= (stop - start) % 360 + 2e-4
    return (values >= min(start, stop)) & (values <= max(start, stop))


def _items(text: str) -> list[str]:
    if not text.startswith("@"):
        return [word.strip() for word in text.split(",")]
    try:
        lines = as_path(text[1:]).read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the list {text[1:]} as UTF-8 text: {error}.") from cause(error, text)
    return [line.strip().strip('"') for line in lines if line.strip() and not line.startswith("#")]


def _among(values: NDArray[Any], key: str, wanted: list[str], title: str) -> Mask:
    if values.dtype.kind in "iuf":
        number = values.dtype.type if values.dtype.kind == "f" else float
        labels, asked = pd.Index(values.ravel()), pd.Index([number(word) for word in wanted])
    else:
        clean: Any = plain_contig if key in SYNONYMS[2] else str.lower if values.dtype == bool else str
        labels, asked = pd.Index(values.ravel()).map(str).map(clean), pd.Index(wanted).map(clean)
    remedy = "Select by position: index=0:9" if key in SYNONYMS[0] + SYNONYMS[1] else ""
    return listed(labels, asked, wanted, key, title, remedy).reshape(values.shape)


def _months(word: str) -> list[int]:
    """Of a name such as jan, or of a season's initials such as djf."""
    if named := [k for k, name in enumerate(MONTHS) if len(word) > 2 and name.startswith(word)]:
        return [named[0] + 1]
    if len(word) < 2 or (start := ("".join(name[0] for name in MONTHS) * 2).find(word)) < 0:
        raise ValueError(f"{word!r} is no month, nor a season such as DJF")
    return [(start + k) % 12 + 1 for k in range(len(word))]


def _in_cycle(source: Source, key: str, text: str) -> xr.Variable:
    """By the local clock. A range may go through the cycle's end."""
    (first, last), wanted = CYCLES[key], list[int]()
    for item in text.lower().split(","):
        ends = [
            [int(end)] if end.strip().isdigit() or key == "hour" else _months(end.strip()) for end in item.split(":")
        ]
        low, high = ends[0][0], ends[-1][-1]
        if not first <= min(low, high) <= max(low, high) <= last:
            raise ValueError(f"it runs from {first} to {last}")
        wanted += range(low, high + 1) if low <= high else [*range(low, last + 1), *range(first, high + 1)]
    steps = getattr(source.times(f"--select {key}=", local=True), "hour" if key == "hour" else "month")
    dims = source.observation_dims
    return xr.Variable(dims[-1:], np.isin(steps, wanted).reshape(-1, source.sizes[dims[-1]]).any(axis=0))


def _mask(source: Source, key: str, text: str) -> xr.Variable:
    if key in CYCLES and key not in (str(name).lower() for name in (*source.frame.variables, *source.sizes)):
        return _in_cycle(source, key, text)
    if key == "index" and len(source.variable_dims) == 1:
        coordinate: xr.Variable = xr.Variable(source.variable_dims, np.arange(source.p))
    else:
        coordinate = _coordinate(source, key)
    if holds_times(coordinate):
        offsets = source.frame.variables.get(UTC_OFFSET)
        if offsets is not None and offsets.dims == coordinate.dims and coordinate.dtype.kind == "M":
            coordinate = coordinate + offsets
        return xr.Variable(coordinate.dims, _time_range(coordinate, text))
    if ":" in text and coordinate.dtype.kind in "iuf" and not text.startswith("@"):
        if " since " in str(coordinate.attrs.get("units")):
            raise InputError(
                f"--select cannot read dates in the units {coordinate.attrs['units']!r} of {source.title}."
            )
        circular = bool(claim_to("longitude", key, coordinate)) and not in_radians(coordinate)
        return xr.Variable(coordinate.dims, _number_range(coordinate.values, text, circular))
    if key in SYNONYMS[0] and coordinate.dims == source.observation_dims and (samples := Samples.of(source)):
        return xr.Variable(coordinate.dims, listed_samples(samples, _items(text), source.title))
    return xr.Variable(coordinate.dims, _among(coordinate.values, key, _items(text), source.title))


def _masks(source: Source, selections: tuple[str, ...]) -> list[xr.Variable]:
    """Selections on one name add up, and those on different names must all hold."""
    wanted: dict[str, list[xr.Variable]] = defaultdict(list)
    excluded = []
    for selection in selections:
        key, equals, text = (part.strip() for part in selection.partition("="))
        try:
            if not equals:
                wanted[""].append(_region(source, key))
            elif key.endswith("!"):
                excluded.append(~_mask(source, key[:-1].strip().lower(), text))
            else:
                wanted["month" if key.lower() == "season" else key.lower()].append(_mask(source, key.lower(), text))
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"Cannot read --select {selection!r}: {error}. Write it like 22:16e6-17e6, lat=-30:30, "
                "time=1990:2020-06 or sample=@FILE."
            ) from error
    return [reduce(lambda a, b: a | b, masks) for masks in wanted.values()] + excluded


def _apply(source: Source, mask: xr.Variable) -> Source:
    """A mask over several dimensions keeps its bounding box, and marks the rest of that as outside."""
    if mask.ndim > 1:
        if not set(mask.dims) <= set(source.variable_dims):
            raise InputError("--select takes a coordinate of several dimensions only if they are the variables'.")
        source = replace(source, outside=~mask if source.outside is None else source.outside | ~mask)
    for axis, dim in enumerate(mask.dims):
        others = tuple(other for other in range(mask.ndim) if other != axis)
        source = source.take(str(dim), np.asarray(mask.values.any(axis=others)))
    return source


def _last(source: Source, span: int | str) -> Source:
    dim = source.observation_dims[-1]
    if isinstance(span, int):
        order, size = time_order(source), source.sizes[dim]
        return source.take(dim, (np.arange(size) if order is None else order[:size].argsort()) >= size - span)
    times = source.times("--last")
    count, unit = re.split("(?=[a-zA-Z])", span, maxsplit=1)
    recent = np.asarray((times.max() - times).total_seconds() < float(count) * binning.UNITS[unit][0])
    return source.take(dim, np.asarray(recent.reshape(-1, source.sizes[dim]).any(axis=0)))


def selected(source: Source, selections: tuple[str, ...]) -> Mask:
    """For each variable, whether these selections keep it."""
    kept = np.ones(source.p, bool)
    for mask in _masks(source, selections):
        if not set(mask.dims) <= set(source.variable_dims):
            raise InputError("A result is selected by its variables. To leave out observations, compute it again.")
        kept &= source.flat(mask, source.variable_dims)
    return kept


def subset(source: Source, options: Options) -> Source:
    source = _select(source, tuple(text for text in options.select if not text.startswith(ALSO)))
    source = _select(source, tuple(text.removeprefix(ALSO) for text in options.select if text.startswith(ALSO)))
    return _last(source, options.last) if options.last else source


def _select(source: Source, selections: tuple[str, ...]) -> Source:
    masks = _masks(source, selections)
    while masks:
        mask, *others = masks
        masks = [other for other in others if not set(other.dims) & set(mask.dims)]
        if sharing := [other for other in others if set(other.dims) & set(mask.dims)]:
            masks.insert(0, reduce(lambda a, b: a & b, sharing, mask))
        elif not mask.any():
            raise InputError(
                f"--select leaves nothing along {', '.join(map(str, mask.dims))} in {source.title}. Widen it."
            )
        else:
            source = _apply(source, mask)
    return source
