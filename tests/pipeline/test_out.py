"""The OUT folder: its format, and what may replace it."""

import gc
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import streamcov
from streamcov.results import folder

from samples import B, W


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


@pytest.mark.filterwarnings("error")
def test_other_tools_read_the_result(tmp_path):
    result = streamcov.run(W, tmp_path, threshold=0.5, tau=3)
    assert json.loads((tmp_path / "summary.json").read_text()) == result.summary
    assert result.summary["format_version"] == 1
    edges = pd.read_parquet(tmp_path / "edges")
    assert (list(edges), len(edges), edges["r"].dtype) == (["i", "j", "r", "n"], 611, np.float64)
    groups = {name: xr.open_zarr(tmp_path / "results.zarr", group=name) for name in ("variables", "band", "graph")}
    assert set(groups["variables"]) == {"mean", "variance", "count", "status", "degree"}
    assert groups["graph"]["edges"].sel(threshold=0.5) == 611
    np.testing.assert_allclose(groups["band"]["estimate"][:-2, 2], np.cov(W.T, bias=True).diagonal(2))
    assert not (tmp_path / ".work").exists()


def test_a_graph_without_edges_keeps_its_columns(tmp_path):
    graph = streamcov.correlation_graph(B, tmp_path, threshold=1)
    assert list(pd.read_parquet(tmp_path / "edges")) == list(graph.edges) == ["i", "j", "r", "n"]
    assert graph.to_sparse().nnz == 0


@pytest.mark.parametrize(
    "name", ["thesis.txt", "summary.json", "edges/mine.parquet", "results.zarr/zarr.json", ".work/notes.txt"]
)
def test_a_folder_that_holds_anything_else_is_never_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"format_version": 1}')
    before = contents(tmp_path)
    with pytest.raises(streamcov.InputError, match="never overwritten"):
        streamcov.run(B, tmp_path, overwrite=True)
    with pytest.raises(streamcov.InputError, match="is a file"):
        streamcov.run(B, tmp_path / name, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["notes.txt", "edges/notes.txt", "results.zarr/mine/zarr.json"])
def test_a_result_with_added_files_is_not_overwritten(tmp_path, name):
    streamcov.run(B, tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(streamcov.InputError, match="never overwritten"):
        streamcov.run(B, tmp_path, overwrite=True)


def test_an_earlier_result_stays_whole_until_its_replacement_is_complete(tmp_path):
    earlier = streamcov.run(W, tmp_path, threshold=0.5)
    before = contents(tmp_path)
    with pytest.raises(streamcov.InputError, match="overwrite=True"):
        streamcov.run(B, tmp_path)
    with pytest.raises(streamcov.InputError, match="max_output"):
        streamcov.run(W, tmp_path, threshold=0.01, max_output="1kB", overwrite=True)
    assert contents(tmp_path) == before

    assert streamcov.banded_covariance(B, tmp_path, overwrite=True).variables["mean"].size == 4
    assert streamcov.open_result(tmp_path).graph is None
    assert not (tmp_path / "edges").exists()
    with pytest.raises(streamcov.InputError, match="has replaced"):
        earlier.graph.to_sparse()


@pytest.mark.parametrize("moves", [0, 1, 2])
def test_the_next_run_completes_a_publication_that_was_cut_short(tmp_path, monkeypatch, moves):
    streamcov.run(B, tmp_path)
    rename, allowed = Path.rename, iter(range(moves))

    def failing(path, target):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", failing)
        streamcov.run(W, tmp_path, threshold=0.5, overwrite=True)
    with pytest.raises(streamcov.InputError, match="unfinished"):
        streamcov.open_result(tmp_path)
    with pytest.raises(streamcov.InputError, match="already holds a result"):
        streamcov.run(B, tmp_path)
    assert len(streamcov.open_result(tmp_path).graph.edges) == 611


def test_a_second_run_on_the_same_out_is_turned_away(tmp_path):
    with folder.claim(tmp_path) as held:
        building = held.begin("key")
        with pytest.raises(streamcov.InputError, match="Another run"):
            streamcov.run(B, tmp_path, overwrite=True)
        assert building.exists()


def test_lost_parts_are_noticed(tmp_path):
    result = streamcov.run(W, tmp_path, threshold=0.5)
    max((tmp_path / "edges").iterdir(), key=lambda part: part.stat().st_size).unlink()
    (tmp_path / "results.zarr/band/estimate/c/0/0").unlink()
    for part in (result.graph, result.band):
        with pytest.raises(streamcov.InputError, match="again"):
            part.to_sparse()


def test_a_result_without_out_lasts_as_long_as_its_objects(tmp_path):
    graph = streamcov.run(W, threshold=0.5, scratch=tmp_path).graph
    gc.collect()
    assert len(graph.edges) == 611
    del graph
    gc.collect()
    assert not list(tmp_path.iterdir())
