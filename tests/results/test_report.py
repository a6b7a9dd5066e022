"""The report and its figures."""

import shlex
import shutil

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from playwright.sync_api import sync_playwright

import streamcov
from streamcov.results.report import digest, drawing, page

import oracle
from samples import B, chain, field, stations

HOSTILE = ["<script>document.title='run'</script>", "$\\frac$", '"><img src=x onerror="document.title=1">', "站"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
@pytest.mark.slow
def test_in_a_browser_the_page_is_whole_and_names_stay_text(tmp_path):
    result = streamcov.run(pd.DataFrame(B, columns=HOSTILE), tmp_path, threshold=0.01)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        tab, asked = browser.new_page(viewport={"width": 400, "height": 800}), []
        tab.on("request", lambda request: asked.append(request.url))
        tab.goto((tmp_path / "report.html").as_uri())
        assert [url[:5] for url in asked if not url.startswith("data:")] == ["file:"]
        assert tab.title() == "streamcov: data from Python"
        assert set(HOSTILE) <= set(tab.locator("td").all_inner_texts())
        assert f"{result.graph.n_edges} edges have |r| at least 0.01" in tab.inner_text("body")
        assert tab.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") == 5
        assert tab.evaluate("document.documentElement.scrollWidth") <= 400
        browser.close()


def genome():
    labels = {"contig": ("v", np.repeat(["chr1", "chr2"], 300)), "position": ("v", np.tile(np.arange(300) * 900, 2))}
    return xr.DataArray(chain(60, 600), labels, ("sample", "v"))


GRID = field(40, np.arange(-30.0, 31, 6), np.r_[0:30:3, 330:360:3], 700)[0]
KINDS = {
    "grid": (GRID, {"threshold": "cv"}, {"Degree", "Variance", "Choice of threshold", "The matrix"}),
    "two fields": (xr.Dataset({"a": GRID, "b": -GRID}), {"var": ["a", "b"]}, {"Degree", "Variance"}),
    "bare grid": (GRID.values, {}, {"Degree", "Variance"}),
    "stations": (stations(40, 100, 2000)[0], {"threshold": 2, "score": "adaptive"}, {"Degree", "Variance"}),
    "genome": (genome(), {"threshold": 1}, {"Degree", "Choice of bandwidth", "Covariance by distance"}),
    "one variable": (B[:, :1], {}, {"Correlations"}),
    "huge values": (chain(30, 80) * 1e100, {"no_estimate": True}, {"Degree"}),
}


@pytest.mark.parametrize("kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind != "grid")) for kind in KINDS])
def test_each_kind_of_data_gets_its_pictures(tmp_path, caplog, kind):
    data, options, titles = KINDS[kind]
    streamcov.run(data, tmp_path, **options)
    text = (tmp_path / "report.html").read_text()
    assert all(f'<img alt="{title}"' in text for title in titles)
    assert "drawn" not in caplog.text
    assert len(text) < 5e6


@pytest.mark.parametrize("name", ["band", "graph"])
@pytest.mark.slow
def test_one_estimator_has_a_report_that_its_command_reproduces(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    np.save(path := tmp_path / "a b.npy", chain(50, 90))
    cli(name, path, "-o", tmp_path / "out", "--detrend", "--na-values", -9, "--select", "index=3:80", "--no-report")
    assert not (tmp_path / "out/report.html").exists()
    cli("report", tmp_path / "out")
    assert 'alt="The matrix"' in (tmp_path / "out/report.html").read_text()
    first = streamcov.open_result(tmp_path / "out").summary
    cli(*shlex.split(page.command(page.without_folders(first)))[1:-1], tmp_path / "again", "--no-report")
    assert streamcov.open_result(tmp_path / "again").summary["identity"] == first["identity"]


def test_the_figures_show_the_results_values():
    x = chain(80, 450)
    result = streamcov.run(x, threshold=0.5)
    axes = lambda: matplotlib.figure.Figure().subplots()  # noqa: E731
    taus, relative = result.plot_sure(axes()).lines[0].get_data()
    assert taus[relative.argmin()] == result.band.tau
    assert np.nanmax(result.plot_edges(axes()).lines[0].get_ydata()) == result.graph.n_edges
    linked = (abs(oracle.correlation(x)) >= 0.5) & ~np.eye(450, dtype=bool)
    shares = linked.reshape(150, 3, 150, 3).sum(axis=(1, 3)) / (9 - 3 * np.eye(150))
    np.testing.assert_allclose(result.plot_matrix(axes()).images[0].get_array().filled(0), shares)
    strongest = result.graph.edges["r"].abs().nlargest(digest.STRONGEST)
    np.testing.assert_array_equal(result._edge_digest[1]["r"].abs(), strongest)
    with pytest.raises(streamcov.InputError, match="needs the rule cv"):
        result.plot_cv()
    assert "&gt;= 0.5" in result._repr_html_()


@pytest.mark.slow
def test_a_failure_to_draw_never_costs_the_result(tmp_path, monkeypatch, caplog):
    monkeypatch.delattr(drawing, "sure")
    streamcov.run(B, tmp_path / "some")
    assert "could not be drawn" in (tmp_path / "some/report.html").read_text()
    monkeypatch.delattr(page, "render")
    assert streamcov.run(B, tmp_path / "none", threshold=0.7).graph.n_edges == len(oracle.edges(B, 0.7)[0])
    assert "The report was not written" in caplog.text
