"""Where a result is published, and the report that follows it."""

import logging
import os
import tempfile
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from streamcov.errors import InputError
from streamcov.options import Options
from streamcov.pipeline.job import versions
from streamcov.results.folder import REPORT, SCRATCH_PREFIX
from streamcov.results.result import Result
from streamcov.results.stored import Reader, Stored
from streamcov.runtime.resources import release_freed
from streamcov.storage import as_path, new_folder, remove
from streamcov.summary import Summary

Folder = str | os.PathLike[str]
log = logging.getLogger("streamcov")


class Destination:
    """OUT; or without one, a private folder in `scratch` that lasts as long as this object."""

    def __init__(self, out: Folder | None, scratch: str | None = None) -> None:
        self.is_lasting = bool(out)
        self.path = as_path(out) if out else new_folder(as_path(scratch or tempfile.gettempdir()), SCRATCH_PREFIX)
        if not out:
            weakref.finalize(self, remove, self.path)

    def fill(self, publish: Callable[[], Summary], options: Options, reader: Reader) -> Stored:
        """The report follows the result, so it cannot cost it."""
        wants_report = self.is_lasting and not options.no_report
        with ThreadPoolExecutor(1) as pool:
            if wants_report:  # afterwards the import would keep every other core waiting
                pool.submit(import_module, "matplotlib.figure")
            stored = Stored(self.path, publish(), reader, self)
        if wants_report and not (self.path / REPORT).exists():
            release_freed()
            try:
                Result(stored).report()
            except Exception as error:  # the result is whole without it
                log.warning(f"The report was not written: {error}. streamcov report tries again.")
        return stored


def occupied(out: Path, why: str = "") -> InputError:
    return InputError(f"{out} already holds a result{why}. Give --overwrite to replace it, or another folder.")


def left_as_it_is(summary: Summary, out: Path) -> Summary:
    text = "There is nothing to do"
    if summary.made_by != versions()["streamcov"]:
        text = f"It is that of streamcov {summary.made_by}; --overwrite computes it with this version"
    log.warning(f"{out} already holds the result for this input and these options. {text}.")
    return summary
