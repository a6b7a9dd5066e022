"""The number of independent Gaussian observations that would give covariances as noisy as these."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import length, spans
from streamcov.runtime.standardised import Standardised
from streamcov.runtime.variables import Variables

MOST_VARIABLES, FEWEST_VARIABLES = 2000, 64
MOST_VALUES = 2**24  # tall data need fewer variables for the same precision
TILE = 512
AS_GOOD_AS_N = 0.9  # so that clean data give the papers' numbers exactly
FLOOR = 8


@dataclass(frozen=True, slots=True)
class EffectiveN:
    """`value` is n / (tails × memory), within its bounds. The factors are None unless estimated."""

    value: float
    tails: float | None = None
    memory: float | None = None

    def is_serial(self, n: int) -> bool:
        """Whether ordered rows depend on their neighbours. A given value below n is taken to say so."""
        return self.value < AS_GOOD_AS_N * n and (self.memory is None or self.memory * AS_GOOD_AS_N > 1)


def _row_sums(data: Standardised, variables: NDArray[np.intp], n_lags: int) -> NDArray[np.float64]:
    """Over these variables: each observation's sum of squares, followed by the sums of lagged products."""
    size = scipy.fft.next_fast_len(data.n + n_lags, real=True)
    squares, power = np.zeros(data.n), np.zeros(size // 2 + 1)
    for group in spans(0, len(variables), max(1, 2**18 // data.n)):
        z = data.read(variables[group])
        squares += np.einsum("ij,ij->j", z, z)
        spectra = scipy.fft.rfft(z, size).view(float)
        power += np.einsum("ij,ij->j", spectra, spectra).reshape(-1, 2).sum(axis=1)
    return np.concatenate([squares, scipy.fft.irfft(power, size)[:n_lags]])


def _squared_correlations(data: Standardised, left: NDArray[np.intp], right: NDArray[np.intp] | None) -> float:
    """Over the ordered pairs between two sets of variables, or within `left`."""
    r = data.products(left, left if right is None else right)
    return float(np.vdot(r, r)) * (1 if right is None else 2)


def _estimate(variables: Variables, data: Standardised, ordered: bool, free: int, executor: Executor) -> EffectiveN:
    n, used = variables.n, variables.used
    p, m = len(used), min(len(used), MOST_VARIABLES, max(FEWEST_VARIABLES, MOST_VALUES // n))
    sample = used[np.linspace(0, p - 1, m).round().astype(int)]

    groups = spans(0, m, -(-m // 4))
    n_lags = n // 4 if ordered else 1
    tasks = [Task(partial(_row_sums, data, sample[group], n_lags), length(group)) for group in groups]
    squares, lagged = np.split(sum(executor.map("Effective n", tasks, per_thread=1)), [n])
    tiles = [sample[tile] for tile in spans(0, m, TILE)]
    pairs = [(left, right) for k, left in enumerate(tiles) for right in (None, *tiles[k + 1 :])]
    mass = sum(executor.map("Effective n", [Task(partial(_squared_correlations, data, *pair)) for pair in pairs]))

    # A sample has too large a share of pairs of a variable with itself, so those are weighted apart.
    _, kurtosis = variables.skewness_and_kurtosis(filled=True)
    distinct = (p - 1) / p / max(1, m * (m - 1))
    fourth = kurtosis[used].mean() / p + distinct * (n * squares @ squares - kurtosis[sample].sum())
    tails = fourth / (1 + 2 * (1 / p + distinct * (mass - m)))
    rho = lagged[1:] / m
    memory = 1 + 2 * np.sum(rho[np.logical_and.accumulate(rho > 0)] ** 2)

    value = free / (tails * memory)
    value = free if value >= AS_GOOD_AS_N * free else max(value, min(free, FLOOR))
    return EffectiveN(float(value), float(tails), float(memory))


def effective_n(
    option: str | float,
    variables: Variables,
    unit_vectors: Standardised,
    ordered: bool,
    regressors: int,
    executor: Executor,
) -> EffectiveN:
    """Each of the `regressors` that preparation removed costs one observation."""
    free = variables.n - regressors
    if option == "auto":
        return _estimate(variables, unit_vectors, ordered, free, executor)
    return EffectiveN(float(free if option == "iid" else option))
