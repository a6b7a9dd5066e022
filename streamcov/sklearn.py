"""The banded covariance as a scikit-learn estimator."""

from numbers import Real
from typing import Any, Self

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from streamcov.api import banded_covariance
from streamcov.errors import InputError
from streamcov.results.stored import check_fits
from streamcov.sources.limits import FEWEST_OBSERVATIONS

try:
    from sklearn.covariance import EmpiricalCovariance
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "streamcov.sklearn needs scikit-learn 1.7 or later. Install streamcov with its sklearn extra: "
        "pip install '.[sklearn]' in its folder."
    ) from error

Floats = NDArray[np.float64]
MARGIN = 1.25  # over the shift that just mends a matrix, which would leave it nearly singular


def _cholesky(diagonals: Floats, shift: float = 0.0) -> Floats | None:
    """Of a matrix plus `shift` times the identity, or None unless that is positive definite.

    Both are in LAPACK's lower banded form, in which ``diagonals[lag, j]`` is the entry (j + lag, j).
    """
    try:
        return scipy.linalg.cholesky_banded(np.vstack([diagonals[0] + shift, diagonals[1:]]), lower=True)
    except np.linalg.LinAlgError:
        return None


def _needed_shrinkage(correlations: Floats, least_eigenvalue: float) -> float:
    """Adding a shift to the diagonal, and scaling that back to 1, shrinks the rest by shift / (1 + shift)."""
    shift = 0.0
    while _cholesky(correlations, shift - least_eigenvalue) is None:
        shift = max(2 * shift, least_eigenvalue)
    return MARGIN * shift / (1 + MARGIN * shift)


