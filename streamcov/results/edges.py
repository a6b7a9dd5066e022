"""The Parquet parts under OUT/edges. `more` names the float64 columns that follow i, j, r and n."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.storage import is_url, make_folder, replacing

EDGES = "edges"
PARTS = "part-*.parquet"
GROUP_EDGES = 2**17
Columns = dict[str, NDArray[Any]]


def edge_bytes(more: Sequence[str] = ()) -> int:
    """About, on disk: floats do not compress, and the rest nearly vanishes."""
    return 9 + 8 * len(more)


def sizes(columns: Mapping[Any, Any]) -> Any:
    """What is compared with the threshold: the adaptive score, else the covariance, else r."""
    return abs(columns.get("score", columns.get("s", columns["r"])))


def _schema(more: Sequence[str]) -> pa.Schema:
    kinds = {"i": pa.int32(), "j": pa.int32(), "r": pa.float64(), "n": pa.int32()} | dict.fromkeys(more, pa.float64())
    return pa.schema(pa.field(name, kind, nullable=False) for name, kind in kinds.items())


def _open_part(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Nulls, dictionaries and the statistics of floats would double the time to write."""
    counts = dict.fromkeys("ijn", "DELTA_BINARY_PACKED")
    return pq.ParquetWriter(
        path, schema, compression="none", use_dictionary=False, column_encoding=counts, write_statistics=["i", "j"]
    )


class EdgeWriter:
    """Gathers edges into row groups. Without edges it makes no file."""

    def __init__(self, path: Path, more: Sequence[str]) -> None:
        self._path, self._schema = path, _schema(more)
        self._waiting: list[Mapping[str, NDArray[Any]]] = []
        self._count = 0
        self._writer: pq.ParquetWriter | None = None
        self.n_bytes = 0

    def add(self, columns: Mapping[str, NDArray[Any]]) -> None:
        if count := len(columns["r"]):
            self._waiting.append(columns)
            self._count += count
        if self._count >= GROUP_EDGES:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        columns = [
            np.concatenate([batch[column.name] for batch in self._waiting], dtype=column.type.to_pandas_dtype())
            for column in self._schema
        ]
        self._writer = self._writer or _open_part(self._path, self._schema)
        self._writer.write_table(pa.table(columns, schema=self._schema))
        self._waiting, self._count = [], 0

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self.n_bytes = self._path.stat().st_size


@contextmanager
def edge_writer(folder: Path, name: str, more: Sequence[str]) -> Iterator[EdgeWriter]:
    """Writes one part, whole or not at all."""
    with replacing(folder / EDGES / PARTS.replace("*", name)) as path, closing(EdgeWriter(path, more)) as writer:
        yield writer
        writer.flush()


def write_empty_part(folder: Path, more: Sequence[str]) -> None:
    """So that a graph without edges still reads with its columns."""
    with replacing(make_folder(folder / EDGES) / PARTS.replace("*", "schema")) as path:
        _open_part(path, _schema(more)).close()


def list_parts(folder: Path) -> dict[str, Path]:
    """By the names that they were written under."""
    return {path.stem.removeprefix("part-"): path for path in sorted((folder / EDGES).glob(PARTS))}


def _files(parts: Iterable[Path]) -> dict[str, Any]:
    """As Arrow is told of them."""
    paths: list[Any] = list(parts)
    if is_url(paths[0]):
        return {"source": [path.path for path in paths], "filesystem": paths[0].fs}
    return {"source": [str(path) for path in paths]}


def count_edges(parts: Mapping[str, Path]) -> int:
    count = 0
    for path in parts.values():
        with path.open("rb") as file:
            count += pq.read_metadata(file).num_rows
    return count


def checked_parts(folder: Path, n_edges: int) -> dict[str, Path]:
    parts, remedy = list_parts(folder), "Run its command again with --overwrite."
    try:
        found = count_edges(parts)
    except pa.ArrowInvalid as error:
        raise InputError(f"A part of {folder / EDGES} is damaged. {remedy}") from error
    if found != n_edges or not parts:
        raise InputError(f"{folder} holds {found:,} edges, not {n_edges:,}. {remedy}")
    return parts


def read_batches(path: Path) -> Iterator[Columns]:
    with path.open("rb") as stream, pq.ParquetFile(stream) as file:
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, use_threads=False)
            yield {name: table[name].to_numpy() for name in table.column_names}


def read_table(parts: Mapping[str, Path], filters: Any = None, columns: list[str] | None = None) -> pa.Table:
    return pq.read_table(**_files(parts.values()), partitioning=None, filters=filters, columns=columns)


def read_edges(parts: Mapping[str, Path], filters: Any = None) -> pd.DataFrame:
    return read_table(parts, filters).sort_by([("i", "ascending"), ("j", "ascending")]).to_pandas()
