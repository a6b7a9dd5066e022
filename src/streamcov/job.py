"""The steps of one run, from an input to the parts of its result."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from streamcov.band.choice import Choice, choose_bandwidth
from streamcov.band.estimate import Covariances
from streamcov.band.geometry import Geometry
from streamcov.band.plan import BandPlan
from streamcov.effective_n import effective_n
from streamcov.errors import InputError
from streamcov.graph.build import build_graph
from streamcov.graph.setting import Setting
from streamcov.graph.shortcut import obstacle
from streamcov.options import Options, declarations
from streamcov.pairwise import Correlations
from streamcov.prepare.left_in import left_in
from streamcov.prepare.pipeline import prepare
from streamcov.prepare.recipe import Recipe, make_recipe
from streamcov.results import folder, store
from streamcov.results.changes import write_changes
from streamcov.results.estimate import ENTRY_BYTES
from streamcov.results.stored import Stored
from streamcov.runtime.execute import Executor
from streamcov.runtime.journal import Journal
from streamcov.runtime.panels import Workspace
from streamcov.runtime.plan import Plan, make_plan
from streamcov.runtime.resources import size_text
from streamcov.runtime.stage import layout_of
from streamcov.runtime.variables import CONSTANT, EMPTY, Variables
from streamcov.sources.locations import Locations, by_index, locate
from streamcov.sources.opening import open_source
from streamcov.sources.source import Request, Source
from streamcov.storage import as_path, free_disk

DEFAULT_MAX_OUTPUT = 20_000_000_000
LIBRARIES = ("streamcov", "numpy", "numba", "dask", "zarr", "xarray")
Summary = dict[str, Any]
log = logging.getLogger("streamcov")


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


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
        for note in source.notes:
            job._note(note)
        return job

    def _note(self, text: str, level: int = logging.WARNING) -> None:
        self.notes.append(text)
        log.log(level, text)

    @contextmanager
    def _timed(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[step] = round(time.perf_counter() - start, 3)

    def heading(self) -> Summary:
        return {"n": self.plan.n, "p": self.plan.p, "input": self.source.identity(), "preparation": self.recipe.record}

    @cached_property
    def locations(self) -> Locations | None:
        return locate(self.source, self.options.distance, self.options.coordinates is not None)

    def band_plan(self) -> BandPlan:
        return BandPlan.of(self.plan, Geometry(self.source.contig_edges))

    def stage(self, workspace: Workspace) -> Variables:
        with self._timed("stage"):
            self.source, variables = prepare(
                self.source, self.recipe, self.options, self.plan, workspace, self.executor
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
        options, executor, regressors, result = self.options, self.executor, self.recipe.regressors, run / folder.RESULT
        with self._timed("effective_n"):
            correlations = Correlations.of(variables, self.recipe.min_overlap)
            effective = effective_n(
                options.effective_n, variables, correlations.data, self.source.ordered, regressors, executor
            )
        gaps = variables.n - variables.records["count"][variables.used].astype(int)
        summary: Summary = {"format_version": folder.FORMAT_VERSION, **self.heading()}
        summary |= {
            "effective_n": effective.value,
            "effective_n_factors": effective.tails and {"tails": effective.tails, "memory": effective.memory},
            "left_in": left_in(self.source, self.recipe, variables, correlations.data, executor),
            "skipped": {
                "empty": int((variables.status == EMPTY).sum()),
                "constant": int((variables.status == CONSTANT).sum()),
            },
            "gaps": {"values": int(gaps.sum()), "variables": int((gaps > 0).sum())},
        }
        locations, maps = self.locations, {}
        no_shortcut: str | None = None if appended else "the earlier rows have changed"
        if locations:
            locations.check_known(variables.used, self.source)
        if "graph" in self.parts:  # first, since it alone can still be refused
            setting = Setting(
                variables=variables,
                correlations=correlations,
                effective_n=effective.value,
                serial=self.source.ordered and effective.is_serial(variables.n - regressors),
                regressors=regressors,
                ordered=self.source.ordered,
                locations=locations or (by_index(self.source) if options.min_distance else None),
                options=options,
                prepared=bool(self.recipe.dtype or self.source.resampled or options.maf),
                keeps_state=executor.journal is not None,
                max_bytes=self.room,
                spare=run,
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
        store.write_variables(result, self.source, variables, maps)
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

    def _store_band(self, choice: Choice, variables: Variables, correlations: Correlations, result: Path) -> Summary:
        options = self.options
        store.write_group(result, "band", choice.curves)
        band = choice.summary
        size = band["entries"] * ENTRY_BYTES
        stored = not options.no_estimate and size <= self.room
        if stored:
            with self._timed("estimate"):
                deviations = variables.deviation()
                lengths = variables.workspace.table(deviations * np.sqrt(variables.count))
                choice.survey.write_estimate(
                    Covariances(choice.vectors(deviations), correlations, lengths, band["tau"], choice.taper, result)
                )
        else:
            why = "--no-estimate was given" if options.no_estimate else "that would pass --max-output"
            text = f"The band's estimate ({size_text(size)}) is not stored: {why}. Using it needs the input."
            self._note(text, logging.INFO if options.no_estimate else logging.WARNING)
        return band | {"estimate_stored": stored}
