"""PLINK 2 file sets: .pgen with its dosages, .pvar and .psam."""

import io
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from streamcov.errors import InputError
from streamcov.sources.bed import BIM, FAM
from streamcov.sources.genotypes import (
    NON_REFERENCE,
    SAMPLES,
    VARIANTS,
    companion,
    genotype_source,
    read_listing,
    variant_chunks,
)
from streamcov.sources.lazy import Box, lazy_variable
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import CONTIG, POSITION, Request, Source, extra

NAMES = {"CHROM": CONTIG, "POS": POSITION, "ID": "id", "IID": "id", "REF": "ref", "ALT": "alt", "CM": "cM"}


def _listing(path: Path, headless: list[str]) -> pd.DataFrame:
    """Lines with ## come first, then perhaps a header with #. Without one, the columns are PLINK 1's."""
    names, skipped = headless, 0
    with io.TextIOWrapper(pa.input_stream(path), "utf-8", "replace") as lines:
        for line in lines:
            if not line.startswith("#"):
                break
            names, skipped = [NAMES.get(name, name) for name in line.lstrip("#").split()], skipped + 1
    return read_listing(
        path, names, {name: kind for name, kind in {POSITION: "i8", "cM": "f8"}.items() if name in names}, skipped
    )


@lru_cache(maxsize=1)
def _allele_offsets(pvar: Path, stamp: int) -> Any:
    with extra("pgenlib", pvar).PvarReader(bytes(pvar), omit_chrom=True, omit_pos=True) as variants:
        return np.array(variants.get_allele_idx_offsets())


def _reader(path: Path, n: int, multiallelic: Path | None) -> Any:
    offsets = multiallelic and _allele_offsets(multiallelic, multiallelic.stat().st_mtime_ns)
    return extra("pgenlib", path).PgenReader(bytes(path), raw_sample_ct=n, allele_idx_offsets=offsets)


def _read(path: Path, n: int, multiallelic: Path | None, box: Box) -> Any:
    variants, samples = box
    reference = np.empty((variants.stop - variants.start, n), np.float32)
    with _reader(path, n, multiallelic) as reader:
        reader.read_dosages_range(variants.start, variants.stop, reference, allele_idx=0)
    reference[reference == -9] = np.nan
    return np.subtract(2, reference, out=reference)[:, samples]


def open_pgen(path: Path, request: Request) -> Source:
    pvar, psam = companion(path, ".pvar", ".pvar.zst", ".bim"), companion(path, ".psam", ".fam")
    variants, samples = _listing(pvar, BIM), _listing(psam, FAM)["id"]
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
    dosages = lazy_variable(
        partial(_read, path, n, multiallelic), [(VARIANTS, p), (SAMPLES, n)], "f4", variant_chunks(n)
    )
    labels = {name: variants[name] for name in BIM if name in variants}
    return genotype_source(Mosaic.of(dosages), labels, samples, NON_REFERENCE, request.options)
