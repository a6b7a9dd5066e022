"""A result's findings, in plain sentences."""

from streamcov.results.describe import chance_text, extent_text, order_text, preparation_text, rejected_texts, tau_text
from streamcov.summary import BandSummary, GraphSummary, Summary

RULES = {
    "fwer": "That threshold follows from the effective n and the number of pairs.",
    "fdr": "That threshold is Benjamini and Hochberg's.",
    "density": "That threshold keeps the strongest {value} of all pairs.",
    "cv": "That threshold predicted held-out rows best.",
}
SIZES = {"correlation": "|r|", "covariance": "a covariance whose size is", "adaptive": "an adaptive score of"}


def _read(summary: Summary) -> str:
    counts = {"wholly missing": summary.skipped.empty, "constant": summary.skipped.constant}
    skipped = " and ".join(f"{count:,} that are {kind}" for kind, count in counts.items() if count)
    missing, steps = summary.missing.values, summary.preparation
    treatment = "they hold the variable's mean" if steps.missing == "mean" else "each pair uses the rows that it shares"
    return (
        f"{summary.n:,} observations of {summary.p:,} variables were read. "
        + (f"Skipped: {skipped}." if skipped else "None was skipped.")
        + f" {missing:,} values are missing, so {treatment}." * bool(missing)
        + (f" The rows are {order_text(summary)}." if order_text(summary) else "")
        + f" Prepared: {preparation_text(steps)}." * bool(preparation_text(steps))
    )


def _effective(summary: Summary) -> str:
    value, factors, spent = summary.effective_n, summary.effective_n_factors, summary.preparation.regressors
    if not factors:
        return f"The observations were counted as {value:,.0f} independent ones, as --effective-n asked."
    causes = [f"preparation used up {spent:,}"] * bool(spent)
    if value < summary.n - spent:
        names = {"memory": "neighbouring observations are alike", "tails": "the values have heavy tails"}
        names["likeness"] = "the pooled members are alike"
        causes += [f"{names[name]} (÷ {factors[name]:.1f})" for name in names if factors.get(name, 1) >= 1.05]
    if not causes:
        return "The observations behave as independent ones, so all of them count."
    return f"The observations are worth {value:,.0f} independent ones, because {' and '.join(causes)}."


def _sentences(*texts: str) -> str:
    return "".join(f" {text[0].upper()}{text[1:]}." for text in texts if text)


def _band(band: BandSummary) -> str:
    proof = "proven to be the best of all bandwidths" if band.certified else "not certified as the best"
    kept = "of all pairs" if band.alpha else f"of the pairs less than {tau_text(band.tau, band.unit)} apart"
    return (
        f"The estimate keeps the covariances {kept}, with the {band.taper} taper. That bandwidth "
        f"{'was given, and is' if band.given else 'is'} {proof} by SURE with c\u00a0=\u00a0{band.c:.3g}."
    ) + _sentences(extent_text(band))


def _graph(graph: GraphSummary) -> str:
    rule, _, value = graph.rule.partition(":")
    square = "" if graph.r2 is None else f" (r² {graph.r2:.3g})"
    return (
        f"{graph.edges:,} edges have {SIZES[graph.score]} at least {graph.threshold:.4g}{square}. "
        + RULES.get(rule, "That threshold was given.").format(value=f"{100 * float(value or 0):.3g}%")
        + _sentences(chance_text(graph), *rejected_texts(graph))
    )


def findings(summary: Summary) -> list[tuple[str, str, str]]:
    """A figure, its name, and the sentences that explain it."""
    found = [
        (f"{summary.n:,} × {summary.p:,}", "observations × variables", _read(summary)),
        (f"{summary.effective_n:,.0f}", "effective n", _effective(summary)),
    ]
    if band := summary.band:
        found.append((tau_text(band.tau, band.unit), "bandwidth τ" + ", certified" * band.certified, _band(band)))
    if graph := summary.graph:
        found.append((f"{graph.edges:,}", f"edges at t = {graph.threshold:.3g}", _graph(graph)))
    if (update := summary.update) and update.gained is not None:
        text = f"The last update went on from {update.earlier_n:,} observations. changes.parquet lists the edges."
        found.append((f"+{update.gained:,} −{update.lost:,}", "edges gained and lost", text))
    return found
