"""Inputs whose meaning a reader could get wrong without any error, in Python and in commands."""

import bz2
import datetime
import decimal
import gzip
import io
import json
import lzma
import pickle
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

import propriety as pr
from propriety.data.read import delimited
from propriety.data.table import Table


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def answer(cli):
    def run(*args):
        status, out, err = cli(*args, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


def one(*cells):
    return Table.of({"x": list(cells)})


def spelt(table, name):
    codes, labels = table.labels(name)
    return [labels[code] if code >= 0 else None for code in codes]


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for place, value in cells.items():
                sheet.write_column(place, value)
    return path


def test_ids_that_spell_one_number_stay_apart(saved, tmp_path, answer):
    ids = ["2.1", "2.10", "2.100", "2.10"]
    text = saved("ring\n" + "\n".join(ids))
    sheet = workbook(tmp_path / "b.xlsx", data={"A1": ["ring", *ids]})
    for table in (pr.read_table(text), pr.read_table(sheet), Table.of({"ring": ids})):
        assert spelt(table, "ring") == ids
    assert answer("population", text, "--id", "ring") == answer(
        "population", saved("ring\na\nb\nc\nb\n", "words.csv"), "--id", "ring"
    )


def test_text_is_kept_in_late_batches_and_across_files(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 500)
    path = saved("v,y\n" + "1.1,0\n" * 300 + "1.10,1\n", "a.csv")
    saved("v;y\n1.100;1\n", "b.csv")
    assert spelt(list(pr.io.scan_tables(path))[-1], "v")[-1] == "1.10"
    assert pr.read_table(tmp_path / "*.csv").labels("v")[1] == ["1.1", "1.10", "1.100"]


HUGE = [10**18 + 3 * k for k in range(9)]


@pytest.mark.parametrize(
    "column",
    [
        [*HUGE, None],
        pd.Series([*HUGE, None], dtype="Int64"),
        pd.Categorical([*HUGE, None], HUGE),
        pd.Series(HUGE, dtype="category"),
        pl.Series([*HUGE, None]),
        pl.Series([10**6 * k for k in HUGE], dtype=pl.Int128),
        pa.array([*HUGE, None]),
        pa.array([*HUGE, None]).dictionary_encode(),
    ],
)
def test_huge_ids_stay_apart(column):
    assert len(Table.of({"id": column}).categories("id")[1]) == 9


def test_a_usual_code_for_missing_can_be_a_label(saved, answer):
    path = saved("area,y,p\nNA,1,0.5\nEU,0,0.25\nNA,0,NA\n")
    assert spelt(pr.read_table(path), "area") == [None, "EU", None]
    table = pr.read_table(path, not_na={"area": "NA"})
    assert spelt(table, "area") == ["NA", "EU", "NA"]
    assert_array_equal(table.numbers("p"), [0.5, 0.25, np.nan])
    assert answer("score", path, "--outcome", "y", "--by", "area", "--not-na", "area=NA")["n"] == 2


@pytest.mark.parametrize(
    "na", [{"Pain": 99}, {"pain": [98, "99"]}, "pain=99", ["-1", "pain = 99.0"]]
)
def test_a_code_for_missing_in_one_column(na, saved, tmp_path):
    path = saved("pain,age\n99,99\n3,40\n")
    pl.read_csv(path).write_parquet(tmp_path / "t.parquet")
    for file in (path, tmp_path / "t.parquet"):
        table = pr.read_table(file, na=na)
        assert_array_equal([table["pain"], table["age"]], [[np.nan, 3], [99, 40]])
        assert next(pr.io.scan_tables(file, ["age"], na=na)).names == ("age",)
        with pytest.raises(pr.InputError, match="no column 'pian'"):
            pr.read_table(file, na="pian=99")


def test_where_selects_rows_and_counts_the_others(saved, answer, tmp_path):
    path = saved("v,h,y,p\n1.1,1,1,0.5\n1.10,1,0,0.25\n1.10,2,1,0.75\n1.10,3,0,oops\n", "a.csv")
    table = pr.read_table(path, where={"v": "1.10", "h": [1, 2.0]})
    assert (table["p"].tolist(), table.where([0, 1])) == ([0.25, 0.75], "lines 3 and 4")
    options = ["--outcome", "y", "--forecast", "p", "--where", "v=1.10", "--where", "h=2"]
    result = answer("score", path, *options)
    assert (result["n"], result["dropped"]) == (1, 3)
    saved("v,h,y,p\n2,1,1,0.5\n", "b.csv")
    assert len(pr.read_table(tmp_path / "*.csv", where="v=2")) == 1
    with pytest.raises(pr.InputError, match=r"No row has h=7.*holds '1', '2' and '3'"):
        pr.read_table(path, where="h=7")
    with pytest.raises(pr.InputError, match="COLUMN=VALUE"):
        pr.read_table(path, where="h")


def test_a_declared_order_survives_every_container(tmp_path):
    scale = ("none", "some", "lots", "all")
    frame = pd.DataFrame({"x": pd.Categorical(["lots", None, "none"], scale, ordered=True)})
    enum = pl.DataFrame({"x": ["lots", None, "none"]}, {"x": pl.Enum(scale)})
    frame.to_parquet(tmp_path / "1"), frame.to_feather(tmp_path / "2")
    enum.write_parquet(tmp_path / "3"), enum.write_ipc(tmp_path / "4")
    files = [*map(pr.read_table, tmp_path.iterdir()), pr.read_table(tmp_path / "*")]
    for table in [*map(Table.of, (frame, enum, pa.table(frame))), *files]:
        table = pickle.loads(pickle.dumps(table.take(slice(3))))
        assert (table.order("x"), table.labels("x")[1]) == (scale, ["none", "lots"])
    listed = Table.of({"x": pd.Categorical(["none"], scale)})
    assert (listed.order("x"), listed.order("x", ordered=False)) == (None, scale)


@pytest.mark.parametrize("slip", ["N", "T", "y", "no", "TRUE"])
def test_a_word_for_yes_or_no_among_numbers_is_a_bad_cell(slip, saved, cli):
    assert one("0.5", "1", slip).bad_cells("x").tolist() == [False, False, True]
    status, _, error = cli("score", saved(f"y,p\n1,0.5\n0,0.2\n1,{slip}\n"), "--outcome", "y")
    assert (status, f"{slip!r} on line 4" in error) == (2, True)


@pytest.mark.parametrize("unused", ["3,4", "0,1", "07.2021", "0.9", "2.10", "1,200.5 kg"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("cell", ["4,500", "4.500"])
def test_an_unused_column_never_changes_a_number(unused, delimiter, cell, saved):
    def read(other):
        try:
            text = f'a{delimiter}b\n"{cell}"{delimiter}"{other}"\n'
            return pr.read_table(saved(text)).numbers("a")[0]
        except pr.InputError:
            return "asks"

    # Between commas, 0.9 shows that the file is written in the usual way.
    if (delimiter, unused) != (",", "0.9"):
        assert read(unused) in (read("word"), "asks")


def test_a_columns_own_spelling_may_show_that_a_mark_groups_thousands(saved):
    assert pr.read_table(saved('n,b\n750,"1,2"\n"14,000","1,3"\n'))["n"].tolist() == [750, 14000]
    assert pr.read_table(saved("n;b\n750;x\n14.000;y\n"))["n"].tolist() == [750, 14000]


def test_a_late_batch_keeps_the_decimal_mark_of_its_column(saved, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 100)
    path = saved("a\tb\n" + "12,5\tx\n" * 5 + "1,250\tx\n" * 60)
    assert [table.numbers("a")[-1] for table in pr.io.scan_tables(path)][-1] == 1.25


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["2021.9", "2021.10", "2022.1"], ["2021-09", "2021-10", "2022-01"]),
        (["12.2020", "01.2021"], ["2020-12", "2021-01"]),
        (["31012021", "1022021"], ["2021-01-31", "2021-02-01"]),
        (["30/01/21", "02/02/21", "03/02/21"], ["2021-01-30", "2021-02-02", "2021-02-03"]),
        (["Nov-21", "Dec-21", "Jan-22"], ["2021-11", "2021-12", "2022-01"]),
    ],
)
def test_short_dates_are_read_in_their_order(cells, days):
    assert_array_equal(one(*cells).times("x"), np.array(days, "datetime64[us]"))


