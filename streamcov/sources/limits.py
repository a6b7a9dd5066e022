"""The sizes that streamcov takes."""

import math
from typing import Any

from streamcov.errors import InputError

FEWEST_OBSERVATIONS = 4  # SURE's constants need n > 3
MOST_OBSERVATIONS = 100_000_000
MOST_VARIABLES = 20_000_000
MOST_CHUNKS = 10_000_000
OBSERVATION_BYTES = 80  # of memory: one whole variable in a task, with its Fourier transform
MOST_LABELS = 1_000_000_000  # values of one coordinate, which may have several dimensions


def checked_labels(stored: Any, name: Any) -> Any:
    """Labels are read whole, so the shape that they claim is checked first."""
    if (size := math.prod(stored.shape)) > MOST_LABELS:
        raise InputError(f"The labels {name} have {size:,} values; the limit is {MOST_LABELS:,}. Store a subset.")
    return stored


def check_memory(needed: int, memory: int, what: str) -> None:
    if needed > memory:
        raise InputError(
            f"{memory / 1e6:,.0f}MB of memory is too little for {what}. "
            f"Give --memory {math.ceil(needed / 1e6)}MB or more."
        )


def check_size(n: int, p: int, where: str, least: int = FEWEST_OBSERVATIONS) -> None:
    found = f"There are {n:,} observations of {p:,} variables {where}"
    if n < least or not p:
        raise InputError(
            f"{found}; at least {FEWEST_OBSERVATIONS} observations of one are needed. "
            "If the observations lie along another dimension, give --dim or --transpose."
        )
    if n > MOST_OBSERVATIONS or p > MOST_VARIABLES:
        raise InputError(f"{found}; the limits are {MOST_OBSERVATIONS:,} and {MOST_VARIABLES:,}. Take a subset.")
