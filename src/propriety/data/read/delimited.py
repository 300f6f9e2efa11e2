"""Delimited text as cells, a block of lines at a time.

Polars splits the cells. It pads short rows and does not count lines, so each row's line and number
of cells are counted here, from where the delimiters and line ends stand outside quotes.
"""

import codecs
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import polars as pl

from propriety._base.errors import InputError
from propriety._base.types import Array, Ints
from propriety.data.read.formats import first_bytes

BLOCK = 2**23
_LONGEST_LINE = 2**26
_QUOTE, _RETURN, _NEWLINE = b'"\r\n'


@dataclass(frozen=True)
class TextCells:
    """Rows as stripped text with null for blank, the line that each starts on, and its width.

    ``remarked`` is false if the text is known to have no comment or ruled line.
    """

    frame: pl.DataFrame
    lines: Ints
    widths: Ints
    remarked: bool = True

    def take(self, rows: Any) -> "TextCells":
        """The rows in a mask or slice."""
        frame = self.frame[rows] if isinstance(rows, slice) else self.frame.filter(pl.Series(rows))
        return replace(self, frame=frame, lines=self.lines[rows], widths=self.widths[rows])


def text_blocks(file: IO[bytes], encoding: str, size: int = 0) -> Iterator[bytes]:
    """Whole records in UTF-8, ended by line feeds, about ``size`` or ``BLOCK`` bytes at a time."""
    direct = codecs.lookup(encoding).name == "utf-8" and b"\n" in first_bytes(file, 2**16)
    stream: IO[Any] = file if direct else io.TextIOWrapper(file, encoding)

    def read(method: Callable[[int], Any], size: int) -> bytes:
        return bytes(method(size)) if direct else str(method(size)).encode()

    while start := read(stream.read, size or BLOCK):
        lines, quotes = [start], count(start, _QUOTE) if b'"' in start else 0
        # An odd number of quotes may mean that a cell goes on to the next line.
        while len(lines) == 1 or (quotes % 2 and lines[-1] and len(lines) < 1000):
            lines.append(read(stream.readline, _LONGEST_LINE))
            quotes += lines[-1].count(_QUOTE)
            if len(lines[-1]) >= _LONGEST_LINE:
                raise InputError(f"it has a line of more than {_LONGEST_LINE:,} characters.")
        data = b"".join(lines)
        if b"\0" in data:
            raise InputError(
                "it has NUL characters, which no table of text has. If it is UTF-16 with no "
                "byte-order mark, give --encoding utf-16-le (encoding= in Python)."
            )
        if b"\r" in data and count(data, _RETURN) != count(data, _NEWLINE):  # Not all are CR LF.
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not data.isascii():
            text = data.decode().replace("\ufeff", "").replace("\xa0", " ")
            data = unicodedata.normalize("NFC", text).encode()
        if b"\x1a" in data[-3:]:  # DOS marks the end of a file so.
            data = data.rstrip(b"\x1a\r\n")
        yield data if data.endswith(b"\n") else data + b"\n"


