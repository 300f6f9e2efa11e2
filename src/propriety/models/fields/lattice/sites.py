"""The data of a lattice model, and its encoding as small integers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.threads import require_memory
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.data.table import Table, check_indexes, label_key
from propriety.rules.inputs import numbers

MOST_STATES = 64
ABSENT, UNKNOWN = 254, 255  # Outside the region; in it, but not observed.
_WAYS_OUT = "Correct the data, or declare a code for missing values with --na VALUE."
_AS_TABLE = "give --outcome COL and --coordinates ROW,COL (Sites.from_table in Python)"


@dataclass(frozen=True)
class Sites:
    """An image, or the values on a graph, with what else is known of its sites.

    Attributes:
        values: A 2-D array of states, or with ``graph`` a state for each node. NaN, None and
            masked entries are missing: such a site and its neighbours are not scored.
        covariates: Arrays shaped like ``values``, by name; with ``graph``, also a data frame or
            a matrix. One of words gets an effect for each category but the first.
        mask: True inside the region studied. Sites outside it are no one's neighbours.
        graph: A symmetric adjacency matrix, dense or sparse; or a NetworkX graph, whose nodes are
            keys of ``values`` or are in its order, and whose weights are ignored.
        notes: What a reader did to the file, for the fit's notes.
    """

    values: Any
    covariates: Any = field(default_factory=dict)
    mask: Any = None
    graph: Any = None
    notes: tuple[str, ...] = ()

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
        return cls(table[outcome][rows], grids, rows >= 0, notes=table.notes)


def site_columns(table: Table, names: Iterable[str]) -> dict[str, Floats]:
    """Covariates as numbers, with an indicator in place of each category but the first."""
    columns = {}
    for name in map(table.resolve, names):
        if table.kind(name) != "text" and not table.is_categorical(name):
            columns[name] = numbers_in(table, name)
            continue
        codes, labels = table.categories(name)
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


@dataclass(frozen=True)
class Field:
    """Checked sites. ``codes`` index ``labels``, or are ``ABSENT`` or ``UNKNOWN``."""

    codes: Array
    labels: tuple[Any, ...]
    covariates: Mapping[str, Floats]
    adjacency: Any = None
    notes: tuple[str, ...] = ()

    def place(self, where: Bools) -> str:
        """The first of these sites, for a message."""
        at = [int(i) + 1 for i in np.argwhere(where)[0]]
        place = f"site {at[0]}" if len(at) == 1 else f"row {at[0]}, column {at[1]}"
        return f"{place} (counting from 1)"


def encode(data: Any, labels: Sequence[Any] | None = None) -> Field:
    """Check an array or ``Sites``. With ``labels``, states are numbered as they were in a fit."""
    if isinstance(data, Field):
        return data
    sites = data if isinstance(data, Sites) else Sites(data)
    if sites.graph is not None:
        sites = _on_graph(sites)
    values = _values(sites)
    inside = None if sites.mask is None else _mask(sites.mask, values.shape)
    known, found = _states(values.ravel() if inside is None else values[inside])
    if labels is not None:
        known, found = _renumbered(known, found, labels), tuple(labels)
    if inside is None:
        codes = known.reshape(values.shape)
    else:
        codes = np.full(values.shape, ABSENT, np.uint8)
        codes[inside] = known
    covariates = {}
    for name, covariate in _covariates(sites.covariates, values.shape, inside).items():
        if np.isinf(covariate).any():
            raise InputError(f"Covariate {name!r} must be finite, but holds an infinity.")
        codes = np.where(np.isnan(covariate) & (codes != ABSENT), np.uint8(UNKNOWN), codes)
        covariates[name] = np.nan_to_num(covariate)
    adjacency = None if sites.graph is None else _adjacency(sites.graph, len(values))
    return Field(codes, found, covariates, adjacency, sites.notes)


def _on_graph(sites: Sites) -> Sites:
    """The graph as a matrix and the covariates as columns, all in the order of the values."""
    values, covariates, graph = sites.values, sites.covariates, sites.graph
    check_indexes(values, covariates, sites.mask)
    keys = list(values.keys()) if hasattr(values, "keys") else None
    if hasattr(graph, "nodes"):
        graph = _matrix(graph, keys)

    def ordered(cells: Any) -> Any:
        if keys is None or not isinstance(cells, Mapping):
            return cells
        return [cells.get(key) for key in keys]

    if isinstance(covariates, Mapping):
        covariates = {name: ordered(cells) for name, cells in covariates.items()}
    elif not hasattr(covariates, "items"):
        table = Table.of(covariates)
        covariates = site_columns(table, table.names)
    return Sites(ordered(values), covariates, ordered(sites.mask), graph, sites.notes)


def _matrix(graph: Any, keys: list[Any] | None) -> Any:
    """A NetworkX graph's adjacency. A key that is no node is a site without neighbours."""
    import networkx

    nodes = list(graph)
    if keys is None:
        counting = any(set(nodes) == set(range(start, start + len(nodes))) for start in (0, 1))
        if counting and nodes != sorted(nodes):
            raise InputError(
                f"The graph's nodes come in the order {listing(nodes)}, so the values could follow "
                "that order or the nodes' numbers. Give them as a dict or Series keyed by node."
            )
        keys = nodes
    known = set(keys)
    if lacking := [node for node in nodes if node not in known]:
        raise InputError(f"There is no value for the graph's node {listing(lacking)}.")
    if len(known) < len(keys) or not keys:
        raise InputError("A graph needs one value for each node, and at least one node.")
    if len(keys) > len(nodes):
        graph = graph.copy()
        graph.add_nodes_from(keys)
    return networkx.to_scipy_sparse_array(graph, keys, weight=None) != 0


