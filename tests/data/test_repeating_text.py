"""Long columns of text, which are read through their distinct values."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import propriety as pr
from propriety.data.table import Table

CELLS = ["b", " a", None, "", "a ", "10", "B"] * 2000
KINDS = pl.String, pl.Categorical, pl.Enum(["", "10", "B", "unused", " a", "a ", "b"])


@pytest.mark.parametrize(
    "series", [pd.Series(CELLS, dtype="string"), *(pl.Series(CELLS, dtype=x) for x in KINDS)]
)
def test_labels_are_stripped_and_blanks_are_missing(series):
    codes, labels = Table.of({"x": series}).labels("x")
    assert labels == ["10", "B", "a", "b"]
    assert codes.tolist() == [3, 2, -1, -1, 2, 0, 1] * 2000


@pytest.mark.parametrize("dtype", ["string", "category"])
def test_a_rule_reads_a_series_of_words_as_it_reads_an_array(dtype):
    words, p = np.array(["wet", "dry", "wet"]), np.array([0.9, 0.2, 0.5])
    found = pr.rules.brier.score(pd.Series(words, dtype=dtype), p, event="wet")
    np.testing.assert_allclose(found, [0.01, 0.04, 0.25])
