"""Inputs as spreadsheets, surveys and other programs write them: read right, or asked about."""

import json

import numpy as np
import pandas as pd
import pytest

import propriety as pr
from propriety.data.table import Table


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text)
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize(("first", "last"), [(1950, 1989), (1965, 2024), (1972, 2040)])
def test_two_digit_years_keep_a_series_whole(saved, first, last):
    years = range(first, last + 1)
    path = saved("day\n" + "".join(f"15/06/{year % 100:02}\n" for year in years))
    days = pr.read_table(path, dates="dmy").times("day").astype("datetime64[D]")
    assert days.astype(str).tolist() == [f"{year}-06-15" for year in years]


def test_weekly_periods():
    weeks = Table({"t": pd.Series(pd.period_range("2024-01-01", periods=2, freq="W"))}).times("t")
    assert np.array_equal(weeks, np.array(["2024-01-01", "2024-01-08"], "datetime64[us]"))


def test_sas_times():
    table = Table({"t": ["20NOV2023:17:30:00", "02DEC2023:08:00:00"]})
    expected = np.array(["2023-11-20T17:30", "2023-12-02T08:00"], "datetime64[us]")
    assert np.array_equal(table.times("t"), expected)


def test_ids_that_a_spreadsheet_rounded_are_refused(saved, cli):
    path = saved("id,k\n" + "".join(f"4.1234{i % 7}E+15,{i % 4}\n" for i in range(30)))
    for command in (
        ["population", path, "--id", "id"],
        ["fit", "counts", path, "--formula", "k ~ 1", "--cluster", "id"],
    ):
        status, _, error = cli(*command)
        assert status == 2
        assert "a spreadsheet has rounded" in error


@pytest.mark.parametrize(
    "x", [pd.to_timedelta([1, 2, 3] * 4, "D"), ["08:30", "09:15", "12:00"] * 4]
)
def test_durations_and_clock_times_are_not_silently_categories(x):
    data = {"k": [1, 2, 4, 0, 3, 5, 2, 2, 3, 1, 1, 6], "x": x}
    with pytest.raises(pr.InputError, match=r"C\(x\)"):
        pr.fit(pr.models.Counts("k ~ x"), data)


@pytest.mark.parametrize("labels", [("Nein", "Ja"), ("-", "+"), ("control", "case")])
def test_absence_is_coded_0(labels):
    a, b = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [30, 10, 10, 30], axis=1)
    fit = pr.fit(pr.models.Ising(), {"a": np.array(labels)[a], "b": b})
    assert fit.estimate[-1] == pytest.approx(np.log(9))


def test_no_is_coded_0_even_where_a_questionnaire_lists_it_second():
    a, b = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [30, 10, 10, 30], axis=1)
    answers = pd.Categorical.from_codes(1 - a, ["Ja", "Nein"], ordered=True)
    fit = pr.fit(pr.models.Ising(), {"a": answers, "b": b})
    assert fit.estimate[-1] == pytest.approx(np.log(9))


def test_records_and_bytes():
    records = [{"y": b"yes", "p": 0.9}, {"p": 0.3, "y": b"no"}, {"y": b"no"}]
    result = pr.evaluate("y", "p", data=records, rule=pr.rules.brier)
    assert (result.score, result.dropped) == (pytest.approx(0.05), 1)


@pytest.mark.parametrize("kind", ["parquet", "feather", "sav", "dta"])
def test_a_total_in_a_typed_file_is_left_out(tmp_path, kind):
    rng = np.random.default_rng(0)
    clean = pd.DataFrame({"area": list("abcdefghijkl"), "y": rng.poisson(40, 12) * 1.0})
    clean["people"] = rng.integers(1000, 9000, 12) * 1.0
    frame = pd.concat([clean, clean.sum().to_frame().T], ignore_index=True).astype(clean.dtypes)
    path = tmp_path / f"areas.{kind}"
    if kind in ("sav", "dta"):
        getattr(pytest.importorskip("pyreadstat"), f"write_{kind}")(frame, str(path))
    else:
        getattr(frame.assign(unused=[[1, 2]] * 13), f"to_{kind}")(path)
    for table in (pr.read_table(path), *pr.io.scan_tables(path, ["y", "people"])):
        assert table.numbers("y").tolist() == clean.y.tolist()
        assert table.left_out == {"holding totals or means": 1}
        assert "row 12" in table.notes[0]
    assert len(pr.read_table(path, totals="keep")) == 13


def test_a_large_count_among_ordinary_values_is_no_total(saved):
    counts = [31, 8, 6, 4, 3, 2, 2, 1, 1, 1, 1, 1, 1]
    rows = "".join(f"{y},{(k + 1) % 2},{k % 3 / 10 + 0.2:.1f}\n" for k, y in enumerate(counts))
    assert len(pr.read_table(saved("y,coastal,share\n" + rows))) == len(counts)


@pytest.mark.parametrize("read", [pr.read_table, None])
def test_a_repeated_name_is_refused_only_where_it_is_used(saved, read):
    rows = [[k % 2, "seen", k / 50, 0.5, k] for k in range(40)]
    frame = pd.DataFrame(rows, columns=["y", "note", "p", "q", "note"])
    data = read(saved(frame.to_csv(index=False))) if read else frame
    clean = frame[["y", "p", "q"]]
    for job in (pr.evaluate, pr.compare, pr.rank, pr.calibration):
        assert len({pr.io.to_json(job("y", ["p", "q"], data=x)) for x in (data, clean)}) == 1
        for forecast in ("note", None):
            with pytest.raises(pr.InputError, match="repeats 'note'"):
                job("y", forecast, data=data)


def test_tick_boxes_of_x_and_blank_have_a_way_out(saved, cli):
    ticks = np.random.default_rng(0).random((200, 3)) < 0.4
    ticks[[0, -1]] = False
    path = saved("a,b,c\n" + "".join(",".join(row) + "\n" for row in np.where(ticks, "x", "")))
    with pytest.raises(pr.InputError, match="--not-na ''"):
        pr.fit(pr.models.Ising(), pr.read_table(path))
    fit = pr.fit(pr.models.Ising(), pr.read_table(path, not_na=""))
    np.testing.assert_allclose(fit.estimate, pr.fit(pr.models.Ising(), ticks).estimate)
    assert json.loads(cli("fit", "ising", path, "--not-na", "", "--json")[1])["n"] == 200
