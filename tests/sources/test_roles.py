"""Numbers that are no data: ids, counters, positions, dates and codes for a missing value."""

import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from cases import slow_but
from hypothesis import given, settings
from hypothesis import strategies as st

import streamcov
from streamcov import InputError

import oracle
from samples import R_AB, R_HOURLY, B, assert_pairwise, chain, cyclic, r_01

GENES = pd.DataFrame(B.T.astype(int), pd.Index([7157, 672, 1956, 4609], name="GeneID")).add_prefix("s")
PLACES = {"Chr": "chr1", "Start": [10, 900, 5000, 7000], "End": [800, 2000, 6000, 9000], "Strand": "+", "Length": 790}
COUNTS = pd.concat([pd.DataFrame(PLACES, GENES.index), GENES], axis=1).rename_axis("Geneid")
NUMBERED = GENES.set_axis(range(1, 9), axis=1)
GEO = '!Series_title\t"A, b"\n\n' + ("!Sample_title" + '\t"liver 1"' * 8 + "\n") * 30 + "!series_matrix_table_begin\n"
GEO += GENES.rename_axis("ID_REF").to_csv(sep="\t", quoting=2) + "!series_matrix_table_end\n"
BY_GENE = {
    "ids": GENES.to_csv(),
    "ids by suffix": GENES.rename_axis("entrez_gene_id").to_csv(),
    "featureCounts": '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a"\n' + COUNTS.to_csv(sep="\t"),
    "samples by number": NUMBERED.to_csv(),
    "an unknown word before them": NUMBERED.set_axis(list("abcd")).rename_axis("Protein").to_csv(),
    "two words before them": NUMBERED.set_index(pd.Index(list("abcd"), name="Locus"), append=True).to_csv(),
    "GEO": GEO,
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "t.txt").write_text(text, "utf-8")
        return tmp_path / "t.txt"

    return save


@pytest.mark.parametrize("name", slow_but(BY_GENE, "featureCounts", "GEO"))
def test_genes_in_rows(saved, name):
    result = streamcov.run(saved(BY_GENE[name]), transpose=True, threshold=0.7)
    assert (result.summary["n"], result.summary["p"]) == (8, 4)
    assert result.graph.to_sparse()[0, 2] == pytest.approx(-R_AB, abs=1e-10)
    assert result.variables["variable"].values[0] in ("7157", "a")


def test_geo_says_that_its_columns_are_samples(saved):
    assert r_01(saved(GEO)) == R_AB


X = chain(30, 4).round(3)
FRAME = pd.DataFrame(X, columns=list("wxyz"))
LOGGED = pd.DataFrame({"TIMESTAMP": pd.date_range("2020", periods=30, freq="h"), "RECORD": np.r_[50:60, 70:90]}).join(
    FRAME
)
TOA5 = LOGGED.to_csv(index=False).replace("\n", '\n"TS","RN","C","C","C","%"\n"","","Avg","Avg","Avg","Smp"\n', 1)
BY_ROW = {
    "a header behind #": "# " + FRAME.to_csv(index=False),
    "numpy's header": "# made by the lab\n# w x y z\n" + FRAME.to_csv(sep=" ", header=False, index=False),
    "a comment above a header": "# made by the lab\n" + FRAME.to_csv(sep=" ", index=False),
    "a logger's counter": LOGGED.to_csv(index=False),
    "a counter at the end": LOGGED.iloc[:, [0, 2, 3, 4, 5, 1]].to_csv(index=False),
    "TOA5": '"TOA5","roof","CR1000","12","Std.32","CPU:a.CR1"\n' + TOA5,
    "a station's number and compact dates": FRAME.set_index(
        [pd.Index([433] * 30, name="STATIONS_ID"), pd.Index(20200101 + np.arange(30), name="MESS_DATUM")]
    ).to_csv(sep=";"),
    "participants": FRAME.set_axis(pd.Index(np.arange(30) * 37 % 101, name="eid")).to_csv(),
}


@pytest.mark.parametrize("name", slow_but(BY_ROW, "a header behind #", "TOA5"))
def test_observations_in_rows(saved, name):
    result = streamcov.run(saved(BY_ROW[name]), threshold=0.3)
    assert_pairwise(result, X, 0.3)
    assert result.variables["variable"].values.tolist() == list("wxyz")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (FRAME.rename_axis("Lfd").to_csv(), {}),
        (FRAME.set_axis(pd.Index(np.arange(30) / 8, name="Lfd")).to_csv(), {}),
        (GENES.rename_axis("Lfd").to_csv(), {"transpose": True}),
    ],
)
def test_a_column_in_doubt_stops_the_run_until_an_option_settles_it(saved, text, options):
    with pytest.raises(InputError, match=r"column 'Lfd'.*labels='Lfd'.*labels=.none"):
        streamcov.run(saved(text), **options)
    sizes = [
        streamcov.run(saved(text), labels=word, **options).summary["n" if options else "p"] for word in ("lfd", "none")
    ]
    assert sizes == ([8, 9] if options else [4, 5])


