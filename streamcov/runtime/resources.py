"""What a run may use."""

import ctypes
import platform
import runpy
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast


@dataclass(frozen=True, slots=True)
class Resources:
    threads: int  # in each process
    memory: int  # bytes for data, in each process
    workers: int = 1
    cluster: bool = False


@cache
def memory_limit() -> int:
    """What this process may use, cgroup limits included."""
    # Dask's module for this stands alone, and importing its package would take a tenth of a small run.
    package = cast(Any, find_spec("distributed"))
    return runpy.run_path(str(Path(package.origin).with_name("system.py")))["MEMORY_LIMIT"]


def release_freed() -> None:
    """glibc keeps what each thread has freed, which the next step's other arrays often cannot use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def size_text(n_bytes: float) -> str:
    """In the decimal units that `--memory` reads."""
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if n_bytes >= size:
            return f"{n_bytes / size:,.1f}".removesuffix(".0") + unit
    return f"{n_bytes:.0f}B"
