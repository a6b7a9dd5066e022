"""One run, from an opened input to a published result."""

import logging
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from streamcov.band.choice import choose_bandwidth
from streamcov.band.estimate import write_estimate
from streamcov.band.plan import BandPlan
from streamcov.effective_n import effective_n
from streamcov.errors import InputError
from streamcov.graph.build import build_graph
from streamcov.graph.sweep import panel_width
from streamcov.options import Options, declarations
from streamcov.results import folder, store
from streamcov.results.edges import EDGE_BYTES
from streamcov.runtime.execute import Executor
from streamcov.runtime.panels import Workspace
from streamcov.runtime.plan import Plan, make_plan
from streamcov.runtime.resources import free_disk, size_text
from streamcov.runtime.stage import layout_of, stage
from streamcov.runtime.variables import CONSTANT, EMPTY, describe
from streamcov.sources.source import Source

DEFAULT_MAX_OUTPUT = 20_000_000_000
LIBRARIES = ("streamcov", "numpy", "numba", "dask", "zarr", "xarray")
log = logging.getLogger("streamcov")


@dataclass(frozen=True, slots=True)
class Job:
    source: Source
    parts: tuple[str, ...]  # "band", "graph" or both
    out: Path
    options: Options
    executor: Executor
    plan: Plan
    max_output: int

    @classmethod
    def prepare(cls, source: Source, parts: tuple[str, ...], out: Path, options: Options, executor: Executor) -> "Job":
        """Plan from the metadata, and refuse what cannot work. Nothing is read or written."""
        folder.check_out(out, options.overwrite)
        plan = make_plan(layout_of(source), executor.resources, with_codes="graph" in parts)
        scratch = Path(options.scratch or out).absolute()
        if not plan.in_memory and plan.staged_bytes > free_disk(scratch):
            raise InputError(
                f"Staging needs {size_text(plan.staged_bytes)}, but {scratch} has {size_text(free_disk(scratch))} "
                "free. Give --scratch a folder on a larger disk."
            )
        for note in source.notes:
            log.warning(note)
        max_output = options.max_output or min(DEFAULT_MAX_OUTPUT, free_disk(out) // 2)
        return cls(source, parts, out, options, executor, plan, max_output)

    def _heading(self) -> dict[str, Any]:
        return {"n": self.plan.n, "p": self.plan.p, "input": self.source.identity()}

    def outline(self) -> dict[str, Any]:
        """What `--dry-run` gives."""
        plan, layout, tau = self.plan, layout_of(self.source), self.options.tau
        outline = self._heading() | {
            "chunks": len(layout.observations) * len(layout.variables),
            "reads_per_chunk": 1,
            "read_tasks": len(plan.observations) * len(plan.variables),
            "threads": plan.threads,
            "in_memory": plan.in_memory,
            "staged_bytes": plan.staged_bytes,
            "peak_bytes": plan.peak_bytes,
            "max_output": self.max_output,
            "notes": list(self.source.notes),
        }
        if "band" in self.parts:
            band = BandPlan.of(plan)
            outline["band"] = {
                "route": band.route(self.options.all_tau, tau),
                "entries": tau and band.entries(tau),
                "bytes": tau and band.entries(tau) * store.ENTRY_BYTES,
                "bytes_per_lag": plan.p * store.ENTRY_BYTES,
            }
        if "graph" in self.parts:
            panels = -(-plan.p // panel_width(plan, plan.p))
            outline["graph"] = {
                "pairs": plan.p * (plan.p - 1) // 2,
                "tasks": panels * (panels + 1) // 2,
                "bytes_per_edge": EDGE_BYTES,
            }
        return outline

    @contextmanager
    def _workspace(self) -> Iterator[Workspace]:
        if self.plan.in_memory:
            yield Workspace(None)
            return
        parent = Path(self.options.scratch or self.out / folder.WORK / folder.SCRATCH).absolute()
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="streamcov-", dir=parent, ignore_cleanup_errors=True) as scratch:
            yield Workspace(Path(scratch))

    def run(self) -> dict[str, Any]:
        """Compute and publish the result, and give its summary."""
        with folder.claim(self.out, self.options.overwrite) as result:
            with self._workspace() as workspace:
                summary = self._compute(result, workspace)
            folder.publish(self.out, summary)
        return summary

    def _compute(self, result: Path, workspace: Workspace) -> dict[str, Any]:
        source, options, plan, executor = self.source, self.options, self.plan, self.executor
        seconds: dict[str, float] = {}

        @contextmanager
        def timed(step: str) -> Iterator[None]:
            start = time.perf_counter()
            yield
            seconds[step] = round(time.perf_counter() - start, 3)

        with timed("stage"):
            variables = describe(stage(source, plan, workspace, executor), source, plan, workspace, executor)
        with timed("effective_n"):
            unit_vectors = variables.for_correlations()
            effective = effective_n(options.effective_n, variables, unit_vectors, source.ordered, executor)
        summary: dict[str, Any] = {"format_version": folder.FORMAT_VERSION, **self._heading()}
        summary |= {
            "effective_n": effective.value,
            "effective_n_factors": effective.tails and {"tails": effective.tails, "memory": effective.memory},
            "skipped": {
                "empty": int((variables.status == EMPTY).sum()),
                "constant": int((variables.status == CONSTANT).sum()),
            },
        }
        notes, degree, room = list(source.notes), None, self.max_output

        # The graph comes first, since it alone can still be refused.
        if "graph" in self.parts:
            with timed("graph"):
                graph = build_graph(variables, unit_vectors, effective.value, options, result, room, plan, executor)
            summary["graph"], degree, room = graph.summary, graph.degree, room - graph.summary["bytes"]
            store.write_group(result, "graph", graph.counts)
        if "band" in self.parts:
            with timed("band"):
                band, curves = choose_bandwidth(variables, effective.value, options, BandPlan.of(plan), executor)
            store.write_group(result, "band", curves)
            size = band["entries"] * store.ENTRY_BYTES
            summary["band"] = band | {"estimate_stored": not options.no_estimate and size <= room}
            if summary["band"]["estimate_stored"]:
                with timed("estimate"):
                    write_estimate(variables, band["tau"], options.taper, result, BandPlan.of(plan), executor)
            else:
                why = "--no-estimate was given" if options.no_estimate else "that would pass --max-output"
                notes.append(f"The band's estimate ({size_text(size)}) is not stored: {why}. Using it needs the input.")
                log.log(logging.INFO if options.no_estimate else logging.WARNING, notes[-1])
        store.write_variables(result, source, variables, degree)
        return summary | {
            "notes": notes,
            "options": {name: value for name, value in options.recorded().items() if name in declarations(self.parts)},
            "versions": {name: version(name) for name in LIBRARIES},
            "seconds": seconds,
            "run_id": uuid.uuid4().hex,
        }
