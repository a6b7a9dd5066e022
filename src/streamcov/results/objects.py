"""What the Python calls return. Values are read from OUT when first asked for."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from streamcov.errors import InputError
from streamcov.results.describe import band_lines, describe_result, graph_lines
from streamcov.results.edges import checked_parts, read_edges
from streamcov.results.store import open_estimate, read_group
from streamcov.results.stored import Stored, check_fits

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SPARSE_BYTES = 64  # at the peak of building a sparse matrix, for each entry of one triangle


def _symmetric(upper: Any) -> "csr_array":
    from scipy.sparse import csr_array, triu

    return csr_array(upper + triu(upper, 1).T)


class Band:
    """The banded or tapered covariance, and the search for its bandwidth."""

    def __init__(self, stored: Stored, recompute: Callable[[Stored], "Band"]) -> None:
        self._stored, self._recompute = stored, recompute
        self.summary: dict[str, Any] = stored.summary["band"]
        self.tau: int = self.summary["tau"]
        self.tau_aic: int = self.summary["tau_aic"]
        self.tau_bic: int = self.summary["tau_bic"]
        self.c: float = self.summary["c"]
        self.taper: str = self.summary["taper"]
        self.certified: bool = self.summary["certified"]
        self.effective_n: float = stored.summary["effective_n"]

    @cached_property
    def curves(self) -> xr.Dataset:
        """SURE for each c, its lower bound beyond the exact range, and the per-lag sums A and B."""
        return read_group(self._stored.folder, "band")

    @property
    def sure(self) -> xr.DataArray:
        """SURE_c over `tau`, as far as it was computed exactly."""
        return self.curves["sure"]

    @property
    def variables(self) -> xr.Dataset:
        return self._stored.variables

    def to_sparse(self) -> "csr_array":
        """The p × p estimate. If it was not stored, it is computed from the input."""
        from scipy.sparse import dia_array

        check_fits(self.summary["entries"] * SPARSE_BYTES, "The band", "export")
        if not self.summary["estimate_stored"]:
            return self._recompute(self._stored).to_sparse()
        diagonals = np.asarray(open_estimate(self._stored.folder)[:])
        p, lags = diagonals.shape
        if np.count_nonzero(~np.isnan(diagonals)) != self.summary["entries"]:
            raise InputError(f"Part of the estimate in {self._stored.path} is lost. Run its command again.")
        return _symmetric(
            dia_array((np.where(np.isnan(diagonals), 0, diagonals).T, -np.arange(lags)), shape=(p, p)).tocsr().T
        )

    def __repr__(self) -> str:
        return "\n".join(band_lines(self.summary))


class Graph:
    """Every pair of variables whose |r| reaches the threshold."""

    def __init__(self, stored: Stored, raised: Any) -> None:
        self._stored, self._raised = stored, raised
        self.summary: dict[str, Any] = stored.summary["graph"]
        self.threshold: float = self.summary["threshold"]
        self.n_edges: int = self.summary["edges"]
        self.effective_n: float = stored.summary["effective_n"]

    @cached_property
    def edges(self) -> pd.DataFrame:
        """The columns i < j (positions in the flattened input), r and n, sorted by i and j."""
        check_fits(self.n_edges * SPARSE_BYTES, "The edges", "export")
        return read_edges(checked_parts(self._stored.folder, self.n_edges))

    @cached_property
    def curves(self) -> xr.Dataset:
        """Over `threshold`: the edges, `sampled` below t, and those that chance would give."""
        return read_group(self._stored.folder, "graph")

    @property
    def counts(self) -> xr.DataArray:
        return self.curves["edges"]

    def above(self, t: Any, out: Any = None, **options: Any) -> Any:
        return self._raised(self, out, threshold=t, **options)

    @property
    def cv(self) -> xr.DataArray | None:
        return self.curves["cv"].rename(cv_threshold="threshold") if "cv" in self.curves else None

    @property
    def splits(self) -> list[Any]:
        return [np.flatnonzero(rows) for rows in self.curves.get("held_out", [])]

    @property
    def variables(self) -> xr.Dataset:
        return self._stored.variables

    @property
    def degree(self) -> xr.DataArray:
        """Each variable's number of edges, on the input's dimensions and coordinates."""
        return self.variables["degree"]

    def to_sparse(self) -> "csr_array":
        """The p × p matrix of r, with both triangles and no diagonal."""
        from scipy.sparse import coo_array

        i, j, r = (self.edges[name].to_numpy() for name in "ijr")
        return _symmetric(coo_array((r, (i, j)), shape=(self._stored.summary["p"],) * 2))

    def __repr__(self) -> str:
        return "\n".join(graph_lines(self.summary))


class Result:
    """A finished run. `band` or `graph` is None if the run did not compute it."""

    def __init__(self, stored: Stored, recompute: Callable[[Stored], Band], raised: Any) -> None:
        self._stored = stored
        self.path, self.summary = stored.path, stored.summary
        self.band = Band(stored, recompute) if "band" in self.summary else None
        self.graph = Graph(stored, raised) if "graph" in self.summary else None

    @property
    def variables(self) -> xr.Dataset:
        """Mean, variance, count, status and degree, on the input's dimensions and coordinates."""
        return self._stored.variables

    def __repr__(self) -> str:
        return describe_result(self.summary)
