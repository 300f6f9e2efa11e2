"""Files as people save them: each gives the clean file's values, or says what to do."""

import codecs
import datetime
import gzip
import io
import sys
import unicodedata

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

import propriety as pr

ROWS = [
    ["day", "rain", "chance", "hours", "place"],
    ["2024-01-13", "1", "0.25", "1200", "Zürich"],
    ["2024-02-01", "0", "0.07", "35", "São Paulo"],
    ["2024-02-14", "1", "", "2500", "Zürich"],
    ["2024-03-02", "0", "0.125", "1001", "Le Puy"],
]


def spelt(delimiter=",", rows=ROWS, cell="{}", **columns):
    """The table as text, with some columns' cells replaced."""
    table = {column[0]: column[1:] for column in zip(*rows, strict=True)} | columns
    lines = [list(table), *zip(*table.values(), strict=True)]
    return "".join(delimiter.join(map(cell.format, line)) + "\n" for line in lines)


CLEAN = spelt()
COMMAS = ["0,25", "0,07", "", "0,125"]
POINTED = ["1.200", "35", "2.500", "1.001"]
HEAD, BODY = CLEAN.split("\n", 1)
RESPELLINGS = {
    "clean": CLEAN,
    "utf-8 mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16 le": codecs.BOM_UTF16_LE + spelt("\t").replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16 be": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "gzip of utf-16": gzip.compress(CLEAN.encode("utf-16"), mtime=0),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "semicolons": spelt(";"),
    "tabs": spelt("\t"),
    "bars": spelt("|"),
    "sep line": "sep=;\n" + spelt(";"),
    "quotes": spelt(cell='"{}"'),
    "spaces": spelt(cell=" {} "),
    "spaces around quotes": spelt(cell=' "{}" '),
    "no-break spaces": spelt(cell="{}\xa0"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter below the header": f"{HEAD}\n" + BODY.replace("\n", ",\n"),
    "decimal commas": spelt(";", chance=COMMAS),
    "quoted decimal commas": spelt(cell='"{}"', chance=COMMAS),
    "thousands points": spelt(";", chance=COMMAS, hours=POINTED),
    "thousands points with tabs": spelt("\t", chance=COMMAS, hours=POINTED),
    "thousands commas": spelt(hours=['"1,200"', "35", '"2,500"', '"1,001"']),
    "thousands spaces": spelt(hours=["1 200", "35", "2\u202f500", "1'001"]),
    "title": "Rain forecasts, spring 2024\n\n" + CLEAN,
    "padded title": "Rain forecasts,,,,\n,,,,\n" + CLEAN,
    "metadata": "Source,Met Office\nYear,2024\n" + CLEAN,
    "comments": "# made by a, b, c, d, e\n" + CLEAN + "# the end\n",
    "many comments": "# a remark\n\n" * 300 + CLEAN,
    "two header rows": ",observed,forecast,,\n" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n").replace("\n\n", "\n,,,,\n  \n", 1),
    "totals": CLEAN + "Total,2,0.445,4736,\n",
    "totals and means": CLEAN + "Total,2,0.445,4736,\nAverage,0.5,0.148,1184,\n",
    "means": CLEAN + "Mean,0.5,0.148,1184,\n",
    "a summary beside": spelt(
        **{"": [""] * 4, "mean": ["sd", "", "", ""], "0.15": ["0.1", "", "", ""]}
    ),
    "qualtrics": f'{HEAD}\nDay,"Did it rain, or\nsnow?",Chance?,Hours?,Where?\n'
    + ",".join(['"{""ImportId"":""QID1""}"'] * 5)
    + f"\n{BODY}",
    "unquoted row names from R": "".join(
        f"{i}\t" * (i > 0) + f"{line}\n" for i, line in enumerate(spelt("\t").splitlines())
    ),
    "units": f"{HEAD}\n-,-,fraction,h,-\n{BODY}",
    "footnote": CLEAN + "\nSource: the weather office\n",
    "markdown": spelt(" | ", [ROWS[0], ["---"] * 5, *ROWS[1:]]),
    "row names from R": f'"{HEAD}\n'.replace("day", 'day"')
    + "".join(f'"{i}",{line}\n' for i, line in enumerate(BODY.splitlines())),
    "index from pandas": "".join(
        f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())
    ),
    "header case": f"{HEAD.upper()}\n{BODY}",
    "percentages": spelt(chance=["25%", "7 %", "", "12.5%"]),
    "percentages with commas": spelt(";", chance=["25%", "7 %", "", "12,5%"]),
    "exponents": spelt(chance=["2.5E-01", "7e-2", "", "+.125"]),
    "yes and no": spelt(rain=["Yes", "NO", "yes", "no"]),
    "true and false": spelt(rain=["TRUE", "false", "True", "FALSE"]),
    "letters": spelt(rain=["Y", "n", "y", "N"]),
    "whole numbers with points": spelt(rain=["1.0", "0.0", "1.00", "0"]),
    **{
        f"missing as {code}": spelt(chance=["0.25", "0.07", code, "0.125"])
        for code in ["NA", "n/a", "N/A", "NaN", "NULL", "#N/A", "  ", ".", ".a", "#NULL!"]
    },
    "day first": spelt(day=["13/01/2024", "01/02/2024", "14/02/2024", "02/03/2024"]),
    "month first": spelt(day=["1/13/24", "2/1/24", "2/14/24", "3/2/24"]),
    "dotted dates": spelt(";", day=["13.01.2024", "01.02.2024", "14.02.2024", "2.3.2024"]),
    "month names": spelt(day=["13 Jan 2024", '"February 1, 2024"', "14-Feb-24", "2nd March 2024"]),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def assert_clean(table):
    days = np.array([row[0] for row in ROWS[1:]], "datetime64[us]")
    assert_array_equal(table.times("day"), days)
    assert_array_equal(table.binary("rain"), [1, 0, 1, 0])
    assert_array_equal(table.numbers("chance"), [0.25, 0.07, np.nan, 0.125])
    assert_array_equal(table.numbers("hours"), [1200, 35, 2500, 1001])
    assert table["place"].tolist() == [row[4] for row in ROWS[1:]]


@pytest.mark.parametrize("name", RESPELLINGS)
def test_a_respelling_gives_the_clean_values(name, saved):
    path = saved(RESPELLINGS[name])
    assert_clean(pr.read_table(path))
    assert_clean(*pr.io.scan_tables(path))


@pytest.mark.parametrize("name", ["clean", "utf-16 le", "gzip"])
def test_standard_input(name, saved, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(saved(RESPELLINGS[name]).read_bytes()))
    )
    assert_clean(pr.read_table("-"))


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("title", "line 1, above"),
        ("totals", "line 6 ('Total'"),
        ("footnote", "line 7, below"),
        ("totals and means", "lines 6 and 7 ('Total'"),
        ("a summary beside", "blank column 6"),
        ("qualtrics", "lines 2 and 4: more headings"),
        ("windows-1252", "Windows-1252"),
    ],
)
def test_what_is_passed_over_or_assumed_is_noted(name, note, saved):
    assert note in " ".join(pr.read_table(saved(RESPELLINGS[name])).notes)


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ('a,b\n"1,234",1\n', "'1,234' on line 2.*--decimal", {"decimal": "."}, [1234]),
        ('a,b\n"1,234",1\n', "'1,234' on line 2.*--decimal", {"decimal": ","}, [1.234]),
        ("a;b\n1.234;1\n", "'1.234' on line 2.*--decimal", {"decimal": ","}, [1234]),
        ("a;b;c\n1.234;0,5;0.5\n", "'1.234' on line 2.*--decimal", {"decimal": "."}, [1.234]),
        ('a,b\n1.234,"1,2"\n', "'1.234' on line 2.*--decimal", {"decimal": "."}, [1.234]),
        ("a,b\n1,1\n?,1\n", r"'\?' on line 3.*--na", {"na": "?"}, [1, np.nan]),
        ("a,b\n1,1\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, [1]),
        ("a,b\n1,あ\n2,、\n".encode("cp932"), "--encoding", {"encoding": "cp932"}, [1, 2]),
        ("a:b\n1:2\n", "no column 'a'", {"delimiter": ":"}, [1]),
        ("x,x\na,b\n1,2\n", "repeats 'x'.*--skip", {"skip": 1}, [1]),
    ],
)
def test_a_doubtful_file_names_the_option_that_settles_it(
    content, message, options, expected, saved
):
    path = saved(content)
    with pytest.raises(pr.InputError, match=message):
        pr.read_table(path).numbers("a")
    assert_array_equal(pr.read_table(path, **options).numbers("a"), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("a,b\n1,2\n3\n4,5\n", "line 3 has 1 cell"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ("a,b\n1,2\n3,4\n5", "line 4 has 1 cell"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3 cannot be split"),
        ("a,a\n1,2\n", "repeats 'a'"),
        ("1,0.5\n0,0.25\n", "--no-header"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged or cut short"),
        (b"PAR1\x15\x00rest", "damaged or cut short"),
        (b"PK\x03\x04rest", "damaged or cut short"),
    ],
)
def test_a_broken_file_is_refused(content, message, saved):
    with pytest.raises(pr.InputError, match=f"Cannot read .*table.csv: .*{message}"):
        pr.read_table(saved(content))


def test_absent_files_folders_and_bad_options_are_refused(tmp_path, saved):
    for path in ["absent.csv", ".", "*.none"]:
        with pytest.raises(pr.InputError, match=r"Cannot read|No file matches"):
            pr.read_table(tmp_path / path)
    bad = {"delimiter": "ab", "decimal": ";", "dates": "ydm", "skip": -1, "encoding": "klingon"}
    for name, value in (bad | {"sheet": 1}).items():
        with pytest.raises(pr.InputError, match=f"--{name}"):
            pr.read_table(saved(CLEAN), **{name: value})


def test_a_semicolon_does_not_imply_decimal_commas(saved):
    assert pr.read_table(saved("a;b\n1.250;0.55\n")).numbers("a") == [1.25]


def test_a_late_fraction_is_not_read_as_a_whole_number(saved):
    assert pr.read_table(saved("a,b\n" + "1,0\n" * 30_000 + "1,0.4\n")).numbers("b")[-1] == 0.4


def test_a_name_is_never_a_pattern(saved):
    content, file = "^a$,*\nNA,x\n5%,y\n", io.BytesIO()
    pl.read_csv(content.encode()).write_parquet(file)
    for path in [saved(content), saved(file.getvalue(), "table.parquet")]:
        table = pr.read_table(path, na="NA")
        assert_array_equal(table.numbers("^a$"), [np.nan, 0.05])
        assert table.categories("*")[1] == ["x", "y"]


def test_an_unlabelled_row_of_sums_is_no_case(saved):
    rows = "".join(f"{k},{k**2 / 20}\n" for k in range(1, 8))
    table = pr.read_table(saved(f"n,t\n{rows}28,7\n"))
    assert table["n"].tolist() == [*range(1, 8)]
    assert "line 9 ('28' and '7'): totals" in table.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "n\n1\n1\n1\n3\n",
        "a,b\n" + "1,-1\n-1,1\n" * 20 + "1,1\n" * 2,
        "rating,n\nGood,3\nPoor,2\nAverage,4\n",
        "y,,p\n1,,0.5\n0,,0.25\n1,,\n",
        "y,,p\n" + "1,,\n" * 300 + "1,,0.5\n",
    ],
    ids=["small sum", "signed sums", "rating", "spacer", "spacer before a late column"],
)
def test_data_that_resembles_a_summary_is_kept(content, saved):
    table, (head, *rows) = pr.read_table(saved(content)), content.split()
    assert (table.names[-1], len(table), table.notes) == (head[-1], len(rows), ())


