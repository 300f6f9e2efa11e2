"""The data of a lattice model, and its encoding as small integers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from propriety._core.errors import InputError, listing
from propriety._core.table import Table, label_key
from propriety._core.types import Array, Bools, Floats
from propriety.rules.inputs import numbers

MOST_STATES = 64
ABSENT, UNKNOWN = 254, 255  # Outside the region; in it, but not observed.


@dataclass(frozen=True)
class Sites:
    """An image, or the values on a graph, with what else is known of its sites.

    Attributes:
        values: A 2-D array of states, or with ``graph`` a state for each node. NaN, None and
            masked entries are missing: such a site and its neighbours are not scored.
        covariates: Arrays shaped like ``values``, by name.
        mask: True inside the region studied. Sites outside it are no one's neighbours.
        graph: A NetworkX graph, whose nodes are in the order of ``values`` or are its keys; or a
            symmetric adjacency matrix, dense or sparse. Edge weights are ignored.
        notes: What a reader did to the file, for the fit's notes.
    """

    values: Any
    covariates: Mapping[str, Any] = field(default_factory=dict)
    mask: Any = None
    graph: Any = None
    notes: tuple[str, ...] = ()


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
    for name, cells in sites.covariates.items():
        covariate = _shaped(numbers(cells, name), values.shape, f"Covariate {name!r}")
        if np.isinf(covariate).any():
            raise InputError(f"Covariate {name!r} must be finite, but holds an infinity.")
        codes = np.where(np.isnan(covariate) & (codes != ABSENT), np.uint8(UNKNOWN), codes)
        covariates[str(name)] = np.nan_to_num(covariate)
    adjacency = None if sites.graph is None else _adjacency(sites.graph, len(values))
    return Field(codes, found, covariates, adjacency, sites.notes)


def _values(sites: Sites) -> Array:
    values, dimensions = sites.values, 2 if sites.graph is None else 1
    if hasattr(values, "keys") and hasattr(sites.graph, "nodes"):
        if lacking := [node for node in sites.graph if node not in values]:
            raise InputError(f"There is no value for the graph's node {listing(lacking)}.")
        values = [values[node] for node in sites.graph]
    try:
        array: Array = np.asanyarray(values)
    except ValueError:
        raise InputError("Every row of the grid must be of the same length.") from None
    if array.ndim != dimensions or array.size == 0:
        needed = "a 2-D grid of states" if dimensions == 2 else "one state for each node"
        raise InputError(f"A lattice needs {needed}, but the values have shape {array.shape}.")
    # NumPy would spell a NaN among words as the word "nan".
    return np.array(values, object) if array.dtype.kind == "U" and array is not values else array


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
            "different values. Threshold or classify it first."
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

    if hasattr(graph, "nodes"):
        import networkx

        graph = networkx.to_scipy_sparse_array(graph, weight=None)
    elif not sparse.issparse(graph):
        graph = numbers(graph, "graph")
    if graph.shape != (size, size):
        raise InputError(f"There are {size:,} values, but the graph has shape {graph.shape}.")
    linked = sparse.csr_array(graph != 0)
    if (linked != linked.T).nnz:
        raise InputError("The graph must be undirected: its adjacency matrix is not symmetric.")
    if linked.diagonal().any():
        raise InputError("The graph joins a site to itself. Remove its loops.")
    return linked.astype(float)
