"""A summary or a plan in words, with the hints that follow from it."""

from typing import Any

from streamcov.runtime.resources import size_text

Summary = dict[str, Any]


def _lines(title: str, *texts: str) -> list[str]:
    return [f"{title if k == 0 else '':<13}{text}" for k, text in enumerate(filter(None, texts))]


def _input_lines(summary: Summary) -> list[str]:
    source = summary["input"]
    observations, variables = (", ".join(source[side]) for side in ("observation_dims", "variable_dims"))
    return _lines(
        "Input",
        f"{source['path']}, variable {source['var']}" if source["path"] else "",
        f"n = {summary['n']:,} observations ({observations}) of p = {summary['p']:,} variables ({variables})",
    )


def band_lines(band: Summary) -> list[str]:
    how = "given" if band["given"] else "chosen"
    proof = "certified as the best of all" if band["certified"] else "not certified as the best"
    others = [
        f"{band[f'tau_{name}']:,} for c = {c}"
        + ("" if band[f"certified_{name}"] else f" (among tau <= {band['exact_lags']:,})")
        for name, c in (("aic", "2"), ("bic", "log n"))
    ]
    sure = "too large for a float" if band["sure"] is None else f"= {band['sure']:.10g}"
    return _lines(
        "Band",
        f"tau = {band['tau']:,}, {how} and {proof}",
        f"SURE {sure} with c = {band['c']:.4g} and the {band['taper']} taper",
        f"best tau: {', '.join(others)}",
    )


def graph_lines(graph: Summary) -> list[str]:
    rule = "" if graph["rule"] == "number" else f", by the rule {graph['rule']}"
    removed = graph["removed_by_shape"]
    return _lines(
        "Graph",
        f"{graph['edges']:,} edges with |r| >= {graph['threshold']:.4g} (r2 >= {graph['r2']:.4g}){rule}",
        f"{removed:,} more pairs were left out as too weak for such skewed or sparse variables" if removed else "",
    )


def hints(summary: Summary) -> list[str]:
    found, n, band = [], summary["n"], summary.get("band")
    factors = summary["effective_n_factors"]
    if factors and summary["effective_n"] < n / 10:
        remedy = (
            "Neighbouring observations are alike. If a seasonal cycle or a trend is the cause, remove it "
            "(use anomalies, or detrend) and run again."
            if factors["memory"] >= factors["tails"]
            else "A few observations are far larger than the rest. Check for outliers, or transform the data."
        )
        found.append(f"The effective n is far below n. {remedy}")
    if band and not band["given"] and band["span"] > 2 and band["tau"] >= 0.9 * band["span"]:
        found.append(
            "The band takes in nearly every pair, so the order of the variables says little about which are "
            "correlated. Put related variables next to each other, or use the graph, which needs no order."
        )
    return found


def describe_result(summary: Summary, with_notes: bool = True) -> str:
    skipped = ", ".join(f"{count:,} {kind}" for kind, count in summary["skipped"].items() if count)
    effective, factors = f"{summary['effective_n']:,.1f}".removesuffix(".0"), summary["effective_n_factors"]
    if factors and summary["effective_n"] < summary["n"]:
        effective += f" (heavy tails divide n by {factors['tails']:.2f}, serial dependence by {factors['memory']:.2f})"
    lines = _input_lines(summary) + _lines("Skipped", skipped) + _lines("Effective n", effective)
    lines += band_lines(summary["band"]) if "band" in summary else []
    lines += graph_lines(summary["graph"]) if "graph" in summary else []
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
        size = f"{size_text(band['bytes_per_lag'])} for each lag that it keeps"
        if band["entries"] is not None:
            size = f"{band['entries']:,} entries in the upper band, diagonal included: {size_text(band['bytes'])}"
        lines += _lines("Band", f"by the route: {band['route']}", f"the estimate has {size}")
    if graph := plan.get("graph"):
        lines += _lines(
            "Graph", f"{graph['pairs']:,} pairs in {graph['tasks']:,} tasks; {graph['bytes_per_edge']} bytes an edge"
        )
    return "\n".join(lines + _lines("Output", f"at most {size_text(plan['max_output'])}"))
