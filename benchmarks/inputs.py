"""Genotypes against PLINK, and the price of gaps, formats and ranks."""

import sys
from pathlib import Path

from harness import Bench, main, row, timed

N, P = 1000, 50_000
# Each is written from `x`, the float32 values, and read plainly by its own library.
FORMATS = {
    "gaps.zarr": (
        "x[np.random.default_rng(0).random(x.shape) < 0.01] = np.nan; "
        "zarr.create_array(path, data=x, chunks=(500, 4096))",
        "",
    ),
    "x.npy": ("np.save(path, x)", "import numpy; numpy.load(path)"),
    "x.nc": (
        "import xarray; xarray.DataArray(x, name='x').to_netcdf(path, encoding={'x': {'zlib': True}})",
        "import netCDF4; netCDF4.Dataset(path)['x'][:]",
    ),
    "dense.h5ad": ("import anndata; anndata.AnnData(x).write_h5ad(path)", "import anndata; anndata.read_h5ad(path)"),
    "csr.h5ad": (
        "import anndata, scipy.sparse as s; anndata.AnnData(s.csr_matrix(x)).write_h5ad(path)",
        "import anndata; anndata.read_h5ad(path)",
    ),
    "csc.zarr": (
        "import anndata, scipy.sparse as s; anndata.AnnData(s.csc_matrix(x)).write_zarr(path)",
        "import anndata; anndata.read_zarr(path)",
    ),
    "x.parquet": (
        "import pandas; pandas.DataFrame(x).add_prefix('v').to_parquet(path)",
        "import pyarrow.parquet as q; q.read_table(path)",
    ),
    "x.csv": (
        "import pandas, pyarrow as a, pyarrow.csv as c; "
        "c.write_csv(a.table(pandas.DataFrame(x).add_prefix('v')), path)",
        "import pyarrow.csv as c; c.read_csv(path, c.ReadOptions(block_size=2**26))",
    ),
}
SAME_PAIRS = """
import sys, pandas
ids = pandas.read_csv(sys.argv[1] + ".bim", sep=r"\\s+", header=None)[1]
place = pandas.Series(ids.index, ids)
plink = pandas.read_csv(sys.argv[2], sep=r"\\s+", usecols=["SNP_A", "SNP_B"])
ours = pandas.read_parquet(sys.argv[3])
theirs = place[plink["SNP_A"]].to_numpy() * len(ids) + place[plink["SNP_B"]].to_numpy()
assert sorted(theirs) == sorted(ours["i"].astype(int) * len(ids) + ours["j"]), (len(theirs), len(ours))
"""


def python(script: str, path: Path):
    return timed(sys.executable, "-W", "ignore", "-c", f"path = {str(path)!r}; {script}")


def converted(bench: Bench, name: str) -> Path:
    load = f"import zarr, numpy as np; x = zarr.open_array({str(bench.store(N, P))!r}, path='x')[:]"
    return bench.made(name, lambda path: python(f"{load}; {FORMATS[name][0]}", path))


def genotype_set(bench: Bench, name: str, *arguments: object) -> Path:
    make = lambda path: bench.script("make_genotypes.py", path.with_suffix(""), *arguments)  # noqa: E731
    return bench.made(f"{name}.bed", make).with_suffix("")


def plink(bench: Bench) -> None:
    for name, missing in (("g", 0), ("gm", 0.01)):
        prefix, theirs = genotype_set(bench, name, 2000, P, missing), bench.folder / "plink"
        bench.streamcov("graph", f"{prefix}.bed", "--select", "index=0:999")  # compiles for int8 calls
        peer = timed(
            "plink1.9", "--bfile", prefix, "--r2", "inter-chr", "--ld-window-r2", 0.2, "--threads", 2, "--out", theirs
        )
        for suffix in (".bed", ".vcz"):
            ours = bench.streamcov("graph", f"{prefix}{suffix}", "--threshold", "r2:0.2")
            timed(sys.executable, "-c", SAME_PAIRS, prefix, f"{theirs}.ld", bench.out / "edges")
            row(f"`graph`, {suffix}, 2,000 × 50,000, r² ≥ 0.2, {missing:.0%} missing", ours, "PLINK 1.9", peer)


def compare(bench: Bench, job: str, whole, path: Path, read: str = "", *options: str) -> None:
    """Against 1.5 times the Zarr run and one plain read; then the peak under a budget."""
    allowed = type(whole)(1.5 * whole.seconds + (python(read, path).seconds if read else 0), 0, "")
    row(job, bench.streamcov("run", path, *options), "1.5 × Zarr" + " + a read" * bool(read), allowed)
    row("the same with `--memory 200MB`", bench.streamcov("run", path, "--memory", "200MB", *options))


def formats(bench: Bench) -> None:
    store, paths = bench.store(N, P), {name: converted(bench, name) for name in FORMATS}
    for path in paths.values():
        bench.streamcov("run", path, "--select", "index=0:999", "--method", "spearman")  # compiles
    bench.streamcov("run", paths["gaps.zarr"], "--select", "index=0:999")
    whole = bench.streamcov("run", store)
    row("`run`, Zarr, 1,000 × 50,000", whole)
    row("1% missing", bench.streamcov("run", paths.pop("gaps.zarr")), "no gaps", whole)
    compare(bench, "`--method spearman`", whole, store, "", "--method", "spearman")
    for name, path in paths.items():
        compare(bench, name, whole, path, FORMATS[name][1])


def genotype_formats(bench: Bench) -> None:
    prefix = genotype_set(bench, "g1000", N, P)
    export = lambda *how: lambda _: timed("plink2", "--bfile", prefix, *how, "--out", prefix)  # noqa: E731
    vcf, pgen = (
        bench.made("g1000.vcf.gz", export("--export", "vcf", "bgz")),
        bench.made("g1000.pgen", export("--make-pgen")),
    )
    bench.made("g1000.vcf.gz.csi", lambda _: timed("bcftools", "index", vcf))
    whole = bench.streamcov("run", f"{prefix}.vcz")
    row("`run`, VCF Zarr, 1,000 × 50,000", whole)
    compare(bench, ".bed", whole, prefix.with_suffix(".bed"), "import bed_reader; bed_reader.open_bed(path).read()")
    read = "import numpy, pgenlib; "
    read += f"pgenlib.PgenReader(path.encode()).read_dosages_range(0, {P}, numpy.empty(({P}, {N}), 'f4'))"
    compare(bench, ".pgen", whole, pgen, read)
    compare(bench, ".vcf.gz", whole, vcf, "import bio2zarr.vcf; bio2zarr.vcf.convert([path])")


if __name__ == "__main__":
    main([plink, formats, genotype_formats])
