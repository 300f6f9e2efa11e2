"""Properties of the table reader, on generated files."""

import contextlib
import csv
import io
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import propriety as pr
from propriety.data.read import delimited

numbers = st.none() | st.floats(allow_nan=False, allow_infinity=False) | st.integers(-999, 999)
words = st.text('abé€ ,;|\t"\n', max_size=8).map(lambda middle: f"x{middle}z")
records = st.lists(st.tuples(st.floats(0, 0.9), words, numbers), min_size=1, max_size=60)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


@contextlib.contextmanager
def blocks_of(size):
    with mock.patch.object(delimited, "BLOCK", size):
        yield


@settings(max_examples=50)
@given(
    records,
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(path, rows, mark, point, end, encoding, quoting):
    def spell(number):
        return "" if number is None else repr(number).replace(".", point)

    rows = [(0.25, "xz", 1), *rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=mark, lineterminator="\n", quoting=quoting)
    writer.writerows([("p", "name", "n"), *((spell(p), name, spell(n)) for p, name, n in rows)])
    path.write_bytes(text.getvalue().replace("\n", end).encode(encoding))
    table = pr.read_table(path)
    p, names, n = zip(*rows, strict=True)
    assert_array_equal(table.numbers("p"), p)
    assert_array_equal(table.numbers("n"), np.array(n, float))
    assert table["name"].tolist() == list(names)


@settings(max_examples=15)
@given(
    st.dictionaries(
        st.integers(0, 399),
        st.sampled_from(["", "NA", "n/a", "7%", "oops", " 3 ", '"4"', '"a\nb"', "1e-300", "nan"]),
        max_size=3,
    ),
    st.sets(st.integers(0, 399), max_size=2),
)
def test_blocks_change_neither_values_nor_line_numbers(path, odd, blanks):
    lines = ("\n" * (i in blanks) + f"{i},{odd.get(i, i / 7)},é{i % 3}\n" for i in range(400))
    path.write_text("i,x,group\n" + "".join(lines), "utf-8")

    def contents(parts):
        rows = [
            [t.numbers("x", strict=False), t.bad_cells("x"), t.row_numbers(range(len(t)))]
            for t in parts
        ]
        return np.concatenate(rows, axis=1)

    expected = contents([pr.read_table(path)])
    assert expected.shape == (3, 400)
    with blocks_of(2000):
        batches = list(pr.io.scan_tables(path))
        assert len(batches) > 3
        assert_array_equal(contents(batches), expected)
        assert_array_equal(contents([pr.read_table(path)]), expected)


PIECES = [*'\n\n\n,,,;\t|" #.%-10a\r\0é', "NA", "Total", "yes", "1,234", "---", "1/2/24", "sep=;"]
text_like = st.lists(st.sampled_from(PIECES), max_size=30).map(lambda x: "".join(x).encode())
starts = st.sampled_from([b"", b"PAR1", b"PK\x03\x04", b"\x1f\x8b", b"\xff\xfe", b"a,b\n"])
binary = st.tuples(starts, st.binary(max_size=30)).map(b"".join)


@settings(max_examples=200)
@given(text_like | text_like.map(b"a,b\n1,2\n".__add__) | binary, st.booleans())
def test_any_bytes_give_a_table_or_our_own_error(path, content, header):
    path.write_bytes(content)
    with contextlib.suppress(pr.InputError):
        table = pr.read_table(path, header=header)
        assert repr(table)
        for name in table:
            assert len(table.categories(name)[0]) == len(table)
            for read in (table.numbers, table.binary, table.times):
                with contextlib.suppress(pr.InputError):
                    assert len(read(name)) == len(table)
