"""report.html: one file, with its figures inside it."""

import base64
import glob
import io
import json
import logging
import posixpath
import shlex
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from streamcov.errors import CUT
from streamcov.options import RUNNING, Options, flag_of
from streamcov.results.describe import input_rows
from streamcov.results.hints import hints
from streamcov.results.recorded import estimators_of, files_in, recorded_options
from streamcov.results.report.digest import STRONGEST
from streamcov.results.report.plots import MOST_NAMED, NoSuchFigure, Plots
from streamcov.results.report.sentences import findings
from streamcov.summary import from_json

MARGINS = {"left": 0.13, "right": 0.97, "bottom": 0.14, "top": 0.94}
WITH_BAR = MARGINS | {"left": 0.1, "right": 0.83}
WITH_NAMES = {"left": 0.2, "right": 0.86, "bottom": 0.24, "top": 0.98}
log = logging.getLogger("streamcov")


def command(values: dict[str, Any]) -> str:
    """The one that gave these values of `Result.summary`, with the options that differ from the defaults."""
    summary = from_json(values)
    names, defaults = estimators_of(summary), Options().recorded()
    words = ["streamcov", "run" if len(names) > 1 else names[0], *(summary.input.patterns or ["INPUT"])]
    for name, value in recorded_options(summary).items():
        if value != defaults[name] and name not in RUNNING:
            items = value if isinstance(value, list) else [value]
            for each in [",".join(items)] if name in ("long", "covariates") else items:
                words.append(flag_of(name) if each is True else f"{flag_of(name)}={each}")
    return shlex.join([*words, "-o", "OUT"])


def without_folders(values: dict[str, Any]) -> dict[str, Any]:
    """A report is passed on, and the folders above a file may name a person or a study."""
    summary, folders = from_json(values), set()
    for path in (*(summary.input.patterns or []), *files_in(recorded_options(summary))):
        folder = posixpath.dirname(path.rstrip("/"))
        while glob.has_magic(folder.replace(CUT, "")):  # the pattern's own folders stay
            folder = posixpath.dirname(folder)
        folders.add(folder)
    text = json.dumps(values)
    for folder in sorted(folders - {"", "/"}, key=len, reverse=True):
        text = text.replace(json.dumps(f"{folder}/")[1:-1], "")
    return json.loads(text)


def _picture(plot: Callable[..., Any], margins: dict[str, float]) -> str:
    """The margins are fixed, since a layout engine would draw everything twice."""
    with mpl.rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(6.2, 4.8 if margins is WITH_NAMES else 3.8), dpi=125)
        figure.subplots_adjust(**margins)
        plot(ax=figure.subplots())
        FigureCanvasAgg(figure).print_png(file := io.BytesIO(), pil_kwargs={"compress_level": 2})
    return base64.b64encode(file.getvalue()).decode()


def _wanted(result: Plots) -> Iterator[tuple[str, str, Callable[..., Any], dict[str, float]]]:
    """The title, caption, drawing call and margins of each figure, the most telling first."""
    spatial, few = result._is_spatial, len(result._stored.labels.used) <= MOST_NAMED
    margins, grey = WITH_BAR if spatial else MARGINS, " Grey marks skipped variables." * spatial
    grey += " The first layer is shown." * (
        spatial and sum(size > 1 for size in result._stored.variables.sizes.values()) > 2
    )
    if few:
        yield "Correlations", "The result holds no value for the grey pairs.", result.plot_heat_map, WITH_NAMES
    if spatial or not few:
        yield "Degree", f"How many edges each variable has.{grey}", partial(result.plot_map, "degree"), margins
    if spatial or not (few or result.graph):
        yield "Variance", f"Of the prepared values.{grey}", partial(result.plot_map, "variance"), margins
    yield "LD decay", "How linkage fades along the genome.", result.plot_ld, MARGINS
    yield (
        "Choice of bandwidth",
        "Lower is better. Where the bound stays above 1, no wider band can win.",
        result.plot_sure,
        MARGINS,
    )
    yield (
        "Covariance by distance",
        "Pairs are worth keeping while they stand at twice the floor.",
        result.plot_decay,
        MARGINS,
    )
    yield "Choice of threshold", "The error on held-out rows. Lower is better.", result.plot_cv, MARGINS
    yield "Edges by threshold", "What stands above the grey line is more than chance.", result.plot_edges, MARGINS
    yield "Degree distribution", "A long right tail means hubs.", result.plot_degrees, MARGINS
    if not few:
        yield "The matrix", "Each square stands for many pairs. White has none.", result.plot_matrix, WITH_BAR


def _figures(result: Plots) -> Iterator[dict[str, str]]:
    for title, caption, plot, margins in _wanted(result):
        try:
            yield {"title": title, "caption": caption, "png": _picture(plot, margins)}
        except NoSuchFigure:
            continue
        except Exception as error:  # the other figures are still worth having
            log.warning(f"The figure {title!r} could not be drawn: {error}")
            yield {"title": title, "caption": f"It could not be drawn: {error}"}


def _tables(result: Plots) -> dict[str, list[dict[str, str]]]:
    if not result.graph or not result.graph.n_edges:
        return {}
    labels, edges, degree = result._stored.labels, result._edge_digest[1], result.graph.degree.values.ravel()
    forms = {"r": "{:+.3f}", "s": "{:.4g}", "score": "{:.3g}", "distance": "{:,.0f}"}
    shown = {name: edges[name].map(form.format) for name, form in forms.items() if name in edges}
    shown = {f"{name} ({result.graph._facts.unit})" if name == "distance" else name: shown[name] for name in shown}
    ends = {"variable": labels.names(edges["i"].to_numpy()), "partner": labels.names(edges["j"].to_numpy())}
    hubs = np.argsort(-degree, kind="stable")[: min(STRONGEST, np.count_nonzero(degree))]
    tables = {
        "Strongest edges": ends | shown,
        "Hubs": {"variable": labels.names(hubs), "edges": [f"{count:,}" for count in degree[hubs]]},
    }
    return {
        title: [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
        for title, table in tables.items()
    }


def render(result: Plots) -> str:
    values = without_folders(result._stored.summary)
    summary = from_json(values)
    source = files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    paths = summary.input.patterns or ["data from Python"]
    return (
        jinja2.Environment(autoescape=True)
        .from_string(source)
        .render(
            title=paths[0].rstrip("/").rpartition("/")[2] + f" and {len(paths) - 1:,} more" * (len(paths) > 1),
            findings=findings(summary),
            hints=hints(summary) + summary.notes,
            figures=list(_figures(result)),
            tables=_tables(result),
            details=input_rows(summary),
            command=command(values),
            versions=summary.versions,
            seconds=sum(summary.seconds.values()),
        )
    )
