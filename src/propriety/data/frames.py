"""Columns from data in memory: arrays, tensors, lists, and the frames of any library."""

import datetime
import numbers
import sys
from collections.abc import Sized
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.forks import require_polars_threads
from propriety.data.columns import (
    ArrayColumn,
    CodedText,
    Column,
    PendingColumn,
    TextColumn,
    as_text,
    places_among,
    refused_column,
)

REPEATED = "Each column in use needs its own name, but the header repeats {!r}. Rename all but one."
# Floats hold every whole number below this, and merge some above it.
_EXACT = 2**53
_MANY, _FEW = 10_000, 2_000  # Text repeats if so many cells hold so few values.


def from_tensor(values: Any) -> Any:
    """A PyTorch tensor as an array, even with gradients or in bfloat16; anything else as it is."""
    if hasattr(values, "detach") and hasattr(values, "cpu"):
        values = values.detach().cpu()
        return (values.float() if "bfloat16" in str(values.dtype) else values).numpy()
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.type.__name__ == "bfloat16":  # As JAX has it.
        return np.asarray(values).astype(np.float32)
    return values


def frame_columns(data: Any) -> dict[Any, Any] | None:
    """The columns of a data frame or of Arrow record batches, unconverted; or else None."""
    if arrow := sys.modules.get("pyarrow"):
        if isinstance(data, list | tuple) and data and isinstance(data[0], arrow.RecordBatch):
            data = arrow.Table.from_batches(data)
        elif isinstance(data, arrow.RecordBatch | arrow.RecordBatchReader):
            data = arrow.table(data)
    if isinstance(data, np.ndarray | list | tuple):
        return None
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame) and data.columns.has_duplicates:
        why = {x: REPEATED.format(x) for x in data.columns[data.columns.duplicated()]}
        return {x: refused_column(why[x], len(data)) if x in why else data[x] for x in data}
    import narwhals

    try:
        frame = narwhals.from_native(data, pass_through=True)
    except narwhals.exceptions.DuplicateError as error:
        raise InputError(f"Each column needs its own name. {error}") from error
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return None
    return {column.name: column.to_native() for column in frame.iter_columns()}


def pending(values: Any, name: str) -> Column | PendingColumn:
    """These values as a column that is converted on first use."""
    if isinstance(values, ArrayColumn | TextColumn | PendingColumn):
        return values
    sized = isinstance(values, Sized) and not isinstance(values, str)
    if sized and getattr(values, "ndim", 1) == 1:
        return PendingColumn(len(values), to_column, values, name)
    return to_column(values, name)


def to_column(values: Any, name: str) -> Column:
    """A column from an array, a tensor, a list, or a series of any data frame library."""
    if type(values) is np.ndarray and values.ndim == 1 and _is_plain(values.dtype):
        return ArrayColumn(values)
    values = from_tensor(values)
    if isinstance(values, list | tuple) and not any(map(np.ndim, values[:1])):
        return _from_objects(values)
    if (arrow := sys.modules.get("pyarrow")) and isinstance(values, arrow.Array):
        values = arrow.chunked_array([values])
    if pandas := sys.modules.get("pandas"):
        if isinstance(values, pandas.Index | pandas.api.extensions.ExtensionArray):
            values = pandas.Series(values)
        if isinstance(values, pandas.Series) and _is_plain(values.dtype):
            return ArrayColumn(values.to_numpy())  # Narwhals takes 30 times as long.
    if not isinstance(values, np.ndarray | list | tuple | range):
        import narwhals

        series = narwhals.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, narwhals.Series):
            return _from_series(series, name)
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), None, values.data)  # type: ignore[call-overload]
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if array.ndim != 1:
        raise InputError(f"{name} must have one value a row, but its shape is {array.shape}.")
    return ArrayColumn(array) if _is_plain(array.dtype) else _from_objects(array.tolist())


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biufM"


