"""The sliding window of futures, on threads and on a real cluster. Events order the tasks, and no test is timed."""

import threading
from collections import Counter
from contextlib import ExitStack
from functools import partial

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
from distributed import LocalCluster
from threadpoolctl import threadpool_info, threadpool_limits

from streamcov.options import Options
from streamcov.runtime.execute import Task, open_executor
from streamcov.runtime.resources import memory_limit

PATIENCE = 60  # seconds, after which a test that would hang fails
# Tasks are pickled even for a cluster in this process, so they find what they share by name.
EVENTS, LOG = {}, []


@pytest.fixture(autouse=True)
def fresh():
    EVENTS.update({name: threading.Event() for name in ("first", "second")})
    LOG.clear()


def step(name, after=None, then=None):
    LOG.append(name)
    if then:
        EVENTS[then].set()
    assert not after or EVENTS[after].wait(PATIENCE)
    return name


@pytest.fixture(scope="module")
def address():
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "scheduler_kwargs": loopback}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **settings) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=["threads", "cluster"])
def executor(request):
    scheduler = request.getfixturevalue("address") if request.param == "cluster" else None
    with open_executor(Options(threads=2, scheduler=scheduler, quiet=True)) as opened:
        yield opened


def test_a_slow_task_does_not_idle_the_other_threads(executor):
    # The window has four tasks. The last of those ends only once the third after it has begun.
    tasks = [Task(partial(step, k, "first" if k == 3 else None, "first" if k == 6 else None)) for k in range(12)]
    seen = []
    assert list(executor.map("Test", tasks, per_thread=2, watch=seen.append)) == list(range(12))
    assert sorted(seen) == list(range(12))
    assert seen.index(4) < seen.index(3)


def test_no_task_starts_beyond_the_window(executor):
    for due in executor.map("Test", [Task(partial(step, k), cost=k) for k in range(40)], per_thread=3):
        assert max(LOG) < due + 6


def test_the_dearest_tasks_start_first(executor):
    # One thread is held throughout, so the other takes the rest one by one.
    held = Task(partial(step, 100, after="first"), 100)
    others = [Task(partial(step, cost, then="first" if cost == 1 else None), cost) for cost in (3, 1, 9, 2, 5)]
    assert executor.run("Test", [*others, held]) == [3, 1, 9, 2, 5, 100]
    assert [cost for cost in LOG if cost != 100] == [9, 5, 3, 2, 1]


def test_a_watcher_stops_the_rest(executor):
    with pytest.raises(ZeroDivisionError):
        list(executor.map("Test", [Task(partial(step, k)) for k in range(50)], per_thread=2, watch=lambda k: 1 / k))
    assert max(LOG) < 4


def fail_once_the_other_runs():
    step("failing", after="first")
    raise KeyError("lost")


def test_no_task_still_runs_on_threads_after_a_failure():
    def slow():
        step("slow", after="second", then="first")
        LOG.append("ended")

    with open_executor(Options(threads=2, quiet=True)) as executor:
        cancel = executor.pool.cancel
        executor.pool.cancel = lambda futures: (threading.Timer(0.05, EVENTS["second"].set).start(), cancel(futures))
        with pytest.raises(KeyError, match="lost"):
            executor.run("Test", [Task(fail_once_the_other_runs), Task(slow)])
        assert LOG[-1] == "ended"


def chunk(k):
    LOG.append(k)
    return np.full(3, 12 / (k + 1))


def lazy(numbers):
    return da.concatenate([da.from_delayed(dask.delayed(chunk)(k), (3,), float) for k in numbers])


def test_chunks_that_tasks_share_are_read_once(executor):
    x = lazy(range(12))
    centred, expected = x - x.mean(), np.repeat(12 / np.arange(1, 13), 3)
    tasks = [Task(np.copy, needs=(centred[k : k + 3],)) for k in range(0, 36, 3)]
    np.testing.assert_allclose(np.concatenate(executor.run("Test", tasks, per_thread=1)), expected - expected.mean())
    assert Counter(LOG) == Counter(range(12))


def test_a_chunk_that_fails_fails_the_step(executor):
    with pytest.raises(ZeroDivisionError):
        executor.run("Test", [Task(np.copy, needs=(lazy([k]),)) for k in (0, 1, -1, 2)])


def test_runs_that_overlap_give_blas_its_threads_back():
    def limits():
        return {library["num_threads"] for library in threadpool_info()}

    with threadpool_limits(2), ExitStack() as first, ExitStack() as second:
        before = limits()
        for run in (first, second):
            run.enter_context(open_executor(Options()))
        first.close()
        assert limits() == {1}
        second.close()
        assert limits() == before


def test_the_memory_limit_is_the_one_that_dask_goes_by():
    assert memory_limit() == distributed.system.MEMORY_LIMIT
