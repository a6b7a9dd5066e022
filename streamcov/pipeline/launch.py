"""Takes a run from its call to a published result, doing only what earlier attempts have left to do."""

import logging
import tempfile
import uuid
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from streamcov.errors import InputError, public
from streamcov.estimators.graph.raising import raise_threshold
from streamcov.options import Options, check_together
from streamcov.pipeline import identity
from streamcov.pipeline.dry_run import outline
from streamcov.pipeline.job import Job, Summary, versions
from streamcov.results import folder, store
from streamcov.results.folder import RESULT, Claim
from streamcov.results.recorded import parts_of, recorded_options
from streamcov.results.rejected import all_rejected
from streamcov.results.stored import Stored
from streamcov.runtime.execute import Executor, open_executor
from streamcov.runtime.journal import digest
from streamcov.runtime.panels import Workspace
from streamcov.sources.order import Order
from streamcov.sources.source import Request
from streamcov.sources.zarr_store import is_store
from streamcov.storage import as_path, is_url, is_within, new_folder, remove

log = logging.getLogger("streamcov")


def _occupied(out: Path, why: str = "") -> InputError:
    return InputError(f"{out} already holds a result{why}. Give --overwrite to replace it, or another folder.")


def _check_apart(data: Any, out: Path, options: Options) -> None:
    for path in identity.files_read(data, options):
        if (is_within(out, path) and is_store(path)) or is_within(path, out):
            raise InputError(f"The result {out} and the input {path} lie in each other. Give another folder.")


def plan_only(data: Any, parts: tuple[str, ...], out: Path, options: Options) -> Summary:
    check_together(options)
    folder.check_out(out)
    with open_executor(options) as executor, ExitStack() as stack:
        is_local = options.scratch and not is_url(options.scratch)
        spool = new_folder(as_path(options.scratch if is_local else tempfile.gettempdir()), folder.SCRATCH_PREFIX)
        stack.callback(remove, spool)
        request = Request(options, partial(new_folder, spool), executor.resources.memory)
        return public(outline(Job.of(data, parts, out, request, executor)))


def _open(
    data: Any, parts: tuple[str, ...], held: Claim, options: Options, executor: Executor
) -> tuple[Job, Workspace]:
    """Plan, and see that every worker reaches what it will need."""
    request = Request(options, partial(held.new_scratch, local=True), executor.resources.memory)
    job = Job.of(data, parts, held.out, request, executor)
    workspace = Workspace(None if job.plan.in_memory else held.new_scratch())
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
            earlier["identity"]["options"] = identity.of_options(recorded, None, parts_of(earlier))
        lacks_estimate = "band" in earlier and not earlier["band"]["estimate_stored"]
        other_room = options.max_output != earlier["options"]["max_output"]
        if (lacks_estimate and other_room) or not _is_same(earlier, found, "options"):
            raise _occupied(out, ", from other options")
    return earlier


