"""VCF and BCF. The dosages or the calls are read once, into scratch."""

from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from streamcov.errors import InputError
from streamcov.kernels.genotypes import dosages, imputed, ploidies
from streamcov.kernels.moments import MISSING_CALL
from streamcov.sources.genotypes import IMPUTED, NON_REFERENCE, SAMPLES, VARIANTS, field_of, genotype_source
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import CONTIG, POSITION, SAMPLE, Ploidy, Request, Source, extra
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


class _Rows:
    """Spools one row for each variant."""

    def __init__(self, request: Request, n: int, dtype: str) -> None:
        self.spool, self.count = Spool(request.scratch(), (VARIANTS, SAMPLES)), 0
        self._block = np.empty((max(1, BLOCK_CALLS // max(1, n)), n), dtype)

    def add(self, values: Any) -> None:
        self._block[self.count % len(self._block)] = values
        self.count += 1
        if self.count % len(self._block) == 0:
            self.spool.add(self.count - len(self._block), 0, self._block)

    def mosaic(self, title: str) -> Mosaic:
        if rest := self.count % len(self._block):
            self.spool.add(self.count - rest, 0, self._block[:rest])
        return self.spool.mosaic(title)


def _fields(path: Path, cyvcf2: Any) -> tuple[str, ...]:
    """A header may declare DS for records that were filtered out since, so the first records must have it."""
    with closing(cyvcf2.VCF(path)) as records:
        has_dosages = any(
            records.samples and "DS" in record.FORMAT for record in islice(records, 1000 if "DS" in records else 0)
        )
    return ("DS", "GT") if has_dosages else ("GT",)


def _read(records: Any, field: str, title: str, request: Request) -> Source:
    n, labels, is_called, irregular = len(records.samples), list[tuple[Any, ...]](), False, list[bool]()
    rows, ploidy = _Rows(request, n, "f4" if field == "DS" else "i1"), request.options.maf and _Rows(request, n, "i1")
    for record in records:
        present = record.FORMAT if n else ()
        calls = record.genotype.array()[:, :-1] if "GT" in present else None  # the last is the phase
        if field == "DS":
            rows.add(imputed(record.format("DS") if "DS" in present else np.full((n, 1), np.nan), calls))
        else:
            rows.add(MISSING_CALL if calls is None else dosages(calls))
        if ploidy:
            ploidy.add(counts := 2 if calls is None else ploidies(calls))
            irregular.append(bool(np.any(counts != 2)))
        labels.append((record.CHROM, record.POS, record.ID or ".", record.REF, ",".join(record.ALT)))
        is_called |= field in present
    if not labels:
        raise InputError(f"{title} has no variants. Export it again.")
    if not is_called:
        raise InputError(f"{title} has no genotypes (the field GT or DS). Give a file with calls or dosages.")
    columns = zip(LABELS, zip(*labels, strict=True), strict=True)
    variants = {name: np.array(column, np.int64 if name == POSITION else object) for name, column in columns}
    dosage = IMPUTED if field == "DS" else NON_REFERENCE
    source = genotype_source(rows.mosaic(title), variants, {SAMPLE: records.samples}, dosage, request.options)
    return replace(source, ploidy=Ploidy(ploidy.mosaic(title), np.array(irregular)) if ploidy else None)


def open_vcf(path: Path, request: Request) -> Source:
    cyvcf2 = extra("cyvcf2", path)
    _check_whole(path)
    try:
        field = field_of(request.options, _fields(path, cyvcf2))
        with closing(cyvcf2.VCF(path)) as records:
            return _read(records, field, str(path), request)
    except (MemoryError, OSError, InputError):
        raise
    except Exception as error:  # cyvcf2 raises plain Exception for a record that it cannot parse
        raise InputError(f"Cannot read {path}: {error}. Check it with bcftools view.") from error
