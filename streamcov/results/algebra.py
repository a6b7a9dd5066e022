"""Products, eigenvalues and solutions for a symmetric matrix that is read a batch of entries at a time."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.linalg import ArpackError, LinearOperator, cg, eigsh, minres

from streamcov.errors import ConvergenceError
from streamcov.kernels.sparse import Floats, add_product
from streamcov.results.estimate import Entries

HELD_BYTES = 12  # for each entry that an operator keeps in memory
SPARSE_BYTES = 64  # at the peak of building a sparse matrix, for each entry of one triangle
MOST_DENSE = 3000  # up to this many variables, direct methods are faster and surer
MOST_PRODUCTS = 20_000
RESTARTS = 4
ROUNDING = 1e-9  # a matrix with a unit diagonal and no eigenvalue further below 0 counts as semidefinite


def sparse_matrix(batches: Iterable[Entries], p: int) -> csr_array:
    none = Entries(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))
    i, j, values = (np.concatenate(column) for column in zip(none, *map(Entries.mirrored, batches), strict=True))
    return coo_array((values, (i, j)), shape=(p, p)).tocsr()


def _runs(entries: Entries) -> tuple[NDArray[Any], ...]:
    """The operands of `add_product`."""
    i, j, values = entries.nonzero()
    lasts, apart = np.flatnonzero(np.diff(i, append=-1)), i != j
    diagonal = np.bincount(lasts.searchsorted(np.flatnonzero(~apart)), values[~apart], len(lasts)).astype(float)
    rows, ends, columns = (each.astype(np.uint32) for each in (i[lasts], np.cumsum(apart)[lasts], j[apart]))
    return rows, ends, diagonal, columns, values[apart]


class Operator(LinearOperator):
    """Reads the entries for each product, or once if it may `hold` them."""

    def __init__(self, read: Callable[[], Iterator[Entries]], p: int, hold: bool) -> None:
        super().__init__(np.float64, (p, p))
        self._read, self._held = read, [_runs(entries) for entries in read()] if hold else None

    def _matmat(self, x: Any) -> Any:
        if np.iscomplexobj(x):
            return self._matmat(x.real) + 1j * self._matmat(x.imag)
        vectors = np.ascontiguousarray(x.T, float)
        products = np.zeros(vectors.shape)
        for runs in map(_runs, self._read()) if self._held is None else self._held:
            for vector, product in zip(vectors, products, strict=True):
                add_product(*runs, vector, product)
        return products.T

    def _adjoint(self) -> "Operator":
        return self


class System:
    """The matrix among the `used` variables, with each row and column times its `scale`."""

    def __init__(
        self, read: Callable[[], Iterator[Entries]], operator: Callable[[], Operator], used: NDArray[np.intp], p: int
    ) -> None:
        self._used, self._p, self.size = used, p, len(used)
        self._dense = sparse_matrix(read(), p)[used][:, used].toarray() if self.size <= MOST_DENSE else None
        self._operator = operator() if self._dense is None else None

    def _scaled(self, scale: Any, shift: Any = 0) -> Any:
        """diag(scale) (M + diag(shift)) diag(scale), as an array if it is small."""
        if self._operator is None:
            return (self._dense + np.eye(self.size) * shift) * scale * np.reshape(scale, (-1, 1))
        operator = self._operator

        def product(x: Floats) -> Floats:
            whole = np.zeros(self._p)
            whole[self._used] = x.ravel() * scale
            return ((operator @ whole)[self._used] + shift * whole[self._used]) * scale

        return LinearOperator((self.size, self.size), product, dtype=float)

    def _lanczos(self, matrix: Any, k: int, which: str, tolerance: float) -> tuple[Floats, Floats]:
        start, basis = np.random.default_rng(0).standard_normal(self.size), min(self.size, max(2 * k + 1, 32))
        try:
            return eigsh(matrix, k, which=which, v0=start, ncv=basis, tol=tolerance, maxiter=2 * MOST_PRODUCTS // basis)
        except ArpackError as error:
            raise ConvergenceError(f"The eigenvalues were not found in {MOST_PRODUCTS:,} products: {error}") from error

    def largest(self, k: int, unit: float) -> tuple[Floats, Floats]:
        """Falling eigenvalues, and vectors in columns. `unit` is about the size of an entry."""
        matrix = self._scaled(unit**-0.5)
        if self._operator is None:
            values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(self.size - k, self.size - 1))
        else:
            values, vectors = self._lanczos(matrix, k, "LA", 1e-12)
        order = np.argsort(-values)
        vectors = vectors[:, order]
        return values[order] * unit, vectors * np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(k)])

    def least(self, scale: Any) -> tuple[float, float]:
        """The least eigenvalue of a matrix scaled to entries near 1, and how far it may be off."""
        if self._operator is None:
            return float(scipy.linalg.eigvalsh(self._scaled(scale), subset_by_index=(0, 0))[0]), 0.0
        # The tolerance is relative, so the eigenvalue is moved away from 0. The least is at most the diagonal's 1.
        matrix = self._scaled(scale, -2 / scale**2)
        (value,), vectors = self._lanczos(matrix, 1, "SA", 1e-6)
        return float(value + 2), float(np.linalg.norm(matrix @ vectors[:, 0] - value * vectors[:, 0]))

    def is_indefinite(self, diagonal: Floats, ridge: float) -> bool:
        """From a random start, conjugate gradients cannot converge without meeting any negative curvature there is."""
        matrix = self._scaled((diagonal + ridge) ** -0.5, ridge + ROUNDING * (diagonal + ridge))

        def product(x: Floats) -> Floats:
            if x @ (found := matrix @ x) < 0:
                raise np.linalg.LinAlgError
            return found

        try:
            if self._operator is None:
                scipy.linalg.cholesky(matrix, overwrite_a=True, check_finite=False)
            else:
                start = np.random.default_rng(0).standard_normal(self.size)
                cg(
                    LinearOperator(matrix.shape, product, dtype=float),
                    start,
                    rtol=1e-8,
                    maxiter=MOST_PRODUCTS // RESTARTS,
                )
        except np.linalg.LinAlgError:
            return True
        return False

    def solve(self, b: Floats, diagonal: Floats, ridge: float, tolerance: float) -> Floats:
        """For each column of b."""
        scale = (diagonal + ridge)[:, None] ** -0.5
        matrix, wanted = self._scaled(scale[:, 0], ridge), b * scale
        x, left, sizes = np.zeros(b.shape), wanted, np.linalg.norm(b, axis=0)
        for _ in range(RESTARTS):
            if self._operator is None:
                with warnings.catch_warnings(action="ignore"), suppress(np.linalg.LinAlgError):
                    x += scipy.linalg.solve(matrix, left, assume_a="sym", check_finite=False)
            else:
                for k, size in enumerate(np.linalg.norm(left, axis=0)):
                    step = minres(
                        matrix, left[:, k] / (size or 1), rtol=tolerance / 100, maxiter=MOST_PRODUCTS // RESTARTS
                    )
                    x[:, k] += size * step[0]
            left = wanted - matrix @ x
            if (worst := np.max(np.linalg.norm(left / scale, axis=0) / np.where(sizes, sizes, 1))) <= tolerance:
                return x * scale
        raise ConvergenceError(
            f"The solution did not converge: its relative residual is {worst:.2g}, not {tolerance:.2g}. The matrix is "
            "singular or nearly so. Give a larger ridge, or solve with positive_definite()."
        )
