"""From paths or an object to a Source."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from streamcov.errors import InputError
from streamcov.options import Options
from streamcov.sources import anndata, tenx, zarr_store
from streamcov.sources.arrays import array_source, contents_of
from streamcov.sources.bed import open_bed
from streamcov.sources.coordinates import with_coordinates
from streamcov.sources.files import file_set, main_files, patterns_in
from streamcov.sources.genotypes import without_excluded
from streamcov.sources.joining import join_sources
from streamcov.sources.limits import check_size
from streamcov.sources.npy import npy_contents
from streamcov.sources.pgen import open_pgen
from streamcov.sources.source import Request, Source, opening
from streamcov.sources.subset import subset
from streamcov.sources.tables.opening import frame_source, table_source
from streamcov.sources.tables.roles import NO_LABELS
from streamcov.sources.tables.typed import partitions
from streamcov.sources.vcf import open_vcf
from streamcov.sources.vcf_zarr import is_vcf_zarr, vcf_zarr_source
from streamcov.storage import as_path, copy, is_url, is_web, make_folder, name_of

MOST_COLUMNS = 1000


def _local(path: Path, request: Request) -> Path:
    """Zarr is read where it lies. The other formats' libraries need files, so those are fetched first."""
    if not is_url(path) or zarr_store.is_store(path):
        return path
    keys = {} if is_web(path) else partitions(path)  # a Parquet data set keeps values in its folders' names
    folder = make_folder(request.scratch().joinpath(*(f"{key}={value}" for key, value in keys.items())))
    with opening(path):
        for file in file_set(path):
            copy(file, folder / name_of(file))
    return folder / name_of(path)


def _zarr_source(node: zarr_store.Node, request: Request, title: str, one_of_many: bool = False) -> Source:
    if isinstance(node, zarr.Group) and is_vcf_zarr(node, request.options):
        return vcf_zarr_source(node, request, title)
    if node.attrs.get("encoding-type") == "anndata":
        return anndata.anndata_source(
            anndata.zarr_opener(zarr_store.absolute(node.store), node.path), request.options, title
        )
    return array_source(zarr_store.zarr_contents(node), request.options, title, one_of_many)


def _open_file(path: Path, request: Request, one_of_many: bool) -> Source | None:
    """None for a table, since tables are read together."""
    suffixes, options, title = [suffix.lower() for suffix in path.suffixes[-2:]], request.options, str(path)
    magic = b""
    if not (is_folder := is_url(path) or path.is_dir()):
        with path.open("rb") as file:
            magic = file.read(16)
    if is_folder or magic.startswith(b"PK\x03\x04"):
        return _zarr_source(zarr_store.open_node(path), request, title, one_of_many)
    if suffixes[-1:] == [".bed"]:
        return open_bed(path, request)
    if suffixes[-1:] == [".pgen"]:
        return open_pgen(path, request)
    if {".vcf", ".bcf"} & set(suffixes) or magic == b"##fileformat=VCF":
        return open_vcf(path, request)
    if suffixes[-1:] == [".h5ad"]:
        return anndata.anndata_source(anndata.h5ad_opener(path), options, title)
    if ".mtx" in suffixes:
        return tenx.open_matrix_market(path, request)
    if suffixes[-1:] == [".h5"] and (source := tenx.open_hdf5(path, options)):
        return source
    if magic.startswith(b"\x93NUMPY"):
        return array_source(npy_contents(path), options, title)
    if magic.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")):
        from streamcov.sources.netcdf import netcdf_contents  # it loads an HDF5 library

        return array_source(netcdf_contents(path), options, title, one_of_many)
    return None


def _open_files(paths: list[Path], request: Request) -> Source:
    sources = []
    for path in paths:
        with opening(path):
            source = _open_file(path, request, len(paths) > 1)
        sources.append(source and replace(source, path=str(path)))
    if not any(sources):
        with opening(paths[0] if len(paths) == 1 else f"a file beside {paths[0]}"):
            return table_source(paths, request)
    if not all(sources):
        raise InputError(
            f"{paths[sources.index(None)]} is not in the format of the other files. Give files of one set."
        )
    opened = [source for source in sources if source]
    return join_sources(opened) if len(opened) > 1 else opened[0]


def open_any(data: Any, request: Request) -> Source:
    if patterns := patterns_in(data):
        paths = main_files(patterns)
        source = _open_files([_local(path, request) for path in paths], request)
        given = {"patterns": [str(as_path(pattern)) for pattern in patterns]}  # an update looks for new files
        return replace(
            source, path=str(paths[0]) if len(paths) == 1 else list(map(str, paths)), details=source.details | given
        )
    if isinstance(data, zarr.Array | zarr.Group):
        return _zarr_source(zarr_store.fresh(data), request, "the data")
    if isinstance(data, pd.DataFrame):
        return frame_source(data, request)
    if all(hasattr(type(data), name) for name in ("obs_names", "var_names", "layers")):
        return anndata.object_source(data, request.options)
    if hasattr(type(data), "tocsr"):
        return anndata.sparse_source(data, request.options)
    return array_source(contents_of(data), request.options, "the data")


def open_table(data: Any, option: str, request: Request) -> Source:
    """A small table that an option names."""
    table = open_any(data, replace(request, options=Options(na_values=request.options.na_values), beside=True))
    if "columns" not in table.details:
        raise InputError(f"{option} takes a table, and {table.title} is not one. Save it as CSV.")
    if table.p > MOST_COLUMNS:
        raise InputError(f"{table.title} has {table.p:,} columns; the limit is {MOST_COLUMNS:,}. Is it transposed?")
    return table


def table_numbers(table: Source, options: Options) -> list[tuple[str, Any]]:
    """The columns of numbers, with their names."""
    if not table.p:
        return []
    whole = table.box((slice(0, table.n),), (slice(0, table.p),))
    values = whole.read(np.dtype("f8"), options.na_numbers, table.title)
    return list(zip(table.labels()["variable"].values, values.T, strict=True))


def open_source(data: Any, request: Request) -> Source:
    """Open `data` and take its subset. Only tables and VCF files have their values read, into scratch."""
    source, options = open_any(data, request), request.options
    for name in ("long", "header", "labels"):
        if getattr(options, name) not in (None, (), (NO_LABELS,)) and "columns" not in source.details:
            raise InputError(f"--{name} is for tables, and {source.title} is not one. Leave it out.")
    if options.maf is not None and not source.genotypes:
        raise InputError(f"--maf is for genotype files, and {source.title} is not one. Leave it out.")
    if options.coordinates is not None:
        table = open_table(options.coordinates, "--coordinates", request)
        labels = {name: label.values for name, label in table.coordinates(table.observation_dims).items()}
        source = with_coordinates(source, labels | dict(table_numbers(table, options)), table.title)
    source = subset(without_excluded(source), options)
    check_size(source.n, source.p, f"in {source.title}")
    return source
