"""One column of a table, and its meanings as numbers and as labels."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import InputError
from propriety._base.forks import require_polars_threads
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.data.levels import TRUTH_LETTERS, TRUTH_WORDS

if TYPE_CHECKING:
    import polars as pl

Kind: TypeAlias = Literal["number", "boolean", "mixed", "time", "text", "empty"]
# A number as Python writes it, so that nothing is lost in taking the text for the number.
_SHORTEST = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9]|\.0)?", re.ASCII)
_MAY_BE_NUMBER = re.compile(r"\d|^[+-]?(inf|infinity|nan)$", re.IGNORECASE)
_VALUE = re.compile(r"[-+−]?[.,]?\d[\d.,' \u202f]*+(e[-+]?\d+)?\s*%?|yes|no|true|false", re.I)


@functools.lru_cache(1024)
def is_value(cell: str) -> bool:
    """Whether a cell is spelt as a number, or as yes or no."""
    return _VALUE.fullmatch(cell) is not None


@dataclass(frozen=True)
class ParsedNumbers:
    """A column read as numbers.

    Attributes:
        values: The numbers, with NaN for missing and unreadable cells.
        bad: The cells that hold something other than a number.
        doubtful: The cells whose value depends on a decimal mark that nothing settles.
        decimal: The decimal mark that the column's own cells show, if they show one.
        truths: Whether the column is one of yes and no.
    """

    values: Floats
    bad: Bools
    doubtful: Bools
    decimal: str | None = None
    truths: bool = False

    @classmethod
    def plain(cls, values: Floats) -> ParsedNumbers:
        return cls(values, np.zeros(len(values), bool), np.zeros(len(values), bool))

    def take(self, rows: Any) -> ParsedNumbers:
        values, bad, doubtful = self.values[rows], self.bad[rows], self.doubtful[rows]
        return replace(self, values=values, bad=bad, doubtful=doubtful)


def truths_of(words: list[str], numbers: Floats) -> Floats | None:
    """A column's words as 1 and 0, if it holds nothing else. Among numbers, N or no is a slip."""
    if not 0 < len(words) < 30 or not ((numbers == 0) | (numbers == 1)).all():
        return None
    lower = [word.lower() for word in words]
    letters = [pair for pair in TRUTH_LETTERS if set(lower) == set(pair) and not len(numbers)]
    truth = letters[0] if letters else TRUTH_WORDS
    return np.array([truth[word] for word in lower], float) if {*lower} <= {*truth} else None


@dataclass(eq=False)
class ArrayColumn:
    """Numbers, booleans or dates in a NumPy array, which is never copied or changed.

    ``levels`` are the categories that a data frame lists, and ``ordered`` says if it ranks them.
    """

    cells: Array
    levels: tuple[str, ...] | None = None
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Any) -> ArrayColumn:
        return replace(self, cells=self.cells[rows])

    def cell(self, row: int) -> Any:
        return _scalars(self.cells[[row]])[0]

    @property
    def missing(self) -> Bools:
        return np.isnan(self.cells) if self.cells.dtype.kind in "fM" else np.zeros(len(self), bool)

    @property
    def bad(self) -> Bools:
        return ~self.missing if self.cells.dtype.kind == "M" else np.zeros(len(self), bool)

    @property
    def values(self) -> Floats:
        if self.cells.dtype.kind == "M":
            return np.full(len(self), np.nan)
        return self.cells.astype(np.float64, copy=False)

    @property
    def text(self) -> pl.Series:
        codes, labels = self.labels()
        return as_text([*labels, None]).gather(codes)

    @property
    def kind(self) -> Kind:
        if self.take(slice(1)).missing.all() and self.missing.all():
            return "empty"
        kinds: dict[str, Kind] = {"b": "boolean", "M": "time"}
        return kinds.get(self.cells.dtype.kind, "number")

    def categories(self) -> tuple[Ints, list[Any]]:
        cells = self.cells
        if cells.dtype.kind in "iu" and len(cells) and cells.min() >= 0 and cells.max() < 2**20:
            # Small whole numbers are counted, which is many times faster than sorting them.
            occurs = np.bincount(cells.astype(np.intp, copy=False)) > 0
            return _listed(self, (np.cumsum(occurs) - 1)[cells], np.flatnonzero(occurs).tolist())
        present, codes = ~self.missing, np.full(len(cells), -1)
        labels, codes[present] = np.unique(cells[present], return_inverse=True)
        return _listed(self, codes, _scalars(labels))

    def labels(self) -> tuple[Ints, list[str]]:
        codes, labels = self.categories()
        return codes, [str(label) for label in labels]


