"""Runs the tasks of a step through a sliding window of futures, on threads or on a Dask cluster."""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from dask.system import CPU_COUNT

from streamcov.options import Options
from streamcov.runtime.grid import spans
from streamcov.runtime.journal import Journal, digest
from streamcov.runtime.progress import Progress
from streamcov.runtime.resources import Resources, memory_limit
from streamcov.runtime.task import Pool, T, Task
from streamcov.runtime.threads import ThreadPool
from streamcov.runtime.tuning import SERIAL_BLAS

WINDOW_PER_THREAD = 128  # bounds the tasks that a scheduler holds
SMALL_CALLS = 12


@dataclass(frozen=True, slots=True)
class Executor:
    resources: Resources
    pool: Pool
    quiet: bool
    check_reach: Callable[[dict[str, Path], dict[str, Path]], None] = lambda inputs, folders: None
    journal: Journal | None = None

    def map(
        self,
        title: str,
        tasks: Sequence[Task[T]],
        per_thread: int = WINDOW_PER_THREAD,
        watch: Callable[[T], None] = lambda result: None,
    ) -> Iterator[T]:
        """The results in the tasks' order, so that sums of them repeat exactly.

        The window begins at the task whose result is due, and has `per_thread` tasks for each thread. Only those are
        submitted, so no more results than that are held. Tasks with `needs` are all submitted at once, since they may
        share chunks. `watch` sees each result as it arrives, and may raise to stop the rest.
        """
        journal = self.journal
        names = [digest(task.id) if journal and task.id else "" for task in tasks]
        is_journalled = [bool(journal and name in journal) for name in names]
        done = sum(task.cost for task in itertools.compress(tasks, is_journalled))
        if any(task.needs for task in tasks):
            per_thread = len(tasks)
        pending: dict[Any, int] = {}  # each future's task
        arrived: dict[int, T] = {}
        finished, window_end = SimpleQueue[Any](), 0
        progress = Progress(title, sum(task.cost for task in tasks), done, self.quiet)

        def submit(numbers: list[int]) -> None:
            for k, future in zip(numbers, self.pool.submit(title, [tasks[k] for k in numbers]), strict=True):
                pending[future] = k
                future.add_done_callback(finished.put)

        def receive(future: Any) -> None:
            k = pending.pop(future)
            arrived[k] = self.pool.result(future)
            if journal and names[k]:
                journal.save(names[k], arrived[k])
            progress.add(tasks[k].cost)
            watch(arrived[k])

        try:
            for due in range(len(tasks)):
                entering = range(window_end, min(due + per_thread * self.pool.threads(), len(tasks)))
                submit([k for k in entering if not is_journalled[k]])
                window_end += len(entering)
                if journal and is_journalled[due]:
                    journal.reused += 1
                    arrived[due] = journal.load(names[due])
                    watch(arrived[due])
                while due not in arrived:
                    receive(finished.get())
                yield arrived.pop(due)
        finally:
            self.pool.cancel(list(pending))
            progress.close()

    def run_small(self, title: str, calls: Sequence[Callable[[], T]]) -> list[T]:
        """Calls of a few milliseconds go several to a task, or a scheduler would take as long as they do."""
        size = max(1, min(SMALL_CALLS, len(calls) // (4 * self.pool.threads())))
        tasks = [Task(partial(_in_turn, calls[some])) for some in spans(0, len(calls), size)]
        return list(itertools.chain.from_iterable(self.map(title, tasks)))

    def run(self, title: str, tasks: Sequence[Task[T]], per_thread: int = WINDOW_PER_THREAD) -> list[T]:
        return list(self.map(title, tasks, per_thread))


def _in_turn(calls: Sequence[Callable[[], T]]) -> list[T]:
    return [call() for call in calls]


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
        stack.enter_context(SERIAL_BLAS)
        client = _active_client()
        if options.scheduler or client:
            from streamcov.runtime import cluster

            if options.scheduler:
                client = stack.enter_context(cluster.connect(options.scheduler))
            resources, reach = cluster.resources_of(client, options.memory), partial(cluster.check_reach, client)
            yield Executor(resources, cluster.ClusterPool(client), options.quiet, reach)
        else:
            resources = Resources(options.threads or CPU_COUNT, options.memory or memory_limit() // 2)
            yield Executor(resources, stack.enter_context(closing(ThreadPool(resources.threads))), options.quiet)
