"""The band of a result. Values are read from OUT when they are asked for."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from streamcov.errors import InputError
from streamcov.kernels.distance import EARTH_RADIUS_KM
from streamcov.options import parse_options
from streamcov.results.describe import band_lines, tau_text
from streamcov.results.edges import Columns
from streamcov.results.estimate import Entries, read_entries
from streamcov.results.export import File, Pairs, Selections, export
from streamcov.results.labels import Variable, Variables
from streamcov.results.store import described, read_group
from streamcov.results.stored import InputLost, Stored, View, check_fits
from streamcov.runtime.resources import memory_limit

if TYPE_CHECKING:  # SciPy's sparse modules are slow to import, and a run does not need them
    from scipy.sparse import csr_array

    from streamcov.results.algebra import Operator, System

LEAST_EIGENVALUE = 1e-8  # that positive_definite() leaves in the matrix of correlations
log = logging.getLogger("streamcov")


class Band(View):
    """The banded or tapered covariance, and the search for its bandwidth τ.

    A skipped variable, one that is constant or wholly missing, keeps its position and has a row of zeros. Eigenvalues
    and solutions leave it out. If the estimate was not stored, the calls that need it compute it from the input.

    Attributes
    ----------
    tau : float
        The bandwidth: pairs that are this far apart, or farther, get no weight.
    tau_aic, tau_bic : float
        The best τ for c = 2 and for c = log n.
    unit : str
        That of τ: "index", "km", "bp" or the name of a coordinate.
    c : float
        The penalty in SURE, Stein's unbiased estimate of the risk, which τ minimises.
    taper : str
        The weights by distance: "band", "linear" or "gaspari-cohn".
    alpha : float
        The least weight of any pair. It is 0 unless SURE still falls at the widest taper that the globe allows.
    certified : bool
        Whether τ is proven to minimise SURE over all τ.
    shrinkage : float
        The share that `positive_definite` took off the entries off the diagonal.
    effective_n : float
        The number of independent observations that the rows are worth.
    summary : dict
        What summary.json holds under "band".

    Examples
    --------
    >>> import numpy as np
    >>> import streamcov
    >>> noise = np.random.default_rng(0).standard_normal((500, 7))
    >>> x = noise[:, :-1] + noise[:, 1:]  # each variable shares a term with the next
    >>> band = streamcov.banded_covariance(x, c="logn", quiet=True)
    >>> band.tau, band.certified
    (2, True)
    >>> band.block([0], [0, 1, 2], correlation=True).values.round(1)
    array([[1. , 0.5, 0. ]])
    >>> weights = band.solve(np.ones(6), ridge=0.5)
    >>> np.allclose(band.to_sparse() @ weights + 0.5 * weights, 1)
    True
    """

    def __init__(self, stored: Stored, shrinkage: float = 0.0, mended: str | None = None) -> None:
        """`mended` says how `positive_definite` made this band from the stored one."""
        super().__init__(stored)
        assert stored.facts.band
        self._facts, self._mended = stored.facts.band, mended
        self.summary: dict[str, Any] = dict(stored.summary["band"])
        if mended:
            self.summary |= {"shrinkage": shrinkage, "positive_definite": mended}
        self.tau: float = self._facts.tau
        self.tau_aic: float = self._facts.tau_aic
        self.tau_bic: float = self._facts.tau_bic
        self.unit: str = self._facts.unit
        self.c: float = self._facts.c
        self.taper: str = self._facts.taper
        self.alpha: float = self._facts.alpha
        self.certified: bool = self._facts.certified
        self.shrinkage: float = shrinkage
        self.effective_n: float = stored.facts.effective_n
        # The least ridge that is known to leave no eigenvalue negative.
        self._definite_from = 0.0 if mended or self._is_semidefinite() else np.inf

    @cached_property
    def curves(self) -> xr.Dataset:
        """The curves of the search for τ.

        Returns
        -------
        xarray.Dataset
            SURE for each c, its lower bound beyond the exact range, and the per-lag sums A and B.
        """
        return read_group(self._stored.folder, "band")

    @property
    def sure(self) -> xr.DataArray:
        """SURE for the chosen c.

        Returns
        -------
        xarray.DataArray
            Over `tau`, as far as it was computed exactly.
        """
        return self.curves["sure"]

    @property
    def _variances(self) -> NDArray[np.float64]:
        return self.variables["variance"].values.ravel()

    @cached_property
    def _estimate(self) -> "Band":
        """The stored band, or if that has no estimate a temporary one that does."""
        if self._facts.estimate_stored:
            return Band(self._stored)
        changes: dict[str, Any] = {} if self.alpha else {"tau": self.tau, "effective_n": "iid"}  # α needs the search
        band = Band(self._stored.reader.band(self._stored, **changes))
        if not band._facts.estimate_stored:
            raise InputError("The temporary folder has no room for the estimate. Set TMPDIR to one on a larger disk.")
        return band

    def _attributes(self, correlation: bool) -> dict[str, str]:
        if correlation:
            return described("tapered correlation", "1")
        return described("tapered covariance", self.variables["variance"].attrs.get("units"))

    def entries(self, correlation: bool = False) -> Iterator[Entries]:
        """Stream the estimate, for one that does not fit in memory.

        Parameters
        ----------
        correlation : bool, default False
            Give correlations in place of covariances: each pair's r on its shared rows, times the taper.

        Yields
        ------
        tuple of three arrays
            A batch of (i, j, values). Each pair comes once, either way round.
        """
        deviations = np.sqrt(np.where(self._variances > 0, self._variances, 1))
        own = correlation and self._estimate._facts.correlations_stored
        for i, j, values in read_entries(self._estimate._stored.folder, self.unit == "index", self._facts.entries, own):
            if self.shrinkage:
                values = np.where(i == j, values, values * (1 - self.shrinkage))
            if correlation and not own:
                values = np.where(i == j, values > 0, values / deviations[i] / deviations[j])
            yield Entries(i, j, values)

    def to_sparse(self, correlation: bool = False) -> "csr_array":
        """The whole estimate.

        Parameters
        ----------
        correlation : bool, default False
            Give correlations in place of covariances: each pair's r on its shared rows, times the taper.

        Returns
        -------
        scipy.sparse.csr_array of shape (p, p)
        """
        from streamcov.results.algebra import SPARSE_BYTES, sparse_matrix

        check_fits(self._facts.entries * SPARSE_BYTES, "The matrix", "operator(), block() or export()")
        return sparse_matrix(self.entries(correlation), self._stored.facts.p)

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

    def block(self, rows: Variables, columns: Variables | None = None, correlation: bool = False) -> xr.DataArray:
        """A dense part of the estimate.

        Parameters
        ----------
        rows : list, slice, str or dict
            A list of names or positions, a slice of positions, a selection such as "22:16e6-17e6" or "lat=-5:5", or
            ranges such as ``{"lat": slice(-5, 5)}``. Positions and ranges may take in skipped variables, which get
            zeros. Naming one is refused.
        columns : list, slice, str or dict, optional
            Likewise. By default they are the rows.
        correlation : bool, default False
            Give correlations in place of covariances: each pair's r on its shared rows, times the taper.

        Returns
        -------
        xarray.DataArray
            With the dimensions `i` and `j`, and each side's labels as NAME_i and NAME_j.
        """
        labels = self._stored.labels
        sides = {"i": labels.positions(rows), "j": labels.positions(rows if columns is None else columns)}
        names = {
            f"{name}_{dim}": (dim, column.to_numpy()[side])
            for dim, side in sides.items()
            for name, column in labels.table.items()
        }
        values = self._dense(sides["i"], sides["j"], correlation)
        return xr.DataArray(values, sides | names, tuple(sides), attrs=self._attributes(correlation))

    def covariances(
        self, label: Variable | None = None, correlation: bool = False, **coordinates: float | str
    ) -> xr.DataArray:
        """One variable's row of the estimate.

        Parameters
        ----------
        label : int, str or dict, optional
            The variable's position in the flattened input, its name, or its coordinates.
        correlation : bool, default False
            Give correlations in place of covariances: each pair's r on its shared rows, times the taper.
        **coordinates
            Its coordinates as keywords, such as ``lat=0, lon=210``. Numbers choose the nearest variable.

        Returns
        -------
        xarray.DataArray
            On the input's dimensions and coordinates, with NaN at skipped variables.

        Raises
        ------
        InputError
            If no single variable fits, the point is far outside the variables, or the variable was skipped.
        """
        labels = self._stored.labels
        own = labels.position(coordinates or label)
        row = np.full(self._variances.size, np.nan)
        row[labels.used] = self._dense(np.array([own]), labels.used, correlation)[0]
        return labels.on_grid(row, "correlation" if correlation else "covariance", self._attributes(correlation))

    def operator(self, memory: int | str | None = None) -> "Operator":
        """The estimate as an operator, for SciPy's iterative solvers.

        Parameters
        ----------
        memory : int or str, optional
            Bytes, or a size such as "2GB"; by default a third of what there is. If one triangle fits in this, at 12
            bytes an entry, it is held. Otherwise it is read again for each product.

        Returns
        -------
        scipy.sparse.linalg.LinearOperator of shape (p, p)
        """
        from streamcov.results.algebra import HELD_BYTES, Operator

        room = parse_options({"memory": memory}, ()).memory or memory_limit() // 3
        return Operator(self.entries, self._variances.size, self._facts.entries * HELD_BYTES <= room)

    @cached_property
    def _system(self) -> "System":
        from streamcov.results.algebra import System

        return System(self.entries, self.operator, self._stored.labels.used, self._variances.size)

    def eigs(self, k: int = 6) -> tuple[NDArray[np.float64], xr.DataArray]:
        """The largest eigenvalues, and their vectors.

        Parameters
        ----------
        k : int, default 6
            How many.

        Returns
        -------
        values : ndarray of shape (k,)
            In falling order.
        vectors : xarray.DataArray
            Unit vectors, over `mode` and the input's dimensions.
        """
        labels = self._stored.labels
        if not 0 < k <= len(labels.used):
            raise InputError(f"k must be from 1 to {len(labels.used):,}, the number of usable variables.")
        check_fits(40 * (k + 16) * self._variances.size, f"{k:,} eigenvectors", "fewer")
        vectors = np.zeros((k, self._variances.size))
        values, found = self._system.largest(k, float(self._variances[labels.used].mean()))
        vectors[:, labels.used] = found.T
        return values, labels.on_grid(
            vectors, "eigenvector", described("unit eigenvector of the estimate", "1"), "mode"
        )

    def min_eigenvalue(self) -> float:
        """The least eigenvalue, among the usable variables.

        Returns
        -------
        float
            It is negative if banding has made the matrix indefinite.
        """
        unit = float(self._variances[self._stored.labels.used].mean())
        return self._system.least(unit**-0.5)[0] * unit

    def solve(self, b: ArrayLike, ridge: float = 0.0, tolerance: float = 1e-10) -> NDArray[np.float64] | xr.DataArray:
        """Solve (estimate + ridge × identity) x = b.

        Parameters
        ----------
        b : array_like or xarray.DataArray
            A vector of length p, columns of that length, or a map on the input's grid.
        ridge : float, default 0
            What is added to the diagonal.
        tolerance : float, default 1e-10
            The largest residual, as a share of b's length.

        Returns
        -------
        ndarray or xarray.DataArray
            x, in the form of b. Without a ridge, a skipped variable gets 0 if its b is 0, and otherwise NaN.

        Raises
        ------
        InputError
            If the system is indefinite.
        ConvergenceError
            If the residual stays above the tolerance.
        """
        status, used = self.variables["status"], self._stored.labels.used
        if isinstance(b, xr.DataArray) and set(status.dims) <= set(b.dims):
            try:
                ordered = xr.align(b, status, join="exact")[0].transpose(*status.dims, ...)
            except ValueError as error:
                raise InputError(f"b is not on the coordinates of the result: {error}") from error
            solution = ordered.copy(data=self.solve(ordered.values, ridge, tolerance))
            return solution.drop_attrs(deep=False).transpose(*b.dims)  # those of b would name other units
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
        facts = self._stored.facts
        complete = not facts.missing.values or facts.preparation.missing == "mean"
        within_globe = self.unit != "km" or self.tau <= np.ceil(np.pi * EARTH_RADIUS_KM)
        return complete and self.taper == "gaspari-cohn" and within_globe

    def positive_definite(self) -> "Band":
        """A band whose matrix is positive definite.

        τ is tuned again with the Gaspari-Cohn taper, if the input is at hand. Then the entries off the diagonal are
        shrunk by the share `shrinkage`, as far as is still needed.

        Returns
        -------
        Band
            Its summary says what was done, under "positive_definite". It is temporary, so `export` it to keep it.
        """
        from streamcov.results.algebra import MOST_DENSE

        band, done = Band(self._stored), "kept tau and the taper"
        if self.taper != "gaspari-cohn" or self._facts.given:
            try:
                band = Band(self._stored.reader.band(self._stored, taper="gaspari-cohn", tau=None))
                done = f"tuned tau again with the gaspari-cohn taper, from {self.tau:,} to "
                done += tau_text(band.tau, band.unit)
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
        return Band(band._stored, shrinkage, done)

    def _rows(self) -> Iterator[Columns]:
        for i, j, values in map(Entries.nonzero, self.entries()):
            yield {"i": np.minimum(i, j), "j": np.maximum(i, j), "s": values}

    def export(self, path: File, select: Selections = (), overwrite: bool = False) -> None:
        """Write the estimate to a file, as ``streamcov export --what band`` does.

        Parameters
        ----------
        path : str or path
            Its extension chooses the format: .csv, .tsv, .parquet, .npz or .mtx; or .nc for the maps and curves.
        select : str or list of str, optional
            Keep only the pairs within these selections, such as "lat=-5:5" or "22:16e6-17e6".
        overwrite : bool, default False
            Replace the file if it exists.
        """
        export(self._stored, "band", Pairs(self._rows, self.entries), path, select, overwrite)

    def __repr__(self) -> str:
        return "\n".join(band_lines(self._facts, self._mended))
