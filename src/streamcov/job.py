"""One run, from an input to a published result."""

import logging
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from streamcov.band.choice import choose_bandwidth
from streamcov.band.estimate import Covariances
from streamcov.band.geometry import Geometry
from streamcov.band.plan import BandPlan
from streamcov.effective_n import effective_n
from streamcov.errors import InputError
from streamcov.graph.build import build_graph
from streamcov.graph.raising import raise_threshold
from streamcov.graph.setting import Setting
from streamcov.graph.sweep import panel_width
from streamcov.options import Options, check_together, declarations
from streamcov.pairwise import Correlations
from streamcov.prepare.pipeline import prepare
from streamcov.prepare.recipe import Recipe, make_recipe
from streamcov.results import folder, store
from streamcov.results.edges import edge_bytes
from streamcov.results.estimate import ENTRY_BYTES
from streamcov.results.stored import Stored
from streamcov.runtime.execute import Executor, open_executor
from streamcov.runtime.panels import Workspace
from streamcov.runtime.plan import Plan, make_plan
from streamcov.runtime.resources import free_disk, size_text
from streamcov.runtime.stage import layout_of
from streamcov.runtime.variables import CONSTANT, EMPTY, Variables
from streamcov.sources.locations import INDEX, Locations, by_index, locate
from streamcov.sources.opening import open_source
from streamcov.sources.source import Request, Source

DEFAULT_MAX_OUTPUT = 20_000_000_000
LIBRARIES = ("streamcov", "numpy", "numba", "dask", "zarr", "xarray")
Summary = dict[str, Any]
log = logging.getLogger("streamcov")


@contextmanager
def _scratch(parent: Path | None) -> Iterator[Callable[[], Path]]:
    """Gives new folders, which are all removed at the end. A run that needs none makes none."""
    with ExitStack() as stack:

        @cache
        def root() -> str:
            if parent:
                parent.mkdir(parents=True, exist_ok=True)
            return stack.enter_context(
                tempfile.TemporaryDirectory("", "streamcov-", parent, ignore_cleanup_errors=True)
            )

        yield lambda: Path(tempfile.mkdtemp(dir=root()))


def carry_out(data: Any, parts: tuple[str, ...], out: Path, options: Options) -> Summary:
    """Compute and publish these parts ("band", "graph") and give the summary; or for a dry run, the plan."""
    check_together(options)
    scratch = Path(options.scratch).expanduser().absolute() if options.scratch else None
    with open_executor(options) as executor:
        if options.dry_run:
            folder.check_out(out, options.overwrite)
            with _scratch(scratch) as new_folder:
                return Job.of(data, parts, out, Request(options, new_folder), executor).outline()
        with folder.claim(out, options.overwrite) as result:
            with _scratch(scratch or out / folder.WORK / folder.SCRATCH) as new_folder:
                job = Job.of(data, parts, out, Request(options, new_folder), executor)
                summary = job.compute(result, Workspace(None if job.plan.in_memory else new_folder()))
            folder.publish(out, summary)
    return summary


