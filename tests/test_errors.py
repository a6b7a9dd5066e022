"""An error names Python's parameters in Python, and flags on the command line."""

import logging
import pickle
import subprocess
import sys

import pytest

from streamcov.errors import InputError


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Raise --threshold or --max-output.", "Raise `threshold` or `max_output`."),
        ("Give --overwrite to replace it.", "Give overwrite=True to replace it."),
        ("--threshold cv needs it. Give --missing mean.", 'threshold="cv" needs it. Give missing="mean".'),
        ("The pairs that --threshold fdr:0.05 must rank", 'The pairs that threshold="fdr:0.05" must rank'),
        ("Give --memory 500MB or more.", 'Give memory="500MB" or more.'),
        ("Give --na-values -200, or --not-missing -1e+30.", "Give na_values=-200, or not_missing=-1e+30."),
        ("Give --labels 'a b' if so, or --labels none.", "Give labels='a b' if so, or labels=\"none\"."),
        ("Give --var one of: INPUT, x.", "Give `var` one of: INPUT, x."),
        ("The result's rows. Leave out --parameter --what.", "The result's rows. Leave out `parameter` `what`."),
        ("Give it as INPUT (streamcov update adds rows).", "Give it as `data` (streamcov.update() adds rows)."),
    ],
)
def test_python_gets_its_own_spelling(written, expected):
    error = InputError(written)
    assert (str(error), error.command_line) == (expected, written)


@pytest.mark.parametrize(
    "message",
    [
        "Write it with plink --make-bed.",
        "Cannot open /data/--maf, a--maf.csv, --maf.csv, --maf/x or --mafia.",
        "There is no column '--dim', 'a --dim b' or \"it's --dim\".",
        "Cannot read INPUT as INPUT.csv.",
    ],
)
def test_names_and_other_tools_flags_stay(message):
    assert str(InputError(message)) == message


def test_both_spellings_reach_a_fresh_process():
    script = "import pickle, sys; error = pickle.load(sys.stdin.buffer); print(error, error.command_line)"
    shown = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(InputError("Lower --maf.")))
    assert shown.decode().strip() == "Lower `maf`. Lower --maf."


def test_an_error_quoted_in_another_or_in_the_log_keeps_its_flags(caplog):
    try:
        raise InputError("Give --overwrite")
    except InputError as error:
        outer = InputError(f"Cannot read --select: {error}.")
        logging.getLogger("streamcov").warning(f"No report: {error}.")
    assert outer.command_line == "Cannot read --select: Give --overwrite."
    assert str(outer) == "Cannot read `select`: Give overwrite=True."
    assert caplog.messages == ["No report: Give --overwrite."]
