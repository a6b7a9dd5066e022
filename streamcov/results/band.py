"""The band of a result. Values are read from OUT when they are asked for."""

import logging
import os
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.kernels.distance import EARTH_RADIUS_KM
from streamcov.options import parse_options
from streamcov.results.describe import as_html, band_lines, tau_text
from streamcov.results.estimate import Entries, read_entries
from streamcov.results.store import read_group
from streamcov.results.stored import InputLost, Stored, check_fits
from streamcov.runtime.resources import memory_limit

if TYPE_CHECKING:  # SciPy's sparse modules are slow to import, and a run does not need them
    from scipy.sparse import csr_array

    from streamcov.results.algebra import Operator, System

LEAST_EIGENVALUE = 1e-8  # that positive_definite() leaves in the matrix of correlations
log = logging.getLogger("streamcov")


class Band:
    """The banded or tapered covariance, and the search for its bandwidth.

    A skipped variable keeps its position, with a row of zeros. Eigenvalues and solutions leave it out.
    """

    def __init__(self, stored: Stored, **changes: Any) -> None:
        self._stored = stored
        self.summary: dict[str, Any] = stored.summary["band"] | changes
        self.tau: float = self.summary["tau"]
        self.tau_aic: float = self.summary["tau_aic"]
        self.tau_bic: float = self.summary["tau_bic"]
        self.unit: str = self.summary["unit"]
        self.c: float = self.summary["c"]
        self.taper: str = self.summary["taper"]
        self.alpha: float = self.summary.get("alpha", 0.0)
        self.certified: bool = self.summary["certified"]
        self.shrinkage: float = self.summary.get("shrinkage", 0.0)
        self.effective_n: float = stored.summary["effective_n"]
        # The least ridge that is known to leave no eigenvalue negative.
        self._definite_from = 0.0 if self._is_semidefinite() or "positive_definite" in self.summary else np.inf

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

    @property
    def _variances(self) -> NDArray[np.float64]:
        return self.variables["variance"].values.ravel()

    @cached_property
    def _estimate(self) -> Stored:
        """This result, or if it holds no estimate a temporary one that does."""
        if self.summary["estimate_stored"]:
            return self._stored
        changes: dict[str, Any] = {} if self.alpha else {"tau": self.tau, "effective_n": "iid"}  # α needs the search
        stored = self._stored.reader.band(self._stored, **changes)
        if not stored.summary["band"]["estimate_stored"]:
            raise InputError("The temporary folder has no room for the estimate. Set TMPDIR to one on a larger disk.")
        return stored

    def entries(self, correlation: bool = False) -> Iterator[Entries]:
        """Batches of (i, j, values), in which each pair comes once, either way round."""
        deviations = np.sqrt(np.where(self._variances > 0, self._variances, 1))
        own = correlation and self._estimate.summary["band"].get("correlations_stored", False)
        for i, j, values in read_entries(self._estimate.folder, self.unit == "index", self.summary["entries"], own):
            if self.shrinkage:
                values = np.where(i == j, values, values * (1 - self.shrinkage))
            if correlation and not own:
                values = np.where(i == j, values > 0, values / deviations[i] / deviations[j])
            yield Entries(i, j, values)

    def to_sparse(self, correlation: bool = False) -> "csr_array":
        """The p × p estimate; or each pair's `correlation` on its own rows, under the same taper."""
        from streamcov.results.algebra import SPARSE_BYTES, sparse_matrix

        check_fits(self.summary["entries"] * SPARSE_BYTES, "The matrix", "operator(), block() or export()")
        return sparse_matrix(self.entries(correlation), self._stored.summary["p"])

    def _dense(self, rows: NDArray[np.intp], columns: NDArray[np.intp], correlation: bool) -> NDArray[np.float64]:
        check_fits(16 * len(rows) * len(columns), "The block", "a smaller one, operator() or export()")
        (distinct_rows, row_order), (distinct, order) = (
            np.unique(side, return_inverse=True) for side in (rows, columns)
        )
        block, places = np.zeros((len(distinct_rows), len(distinct))), np.full((2, self._variances.size), -1)
        places[0, distinct_rows], places[1, distinct] = np.arange(len(distinct_rows)), np.arange(len(distinct))
        wanted = places >= 0
        for i, j, values in self.entries(correlation):
            for row, column in ((i, j), (j, i)):
                kept = np.flatnonzero(wanted[0, row] & wanted[1, column])
                block[places[0, row[kept]], places[1, column[kept]]] = values[kept]
        return block[np.ix_(row_order, order)]

    def block(self, rows: Any, columns: Any = None, correlation: bool = False) -> xr.DataArray:
        """A dense part of the estimate, with the dimensions `i` and `j` and each side's labels.

        A side is a list of names or positions, a region or selection such as "22:16e6-17e6" or "lat=-5:5", or a dict
        such as ``{"lat": slice(-5, 5)}``. The columns are the rows unless they are given.
        """
        labels = self._stored.labels
        sides = {"i": labels.positions(rows), "j": labels.positions(rows if columns is None else columns)}
        names = {
            f"{name}_{dim}": (dim, column.to_numpy()[side])
            for dim, side in sides.items()
            for name, column in labels.table.items()
        }
        return xr.DataArray(self._dense(sides["i"], sides["j"], correlation), sides | names, tuple(sides))

    def covariances(self, label: Any = None, correlation: bool = False, **coordinates: Any) -> xr.DataArray:
        """One variable's row, on the input's grid. Give its name or position, or coordinates: ``lat=0, lon=210``."""
        labels = self._stored.labels
        own = labels.position(coordinates or label)
        if own not in labels.used:
            raise InputError(f"The variable at position {own} is constant or wholly missing. Choose another.")
        row = np.full(self._variances.size, np.nan)
        row[labels.used] = self._dense(np.array([own]), labels.used, correlation)[0]
        return labels.on_grid(row, "correlation" if correlation else "covariance")

    def operator(self, memory: Any = None) -> "Operator":
        """The estimate as a SciPy LinearOperator.

        It keeps one triangle in memory if that fits in `memory`, by default a third of what there is. Otherwise it
        reads the estimate again for each product.
        """
        from streamcov.results.algebra import HELD_BYTES, Operator

        room = parse_options({"memory": memory}, ()).memory or memory_limit() // 3
        return Operator(self.entries, self._variances.size, self.summary["entries"] * HELD_BYTES <= room)

    @cached_property
    def _system(self) -> "System":
        from streamcov.results.algebra import System

        return System(self.entries, self.operator, self._stored.labels.used, self._variances.size)

    def eigs(self, k: int = 6) -> tuple[NDArray[np.float64], xr.DataArray]:
        """The k largest eigenvalues, falling, and their unit vectors over `mode` and the input's coordinates."""
        labels = self._stored.labels
        if not 0 < k <= len(labels.used):
            raise InputError(f"k must be from 1 to {len(labels.used):,}, the number of usable variables.")
        check_fits(40 * (k + 16) * self._variances.size, f"{k:,} eigenvectors", "fewer")
        vectors = np.zeros((k, self._variances.size))
        values, found = self._system.largest(k, float(self._variances[labels.used].mean()))
        vectors[:, labels.used] = found.T
        return values, labels.on_grid(vectors, "eigenvector", "mode")

    def min_eigenvalue(self) -> float:
        """Negative if banding has made the matrix indefinite."""
        unit = float(self._variances[self._stored.labels.used].mean())
        return self._system.least(unit**-0.5)[0] * unit

    def solve(self, b: Any, ridge: float = 0.0, tolerance: float = 1e-10) -> Any:
        """x with (estimate + ridge × identity) x = b, in the form of b: a vector, columns, or a map.

        An indefinite system is refused with InputError. It raises ConvergenceError unless the residual is within
        `tolerance` of b's length. Without a ridge, a skipped variable gets 0 if its b is 0, and otherwise NaN.
        """
        status, used = self.variables["status"], self._stored.labels.used
        if isinstance(b, xr.DataArray) and set(status.dims) <= set(b.dims):
            try:
                ordered = xr.align(b, status, join="exact")[0].transpose(*status.dims, ...)
            except ValueError as error:
                raise InputError(f"b is not on the coordinates of the result: {error}") from error
            return ordered.copy(data=self.solve(ordered.values, ridge, tolerance)).transpose(*b.dims)
        b = np.asarray(b, float)
        if b.shape[:1] != (status.size,) and b.shape[: status.ndim] != status.shape:
            raise InputError(f"b has the shape {b.shape}. It must begin with ({status.size},) or {status.shape}.")
        columns = b.reshape(status.size, -1)
        if not 0 <= ridge < np.inf or not np.isfinite(columns[used]).all():
            raise InputError("ridge must be 0 or more, and b finite for every usable variable.")
        if ridge < self._definite_from:
            if self._system.is_indefinite(self._variances[used], ridge):
                raise InputError(
                    f"The estimate{f' with a ridge of {ridge:g}' if ridge else ''} is indefinite, so it is no "
                    "covariance and a solution would mislead. Solve with positive_definite(), or give a ridge above "
                    "-min_eigenvalue()."
                )
            self._definite_from = ridge
        x = columns / ridge if ridge else np.where(columns == 0, 0, np.nan)
        x[used] = self._system.solve(columns[used], self._variances[used], ridge, tolerance)
        return x.reshape(b.shape)

    def _is_semidefinite(self) -> bool:
        """By Schur's theorem, for a positive definite taper times a covariance matrix."""
        summary = self._stored.summary
        complete = not summary["gaps"]["values"] or summary["preparation"]["missing"] == "mean"
        within_globe = self.unit != "km" or self.tau <= np.ceil(np.pi * EARTH_RADIUS_KM)
        return complete and self.taper == "gaspari-cohn" and within_globe

    def positive_definite(self) -> "Band":
        """A band whose matrix is positive definite. Its `summary["positive_definite"]` says what was done.

        τ is tuned again with the Gaspari-Cohn taper, which needs the input. Then the entries off the diagonal are
        shrunk by the share `shrinkage`, as far as is still needed.
        """
        from streamcov.results.algebra import MOST_DENSE

        band, done = Band(self._stored), "kept tau and the taper"
        if self.taper != "gaspari-cohn" or self.summary["given"]:
            try:
                band = Band(self._stored.reader.band(self._stored, taper="gaspari-cohn", tau=None))
                done = f"tuned tau again with the gaspari-cohn taper, from {self.tau:,} to {tau_text(band.summary)}"
            except InputLost:
                done += ", since the input is not at hand"
        used = self._stored.labels.used
        # Iterations crawl toward an eigenvalue near 0, and here the theorem is enough.
        trusted = band._is_semidefinite() and len(used) > MOST_DENSE
        value, error = (0.0, 0.0) if trusted else band._system.least(self._variances[used] ** -0.5)
        least = value - error
        shrinkage = (LEAST_EIGENVALUE - least) / (1 - least) if least < LEAST_EIGENVALUE else 0.0
        done += f"; shrank toward the diagonal by {shrinkage:.3g}" if shrinkage else "; no shrinkage was needed"
        log.info(done)
        return Band(band._stored, shrinkage=shrinkage, positive_definite=done)

    def export(self, path: str | os.PathLike[str], select: Any = (), overwrite: bool = False) -> None:
        """As ``streamcov export --what band``."""
        from streamcov.results.export import export

        export(self._stored, path, "band", select, overwrite, self)

    def __repr__(self) -> str:
        return "\n".join(band_lines(self.summary))

    def _repr_html_(self) -> str:
        return as_html(repr(self))
