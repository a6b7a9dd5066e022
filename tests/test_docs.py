"""The manual's examples run, and its references are complete."""

import json
import re
import sys

import pytest
import zarr

import streamcov
from streamcov.cli import main
from streamcov.options import declarations, flag_of

from manual import EXAMPLES, ON_REAL_FILES, PAGES, ROOT, run, run_examples
from samples import chain


@pytest.fixture
def reports_only_where_tested():
    """Replaces the fixture of conftest.py, since the examples draw their reports as they do for a reader."""


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) if name in ON_REAL_FILES else name for name in EXAMPLES]
)
def test_the_examples_of_a_page_run_in_order(request, name):
    run_examples(name, EXAMPLES[name], request)


def test_the_references_name_everything():
    options, calls = ((ROOT / "docs" / name).read_text() for name in ("command-line.md", "python.md"))
    words = [*map(flag_of, declarations(("band", "graph"))), *(f"streamcov {name}" for name in main.commands)]
    assert [word for word in words if not re.search(f"`{word}[ `]", options)] == []
    members = [name for kind in (streamcov.Band, streamcov.Graph, streamcov.Result) for name in dir(kind)]
    assert [name for name in streamcov.__all__ + members if name[0] != "_" and name not in calls] == []


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """GitHub makes a heading's anchor by lowering its case, dropping its punctuation and joining its words."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(link, page)] == []


@pytest.mark.slow
def test_the_cron_recipe_speaks_only_of_changes(tmp_path):
    x = chain(130, 60)
    array = zarr.create_array(tmp_path / "x.zarr", data=x[:100])
    streamcov.correlation_graph(tmp_path / "x.zarr", tmp_path / "out", no_report=True)
    array.append(x[100:])
    first, second = (run(ROOT / "workflows/cron/update.sh", "out", "log", folder=tmp_path) for _ in range(2))
    update = json.loads((tmp_path / "out/summary.json").read_text())["update"]
    assert (first.split(":")[0], second) == (f"{update['gained']} edges gained and {update['lost']} lost", "")


@pytest.mark.slow
def test_the_papers_workflow_runs(tmp_path):
    assert "0 of 11 checks failed" in run(
        sys.executable, ROOT / "workflows/papers", ".", "--only=defaults", "--runs=10", folder=tmp_path
    )
