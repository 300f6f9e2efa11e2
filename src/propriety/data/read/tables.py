"""The one table reader, for a whole file or in batches."""

import contextlib
import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, Literal, TypeAlias

import polars as pl

from propriety._base.errors import InputError
from propriety._base.files import PathLike
from propriety._base.forks import require_polars_threads
from propriety.data.read import formats
from propriety.data.read.options import ReadOptions, Selection
from propriety.data.read.text import text_tables
from propriety.data.scan import Scan
from propriety.data.table import Table

Values: TypeAlias = Mapping[Any, object] | Iterable[object] | str | float


def read_table(
    path: PathLike,
    *,
    na: Values = (),
    not_na: Values = (),
    where: Values = (),
    sheet: str | int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    header: bool = True,
    header_rows: int | None = None,
    totals: Literal["keep", "drop"] | None = None,
) -> Table:
    """Read delimited text, a spreadsheet, Parquet, Feather, SPSS or Stata, compressed or not.

    Options are needed only where the file does not settle a question, and an error then names
    the one to give. Numbers are read exactly: each is the float nearest to what is written.

    Args:
        path: A file, a pattern such as ``"logs/*.csv"``, or ``"-"`` for standard input.
        na: Codes for a missing value, beside an empty cell, NA, N/A, NaN and NULL in any case.
            A mapping such as ``{"visits": 99}``, or ``"visits=99"``, is for one column only.
        not_na: Those of the usual codes that are labels here, as NA is for Namibia. With ``""``,
            an empty cell is read as no, as for a box that was not ticked.
        where: The rows to read, as ``{"horizon": [1, 2], "target": "flu"}`` or ``"horizon=1"``.
        sheet: The name of a sheet, or its number counting from 1.
        delimiter: What separates cells: one character, ``"tab"``, or ``"space"`` for any spacing.
        decimal: The decimal mark, ``"."`` or ``","``.
        dates: How to read 01/02/2024: ``"dmy"``, ``"mdy"`` or ``"ymd"``.
        encoding: Needed for any but UTF-8, Windows-1252, and UTF-16 with a byte-order mark.
        skip: How many lines come before the table.
        header: Whether a line names the columns. If not, they are x0, x1 and so on.
        header_rows: How many rows of headings there are. The first names the columns.
        totals: Whether to ``"keep"`` or ``"drop"`` rows that may be totals of others.

    Returns:
        A table, which every function that takes a data frame accepts.
    """
    given = {name: value for name, value in locals().items() if name != "path"}
    files = table_files(path)
    tables = list(_tables(files, None, ReadOptions(**given), whole=True))
    return tables[0] if len(files) == 1 else Table.stack(tables, os.fspath(path))


def scan_tables(
    path: PathLike, columns: Iterable[str] | None = None, **reading: Any
) -> Iterator[Table]:
    """Read a file, or each file that a glob matches, in batches and in constant memory.

    Each file gives at least one batch. Batches know their file and lines, and a note appears in
    only one of them. A spreadsheet is held in memory whole.

    Args:
        path: A file, a pattern such as ``"logs/*.parquet"``, or ``"-"``.
        columns: The columns that are wanted; by default, all.
        **reading: The options of ``read_table``.
    """
    options, files = ReadOptions(**reading), table_files(path)
    wanted = None if columns is None else list(columns)
    return Scan(lambda: _tables(files, wanted, options, False), all(map(os.path.isfile, files)))


def table_files(path: PathLike) -> list[str]:
    """The file of this name or, if there is none, those that match it as a glob, in order."""
    name = os.fspath(path)
    if os.path.exists(name) or glob.escape(name) == name:
        return [name]
    if files := sorted(filter(os.path.isfile, glob.iglob(name, recursive=True))):
        return files
    raise InputError(f"No file matches {name}.")


def _tables(
    files: list[str], wanted: list[str] | None, options: ReadOptions, whole: bool
) -> Iterator[Table]:
    """Each file's tables. A ``where`` that leaves no row in any of them is refused."""
    selection = Selection(options.where)
    for file in files:
        for table in file_tables(file, wanted, options, whole, selection):
            if len(files) > 1:
                table.name_file(file)
            yield table
    selection.require_rows()


def file_tables(
    path: str, wanted: list[str] | None, options: ReadOptions, whole: bool, selection: Selection
) -> Iterator[Table]:
    """The selected rows and wanted columns of one file, whole or in batches."""
    require_polars_threads()
    source = "standard input" if path == "-" else path
    with formats.open_bytes(path) as file, blaming(source):
        for table in map(selection.of, _read(file, wanted, options, whole)):
            table = table if wanted is None else table.select(wanted)
            table.source, table.dates = source, options.dates
            yield table


@contextlib.contextmanager
def blaming(source: str) -> Iterator[None]:
    """Word any failure to read as one message that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {source}: {error}") from error
    except UnicodeError as error:
        raise InputError(
            f"Cannot read {source}: it is in no known format, or is not text in the encoding "
            "expected. If it is text, name its encoding, as in --encoding cp1252 or --encoding "
            "utf-16-le (encoding= in Python)."
        ) from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {source}: it is damaged or cut short ({reason}).") from error


def _read(
    file: IO[bytes], wanted: list[str] | None, options: ReadOptions, whole: bool
) -> Iterable[Table]:
    head = formats.first_bytes(file)
    kind = formats.format_of(head)
    is_workbook = kind in (formats.ZIP, formats.OLD_OFFICE)
    if options.sheet is not None and not is_workbook:
        raise InputError("it is not a workbook, so it has no sheets. Leave out --sheet.")
    if kind in (formats.PARQUET, formats.FEATHER, formats.SPSS, formats.STATA):
        from propriety.data.read import typed

        if kind == formats.PARQUET:
            named = [name for name, _ in options.where + options.na + options.not_na if name]
            tables = typed.parquet_tables(file, wanted and wanted + named, whole)
            return map(options.applied, tables)
        table = typed.feather_table(file) if kind == formats.FEATHER else typed.labelled(file, kind)
        return [options.applied(table)]
    if not is_workbook:
        formats.refuse_format(head, "a table")
    return text_tables(file, is_workbook, options, whole)
