"""The Python calls explain themselves: to `help`, to type checkers, and through examples that run."""

import doctest
import importlib
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import streamcov
from streamcov.accessor import Accessor
from streamcov.options import UPDATE_KEYWORDS, Options, declarations, keywords, parse_options

import write_keywords
from samples import W

PACKAGE = Path(streamcov.__file__).parent
ESTIMATORS = {"run": ("band", "graph"), "banded_covariance": ("band",), "correlation_graph": ("graph",)}
CALLS = [getattr(streamcov, name) for name in streamcov.__all__ if name.islower()]
CALLS += [getattr(Accessor(None), name) for name in ESTIMATORS]
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def options_of(call):
    return {name: each for name, each in inspect.signature(call).parameters.items() if each.kind is each.KEYWORD_ONLY}


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_in_docstrings_run(tmp_path, monkeypatch, module):
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for docstring in doctest.DocTestFinder().find(importlib.import_module(module)):
        (tmp_path / docstring.name).mkdir()
        monkeypatch.chdir(tmp_path / docstring.name)
        runner.run(docstring)
    assert runner.tries
    assert not runner.failures


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__qualname__)
def test_help_describes_every_parameter(call):
    parameters, returns_and_examples = inspect.getdoc(call).split("\nParameters\n")[1].split("\nReturns\n")
    described = [name for names in re.findall(r"^(\w.*?) : .*\n    \S", parameters, re.M) for name in names.split(", ")]
    assert described == list(inspect.signature(call).parameters)
    assert "\nExamples\n" in returns_and_examples
    assert not re.search(r"--[a-z]|OUT", parameters)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_call_shows_its_own_options_with_their_true_defaults(name):
    shown = options_of(getattr(streamcov, name))
    assert shown == options_of(getattr(Accessor, name))
    assert list(shown) == list(declarations(ESTIMATORS[name]))
    assert ("tau" in shown, "threshold" in shown) == ("band" in ESTIMATORS[name], "graph" in ESTIMATORS[name])
    assert parse_options({name: each.default for name, each in shown.items()}, ESTIMATORS[name]) == Options()


def test_an_update_takes_the_defaults_that_it_shows(tmp_path):
    defaults = {name: each.default for name, each in options_of(streamcov.update).items()}
    assert tuple(defaults) == UPDATE_KEYWORDS
    streamcov.correlation_graph(W[:20], tmp_path, threshold=0.5)
    assert streamcov.update(tmp_path, W, **defaults).summary["n"] == len(W)


def test_an_option_of_the_other_estimator_is_refused():
    with pytest.raises(streamcov.InputError, match="no option 'threshold'"):
        streamcov.banded_covariance(W, threshold=0.5)


def test_the_keywords_for_type_checkers_are_those_declared():
    assert inspect.getsource(keywords) == write_keywords.source(), "Run python tests/write_keywords.py"


SCRIPT = """
from pathlib import Path
from typing import Any, assert_type

import numpy as np
import streamcov

assert_type(streamcov.run("x", "out", tau=3, threshold="cv", var=["a", "b"]), streamcov.Result)
assert_type(streamcov.banded_covariance(data="x", out=Path("out"), c="logn", memory="1GB"), streamcov.Band)
assert_type(streamcov.correlation_graph("x", threshold="cv", splits=[np.arange(3)], ordered=True), streamcov.Graph)
assert_type(streamcov.correlation_graph("x", threshold=0.5, dry_run=True), dict[str, Any])
assert_type(streamcov.update("out", threads=2), streamcov.Result)
assert_type(streamcov.open_result("out"), streamcov.Result)
streamcov.banded_covariance("x", threshold=0.5)  # wrong
streamcov.banded_covariance("x", taper="round")  # wrong
streamcov.correlation_graph("x", threads="two")  # wrong
streamcov.run("x", treshold=0.5)  # wrong
streamcov.run("x", dry_run=True).band  # wrong
streamcov.update("out", tau=3)  # wrong
"""


@pytest.mark.slow
def test_mypy_accepts_right_calls_and_rejects_wrong_ones(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "streamcov").symlink_to(PACKAGE)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--cache-dir", os.devnull, "script.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(SCRIPT.split("\n"), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"script.py:(\d+): error", report))) == wrong, report


@pytest.mark.slow
def test_importing_is_lazy_and_loading_leaves_the_collector_alone():
    script = """if True:
        import gc, sys
        gc.disable = gc.freeze = gc.set_threshold = None  # a call would fail
        import streamcov
        print(*{"numpy", "dask", "xarray", "numba", "sklearn"} & set(sys.modules), end="")
        streamcov.run
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == ""
