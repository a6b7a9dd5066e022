"""What tells one run from another: its options, its files, its variables and its values."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streamcov.errors import public
from streamcov.estimators.base import Run
from streamcov.kernels.checksum import checksum
from streamcov.options import RUNNING, TABLES, Options, declarations
from streamcov.prepared.recipe import Recipe
from streamcov.results.recorded import files_in
from streamcov.runtime.grid import spans
from streamcov.runtime.journal import digest
from streamcov.runtime.panels import Panels
from streamcov.sources.files import expand, files_behind, patterns_in
from streamcov.sources.source import Source
from streamcov.storage import stamps


def of_options(recorded: dict[str, Any], splits: Any, names: tuple[str, ...]) -> str:
    """Those that shape the result. Splits that were given as rows are not among the `recorded` ones."""
    shaping = [recorded[name] for name in declarations(names) if name not in RUNNING]
    return digest(names, splits if isinstance(splits, tuple) else None, public(shaping))


def files_read(data: Any, options: Options) -> list[Path]:
    return files_behind(data) + [path for name in files_in(options.recorded()) for path in expand(name)]


def of_files(files: list[Path], data: Any, options: Options) -> str | None:
    """What shows without reading them that nothing was written. None for an object, and where that is not sure."""
    if not patterns_in(data) or "a DataFrame" in (options.recorded()[name] for name in TABLES):
        return None
    states = [stamps(path) for path in files]
    return digest(states) if all(states) else None


def of_times(recipe: Recipe) -> str | None:
    clocks = [pd.util.hash_array(np.asarray(times)) for times in (recipe.times, recipe.local) if times is not None]
    return hashlib.sha256(np.concatenate(clocks).tobytes()).hexdigest()[:16] if clocks else None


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


def of_values(values: Panels, first_rows: int, run: Run) -> tuple[str, str]:
    """Of the first rows, and of them all."""
    panels = spans(0, values.variables.size, run.plan.whole_variables(values.rows.size))
    calls = [partial(_checksums, values, panel, min(first_rows, values.rows.size)) for panel in panels]
    first, rest = np.array(run.executor.run_small("Checksum", calls), np.uint64).sum(axis=0).tolist()
    return f"{first:016x}", f"{(first + rest) % 2**64:016x}"
