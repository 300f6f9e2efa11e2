"""Captures as people save them: each gives the clean file's size, or a question."""

import json

import numpy as np
import pandas as pd
import pytest

import propriety as pr


def sizes(cli, path, *options):
    status, out, error = cli("population", path, *options, "--json")
    assert status == 0, error
    found = json.loads(out)
    return found["observed"], {row["method"]: row["size"] for row in found["estimates"]}


def test_ids_are_their_text(cli, tmp_path):
    rings = ["7.2", "7.20", "7.20", "07.2", "8.5", "8.5", "9"]
    (tmp_path / "rings.csv").write_text("\n".join(["ring", *rings]))
    expected = pr.population_size(captures=[1, 2, 1, 2, 1])["ml"].size
    observed, found = sizes(cli, tmp_path / "rings.csv", "--id", "ring")
    assert (observed, found["ml"]) == (5, pytest.approx(expected))
    for data in (pr.read_table(tmp_path / "rings.csv"), {"ring": rings}):
        assert pr.population_size(data=data, id="ring")["ml"].size == pytest.approx(expected)


def test_a_table_with_no_header_loses_no_row(cli, tmp_path):
    path, options = tmp_path / "table.txt", ("--count", "x0", "--frequency", "x1")
    path.write_text("1\t600\n2\t150\n3\t40\n5\t2\n")
    for named in (options, ("--count", "1", "--frequency", "600")):
        status, _, error = cli("population", path, *named)
        assert status == 2
        assert "--no-header" in error
    with pytest.raises(pr.InputError, match="--no-header"):
        pr.population_size(data=pr.read_table(path), count="x0", frequency="x1")
    observed, found = sizes(cli, path, *options, "--no-header")
    assert (observed, found["chao"]) == (792, pytest.approx(792 + 600**2 / 300))


@pytest.mark.parametrize(
    "table",
    [
        {"area": [*"nnnsss"], "seen": [1, 2, 3] * 2, "hares": [310, 64, 7, 150, 41, 12]},
        {"area": [*"nnssw"], "seen": [1, 2, 1, 3, 1], "hares": [31, 6, 15, 1, 22]},
        {"area": [*"nnss"], "seen": [1, 2, 1, 2], "hares": [31, 6, 15, 9]},
        {"seen": [1, 2, 3, 4, 5, 6], "hares": [8, 19, 22, 14, 9, 3]},
    ],
)
def test_an_unused_column_of_frequencies_is_asked_about(cli, tmp_path, table):
    pd.DataFrame(table).to_csv(path := tmp_path / "table.csv", index=False)
    with pytest.raises(pr.InputError, match="Does column 'hares' hold frequencies"):
        pr.population_size(data=table, count="seen")
    status, _, error = cli("population", path, "--count", "seen")
    assert status == 2
    assert "--frequency hares" in error
    assert sizes(cli, path, "--count", "seen", "--frequency", "hares")[0] == sum(table["hares"])
    assert sizes(cli, path, "--count", "seen", "--frequency", "1")[0] == len(table["hares"])
    assert pr.population_size(data=table, count="seen", frequency=1).observed == len(table["seen"])


def test_other_columns_of_whole_numbers_raise_no_question():
    rng = np.random.default_rng(0)
    for n in (40, 400):
        rows = {"seen": np.sort(1 + rng.poisson(0.7, n))[::-1], "id": np.arange(1, n + 1)}
        rows |= {"age": rng.integers(1, 80, n), "income": rng.lognormal(10, 1, n).round()}
        assert pr.population_size(data=rows, count="seen").observed == n


def test_a_workbook_with_two_sheets_of_captures_is_asked_about(cli, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "log.xlsx") as book:
        pd.DataFrame({"id": [*"aabcddee"]}).to_excel(book, sheet_name="Template", index=False)
        pd.DataFrame({"id": [*"aabccdefggggg"]}).to_excel(book, sheet_name="Spring", index=False)
    with pytest.raises(pr.InputError, match="--sheet"):
        pr.population_size(data=pr.read_table(path), id="id")
    assert cli("population", path, "--id", "id")[0] == 2
    assert sizes(cli, path, "--id", "id", "--sheet", "Spring")[0] == 7


def test_the_readers_left_out_rows_and_a_suspect_code_reach_the_result(tmp_path):
    lines = ["area,seen,hares", "n,1,310", "n,2,64", "s,1,150", "s,2,41", "s,3,9", "w,99,4"]
    (tmp_path / "table.csv").write_text("\n".join([*lines, "Total,,578"]))
    table = pr.read_table(tmp_path / "table.csv")
    found = pr.population_size(data=table, count="seen", frequency="hares")
    assert (found.observed, found.dropped) == (578, 1)
    assert set(table.notes) < set(found.notes)
    assert any("--na seen=99" in note for note in found.notes)
