"""Tables as people save and type them."""

import re

import numpy as np
import pandas as pd
import pytest
from cases import slow_but

import streamcov

from samples import R_AB, B, assert_pairwise, chain, correlations, with_missing

X = with_missing(np.round(chain(30, 5) * 700, 2), 0.05, seed=3)
NAMES = ["temp", "Wind speed", "rain", "Zürich", "sun"]
WIDE = pd.DataFrame(X, pd.date_range("2020-01-05", periods=30, name="date"), NAMES)
CLEAN = WIDE.to_csv(lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)


def spelled(number, **settings):
    return WIDE.map(lambda value: "" if np.isnan(value) else number(value)).to_csv(**settings)


SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": WIDE.to_csv(sep="\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "semicolons and decimal commas": WIDE.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y"),
    "quoted decimal commas": WIDE.to_csv(decimal=","),
    "bars": WIDE.to_csv(sep="|"),
    "aligned by spaces": WIDE.to_csv(sep=" ", na_rep="NaN").replace(" -", "    -"),
    "all quoted": WIDE.to_csv(quoting=1),
    "spaces after separators": CLEAN.replace(",", ", "),
    "title": "Weather, by day\n\n" + CLEAN,
    "padded title": "Weather 2020,,,,,\nRows,30,,,,\n,,,,,\n" + CLEAN,
    "excel's separator line": "sep=,\n" + CLEAN,
    "comments and a footer": f"# exported 2021\n{HEADER}\n# raw, 5\n{BODY}Source: the roof\n",
    "units": f"{HEADER}\n,°C,m/s,mm,°C,h\n{BODY}",
    "groups above the names": ",air,air,water,air,air\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2020-01-09", "\n\n  \n,,,,,\n2020-01-09") + ",,,,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "totals": CLEAN + "Total," + ",".join(map(str, WIDE.sum())) + "\n",
    "unnamed totals": CLEAN + "," + ",".join(map(str, WIDE.sum())) + "\n",
    "thousands commas": spelled("{:,.2f}".format),
    "thousands points": spelled(lambda value: f"{value:,.2f}".translate({44: ".", 46: ","}), sep=";"),
    "typographic minus": spelled(lambda value: str(value).replace("-", "−")),
    "words for missing": WIDE.to_csv(na_rep=" n/a"),
    "month first": WIDE.to_csv(date_format="%m/%d/%y"),
    "day first": WIDE.to_csv(date_format="%d/%m/%Y %H:%M"),
    "month names": WIDE.to_csv(date_format="%d %b %Y"),
    "compact dates": WIDE.to_csv(date_format="%Y%m%d"),
    "spreadsheet dates": WIDE.set_axis(pd.RangeIndex(43835, 43865, name="Date")).to_csv(),
    "unix times": WIDE.set_axis(pd.Index(1578182400 + 86400 * np.arange(30), name="timestamp")).to_csv(),
    "date in three columns": WIDE.assign(Year=2020, Month=WIDE.index.month, Day=WIDE.index.day).to_csv(index=False),
    "pandas index and text": WIDE.assign(site="north, high").reset_index().to_csv(),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.CSV"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.mark.formats
@pytest.mark.parametrize(
    "name", slow_but(SAVED, "windows", "semicolons and decimal commas", "units", "totals", "day first")
)
def test_every_spelling_gives_the_clean_result(saved, name):
    result = streamcov.run(saved(SAVED[name]), threshold=0.2, select="time=2020-01-07:2020-02")
    assert_pairwise(result, X[2:], 0.2)
    assert result.variables["variable"].values.tolist() == NAMES


def test_the_run_says_which_columns_it_took_as_what(cli, saved, tmp_path):
    text = cli("run", saved(SAVED["pandas index and text"]), "-o", tmp_path / "out").stdout
    assert "5 of values; time: date; labels: column 1, site" in text


Y = chain(20, 12)


@pytest.mark.parametrize(
    ("names", "options", "n"),
    [
        (False, {}, 20),
        (True, {}, 20),
        (list(range(773_869, 773_857, -1)), {}, 20),
        (list(np.arange(12) / 2 - 3), {}, 20),
        (list(Y[0]), {}, 21),
        (list(Y[0]), {"header": "yes"}, 20),
        (True, {"header": "no"}, 21),
    ],
)
def test_a_first_row_of_numbers(saved, names, options, n):
    path = saved(pd.DataFrame(Y).to_csv(index=False, header=names))
    assert streamcov.run(path, dry_run=True, **options)["n"] == n


def test_row_names_as_r_writes_them_and_transposing(saved):
    frame = pd.DataFrame(B.T, list("abcd"), [f"s{k}" for k in range(8)])
    graph = streamcov.correlation_graph(saved(frame.to_csv(index_label=False)), transpose=True, threshold=0.7)
    assert graph.degree["variable"].values.tolist() == list("abcd")
    assert graph.to_sparse()[0, 1] == pytest.approx(R_AB, abs=1e-10)


