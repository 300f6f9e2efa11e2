"""One column of a table, from any source, and its meanings as numbers and as categories."""

from __future__ import annotations

import datetime
import numbers
import sys
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from propriety._base.errors import InputError
from propriety._base.polars_threads import require_polars_threads
from propriety._base.types import Array, Bools, Floats, Ints

if TYPE_CHECKING:
    import polars as pl

    from propriety.data.numbers import ParsedNumbers

Kind: TypeAlias = Literal["number", "boolean", "mixed", "time", "text", "empty"]


class ArrayColumn:
    """Numbers, booleans or dates in a NumPy array, which is never copied or changed.

    ``levels`` holds the categories in their order, if a data frame declared any.
    """

    ambiguous = None

    def __init__(self, cells: Array, levels: Array | None = None) -> None:
        self.cells, self.levels = cells, levels
        self.categorical = levels is not None

    def take(self, rows: Any) -> ArrayColumn:
        return ArrayColumn(self.cells[rows], self.levels)

    def cell(self, row: int) -> Any:
        return _label(self.cells[row])

    @property
    def missing(self) -> Bools:
        if self.cells.dtype.kind in "fM":
            return np.isnan(self.cells)
        return np.zeros(len(self.cells), bool)

    @property
    def bad(self) -> Bools:
        return ~self.missing if self.cells.dtype.kind == "M" else np.zeros(len(self.cells), bool)

    @property
    def values(self) -> Floats:
        if self.cells.dtype.kind == "M":
            return np.full(len(self.cells), np.nan)
        return self.cells.astype(np.float64, copy=False)

    @property
    def kind(self) -> Kind:
        if self.missing.all():
            return "empty"
        kinds: dict[str, Kind] = {"b": "boolean", "M": "time"}
        return kinds.get(self.cells.dtype.kind, "number")

    def categories(self) -> tuple[Ints, list[Any]]:
        present = ~self.missing
        labels = np.unique(self.cells[present])
        codes = np.where(present, np.searchsorted(labels, self.cells), -1)
        if self.levels is not None:
            ordered = self.levels[np.isin(self.levels, labels)]
            codes, labels = np.append(np.argsort(ordered), -1)[codes], ordered
        if labels.dtype.kind == "M":
            return codes, np.datetime_as_string(labels, unit="auto").tolist()
        return codes, [_label(label) for label in labels.tolist()]


class TextColumn:
    """Stripped text in a Polars series, with null for missing; it is read as numbers on demand."""

    def __init__(self, cells: pl.Series, decimal: str | None = None) -> None:
        self.cells, self.decimal = cells, decimal
        self.categorical = hasattr(cells.dtype, "categories")

    def take(self, rows: Any) -> TextColumn:
        part = TextColumn(self.cells[rows], self.decimal)
        if "_reading" in vars(self) and self.ambiguous is None:
            part.decimal = self._reading.decimal
        return part

    def cell(self, row: int) -> Any:
        return self.cells[int(row)]

    @property
    def text(self) -> pl.Series:
        require_polars_threads()
        return self.cells.cast(str)

    @cached_property
    def _reading(self) -> ParsedNumbers:
        from propriety.data.numbers import read_numbers

        return read_numbers(self.text, self.decimal)

    @property
    def missing(self) -> Bools:
        return self.cells.is_null().to_numpy()

    @property
    def bad(self) -> Bools:
        return self._reading.bad

    @property
    def values(self) -> Floats:
        return self._reading.values

    @property
    def ambiguous(self) -> int | None:
        return self._reading.ambiguous

    @cached_property
    def kind(self) -> Kind:
        filled, bad = self.cells.count(), int(self.bad.sum())
        if not filled:
            return "empty"
        if not bad:
            return "boolean" if self._reading.truths else "number"
        # Few spellings among many bad cells are codes for "missing", not names.
        if 2 * bad <= filled or (bad < filled and self.cells.filter(self.bad).n_unique() <= 2):
            return "mixed"
        # Whole numbers turn up among names, but not several different fractions.
        if len(np.unique(self.values[np.floor(self.values) < self.values])) > 2:
            return "mixed"
        from propriety.data.times import look_like_times

        return "time" if look_like_times(self.text) else "text"

    def categories(self) -> tuple[Ints, list[Any]]:
        from propriety.data.numbers import encode

        codes, labels = encode(self.cells)
        if not self.categorical and self._labels_are_numbers(labels):
            return ArrayColumn(self.values).categories()
        return codes, labels

    def _labels_are_numbers(self, labels: list[str]) -> bool:
        """Whether 1 and 1.0 are one label. Not so for 007, nor for more digits than floats hold."""
        if not labels or not any(character.isdigit() for character in labels[-1]):
            return False
        if self.kind != "number" or self.ambiguous is not None:
            return False
        from propriety.data.numbers import is_code

        return not is_code(self.text).any()


