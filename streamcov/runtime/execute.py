"""Runs tasks on Dask's threads or on a distributed cluster, and shows their progress."""

import itertools
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import dask
from dask import threaded
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

from streamcov.options import Options
from streamcov.runtime.grid import spans
from streamcov.runtime.journal import Journal, digest
from streamcov.runtime.progress import Progress
from streamcov.runtime.resources import Resources, memory_limit

T = TypeVar("T")
Finished = Callable[[Any, Any], None]  # told each task's key and result
BATCH_PER_THREAD = 128  # bounds what a scheduler holds; a batch's idle end is then under 1% of it
SMALL_CALLS = 12


@dataclass(frozen=True, slots=True)
class Task(Generic[T]):
    """A call that reads its own panels, writes its own part and returns something small."""

    call: Callable[..., T]
    cost: float = 1.0  # in any unit that the tasks of one step share
    needs: tuple[Any, ...] = ()  # Dask collections, whose values become the call's arguments
    id: tuple[Any, ...] = ()  # the step's name and what says which of its tasks this is; journals the result


@dataclass(frozen=True, slots=True)
class Executor:
    resources: Resources
    compute: Callable[[list[Delayed], int, Finished], Sequence[Any]]
    threads: Callable[[], int]  # workers come and go
    quiet: bool
    check_reach: Callable[[dict[str, Path], dict[str, Path]], None] = lambda inputs, folders: None
    journal: Journal | None = None

    def map(
        self,
        title: str,
        tasks: Sequence[Task[T]],
        per_thread: int = BATCH_PER_THREAD,
        watch: Callable[[T], None] = lambda result: None,
    ) -> Iterator[T]:
        """The results in the tasks' order. `watch` sees each as it arrives, and may raise to stop the rest."""
        journal = self.journal
        names = [digest(task.id) if journal and task.id else "" for task in tasks]
        kept = [bool(journal and name in journal) for name in names]
        done = sum(task.cost for task in itertools.compress(tasks, kept))
        running: dict[Any, int] = {}

        def finished(key: Any, result: Any) -> None:
            if key in running:
                k = running.pop(key)
                if journal and names[k]:
                    journal.save(names[k], result)
                progress.add(tasks[k].cost)
                watch(result)

        with closing(Progress(title, sum(task.cost for task in tasks), done, self.quiet)) as progress:
            first = 0
            while batch := range(first, min(first + per_thread * self.threads(), len(tasks))):
                # The dearest start first, so that no thread is left with a long one at the end.
                first, waiting = (
                    batch.stop,
                    sorted((k for k in batch if not kept[k]), key=lambda k: (tasks[k].cost, -k)),
                )
                label = f"{title.replace(' ', '_').lower()}-{uuid.uuid4().hex}"
                keys = {k: f"{label}{rank:08}" for rank, k in enumerate(waiting)}  # Dask starts with the last name
                calls = {
                    k: dask.delayed(tasks[k].call, pure=False, traverse=False)(*tasks[k].needs, dask_key_name=keys[k])
                    for k in sorted(waiting)
                }
                running.update((call.key, k) for k, call in calls.items())
                results = iter(self.compute(list(calls.values()), self.threads(), finished) if calls else ())
                for k in batch:
                    if journal and kept[k]:
                        journal.reused += 1
                        watch(result := journal.load(names[k]))
                    yield result if kept[k] else next(results)

    def run_small(self, title: str, calls: Sequence[Callable[[], T]]) -> list[T]:
        """Calls of a few milliseconds go several to a task, or a scheduler would take as long as they do."""
        size = max(1, min(SMALL_CALLS, len(calls) // (4 * self.threads())))
        tasks = [Task(partial(_in_turn, calls[some])) for some in spans(0, len(calls), size)]
        return list(itertools.chain.from_iterable(self.map(title, tasks)))

    def run(self, title: str, tasks: Sequence[Task[T]], per_thread: int = BATCH_PER_THREAD) -> list[T]:
        return list(self.map(title, tasks, per_thread))


def _in_turn(calls: Sequence[Callable[[], T]]) -> list[T]:
    return [call() for call in calls]


def _on_threads(calls: list[Delayed], threads: int, finished: Finished) -> Sequence[Any]:
    progress = Callback(posttask=lambda key, result, *_: finished(key, result))
    # Our own pool, so that no task still runs when a failed run's scratch is removed. A scheduler given by its name
    # would import distributed, which is slow.
    with ThreadPoolExecutor(threads) as pool:
        return dask.compute(*calls, scheduler=threaded.get, pool=pool, callbacks=[progress._callback])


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
            threads, reach = partial(cluster.threads, client), partial(cluster.check_reach, client)
            yield Executor(resources, partial(cluster.compute, client), threads, options.quiet, reach)
        else:
            resources = Resources(options.threads or CPU_COUNT, options.memory or memory_limit() // 2)
            yield Executor(resources, _on_threads, lambda: resources.threads, options.quiet)