def test_duplicate_names_are_kept_apart(saved):
    frame = pd.DataFrame(B, columns=["g1", "g2", "g1", "g3"])
    for data in (frame, saved(frame.to_csv(index=False))):
        graph = streamcov.correlation_graph(data, threshold=0.7)
        assert graph.degree["variable"].values.tolist() == list(frame)
        assert graph.to_sparse()[0, 2] == pytest.approx(-R_AB, abs=1e-10)
        for lookup in ({"select": "variable=g1,g2"}, {"var": "g1"}):
            with pytest.raises(streamcov.InputError, match="'g1' is ambiguous"):
                streamcov.run(data, **lookup)


def test_a_text_cell_among_numbers_is_named(saved, tmp_path):
    frame = WIDE.astype(object)
    frame.iloc[20, 2] = "about 3"
    path = saved("Title\n" + frame.to_csv().replace("\n2020-01-09", "\n \n\n2020-01-09"))
    with pytest.raises(streamcov.InputError, match=f"{path}, line 25, column 'rain': 'about 3'.*na_values"):
        streamcov.run(path)
    frame.astype(str).to_parquet(tmp_path / "t.parquet")
    for data in (frame, tmp_path / "t.parquet"):
        with pytest.raises(streamcov.InputError, match="row 21, column 'rain'"):
            streamcov.run(data)
    assert streamcov.run(path, na_values="about 3").summary["gaps"]["values"] == np.isnan(X).sum() + 1


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        (HEADER, {}, "no column of numbers|no rows"),
        (CLEAN.replace("2020-01-09,", "2020-01-09,1,"), {}, "line 6: there are 7 cells, not 6"),
        (CLEAN.replace("2020-02-01", '"2020-02-01'), {}, "line 29: a quote is not closed"),
        (CLEAN + CLEAN, {}, "line 32, column 'temp'"),
        (WIDE[:8].to_csv(date_format="%d/%m/%Y"), {"detrend": True}, "'05/01/2020' could have the day or the month"),
        (CLEAN.replace("2020-01-20", "soon"), {"last": "9d"}, "'soon' cannot be read as a time"),
        (spelled("{:,.0f}".format), {}, "is not a number with '.'"),
        (CLEAN, {"var": "snow"}, "no column 'snow'.*temp, Wind speed"),
    ],
)
def test_what_is_ambiguous_or_broken_gets_a_message(saved, text, options, message):
    with pytest.raises(streamcov.InputError, match=message):
        streamcov.run(saved(text), **options)


def test_many_blocks(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("streamcov.sources.tables.typed.BLOCK_CELLS", 20_000)
    monkeypatch.setattr("streamcov.sources.tables.text.BLOCK_BYTES", 50_000)
    x = with_missing(chain(9000, 30), 0.01)
    frame = pd.DataFrame(x, pd.date_range("2020", periods=len(x), freq="h")).add_prefix("v")
    frame["remark"], frame["v3"] = "one,\ntwo", frame["v3"].astype("Float64")
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=1000)
    for data in (saved(frame.to_csv()), tmp_path / "t.parquet", frame):
        assert_pairwise(streamcov.run(data, threshold=0.3), x, 0.3)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_one_file_for_each_day(tmp_path, suffix):
    x = chain(72, 5)
    frame = pd.DataFrame(x, pd.date_range("2020-01-09", periods=72, freq="h", name="time"), NAMES)
    for day, part in frame.groupby(frame.index.day):
        getattr(part[NAMES[::-1] if day == 10 else NAMES], f"to_{suffix}")(tmp_path / f"day{day}.{suffix}")
    assert_pairwise(streamcov.run(tmp_path / f"day*.{suffix}", threshold=0.2, last="2d"), x[24:], 0.2)
    getattr(frame[NAMES[1:]], f"to_{suffix}")(tmp_path / f"day12.{suffix}")
    with pytest.raises(streamcov.InputError, match=f"day12.{suffix} does not match.*'temp'"):
        streamcov.run(tmp_path / f"day*.{suffix}")


LONG = WIDE.set_axis([f"s{k}" for k in (1, 2, 9, 10, 11)], axis=1).melt(var_name="station", ignore_index=False)
LONG = LONG.dropna().reset_index().sample(frac=1, random_state=0)


