"""Spreadsheets. A sheet is spelt out as CSV, so that one set of rules finds the table in it."""

import fastexcel
import polars as pl

from propriety._base.errors import InputError, listing


def sheet_as_csv(data: bytes, sheet: str | int | None, decimal: str | None) -> str:
    """A sheet as a line for each row, with semicolons; by default, the only one with a table."""
    try:
        book = fastexcel.read_excel(data)
        name = _only_table(book) if sheet is None else _named(book.sheet_names, sheet)
        readings = [_cells(book, name, dtype) for dtype in ("string", "float", "boolean")]
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"it is not a readable workbook ({str(error).splitlines()[0]})."
        ) from error
    columns = []
    for words, values, truths in zip(*readings, strict=True):
        # The text of a number cell is rounded, so take its digits from the number itself.
        digits = (
            values.cast(pl.String)
            .str.strip_suffix(".0")
            .str.replace(".", decimal or ".", literal=True)
        )
        # A fourth decimal shows that the point in 1.234 is not one that groups thousands.
        digits = digits.str.replace(r"^(-?[1-9]\d{0,2}\.\d{3})$", "${1}0")
        # Text such as "1.234" has a reading as a float, but only a real number has one as a truth.
        rounded = truths.is_not_null() & words.str.contains(r"^-?\d{1,15}(\.\d+)?$")
        words = words.str.replace_all(r"[\r\n]+", " ")
        if not words.str.contains(r"^\d{4}-\d\d-\d\d .*[1-9]").any():  # Dates with no clock time.
            words = words.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
        columns.append(digits.zip_with(rounded, words))
    return pl.DataFrame(columns).write_csv(include_header=False, separator=";") if columns else ""


def _cells(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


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
    """The one visible sheet that has a column of numbers, or else the one that has any cells."""
    names = book.sheet_names
    if len(names) == 1:
        return names[0]
    filled, tables = [], []
    for name in names:
        loaded = book.load_sheet(name, header_row=None, dtypes="float")
        if loaded.visible == "visible" and loaded.height:
            filled.append(name)
            if any(column.count() > 1 for column in loaded.to_polars()):
                tables.append(name)
    found = tables or filled or names[:1]
    if len(found) > 1:
        raise InputError(
            f"the sheets {listing(map(repr, found), 20)} each hold a table. Choose one with "
            "--sheet NAME (sheet= in Python)."
        )
    return found[0]
