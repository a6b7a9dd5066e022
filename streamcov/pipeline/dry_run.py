"""What --dry-run gives: the plan, and the time that it should take.

Costs are in float64 multiply-adds of a matrix product, whose time a worker measures.
"""

import timeit
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streamcov.errors import public
from streamcov.options import Options, check_together
from streamcov.pipeline.destination import Destination
from streamcov.pipeline.job import Job
from streamcov.results.folder import check_out
from streamcov.runtime.execute import Task, open_executor
from streamcov.sources.source import Request
from streamcov.storage import is_url, new_folder, remove
from streamcov.summary import to_json

VALUE_COST = 700  # reading, staging, describing and quantising one value
CHUNK_COST = 1e7  # opening one
PASSES = 4  # over the staged values, each with about as many tasks as reading has
FIXED_SECONDS, TASK_SECONDS = 2.0, 0.005  # the second is a scheduler's own time


def _multiply_add_seconds() -> float:
    x = np.ones((2, 384, 384))
    return min(timeit.repeat(lambda: x[0] @ x[1], number=2, repeat=8)) / (2 * 384**3)


def _forecast(job: Job) -> dict[str, Any]:
    run, plan = job.run, job.run.plan
    read_tasks = len(plan.observations) * len(plan.variables)
    forecasts = {each.name: each.forecast(job.source, job.locations, run) for each in job.estimators}
    cost = VALUE_COST * job.source.n * plan.p * (1 + bool(job.recipe.dtype)) + CHUNK_COST * plan.chunks
    cost += sum(each.cost for each in forecasts.values())
    tasks = (PASSES * read_tasks + sum(each.tasks for each in forecasts.values())) * run.executor.resources.cluster
    (unit,) = run.executor.run("Speed", [Task(_multiply_add_seconds)])
    seconds = FIXED_SECONDS + run.seconds["open"] + cost * unit / plan.threads + tasks * TASK_SECONDS
    return {
        "n": plan.n,
        "p": plan.p,
        "input": job.source.identity(),
        "preparation": to_json(job.recipe.record),
        "chunks": plan.chunks,
        "reads_per_chunk": 1,
        "read_tasks": read_tasks,
        "threads": plan.threads,
        "in_memory": plan.in_memory,
        "staged_bytes": plan.staged_bytes,
        "peak_bytes": plan.peak_bytes,
        "max_output": run.output_bytes,
        "notes": run.notes,
        **{name: each.facts for name, each in forecasts.items()},
        "expected_seconds": round(seconds, 1),
    }


def dry_run(data: Any, names: tuple[str, ...], out: Path, options: Options) -> dict[str, Any]:
    check_together(options)
    check_out(out)
    spool = Destination(None, None if is_url(options.scratch) else options.scratch)  # for input that must be copied
    with open_executor(options) as executor, ExitStack() as stack:
        stack.callback(remove, spool.path)
        request = Request(options, partial(new_folder, spool.path), executor.resources.memory)
        return public(_forecast(Job.of(data, names, out, request, executor)))