def _covariates(given: Any, shape: tuple[int, ...], inside: Bools | None) -> dict[str, Floats]:
    """Arrays of numbers by name. Categories that occur only outside the mask do not count."""
    if not hasattr(given, "items"):
        raise InputError("Give the covariates by name, as in {'height': array}.")
    found = {}
    for name, cells in ((str(name), cells) for name, cells in given.items()):
        array = np.asanyarray(cells, None if hasattr(cells, "dtype") else object)
        _shaped(array, shape, f"Covariate {name!r}")
        if array.ndim > 1 and array.dtype.kind not in "OU":
            found[name] = numbers(array, name)
            continue
        if inside is not None:
            cells = np.ma.array(array, mask=~inside).ravel()
        table = Table.of({name: array.ravel() if inside is None and array.ndim > 1 else cells})
        found |= {key: x.reshape(shape) for key, x in site_columns(table, [name]).items()}
    return found


def _values(sites: Sites) -> Array:
    values, dimensions = sites.values, 2 if sites.graph is None else 1
    try:
        array: Array = np.asanyarray(values)
    except ValueError:
        raise InputError("Every row of the grid must be of the same length.") from None
    if array.ndim != dimensions or array.size == 0:
        needed = "a 2-D grid of states" if dimensions == 2 else "one state for each node"
        raise InputError(f"A lattice needs {needed}, but the values have shape {array.shape}.")
    if dimensions == 2 and _lists_places(array):
        raise InputError(f"This looks like a table with a row a site, not a grid: {_AS_TABLE}.")
    # NumPy would spell a NaN among words as the word "nan".
    return np.array(values, object) if array.dtype.kind == "U" and array is not values else array


def _lists_places(array: Array) -> bool:
    """Whether two adjacent columns fill a rectangle, a place a row, as no image's do by chance."""
    if not 20 <= len(array) <= MOST_STATES**2 or not 3 <= array.shape[1] <= 20:
        return False  # Longer tables have too many states.
    return any(
        len(set(zip(a, b, strict=True))) == len(array) >= 0.75 * len(set(a)) * len(set(b))
        for a, b in pairwise(array.T.tolist())
    )


def _shaped(array: Array, shape: tuple[int, ...], what: str) -> Array:
    if array.shape != shape:
        raise InputError(f"{what} has shape {array.shape}, but the values have shape {shape}.")
    return array


def _mask(mask: Any, shape: tuple[int, ...]) -> Bools:
    cells = _shaped(numbers(mask, "mask"), shape, "The mask")
    if not ((cells == 0) | (cells == cells.max())).all():
        raise InputError("The mask must hold 0 outside the region and one other value inside it.")
    if not cells.any():
        raise InputError("The mask leaves no site: it must be true inside the region.")
    return np.asarray(cells != 0)


def _states(values: Array) -> tuple[Array, tuple[Any, ...]]:
    if values.dtype.kind in "biu" and not np.ma.isMaskedArray(values):
        low, high = int(values.min()), int(values.max())
        top = values == high
        if np.count_nonzero(top) + np.count_nonzero(values == low) == len(values):
            return top.view(np.uint8), (low, high)  # Two states need no sort.
    table = Table.of({"state": values})
    if table.kind("state") == "boolean":
        table = Table.of({"state": table.numbers("state")})
    codes, labels = table.categories("state")
    if len(labels) > MOST_STATES:
        raise InputError(
            f"A lattice may have up to {MOST_STATES} states, but this one has {len(labels):,} "
            f"different values. Classify them first, or for a table with a row a site, {_AS_TABLE}."
        )
    return codes.astype(np.uint8), tuple(labels)  # A missing value's -1 becomes UNKNOWN.


def _renumbered(codes: Array, found: Sequence[Any], labels: Sequence[Any]) -> Array:
    position = {label_key(label): code for code, label in enumerate(labels)}
    if new := [label for label in found if label_key(label) not in position]:
        raise InputError(f"The model's states are {listing(labels)}, not {listing(new)}.")
    lookup = np.full(256, UNKNOWN, np.uint8)
    lookup[: len(found)] = [position[label_key(label)] for label in found]
    return np.asarray(lookup[codes])


def _adjacency(graph: Any, size: int) -> Any:
    from scipy import sparse

    if not sparse.issparse(graph):
        graph = numbers(graph, "graph")
    if graph.shape != (size, size):
        raise InputError(f"There are {size:,} values, but the graph has shape {graph.shape}.")
    linked = sparse.csr_array(graph != 0)
    weights = sparse.csr_array(graph).data
    if len(np.unique(weights[weights != 0])) > 1:
        raise InputError(
            "The graph's matrix holds weights or distances, but neighbours all count alike. Give "
            "a matrix of 0 and 1, such as weights > 0."
        )
    if (linked != linked.T).nnz:
        raise InputError("The graph must be undirected: its adjacency matrix is not symmetric.")
    if linked.diagonal().any():
        raise InputError("The graph joins a site to itself. Remove its loops.")
    return linked.astype(float)
