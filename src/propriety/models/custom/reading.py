"""From a user's data to points of a model's space, with their covariates."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.types import Array, Bools, Floats
from propriety.data.codes import code_notes, extremes
from propriety.data.levels import Levels, label_text
from propriety.data.rows import Rows, Weighting, distinct_rows
from propriety.data.screening import Account, Screen
from propriety.data.table import Table
from propriety.local.spaces.neighbourhood import Neighbourhood, key, keys
from propriety.local.spaces.product import Product
from propriety.models.custom.reach import ConditionedPoints


@dataclass(frozen=True)
class Observations:
    """The usable rows of some data.

    Attributes:
        columns: The columns that held the points.
        kept: Which of the data's rows these are.
    """

    cases: ConditionedPoints
    rows: Rows
    account: Account
    columns: Sequence[str]
    kept: Bools

    def merged(self) -> tuple[ConditionedPoints, Rows]:
        """Rows that agree in everything, as one with their summed frequency."""
        counted = self.rows.frequency > 0  # A bootstrap draws some rows no times.
        cases, rows = self.cases[counted], self.rows.take(counted)
        if rows.time is not None or not len(cases):
            return cases, rows
        cluster = np.zeros(len(rows)) if rows.cluster is None else rows.cluster
        parts = [as_numbers(cases.points), cases.covariates, rows.weight, cluster]
        first, index = distinct_rows(np.column_stack(parts))
        frequency = np.bincount(index, rows.frequency).astype(float)
        return cases[first], replace(rows.take(first), frequency=frequency)


def as_numbers(points: Array) -> Array:
    """Numeric points themselves, and for each label 53 bits of a hash, which a float holds."""
    if points.dtype.kind not in "OU":
        return points
    texts = [label_text(point).encode() for point in keys(points)]
    return np.array([zlib.crc32(text) * 2**21 + zlib.adler32(text) % 2**21 for text in texts])


def as_table(data: Any, space: Neighbourhood | None) -> Table:
    """The data as a table. A plain vector is a column, or one point if points are vectors."""
    data = _with_rows(data, space)
    return Table.of({"x0": data} if _is_vector(data) else data)


def _is_vector(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return all(map(np.isscalar, data[:1]))
    fields = isinstance(data, np.ndarray) and data.dtype.names is not None
    return len(getattr(data, "shape", ())) == 1 and not fields


def _with_rows(data: Any, space: Neighbourhood | None) -> Any:
    data = list(data) if isinstance(data, range) else data
    plain = isinstance(data, list | tuple | np.ndarray) and _is_vector(data)
    return np.asarray([data]) if plain and space and space.shape == (len(data),) != (1,) else data


def read(
    data: Any,
    space: Neighbourhood,
    weighting: Weighting,
    columns: Sequence[str] | None,
    covariates: Sequence[str],
    fitted: Sequence[str] = (),
) -> Observations:
    """Screen the data. Columns are the ``fitted`` ones if it has them, or else the model's."""
    given: Floats
    data = _with_rows(data, space)
    whole = isinstance(data, np.ndarray) and data.dtype.kind in "biu" and data.ndim == 2
    if whole and weighting.plain and not (columns or covariates) and data.shape[1:] == space.shape:
        # A graph has a column for each pair of nodes, and whole numbers need no reading.
        screen, values, given = Screen(len(data), weighting), data, np.empty((len(data), 0))
        names = [f"x{j}" for j in range(data.shape[1])]
        inside = space.contains(values)
    else:
        table = as_table(data, space)
        screen = Screen(table, weighting, totals=True)
        # An array's columns have only positional names, which say nothing of what they hold.
        positional = all(name == f"x{j}" for j, name in enumerate(table.names))
        if fitted and not positional and all(name in table for name in fitted):
            columns = fitted
        others = [*weighting.columns(table), *map(table.resolve, covariates)]
        names = _point_columns(table, space, columns, others)
        screen.present(names)
        given = read_covariates(screen, covariates)
        values, inside = _points(screen, space, names)
    screen.reject(
        ~inside,
        "outside the model's space",
        lambda rows: (
            f"Every observation must be in {space.name}, and on {screen.table.where(rows)} it is "
            f"not; the first is {key(values[rows.argmax()])!r:.80}."
        ),
    )
    points = values[screen.kept].astype(space.dtype)
    account = screen.account(as_numbers(points), names if space.shape else ())
    return Observations(
        ConditionedPoints(points, given[screen.kept]), screen.rows(), account, names, ~screen.gone
    )


def read_covariates(screen: Screen, names: Sequence[str]) -> Floats:
    """(rows, covariates). A row that lacks one is dropped."""
    table, values = screen.table, np.empty((len(screen.table), len(names)))
    for j, name in enumerate(names):
        values[:, j] = table.numbers(name, strict=False)
        advice = "Code a factor as columns of 0 and 1."
        screen.require(name, good := np.isfinite(values[:, j]), "covariate", "numbers", advice)
        screen.remarks += code_notes(name, [extremes(values[good, j])])
    return values


def _point_columns(
    table: Table, space: Neighbourhood, named: Sequence[str] | None, others: Sequence[str]
) -> list[str]:
    if named is None and isinstance(space, Product) and space.variables is not None:
        named = space.variables if any(name in table for name in space.variables) else None
    if named is None:
        named = [name for name in table if name not in others]
    width = space.shape[0] if space.shape else 1
    if len(named) != width:
        raise InputError(
            f"A point of {space.name} takes {plural(width, 'column')}, but the data has "
            f"{len(named)}: {listing(named)}. Choose them with the model's columns=."
        )
    return [table.resolve(name) for name in named]


def _points(screen: Screen, space: Neighbourhood, names: Sequence[str]) -> tuple[Array, Bools]:
    """Every row's point, or the label that is no point, and whether it is in the space."""
    table = screen.table
    if space.dtype.kind not in "OU":
        values = np.column_stack([table.numbers(name) for name in names]).reshape(-1, *space.shape)
        return values, space.contains(values)
    points = keys(space.points())
    codes, labels = table.categories(names[0])
    places = Levels(tuple(points)).match(labels).tolist()
    found = [points[at] if at >= 0 else label for at, label in zip(places, labels, strict=True)]
    return np.fromiter([*found, None], object)[codes], np.append(places, -1)[codes] >= 0
