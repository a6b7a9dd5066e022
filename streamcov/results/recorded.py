"""The options and the files that give a stored result again."""

from typing import Any

from streamcov.options import TABLES, Options, declarations
from streamcov.sources.genotypes import NON_REFERENCE
from streamcov.summary import Summary


def estimators_of(summary: Summary) -> tuple[str, ...]:
    return tuple(name for name, found in (("band", summary.band), ("graph", summary.graph)) if found)


def recorded_options(summary: Summary) -> dict[str, Any]:
    """With today's defaults for those that an earlier version did not have."""
    defaults, stored, band, graph = Options().recorded(), summary.options, summary.band, summary.graph
    options = {name: stored.get(name, defaults[name]) for name in declarations(estimators_of(summary))}
    if "ordered" not in stored and band and band.taper == "band" and band.unit != "km":
        options["taper"] = defaults["taper"]  # which was the default then, and is what the default gives now
    if "labels" not in stored and summary.input.dosage == NON_REFERENCE and summary.input.dtype == "int8":
        options["var"] = ["GT"]  # dosages were not read then
    if graph and graph.raised_from and graph.tested_by:
        options |= {"threshold": graph.tested_by, "raise_to": graph.threshold}
    return options


def files_in(options: dict[str, Any]) -> list[str]:
    """Those that recorded options name."""
    tables = [options[name] for name in TABLES if isinstance(options[name], str) and options[name] != "a DataFrame"]
    return tables + [text.partition("=@")[2] for text in options["select"] if "=@" in text]
