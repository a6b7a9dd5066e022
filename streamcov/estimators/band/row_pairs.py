"""Sums of squared covariances, as sums over pairs of observations.

s_ij² is the sum over the observations u and v of (x_ui x_vi)(x_uj x_vj). Both certificates and the Fourier route rest
on that, so all three give each task one tile of pairs (u, v) and add up the results.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from streamcov.kernels.moments import Floats
from streamcov.pairs.tile import Tile
from streamcov.runtime.execute import Executor, Task


def sum_over_row_pairs(
    title: str,
    step: tuple[Any, ...],
    share: Callable[[Tile[slice]], Floats],
    tiles: Iterable[Tile[slice]],
    executor: Executor,
    per_thread: int = 8,
) -> Floats:
    """The sum of each tile's `share`. The shares are journalled under the id `step`, unless that is empty."""
    tasks = [Task(partial(share, rows), rows.n_pairs, id=(*step, *rows) if step else ()) for rows in tiles]
    return sum(executor.map(title, tasks, per_thread), np.zeros(1))
