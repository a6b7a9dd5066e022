"""Reads the input of a stored result again, for what the result does not hold."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError, lacks_secret
from streamcov.estimators.band.estimator import BandEstimator
from streamcov.estimators.graph.estimator import GraphEstimator
from streamcov.options import Options, declarations, parse_options
from streamcov.pairs.tile import triangle
from streamcov.pipeline import identity
from streamcov.pipeline.destination import Destination
from streamcov.pipeline.job import Job
from streamcov.pipeline.launch import carry_out, open_job
from streamcov.pipeline.republish import republish
from streamcov.prepared.correlations import Correlations
from streamcov.prepared.steps import Steps
from streamcov.prepared.variables import Variables
from streamcov.results import folder
from streamcov.results.recorded import files_in, recorded_options
from streamcov.results.stored import InputLost, Stored
from streamcov.runtime.execute import Task, open_executor
from streamcov.runtime.grid import compact, spans
from streamcov.sources.subset import ALSO
from streamcov.storage import as_path, free_disk

NOT_AGAIN = ("all_tau", "no_estimate", "scheduler", "scratch", "max_output")
TILE_WIDTH = 512  # with missing values a tile has a dozen float64 arrays, which then fit the least task


@contextmanager
def _staged(data: Any, options: Options) -> Iterator[tuple[Job, Variables, Steps]]:
    temporary = Destination(None)
    with folder.claim(temporary.path) as held, open_executor(options) as executor:
        job, workspace = open_job(data, (), held, options, executor)
        yield job, *job.stage(workspace, held.new_scratch)


def _changed(stored: Stored) -> InputError:
    return InputError(f"The input has changed since {stored.path} was computed. Compute the result again.")


def _check_values(stored: Stored, data: Any, options: Options) -> None:
    """By their checksum, unless the files are untouched."""
    known = stored.facts.identity
    if known.files and identity.of_files(identity.files_read(data, options), data, options) == known.files:
        return
    with _staged(data, options) as (job, variables, steps):
        recipe, values, expected = job.recipe, steps.staged, known.staged
        # Before 0.3.0 there was only the checksum of the prepared values, which are exact if they are ranks.
        if not (expected or recipe.regression or options.resample or recipe.order is not None):
            values, expected = variables.values, known.values
        if expected and identity.of_values(values, 0, job.run)[1] != expected:
            raise _changed(stored)


def _check_moments(stored: Stored, positions: NDArray[np.intp], mean: Any, deviation: Any) -> None:
    """They show a change in the covariates too."""
    then, now = np.stack(stored.moments(positions)), np.stack([mean, deviation])
    if then.shape != now.shape or (abs(then - now) > 1e-12 * (abs(then) + then[1])).any():
        raise _changed(stored)


@dataclass(frozen=True, slots=True)
class InputReader:
    """A `results.stored.Reader`. It holds what a summary cannot: data and tables that were objects."""

    data: Any = None
    tables: dict[str, Any] = field(default_factory=dict)

    def _unchanged_input(self, stored: Stored, names: tuple[str, ...]) -> tuple[Any, dict[str, Any]]:
        """The data, and the result's options for those estimators."""
        recorded, paths = recorded_options(stored.facts), stored.facts.input.paths
        options = {name: recorded[name] for name in declarations(names) if name not in NOT_AGAIN} | self.tables
        options |= {"not_missing": "all", "labels": options["labels"] or "none"}  # the first run settled any doubt
        paths = [] if lacks_secret(paths) and self.data is not None else paths
        as_before = parse_options(options, names)
        files = paths + files_in(as_before.recorded())
        if cut := [file for file in files if lacks_secret(file)]:
            raise InputLost(f"That needs {cut[0]}, whose secrets {stored.path} does not keep. Compute it again.")
        if (lost := [file for file in files if not as_path(file).exists()]) or (not paths and self.data is None):
            what = lost[0] if lost else "the data, which were not a file"
            raise InputLost(f"That needs the input of {stored.path}, and {what} cannot be found. Compute it again.")
        _check_values(stored, paths or self.data, as_before)
        return paths or self.data, options

    def correlations(self, stored: Stored, positions: NDArray[np.intp], select: tuple[str, ...]) -> NDArray[np.float64]:
        data, options = self._unchanged_input(stored, ())
        options |= {"select": [*options["select"], *(ALSO + each for each in select)], "distance": "index"}
        with _staged(data, parse_options(options, ())) as (job, variables, _):
            used, correlations = variables.used, Correlations.prepared_by(job.recipe, variables)
            _check_moments(stored, positions, variables.mean[used], variables.deviation()[used])
            tiles, matrix = list(triangle(spans(0, len(used), TILE_WIDTH))), np.empty((len(used), len(used)))
            tasks = [Task(partial(correlations.tile, tile.map(lambda side: compact(used[side])))) for tile in tiles]
            for tile, (r, _) in zip(tiles, job.run.executor.map("Correlations", tasks, per_thread=4), strict=True):
                r = tile.once(r.clip(-1, 1))
                matrix[tile.left, tile.right] = r + r.T if tile.on_diagonal else r
                matrix[tile.right, tile.left] = matrix[tile.left, tile.right].T
        np.fill_diagonal(matrix, 1)
        return matrix

    def band(self, stored: Stored, **changes: Any) -> Stored:
        names, temporary = (BandEstimator.name,), Destination(None)
        data, options = self._unchanged_input(stored, names)
        options |= {"max_output": free_disk(Path(tempfile.gettempdir())) // 2, **changes}
        other = carry_out(data, names, temporary, parse_options(options, names), self)
        _check_moments(stored, stored.labels.used, *other.moments(other.labels.used))
        return other

    def raised(self, stored: Stored, out: Any, **options: Any) -> Stored:
        parsed = parse_options(options, names := (GraphEstimator.name,))
        return republish(stored, names, Destination(out, parsed.scratch), parsed)
