"""Spreadsheets, as rows of text in which the same rules find the table as in a file of text."""

import fastexcel
import numpy as np
import polars as pl

from propriety._base.errors import InputError, listing
from propriety.data.read.delimited import TextCells
from propriety.data.read.xlsx import checked


def sheet_cells(
    data: bytes, sheet: str | int | None, decimal: str | None
) -> tuple[TextCells, set[int], list[str]]:
    """A sheet's cells, the columns with fractions stored as numbers, and a note on the choice."""
    try:
        book = fastexcel.read_excel(checked(data) if data.startswith(b"PK") else data)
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
