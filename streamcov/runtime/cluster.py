"""What differs on a distributed cluster: connecting, the workers' sizes, and collecting results."""

import ctypes
import logging
import os
import platform
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dask.delayed import Delayed
from distributed import Client, KilledWorker, WorkerPlugin, as_completed
from threadpoolctl import threadpool_limits

from streamcov.errors import InputError
from streamcov.runtime.resources import Resources, memory_limit
from streamcov.storage import UNFINISHED, remove

INTERPRETER_BYTES = 350_000_000  # a worker with its libraries loaded
CONNECT_SECONDS = 10
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, TRIM_VARIABLE = -1, -3, "MALLOC_TRIM_THRESHOLD_"


def _set_malloc(mapped_from: int, trimmed_from: int) -> None:
    """The sizes from which glibc hands freed memory straight back to the system."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in ((M_MMAP_THRESHOLD, mapped_from), (M_TRIM_THRESHOLD, trimmed_from)):
            ctypes.CDLL(None).mallopt(setting, size)


class _Tuning(WorkerPlugin):
    """For the length of a run, on every worker, those that join later included."""

    def setup(self, worker: Any) -> None:
        import numpy  # noqa: F401  (the limit reaches only the libraries that are loaded)

        self.limits = threadpool_limits(1)
        # Dask starts workers with a setting under which each temporary array is paged in afresh.
        if TRIM_VARIABLE in os.environ:
            _set_malloc(2**25, 2**26)

    def teardown(self, worker: Any) -> None:
        self.limits.restore_original_limits()
        if TRIM_VARIABLE in os.environ:
            _set_malloc(2**17, int(os.environ[TRIM_VARIABLE]))


def connect(scheduler: str) -> Client:
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise InputError(f"--scheduler {scheduler} is neither a file nor an address such as tcp://host:8786.")
    try:
        where: dict[str, Any] = {"scheduler_file" if is_file else "address": scheduler}
        return Client(**where, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}. Check that it runs.") from error


@contextmanager
def borrow(client: Client, memory: int | None) -> Iterator[Resources]:
    """The cluster's resources, as its smallest worker has them."""
    if not client.nthreads():
        logging.getLogger("streamcov").warning("Waiting for the cluster's first worker.")
        client.wait_for_workers(1)
    workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
    threads = max(worker["nthreads"] for worker in workers)
    # A worker pauses at 80% of its limit, and a running task's arrays cannot spill.
    limit = min((w["memory_limit"] or memory_limit() // len(workers)) * threads // w["nthreads"] for w in workers)
    share = max(limit // 8, min(limit // 2, limit * 3 // 4 - INTERPRETER_BYTES))
    name = f"streamcov-{uuid.uuid4().hex}"
    client.register_plugin(_Tuning(), name=name)
    try:
        yield Resources(threads, memory or share, len(workers), cluster=True)
    finally:
        client.unregister_worker_plugin(name)


def threads(client: Client) -> int:
    return max(1, sum(client.nthreads().values()))


def _unreached(inputs: dict[str, Path], tokens: dict[str, Path]) -> list[str]:
    """A worker must see the client's own file in each folder, and be able to write beside it."""
    failed = []
    for what, path in (inputs | tokens).items():
        try:
            path.stat()
            if what in tokens:
                probe = path.with_name(UNFINISHED.replace("*", uuid.uuid4().hex))
                probe.write_bytes(b"probe")
                remove(probe)
        except Exception as error:  # every file system has its own
            failed.append(f"{what}, {path.parent if what in tokens else path} ({type(error).__name__})")
    return failed


def check_reach(client: Client, inputs: dict[str, Path], folders: dict[str, Path]) -> None:
    tokens = {what: folder / UNFINISHED.replace("*", uuid.uuid4().hex) for what, folder in folders.items()}
    try:
        for token in tokens.values():
            token.write_bytes(b"token")
        answers = client.run(_unreached, inputs, tokens, on_error="return")
    finally:
        for token in tokens.values():
            remove(token)
    for worker, answer in answers.items():
        if isinstance(answer, ImportError):
            raise InputError(f"The worker {worker} cannot run streamcov: {answer}. Install it there too.")
        if isinstance(answer, list) and answer:
            raise InputError(
                f"The worker {worker} cannot reach {' or '.join(answer)}. Give paths or URLs that every worker shares."
            )


def compute(client: Client, calls: list[Delayed], _: int, finished: Callable[[Any, Any], None]) -> Sequence[Any]:
    futures = client.compute(calls)
    results = {}
    try:
        for future in as_completed(futures, loop=client.loop):
            results[future.key] = future.result()
            finished(future.key, results[future.key])
    except (KilledWorker, CancelledError) as error:
        raise OSError(f"The cluster lost a task again and again, or lost its scheduler: {error}") from error
    finally:
        client.cancel(futures)
    return [results[future.key] for future in futures]
