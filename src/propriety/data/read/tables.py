"""The one table reader, for a whole file or in batches."""

import contextlib
import glob
import gzip
import io
import itertools
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO, Any, Literal, TextIO, cast

import numpy as np
import polars as pl

from propriety._base.errors import InputError
from propriety._base.files import PathLike, os_errors
from propriety._base.polars_threads import require_polars_threads
from propriety._base.threads import require_memory
from propriety.data.columns import to_column
from propriety.data.read.cells import (
    Settings,
    case_notes,
    find_decimal,
    plain_columns,
    text_columns,
    without_codes,
)
from propriety.data.read.delimited import BLOCK, RowBatch, split_blocks, text_blocks
from propriety.data.read.encoding import decode
from propriety.data.read.layout import find_layout
from propriety.data.scan import Scan
from propriety.data.table import Table

__all__ = ["Table", "read_table", "scan_tables", "table_files"]

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BATCH_CELLS = 2**22
_TOO_LARGE = "scan_tables reads a file in batches."
_NOT_UNICODE = (
    "The text is not Unicode, and was read as Windows-1252. If names look wrong, give "
    "--encoding NAME (encoding= in Python)."
)


def read_table(
    path: PathLike,
    *,
    na: Iterable[object] | str | float = (),
    sheet: str | int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    header: bool = True,
) -> Table:
    """Read delimited text, Parquet or a spreadsheet, gzipped or not, whatever the file's name.

    Options are needed only where the file does not settle a question, and an error then names
    the one to give. Numbers are read exactly: each is the float nearest to what is written.

    Args:
        path: A file, a pattern such as ``"logs/*.csv"``, or ``"-"`` for standard input.
        na: Codes for a missing value, beside an empty cell, NA, N/A, NaN and NULL in any case.
        sheet: The name of a sheet, or its number counting from 1.
        delimiter: What separates cells: one character, ``"tab"``, or ``"space"`` for any spacing.
        decimal: The decimal mark, ``"."`` or ``","``.
        dates: How to read 01/02/2024: ``"dmy"`` or ``"mdy"``.
        encoding: Needed for any but UTF-8, Windows-1252, and UTF-16 with a byte-order mark.
        skip: How many lines come before the table.
        header: Whether a line names the columns. If not, they are x0, x1 and so on.

    Returns:
        A table, which every function that takes a data frame accepts.
    """
    settings = Settings(na, sheet, delimiter, decimal, dates, encoding, skip, header)
    files = table_files(path)
    tables = [table for file in files for table in _tables(file, None, settings, whole=True)]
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
    settings, files = Settings(**reading), table_files(path)
    wanted = None if columns is None else list(columns)

    def read() -> Iterator[Table]:
        for file in files:
            for table in _tables(file, wanted, settings, whole=False):
                if len(files) > 1:
                    table.name_file(file)
                yield table

    return Scan(read, all(map(os.path.isfile, files)))


def table_files(path: PathLike) -> list[str]:
    """The file of this name or, if there is none, those that match it as a glob, in order."""
    name = os.fspath(path)
    if os.path.exists(name) or glob.escape(name) == name:
        return [name]
    if files := sorted(filter(os.path.isfile, glob.iglob(name, recursive=True))):
        return files
    raise InputError(f"No file matches {name}.")


@contextlib.contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    """The file's uncompressed bytes, in a stream that can be rewound."""
    with contextlib.ExitStack() as stack:
        file: IO[bytes] = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        if path == "-" or not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
            file.seek(0)
        if _magic(file).startswith(b"\x1f\x8b"):
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb")))
        yield file


def _magic(file: IO[bytes]) -> bytes:
    start = file.read(5)
    file.seek(0)
    return start


