"""The covariance models of the two papers' simulations. Imports stay light, for `--help`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Model:
    """Covariances that depend on the lag alone, among all variables or among the first half."""

    covariance: Callable[[Any, Any], Any]  # of an array of lags and the parameter
    parameter: float | None = None  # the default, if it takes one
    rest_variance: float | None = None  # if set, the second half is independent, with this variance


MODELS = {
    "li-zou-1": Model(lambda lag, alpha: 0.6 * lag.clip(1) ** -(alpha + 1.0) + 0.4 * (lag == 0), 0.5),
    "li-zou-2": Model(lambda lag, rho: rho**lag, 0.5),
    "li-zou-3": Model(lambda lag, _: (lag == 0) + 0.25 * (lag <= 4)),
    "jiang-4.1": Model(lambda lag, _: 0.3 + 0.7 * (lag == 0), rest_variance=1),
    "jiang-4.2": Model(lambda lag, _: (1 - lag / 10).clip(0), rest_variance=4),
}
