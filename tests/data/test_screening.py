"""Refusing, dropping and counting rows."""

import numpy as np
import pytest

from propriety import InputError
from propriety.data.fingerprint import Fingerprint, same_fingerprint
from propriety.data.rows import Rows, Weighting
from propriety.data.screening import Screen
from propriety.data.table import Table


def account(columns, **weighting):
    screen = Screen(Table.of(columns), Weighting(**weighting), "drop")
    x = screen.table.numbers("x")
    screen.require("x", x >= 0, "count", "counts")
    return screen.account(x[screen.kept])


def test_frequencies_repeated_rows_and_partitions_give_one_account():
    rng = np.random.default_rng(0)
    x, w = rng.choice([-1, 0, 2.5, 7, np.nan], 60), rng.choice([0, 0.3, 2, np.nan], 60)
    f = rng.integers(0, 5, 60)
    tallied = account({"x": x, "w": w, "f": f}, weight="w", frequency="f")
    assert tallied.n == f[(x >= 0) & (w > 0)].sum() == f.sum() - tallied.dropped
    rows = np.array_split(rng.permutation(np.repeat(np.arange(60), f)), 2)
    first, second = (account({"x": x[own], "w": 3 * w[own]}, weight="w") for own in rows)
    both = first + second
    assert (both.n, both.reasons) == (tallied.n, tallied.reasons)
    assert same_fingerprint(both.fingerprint.value, tallied.fingerprint.value)


def test_a_fingerprint_follows_values_names_and_weights_but_not_types_or_column_order():
    x = np.random.default_rng(1).integers(0, 2, (5000, 3))
    rows, changed, weight = Rows.plain(5000), x.copy(), np.ones(5000)
    changed[7, 1] ^= 1
    weight[7] = 1.5

    def same(*other):
        return same_fingerprint(Fingerprint.of(rows, x, "abc").value, Fingerprint.of(*other).value)

    assert same(rows, x[::-1, ::-1].astype(float), "cba")
    assert not same(rows, changed, "abc")
    assert not same(rows, x, "abd")
    assert not same(Rows(weight, rows.frequency), x, "abc")


@pytest.mark.parametrize(
    ("bad", "invalid", "advised"), [(3, "refuse", True), (70, "refuse", False), (3, None, False)]
)
def test_dropping_is_advised_only_for_a_few_rows_and_where_it_can_be_asked_for(
    bad, invalid, advised
):
    with pytest.raises(InputError) as caught:
        Screen(100, invalid=invalid).reject(np.arange(100) < bad, "odd", lambda _: "Odd.", "Why.")
    assert ("--invalid drop" in str(caught.value)) == advised
    assert ("70 of 100 rows" in str(caught.value)) == ("Why." in str(caught.value)) == (bad == 70)


@pytest.mark.parametrize("frequency", [-1, 0.5, None])
def test_an_unusable_frequency_is_refused(frequency):
    with pytest.raises(InputError, match=r"whole numbers.* row 1"):
        Screen(Table.of({"f": [1, frequency, 2]}), Weighting(frequency="f"))


def test_the_reader_s_notes_and_rows_are_in_the_account():
    table = Table({"x": [1, 2]}, notes=["Skipped a title."], left_out={"holding totals": 1})
    found = Screen(table, Weighting(frequency=1)).account()
    assert (found.n, found.dropped) == (2, 1)
    assert found.notes() == ("Skipped a title.", "Dropped 1 row holding totals.")


def test_clusters_in_several_ways_survive_partitioning():
    table = Table.of({"a": [*"xxyyz"], "b": [1, 2, 1, 2, 1]})

    def ways(cluster):
        parts = [table.take(slice(2)), table.take(slice(2, 5))]
        rows = Rows.concatenate([Screen(x, Weighting(cluster=cluster)).rows() for x in parts])
        return [way.tolist() for way in rows.ways]

    assert ways([["a"], ["b"]]) == [[0, 0, 1, 1, 2], [0, 1, 0, 1, 0]]
    assert ways(["a", "b"]) == ways([["a", "b"]]) == [[0, 1, 2, 3, 4]]