def test_long_tables(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("streamcov.sources.tables.long.BLOCK_CELLS", 35)
    LONG.to_parquet(tmp_path / "t.parquet")
    halves = [saved(part.to_csv(index=False), f"{k}.csv") for k, part in enumerate((LONG[:70], LONG[70:]))]
    european = saved(LONG.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y"))
    for data in (LONG, tmp_path / "t.parquet", halves, european):
        result = streamcov.run(data, long="Date,station,value", threshold=0.2)
        assert_pairwise(result, X, 0.2)
        assert result.variables["variable"].values.tolist() == ["s1", "s2", "s9", "s10", "s11"]


def test_duplicate_keys_in_a_long_table(saved):
    path = saved(pd.concat([LONG, LONG[3:4]]).to_csv(index=False))
    places = re.escape(f"{path}, line 5 and {path}, line {len(LONG) + 2}")
    with pytest.raises(streamcov.InputError, match=f"duplicate readings.*{places}.*resample"):
        streamcov.run(path, long="date,station,value")


def test_sensors_that_report_at_their_own_times():
    rng = np.random.default_rng(0)
    seconds = rng.uniform(0, 4e5, 3000)
    readings = pd.DataFrame({"at": pd.to_datetime(seconds + 1.6e9, unit="s"), "sensor": rng.integers(0, 12, 3000)})
    readings["value"] = np.sin(seconds / 2e4 + readings["sensor"]) + rng.normal(0, 0.3, 3000)
    wide = readings.pivot(index="at", columns="sensor", values="value")
    hourly = wide.resample("1h").mean().to_numpy()
    assert_pairwise(streamcov.run(readings, long="at,sensor,value", resample="1h", threshold=0.3), hourly, 0.3)
    assert_pairwise(streamcov.run(wide[::-1], resample="1H", threshold=0.3), hourly, 0.3)


def test_nullable_and_zoned_frames():
    frame = pd.DataFrame(B, pd.date_range("2020-03-06", periods=8, tz="America/New_York")).astype("Int64")
    frame.iloc[3, 0] = pd.NA
    assert correlations(frame, last="30d")[0, 1] == pytest.approx(0.9074852130, abs=1e-10)


def long_rows(stations):
    return [f"2024-01-{day:02},{name},{day * (k + 3) % 7}.5" for k, name in enumerate(stations) for day in range(1, 13)]


@pytest.mark.parametrize("cell", ["#DIV/0!", "about 12"])
def test_text_in_the_first_reading_is_not_taken_for_a_row_of_units(tmp_path, cell):
    rows = [f"2024-01-01,north,{cell}", *long_rows(["north", "south"])[1:]]
    (tmp_path / "t.csv").write_text("\n".join(["time,station,value", *rows]))
    with pytest.raises(streamcov.InputError, match="line 2, column 'value'"):
        streamcov.run(tmp_path / "t.csv", long="time,station,value")
    (tmp_path / "t.csv").write_text("\n".join(["a,b,c", f"{cell},{cell},1", *["1,2,4", "3,1,2"] * 4]))
    with pytest.raises(streamcov.InputError, match="line 2, column 'a'"):
        streamcov.run(tmp_path / "t.csv")


def test_spellings_of_a_series_are_one_unless_they_report_at_once(tmp_path):
    rows = long_rows(["north", "CO", "Co"])
    rows[0], rows[5] = rows[0].replace("north", "NORTH"), rows[5].replace("north", "north.")
    rows[7] = rows[7].replace("north", "\uff4eorth")
    (tmp_path / "t.csv").write_text("\n".join(["time,station,value", *rows]))
    result = streamcov.run(tmp_path / "t.csv", long="time,station,value")
    assert result.variables["count"].to_series().to_dict() == {"CO": 12, "Co": 12, "north": 12}
    assert "'NORTH' is read as 'north'" in repr(result)


@pytest.mark.parametrize("pad", ["", "x"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_may_end_in_any_character(tmp_path, pad, encoding):
    rows = [f"{k},{k * k % 5},{pad * (k == 0)}é{k}站" for k in range(8)]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,site", *rows]) + "\n", encoding)
    assert streamcov.run(tmp_path / "t.csv").summary["n"] == 8


def test_spellings_of_a_covariates_groups():
    x, sites = np.random.default_rng(0).normal(size=(12, 3)), ["é", "b", "c"] * 4
    variances = lambda groups: streamcov.run(x, covariates=pd.DataFrame({"site": groups})).variables["variance"]  # noqa: E731
    np.testing.assert_allclose(variances(["e\u0301", "b.", "\uff43", *sites[3:]]), variances(sites))
    with pytest.raises(streamcov.InputError, match="both 'B' and 'b'"):
        variances(["é", "B", *sites[2:]])


def test_blank_lines_count_once_in_a_cells_line_number(saved):
    frame = pd.DataFrame(chain(30, 20)).add_prefix("v").astype(object)
    frame.iloc[25, 17] = "about 3"
    lines = frame.to_csv(index=False).splitlines()
    with pytest.raises(streamcov.InputError, match="line 29, column 'v17'"):
        streamcov.run(saved("\n".join([*lines[:4], "", "", *lines[4:]])))