@pytest.mark.slow
@settings(max_examples=25)
@given(st.integers(0, 9999), st.integers(4, 60), st.integers(2, 9), st.integers(0, 6), st.booleans())
def test_clean_tables_are_not_stopped(tmp_path_factory, seed, n, p, kind, transposed):
    rng = np.random.default_rng(seed)
    x = [
        rng.poisson(0.3, (n, p)),
        rng.binomial(2, 0.3, (n, p)),
        rng.negative_binomial(0.2, 0.002, (n, p)),
        rng.normal(0, 30, (n, p)).round(),
        rng.gamma(0.4, 20, (n, p)).round(1) * (rng.random((n, p)) < 0.3),
        rng.normal(1000, 5, (n, p)).round() * (rng.random((n, p)) < 0.9),
        np.column_stack([rng.integers(0, 90, n), rng.normal(0, 1, (n, p - 1))]),
    ][kind] + np.eye(n, p)
    names = ["NO", "Length", "T", "ID1", "start", "lipid", "cm", "n", "BID"][:p]
    frame, path = pd.DataFrame(x, columns=names), tmp_path_factory.mktemp("clean") / "t.csv"
    (frame.add_prefix("s", axis=0).T if transposed else frame).to_csv(path, index=transposed)
    np.testing.assert_allclose(streamcov.run(path, transpose=transposed).variables["mean"], x.mean(axis=0), atol=1e-9)


