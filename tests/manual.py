"""Finds the examples in the manual's pages, and runs them as a reader would."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ON_REAL_FILES = ("climate", "genetics", "sensors")
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
NEEDS_A_SHELL = re.compile(r"[|&;<>$`*?~(){}\[\]]")


def examples_of(pages):
    """The `sh` and `python` blocks as (language, code), by the name of each page that has any."""
    found = {page.stem: re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S) for page in pages}
    return {name: blocks for name, blocks in found.items() if blocks}


EXAMPLES = examples_of(PAGES)


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _run_commands(code, cli, folder):
    """Each line is a command of its own. A plain call of streamcov runs in this process, which saves its imports."""
    for line in code.replace("\\\n", " ").splitlines():
        if line.startswith("streamcov ") and not NEEDS_A_SHELL.search(line):
            cli(*shlex.split(line, comments=True)[1:])
        else:
            run("bash", "-euc", line, folder=folder)


def run_examples(name, blocks, request):
    """Runs a page's blocks in order, in a folder of their own. Its Python blocks share their variables."""
    folder, cli = request.getfixturevalue("tmp_path"), request.getfixturevalue("cli")
    if name in ON_REAL_FILES:
        for file in request.getfixturevalue("data_folder").glob("*/*"):
            (folder / file.name).symlink_to(file)
    plt.switch_backend("agg")
    request.addfinalizer(lambda: plt.close("all"))

    variables = {"__name__": "__main__"}
    with contextlib.chdir(folder):
        for language, code in blocks:
            if language == "sh":
                _run_commands(code, cli, folder)
            else:
                exec(compile(code, f"<an example in {name}>", "exec"), variables)

    for summary in folder.glob("*/summary.json"):
        no_report = json.loads(summary.read_text())["options"]["no_report"]
        assert no_report or summary.with_name("report.html").exists()
