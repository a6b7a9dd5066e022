"""The whole product, through the command line and through Python, each case beside its fastest peer.

A case is a job and a peer. Where the peer does the same job on the same values, the answers are compared too.
"""

import math
import re
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from harness import HERE, Bench, Timing, arguments, can_run, flags, script, timed

N, P, T = 1000, 100_000, 0.2
COUNTED_SECONDS = 10  # a peer that takes less says little: starting Python is then most of our time
CALLS = {"graph": "correlation_graph", "band": "banded_covariance", "run": "run"}
SAME_PAIRS = """
import sys, pandas
ids = pandas.read_csv(sys.argv[1] + ".bim", sep=r"\\s+", header=None)[1]
place = pandas.Series(ids.index, ids)
plink = pandas.read_csv(sys.argv[2], sep=r"\\s+", usecols=["SNP_A", "SNP_B"])
ours = pandas.read_parquet(sys.argv[3]).query("r * r > 0.2 + 1e-9")
theirs = set(place[plink["SNP_A"]].to_numpy() * len(ids) + place[plink["SNP_B"]].to_numpy())
assert theirs >= set(ours["i"].astype(int) * len(ids) + ours["j"]), (len(theirs), len(ours))
assert len(theirs) <= len(pandas.read_parquet(sys.argv[3]))
"""


@dataclass(frozen=True)
class Peer:
    name: str
    command: tuple[Any, ...]
    same_job: bool = True
    read: Path | None = None  # a file whose plain reading is added

    def run(self) -> Timing:
        timing = once(*self.command)
        more = once(*plain("", "read", self.read).command).json["seconds"] if self.read else 0
        return Timing(timing.seconds + more, timing.megabytes, timing.output)


@dataclass(frozen=True)
class Case:
    name: str
    command: str
    data: Path
    peer: Peer
    options: dict[str, Any] = field(default_factory=dict)


once = cache(timed)  # cases with one peer share its run


def plain(name: str, *words: Any, same_job: bool = True) -> Peer:
    return Peer(name, (sys.executable, HERE / "plain.py", *words), same_job)


def baseline(*words: Any, **more: Any) -> Peer:
    name = "NumPy and a read" if "read" in more else "NumPy"
    return Peer(name, (sys.executable, HERE / "baseline.py", *words), **more)


def graph(name: str, store: Path, t: float = T, **options: Any) -> Case:
    return Case(name, "graph", store, baseline("graph", store, t), {"threshold": t, **options})


def band(name: str, store: Path, **options: Any) -> Case:
    """The baseline has the plain band by index alone. It stands for the others, which could only take it longer."""
    peer = baseline("curve", store, same_job=options.keys() <= {"effective_n", "no_estimate"})
    return Case(name, "band", store, peer, options)


def shapes(bench: Bench) -> Iterator[Case]:
    for name, n, p, t in (
        ("tiny", 100, 300, 0.5),
        ("wide", 50, 200_000, 0.75),
        ("square", 16_000, 16_000, T),
        ("tall", 200_000, 2000, T),
    ):
        yield graph(f"{name}, {n:,} × {p:,}: graph", bench.store(n, p), t)
        yield band(f"{name}, {n:,} × {p:,}: band", bench.store(n, p))


def data(bench: Bench) -> Iterator[Case]:
    yield graph("Gaussian", bench.store(N, P))
    yield graph("heavy tails and outliers", bench.input("heavy", N, P), 0.3)
    yield graph("sparse counts", bench.input("counts", N, P), 0.3)
    yield graph("a smooth field, with 13 million edges", bench.input("smooth", N, 90_000), 0.7)
    yield band(
        "a common factor, 200 × 100,000: band",
        bench.input("factor", 200, P),
        effective_n="iid",
        no_estimate=True,
    )


def missing_values(bench: Bench) -> Iterator[Case]:
    for share in (0.001, 0.03, 0.3):
        store = bench.input("missing", N, 30_000, share)
        yield Case(
            f"{share:.1%} missing, p = 30,000",
            "graph",
            store,
            plain("NumPy", "missing_values", store, 0.3),
            {"threshold": 0.3},
        )
    store = bench.input("missing", N, 4000, 0.03)
    yield Case(
        "3% missing, p = 4,000", "graph", store, plain("pandas", "pandas", store, 0.3, "pearson"), {"threshold": 0.3}
    )
    store, peer = bench.input("missing", N, P, 0.03), baseline("graph", bench.store(N, P), T, same_job=False)
    yield Case("3% missing, `--missing mean`", "graph", store, peer, {"threshold": T, "missing": "mean"})


