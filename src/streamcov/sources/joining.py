"""Several files as one Source: genotypes end to end along the genome, anything else along time."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

import xarray as xr

from streamcov.errors import InputError
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import Source, frame_of, holds_times


def natural_order(name: Any) -> list[Any]:
    """So that chr2 comes before chr10."""
    return [int(part) if part.isdecimal() else part.lower() for part in re.split(r"(\d+)", str(name))]


def _mismatch(first: Source, other: Source, what: str) -> InputError:
    return InputError(f"{other.title} does not match {first.title}: {what}. Give only files of one set.")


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
        if ours.dims and dim not in ours.dims and not (label in theirs and ours.equals(theirs[label])):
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


def join_sources(sources: list[Source]) -> Source:
    """The sources have no selection yet, and come in the natural order of their names."""
    first = sources[0]
    dim = first.variable_dims[0] if first.genotypes else first.observation_dims[-1]
    for other in sources[1:]:
        _check_alike(first, other, dim)
    if not first.genotypes and first.time is not None:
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
        notes=tuple(f"{source.title}: {note}" for source in sources for note in source.notes),
    )
