"""The one numba wrapper."""

import hashlib
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numba

_SOURCES = sorted(file.read_bytes() for file in files(__package__).iterdir() if file.name.endswith(".py"))
EDITION = hashlib.sha256(b"".join(_SOURCES)).hexdigest()[:12]


def _compile(function: Callable[..., Any], fastmath: set[str] | bool) -> Any:
    # numba files its cache under this name, and would not notice a change in another module that a kernel uses.
    function.__qualname__ += f"_{EDITION}"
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
