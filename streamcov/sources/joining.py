"""Several files as one Source: genotypes end to end along the genome, anything else along time."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import xarray as xr

from streamcov.errors import InputError
from streamcov.sources.coordinates import DRIFT_DEGREES
from streamcov.sources.matching import Samples, rows_by_sample
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import FAMILY, SAMPLE, Ploidy, Source, frame_of, holds_times

SYNONYMS = {
    "k": ("kelvin", "degk", "kelvins"),
    "degc": ("celsius", "degcelsius", "c"),
    "%": ("percent",),
    "m": ("meter", "metre", "meters", "metres"),
}
LEVELS = ("height", "depth", "level", "lev", "plev", "pressure", "altitude", "pressure_level")


def _plain_unit(text: str) -> str:
    """One spelling for m/s, m s-1 and m s**-1."""
    text = re.sub(r"/ ?([a-z]+)(\d?)", lambda found: f"{found[1]}-{found[2] or 1}", re.sub(r"[*^]", "", text.lower()))
    text = re.sub(r"[\s_.]", "", re.sub(r"degrees?|°", "deg", text))
    return next((usual for usual, others in SYNONYMS.items() if text in others), text)


def _is_same(ours: xr.Variable, theirs: xr.Variable) -> bool:
    if ours.sizes != theirs.sizes or {ours.dtype.kind, theirs.dtype.kind} != {"f"}:
        return ours.equals(theirs)
    slack = DRIFT_DEGREES * ours.encoding.get("drifts", False)
    return np.allclose(ours, theirs, 2e-7 * (ours.dtype != theirs.dtype), slack, equal_nan=True)


def _mismatch(first: Source, other: Source, what: str) -> InputError:
    return InputError(f"{other.title} does not match {first.title}: {what}. Give only files of one set.")


def check_meaning(title: str, ours: dict[str, str], other_title: str, theirs: dict[str, str]) -> None:
    """A file that does not say is believed to agree."""
    for about in ours.keys() & theirs.keys():
        if ours[about] and theirs[about] and _plain_unit(ours[about]) != _plain_unit(theirs[about]):
            raise InputError(
                f"{other_title} does not match {title}: it gives the {about} as {theirs[about]!r}, not "
                f"{ours[about]!r}. Convert one of them, or correct its description."
            )


def _in_sample_order(first: Source, other: Source) -> Source:
    ours, theirs = Samples.of(first), Samples.of(other)
    if ours is None or theirs is None or pd.Index.equals(*ours.keys_for(theirs)):
        return other
    dim, rows = other.observation_dims[0], rows_by_sample(ours, theirs, other.title, "Give only files of one set.")
    ploidy = other.ploidy and replace(other.ploidy, values=other.ploidy.values.reordered(dim, rows))
    return replace(other, values=other.values.reordered(dim, rows), frame=other.frame.isel({dim: rows}), ploidy=ploidy)


def _check_alike(first: Source, other: Source, dim: str) -> None:
    if (first.genotypes, first.var, first.values.dims) != (other.genotypes, other.var, other.values.dims):
        raise _mismatch(first, other, "it holds other variables or dimensions")
    if first.genotypes and first.dtype != other.dtype:
        raise _mismatch(first, other, "one holds calls and the other dosages")
    for name, size in first.sizes.items():
        if name != dim and other.sizes[name] != size:
            raise _mismatch(first, other, f"it has {other.sizes[name]:,} along {name}, not {size:,}")
    theirs = other.frame.variables
    for label, ours in first.frame.variables.items():
        is_level = not ours.dims and label in theirs and (label in LEVELS or "positive" in ours.attrs)
        if is_level and not _is_same(ours, theirs[label]):
            raise _mismatch(first, other, f"its {label} is {theirs[label].values}, not {ours.values}")
        is_shared = ours.dims and dim not in ours.dims and not (first.genotypes and label in (SAMPLE, FAMILY))
        if is_shared and not (label in theirs and _is_same(ours, theirs[label])):
            raise _mismatch(first, other, f"its values of {label} differ, or their order does")
    if (first.time is None) != (other.time is None):
        raise _mismatch(first, other, "only one of them has times")


def _in_time_order(sources: list[Source]) -> list[Source]:
    try:
        spans = sorted((times.min(), times.max(), k) for k, times in enumerate(s.times("Joining") for s in sources))
    except TypeError:
        raise InputError(f"The files beside {sources[0].title} have different calendars. Give files of one.") from None
    for (_, end, earlier), (start, _, later) in pairwise(spans):
        if start <= end:
            raise _mismatch(sources[earlier], sources[later], f"their times overlap at {start}")
    return [sources[k] for *_, k in spans]


def _joined(ploidies: list[Ploidy], dim: str) -> Ploidy:
    return Ploidy(
        Mosaic.join([own.values for own in ploidies], dim), np.concatenate([own.irregular for own in ploidies])
    )


def join_sources(sources: list[Source]) -> Source:
    """The sources have no selection yet, and come in the natural order of their names."""
    first = sources[0]
    dim = first.variable_dims[0] if first.genotypes else first.observation_dims[-1]
    described = max(sources, key=lambda source: len(source.meaning))
    for other in sources:
        _check_alike(first, other, dim)
        check_meaning(described.title, described.meaning, other.title, other.meaning)
    ploidies = []
    if first.genotypes:
        sources = [_in_sample_order(first, source) for source in sources]
        ploidies = [source.ploidy for source in sources if source.ploidy]
    elif first.time is not None:
        sources = _in_time_order(sources)
    frames = [source.frame.variables for source in sources]
    coordinates = {
        str(name): xr.Variable.concat([frame[name] for frame in frames], dim) if dim in coordinate.dims else coordinate
        for name, coordinate in frames[0].items()
        if all(name in frame for frame in frames) and (coordinate.dims or not holds_times(coordinate))
    }
    return replace(
        first,
        values=Mosaic.join([source.values for source in sources], dim),
        frame=frame_of(coordinates),
        ploidy=_joined(ploidies, dim) if ploidies else None,
        notes=tuple(f"{source.title}: {note}" for source in sources for note in source.notes),
    )
