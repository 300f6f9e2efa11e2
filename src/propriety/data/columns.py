"""One column of a table, and its meanings as numbers and as labels."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from propriety._base.polars_threads import require_polars_threads
from propriety._base.types import Array, Bools, Floats, Ints

if TYPE_CHECKING:
    import polars as pl

    from propriety.data.numbers import ParsedNumbers

Kind: TypeAlias = Literal["number", "boolean", "mixed", "time", "text", "empty"]
# A number as Python writes it, so that nothing is lost in taking the text for the number.
_SHORTEST = r"^-?(0|[1-9]\d{0,14})(\.\d*[1-9]|\.0)?$"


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
        missing = self.missing
        labels = np.unique(cells[~missing])
        return _listed(self, np.where(missing, -1, labels.searchsorted(cells)), _scalars(labels))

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
    def parsed(self) -> ParsedNumbers:
        from propriety.data.numbers import read_numbers

        require_polars_threads()
        self.known = self.known or read_numbers(self.text, self.decimal, self.marks)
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
        if not (values := self._pointed(labels).cast(float, strict=False)).has_nulls():
            labels = labels.gather(np.argsort(values.to_numpy(), kind="stable"))
        return _listed(self, places_among(self.text, labels), labels.to_list())

    def _pointed(self, labels: pl.Series) -> pl.Series:
        return with_points(labels) if (self.decimal or self.marks) == "," else labels

    def labels(self) -> tuple[Ints, list[str]]:
        codes, labels = self._labels
        return codes, list(labels)

    def categories(self) -> tuple[Ints, list[Any]]:
        codes, labels = self.labels()
        pointed = self._pointed(as_text(labels))
        if pointed.str.contains(_SHORTEST).all() and pointed.cast(float).is_unique().all():
            return codes, _scalars(pointed.cast(float).to_numpy())
        return codes, labels


Column: TypeAlias = ArrayColumn | TextColumn


class PendingColumn:
    """A column that is converted when it is first used, so that an unused one may hold anything.

    Any pending columns among the arguments of ``convert`` are converted first.
    """

    def __init__(self, length: int, convert: Callable[..., Column], *arguments: Any) -> None:
        self._length, self._convert, self._arguments = length, convert, arguments

    def __len__(self) -> int:
        return self._length

    @cached_property
    def column(self) -> Column:
        return self._convert(*map(converted, self._arguments))

    def take(self, rows: Any) -> Column | PendingColumn:
        if "column" in vars(self):
            return self.column.take(rows)
        length = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
        return PendingColumn(length, methodcaller("take", rows), self)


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

    from propriety.data.numbers import ParsedNumbers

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


def with_points(text: pl.Series) -> pl.Series:
    """Decimal commas as points. A point then groups thousands, so it is hidden from the cast."""
    return text.str.replace_many({",": ".", ".": "_"})


def places_among(cells: pl.Series, distinct: pl.Series) -> Ints:
    """Where each cell stands among the distinct ones, or -1 if it is missing."""
    import polars as pl

    return cells.cast(pl.Enum(distinct)).to_physical().cast(int).fill_null(-1).to_numpy()


def _listed(column: Column, codes: Ints, labels: list[Any]) -> tuple[Ints, list[Any]]:
    """Codes and labels put in the order of the column's levels, if it has any."""
    if column.levels is None:
        return codes, labels
    place = {level: code for code, level in enumerate(column.levels)}
    order = np.argsort([place.get(str(label), len(place)) for label in labels], kind="stable")
    return np.append(np.argsort(order), -1)[codes], [labels[code] for code in order]


def _scalars(cells: Array) -> list[Any]:
    """Python values, in which 2.0 is 2 and a date is its ISO text."""
    if cells.dtype.kind == "M":
        return list(np.datetime_as_string(cells, unit="auto").tolist())
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in cells.tolist()]