def carry_out_raise(stored: Stored, out: Path, options: Options) -> Summary:
    """Publish a stored result again, with its graph at the higher threshold that the options give."""
    with open_executor(options) as executor, folder.claim(out, options.overwrite) as result:
        with _scratch(out / folder.WORK / folder.SCRATCH) as new_folder:
            graph = raise_threshold(stored, options.threshold, result, Workspace(new_folder()), executor)
        store.copy_with_graph(stored.folder, result, graph.curves, graph.per_variable)
        summary = stored.summary | {"graph": graph.summary, "run_id": uuid.uuid4().hex}
        folder.publish(out, summary)
    return summary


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
        scratch = Path(options.scratch or out).expanduser().absolute()
        if not plan.in_memory and plan.staged_bytes > free_disk(scratch):
            raise InputError(
                f"Staging needs {size_text(plan.staged_bytes)}, but {scratch} has {size_text(free_disk(scratch))} "
                "free. Give --scratch a folder on a larger disk."
            )
        room = options.max_output or min(DEFAULT_MAX_OUTPUT, free_disk(out) // 2)
        job = cls(source, recipe, parts, options, executor, plan, room)
        if not job._locations() and options.tau and options.tau % 1:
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

    def _heading(self) -> Summary:
        return {"n": self.plan.n, "p": self.plan.p, "input": self.source.identity(), "preparation": self.recipe.record}

    def _locations(self) -> Locations | None:
        return locate(self.source, self.options.distance, self.options.coordinates is not None)

    def _band_plan(self) -> BandPlan:
        return BandPlan.of(self.plan, Geometry(self.source.contig_edges))

    def outline(self) -> Summary:
        """What `--dry-run` gives."""
        plan, tau = self.plan, self.options.tau
        outline = self._heading() | {
            "chunks": plan.chunks,
            "reads_per_chunk": 1,
            "read_tasks": len(plan.observations) * len(plan.variables),
            "threads": plan.threads,
            "in_memory": plan.in_memory,
            "staged_bytes": plan.staged_bytes,
            "peak_bytes": plan.peak_bytes,
            "max_output": self.room,
            "notes": self.notes,
        }
        if "band" in self.parts:
            band, locations = self._band_plan(), self._locations()
            entries = None if locations or not tau else band.geometry.entries(int(tau))
            outline["band"] = {
                "unit": locations.unit if locations else INDEX,
                "route": "near tiles first" if locations else band.route(self.options.all_tau, tau),
                "entries": entries,
                "bytes": entries and entries * ENTRY_BYTES,
                "bytes_per_lag": None if locations else plan.p * ENTRY_BYTES,
            }
        if "graph" in self.parts:
            panels = -(-plan.p // panel_width(plan, plan.p))
            outline["graph"] = {
                "pairs": plan.p * (plan.p - 1) // 2,
                "tasks": panels * (panels + 1) // 2,
                "bytes_per_edge": edge_bytes(),
            }
        return outline

    def compute(self, result: Path, workspace: Workspace) -> Summary:
        """Build the result in that folder."""
        options, executor, regressors = self.options, self.executor, self.recipe.regressors
        with self._timed("stage"):
            self.source, variables = prepare(self.source, self.recipe, options, self.plan, workspace, executor)
        self.plan = replace(self.plan, p=variables.p)
        with self._timed("effective_n"):
            correlations = Correlations.of(variables, self.recipe.min_overlap)
            effective = effective_n(
                options.effective_n, variables, correlations.data, self.source.ordered, regressors, executor
            )
        gaps = variables.n - variables.records["count"][variables.used].astype(int)
        summary: Summary = {"format_version": folder.FORMAT_VERSION, **self._heading()}
        summary |= {
            "effective_n": effective.value,
            "effective_n_factors": effective.tails and {"tails": effective.tails, "memory": effective.memory},
            "skipped": {
                "empty": int((variables.status == EMPTY).sum()),
                "constant": int((variables.status == CONSTANT).sum()),
            },
            "gaps": {"values": int(gaps.sum()), "variables": int((gaps > 0).sum())},
        }
        locations, maps = self._locations(), {}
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
                max_bytes=self.room,
                plan=self.plan,
                executor=executor,
            )
            with self._timed("graph"):
                graph = build_graph(setting, result)
            summary["graph"], maps = graph.summary, graph.per_variable
            self.room -= graph.summary["bytes"]
            store.write_group(result, "graph", graph.curves)
        if "band" in self.parts:
            summary["band"] = self._band(variables, correlations, locations, effective.value, result)
        store.write_variables(result, self.source, variables, maps)
        return summary | {
            "notes": self.notes,
            "options": {name: value for name, value in options.recorded().items() if name in declarations(self.parts)},
            "versions": {name: version(name) for name in LIBRARIES},
            "seconds": self.seconds,
            "run_id": uuid.uuid4().hex,
        }

    def _band(
        self, variables: Variables, correlations: Correlations, locations: Locations | None, n: float, result: Path
    ) -> Summary:
        options, mixed_units = self.options, len(self.source.var) > 1
        with self._timed("band"):
            choice = choose_bandwidth(variables, locations, n, mixed_units, options, self._band_plan(), self.executor)
        store.write_group(result, "band", choice.curves)
        band = choice.summary
        size = band["entries"] * ENTRY_BYTES
        stored = not options.no_estimate and size <= self.room
        if stored:
            with self._timed("estimate"):
                choice.survey.write_estimate(Covariances.of(variables, correlations, band["tau"], choice.taper, result))
        else:
            why = "--no-estimate was given" if options.no_estimate else "that would pass --max-output"
            text = f"The band's estimate ({size_text(size)}) is not stored: {why}. Using it needs the input."
            self._note(text, logging.INFO if options.no_estimate else logging.WARNING)
        return band | {"estimate_stored": stored}
