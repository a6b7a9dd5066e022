"""The Parquet parts under OUT/edges."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from streamcov.runtime.panels import replacing

EDGES = "edges"
PARTS = "part-*.parquet"
SCHEMA = pa.schema([("i", pa.int32()), ("j", pa.int32()), ("r", pa.float64()), ("n", pa.int32())])
EDGE_BYTES = 9  # about, on disk: r does not compress, and the rest nearly vanishes
GROUP_EDGES = 2**17


def _open_part(path: Path) -> pq.ParquetWriter:
    ends = dict.fromkeys("ij", "DELTA_BINARY_PACKED")
    return pq.ParquetWriter(path, SCHEMA, compression="none", use_dictionary=["n"], column_encoding=ends)


class EdgeWriter:
    """Gathers edges into row groups. Without edges it makes no file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._waiting: list[tuple[NDArray[np.generic], ...]] = []
        self._count = 0
        self._writer: pq.ParquetWriter | None = None
        self.n_bytes = 0

    def add(
        self, i: NDArray[np.integer], j: NDArray[np.integer], r: NDArray[np.float64], n: NDArray[np.integer]
    ) -> None:
        if len(r):
            self._waiting.append((i.astype(np.int32), j.astype(np.int32), r, n.astype(np.int32)))
            self._count += len(r)
        if self._count >= GROUP_EDGES:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        columns = [np.concatenate(parts) for parts in zip(*self._waiting, strict=True)]
        self._writer = self._writer or _open_part(self._path)
        self._writer.write_table(pa.table(columns, schema=SCHEMA))
        self._waiting, self._count = [], 0

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self.n_bytes = self._path.stat().st_size


@contextmanager
def edge_writer(folder: Path, name: str) -> Iterator[EdgeWriter]:
    """Writes one part, whole or not at all."""
    with replacing(folder / EDGES / PARTS.replace("*", name)) as path, closing(EdgeWriter(path)) as writer:
        yield writer
        writer.flush()


def write_empty_part(folder: Path) -> None:
    """So that a graph without edges still reads with its columns."""
    (folder / EDGES).mkdir()
    _open_part(folder / EDGES / PARTS.replace("*", "schema")).close()


def read_edges(folder: Path) -> pd.DataFrame:
    parts = [str(path) for path in (folder / EDGES).glob(PARTS)]
    table = pq.read_table(parts, schema=SCHEMA, partitioning=None) if parts else SCHEMA.empty_table()
    return table.sort_by([("i", "ascending"), ("j", "ascending")]).to_pandas()
