"""A worker's settings hold during a task, and no longer."""

import json
import os
import platform
import subprocess
import sys

import numpy  # noqa: F401  (the limit reaches only the libraries that are loaded)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from streamcov.runtime.tuning import on_worker


def threads():
    return {library["num_threads"] for library in threadpool_info()}


def test_blas_is_serial_until_the_last_task_ends_even_by_an_error():
    with threadpool_limits(2):
        assert on_worker(lambda: (on_worker(threads), threads())) == ({1}, {1})
        with pytest.raises(ZeroDivisionError):
            on_worker(lambda: 1 / 0)
        assert threads() == {2}


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_freed_memory_is_reused_only_during_a_task():
    script = """
import resource
from streamcov.runtime.tuning import on_worker

def page_faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        b"x" * 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

first, during = page_faults(), on_worker(page_faults)
b"x" * 2**20  # which hands back what the task had kept
print([first, during, page_faults()])
"""
    as_dask_starts_it = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    first, during, after = json.loads(subprocess.check_output([sys.executable, "-c", script], env=as_dask_starts_it))
    assert during < first / 20
    assert after == pytest.approx(first, rel=0.1)
