"""VCF Zarr."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zarr

from streamcov.errors import InputError
from streamcov.kernels.genotypes import dosages
from streamcov.sources.genotypes import NON_REFERENCE, SAMPLES, VARIANTS, genotype_source
from streamcov.sources.lazy import Box, Reader, lazy_variable
from streamcov.sources.limits import checked_labels
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import CONTIG, POSITION, Request, Source
from streamcov.sources.zarr_store import absent_chunks, reader

CALLS = "call_genotype"


def _read(calls: Reader, box: Box) -> Any:
    return dosages(calls((*box, slice(None))))


def _texts(array: Any) -> Any:
    values = np.asarray(checked_labels(array, array.basename)[:])
    return (values.astype(str) if values.dtype.kind == "S" else values).astype(object)


def vcf_zarr_source(group: zarr.Group, request: Request, title: str) -> Source:
    arrays: dict[str, Any] = dict(group.arrays())
    calls = arrays[CALLS]
    p, n, ploidy = calls.shape
    checked_labels(np.broadcast_to(0, p), "of the variants")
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
    source = genotype_source(Mosaic.of(values), variants, samples, NON_REFERENCE, request.options)
    return replace(source, notes=(*source.notes, *absent_chunks(calls)))
