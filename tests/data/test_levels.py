"""What a label is, when labels match, and their order."""

import functools
import operator

import numpy as np
import pandas as pd
import pytest

from propriety import InputError
from propriety.data.levels import MISSING, UNKNOWN, Levels, events
from propriety.data.table import Table


@pytest.mark.parametrize(
    ("levels", "found", "expected"),
    [
        (["AA", "Aa", "aa"], ["aa", "AA", "Aa", "aA"], [2, 0, 1, UNKNOWN]),
        (["Won", "Lost"], ["won", "LOST"], [0, 1]),
        (["Won", "Lost"], ["Won", "won"], [0, UNKNOWN]),
        (["Won", "Lost"], ["WON", "won"], [UNKNOWN, UNKNOWN]),
        (["1.1", "1.2"], ["1.10", 1.2], [UNKNOWN, 1]),
        ([1.1, 2], ["1.1", "1.10", "2.0"], [0, UNKNOWN, 1]),
        ([10**18, 10**18 + 20], [str(10**18 + 20), 10**18 + 40], [1, UNKNOWN]),
        (["no", "yes", "maybe"], ["YES", "Yes", "No"], [1, 1, 0]),
        ([0, 1], ["yes", "1", "1.0", True, "FALSE", "2"], [1, 1, 1, 1, 0, UNKNOWN]),
        (["no", "yes"], ["Y", "n"], [1, 0]),
        ([0, 1], ["F", "M"], [UNKNOWN, UNKNOWN]),
    ],
)
def test_matching(levels, found, expected):
    assert Levels.given(levels).match(found).tolist() == expected


def test_matching_never_merges_and_ignores_the_order_of_what_was_found():
    rng = np.random.default_rng(0)
    spellings = ["ab", "AB", "Ab", "c", "C", "2", "2.0", "02", "2.5", "2.50", "x"]
    for _ in range(300):
        levels, found = (rng.choice(spellings, 5, replace=False).tolist() for _ in range(2))
        codes = Levels.given(levels).match(found)
        assert len(set(codes[codes >= 0])) == (codes >= 0).sum()
        assert all(levels[c] == x for x, c in zip(found, codes, strict=True) if x in levels)
        assert Levels.given(levels).match(found[::-1]).tolist() == codes[::-1].tolist()


@pytest.mark.parametrize(
    ("cells", "labels", "ordered"),
    [
        ([10, 9, 2.5], (2.5, 9, 10), True),
        (["yes", "no", "no"], ("no", "yes"), True),
        (["low", "high", "mid"], ("high", "low", "mid"), False),
        (pd.Categorical([*"acb"], [*"cxba"], ordered=True), ("c", "b", "a"), True),
    ],
)
def test_a_column_s_levels_are_the_sum_of_its_partitions(cells, labels, ordered):
    frame = pd.DataFrame({"x": cells})
    codes, levels = Levels.of(Table.of(frame), "x")
    assert (levels.labels, levels.ordered) == (labels, ordered)
    assert [labels[code] for code in codes] == list(cells)
    parts = [Levels.of(Table.of(frame[i : i + 1]), "x")[1] for i in range(3)]
    merged = functools.reduce(operator.add, parts)
    assert (merged.labels, merged.ordered) == (labels, ordered)


def test_encoding_tells_a_gap_from_an_unknown_label():
    table = Table.of({"x": ["b", None, "z", "A"]})
    assert Levels.given(["a", "b"]).encode(table, "x").tolist() == [1, MISSING, UNKNOWN, 0]


def test_an_event_is_not_merged_with_its_other_case():
    values, _ = events(Table.of({"y": ["AA", "Aa", "Aa", None]}), "y", "AA")
    np.testing.assert_array_equal(values, [1, 0, 0, np.nan])


@pytest.mark.parametrize("labels", ["ab", ["a"], ["Yes", "yes"], [1, 1.0]])
def test_given_labels_must_differ(labels):
    with pytest.raises(InputError, match="two or more different"):
        Levels.given(labels)
