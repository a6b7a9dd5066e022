"""Takes a run from its call to a published result, doing only what earlier attempts have left to do."""

import logging
import os
import tempfile
import uuid
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from streamcov.errors import InputError, public
from streamcov.estimators.base import Target
from streamcov.estimators.graph.estimator import GraphEstimator
from streamcov.estimators.graph.raising import raise_threshold
from streamcov.options import Options, check_together, flag_of
from streamcov.pipeline import identity
from streamcov.pipeline.dry_run import outline
from streamcov.pipeline.job import Job, Summary, versions
from streamcov.results import folder, store
from streamcov.results.folder import RESULT, Claim
from streamcov.results.recorded import estimators_of, recorded_options
from streamcov.results.result import Result
from streamcov.results.stored import Reader, Stored
from streamcov.runtime.execute import Executor, open_executor
from streamcov.runtime.journal import digest
from streamcov.runtime.panels import Workspace
from streamcov.runtime.resources import release_freed
from streamcov.sources.order import Order
from streamcov.sources.source import Request
from streamcov.sources.zarr_store import is_store
from streamcov.storage import as_path, is_url, is_within, new_folder, remove

Folder = str | os.PathLike[str]
RAISING = ("threshold", "memory", "threads", "scheduler", "overwrite", "no_report", "quiet")  # all that a result takes
log = logging.getLogger("streamcov")


class Destination:
    """OUT; or without one, a private folder in `scratch` that lasts as long as this object."""

    def __init__(self, out: Folder | None, scratch: str | None) -> None:
        self.is_lasting = bool(out)
        self.path = as_path(out) if out else new_folder(as_path(scratch or tempfile.gettempdir()), "streamcov-")
        if not out:
            weakref.finalize(self, remove, self.path)


def _reported(publish: Callable[[], Summary], destination: Destination, options: Options, reader: Reader) -> Stored:
    """The report follows the result, so it cannot cost it."""
    is_wanted = destination.is_lasting and not options.no_report
    with ThreadPoolExecutor(1) as pool:
        if is_wanted:  # afterwards it would keep every other core waiting
            pool.submit(import_module, "matplotlib.figure")
        stored = Stored(destination.path, publish(), reader, destination)
    if is_wanted and not (stored.path / folder.REPORT).exists():
        release_freed()
        try:
            Result(stored).report()
        except Exception as error:  # the result is whole without it
            log.warning(f"The report was not written: {error}. streamcov report tries again.")
    return stored


def _occupied(out: Path, why: str = "") -> InputError:
    return InputError(f"{out} already holds a result{why}. Give --overwrite to replace it, or another folder.")


def _check_apart(data: Any, out: Path, options: Options) -> None:
    for path in identity.files_read(data, options):
        if (is_within(out, path) and is_store(path)) or is_within(path, out):
            raise InputError(f"The result {out} and the input {path} lie in each other. Give another folder.")


def plan_only(data: Any, names: tuple[str, ...], out: Path, options: Options) -> Summary:
    check_together(options)
    folder.check_out(out)
    with open_executor(options) as executor, ExitStack() as stack:
        is_local = options.scratch and not is_url(options.scratch)
        spool = new_folder(as_path(options.scratch if is_local else tempfile.gettempdir()), folder.SCRATCH_PREFIX)
        stack.callback(remove, spool)
        request = Request(options, partial(new_folder, spool), executor.resources.memory)
        return public(outline(Job.of(data, names, out, request, executor)))


def open_job(
    data: Any, names: tuple[str, ...], held: Claim, options: Options, executor: Executor
) -> tuple[Job, Workspace]:
    """Plan, and see that every worker reaches what it will need."""
    request = Request(options, partial(held.new_scratch, local=True), executor.resources.memory)
    job = Job.of(data, names, held.out, request, executor)
    workspace = Workspace(None if job.run.plan.in_memory else held.new_scratch())
    if executor.resources.cluster and workspace.folder:
        paths = job.source.path or []
        inputs = {"the input": as_path(paths if isinstance(paths, str) else paths[-1])} if paths else {}
        executor.check_reach(inputs, {"OUT": held.work, "scratch": workspace.folder})
    return job, workspace


def _is_same(earlier: Summary, found: dict[str, Any], *names: str) -> bool:
    return all(found[name] is not None and earlier["identity"].get(name) == found[name] for name in names)


def _repeated(out: Path, options: Options, found: dict[str, Any]) -> Summary | None:
    """The result in OUT that this call may be a repeat of. Any other is refused."""
    earlier = None if options.overwrite else folder.summary_in(out)
    if earlier:
        recorded = recorded_options(earlier) | {"var": earlier["options"]["var"]}
        if recorded.keys() != earlier["options"].keys():  # an earlier version's checksum is of fewer options
            earlier["identity"]["options"] = identity.of_options(recorded, None, estimators_of(earlier))
        lacks_estimate = "band" in earlier and not earlier["band"]["estimate_stored"]
        other_room = options.max_output != earlier["options"]["max_output"]
        if (lacks_estimate and other_room) or not _is_same(earlier, found, "options"):
            raise _occupied(out, ", from other options")
    return earlier


