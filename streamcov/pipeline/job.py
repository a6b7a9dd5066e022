"""The steps of one run, from an input to the parts of its result."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streamcov.errors import InputError
from streamcov.estimators.band.choice import Choice, choose_bandwidth
from streamcov.estimators.band.estimate import Covariances
from streamcov.estimators.band.geometry import Geometry
from streamcov.estimators.band.plan import BandPlan
from streamcov.estimators.graph.context import Setting
from streamcov.estimators.graph.estimator import build_graph
from streamcov.estimators.graph.incremental import obstacle
from streamcov.options import Options, declarations
from streamcov.prepared.correlations import Correlations
from streamcov.prepared.effective_n import effective_n
from streamcov.prepared.left_in import left_in
from streamcov.prepared.preparing import prepare
from streamcov.prepared.recipe import Recipe, make_recipe
from streamcov.prepared.steps import Steps
from streamcov.prepared.variables import CONSTANT, EMPTY, Variables
from streamcov.results import folder, store
from streamcov.results.changes import write_changes
from streamcov.results.estimate import ENTRY_BYTES
from streamcov.results.rejected import all_rejected
from streamcov.results.report.plots import MOST_NAMED
from streamcov.results.stored import Stored
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.journal import Journal
from streamcov.runtime.overflow import Overflow
from streamcov.runtime.panels import Workspace
from streamcov.runtime.plan import Plan, make_plan
from streamcov.runtime.resources import release_freed, size_text
from streamcov.runtime.stage import layout_of
from streamcov.sources.locations import Locations, by_index, locate
from streamcov.sources.opening import open_source
from streamcov.sources.order import Order
from streamcov.sources.source import CONTIG, POSITION, Request, Source
from streamcov.storage import as_path, free_disk

DEFAULT_MAX_OUTPUT = 20_000_000_000
LARGE_ESTIMATE, TIMES_INPUT = 2_000_000_000, 10  # one that is beyond both is most of a matrix that was not to be held
LIBRARIES = ("streamcov", "numpy", "numba", "dask", "zarr", "xarray")
Summary = dict[str, Any]
log = logging.getLogger("streamcov")


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


def _why_afresh(earlier: Stored | None) -> str | None:
    """For an update that does not find the earlier rows at the start of its own."""
    if earlier and "values" not in earlier.summary["identity"]:
        return "a raised graph keeps no state"
    if earlier and (made_by := earlier.summary["versions"]["streamcov"]) != versions()["streamcov"]:
        return f"the result was that of streamcov {made_by}"
    return "the earlier rows have changed"


@dataclass
class Job:
    source: Source
    recipe: Recipe
    parts: tuple[str, ...]
    options: Options
    executor: Executor
    plan: Plan
    room: int  # the bytes of output that are left
    notes: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    steps: Steps = field(init=False)  # these two come with staging
    overflow: Overflow = field(init=False)

    @classmethod
    def of(cls, data: Any, parts: tuple[str, ...], out: Path, request: Request, executor: Executor) -> "Job":
        """Open and plan, and refuse what cannot work."""
        options, start = request.options, time.perf_counter()
        source = open_source(data, request)
        recipe = make_recipe(source, request)
        layout = layout_of(source, recipe.n, recipe.dtype.itemsize if recipe.dtype else 0)
        copied = 8 if options.missing == "mean" else (recipe.dtype or source.dtype).itemsize
        plan = make_plan(layout, executor.resources, "graph" in parts, copied * (options.threshold.rule == "cv"))
        scratch = as_path(options.scratch or out)
        if not plan.in_memory and plan.staged_bytes > free_disk(scratch):
            raise InputError(
                f"Staging needs {size_text(plan.staged_bytes)}, but {scratch} has {size_text(free_disk(scratch))} "
                "free. Give --scratch a folder on a larger disk."
            )
        room = options.max_output or min(DEFAULT_MAX_OUTPUT, free_disk(out) // 2)
        job = cls(source, recipe, parts, options, executor, plan, room)
        if not job.locations and options.tau and options.tau % 1:
            raise InputError(f"--tau cannot be {options.tau} for index lags. It takes a whole number, or --distance.")
        job.seconds["open"] = round(time.perf_counter() - start, 3)
        for note in (*source.notes, *recipe.notes):
            job._note(note)
        return job

    def _note(self, text: str, level: int = logging.WARNING) -> None:
        self.notes.append(text)
        log.log(level, text)

    @contextmanager
    def _timed(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if not self.plan.in_memory:
            release_freed()
        self.seconds[step] = round(time.perf_counter() - start, 3)

    def heading(self) -> Summary:
        return {"n": self.plan.n, "p": self.plan.p, "input": self.source.identity(), "preparation": self.recipe.record}

    @cached_property
    def locations(self) -> Locations | None:
        return locate(self.source, self.options.distance, self.options.coordinates is not None)

    def band_plan(self) -> BandPlan:
        return BandPlan.of(self.plan, Geometry(self.source.contig_edges))

    def stage(self, workspace: Workspace, scratch: Callable[[], Path]) -> Variables:
        """`scratch` makes folders for whatever else does not fit in memory."""
        spare = self.executor.resources.memory - self.plan.peak_bytes
        self.overflow = Overflow(0 if self.executor.resources.cluster else spare, scratch)
        with self._timed("stage"):
            self.source, variables, self.steps = prepare(
                self.source, self.recipe, self.options, self.plan, workspace, self.overflow, self.executor
            )
        if variables.p != self.plan.p:  # --maf has left some out
            self.plan = replace(self.plan, p=variables.p)
            del self.locations
        return variables

    def resume_from(self, folder: Path) -> None:
        """Journal the tasks there, and cut the work as earlier attempts did, as far as the memory allows."""
        journal = Journal(folder)
        task_bytes = min(self.plan.task_bytes, journal.pinned("task_bytes", self.plan.task_bytes))
        self.plan = replace(self.plan, threads=journal.pinned("threads", self.plan.threads), task_bytes=task_bytes)
        self.executor = replace(self.executor, journal=journal)

    def compute(self, variables: Variables, run: Path, earlier: Stored | None, appended: bool) -> Summary:
        """Build the result in the run's folder. An update has an `earlier` result, whose rows may be `appended` to."""
        options, executor, recipe, result = self.options, self.executor, self.recipe, run / folder.RESULT
        with self._timed("effective_n"):
            correlations = Correlations.of(variables, recipe.min_overlap, recipe.ranks and not recipe.regression)
            order = Order.of(self.source, options.ordered)
            effective = effective_n(options.effective_n, variables, correlations.data, order, recipe, executor)
        gaps = variables.n - variables.records["count"][variables.used].astype(int)
        summary: Summary = {"format_version": folder.FORMAT_VERSION, **self.heading()}
        summary |= {
            "effective_n": effective.value,
            "effective_n_factors": effective.factors,
            "rows": asdict(effective.order) | {"sorted": recipe.order is not None},
            "left_in": left_in(recipe, variables, correlations.data, executor) if effective.order.ordered else {},
            "skipped": {
                "empty": int((variables.status == EMPTY).sum()),
                "constant": int((variables.status == CONSTANT).sum()),
            },
            "gaps": {"values": int(gaps.sum()), "variables": int((gaps > 0).sum())},
            **self._for_hints(variables),
        }
        locations, maps = self.locations, {}
        no_shortcut = None if appended else _why_afresh(earlier)
        if locations:
            locations.check_known(variables.used, self.source)
        if "graph" in self.parts:  # first, since it alone can still be refused
            setting = Setting(
                source=self.source,
                recipe=recipe,
                steps=self.steps,
                variables=variables,
                correlations=correlations,
                effective=effective,
                locations=locations or (by_index(self.source) if options.min_distance else None),
                options=options,
                keeps_state=executor.journal is not None,
                max_bytes=self.room,
                spare=run,
                overflow=self.overflow,
                plan=self.plan,
                executor=executor,
            )
            with self._timed("graph"):
                graph = build_graph(setting, result, earlier if appended else None)
            summary["graph"], maps = graph.summary, graph.per_variable
            self.room -= graph.summary["bytes"]
            store.write_group(result, "graph", graph.curves)
            summary |= {"state": graph.state} if graph.state else {}
            no_shortcut = graph.no_shortcut if appended else obstacle(setting) or no_shortcut
        if "band" in self.parts:
            with self._timed("band"):
                mixed_units, before = len(self.source.var) > 1, earlier if appended else None
                choice = choose_bandwidth(
                    variables, locations, effective.value, mixed_units, before, options, self.band_plan(), executor
                )
            summary["band"] = self._store_band(choice, variables, correlations, result)
            if appended and "graph" not in self.parts and not choice.carried_over:
                no_shortcut = "the band had no certificate to carry over"
            del choice  # with many variables, writing their labels needs its room
            release_freed()
        per_variable = store.write_variables(result, self.source, variables, maps)
        if "graph" in self.parts:
            summary["graph"]["all_rejected"] = all_rejected(per_variable)
        if earlier:
            summary["update"] = self._update(earlier, no_shortcut, maps, result)
        return summary | {
            "reused_tasks": executor.journal.reused if executor.journal else 0,
            "notes": self.notes,
            "options": {name: value for name, value in options.recorded().items() if name in declarations(self.parts)},
            "versions": versions(),
            "seconds": self.seconds,
        }

    def _update(self, earlier: Stored, no_shortcut: str | None, maps: dict[str, Any], result: Path) -> Summary:
        if no_shortcut:
            self._note(f"The update computed everything again, because {no_shortcut}.")
        record = {"earlier_n": earlier.summary["n"], "shortcut": not no_shortcut, "reason": no_shortcut}
        if "degree" not in maps:
            return record
        if self.options.maf and not np.array_equal(self.source.labels()["position"], earlier.variables["position"]):
            self._note("--maf now keeps other variants, so the edges are not compared with the earlier ones.")
            return record
        with self._timed("changes"):
            return record | write_changes(earlier, result, maps["degree"], self.plan.task_bytes)

    def _why_not_stored(self, size: int) -> str | None:
        options, source = self.options, self.source
        if options.no_estimate:
            return "--no-estimate was given"
        if size > self.room:
            return "that would pass --max-output"
        if not options.max_output and size > max(
            LARGE_ESTIMATE, TIMES_INPUT * source.n * source.p * source.dtype.itemsize
        ):
            return f"it is over {TIMES_INPUT} times the input, which only a --max-output allows"
        return None

    def _store_band(self, choice: Choice, variables: Variables, correlations: Correlations, result: Path) -> Summary:
        band, curves, used = choice.summary, choice.curves, variables.used
        if band["taper"] != "band" and len(used) <= MOST_NAMED:  # the heat map cannot take the weights off again
            ((r, _),) = self.executor.run("Correlations", [Task(partial(correlations.tile, used, used))])
            curves = curves.assign(r=(("row", "column"), r.clip(-1, 1)))
        store.write_group(result, "band", curves)
        size = band["entries"] * ENTRY_BYTES * (1 + variables.pairwise)
        if why := self._why_not_stored(size):
            text = f"The band's estimate ({size_text(size)}) is not stored: {why}. Using it needs the input."
            self._note(text, logging.INFO if self.options.no_estimate else logging.WARNING)
        else:
            with self._timed("estimate"):
                deviations = variables.deviation()
                lengths = variables.workspace.table(deviations * np.sqrt(variables.count))
                choice.survey.write_estimate(
                    Covariances(choice.vectors(deviations), correlations, lengths, band["tau"], choice.taper, result)
                )
        return band | {"estimate_stored": not why, "correlations_stored": not why and variables.pairwise}

    def _for_hints(self, variables: Variables) -> Summary:
        source, labels = self.source, self.source.labels()
        if source.genotypes:
            positions = pd.Series(labels[POSITION].values).groupby(labels[CONTIG].values)
            return {"genome": {"longest_bp": int((positions.max() - positions.min()).max())}}
        if len(source.variable_dims) > 1 or (
            self.locations and self.locations.on_sphere and "columns" not in source.details
        ):
            return {}  # a field has one unit
        deviations = variables.deviation()[variables.used]
        return {"variance_ratio": min(float(deviations.max()) / float(deviations.min()), 1e150) ** 2}
