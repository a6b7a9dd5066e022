"""Times the README's jobs for this clone and for another checkout in alternation, and checks that their answers agree.

The ratio is this clone's median time over the other's, so a ratio above 1 means that this clone is slower.
"""

import argparse
import math
import re
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from harness import Bench, Timing, flags

N, P = 1000, 200_000
CALLS = {"graph": "correlation_graph", "band": "banded_covariance"}
ANSWERS = "edges", "not_significant", "threshold", "tau", "certified", "sure"
Job = Callable[[Bench], Timing]


def command_line(command: str, options: dict[str, Any], bench: Bench) -> Timing:
    return bench.streamcov(command, bench.store(N, P), *flags(options))


def python(command: str, options: dict[str, Any], bench: Bench) -> Timing:
    return bench.python(CALLS[command], bench.store(N, P), **options)


def jobs(variables: int) -> dict[str, Job]:
    """The jobs by name. The one within a memory budget has this many variables."""
    found: dict[str, Job] = {}
    for name, command, options in (
        ("graph-0.2", "graph", {"threshold": 0.2}),
        ("graph-0.8", "graph", {"threshold": 0.8}),
        ("band", "band", {}),
    ):
        found[f"{name}-cli"] = partial(command_line, command, options)
        found[f"{name}-python"] = partial(python, command, options)
    found["bed"] = lambda bench: bench.streamcov("graph", bench.genotypes(), "--threshold", "r2:0.2")
    found["budget"] = lambda bench: bench.streamcov("run", bench.store(N, variables), "--memory", "1GB")
    return found


def answer(run: Timing) -> dict[str, float]:
    """The command line prints the whole summary, and a Python call only the graph's or the band's."""
    summary = run.json
    fields = summary | (summary.get("graph") or {}) | (summary.get("band") or {})
    return {name: fields[name] for name in ANSWERS if fields.get(name) is not None}


def agree(one: dict[str, float], other: dict[str, float]) -> bool:
    same_fields = bool(one) and one.keys() == other.keys()
    return same_fields and all(math.isclose(one[name], other[name], rel_tol=1e-9) for name in one)


def alternate(job: Job, benches: tuple[Bench, Bench], repeats: int) -> tuple[list[Timing], list[Timing]]:
    """Each side's runs. The sides take turns at going first, so that a drift in the machine's load favours neither."""
    runs: tuple[list[Timing], list[Timing]] = [], []
    for repeat in range(repeats):
        for side in (1, 0) if repeat % 2 else (0, 1):
            runs[side].append(job(benches[side]))
    return runs


def median(runs: list[Timing]) -> float:
    return statistics.median(run.seconds for run in runs)


def cells(runs: list[Timing]) -> str:
    seconds = [run.seconds for run in runs]
    peak = max(run.megabytes for run in runs)
    return f"{median(runs):.2f} | {min(seconds):.2f} to {max(seconds):.2f} | {peak:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the folder that holds the other checkout's package `streamcov`")
    parser.add_argument("folder", type=Path, help="where to keep the inputs")
    parser.add_argument("--only", default="", help=f"a pattern for: {', '.join(jobs(P))}")
    parser.add_argument("--repeats", type=int, default=3, help="the runs of each job on each side (default: 3)")
    parser.add_argument("--variables", type=int, default=P, help=f"the size of the job `budget` (default: {P})")
    given = parser.parse_args()
    if not (given.other / "streamcov/__init__.py").exists():  # Python would silently take the installed one
        parser.error(f"{given.other} holds no package `streamcov`")
    chosen = {name: job for name, job in jobs(given.variables).items() if re.search(given.only, name)}
    if not chosen or given.repeats < 1:
        parser.error("--only must match a job, and --repeats must be at least 1")

    given.folder.mkdir(parents=True, exist_ok=True)
    benches = Bench(given.folder.absolute()), Bench(given.folder.absolute(), given.other.absolute())
    if "bed" in chosen and not benches[0].has_genotypes("bed"):
        del chosen["bed"]
    for bench in benches:
        bench.warm()

    print("| job | this clone's seconds | spread | peak MB | the other's seconds | spread | peak MB | ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    disagreements = []
    for name, job in chosen.items():
        ours, theirs = alternate(job, benches, given.repeats)
        print(f"| {name} | {cells(ours)} | {cells(theirs)} | {median(ours) / median(theirs):.3f} |", flush=True)
        answers = [answer(run) for run in ours + theirs]
        if not all(agree(answers[0], other) for other in answers):
            disagreements.append(f"The answers of {name} differ: {answers}")
    if disagreements:
        sys.exit("\n".join(disagreements))
    print("\nThe answers agree.")


if __name__ == "__main__":
    main()