def carry_out(
    data: Any, parts: tuple[str, ...], out: Path, options: Options, lasting: bool, updated: Stored | None = None
) -> Summary:
    """Compute and publish these parts ("band", "graph"). Only a `lasting` OUT is made ready to resume and update.

    `updated` is the result in OUT, if this run is to take in new rows.
    """
    check_together(options)
    with folder.claim(out, options.scratch) as held, ExitStack() as stack:
        _check_apart(data, out, options)
        found: dict[str, Any] = {"options": identity.of_options(options.recorded(), options.splits, parts)}
        found["files"] = identity.of_files(data, options) if lasting else None
        earlier = folder.read_summary(updated.folder) if updated else _repeated(out, options, found)
        if earlier and _is_same(earlier, found, "options", "files"):
            return _unchanged(earlier, out)

        executor = stack.enter_context(open_executor(options))
        job, workspace = _open(data, parts, held, options, executor)
        found["variables"] = identity.of_variables(job.source)
        changed = _occupied(out, ", and the input has changed since (streamcov update takes in new rows)")
        if updated and not _is_same(updated.summary, found, "variables"):
            raise InputError(
                f"The variables of {job.source.title} are not those of the result in {out}: their number, order or "
                "labels differ. Give the right INPUT, or compute the result again with --overwrite."
            )
        if earlier and not _is_same(earlier, found, "variables"):
            raise changed
        variables = job.stage(workspace, held.new_scratch)
        old_n = earlier["n"] if earlier else 0
        old_rows, found["values"] = identity.of_values(variables.values, old_n, job.plan, executor)
        found |= {"staged": _of_staged(job, found["values"]), "times": identity.of_times(job.recipe)}
        same_times = earlier and earlier["identity"].get("times", found["times"]) == found["times"]
        if earlier and old_n == job.plan.n and same_times and _is_same(earlier, found, "options", "values"):
            places = public({name: job.source.identity().get(name) for name in ("path", "patterns")})
            if job.source.path and not places.items() <= earlier["input"].items():  # the next update must look there
                earlier["input"] |= places
                earlier["identity"]["files"] = found["files"]
                folder.write_summary(out, earlier)
            return _unchanged(earlier, out)
        if earlier and not updated:
            raise changed

        rows = job.plan.n, Order.of(job.source, options.ordered), job.recipe.record
        run = held.begin(digest(found | {"files": None}, rows, versions()["streamcov"], earlier and earlier["run_id"]))
        if lasting:
            job.resume_from(run / folder.JOURNAL)
        appended = earlier is not None and job.plan.n > old_n and _is_same(earlier, {"values": old_rows}, "values")
        summary = job.compute(variables, run, updated, appended) | {"identity": found, "run_id": uuid.uuid4().hex}
        held.publish(summary)
    return public(summary)


def _of_staged(job: Job, of_prepared: str | None = None) -> str:
    """The values as they were read. Preparation may round differently on another processor."""
    if of_prepared and not job.recipe.dtype:
        return of_prepared
    return identity.of_values(job.steps.staged, 0, job.plan, job.executor)[1]


def check_unchanged(stored: Stored, data: Any, out: Path, options: Options) -> None:
    """Refuse an input whose values are no longer those of the result. `out` is a new folder."""
    known = stored.summary["identity"]
    if _is_same(stored.summary, {"files": identity.of_files(data, options)}, "files"):
        return
    with folder.claim(out) as held, open_executor(options) as executor:
        job, workspace = _open(data, (), held, options, executor)
        variables = job.stage(workspace, held.new_scratch)
        if "staged" in known:
            is_same = _of_staged(job) == known["staged"]
        else:  # before 0.3.0 there was only the checksum of the prepared values, which are exact if they are ranks
            is_exact = "values" in known and not (
                job.recipe.regression or options.resample or job.recipe.order is not None
            )
            is_same = not is_exact or identity.of_values(variables.values, 0, job.plan, executor)[1] == known["values"]
    if not is_same:
        raise InputError(f"The input has changed since {stored.path} was computed. Compute the result again.")


def _unchanged(summary: Summary, out: Path) -> Summary:
    text, made_by = "There is nothing to do", summary["versions"]["streamcov"]
    if made_by != versions()["streamcov"]:
        text = f"It is that of streamcov {made_by}; --overwrite computes it with this version"
    log.warning(f"{out} already holds the result for this input and these options. {text}.")
    return summary


def carry_out_raise(stored: Stored, out: Path, options: Options) -> Summary:
    """Publish a stored result again, with its graph at the higher threshold that the options give."""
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
        variables = store.copy_with_graph(stored.folder, result, graph.curves, graph.per_variable)
        summary = {name: value for name, value in stored.summary.items() if name not in ("state", "update")}
        summary["options"] = recorded_options(summary) | {"threshold": options.recorded()["threshold"], "splits": None}
        summary |= {"graph": graph.summary, "identity": found, "run_id": uuid.uuid4().hex}
        summary["options"] = recorded_options(summary)
        if graph.summary["rejected_at"] == graph.summary["threshold"]:
            graph.summary["all_rejected"] = all_rejected(variables)
        held.publish(summary)
    return summary
