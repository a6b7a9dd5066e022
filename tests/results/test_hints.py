"""A hint must be true, and must lead somewhere."""

import re

import bed_reader
import numpy as np
import pandas as pd
import pytest
import scipy.signal

import streamcov
from streamcov.results.hints import hints
from streamcov.summary import from_json

from samples import chain


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def hints_of(data, **options):
    return " ".join(hints(from_json(streamcov.run(data, **options).summary)))


@pytest.mark.parametrize(
    ("step", "n", "pattern", "hint", "remedy"),
    [
        ("MS", 240, lambda k: 2 * np.sin(k * np.pi / 6), "seasonal cycle", {"anomalies": "month"}),
        slow("MS", 24, lambda k: 4 * np.sin(k * np.pi / 6), "seasonal cycle", {"anomalies": "month"}),
        slow("h", 240, lambda k: 2 * np.sin(k * np.pi / 12), "daily cycle", {"anomalies": "hour"}),
        slow("D", 240, lambda k: k / 40, "trend along", {"detrend": True}),
    ],
)
def test_a_cycle_or_a_trend_that_is_left_in(step, n, pattern, hint, remedy):
    x = np.random.default_rng(0).standard_normal((n, 30))
    frame = pd.DataFrame(x + pattern(np.arange(n))[:, None], pd.date_range("2000", periods=n, freq=step))
    assert re.search(f"Hint .*{hint}", repr(streamcov.run(frame)))
    assert hints_of(frame, **remedy) == hints_of(pd.DataFrame(x, frame.index)) == ""


@pytest.mark.slow
def test_a_low_effective_n():
    x = scipy.signal.lfilter([1], [1, -0.95], np.random.default_rng(0).standard_normal((1000, 50)), axis=0)
    assert "far below n" in hints_of(x)
    assert hints_of(np.diff(x, axis=0)) == ""


@pytest.mark.parametrize(("p", "remedy"), [(13, "A higher threshold"), (300, "density:0.01")])
@pytest.mark.slow
def test_a_full_graph_gets_a_remedy_that_suits_its_size(p, remedy):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, p)) + 2 * rng.standard_normal((200, 1))
    assert re.search(f"nearly complete.*{remedy}", hints_of(x))
    assert "nearly complete" not in hints_of(x, threshold="density:0.9")


@pytest.mark.slow
def test_variances_that_differ_a_thousandfold():
    x = chain(100, 20, 0.3)
    assert hints_of(x) == ""
    x[:, 3] *= 100
    assert "If their units differ, give --standardize" in hints_of(x)
    assert hints_of(x, standardize=True) == ""


def genotypes(path, frequencies, contigs, spacing):
    labels = {"chromosome": contigs.astype(str), "bp_position": spacing * np.arange(1, 1 + len(contigs))}
    bed_reader.to_bed(path, np.random.default_rng(0).binomial(2, frequencies).astype(float), labels)
    return path


@pytest.mark.slow
def test_principal_components_are_for_a_mixed_population_and_not_for_a_locus(tmp_path):
    frequencies = np.random.default_rng(0).uniform(0.05, 0.95, (2, 200)).repeat(150, axis=0)
    genome = genotypes(tmp_path / "genome.bed", frequencies, np.arange(200) // 25 + 1, 1000)
    assert re.search("of the edges join different chromosomes.*principal components", hints_of(genome))
    assert hints_of(genome, covariates=pd.DataFrame({"PC1": np.arange(300) // 150})) == ""
    locus = hints_of(genotypes(tmp_path / "locus.bed", frequencies, np.ones(200, int), 1000))
    assert ("take a wider one" in locus, "principal" in locus) == (True, False)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("climate/sst.mnmean.nc", {"anomalies": "month", "detrend": True, "select": "lat=-10:10"}),
        ("sensors/AirQualityUCI.csv", {"na_values": -200, "anomalies": "hour", "standardize": True}),
        ("sensors/los_speed.csv", {"method": "spearman", "detrend": True}),
    ],
)
@pytest.mark.slow
def test_no_hint_repeats_an_option_that_was_given(data_folder, name, options):
    text = hints_of(data_folder / name, no_estimate=True, **options)
    assert [name for name in options if f"--{name} {options[name]}".removesuffix(" True") in text] == []