@pytest.mark.parametrize(
    ("cells", "order"),
    [(["21-03-30", "21-03-31", "21-04-01"], "ymd"), (["Mar-30", "Mar-31", "Apr-01"], "mdy")],
)
def test_short_dates_that_read_two_ways_are_asked_about(cells, order):
    with pytest.raises(pr.InputError, match=f"--dates {order}"):
        one(*cells).times("x")
    assert (np.diff(Table({"x": cells}, dates=order).times("x")) == np.timedelta64(1, "D")).all()


def test_days_with_no_year_are_refused_if_they_may_cross_one():
    with pytest.raises(pr.InputError, match="not in one year's order"):
        Table({"x": ["30 Dec", "31 Dec", "1 Jan"]}, dates="dmy").times("x")


def test_a_decimal_is_the_float_nearest_to_its_digits(tmp_path):
    frame = pa.table({"p": pa.array([decimal.Decimal("0.70"), decimal.Decimal("0.35"), None])})
    pq.write_table(frame, tmp_path / "t")
    for table in (Table.of(frame), Table.of(pl.from_arrow(frame)), pr.read_table(tmp_path / "t")):
        assert_array_equal(table.numbers("p"), [0.7, 0.35, np.nan])


@pytest.mark.parametrize(
    "form", ["£{},500", "{} ml", "{}kg", "EUR {}", "{} €", "2{} kg/m2", "(${}00)", "kr. {}00"]
)
def test_amounts_with_units_are_no_categories(form, saved, cli):
    rows = "".join(f'{k * 7 % 5},"{form.format(1 + k % 4)}"\n' for k in range(12))
    status, _, error = cli("fit", "counts", saved("k,x\n" + rows), "--formula", "k ~ x")
    assert (status, "Units and currency" in error) == (2, True)


