"""Which observation of one side is which of another. Joins, covariates and lists of samples all ask here."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.sources.order import sample_ids
from streamcov.sources.source import FAMILY, Source

Rows = NDArray[np.intp]
# Stamps of one month or day may stand at its start, middle or end.
RESOLUTIONS = ("%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H", "%Y-%m-%d", "%Y-%m", "%Y")


def as_ids(values: Any) -> pd.Index:
    """Whole numbers without a decimal mark."""
    values = np.asarray(values)
    is_whole = values.dtype.kind == "f" and bool((abs(values) < 2**53).all() and (values % 1 == 0).all())
    return pd.Index((values.astype(np.int64) if is_whole else values).astype(str), object)


@dataclass(frozen=True, slots=True)
class Samples:
    """In PLINK's files an id is unique only within its family."""

    ids: pd.Index
    families: pd.Index | None = None

    @classmethod
    def of(cls, source: Source) -> "Samples | None":
        dims = source.observation_dims
        own, ids = source.coordinates(dims), sample_ids(source)
        if ids is None and len(dims) == 1 and dims[0] in own and own[dims[0]].dtype.kind in "iu" and not source.ordered:
            ids = as_ids(own[dims[0]].values)
        return None if ids is None else cls(ids, as_ids(source.flat(own[FAMILY], dims)) if FAMILY in own else None)

    def joined(self, mark: str) -> pd.Index:
        return self.ids if self.families is None else self.families + mark + self.ids

    def keys_for(self, other: "Samples") -> tuple[pd.Index, pd.Index]:
        """Both sides' keys. Families count if they share any: otherwise one side has only a stand-in, such as 0."""
        if self.families is not None and other.families is not None and self.families.isin(other.families).any():
            return self.joined(" "), other.joined(" ")
        if not self.ids.isin(other.ids).any() and self.joined("_").isin(other.joined("_")).any():
            return self.joined("_"), other.joined("_")  # as PLINK names a sample in a VCF
        return self.ids, other.ids


def _rows(ours: pd.Index, theirs: pd.Index, kind: str, title: str, remedy: str) -> Rows:
    """The other side may have more rows than are needed, as it does for a subset."""
    needed = np.flatnonzero(theirs.isin(ours))
    if len(repeated := theirs[needed][theirs[needed].duplicated()]):
        raise InputError(f"{title} has the {kind} {repeated[0]} more than once. Keep one row for it.")
    rows = theirs[needed].get_indexer(ours)
    if len(absent := ours[rows < 0]):
        raise InputError(
            f"{title} has no row for the {kind} {absent[0]} ({len(absent):,} of {len(ours):,} are absent). {remedy}"
        )
    return needed[rows]


def rows_by_sample(ours: Samples, theirs: Samples, title: str, remedy: str) -> Rows:
    """For each of our samples, its row on the side that has this title."""
    own, other = ours.keys_for(theirs)
    if own.nunique() < ours.joined(" ").nunique():
        raise InputError(
            f"The id {own[own.duplicated()][0]} is that of samples in several families. Give {title} a column FID too."
        )
    return _rows(own, other, "sample", title, remedy)


def _texts(times: pd.Index, spelling: str) -> pd.Index:
    """So that any calendars compare."""
    fraction = ".%f" if isinstance(times, pd.DatetimeIndex) else ".000000"
    return pd.Index(times.strftime(spelling + fraction * spelling.endswith("%S")))


def rows_by_time(ours: tuple[pd.Index, pd.Index], theirs: tuple[pd.Index, pd.Index], title: str, remedy: str) -> Rows:
    """Each side is its times, and those on its local clock. Failing the instants, the days or months must pair off."""
    exact = _texts(ours[0], RESOLUTIONS[0]), _texts(theirs[0], RESOLUTIONS[0])
    for spelling in () if exact[0].isin(exact[1]).all() else RESOLUTIONS[1:]:
        own, other = _texts(ours[1], spelling), _texts(theirs[1], spelling)
        if own.nunique() == ours[0].nunique() and other.is_unique and own.isin(other).all():
            return other.get_indexer(own)
    return _rows(*exact, "time", title, remedy)


def listed(labels: pd.Index, asked: pd.Index, as_given: Any, kind: str, title: str, remedy: str) -> NDArray[np.bool_]:
    """Which labels are asked for. If there is a `remedy` for it, one of them that repeats is refused."""
    if len(unknown := np.flatnonzero(~asked.isin(labels))):
        more = f", nor {len(unknown) - 1:,} more of those listed" if len(unknown) > 1 else ""
        raise InputError(f"There is no {kind} {as_given[unknown[0]]!r} in {title}{more}. Correct the list.")
    kept = labels.isin(asked)
    if remedy and len(repeated := labels[kept & labels.duplicated()]):
        raise InputError(f"The name {repeated[0]!r} is ambiguous: {title} has it more than once. {remedy}.")
    return kept


def listed_samples(ours: Samples, lines: list[str], title: str) -> NDArray[np.bool_]:
    """Which are in a list. A line is an id, or begins with a family and an id as in a .fam file."""
    known = set(ours.ids)
    rows = [[line] if line in known else line.replace(",", " ").split() for line in lines]
    rows = [row for row in rows if row and (row[0] in known or row[0].upper() not in ("FID", "IID"))]
    kept = np.zeros(len(ours.ids), bool)
    for width in (1, 2):
        if not (own := [row[:width] for row in rows if min(len(row), 2) == width]):
            continue
        keys, asked = ours.keys_for(Samples(*map(as_ids, np.transpose(own)[::-1])))
        remedy = "Rename them" if ours.families is None else "Give each sample's family before its id"
        kept |= listed(keys, asked, asked, "sample", title, remedy)
    return kept
