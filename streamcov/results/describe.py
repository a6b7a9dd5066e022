"""A summary or a plan in words."""

from datetime import timedelta
from typing import Any

from streamcov.results.hints import hints, reaches_the_end
from streamcov.runtime.resources import size_text
from streamcov.summary import BandSummary, GraphSummary, Input, Preparation, Summary, from_json

TITLE_WIDTH = 13
FEWEST_SAMPLED = 5  # chance edges in the shuffled sample; with fewer, their estimate is not worth printing
FACTORS = {"tails": "heavy tails", "memory": "serial dependence", "likeness": "alike members"}


def _lines(title: str, *texts: Any) -> list[str]:
    return [f"{title if k == 0 else '':<{TITLE_WIDTH}}{text}" for k, text in enumerate(filter(None, texts))]


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")


def _column_lines(columns: dict[str, Any]) -> list[str]:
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


def preparation_text(steps: Preparation) -> str:
    removed = [f"{cycle} means" for cycle in steps.anomalies] + ["the trend"] * steps.detrend + steps.covariates
    done = [
        steps.resample and f"means over {steps.resample}",
        f"less {_some(removed)} ({steps.regressors:,} degrees of freedom)" if removed else "",
        "ranked" if steps.method == "spearman" else "",
        "standardised" if steps.standardize else "",
    ]
    return "; ".join(filter(None, done))


def _input_lines(n: int, p: int, source: Input, steps: Preparation) -> list[str]:
    observations, variables, paths = ", ".join(source.observation_dims), ", ".join(source.variable_dims), source.paths
    files = paths[0] + (f" and {len(paths) - 1:,} more files" if paths[1:] else "") if paths else ""
    lines = _lines(
        "Input",
        files and files + (f" ({_some(source.var)})" if source.var else ""),
        f"n = {n:,} observations ({observations}) of p = {p:,} variables ({variables})",
        source.dosage and f"the dosage is {source.dosage}",
    )
    lines += _column_lines(source.columns) if source.columns else []
    return lines + _lines("Prepared", preparation_text(steps))


def input_rows(summary: Summary) -> list[tuple[str, str]]:
    """What was read, as titles and texts."""
    lines = _input_lines(summary.n, summary.p, summary.input, summary.preparation)
    return [(line[:TITLE_WIDTH].strip(), line[TITLE_WIDTH:]) for line in lines]


def _missing_lines(summary: Summary) -> list[str]:
    missing, steps = summary.missing, summary.preparation
    treatment = f"each pair uses its shared rows, if it has {steps.min_overlap}"
    treatment = "filled with the variable's mean" if steps.missing == "mean" else treatment
    if ends := summary.input.valid_range:
        treatment += f"; values outside the file's valid range, {ends[0]} to {ends[1]}, count as missing"
    text = f"{missing.values:,} values in {missing.variables:,} variables; {treatment}"
    return _lines("Missing", missing.values and text)


def tau_text(tau: float, unit: str) -> str:
    return f"{tau:,} {unit if unit != 'index' else 'variable' if tau == 1 else 'variables'}"


def extent_text(band: BandSummary) -> str:
    """What τ measures, where that is not how far the covariances reach."""
    if band.alpha:
        return f"SURE still falls at that widest taper, so every pair keeps at least {band.alpha:.0%} of its covariance"
    if not reaches_the_end(band) or (band.taper != "band" and band.unit != "index"):
        return ""
    whole = "the longest contig" if band.contigs > 1 else "the table" if band.unit == "index" else "the input"
    return f"that is only {'' if band.tau >= band.span else 'about '}the length of {whole}, and no window"


def band_lines(band: BandSummary, remark: str | None = None) -> list[str]:
    how = "given" if band.given else "chosen"
    proof = "certified as the best of all" if band.certified else "not certified as the best"
    among = f" (among tau <= {tau_text(band.exact_to, band.unit)})"
    aic = f"{tau_text(band.tau_aic, band.unit)} for c = 2{'' if band.certified_aic else among}"
    bic = f"{tau_text(band.tau_bic, band.unit)} for c = log n{'' if band.certified_bic else among}"
    steps = "" if band.unit == "index" else f" (in steps of {band.step:,})"
    sure = "too large for a float" if band.sure is None else f"= {band.sure:.10g}"
    return _lines(
        "Band",
        f"tau = {tau_text(band.tau, band.unit)}{steps}, {how} and {proof}",
        extent_text(band),
        f"SURE {sure} with c = {band.c:.4g} and the {band.taper} taper",
        f"best tau: {aic}, {bic}",
        remark,
    )


