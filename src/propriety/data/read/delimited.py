"""Delimited text, a block of lines at a time.

Polars splits each block. It pads short rows and does not count lines, so a block that it cannot
be shown to have read exactly is split again by the ``csv`` module.
"""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

import numpy as np
import polars as pl

from propriety._base.errors import InputError, plural
from propriety._base.types import Ints
from propriety.data.read.layout import Row, TextLayout, after_lines, passed_over, split_rows

BLOCK = 2**23
_LONGEST_LINE = 2**26
_TOTAL = re.compile(r"((grand|overall) )?(totals?|sum)\W*", re.I)
_STATISTIC = re.compile(r"(mean|average|avg|median|sd|st\.? ?dev|min|max|count)\W*", re.I)
_RULE = re.compile(r":?(-{3,}|={3,}):?|```\w*")


@dataclass(frozen=True)
class RowBatch:
    """Rows as text or floats, the line that each starts on, and what was left out."""

    cells: pl.DataFrame
    lines: Ints | range
    notes: tuple[str, ...] = ()


def text_blocks(stream: TextIO) -> Iterator[str]:
    """Whole records, about ``BLOCK`` characters at a time."""
    while text := stream.read(BLOCK):
        lines = [text, stream.readline(_LONGEST_LINE)]
        if len(lines[-1]) == _LONGEST_LINE:
            raise InputError(f"it has a line of more than {_LONGEST_LINE:,} characters.")
        quotes = sum(line.count('"') for line in lines if '"' in line)
        while quotes % 2 and len(lines) < 1000 and (line := stream.readline(BLOCK // 1000)):
            lines.append(line if line.endswith("\n") else line + stream.readline(_LONGEST_LINE))
            quotes += lines[-1].count('"')
        text = "".join(lines)
        if "\0" in text:
            raise InputError(
                "it has NUL characters, which no table of text has. If it is UTF-16 with no "
                "byte-order mark, give --encoding utf-16-le (encoding= in Python)."
            )
        yield unicodedata.normalize("NFC", text.replace("\ufeff", "").replace("\xa0", " "))


def split_blocks(
    first: str, rest: Iterator[str], layout: TextLayout, header: bool, floats: set[str]
) -> Iterator[RowBatch]:
    """The rows below the header, in at least one block.

    Once it has seen the first block, the caller may put columns in ``floats``. They are then
    parsed straight to numbers, which is faster, until a block holds anything else in them.
    """
    text: str | None = after_lines(first, layout.lines)
    line = layout.lines + 1
    while text is not None:
        following = next(rest, None)
        notes: tuple[str, ...] = ()
        if following is None:
            text, notes = _without_footer(text, layout, line)
        data = text.encode()
        lines = range(line, line + _count(data, b"\n"))
        block = _split_fast(data, layout, lines, header, floats)
        if block is None and floats:
            floats.clear()
            block = _split_fast(data, layout, lines, header, floats)
        block = block or _split_exactly(text, layout, line, header)
        if header and following is None and line == layout.lines + 1 and _ends_in_sums(block.cells):
            sums = passed_over([block.lines[-1]], layout.unit)
            notes = (f"{sums}, which holds the sums of the columns above it.", *notes)
            block = RowBatch(block.cells[:-1], block.lines[:-1], block.notes)
        yield RowBatch(block.cells, block.lines, block.notes + notes)
        text, line = following, lines.stop


def _without_footer(text: str, layout: TextLayout, line: int) -> tuple[str, tuple[str, ...]]:
    """The last block less its closing remarks, blank lines and labelled rows of summaries."""
    lines = text.rstrip("\n\x1a").rsplit("\n", 30)
    tail = [one.split(layout.delimiter) for one in lines[1:]]
    tail = [[cell.strip(' "') for cell in cells if cell.strip(' "')] for cells in tail]
    end = len(lines)
    # Remarks are phrases, alone on their lines, that a blank line sets off from the table.
    for index in reversed(range(len(tail))):
        if not tail[index]:
            end = index + 1
        elif len(layout.names) == 1 or len(tail[index]) > 1 or " " not in tail[index][0]:
            break
    for index in reversed([index for index in range(end - 1) if tail[index]]):
        label, above = tail[index][0], lines[index].strip(f' "{layout.delimiter}')
        if not (_TOTAL.fullmatch(label) or _STATISTIC.fullmatch(label)) or text.count(label) > 1:
            break
        # Straight below other words, "Average" or "Max" may be a rating or a name.
        if _TOTAL.fullmatch(label) or not above or above[0].isdigit():
            end = index + 1
    kept = "\n".join(lines[:end]) + "\n"
    if end < len(lines) and kept.count('"') % 2:  # The end is inside a quoted cell.
        return text.rstrip("\n") + "\n", ()
    gone = [index for index in range(end, len(lines)) if tail[index - 1]]
    if not gone:
        return kept, ()
    first = line + lines[0].count("\n")
    passed = passed_over([first + index for index in gone], layout.unit)
    return kept, (f"{passed}, below the table, starting {tail[gone[0] - 1][0][:40]!r}.",)


def _ends_in_sums(cells: pl.DataFrame) -> bool:
    """Whether each cell of the last row is the sum of those above, of too many to be chance."""
    terms = 0
    for column in cells if len(cells) > 2 else ():
        if column[-1] is None:
            continue
        if not re.fullmatch(r"[-\d.,]+", column[-1]):
            return False
        values = column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        total, above = values[-1], values[:-1].fill_nan(None)
        # A spreadsheet saves numbers as it shows them, rounded.
        if total is None or not math.isclose(total, above.sum(), rel_tol=1e-3):
            return False
        if not (above < 0).any():
            terms += max(int((above > 0).sum()) - 1, 0)
    return terms >= 10


def _split_fast(
    data: bytes, layout: TextLayout, lines: range, header: bool, floats: set[str]
) -> RowBatch | None:
    """The block, if each line is certainly one complete row and ``floats`` hold plain numbers."""
    mark, width = layout.delimiter.encode(), len(layout.names)
    quoted, spaced = b'"' in data, b" " in data
    if mark == b" " or len(mark) > 1 or (quoted and spaced and (b' "' in data or b'" ' in data)):
        return None
    try:
        cells = pl.read_csv(
            data,
            has_header=False,
            separator=layout.delimiter,
            schema={j: pl.Float64 if j in floats else pl.String for j in map(str, range(width))},
            null_values=dict.fromkeys(floats, "NA") if floats and b"N" in data else None,
        )
    except pl.exceptions.PolarsError:
        return None
    if len(cells) != len(lines):
        return None
    text, first = pl.col(pl.String), cells.to_series(0)
    if cells.to_series(width - 1).has_nulls():  # As it would be in a short row.
        marks = _count(data, mark)
        if quoted:
            inside = cells.select(text.str.count_matches(layout.delimiter, literal=True).sum())
            marks -= sum(count.item() for count in inside)
        if marks != len(cells) * (width - 1):
            return None
    if first.dtype == pl.String and first.str.contains(r"^(# |:?---|===|```)").any():
        return None
    if quoted or spaced or (mark != b"\t" and b"\t" in data) or not data.isascii():
        cells = cells.with_columns(text.str.strip_chars().replace("", None))
    if (header or width == 1) and all(column.has_nulls() for column in cells):
        filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        if filled.all():
            return RowBatch(cells, lines)
        # As floats, a row of NA looks like a blank one.
        return (
            None if floats else RowBatch(cells.filter(filled), lines.start + np.flatnonzero(filled))
        )
    return RowBatch(cells, lines)


def _count(data: bytes, byte: bytes) -> int:
    """Several times faster than ``bytes.count``."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


def _split_exactly(text: str, layout: TextLayout, line: int, header: bool) -> RowBatch:
    width = len(layout.names)
    needed = max((j + 1 for j, name in enumerate(layout.names) if name), default=width)
    flat: list[str] = []
    lines, remarks = [], []
    for row in split_rows(text, layout.delimiter, line):
        cells = row.cells
        whole = len(cells) == width or (len(cells) >= needed and not any(cells[width:]))
        if not any(cells):
            if header or not whole or width == 1:
                continue
        elif cells[0][:1] in "#-=:`" and _is_remark(row, whole):
            remarks.append(row.line)
            continue
        elif not whole:
            raise InputError(
                f"line {row.line} has {plural(len(cells), 'cell')} where the table has "
                f"{plural(needed, 'column')}, with cells separated by {layout.delimiter!r}. Give "
                "each row a cell for every column, and quote any cell that holds the delimiter. "
                "If the table is laid out otherwise, give --delimiter CHAR or --skip N "
                "(delimiter= or skip= in Python)."
            )
        flat += cells if len(cells) == width else (cells + [""] * width)[:width]
        lines.append(row.line)
    every = pl.Series(flat, dtype=pl.String).replace("", None)
    frame = pl.DataFrame({str(j): every.gather_every(width, j) for j in range(width)})
    notes = [f"{passed_over(remarks, layout.unit)}: comments or ruled lines."] if remarks else []
    return RowBatch(frame, np.array(lines, np.int64), tuple(notes))


def _is_remark(row: Row, whole: bool) -> bool:
    if row.is_comment:
        return not whole or (row.filled == 1 and row.cells[0].startswith("# "))
    return all(_RULE.fullmatch(cell) for cell in row.cells if cell)
