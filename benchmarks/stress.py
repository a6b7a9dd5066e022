"""A million variables and 200 million edges within 1GB, and how the time grows with each size."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow.dataset
import zarr
from harness import Bench, Timing, main, row

import streamcov

MOST_MEGABYTES, CHECKED = 1600, 3000


def apart(call, *arguments):
    """In another process, since later runs would inherit this one's peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(call, *arguments).result()


def unit(x):
    x = x - x.mean(axis=0, dtype=float)
    return x / np.linalg.norm(x, axis=0)


def check_edges(bench: Bench, store, summary, count: int) -> int:
    """Some variables' edges against their float64 products with all others. It gives the number checked."""
    x, t = zarr.open_array(store, path="x", mode="r"), summary["graph"]["threshold"]
    chosen = np.sort(np.random.default_rng(0).choice(x.shape[1], count, replace=False))
    own, direct = unit(x.oindex[:, chosen]), {}
    for start in range(0, x.shape[1], 4 * x.chunks[1]):
        r = own.T @ unit(x[:, start : start + 4 * x.chunks[1]])
        rows, columns = np.nonzero(abs(r) >= t)
        ends = np.sort([chosen[rows], columns + start], axis=0)
        direct |= {(i, j): value for i, j, value in zip(*ends.tolist(), r[rows, columns], strict=True) if i != j}
    field = pyarrow.dataset.field
    table = pyarrow.dataset.dataset(bench.out / "edges").to_table(
        filter=field("i").isin(chosen) | field("j").isin(chosen)
    )
    found = dict(
        zip(zip(table["i"].to_pylist(), table["j"].to_pylist(), strict=True), table["r"].to_pylist(), strict=True)
    )
    assert len(found) == len(table)
    assert max(abs(direct[pair] - r) for pair, r in found.items()) < 1e-12
    absent = direct.keys() - found.keys()  # the default rule tests each pair, and counts those that it rejects
    rejected = streamcov.open_result(bench.out).variables.get("rejected_degree")
    lacking = np.bincount(np.array([*absent], int).ravel(), minlength=x.shape[1])[chosen]
    assert (lacking == (0 if rejected is None else rejected.values[chosen])).all()
    return len(found)


def million(bench: Bench) -> None:
    small, store = bench.store(1000, 100_000), bench.store(1000, 1_000_000)
    tenth, whole = (bench.streamcov("run", each, "--memory", "1GB") for each in (small, store))
    edges = apart(check_edges, bench, store, whole.json, CHECKED)
    assert whole.megabytes < MOST_MEGABYTES
    assert whole.json["band"]["certified"]
    row(
        f"`run --memory 1GB`, 1,000 × 1,000,000; {edges:,} edges of {CHECKED:,} variables checked",
        whole,
        "p = 100,000",
        tenth,
    )
    for step in ("graph", "band"):
        ours, other = (Timing(run.json["seconds"][step], 0, "") for run in (whole, tenth))
        row(f"its {step} alone", ours, "p = 100,000", other)


def edges(bench: Bench) -> None:
    store = bench.input("smooth", 200, 90_000)
    few, many = (bench.streamcov("graph", store, "--memory", "1GB", "--threshold", t) for t in (0.58, 0.15))
    apart(check_edges, bench, store, many.json, 100)
    counts = [run.json["graph"]["edges"] for run in (few, many)]
    assert many.megabytes < MOST_MEGABYTES
    assert streamcov.open_result(bench.out).graph.degree.sum() == 2 * counts[1] >= 400_000_000
    row(f"`graph --memory 1GB`, 200 × 90,000, {counts[1]:,} edges", many, f"{counts[0]:,} edges", few)


def growth(bench: Bench) -> None:
    for job, shapes in (
        ("graph", ((1600, 16_000), (16_000, 16_000))),
        ("graph", ((1000, 20_000), (1000, 200_000))),
        ("band", ((1000, 100_000), (1000, 1_000_000))),
    ):
        small, large = (
            bench.streamcov(job, bench.store(*size), *("--threshold", 0.2) * (job == "graph")) for size in shapes
        )
        row("`{}`, {:,} × {:,}".format(job, *shapes[1]), large, "{:,} × {:,}".format(*shapes[0]), small)


if __name__ == "__main__":
    main([million, edges, growth])
