"""From delimited text or a sheet to a table: which of its rows are data. Cells keep their text."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import IO, TypeAlias

import numpy as np
import polars as pl

from propriety._base.errors import InputError, plural
from propriety._base.limits import require_memory
from propriety._base.types import Ints
from propriety.data.columns import TextColumn, is_value, refused_column
from propriety.data.frames import REPEATED
from propriety.data.numbers import possible_marks
from propriety.data.read.delimited import TextCells, after_lines, count, split, text_blocks
from propriety.data.read.encoding import find_encoding
from propriety.data.read.layout import (
    MOST_COLUMNS,
    TableLayout,
    find_delimiter,
    find_grid,
    find_table,
    first_rows,
    numbered,
)
from propriety.data.read.options import TOO_LARGE, ReadOptions
from propriety.data.table import Table

_RULE = r"^(:?(-{3,}|={3,}):?|```\w*)$"
_NOT_UNICODE = (
    "The text is not Unicode, and was read as Windows-1252. If names look wrong, give "
    "--encoding NAME (encoding= in Python)."
)
# Rows of data, their lines, notes on the other rows among them, and whether they are the last.
Batch: TypeAlias = tuple[pl.DataFrame, Ints, list[str], bool]


def text_tables(
    file: IO[bytes], is_workbook: bool, options: ReadOptions, whole: bool
) -> Iterator[Table]:
    """The table in a sheet or in delimited text, whole or in batches."""
    above, unit = options.skip or 0, "row" if is_workbook else "line"
    if is_workbook:
        from propriety.data.read.sheets import sheet_cells
        from propriety.data.read.xlsx import unknown_cells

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
        line = layout.start
        for data in itertools.chain([after_lines(first, line - 1)], texts):
            cells = split(data, delimiter, line, layout.width + 100)
            size = count(data, ord("\n")) if b'"' in data else len(cells.lines)
            if size > len(cells.lines):
                _refuse_swallowed_rows(data, cells.lines, delimiter, layout.width)
            yield cells
            line += size

    notes += layout.notes
    left_out = {"holding more headings": layout.headings} if layout.headings else {}
    decimals = {
        n: options.decimal or ("." if j in stored else None) for n, j in layout.places.items()
    }
    refused = {name: REPEATED.format(name) for name in layout.repeated}
    # A row of empty cells is a grid's row of missing sites, or a person who ticked no box.
    blanks = not options.header or any(not value for _, value in options.not_na)
    body = [sheet.take(sheet.lines >= layout.start)] if is_workbook else blocks()
    batches = _data_rows(body, layout, blanks, delimiter, unit)
    for at, (frame, lines, more, last) in enumerate([_joined(batches)] if whole else batches):
        if not at:
            head = frame.head(max(20_000 // frame.width, 2))
            marks = possible_marks(pl.concat(head.get_columns()), delimiter)
        cells = {name: text.rename("") for name, text in zip(layout.places, frame, strict=True)}
        refused |= unknown_cells(cells, lines) if is_workbook else {}
        table = Table(
            {n: TextColumn(x, decimal=decimals[n], marks=marks) for n, x in cells.items()}
            | {name: refused_column(why, len(lines)) for name, why in refused.items()},
            rows=lines,
            unit="row" if is_workbook else "line",
            notes=notes + more,
            left_out=left_out,
            index_names=layout.index_names,
            totals=None if last and not at and options.header else "keep",
        )
        yield (table := options.applied(table, in_text=True))
        notes, left_out = [], {}
        # A later batch may have no cell that shows the decimal mark, so it is told.
        for name, column in table._columns.items():
            if known := getattr(vars(column).get("column"), "known", None):
                decimals[name] = decimals[name] or known.decimal


def _refuse_swallowed_rows(data: bytes, starts: Ints, delimiter: str, width: int) -> None:
    """Two stray quotes make one cell of the rows between them, each of which looks like a row."""
    lines, mark = data.splitlines(), delimiter.encode()
    edges = np.append(starts - starts[0], len(lines))
    for row in np.flatnonzero(np.diff(edges) > 1) if width > 1 else ():
        own = lines[edges[row] : edges[row + 1]]
        if any(one.count(mark) != width - 1 for one in own):
            continue
        columns = zip(*(one.decode().split(delimiter) for one in own), strict=True)
        if any(all(is_value(cell.strip()) for cell in cells) for cells in columns):
            raise InputError(
                f"a quote on line {starts[row]} closes only on line {starts[row] + len(own) - 1}, "
                "and the lines that it joins look like rows of their own. Remove the stray quotes."
            )


def standard_cells(
    file: IO[bytes], expected: Callable[[Collection[str]], bool]
) -> tuple[pl.DataFrame, Ints] | None:
    """The cells and lines of a CSV file, if its first line has the names that are ``expected``.

    No layout is searched for, which would take most of the time in a folder of small files.
    """
    cells = split(b"".join(text_blocks(file, find_encoding(file))), ",", 1, MOST_COLUMNS)
    names = cells.frame.row(0) if len(cells.lines) else ()
    if names and not (expected(names) and len({*names}) == len(names)):
        return None
    layout = TableLayout({name: j for j, name in enumerate(names) if name}, len(names), 2, [])
    frame, lines, _, _ = next(_data_rows([cells.take(slice(1, None))], layout, False, ",", "line"))
    return frame.rename({str(j): name for name, j in layout.places.items()}), lines


def _data_rows(
    blocks: Iterable[TextCells], layout: TableLayout, blanks: bool, delimiter: str, unit: str
) -> Iterator[Batch]:
    """Each block's rows of data. ``blanks`` says whether a row of empty cells is one."""
    places = [str(place) for place in layout.places.values()]
    needed = max(layout.places.values(), default=0) + 1
    for cells, following in itertools.pairwise(itertools.chain(blocks, [None])):
        assert cells is not None
        absent = [str(j) for j in range(cells.frame.width, layout.width)]
        frame = cells.frame.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
        cells, notes = replace(cells, frame=frame), []
        if following is None and (size := _footnotes(cells, layout.width)):
            below = cells.lines[-size:][frame[-size:].to_series().is_not_null()]
            notes.append(f"Passed over {numbered(below.tolist(), unit)}, below the table.")
            cells = cells.take(slice(-size))
        frame, whole = cells.frame, cells.widths == layout.width
        if not whole.all():  # Spreadsheets may add empty cells to a row, or leave them off.
            fits = (needed <= cells.widths) & (cells.widths <= frame.width)
            whole |= fits & (_filled(frame[:, layout.width :], len(frame)) == 0)
        keep, first = np.ones(len(frame), bool), frame.to_series()
        if not whole.all() or all(frame[place].has_nulls() for place in places):
            blank = _filled(frame.select(places), len(frame)) == 0
            keep = ~blank | (whole & (blanks and layout.width > 1))
            keep |= ~whole & (_filled(frame, len(frame)) > 0)
        if cells.remarked and first.str.contains("^[#=:`]|^--").any():
            ruled = frame.select(pl.all_horizontal(pl.all().str.contains(_RULE).fill_null(True)))
            alone = first.str.starts_with("# ") & pl.Series(_filled(frame, len(frame)) == 1)
            remarks = alone | (first.str.starts_with("#") & pl.Series(~whole)) | ruled.to_series()
            if (passed := (remarks & first.is_not_null()).fill_null(False).to_numpy()).any():
                lines = cells.lines[passed].tolist()
                notes.append(f"Passed over {numbered(lines, unit)}: comments or ruled lines.")
                keep &= ~passed
        if (ragged := keep & ~whole).any():
            line, width = cells.lines[ragged][0], cells.widths[ragged][0]
            raise InputError(
                f"line {line} has {plural(width, 'cell')} where the table has "
                f"{plural(needed, 'column')}, with cells separated by {delimiter!r}. Give each row "
                "a cell for every column, and quote any cell or footnote that holds the delimiter. "
                "If the table is laid out otherwise, give --delimiter CHAR or --skip N (delimiter= "
                "or skip= in Python)."
            )
        cells = cells if keep.all() else cells.take(keep)
        yield cells.frame.select(places), cells.lines, notes, following is None


