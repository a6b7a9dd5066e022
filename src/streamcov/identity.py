"""What tells one run from another: its options, its files, its variables and its values."""

import hashlib
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from streamcov.kernels.checksum import checksum
from streamcov.options import RUNNING, TABLES, Options, declarations
from streamcov.runtime.execute import Executor
from streamcov.runtime.grid import spans
from streamcov.runtime.journal import digest
from streamcov.runtime.panels import Panels
from streamcov.runtime.plan import Plan
from streamcov.sources.opening import files_behind
from streamcov.sources.source import Source
from streamcov.storage import listing


def of_options(recorded: dict[str, Any], splits: Any, parts: tuple[str, ...]) -> str:
    """Those that shape the result. Splits that were given as rows are not among the `recorded` ones."""
    shaping = [recorded[name] for name in declarations(parts) if name not in RUNNING]
    return digest(parts, splits if isinstance(splits, tuple) else None, shaping)


def of_files(data: Any, options: Options) -> str | None:
    """Their sizes and times, which show without reading them that nothing was written. None for an object."""
    lists = [text.partition("=@")[2] for text in options.select if "=@" in text]
    inputs = [data, *lists, *(table for name in TABLES if (table := getattr(options, name)) is not None)]
    found = [files_behind(each) for each in inputs]
    if not all(found):
        return None
    return digest([sorted(listing(path).items()) for paths in found for path in paths])


def of_variables(source: Source) -> str:
    """Their shape and labels."""
    labels = hashlib.sha256()
    for name, label in sorted(source.labels().items()):
        values = label.values.ravel()
        values = values if values.dtype.kind in "biufO" else values.astype(object)
        labels.update(name.encode() + pd.util.hash_array(values, categorize=False).tobytes())
    return digest(source.shape(source.variable_dims), labels.hexdigest())


def _checksums(values: Panels, panel: slice, first_rows: int) -> tuple[int, int]:
    bits = values.read(panel).view(f"u{values.dtype.itemsize}")
    return int(checksum(bits, panel.start, 0, first_rows)), int(checksum(bits, panel.start, first_rows, bits.shape[1]))


def of_values(values: Panels, first_rows: int, plan: Plan, executor: Executor) -> tuple[str, str]:
    """Of the first rows of the prepared values, and of them all."""
    panels = spans(0, values.variables.size, plan.whole_variables(plan.n))
    calls = [partial(_checksums, values, panel, min(first_rows, plan.n)) for panel in panels]
    first, rest = np.array(executor.run_small("Checksum", calls), np.uint64).sum(axis=0).tolist()
    return f"{first:016x}", f"{(first + rest) % 2**64:016x}"
