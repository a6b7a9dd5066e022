"""A pool of threads in this process, which starts tasks by priority as a cluster does."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from functools import partial
from queue import PriorityQueue
from typing import Any

import dask
from dask import threaded

from streamcov.runtime.task import Task, in_graph


def _fulfil(future: Future[Any], call: Callable[..., Any], *arguments: Any) -> None:
    if not future.set_running_or_notify_cancel():
        raise CancelledError  # which ends a Dask graph that this task is in
    try:
        future.set_result(call(*arguments))
    except BaseException as error:
        future.set_exception(error)


class ThreadPool:
    def __init__(self, threads: int) -> None:
        self._threads, self._executor = threads, ThreadPoolExecutor(threads)
        self._waiting = PriorityQueue[tuple[float, int, Callable[[], None]]]()
        self._arrival = itertools.count()  # settles ties

    def threads(self) -> int:
        return self._threads

    def submit(self, title: str, tasks: Sequence[Task[Any]]) -> list[Future[Any]]:
        futures = [Future[Any]() for _ in tasks]
        if any(task.needs for task in tasks):
            self._executor.submit(self._compute_graph, tasks, futures)
            return futures
        for task, future in zip(tasks, futures, strict=True):
            self._waiting.put((-task.cost, next(self._arrival), partial(_fulfil, future, task.call)))
        for _ in tasks:
            self._executor.submit(self._run_dearest)
        return futures

    def _run_dearest(self) -> None:
        *_, call = self._waiting.get()
        call()

    def _compute_graph(self, tasks: Sequence[Task[Any]], futures: list[Future[Any]]) -> None:
        try:
            calls = [
                in_graph(partial(_fulfil, future, task.call), task.needs, "task")
                for task, future in zip(tasks, futures, strict=True)
            ]
            # A scheduler given by its name would import distributed, which is slow.
            with ThreadPoolExecutor(self._threads) as pool:
                dask.compute(*calls, scheduler=threaded.get, pool=pool)
        except BaseException as error:  # in what a task needs
            for future in futures:
                if not future.done() and future.set_running_or_notify_cancel():
                    future.set_exception(error)

    def result(self, future: Future[Any]) -> Any:
        return future.result()

    def cancel(self, futures: list[Future[Any]]) -> None:
        """Waits for those that have started, so that none still writes when a failed run's scratch is removed."""
        wait([future for future in futures if not future.cancel()])

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
