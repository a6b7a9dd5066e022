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
FEWEST_STEPS = 12


def has_role(name: str, *roles: str) -> bool:
    return any(re.fullmatch(USUAL_NAMES[role], key_of(name)) for role in roles)


def is_id_like(name: str) -> bool:
    """Such as batch_id or GeneID, but not lipid or BID."""
    return bool(re.search(r"(?i:[_. ]id)$|[a-z]I[Dd]$", name))


def _is_leading_label(name: str, values: NDArray[np.floating], beside: bool) -> bool:
    """The same name further on, or over other values, may be that of a gene or a gas."""
    if not len(values) or (values % 1).any():
        return False
    is_counter = has_role(name, "counter") and bool((np.diff(values) > 0).all())
    is_series = has_role(name, "series") and 2 * len(set(values)) <= len(values)
    is_id = has_role(name, "id", "name") or is_id_like(name)
    return is_id or are_compact_dates(values) or (not beside and (is_counter or is_series))


def _doubt(first: NDArray[np.floating], others: NDArray[np.floating], transposed: bool) -> str | None:
    """Why the first column of numbers may be no variable."""
    steps = np.diff(first)
    if len(steps) >= FEWEST_STEPS and steps[0] and np.allclose(steps, steps[0], 1e-4, 0):
        return None if np.allclose(np.diff(others, 2), 0) else "runs in even steps, as a counter does"
    is_distinct = transposed and len(set(first)) == len(first) > 3 and not (first % 1).any()
    if is_distinct and (np.mean(others % 1 > 0) > 0.9 or np.median(first) > 2 * np.nanmax(abs(others))):
        return "holds distinct whole numbers unlike the other columns', as ids are"
    return None


def split_columns(table: Table, transposed: bool, request: Request) -> tuple[list[int], list[int]]:
    """The columns of values and of labels. --var and --labels have the last word."""
    names, options = table.names, request.options
    present = [k for k in at_the_ends(names) if k not in table.unused]
    given = {find_column(table, name, "--labels") for name in options.labels if name != NO_LABELS or name in names}
    times = {k for k in present if has_role(names[k], "time")} | set(date_parts(names).values())
    labels = (
        {k for k, is_numeric in enumerate(table.numeric) if not is_numeric} - table.unused | table.index | times | given
    )
    labels |= set(range(len(PEDIGREE))) if list(map(key_of, names[: len(PEDIGREE)])) == PEDIGREE else set()
    labels |= {k for k in present[-1:] if names[k].lower() in ("id", "sample_id", "iid", "index", "")}
    if transposed or (key_of(names[0]) == "geneid" and not request.beside):  # the other columns are samples
        labels |= {k for k in present if names[k] and (has_role(names[k], "position", "name", "id") or is_id_like(names[k]))}
    if times and not request.beside:
        labels |= {k for k in present if key_of(names[k]) == "hour"}
    leading = [k for k in present if k not in labels][:12]
    for place, (k, values) in enumerate(zip(leading, sample := table.first_values(leading), strict=True)):
        values = values[~np.isnan(values)]
        if (k < 2 and has_role(names[k], "id") and (names[k] or not k)) or (
            names[k] and _is_leading_label(names[k], values, request.beside)
        ):
            labels.add(k)
            continue
        is_settled = options.labels or options.var or request.beside or len(leading) - place < 3
        if not is_settled and (doubt := _doubt(values, sample[place + 1 :], transposed)):
            raise InputError(
                f"In {table.title}, the column {names[k]!r} {doubt}. Give --labels {names[k]!r} if it is a label, or "
                f"--labels {NO_LABELS} if it is data."
            )
        if k:
            break
    values = sorted({find_column(table, name, "--var") for name in options.var})
    values = values or [k for k in range(len(names)) if k not in labels and k not in table.unused]
    return values, sorted(labels.difference(values))


def refuse_long(
    title: str, time: "pd.Series[str] | None", labels: dict[str, "pd.Series[str]"], values: list[str]
) -> None:
    """A table with one reading in each row would pass for a wide one, with all its series in one variable."""
    keys = pd.DataFrame({name: column for name, column in labels.items() if 1 < column.nunique() <= len(column) / 2})
    if keys.empty or any(column.is_unique for name, column in labels.items() if name and (has_role(name, "id") or is_id_like(name))):
        return
    if time is None and (values[1:] or keys.shape[1] < 2 or keys.duplicated().any()):
        return
    if time is not None:
        if time.duplicated().mean() < 0.25 or keys.assign(**{"": time}).duplicated().mean() > 0.1:
            return
        keys.insert(0, time.name, time, allow_duplicates=True)
    raise InputError(
        f"In {title}, the {'times in' if time is not None else 'values of'} {keys.columns[0]!r} are repeated for each "
        f"{keys.columns[1]}, so it seems to have one reading in each row. Give --long {','.join([*keys, values[-1]])} "
        f"to read it so, or --labels {NO_LABELS} if each row is an observation."
    )
