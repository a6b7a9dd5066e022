"""Publishes a stored result again, with its graph at a higher threshold."""

import uuid
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from streamcov.errors import InputError
from streamcov.estimators.graph.estimator import GraphEstimator
from streamcov.estimators.graph.raising import raise_threshold
from streamcov.options import Options, flag_of
from streamcov.pipeline.destination import Destination, left_as_it_is, occupied
from streamcov.results import folder, store
from streamcov.results.recorded import recorded_options
from streamcov.results.stored import Stored
from streamcov.runtime.execute import open_executor
from streamcov.runtime.journal import digest
from streamcov.runtime.panels import Workspace
from streamcov.summary import Identity, Summary

TAKEN = ("threshold", "memory", "threads", "scheduler", "overwrite", "no_report", "quiet")  # others need the data


def _publish(stored: Stored, out: Path, options: Options) -> Summary:
    old = stored.facts
    identity = Identity(
        options=digest(old.run_id, options.threshold), variables=old.identity.variables, staged=old.identity.staged
    )
    with open_executor(options) as executor, folder.claim(out) as held:
        if (earlier := folder.facts_in(out)) and not options.overwrite:
            if earlier.identity.options != identity.options:
                raise occupied(out)
            return left_as_it_is(earlier, out)
        result = held.begin(run_id := uuid.uuid4().hex) / folder.RESULT
        found = raise_threshold(stored, options.threshold, result, Workspace(held.new_scratch()), executor)
        store.copy_with_graph(stored.folder, result, found.curves, found.per_variable)
        given = recorded_options(old) | {"threshold": options.recorded()["threshold"], "splits": None}
        summary = replace(
            old, **found.summary, options=given, state=None, update=None, identity=identity, run_id=run_id
        )
        held.publish(replace(summary, options=recorded_options(summary)))  # a rule that tests pairs stays the rule
        return folder.read_facts(out)


def republish(stored: Stored, names: tuple[str, ...], destination: Destination, options: Options) -> Stored:
    """`names` are those of the estimators that were asked for."""
    defaults = Options().recorded()
    others = [name for name, value in options.recorded().items() if value != defaults[name] and name not in TAKEN]
    if needy := [f"the {name}" for name in names if name != GraphEstimator.name] + list(map(flag_of, others)):
        raise InputError(f"{stored.path} is a result, and {needy[0]} needs the data. Give the data as INPUT.")
    return destination.fill(partial(_publish, stored, destination.path, options), options, stored.reader)
