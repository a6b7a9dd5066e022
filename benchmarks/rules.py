"""The price of choosing the threshold from the data."""

from harness import Bench, main, row


def rules(bench: Bench, n: int = 1000, p: int = 50_000, *options: str) -> None:
    store = bench.store(n, p)
    for rule in ("cv", "fdr:0.05", "density:0.001"):
        bench.streamcov("graph", bench.store(200, 1500), "--threshold", rule)  # compiles
        chosen = bench.streamcov("graph", store, "--threshold", rule, *options)
        t = chosen.json["graph"]["threshold"]
        given = bench.streamcov("graph", store, "--threshold", t, *options)
        assert chosen.json["graph"]["edges"] + chosen.json["graph"]["not_significant"] == given.json["graph"]["edges"]
        row(f"`{' '.join(('graph --threshold', rule, *options))}`, {n:,} × {p:,}", chosen, f"t = {t:.3f} given", given)


def budget(bench: Bench) -> None:
    rules(bench, 1000, 50_000, "--memory", "200MB")


def other_shapes(bench: Bench) -> None:
    rules(bench, 100, 30_000)
    rules(bench, 20_000, 4000)


if __name__ == "__main__":
    main([rules, budget, other_shapes])
