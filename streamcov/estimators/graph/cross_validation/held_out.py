"""The held-out sets of cross-validation."""

import math

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError

Rows = NDArray[np.intp]


def _dealt(order: Rows, size: int, run: float) -> list[Rows]:
    """Disjoint sets of that size, which take runs of about `run` of these rows in turn."""
    n_sets, rounds = len(order) // size, max(1, round(size / run))
    lengths = np.diff(np.linspace(0, size, rounds + 1).round().astype(int))
    owners = np.repeat(np.tile(np.arange(n_sets), rounds), np.repeat(lengths, n_sets))
    return [np.sort(order[: len(owners)][owners == k]) for k in range(n_sets)]


def _checked(rows: tuple[int, ...], n: int) -> Rows:
    held = np.unique(rows)
    if len(held) < len(rows) or not 2 <= len(held) <= n - 2 or held[0] < 0 or held[-1] >= n:
        raise InputError(f"Each of the splits must hold from 2 to {n - 2} distinct row numbers from 0 to {n - 1}.")
    return held


def held_out_sets(
    given: int | tuple[tuple[int, ...], ...] | None, order: Rows, run: float | None, seed: int
) -> list[Rows]:
    """Jiang's n / log n of the rows in `order` in each. If neighbours are alike, they go in runs of `run`."""
    n, rng = len(order), np.random.default_rng(seed)
    size = int(n / math.log(n))
    if isinstance(given, tuple):
        return [_checked(rows, n) for rows in given]
    if given:
        return [np.sort(rng.permutation(order)[:size]) for _ in range(given)]
    if run is None:
        return _dealt(rng.permutation(order), size, size)
    first = rng.integers(n % size, endpoint=True)
    return _dealt(order[first:], size, run)
