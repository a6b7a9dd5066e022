"""Two settings of a process that hold only while our work runs in it, and are then restored exactly."""

import ctypes
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import psutil
from threadpoolctl import threadpool_limits

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's numbers for them
MAPPED_BYTES, KEPT_BYTES = 2**25, 2**26  # the most that glibc's own adjustment would reach


class _Shared:
    """The first thread to enter makes the setting, and the last to leave takes it back."""

    def __init__(self, setting: Callable[[], AbstractContextManager[Any]]) -> None:
        self._setting, self._lock, self._made, self._users = setting, threading.Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._made.enter_context(self._setting())
            self._users += 1

    def __exit__(self, *_: Any) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._made.close()


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """Dask starts workers with a setting under which each temporary array is paged in afresh: a third of a run."""
    started_with = psutil.Process().environ() if platform.libc_ver()[0] == "glibc" else {}
    trimmed = started_with.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trimmed.isdigit() or "MALLOC_MMAP_THRESHOLD_" in started_with:  # then glibc or the user has seen to it
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_MMAP_THRESHOLD, MAPPED_BYTES)
    mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
    yield
    mallopt(M_MMAP_THRESHOLD, 2**17)  # glibc's default
    mallopt(M_TRIM_THRESHOLD, int(trimmed))


SERIAL_BLAS = _Shared(lambda: threadpool_limits(1))  # parallelism comes from tasks, so BLAS must not add its own
REUSED_MEMORY = _Shared(_reusing_memory)


def on_worker(call: Callable[..., Any], *arguments: Any) -> Any:
    with SERIAL_BLAS, REUSED_MEMORY:
        return call(*arguments)