def _from_series(series: Any, name: str) -> Column:
    import narwhals as nw

    dtype, native = series.dtype, series.to_native()
    if dtype in (nw.Categorical, nw.Enum) or hasattr(getattr(native, "type", None), "ordered"):
        return _from_categorical(series, name)
    if dtype in (nw.Date, nw.Datetime):
        if getattr(dtype, "time_zone", None) and series.implementation.is_pandas_like():
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return to_column(series.to_numpy(), name)
    # A decimal is read from its text, since casting 0.70 gives a float above 0.7.
    as_written = dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128)
    if (dtype.is_numeric() or dtype == nw.Boolean) and not as_written:
        if dtype.is_float() or not series.null_count():
            return to_column(series.to_numpy(), name)
        values = series.cast(nw.Int8 if dtype == nw.Boolean else dtype).to_numpy()
        if values.dtype.kind == "f" and not (np.abs(values) >= _EXACT).any():
            return ArrayColumn(values.astype(np.float64, copy=False))
    elif series.implementation.is_polars() and (as_written or dtype == nw.String):
        repeats = dtype == nw.String and len(native) > _MANY and native[:_MANY].n_unique() < _FEW
        return _by_distinct(native) if repeats else TextColumn(as_text(native.cast(str)))
    elif series.implementation.is_pandas() and dtype == nw.String and native.dtype != object:
        codes, words = native.factorize()
        return CodedText.of([*words.tolist(), None]).take(codes)
    return _from_objects(series.to_list())


def _by_distinct(cells: Any) -> CodedText:
    """A Polars series of text in which values repeat, with each value converted only once."""
    require_polars_threads()
    distinct = cells.unique().drop_nulls().cast(str)
    return CodedText.of([*distinct.to_list(), None]).take(places_among(cells, distinct))


def _from_categorical(series: Any, name: str) -> Column:
    native = series.to_native()
    if series.implementation.is_polars():  # Only an Enum has levels of its own.
        ordered = type(native.dtype).__name__ == "Enum"
        coded = _by_distinct(native)
        listed = as_text(native.dtype.categories).drop_nulls() if ordered else coded.words
        coded.levels, coded.ordered = tuple(listed), ordered
        return coded
    if series.implementation.is_pyarrow():
        whole = native.combine_chunks()
        values, ordered = whole.dictionary, whole.type.ordered
        codes = whole.indices.cast("int64").fill_null(-1).to_numpy()
    else:
        values, ordered, codes = native.cat.categories, native.cat.ordered, native.cat.codes.values
    levels = to_column(values, name)
    places, labels = levels.labels()
    names = tuple(labels[place] for place in places.tolist() if place >= 0)
    if (codes < 0).any():  # The code -1 then takes the last of these, which is missing.
        levels = _from_objects([*values.tolist(), None])
    column = levels.take(codes.astype(np.intp))
    column.levels, column.ordered = names, bool(ordered)
    return column


def _from_objects(items: Any) -> Column:
    """Python objects, among which None, NaN and pandas' NA and NaT are missing."""
    types = set(map(type, items))
    if types in ({float}, {bool}, {np.float64}, {np.bool_}):
        return ArrayColumn(np.array(items))
    if types == {str}:
        return CodedText.of(items)
    if types - {str, int, type(None)}:
        pandas = sys.modules.get("pandas")
        absent = (type(pandas.NA), type(pandas.NaT)) if pandas else ()
        items = [
            None if isinstance(x, absent) or (isinstance(x, float | np.floating) and x != x) else x
            for x in items
        ]
    types = set(map(type, items)) - {type(None)}
    if all(issubclass(one, numbers.Real | np.bool_) for one in types):
        values = np.array(items, np.float64)
        large = np.flatnonzero(np.abs(values) >= _EXACT)
        if not any(isinstance(items[row], numbers.Integral) for row in large):
            whole = types <= {int, np.int64} and not np.isnan(values).any()
            return ArrayColumn(values.astype(np.int64) if whole else values)
    elif all(issubclass(one, datetime.date | np.datetime64) for one in types):
        return ArrayColumn(np.array([_in_utc(item) for item in items], "datetime64[us]"))
    if types != {str}:
        # pandas' SAS reader and HDF5 give text as bytes.
        items = [x.decode(errors="backslashreplace") if isinstance(x, bytes) else x for x in items]
        items = [None if item is None else str(item) for item in items]
    return CodedText.of(items)


def _in_utc(moment: Any) -> Any:
    if getattr(moment, "tzinfo", None) is None:
        return moment
    return moment.astimezone(datetime.UTC).replace(tzinfo=None)
