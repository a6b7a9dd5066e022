"""A summary or a plan in words, with the hints that follow from it."""

import html
import math
from datetime import timedelta
from typing import Any

from streamcov.runtime.resources import size_text

Summary = dict[str, Any]
TITLE_WIDTH = 13
NOTABLE_SHARE = 0.15  # of the variance
PATTERNS = {
    "month": ("The seasonal cycle", "--anomalies month"),
    "hour": ("The daily cycle", "--anomalies hour"),
    "weekday": ("The weekly cycle", "--anomalies weekday"),
    "trend": ("A trend along the observations", "--detrend"),
}


def _lines(title: str, *texts: Any) -> list[str]:
    return [f"{title if k == 0 else '':<{TITLE_WIDTH}}{text}" for k, text in enumerate(filter(None, texts))]


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")


def _column_lines(columns: Summary) -> list[str]:
    if "series" in columns:
        roles = [f"time: {columns['time'][0]}", f"series: {_some(columns['series'])}", f"value: {columns['value']}"]
    else:
        roles = [f"{columns['values']:,} of values"]
        roles += [f"{role}: {_some(columns[role])}" for role in ("time", "labels") if columns[role]]
    layout = ""
    if "header" in columns:
        layout = f"{'a' if columns['header'] else 'no'} header; data from line {columns['first_line']:,}"
        layout += f", with {columns['separator']!r} between cells and {columns['decimal']!r} as the decimal mark"
    return _lines("Columns", "; ".join(roles), layout)


def preparation_text(steps: Summary) -> str:
    removed = (
        [f"{cycle} means" for cycle in steps["anomalies"]] + ["the trend"] * steps["detrend"] + steps["covariates"]
    )
    done = [
        steps["resample"] and f"means over {steps['resample']}",
        removed and f"less {_some(removed)} ({steps['regressors']:,} degrees of freedom)",
        steps["method"] == "spearman" and "ranked",
        steps["standardize"] and "standardised",
    ]
    return "; ".join(filter(None, done))


def _input_lines(summary: Summary) -> list[str]:
    source = summary["input"]
    observations, variables = (", ".join(source[side]) for side in ("observation_dims", "variable_dims"))
    path = source["path"] and ([source["path"]] if isinstance(source["path"], str) else source["path"])
    files = path and path[0] + (f" and {len(path) - 1:,} more files" if path[1:] else "")
    lines = _lines(
        "Input",
        files and files + (f" ({_some(source['var'])})" if source["var"] else ""),
        f"n = {summary['n']:,} observations ({observations}) of p = {summary['p']:,} variables ({variables})",
        f"the dosage is {source['dosage']}" if "dosage" in source else "",
    )
    lines += _column_lines(source["columns"]) if "columns" in source else []
    return lines + _lines("Prepared", preparation_text(summary["preparation"]))


def input_rows(summary: Summary) -> list[tuple[str, str]]:
    """What was read, as titles and texts."""
    return [(line[:TITLE_WIDTH].strip(), line[TITLE_WIDTH:]) for line in _input_lines(summary)]


def as_html(text: str) -> str:
    """For a notebook."""
    return f"<pre>{html.escape(text)}</pre>"


def _gap_lines(summary: Summary) -> list[str]:
    gaps, steps = summary["gaps"], summary["preparation"]
    treatment = f"each pair uses its shared rows, if it has {steps['min_overlap']}"
    treatment = "filled with the variable's mean" if steps["missing"] == "mean" else treatment
    return _lines(
        "Gaps", gaps["values"] and f"{gaps['values']:,} values in {gaps['variables']:,} variables; {treatment}"
    )


def band_lines(band: Summary) -> list[str]:
    how = "given" if band["given"] else "chosen"
    proof = "certified as the best of all" if band["certified"] else "not certified as the best"
    others = [
        f"{band[f'tau_{name}']:,} for c = {c}"
        + ("" if band[f"certified_{name}"] else f" (among tau <= {band['exact_to']:,})")
        for name, c in (("aic", "2"), ("bic", "log n"))
    ]
    unit = "" if band["unit"] == "index" else f" {band['unit']} (in steps of {band['step']:,})"
    sure = "too large for a float" if band["sure"] is None else f"= {band['sure']:.10g}"
    return _lines(
        "Band",
        f"tau = {band['tau']:,}{unit}, {how} and {proof}",
        f"SURE {sure} with c = {band['c']:.4g} and the {band['taper']} taper",
        f"best tau: {', '.join(others)}",
        band.get("positive_definite"),
    )


def chance_text(graph: Summary) -> str:
    found, resolution = graph["chance_edges"], graph["chance_resolution"]
    if found:
        return f"chance alone would give about {float(f'{found:.2g}'):,.10g} of them, by a shuffled sample"
    return (
        f"chance alone would give fewer than {math.ceil(float(f'{3 * resolution:.2g}')):,}: a shuffled sample had none"
    )


