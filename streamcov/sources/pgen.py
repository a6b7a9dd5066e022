"""PLINK 2 file sets: .pgen with its dosages, .pvar and .psam."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from streamcov.errors import InputError
from streamcov.sources.files import companion
from streamcov.sources.genotypes import BIM, FAM, NON_REFERENCE, field_of, plink_source, read_listing
from streamcov.sources.lazy import Box
from streamcov.sources.source import CONTIG, FAMILY, POSITION, SAMPLE, Request, Source, extra

NAMES = {"CHROM": CONTIG, "POS": POSITION, "ID": "id", "REF": "ref", "ALT": "alt", "CM": "cM"}
NAMES |= {"FID": FAMILY, "IID": SAMPLE, "SEX": "sex"}


@lru_cache(maxsize=1)
def _allele_offsets(pvar: Path, stamp: int) -> Any:
    with extra("pgenlib", pvar).PvarReader(bytes(pvar), omit_chrom=True, omit_pos=True) as variants:
        return np.array(variants.get_allele_idx_offsets())


def _reader(path: Path, n: int, multiallelic: Path | None) -> Any:
    offsets = multiallelic and _allele_offsets(multiallelic, multiallelic.stat().st_mtime_ns)
    return extra("pgenlib", path).PgenReader(bytes(path), raw_sample_ct=n, allele_idx_offsets=offsets)


def _read(path: Path, n: int, multiallelic: Path | None, field: str, box: Box) -> Any:
    variants, samples = box
    reference = np.empty((variants.stop - variants.start, n), np.float32 if field == "DS" else np.int8)
    with _reader(path, n, multiallelic) as reader:
        read = reader.read_dosages_range if field == "DS" else reader.read_range
        read(variants.start, variants.stop, reference, allele_idx=0)
    reference = reference.astype(np.float32, copy=False)
    reference[reference == -9] = np.nan
    return np.subtract(2, reference, out=reference)[:, samples]


def open_pgen(path: Path, request: Request) -> Source:
    pvar, psam = companion(path, ".pvar", ".pvar.zst", ".bim"), companion(path, ".psam", ".fam")
    variants, samples = read_listing(pvar, BIM, NAMES), read_listing(psam, FAM, NAMES)
    n, p = len(samples), len(variants)
    multiallelic = pvar if variants["alt"].str.contains(",").any() else None
    try:
        with _reader(path, n, multiallelic) as reader:
            if reader.get_variant_ct() != p:
                raise RuntimeError(f"it has {reader.get_variant_ct():,} variants, and {pvar.name} lists {p:,}")
    except RuntimeError as error:
        raise InputError(
            f"Cannot read {path} with {pvar.name} and {psam.name}: {str(error).strip().rstrip('.')}. "
            "It is truncated, or the files are not of one set: copy them again."
        ) from error
    read = partial(_read, path, n, multiallelic, field_of(request.options, ("DS", "GT")))
    return plink_source(read, "f4", variants, samples, NON_REFERENCE, request.options)
