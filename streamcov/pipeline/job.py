"""The steps of one run: open and plan, stage, prepare, and run each estimator."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from streamcov.errors import InputError
from streamcov.estimators.band.estimator import BandEstimator
from streamcov.estimators.base import Estimator, Findings, Run, Target
from streamcov.estimators.graph.estimator import GraphEstimator
from streamcov.options import declarations
from streamcov.prepared.correlations import Correlations
from streamcov.prepared.data import PreparedData
from streamcov.prepared.effective_n import effective_n
from streamcov.prepared.left_in import left_in
from streamcov.prepared.preparing import prepare
from streamcov.prepared.recipe import Recipe, make_recipe
from streamcov.prepared.steps import Steps
from streamcov.prepared.variables import CONSTANT, EMPTY, Variables
from streamcov.results import folder, store
from streamcov.runtime.execute import Executor
from streamcov.runtime.journal import Journal
from streamcov.runtime.overflow import Overflow
from streamcov.runtime.panels import Workspace
from streamcov.runtime.plan import make_plan
from streamcov.runtime.resources import release_freed, size_text
from streamcov.runtime.stage import layout_of
from streamcov.sources.locations import Locations, locate
from streamcov.sources.opening import open_source
from streamcov.sources.order import Order
from streamcov.sources.source import CONTIG, POSITION, Request, Source
from streamcov.storage import as_path, free_disk

# In the order that they run. The graph is first because it alone can still be refused, and takes most of the time.
ESTIMATORS: tuple[Estimator, ...] = (GraphEstimator(), BandEstimator())
DEFAULT_MAX_OUTPUT = 20_000_000_000
LIBRARIES = ("streamcov", "numpy", "numba", "dask", "zarr", "xarray")
Summary = dict[str, Any]


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


def _why_afresh(target: Target) -> str | None:
    """For an update that does not find the earlier rows at the start of its own."""
    if not target.updated or target.appended:
        return None
    if "values" not in target.updated.summary["identity"]:
        return "a raised graph keeps no state"
    if (made_by := target.updated.summary["versions"]["streamcov"]) != versions()["streamcov"]:
        return f"the result was that of streamcov {made_by}"
    return "the earlier rows have changed"


@dataclass
class Job:
    source: Source
    recipe: Recipe
    estimators: list[Estimator]
    run: Run

    @classmethod
    def of(cls, data: Any, names: tuple[str, ...], out: Path, request: Request, executor: Executor) -> "Job":
        """Open and plan for the estimators with these names, and refuse what cannot work."""
        options, start = request.options, time.perf_counter()
        source, estimators = open_source(data, request), [each for each in ESTIMATORS if each.name in names]
        recipe = make_recipe(source, request)
        layout = layout_of(source, recipe.n, recipe.dtype.itemsize if recipe.dtype else 0)
        further = sum(each.staged_bytes(options, (recipe.dtype or source.dtype).itemsize) for each in estimators)
        plan, scratch = make_plan(layout, executor.resources, further), as_path(options.scratch or out)
        if not plan.in_memory and plan.staged_bytes > free_disk(scratch):
            raise InputError(
                f"Staging needs {size_text(plan.staged_bytes)}, but {scratch} has {size_text(free_disk(scratch))} "
                "free. Give --scratch a folder on a larger disk."
            )
        run = Run(options, executor, plan, options.max_output or min(DEFAULT_MAX_OUTPUT, free_disk(out) // 2))
        job = cls(source, recipe, estimators, run)
        if not job.locations and options.tau and options.tau % 1:
            raise InputError(f"--tau cannot be {options.tau} for index lags. It takes a whole number, or --distance.")
        run.seconds["open"] = round(time.perf_counter() - start, 3)
        for note in (*source.notes, *recipe.notes):
            run.note(note)
        return job

    def heading(self) -> Summary:
        plan = self.run.plan
        return {"n": plan.n, "p": plan.p, "input": self.source.identity(), "preparation": self.recipe.record}

    @cached_property
    def locations(self) -> Locations | None:
        return locate(self.source, self.run.options.distance, self.run.options.coordinates is not None)

    def stage(self, workspace: Workspace, scratch: Callable[[], Path]) -> tuple[Variables, Steps]:
        """`scratch` makes folders for whatever else does not fit in memory."""
        run, resources = self.run, self.run.executor.resources
        run.overflow = Overflow(0 if resources.cluster else resources.memory - run.plan.peak_bytes, scratch)
        with run.timed("stage"):
            self.source, variables, steps = prepare(
                self.source, self.recipe, run.options, run.plan, workspace, run.overflow, run.executor
            )
        if variables.p != run.plan.p:  # --maf has left some out
            run.plan = replace(run.plan, p=variables.p)
            del self.locations
        return variables, steps

    def resume_from(self, folder: Path) -> None:
        """Journal the tasks there, and cut the work as earlier attempts did, as far as the memory allows."""
        journal, plan = Journal(folder), self.run.plan
        task_bytes = min(plan.task_bytes, journal.pinned("task_bytes", plan.task_bytes))
        self.run.plan = replace(plan, threads=journal.pinned("threads", plan.threads), task_bytes=task_bytes)
        self.run.executor = replace(self.run.executor, journal=journal)

    def _prepared(self, variables: Variables, steps: Steps) -> PreparedData:
        recipe, options = self.recipe, self.run.options
        with self.run.timed("effective_n"):
            correlations, order = Correlations.prepared_by(recipe, variables), Order.of(self.source, options.ordered)
            effective = effective_n(options.effective_n, variables, correlations.data, order, recipe, self.run.executor)
        if self.locations:
            self.locations.check_known(variables.used, self.source)
        return PreparedData(
            source=self.source,
            locations=self.locations,
            recipe=recipe,
            steps=steps,
            variables=variables,
            correlations=correlations,
            effective_n=effective,
        )

    def compute(self, variables: Variables, steps: Steps, target: Target) -> Summary:
        """Build the result, and give its summary."""
        data, run = self._prepared(variables, steps), self.run
        summary = {"format_version": folder.FORMAT_VERSION, **self.heading(), **_described(data, run.executor)}
        found, per_variable = [], dict[str, Any]()
        for estimator in self.estimators:
            found.append(findings := estimator.compute(data, run, target))
            store.write_group(target.result, estimator.name, findings.curves)
            summary |= findings.summary
            per_variable |= findings.per_variable
        release_freed()  # with many variables, writing their labels needs the room
        store.write_variables(target.result, self.source, variables, per_variable)
        if target.updated:
            summary["update"] = self._update(target, found[0])
        declared = declarations(tuple(each.name for each in self.estimators))
        return summary | {
            "reused_tasks": run.executor.journal.reused if run.executor.journal else 0,
            "notes": run.notes,
            "options": {name: value for name, value in run.options.recorded().items() if name in declared},
            "versions": versions(),
            "seconds": run.seconds,
        }

    def _update(self, target: Target, slowest: Findings) -> Summary:
        assert target.updated
        if why := slowest.why_afresh or _why_afresh(target):
            self.run.note(f"The update computed everything again, because {why}.")
        return {"earlier_n": target.updated.summary["n"], "shortcut": not why, "reason": why, **slowest.changes}


def _described(data: PreparedData, executor: Executor) -> Summary:
    """What the summary says of the data themselves."""
    variables, effective = data.variables, data.effective_n
    missing = variables.n - variables.records["count"][variables.used].astype(int)
    return {
        "effective_n": effective.value,
        "effective_n_factors": effective.factors,
        "rows": asdict(effective.order) | {"sorted": data.recipe.order is not None},
        "left_in": left_in(data.recipe, variables, data.correlations.data, executor) if data.ordered else {},
        "skipped": {
            "empty": int((variables.status == EMPTY).sum()),
            "constant": int((variables.status == CONSTANT).sum()),
        },
        "gaps": {"values": int(missing.sum()), "variables": int((missing > 0).sum())},
        **_for_hints(data),
    }


def _for_hints(data: PreparedData) -> Summary:
    source, labels = data.source, data.source.labels()
    if source.genotypes:
        positions = pd.Series(labels[POSITION].values).groupby(labels[CONTIG].values)
        return {"genome": {"longest_bp": int((positions.max() - positions.min()).max())}}
    is_on_globe = data.locations and data.locations.on_sphere and "columns" not in source.details
    if len(source.variable_dims) > 1 or is_on_globe:
        return {}  # a field has one unit
    deviations = data.variables.deviation()[data.variables.used]
    return {"variance_ratio": min(float(deviations.max()) / float(deviations.min()), 1e150) ** 2}
