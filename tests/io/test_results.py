"""Results written as CSV, Parquet, JSON and HTML."""

import csv
import json
import os
import stat
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

import propriety as pr
from propriety._base.files import atomic_write
from propriety._base.result import Grid, Result, result


@result
class Rows(Result):
    rows: list

    def summary(self):
        return [f"About {self.rows[0]['name']}", Grid(self.rows, self.rows[0]["name"])]

    def records(self):
        return self.rows


NUMBERS = Rows(
    rows=[
        {"name": "é", "x": np.float64(0.1) + 0.2, "n": np.int64(2), "best": ["a", "b"]},
        {"name": "b", "x": np.inf, "n": None, "best": []},
        {"name": "c", "x": np.nan, "n": -3, "best": ("c",)},
    ],
    notes=("A note.",),
)


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.parquet"])
def test_a_table_reads_back_exactly(name, tmp_path):
    pr.io.write_result(NUMBERS, tmp_path / name)
    table = pr.read_table(tmp_path / name)
    np.testing.assert_array_equal(table["x"], [0.1 + 0.2, np.inf, np.nan])
    np.testing.assert_array_equal(table["n"], [2, np.nan, -3])
    assert table["name"].tolist() == ["é", "b", "c"]
    assert table["best"].tolist() == ["a, b", None, "c"]


def test_json_is_strict(tmp_path):
    pr.io.write_result(NUMBERS, tmp_path / "out.json")
    found = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    assert [row["x"] for row in found["records"]] == [0.1 + 0.2, "inf", None]
    assert found["notes"] == ["A note."]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        *((text, f"'{text}") for text in ["=1+1", "+A1", "-1+2", "@SUM(1)", " =1", "\tx", "＝1"]),
        ("a;=1+1", "a;'=1+1"),
        *((text, text) for text in ["-1", "+0.5", "a=b", "a; b"]),
    ],
)
def test_text_cannot_run_as_a_formula(text, written, tmp_path):
    rows = Rows(rows=[{"name": text, text: -1.5}])
    pr.io.write_result(rows, tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [["name", written], [written, "-1.5"]]
    pr.io.write_result(rows, tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["name"][0] == text


@pytest.mark.parametrize(
    ("name", "message"), [("out.xlsx", "must end in"), ("absent/out.csv", "does not exist")]
)
def test_a_bad_name_is_refused(name, message, tmp_path):
    with pytest.raises(pr.InputError, match=message):
        pr.io.write_result(NUMBERS, tmp_path / name)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), pr.InputError)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(failure, seen, tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")

    def write():
        with atomic_write(path) as file:
            file.write(b"new")
            raise failure

    with pytest.raises(seen):
        write()
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["out.csv"])


def test_a_replaced_file_keeps_its_link_and_permissions(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(0o600)
    link.symlink_to(real)
    pr.io.write_result(NUMBERS, link)
    assert link.is_symlink()
    assert real.read_text("utf-8").startswith("name,")
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.words = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words += data


def test_a_page_is_self_contained_and_keeps_names_as_text():
    def page(name):
        forecasts = {name: [0.8, 0.0, 0.0, 0.4]}  # Its infinite log score gets a note.
        return Page(pr.report.to_html(pr.evaluate([1, 0, 1, 0], forecasts), title=name))

    name = r'"><b class=x>{{ 7 * 7 }} $\nosuch$ &amp;'
    marked, plain = page(name), page("plain")
    assert marked.tags == plain.tags
    assert marked.words.count(name) == plain.words.count("plain") > 3
    assert marked.links
    assert all(link.startswith("data:image/png;") for link in marked.links)


def test_a_notebook_keeps_names_as_text():
    name = "<i>x</i>"
    page = Page(Rows(rows=[{"name": name, name: 1}], notes=(name,))._repr_html_())
    assert page.words.count(name) == 5


def test_a_long_table_is_cut_and_says_so():
    page = Page(pr.report.to_html(Rows(rows=[{"name": "a"}] * 2001)))
    assert "The first 2000 of 2001 rows" in page.words