@dataclass(eq=False)
class TextColumn:
    """Stripped text in a Polars series, with null for missing; it is read as numbers on demand.

    ``decimal`` and ``marks`` are for ``read_numbers``, and ``known`` keeps its answer.
    """

    text: pl.Series
    levels: tuple[str, ...] | None = None
    ordered: bool = False
    decimal: str | None = None
    marks: str = ""
    known: ParsedNumbers | None = None

    def __len__(self) -> int:
        return len(self.text)

    def take(self, rows: Any) -> TextColumn:
        return replace(self, text=self.text[rows], known=self.known and self.known.take(rows))

    def cell(self, row: int) -> Any:
        return self.text[int(row)]

    @property
    def cells(self) -> Array:
        return self.text.to_numpy()

    @property
    def parsed(self) -> ParsedNumbers:
        if self.known is None:
            from propriety.data.numbers import read_numbers

            require_polars_threads()
            self.known = read_numbers(self.text, self.decimal, self.marks)
        return self.known

    @property
    def missing(self) -> Bools:
        return (
            self.text.is_null().to_numpy() if self.text.has_nulls() else np.zeros(len(self), bool)
        )

    @property
    def bad(self) -> Bools:
        return self.parsed.bad

    @property
    def values(self) -> Floats:
        return self.parsed.values

    @cached_property
    def kind(self) -> Kind:
        from propriety.data import numbers, times

        filled, bad = self.text.count(), np.count_nonzero(self.bad)
        if not filled:
            return "empty"
        if not bad:
            return "boolean" if self.parsed.truths else "number"
        words = self.text.filter(self.bad)
        # Few spellings among many bad cells are codes for "missing", not names.
        if 2 * bad <= filled or (bad < filled and words.n_unique() <= 2):
            return "mixed"
        # Whole numbers turn up among names, but not several different fractions.
        if len(np.unique(self.values[np.floor(self.values) < self.values])) > 2:
            return "mixed"
        if times.look_like_times(self.text):
            return "time"
        return "mixed" if self.levels is None and numbers.have_units(words) else "text"

    @cached_property
    def _labels(self) -> tuple[Ints, list[str]]:
        require_polars_threads()
        labels = self.text.drop_nulls().unique().sort()
        return self._in_order(places_among(self.text, labels), labels.to_list())

    def _pointed(self, label: str) -> str:
        comma = (self.decimal or self.marks) == ","
        return label.replace(".", " ").replace(",", ".") if comma else label

    def _in_order(self, codes: Ints, labels: list[str]) -> tuple[Ints, list[str]]:
        """From alphabetical order to the levels', or to numeric order if all labels are numbers."""
        with contextlib.suppress(ValueError):
            values = [float(self._pointed(label).replace("_", " ")) for label in labels]
            codes, labels = _reordered(codes, labels, values)
        return _listed(self, codes, labels)

    def labels(self) -> tuple[Ints, list[str]]:
        codes, labels = self._labels
        return codes, list(labels)

    def categories(self) -> tuple[Ints, list[Any]]:
        codes, labels = self.labels()
        if all(_SHORTEST.fullmatch(self._pointed(label)) for label in labels):
            values = [float(self._pointed(label)) for label in labels]
            if len(set(values)) == len(values):
                return codes, _scalars(np.array(values))
        return codes, labels


class CodedText(TextColumn):
    """Text from Python objects, as codes of its distinct cells in alphabetical order.

    Labels and words need no Polars, which cannot run in some forked processes. Numbers and dates
    that are held as text do.
    """

    def __init__(self, codes: Ints, words: list[str]) -> None:
        self.codes, self.words = codes, words

    @classmethod
    def of(cls, cells: list[str | None]) -> CodedText:
        distinct = {cell: cell and cell.strip() for cell in set(cells)}
        words = sorted(set(filter(None, distinct.values())))
        places = dict(zip(words, range(len(words)), strict=True))
        code = {cell: places.get(word or "", -1) for cell, word in distinct.items()}
        return cls(np.fromiter(map(code.__getitem__, cells), np.intp, len(cells)), words)

    @cached_property
    def text(self) -> pl.Series:  # type: ignore[override]
        return as_text([*self.words, None]).gather(self.codes)

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Any) -> CodedText:
        part = CodedText(self.codes[rows], self.words)
        part.levels, part.ordered = self.levels, self.ordered
        part.known = self.known and self.known.take(rows)
        return part

    def cell(self, row: int) -> Any:
        return self.words[self.codes[row]] if self.codes[row] >= 0 else None

    @property
    def cells(self) -> Array:
        return np.array([*self.words, None], object)[self.codes]

    @property
    def missing(self) -> Bools:
        return self.codes < 0

    @property
    def _only_words(self) -> bool:
        return not any(map(_MAY_BE_NUMBER.search, self.words))

    @property
    def parsed(self) -> ParsedNumbers:
        if self.known is None and self._only_words:
            codes, labels = self._labels
            truths = truths_of(labels, np.empty(0))
            values = np.append(np.full(len(labels), np.nan) if truths is None else truths, np.nan)
            bad = np.isnan(values[codes]) & (codes >= 0)
            self.known = ParsedNumbers(values[codes], bad, bad & False, truths=truths is not None)
        return super().parsed

    @cached_property
    def kind(self) -> Kind:
        if not self._only_words:
            return super().kind
        return "empty" if self.missing.all() else "boolean" if self.parsed.truths else "text"

    @cached_property
    def _labels(self) -> tuple[Ints, list[str]]:
        occurs = np.bincount(self.codes + 1, minlength=len(self.words) + 1)[1:] > 0
        labels = [self.words[place] for place in np.flatnonzero(occurs).tolist()]
        return self._in_order(np.append(np.cumsum(occurs) - 1, -1)[self.codes], labels)


