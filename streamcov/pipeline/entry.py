"""The ways into the pipeline, which the command line and the Python calls share."""

import os
from typing import Any

from streamcov.errors import InputError, lacks_secret
from streamcov.options import RUNNING, TABLES, UPDATING, Options, flag_of, parse_options
from streamcov.pipeline.destination import Destination, Folder
from streamcov.pipeline.dry_run import dry_run
from streamcov.pipeline.launch import carry_out
from streamcov.pipeline.reader import InputReader
from streamcov.pipeline.republish import republish
from streamcov.results.folder import claim, facts_in, read_facts
from streamcov.results.graph import Graph
from streamcov.results.recorded import estimators_of, recorded_options
from streamcov.results.result import Result
from streamcov.results.stored import Stored
from streamcov.storage import as_path


def _reader(data: Any, options: Options) -> InputReader:
    return InputReader(data, {name: getattr(options, name) for name in TABLES if getattr(options, name) is not None})


def compute(data: Any, out: Folder | None, names: tuple[str, ...], given: dict[str, Any]) -> Result | dict[str, Any]:
    """The result of the estimators with these names, or under `dry_run` the plan."""
    options = parse_options(given, names)
    destination = Destination(out, options.scratch)
    (one,) = data if isinstance(data, list | tuple) and len(data) == 1 else [data]
    if isinstance(one, str | os.PathLike) and facts_in(as_path(one)):
        one = open_result(one)
    if isinstance(one, Result | Graph):
        return Result(republish(one._stored, names, destination, options))
    if options.dry_run:
        return dry_run(data, names, destination.path, options)
    return Result(carry_out(data, names, destination, options, _reader(data, options)))


def update(out: Folder, data: Any, given: dict[str, Any]) -> Result:
    """`given` may say how to run, and give again what the summary could not keep."""
    if not as_path(out).exists():
        open_result(out)  # says so
    with claim(as_path(out), given.get("scratch")):  # completes a publication that was cut short
        earlier = open_result(out)._stored
    recorded, names = recorded_options(earlier.facts), estimators_of(earlier.facts)
    objects = [name for name in (*TABLES, "splits") if recorded.get(name) in ("a DataFrame", "given")]
    cut = [name for name in (*TABLES, "select") if lacks_secret(recorded[name])]
    given = {name: value for name, value in given.items() if value is not None}
    if wrong := [name for name in given if name not in (*UPDATING, *objects, *cut)]:
        raise InputError(f"An update keeps the options of its result, so it takes no {wrong[0]}. Compute it again.")
    if missing := [name for name in objects if given.get(name) is None]:
        raise InputError(f"The result's {missing[0]} were given in Python. Give them to update() again.")
    data = earlier.facts.input.patterns if data is None else data
    if data is None:
        raise InputError(f"The result in {earlier.path} was not computed from a file. Give the data with the new rows.")
    for name, value in {"INPUT": data, **{flag_of(name): given.get(name, recorded[name]) for name in cut}}.items():
        if isinstance(value, str | list | tuple) and lacks_secret(value):
            raise InputError(f"A result keeps no secrets of a URL: it has {value}. Give the whole URL again as {name}.")
    kept = {name: value for name, value in recorded.items() if name not in RUNNING or name == "max_output"}
    more_data = parse_options({"not_missing": given.get("not_missing")}, ()).not_missing
    options = parse_options(kept | given | {"not_missing": [*kept["not_missing"], *more_data]}, names)
    return Result(carry_out(data, names, Destination(out), options, _reader(data, options), earlier))


def open_result(out: Folder) -> Result:
    path = as_path(out)
    return Result(Stored(path, read_facts(path), InputReader()))
