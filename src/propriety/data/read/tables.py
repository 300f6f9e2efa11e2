"""The one table reader, for a whole file or in batches."""

import contextlib
import glob
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, Literal, TypeAlias

import numpy as np
import polars as pl

from propriety._base.errors import InputError, listing
from propriety._base.files import PathLike
from propriety._base.forks import require_polars_threads
from propriety.data.columns import PendingColumn, TextColumn, repeated_column
from propriety.data.read import body, formats
from propriety.data.read.delimited import TextCells, after_lines, count, split, text_blocks
from propriety.data.read.encoding import find_encoding
from propriety.data.read.layout import find_delimiter, find_grid, find_table, first_rows
from propriety.data.read.options import ReadOptions, from_text, is_selected, without_codes
from propriety.data.scan import Scan
from propriety.data.table import Table

__all__ = ["Table", "read_table", "scan_tables", "table_files"]

Values: TypeAlias = Mapping[Any, object] | Iterable[object] | str | float
_NOT_UNICODE = (
    "The text is not Unicode, and was read as Windows-1252. If names look wrong, give "
    "--encoding NAME (encoding= in Python)."
)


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
    seen: dict[str, dict[str, None]] = {}
    rows = 0
    for file in files:
        for table in file_tables(file, wanted, options, whole, seen):
            if len(files) > 1:
                table.name_file(file)
            rows += len(table)
            yield table
    _require_selected(rows, options, seen)


def _require_selected(rows: int, options: ReadOptions, seen: dict[str, dict[str, None]]) -> None:
    if seen and not rows:
        asked = " and ".join(f"{name}={value}" for name, value in options.where)
        held = " ".join(f"Column {name!r} holds {listing(map(repr, seen[name]))}." for name in seen)
        raise InputError(f"No row has {asked}, as --where (where=) asks. {held}")


def file_tables(
    path: str,
    wanted: list[str] | None,
    options: ReadOptions,
    whole: bool,
    seen: dict[str, dict[str, None]],
) -> Iterator[Table]:
    """One file, whole or in batches. Labels of the columns in ``where`` are put in ``seen``."""
    require_polars_threads()
    source = "standard input" if path == "-" else path
    with formats.open_bytes(path) as file, _blaming(source):
        for table in _read(file, wanted, options, whole):
            table.source, table.dates = source, options.dates
            table = _where(table, options, seen)
            yield table if wanted is None else table.select(wanted)


def _where(table: Table, options: ReadOptions, seen: dict[str, dict[str, None]]) -> Table:
    keep = np.ones(len(table), bool)
    for name, values in _by_column(table, options.where).items():
        codes, labels = table.labels(name)
        seen.setdefault(name, {}).update(dict.fromkeys(labels[:20]))
        keep &= np.array([*(is_selected(x, values) for x in labels), "" in values])[codes]
    if not keep.all():
        table = table.take(keep)
        table.left_out = {**table.left_out, "not selected by --where": int((~keep).sum())}
    return table


def selected(table: Table, where: Values) -> Table:
    """The rows of a whole table that ``where`` selects, of which there must be some."""
    options, seen = ReadOptions(where=where), dict[str, dict[str, None]]()
    table = _where(table, options, seen)
    _require_selected(len(table), options, seen)
    return table


@contextlib.contextmanager
def _blaming(source: str) -> Iterator[None]:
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


def _by_column(table: Table, pairs: list[tuple[str, str]]) -> defaultdict[str, list[str]]:
    """The values that an option gives for each column. Those that name none are for them all."""
    found = defaultdict[str, list[str]]([value for name, value in pairs if not name].copy)
    for name, value in pairs:
        if name:
            found[table.resolve(name)].append(value)
    return found


def _heading(names: Iterable[str], notes: Iterable[str] = ()) -> Table:
    """A table of no rows, by which to look names up before the rows are read."""
    return Table(dict.fromkeys(names, ()), source="it", notes=notes)


def _read(
    file: IO[bytes], wanted: list[str] | None, options: ReadOptions, whole: bool
) -> Iterator[Table]:
    def choose(names: list[str]) -> list[str]:
        named = [name for name, _ in options.where + options.na if name]
        return list(dict.fromkeys(map(_heading(names).resolve, [*(wanted or names), *named])))

    head = formats.first_bytes(file)
    kind = formats.format_of(head)
    is_workbook = kind in (formats.ZIP, formats.OLD_OFFICE)
    if options.sheet is not None and not is_workbook:
        raise InputError("it is not a workbook, so it has no sheets. Leave out --sheet.")
    if kind in (formats.PARQUET, formats.FEATHER, formats.SPSS, formats.STATA):
        from propriety.data.read import typed

        tables: Iterable[Table]
        if kind == formats.PARQUET:
            tables = typed.parquet_tables(file, choose, whole, options.totals)
        elif kind == formats.FEATHER:
            tables = [typed.feather_table(file, options.totals)]
        else:
            tables = [typed.labelled_table(file, kind, options.totals)]
        for table in tables:
            codes, columns = _by_column(table, options.na), table._columns.items()
            coded = {n: PendingColumn(len(x), without_codes, x, codes[n]) for n, x in columns}
            yield table._like(coded)
    else:
        if not is_workbook:
            formats.refuse_format(head, "a table")
        yield from _text_tables(file, is_workbook, wanted, options, whole)


