"""The table: columns from anywhere, and what their cells mean."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from propriety import InputError
from propriety.data.table import Table

COLUMNS = {
    "n": [1, None, 3],
    "flag": [True, None, False],
    "word": ["b", None, "a"],
    "day": [datetime.date(2024, 1, 2), None, datetime.date(2024, 1, 1)],
}


def one(*cells):
    return Table.of({"x": list(cells)})


@pytest.mark.parametrize(
    "make", [dict, pd.DataFrame, lambda x: pd.DataFrame(x).convert_dtypes(), pl.DataFrame, pa.table]
)
def test_every_kind_of_frame_means_the_same(make):
    table = pickle.loads(pickle.dumps(Table.of(make(COLUMNS))))
    assert_array_equal(table.numbers("n"), [1, np.nan, 3])
    assert_array_equal(table.binary("flag"), [1, np.nan, 0])
    assert_array_equal(table.categories("word")[0], [1, -1, 0])
    assert_array_equal(table.times("day"), np.array(["2024-01-02", "NaT", "2024-01-01"], "M8[D]"))
    assert table.to_frame()["word"].to_list() == COLUMNS["word"]


def test_arrays_are_not_copied_and_masks_are_missing():
    array = np.arange(6.0).reshape(3, 2)
    assert np.shares_memory(Table.of(array).numbers("x1"), array)
    assert_array_equal(Table.of(np.ma.masked_equal(array, 3))["x1"], [1, np.nan, 5])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": [1], "b": [1, 2]}, "a has 1 and b has 2"),
        ({"a": np.ones((1, 2))}, "one value a row"),
        ([1, 2], "shape"),
        ("file.csv", "read_table"),
        ({"a": pd.Series([1, 2]), "b": pd.Series([1, 2], [1, 0])}, "same index"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        Table.of(data)


def test_names_are_forgiving_but_never_guessed():
    table = Table.of({"Home_Win": [1], "p": [2], "P": [3], "a b": [4], "A_B": [5]})
    assert table.resolve("home win") == "Home_Win"
    assert (table["p"], table["P"]) == (2, 3)
    with pytest.raises(InputError, match="could be 'a b' and 'A_B'"):
        table.resolve("a_b")
    with pytest.raises(InputError, match="Did you mean 'Home_Win'"):
        table.resolve("hom_win")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "25%"], "number"),
        (["Yes", "no"], "boolean"),
        (["0.1", "0.2", "oops"], "mixed"),
        (["0.1", "?", "?", "?"], "mixed"),
        (["0.1", "0.2", "0.3", "<0.1", "<0.2", "low", "high"], "mixed"),
        (["1", "2", "3", "3a", "3b", "(4)", "65-"], "text"),
        (["F", "M", "F"], "text"),
        (["2024-01-01", "2024-01-02"], "time"),
        ([None, " "], "empty"),
    ],
)
def test_kinds(cells, kind):
    assert one(*cells).kind("x") == kind


@pytest.mark.parametrize(("cells", "event"), [(["won", "lost"], "WON"), ([2, 1], "2")])
def test_other_labels_need_the_event(cells, event):
    with pytest.raises(InputError, match=r"Which is the event\? Say so with --event"):
        one(*cells).binary("x")
    assert_array_equal(one(*cells).binary("x", event), [1, 0])
    with pytest.raises(InputError, match="'drew' is not in column"):
        one(*cells).binary("x", "drew")


def test_a_third_outcome_is_refused_by_row():
    with pytest.raises(InputError, match=r"0\.5 on row 2"):
        one(1, 0, 0.5).binary("x")
    with pytest.raises(InputError, match="'drew' on row 3"):
        one("won", "lost", "lost", "drew").binary("x", "won")
    assert_array_equal(one(1, 0, 0.5).binary("x", strict=False), [1, 0, np.nan])


def test_labels_are_numbers_only_if_that_loses_no_spelling():
    assert one("10", "2.0", "0.5").categories("x")[1] == [0.5, 2, 10]
    assert one("10", "2", "2.0").categories("x")[1] == ["2", "2.0", "10"]
    assert one("3.10").categories("x")[1] == ["3.10"]
    assert one(2.0, 0.5).labels("x")[1] == ["0.5", "2"]


@pytest.mark.parametrize("levels", [[3, 9, 1, 2], ["c", "z", "a", "b"]])
def test_declared_categories_keep_their_order(levels):
    third, _, first, second = levels
    frame = pd.DataFrame({"x": pd.Categorical([first, third, None, second], levels), "n": 1})
    table = Table.of(frame).take(slice(None))
    codes, labels = table.categories("x")
    assert (codes.tolist(), labels) == ([1, 0, -1, 2], [third, first, second])
    assert table.is_categorical("x")
    assert not table.is_categorical("n")


def test_negative_numbers_as_accounts_write_them():
    table = one("2.5", "(0.25)", "1,200.50-", "\N{MINUS SIGN}3")
    assert_array_equal(table.numbers("x"), [2.5, -0.25, -1200.5, -3])


def test_groups():
    table = Table.of({"a": ["x", "x", "y", "x", None], "b": [1, 2, 1, 1, 1]})
    assert_array_equal(table.groups(["a", "b"]), [0, 1, 2, 0, -1])


@pytest.mark.parametrize(
    ("cell", "instant"),
    [
        ("2024-04", "2024-04-01"),
        ("2024Q2", "2024-04-01"),
        ("Q2 2024", "2024-04-01"),
        ("2024M04", "2024-04-01"),
        ("Apr-24", "2024-04-01"),
        ("April 2024", "2024-04-01"),
        ("2024-W14", "2024-04-01"),
        ("2024/4/1", "2024-04-01"),
        ("Mon, 1 Apr 2024", "2024-04-01"),
        ("31/12/99", "1999-12-31"),
        ("2024-04-01T14:30:15.5Z", "2024-04-01T14:30:15.5"),
        ("2024-04-01 01:00+02:00", "2024-03-31T23:00"),
        ("4/13/2024 12:05 AM", "2024-04-13T00:05"),
        ("4/13/2024 1:05 pm", "2024-04-13T13:05"),
    ],
)
def test_times(cell, instant):
    assert one(cell).times("x")[0] == np.datetime64(instant)


@pytest.mark.parametrize("cells", [["2024-02-30"], ["13/01/2024", "01/13/2024"], ["soon"]])
def test_impossible_times_are_refused(cells):
    with pytest.raises(InputError, match="dates or numbers"):
        one(*cells).times("x")
