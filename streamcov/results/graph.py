"""The graph of a result. Values are read from OUT when they are asked for."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.kernels.sparse import join, roots
from streamcov.results.describe import as_html, graph_lines
from streamcov.results.edges import Columns, checked_parts, read_batches, read_edges
from streamcov.results.estimate import Entries
from streamcov.results.rejected import read_rejected
from streamcov.results.store import read_group
from streamcov.results.stored import Stored, check_fits

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TABLE_BYTES, NETWORKX_BYTES = 96, 600  # for each edge, at the peak


class Graph:
    """Every pair of variables whose |r|, or other score, reaches the threshold."""

    def __init__(self, stored: Stored) -> None:
        self._stored = stored
        self.summary: dict[str, Any] = stored.summary["graph"]
        self.threshold: float = self.summary["threshold"]
        self.n_edges: int = self.summary["edges"]
        self.effective_n: float = stored.summary["effective_n"]

    @property
    def _parts(self) -> dict[str, Path]:
        return checked_parts(self._stored.folder, self.n_edges)

    @cached_property
    def edges(self) -> pd.DataFrame:
        """The columns i < j (positions in the flattened input), r, n and any others, sorted by i and j."""
        check_fits(self.n_edges * TABLE_BYTES, "The edges", "batches(), neighbors() or export()")
        return read_edges(self._parts)

    @cached_property
    def rejected(self) -> pd.DataFrame:
        """Up to 100,000 pairs that reach the threshold and are no edges, the strongest first: i, j, r and `reason`."""
        return read_rejected(self._stored.folder, self.summary)

    def batches(self) -> Iterator[Columns]:
        """The same columns, a batch of edges at a time and in no order."""
        return (batch for path in self._parts.values() for batch in read_batches(path))

    def entries(self) -> Iterator[Entries]:
        """Batches of (i, j, r), or of (i, j, s) under the other two scores."""
        return (Entries(batch["i"], batch["j"], batch.get("s", batch["r"])) for batch in self.batches())

    @cached_property
    def curves(self) -> xr.Dataset:
        """Over `threshold`: the `edges`, which are `sampled` below t, and those that `chance` would give."""
        return read_group(self._stored.folder, "graph")

    @property
    def counts(self) -> xr.DataArray:
        """How many edges reach each `threshold`."""
        return self.curves["edges"]

    @property
    def cv(self) -> xr.DataArray | None:
        """The cross-validation loss over `threshold`, if that was the rule."""
        return self.curves["cv"].rename(cv_threshold="threshold") if "cv" in self.curves else None

    @property
    def splits(self) -> list[NDArray[np.intp]]:
        """The row numbers that each split of the cross-validation held out."""
        return [np.flatnonzero(rows) for rows in self.curves.get("held_out", [])]

    @property
    def variables(self) -> xr.Dataset:
        return self._stored.variables

    @property
    def degree(self) -> xr.DataArray:
        """Each variable's number of edges, on the input's dimensions and coordinates."""
        return self.variables["degree"]

    def above(self, threshold: Any, out: str | os.PathLike[str] | None = None, **options: Any) -> "Graph":
        """The edges that reach a higher threshold, as a new result. It needs neither the input nor a sweep."""
        return Graph(self._stored.reader.raised(self._stored, out, threshold=threshold, **options))

    def to_sparse(self) -> "csr_array":
        """The p × p matrix of `entries`, with both triangles and no diagonal."""
        from streamcov.results.algebra import SPARSE_BYTES, sparse_matrix

        check_fits(self.n_edges * SPARSE_BYTES, "The matrix", "components(), neighbors() or export()")
        return sparse_matrix(self.entries(), self._stored.summary["p"])

    def neighbors(self, label: Any = None, **coordinates: Any) -> pd.DataFrame:
        """One variable's partners by position, with their labels and edges, the strongest first.

        Give its name or position, or coordinates: ``lat=0, lon=210``.
        """
        own = self._stored.labels.position(coordinates or label)
        edges = read_edges(self._parts, [[("i", "=", own)], [("j", "=", own)]])
        edges = edges.set_index(edges.pop("i").astype(int) + edges.pop("j") - own)
        names = self._stored.labels.table.loc[edges.index]
        table = names.rename(columns={name: f"{name}_" for name in edges}).join(edges)
        return table.sort_values("r", key=abs, ascending=False, kind="stable")

    def components(self) -> xr.DataArray:
        """Each variable's connected component, numbered from 0 for the largest, on the input's grid. −1 if skipped."""
        labels = self._stored.labels
        parents = np.arange(labels.status.size)
        for batch in self.batches():
            join(parents, batch["i"], batch["j"])
        _, members, sizes = np.unique(roots(parents)[labels.used], return_inverse=True, return_counts=True)
        numbers = np.full(len(parents), -1)
        numbers[labels.used] = np.argsort(np.argsort(-sizes, kind="stable"))[members]
        return labels.on_grid(numbers, "component")

    def to_networkx(self) -> Any:
        """The nodes are the usable variables' positions, with their labels. An edge's `weight` is its |r|."""
        try:
            import networkx
        except ImportError as error:
            raise InputError("to_networkx() needs NetworkX. Install it: pip install networkx.") from error
        labels = self._stored.labels
        check_fits((self.n_edges + len(labels.used)) * NETWORKX_BYTES, "NetworkX", "components() or export()")
        graph = networkx.from_pandas_edgelist(self.edges.assign(weight=abs(self.edges["r"])), "i", "j", edge_attr=True)
        graph.add_nodes_from(labels.used.tolist())
        networkx.set_node_attributes(graph, labels.table.loc[labels.used].to_dict("index"))
        return graph

    def export(self, path: str | os.PathLike[str], select: Any = (), overwrite: bool = False) -> None:
        """As ``streamcov export --what graph``."""
        from streamcov.results.export import export

        export(self._stored, path, "graph", select, overwrite)

    def __repr__(self) -> str:
        return "\n".join(graph_lines(self.summary))

    def _repr_html_(self) -> str:
        return as_html(repr(self))
