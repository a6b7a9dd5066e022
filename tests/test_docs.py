"""The manual's examples run, and its references are complete."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import zarr

import streamcov
from streamcov.cli import main
from streamcov.options import declarations, flag_of

from samples import chain

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {page.name: re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S) for page in PAGES}
ENVIRONMENT = os.environ | {
    "MPLBACKEND": "agg",
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
}
ON_REAL_FILES = ("climate.md", "genetics.md", "sensors.md")


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", [name for name, examples in EXAMPLES.items() if examples])
def test_the_examples_of_a_page_run_in_order(tmp_path, request, name):
    for file in request.getfixturevalue("data_folder").glob("*/*") if name in ON_REAL_FILES else ():
        (tmp_path / file.name).symlink_to(file)
    for language, command in (("sh", ("bash", "-euc")), ("python", (sys.executable, "-c"))):
        run(*command, "\n".join(code for kind, code in EXAMPLES[name] if kind == language), folder=tmp_path)


def test_the_references_name_everything():
    options, calls = ((ROOT / "docs" / name).read_text() for name in ("command-line.md", "python.md"))
    words = [*map(flag_of, declarations(("band", "graph"))), *(f"streamcov {name}" for name in main.commands)]
    assert [word for word in words if not re.search(f"`{word}[ `]", options)] == []
    members = [name for kind in (streamcov.Band, streamcov.Graph, streamcov.Result) for name in dir(kind)]
    assert [name for name in streamcov.__all__ + members if name[0] != "_" and name not in calls] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_cron_recipe_speaks_only_of_changes(tmp_path):
    x = chain(130, 60)
    array = zarr.create_array(tmp_path / "x.zarr", data=x[:100])
    streamcov.correlation_graph(tmp_path / "x.zarr", tmp_path / "out", no_report=True)
    array.append(x[100:])
    first, second = (run(ROOT / "workflows/cron/update.sh", "out", "log", folder=tmp_path) for _ in range(2))
    update = json.loads((tmp_path / "out/summary.json").read_text())["update"]
    assert (first.split(":")[0], second) == (f"{update['gained']} edges gained and {update['lost']} lost", "")


def test_the_papers_workflow_runs(tmp_path):
    assert "0 of 11 checks failed" in run(
        sys.executable, ROOT / "workflows/papers", ".", "--only=defaults", "--runs=10", folder=tmp_path
    )