Column: TypeAlias = ArrayColumn | TextColumn


class PendingColumn:
    """A column that is converted when it is first used, so that an unused one may hold anything.

    Any pending columns among the arguments of ``convert`` are converted first.
    """

    def __init__(self, length: int, convert: Callable[..., Column], *arguments: Any) -> None:
        self._length, self.convert, self.arguments = length, convert, arguments

    def __len__(self) -> int:
        return self._length

    @cached_property
    def column(self) -> Column:
        return self.convert(*map(converted, self.arguments))

    def take(self, rows: Any) -> Column | PendingColumn:
        if "column" in vars(self):
            return self.column.take(rows)
        length = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
        return PendingColumn(length, methodcaller("take", rows), self)


def refused_column(why: str, length: int) -> PendingColumn:
    """What stands for a column that cannot be read. It is refused only if it is used."""
    return PendingColumn(length, _refuse, why)


def _refuse(why: str) -> Column:
    raise InputError(why)


def first_cells(column: Column | PendingColumn, count: int) -> Column:
    """The start of a column. If it is still in a frame's own form, the rest is not converted."""
    if isinstance(column, PendingColumn) and hasattr(column.arguments[0], "__getitem__"):
        return column.convert(column.arguments[0][:count], *column.arguments[1:])
    return converted(column).take(slice(count))


def converted(column: Column | PendingColumn) -> Column:
    """The column itself, converted now if it has not been."""
    return column.column if isinstance(column, PendingColumn) else column


def stack_columns(*parts: Column) -> Column:
    """One column after another. Each keeps its text and the meaning of its numbers."""
    widest = max(parts, key=lambda part: -1 if part.levels is None else len(part.levels))
    arrays = [part.cells for part in parts if isinstance(part, ArrayColumn)]
    if len(arrays) == len(parts) and len({array.dtype.kind for array in arrays}) == 1:
        return ArrayColumn(np.concatenate(arrays), widest.levels, widest.ordered)
    import polars as pl

    texts = [part if isinstance(part, TextColumn) else TextColumn(part.text) for part in parts]
    each = [(one.values, one.bad, one.parsed.doubtful) for one in texts]
    values, bad, doubtful = map(np.concatenate, zip(*each, strict=True))
    known = ParsedNumbers(values, bad, doubtful, truths=any(one.parsed.truths for one in texts))
    text = pl.concat(one.text for one in texts)
    return TextColumn(text, widest.levels, widest.ordered, known=known)


def as_text(cells: Iterable[Any]) -> pl.Series:
    """Cells as stripped text, in which the blank ones are missing."""
    import polars as pl

    require_polars_threads()
    return pl.Series(cells, dtype=pl.String).rename("").str.strip_chars().replace("", None)


def places_among(cells: pl.Series, distinct: pl.Series) -> Ints:
    """Where each cell stands among the distinct ones, or -1 if it is missing."""
    import polars as pl

    return cells.cast(pl.Enum(distinct)).to_physical().cast(int).fill_null(-1).to_numpy()


def _listed(column: Column, codes: Ints, labels: list[Any]) -> tuple[Ints, list[Any]]:
    """Codes and labels put in the order of the column's levels, if it has any."""
    if column.levels is None:
        return codes, labels
    place = {level: code for code, level in enumerate(column.levels)}
    return _reordered(codes, labels, [place.get(str(label), len(place)) for label in labels])


def _reordered(codes: Ints, labels: list[Any], keys: list[Any]) -> tuple[Ints, list[Any]]:
    order = np.argsort(keys, kind="stable")
    return np.append(np.argsort(order), -1)[codes], [labels[code] for code in order]


def _scalars(cells: Array) -> list[Any]:
    """Python values, in which 2.0 is 2 and a date is its ISO text."""
    if cells.dtype.kind == "M":
        return list(np.datetime_as_string(cells, unit="auto").tolist())
    values: list[Any] = cells.tolist()
    if cells.dtype.kind == "f":
        for place in np.flatnonzero((np.floor(cells) == cells) & np.isfinite(cells)).tolist():
            values[place] = int(values[place])
    return values
