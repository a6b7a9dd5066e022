"""What testing each pair costs: the default rule against a run that is given the same t."""

from functools import partial
from pathlib import Path

from harness import Bench, main, middle, row

N, P = 1000, 100_000


def compare(bench: Bench, name: str, data: Path) -> None:
    run = partial(bench.streamcov, "graph", data)
    first = run()
    graph = first.json["graph"]
    given = partial(run, "--threshold", graph["threshold"])
    plain, tested = zip(*((given(), first if k == 0 else run()) for k in range(3)), strict=True)
    assert plain[0].json["graph"]["edges"] == graph["edges"] + graph["not_significant"]
    job = f"`fwer`, {name}: {graph['edges']:,} edges, {graph['not_significant']:,} rejected"
    row(job, middle(list(tested)), "given t", middle(list(plain)))
    in_python = partial(bench.python, "correlation_graph", data)
    row("the same from Python", in_python(), "given t", in_python(threshold=graph["threshold"]))


def gaussian(bench: Bench) -> None:
    compare(bench, f"Gaussian, {N:,} × {P:,}", bench.store(N, P))


def rare(bench: Bench) -> None:
    compare(bench, "rare alleles, 2,000 × 30,000", bench.input("rare", 2000, 30_000, suffix=".bed"))


def counts(bench: Bench) -> None:
    compare(bench, f"sparse counts, {N:,} × {P:,}", bench.input("counts", N, P))


def seasons(bench: Bench) -> None:
    compare(bench, f"an autocorrelated field with seasons, {N:,} × 22,500", bench.input("seasons", N, 22_500))


def missing_values(bench: Bench) -> None:
    compare(bench, f"3% missing, {N:,} × 30,000", bench.input("missing", N, 30_000, 0.03))


if __name__ == "__main__":
    main([gaussian, rare, counts, seasons, missing_values])
