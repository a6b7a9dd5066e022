"""What the genotype formats share."""

import csv
import io
import itertools
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.options import Options
from streamcov.sources.lazy import Box, Reader, contiguous_chunks, lazy_variable
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.source import CONTIG, FAMILY, POSITION, SAMPLE, Ploidy, Source, frame_of, plain_contig

VARIANTS, SAMPLES = "variants", "samples"
NON_REFERENCE = "the number of non-reference alleles"
IMPUTED = "the expected number of non-reference alleles (the field DS)"
FIELDS = {"gt": "GT", "call_genotype": "GT", "ds": "DS", "call_ds": "DS", "call_dosage": "DS"}
BIM = [[CONTIG, "id", "cM", POSITION, "alt", "ref"], [CONTIG, "id", POSITION, "alt", "ref"]]
FAM = [[FAMILY, SAMPLE, "father", "mother", "sex", "phenotype"], [FAMILY, SAMPLE, "father", "mother", "sex"]]


def _by_variant(read: Reader, p: int, n: int, dtype: str) -> Mosaic:
    """Of a file that holds one variant after another."""
    chunks = contiguous_chunks((p, n))[0], max(1, n)
    return Mosaic.of(lazy_variable(read, [(VARIANTS, p), (SAMPLES, n)], dtype, chunks))


def read_listing(path: Path, layouts: list[list[str]], renamed: dict[str, str] | None = None) -> pd.DataFrame:
    """A PLINK table of variants or samples, perhaps compressed.

    Lines with ## may come first, and then a header with #. Without one, it has the first of the `layouts` that fits.
    """
    with io.TextIOWrapper(pa.input_stream(path), "utf-8", "replace") as lines:
        heading = list(itertools.takewhile(lambda line: line.startswith("#"), lines))
    with io.TextIOWrapper(pa.input_stream(path), "utf-8", "replace") as lines:
        width = len(next(filter(str.strip, itertools.islice(lines, len(heading), None)), "").split())
    names = next((names for names in layouts if len(names) <= width), layouts[0])
    if heading and not heading[-1].startswith("##"):
        names = [(renamed or {}).get(name, name) for name in heading[-1].lstrip("#").split()]
    types: Any = {name: "f8" if name in (POSITION, "cM") else object for name in names}
    settings: Any = {"skiprows": len(heading), "na_filter": False, "index_col": False, "quoting": csv.QUOTE_NONE}
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):  # of further columns
            table = pd.read_csv(
                pa.input_stream(path), sep=r"\s+", names=names, usecols=range(len(names)), dtype=types, **settings
            )
    except ValueError as error:
        raise InputError(f"Cannot read {path} as the columns {' '.join(names)}: {error}. Copy it again.") from error
    if (short := table[names[-1]] == "").any():
        raise InputError(f"Line {short.argmax() + len(heading) + 1} of {path} has too few columns. Copy it again.")
    return table.astype({POSITION: "i8"}) if POSITION in table else table


def field_of(options: Options, fields: tuple[str, ...]) -> str:
    """Of those that a file has, the one that --var names, or else the first."""
    asked = [FIELDS.get(name.lower(), name) for name in options.var]
    if asked[1:] or not set(asked) <= set(fields):
        raise InputError(
            f"These genotypes have no field {options.var[-1]!r}. Give --var {' or '.join(fields)}, or leave it out."
        )
    return (asked or fields)[0]


def _outer(haploid: NDArray[np.bool_], males: NDArray[np.bool_], box: Box) -> Any:
    return 2 - (haploid[box[0], None] & males[box[1]]).astype(np.int8)


def plink_ploidy(contigs: Any, samples: pd.DataFrame) -> Ploidy:
    """PLINK's files store a male's one X or Y as two."""
    codes, names = pd.factorize(contigs)
    haploid = np.isin([plain_contig(name) for name in names], ("x", "y"))[codes]
    sexes = samples.get("sex", pd.Series("", samples.index))
    males = np.asarray(sexes.str.upper().isin(["1", "M"]))
    return Ploidy(_by_variant(partial(_outer, haploid, males), len(haploid), len(males), "i1"), haploid & males.any())


def genotype_source(
    dosages: Mosaic, variants: dict[str, Any], samples: dict[str, Any], dosage: str, options: Options
) -> Source:
    """`variants` has the contig and the position, and both have whatever labels the format knows."""
    if options.transpose or set(options.dim) - {SAMPLES, "sample"}:
        raise InputError("The observations of genotypes are the samples. Leave out --dim and --transpose.")
    labels = {name: (VARIANTS, _plain(column)) for name, column in variants.items()}
    labels |= {name: (SAMPLES, _plain(column)) for name, column in samples.items()}
    return Source(
        values=dosages,
        frame=frame_of(labels),
        observation_dims=(SAMPLES,),
        ordered=False,
        genotypes=True,
        details={"dosage": dosage},
    )


def plink_source(read: Reader, dtype: str, variants: Any, samples: Any, dosage: str, options: Options) -> Source:
    """`variants` and `samples` are the set's listings."""
    dosages = _by_variant(read, len(variants), len(samples), dtype)
    ids = {name: samples[name] for name in (SAMPLE, FAMILY) if name in samples}
    labels = {name: variants[name] for name in BIM[0] if name in variants}
    ploidy = plink_ploidy(variants[CONTIG], samples) if options.maf else None
    return replace(genotype_source(dosages, labels, ids, dosage, options), unplaced="0", ploidy=ploidy)


def without_excluded(source: Source) -> Source:
    """PLINK leaves out a variant whose position is negative. This also notes if the others are not sorted."""
    if not source.genotypes:
        return source
    kept = source.labels()[POSITION].values >= 0
    notes = [f"{np.sum(~kept):,} variants with negative positions are left out, as by PLINK."] * (not kept.all())
    source = source.take(VARIANTS, kept)
    contigs, positions = source.contig_numbers, source.labels()[POSITION].values
    runs = contigs[np.diff(contigs, prepend=-1) != 0]
    if len(set(runs)) < len(runs) or ((np.diff(positions) < 0) & (np.diff(contigs) == 0)).any():
        notes.append("The variants are not sorted by position, and index lags follow the file's order.")
    return replace(source, notes=(*source.notes, *notes))


def _plain(column: Any) -> Any:
    """Numbers as they are, and text of any storage as Python strings."""
    values = np.asarray(column)
    if values.dtype.kind in "iuf":
        return values
    return (values.astype(str) if values.dtype.kind == "S" else values).astype(object)
