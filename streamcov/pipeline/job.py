"""The steps of one run: open and plan, stage, prepare, and run each estimator."""

import time
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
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
from streamcov.results import store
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
from streamcov.summary import FORMAT_VERSION, Genome, Identity, Input, Missing, Rows, Skipped, Summary, Update

# In the order that they run. The graph is first because it alone can still be refused, and takes most of the time.
ESTIMATORS: tuple[Estimator, ...] = (GraphEstimator(), BandEstimator())
DEFAULT_MAX_OUTPUT = 20_000_000_000
LIBRARIES = ("streamcov", "numpy", "numba", "dask", "zarr", "xarray")


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


def _why_afresh(target: Target) -> str | None:
    """For an update that does not find the earlier rows at the start of its own."""
    if not target.updated or target.appended:
        return None
    if not target.updated.facts.identity.values:
        return "a raised graph keeps no state"
    if (made_by := target.updated.facts.made_by) != versions()["streamcov"]:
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

    def compute(self, variables: Variables, steps: Steps, target: Target, identity: Identity) -> Summary:
        """Build the result, and give its summary."""
        data, run = self._prepared(variables, steps), self.run
        patterns = left_in(self.recipe, variables, data.correlations.data, run.executor) if data.ordered else {}
        found, fields, per_variable = [], dict[str, Any](), dict[str, Any]()
        for estimator in self.estimators:
            found.append(findings := estimator.compute(data, run, target))
            store.write_group(target.result, estimator.name, findings.curves)
            fields |= findings.summary
            per_variable |= findings.per_variable
        release_freed()  # with many variables, writing their labels needs the room
        store.write_variables(target.result, self.source, variables, per_variable)

        missing = variables.n - variables.records["count"][variables.used].astype(int)
        declared = declarations(tuple(each.name for each in self.estimators))
        return Summary(
            format_version=FORMAT_VERSION,
            n=variables.n,
            p=variables.p,
            input=Input(**self.source.identity()),
            preparation=self.recipe.record,
            effective_n=data.effective_n.value,
            effective_n_factors=data.effective_n.factors,
            rows=Rows(**asdict(data.effective_n.order), sorted=self.recipe.order is not None),
            left_in=patterns,
            skipped=Skipped(empty=np.sum(variables.status == EMPTY), constant=np.sum(variables.status == CONSTANT)),
            missing=Missing(values=int(missing.sum()), variables=int(np.count_nonzero(missing))),
            genome=_genome(self.source) if self.source.genotypes else None,
            variance_ratio=_variance_ratio(data),
            **fields,
            update=self._update(target, found[0]),
            reused_tasks=run.executor.journal.reused if run.executor.journal else 0,
            notes=run.notes,
            options={name: value for name, value in run.options.recorded().items() if name in declared},
            versions=versions(),
            seconds=run.seconds,
            identity=identity,
            run_id=uuid.uuid4().hex,
        )

    def _update(self, target: Target, slowest: Findings) -> Update | None:
        if not target.updated:
            return None
        if why := slowest.why_afresh or _why_afresh(target):
            self.run.note(f"The update computed everything again, because {why}.")
        return Update(earlier_n=target.updated.facts.n, incremental=not why, reason=why, **slowest.changes)


def _genome(source: Source) -> Genome:
    positions = pd.Series(source.labels()[POSITION].values).groupby(source.labels()[CONTIG].values)
    return Genome(longest_bp=int((positions.max() - positions.min()).max()))


def _variance_ratio(data: PreparedData) -> float | None:
    """None for genotypes and fields, which have one unit."""
    is_on_globe = data.locations and data.locations.on_sphere and "columns" not in data.source.details
    if data.source.genotypes or len(data.source.variable_dims) > 1 or is_on_globe:
        return None
    deviations = data.variables.deviation()[data.variables.used]
    return min(float(deviations.max()) / float(deviations.min()), 1e150) ** 2