@pytest.mark.parametrize(
    "cells",
    [["3rd", "4th", "5th", "6th"], ["1a", "1b", "2a", "2b"], ["1 Low", "2 High"], ["A1", "A2"]],
)
def test_labels_with_digits_are_no_amounts(cells):
    assert one(*cells).kind("x") == "text"


WARDS = ["Ash,14,310", "Elm,5,120", "Oak,21,405", "Fir,9,260", "Yew,17,333", "Box,2,95"]
HALVES = ["Östen,40,835", "Väst,28,688"]


@pytest.mark.parametrize(
    "rows",
    [
        ["Gesamt,68,1523", *WARDS],
        [*WARDS[:3], ",68,1523", *WARDS[3:]],
        [*WARDS, "Все,68,1523", "Quelle: eigene Daten,,"],
        [*WARDS[:3], HALVES[0], *WARDS[3:], HALVES[1]],
        ["All,68,1523", HALVES[0], *WARDS[:3], HALVES[1], *WARDS[3:]],
        [*WARDS, "Somme,68,1523", "Moyenne,11.33,253.8", "Écart-type,7.28,122.8"],
    ],
)
def test_totals_are_told_by_arithmetic_and_counted(rows, saved, answer):
    formula = ["--formula", "falls ~ log(days)"]
    clean = answer("fit", "counts", saved("\n".join(["ward,falls,days", *WARDS])), *formula)
    path = saved("\n".join(["ward,falls,days", *rows]))
    result = answer("fit", "counts", path, *formula)
    assert result["parameters"] == clean["parameters"]
    assert result["dropped"] == sum(not row.endswith(",") for row in rows) - 6
    assert "totals or means" in " ".join(result["notes"])
    assert len(pr.read_table(path, totals="keep")) == 6 + result["dropped"]


def test_a_doubtful_total_is_asked_about(saved):
    path = saved("site,n\na,11\nb,25\nc,6\nd,42\n")
    with pytest.raises(pr.InputError, match=r"line 5.*--totals drop.*--totals keep"):
        pr.read_table(path)
    assert [len(pr.read_table(path, totals=choice)) for choice in ("drop", "keep")] == [3, 4]


def test_a_long_tables_total_is_found(saved):
    rows = "".join(f"{k % 7},{k % 11}\n" for k in range(77 * 300))
    assert len(pr.read_table(saved(f"a,b\n{rows}{3 * 23100},{5 * 23100}\n"))) == 23100


def test_a_name_does_not_make_a_total(saved):
    table = pr.read_table(saved("firm,y,p\nBP,1,0.7\nEni,0,0.2\nShell,0,0.3\nTotal,1,0.4\n"))
    assert (len(table), table.notes) == (4, ())


def test_a_second_header_is_left_out_or_asked_about(saved):
    rows = [f"{'Often' if k % 3 else 'Never'},{'Red' if k % 2 else 'Blue'}" for k in range(20)]
    table = pr.read_table(
        saved("id,a,b\n,Antwort,Antwort\n" + "".join(f"{k},{x}\n" for k, x in enumerate(rows)))
    )
    assert (table.labels("a")[1], sum(table.left_out.values())) == (["Never", "Often"], 1)
    path = saved("\n".join(["a,b", "How often?,Which colour?", *rows]))
    with pytest.raises(pr.InputError, match="--header-rows 2"):
        pr.read_table(path)
    assert [len(pr.read_table(path, header_rows=count)) for count in (1, 2)] == [21, 20]


