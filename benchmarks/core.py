"""The band and the graph against tuned NumPy, and under a budget. Each case also checks the answer."""

import math
from collections.abc import Callable
from functools import partial
from unittest import mock

from harness import ENVIRONMENT, Bench, Timing, can_run, flags, main, middle, row, script

# Both sides are held to it, which stands in for a processor that has no more.
AVX2 = {"OPENBLAS_CORETYPE": "Haswell", "NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
AVX2["OPENBLAS_L2_SIZE"] = "512"  # as on Zen 3; with a larger cache, OpenBLAS 0.3.34's float64 Haswell kernel crashes


def around(ours: Callable[[], Timing], peer: Callable[[], Timing]) -> tuple[Timing, Timing]:
    """The middle of our three runs, one of them before the peer's. A short run feels the host's load more."""
    first, theirs = ours(), peer()
    return middle([first, ours(), ours()]), theirs


def graph(bench: Bench, python: bool = True) -> None:
    store = bench.store(1000, 200_000)
    for t in (0.2, 0.8):
        ours, numpy = around(
            partial(bench.streamcov, "graph", store, "--threshold", t),
            partial(script, "baseline.py", "graph", store, t),
        )
        # The baseline's float32 misjudges the few pairs that lie very near t.
        assert math.isclose(ours.json["graph"]["edges"], numpy.json["edges"], abs_tol=5)
        row(f"`graph`, 1,000 × 200,000, t = {t} ({ours.json['graph']['screen']})", ours, "NumPy", numpy)
        if python:
            row("the same from Python", bench.python("correlation_graph", store, threshold=t), "NumPy", numpy)


def band(bench: Bench, n: int = 1000, python: bool = True, **options: bool) -> None:
    store = bench.store(n, 200_000)
    ours, numpy = around(
        partial(bench.streamcov, "band", store, *flags(options)), partial(script, "baseline.py", "curve", store)
    )
    assert ours.json["band"]["certified"]
    assert ours.json["band"]["tau"] == numpy.json["tau"]
    assert math.isclose(ours.json["band"]["sure"], numpy.json["sure"], rel_tol=1e-9)
    row(f"`{' '.join(('band', *flags(options)))}`, {n:,} × 200,000", ours, "NumPy", numpy)
    if python:
        row("the same from Python", bench.python("banded_covariance", store, **options), "NumPy", numpy)


def every_tau(bench: Bench) -> None:
    band(bench, 100, all_tau=True)


def avx2(bench: Bench) -> None:
    with mock.patch.dict(ENVIRONMENT, AVX2):
        graph(bench, python=False)
        band(bench, python=False)


def budget(bench: Bench) -> None:
    for chunks, options in (("500 × 4,096", ()), ("one row", ("--chunks", 1, 200_000))):
        store = bench.store(1000, 200_000, *options)
        free, tight = bench.streamcov("run", store), bench.streamcov("run", store, "--memory", "400MB")
        assert tight.json["graph"]["edges"] == free.json["graph"]["edges"]
        row(f"`run --memory 400MB`, 1,000 × 200,000, chunks of {chunks}", tight, "no budget", free)


def libraries(bench: Bench) -> None:
    """Other libraries that can find the graph, at a size that all of them manage."""
    store = bench.store(1000, 20_000)
    ours = bench.streamcov("graph", store, "--threshold", 0.2)
    for name in ("statsmodels", "dask", "faiss"):
        if can_run(f"the graph by {name}", modules=[name]):
            theirs = script("plain.py", name, store, 0.2)
            assert math.isclose(ours.json["graph"]["edges"], theirs.json["edges"], abs_tol=5)
            row("`graph`, 1,000 × 20,000, t = 0.2", ours, name, theirs)


def small(bench: Bench) -> None:
    row("`run`, 200 × 1,500", bench.streamcov("run", bench.store(200, 1500)))
    row("`--help`", bench.ours("-m", "streamcov", "--help"))


if __name__ == "__main__":
    main([graph, band, every_tau, avx2, budget, libraries, small])
