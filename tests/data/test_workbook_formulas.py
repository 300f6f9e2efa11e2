"""A formula in a workbook is read as its stored value, and refused if it has none."""

import re
import zipfile

import pytest
import xlsxwriter

import propriety as pr

CHANCES = [0.8, 0.0, 0.35, 0.6]


def workbook(path, values):
    """Outcomes, forecasts, and their squares as formulas that were stored with these values."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["y", "p", "squared"])
        for row, (p, value) in enumerate(zip(CHANCES, values, strict=True), 1):
            sheet.write_row(row, 0, [int(p > 0.5), p])
            sheet.write_formula(row, 2, f"=B{row + 1}^2", None, value)
    return path


def rewritten(path, pattern, text):
    with zipfile.ZipFile(path) as old:
        parts = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, xml in parts.items():
            new.writestr(name, re.sub(pattern, text, xml))
    return path


@pytest.mark.parametrize("stored", [b"<v>0</v>", b"<v></v>", b"<v />", b""])
def test_formulas_that_were_never_calculated_are_refused(tmp_path, cli, stored):
    path = rewritten(workbook(tmp_path / "a.xlsx", [0] * 4), rb"(?<=</f>)<v>0</v>", stored)
    status, _, error = cli("score", path, "--outcome", "y", "--forecast", "squared")
    assert (status, "never calculated, on rows 2, 3, 4 and 5" in error) == (2, True)
    table = pr.read_table(path)
    with pytest.raises(pr.InputError, match=r"'squared'.*never calculated"):
        pr.evaluate("y", data=table)
    assert pr.evaluate("y", "p", "brier", data=table).score == pytest.approx(0.3225 / 4)


def test_calculated_formulas_are_read_with_their_zeros(tmp_path):
    squares = [p * p for p in CHANCES]
    table = pr.read_table(workbook(tmp_path / "a.xlsx", squares))
    assert table.numbers("squared") == pytest.approx(squares)


def test_zeros_that_a_spreadsheet_calculated_are_zeros(tmp_path):
    path = rewritten(workbook(tmp_path / "a.xlsx", [0] * 4), rb' fullCalcOnLoad="1"', b"")
    assert pr.read_table(path).numbers("squared").tolist() == [0] * 4
