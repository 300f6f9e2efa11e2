"""The contract of ``test_rows.py``, for the models whose data are an image or an alignment."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import propriety as pr

RNG = np.random.default_rng(3)
GRID = RNG.integers(3, size=(14, 12))
SITES = pd.DataFrame(
    [(row, column, state) for (row, column), state in np.ndenumerate(GRID)],
    columns=["row", "column", "state"],
)
SEQUENCES = ["".join(row) for row in RNG.choice(list("ACGU"), (30, 4))]
POTTS = pr.models.Potts(identity=None, unknown="drop")


def assert_same(a, b):
    assert (a.n, a.dropped) == (b.n, b.dropped)
    assert a.objective == pytest.approx(b.objective, rel=1e-8)
    assert sorted(a.estimate) == pytest.approx(sorted(b.estimate), abs=1e-4)
    assert a.se is None or sorted(a.se) == pytest.approx(sorted(b.se))


def lattice(data):
    return pr.fit(pr.models.Lattice(), data)


def from_table(table):
    return lattice(pr.models.Sites.from_table(table, "state", coordinates=["row", "column"]))


@pytest.mark.parametrize("labels", [("AA", "Aa", "aa"), ("1.1", "1.10", "1.100")])
def test_a_lattice_ignores_labels_and_orientation(labels):
    assert_same(lattice(np.array(labels)[GRID.T[::-1]]), lattice(GRID))


def test_every_kind_of_table_of_sites_agrees_in_any_order():
    table = SITES.sample(frac=1, random_state=0, ignore_index=True)[["state", "column", "row"]]
    for data in (table, pl.from_pandas(table), pa.table(table), dd.from_pandas(table, 3)):
        assert_same(from_table(data), lattice(GRID))


def test_a_lattice_counts_what_it_drops_and_keeps_the_readers_notes(cli, tmp_path):
    path = tmp_path / "sites.csv"
    gaps = SITES.assign(state=SITES["state"].where(SITES.index != 40))
    path.write_text("Survey of March\n\n" + gaps.to_csv(index=False))
    table = pr.read_table(path)
    fit = from_table(table)
    assert (fit.n, fit.dropped) == (GRID.size - 5, 5)  # The site and its four neighbours.
    options = "--outcome", "state", "--coordinates", "row,column", "--json"
    printed = json.loads(cli("fit", "lattice", path, *options)[1])
    assert printed["dropped"] == 5
    assert table.notes
    assert set(table.notes) <= set(fit.notes) & set(printed["notes"])


def test_frequencies_of_sequences_are_repeated_rows():
    rows, times = [*SEQUENCES, "ACXU"], RNG.integers(2, 4, 31)
    fit = pr.fit(POTTS, rows, frequency=times)
    assert fit.dropped == times[-1]
    assert_same(fit, pr.fit(POTTS, np.repeat(rows, times).tolist()))


def test_an_alignment_ignores_the_order_of_rows_sites_and_letters():
    other = [row[::-1].translate(str.maketrans("ACGU", "UGAC")) for row in reversed(SEQUENCES)]
    assert_same(pr.fit(POTTS, other), pr.fit(POTTS, SEQUENCES))


def test_every_kind_of_alignment_agrees(tmp_path):
    (tmp_path / "rows.fasta").write_text("".join(f">{i}\n{x}\n" for i, x in enumerate(SEQUENCES)))
    table = pd.DataFrame(map(list, SEQUENCES), columns=list("abcd"))
    frames = table, pl.from_pandas(table), pa.table(table), dd.from_pandas(table, 3)
    for data in (pr.read_alignment(tmp_path / "rows.fasta"), *frames):
        assert_same(pr.fit(POTTS, data), pr.fit(POTTS, SEQUENCES))
