"""The one table reader."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from propriety._core.files import PathLike, os_errors
from propriety._core.table import Table
from propriety._core.table_cells import as_text
from propriety._core.table_columns import TextColumn

__all__ = ["Table", "read_table", "scan_tables"]


def read_table(
    path: PathLike,
    *,
    na: Iterable[object] = (),
    sheet: str | int | None = None,
    decimal: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    dates: str | None = None,
    skip: int | None = None,
    header: bool = True,
) -> Table:
    """Read a CSV or Parquet file."""
    with os_errors("read", path), open(path, "rb") as file:
        if str(path).endswith(".parquet"):
            return Table.of(pl.read_parquet(file))
        codes = ["NA", *map(str, na)]
        frame = pl.read_csv(file, infer_schema=False, has_header=header, null_values=codes)
    columns = {column.name: TextColumn(as_text(column), decimal) for column in frame}
    rows = range(1 + header, 1 + header + len(frame))
    return Table(columns, rows=rows, unit="line", source=str(path), dates=dates)


def scan_tables(
    path: PathLike, columns: Iterable[str] | None = None, **reading: Any
) -> Iterator[Table]:
    """Read a file in batches."""
    table = read_table(path, **reading)
    yield table if columns is None else table.select(columns)
