"""The options of ``read_table``, and what those that act on cells and rows do in any format."""

import io
import itertools
import string
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from propriety._base.errors import InputError, listing
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Floats
from propriety.data.columns import (
    ArrayColumn,
    Column,
    ParsedNumbers,
    PendingColumn,
    TextColumn,
    as_text,
)
from propriety.data.levels import label_text
from propriety.data.numbers import cast_suffices, read_numbers
from propriety.data.read.layout import MISSING
from propriety.data.table import Table
from propriety.data.totals import TOTALS, total_rows

TOO_LARGE = "scan_tables reads a file in batches."
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
# Every casing, since matching a list is several times faster than lowering each cell.
_CASINGS = {
    "".join(cased)
    for word in MISSING
    for cased in itertools.product(*zip(word, word.upper(), strict=True))
}
# As Stata, SAS and SPSS write a missing number. Among words, or in a grid, they may be labels.
_NO_NUMBER = {".", "#NULL!", *(f".{letter}" for letter in string.ascii_letters)}


@dataclass
class ReadOptions:
    """The options, checked. ``na``, ``not_na`` and ``where`` become lists of (column, text)."""

    na: Any = ()
    not_na: Any = ()
    where: Any = ()
    sheet: str | int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    skip: int | None = None
    header: bool = True
    header_rows: int | None = None
    totals: str | None = None

    def __post_init__(self) -> None:
        self._require("where", all(name for name, _ in pairs(self.where)), "COLUMN=VALUE")
        self.na, self.not_na, self.where = map(pairs, (self.na, self.not_na, self.where))
        if self.delimiter is not None:
            self.delimiter = _DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
            usable = len(self.delimiter) == 1 and self.delimiter not in '"\r\n'
            self._require("delimiter", usable, "one character, tab or space")
        self._require("decimal", self.decimal in (None, ".", ","), "'.' or ','")
        self._require("dates", self.dates in (None, "dmy", "mdy", "ymd"), "dmy, mdy or ymd")
        self._require("totals", self.totals in (None, "keep", "drop"), "keep or drop")
        self._require("skip", self.skip is None or self.skip >= 0, "0 or more")
        self._require("header_rows", self.header_rows in (None, *range(1, 10)), "from 1 to 9")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            self._require("encoding", False, "the name of a text encoding, such as cp1252")

    def _require(self, name: str, met: bool, needed: str) -> None:
        if not met:
            option = f"--{name.replace('_', '-')} ({name}=)"
            raise InputError(f"{option} must be {needed}, not {getattr(self, name)!r}.")

    def applied(self, table: Table, *, in_text: bool = False) -> Table:
        """A file's table without its totals, and with the codes for missing made so.

        The usual words for missing count only in a file that holds everything ``in_text``.
        """
        table.source = "it"  # The reader puts the file's name before every message.
        codes, kept = _by_column(table, self.na), _by_column(table, self.not_na)
        totals, notes = total_rows(table, table.totals or self.totals)
        table, coded = table.without(totals, TOTALS), {}
        for name, column in table._columns.items():
            usual = (kept[name], self.header) if in_text else ()
            read = _from_text if in_text else _without_codes
            coded[name] = PendingColumn(len(table), read, column, codes[name], *usual)
        return table._like(coded, notes=(*table.notes, *notes), totals="keep")


