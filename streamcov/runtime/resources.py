"""What a run may use."""

import ctypes
import platform
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

# The hard and soft limits of cgroups v1 and v2: the files that Dask's workers go by.
CGROUP_LIMITS = (
    "memory/memory.limit_in_bytes",
    "memory/memory.soft_limit_in_bytes",
    "memory.max",
    "memory.high",
    "memory.low",
)


@dataclass(frozen=True, slots=True)
class Resources:
    threads: int  # in each process
    memory: int  # bytes for data, in each process
    workers: int = 1
    cluster: bool = False


@cache
def memory_limit() -> int:
    """What this process may use. distributed knows it too, but importing that would take a tenth of a small run."""
    limits = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_RSS)[1])
        for name in CGROUP_LIMITS:
            with suppress(OSError, ValueError):  # absent, or "max"
                limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limit for limit in limits if limit > 0)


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
