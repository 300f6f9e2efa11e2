"""The sites of a lattice, checked and coded as small integers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Array, Bools, Floats
from propriety.data.alignment import aligned, check_indexes
from propriety.data.graphs import read_graph
from propriety.data.levels import Levels
from propriety.data.table import Table
from propriety.models.fields.lattice.sites import MOST_STATES, Sites, site_columns
from propriety.rules.inputs import numbers

ABSENT, UNKNOWN = 254, 255  # Outside the region; in it, but not observed.
_AS_TABLE = "give --outcome COL and --coordinates ROW,COL (Sites.from_table in Python)"


@dataclass(frozen=True)
class Field:
    """Checked sites. ``codes`` index ``labels``, or are ``ABSENT`` or ``UNKNOWN``."""

    codes: Array
    labels: tuple[Any, ...]
    covariates: Mapping[str, Floats]
    adjacency: Any = None
    notes: tuple[str, ...] = ()
    left_out: Mapping[str, int] = field(default_factory=dict)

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
    if not (hasattr(sites.covariates, "items") or sites.graph is not None):
        raise InputError("Give the covariates by name, as in {'height': array}.")
    nodes = list(sites.values.keys()) if hasattr(sites.values, "keys") else None
    sites = _lined_up(sites) if sites.graph is None else _in_order(sites, nodes)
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
        if np.isfinite(covariate).all():
            covariates[name] = covariate
            continue
        if np.isinf(covariate).any():
            raise InputError(f"Covariate {name!r} must be finite, but holds an infinity.")
        codes = np.where(np.isnan(covariate) & (codes != ABSENT), np.uint8(UNKNOWN), codes)
        covariates[name] = np.nan_to_num(covariate)
    adjacency = None
    if sites.graph is not None:
        adjacency = read_graph(sites.graph, nodes or len(values), what="site").adjacency() * 1.0
    return Field(codes, found, covariates, adjacency, sites.notes, sites.left_out)


def _lined_up(sites: Sites) -> Sites:
    """Sites on a grid, with frames and xarrays matched to the values by their labels."""
    layers = dict(sites.covariates.items())
    values, mask, *covariates = aligned(sites.values, sites.mask, *layers.values())
    named = dict(zip(layers, covariates, strict=True))
    return replace(sites, values=values, covariates=named, mask=mask)


def _in_order(sites: Sites, keys: list[Any] | None) -> Sites:
    """Sites on a graph, with the covariates as columns, and all in the order of the values."""
    values, covariates = sites.values, sites.covariates
    check_indexes(values, covariates, sites.mask)

    def ordered(cells: Any) -> Any:
        if keys is None or not isinstance(cells, Mapping):
            return cells
        return [cells.get(key) for key in keys]

    if isinstance(covariates, Mapping):
        covariates = {name: ordered(cells) for name, cells in covariates.items()}
    elif not hasattr(covariates, "items"):
        table = Table.of(covariates)
        covariates = site_columns(table, table.names)
    return replace(sites, values=ordered(values), covariates=covariates, mask=ordered(sites.mask))


def _covariates(given: Any, shape: tuple[int, ...], inside: Bools | None) -> dict[str, Floats]:
    """Arrays of numbers by name. Categories that occur only outside the mask do not count."""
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
    cells = np.nan_to_num(_shaped(numbers(mask, "mask"), shape, "The mask"))
    if not ((cells == 0) | (cells == cells.max())).all():
        raise InputError("The mask must hold 0 outside the region and one other value inside it.")
    if not cells.any():
        raise InputError("The mask leaves no site: it must be true inside the region.")
    return np.asarray(cells != 0)


def _states(values: Array) -> tuple[Array, tuple[Any, ...]]:
    if values.dtype.kind in "biu" and not np.ma.isMaskedArray(values):
        low, high = int(values.min()), int(values.max())
        top = values == high
        # Two states need no sort.
        if np.count_nonzero(top) + np.count_nonzero(values == low) == len(values):
            return top.view(np.uint8), (low, high)
    table = Table.of({"state": values})
    if table.kind("state") == "boolean":
        table = Table.of({"state": table.numbers("state")})
    codes, labels = Levels.of(table, "state")
    if len(labels) > MOST_STATES:
        raise InputError(
            f"A lattice may have up to {MOST_STATES} states, but this one has {len(labels):,} "
            f"different values. Classify them first, or for a table with a row a site, {_AS_TABLE}."
        )
    return codes.astype(np.uint8), tuple(labels)  # A missing value's -1 becomes UNKNOWN.


def _renumbered(codes: Array, found: Sequence[Any], labels: Sequence[Any]) -> Array:
    positions = Levels(tuple(labels)).match(found)
    if new := [label for label, position in zip(found, positions, strict=True) if position < 0]:
        raise InputError(f"The model's states are {listing(labels)}, not {listing(new)}.")
    lookup = np.full(256, UNKNOWN, np.uint8)
    lookup[: len(found)] = positions
    return np.asarray(lookup[codes])