def count(data: bytes, byte: int) -> int:
    """Several times faster than ``bytes.count``."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == byte))


def after_lines(data: bytes, lines: int) -> bytes:
    """What follows the first so many lines."""
    parts = data.split(b"\n", min(lines, len(data) + 1))
    return parts[-1] if len(parts) > lines else b""


def split(data: bytes, delimiter: str, line: int, most: int) -> TextCells:
    """The records in these lines, of which the first is number ``line``, to ``most`` columns."""
    mark = delimiter.encode()
    if mark == b" " or len(mark) > 1:  # Polars takes one byte, so another stands in for these.
        gap = rb"[ \t]+" if mark == b" " else re.escape(mark)
        data, mark = b"\n".join(one.strip() for one in data.split(b"\n")), b"\x1f"
        data = re.sub(rb'("[^"]*")|' + gap, lambda found: found[1] or mark, data)
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == _QUOTE) if b'"' in data else np.empty(0, np.intp)
    if (place := _misquoted(codes, quotes, mark)) is not None:
        if (mended := _requoted(data, mark)) != data:
            return split(mended, mark.decode(), line, most)
        raise InputError(
            f"the row on line {line + count(data[:place], _NEWLINE)} cannot be split into cells. A "
            "quote that opens a cell must close it, and a quote inside it is written twice, as in "
            '"6"" wide".'
        )
    rows, width = count(data, _NEWLINE), data.count(mark, 0, data.find(b"\n")) + 1
    frame = None
    if not len(quotes) and 1 < width <= most and count(data, ord(mark)) == rows * (width - 1):
        frame = _cells(data, mark, width, False)
    # If there are delimiters for rows of one width, and no row is short, then none is long.
    if frame is not None and not frame[:, -1].has_nulls():
        lines: Ints = np.arange(line, line + rows)
        widths: Ints = np.full(rows, width)
    else:
        lines, widths = _lines_and_widths(codes, quotes, mark, line)
        if frame is None or widths.max() > width:
            width = min(int(widths.max(initial=1)), most)
            odd = not len(widths) or widths[0] != width or data.startswith((b"\n", b"\r"))
            data = data.replace(b"\r\n", b"\n") if len(lines) < rows else data
            frame = _cells(data, mark, width, odd)
    if len(quotes) or b" " in data or (mark != b"\t" and b"\t" in data) or not data.isascii():
        frame = frame.select(pl.all().str.strip_chars().replace("", None))
    dashes = b"-" in data and frame[:, 0].str.contains("---", literal=True).any()
    return TextCells(frame, lines, widths, dashes or any(sign in data for sign in b"#=`"))


def _cells(data: bytes, mark: bytes, width: int, odd: bool) -> pl.DataFrame:
    """Polars takes the width from the first line, so an ``odd`` one gets a full one above it."""
    return pl.read_csv(
        mark.join([b"x"] * width) + b"\n" + data if odd else data,
        has_header=False,
        separator=mark.decode(),
        schema=dict.fromkeys(map(str, range(width)), pl.String),
        truncate_ragged_lines=True,
    )[int(odd) :]


def _lines_and_widths(codes: Array, quotes: Ints, mark: bytes, line: int) -> tuple[Ints, Ints]:
    """The line on which each row starts, and its number of cells."""
    is_break = codes == ord(mark)
    is_break |= codes == _NEWLINE
    breaks = np.flatnonzero(is_break)
    is_end = codes[breaks] == _NEWLINE
    lines = np.arange(line, line + np.count_nonzero(is_end))
    opened, closed = breaks.searchsorted(quotes).reshape(-1, 2).T
    if (enclosing := opened < closed).any():
        opening, closing = (np.bincount(x[enclosing], None, len(breaks)) for x in (opened, closed))
        outside = np.cumsum(opening - closing) == 0
        # A row starts on the line after one ends.
        lines, is_end = lines[np.roll(outside[is_end], 1)], is_end[outside]
    return lines, np.diff(np.flatnonzero(np.append(True, is_end)))


def _misquoted(codes: Array, quotes: Ints, mark: bytes) -> int | None:
    """Where the first pair of quotes opens that does not enclose a whole cell, if one does."""
    opening, closing = quotes[::2], quotes[1::2]
    edge: Array = np.isin(np.arange(256), [ord(mark), _RETURN, _NEWLINE, _QUOTE])
    # The data end with a line feed, so that is also what stands "before" the first byte.
    sound = edge[codes[opening - 1]] & np.append(edge[codes[closing + 1]], False)[: len(opening)]
    return None if sound.all() else int(opening[sound.argmin()])


def _requoted(data: bytes, mark: bytes) -> bytes:
    """The text without spaces round its quoted cells, and with such cells as 6" wide quoted."""
    edge = re.escape(mark) + b"\r\n"
    whole = rb'("(?:[^"]|"")*+") *(?=[%b])' % edge
    partly = rb'((?:[^%b" ][^%b"]*+"|"[^%b"]*+")[^%b]*)' % ((edge,) * 4)
    return re.sub(
        rb"(?<![^%b]) *+(?:%b|%b)" % (edge, whole, partly),
        lambda cell: cell[1] or b'"%b"' % cell[2].replace(b'"', b'""'),
        data,
    )
