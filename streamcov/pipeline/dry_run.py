"""What --dry-run gives: the plan, and the time that it should take.

Costs are in float64 multiply-adds of a matrix product, whose time a worker measures.
"""

import math
import timeit
from typing import Any

import numpy as np

from streamcov.estimators.band.by_distance import BINNING_COST
from streamcov.estimators.graph.screens.choice import PAIR_COSTS, choose_dialects
from streamcov.estimators.graph.sweep import panel_width
from streamcov.pipeline.job import Job, Summary
from streamcov.results.edges import edge_bytes
from streamcov.results.estimate import ENTRY_BYTES
from streamcov.runtime.execute import Task
from streamcov.sources.locations import INDEX

VALUE_COST = 700  # reading, staging, describing and rounding one value
CHUNK_COST = 1e7  # opening one
SCREEN_COST = 0.1  # of a PAIR_COSTS unit, for each row
RULE_COSTS = {"cv": 3.0, "fdr": 1.3, "density": 1.3}
NEAR_PARTNERS = 3000  # that the search by distance computes for each variable, in a field of short range
FIXED_SECONDS, TASK_SECONDS = 2.0, 0.005  # the second is a scheduler's own time


def _multiply_add_seconds() -> float:
    x = np.ones((2, 384, 384))
    return min(timeit.repeat(lambda: x[0] @ x[1], number=2, repeat=8)) / (2 * 384**3)


def _band(job: Job) -> tuple[Summary, float]:
    band, locations, options, p = job.band_plan(), job.locations, job.options, job.plan.p
    entries = None if locations or not options.tau else band.geometry.entries(int(options.tau))
    cost = min(band.every_lag_cost, band.certificate_cost(options.all_tau, options.tau))
    if locations:
        partners = p / 2 if options.all_tau else min(p / 2, NEAR_PARTNERS + 2 * band.n)
        cost = 2 * p * partners * (band.n + BINNING_COST)
    return {
        "unit": locations.unit if locations else INDEX,
        "route": "near tiles first" if locations else band.route(options.all_tau, options.tau),
        "entries": entries,
        "bytes": entries and entries * ENTRY_BYTES,
        "bytes_per_lag": None if locations else p * ENTRY_BYTES,
    }, cost


def _graph(job: Job) -> tuple[Summary, float]:
    plan, options = job.plan, job.options
    panels, pairs = -(-plan.p // panel_width(plan, plan.p)), math.comb(plan.p, 2)
    screens = [PAIR_COSTS[dialect.name] for dialect in choose_dialects(options.screen, job.executor)]
    each = SCREEN_COST * min(screens, default=1 / SCREEN_COST) * (1 + 2 * (options.score == "adaptive"))
    cost = pairs * (each * plan.n + 4) * RULE_COSTS.get(options.threshold.rule, 1)
    return {"pairs": pairs, "tasks": math.comb(panels + 1, 2), "bytes_per_edge": edge_bytes()}, cost


def outline(job: Job) -> Summary:
    plan = job.plan
    found: dict[str, Any] = job.heading() | {
        "chunks": plan.chunks,
        "reads_per_chunk": 1,
        "read_tasks": len(plan.observations) * len(plan.variables),
        "threads": plan.threads,
        "in_memory": plan.in_memory,
        "staged_bytes": plan.staged_bytes,
        "peak_bytes": plan.peak_bytes,
        "max_output": job.room,
        "notes": job.notes,
    }
    cost = VALUE_COST * job.source.n * plan.p * (1 + bool(job.recipe.dtype)) + CHUNK_COST * plan.chunks
    for part in job.parts:
        found[part], more = (_band if part == "band" else _graph)(job)
        cost += more
    (unit,) = job.executor.run("Speed", [Task(_multiply_add_seconds)])
    tasks = (4 * found["read_tasks"] + found.get("graph", {}).get("tasks", 0)) * job.executor.resources.cluster
    seconds = FIXED_SECONDS + job.seconds["open"] + cost * unit / plan.threads + tasks * TASK_SECONDS
    return found | {"expected_seconds": round(seconds, 1)}
