"""The one numba wrapper.

A cached kernel is not recompiled when something that it imports changes. After such a change, delete the cache.
"""

from collections.abc import Callable
from typing import Any

import numba


def _compile(function: Callable[..., Any], fastmath: set[str] | bool) -> Any:
    # Serial: Dask supplies the threads, and numba's own pool aborts when two of them enter it.
    settings: dict[str, Any] = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **settings)(function)
    except RuntimeError:  # no writable cache folder
        return numba.njit(**settings)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile with the arithmetic in the order written."""
    return _compile(function, False)


def fusing_kernel(function: Callable[..., Any]) -> Any:
    """The same, but a product and a sum may become one instruction."""
    return _compile(function, {"contract"})


def summing_kernel(function: Callable[..., Any]) -> Any:
    """Compile with leave to reorder sums, which lets them use vector registers."""
    return _compile(function, {"reassoc", "contract", "nsz"})
