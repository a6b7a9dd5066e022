"""From calls to dosages."""

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.moments import MISSING_CALL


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
