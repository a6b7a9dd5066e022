"""The options and the files that give a stored result again."""

from typing import Any

from streamcov.options import TABLES, Options, declarations
from streamcov.sources.genotypes import NON_REFERENCE


def estimators_of(summary: dict[str, Any]) -> tuple[str, ...]:
    return tuple(part for part in ("band", "graph") if part in summary)


def tested_by(graph: dict[str, Any]) -> str | None:
    """The rule, fwer or fdr with its level, that each edge has passed, even if the threshold was raised since."""
    rule = graph.get("raised_from", graph)["rule"]
    return rule if rule.startswith(("fwer", "fdr")) else None


def recorded_options(summary: dict[str, Any]) -> dict[str, Any]:
    """With today's defaults for those that an earlier version did not have."""
    defaults, stored, graph = Options().recorded(), summary["options"], summary.get("graph", {})
    options = {name: stored.get(name, defaults[name]) for name in declarations(estimators_of(summary))}
    if "ordered" not in stored and stored.get("taper") == "band" and summary["band"]["unit"] != "km":
        options["taper"] = defaults["taper"]  # which was the default then, and is what the default gives now
    if "labels" not in stored and (summary["input"].get("dosage"), summary["input"]["dtype"]) == (
        NON_REFERENCE,
        "int8",
    ):
        options["var"] = ["GT"]  # dosages were not read then
    if "raised_from" in graph and (rule := tested_by(graph)):
        options |= {"threshold": rule, "raise_to": graph["threshold"]}
    return options


def files_in(options: dict[str, Any]) -> list[str]:
    """Those that recorded options name."""
    tables = [options[name] for name in TABLES if isinstance(options[name], str) and options[name] != "a DataFrame"]
    return tables + [text.partition("=@")[2] for text in options["select"] if "=@" in text]


def input_paths(summary: dict[str, Any]) -> list[str]:
    paths = summary["input"]["path"] or []
    return [paths] if isinstance(paths, str) else paths
