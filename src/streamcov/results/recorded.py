"""The options that give a stored result again."""

from typing import Any

from streamcov.options import Options, declarations


def parts_of(summary: dict[str, Any]) -> tuple[str, ...]:
    return tuple(part for part in ("band", "graph") if part in summary)


def tested_by(graph: dict[str, Any]) -> str | None:
    """The rule, fwer or fdr with its level, that each edge has passed, even if the threshold was raised since."""
    rule = graph.get("raised_from", graph)["rule"]
    return rule if rule.startswith(("fwer", "fdr")) else None


def recorded_options(summary: dict[str, Any]) -> dict[str, Any]:
    """With today's defaults for those that an earlier version did not have."""
    defaults, stored, graph = Options().recorded(), summary["options"], summary.get("graph", {})
    options = {name: stored.get(name, defaults[name]) for name in declarations(parts_of(summary))}
    if "ordered" not in stored and stored.get("taper") == "band" and summary["band"]["unit"] != "km":
        options["taper"] = defaults["taper"]  # which was the default then, and is what the default gives now
    if "raised_from" in graph and (rule := tested_by(graph)):
        options |= {"threshold": rule, "raise_to": graph["threshold"]}
    return options