@contextlib.contextmanager
def _blaming(source: str) -> Iterator[None]:
    """Word any failure to read as one message that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {source}: {error}") from error
    except UnicodeError as error:
        raise InputError(
            f"Cannot read {source}: it is not Parquet, a spreadsheet, or text in the encoding "
            "expected. If it is text, name its encoding, as in --encoding cp1252 or --encoding "
            "utf-16-le (encoding= in Python)."
        ) from error
    except (EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {source}: it is damaged or cut short ({reason}).") from error


def _tables(
    path: str, wanted: list[str] | None, settings: Settings, whole: bool
) -> Iterator[Table]:
    require_polars_threads()
    source = "standard input" if path == "-" else path
    with os_errors("read", source), _blaming(source), _opened(path) as file:
        magic = _magic(file)
        if settings.sheet is not None and magic[:4] not in _WORKBOOKS:
            raise InputError("it is not a workbook, so it has no sheets. Leave out --sheet.")
        if magic[:4] == b"PAR1" and not magic[4:].isalnum() and magic[4:] not in b",;\t|_ \r\n":
            yield from _parquet(file, source, wanted, settings, whole)
        elif magic[:4] in _WORKBOOKS:
            from propriety.data.read.sheets import sheet_as_csv

            sheet = io.StringIO(sheet_as_csv(file.read(), settings.sheet, settings.decimal))
            yield from _text(sheet, source, wanted, replace(settings, delimiter=";"), whole, "row")
        else:
            with decode(file, settings.encoding) as stream:
                yield from _text(stream, source, wanted, settings, whole, "line")


def _chosen(names: list[str], wanted: list[str] | None, notes: Iterable[str] = ()) -> list[str]:
    if wanted is None:
        return names
    heading = Table({name: np.empty(0) for name in names}, source="it", notes=notes)
    return list(dict.fromkeys(map(heading.resolve, wanted)))


def _parquet(
    file: IO[bytes], source: str, wanted: list[str] | None, settings: Settings, whole: bool
) -> Iterator[Table]:
    scan = pl.scan_parquet(io.BytesIO(file.read()) if isinstance(file, gzip.GzipFile) else file)
    names = _chosen(scan.collect_schema().names(), wanted)
    length = scan.select(pl.len()).collect().item()
    size = max(length if whole else _BATCH_CELLS // max(len(names), 1), 1)
    require_memory(8 * size * len(names), "it", _TOO_LARGE)
    # Slices, because Polars' own batches are read ahead of a slower consumer.
    for start in range(0, max(length, 1), size):
        frame = scan.slice(start, size).select(pl.selectors.by_name(names)).collect()
        columns = {
            one.name.strip(): without_codes(to_column(one, one.name), settings) for one in frame
        }
        rows = range(start, start + len(frame))
        yield Table(columns, rows=rows, source=source, dates=settings.dates)


def _text(
    stream: TextIO,
    source: str,
    wanted: list[str] | None,
    settings: Settings,
    whole: bool,
    unit: Literal["row", "line"],
) -> Iterator[Table]:
    notes = [_NOT_UNICODE] if stream.encoding == "cp1252" and not settings.encoding else []
    texts = text_blocks(stream)
    first = next(texts, "")
    if re.match(r'[\[\s]*\{\s*"[^"]*"\s*:', first):
        raise InputError("it is JSON. Save the table as CSV, Parquet or a spreadsheet.")
    layout = find_layout(first, settings.delimiter, settings.skip, settings.header, unit)
    floats: set[str] = set()
    blocks = split_blocks(first, texts, layout, settings.header, floats)
    opening = next(blocks)
    decimal = settings.decimal or find_decimal(opening, layout)
    if decimal != "," and len(first) >= BLOCK:
        floats |= plain_columns(opening.cells)
    if whole:
        opening = _joined(itertools.chain([opening], blocks), floats)

    notes += layout.notes
    places = {}
    for place, name in zip(opening.cells.columns, layout.names[: layout.beside], strict=False):
        if name or (settings.header and opening.cells[place].count()):
            places[name or f"unnamed {int(place) + 1}"] = place
    places = {name: places[name] for name in _chosen(list(places), wanted, notes)}
    for block in itertools.chain([opening], blocks):
        # Named last, since Polars takes a name such as ^a$ for a pattern.
        read = text_columns(block.cells.select(places.values()), decimal, settings)
        columns = {name: read[place] for name, place in places.items()}
        yield Table(
            columns,
            rows=block.lines,
            unit=unit,
            source=source,
            notes=[*notes, *block.notes, *(case_notes(columns) if block is opening else ())],
            dates=settings.dates,
        )
        notes = []


def _joined(blocks: Iterable[RowBatch], floats: set[str]) -> RowBatch:
    every, size = [], 0
    for block in blocks:
        every.append(block)
        # The blocks are in memory already, but their numbers will be gathered into arrays.
        size += 8 * block.cells.height * block.cells.width
        require_memory(size, "it", _TOO_LARGE)
    lines: Any = [block.lines for block in every]
    if all(isinstance(part, range) for part in lines):
        lines = range(lines[0].start, lines[-1].stop)
    else:
        lines = np.concatenate(
            [np.arange(x.start, x.stop) if isinstance(x, range) else x for x in lines]
        )
    notes = tuple(note for block in every for note in block.notes)
    # A column that stopped being plain numbers is text in the end, so its floats are spelt again.
    spelt = pl.col(pl.Float64).cast(pl.String).str.strip_suffix(".0")
    even = pl.col(sorted(floats)).cast(pl.Float64, strict=False) if floats else spelt
    return RowBatch(pl.concat(block.cells.with_columns(even) for block in every), lines, notes)
