"""Which sites of a grid are neighbours, and which couplings they share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from propriety._base.errors import InputError
from propriety._base.limits import require_memory
from propriety._base.types import Array, Floats, Ints

Offset: TypeAlias = tuple[int, int]

_NAMED: dict[int, list[Offset]] = {4: [(1, 0), (0, 1)], 8: [(1, 0), (0, 1), (1, 1), (1, -1)]}
_DIRECTIONS = {
    (1, 0): "vertical",
    (0, 1): "horizontal",
    (1, 1): "diagonal",
    (1, -1): "antidiagonal",
}
MOST_OFFSETS = 100


def half_offsets(neighbours: int | Sequence[Sequence[int]]) -> list[Offset]:
    """One (down, right) offset of each opposite pair."""
    if isinstance(neighbours, int) and neighbours in _NAMED:
        return _NAMED[neighbours]
    given = np.array(neighbours, dtype=object)
    whole = all(isinstance(step, int | np.integer) for step in given.flat)
    if given.shape[1:] != (2,) or not whole or not (given != 0).any(axis=1).all():
        raise InputError(
            f"neighbours must be 4, 8, or offsets in rows down and columns right such as "
            f"[(1, 0), (0, 2)], none of them (0, 0); not {neighbours!r}."
        )
    offsets = list(dict.fromkeys(max((int(r), int(c)), (-int(r), -int(c))) for r, c in given))
    if not 0 < len(offsets) <= MOST_OFFSETS:
        raise InputError(f"Give 1 to {MOST_OFFSETS} offsets, not {len(offsets):,}.")
    return offsets


def coupling_groups(offsets: Sequence[Offset], couplings: str) -> dict[str, list[Offset]]:
    """The offsets that share each coupling, by that parameter's name."""
    groups: dict[object, list[Offset]] = {}
    for r, c in offsets:
        key = {"shared": None, "distance": r * r + c * c, "direction": (r, c)}[couplings]
        groups.setdefault(key, []).append((r, c))
    if len(groups) == 1:
        return {"coupling": list(offsets)}

    def name(members: list[Offset]) -> str:
        r, c = members[0]
        if couplings == "direction":
            return _DIRECTIONS.get((r, c), f"{r},{c}")
        return {1: "adjacent", 2: "diagonal"}.get(r * r + c * c, f"distance {np.hypot(r, c):.4g}")

    return {f"coupling[{name(members)}]": members for members in groups.values()}


def both_ways(offsets: Iterable[Offset]) -> list[Offset]:
    """Each offset and its opposite."""
    return [(sign * r, sign * c) for r, c in offsets for sign in (1, -1)]


def margin_of(offsets: Sequence[Offset]) -> list[int]:
    """How far the offsets reach, in rows and in columns."""
    return [max(abs(offset[axis]) for offset in offsets) for axis in (0, 1)]


@dataclass(frozen=True)
class Stencil:
    """The shape of a clique of S sites. It is placed by its first site, the *anchor*.

    Attributes:
        members: The offset of each of its sites from the anchor.
        blanket: Those of its Markov blanket: the other sites that are its members' neighbours.
        inner: (couplings, S, S) Which members are neighbours.
        outer: (couplings, S, blanket) Which sites of the blanket are neighbours of each member.
    """

    members: Sequence[Offset]
    blanket: Sequence[Offset]
    inner: Floats
    outer: Floats


@dataclass(frozen=True)
class Geometry:
    """The neighbours on a grid of one shape."""

    shape: tuple[int, ...]
    groups: Mapping[str, Sequence[Offset]]
    periodic: bool

    def __post_init__(self) -> None:
        # On a smaller torus, a site would meet itself or meet one neighbour twice.
        least = [reach * (1 + self.periodic) + 1 for reach in self.reach]
        if any(size < needed for size, needed in zip(self.shape, least, strict=True)):
            raise InputError(
                f"These neighbours need a grid of at least {least[0]} by {least[1]}, but it is "
                f"{self.shape[0]} by {self.shape[1]}."
                + " Give the offset 0:1 along a row, or 1:0 down a column."
                * (1 in self.shape)
            )

    @property
    def offsets(self) -> list[Offset]:
        return [offset for group in self.groups.values() for offset in group]

    @property
    def reach(self) -> list[int]:
        return margin_of(self.offsets)

    def tiles(self, extent: int = 0) -> tuple[Ints, Ints]:
        """The band of each row and of each column, which cut the grid into at most 1024 tiles.

        A tile is several times as wide as a neighbourhood, and as cliques whose sites are up to
        ``extent`` apart, so tiles are nearly independent.
        """
        least = 16 * max(self.reach) + 4 * extent
        down, across = (min(32, max(1, size // least)) for size in self.shape)
        rows, columns = self.shape
        return np.arange(rows) * down // rows, np.arange(columns) * across // columns

    def pad(self, plane: Array, beyond: Any, margin: Sequence[int] | None = None) -> Array:
        """The plane with a margin, which holds ``beyond`` unless the grid wraps round."""
        widths = [(width, width) for width in margin or self.reach]
        if self.periodic:
            return np.pad(plane, widths, mode="wrap")
        return np.pad(plane, widths, constant_values=beyond)

    def at(self, padded: Array, offset: Offset) -> Array:
        """For each site, the value of a padded plane at this offset from it."""
        rows, columns = self.shape
        top = (padded.shape[0] - rows) // 2 + offset[0]
        left = (padded.shape[1] - columns) // 2 + offset[1]
        return padded[top : top + rows, left : left + columns]

    def around(self, padded: Array, offsets: Sequence[Offset]) -> Iterator[Array]:
        """``at`` each offset and its opposite."""
        return (self.at(padded, offset) for offset in both_ways(offsets))

    def stencil(self, members: Sequence[Offset]) -> Stencil:
        """The edges and the blanket of a clique whose sites have these offsets."""

        def place(r: int, c: int) -> Offset:
            return (r % self.shape[0], c % self.shape[1]) if self.periodic else (r, c)

        offsets, edges = list(members), []
        position = {place(*member): s for s, member in enumerate(members)}
        for coupling, group in enumerate(self.groups.values()):
            for (s, (r, c)), (down, right) in product(enumerate(members), both_ways(group)):
                other = position.setdefault(place(r + down, c + right), len(offsets))
                if other == len(offsets):
                    offsets.append((r + down, c + right))
                edges.append((coupling, s, other))
        links, size = np.zeros((len(self.groups), len(members), len(offsets))), len(members)
        links[tuple(np.transpose(edges))] = 1
        return Stencil(offsets[:size], offsets[size:], links[..., :size], links[..., size:])

    def adjacency(self) -> list[Any]:
        """A sparse symmetric matrix for each coupling, over the sites in row order."""
        from scipy import sparse

        size = self.shape[0] * self.shape[1]
        require_memory(100.0 * size * len(self.offsets), f"The neighbours of {size:,} sites")
        padded = self.pad(np.arange(size).reshape(self.shape), -1)
        matrices = []
        for offsets in self.groups.values():
            others = np.stack(list(self.around(padded, offsets)), axis=-1).reshape(size, -1)
            real = others >= 0
            starts = np.concatenate([[0], np.cumsum(real.sum(axis=1))])
            entries = (np.ones(starts[-1]), others[real], starts)
            matrices.append(sparse.csr_array(entries, shape=(size, size)))
        return matrices