def test_a_point_is_missing_only_among_numbers(saved):
    assert pr.read_table(saved("a,n\n.,1\nx,2\nNA,3\n")).categories("a")[1] == [".", "x"]
    assert pr.read_table(saved("1,1\n.,1\n"), header=False)["x0"].tolist() == ["1", "."]


def test_r_row_names_set_apart_by_spaces(saved):
    assert pr.read_table(saved("y p\n1 0 0.5\n2 1 0.25\n"))["y"].tolist() == [0, 1]
    with pytest.raises(pr.InputError, match="line 2 has 4 cells"):
        pr.read_table(saved("id,y,p\n1,0,0,5\n2,1,0,25\n"))


def test_one_column(saved):
    assert_array_equal(pr.read_table(saved("Captures\n\nn\n1\n2\n\n3\n")).numbers("n"), [1, 2, 3])


def test_a_header_taken_for_a_title_is_explained(saved):
    path = saved("n\nunknown\n1\n2\n")
    for read in (lambda: pr.read_table(path)["n"], lambda: list(pr.io.scan_tables(path, ["n"]))):
        with pytest.raises(pr.InputError, match=r"no column 'n'.*Passed over line 1.*--skip"):
            read()
    assert len(pr.read_table(path, skip=0)) == 3


def test_columns_set_apart_by_spaces(saved):
    assert_array_equal(pr.read_table(saved("y    p\n1  0.5\n0 0.25\n")).numbers("p"), [0.5, 0.25])


