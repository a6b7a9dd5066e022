"""The band and the graph against tuned NumPy, and under a budget. Each case also checks the answer."""

import math
import sys

from harness import Bench, main, row, timed


def graph(bench: Bench) -> None:
    store = bench.store(1000, 200_000)
    numpy = bench.script("baseline.py", "graph", store, 0.2)
    bench.warm()
    ours = bench.streamcov("graph", store, "--threshold", 0.2)
    # The baseline's float32 misjudges the few pairs that lie very near t.
    assert math.isclose(ours.json["graph"]["edges"], numpy.json["edges"], abs_tol=5)
    row(f"`graph`, 1,000 × 200,000, t = 0.2 ({ours.json['graph']['screen']})", ours, "NumPy", numpy)
    row("the same from Python", bench.python("correlation_graph", store, threshold=0.2), "NumPy", numpy)


def avx2(bench: Bench) -> None:
    """Both sides held to AVX2, which stands in for a processor that has no more."""
    store = bench.store(1000, 200_000)
    held = (
        "env",
        "OPENBLAS_CORETYPE=Haswell",
        "NUMBA_CPU_NAME=haswell",
        "NUMBA_CPU_FEATURES=+avx2,+fma",
        sys.executable,
    )
    ours = (*held, "-m", "streamcov", "graph", "-o", bench.out, "--overwrite", "--threshold", 0.2)
    timed(*ours, bench.store(200, 1500), "--screen", "avx2")  # compiles
    numpy = timed(*held, bench.yardstick / "baseline.py", "graph", store, 0.2)
    row("`graph`, the same, both held to AVX2", timed(*ours, store), "NumPy", numpy)


def band(bench: Bench) -> None:
    for n, options in ((1000, ()), (100, ("--all-tau",))):
        store = bench.store(n, 200_000)
        numpy = bench.script("baseline.py", "curve", store)
        bench.warm()
        ours = bench.streamcov("band", store, *options)
        assert ours.json["band"]["certified"]
        assert ours.json["band"]["tau"] == numpy.json["tau"]
        assert math.isclose(ours.json["band"]["sure"], numpy.json["sure"], rel_tol=1e-9)
        row(f"`{' '.join(('band', *options))}`, {n:,} × 200,000", ours, "NumPy", numpy)
        row("the same from Python", bench.python("banded_covariance", store, all_tau=bool(options)), "NumPy", numpy)


def budget(bench: Bench) -> None:
    for chunks, options in (("500 × 4,096", ()), ("one row", ("--chunks", 1, 200_000))):
        store = bench.store(1000, 200_000, *options)
        free, tight = bench.streamcov("run", store), bench.streamcov("run", store, "--memory", "400MB")
        assert tight.json["graph"]["edges"] == free.json["graph"]["edges"]
        row(f"`run --memory 400MB`, 1,000 × 200,000, chunks of {chunks}", tight, "no budget", free)


def tall(bench: Bench) -> None:
    store = bench.store(200_000, 2000)
    numpy = bench.script("baseline.py", "graph", store, 0.2)
    ours = bench.streamcov("graph", store, "--threshold", 0.2, "--memory", "400MB")
    assert ours.json["graph"]["edges"] == numpy.json["edges"]
    row("`graph --memory 400MB`, 200,000 × 2,000, t = 0.2", ours, "NumPy", numpy)
    row("`run --memory 400MB`, the same", bench.streamcov("run", store, "--memory", "400MB"))


def small(bench: Bench) -> None:
    bench.warm()
    row("`run`, 200 × 1,500", bench.streamcov("run", bench.store(200, 1500)))
    row("`--help`", timed(sys.executable, "-m", "streamcov", "--help"))


if __name__ == "__main__":
    main([graph, avx2, band, budget, tall, small])
