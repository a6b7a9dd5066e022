"""VCF Zarr, and VCF or BCF by way of it."""

import itertools
import shutil
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from streamcov.errors import InputError
from streamcov.kernels.genotypes import dosages
from streamcov.sources.genotypes import NON_REFERENCE, SAMPLES, VARIANTS, genotype_source
from streamcov.sources.joining import join_sources
from streamcov.sources.lazy import Box, Reader, lazy_variable
from streamcov.sources.source import CONTIG, POSITION, Request, Source, extra
from streamcov.sources.zarr_store import absent_chunks, open_node, reader

CALLS = "call_genotype"
BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def _read(calls: Reader, box: Box) -> Any:
    return dosages(calls((*box, slice(None))))


def _texts(array: Any) -> Any:
    values = np.asarray(array[:])
    return (values.astype(str) if values.dtype.kind == "S" else values).astype(object)


def vcf_zarr_source(group: zarr.Group, request: Request, title: str) -> Source:
    arrays: dict[str, Any] = dict(group.arrays())
    calls = arrays[CALLS]
    p, n, ploidy = calls.shape
    for name, size in (("variant_contig", p), ("variant_position", p), ("sample_id", n)):
        if name in arrays and arrays[name].shape != (size,):
            raise InputError(f"In {title}, {name} does not match {CALLS} in length. Convert the file again.")
    contigs = arrays["variant_contig"][:] if "variant_contig" in arrays else np.zeros(p, int)
    names = _texts(arrays["contig_id"]) if "contig_id" in arrays else np.arange(contigs.max(initial=0) + 1).astype(str)
    positions = arrays["variant_position"][:] if "variant_position" in arrays else np.arange(p)
    variants = {CONTIG: names[contigs], POSITION: positions.astype(np.int64)}
    if "variant_id" in arrays:
        variants["id"] = _texts(arrays["variant_id"])
    if "variant_allele" in arrays:
        alleles = _texts(arrays["variant_allele"])
        variants["ref"] = alleles[:, 0]
        variants["alt"] = np.array([",".join(filter(None, others)) for others in alleles[:, 1:]], object)
    values = lazy_variable(partial(_read, reader(calls)), [(VARIANTS, p), (SAMPLES, n)], "i1", calls.chunks[:2])
    values.encoding["read_bytes"] = ploidy * calls.dtype.itemsize
    samples = _texts(arrays["sample_id"]) if "sample_id" in arrays else None
    source = genotype_source(values, variants, samples, NON_REFERENCE, request.options)
    return replace(source, notes=(*source.notes, *absent_chunks(calls)))


def _check_whole(path: Path) -> None:
    """htslib only warns of a file that ends early."""
    with path.open("rb") as file:
        start = file.read(4)
        file.seek(max(0, path.stat().st_size - len(BGZF_END)))
        end = file.read()
    if start == BGZF_END[:4] and end != BGZF_END:
        raise InputError(f"{path} is truncated: it lacks the block that ends such a file. Copy or download it again.")


def _by_contig(path: Path, folder: Path) -> list[Path]:
    """Without an index, bio2zarr takes only files of one contig."""
    cyvcf2, parts = extra("cyvcf2", path), list[Path]()
    with closing(cyvcf2.VCF(path)) as records:
        for _, run in itertools.groupby(records, lambda record: record.CHROM):
            parts.append(folder / f"{len(parts)}.vcf")
            with parts[-1].open("w", encoding="utf-8") as file:
                file.write(records.raw_header)
                file.writelines(map(str, run))
    return parts


def _convert(part: Path, path: Path, request: Request) -> Source:
    bio2zarr, folder = extra("bio2zarr.vcf", path), request.scratch()
    bio2zarr.explode(folder / "columns", [part], column_chunk_size=8)
    bio2zarr.encode(folder / "columns", folder / "calls.vcz", variants_chunk_size=1000, samples_chunk_size=2000)
    shutil.rmtree(folder / "columns")
    group = open_node(folder / "calls.vcz")
    if not isinstance(group, zarr.Group) or CALLS not in group:
        raise InputError(f"{path} has no genotypes (the field GT). Give a file with calls.")
    source = vcf_zarr_source(group, request, str(path))
    # Zarr stores no chunk whose calls all equal its fill value; in our own copy that is no news.
    return replace(source, path=str(path), notes=tuple(note for note in source.notes if "absent" not in note))


def open_vcf(path: Path, request: Request) -> Source:
    extra("cyvcf2", path)
    _check_whole(path)
    indexed = any(Path(f"{path}{suffix}").exists() for suffix in (".tbi", ".csi"))
    try:
        sources = [
            _convert(part, path, request) for part in ([path] if indexed else _by_contig(path, request.scratch()))
        ]
    except (MemoryError, InputError):
        raise
    except Exception as error:  # cyvcf2 raises plain Exception for a record that it cannot parse
        raise InputError(f"Cannot convert {path}: {error}. Check it with bcftools view.") from error
    if not sources:
        raise InputError(f"{path} has no variants. Export it again.")
    return join_sources(sources) if len(sources) > 1 else sources[0]
