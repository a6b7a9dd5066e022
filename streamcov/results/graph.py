"""The graph of a result. Values are read from OUT when they are asked for."""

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
from streamcov.prepared.null_law import two_sided_tail
from streamcov.results.describe import graph_lines
from streamcov.results.edges import Columns, checked_parts, read_batches, read_edges
from streamcov.results.estimate import Entries
from streamcov.results.export import File, Pairs, Selections, export, in_batches
from streamcov.results.labels import Variable, as_arrays, with_labels
from streamcov.results.rejected import read_rejected
from streamcov.results.store import described, read_group
from streamcov.results.stored import Stored, View, check_fits

if TYPE_CHECKING:
    import networkx
    from scipy.sparse import csr_array

TABLE_BYTES, NETWORKX_BYTES = 96, 600  # for each edge, at the peak
MOST_SORTED = 2**22  # edges in an exported table; more are streamed, in no order


class Graph(View):
    """Every pair of variables whose |r|, or other score, reaches the threshold and passes the rule.

    Attributes
    ----------
    threshold : float
        The least |r|, or other score, of an edge.
    n_edges : int
        The number of edges.
    effective_n : float
        The number of independent observations that the rows are worth.
    summary : dict
        What summary.json holds under "graph".

    Examples
    --------
    >>> import numpy as np
    >>> import streamcov
    >>> noise = np.random.default_rng(0).standard_normal((500, 7))
    >>> x = noise[:, :-1] + noise[:, 1:]  # each variable shares a term with the next
    >>> graph = streamcov.correlation_graph(x, threshold=0.3, quiet=True)
    >>> graph.n_edges, graph.degree.values.tolist()
    (5, [1, 2, 2, 2, 2, 1])
    >>> sorted(graph.neighbors(2).index)
    [1, 3]
    >>> graph.above(0.9, quiet=True).n_edges
    0
    """

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        assert stored.facts.graph
        self._facts = stored.facts.graph
        self.summary: dict[str, Any] = stored.summary["graph"]
        self.threshold: float = self._facts.threshold
        self.n_edges: int = self._facts.edges
        self.effective_n: float = stored.facts.effective_n

    @property
    def _parts(self) -> dict[str, Path]:
        return checked_parts(self._stored.folder, self.n_edges)

    @cached_property
    def edges(self) -> pd.DataFrame:
        """All edges, sorted by i and j.

        Returns
        -------
        pandas.DataFrame
            `i` < `j` are positions in the flattened input, `r` is the correlation and `n` the number of rows that the
            pair shares. `distance`, the covariance `s` and the adaptive `score` follow if the run has them.
        """
        check_fits(self.n_edges * TABLE_BYTES, "The edges", "batches(), neighbors() or export()")
        return read_edges(self._parts)

    def table(self) -> pd.DataFrame:
        """The edges, with both ends' labels and coordinates, and with p-values under the rules fwer and fdr.

        Returns
        -------
        pandas.DataFrame
            The columns of `edges`, and after `i` and `j` each label as NAME_i and NAME_j. Under fwer and fdr the last
            column is `student_p_value`.

        Raises
        ------
        InputError
            If the table would not fit in memory. `export` streams the same labels to a file.

        Notes
        -----
        `student_p_value` is the two-sided p-value of r by Student's t test, with `effective_n` observations, or with
        the pair's shared rows `n` if they are fewer. It is not adjusted for the number of pairs. Each edge has also
        passed a test that allows for its own autocorrelation and skewness. The p-value of that test is not stored, and
        can be much larger.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> import streamcov
        >>> a, b, c = np.random.default_rng(0).standard_normal((3, 200))
        >>> data = pd.DataFrame({"rain": a, "wind": b, "flow": a + c / 2})
        >>> table = streamcov.correlation_graph(data, quiet=True).table()
        >>> table[["variable_i", "variable_j", "r"]].round(1)
          variable_i variable_j    r
        0       rain       flow  0.9
        >>> bool(table["student_p_value"].max() < 1e-50)
        True
        """
        labels = as_arrays(self._stored.labels.plain_table())
        label_bytes = sum(array.nbytes for array in labels.values()) // self._stored.facts.p
        # Each edge has two ends, whose labels are held twice while they are converted.
        check_fits(self.n_edges * (TABLE_BYTES + 4 * label_bytes), "The table", "edges, neighbors() or export()")
        edges = {str(name): column.to_numpy() for name, column in read_edges(self._parts).items()}
        table = with_labels(edges, labels).to_pandas()
        if self._facts.tested_by:
            rows = np.minimum(self.effective_n, edges["n"])
            table["student_p_value"] = two_sided_tail(abs(edges["r"]), rows)
        return table

    @cached_property
    def rejected(self) -> pd.DataFrame:
        """The pairs that reach the threshold and are no edges.

        Returns
        -------
        pandas.DataFrame
            Up to 100,000 of them, the strongest first, with the columns `i`, `j`, `r` and `reason`.
        """
        return read_rejected(self._stored.folder, self._facts)

    def batches(self) -> Iterator[Columns]:
        """Stream the edges, for a graph that does not fit in memory.

        Returns
        -------
        iterator of dict
            Each holds the columns of `edges` as arrays, for some edges. They come in no order.
        """
        return (batch for path in self._parts.values() for batch in read_batches(path))

    def entries(self) -> Iterator[Entries]:
        """Stream the edges as entries of a matrix.

        Returns
        -------
        iterator of tuple
            Batches of (i, j, r), or of (i, j, s) under the scores "covariance" and "adaptive".
        """
        return (Entries(batch["i"], batch["j"], batch.get("s", batch["r"])) for batch in self.batches())

    @cached_property
    def curves(self) -> xr.Dataset:
        """How the graph depends on its threshold.

        Returns
        -------
        xarray.Dataset
            Over `threshold`: the number of `edges`, which is estimated where `sampled` is true, and the number that
            `chance` would give.
        """
        return read_group(self._stored.folder, "graph")

    @property
    def counts(self) -> xr.DataArray:
        """How many edges reach each threshold.

        Returns
        -------
        xarray.DataArray
            Over `threshold`. Below the graph's own, they are estimated from a sample.
        """
        return self.curves["edges"]

    @property
    def cv(self) -> xr.DataArray | None:
        """The cross-validation loss.

        Returns
        -------
        xarray.DataArray or None
            Over `threshold`; None unless the rule was cv.
        """
        return self.curves["cv"].rename(cv_threshold="threshold") if "cv" in self.curves else None

    @property
    def splits(self) -> list[NDArray[np.intp]]:
        """The row numbers that each split of the cross-validation held out.

        Returns
        -------
        list of ndarray
            It is empty unless the rule was cv.
        """
        return [np.flatnonzero(rows) for rows in self.curves.get("held_out", [])]

    @property
    def degree(self) -> xr.DataArray:
        """Each variable's number of edges.

        Returns
        -------
        xarray.DataArray
            On the input's dimensions and coordinates.
        """
        return self.variables["degree"]

    def above(
        self,
        threshold: float | str,
        out: File | None = None,
        *,
        memory: int | str | None = None,
        threads: int | None = None,
        scheduler: File | None = None,
        overwrite: bool = False,
        no_report: bool = False,
        quiet: bool = False,
    ) -> "Graph":
        """The edges that reach a higher threshold. This reads only the stored edges, and needs no input.

        Parameters
        ----------
        threshold : float or str
            A number from the present threshold up, or a least r² such as "r2:0.8".
        out : str or path, optional
            The folder for the new result. By default it is a temporary one.
        memory, threads, scheduler, overwrite, no_report, quiet
            How to run, as in `streamcov.run`.

        Returns
        -------
        Graph
        """
        running = {"memory": memory, "threads": threads, "scheduler": scheduler}
        flags = {"overwrite": overwrite, "no_report": no_report, "quiet": quiet}
        return Graph(self._stored.reader.raised(self._stored, out, threshold=threshold, **running, **flags))

    def to_sparse(self) -> "csr_array":
        """The matrix of `entries`, with both triangles and no diagonal.

        Returns
        -------
        scipy.sparse.csr_array of shape (p, p)
        """
        from streamcov.results.algebra import SPARSE_BYTES, sparse_matrix

        check_fits(self.n_edges * SPARSE_BYTES, "The matrix", "components(), neighbors() or export()")
        return sparse_matrix(self.entries(), self._stored.facts.p)

    def neighbors(self, label: Variable | None = None, **coordinates: float | str) -> pd.DataFrame:
        """One variable's partners, the strongest first.

        Parameters
        ----------
        label : int, str or dict, optional
            The variable's position in the flattened input, its name, or its coordinates.
        **coordinates
            Its coordinates as keywords, such as ``lat=0, lon=210``. Numbers choose the nearest variable.

        Returns
        -------
        pandas.DataFrame
            Indexed by the partners' positions, with their labels and the columns of their edges.

        Raises
        ------
        InputError
            If no single variable fits, the point is far outside the variables, or the variable was skipped.
        """
        own = self._stored.labels.position(coordinates or label)
        edges = read_edges(self._parts, [[("i", "=", own)], [("j", "=", own)]])
        edges = edges.set_index(edges.pop("i").astype(int) + edges.pop("j") - own)
        names = self._stored.labels.table.loc[edges.index]
        table = names.rename(columns={name: f"{name}_" for name in edges}).join(edges)
        return table.sort_values("r", key=abs, ascending=False, kind="stable")

    def components(self) -> xr.DataArray:
        """Each variable's connected component. The edges are streamed.

        Returns
        -------
        xarray.DataArray
            On the input's dimensions and coordinates: 0 for the largest component, 1 for the next, and so on. A skipped
            variable has −1.
        """
        labels = self._stored.labels
        parents = np.arange(labels.status.size)
        for batch in self.batches():
            join(parents, batch["i"], batch["j"])
        _, members, sizes = np.unique(roots(parents)[labels.used], return_inverse=True, return_counts=True)
        numbers = np.full(len(parents), -1)
        numbers[labels.used] = np.argsort(np.argsort(-sizes, kind="stable"))[members]
        return labels.on_grid(numbers, "component", described("connected component, from 0 for the largest", None))

    def to_networkx(self) -> "networkx.Graph[int]":
        """The graph for NetworkX, which must be installed.

        Returns
        -------
        networkx.Graph
            The nodes are the usable variables' positions, with their labels. An edge's `weight` is its |r|.
        """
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

    def _rows(self) -> Iterator[Columns]:
        return in_batches(self.edges) if self.n_edges <= MOST_SORTED else self.batches()

    def export(self, path: File, select: Selections = (), overwrite: bool = False) -> None:
        """Write the edges to a file, as ``streamcov export --what graph`` does.

        Parameters
        ----------
        path : str or path
            Its extension chooses the format: .csv, .tsv, .parquet, PLINK's .ld, .npz or .mtx; or .nc for the maps and
            curves.
        select : str or list of str, optional
            Keep only the pairs within these selections, such as "lat=-5:5" or "22:16e6-17e6".
        overwrite : bool, default False
            Replace the file if it exists.
        """
        export(self._stored, "graph", Pairs(self._rows, self.entries), path, select, overwrite)

    def __repr__(self) -> str:
        return "\n".join(graph_lines(self._facts))
