"""A result's findings, in plain sentences."""

from streamcov.results.describe import Summary, chance_text, preparation_text

RULES = {
    "fwer": "That threshold keeps the chance of even one false edge to {value}.",
    "fdr": "That threshold keeps the expected share of false edges to {value}.",
    "density": "That threshold keeps the strongest {value} of all pairs.",
    "cv": "That threshold predicted held-out rows best.",
}
SIZES = {"correlation": "|r|", "covariance": "a covariance whose size is", "adaptive": "an adaptive score of"}


def _read(summary: Summary) -> str:
    kinds = {"empty": "wholly missing", "constant": "constant"}
    skipped = " and ".join(f"{count:,} that are {kinds[kind]}" for kind, count in summary["skipped"].items() if count)
    gaps, steps = summary["gaps"]["values"], summary["preparation"]
    treatment = (
        "they hold the variable's mean" if steps["missing"] == "mean" else "each pair uses the rows that it shares"
    )
    return (
        f"{summary['n']:,} observations of {summary['p']:,} variables were read. "
        + (f"Skipped: {skipped}." if skipped else "None was skipped.")
        + f" {gaps:,} values are missing, so {treatment}." * bool(gaps)
        + f" Prepared: {preparation_text(steps)}." * bool(preparation_text(steps))
    )


def _effective(summary: Summary) -> str:
    value, factors, spent = summary["effective_n"], summary["effective_n_factors"], summary["preparation"]["regressors"]
    if not factors:
        return f"The observations were counted as {value:,.0f} independent ones, as --effective-n asked."
    causes = [f"preparation used up {spent:,}"] * bool(spent)
    if value < summary["n"] - spent:
        names = {"memory": "neighbouring observations are alike", "tails": "the values have heavy tails"}
        causes += [f"{names[name]} (÷ {factors[name]:.1f})" for name in names if factors[name] >= 1.05]
    if not causes:
        return "The observations behave as independent ones, so all of them count."
    return f"The observations are worth {value:,.0f} independent ones, because {' and '.join(causes)}."


def _band(band: Summary) -> str:
    unit = "positions" if band["unit"] == "index" else band["unit"]
    proof = "proven to be the best of all bandwidths" if band["certified"] else "not certified as the best"
    return (
        f"The estimate keeps the covariances of variables less than {band['tau']:,} {unit} apart, with the "
        f"{band['taper']} taper. That bandwidth {'was given, and is' if band['given'] else 'is'} {proof} by SURE with "
        f"c\u00a0=\u00a0{band['c']:.3g}."
    )


def _graph(graph: Summary) -> str:
    rule, _, value = graph["rule"].partition(":")
    square = "" if graph["r2"] is None else f" (r² {graph['r2']:.3g})"
    return " ".join(
        [
            f"{graph['edges']:,} pairs have {SIZES[graph['score']]} at least {graph['threshold']:.4g}{square}.",
            RULES.get(rule, "That threshold was given.").format(value=f"{100 * float(value or 0):.3g}%"),
            f"{chance_text(graph).capitalize()}.",
            f"{graph['not_significant']:,} more were left out as too weak for their variables' shape or overlap."
            * bool(graph["not_significant"]),
            f"{graph['too_near']:,} were left out as too near." * bool(graph["too_near"]),
        ]
    ).strip()


def findings(summary: Summary) -> list[tuple[str, str, str]]:
    """A figure, its name, and the sentences that explain it."""
    found = [
        (f"{summary['n']:,} × {summary['p']:,}", "observations × variables", _read(summary)),
        (f"{summary['effective_n']:,.0f}", "effective n", _effective(summary)),
    ]
    if band := summary.get("band"):
        unit = "" if band["unit"] == "index" else f" {band['unit']}"
        found.append((f"{band['tau']:,}{unit}", "bandwidth τ" + ", certified" * band["certified"], _band(band)))
    if graph := summary.get("graph"):
        found.append((f"{graph['edges']:,}", f"edges at t = {graph['threshold']:.3g}", _graph(graph)))
    if "gained" in (update := summary.get("update", {})):
        text = f"The last update went on from {update['earlier_n']:,} observations. changes.parquet lists the edges."
        found.append((f"+{update['gained']:,} −{update['lost']:,}", "edges gained and lost", text))
    return found