def _text_tables(
    file: IO[bytes], is_workbook: bool, wanted: list[str] | None, options: ReadOptions, whole: bool
) -> Iterator[Table]:
    """Find the table in a sheet or in delimited text. Its cells keep their text."""
    above, unit = options.skip or 0, "row" if is_workbook else "line"
    if is_workbook:
        from propriety.data.read.sheets import sheet_cells

        sheet, stored, notes = sheet_cells(file.read(), options.sheet, options.decimal)
        # Numbers stored as text may be from any country, as they may between semicolons.
        delimiter, from_r, rows = ";", False, first_rows(sheet.take(slice(above, None)))
    else:
        encoding, given, stored = options.encoding or find_encoding(file), options.delimiter, set()
        notes = [_NOT_UNICODE] if encoding == "cp1252" and not options.encoding else []
        texts = text_blocks(file, encoding)
        first = next(texts, b"")
        if options.skip is None and (hint := re.match(rb'"?sep=(.)"?\r?\n', first)):  # From Excel.
            given, above = given or hint[1].decode(), 1
        delimiter, rows = find_delimiter(after_lines(first, above), given, above + 1)
        # Elsewhere, a cell too many in every row may come of decimal commas.
        from_r = delimiter in "\t " or first.startswith(b'"')
    if not any(row.filled for row in rows):
        raise InputError(f"nothing follows {unit} {above}." if above else "it is empty.")
    if options.header:
        layout = find_table(rows, options.skip is None, options.header_rows, from_r, unit)
    else:
        layout = find_grid(rows, options.skip is None, unit)

    def blocks() -> Iterator[TextCells]:
        if is_workbook:
            yield sheet.take(sheet.lines >= layout.start)
            return
        line = layout.start
        for data in itertools.chain([after_lines(first, line - 1)], texts):
            yield (cells := split(data, delimiter, line, layout.width + 100))
            line += count(data, ord("\n")) if b'"' in data else len(cells.lines)

    heading = _heading(layout.places, notes := notes + layout.notes)
    heading.select(wanted or ())
    codes, kept = _by_column(heading, options.na), _by_column(heading, options.not_na)
    left_out = {"holding more headings": layout.headings} if layout.headings else {}
    decimals = {
        n: options.decimal or ("." if j in stored else None) for n, j in layout.places.items()
    }
    # A row of empty cells is a grid's row of missing sites, or a person who ticked no box.
    blanks = not options.header or any(not value for _, value in options.not_na)
    batches = body.data_rows(blocks(), layout, blanks, delimiter, unit)
    for at, (frame, lines, more, last) in enumerate([body.joined(batches)] if whole else batches):
        if not at:
            marks = body.file_marks(frame, delimiter)
        columns = {
            name: TextColumn(text.rename(""), decimal=decimals[name], marks=marks)
            for name, text in zip(layout.places, frame, strict=True)
        }
        if last and not at and options.header and options.totals != "keep":
            variables = [x for name, x in columns.items() if name not in layout.index_names]
            numeric = body.numeric_columns(variables)
            totals, said = body.total_rows(frame, lines, numeric, options.totals, unit)
            if totals:
                keep = np.delete(np.arange(len(lines)), totals)
                columns = {name: column.take(keep) for name, column in columns.items()}
                lines, more = lines[keep], more + said
                left_out[body.TOTALS] = len(totals)
        pending = {
            name: PendingColumn(len(x), from_text, x, codes[name], kept[name], options.header)
            for name, x in columns.items()
        }
        yield Table(
            pending | {name: repeated_column(name, len(lines)) for name in layout.repeated},
            rows=lines,
            unit="row" if is_workbook else "line",
            notes=notes + more,
            left_out=left_out,
            index_names=layout.index_names,
        )
        notes, left_out = [], {}
        # A later batch may have no cell that shows the decimal mark, so it is told.
        for name, column in pending.items():
            if known := getattr(vars(column).get("column"), "known", None):
                decimals[name] = decimals[name] or known.decimal