def test_a_file_with_no_header(saved):
    table = pr.read_table(saved("1,0.5\n0,0.25\n"), header=False)
    assert table.names == ("x0", "x1")
    assert_array_equal(table["x1"], [0.5, 0.25])


def test_a_code_for_missing_matches_any_spelling_of_its_number(saved):
    table = pr.read_table(saved("a,b\n-1,-1.00\n2,3%\n"), na=-1)
    assert_array_equal([table.numbers("a"), table.numbers("b")], [[np.nan, 2], [np.nan, 0.03]])


def test_identifiers_are_not_merged_as_numbers(saved):
    table = pr.read_table(saved("a,b\n007,12345678901234567890\n7,12345678901234567891\n"))
    assert len(table.categories("a")[1]) == len(table.categories("b")[1]) == 2


def test_lines_are_counted_through_titles_blanks_and_quoted_line_ends(saved):
    table = pr.read_table(saved('Title\n\na,b\n1,"two\nlines"\n\n2,x\noops,y\n3,z\n'))
    with pytest.raises(pr.InputError, match="'oops' on line 8"):
        table.numbers("a")


def test_dates_that_read_either_way_are_refused(saved):
    path = saved("day,x\n01/02/2024,1\n03/02/2024,2\n")
    with pytest.raises(pr.InputError, match=r"'01/02/2024' on line 2.*--dates dmy"):
        pr.read_table(path).times("day")
    assert pr.read_table(path, dates="dmy").times("day")[0] == np.datetime64("2024-02-01")
    assert pr.read_table(path, dates="mdy").times("day")[0] == np.datetime64("2024-01-02")


