"""A space of outcomes, described by the cliques that hold a given point."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.types import Array, Bools, Floats, Ints

MOST_LISTED = 2**20


@dataclass(frozen=True)
class Holding:
    """m cliques of K points each, which hold some of the points that were asked about.

    Every point of a clique must see it in the same order and with the same weight, or the rule is
    not proper. In a pair, a binary rule takes the second point as the event.

    Attributes:
        rows: (m,) Which of the points asked about each clique holds.
        points: (m, K, ...) The points of each clique.
        position: (m,) Where in its clique the point asked about stands.
        family: (m,) Cliques of one family share a rule; ``Neighbourhood.label`` names it.
        weight: (m,) The multiple of the rule on each clique.
    """

    rows: Ints
    points: Array
    position: Ints
    family: Ints
    weight: Floats

    @classmethod
    def of_all(cls, points: Array, position: Array, family: int) -> Holding:
        """One clique of weight 1 for every point asked about, in order."""
        m = len(points)
        return cls(np.arange(m), points, position.astype(np.intp), np.full(m, family), np.ones(m))

    def take(self, which: Array) -> Holding:
        """The cliques that a mask or an index array picks."""
        return Holding(*(part[which] for part in vars(self).values()))


class Neighbourhood(ABC):
    """A space with the cliques on which rules are placed. Points that share one are neighbours.

    A subclass gives ``cliques``, ``contains`` and ``connects``, and for a finite space ``size`` and
    ``_listed``. Methods take points in arrays whose first axis runs over cases.

    Attributes:
        shape: The shape of one point: () for a number or a label, (d,) for a vector.
        dtype: The type of its entries.
    """

    shape: tuple[int, ...] = ()
    dtype: np.dtype[Any] = np.dtype(np.int64)

    @property
    def name(self) -> str:
        """What results and messages call this space."""
        return type(self).__name__

    def __repr__(self) -> str:
        return f"<Neighbourhood {self.name}>"

    @abstractmethod
    def cliques(self, points: Array) -> Iterator[Holding]:
        """Every clique that holds one of the points, in batches of one size."""

    @abstractmethod
    def contains(self, points: Array) -> Bools:
        """Which of the points belong to the space."""

    @abstractmethod
    def connects(self, families: Sequence[int]) -> bool:
        """Whether the cliques of these families join every point to every other."""

    def families(self) -> Sequence[int]:
        """The families of cliques."""
        return [0]

    def label(self, family: int) -> Hashable:
        """What users call a family when they give it a rule or a weight of its own."""
        return family

    @property
    def size(self) -> int | None:
        """The number of points, or None if they cannot be listed."""
        return None

    @property
    def space(self) -> object:
        """A value that neighbourhoods share if they have the same points in the same order."""
        listed = self.size is not None and self.size <= MOST_LISTED
        return keys(self._listed()) if listed else self

    def _listed(self) -> Array:
        raise NotImplementedError

    def points(self) -> Array:
        """Every point, in the order in which a forecast lists their probabilities."""
        if self.size is None or self.size > MOST_LISTED:
            raise InputError(
                f"This needs a list of the whole space, of at most {MOST_LISTED:,} points, and "
                f"{self.name} {'has no such list' if self.size is None else 'has more'}."
            )
        return self._listed()

    def first(self, count: int) -> Neighbourhood:
        """The space that a forecast of ``count`` outcomes is about."""
        if self.size != count:
            raise InputError(
                f"A forecast needs a probability for every point of {self.name}, and this one has "
                f"{count:,}. Use points= to add points that lie in no clique, and "
                "score_unnormalised for a space too large to list."
            )
        return self

    def checked(self, points: ArrayLike) -> Array:
        """The points as an array of this space's type, once they are known to belong to it."""
        given = np.asarray(points, dtype=object if self.dtype.kind in "OU" else None)
        if given.ndim == 0 or given.shape[1:] != self.shape:
            raise InputError(
                f"Points of {self.name} come in an array of shape {('n', *self.shape)}, with a "
                f"case in each row, not of shape {given.shape}."
            )
        inside = np.zeros(len(given), dtype=bool)
        if self.dtype.kind in "OU" or given.dtype.kind in "biuf":
            inside = self.contains(given)
        if not inside.all():
            row = int(inside.argmin())
            raise InputError(f"{key(given[row])!r}, at position {row}, is not in {self.name}.")
        return given.astype(self.dtype, copy=False)

    def single(self, point: Any) -> Array:
        """``checked`` for one point, which may be a tuple that is not a vector of numbers."""
        return self.checked(np.fromiter([point], object) if self.dtype.kind == "O" else [point])

    def neighbours(self, point: Any) -> list[Any]:
        """The other points that share a clique with this one."""
        own = self.single(point)
        return others_in(self.cliques(own), own)


def others_in(batches: Iterable[Holding], own: Array) -> list[Any]:
    """The points of some cliques, other than the single one that they all hold."""
    found = (point for batch in batches for row in batch.points for point in keys(row))
    return [other for other in dict.fromkeys(found) if other != key(own[0])]


def key(point: Any) -> Any:
    """A point as a plain hashable value: a vector becomes a tuple."""
    value = point.tolist() if isinstance(point, np.ndarray | np.generic) else point
    return tuple(map(key, value)) if isinstance(value, list | tuple) else value


def keys(points: Array) -> list[Any]:
    """``key`` of each point."""
    values: list[Any] = points.tolist()
    return values if points.ndim == 1 else list(map(tuple, values))


def ordered(points: Any) -> list[Any]:
    """Distinct points, sorted if they can be compared and otherwise as they come."""
    distinct = list(dict.fromkeys(map(key, points)))
    try:
        return sorted(distinct)
    except TypeError:
        return distinct


def matches(left: Ints, right: Ints, count: int) -> tuple[Ints, Ints]:
    """All pairs of positions (i, j) with left[i] == right[j], for values below ``count``."""
    sizes = np.bincount(right, minlength=count)
    i = np.repeat(np.arange(len(left)), sizes[left])
    # Counting back from the end of each run of i walks through the matching run of sorted j.
    back = np.cumsum(sizes[left])[i] - np.arange(len(i))
    return i, np.argsort(right, kind="stable")[np.cumsum(sizes)[left[i]] - back]
