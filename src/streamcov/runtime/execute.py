"""Runs tasks on Dask's threads or on a distributed cluster, and shows their progress."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import dask
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from streamcov.options import Options
from streamcov.runtime.resources import Resources, memory_limit

T = TypeVar("T")
Finished = Callable[[Any, Any], None]  # told each task's key and result
BATCH_PER_THREAD = 128  # bounds what a scheduler holds; a batch's idle end is then under 1% of it


@dataclass(frozen=True, slots=True)
class Task(Generic[T]):
    """A call that reads its own panels, writes its own part and returns something small."""

    call: Callable[..., T]
    cost: float = 1.0  # in any unit that the tasks of one step share
    needs: tuple[Any, ...] = ()  # Dask collections, whose values become the call's arguments


@dataclass(frozen=True, slots=True)
class Executor:
    resources: Resources
    compute: Callable[[list[Delayed], int, Finished], Sequence[Any]]
    threads: int
    quiet: bool

    def map(
        self,
        title: str,
        tasks: Sequence[Task[T]],
        per_thread: int = BATCH_PER_THREAD,
        watch: Callable[[T], None] = lambda result: None,
    ) -> Iterator[T]:
        """The results in the tasks' order. `watch` sees each as it arrives, and may raise to stop the rest."""
        bar = tqdm(
            desc=title,
            total=sum(task.cost for task in tasks),
            bar_format="{desc:<18}{percentage:3.0f}% {bar} {elapsed}, {remaining} left",
            disable=self.quiet or None,  # None: only on a terminal
            leave=False,
            smoothing=0,
        )
        costs: dict[Any, float] = {}

        def finished(key: Any, result: Any) -> None:
            if key in costs:
                bar.update(min(costs.pop(key), bar.total - bar.n) if not bar.disable else 0)
                watch(result)

        with bar:
            for first in range(0, len(tasks), per_thread * self.threads):
                batch = tasks[first : first + per_thread * self.threads]
                name = title.replace(" ", "_").lower()
                calls = [dask.delayed(task.call, name=name, pure=False, traverse=False)(*task.needs) for task in batch]
                costs.update((call.key, task.cost) for call, task in zip(calls, batch, strict=True))
                yield from self.compute(calls, self.threads, finished)

    def run(self, title: str, tasks: Sequence[Task[T]], per_thread: int = BATCH_PER_THREAD) -> list[T]:
        return list(self.map(title, tasks, per_thread))


def _on_threads(calls: list[Delayed], threads: int, finished: Finished) -> Sequence[Any]:
    progress = Callback(posttask=lambda key, result, *_: finished(key, result))
    # Our own pool, so that no task still runs when a failed run's scratch is removed.
    with ThreadPoolExecutor(threads) as pool:
        return dask.compute(*calls, scheduler="threads", pool=pool, callbacks=[progress._callback])


def _active_client() -> Any:
    if "distributed" not in sys.modules:  # then there is none, and the import is slow
        return None
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


@contextmanager
def open_executor(options: Options) -> Iterator[Executor]:
    """The scheduler that the options name, else the active Client, else threads."""
    with ExitStack() as stack:
        # Parallelism comes from tasks, so BLAS must not add its own.
        stack.enter_context(threadpool_limits(1))
        client = _active_client()
        if options.scheduler or client:
            from streamcov.runtime import cluster

            if options.scheduler:
                client = stack.enter_context(cluster.connect(options.scheduler))
            resources = stack.enter_context(cluster.borrow(client, options.memory))
            compute: Any = partial(cluster.compute, client)
        else:
            memory = options.memory or memory_limit() // 2
            resources, compute = Resources(options.threads or CPU_COUNT, memory), _on_threads
        yield Executor(resources, compute, resources.threads * resources.workers, options.quiet)