@pytest.mark.parametrize("name", [None, "person"])
@pytest.mark.parametrize("writer", ["pandas", "dask", "partitioned"])
def test_parquet_reads_as_its_dataframe(tmp_path, name, writer):
    frame, path = FRAME.set_axis(pd.Index(np.arange(30) ** 2, name=name)), tmp_path / "t.parquet"
    if writer == "dask":
        dask.dataframe.from_pandas(frame, npartitions=12).to_parquet(path)
    elif writer == "partitioned":
        frame.assign(run=np.arange(30) // 10, site="a b").to_parquet(path, partition_cols=["run", "site"])
        assert streamcov.run(path, select=["run=1", "site=a b"]).variables["mean"][0] == pytest.approx(
            X[10:20, 0].mean()
        )
    else:
        frame.to_parquet(path)
    assert_pairwise(streamcov.run(path, threshold=0.3), X, 0.3)


HOURS = pd.date_range("2020-01-01 01:00", periods=48, freq="h")
DAYS, COUNTED = (HOURS - pd.Timedelta("1h")).strftime("%Y-%m-%d"), np.arange(48) % 24 + 1
CLOCKS = {
    "compact": {"date": HOURS.strftime("%Y%m%d%H")},
    "compact with minutes": {"TIMESTAMP_START": HOURS.strftime("%Y%m%d%H%M")},
    "compact with seconds": {"when": HOURS.strftime("%Y%m%d%H%M%S")},
    "compact to 24": {"date": DAYS.str.replace("-", "") + [f"{hour:02}" for hour in COUNTED]},
    "to 24:00": {"time": DAYS + [f" {hour:02}:00" for hour in COUNTED]},
    "to 24:00 apart": {
        "Date": pd.to_datetime(DAYS).strftime("%d-%b-%Y"),
        "Time": [f"{hour:02}:00:00" for hour in COUNTED],
    },
    "hours apart": {"date": DAYS.str.replace("-", ""), "hour": COUNTED},
    "hours and minutes apart": {"date": DAYS, "time": 100 * COUNTED},
    "unix": {"timestamp": HOURS.as_unit("s").asi8 + 432_172_800},
}


@pytest.mark.parametrize("name", slow_but(CLOCKS, "compact to 24", "hours apart"))
def test_hours_however_they_are_written(saved, name):
    path = saved(pd.DataFrame(CLOCKS[name] | dict(zip("xy", cyclic(24).T, strict=True))).to_csv(index=False))
    assert r_01(path, anomalies="hour") == R_HOURLY
    assert r_01(path, last="10h") == oracle.correlation(cyclic(24)[-10:])[0, 1]


@pytest.mark.parametrize(
    ("form", "code"),
    [
        ("table", -200),
        ("long", 999.9),
        *(pytest.param("table", code, marks=pytest.mark.slow) for code in (9999, -9)),
        *(pytest.param("float32", code, marks=pytest.mark.slow) for code in (-99.9, 1e20)),
    ],
)
def test_a_code_that_repeats_far_outside_the_rest(form, code):
    x = abs(X)
    x[[3, 9], 1] = code
    frame = pd.DataFrame(x, pd.date_range("2020", periods=30, name="time"), list("wxyz"))
    data = {"table": frame, "float32": x.astype("f4"), "long": frame.melt(ignore_index=False)}[form]
    options = {"long": "time,variable,value", "resample": "3d"} if form == "long" else {}
    with pytest.raises(InputError, match=r"na_values=(\S+) if.*not_missing=\1 if") as stop:
        streamcov.run(data, **options)
    text = str(stop.value).split("na_values=")[1].split()[0]
    assert streamcov.run(data, na_values=text, **options).variables["mean"][1] == pytest.approx(
        abs(X[:, 1]).mean(), 0.1
    )
    kept = streamcov.run(data, not_missing=text, no_estimate=True, **options).band
    assert kept.variables["mean"][1] == pytest.approx(x[:, 1].mean(), 1e-6)
    assert kept.to_sparse()[1, 1] > 1


def test_a_single_outlier_is_no_code_but_one_among_covariates_is():
    x = X.copy()
    x[3, 1] = -9999
    assert streamcov.run(x).variables["count"][1] == 30
    with pytest.raises(InputError, match=r"-9 repeats.*'age'"):
        streamcov.run(X, covariates=pd.DataFrame({"age": np.r_[-9, -9, np.arange(28) * 7 % 40 + 20]}))


def test_an_update_that_meets_a_code_can_be_told(cli, tmp_path):
    np.save(tmp_path / "x.npy", X)
    cli("graph", tmp_path / "x.npy", "-o", tmp_path / "out")
    np.save(tmp_path / "x.npy", np.vstack([X, np.full((2, 4), -200)]))
    assert "--not-missing -200" in cli("update", tmp_path / "out", code=2).output
    assert "n = 32" in cli("update", tmp_path / "out", "--not-missing", -200).output


def test_a_long_table_is_not_taken_for_a_wide_one(saved):
    frame = FRAME.set_axis(pd.date_range("2020", periods=30, name="date")).melt(var_name="site", ignore_index=False)
    for table in (frame, frame.assign(site=np.repeat([4, 5, 6, 9], 30))):
        with pytest.raises(InputError, match=r"times in 'date' are repeated.*long.*date,site,value"):
            streamcov.run(saved(table.to_csv()))
    assert streamcov.run(saved(frame.to_csv()), labels="none").summary["n"] == 120
    samples = FRAME.assign(date=["2020-01-01", "2020-01-02"] * 15, sex=list("fmm") * 10)
    assert streamcov.run(saved(samples.to_csv(index=False))).summary["p"] == 4


def test_public_files_that_need_an_option_name_it(data_folder):
    for name, message in (
        ("AirQualityUCI.csv", "value -200 repeats.*na_values=-200"),
        ("air_quality_long.csv", r"times in 'date.utc' are repeated.*long.*date.utc,location,parameter,value"),
    ):
        with pytest.raises(InputError, match=message):
            streamcov.run(data_folder / "sensors" / name)


@pytest.mark.parametrize("rows", [20, 40_000])
def test_utf8_as_it_was_written(saved, rows):
    x = chain(rows, 2).round(1) - 9
    text = pd.DataFrame(x, columns=["NO₂", "b"]).to_csv(index=False)
    result = streamcov.run(saved(text[:-40] + text[-40:].replace("-", "−")))
    assert result.variables["variable"].values.tolist() == ["NO₂", "b"]
    np.testing.assert_allclose(result.variables["mean"], x.mean(axis=0))


def test_joined_tables_must_agree_in_their_rows_of_units(tmp_path):
    for k, unit in enumerate(("K", "°C")):
        (tmp_path / f"{k}.csv").write_text(FRAME.to_csv(index=False).replace("\n", f"\n{unit},m,m,m\n", 1), "utf-8")
    with pytest.raises(InputError, match="units of w as '°C', not 'K'"):
        streamcov.run(tmp_path / "*.csv")


def test_a_very_wide_table_keeps_its_names_and_its_text(saved):
    x = chain(8, 2600).round(2)
    frame = pd.DataFrame(x, list("abcdefgh")).add_prefix("g")
    frame.insert(1300, "kind", list("xyxyxyxy"))
    result = streamcov.correlation_graph(saved("Title\n" + frame.to_csv(index_label=False)), threshold=1)
    assert result.variables["variable"].values.tolist() == [f"g{k}" for k in range(2600)]
    np.testing.assert_allclose(result.variables["mean"], x.mean(axis=0), atol=1e-12)
