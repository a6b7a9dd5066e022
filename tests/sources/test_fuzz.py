"""Whatever streamcov parses itself either opens or is refused with a message. FUZZ_EXAMPLES makes the search longer."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bed_reader import to_bed
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcov import InputError
from streamcov.options import check_together, declarations, parse_options
from streamcov.prepared.recipe import make_recipe
from streamcov.sources.locations import locate
from streamcov.sources.opening import open_source
from streamcov.sources.source import Request

from samples import chain

PARTS = ("band", "graph")
fuzzed = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 60)))
WORDS = [
    *",;\t|\n\r\"' #-+.:/=@!&_eETZ019\0\x1e\ufeff²٣é−",
    "",
    "\n\n",
    "NA",
    "nan",
    "inf",
    "1e999",
    "9" * 25,
    "time",
    "id",
]
WORDS += ["2020-13-45", "0000", "25:61", "+01:00", "chr1", "kb", "lat", "index", "fdr:", "month", "d", "GB", "Total"]
words = st.lists(st.sampled_from(WORDS), max_size=3).map("".join)
edits = st.lists(
    st.tuples(
        st.randoms(use_true_random=True).map(lambda rng: rng.random()), st.sampled_from([0, 0, 1, 2, 9, 60, 999]), words
    ),
    min_size=1,
    max_size=4,
)

DAYS = pd.date_range("2020-01-30", periods=8, name="time")
FRAME = pd.DataFrame(chain(8, 3).round(2), DAYS, ["a", "b", "c"])
TABLES = {
    "dates": (FRAME.to_csv(), {"detrend": True}),
    "european": (FRAME.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"), {"resample": "1d"}),
    "spaces": (FRAME.to_csv(sep=" ", header=False, index=False), {}),
    "parts": (FRAME.assign(year=2020, month=DAYS.month, day=DAYS.day).to_csv(index=False), {"last": "6d"}),
    "transposed": (FRAME.T.to_csv(sep="\t"), {"transpose": True}),
    "long": (FRAME.stack().rename_axis(["time", "site"]).to_frame("v").to_csv(), {"long": "time,site,v"}),
}
GRID = xr.DataArray(
    chain(8, 6),
    {"time": DAYS, "cell": list("abcdef"), "lat": ("cell", np.arange(6.0)), "lon": ("cell", np.arange(6.0))},
    ("time", "cell"),
).assign_coords(contig=("cell", list("111222")), position=("cell", [5, 60, 700] * 2))
BESIDE = {
    "covariates": FRAME[["a"]].assign(group=list("xy") * 4).to_csv(),
    "coordinates": "name,lat,lon\n" + "".join(f"{name},{k}.5,-{k}\n" for k, name in enumerate("abcdef")),
}
VALUES = {
    "select": ["1:5-60kb", "lat=-30:3.5", "lon=350:4", "time=2020-02:2020-02-05", "cell!=a,b", "index=0:3"],
    "threshold": ["fdr:0.05", "r2:0.2"],
    "last": ["5d", "6"],
    "resample": ["12h"],
    "memory": ["1.5GB"],
    "na_values": ["-999"],
    "distance": ["bp"],
    "long": ["a,b,c"],
    "c": ["logn"],
    "tau": ["12"],
    "splits": ["5"],
}


def edited(text, changes):
    for place, removed, added in changes:
        at = round(place * len(text))
        text = text[:at] + added + text[at + removed :]
    return text


def opened(data, **options):
    """The values, once everything that is parsed has been."""
    with tempfile.TemporaryDirectory() as scratch:
        request = Request(parse_options(options, PARTS), lambda: Path(tempfile.mkdtemp(dir=scratch)))
        check_together(request.options)
        source = open_source(data, request)
        make_recipe(source, request)
        locate(source, request.options.distance, request.options.coordinates is not None)
        boxes = (
            [slice(0, size) for size in source.shape(dims)] for dims in (source.observation_dims, source.variable_dims)
        )
        values = source.box(*map(tuple, boxes)).read(source.dtype, request.options.na_numbers, source.title)
    assert values.size == source.n * source.p
    return values


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
@fuzzed
@given(changes=edits)
def test_tables(tmp_path, name, changes):
    (text, options), path = TABLES[name], tmp_path / "x.txt"
    path.write_text(edited(text, changes), "utf-8")
    with suppress(InputError):
        opened(path, **options)


@pytest.mark.parametrize("name", TABLES)
def test_the_tables_open_before_they_are_edited(tmp_path, name):
    (tmp_path / "x.txt").write_text(TABLES[name][0])
    assert np.isin(opened(tmp_path / "x.txt", **TABLES[name][1]).round(2), FRAME).all()


@pytest.mark.slow
@pytest.mark.parametrize("option", BESIDE)
@fuzzed
@given(changes=edits)
def test_tables_beside_the_data(tmp_path, option, changes):
    (tmp_path / "x.csv").write_text(edited(BESIDE[option], changes), "utf-8")
    with suppress(InputError):
        opened(GRID, **{option: tmp_path / "x.csv"})


@pytest.mark.parametrize("suffix", [".bim", ".fam"])
@fuzzed
@given(changes=edits)
def test_plink_listings(tmp_path, suffix, changes):
    to_bed(tmp_path / "x.bed", np.arange(40).reshape(8, 5) % 3 * 1.0, {"bp_position": range(5), "chromosome": [1] * 5})
    path = tmp_path / f"x{suffix}"
    path.write_text(edited(path.read_text(), changes), "utf-8")
    with suppress(InputError):
        opened(tmp_path / "x.bed", distance="bp")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "value"), [(name, value) for name in VALUES for value in VALUES[name]])
@fuzzed
@given(changes=edits)
def test_option_values(name, value, changes):
    with suppress(InputError):
        opened(GRID, **{name: edited(value, changes[:2])})


@fuzzed
@given(st.sampled_from(sorted(declarations(PARTS))), words | st.floats() | st.integers() | st.lists(words, max_size=2))
def test_any_value_for_any_option(name, value):
    with suppress(InputError):
        assert parse_options({name: value}, PARTS).recorded().keys() >= {name}


@pytest.mark.parametrize(
    ("text", "message"), [('"', "only empty cells"), ("a,b\n1,2\n3,4\n5,6\n7,8\n9\x1e9,1\n\x1e", "line 6")]
)
def test_what_fuzzing_found(tmp_path, text, message):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        opened(tmp_path / "x.csv")


def test_a_span_longer_than_any_calendar_keeps_all_rows():
    assert opened(GRID, last="9" * 25 + "d").size == GRID.size
