"""What a result suggests doing next. A hint names no option that the run was already given."""

import math
from collections.abc import Iterator

from streamcov.summary import BandSummary, Summary

NOTABLE_SHARE = 0.15  # of the variance
FEWEST_ROWS, FEWEST_PAIRS = 20, 10  # with fewer, a share says little
UNEVEN_VARIANCES = 1000
FEWEST_FOR_DENSITY = 200  # variables; 1% of their pairs is then an edge each
LONGEST_LOCUS = 20_000_000  # base pairs; within one, the leading components are its haplotypes
PATTERNS = {
    "month": ("The seasonal cycle", "--anomalies month"),
    "hour": ("The daily cycle", "--anomalies hour"),
    "weekday": ("The weekly cycle", "--anomalies weekday"),
    "trend": ("A trend along the observations", "--detrend"),
}


def reaches_the_end(band: BandSummary) -> bool:
    """Whether the chosen τ is about the largest there is, so that it measures the input and not the covariances."""
    if band.given or band.span <= 2 * band.step:
        return False
    if band.taper == "band" or band.unit == "index":
        return band.tau >= 0.9 * band.span
    return band.alpha >= 0.5 or band.tau >= 4 * band.span  # a smooth taper is half gone at τ / 3


def _patterns(summary: Summary) -> Iterator[str]:
    steps = summary.preparation
    removed = {*steps.anomalies, *["month"] * ("dayofyear" in steps.anomalies), *["trend"] * steps.detrend}
    for name, share in summary.left_in.items():
        if share >= NOTABLE_SHARE and summary.n >= FEWEST_ROWS and name not in removed:
            what, remedy = PATTERNS[name]
            yield f"{what} explains {share:.0%} of the variance, and correlates all that share it. {remedy} removes it."


def _effective_n(summary: Summary, explained: bool) -> Iterator[str]:
    factors = summary.effective_n_factors
    if not factors or summary.effective_n >= (summary.n - summary.preparation.regressors) / 10:
        return
    cause = max(factors, key=factors.__getitem__)
    if cause == "memory" and not explained:
        yield (
            "The effective n is far below n, because neighbouring observations are alike. Only strong links can show. "
            "For weaker ones, give a longer record, or the changes from one observation to the next."
        )
    if cause == "tails" and not summary.missing.values and summary.preparation.method != "spearman":
        yield (
            "The effective n is far below n, because a few observations are far larger than the rest. Check for "
            "outliers, or give --method spearman."
        )


def _units(summary: Summary) -> Iterator[str]:
    """Correlations have no units."""
    band, graph = summary.band, summary.graph
    matters = not band.standardized if band else graph and graph.score == "covariance"
    if matters and (ratio := summary.variance_ratio or 1) >= UNEVEN_VARIANCES:
        yield (
            f"The largest variance is {float(f'{ratio:.2g}'):,.10g} times the least, so the largest variables decide "
            "the result. If their units differ, give --standardize."
        )


def _ancestry(summary: Summary) -> Iterator[str]:
    band, graph, genome = summary.band, summary.graph, summary.genome
    real = graph.between_contigs - graph.chance_edges if graph else 0
    if graph and real >= FEWEST_PAIRS and real > (graph.edges + graph.too_near) / 2:
        sign = f"{graph.between_contigs / graph.edges:.0%} of the edges join different chromosomes"
    elif band and reaches_the_end(band) and genome and genome.longest_bp > LONGEST_LOCUS:
        sign = "The band takes in whole chromosomes"
    else:
        if band and reaches_the_end(band) and genome:
            yield "The variants are linked from one end of the region to the other. To find a window, take a wider one."
        return
    if summary.preparation.covariates:
        yield f"{sign}, even after the covariates. Add more of the leading principal components to them."
    else:
        yield f"{sign}, as in a mixed population. Give its principal components as --covariates."


def _wide_band(summary: Summary) -> Iterator[str]:
    if not (band := summary.band) or not reaches_the_end(band):
        return
    if band.unit != "index":
        yield (
            "The band takes in nearly every pair, so the variables are correlated at every distance. --tau gives a "
            "sparser estimate, with a larger error."
        )
        return
    yield (
        "The band takes in nearly every pair, so the order of the variables says little about which are correlated. "
        "Put related variables next to each other, or use the graph, which needs no order."
    )


def _full_graph(summary: Summary) -> Iterator[str]:
    graph, used = summary.graph, summary.p - summary.skipped.empty - summary.skipped.constant
    if not graph or graph.rule.startswith("density") or (pairs := math.comb(used, 2)) < FEWEST_PAIRS:
        return
    if (share := graph.edges / pairs) >= 0.5:
        by_density = used >= FEWEST_FOR_DENSITY and graph.score == "correlation"
        remedy = "The rule density:0.01" if by_density else "A higher threshold"
        yield f"The graph is nearly complete: {share:.0%} of all pairs are edges. {remedy} keeps the strongest."


def hints(summary: Summary) -> list[str]:
    patterns, genotypes = list(_patterns(summary)), bool(summary.input.dosage)
    return [
        *patterns,
        *_effective_n(summary, explained=bool(patterns)),
        *_units(summary),
        *(_ancestry(summary) if genotypes else () if patterns else _wide_band(summary)),
        *_full_graph(summary),
    ]
