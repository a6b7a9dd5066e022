"""Which columns of a wide table are variables: by what the file declares, and then by their usual names.

Ids, counters, positions and compact dates are numbers too. Where a column may be one, the run stops.
"""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.sources.source import Request
from streamcov.sources.tables.columns import at_the_ends, find_column, key_of
from streamcov.sources.tables.table import Table
from streamcov.sources.tables.times import are_compact_dates, date_parts

NO_LABELS = "none"
USUAL_NAMES = {
    "time": "(date|time|datetime|timestamp)(utc|gmt|local|start|end|s|sec|ms|min)?|epoch|datum|zeit|fecha|unixtime",
    "id": "iid|sampleid|samples?|id|eid|subject|subjectid|participant|patient|cell|barcode|fid|index|(unnamed0)?",
    "name": "gene(id|name|symbol)?|entrez(gene)?(id)?|symbol|name|probe(set)?(id)?|feature|idref|snp",
    "counter": "rec(ord|no|num)?|row(no|num)?|n[or]?|num(ber)?|seq(uence)?|counter|scan|step|frame|obs|day|[ikt]",
    "series": "station|sensor|site|device|node|location",
    "position": "chr(om(osome)?)?|start|end|stop|length|strand|pos(ition)?|bp|cm|lat(itude)?|lon(gitude)?|wavelength",
}
PEDIGREE = ["fid", "iid", "pat", "mat", "sex", "phenotype"]  # before the dosages of PLINK's .raw
FEWEST_STEPS, MOST_LEADING = 12, 12


def has_role(name: str, *roles: str) -> bool:
    return any(re.fullmatch(USUAL_NAMES[role], key_of(name)) for role in roles)


def is_id_like(name: str) -> bool:
    """Such as batch_id or GeneID, but not lipid or BID."""
    return bool(re.search(r"(?i:[_. ]id)$|[a-z]I[Dd]$", name))


def _is_label(name: str, values: NDArray[np.floating], is_leading: bool, beside: bool) -> bool:
    """By its name and its first values. The same name over other values may be that of a gene or a gas."""
    if not name or not len(values) or (values % 1).any():
        return False
    if is_leading and (has_role(name, "id", "name") or is_id_like(name) or are_compact_dates(values)):
        return True
    rises = bool((np.diff(values) > 0).all()) and (is_leading or len(values) > FEWEST_STEPS)
    repeats = is_leading and 2 * len(set(values)) <= len(values)
    return not beside and (
        is_id_like(name) or (rises and has_role(name, "counter")) or (repeats and has_role(name, "series"))
    )


def _refuse_doubtful(
    title: str, name: str, first: NDArray[np.floating], others: NDArray[np.floating], transposed: bool
) -> None:
    steps, doubt = np.diff(first), None
    if len(steps) >= FEWEST_STEPS and steps[0] and np.allclose(steps, steps[0], 1e-4, 0):
        doubt = None if np.allclose(np.diff(others, 2), 0) else "runs in even steps, as a counter does"
    elif transposed and len(set(first)) == len(first) > 3 and not (first % 1).any():
        is_apart = np.mean(others % 1 > 0) > 0.9 or np.median(first) > 2 * np.fmax.reduce(abs(others), axis=None)
        doubt = "holds distinct whole numbers unlike the other columns', as ids are" if is_apart else None
    if doubt:
        raise InputError(
            f"In {title}, the column {name!r} {doubt}. Give --labels {name!r} if it is a label, or "
            f"--labels {NO_LABELS} if it is data."
        )


def _labels_by_name(table: Table, ends: list[int], transposed: bool, beside: bool) -> set[int]:
    """Among the columns at the table's `ends`."""
    names = table.names
    labels = {k for k in ends if has_role(names[k], "time")} | set(date_parts(names).values())
    if labels and not beside:
        labels |= {k for k in ends if key_of(names[k]) == "hour"}
    labels |= {k for k in ends[:2] if has_role(names[k], "id") and (names[k] or not k)}
    labels |= {k for k in ends[-1:] if names[k].lower() in ("id", "iid", "index", "")}
    if list(map(key_of, names[: len(PEDIGREE)])) == PEDIGREE:
        labels |= set(range(len(PEDIGREE)))
    if transposed or (key_of(names[0]) == "geneid" and not beside):  # the other columns are samples
        labels |= {k for k in ends if names[k] and has_role(names[k], "position", "name", "id")}
    return labels


def _labels_by_value(table: Table, columns: list[int], transposed: bool, request: Request) -> set[int]:
    """Among these columns of numbers. The first ones that are no labels may be in doubt."""
    names, options, leading = table.names, request.options, columns[:MOST_LEADING]
    later = [k for k in columns[MOST_LEADING:] if has_role(names[k], "counter") or is_id_like(names[k])]
    sample, labels = table.first_values(leading + later), set[int]()
    for place, (k, values) in enumerate(zip(leading + later, sample, strict=True)):
        values, is_leading = values[~np.isnan(values)], place == len(labels) and place < len(leading)
        if _is_label(names[k], values, is_leading, request.beside):
            labels.add(k)
        elif is_leading and len(leading) - place > 2 and not (options.labels or request.beside):
            _refuse_doubtful(table.title, names[k], values, sample[place + 1 : len(leading)], transposed)
    return labels


def split_columns(table: Table, transposed: bool, request: Request) -> tuple[list[int], list[int]]:
    """The columns of values and of labels. --var and --labels have the last word."""
    names, options = table.names, request.options
    ends = [k for k in at_the_ends(names) if k not in table.unused]
    labels = {k for k, is_numeric in enumerate(table.numeric) if not is_numeric and k not in table.unused} | table.index
    labels |= {find_column(table, name, "--labels") for name in options.labels if name != NO_LABELS or name in names}
    labels |= _labels_by_name(table, ends, transposed, request.beside)
    if not options.var:
        labels |= _labels_by_value(table, [k for k in ends if k not in labels], transposed, request)
    values = sorted({find_column(table, name, "--var") for name in options.var})
    values = values or [k for k in range(len(names)) if k not in labels and k not in table.unused]
    return values, sorted(labels.difference(values))


def refuse_long(
    title: str, time: "pd.Series[str] | None", labels: dict[str, "pd.Series[str]"], values: list[str]
) -> None:
    """A table with one reading in each row would pass for a wide one, with all its series in one variable."""
    keys = pd.DataFrame({name: column for name, column in labels.items() if 1 < column.nunique() <= len(column) / 2})
    if keys.empty or any(
        column.is_unique for name, column in labels.items() if name and (has_role(name, "id") or is_id_like(name))
    ):
        return
    if time is None and (values[1:] or keys.shape[1] < 2 or keys.duplicated().any()):
        return
    for name in list(keys):  # a city says nothing that its station does not
        if keys.shape[1] > 1 + (time is None) and keys.drop(columns=name).duplicated().sum() == keys.duplicated().sum():
            del keys[name]
    if time is not None:
        if time.duplicated().mean() < 0.25 or keys.assign(**{"": time}).duplicated().mean() > 0.1:
            return
        keys.insert(0, time.name, time, allow_duplicates=True)
    raise InputError(
        f"In {title}, the {'times in' if time is not None else 'values of'} {keys.columns[0]!r} are repeated for each "
        f"{keys.columns[1]}, so it seems to have one reading in each row. Give --long {','.join([*keys, values[-1]])} "
        f"to read it so, or --labels {NO_LABELS} if each row is an observation."
    )
