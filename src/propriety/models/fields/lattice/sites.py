"""The data of a lattice model, as a user gives it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.limits import require_memory
from propriety._base.types import Floats, Ints
from propriety.data.levels import Levels
from propriety.data.table import Table

MOST_STATES = 64
_WAYS_OUT = "Correct the data, or declare a code for missing values with --na VALUE."


@dataclass(frozen=True)
class Sites:
    """An image, or the values on a graph, with what else is known of its sites.

    Attributes:
        values: A 2-D array of states, or with ``graph`` a state for each node. NaN, None and
            masked entries are missing: such a site and its neighbours are not scored.
        covariates: Arrays shaped like ``values``, by name; with ``graph``, also a data frame or
            a matrix. One of words gets an effect for each category but the first.
        mask: True inside the region studied, and false or missing outside it. Sites outside are
            no one's neighbours.
        graph: A symmetric adjacency matrix, dense or sparse; or a NetworkX graph, whose nodes are
            keys of ``values`` or are in its order, and whose weights are ignored.
        notes: What a reader did to the file, for the fit's notes.
        left_out: The rows of the file that the reader left out, by reason.
    """

    values: Any
    covariates: Any = field(default_factory=dict)
    mask: Any = None
    graph: Any = None
    notes: tuple[str, ...] = ()
    left_out: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def from_table(
        cls, data: Any, outcome: str, coordinates: Sequence[str], covariates: Iterable[str] = ()
    ) -> Sites:
        """Lay a table with a row a site out as a grid. Places with no row are outside the mask.

        Args:
            data: A data frame, or a mapping of columns.
            outcome: The column of states.
            coordinates: The two columns that give a site's row and column, in any even steps.
            covariates: Other columns to use.

        Examples:
            >>> plots = {"y": [10, 10, 20, 20], "x": [0, 5, 5, 0], "ill": [1, 0, 1, 1]}
            >>> Sites.from_table(plots, "ill", ["y", "x"]).values.tolist()
            [[1, 0], [1, 1]]
        """
        table = Table.of(data)
        if isinstance(coordinates, str) or len(coordinates) != 2:
            raise InputError(f"Give two columns as coordinates, not {coordinates!r:.60}.")
        if not len(table):
            raise InputError("The table of sites has no rows.")
        down, across = (_steps(table, name) for name in coordinates)
        shape = int(down.max()) + 1, int(across.max()) + 1
        require_memory(64.0 * shape[0] * shape[1], f"A grid of {shape[0]:,} by {shape[1]:,}")
        rows = np.full(shape, -1)
        rows[down, across] = np.arange(len(table))
        if (covered := rows[down, across] != np.arange(len(table))).any():
            same = (down == down[covered][0]) & (across == across[covered][0])
            raise InputError(f"Each site needs one row, but {table.where(same)} share a place.")
        grids = {name: cells[rows] for name, cells in site_columns(table, covariates).items()}
        return cls(table[outcome][rows], grids, rows >= 0, None, table.notes, table.left_out)


def site_columns(table: Table, names: Iterable[str]) -> dict[str, Floats]:
    """Covariates as numbers, with an indicator in place of each category but the first."""
    columns = {}
    for name in map(table.resolve, names):
        if table.kind(name) != "text" and not table.is_categorical(name):
            columns[name] = numbers_in(table, name)
            continue
        codes, levels = Levels.of(table, name)
        labels = levels.labels
        if not 2 <= len(labels) <= MOST_STATES:
            raise InputError(
                f"Covariate {name!r} needs 2 to {MOST_STATES} categories, not {listing(labels)}."
            )
        for code, label in enumerate(labels[1:], 1):
            columns[f"{name}[T.{label}]"] = np.where(codes < 0, np.nan, codes == code)
    return columns


def numbers_in(table: Table, name: str) -> Floats:
    """A column of numbers. No site can be dropped for a bad cell, so none is offered."""
    if (bad := table.bad_cells(name)).any():
        raise table.refusal(name, bad, "numbers", _WAYS_OUT)
    return table.numbers(name)


def _steps(table: Table, name: str) -> Ints:
    """Coordinates as whole steps from the least; they may have been rounded a little."""
    at = numbers_in(table, name)
    if (bad := ~np.isfinite(at)).any():
        raise table.refusal(name, bad, "a coordinate for each site", "")
    gaps = np.diff(np.unique(at))
    if not len(gaps):
        return np.zeros(len(at), np.intp)
    steps = (at - at.min()) / gaps[gaps < 1.5 * gaps.min()].mean()
    if steps.max() > 100 * len(gaps) or np.abs(steps - steps.round()).max() > 0.1:
        raise InputError(
            f"The coordinates in {table.resolve(name)!r} are not evenly spaced. For sites that are "
            "not on a grid, list the neighbours with --edges FILE (graph= in Sites)."
        )
    return np.asarray(steps.round(), np.intp)
