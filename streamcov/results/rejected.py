"""OUT/rejected.parquet: the strongest pairs that reach the threshold and are no edges."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from streamcov.errors import InputError
from streamcov.results.folder import REJECTED
from streamcov.results.labels import Labels
from streamcov.storage import replacing
from streamcov.summary import AllRejected, GraphSummary

MOST_REJECTED, MOST_NAMED = 100_000, 10
TOO_NEAR = "too near"
REJECTED_DEGREE = "rejected_degree"


def write_rejected(folder: Path, table: pd.DataFrame) -> None:
    """Without rows there is no file."""
    if len(table):
        with replacing(folder / REJECTED) as path:
            pq.write_table(pa.Table.from_pandas(table, preserve_index=False), path)


def read_rejected(folder: Path, graph: GraphSummary) -> pd.DataFrame:
    if graph.rejected_kept == 0 or not graph.not_significant + graph.too_near:
        ends = np.zeros(0, np.int32)
        return pd.DataFrame({"i": ends, "j": ends, "r": np.zeros(0), "reason": np.zeros(0, object)})
    if not (folder / REJECTED).exists():
        raise InputError(f"{folder} does not hold its rejected pairs. Run its command again with --overwrite.")
    with (folder / REJECTED).open("rb") as file:
        return pq.read_table(file).to_pandas()


def all_rejected(per_variable: dict[str, Any], labels: Callable[[], Labels]) -> AllRejected:
    """How many variables have rejected pairs and no edge, and the names of those with the most."""
    rejected = per_variable.get(REJECTED_DEGREE, 0) * (per_variable["degree"] == 0)
    count = int(np.count_nonzero(rejected))
    named = np.argsort(-rejected, kind="stable")[: min(count, MOST_NAMED)]
    return AllRejected(count=count, names=labels().names(named) if count else [])
