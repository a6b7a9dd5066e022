"""One suite for every format: the same dosages, written by each format's own library."""

import sys

import anndata
import bed_reader
import numpy as np
import pandas as pd
import pgenlib
import pytest
import scipy.sparse
import xarray as xr
import zarr
from cases import slow_but
from cyvcf2 import VCF, Writer

import streamcov

import oracle
from samples import R_AB, B, assert_edges, assert_pairwise, chain, correlations, with_missing

N, P = 50, 90
Z = chain(N, P)
X = with_missing(np.digitize((Z - Z.mean(axis=0)) / Z.std(axis=0), [0.1, 1.1]).astype(float), 0.04)
X[:, 7], X[:, 8], X[:, 9] = 0, np.nan, np.arange(N) == 3
SAMPLES, IDS = np.array([f"s{k}" for k in range(N)], object), np.array([f"rs{k}" for k in range(P)], object)
CONTIGS, POSITIONS = np.repeat(["2", "10", "X"], [40, 45, 5]).astype(object), 100 + 10 * np.arange(P)
ALL = slice(None)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def calls(x):
    return np.where(np.isnan(x.T)[:, :, None], -1, x.T[:, :, None] > [0, 1]).astype("i1")


def bed(path, own=ALL):
    labels = {"chromosome": CONTIGS[own], "bp_position": POSITIONS[own], "sid": IDS[own], "iid": SAMPLES}
    bed_reader.to_bed(path.with_suffix(".bed"), X[:, own].copy(), labels)
    return path.with_suffix(".bed")


def pgen(path, own=ALL, x=X):
    with pgenlib.PgenWriter(bytes(path.with_suffix(".pgen")), N, len(IDS[own]), False, dosage_present=True) as writer:
        writer.append_dosages_batch(np.nan_to_num(x[:, own].T, nan=-9).copy())
    rows = "".join(f"{c}\t{b}\t{i}\tA\tC\n" for c, b, i in zip(CONTIGS[own], POSITIONS[own], IDS[own], strict=True))
    path.with_suffix(".pvar").write_text(f"##source=test\n#CHROM\tPOS\tID\tREF\tALT\n{rows}")
    path.with_suffix(".psam").write_text("#IID\tSEX\n" + "".join(f"{name}\tNA\n" for name in SAMPLES))
    return path.with_suffix(".pgen")


def vcz(path, own=ALL, zarr_format=3):
    codes, names = pd.factorize(CONTIGS[own])
    arrays = {
        "call_genotype": (("variants", "samples", "ploidy"), calls(X[:, own])),
        "variant_contig": ("variants", codes),
        "variant_position": ("variants", POSITIONS[own]),
        "variant_id": ("variants", IDS[own]),
        "contig_id": ("contigs", names),
        "sample_id": ("samples", SAMPLES),
    }
    encoding = {"call_genotype": {"chunks": (16, 20, 2)}}
    xr.Dataset(arrays).to_zarr(path.with_suffix(".vcz"), zarr_format=zarr_format, encoding=encoding, consolidated=False)
    return path.with_suffix(".vcz")


