"""Inputs as spreadsheets, surveys and other programs write them: read right, or asked about."""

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
