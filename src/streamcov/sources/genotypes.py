"""What the genotype formats share."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streamcov.errors import InputError
from streamcov.options import Options
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import CONTIG, POSITION, SAMPLE, Source, frame_of

VARIANTS, SAMPLES = "variants", "samples"
NON_REFERENCE = "the number of non-reference alleles"


def variant_chunks(n_samples: int) -> tuple[int, int]:
    """For files that hold one variant after another."""
    return max(1, 2**18 // max(1, n_samples)), max(1, n_samples)


def companion(path: Path, *suffixes: str) -> Path:
    for suffix in suffixes:
        for candidate in (path.with_suffix(suffix), path.with_suffix(suffix.upper())):
            if candidate.exists():
                return candidate
    raise InputError(f"{path} needs {path.with_suffix(suffixes[0])} beside it. Copy the whole file set.")


def read_listing(path: Path, names: list[str], numbers: dict[str, str], skipped: int = 0) -> pd.DataFrame:
    """A PLINK table of variants or samples. Columns are text, but for `numbers`."""
    try:
        types: Any = dict.fromkeys(names, object) | numbers
        with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):  # of further columns
            table = pd.read_csv(
                path, sep=r"\s+", names=names, dtype=types, skiprows=skipped, na_filter=False, index_col=False
            )
    except ValueError as error:
        raise InputError(f"Cannot read {path} as the columns {' '.join(names)}: {error}. Copy it again.") from error
    if (short := table[names[-1]] == "").any():
        raise InputError(f"Line {short.argmax() + skipped + 1} of {path} has too few columns. Copy it again.")
    return table


def genotype_source(dosages: Mosaic, variants: dict[str, Any], samples: Any, dosage: str, options: Options) -> Source:
    """`variants` has the contig and the position, and whatever else the format knows."""
    if options.transpose or set(options.dim) - {SAMPLES, "sample"}:
        raise InputError("The observations of genotypes are the samples. Leave out --dim and --transpose.")
    if set(options.var) - {"call_genotype"}:
        raise InputError("Genotype files are read as dosages of their calls. Leave out --var.")
    labels = {name: (VARIANTS, _plain(column)) for name, column in variants.items()}
    contigs, positions = labels[CONTIG][1], labels[POSITION][1]
    runs = contigs[np.append(True, contigs[1:] != contigs[:-1])] if len(contigs) else contigs
    unsorted = len(set(runs)) < len(runs) or ((np.diff(positions) < 0) & (contigs[1:] == contigs[:-1])).any()
    return Source(
        values=dosages,
        frame=frame_of(labels | ({} if samples is None else {SAMPLE: (SAMPLES, _plain(samples))})),
        observation_dims=(SAMPLES,),
        ordered=False,
        genotypes=True,
        details={"dosage": dosage},
        notes=("The variants are not sorted by position, and index lags follow the file's order.",) * bool(unsorted),
    )


def _plain(column: Any) -> Any:
    """Numbers as they are, and text of any storage as Python strings."""
    values = np.asarray(column)
    if values.dtype.kind in "iuf":
        return values
    return (values.astype(str) if values.dtype.kind == "S" else values).astype(object)
