"""PLINK 1 file sets: .bed, .bim and .fam."""

from functools import partial
from pathlib import Path
from typing import Any

from streamcov.errors import InputError
from streamcov.sources.files import companion
from streamcov.sources.genotypes import BIM, FAM, field_of, plink_source, read_listing
from streamcov.sources.lazy import Box
from streamcov.sources.source import Request, Source, extra

MAGIC = b"\x6c\x1b\x01"


def _read(path: Path, n: int, p: int, box: Box) -> Any:
    # bed-reader's code for a missing call is ours, and it counts allele 1.
    with extra("bed_reader", path).open_bed(path, iid_count=n, sid_count=p, skip_format_check=True) as bed:
        return bed.read(box[::-1], dtype="int8", order="F", num_threads=1).T


def open_bed(path: Path, request: Request) -> Source:
    extra("bed_reader", path)
    field_of(request.options, ("GT",))
    bim, fam = companion(path, ".bim"), companion(path, ".fam")
    variants, samples = read_listing(bim, BIM), read_listing(fam, FAM)
    n, p, size = len(samples), len(variants), path.stat().st_size
    with path.open("rb") as file:
        if file.read(3) != MAGIC:
            raise InputError(f"{path} is not a variant-major PLINK file. Write it with plink --make-bed.")
    if size != (expected := len(MAGIC) + -(-n // 4) * p):
        raise InputError(
            f"{path} has {size:,} bytes, but the {n:,} samples in {fam.name} and {p:,} variants in {bim.name} need "
            f"{expected:,}. It is truncated, or the files are not of one set: copy them again."
        )
    dosage = "the number of copies of allele 1 (the label alt)"
    return plink_source(partial(_read, path, n, p), "i1", variants, samples, dosage, request.options)
