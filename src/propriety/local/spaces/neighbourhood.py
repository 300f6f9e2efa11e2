"""A space of outcomes, described by the cliques that hold a given point."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.data.graphs import node_key, sorted_nodes

MOST_LISTED = 2**20
MOST_COMPARED = 2**16  # Larger spaces are compared by their descriptions, not point by point.
_MOST_JOINED = 4096  # The largest space whose cliques are followed to see if they join it.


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

    def take(self, which: Array) -> Self:
        """The cliques that a mask or an index array picks."""
        return type(self)(*(part[which] for part in vars(self).values()))


Choice: TypeAlias = Callable[[Holding], Array]
"""Draws one point of each clique, from a model's distribution given that clique."""


class Neighbourhood(ABC):
    """A space with the cliques on which rules are placed. Points that share one are neighbours.

    A subclass gives ``cliques``, ``contains`` and ``connects``, and for a finite space ``size`` and
    ``_listed``. Methods take points in arrays whose first axis runs over cases.

    Attributes:
        shape: The shape of one point: () for a number or a label, (d,) for a vector.
        dtype: The type of its entries.
        whole: Whether its one clique is the whole space, in the order of ``points()``.
    """

    whole = False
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

    def lookup_key(self, label: Any) -> Hashable:
        """A label as a mapping is searched for it: the order within a tuple does not matter."""
        return frozenset(label) if isinstance(label, tuple | Set) else label

    def _joins_listed(self, families: Sequence[int]) -> bool:
        """``connects``, by following every clique of a small space; False for a larger one."""
        import networkx as nx

        if self.size is None or self.size > _MOST_JOINED:
            return False
        graph, used = nx.empty_graph(keys(self.points())), set(families)
        for held in self.cliques(self.points()):
            for family, members in zip(held.family.tolist(), held.points, strict=True):
                nx.add_path(graph, keys(members) if family in used else ())
        return bool(nx.is_connected(graph))

    def with_cliques(self, cliques: Any) -> Neighbourhood:
        """The same space, with the cliques that a fit's ``cliques=`` names."""
        if isinstance(cliques, str) and cliques in ("sites", "all"):
            return self if cliques == "sites" else Whole(self)
        raise InputError(
            f"Only a Product has blocks of variables, so for {self.name} cliques may be 'sites', "
            f"which are its own, or 'all', not {cliques!r:.60}."
        )

    def sweep(self, points: Array, choose: Choice, rng: np.random.Generator) -> None:
        """Move each point, in place, by Gibbs steps that keep the distribution behind ``choose``.

        A point x picks one of its d(x) cliques at random and draws y from it. Since y would have
        picked that clique with probability 1/d(y), the move is kept with probability d(x)/d(y).
        """
        batches = list(self.cliques(points))
        before, proposed = _degrees(batches, len(points)), points.copy()
        draws = [rng.random(len(held.rows)) for held in batches]
        highest = np.zeros(len(points))
        for held, draw in zip(batches, draws, strict=True):
            np.maximum.at(highest, held.rows, draw)
        for held, draw in zip(batches, draws, strict=True):
            picked = held.take(draw == highest[held.rows])
            proposed[picked.rows] = choose(picked)
        kept = rng.random(len(points)) * _degrees(self.cliques(proposed), len(points)) < before
        points[kept] = proposed[kept]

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

    def origin(self) -> Array:
        """An array of one point, at which a chain may start."""
        if self.size is None:
            raise InputError(f"A chain needs a point of {self.name} to begin at: give start=.")
        return self.points()[:1]

    def positions(self, points: Array) -> Ints:
        """Where each of some points of this space stands in ``points()``."""
        index = {point: i for i, point in enumerate(keys(self.points()))}
        return np.array([index[point] for point in keys(points)], dtype=np.intp)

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


class Whole(Neighbourhood):
    """A space that can be listed, as one clique. On it the log rule is the likelihood."""

    whole = True

    def __init__(self, space: Neighbourhood) -> None:
        self._space, self._points = space, space.points()
        self.shape, self.dtype = space.shape, space.dtype

    @property
    def name(self) -> str:
        return f"{self._space.name}, as one clique"

    def cliques(self, points: Array) -> Iterator[Holding]:
        every = np.broadcast_to(self._points, (len(points), *self._points.shape))
        yield Holding.of_all(every, self.positions(points), 0)

    def contains(self, points: Array) -> Bools:
        return self._space.contains(points)

    def connects(self, families: Sequence[int]) -> bool:
        return bool(families)

    def label(self, family: int) -> Hashable:
        return "all"

    @property
    def size(self) -> int:
        return len(self._points)

    def _listed(self) -> Array:
        return self._points


def _degrees(batches: Iterable[Holding], count: int) -> Ints:
    """The number of cliques that hold each point."""
    return sum((np.bincount(held.rows, minlength=count) for held in batches), np.zeros(count, int))


def others_in(batches: Iterable[Holding], own: Array) -> list[Any]:
    """The points of some cliques, other than the single one that they all hold."""
    found = (point for batch in batches for row in batch.points for point in keys(row))
    return [other for other in dict.fromkeys(found) if other != key(own[0])]


key, ordered = node_key, sorted_nodes  # The points of a space are the nodes of its graph.


def keys(points: Array) -> list[Any]:
    """``key`` of each point."""
    values: list[Any] = points.tolist()
    return values if points.ndim == 1 else list(map(tuple, values))


def matches(left: Ints, right: Ints, count: int) -> tuple[Ints, Ints]:
    """All pairs of positions (i, j) with left[i] == right[j], for values below ``count``."""
    sizes = np.bincount(right, minlength=count)
    i = np.repeat(np.arange(len(left)), sizes[left])
    # Counting back from the end of each run of i walks through the matching run of sorted j.
    back = np.cumsum(sizes[left])[i] - np.arange(len(i))
    return i, np.argsort(right, kind="stable")[np.cumsum(sizes)[left[i]] - back]
