"""Results as CSV, Parquet and JSON."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.files import PathLike, atomic_write
from propriety._base.forks import require_polars_threads
from propriety._base.result import Result

# A spreadsheet runs a cell that starts like this, unless it is only a number. Where lists are
# separated by semicolons, it also starts a cell after each of those.
_NUMBER = r"[+-](?:\d*[.,]?\d+(?:[eE][+-]?\d+)?|[iI]nf)$"
_FORMULA = re.compile(rf"(?:^|(?<=;))(?!{_NUMBER})(?=[\s\"]*[=+\-@＝＋－＠]|[\t\r])")


def _plain(value: Any, infinity_as_text: bool = True) -> Any:
    """Python's own types, with None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.astype(str).tolist() if value.dtype.kind == "M" else value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value) if infinity_as_text else value
    return value if value is None or isinstance(value, str | int | float) else str(value)


def to_json(result: Result) -> str:
    """A result as one JSON object, with its notes. Infinity is ``"inf"``, and NaN is ``null``."""
    return json.dumps(_plain({**result.to_dict(), "notes": result.notes}), indent=2)


def result_format(path: PathLike) -> str:
    """The format that ``write_result`` gives a file of this name."""
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in ("csv", "tsv", "parquet", "json"):
        raise InputError(
            f"The name of the output must end in .csv, .tsv, .parquet or .json, but it is {path}."
        )
    return suffix


def _columns(result: Result) -> dict[str, list[Any]]:
    """The main table, with lists joined so that each cell is one value."""
    columns = {}
    for name, values in result.to_columns().items():
        cells = (_plain(value, infinity_as_text=False) for value in values)
        columns[str(name)] = [", ".join(map(str, x)) if isinstance(x, list) else x for x in cells]
    return columns


def _inert(cell: Any) -> Any:
    return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell


def write_result(result: Result, path: PathLike) -> None:
    """Write a result, atomically, in the format that the file's name ends in.

    ``.csv``, ``.tsv`` and ``.parquet`` hold the main table at full precision, and ``.json`` the
    whole result. In CSV and TSV, text that a spreadsheet would run as a formula gets a leading
    apostrophe.
    """
    kind = result_format(path)
    with atomic_write(path) as file:
        if kind == "json":
            file.write(f"{to_json(result)}\n".encode())
        elif kind == "parquet":
            import polars as pl

            require_polars_threads()
            # Polars would word a full disk in its own way, so it writes to memory.
            pl.DataFrame(_columns(result), strict=False).write_parquet(content := io.BytesIO())
            file.write(content.getbuffer())
        else:
            columns, text = _columns(result), io.StringIO()
            writer = csv.writer(text, "excel" if kind == "csv" else "excel-tab")
            writer.writerow(map(_inert, columns))
            writer.writerows(map(_inert, row) for row in zip(*columns.values(), strict=True))
            file.write(text.getvalue().encode(errors="backslashreplace"))
