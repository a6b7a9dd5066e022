"""Banded covariances and exact correlation graphs for up to a million variables, out of core."""

import importlib
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from streamcov import options  # noqa: F401  (it tells the errors which flags are ours)
from streamcov.errors import ConvergenceError, InputError

if TYPE_CHECKING:
    from streamcov.api import banded_covariance, correlation_graph, open_result, run, update
    from streamcov.results.band import Band
    from streamcov.results.graph import Graph
    from streamcov.results.result import Result
    from streamcov.simulation import simulate, true_covariance

__all__ = [
    "Band",
    "ConvergenceError",
    "Graph",
    "InputError",
    "Result",
    "banded_covariance",
    "correlation_graph",
    "open_result",
    "run",
    "simulate",
    "true_covariance",
    "update",
]

# The numerical libraries take a second to import, so nothing here loads them before they are needed.
_MODULES = {
    "simulate": "simulation",
    "true_covariance": "simulation",
    "Band": "results.band",
    "Graph": "results.graph",
    "Result": "results.result",
}
register_post_import_hook("streamcov.accessor:register", "xarray")


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
