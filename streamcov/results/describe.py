"""A summary or a plan in words."""

import html
from datetime import timedelta
from typing import Any

from streamcov.results.hints import hints, reaches_the_end
from streamcov.results.recorded import tested_by
from streamcov.runtime.resources import size_text

Summary = dict[str, Any]
TITLE_WIDTH = 13
FEWEST_SAMPLED = 5  # chance edges in the shuffled sample; with fewer, their estimate is not worth printing
FACTORS = {"tails": "heavy tails", "memory": "serial dependence", "likeness": "alike members"}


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
    if ends := summary["input"].get("valid_range"):
        treatment += f"; values outside the file's valid range, {ends[0]} to {ends[1]}, are gaps"
    return _lines(
        "Gaps", gaps["values"] and f"{gaps['values']:,} values in {gaps['variables']:,} variables; {treatment}"
    )


def tau_text(band: Summary, name: str = "tau") -> str:
    unit = band["unit"] if band["unit"] != "index" else "variable" if band[name] == 1 else "variables"
    return f"{band[name]:,} {unit}"


def extent_text(band: Summary) -> str:
    """What τ measures, where that is not how far the covariances reach."""
    if alpha := band.get("alpha"):
        return f"SURE still falls at that widest taper, so every pair keeps at least {alpha:.0%} of its covariance"
    if not reaches_the_end(band) or (band["taper"] != "band" and band["unit"] != "index"):
        return ""
    whole = (
        "the longest contig" if band.get("contigs", 1) > 1 else "the table" if band["unit"] == "index" else "the input"
    )
    return f"that is only {'' if band['tau'] >= band['span'] else 'about '}the length of {whole}, and no window"


def band_lines(band: Summary) -> list[str]:
    how = "given" if band["given"] else "chosen"
    proof = "certified as the best of all" if band["certified"] else "not certified as the best"
    others = [
        f"{tau_text(band, f'tau_{name}')} for c = {c}"
        + ("" if band[f"certified_{name}"] else f" (among tau <= {tau_text(band, 'exact_to')})")
        for name, c in (("aic", "2"), ("bic", "log n"))
    ]
    steps = "" if band["unit"] == "index" else f" (in steps of {band['step']:,})"
    sure = "too large for a float" if band["sure"] is None else f"= {band['sure']:.10g}"
    return _lines(
        "Band",
        f"tau = {tau_text(band)}{steps}, {how} and {proof}",
        extent_text(band),
        f"SURE {sure} with c = {band['c']:.4g} and the {band['taper']} taper",
        f"best tau: {', '.join(others)}",
        band.get("positive_definite"),
    )


def chance_text(graph: Summary) -> str:
    """The one thing that a run says of chance, if it knows any."""
    rule, _, level = (tested_by(graph) or "").partition(":")
    if rule:
        what = "the chance of any false edge" if rule == "fwer" else "the expected share of false edges"
        what += " before the threshold was raised" * (rule == "fdr" and "raised_from" in graph)
        return f"each pair was tested, to keep {what} to {100 * float(level):.3g}%"
    if (found := graph["chance_edges"]) < FEWEST_SAMPLED * graph["chance_resolution"]:
        return ""
    return f"chance alone would give about {float(f'{found:.2g}'):,.10g} such pairs, by a shuffled sample"


def rejected_texts(graph: Summary) -> list[str]:
    weak, near, alone = graph["not_significant"], graph["too_near"], graph.get("all_rejected", {"count": 0})
    at = graph.get("rejected_at", graph.get("raised_from", graph)["threshold"])

    def more(count: int) -> str:
        pairs = "1 more pair reaches" if count == 1 else f"{count:,} more pairs reach"
        return f"{pairs} {'it' if at == graph['threshold'] else f'{at:.4g}'}, but {'is' if count == 1 else 'are'}"

    texts = [f"{more(weak)} not significant"] if weak else []
    texts += [f"{more(near)} nearer than {graph['min_distance']:,} ({graph['unit']})"] if near else []
    if alone["count"]:
        others = alone["count"] - len(alone["names"])
        texts.append(f"all pairs of {', '.join(alone['names'])}{f' and {others:,} more' * (others > 0)} are rejected")
    if graph.get("rejected_kept"):
        texts.append("the command export --what rejected lists the strongest, with the reasons")
    return texts


def graph_lines(graph: Summary) -> list[str]:
    rule = "" if graph["rule"] == "number" else f", by the rule {graph['rule']}"
    if old := graph.get("raised_from"):
        rule += f", among those at {old['threshold']:.4g}" + f" by the rule {old['rule']}" * (old["rule"] != "number")
    size = {"correlation": "|r|", "covariance": "|s|", "adaptive": "an adaptive score"}[graph["score"]]
    square = "" if graph["r2"] is None else f" (r2 >= {graph['r2']:.4g})"
    return _lines(
        "Graph",
        f"{graph['edges']:,} edges with {size} >= {graph['threshold']:.4g}{square}{rule}",
        chance_text(graph),
        *rejected_texts(graph),
    )


def order_text(summary: Summary) -> str:
    if not (rows := summary.get("rows")):
        return ""
    kind = "ordered" if rows["ordered"] else "not ordered"
    return f"{kind}, since {rows['reason']}" + "; sorted by time" * rows["sorted"]


def describe_result(summary: Summary, with_notes: bool = True) -> str:
    skipped = ", ".join(f"{count:,} {kind}" for kind, count in summary["skipped"].items() if count)
    effective, factors = f"{summary['effective_n']:,.1f}".removesuffix(".0"), summary["effective_n_factors"]
    factors = {name: factor for name, factor in (factors or {}).items() if factor >= 1.005}
    if factors and summary["effective_n"] < summary["n"] - summary["preparation"]["regressors"]:
        effective += f" (n is divided by {', '.join(f'{factors[name]:.2f} for {FACTORS[name]}' for name in factors)})"
    lines = _input_lines(summary) + _lines("Skipped", skipped) + _gap_lines(summary)
    lines += _lines("Rows", order_text(summary)) + _lines("Effective n", effective)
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
