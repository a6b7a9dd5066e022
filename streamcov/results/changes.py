"""OUT/changes.parquet: the edges that an update gained and lost."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamcov.results.edges import checked_parts, list_parts, read_table
from streamcov.results.folder import CHANGES
from streamcov.results.formats import write_parquet
from streamcov.results.labels import as_arrays, with_labels
from streamcov.results.stored import Stored
from streamcov.storage import replacing

EDGE_BYTES = 160  # of memory, for an edge of either graph while they are compared


def _ranges(degrees: Any, most: int) -> Iterator[tuple[int, int]]:
    """Of positions, with about that many edges at most."""
    starts = np.flatnonzero(np.diff(np.cumsum(degrees) // (2 * most), prepend=-1)).tolist()
    return zip(starts, [*starts[1:], len(degrees)], strict=True)


def _absent(keys: Any, others: Any) -> Any:
    others = np.append(np.sort(others), -1)
    return np.flatnonzero(others[others[:-1].searchsorted(keys)] != keys)


def write_changes(earlier: Stored, folder: Path, degree: Any, memory: int) -> dict[str, int]:
    """Compare the edges in `folder` with the earlier ones. A lost edge has the r that it had."""
    assert earlier.facts.graph
    sides = list_parts(folder), checked_parts(earlier.folder, earlier.facts.graph.edges)
    labels = as_arrays(earlier.labels.plain_table())
    counts = {"gained": 0, "lost": 0}

    def changes() -> Iterator[pa.Table]:
        for first, stop in _ranges(degree + earlier.variables["degree"].values.ravel(), memory // EDGE_BYTES):
            tables = [read_table(parts, [("i", ">=", first), ("i", "<", stop)], ["i", "j", "r"]) for parts in sides]
            keys = [table["i"].to_numpy().astype(np.int64) << 32 | table["j"].to_numpy() for table in tables]
            for change, table, own, others in zip(counts, tables, keys, keys[::-1], strict=True):
                rows = _absent(own, others)
                table = table.take(rows[np.argsort(own[rows])])
                counts[change] += len(table)
                table = with_labels({name: table[name] for name in table.column_names}, labels)
                yield table.add_column(0, "change", pa.repeat(change, len(table)))

    with replacing(folder / CHANGES) as path:
        write_parquet(path, changes())
    return counts
