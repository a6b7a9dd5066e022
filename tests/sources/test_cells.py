"""What single-cell users have: AnnData objects, SciPy's sparse arrays and Cell Ranger's files."""

import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from cases import slow_but

import streamcov
from streamcov import InputError

import oracle
from samples import assert_pairwise, chain

N, P = 70, 45
X = np.random.default_rng(0).poisson(np.exp((z := chain(N, P)) - z.mean(axis=0)) / 3).astype(float)
CELLS, GENES, IDS = [f"AAC{k}-1" for k in range(N)], [f"G{k}" for k in range(P)], [f"ENSG{k:05}" for k in range(P)]
KINDS = ["Gene Expression"] * 40 + ["Antibody Capture"] * 5
OBS = pd.DataFrame({"batch": pd.Categorical(np.arange(N) % 3), "depth": X.sum(axis=1), "kind": ["T", "B"] * 35}, CELLS)
VAR = pd.DataFrame({"highly_variable": np.arange(P) % 4 > 0}, GENES)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("streamcov.sources.tenx.BUCKET_VALUES", 500)
    monkeypatch.setattr("streamcov.sources.anndata.BLOCK_VALUES", 500)


@pytest.mark.parametrize(
    "form", slow_but(["csr_array", "csc_matrix", "coo_array", "lil_matrix", "dok_array"], "csc_matrix")
)
def test_sparse_arrays(form):
    matrix = getattr(scipy.sparse, form)(X)
    assert_pairwise(streamcov.run(matrix, threshold=0.3), X, 0.3)
    assert_pairwise(streamcov.run(matrix.T, transpose=True, threshold=0.3), X, 0.3)


@pytest.mark.parametrize("form", slow_but(["dense", "sparse", "view", "backed", "file"], "backed"))
def test_the_columns_of_obs_and_var_select_and_regress(tmp_path, form):
    data = anndata.AnnData(X if form == "dense" else scipy.sparse.csr_matrix(X), OBS, VAR, layers={"log": np.log1p(X)})
    data.raw = data[:, :9].copy()
    data.write_h5ad(path := tmp_path / "a.h5ad")
    data = {"view": data[np.arange(N)], "backed": anndata.read_h5ad(path, backed="r"), "file": path}.get(form, data)
    options = {"select": ["kind=T", "highly_variable=true"], "covariates": "batch,depth", "threshold": 0.4}
    design = np.column_stack([np.eye(3)[OBS["batch"]], OBS["depth"]])[::2]
    for layer, x in (("X", X), ("log", np.log1p(X))):
        result = streamcov.run(data, var=layer, **options)
        assert_pairwise(result, oracle.residuals(x[::2, VAR["highly_variable"]], design), 0.4)
    assert result.variables["genes"].values.tolist() == VAR.query("highly_variable").index.tolist()
    assert_pairwise(streamcov.run(data, var="raw", threshold=0.3), X[:, :9], 0.3)
    for wrong in ({"covariates": "donor"}, {"select": "donor=1"}):
        with pytest.raises(InputError, match=r"donor.*batch, depth, kind"):
            streamcov.run(data, **wrong)


def test_labels_as_covariates_on_the_command_line_and_in_an_update(cli, tmp_path):
    anndata.AnnData(X[:60], OBS[:60], VAR).write_h5ad(tmp_path / "a.h5ad")
    cli("run", tmp_path / "a.h5ad", "-o", tmp_path / "out", "--covariates", "kind", "--threshold", 0.4, "--no-estimate")
    anndata.AnnData(X, OBS, VAR).write_h5ad(tmp_path / "a.h5ad")
    assert_pairwise(streamcov.update(tmp_path / "out"), oracle.residuals(X, np.tile(np.eye(2), (35, 1))), 0.4)