class BandedCovariance(EmpiricalCovariance):
    """A covariance estimator for features in a meaningful order, of which only nearby ones are correlated.

    Features that are `tau` or more columns apart get a covariance of zero. Fitting, `score` and `mahalanobis` take
    memory in proportion to n_features × tau, so they work where the dense matrix would not fit.

    Parameters
    ----------
    c : float or "logn", default 2.0
        The penalty with which the bandwidth is chosen: 2 for the least squared error, "logn" for the true bandwidth.
    taper : {"gaspari-cohn", "linear", "band"}, default "gaspari-cohn"
        How the weights of the covariances fall with the lag. Only the default keeps the matrix positive definite.
    tau : int, optional
        A fixed bandwidth, in columns. By default it is chosen from the data.
    shrinkage : "auto" or float from 0 to 1, default "auto"
        The share by which the entries off the diagonal are shrunk. "auto" is 0 unless the correlation matrix has an
        eigenvalue below 1 / n_samples, and then lifts it to about that or more. A number that leaves the matrix
        indefinite is refused.
    effective_n : "auto", "iid" or float, default "auto"
        The number of independent rows. "auto" allows for heavy tails and for correlation between successive rows.
    threads : int, optional
        The most threads to use. By default, one for each core.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        The means.
    tau_ : int
        The bandwidth.
    shrinkage_ : float
        The shrinkage that was applied.
    sparse_covariance_ : scipy.sparse.csr_array of shape (n_features, n_features)
        The estimate, with the divisor n_samples.
    covariance_, precision_ : ndarray of shape (n_features, n_features)
        The estimate and its inverse as dense matrices, which are built each time that they are asked for.
    n_features_in_, feature_names_in_
        As for any scikit-learn estimator.

    Notes
    -----
    Fitting needs at least 4 rows. NaN is refused, so put an imputer first. A feature that is constant in the training
    data has a row of zeros in the matrices, and `score` and `mahalanobis` leave it out.

    Examples
    --------
    >>> import numpy as np
    >>> from streamcov.sklearn import BandedCovariance
    >>> noise = np.random.default_rng(0).normal(size=(400, 101))
    >>> X = noise[:, 1:] + 0.5 * noise[:, :-1]  # only neighbours are correlated
    >>> model = BandedCovariance(taper="band").fit(X[:300])
    >>> model.tau_
    2
    >>> model.mahalanobis(X[300:]).shape
    (100,)
    """

    def __init__(
        self,
        *,
        c: float | str = 2.0,
        taper: str = "gaspari-cohn",
        tau: int | None = None,
        shrinkage: float | str = "auto",
        effective_n: float | str = "auto",
        threads: int | None = None,
    ) -> None:
        self.c = c
        self.taper = taper
        self.tau = tau
        self.shrinkage = shrinkage
        self.effective_n = effective_n
        self.threads = threads

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate the means and the covariances.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training data.
        y : ignored

        Returns
        -------
        self
        """
        options = self.get_params()
        shrinkage = options.pop("shrinkage")
        if shrinkage != "auto" and not (isinstance(shrinkage, Real) and 0 <= float(shrinkage) <= 1):
            raise InputError(f'shrinkage cannot be {shrinkage!r}. It takes "auto" or a number from 0 to 1.')
        values = validate_data(self, X, dtype=[np.float64, np.float32], ensure_min_samples=FEWEST_OBSERVATIONS)
        # To scikit-learn a number such as -999 is data, and never a code for a missing value.
        band = banded_covariance(values, not_missing="all", quiet=True, **options)
        covariance = band.to_sparse()

        variances = covariance.diagonal()
        used = np.flatnonzero(variances)
        deviations = np.sqrt(variances[used])
        lower = scipy.sparse.tril(covariance[used][:, used])
        correlations = np.zeros((min(int(band.tau), len(used)), len(used)))
        correlations[lower.row - lower.col, lower.col] = lower.data / deviations[lower.row] / deviations[lower.col]

        # A wide band from few rows has eigenvalues near 0, which would ruin the likelihood of new rows.
        shrinkage = _needed_shrinkage(correlations, 1 / len(values)) if shrinkage == "auto" else float(shrinkage)
        correlations[1:] *= 1 - shrinkage
        factor = _cholesky(correlations)
        if factor is None:
            raise InputError(f'With shrinkage={shrinkage} the estimate is indefinite. Give more, or "auto".')
        self.sparse_covariance_ = covariance * (1 - shrinkage)
        self.sparse_covariance_.setdiag(variances)
        self.location_, self.tau_, self.shrinkage_ = values.mean(axis=0, dtype=float), int(band.tau), shrinkage
        self._used, self._deviations, self._factor = used, deviations, factor
        return self

    @property
    def covariance_(self) -> Floats:
        check_is_fitted(self)
        check_fits(8 * self.n_features_in_**2, "The dense matrix", "sparse_covariance_")
        return self.sparse_covariance_.toarray()

    @property
    def precision_(self) -> Floats:
        return self.get_precision()

    def __dir__(self) -> list[str]:
        """scikit-learn evaluates whatever is listed here, as when a notebook shows the model."""
        return [name for name in object.__dir__(self) if name not in ("covariance_", "precision_")]

    def get_precision(self) -> Floats:
        """The dense inverse of the covariance, of shape (n_features, n_features)."""
        check_is_fitted(self)
        check_fits(32 * self.n_features_in_**2, "The dense inverse", "mahalanobis() or score()")
        precision = np.zeros(self.sparse_covariance_.shape)
        solved = scipy.linalg.cho_solve_banded((self._factor, True), np.diag(1 / self._deviations))
        precision[np.ix_(self._used, self._used)] = solved / self._deviations[:, None]
        return precision

    def mahalanobis(self, X: ArrayLike) -> Floats:
        """The squared Mahalanobis distance of each row from `location_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to measure.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        z = (validate_data(self, X, reset=False) - self.location_)[:, self._used] / self._deviations
        return np.einsum("ij,ji->i", z, scipy.linalg.cho_solve_banded((self._factor, True), z.T))

    def score(self, X_test: ArrayLike, y: Any = None) -> float:
        """The mean log-likelihood of these rows, under the Gaussian with the estimated means and covariances.

        Parameters
        ----------
        X_test : array-like of shape (n_samples, n_features)
            The rows to score, usually ones that were held out.
        y : ignored

        Returns
        -------
        float
        """
        distance = self.mahalanobis(X_test).mean()
        log_determinant = 2 * np.log(self._factor[0] * self._deviations).sum()
        return float(-(distance + log_determinant + len(self._used) * np.log(2 * np.pi)) / 2)