@pytest.mark.parametrize(
    "text", ["1\t870\n2\t95\n", "0,1\n1,1\n1,0\n", "Ann,3\nBo,1\n", "4\n2\n1\n"]
)
def test_a_header_made_of_values_is_asked_about(text, saved):
    with pytest.raises(pr.InputError, match=r"--no-header.*--header-rows 1"):
        pr.read_table(saved(text))
    assert len(pr.read_table(saved(text), header=False)) == text.count("\n")
    assert len(pr.read_table(saved(text), header_rows=1)) == text.count("\n") - 1


@pytest.mark.parametrize(
    "text",
    ["y,1,2\n1,0.5,0.5\n", "0,1,2\n" + "0,1,1\n1,0,0\n" * 6, "land,2019,2020\na,0.5,0.25\n"],
)
def test_names_that_number_the_columns_are_names(text, saved):
    assert ",".join(pr.read_table(saved(text)).names) == text.split()[0]


def test_every_sheet_with_a_table_counts_and_prose_does_not(tmp_path):
    ids, about = {"A1": ["id", *"abcabd"]}, {"A1": ["Made by the ringing office"] * 8}
    assert len(pr.read_table(workbook(tmp_path / "a.xlsx", about=about, birds=ids))) == 6
    path = workbook(tmp_path / "b.xlsx", birds=ids, demo={"A1": ["n", 1, 2]})
    with pytest.raises(pr.InputError, match="--sheet"):
        pr.read_table(path)


def test_a_stray_cell_is_passed_over_or_if_far_off_named(tmp_path):
    table = {"A1": ["y", *[0, 1] * 10], "B1": ["p", *[0.3] * 20]}
    for place in ("F9", "H500"):
        near = pr.read_table(workbook(tmp_path / "a.xlsx", data=table | {place: ["x"]}))
        assert (near.names, len(near)) == (("y", "p"), 20)
    with pytest.raises(pr.InputError, match="cell WWW900000"):
        pr.read_table(workbook(tmp_path / "b.xlsx", data=table | {"WWW900000": [1]}))


def test_an_index_is_no_variable(tmp_path):
    frame = pd.DataFrame({"y": [1, 0, 1], "p": [80, 30, 55]}, index=[40, 7, 93])
    frame.to_csv(tmp_path / "1"), frame.to_parquet(tmp_path / "2"), frame.to_feather(tmp_path / "3")
    frame.rename_axis("case").to_parquet(tmp_path / "4")
    for table in [*map(pr.read_table, tmp_path.iterdir()), Table.of(pd.read_csv(tmp_path / "1"))]:
        assert table.names == ("y", "p")
        assert table[table.index_names[0]].tolist() == [40, 7, 93]


def test_columns_may_be_named_by_numbers():
    frame = pd.DataFrame({0: [1, 0], 1: [0.75, 0.5]})
    assert Table.of(frame).numbers(1).tolist() == [0.75, 0.5]
    assert pr.evaluate(0, 1, "brier", data=frame).score == (0.25**2 + 0.5**2) / 2


def test_record_batches_zones_and_unused_columns_of_any_type(tmp_path):
    noon = datetime.datetime(2024, 5, 1, 12)
    frame = pa.table(
        {
            "y": [1, 0],
            "p": [0.75, 0.5],
            "at": pa.array([noon] * 2, pa.timestamp("us", "+05:45")),
            "kind": pa.array(["a", "b"]).dictionary_encode(),
            "lists": [[1], [2, 3]],
            "bytes": [b"\xff", b""],
            "pairs": [{"a": 1}, None],
        }
    )
    pq.write_table(frame, tmp_path / "t")
    for data in (
        frame.to_batches()[0],
        frame.to_batches(1),
        frame.to_reader(),
        pr.read_table(tmp_path / "t"),
    ):
        assert pr.evaluate("y", "p", "brier", data=data).score == (0.25**2 + 0.5**2) / 2
    for table in (Table.of(frame), Table.of(frame.to_pandas()), pr.read_table(tmp_path / "t")):
        assert table.times("at")[0] == np.datetime64(noon)


class Tensor:
    """What we use of a PyTorch tensor: it gives no array while it has gradients or is bfloat16."""

    ndim = 1

    def __init__(self, values, dtype="torch.bfloat16", gradients=True):
        self.values, self.dtype, self.gradients = values, dtype, gradients

    def __len__(self):
        return len(self.values)

    def detach(self):
        return Tensor(self.values, self.dtype, False)

    def cpu(self):
        return self

    def float(self):
        return Tensor(self.values, "torch.float32", self.gradients)

    def numpy(self):
        assert (self.dtype, self.gradients) == ("torch.float32", False)
        return np.float32(self.values)