@pytest.mark.filterwarnings("ignore")  # anndata's, of that layout
def test_categories_in_the_oldest_layout(data_folder):
    path = data_folder / "expression/10x_pbmc68k_reduced.h5ad"
    cells = anndata.read_h5ad(path)
    means = streamcov.correlation_graph(path, select="bulk_labels=Dendritic", threshold=1).variables["mean"]
    np.testing.assert_allclose(means, cells[cells.obs["bulk_labels"] == "Dendritic"].X.mean(axis=0), atol=1e-5)


def test_categories_in_the_layout_of_anndata_0_7(tmp_path):
    anndata.AnnData(X, OBS[["depth"]], VAR).write_h5ad(path := tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        obs = file["obs"]
        obs["kind"], obs["__categories/kind"] = np.arange(N) % 2, np.array(["T", "B"], h5py.string_dtype())
        obs["kind"].attrs["categories"] = obs["__categories/kind"].ref
        obs.attrs.update({"encoding-version": "0.1.0", "column-order": ["depth", "kind"]})
    means = streamcov.correlation_graph(path, select="kind=B", threshold=1).variables["mean"]
    np.testing.assert_allclose(means, X[1::2].mean(axis=0))


def folder(path, prefix="", old=False):
    """The entries are in no order."""
    opened, ending = (open, "") if old else (gzip.open, ".gz")
    path.mkdir()
    with opened(path / f"{prefix}matrix.mtx{ending}", "wb") as file:
        scipy.io.mmwrite(file, scipy.sparse.coo_array(X.T.astype(int)), comment="metadata_json: {}")
    features = pd.DataFrame([IDS, GENES, KINDS][: 3 - old]).T
    for name, table in (("genes" if old else "features", features), ("barcodes", pd.Series(CELLS))):
        table.to_csv(path / f"{prefix}{name}.tsv{ending}", sep="\t", header=False, index=False)
    return path


def hdf5(path, old=False):
    matrix = scipy.sparse.csc_array(X.T.astype("i4"))
    labels = {"genes": IDS, "gene_names": GENES} if old else {"features/id": IDS, "features/name": GENES}
    labels |= {"barcodes": CELLS} | ({} if old else {"features/feature_type": KINDS})
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        group = file.create_group("GRCh38" if old else "matrix")
        group.update({name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")})
        group.update({name: np.array(texts, "S") for name, texts in labels.items()})
    return path.with_suffix(".h5")


TENX = {
    "folder": folder,
    "matrix": lambda path: folder(path) / "matrix.mtx.gz",
    "with a prefix": lambda path: folder(path, "GSM1_") / "GSM1_*",
    "old folder": lambda path: folder(path, old=True),
    "h5": hdf5,
    "old h5": lambda path: hdf5(path, old=True),
}


@pytest.mark.parametrize("name", slow_but(TENX, "folder", "h5"))
def test_cell_rangers_files_are_cells_by_genes(tmp_path, name):
    data = TENX[name](tmp_path / "x")
    result = streamcov.run(data, threshold=0.3)
    assert_pairwise(result, X, 0.3)
    assert result.variables["genes"].values.tolist() == GENES
    assert ("feature_types=Gene Expression" in repr(result)) == (name[:3] != "old")
    select = [
        f"cell!={CELLS[3]}",
        f"gene_ids={','.join(IDS[:40])}" if name[:3] == "old" else "feature_types=Gene Expression",
    ]
    assert_pairwise(streamcov.run(data, select=select, threshold=0.3), np.delete(X[:, :40], 3, axis=0), 0.3)


def test_an_incomplete_folder(tmp_path):
    path = folder(tmp_path / "x", old=True)
    for name, message in (("matrix.mtx", "truncated"), ("barcodes.tsv", "not of one set")):
        (path / name).write_text("".join((path / name).read_text().splitlines(keepends=True)[:-2]))
        with pytest.raises(InputError, match=message):
            streamcov.run(path)
    (path / "genes.tsv").unlink()
    with pytest.raises(InputError, match=r"needs .*features\.tsv"):
        streamcov.run(path)
