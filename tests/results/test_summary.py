"""The typed summary holds what the file holds."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import streamcov
from streamcov.summary import OLDER_BAND, OLDER_GRAPH, from_json, to_json

from samples import chain


def as_text(values):
    """So that 2 differs from 2.0."""
    return json.dumps(values, sort_keys=True)


@pytest.mark.parametrize("version", ["0.1.0", "0.2.2"])
def test_a_released_summary_gains_only_what_it_lacks(version):
    with zipfile.ZipFile(Path(__file__).parents[1] / f"released/{version}.zip") as archive:
        summaries = [json.loads(archive.read(name)) for name in archive.namelist() if name.endswith("summary.json")]
    assert len(summaries) >= 2
    for stored in summaries:
        expected = stored | {"graph": stored["graph"] | OLDER_GRAPH}
        if "band" in stored:
            expected["band"] = stored["band"] | OLDER_BAND
        assert as_text(to_json(from_json(stored))) == as_text(expected)


def test_a_run_and_a_raised_graph_read_back_as_they_were_written(tmp_path):
    streamcov.run(chain(40, 12), tmp_path / "run", min_distance=2, no_report=True).graph.above(
        0.9, tmp_path / "raised", no_report=True
    )
    for name in ("run", "raised"):
        stored = json.loads((tmp_path / name / "summary.json").read_text())
        assert as_text(to_json(from_json(stored))) == as_text(stored)
        assert ("raised_from" in stored["graph"], "files" in stored["identity"]) == (name == "raised", name == "run")
        assert "update" not in stored
        assert stored["input"]["path"] is None


def test_users_get_keys_that_this_version_does_not_know_and_a_message_for_damage(tmp_path):
    summary = streamcov.run(np.eye(5), tmp_path, no_report=True).summary
    summary["later"] = summary["band"]["later"] = 1
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    result = streamcov.open_result(tmp_path)
    assert (result.summary, result.band.summary) == (summary, summary["band"])
    (tmp_path / "summary.json").write_text(json.dumps(summary | {"n": "five"}))
    with pytest.raises(streamcov.InputError, match="damaged"):
        streamcov.open_result(tmp_path)
