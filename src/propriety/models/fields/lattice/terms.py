"""What the score needs of an image: each scored site's state and its neighbours' states."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.models.fields.lattice.geometry import Geometry
from propriety.models.fields.lattice.sites import ABSENT, UNKNOWN, Field
from propriety.rules.simplex import one_hot

# Past these, tables of patterns or of their pairs would cost more than the image.
_MOST_CODES, _MOST_PATTERNS = 2**20, 2048
_STRIP = 2**19  # Sites counted at a time, since bincount copies them as 64-bit integers.


@dataclass(frozen=True)
class Terms:
    """m kinds of scored site.

    Attributes:
        state: (m,) Their states.
        count: (m,) How many sites are of each kind.
        neighbours: (m, couplings, states) How many of a site's neighbours are in each state.
        covariates: (m, C), with a first column of ones if the model has a field.
        pairs: (m, m) How many ordered pairs of neighbouring sites are of each two kinds.
        tiles: (tiles, m) How many sites of each kind a tile of the grid holds; a graph is one tile.
        sources: (S, C) The covariates that neighbours have, for the centred model.
        reach: For each coupling, (m, S): how many of a site's neighbours have each of those.
    """

    state: Ints
    count: Floats
    neighbours: Floats
    covariates: Floats
    pairs: Any
    tiles: Any
    sources: Floats
    reach: Sequence[Any]


def scored_sites(field: Field, geometry: Geometry | None, interior: bool) -> Bools:
    """The observed sites whose neighbours all are, and for ``interior`` that lack none."""
    codes = field.codes
    scored: Bools = codes < ABSENT
    spoiling = codes >= (ABSENT if interior else UNKNOWN)
    if geometry is None:
        scored &= field.adjacency @ spoiling == 0
    elif interior or spoiling.any():
        for near in geometry.around(geometry.pad(spoiling, interior), geometry.offsets):
            scored &= ~near
    return scored


def design(field: Field, intercept: bool) -> Floats:
    """(sites, C): the covariates of every site."""
    columns = [np.ones(field.codes.size)] * intercept + [
        x.ravel() for x in field.covariates.values()
    ]
    return np.reshape(columns, (len(columns), field.codes.size)).T


def adjacency(field: Field, geometry: Geometry | None) -> list[Any]:
    """A sparse matrix of neighbours for each coupling."""
    return [field.adjacency] if geometry is None else geometry.adjacency()


def site_by_site(field: Field, scored: Bools, geometry: Geometry | None, intercept: bool) -> Terms:
    """A term for each scored site, in row order: the general path."""
    from scipy import sparse

    codes, sites = field.codes.ravel(), np.flatnonzero(scored)
    down, across = geometry.tiles() if geometry else (np.zeros(len(codes), int), np.zeros(1, int))
    tile = np.add.outer(down * (across[-1] + 1), across).ravel()
    members = np.ones(len(sites)), (tile[sites], np.arange(len(sites)))
    states = one_hot(codes, len(field.labels))
    reach = [matrix[sites] for matrix in adjacency(field, geometry)]
    for matrix in reach:
        matrix.data *= codes[matrix.indices] != ABSENT
    covariates = design(field, intercept)
    return Terms(
        state=codes[sites].astype(np.intp),
        count=np.ones(len(sites)),
        neighbours=np.stack([matrix @ states for matrix in reach], axis=1),
        covariates=covariates[sites],
        pairs=functools.reduce(operator.add, reach)[:, sites],
        tiles=sparse.csr_array(members, shape=(tile[-1] + 1, len(sites))),
        sources=covariates,
        reach=reach,
    )


def tallied(field: Field, scored: Bools, geometry: Geometry, intercept: bool) -> Terms | None:
    """A term for each pattern of states that occurs; None if there could be too many.

    Without covariates a site's score depends only on its state and its neighbours' counts, so an
    image of any size reduces to a histogram of those patterns and one of neighbouring pairs.
    """
    states = len(field.labels)
    digits = [states] + [2 * len(g) + 1 for g in geometry.groups.values() for _ in range(states)]
    if field.covariates or np.prod(digits, dtype=float) >= _MOST_CODES:
        return None
    blank = int(np.prod(digits))  # The pattern of a site that is not scored.
    pattern = field.codes.astype(np.min_scalar_type(blank))
    padded = geometry.pad(field.codes, ABSENT)
    for offsets in geometry.groups.values():
        for state in range(states):
            pattern *= 2 * len(offsets) + 1
            for near in geometry.around((padded == state).view(np.uint8), offsets):
                pattern += near
    if not scored.all():
        pattern[~scored] = blank

    codes = np.arange(blank)
    if blank > 255:  # Number only the patterns that occur, to keep the table of pairs small.
        codes = np.flatnonzero(_histogram(pattern, blank + 1)[:blank])
        if len(codes) > _MOST_PATTERNS:
            return None
        number = np.full(blank + 1, len(codes), np.uint16)
        number[codes] = np.arange(len(codes))
        pattern = number[pattern]
    size = len(codes) + 1
    padded = geometry.pad(pattern, len(codes))
    tables = [
        _histogram(pattern, size * size, geometry.at(padded, offset), size).reshape(size, size)
        for offset in geometry.offsets
    ]
    tiles, pairs = _by_tile(pattern, size, geometry), np.sum(tables, axis=0)
    count = tiles.sum(axis=0)[:-1]
    used = np.flatnonzero(count)
    own, *counts = np.unravel_index(codes[used], digits)
    neighbours = np.transpose(counts).reshape(len(used), len(geometry.groups), states).astype(float)
    return Terms(
        state=own,
        count=count[used].astype(float),
        neighbours=neighbours,
        covariates=np.ones((len(used), int(intercept))),
        pairs=(pairs + pairs.T)[np.ix_(used, used)],
        tiles=tiles[:, used],
        sources=np.ones((1, int(intercept))),
        reach=list(neighbours.sum(axis=2).T[:, :, None]),
    )


def _by_tile(pattern: Array, size: int, geometry: Geometry) -> Ints:
    """(tiles, size): the counts of each pattern in each tile."""
    down, across = geometry.tiles()
    bands = np.split(pattern, np.flatnonzero(np.diff(down)) + 1)
    column, bins = across.astype(np.uint8), int(across[-1] + 1) * size

    def band(part: Array) -> Ints:
        return _histogram(np.broadcast_to(column, part.shape), bins, part, size)

    return np.reshape(parallel_map(band, bands), (-1, size))


def _histogram(first: Array, bins: int, second: Array | None = None, base: int = 1) -> Ints:
    """Counts of the values in one plane, or of ``first * base + second`` in two."""

    def strip(rows: slice) -> Ints:
        keys = first[rows].astype(np.min_scalar_type(bins), order="C")
        if second is not None:
            keys *= base
            keys += second[rows]
        return np.bincount(keys.ravel(), minlength=bins)

    strips = chunks(len(first), max(1, max(_STRIP, 4 * bins) // first.shape[1]))
    return np.asarray(np.sum(parallel_map(strip, strips), axis=0))