def vcf_of(path, records, samples):
    lines = ["##fileformat=VCFv4.2", *(f"##contig=<ID={name}>" for name in dict.fromkeys(r[0] for r in records))]
    lines += ['##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">']
    lines += ["\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples])]
    lines += ["\t".join([c, str(b), i, "A", "C,G", ".", ".", ".", "GT", *texts]) for c, b, i, texts in records]
    path.with_suffix(".vcf").write_text("\n".join(lines) + "\n")
    return path.with_suffix(".vcf")


def vcf(path, own=ALL):
    texts = np.array(["0/0", "0|1", "1/2", "./."])[np.nan_to_num(X, nan=3).astype(int)].T
    return vcf_of(path, list(zip(CONTIGS[own], POSITIONS[own], IDS[own], texts[own], strict=True)), SAMPLES)


def compressed(path, suffix, mode):
    source = VCF(vcf(path.with_name("plain")))
    writer = Writer(path.with_suffix(suffix), source, mode=mode)
    for record in source:
        writer.write_record(record)
    writer.close()
    return path.with_suffix(suffix)


def annotated(path, suffix, form, **more):
    labels = {"obs": pd.DataFrame({"kind": pd.Categorical(["a", "b"] * 25)}, SAMPLES), "var": pd.DataFrame(index=IDS)}
    data = anndata.AnnData(form(X), **labels, **more)
    (data.write_h5ad if suffix == ".h5ad" else data.write_zarr)(path.with_suffix(suffix))
    return path.with_suffix(suffix)


FRAME = pd.DataFrame(X, pd.Index(SAMPLES, name="sample"), IDS)


def table(path, suffix, frame=FRAME, **settings):
    (frame.to_parquet if suffix == ".parquet" else frame.to_csv)(path.with_suffix(suffix), **settings)
    return path.with_suffix(suffix)


GENOTYPES = {
    "bed": bed,
    "pgen": pgen,
    "vcz v2": lambda path: vcz(path, zarr_format=2),
    "vcz v3": vcz,
    "vcf": vcf,
    "vcf.gz": lambda path: compressed(path, ".vcf.gz", "wz"),
    "bcf": lambda path: compressed(path, ".bcf", "wb"),
}
FORMATS = GENOTYPES | {
    f"{suffix} {name}": lambda path, suffix=suffix, form=form: annotated(path, suffix, form)
    for suffix in (".h5ad", ".zarr")
    for name, form in {"dense": np.array, "csr": scipy.sparse.csr_matrix, "csc": scipy.sparse.csc_matrix}.items()
}
FORMATS |= {
    "csv": lambda path: table(path, ".csv"),
    "csv.gz": lambda path: table(path, ".csv.gz"),
    "tsv": lambda path: table(path, ".tsv", sep="\t"),
    "parquet": lambda path: table(path, ".parquet", row_group_size=16),
    "DataFrame": lambda path: FRAME,
    "DataArray": lambda path: xr.DataArray(X, {"sample": SAMPLES, "variable": IDS}),
}


@pytest.fixture(scope="module", params=slow_but(FORMATS, "bed", ".h5ad csr", "parquet"))
def data(request, tmp_path_factory):
    return FORMATS[request.param](tmp_path_factory.mktemp("format") / "x")


def names(result):
    return next(
        result.variables[name].values.tolist() for name in ("id", "genes", "variable") if name in result.variables
    )


@pytest.mark.formats
def test_values_and_labels(data):
    result = streamcov.run(data, threshold=0.4)
    assert_pairwise(result, X, 0.4)
    assert result.summary["skipped"] == {"empty": 1, "constant": 1}
    assert names(result) == list(IDS)


@pytest.mark.formats
def test_a_result_with_labels_exports_to_netcdf(tmp_path):
    streamcov.run(bed(tmp_path / "x"), threshold=0.4).export(tmp_path / "x.nc")
    assert xr.load_dataset(tmp_path / "x.nc")["id"].values.tolist() == list(IDS)


def test_subsets_by_name(data, tmp_path):
    rows, columns = np.arange(N) % 3 > 0, np.arange(P) % 4 != 1
    (tmp_path / "keep").write_text("\r\n".join(f"family {name}" for name in SAMPLES[rows][::-1]) + "\r\n\r\n")
    select = [f"sample=@{tmp_path / 'keep'}", f"variable!={','.join(IDS[~columns])}"]
    result = streamcov.run(data, threshold=0.4, select=select)
    assert_pairwise(result, X[rows][:, columns], 0.4)
    assert names(result) == list(IDS[columns])
    with pytest.raises(streamcov.InputError, match="no sample 's99'"):
        streamcov.run(data, select="sample=s1,s99")


def test_covariates_are_matched_by_sample(data, tmp_path):
    age = np.random.default_rng(0).normal(size=N)
    pd.DataFrame({"FID": 0, "IID": SAMPLES, "age": age})[::-1].to_csv(tmp_path / "c.txt", sep=" ", index=False)
    r = oracle.pairwise(oracle.residuals(X, np.column_stack([np.ones(N), age])), 10)[0]
    graph = streamcov.correlation_graph(data, covariates=tmp_path / "c.txt", threshold=0.5)
    assert_edges(graph, oracle.edges_of(r, abs(r), 0.5), atol=1e-10)


def test_staging_on_disk(data, monkeypatch):
    monkeypatch.setattr("streamcov.estimators.graph.estimator.QUANTISED_BYTES", 1e5)  # so that the data seem not to fit
    monkeypatch.setattr("streamcov.runtime.plan.CACHED_BOX_BYTES", 1)
    assert not streamcov.run(data, memory="64MB", dry_run=True)["in_memory"]
    assert_pairwise(streamcov.run(data, threshold=0.4, memory="64MB"), X, 0.4)


@pytest.mark.parametrize("name", slow_but(GENOTYPES, "pgen", "vcz v3", "bcf"))
def test_regions_and_allele_frequencies(tmp_path, name):
    path = GENOTYPES[name](tmp_path / "x")
    frequency = pd.DataFrame(X).mean().to_numpy() / 2
    kept = ((POSITIONS >= 150) & (POSITIONS <= 400) | (CONTIGS == "X")) & (frequency >= 0.27)
    result = streamcov.run(path, select=["chr2:1.5e2-400", "x"], maf=0.27, threshold=0.3)
    assert_pairwise(result, X[:, kept], 0.3)
    assert result.variables["position"].values.tolist() == list(POSITIONS[kept])
    assert "allele" in result.summary["input"]["dosage"]


@pytest.mark.parametrize("write", slow_but([bed, pgen, vcz, vcf], vcf))
def test_one_file_for_each_chromosome(tmp_path, write):
    paths = [write(tmp_path / f"chr{contig}", contig == CONTIGS) for contig in set(CONTIGS)]
    for given in (tmp_path / "chr*", paths):
        result = streamcov.run(given, threshold=0.4)
        assert_pairwise(result, X, 0.4)
        assert result.variables["contig"].values.tolist() == list(CONTIGS)


@pytest.mark.parametrize("route", ["tiles", "certificate"])
@pytest.mark.parametrize("all_tau", slow_but([False, True], False))
def test_the_band_stays_within_contigs_and_the_graph_does_not(force, route, all_tau):
    force(route, block_width=4)
    x, contigs = chain(120, 700, rho=0.6), np.repeat(np.arange(7), [1, 300, 3, 5, 17, 256, 118])
    result = streamcov.run(xr.DataArray(x).assign_coords(contig=("dim_1", contigs)), threshold=0.4, all_tau=all_tau)
    assert_pairwise(result, x, 0.4)
    assert (len(result.band.sure) == 300) == (all_tau or route == "tiles")
    assert (contigs[result.graph.edges["i"]] != contigs[result.graph.edges["j"]]).any()


@pytest.mark.parametrize(
    ("texts", "r"), [("0/0 0/1 2/2 0/0 0/2 1/2 0/1 0/0", R_AB), ("0 1 1 . 0/1 1/1 0/1 0/0", 0.8529411765)]
)
def test_multiallelic_and_haploid_calls(tmp_path, texts, r):
    b = [["0/0", "0/1", "1/1"][int(dosage)] for dosage in B[:, 1]]
    path = vcf_of(tmp_path / "x", [("1", 1, "a", texts.split()), ("1", 2, "b", b)], SAMPLES[:8])
    assert correlations(path)[0, 1] == pytest.approx(r, abs=1e-10)


@pytest.mark.parametrize("dtype", ["i1", ">i2"])
@pytest.mark.parametrize(
    ("stored", "dosages"),
    [
        ([[0], [1], [2], [-1], [0]], [0, 2, 2, 0]),
        ([[0, 1], [1, -2], [0, -1], [-1, -2], [3, 2], [0, -2]], [1, 2, 2, 0]),
        ([[0, 1, 1, 2], [1, 0, -2, -2], [1, -2, -2, -2], [0, 0, 0, -1], [0, 0, 0, 0]], [3, 1, 2, 0]),
    ],
)
def test_any_ploidy(tmp_path, dtype, stored, dosages):
    zarr.create_array(tmp_path, name="call_genotype", data=np.array([stored], dtype))
    variables = streamcov.run(tmp_path).variables
    assert [variables[name].item() for name in ("count", "mean")] == [4, np.mean(dosages)]


def test_pgen_keeps_dosages_and_counts_every_other_allele(tmp_path):
    x = np.round(np.clip(X + np.random.default_rng(0).normal(0, 0.2, X.shape), 0, 2) * 16384) / 16384
    assert_pairwise(streamcov.run(pgen(tmp_path / "x", x=x).with_suffix(""), threshold=0.4), x, 0.4)

    alleles = np.random.default_rng(0).integers(0, 3, (2, 2 * N), "i4")
    path = pgen(tmp_path / "y", slice(2))
    with pgenlib.PgenWriter(bytes(path), N, 2, False, allele_ct_limit=3, hardcall_phase_present=True) as writer:
        for variant in alleles:
            writer.append_alleles(variant, all_phased=True, allele_ct=3)
    path.with_suffix(".pvar").write_text(path.with_suffix(".pvar").read_text().replace("\tC\n", "\tC,G\n"))
    np.testing.assert_allclose(streamcov.run(path).variables["mean"], 2 * (alleles > 0).mean(axis=1))


@pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])
def test_anndata_layers_raw_and_annotations(tmp_path, suffix):
    raw = anndata.AnnData(scipy.sparse.csr_matrix(Z[:, :20]), var=pd.DataFrame(index=IDS[:20]))
    path = annotated(tmp_path / "x", suffix, np.array, layers={"smooth": Z}, raw=raw)
    assert_pairwise(streamcov.run(path, var="smooth", select="kind=b", threshold=0.6), Z[1::2], 0.6)
    assert_pairwise(streamcov.run(path, var="raw", threshold=0.4), Z[:, :20], 0.4)
    with pytest.raises(streamcov.InputError, match="X, raw, smooth"):
        streamcov.run(path, var="counts")


