"""Times whole processes side by side, and prints a Markdown table."""

import argparse
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CLONE = HERE.parent
PYTHON = sys.executable, "-P"  # without -P, a package in the working directory would come before PYTHONPATH
# Where OPENBLAS_ variables are set they halve NumPy's speed, which would flatter us.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
ENVIRONMENT["PYTHONPATH"] = str(CLONE)


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float  # peak resident memory
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def timed(*command: Any, **variables: str) -> Timing:
    """Runs a command to its end, with these environment variables added."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=output, env=ENVIRONMENT | variables)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        output.seek(0)
        return Timing(seconds, usage.ru_maxrss * 1024 / 1e6, output.read())


def script(name: str, *arguments: Any) -> Timing:
    return timed(sys.executable, HERE / name, *arguments)


def can_run(case: str, programs: Sequence[str] = (), modules: Sequence[str] = ()) -> bool:
    """Whether the programs are on PATH and the modules are installed. If not, a line says that the case is skipped."""
    absent = [name for name in programs if not shutil.which(name)]
    absent += [name for name in modules if not importlib.util.find_spec(name)]
    if absent:
        print(f"Skipped {case}: could not find {' or '.join(absent)}.", file=sys.stderr)
    return not absent


@dataclass(frozen=True)
class Bench:
    """Makes inputs in `folder`, and times the package `streamcov` that lies in `checkout`."""

    folder: Path
    checkout: Path = CLONE
    both_ways: bool = True

    def made(self, name: str, make: Callable[[Path], Any]) -> Path:
        """An input that is made once and kept."""
        path = self.folder / name
        if not path.exists():
            make(path)
        return path

    def store(self, n: int, p: int, *options: Any) -> Path:
        name = "-".join(str(word).lstrip("-") for word in (n, p, *options)) + ".zarr"
        return self.made(name, lambda path: script("make_data.py", path, n, p, *options))

    def input(self, kind: str, *words: Any, suffix: str = ".zarr") -> Path:
        name = "-".join(map(str, (kind, *words))) + suffix
        return self.made(name, lambda path: script("make_input.py", kind, path, *words))

    def genotypes(self, missing: float = 0) -> Path:
        """A `.bed` file of 2,000 samples and 30,000 variants, with this share of its calls missing."""
        return self.made(
            f"calls-{missing * 100:.0f}.bed",
            lambda path: script("make_genotypes.py", path.with_suffix(""), 2000, 30_000, missing),
        )

    def has_genotypes(self, case: str) -> bool:
        """Whether the complete genotypes were made before, or can be made now."""
        return (self.folder / "calls-0.bed").exists() or can_run(case, modules=["msprime"])

    @property
    def out(self) -> Path:
        return self.folder / "out"

    def streamcov(self, *arguments: Any) -> Timing:
        return self.ours("-m", "streamcov", *arguments, "-o", self.out, "--json", "--quiet", out=self.out)

    def ours(self, *arguments: Any, out: Path | None = None) -> Timing:
        """A run that had to compile a kernel is made again, since users compile each only once."""
        kernels = Path(os.environ.get("NUMBA_CACHE_DIR") or self.checkout / "streamcov")
        while True:
            if out:
                shutil.rmtree(out, ignore_errors=True)
            start, timing = time.time(), timed(*PYTHON, *arguments, PYTHONPATH=str(self.checkout))
            if all(file.stat().st_mtime < start for file in kernels.rglob("*.nbc")):
                return timing

    def warm(self) -> None:
        """Brings the libraries into the file cache, as they are for the baseline."""
        self.streamcov("run", self.store(200, 1500))

    def python(self, call: str, data: Path, **options: Any) -> Timing:
        """The same through Python. The output is the summary of what the call returns."""
        options = options | {"quiet": True}
        code = f"import json, streamcov; print(json.dumps(streamcov.{call}({str(data)!r}, **{options!r}).summary))"
        return self.ours("-c", code)


def middle(runs: list[Timing]) -> Timing:
    print(f"(runs of {', '.join(f'{run.seconds:.1f}' for run in runs)} s)", file=sys.stderr)
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def row(job: str, ours: Timing, against: str = "", other: Timing | None = None) -> None:
    comparison = f"{other.seconds:.1f} | {other.seconds / ours.seconds:.2f}" if other else " | "
    print(f"| {job} | {ours.seconds:.1f} | {ours.megabytes:,.0f} | {against} | {comparison} |", flush=True)


def flags(options: dict[str, Any]) -> list[Any]:
    """Python's options as the command line takes them."""
    named = ((f"--{name.replace('_', '-')}", value) for name, value in options.items())
    return [word for flag, value in named for word in ((flag,) if value is True else (flag, value))]


def arguments(cases: Sequence[Callable[[Bench], Any]]) -> tuple[Bench, str]:
    """The bench, warmed, and the pattern for the cases to run."""
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path, help="where to keep the inputs")
    parser.add_argument("--only", default="", help=f"a pattern for: {', '.join(case.__name__ for case in cases)}")
    parser.add_argument("--no-python", action="store_true", help="time the sweep through the command line alone")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(given.folder.absolute(), both_ways=not given.no_python)
    bench.warm()
    return bench, given.only


def main(cases: Sequence[Callable[[Bench], None]]) -> None:
    bench, only = arguments(cases)
    print("| job | seconds | peak MB | against | its seconds | speed ratio |\n|---|--:|--:|---|--:|--:|")
    for case in cases:
        if re.search(only, case.__name__):
            case(bench)