def carry_out(
    data: Any,
    names: tuple[str, ...],
    destination: Destination,
    options: Options,
    reader: Reader,
    updated: Stored | None = None,
) -> Stored:
    """Run the estimators with these names. `updated` is the result in OUT, if this run is to take in new rows."""
    publish = partial(_publish, data, names, destination.path, options, destination.is_lasting, updated)
    return _reported(publish, destination, options, reader)


def _publish(
    data: Any, names: tuple[str, ...], out: Path, options: Options, lasting: bool, updated: Stored | None
) -> Summary:
    """Only a `lasting` OUT is made ready to resume and update."""
    check_together(options)
    with folder.claim(out, options.scratch) as held, ExitStack() as stack:
        _check_apart(data, out, options)
        found: dict[str, Any] = {"options": identity.of_options(options.recorded(), options.splits, names)}
        found["files"] = identity.of_files(data, options) if lasting else None
        earlier = folder.read_summary(updated.folder) if updated else _repeated(out, options, found)
        if earlier and _is_same(earlier, found, "options", "files"):
            return _unchanged(earlier, out)

        executor = stack.enter_context(open_executor(options))
        job, workspace = open_job(data, names, held, options, executor)
        found["variables"] = identity.of_variables(job.source)
        changed = _occupied(out, ", and the input has changed since (streamcov update takes in new rows)")
        if updated and not _is_same(updated.summary, found, "variables"):
            raise InputError(
                f"The variables of {job.source.title} are not those of the result in {out}: their number, order or "
                "labels differ. Give the right INPUT, or compute the result again with --overwrite."
            )
        if earlier and not _is_same(earlier, found, "variables"):
            raise changed
        variables, steps = job.stage(workspace, held.new_scratch)
        old_n = earlier["n"] if earlier else 0
        old_rows, found["values"] = identity.of_values(variables.values, old_n, job.run.plan, executor)
        # The values as they were read: preparation may round differently on another processor.
        staged = identity.of_values(steps.staged, 0, job.run.plan, executor)[1] if job.recipe.dtype else found["values"]
        found |= {"staged": staged, "times": identity.of_times(job.recipe)}
        same_times = earlier and earlier["identity"].get("times", found["times"]) == found["times"]
        if earlier and old_n == job.run.plan.n and same_times and _is_same(earlier, found, "options", "values"):
            places = public({name: job.source.identity().get(name) for name in ("path", "patterns")})
            if job.source.path and not places.items() <= earlier["input"].items():  # the next update must look there
                earlier["input"] |= places
                earlier["identity"]["files"] = found["files"]
                folder.write_summary(out, earlier)
            return _unchanged(earlier, out)
        if earlier and not updated:
            raise changed

        rows = job.run.plan.n, Order.of(job.source, options.ordered), job.recipe.record
        run = held.begin(digest(found | {"files": None}, rows, versions()["streamcov"], earlier and earlier["run_id"]))
        if lasting:
            job.resume_from(run / folder.JOURNAL)
        appended = earlier is not None and job.run.plan.n > old_n and _is_same(earlier, {"values": old_rows}, "values")
        summary = job.compute(variables, steps, Target(run, updated, appended)) | {
            "identity": found,
            "run_id": uuid.uuid4().hex,
        }
        held.publish(summary)
    return public(summary)


def _unchanged(summary: Summary, out: Path) -> Summary:
    text, made_by = "There is nothing to do", summary["versions"]["streamcov"]
    if made_by != versions()["streamcov"]:
        text = f"It is that of streamcov {made_by}; --overwrite computes it with this version"
    log.warning(f"{out} already holds the result for this input and these options. {text}.")
    return summary


def carry_out_raise(stored: Stored, names: tuple[str, ...], destination: Destination, options: Options) -> Stored:
    """Publish a stored result again, with its graph at the higher threshold that the options give."""
    defaults = Options().recorded()
    others = [name for name, value in options.recorded().items() if value != defaults[name] and name not in RAISING]
    if needy := [f"the {name}" for name in names if name != GraphEstimator.name] + list(map(flag_of, others)):
        raise InputError(f"{stored.path} is a result, and {needy[0]} needs the data. Give the data as INPUT.")
    return _reported(partial(_publish_raised, stored, destination.path, options), destination, options, stored.reader)


def _publish_raised(stored: Stored, out: Path, options: Options) -> Summary:
    found = {
        "options": digest(stored.summary["run_id"], options.threshold),
        **{name: value for name, value in stored.summary["identity"].items() if name in ("variables", "staged")},
    }
    with open_executor(options) as executor, folder.claim(out) as held:
        if (earlier := folder.summary_in(out)) and not options.overwrite:
            if not _is_same(earlier, found, "options"):
                raise _occupied(out)
            return _unchanged(earlier, out)
        result = held.begin(uuid.uuid4().hex) / RESULT
        graph = raise_threshold(stored, options.threshold, result, Workspace(held.new_scratch()), executor)
        store.copy_with_graph(stored.folder, result, graph.curves, graph.per_variable)
        summary = {name: value for name, value in stored.summary.items() if name not in ("state", "update")}
        summary["options"] = recorded_options(summary) | {"threshold": options.recorded()["threshold"], "splits": None}
        summary |= graph.summary | {"identity": found, "run_id": uuid.uuid4().hex}
        summary["options"] = recorded_options(summary)
        held.publish(summary)
    return summary
