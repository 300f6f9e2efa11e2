"""Delimited text as cells, a block of lines at a time.

Polars splits the cells. It pads short rows and does not count lines, so each row's line and number
of cells are counted here, from where the delimiters and line ends stand outside quotes.
"""

import codecs
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import polars as pl

from propriety._base.errors import InputError
from propriety._base.types import Array, Ints
from propriety.data.read.formats import first_bytes

BLOCK = 2**23
_LONGEST_LINE = 2**26
_QUOTE, _NEWLINE = b'"\n'


@dataclass(frozen=True)
class Cells:
    """Rows as stripped text with null for blank, the line that each starts on, and its width."""

    frame: pl.DataFrame
    lines: Ints
    widths: Ints

    def take(self, rows: Any) -> "Cells":
        """The rows in a mask or slice."""
        frame = self.frame[rows] if isinstance(rows, slice) else self.frame.filter(pl.Series(rows))
        return Cells(frame, self.lines[rows], self.widths[rows])


def text_blocks(file: IO[bytes], encoding: str) -> Iterator[bytes]:
    """Whole records in UTF-8, ended by line feeds, about ``BLOCK`` bytes at a time."""
    direct = codecs.lookup(encoding).name == "utf-8" and b"\n" in first_bytes(file, 2**16)
    stream: IO[Any] = file if direct else io.TextIOWrapper(file, encoding)
    quote = b'"' if direct else '"'
    while start := stream.read(BLOCK):
        lines = [start, stream.readline(_LONGEST_LINE)]
        quotes = sum(line.count(quote) for line in lines if quote in line)
        # An odd number of quotes may mean that a cell goes on to the next line.
        while quotes % 2 and len(lines) < 1000 and 0 < len(lines[-1]) < _LONGEST_LINE:
            lines.append(stream.readline(_LONGEST_LINE))
            quotes += lines[-1].count(quote)
        if len(lines[-1]) == _LONGEST_LINE:
            raise InputError(f"it has a line of more than {_LONGEST_LINE:,} characters.")
        data = b"".join(lines) if direct else "".join(lines).encode()
        if b"\0" in data:
            raise InputError(
                "it has NUL characters, which no table of text has. If it is UTF-16 with no "
                "byte-order mark, give --encoding utf-16-le (encoding= in Python)."
            )
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not data.isascii():
            text = data.decode().replace("\ufeff", "").replace("\xa0", " ")
            data = unicodedata.normalize("NFC", text).encode()
        yield data if data.endswith(b"\n") else data.rstrip(b"\x1a") + b"\n"


def after_lines(data: bytes, count: int) -> bytes:
    """What follows the first ``count`` lines."""
    parts = data.split(b"\n", min(count, len(data) + 1))
    return parts[-1] if len(parts) > count else b""


def split(data: bytes, delimiter: str, line: int, most: int) -> Cells:
    """The records in these lines, of which the first is number ``line``, to ``most`` columns."""
    mark = delimiter.encode()
    if mark == b" " or len(mark) > 1:  # Polars takes one byte, so another stands in for these.
        gap = rb"[ \t]+" if mark == b" " else re.escape(mark)
        data, mark = b"\n".join(one.strip() for one in data.split(b"\n")), b"\x1f"
        data = re.sub(rb'("[^"]*")|' + gap, lambda found: found[1] or mark, data)
    quoted = b'"' in data
    if quoted and _misquoted(data, mark) is not None:
        data = _requoted(data, mark)
        if (place := _misquoted(data, mark)) is not None:
            line += data.count(b"\n", 0, place)
            raise InputError(
                f"the row on line {line} cannot be split into cells. A quote that opens a cell "
                'must close it, and a quote inside it is written twice, as in "6"" wide".'
            )
    codes = np.frombuffer(data, np.uint8)
    breaks = np.flatnonzero((codes == ord(mark)) | (codes == _NEWLINE))
    is_end = codes[breaks] == _NEWLINE
    if quoted:
        outside = ~np.logical_xor.accumulate(codes == _QUOTE)[breaks]
        lines = line + np.append(0, np.flatnonzero(outside[is_end]) + 1)[:-1]
        is_end = is_end[outside]
    widths = np.diff(np.flatnonzero(is_end), prepend=-1)
    if not quoted:
        lines = np.arange(line, line + len(widths))
    width = min(int(widths.max(initial=1)), most)
    # Polars takes the width from the first line, so an odd one gets a line of full width above it.
    added = not len(widths) or widths[0] != width or data.startswith(b"\n")
    frame = pl.read_csv(
        mark.join([b"x"] * width) + b"\n" + data if added else data,
        has_header=False,
        separator=mark.decode(),
        schema=dict.fromkeys(map(str, range(width)), pl.String),
        truncate_ragged_lines=True,
    )[int(added) :]
    if quoted or b" " in data or (mark != b"\t" and b"\t" in data) or not data.isascii():
        frame = frame.select(pl.all().str.strip_chars().replace("", None))
    return Cells(frame, lines, widths)


def _misquoted(data: bytes, mark: bytes) -> int | None:
    """Where the first pair of quotes opens that does not enclose a whole cell, if one does."""
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == _QUOTE)
    opening, closing = quotes[::2], quotes[1::2]
    edge: Array = np.isin(np.arange(256), [ord(mark), _NEWLINE, _QUOTE])
    # The data end with a line feed, so that is also what stands "before" the first byte.
    sound = edge[codes[opening - 1]] & np.append(edge[codes[closing + 1]], False)[: len(opening)]
    return None if sound.all() else int(opening[sound.argmin()])


def _requoted(data: bytes, mark: bytes) -> bytes:
    """The text without spaces round its quoted cells, and with such cells as 6" wide quoted."""
    edge = re.escape(mark) + b"\n"
    whole = rb'("(?:[^"]|"")*+") *(?=[%b])' % edge
    partly = rb'((?:[^%b" ][^%b"]*+"|"[^%b"]*+")[^%b]*)' % ((edge,) * 4)
    return re.sub(
        rb"(?<![^%b]) *+(?:%b|%b)" % (edge, whole, partly),
        lambda cell: cell[1] or b'"%b"' % cell[2].replace(b'"', b'""'),
        data,
    )
