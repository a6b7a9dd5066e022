"""From calls to dosages."""

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.moments import MISSING_CALL


def ploidies(calls: NDArray[np.integer]) -> NDArray[np.int8]:
    return np.sum(calls != -2, axis=-1, dtype=np.int8)


def imputed(expected: NDArray[np.floating], calls: NDArray[np.integer] | None) -> NDArray[np.float32]:
    """The field DS (…, alternative alleles) on the scale of `dosages`. A call stands in where it is missing."""
    present = expected >= 0
    total = np.where(
        present.any(axis=-1), np.sum(expected, axis=-1, where=present, dtype=np.float32), np.float32("nan")
    )
    if calls is None:
        return total
    called = dosages(calls)
    total[(ploidies(calls) == 1) & (total <= 1)] *= 2
    return np.where(np.isnan(total) & (called != MISSING_CALL), called, total)


def dosages(calls: NDArray[np.integer]) -> NDArray[np.int8]:
    """The number of non-reference alleles in VCF Zarr calls (…, ploidy), where −1 is missing and −2 pads.

    A haploid call counts as homozygous, as PLINK's files store it.
    """
    if calls.shape[-1] == 2 and calls.dtype == np.int8 and calls.flags.c_contiguous:
        both = calls.view("<i2")[..., 0]  # contiguous halves are several times faster than strided ones
        alleles = [both.astype(np.int8), (both >> 8).astype(np.int8)]
    else:
        alleles = list(np.moveaxis(calls, -1, 0))
    counts, missing = (alleles[0] > 0).astype(np.int8), alleles[0] < 0
    counts += counts & (alleles[1] == -2) if alleles[1:] else counts
    for allele in alleles[1:]:
        counts += allele > 0
        missing |= allele == -1
    counts[missing] = MISSING_CALL
    return counts