def test_tensors_with_gradients_or_in_bfloat16():
    assert Table.of({"p": Tensor([0.5, 0.25])}).numbers("p").tolist() == [0.5, 0.25]


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    "pack", [lzma.compress, bz2.compress, lambda x: zipped(a=x, **{"__MACOSX/._a": b"\0"})]
)
def test_compressed_files(pack, saved):
    feather = pl.DataFrame({"a": [0.5], "b": ["é"]}).write_ipc(None).getvalue()
    for content in ("a,b\n0.5,é\n".encode(), feather):
        assert pr.read_table(saved(pack(content))).to_frame().rows() == [(0.5, "é")]
        with pytest.raises(pr.InputError, match="damaged or cut short"):
            pr.read_table(saved(pack(content)[:-15]))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"%PDF-1.7\n\xe2\xe3", "a PDF document"),
        (b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        (b"SQLite format 3\0", "SQLite"),
        (gzip.compress(b"X\n\0\0\0\x03", mtime=0), "an R data file"),
        (pickle.dumps({"a": [1]}), "pickle"),
        (b"\x28\xb5\x2f\xfd\0", "Zstandard"),
        (b"<!DOCTYPE html>\n<p>a,b", "HTML"),
        (zipped(a="1", b="2"), "zip archive of a and b"),
        (zipped(**{"[Content_Types].xml": "", "word/document.xml": ""}), "Office file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_named(content, name, saved):
    with pytest.raises(pr.InputError, match=name) as refusal:
        pr.read_table(saved(content))
    assert "--encoding" not in str(refusal.value)


@pytest.mark.parametrize("name", ["PAR1", "BMI", "ORCID", "ncols", "X"])
def test_a_header_may_start_as_a_format_does(name, saved):
    assert pr.read_table(saved(f"{name},b\n1,2\n")).names == (name, "b")


@pytest.mark.parametrize("program", ["sav", "dta"])
def test_spss_and_stata_labels_and_missing_codes(program, tmp_path, saved):
    library, path = pytest.importorskip("pyreadstat"), tmp_path / "survey"
    code = 99 if program == "sav" else "a"
    frame = pd.DataFrame({"mood": [3, 1, code, 2], "vote": [1, 2, 2, 1], "age": [30, 90, 41, 52]})
    labels = {"mood": {1: "poor", 2: "fair", 3: "good"}, "vote": {1: "Yes", 2: "No"}}
    labels["age"] = {90: "90 or more"}
    missing = {"missing_ranges" if program == "sav" else "missing_user_values": {"mood": [code]}}
    getattr(library, f"write_{program}")(frame, str(path), variable_value_labels=labels, **missing)
    table = pr.read_table(path)
    assert spelt(table, "mood") == ["good", "poor", None, "fair"]
    assert table.order("mood") == ("poor", "fair", "good")
    assert_array_equal(table.numbers("mood"), [3, 1, np.nan, 2])
    assert (table.binary("vote").tolist(), table["age"][1]) == ([1, 0, 0, 1], 90)
    with pytest.raises(pr.InputError, match="damaged or cut short"):
        pr.read_table(saved(path.read_bytes()[:200]))


@pytest.mark.parametrize("delimiter", ",\t")
def test_points_that_may_group_thousands_are_asked_about(saved, delimiter):
    path = saved("k,x\n1,750\n2,1.250\n4,2.437\n9,980\n".replace(",", delimiter))
    with pytest.raises(pr.InputError, match="--decimal"):
        pr.read_table(path).numbers("x")
    assert pr.read_table(path, decimal=",").numbers("x").tolist() == [750, 1250, 2437, 980]
    assert pr.read_table(path, decimal=".").numbers("x")[1] == 1.25
    assert pr.read_table(saved("k,x\n1,750\n2,1.25\n4,2.437\n")).numbers("x")[1] == 1.25


@pytest.mark.parametrize("delimiter", " ,\t")
def test_the_header_that_numpy_writes(tmp_path, delimiter):
    path, rows = tmp_path / "table.txt", [[1, 0.25], [0, 0.5], [1, 0.875]]
    np.savetxt(path, rows, delimiter=delimiter, header=f"y{delimiter}p")
    table = pr.read_table(path)
    assert table.names == ("y", "p")
    assert table.numbers("p").tolist() == [0.25, 0.5, 0.875]