def test_a_glob_is_one_table_whatever_each_file_looks_like(saved, tmp_path):
    saved("y,p\n1,0.5\n", "a.csv")
    saved("P;Y\n0,25;0\nx;1\n0,75;1\n", "b.csv")
    table = pr.read_table(tmp_path / "*.csv")
    assert_array_equal(table.numbers("p", strict=False), [0.5, 0.25, np.nan, 0.75])
    with pytest.raises(pr.InputError, match=r"line 3 of .*b\.csv"):
        table.numbers("p")
    saved("y,q\n1,0.5\n", "c.csv")
    with pytest.raises(pr.InputError, match="same columns"):
        pr.read_table(tmp_path / "*.csv")


def test_a_name_with_brackets_is_a_file_before_it_is_a_pattern(saved):
    assert_clean(pr.read_table(saved(CLEAN, "table [1].csv")))


def test_parquet_whatever_its_name_and_gzipped(saved):
    file = io.BytesIO()
    pl.read_csv(CLEAN.encode(), try_parse_dates=True).write_parquet(file)
    assert_clean(pr.read_table(saved(file.getvalue())))
    assert_clean(*pr.io.scan_tables(saved(gzip.compress(file.getvalue()))))


TYPED = [ROWS[0]] + [
    [datetime.date.fromisoformat(day), rain == "1", float(p) if p else None, int(hours), place]
    for day, rain, p, hours, place in ROWS[1:]
]


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": TYPED},
        {"data": ROWS},
        {"data": [["Rain"], [], *([None, *row] for row in TYPED)]},
        {"about": [["Made by the weather office"]], "data": TYPED},
        {"data": [row.split(";") for row in RESPELLINGS["thousands points"].splitlines()]},
    ],
    ids=["typed", "text", "offset", "later sheet", "thousands points as text"],
)
def test_workbooks(sheets, tmp_path):
    assert_clean(pr.read_table(workbook(tmp_path / "book.xlsx", **sheets)))


