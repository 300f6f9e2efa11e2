"""From a file's cells to a table's columns: missing values, the decimal mark, and numbers."""

import io
import itertools
import string
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from propriety._base.errors import InputError, listing
from propriety.data.columns import ArrayColumn, Column, TextColumn
from propriety.data.numbers import as_text, decimal_votes, either_way, is_code, read_numbers
from propriety.data.read.delimited import RowBatch
from propriety.data.read.layout import MISSING, TextLayout

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SAMPLE_CELLS = 20_000
# Every casing, since matching a list is several times faster than lowering each cell.
_MISSING = sorted(
    {
        "".join(cased)
        for word in MISSING
        for cased in itertools.product(*zip(word, word.upper(), strict=True))
    }
)
# As Stata, SAS and SPSS write a missing number. Among words, or in a grid, they may be labels.
_NO_NUMBER = [".", "#NULL!", *(f".{letter}" for letter in string.ascii_letters)]


@dataclass
class Settings:
    """The options of ``read_table``, checked."""

    na: Any = ()
    sheet: str | int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    skip: int | None = None
    header: bool = True

    def __post_init__(self) -> None:
        several = isinstance(self.na, Iterable) and not isinstance(self.na, str)
        self.na = [
            str(code).strip() for code in (self.na if several else [self.na]) if code is not None
        ]
        if self.delimiter is not None:
            self.delimiter = _DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
            usable = len(self.delimiter) == 1 and self.delimiter not in '"\r\n'
            self._require("delimiter", usable, "one character, tab or space")
        self._require("decimal", self.decimal in (None, ".", ","), "'.' or ','")
        self._require("dates", self.dates in (None, "dmy", "mdy"), "dmy or mdy")
        self._require("skip", self.skip is None or self.skip >= 0, "0 or more")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            self._require("encoding", False, "the name of a text encoding, such as cp1252")

    def _require(self, name: str, met: bool, needed: str) -> None:
        if not met:
            raise InputError(f"--{name} ({name}=) must be {needed}, not {getattr(self, name)!r}.")


def find_decimal(block: RowBatch, layout: TextLayout) -> str | None:
    """The decimal mark, if the first rows show one and only one. Otherwise each column decides."""
    delimiter = layout.delimiter
    head = block.cells.head(max(_SAMPLE_CELLS // block.cells.width, 2))
    cells = pl.concat(head.get_columns())
    cells = cells.filter(cells.str.contains("[.,]")).head(_SAMPLE_CELLS)
    if delimiter != ";" and not cells.str.contains(",", literal=True).any():
        return None
    votes = decimal_votes(cells)
    if votes["."] and not votes[","]:
        return "."
    if votes["."]:  # With both marks in use, a column has only its own cells to go by.
        unsettled = [column for column in head if not decimal_votes(column)["."]]
        cells = pl.concat([cells.clear(), *unsettled])
    doubtful = cells.filter(cells.str.contains(either_way(".")))
    # 1,2 may be a list, but 0,25 is a number.
    certain = delimiter == ";" or cells.str.contains(r"^-?0,\d\d+$").any()
    if votes[","] and not votes["."] and (certain or doubtful.is_empty()):
        return ","
    # Semicolons, like decimal commas, come from places where a point groups thousands.
    if len(doubtful) and (delimiter == ";" or votes[","]):
        row = head.select(pl.any_horizontal(pl.all() == doubtful[0]).arg_true().first()).item()
        raise InputError(
            f"{layout.unit} {block.lines[row]} has {doubtful[0]!r}, whose point may mark decimals "
            "or group thousands. Say which mark is the decimal one: --decimal . or --decimal , "
            "(decimal= in Python)."
        )
    return None


def plain_columns(cells: pl.DataFrame) -> set[str]:
    """The columns of text that hold some numbers, and nothing else but missing values."""
    columns = _columns(cells, None, [], [])
    return {n for n, one in columns.items() if isinstance(one, ArrayColumn) and one.kind != "empty"}


def text_columns(cells: pl.DataFrame, decimal: str | None, settings: Settings) -> dict[str, Column]:
    """Columns of plain numbers as floats, and the others as text."""
    columns = _columns(cells, decimal, settings.na, _NO_NUMBER if settings.header else [])
    return {name: without_codes(column, settings) for name, column in columns.items()}


def _columns(
    cells: pl.DataFrame, decimal: str | None, codes: list[str], among_numbers: list[str]
) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for text, values in zip(cells, cells.cast(pl.Float64, strict=False), strict=True):
        plain = text.dtype == pl.Float64
        if not plain:
            absent = values.null_count() + int(values.is_nan().sum())
            wordy = absent > text.null_count()
            if wordy and (missing := text.is_in(_MISSING + codes + among_numbers)).any():
                if (values.is_null() & ~missing).any():
                    missing = text.is_in(_MISSING + codes)
                text = text.set(missing, None)
                values = values.set(missing, None)
                absent = values.null_count()
            plain = absent == text.null_count() and _spelling_is_idle(text, values, decimal)
        columns[text.name] = ArrayColumn(values.to_numpy()) if plain else TextColumn(text, decimal)
    return columns


def _spelling_is_idle(text: pl.Series, values: pl.Series, decimal: str | None) -> bool:
    """Whether the floats say all that the text does: not so for 007, or a German 1.000."""
    if decimal == ",":
        return not (text.str.contains(".", literal=True) | is_code(text)).any()
    first = values.head(1000).to_numpy()
    if (np.floor(first) < first).any():
        return True
    return text.str.len_bytes().max() == 1 or not is_code(text).any()


def without_codes(column: Column, settings: Settings) -> Column:
    """The column with the user's codes missing. -1 also matches -1.0."""
    if not settings.na:
        return column
    decimal = column.decimal if isinstance(column, TextColumn) else None
    written = as_text(settings.na)
    codes = np.concatenate([read_numbers(written, mark).values for mark in (None, decimal)])
    if isinstance(column, TextColumn):
        coded = column.text.is_in(settings.na) | pl.Series(np.isin(column.values, codes))
        return TextColumn(
            column.cells.to_frame("x").select(pl.when(~coded).then("x")).to_series(), decimal
        )
    kind = column.cells.dtype.kind
    if kind not in "iuf":
        return column
    found = np.isin(column.cells, codes.astype(column.cells.dtype) if kind == "f" else codes)
    return ArrayColumn(np.where(found, np.nan, column.cells)) if found.any() else column


def case_notes(columns: Mapping[str, Column]) -> Iterator[str]:
    """Point out labels in the first rows that look like one label typed in two ways."""
    for name, column in columns.items():
        if isinstance(column, TextColumn):
            spellings: dict[str, list[str]] = {}
            for label in column.cells.head(2000).drop_nulls().unique().sort():
                spellings.setdefault(label.casefold(), []).append(label)
            for word, labels in spellings.items():
                if len(labels) > 1 and word not in ("yes", "no", "true", "false"):
                    found = listing(map(repr, labels))
                    yield f"Column {name!r} has labels that differ only in case: {found}."
                    break