def chance_text(graph: GraphSummary) -> str:
    """The one thing that a run says of chance, if it knows any."""
    rule, _, level = (graph.tested_by or "").partition(":")
    if rule:
        what = "the chance of any false edge" if rule == "fwer" else "the expected share of false edges"
        what += " before the threshold was raised" if rule == "fdr" and graph.raised_from else ""
        return f"each pair was tested, to keep {what} to {100 * float(level):.3g}%"
    if graph.chance_edges < FEWEST_SAMPLED * graph.chance_resolution:
        return ""
    return f"chance alone would give about {float(f'{graph.chance_edges:.2g}'):,.10g} such pairs, by a shuffled sample"


def rejected_texts(graph: GraphSummary) -> list[str]:
    weak, near, alone = graph.not_significant, graph.too_near, graph.all_rejected
    at = graph.rejected_at or graph.first.threshold

    def more(count: int) -> str:
        pairs = "1 more pair reaches" if count == 1 else f"{count:,} more pairs reach"
        return f"{pairs} {'it' if at == graph.threshold else f'{at:.4g}'}, but {'is' if count == 1 else 'are'}"

    texts = [f"{more(weak)} not significant"] if weak else []
    texts += [f"{more(near)} nearer than {graph.min_distance:,} ({graph.unit})"] if near else []
    if alone.count:
        others = alone.count - len(alone.names)
        texts.append(f"all pairs of {', '.join(alone.names)}{f' and {others:,} more' * (others > 0)} are rejected")
    if graph.rejected_kept:
        texts.append("the command export --what rejected lists the strongest, with the reasons")
    return texts


def graph_lines(graph: GraphSummary) -> list[str]:
    rule = "" if graph.rule == "number" else f", by the rule {graph.rule}"
    if old := graph.raised_from:
        rule += f", among those at {old.threshold:.4g}" + f" by the rule {old.rule}" * (old.rule != "number")
    size = {"correlation": "|r|", "covariance": "|s|", "adaptive": "an adaptive score"}[graph.score]
    square = "" if graph.r2 is None else f" (r2 >= {graph.r2:.4g})"
    found = f"{graph.edges:,} edges with {size} >= {graph.threshold:.4g}{square}{rule}"
    return _lines("Graph", found, chance_text(graph), *rejected_texts(graph))


def order_text(summary: Summary) -> str:
    if not (rows := summary.rows):
        return ""
    return f"{'ordered' if rows.ordered else 'not ordered'}, since {rows.reason}" + "; sorted by time" * rows.sorted


def describe_result(values: dict[str, Any], with_notes: bool = True) -> str:
    """`values` are those of `Result.summary`."""
    summary = from_json(values)
    counts = {"empty": summary.skipped.empty, "constant": summary.skipped.constant}
    skipped = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    effective = f"{summary.effective_n:,.1f}".removesuffix(".0")
    factors = {name: factor for name, factor in (summary.effective_n_factors or {}).items() if factor >= 1.005}
    if factors and summary.effective_n < summary.n - summary.preparation.regressors:
        effective += f" (n is divided by {', '.join(f'{factors[name]:.2f} for {FACTORS[name]}' for name in factors)})"
    lines = _input_lines(summary.n, summary.p, summary.input, summary.preparation)
    lines += _lines("Skipped", skipped) + _missing_lines(summary)
    lines += _lines("Rows", order_text(summary)) + _lines("Effective n", effective)
    lines += band_lines(summary.band) if summary.band else []
    lines += graph_lines(summary.graph) if summary.graph else []
    if update := summary.update:
        changes = "" if update.gained is None else f"; {update.gained:,} edges gained and {update.lost:,} lost"
        lines += _lines("Update", f"from n = {update.earlier_n:,}{changes}")
    lines += _lines("Resumed", summary.reused_tasks and f"with {summary.reused_tasks:,} finished tasks")
    lines += [line for note in summary.notes if with_notes for line in _lines("Note", note)]
    return "\n".join(lines + [line for hint in hints(summary) for line in _lines("Hint", hint)])


def describe_plan(plan: dict[str, Any]) -> str:
    staged = "in memory" if plan["in_memory"] else "in scratch"
    lines = _input_lines(plan["n"], plan["p"], Input(**plan["input"]), Preparation(**plan["preparation"]))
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