def storage(bench: Bench) -> Iterator[Case]:
    """The peer reads the plain store. For a format that is slow to read, its library's read is added."""
    store = bench.store(N, P)
    for name, file in (
        ("chunks of one row", "rows.zarr"),
        ("chunks of 16 columns", "columns.zarr"),
        ("chunks of 50 × 100", "small.zarr"),
        ("gzip", "gzip.zarr"),
        ("`.npy`", "x.npy"),
        ("NetCDF, deflated", "x.nc"),
        ("AnnData, dense", "dense.h5ad"),
        ("AnnData, CSR", "csr.h5ad"),
        ("Parquet", "x.parquet"),
        ("CSV", "x.csv"),
    ):
        path = bench.made(f"{P}-{file}", lambda path, file=file: script("make_input.py", file, path, store))
        slow = {"read": path} if file in ("small.zarr", "x.parquet", "x.csv") else {}
        yield Case(name, "graph", path, baseline("graph", store, T, **slow), {"threshold": T})
    yield graph("`--memory 100MB`", store, memory="100MB")
    yield graph("`--screen float32`", store, screen="float32")


def plink(bed: Path) -> Peer:
    pairs = "--r2", "inter-chr", "--ld-window-r2", 0.2
    return Peer("PLINK 1.9", ("plink1.9", "--bfile", bed.with_suffix(""), *pairs, "--threads", 2, "--out", bed))


def genotypes(bench: Bench) -> Iterator[Case]:
    """PLINK reads its own format each time."""
    if not can_run("the genotypes", programs=["plink1.9"], modules=["msprime"]):
        return
    bed, rule = bench.genotypes(), {"threshold": "r2:0.2"}
    prefix = bed.with_suffix("")
    files = [bed, bed.with_suffix(".vcz")]
    convert = lambda *how: lambda _: timed("plink2", "--bfile", prefix, *how, "--out", prefix)  # noqa: E731
    if can_run("`.pgen`", programs=["plink2"]):
        files.append(bench.made(f"{prefix.name}.pgen", convert("--make-pgen")))
    if can_run("`.vcf.gz`", programs=["plink2", "bcftools"]):
        vcf = bench.made(f"{prefix.name}.vcf.gz", convert("--export", "vcf", "bgz"))
        bench.made(f"{vcf.name}.csi", lambda _: timed("bcftools", "index", vcf))
        files.append(vcf)
    for file in files:
        yield Case(f"`{''.join(file.suffixes)}`, 2,000 × 30,000", "graph", file, plink(bed), rule)
    for name, other in (
        ("1% of calls missing", bench.genotypes(0.01)),
        ("rare alleles", bench.input("rare", 2000, 30_000, suffix=".bed")),
    ):
        yield Case(f"`.bed`, {name}", "graph", other, plink(other), rule)


def rules(bench: Bench) -> Iterator[Case]:
    store, fewer = bench.store(N, P), bench.store(N, 50_000)
    yield Case("`fwer:0.05`", "graph", store, baseline("graph", store, T, same_job=False))
    for rule in ("fdr:0.05", "density:0.001"):
        yield Case(f"`{rule}`", "graph", store, plain("NumPy", "ranked", store, rule), {"threshold": rule})
    yield Case("`cv`, p = 50,000", "graph", fewer, plain("NumPy", "cv", fewer, same_job=False), {"threshold": "cv"})
    for score, t, own, size in (("covariance", 0.4, store, ""), ("adaptive", 2, fewer, ", p = 50,000")):
        options = {"score": score, "threshold": t}
        yield Case(f"`--score {score}`{size}", "graph", own, plain("NumPy", "score", own, t, score), options)


def bands(bench: Bench) -> Iterator[Case]:
    store = bench.input("series", 500, 80_000)
    for taper in ("band", "linear", "gaspari-cohn"):
        yield band(f"`--taper {taper}`, 500 × 80,000", store, **({} if taper == "band" else {"taper": taper}))
    yield band("`--distance wavelength`, the same", store, distance="wavelength")
    yield band("`--standardize`, the same", store, standardize=True)
    if not bench.has_genotypes("`--distance bp`"):
        return
    bed = bench.genotypes()
    peer = baseline("curve", bench.store(2000, 30_000), same_job=False)
    yield Case("`--distance bp`, 2,000 × 30,000", "band", bed, peer, {"distance": "bp", "no_estimate": True})