def _filled(frame: pl.DataFrame, rows: int) -> Ints:
    """The number of cells in each row that are not blank."""
    counts = frame.select(pl.sum_horizontal(pl.all().is_not_null())) if frame.width else None
    return np.zeros(rows, int) if counts is None else counts.to_series().to_numpy()


def _footnotes(cells: TextCells, width: int) -> int:
    """How many closing rows are phrases alone on their lines, set off from the table."""
    tail, found = cells.frame[-30:].rows(), 0
    for size, (first, *others) in enumerate(reversed(tail[1:] if width > 1 else []), 1):
        # The commas of "Source: census, 2024" cut it into fewer cells than a row has.
        cut = cells.widths[-size] < width and ": " in (first or "")
        if (any(others) and not cut) or (first and " " not in first):
            break
        above = tail[-size - 1]
        short = cells.widths[-size] == 1
        if first and (short or ": " in first or not any(above) or is_value(above[0] or "")):
            found = size
    return found


def _joined(batches: Iterable[Batch]) -> Batch:
    """The batches as one."""
    frames, lines, notes = [], [], []
    for frame, own, more, _ in batches:
        frames.append(frame)
        lines.append(own)
        notes += more
        # The text is in memory already, but its numbers will be gathered into arrays.
        require_memory(8 * sum(map(len, lines)) * frame.width, "it", TOO_LARGE)
    return pl.concat(frames), np.concatenate(lines), notes, True
