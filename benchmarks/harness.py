"""Times whole processes side by side, and prints a Markdown table."""

import argparse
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

import streamcov

HERE = Path(__file__).parent
KERNELS = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(streamcov.__file__).parent)
# Where these are set they halve NumPy's speed, which would flatter us.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float  # peak resident memory
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def timed(*command: Any) -> Timing:
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=output, env=ENVIRONMENT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        output.seek(0)
        return Timing(seconds, usage.ru_maxrss * 1024 / 1e6, output.read())


@dataclass(frozen=True)
class Bench:
    yardstick: Path
    folder: Path
    both_ways: bool = True

    def script(self, name: str, *arguments: Any) -> Timing:
        return timed(sys.executable, self.yardstick / name, *arguments)

    def made(self, name: str, make: Callable[[Path], Any]) -> Path:
        """An input that is made once and kept."""
        path = self.folder / name
        if not path.exists():
            make(path)
        return path

    def store(self, n: int, p: int, *options: Any) -> Path:
        name = "-".join(str(word).lstrip("-") for word in (n, p, *options)) + ".zarr"
        return self.made(name, lambda path: self.script("make_data.py", path, n, p, *options))

    @property
    def out(self) -> Path:
        return self.folder / "out"

    def streamcov(self, *arguments: Any) -> Timing:
        return self.ours("-m", "streamcov", *arguments, "-o", self.out, "--json", "--quiet", out=self.out)

    def ours(self, *arguments: Any, out: Path | None = None) -> Timing:
        """A run that had to compile a kernel is made again, since users compile each only once."""
        while True:
            if out:
                shutil.rmtree(out, ignore_errors=True)
            start, timing = time.time(), timed(sys.executable, *arguments)
            if all(file.stat().st_mtime < start for file in KERNELS.rglob("*.nbc")):
                return timing

    def warm(self) -> None:
        """Brings the libraries into the file cache, as they are for the baseline."""
        self.streamcov("run", self.store(200, 1500))

    def python(self, call: str, data: Path, **options: Any) -> Timing:
        """The same through Python. The output is the summary of what the call returns."""
        options = options | {"quiet": True}
        script = f"import json, streamcov; print(json.dumps(streamcov.{call}({str(data)!r}, **{options!r}).summary))"
        return self.ours("-c", script)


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
    parser.add_argument("yardstick", type=Path, help="the folder with baseline.py and the input generators")
    parser.add_argument("folder", type=Path, help="where to keep the inputs")
    parser.add_argument("--only", default="", help=f"a pattern for: {', '.join(case.__name__ for case in cases)}")
    parser.add_argument("--no-python", action="store_true", help="time the sweep through the command line alone")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(given.yardstick, given.folder.absolute(), not given.no_python)
    bench.warm()
    return bench, given.only


def main(cases: Sequence[Callable[[Bench], None]]) -> None:
    bench, only = arguments(cases)
    print("| job | seconds | peak MB | against | its seconds | speed ratio |\n|---|--:|--:|---|--:|--:|")
    for case in cases:
        if re.search(only, case.__name__):
            case(bench)
