"""The typed summary holds what the file holds."""

import json
import zipfile
from pathlib import Path

import pytest

from streamcov.summary import OLDER_BAND, OLDER_GRAPH, from_json, to_json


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
