"""Takes a run from its call to a published result, doing only what earlier attempts have left to do."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from streamcov.errors import InputError, public
from streamcov.estimators.base import Target
from streamcov.options import Options, check_together
from streamcov.pipeline import identity
from streamcov.pipeline.destination import Destination, left_as_it_is, occupied
from streamcov.pipeline.job import Job, versions
from streamcov.results import folder
from streamcov.results.recorded import estimators_of, recorded_options
from streamcov.results.stored import Reader, Stored
from streamcov.runtime.execute import Executor, open_executor
from streamcov.runtime.journal import digest
from streamcov.runtime.panels import Workspace
from streamcov.sources.order import Order
from streamcov.sources.source import Request, Source
from streamcov.sources.zarr_store import is_store
from streamcov.storage import as_path, is_within
from streamcov.summary import Identity, Input, Summary

CHANGED = ", and the input has changed since (streamcov update takes in new rows)"


def open_job(
    data: Any, names: tuple[str, ...], held: folder.Claim, options: Options, executor: Executor
) -> tuple[Job, Workspace]:
    """Plan, and see that every worker reaches what it will need."""
    request = Request(options, partial(held.new_scratch, local=True), executor.resources.memory)
    job = Job.of(data, names, held.out, request, executor)
    workspace = Workspace(None if job.run.plan.in_memory else held.new_scratch())
    if executor.resources.cluster and workspace.folder:
        paths = Input(**job.source.identity()).paths
        inputs = {"the input": as_path(paths[-1])} if paths else {}
        executor.check_reach(inputs, {"OUT": held.work, "scratch": workspace.folder})
    return job, workspace


def _check_apart(files: list[Path], out: Path) -> None:
    for path in files:
        if (is_within(out, path) and is_store(path)) or is_within(path, out):
            raise InputError(f"The result {out} and the input {path} lie in each other. Give another folder.")


def _repeated(out: Path, options: Options, of_options: str) -> Summary | None:
    """The result in OUT that this call may be a repeat of. Any other is refused."""
    if options.overwrite or not (earlier := folder.facts_in(out)):
        return None
    recorded = recorded_options(earlier) | {"var": earlier.options["var"]}
    if recorded.keys() != earlier.options.keys():  # an earlier version's checksum is of fewer options
        completed = identity.of_options(recorded, None, estimators_of(earlier))
        earlier = replace(earlier, identity=replace(earlier.identity, options=completed))
    lacks_estimate = earlier.band and not earlier.band.estimate_stored
    if earlier.identity.options != of_options or (
        lacks_estimate and options.max_output != earlier.options["max_output"]
    ):
        raise occupied(out, ", from other options")
    return earlier


def _with_new_paths(earlier: Summary, source: Source, found: Identity, out: Path) -> Summary:
    """Where the same data now lie elsewhere, the next update must look there."""
    now = Input(**public(source.identity()))
    if source.path and (now.path, now.patterns) != (earlier.input.path, earlier.input.patterns):
        moved = replace(earlier.input, path=now.path, patterns=now.patterns)
        earlier = replace(earlier, input=moved, identity=replace(earlier.identity, files=found.files))
        folder.write_summary(out, earlier)
    return earlier


def _publish(
    data: Any, names: tuple[str, ...], destination: Destination, options: Options, updated: Stored | None
) -> Summary:
    """An earlier result is compared by ever dearer checksums: of the options, the files, the labels and the values."""
    check_together(options)
    out = destination.path
    with folder.claim(out, options.scratch) as held, ExitStack() as stack:
        files = identity.files_read(data, options)
        _check_apart(files, out)
        found = Identity(
            options=identity.of_options(options.recorded(), options.splits, names),
            files=identity.of_files(files, data, options) if destination.is_lasting else None,
        )
        earlier = folder.read_facts(updated.folder) if updated else _repeated(out, options, found.options)
        known = earlier.identity if earlier else Identity(options="")
        if earlier and found.files and (known.options, known.files) == (found.options, found.files):
            return left_as_it_is(earlier, out)

        job, workspace = open_job(data, names, held, options, stack.enter_context(open_executor(options)))
        found = replace(found, variables=identity.of_variables(job.source), times=identity.of_times(job.recipe))
        if updated and known.variables != found.variables:
            raise InputError(
                f"The variables of {job.source.title} are not those of the result in {out}: their number, order or "
                "labels differ. Give the right INPUT, or compute the result again with --overwrite."
            )
        if earlier and known.variables != found.variables:
            raise occupied(out, CHANGED)

        variables, steps = job.stage(workspace, held.new_scratch)
        n, old_n = job.run.plan.n, earlier.n if earlier else 0
        of_old_rows, values = identity.of_values(variables.values, old_n, job.run)
        # The values as they were read too, since preparation may round differently on another processor.
        staged = identity.of_values(steps.staged, 0, job.run)[1] if job.recipe.dtype else values
        found = replace(found, values=values, staged=staged)
        same_rows = old_n == n and known.times in (UNSET, found.times)
        if earlier and same_rows and (known.options, known.values) == (found.options, values):
            return left_as_it_is(_with_new_paths(earlier, job.source, found, out), out)
        if earlier and not updated:
            raise occupied(out, CHANGED)

        rows = n, Order.of(job.source, options.ordered), job.recipe.record
        work = held.begin(digest(replace(found, files=None), rows, versions()["streamcov"], earlier and earlier.run_id))
        if destination.is_lasting:
            job.resume_from(work / folder.JOURNAL)
        target = Target(work, updated, appended=n > old_n and known.values == of_old_rows)
        held.publish(job.compute(variables, steps, target, found))
        return folder.read_facts(out)


def carry_out(
    data: Any,
    names: tuple[str, ...],
    destination: Destination,
    options: Options,
    reader: Reader,
    updated: Stored | None = None,
) -> Stored:
    """Run the estimators with these names. `updated` is the result in OUT, if this run is to take in new rows."""
    return destination.fill(partial(_publish, data, names, destination, options, updated), options, reader)
