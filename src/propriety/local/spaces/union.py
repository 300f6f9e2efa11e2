"""The cliques of two neighbourhoods together, on which the sum of two additive rules is placed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from propriety._base.types import Array, Bools
from propriety.local.spaces.neighbourhood import Holding, Neighbourhood


class Union(Neighbourhood):
    """Two neighbourhoods of one space. Family f of side s is family 2f + s."""

    def __init__(self, left: Neighbourhood, right: Neighbourhood) -> None:
        self.sides = (left, right)
        self.shape, self.dtype = left.shape, left.dtype

    @property
    def name(self) -> str:
        return " and ".join(dict.fromkeys(side.name for side in self.sides))

    @property
    def space(self) -> object:
        return self.sides[0].space

    def cliques(self, points: Array) -> Iterator[Holding]:
        for s, side in enumerate(self.sides):
            for held in side.cliques(points):
                yield replace(held, family=2 * held.family + s)

    def contains(self, points: Array) -> Bools:
        return self.sides[0].contains(points)

    def families(self) -> Sequence[int]:
        return [2 * f + s for s, side in enumerate(self.sides) for f in side.families()]

    def connects(self, families: Sequence[int]) -> bool:
        each = ([f // 2 for f in families if f % 2 == s] for s in range(2))
        either = any(side.connects(own) for side, own in zip(self.sides, each, strict=True))
        return either or self._joins_listed(families)

    @property
    def size(self) -> int | None:
        return self.sides[0].size

    def _listed(self) -> Array:
        return self.sides[0].points()

    def first(self, count: int) -> Neighbourhood:
        return Union(*(side.first(count) for side in self.sides))
