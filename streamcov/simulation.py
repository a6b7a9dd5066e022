"""Gaussian data from the papers' models, written a block of rows at a time."""

import os
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.linalg
import zarr
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.models import MODELS, Model
from streamcov.results.stored import check_fits
from streamcov.runtime.grid import spans
from streamcov.runtime.resources import size_text
from streamcov.sources.limits import MOST_OBSERVATIONS, MOST_VARIABLES
from streamcov.storage import free_disk

BLOCK_VALUES, CHUNK_VALUES = 2**22, 2**20


def _spectrum(model: Model, parameter: float | None, p: int) -> NDArray[np.float64]:
    """The eigenvalues of a circulant matrix that has the model's covariances in its corner."""
    half = scipy.fft.next_fast_len(max(p, 16), real=True)
    with np.errstate(all="ignore"):
        spectrum = scipy.fft.dct(model.covariance(np.arange(half + 1), parameter), type=1)
    if not spectrum.min() >= -1e-9:
        raise InputError(f"With --parameter {parameter} the model is not a covariance matrix. Try {model.parameter}.")
    return spectrum.clip(0)


def _model(name: str, parameter: float | None) -> tuple[Model, float | None]:
    chosen = MODELS.get(name.lower())
    if chosen is None:
        raise InputError(f"There is no model {name!r}. Give one of: {', '.join(MODELS)}.")
    if parameter is not None and chosen.parameter is None:
        raise InputError(f"{name} has no parameter. Leave out --parameter.")
    return chosen, chosen.parameter if parameter is None else parameter


def true_covariance(model: str, p: int, parameter: float | None = None) -> NDArray[np.float64]:
    """The covariance matrix that `simulate` draws from.

    Parameters
    ----------
    model : str
        The name of one of the models of `simulate`.
    p : int
        The number of variables.
    parameter : float, optional
        α of li-zou-1 or ρ of li-zou-2, both 0.5 by default. The other models have none.

    Returns
    -------
    ndarray of shape (p, p)
        The dense matrix.

    Examples
    --------
    >>> import streamcov
    >>> streamcov.true_covariance("li-zou-2", 3)
    array([[1.  , 0.5 , 0.25],
           [0.5 , 1.  , 0.5 ],
           [0.25, 0.5 , 1.  ]])
    """
    chosen, parameter = _model(model, parameter)
    check_fits(24 * p * p, "The matrix", "a smaller p")
    linked = p if chosen.rest_variance is None else p // 2
    sigma = np.eye(p) * (chosen.rest_variance or 0)
    sigma[:linked, :linked] = scipy.linalg.toeplitz(chosen.covariance(np.arange(linked), parameter))
    return sigma


def simulate(
    model: str, n: int, p: int, out: str | os.PathLike[str], parameter: float | None = None, seed: int = 0
) -> Path:
    """Write Gaussian data with a known covariance to a new Zarr store.

    Parameters
    ----------
    model : str
        One of the papers' models: "li-zou-1" (covariances fall as a power of the lag), "li-zou-2" (they are ρ to the
        lag), "li-zou-3" (the true bandwidth is 5), "jiang-4.1" (half of the variables all have r = 0.3) or "jiang-4.2"
        (half of them have a band of 10).
    n, p : int
        The numbers of observations and of variables. The data need not fit in memory.
    out : str or path
        The store to create. Nothing that exists is overwritten.
    parameter : float, optional
        α of li-zou-1 or ρ of li-zou-2, both 0.5 by default. The other models have none.
    seed : int, default 0
        The seed of the random numbers.

    Returns
    -------
    Path
        The store. Its float32 array ``x`` has the shape (n, p).

    Examples
    --------
    >>> import streamcov
    >>> store = streamcov.simulate("li-zou-3", n=500, p=200, out="x.zarr")
    >>> streamcov.banded_covariance(store).tau
    5
    """
    path, (chosen, parameter) = Path(out).expanduser(), _model(model, parameter)
    if not (0 < n <= MOST_OBSERVATIONS and 0 < p <= MOST_VARIABLES and seed >= 0):
        raise InputError(f"Give n from 1 to {MOST_OBSERVATIONS:,}, p from 1 to {MOST_VARIABLES:,} and a seed from 0.")
    if path.exists():
        raise InputError(f"{path} exists, and is never overwritten. Give a new path.")
    if 4 * n * p > free_disk(path.absolute()):
        raise InputError(f"The store needs {size_text(4 * n * p)}, more than the disk has free. Lower n or p.")
    linked = p if chosen.rest_variance is None else p // 2
    root = np.sqrt(_spectrum(chosen, parameter, linked))

    rng, step = np.random.default_rng(seed), min(n, max(1, BLOCK_VALUES // max(p, 16)))
    x = zarr.open_group(path, mode="w-").create_array(
        "x",
        shape=(n, p),
        chunks=(step, min(p, max(1, CHUNK_VALUES // step))),
        dtype="f4",
        fill_value=np.nan,
        dimension_names=("obs", "variable"),
        attributes={"model": model, "seed": seed},
    )
    for rows in spans(0, n, step):
        noise = rng.standard_normal((rows.stop - rows.start, 2 * len(root) - 2))
        rest = rng.normal(0, np.sqrt(chosen.rest_variance or 0), (len(noise), p - linked))
        x[rows] = np.hstack([scipy.fft.irfft(scipy.fft.rfft(noise) * root)[:, :linked], rest])
    return path