def graph_lines(graph: Summary) -> list[str]:
    rule = "" if graph["rule"] == "number" else f", by the rule {graph['rule']}"
    if old := graph.get("raised_from"):
        rule += f", among those at {old['threshold']:.4g}" + f" by the rule {old['rule']}" * (old["rule"] != "number")
    size = {"correlation": "|r|", "covariance": "|s|", "adaptive": "an adaptive score"}[graph["score"]]
    square = "" if graph["r2"] is None else f" (r2 >= {graph['r2']:.4g})"
    weak, near = graph["not_significant"], graph["too_near"]
    more = f"more pairs reach {old['threshold']:.4g}" if old else "more pairs reach it"
    return _lines(
        "Graph",
        f"{graph['edges']:,} edges with {size} >= {graph['threshold']:.4g}{square}{rule}",
        chance_text(graph),
        weak and f"{weak:,} {more}, but are too weak for their skewed or sparse variables or their overlap",
        near and f"{near:,} {more}, but are nearer than {graph['min_distance']:,} ({graph['unit']})",
    )


def hints(summary: Summary) -> list[str]:
    found, n, band = [], summary["n"], summary.get("band")
    for name, share in summary["left_in"].items():
        if share >= NOTABLE_SHARE and n >= 20:
            what, remedy = PATTERNS[name]
            found.append(
                f"{what} explains {share:.0%} of the variance, and links all that share it. {remedy} removes it."
            )
    factors = summary["effective_n_factors"]
    if factors and summary["effective_n"] < n / 10:
        remedy = (
            "Neighbouring observations are alike. If a cycle or a trend is the cause, give --anomalies or --detrend."
            if factors["memory"] >= factors["tails"]
            else "A few observations are far larger than the rest. Check for outliers, or give --method spearman."
        )
        found.append(f"The effective n is far below n. {remedy}")
    if band and not band["given"] and band["span"] > 2 * band["step"] and band["tau"] >= 0.9 * band["span"]:
        cause = (
            "the order of the variables says little about which are correlated. Put related variables next to each "
            "other, or use the graph, which needs no order."
            if band["unit"] == "index"
            else "the variables are correlated at every distance. If they share a cycle or a trend, give --anomalies "
            "or --detrend."
        )
        if "dosage" in summary["input"]:
            cause = (
                "distant variants are linked, as in a mixed population. Give its principal components as --covariates."
            )
        found.append(f"The band takes in nearly every pair, so {cause}")
    pairs = math.comb(summary["p"] - sum(summary["skipped"].values()), 2)
    if pairs >= 10 and (share := summary.get("graph", {}).get("edges", 0) / pairs) >= 0.5:
        found.append(
            f"The graph is nearly complete: {share:.0%} of all pairs are edges. Remove what the variables share, or "
            "keep the strongest with --threshold density:0.01."
        )
    return found


def describe_result(summary: Summary, with_notes: bool = True) -> str:
    skipped = ", ".join(f"{count:,} {kind}" for kind, count in summary["skipped"].items() if count)
    effective, factors = f"{summary['effective_n']:,.1f}".removesuffix(".0"), summary["effective_n_factors"]
    if factors and summary["effective_n"] < summary["n"]:
        effective += f" (heavy tails divide n by {factors['tails']:.2f}, serial dependence by {factors['memory']:.2f})"
    lines = _input_lines(summary) + _lines("Skipped", skipped) + _gap_lines(summary) + _lines("Effective n", effective)
    lines += band_lines(summary["band"]) if "band" in summary else []
    lines += graph_lines(summary["graph"]) if "graph" in summary else []
    if update := summary.get("update"):
        changes = f"; {update['gained']:,} edges gained and {update['lost']:,} lost" if "gained" in update else ""
        lines += _lines("Update", f"from n = {update['earlier_n']:,}{changes}")
    lines += _lines("Resumed", summary["reused_tasks"] and f"with {summary['reused_tasks']:,} finished tasks")
    lines += [line for note in summary["notes"] if with_notes for line in _lines("Note", note)]
    return "\n".join(lines + [line for hint in hints(summary) for line in _lines("Hint", hint)])


def describe_plan(plan: Summary) -> str:
    staged = "in memory" if plan["in_memory"] else "in scratch"
    lines = _input_lines(plan)
    lines += _lines("Reading", f"{plan['chunks']:,} chunks, each once, in {plan['read_tasks']:,} tasks")
    lines += _lines("Staging", f"{size_text(plan['staged_bytes'])} {staged}")
    lines += _lines(
        "Memory", f"at most {size_text(plan['peak_bytes'])} in a process; {plan['threads']:,} threads in all"
    )
    if band := plan.get("band"):
        per_lag = band["bytes_per_lag"]
        size = f"{size_text(per_lag)} for each lag that it keeps" if per_lag else "8 bytes for each pair within tau"
        if band["entries"] is not None:
            size = f"{band['entries']:,} entries in the upper band, diagonal included: {size_text(band['bytes'])}"
        lines += _lines("Band", f"by {band['unit']}, on the route: {band['route']}", f"the estimate has {size}")
    if graph := plan.get("graph"):
        lines += _lines(
            "Graph", f"{graph['pairs']:,} pairs in {graph['tasks']:,} tasks; {graph['bytes_per_edge']} bytes an edge"
        )
    lines += _lines("Output", f"at most {size_text(plan['max_output'])}")
    time = timedelta(seconds=round(plan["expected_seconds"]))
    return "\n".join(lines + _lines("Time", f"about {time}, if the graph is sparse and the band is short"))
