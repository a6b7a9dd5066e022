"""The number of independent Gaussian observations that would give covariances as noisy as these."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from streamcov.pairs.tile import Tile, triangle
from streamcov.prepared.recipe import Recipe
from streamcov.prepared.standardised import Standardised
from streamcov.prepared.variables import Variables
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import Index, length, spans
from streamcov.sources.order import Order

MOST_VARIABLES, FEWEST_VARIABLES = 2000, 64
MOST_VALUES = 2**24  # tall data need fewer variables for the same precision
PANEL_WIDTH = 512
AS_GOOD_AS_N = 0.9  # so that clean data give the papers' numbers exactly
FLOOR = 8


@dataclass(frozen=True, slots=True)
class EffectiveN:
    """`value` is n / (tails × autocorrelation time × likeness), within bounds. A factor is None unless estimated."""

    value: float
    order: Order
    tails: float | None = None
    autocorrelation_time: float | None = None
    likeness: float | None = None  # of pooled members

    @property
    def factors(self) -> dict[str, float] | None:
        found = {"tails": self.tails, "memory": self.autocorrelation_time, "likeness": self.likeness}
        return {name: factor for name, factor in found.items() if factor} or None

    def is_serial(self, n: int) -> bool:
        """Whether ordered rows depend on their neighbours. A given value below n is taken to say so."""
        dependent = (
            self.autocorrelation_time is None or self.autocorrelation_time * (self.likeness or 1) * AS_GOOD_AS_N > 1
        )
        return bool(self.order.ordered) and self.value < AS_GOOD_AS_N * n and dependent


def evenly_spaced(used: NDArray[np.intp], n: int, most: int) -> NDArray[np.intp]:
    m = min(len(used), most, max(FEWEST_VARIABLES, MOST_VALUES // n))
    return used[np.linspace(0, len(used) - 1, m).round().astype(int)]


def _row_sums(
    data: Standardised, variables: NDArray[np.intp], shape: tuple[int, ...], n_lags: int
) -> NDArray[np.float64]:
    """Over these variables, end to end: each observation's sum of squares; the sums of lagged products along the last
    dimension; and if several are pooled, the power at each frequency along each.
    """
    size = scipy.fft.next_fast_len(shape[-1] + n_lags, real=True)
    squares, power = np.zeros(data.n), np.zeros(size // 2 + 1)
    pooled = [np.zeros(count) for count in shape if shape[1:]]
    for group in spans(0, len(variables), max(1, 2**18 // data.n)):
        z = data.read(variables[group])
        squares += np.einsum("ij,ij->j", z, z)
        spectra = scipy.fft.rfft(z.reshape(-1, shape[-1]), size).view(float)
        power += np.einsum("ij,ij->j", spectra, spectra).reshape(-1, 2).sum(axis=1)
        for axis, sums in enumerate(pooled):
            along = scipy.fft.dct(np.moveaxis(z.reshape(-1, *shape), 1 + axis, -1), norm="ortho")
            sums += np.square(along).reshape(-1, len(sums)).sum(axis=0)
    return np.concatenate([squares, scipy.fft.irfft(power, size)[:n_lags], *pooled])


def off_diagonal_squares(data: Standardised, tile: Tile[Index]) -> float:
    """The sum of the squared products of distinct variables, in the tile and its mirror image."""
    products = tile.once(data.products(tile))
    return 2 * float(np.vdot(products, products))


def tails_factor(
    data: Standardised,
    sample: NDArray[np.intp],
    squares: NDArray[np.float64],
    kurtosis: NDArray[np.float64],
    mean_kurtosis: float,
    p: int,
    executor: Executor,
) -> float:
    """The fourth moment of the rows' lengths over a Gaussian's, for p variables, from these unit vectors of a sample.

    `squares` has the sample's sum in each row, and `kurtosis` is that of its filled variables.
    """
    tiles, m = triangle([sample[panel] for panel in spans(0, len(sample), PANEL_WIDTH)]), len(sample)
    squared_r = sum(executor.map("Effective n", [Task(partial(off_diagonal_squares, data, tile)) for tile in tiles]))
    # A sample has too large a share of pairs of a variable with itself, so those are weighted apart.
    distinct = (p - 1) / p / max(1, m * (m - 1))
    fourth = mean_kurtosis / p + distinct * (data.n * squares @ squares - kurtosis.sum())
    return float(fourth / (1 + 2 * (1 / p + distinct * squared_r)))


def _estimate(
    variables: Variables, data: Standardised, order: Order, shape: tuple[int, ...], free: int, executor: Executor
) -> EffectiveN:
    used = variables.used
    sample = evenly_spaced(used, variables.n, MOST_VARIABLES)
    groups = spans(0, len(sample), -(-len(sample) // 4))
    n_lags = 1 if order.ordered is False else max(1, shape[-1] // 4)
    tasks = [Task(partial(_row_sums, data, sample[group], shape, n_lags), length(group)) for group in groups]
    sums = sum(executor.map("Effective n", tasks, per_thread=1))
    squares, lagged, *pooled = np.split(sums, np.cumsum([variables.n, n_lags, *shape[:-1]]))

    _, kurtosis = variables.skewness_and_kurtosis(filled=True)
    tails = tails_factor(data, sample, squares, kurtosis[sample], kurtosis[used].mean(), len(used), executor)
    rho = lagged[1:] / len(sample)
    autocorrelation_time = float(1 + 2 * np.sum(rho[np.logical_and.accumulate(rho > 0)] ** 2))
    order = order.settled(autocorrelation_time) if order.ordered is None else order
    autocorrelation_time, likeness = autocorrelation_time if order.ordered else 1.0, None
    if shape[1:]:  # members that are alike have all their power at one frequency
        spectra = pooled[:-1] if order.ordered else pooled
        likeness = math.prod(float(len(power) * (power @ power) / power.sum() ** 2) for power in spectra)

    value = free / (tails * autocorrelation_time * (likeness or 1))
    value = free if value >= AS_GOOD_AS_N * free else max(value, min(free, FLOOR))
    return EffectiveN(float(value), order, tails, autocorrelation_time, likeness)


def effective_n(
    option: str | float,
    variables: Variables,
    unit_vectors: Standardised,
    order: Order,
    recipe: Recipe,
    executor: Executor,
) -> EffectiveN:
    """Each regressor that preparation removed costs one observation. An `order` that is in doubt gets settled."""
    free = variables.n - recipe.regressors
    if option == "auto" or order.ordered is None:
        estimate = _estimate(variables, unit_vectors, order, recipe.shape, free, executor)
        if option == "auto":
            return estimate
        order = estimate.order
    return EffectiveN(float(free if option == "iid" else option), order)