def test_notes_on_a_sheet_speak_of_rows(tmp_path):
    rows = [["Rain"], *TYPED, ["Total", None, 0.445, 4736]]
    above, below = pr.read_table(workbook(tmp_path / "book.xlsx", data=rows)).notes
    assert ("row 1, above" in above, "row 7 ('Total'" in below) == (True, True)


def test_a_number_in_a_sheet_keeps_its_digits_and_is_never_in_doubt(tmp_path):
    rows = [["a", "b"], [1.234, 1e-20], [2.5e3, 0.123456789012345]]
    table = pr.read_table(workbook(tmp_path / "book.xlsx", data=rows))
    assert_array_equal([table["a"], table["b"]], [[1.234, 2500], [1e-20, 0.123456789012345]])


def test_a_sheet_is_chosen_when_several_hold_tables(tmp_path):
    path = workbook(tmp_path / "book.xlsx", old=[["a"], [1], [2]], new=TYPED)
    with pytest.raises(pr.InputError, match=r"'old' and 'new'.*--sheet"):
        pr.read_table(path)
    with pytest.raises(pr.InputError, match="no sheet 'newer'"):
        pr.read_table(path, sheet="newer")
    for sheet in ["NEW", 2, "2"]:
        assert_clean(pr.read_table(path, sheet=sheet))


def test_a_sheets_dates_gain_no_clock_time(tmp_path):
    day = datetime.datetime(2024, 1, 31)
    frame = pl.DataFrame({"day": [day, day], "at": [day, day.replace(hour=9)], "n": [1, 2]})
    frame.write_excel(tmp_path / "days.xlsx")
    table = pr.read_table(tmp_path / "days.xlsx")
    assert table.categories("day")[1] == ["2024-01-31"]
    assert table.categories("at")[1] == ["2024-01-31 00:00:00", "2024-01-31 09:00:00"]


@pytest.mark.parametrize("text", ['[\n {"y": 1, "p": 0.6}\n]', '{"y":1}\n{"y":0}\n'])
def test_json_is_named_as_the_cause(tmp_path, text):
    (tmp_path / "rows").write_text(text)
    with pytest.raises(pr.InputError, match="it is JSON"):
        pr.read_table(tmp_path / "rows")


def test_a_mapping_of_scalars_is_one_row():
    assert pr.evaluate("y", "p", data={"y": "yes", "p": 0.5}).score == 0.25