class Selection:
    """The rows that ``where`` asks for, from one table after another."""

    def __init__(self, where: list[tuple[str, str]]) -> None:
        self._where, self._rows = where, 0
        self._seen: dict[str, dict[str, None]] = {}

    def of(self, table: Table) -> Table:
        """A label is matched by its text, with 2.0 as 2 and YES as yes."""
        others = np.zeros(len(table), bool)
        for name, values in _by_column(table, self._where).items():
            codes, labels = table.labels(name)
            self._seen.setdefault(name, {}).update(dict.fromkeys(labels[:20]))
            wanted = {label_text(value).removesuffix(".0") for value in values}
            found = (label_text(label).removesuffix(".0") for label in [*labels, ""])
            others |= np.array([label not in wanted for label in found])[codes]
        table = table.without(others, "not selected by --where")
        self._rows += len(table)
        return table

    def require_rows(self) -> None:
        """Refuse a selection that has left no row in any table."""
        if self._where and not self._rows:
            asked = " and ".join(f"{name}={value}" for name, value in self._where)
            held = (f"Column {n!r} holds {listing(map(repr, x))}." for n, x in self._seen.items())
            raise InputError(f"No row has {asked}, as --where (where=) asks. {' '.join(held)}")


def _several(given: Any) -> list[Any]:
    every = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [one for one in every if one is not None]


def pairs(given: Any) -> list[tuple[str, str]]:
    """(column, text) from a mapping, or from VALUE and COLUMN=VALUE. No column means every one."""
    if isinstance(given, Mapping):
        return [(str(name), str(x).strip()) for name, some in given.items() for x in _several(some)]
    parts = [str(one).partition("=") for one in _several(given)]
    return [(a.strip(), b.strip()) if sign else ("", a.strip()) for a, sign, b in parts]


def _by_column(table: Table, given: list[tuple[str, str]]) -> defaultdict[str, list[str]]:
    """The values that an option gives for each column. Those that name none are for them all."""
    found = defaultdict[str, list[str]]([value for name, value in given if not name].copy)
    for name, value in given:
        if name:
            found[table.resolve(name)].append(value)
    return found


def _from_text(column: TextColumn, codes: list[str], kept: list[str], named: bool) -> Column:
    """A file's cells with the usual words for missing made so, unless they are to be ``kept``."""
    if "" in kept:
        column = replace(column, text=column.text.fill_null("no"), known=None)
    text, known = column.text, column.known
    values = known.values if known else _cast(text)
    unread = np.isnan(values)
    if np.count_nonzero(unread) > text.null_count():
        for words in (_CASINGS | (_NO_NUMBER if named else set()), _CASINGS):
            missing = text.is_in(list({*words, *codes} - {*kept})).fill_null(True)
            if not (unread & ~missing.to_numpy()).any():
                break
        text, known = text.set(missing, None), None
    if np.count_nonzero(unread) == text.null_count() and not column.known:
        sure = cast_suffices(values, column.decimal or column.marks)
        known = ParsedNumbers.plain(values) if sure else None
    return _without_codes(replace(column, text=text, known=known), codes)


def _cast(text: pl.Series) -> Floats:
    """The cells that are plain numbers, and NaN for the others. Polars would use one thread."""
    parts = [text[rows] for rows in chunks(len(text), 2**16)] or [text]
    return np.concatenate(parallel_map(lambda x: x.cast(float, strict=False).to_numpy(), parts))


def _without_codes(column: Column, codes: list[str]) -> Column:
    """The column with the user's codes missing. -1 also matches -1.0."""
    if not codes:
        return column
    numbers = read_numbers(as_text(codes)).values
    if isinstance(column, ArrayColumn):
        cells = column.cells
        coded = np.isin(
            column.values, numbers.astype(cells.dtype if cells.dtype.kind == "f" else float)
        )
        if cells.dtype.kind not in "iuf" or not coded.any():
            return column
        if cells.dtype.kind == "f" or np.abs(column.values).max() < 2**53:
            return replace(column, cells=np.where(coded, np.nan, cells))
        column = TextColumn(column.text)
    coded = column.text.is_in(codes).fill_null(False).to_numpy() | np.isin(column.values, numbers)
    known = replace(column.parsed, values=np.where(coded, np.nan, column.values))
    text = column.text.set(pl.Series(coded), None)
    # Without its codes, a column of bad cells may be one of yes and no, so it is read again.
    settings = column.levels, column.ordered, column.decimal, column.marks
    return TextColumn(text, *settings, known=None if known.bad.any() else known)
