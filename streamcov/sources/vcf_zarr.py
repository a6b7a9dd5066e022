"""VCF Zarr."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zarr

from streamcov.errors import InputError
from streamcov.kernels.genotypes import dosages, imputed, ploidies
from streamcov.options import Options
from streamcov.sources.genotypes import FIELDS, IMPUTED, NON_REFERENCE, SAMPLES, VARIANTS, field_of, genotype_source
from streamcov.sources.lazy import Box, Reader, lazy_variable
from streamcov.sources.limits import checked_labels
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import CONTIG, POSITION, SAMPLE, Ploidy, Request, Source
from streamcov.sources.zarr_store import absent_chunks, members, reader

CALLS, DOSAGES = "call_genotype", ("call_DS", "call_dosage")


def is_vcf_zarr(group: zarr.Group, options: Options) -> bool:
    """--var may name any other array of such a store, which is then read as a plain one."""
    return {name.lower() for name in options.var} <= set(FIELDS) and any(name in group for name in (CALLS, DOSAGES[0]))


def _read(function: Any, calls: Reader, box: Box) -> Any:
    return function(calls((*box, slice(None))))


def _read_dosages(expected: Reader, ndim: int, calls: Reader | None, box: Box) -> Any:
    values = expected((*box, slice(None))) if ndim > 2 else expected(box)[..., None]
    return imputed(values, calls((*box, slice(None))) if calls else None)


def _texts(array: Any) -> Any:
    values = np.asarray(checked_labels(array, array.basename)[:])
    return (values.astype(str) if values.dtype.kind == "S" else values).astype(object)


def vcf_zarr_source(group: zarr.Group, request: Request, title: str) -> Source:
    arrays: dict[str, Any] = {name: array for name, array in members(group) if isinstance(array, zarr.Array)}
    fields = {FIELDS[name.lower()]: arrays[name] for name in (*DOSAGES, CALLS) if name in arrays}
    field, calls = field_of(request.options, tuple(fields)), fields.get("GT")
    (p, n, *_), stored = fields[field].shape, fields[field]
    checked_labels(np.broadcast_to(0, p), "of the variants")
    for name, size in (("variant_contig", p), ("variant_position", p), ("sample_id", n)):
        if name in arrays and arrays[name].shape != (size,):
            raise InputError(f"In {title}, {name} does not match {CALLS} in length. Convert the file again.")
    contigs = arrays["variant_contig"][:] if "variant_contig" in arrays else np.zeros(p, int)
    names: Any = group.attrs.get("contigs") or np.arange(contigs.max(initial=0) + 1)  # as before version 0.2
    names = _texts(arrays["contig_id"]) if "contig_id" in arrays else np.array(names).astype(str)
    positions = arrays["variant_position"][:] if "variant_position" in arrays else np.arange(p)
    variants = {CONTIG: names[contigs], POSITION: positions.astype(np.int64)}
    if "variant_id" in arrays:
        variants["id"] = _texts(arrays["variant_id"])
    if "variant_allele" in arrays:
        alleles = _texts(arrays["variant_allele"])
        variants["ref"] = alleles[:, 0]
        variants["alt"] = np.array([",".join(filter(None, others)) for others in alleles[:, 1:]], object)

    def lazy(read: Reader, dtype: str) -> Mosaic:
        values = lazy_variable(read, [(VARIANTS, p), (SAMPLES, n)], dtype, stored.chunks[:2])
        values.encoding["read_bytes"] = math.prod(stored.shape[2:]) * stored.dtype.itemsize
        return Mosaic.of(values)

    read_calls = None if calls is None else reader(calls)
    if field == "DS":
        values, dosage = lazy(partial(_read_dosages, reader(stored), stored.ndim, read_calls), "f4"), IMPUTED
    else:
        values, dosage = lazy(partial(_read, dosages, reader(stored)), "i1"), NON_REFERENCE
    samples = {SAMPLE: _texts(arrays["sample_id"])} if "sample_id" in arrays else {}
    source = genotype_source(values, variants, samples, dosage, request.options)
    counts = lazy(partial(_read, ploidies, read_calls), "i1") if read_calls else values
    ploidy = Ploidy(counts, np.full(p, calls is not None)) if request.options.maf else None
    return replace(source, ploidy=ploidy, notes=tuple(absent_chunks(stored)))
