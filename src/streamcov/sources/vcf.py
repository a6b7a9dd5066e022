"""VCF and BCF. The calls are read once, into scratch."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from streamcov.errors import InputError
from streamcov.kernels.genotypes import dosages
from streamcov.kernels.moments import MISSING_CALL
from streamcov.sources.genotypes import NON_REFERENCE, SAMPLES, VARIANTS, genotype_source
from streamcov.sources.source import CONTIG, POSITION, Request, Source, extra
from streamcov.sources.spool import Spool

BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
LABELS = (CONTIG, POSITION, "id", "ref", "alt")
BLOCK_CALLS = 2**22


def _check_whole(path: Path) -> None:
    """htslib only warns of a file that ends early."""
    with path.open("rb") as file:
        start = file.read(4)
        file.seek(max(0, path.stat().st_size - len(BGZF_END)))
        end = file.read()
    if start == BGZF_END[:4] and end != BGZF_END:
        raise InputError(f"{path} is truncated: it lacks the block that ends such a file. Copy or download it again.")


def _spool_calls(records: Any, spool: Spool) -> tuple[list[tuple[Any, ...]], bool]:
    """Each variant's LABELS, and whether any has calls."""
    n, labels, called = len(records.samples), list[tuple[Any, ...]](), False
    block = np.empty((max(1, BLOCK_CALLS // max(1, n)), n), np.int8)
    for record in records:
        row, has_calls = len(labels) % len(block), n > 0 and "GT" in record.FORMAT
        block[row] = dosages(record.genotype.array()[:, :-1]) if has_calls else MISSING_CALL  # the last is the phase
        labels.append((record.CHROM, record.POS, record.ID or ".", record.REF, ",".join(record.ALT)))
        called |= has_calls
        if row + 1 == len(block):
            spool.add(len(labels) - len(block), 0, block)
    if rest := len(labels) % len(block):
        spool.add(len(labels) - rest, 0, block[:rest])
    return labels, called


def open_vcf(path: Path, request: Request) -> Source:
    cyvcf2, spool = extra("cyvcf2", path), Spool(request.scratch(), (VARIANTS, SAMPLES))
    _check_whole(path)
    try:
        with closing(cyvcf2.VCF(path)) as records:
            samples, (labels, called) = records.samples, _spool_calls(records, spool)
    except (MemoryError, OSError):
        raise
    except Exception as error:  # cyvcf2 raises plain Exception for a record that it cannot parse
        raise InputError(f"Cannot read {path}: {error}. Check it with bcftools view.") from error
    if not labels:
        raise InputError(f"{path} has no variants. Export it again.")
    if not called:
        raise InputError(f"{path} has no genotypes (the field GT). Give a file with calls.")
    columns = zip(LABELS, zip(*labels, strict=True), strict=True)
    variants = {name: np.array(column, np.int64 if name == POSITION else object) for name, column in columns}
    return genotype_source(spool.mosaic(str(path)), variants, samples, NON_REFERENCE, request.options)