Column: TypeAlias = ArrayColumn | TextColumn


def stack_columns(parts: list[Column]) -> Column:
    """One column after another. Each keeps the meaning of its numbers."""
    filled = [part for part in parts if part.kind != "empty"]
    arrays = [part.cells for part in parts if isinstance(part, ArrayColumn)]
    if len(arrays) == len(parts) and len({array.dtype.kind == "M" for array in arrays}) == 1:
        return ArrayColumn(np.concatenate(arrays))
    import polars as pl

    marks = {part.decimal if isinstance(part, TextColumn) else "." for part in filled}
    texts = []
    for part in parts:
        if isinstance(part, ArrayColumn):
            text = pl.Series(part.cells, nan_to_null=True).cast(str).str.strip_suffix(".0")
        elif part.decimal == "," and len(marks) > 1:
            pointed = part.text.str.replace_many({".": "", ",": "."})
            text = part.text.zip_with(pl.Series(part.bad), pointed)
        else:
            text = part.text
        texts.append(text)
    return TextColumn(pl.concat(texts), marks.pop() if len(marks) == 1 else None)


def _label(value: Any) -> Any:
    """A Python scalar, in which 2.0 is 2."""
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def to_column(values: Any, name: str) -> Column:
    """A column from a NumPy array, a list, or a series of any data frame library."""
    if isinstance(values, ArrayColumn | TextColumn):
        return values
    if not isinstance(values, np.ndarray | list | tuple | range):
        import narwhals

        series = narwhals.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, narwhals.Series):
            return _from_series(series, name)
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), None, values.data)  # type: ignore[call-overload]
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must have one value a row, but its rows differ.") from error
    if array.ndim != 1:
        raise InputError(f"{name} must have one value a row, but its shape is {array.shape}.")
    if array.dtype.kind in "biufM":
        return ArrayColumn(array)
    # NumPy would turn a NaN in a list of strings into the word "nan".
    return _from_objects(values if isinstance(values, list | tuple) else array.tolist())


def _from_series(series: Any, name: str) -> Column:
    import narwhals

    dtype, native = series.dtype, series.to_native()
    if dtype.is_numeric() or dtype == narwhals.Boolean:
        if dtype.is_decimal() or (not dtype.is_float() and series.null_count()):
            series = series.cast(narwhals.Float64)
        return to_column(series.to_numpy(), name)
    if dtype in (narwhals.Date, narwhals.Datetime):
        if getattr(dtype, "time_zone", None):
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return to_column(series.to_numpy(), name)
    if dtype in (narwhals.Categorical, narwhals.Enum):
        return _from_categorical(series)
    if dtype == narwhals.String and series.implementation.is_polars():
        from propriety.data.numbers import as_text

        return TextColumn(as_text(native))
    return _from_objects(series.to_list())


def _from_categorical(series: Any) -> Column:
    import narwhals

    if series.dtype == narwhals.Enum:
        levels = list(series.dtype.categories)
    elif series.implementation.is_pandas_like():
        levels = list(series.to_native().cat.categories)
    else:  # Polars and Arrow keep categories in no order.
        levels = sorted(set(series.to_list()) - {None})
    column = _from_objects(series.to_list())
    if isinstance(column, TextColumn):
        from propriety.data.numbers import in_order

        return TextColumn(in_order(column.cells, map(str, levels)))
    return (
        column if column.kind == "time" else ArrayColumn(column.cells, _from_objects(levels).values)
    )


def _from_objects(items: Any) -> Column:
    """Python objects, among which None, NaN and pandas' NA and NaT are missing."""
    types = set(map(type, items)) - {type(None)}
    if types - {str}:
        pandas = sys.modules.get("pandas")
        absent = (type(pandas.NA), type(pandas.NaT)) if pandas else ()
        items = [
            None if isinstance(item, absent) or (isinstance(item, float) and item != item) else item
            for item in items
        ]
        types = set(map(type, items)) - {type(None)}
    if all(issubclass(one, numbers.Real | np.bool_) for one in types):
        return ArrayColumn(np.array(items, np.float64))
    if all(issubclass(one, datetime.date | np.datetime64) for one in types):
        return ArrayColumn(np.array([_in_utc(item) for item in items], "datetime64[us]"))
    from propriety.data.numbers import as_text

    if types != {str}:
        items = [None if item is None else str(item) for item in items]
    return TextColumn(as_text(items))


def _in_utc(moment: Any) -> Any:
    if getattr(moment, "tzinfo", None) is None:
        return moment
    return moment.astimezone(datetime.UTC).replace(tzinfo=None)
