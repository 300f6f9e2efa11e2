"""Spreadsheets, as rows of text in which the same rules find the table as in a file of text."""

import functools
import io
import re
import zipfile

import fastexcel
import numpy as np
import polars as pl

from propriety._base.errors import InputError, listing
from propriety._base.types import Ints
from propriety.data.read.delimited import TextCells
from propriety.data.read.layout import numbered

# The library holds every cell up to the last row and column in use, at 32 bytes each.
_MOST_EMPTY_CELLS = 5_000_000
# A cell with a formula: its place, its other attributes and its stored value.
_FORMULA = re.compile(
    rb'<c r="(\w+)"([^>]*)><f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v>([^<]*)</v>|<v ?/>)?</c>'
)
_UNCALCULATED = "#UNCALCULATED!"


def sheet_cells(
    data: bytes, sheet: str | int | None, decimal: str | None
) -> tuple[TextCells, set[int], list[str]]:
    """A sheet's cells, the columns with fractions stored as numbers, and a note on the choice."""
    try:
        book = fastexcel.read_excel(_checked(data) if data.startswith(b"PK") else data)
        name = _only_table(book) if sheet is None else _named(book.sheet_names, sheet)
        readings = [
            _load(book, name, dtype).to_polars() for dtype in ("string", "float", "boolean")
        ]
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"it is an Office file, but no readable workbook ({reason}).") from error
    columns, stored = {}, set()
    for j, (words, values, truths) in enumerate(zip(*readings, strict=True)):
        # The text "1.10" has a reading as a float too, but only a number has one as a truth.
        is_number = truths.is_not_null() & words.str.contains(r"^-?\d{1,15}(\.\d+)?$")
        # The library rounds a number's text, so its digits are taken from the number itself.
        digits = values.cast(pl.String).str.strip_suffix(".0")
        if digits.filter(is_number).str.contains(".", literal=True).any():
            stored.add(j)
        if not words.str.contains(r"^\d{4}-\d\d-\d\d .*[1-9]").any():  # Dates with no clock time.
            words = words.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
        words = words.str.normalize("NFC").str.replace_all("\xa0", " ").str.strip_chars()
        digits = digits.str.replace(".", decimal or ".", literal=True)
        columns[str(j)] = digits.zip_with(is_number, words.replace("", None))
    frame = pl.DataFrame(columns)
    cells = TextCells(frame, np.arange(len(frame)) + 1, np.full(len(frame), frame.width))
    chosen = sheet is None and len(book.sheet_names) > 1
    return cells, stored, [f"Read the sheet {name!r}, the only one with a table."] * chosen


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _checked(data: bytes) -> bytes:
    """An XLSX file in which each formula that was never calculated is marked as text.

    A program that leaves the calculation to a spreadsheet stores no value for a formula or, if it
    asks for a full calculation on loading, 0 for every one. The library would read them as stored.
    """
    archive = zipfile.ZipFile(io.BytesIO(data))
    names, marked = archive.namelist(), {}
    book = b"".join(archive.read(name) for name in names if name.endswith("workbook.xml"))
    for name in (name for name in names if re.search(r"worksheets/[^/]*$", name)):
        _refuse_stray_cells(xml := archive.read(name))
        stored = {value for _, _, value in _FORMULA.findall(xml)} if b"</f>" in xml else set()
        deferred = stored <= {b"", b"0"} and re.search(rb'fullCalcOnLoad="[1t]', book)
        if unknown := stored & ({b"", b"0"} if deferred else {b""}):
            marked[name] = _FORMULA.sub(functools.partial(_marked, unknown), xml)
    if not marked:
        return data
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as written:
        for name in names:
            written.writestr(name, marked.get(name) or archive.read(name))
    return copy.getvalue()


def _marked(unknown: set[bytes], cell: re.Match[bytes]) -> bytes:
    # A formula whose result is the empty text has been calculated.
    if (cell[3] or b"") not in unknown or (b't="str"' in cell[2] and not cell[3]):
        return cell[0]
    return b'<c r="%b" t="inlineStr"><is><t>%b</t></is></c>' % (cell[1], _UNCALCULATED.encode())


def uncalculated(columns: dict[str, pl.Series], rows: Ints) -> dict[str, str]:
    """The refusal of each column that has formulas with no value."""
    return {
        name: f"Column {name!r} has formulas that were never calculated, on "
        f"{numbered(rows[marks].tolist(), 'row')}. Open the workbook in a spreadsheet and save it."
        for name, cells in columns.items()
        if (marks := cells.eq_missing(_UNCALCULATED).to_numpy()).any()
    }


def _refuse_stray_cells(xml: bytes) -> None:
    last = re.match(rb'row r="(\d+)', xml[xml.rfind(b'row r="') :][:30])
    letters = next((n for n in (3, 2) if re.search(rb'c r="[A-Z]{%d}' % n, xml)), 1)
    if last and int(last[1]) * 26**letters > _MOST_EMPTY_CELLS:
        cells = re.findall(rb'c r="([A-Z]+)(\d+)"[^>/]*>', xml) or [(b"A", b"1")]
        right = max(cells, key=lambda cell: (len(cell[0]), cell[0]))
        width = sum(26**place * (code - 64) for place, code in enumerate(right[0][::-1]))
        if width * int(cells[-1][1]) > max(_MOST_EMPTY_CELLS, 20 * len(cells)):
            far = dict.fromkeys(b"".join(cell).decode() for cell in (right, cells[-1]))
            raise InputError(
                f"a sheet is almost empty, yet reaches to cell {listing(far)}. Delete any stray "
                "cell that lies far from the table."
            )


def _named(names: list[str], sheet: str | int) -> str:
    for name in names:
        if isinstance(sheet, str) and name.casefold() == sheet.casefold():
            return name
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise InputError(
        f"it has no sheet {sheet!r}. Its sheets, from 1, are {listing(map(repr, names), 20)}."
    )


def _only_table(book: fastexcel.ExcelReader) -> str:
    """The one visible sheet that has more than a few cells or prose, or else that has any cells."""
    names, filled, tables = book.sheet_names, [], []
    for name in names if len(names) > 1 else ():
        loaded = _load(book, name, "string")
        if loaded.visible == "visible" and loaded.height:
            filled.append(name)
            frame = loaded.to_polars().head(200)
            cells = pl.concat(frame.get_columns()).drop_nulls()
            numeric = any(column.cast(float, strict=False).count() > 1 for column in frame)
            if numeric or (len(cells) > 5 and 3 * cells.str.contains(" .* ").sum() < len(cells)):
                tables.append(name)
    found = tables or filled or names[:1]
    if len(found) > 1:
        raise InputError(
            f"the sheets {listing(map(repr, found), 20)} each hold a table. Choose one with "
            "--sheet NAME (sheet= in Python)."
        )
    return found[0]
