"""Formats whose columns have types: Parquet and Feather, and SPSS and Stata with their labels."""

import importlib.util
import io
import json
import os
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

import polars as pl

from propriety._base.errors import InputError, require
from propriety._base.limits import require_memory
from propriety.data.columns import Column, ParsedNumbers, PendingColumn, TextColumn, as_text
from propriety.data.frames import to_column
from propriety.data.levels import TRUTH_WORDS
from propriety.data.read.formats import SPSS
from propriety.data.read.options import TOO_LARGE
from propriety.data.table import Table

_BATCH_CELLS = 2**22
# Arrow allows a zone such as +05:30, at which Polars otherwise panics. We read every time in UTC.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def parquet_tables(file: IO[bytes], wanted: list[str] | None, whole: bool) -> Iterator[Table]:
    """A Parquet file's wanted columns, whole or in batches."""
    if not isinstance(file, io.BufferedReader | io.BufferedRandom):
        file = io.BytesIO(file.read())
    scan = pl.scan_parquet(file)
    schema = scan.collect_schema()
    heading = Table(dict.fromkeys(schema, ()), source="it")
    names = list(heading.select(wanted) if wanted else schema)
    index_names = _index_names(pl.read_parquet_metadata(file).get("pandas"))
    orders = _orders(file, [name for name in names if schema[name] == pl.Categorical])
    length = scan.select(pl.len()).collect().item()
    size = max(length if whole else _BATCH_CELLS // max(len(names), 1), 1)
    require_memory(8 * size * len(names), "it", TOO_LARGE)
    # Slices, because Polars' own batches are read ahead of a slower consumer.
    for start in range(0, max(length, 1), size):
        frame = scan.slice(start, size).select(pl.selectors.by_name(names)).collect()
        columns = {
            one.name.strip(): PendingColumn(len(one), _in_order, one, orders.get(one.name))
            for one in frame
        }
        rows, totals = range(start, start + len(frame)), "keep" if length > size else None
        yield Table(columns, rows=rows, index_names=index_names, totals=totals)


def feather_table(file: IO[bytes]) -> Table:
    """A Feather file. Only PyArrow reads the order of the categories that pandas or R saved."""
    if not importlib.util.find_spec("pyarrow"):
        return Table.of(pl.read_ipc(file.read()))
    try:
        frame = importlib.import_module("pyarrow.ipc").open_file(file.read()).read_all()
    except ValueError as error:
        raise InputError(f"it is damaged or cut short ({error}).") from error
    table, saved = Table.of(frame), _index_names((frame.schema.metadata or {}).get(b"pandas"))
    return table.unlisted(name for name in table.names if name in saved)


def _index_names(from_pandas: str | bytes | None) -> list[str]:
    return list(json.loads(from_pandas or "{}").get("index_columns", ()))


def _orders(file: IO[bytes], names: list[str]) -> dict[str, Column]:
    """Columns with the levels that pandas or R saved, which PyArrow reads and Polars does not."""
    if not names or not importlib.util.find_spec("pyarrow"):
        return {}
    parquet = importlib.import_module("pyarrow.parquet").ParquetFile(file)
    first = next(parquet.iter_batches(1, columns=names), None)
    return {} if first is None else {name: to_column(first[name][:0], name) for name in names}


def _in_order(series: pl.Series, model: Column | None) -> Column:
    column = to_column(series, series.name)
    if model is not None and {*(column.levels or ())} <= {*(model.levels or ())}:
        column.levels, column.ordered = model.levels, model.ordered
    return column


def labelled(file: IO[bytes], kind: str) -> Table:
    """An SPSS or Stata file. The codes that it declares to be missing are so."""
    library = require("pyreadstat", "statistics", f"Reading {kind}")
    read = library.read_sav if kind == SPSS else library.read_dta
    try:
        cells, about = read(io.BytesIO(file.read()), output_format="dict")
    except (library.ReadstatError, library.PyreadstatError) as error:
        raise InputError(f"it is {kind}, but damaged or cut short ({error}).") from error
    labels = about.variable_value_labels
    columns = {n: PendingColumn(len(x), _labelled, x, n, labels.get(n)) for n, x in cells.items()}
    return Table(columns, totals=None)


def _labelled(cells: Any, name: str, labels: dict[Any, str] | None) -> Column:
    """Labels in their codes' order, if every value has one. As numbers they are the codes."""
    column = to_column(cells, name)
    codes, values = column.labels() if isinstance(column, TextColumn) else column.categories()
    if not labels or not values or not set(values) <= set(labels):
        return column
    uses = Counter(text.strip() for text in labels.values())
    texts = {
        code: text.strip()
        if uses[text.strip()] == 1 and text.strip()
        else f"{text} ({code})".strip()
        for code, text in sorted(labels.items(), key=lambda one: (isinstance(one[0], str), one[0]))
    }
    text = as_text([*(texts[value] for value in values), None]).gather(codes)
    # Yes may be coded 1 and no 2, so those are read by their words.
    by_words = isinstance(column, TextColumn) or all(
        texts[x].lower() in TRUTH_WORDS for x in values
    )
    known = None if by_words else ParsedNumbers.plain(column.values)
    return TextColumn(text, tuple(texts.values()), not isinstance(column, TextColumn), known=known)
