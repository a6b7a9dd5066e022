"""A borrowed Dask cluster: connecting, the workers' sizes, and submitting tasks."""

import logging
import math
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker

from streamcov.errors import InputError
from streamcov.runtime.resources import Resources, memory_limit
from streamcov.runtime.task import Task, in_graph
from streamcov.runtime.tuning import on_worker
from streamcov.storage import UNFINISHED, remove

INTERPRETER_BYTES = 350_000_000  # a worker with its libraries loaded
CONNECT_SECONDS = 10
RECOUNT_SECONDS = 1  # counting the workers' threads takes a round trip to the scheduler


def connect(scheduler: str) -> Client:
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise InputError(f"--scheduler {scheduler} is neither a file nor an address such as tcp://host:8786.")
    try:
        where: dict[str, Any] = {"scheduler_file" if is_file else "address": scheduler}
        return Client(**where, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}. Check that it runs.") from error


def resources_of(client: Client, memory: int | None) -> Resources:
    """The cluster's resources, as its smallest worker has them."""
    if not client.nthreads():
        logging.getLogger("streamcov").warning("Waiting for the cluster's first worker.")
        client.wait_for_workers(1)
    workers = list(client.scheduler_info(n_workers=-1)["workers"].values())
    threads = max(worker["nthreads"] for worker in workers)
    # A worker pauses at 80% of its limit, and a running task's arrays cannot spill.
    limit = min((w["memory_limit"] or memory_limit() // len(workers)) * threads // w["nthreads"] for w in workers)
    # So data get half of it, or what the interpreter leaves of three quarters if that is less, but an eighth at least.
    share = max(limit // 8, min(limit // 2, limit * 3 // 4 - INTERPRETER_BYTES))
    return Resources(threads, memory or share, len(workers), cluster=True)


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


class ClusterPool:
    def __init__(self, client: Client) -> None:
        self._client, self._threads, self._counted_at = client, 1, -math.inf

    def threads(self) -> int:
        if time.monotonic() > self._counted_at + RECOUNT_SECONDS:
            self._threads, self._counted_at = max(1, sum(self._client.nthreads().values())), time.monotonic()
        return self._threads

    def submit(self, title: str, tasks: Sequence[Task[Any]]) -> list[Future]:
        name = title.replace(" ", "_").lower()  # Dask shows tasks, and learns how long they take, by this prefix
        if any(task.needs for task in tasks):
            return self._client.compute([in_graph(partial(on_worker, task.call), task.needs, name) for task in tasks])
        # An idle worker starts on a task as soon as it is submitted. Without a timeout, ties go by submission too.
        futures = {}
        for k in sorted(range(len(tasks)), key=lambda k: -tasks[k].cost):
            key, priority = f"{name}-{uuid.uuid4().hex}", float(tasks[k].cost)
            futures[k] = self._client.submit(on_worker, tasks[k].call, key=key, priority=priority, fifo_timeout="0ms")
        return [futures[k] for k in range(len(tasks))]

    def result(self, future: Future) -> Any:
        try:
            return future.result()
        except (KilledWorker, CancelledError) as error:
            raise OSError(f"The cluster lost a task again and again, or lost its scheduler: {error}") from error

    def cancel(self, futures: list[Future]) -> None:
        if futures:
            self._client.cancel(futures)
