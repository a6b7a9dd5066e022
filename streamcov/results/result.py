"""A finished run."""

from pathlib import Path
from typing import Any

from streamcov.errors import InputError
from streamcov.results import owned
from streamcov.results.band import Band
from streamcov.results.describe import describe_result
from streamcov.results.export import File, Pairs, Selections, export, in_batches
from streamcov.results.folder import REPORT, WORK
from streamcov.results.graph import Graph
from streamcov.results.report.plots import Plots
from streamcov.results.stored import Stored
from streamcov.storage import as_path, replacing


class Result(Plots):
    """A finished run. Its `plot_` methods draw the figures of the report.

    Attributes
    ----------
    band : Band or None
        The banded covariance, if the run computed it.
    graph : Graph or None
        The correlation graph, if the run computed it.
    summary : dict
        All that summary.json holds.
    path : path
        The result's folder.

    Examples
    --------
    >>> import numpy as np
    >>> import streamcov
    >>> noise = np.random.default_rng(0).standard_normal((500, 7))
    >>> x = noise[:, :-1] + noise[:, 1:]  # each variable shares a term with the next
    >>> result = streamcov.run(x, threshold=0.3, quiet=True)
    >>> result.summary["p"], result.graph.n_edges
    (6, 5)
    >>> result.variables["degree"].attrs["long_name"]
    'number of edges'
    """

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        self.path: Path = stored.path
        self.summary: dict[str, Any] = stored.summary
        self.band: Band | None = Band(stored) if stored.facts.band else None
        self.graph: Graph | None = Graph(stored) if stored.facts.graph else None

    def export(self, path: File, what: str | None = None, select: Selections = (), overwrite: bool = False) -> None:
        """Write a part of the result to a file, as ``streamcov export`` does.

        Parameters
        ----------
        path : str or path
            Its extension chooses the format: .csv, .tsv or .parquet for a table, .npz or .mtx for a sparse matrix, .ld
            for PLINK, .nc for the maps and curves, and .npy or .txt for a dense matrix of correlations.
        what : {"graph", "band", "rejected", "correlation"}, optional
            By default the graph, or without one the band. "correlation" computes every r within `select` from the
            input, and names the rows in a second file that ends in .variants.tsv.
        select : str or list of str, optional
            Keep only the pairs within these selections, such as "lat=-5:5" or "22:16e6-17e6".
        overwrite : bool, default False
            Replace the file if it exists.
        """
        what = (what or ("graph" if self.graph else "band")).lower()
        held = {"correlation": Pairs()}  # these are computed from the input
        if band := self.band:
            held["band"] = Pairs(band._rows, band.entries)
        if graph := self.graph:
            held |= {"graph": Pairs(graph._rows, graph.entries), "rejected": Pairs(lambda: in_batches(graph.rejected))}
        export(self._stored, what, held.get(what), path, select, overwrite)

    def report(self, path: File | None = None) -> Path:
        """Write the report, one HTML page that needs no network.

        Parameters
        ----------
        path : str or path, optional
            By default it is report.html in the result's folder.

        Returns
        -------
        path
            Where it was written.
        """
        from streamcov.results.report.page import render  # Matplotlib is slow to import

        usual = self._stored.folder / REPORT
        if (target := as_path(path) if path else usual) != usual:
            self._stored.check_target(target)
        elif REPORT in owned.sort_out(self.path, WORK)[1]:
            raise InputError(f"{usual} was not written by streamcov, and is never overwritten. Move it away.")
        else:
            owned.add(self.path, REPORT)
        with replacing(target) as temporary:
            temporary.write_text(render(self), "utf-8", "replace")
        return target

    def __repr__(self) -> str:
        return describe_result(self.summary)
