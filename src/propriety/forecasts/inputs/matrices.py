"""Forecasts that arrive a row a case, as an array or as lists, seen as columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Array
from propriety.data.frames import from_tensor
from propriety.data.table import Table


class MatrixColumns(Sequence[Table]):
    """A wide array's columns as tables, each made only if it is asked for."""

    def __init__(self, table: Table, matrix: Array, name: str) -> None:
        self._table, self._matrix, self._name = table, matrix, name
        self[0]  # Refuses another length.

    def __len__(self) -> int:
        return int(self._matrix.shape[1])

    def __getitem__(self, k: Any) -> Any:
        if isinstance(k, slice):
            return tuple(self[one] for one in range(len(self))[k])
        return self._table.column(self._matrix[:, k], f"{self._name}[{k}]")


def padded(rows: Sequence[Any], name: str) -> Array:
    """Rows of different lengths as a matrix with gaps. A row that has a gap already is all gaps."""
    try:
        lengths = np.array([0 if row is None else len(row) for row in rows])
        cells = np.concatenate([np.asarray(from_tensor(row)) for row in rows if row is not None])
    except (TypeError, ValueError):
        raise InputError(f"Every row of {name} must be a list of values.") from None
    numeric, held = cells.dtype.kind in "biuf", np.arange(lengths.max()) < lengths[:, None]
    matrix = np.full(held.shape, np.nan if numeric else None, float if numeric else object)
    matrix[held] = cells
    if numeric:
        matrix[(np.isnan(matrix) & held).any(axis=1)] = np.nan
    return matrix


def holds_lists(spec: Any) -> bool:
    """Whether this is a series or an array of objects whose cells are lists."""
    if isinstance(spec, Table) or getattr(spec, "ndim", 1) != 1:
        return False
    dtype = getattr(spec, "dtype", getattr(spec, "type", ""))
    kind = dtype.type.__name__ if isinstance(dtype, np.dtype) else str(dtype).lower()
    if kind.startswith("object"):
        return np.ndim(next(iter(spec), 0)) == 1
    return kind.startswith(("list", "large_list", "fixed_size_list", "array"))


def as_lists(spec: Any) -> list[Any]:
    """The cells of such a series, from pandas, Polars or Arrow."""
    return list(getattr(spec, "to_pylist", getattr(spec, "to_list", lambda: spec))())


def written_lists(column: Table) -> list[list[float] | None] | None:
    """A column whose cells read ``[0.2, 0.8]``, as a table holds lists; otherwise None."""
    (name,) = column.names
    if column.kind(name) != "text":
        return None
    cells = column[name].tolist()
    if not all(cell is None or (cell[:1], cell[-1:]) == ("[", "]") for cell in cells):
        return None
    try:
        return [cell and [*map(float, cell[1:-1].replace(",", " ").split())] for cell in cells]
    except ValueError:
        return None
