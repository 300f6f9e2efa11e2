"""When tables larger than 2 x 2 call for bias reduction."""

import numpy as np
import pytest

import propriety as pr


@pytest.mark.parametrize(
    ("corner", "reduced"), [([2], False), ([2, 4, 3], False), ([2, 4, 3, 1], True), ([0], True)]
)
def test_a_large_table_needs_an_empty_cell_or_many_small_ones(corner, reduced):
    a, b = np.divmod(np.arange(16), 4)
    rows = {"a": a, "b": b, "n": np.r_[corner, np.full(16 - len(corner), 20)]}
    assert pr.fit(pr.models.CategoricalNetwork(), rows, frequency="n").bias_reduced == reduced