def preparation(bench: Bench) -> Iterator[Case]:
    """The peer's data are taken as already prepared."""
    store, peer = bench.input("series", N, P), baseline("graph", bench.store(N, P), T, same_job=False)
    for name, value in (
        ("anomalies", "month"),
        ("detrend", True),
        ("covariates", f"{store}.csv"),
        ("method", "spearman"),
    ):
        yield Case(f"`--{name}`", "graph", store, peer, {"threshold": T, name: value})
    halved = baseline("graph", bench.store(N // 2, P), 0.3, same_job=False)
    yield Case("`--resample 2d`", "graph", store, halved, {"threshold": 0.3, "resample": "2d"})
    few = bench.store(N, 5000)
    options = {"threshold": T, "method": "spearman"}
    yield Case("`--method`, p = 5,000", "graph", few, plain("pandas", "pandas", few, T, "spearman"), options)


def exports(bench: Bench) -> Iterator[Case]:
    """Of the genotypes' 7 million strongest pairs."""
    if not bench.has_genotypes("the exports"):
        return
    bed = bench.genotypes()
    job = "-m", "streamcov", "graph", bed, "--threshold", "density:0.015", "--no-report"
    out = bench.made("exported", lambda path: bench.ours(*job, "-o", path, out=path))
    for suffix in (".csv", ".tsv", ".ld", ".parquet", ".npz", ".mtx", ".nc"):
        file = bench.folder / f"export{suffix}"
        peer = plain("pandas, SciPy", "export", out, file, same_job=False)
        if suffix == ".nc":
            code = "import sys, xarray; xarray.open_zarr(sys.argv[1], group='variables').to_netcdf(sys.argv[2])"
            peer = Peer("xarray", (sys.executable, "-c", code, out / "results.zarr", file), False)
        yield Case(f"export `{suffix}`", "export", out, peer, {"path": str(file)})
    if not can_run("export `--what correlation`", programs=["plink1.9"]):
        return
    region = "plink1.9", "--bfile", bed.with_suffix(""), "--chr", 1, "--to-bp", 3_000_000, "--from-bp", 0
    peer = Peer("PLINK 1.9", (*region, "--r", "square", "--threads", 2, "--out", bench.folder / "region"), False)
    options = {"path": str(bench.folder / "region.txt"), "what": "correlation", "select": "1:0-3e6"}
    yield Case("export `--what correlation`", "export", out, peer, options)


def command_line(bench: Bench, case: Case) -> Timing:
    if case.command != "export":
        return bench.streamcov(case.command, case.data, *flags(case.options))
    options = case.options | {"overwrite": True}
    return bench.ours("-m", "streamcov", "export", case.data, options.pop("path"), *flags(options))


def python(bench: Bench, case: Case) -> Timing:
    if case.command != "export":
        return bench.python(CALLS[case.command], case.data, **case.options)
    call = f"open_result({str(case.data)!r}).export(overwrite=True, **{case.options!r})"
    return bench.ours("-c", f"import streamcov; streamcov.{call}")


def check(bench: Bench, case: Case, ours: Timing, theirs: Timing) -> None:
    if case.peer.name.startswith("PLINK"):
        bed = case.peer.command[-1]
        timed(sys.executable, "-c", SAME_PAIRS, bed.with_suffix(""), f"{bed}.ld", bench.out / "edges")
    elif case.command == "band":
        assert ours.json["band"]["tau"] == theirs.json["tau"]
    else:  # float32 misjudges the few pairs that lie very near t
        found = ours.json["graph"]["edges"] + ours.json["graph"]["not_significant"]
        assert math.isclose(found, theirs.json["edges"], rel_tol=1e-4, abs_tol=5), (found, theirs.json)


GROUPS: list[Callable[[Bench], Iterator[Case]]] = [
    shapes,
    data,
    missing_values,
    storage,
    genotypes,
    rules,
    bands,
    preparation,
    exports,
]

if __name__ == "__main__":
    bench, only = arguments(GROUPS)
    print("| case | command line | Python | peak MB | peer | its seconds | ratio |\n|---|--:|--:|--:|---|--:|--:|")
    ratios, disagreements = [], []
    for case in (case for group in GROUPS if re.search(only, group.__name__) for case in group(bench)):
        ours, theirs = command_line(bench, case), case.peer.run()
        in_python = f"{python(bench, case).seconds:.1f}" if bench.both_ways else ""
        if case.peer.same_job:
            try:
                check(bench, case, ours, theirs)
            except (AssertionError, CalledProcessError) as error:  # the other cases are still worth timing
                disagreements.append(f"{case.name}: {error!r}")
                print(disagreements[-1], file=sys.stderr)
        ratio = theirs.seconds / ours.seconds
        ratios += [ratio] * (theirs.seconds > COUNTED_SECONDS)
        ours_text = f"{ours.seconds:.1f} | {in_python} | {ours.megabytes:,.0f}"
        print(f"| {case.name} | {ours_text} | {case.peer.name} | {theirs.seconds:.1f} | {ratio:.2f} |", flush=True)
    if ratios:
        print(f"\n{len(ratios)} peers took over {COUNTED_SECONDS} s. The geometric mean of those ratios is ", end="")
        print(f"{statistics.geometric_mean(ratios):.2f}, and the least is {min(ratios):.2f}.")
    assert not disagreements, disagreements
