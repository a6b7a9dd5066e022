"""Every lag's sum of squared covariances by Fourier transforms, for few observations.

s_ij² is the sum over observations u and v of (x_ui x_vi)(x_uj x_vj). So the sums by lag are the
autocorrelations of the products x_u x_v, added over all u and v.
"""

import itertools
from functools import partial

import numpy as np
import scipy.fft

from streamcov.band.geometry import Floats
from streamcov.band.plan import BandPlan
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import even_spans, length, spans
from streamcov.runtime.standardised import Standardised

READ_WIDTH = 8192
BATCH_VALUES = 2**21  # transforms are faster several at a time


def _observations(data: Standardised, rows: slice) -> Floats:
    out = np.empty((length(rows), data.p))
    for panel in spans(0, data.p, READ_WIDTH):
        out[:, panel] = data.read(panel, rows).T
    return out


def _power(data: Standardised, first: slice, second: slice, size: int, batch: int) -> Floats:
    left = _observations(data, first)
    right = left if first == second else _observations(data, second)
    power, padded = np.zeros(size + 2 - size % 2), np.zeros((batch, size))
    pairs = [(u, v) for u, v in np.ndindex(len(left), len(right)) if first.start + u <= second.start + v]
    for group in spans(0, len(pairs), batch):
        for (u, v), row in zip(pairs[group], padded, strict=False):
            np.multiply(left[u], right[v], out=row[: data.p])
            if first.start + u == second.start + v:  # the others stand for (v, u) too
                row *= np.sqrt(0.5)
        spectra = scipy.fft.rfft(padded[: length(group)]).view(float)
        power += np.einsum("ij,ij->j", spectra, spectra)
    return 2 * (power[::2] + power[1::2])


def squares_by_fft(data: Standardised, plan: BandPlan, executor: Executor) -> Floats:
    """At every lag, the sum of squared products over the pairs i ≤ j."""
    size = scipy.fft.next_fast_len(2 * plan.p, real=True)
    spare = plan.task_bytes - 16 * plan.fft_rows * plan.p
    batch = max(1, min(BATCH_VALUES // size, spare // (48 * size)))
    pairs = itertools.combinations_with_replacement(even_spans(plan.n, plan.fft_rows), 2)
    small = (plan.n / plan.fft_rows) ** 2 * size <= 8 * plan.n * plan.p  # or the journal would outgrow the data
    tasks = [
        Task(
            partial(_power, data, first, second, size, batch),
            length(first) * length(second) / (1 + (first == second)),
            key=(first, second) if small else None,
        )
        for first, second in pairs
    ]
    per_thread = max(1, plan.task_bytes // (32 * size))  # each result is a whole spectrum
    power = sum(executor.map("Every lag", tasks, per_thread))
    return scipy.fft.irfft(power, size)[: plan.p]
