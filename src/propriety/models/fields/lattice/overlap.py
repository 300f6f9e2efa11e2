"""Which cliques overlap or touch, so that their gradients are correlated.

A clique's gradient has mean zero given all other sites. It is therefore uncorrelated with that of
any clique whose sites and blanket lie wholly among those others.

Values come as (kinds, P): a row for each kind of clique, which all cliques of that kind share.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Floats, Ints
from propriety.models.fields.lattice.geometry import Geometry, Offset, both_ways, margin_of

_STRIP = 2**15  # Sites whose values stay in the processor's cache.


class Overlap(Protocol):
    """The sums over cliques that standard errors need."""

    @property
    def width(self) -> float:
        """The most cliques that one may be correlated with, itself among them."""

    def products(self, values: Floats) -> Floats:
        """(P, P): Σ v_i v_jᵀ over ordered pairs of cliques that may be correlated, and i = j."""

    def tile_sums(self, values: Floats) -> Floats:
        """(tiles, P + 1): each tile's sum, and its number of cliques. A graph has no tiles."""


@dataclass(frozen=True)
class PairTable:
    """Cliques by their counts.

    Attributes:
        pairs: (kinds, kinds), dense or sparse: the ordered pairs of each two kinds, with i = j.
        width: The most cliques that one is paired with.
        tiles: (tiles, kinds) How many cliques of each kind a tile holds.
    """

    pairs: Any
    width: float
    tiles: Ints | None = None

    def products(self, values: Floats) -> Floats:
        return np.asarray(values.T @ (self.pairs @ values))

    def tile_sums(self, values: Floats) -> Floats:
        if self.tiles is None:
            return np.empty((0, values.shape[1] + 1))
        return np.column_stack([self.tiles @ values, self.tiles.sum(axis=1)])


class Planes:
    """Cliques by their places on a grid.

    Larger cliques are taken to be correlated if their anchors are within a rectangle that holds all
    those that touch. The few other pairs in it add nothing on average, and a sum over a rectangle
    takes one pass down and one across.

    Args:
        geometry: The grid.
        planes: For each shape of clique, the kind that is anchored at each site, or -1.
        extent: How far apart the sites of cliques are at most, in rows and in columns.
    """

    def __init__(self, geometry: Geometry, planes: Sequence[Array], extent: Sequence[int]) -> None:
        self.geometry, self.extent = geometry, max(extent)
        self.margin = [reach + more for reach, more in zip(geometry.reach, extent, strict=True)]
        self.planes = [geometry.pad(plane, -1, self.margin) for plane in planes]
        self.passes: list[list[Offset]] = [[(0, 0), *both_ways(geometry.offsets)]]
        if self.extent:
            # On a narrow torus, a longer run of steps would meet the same anchor twice.
            down, across = (
                range(-width, width + 1)[: size if geometry.periodic else None]
                for width, size in zip(self.margin, geometry.shape, strict=True)
            )
            self.passes = [[(step, 0) for step in down], [(0, step) for step in across]]
        self.width = math.prod(map(len, self.passes)) * len(planes)

    def _spread(self, values: Floats, rows: slice) -> Floats:
        """(rows, padded columns, P): the summed values of the cliques anchored at each site."""

        def of_shape(kinds: Array) -> Floats:
            found: Floats = values.take(kinds, axis=0, mode="clip")
            found.reshape(kinds.size, -1)[np.flatnonzero(kinds < 0)] = 0
            return found

        return functools.reduce(operator.iadd, (of_shape(plane[rows]) for plane in self.planes))

    def products(self, values: Floats) -> Floats:
        table, (top, left) = np.ascontiguousarray(values), self.margin

        def strip(rows: slice) -> Floats:
            near = own = self._spread(table, slice(rows.start, rows.stop + 2 * top))
            for offsets in self.passes:
                margin = margin_of(offsets)  # Each pass uses up as much as its offsets reach.
                first, *others = (_inside(near, margin, offset) for offset in offsets)
                near = functools.reduce(operator.iadd, others, first.copy())
            return np.asarray((_inside(own, self.margin, (0, 0)).mT @ near).sum(axis=0))

        rows, columns = self.geometry.shape
        strips = chunks(rows, max(8 * top, 1, _STRIP // (columns + 2 * left)))
        return np.asarray(np.sum(parallel_map(strip, strips), axis=0))

    def tile_sums(self, values: Floats) -> Floats:
        table, (top, left) = np.ascontiguousarray(values), self.margin
        down, across = (
            np.flatnonzero(np.diff(bands, prepend=-1, append=-1))
            for bands in self.geometry.tiles(self.extent)
        )

        def band(rows: slice) -> Floats:
            count = np.sum([(plane[rows] >= 0).sum(axis=0) for plane in self.planes], axis=0)
            columns = np.column_stack([self._spread(table, rows).sum(axis=0), count])
            return np.add.reduceat(columns[left : left + across[-1]], across[:-1])

        return np.concatenate(parallel_map(band, map(slice, down[:-1] + top, down[1:] + top)))


def _inside(padded: Floats, margin: Sequence[int], offset: Offset) -> Floats:
    """The part of an array that lies inside a margin, moved by an offset."""
    moved = zip(padded.shape, margin, offset, strict=False)
    return padded[tuple(slice(width + step, size - width + step) for size, width, step in moved)]
