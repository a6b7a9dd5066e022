"""Genotypes as their tools write them, and the identity of a sample."""

import shutil
import subprocess

import bed_reader
import numpy as np
import pandas as pd
import pgenlib
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from cases import slow_but
from hypothesis import given, settings
from hypothesis import strategies as st

import streamcov
from streamcov import InputError

import oracle
from samples import R_AB, R_GIVEN_D, B, assert_edges, chain, r_01

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NUMBERS, NAMES = [str(1001 + k) for k in range(8)], [f"HG{k}" for k in range(8)]
FAMILIES, MEMBERS = np.repeat(list("ABCD"), 2), np.tile(["1", "2"], 4)
MIXED = [5, 2, 7, 0, 3, 6, 1, 4]


def bed(path, x=B[:, :2], **labels):
    places = {"chromosome": ["1"] * x.shape[1], "bp_position": 100 * np.arange(1, 1 + x.shape[1])}
    bed_reader.to_bed(path.with_suffix(".bed"), x.copy(), places | labels)
    return path.with_suffix(".bed")


def vcf(path, records, fields="GT", samples=NAMES, contig="1"):
    lines = ["##fileformat=VCFv4.2", f"##contig=<ID={contig}>", '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
    lines += ['##FORMAT=<ID=DS,Number=A,Type=Float,Description="">']
    lines += ["\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples])]
    lines += [
        "\t".join([contig, str(k + 1), f"v{k}", "A", "C", ".", ".", ".", fields, *row]) for k, row in enumerate(records)
    ]
    path.with_suffix(".vcf").write_text("\n".join(lines) + "\n")
    return path.with_suffix(".vcf")


def calls(column):
    return [["0/0", "0/1", "1/1"][int(dosage)] for dosage in column]


def listed(path, *columns, header=None, rows=MIXED):
    pd.DataFrame(dict(enumerate(columns))).iloc[rows].to_csv(path, sep=" ", header=header or False, index=False)
    return path


@pytest.mark.parametrize("name", slow_but(["pcs.eigenvec", "pcs.txt"], "pcs.txt"))
@pytest.mark.parametrize("ids", slow_but([NUMBERS, NAMES], NUMBERS))
@pytest.mark.parametrize("families", [None, ["0"] * 8, FAMILIES])
def test_headerless_components_are_matched_by_id(tmp_path, name, ids, families):
    families = ids if families is None else families
    table = listed(tmp_path / name, families, ids, B[:, 3])
    for data in (bed(tmp_path / "g", fid=families, iid=ids), vcf(tmp_path / "g", map(calls, B.T[:2]), samples=ids)):
        assert r_01(data, covariates=table) == R_GIVEN_D


@pytest.mark.parametrize("header", ["eid", "#IID", "f.eid", "person"])
def test_a_column_of_numbers_that_holds_the_ids(tmp_path, header):
    table = listed(tmp_path / "c.txt", NUMBERS, B[:, 3], header=[header, "PC1"])
    assert r_01(bed(tmp_path / "g", iid=NUMBERS), covariates=table) == R_GIVEN_D


def test_an_index_of_integers_is_a_key(tmp_path):
    table = pd.DataFrame({"PC1": B[:, 3]}, pd.RangeIndex(1001, 1009))
    array = xr.DataArray(B, {"sample": table.index.values}, ("sample", "v"))
    for data in (bed(tmp_path / "g", iid=NUMBERS), pd.DataFrame(B, table.index), array):
        assert r_01(data, covariates=table.iloc[MIXED]) == R_GIVEN_D
        assert r_01(data, covariates=table[::-1]) == R_GIVEN_D
    assert r_01(pd.DataFrame(B), covariates=table.reset_index(drop=True).iloc[MIXED]) == R_GIVEN_D


def test_only_a_side_without_a_key_is_matched_by_position_and_the_run_says_so(tmp_path):
    data, table = bed(tmp_path / "g", iid=NAMES), pd.DataFrame({"PC1": B[:, 3]})
    table.to_csv(tmp_path / "numbered.csv")
    for covariates in (table, tmp_path / "numbered.csv"):
        assert r_01(data, covariates=covariates) == R_GIVEN_D
        assert "matched by position" in repr(streamcov.run(data, covariates=covariates))
    assert "by position" not in repr(streamcov.run(data, covariates=table.set_axis(NAMES)))
    with pytest.raises(InputError, match="no row for the sample HG0"):
        streamcov.run(data, covariates=listed(tmp_path / "other.eigenvec", NUMBERS, NUMBERS, B[:, 3]))


def test_monthly_covariates_match_stamps_anywhere_in_the_month():
    months = pd.date_range("2020-01-01", periods=8, freq="MS")
    data = xr.DataArray(B, {"time": months + pd.Timedelta("14.5D")}, ("time", "x"))
    assert r_01(data, covariates=pd.DataFrame({"nino": B[:, 3]}, months).iloc[MIXED]) == R_GIVEN_D


def test_a_sample_is_its_family_and_its_id(tmp_path):
    data = bed(tmp_path / "g", fid=FAMILIES, iid=MEMBERS)
    for header in (None, ["FID", "IID", "PC1"]):
        assert r_01(data, covariates=listed(tmp_path / "c", FAMILIES, MEMBERS, B[:, 3], header=header)) == R_GIVEN_D
    with pytest.raises(InputError, match=r"several families.*FID"):
        streamcov.run(data, covariates=listed(tmp_path / "c", MEMBERS, B[:, 3], header=["IID", "PC1"], rows=[0, 1]))
    lines = data.with_suffix(".fam").read_text().splitlines(keepends=True)
    (tmp_path / "keep.fam").write_text("".join(lines[k] for k in MIXED[:6]))
    assert r_01(data, select=f"sample=@{tmp_path / 'keep.fam'}") == oracle.correlation(B[MIXED[:6]])[0, 1]
    with pytest.raises(InputError, match="Give each sample's family"):
        streamcov.run(data, select="sample=1")


@settings(max_examples=6)
@given(st.permutations(range(8)))
def test_sets_are_joined_by_sample_in_any_order(tmp_path_factory, order):
    folder = tmp_path_factory.mktemp("sets")
    bed(folder / "1", B[:, :1], fid=FAMILIES, iid=MEMBERS)
    bed(folder / "2", B[order, 1:2], fid=FAMILIES[order], iid=MEMBERS[order], chromosome=["2"])
    vcf(folder / "1", [calls(B[:, 0])])
    vcf(folder / "2", [calls(B[order, 1])], samples=np.array(NAMES)[order], contig="2")
    assert r_01(folder / "*.bed") == r_01(folder / "*.vcf", maf=0.01).expected == pytest.approx(R_AB)
    assert r_01(folder / "*.vcf", select="sample!=HG2") == oracle.correlation(np.delete(B, 2, axis=0))[0, 1]


EXPECTED = np.column_stack([[0.4, 0.6, 1.6, 0.4, 1.4, 1.6, 0.6, 0], B[:, 1]])


def test_imputed_dosages(tmp_path):
    both = [[f"{call}:{value}" for call, value in zip(calls(B[:, k]), EXPECTED[:, k], strict=True)] for k in (0, 1)]
    both[1][0] = "0/0:."
    zarr.create_array(tmp_path / "z", name="call_DS", data=EXPECTED.T.astype("f4"))
    zarr.create_array(tmp_path / "z", name="call_genotype", data=(B.T[:2, :, None] > [0, 1]).astype("i1"))
    with_calls = vcf(tmp_path / "both", both, "GT:DS"), tmp_path / "z"
    for data in (*with_calls, vcf(tmp_path / "alone", EXPECTED.T.astype(str), "DS")):
        assert streamcov.correlation_graph(data, threshold=0.1).edges["r"][0] == pytest.approx(0.8376761987, abs=1e-7)
    assert [r_01(data, var="GT") for data in with_calls] == [R_AB] * 2
    with pytest.raises(InputError, match="no field 'DS'"):
        streamcov.run(vcf(tmp_path / "calls", map(calls, B.T)), var="DS")


@pytest.mark.parametrize("form", slow_but(["vcf", "vcz"], "vcf"))
@pytest.mark.parametrize(
    ("texts", "frequency"),
    [
        ("0/0/1/1 0/1/1/1 0/0/0/1 0/0/1/1 1/1/1/1 0/0/0/0 0/0/1/1 ./././.", 14 / 28),
        ("0 0 0 0 0/1 0/1 0/1 0/0", 3 / 12),
        ("1 1 0 . 0/0 0/0 0/0 0/0", 2 / 11),
    ],
)
def test_a_frequency_is_among_the_called_alleles(tmp_path, form, texts, frequency):
    records = [[*texts.split(), "1/1"], [*calls(B[:, 1]), "0/0"], [*calls(np.tile([0, 2], 4)), "0/0"]]
    data = vcf(tmp_path / "g", records, samples=[*NAMES, "other"], contig="X")
    if form == "vcz":
        alleles = [[[*call.replace(".", "-1").split("/"), -2, -2, -2][:4] for call in row] for row in records]
        zarr.create_array(data := tmp_path / "z", name="call_genotype", data=np.array(alleles).astype("i1"))
    first = [
        streamcov.run(data, maf=maf, select="sample!=" + ("other" if form == "vcf" else "8")).variables["position"][0]
        for maf in (frequency, min(0.5, frequency + 0.005))
    ]
    assert first[0] == (form == "vcf")
    assert (first[1] == first[0]) == (frequency == 0.5)


def test_a_male_has_one_x_in_plinks_files(tmp_path):
    x = np.array([[0, 0, 0, 0, 1, 1, 1, 0]] * 2, float).T
    data = bed(tmp_path / "g", x, chromosome=["22", "23"], sex=[1] * 4 + [2] * 4)
    assert streamcov.run(data, maf=0.25).variables["contig"].values.tolist() == ["23"]


def test_contigs_named_in_an_attribute(tmp_path):
    group = zarr.open_group(tmp_path, mode="w", attributes={"contigs": ["1", "2"]})
    group.create_array("call_genotype", data=(B.T[:, :, None] > [0, 1]).astype("i1"))
    group.create_array("variant_contig", data=np.array([0, 0, 1, 1]))
    assert r_01(tmp_path, select="1") == R_AB


CALLS = np.digitize(chain(60, 8, 0.95) - chain(60, 8, 0.95).mean(axis=0), [0, 1]).astype(float)


@pytest.mark.parametrize("distance", slow_but(["index", "bp"], "index"))
def test_variants_that_plink_leaves_out_or_does_not_place(tmp_path, distance):
    places = {"chromosome": ["0", "0", "0", "1", "1", "1", "23", "X"], "bp_position": [0, 0, 0, 5, -6, 7, 1, 2]}
    data = bed(tmp_path / "g", CALLS, **places)
    result = streamcov.run(data, tau=100, distance=distance, threshold=0.3)
    near = oracle.lags(7, [10, 11, 12, 1, 1, 23, 23]) < oracle.FAR
    np.testing.assert_allclose(result.band.to_sparse().toarray(), oracle.covariance(np.delete(CALLS, 4, 1)) * near)
    assert ("1 variants with negative positions" in repr(result), "not sorted" in repr(result)) == (True, False)
    assert_edges(result.graph, oracle.edges(np.delete(CALLS, 4, 1), 0.3))
    assert streamcov.run(data, select="chrX").summary["p"] == 2


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="PLINK 1.9 is not installed")
def test_plinks_own_files(tmp_path):
    data = bed(tmp_path / "g", CALLS, fid=np.arange(60) // 2 + 1, iid=np.arange(60) % 2 + 1)
    data.with_suffix(".bim").write_text("".join(f"1 v{k} {-1 if k == 2 else f'{k + 1}00'} A C\n" for k in range(8)))
    for call in ("--pca 2", "--recode A", "--recode A-transpose"):
        command = f"plink1.9 --bfile g --keep-allele-order --memory 256 --out p {call}"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    components = np.loadtxt(tmp_path / "p.eigenvec")
    np.savetxt(tmp_path / "p.eigenvec", components[::-1], "%.10g")
    kept = np.delete(CALLS, 2, axis=1)
    left = oracle.residuals(kept, np.column_stack([np.ones(60), components[:, 2:]]))
    for own in (data, tmp_path / "p.raw"):
        result = streamcov.run(own, covariates=tmp_path / "p.eigenvec")
        np.testing.assert_allclose(result.variables["variance"], left.var(axis=0))
    np.testing.assert_allclose(streamcov.run(tmp_path / "p.traw", transpose=True).variables["mean"], kept.mean(axis=0))


@pytest.mark.parametrize("variants", slow_but(["g.pvar.zst", "g.pvar", "g.bim"], "g.pvar.zst"))
def test_the_files_beside_a_pgen_are_read_and_watched(tmp_path, variants):
    with pgenlib.PgenWriter(bytes(tmp_path / "g.pgen"), 8, 2, False) as writer:
        writer.append_biallelic_batch(B.T[:2].astype("i1").copy())
    (tmp_path / "g.fam").write_text("".join(f"0 {name} 0 0 0 -9\n" for name in NAMES))

    def write(position):
        text = f'##INFO=<ID=A,Description="5" end">\n#CHROM\tPOS\tID\tREF\tALT\n1\t1\ta\tA\tC\n1\t{position}\tb\tA\tC\n'
        with pa.output_stream(tmp_path / variants) as file:
            file.write((f"1 a 0 1 C A\n1 b 0 {position} C A\n" if variants == "g.bim" else text).encode())

    write(2)
    assert r_01(tmp_path / variants) == r_01(tmp_path / "g", var="GT").expected == pytest.approx(R_AB)
    streamcov.run(tmp_path / "g.pgen", tmp_path / "out")
    write(3)
    with pytest.raises(InputError, match="the input has changed"):
        streamcov.run(tmp_path / "g.pgen", tmp_path / "out")
