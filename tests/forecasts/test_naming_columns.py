"""The ways that people point at columns."""

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest

import propriety as pr
from propriety.rules import brier

FRAME = pd.DataFrame(
    {"y": [1, 0, 1], "a": [0.6, 0.2, 0.7], "b": [0.9, 0.5, 0.9], "w": [0.5, 1, 1], "g": [*"uuv"]}
)
PETS = pd.DataFrame(
    [["dog", 0.2, 0.7, 0.1], ["fox", 0.1, 0.2, 0.7], ["cat", 0.6, 0.3, 0.1]],
    columns=["y", "cat", "dog", "fox"],
)


def test_a_series_in_another_role_is_no_forecaster():
    found = pr.evaluate(FRAME.y, data=FRAME, weight=FRAME.w, by=FRAME.g)
    assert (found.forecasters, found.by) == (("a", "b"), ("g",))


@pytest.mark.parametrize("names", ["a,b", ["a, b"], FRAME.columns[1:3]], ids=repr)
def test_lists_of_forecasters(names):
    assert pr.evaluate("y", names, data=FRAME).forecasters == ("a", "b")


def test_columns_named_after_the_outcomes_are_one_forecaster():
    expected = pytest.approx((0.14 + 0.14 + 0.26) / 3)
    assert pr.evaluate("y", rule=brier, data=PETS).score == expected
    assert pr.evaluate("y", rule=brier, data=iter([PETS[:1], PETS[1:]])).score == expected
    with_empty_part = dd.from_map(lambda rows: PETS[rows], [slice(0), slice(3)])
    assert pr.evaluate("y", rule=brier, data=with_empty_part).score == expected
    one = pr.evaluate("y", rule=brier, data=PETS, event="cat")
    assert one.score == pytest.approx(0.07)
    assert "base rate of 'cat'" in str(one)


def test_lazy_frames_keep_their_names():
    assert pr.evaluate("y", "a", data=pl.from_pandas(FRAME).lazy()).n == 3
    assert pr.recalibrate("y", "a", data=dd.from_pandas(FRAME, 2)).n == 3
    parts = dd.from_pandas(FRAME, 2)
    assert brier.mean_score(parts.y, parts.a) == pytest.approx(0.29 / 3)


def test_swapped_arguments_are_recognised():
    with pytest.raises(pr.InputError, match="swapped"):
        pr.evaluate(FRAME.a, FRAME.y)


def test_each_group_is_ranked():
    table = pr.evaluate("y", ["a", "b"], brier, data=FRAME, by="g").summary()[-1].text()
    assert [line.split()[2] for line in table.splitlines()[-4:]] == [*"abba"]


def test_accumulators_sum_and_numbered_forecasters_are_found():
    parts = [pr.Accumulator(brier).update([1], {7: [p]}) for p in (0.5, 1.0)]
    assert sum(parts).result()[7].score == 0.125


def test_files_are_read_again_if_later_rows_change_the_forecasters(tmp_path):
    (tmp_path / "1.csv").write_text("y,old,new,fold\n1,0.6,,0\n0,0.2,,1\n")
    (tmp_path / "2.csv").write_text("y,old,new,fold\n1,0.7,0.5,2\n0,0.4,0.1,3\n")
    pattern = tmp_path / "*.csv"
    found = pr.evaluate("y", rule=brier, data=pr.io.scan_tables(pattern))
    assert (found.forecasters, found.n, found.dropped) == (("old", "new"), 2, 2)
    assert found["new"].score == pytest.approx(0.13)
    (tmp_path / "1.csv").write_text("y,old,new,fold\n1,0.6,0.5,7\n0,O.2,0.5,7\n")
    with pytest.raises(pr.InputError, match=r"'O\.2' on line 3"):
        pr.evaluate("y", data=pr.io.scan_tables(pattern))
