"""Merged cells, stray quotes and closing lines, as people leave them in a table."""

import pandas as pd
import pytest
import xlsxwriter

import propriety as pr

ROWS = [f"{k % 2},0.{k + 1},seen" for k in range(8)]


def read(tmp_path, lines):
    (path := tmp_path / "table.csv").write_text("\n".join(["y,p,note", *lines, ""]))
    return pr.read_table(path)


def test_cells_that_pandas_merges_belong_to_each_row(tmp_path):
    index = pd.MultiIndex.from_product([["N", "S"], [2023, 2024], [1, 2, 3]])
    frame = pd.DataFrame({"p": range(12)}, index.rename(["region", "year", "visit"])) / 20
    frame.to_excel(path := tmp_path / "visits.xlsx", startrow=2, startcol=1, engine="xlsxwriter")
    assert pr.read_table(path).to_frame().rows() == list(frame.reset_index().itertuples(False))


def test_a_merged_title_and_a_true_blank_are_not_filled(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "wards.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:B2", "Falls by ward")
        sheet.write_row("A3", ["ward", "p"])
        sheet.merge_range("A4:A5", "east")
        sheet.write_column("B4", [0.1, 0.2, 0.4])
    assert pr.read_table(path).to_frame().rows() == [("east", 0.1), ("east", 0.2), (None, 0.4)]


def test_a_count_merged_across_age_groups_is_not_counted_twice(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "ages.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["age", "child", "adult", "old"])
        sheet.write_column("B1", ["cases", 9])
        sheet.merge_range("B3:B4", 31)
    table = pr.read_table(path)
    assert table["age"].tolist() == ["child", "adult", "old"]
    with pytest.raises(
        pr.InputError, match=r"'cases' has numbers or dates in merged cells.*on row 4"
    ):
        table.numbers("cases")


def test_a_sum_that_is_merged_beside_its_region_is_not_repeated(tmp_path):
    index = pd.MultiIndex.from_arrays([list("NNSS"), [31, 31, 17, 17], list("abcd")])
    frame = pd.DataFrame({"p": [0.1, 0.2, 0.3, 0.4]}, index.rename(["region", "deaths", "ward"]))
    frame.to_excel(path := tmp_path / "wards.xlsx", engine="xlsxwriter")
    with pytest.raises(pr.InputError, match="'deaths' has numbers or dates in merged cells"):
        pr.read_table(path).numbers("deaths")


def test_rows_of_headings_may_stand_above_the_names(tmp_path):
    (path := tmp_path / "two.csv").write_text("\n".join(["Truth,Model,", "y,p,note", *ROWS]))
    assert pr.read_table(path, header_rows=2).to_frame().equals(read(tmp_path, ROWS).to_frame())


@pytest.mark.parametrize(("first", "last"), [('"unwell', "height 5'11\""), ('"', '"')])
def test_rows_between_stray_quotes_are_not_lost(tmp_path, first, last):
    lines = [*ROWS[:2], f"1,0.3,{first}", *ROWS[3:6], f"0,0.7,{last}", ROWS[7]]
    with pytest.raises(pr.InputError, match="quote on line 4 closes only on line 8"):
        read(tmp_path, lines)


@pytest.mark.parametrize("note", ["12 Main St\nSpringfield, IL, 62704", "1, 2\n3", "a\n\nb"])
def test_a_note_of_several_lines_is_one_cell(tmp_path, note):
    assert read(tmp_path, [f'1,0.9,"{note}"', *ROWS]).cell("note", 0) == note


@pytest.mark.parametrize("end", [["Source: ministry, 2024"], ["", "Note: a, b"], ["\x1a"]])
def test_closing_lines_are_no_rows(tmp_path, end):
    assert read(tmp_path, ROWS + end).to_frame().equals(read(tmp_path, ROWS).to_frame())