@pytest.mark.parametrize("name", ["bed", "pgen", "vcf", "vcf.gz", "bcf", ".h5ad csr", "csv", "csv.gz", "parquet"])
def test_a_truncated_file_is_named(tmp_path, name):
    path = FORMATS[name](tmp_path / "x")
    path.write_bytes(path.read_bytes()[:-57])
    with pytest.raises(streamcov.InputError, match=str(path)):
        streamcov.run(path)


@pytest.mark.parametrize(("write", "suffix"), [(bed, ".bim"), (bed, ".fam"), (pgen, ".pvar"), (pgen, ".psam")])
def test_a_mismatched_file_set(tmp_path, write, suffix):
    path = write(tmp_path / "x")
    listing = path.with_suffix(suffix)
    listing.write_text("".join(listing.read_text().splitlines(keepends=True)[:-4]))
    with pytest.raises(streamcov.InputError, match=f"{listing.name}.*not of one set"):
        streamcov.run(path)
    listing.unlink()
    with pytest.raises(streamcov.InputError, match=f"needs {listing}"):
        streamcov.run(path)


def test_chromosome_files_must_hold_the_same_samples(tmp_path):
    bed(tmp_path / "a", slice(40))
    fam = bed(tmp_path / "b", slice(40, None)).with_suffix(".fam")
    fam.write_text(fam.read_text().replace("s7 ", "other "))
    with pytest.raises(streamcov.InputError, match=r"b.bed has no row for the sample 0 s7.*one set"):
        streamcov.run(tmp_path / "*.bed")


@pytest.mark.parametrize(
    ("name", "module"),
    [("bed", "bed_reader"), ("pgen", "pgenlib"), ("vcf", "cyvcf2"), (".h5ad csr", "h5py"), (".zarr csr", "anndata")],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module):
    path = FORMATS[name](tmp_path / "x")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(streamcov.InputError, match=f"needs {module}.*genetics"):
        streamcov.run(path)
