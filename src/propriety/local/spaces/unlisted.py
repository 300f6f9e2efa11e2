"""Spaces that need no list: the integers and the permutations."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from numbers import Integral
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing, require_choice
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.local.spaces.neighbourhood import (
    MOST_COMPARED,
    MOST_LISTED,
    Choice,
    Holding,
    Neighbourhood,
)

_EDGES_EXAMINED = 1000
_LARGEST_INTEGER = 2**53  # Past this a float cannot tell an integer from the next.


class ChainEdges(NamedTuple):
    """Edges {y, y + 1} of the chain, each of which holds one of the integers asked about.

    Attributes:
        rows: Which of the integers each edge holds.
        lower: y.
        event: Whether that integer is y + 1, which is the event of a binary rule.
        weight: The multiple of the rule on the edge; always positive.
    """

    rows: Ints
    lower: Ints
    event: Bools
    weight: Floats


class Chain(Neighbourhood):
    """The integers from ``low`` to ``high``, with a clique {y, y + 1} labelled y.

    A forecast of K outcomes on an endless chain is about its first K points. Whether an endless
    chain is connected is judged from its first 1,000 edges.

    Args:
        low: The smallest integer, or None for no end.
        high: The largest, or None for no end.
        weight: Takes an array of y, as floats, and gives the weights of those edges. An edge of
            weight 0 is left out.

    Examples:
        >>> Chain().neighbours(0), Chain().neighbours(7)
        ([1], [6, 8])
    """

    def __init__(
        self,
        low: int | None = 0,
        high: int | None = None,
        weight: Callable[[Floats], ArrayLike] | None = None,
    ) -> None:
        whole = all(end is None or isinstance(end, Integral) for end in (low, high))
        if not whole or (low is not None and high is not None and low >= high):
            raise InputError(f"A chain runs from an integer to a larger one, not {low} to {high}.")
        self.low, self.high, self.weight = low, high, weight
        self._ends = (
            -_LARGEST_INTEGER if low is None else int(low),
            _LARGEST_INTEGER if high is None else int(high),
        )

    @property
    def name(self) -> str:
        start = "" if self.low is None else f" from {self.low}"
        return f"the integers{start}{'' if self.high is None else f' up to {self.high}'}"

    def weights(self, lower: Ints) -> Floats:
        """The weights of the edges {y, y + 1}."""
        if self.weight is None:
            return np.ones(len(lower))
        values = np.asarray(self.weight(lower.astype(float)), dtype=float)
        if values.shape not in ((), lower.shape):
            raise InputError(f"weight must give a number an edge, not shape {values.shape}.")
        values = np.broadcast_to(values, lower.shape)
        if (bad := ~(np.isfinite(values) & (values >= 0))).any():
            raise InputError(
                f"An edge's weight must be finite and not negative, but is {values[bad][0]} at "
                f"y = {lower[bad][0]}."
            )
        return values

    def weights_inside(self, lower: Ints) -> Floats:
        """``weights``, with 0 for an edge that leaves the chain."""
        inside = (lower >= self._ends[0]) & (lower < self._ends[1])
        weights = np.zeros(len(lower))
        weights[inside] = self.weights(lower[inside])
        return weights

    def edges(self, points: Ints) -> ChainEdges:
        """The edges in use that hold each integer: first those below, then those above."""
        below = np.flatnonzero(points > self._ends[0])
        rows = np.concatenate([below, np.flatnonzero(points < self._ends[1])])
        event = np.arange(len(rows)) < len(below)
        lower = points[rows] - event
        weight = self.weights(lower)
        used = weight > 0
        return ChainEdges(rows[used], lower[used], event[used], weight[used])

    def cliques(self, points: Array) -> Iterator[Holding]:
        rows, lower, event, weight = self.edges(points)
        yield Holding(rows, np.add.outer(lower, [0, 1]), event.astype(np.intp), lower, weight)

    def sweep(self, points: Array, choose: Choice, rng: np.random.Generator) -> None:
        # Both ends of an edge offer it with probability 1/2, so no correction is needed.
        below = rng.integers(2, size=len(points))
        lower, rows = points - below, np.arange(len(points))
        weight = self.weights_inside(lower)
        held = Holding(rows, np.add.outer(lower, [0, 1]), below, lower, weight).take(weight > 0)
        points[held.rows] = choose(held)

    def contains(self, points: Array) -> Bools:
        low, high = self._ends
        return np.asarray((points >= low) & (points <= high) & (points == np.floor(points)))

    def families(self) -> Sequence[int]:
        low, high = self._ends
        if self.size is not None and self.size <= MOST_LISTED:
            return range(low, high)
        start = min(-_EDGES_EXAMINED // 2, high - _EDGES_EXAMINED) if self.low is None else low
        return range(start, start + _EDGES_EXAMINED)

    def connects(self, families: Sequence[int]) -> bool:
        return len(families) == len(self.families()) and bool(
            self.weights(np.array(families)).all()
        )

    @property
    def size(self) -> int | None:
        return None if self.low is None or self.high is None else self.high - self.low + 1

    @property
    def space(self) -> object:
        return super().space if self.size and self.size <= MOST_LISTED else self._ends

    def _listed(self) -> Array:
        return np.arange(self._ends[0], self._ends[1] + 1)

    def origin(self) -> Array:
        return np.clip([0], *self._ends)

    def first(self, count: int) -> Neighbourhood:
        if self.low is None or self.high is not None:
            return super().first(count)
        return Chain(self.low, self.low + count - 1, self.weight)


class Swaps(Neighbourhood):
    """Permutations, with a clique for each pair that differ by swapping two places.

    A clique is labelled by the places (i, j), i < j. Of its two permutations the event is the one
    with the larger item at i.

    Args:
        items: Their number n, for permutations of 0..n-1, or the numbers to permute.
        places: Swap ``"adjacent"`` places, or ``"all"`` pairs of them.

    Examples:
        >>> Swaps(3).neighbours((0, 1, 2))
        [(1, 0, 2), (0, 2, 1)]
    """

    def __init__(
        self, items: int | Sequence[float], places: Literal["adjacent", "all"] = "adjacent"
    ) -> None:
        require_choice("places", places, ("adjacent", "all"))
        self.items, self.places = np.sort(distinct_numbers(items, "The items")), places
        self.shape, self.dtype = self.items.shape, self.items.dtype
        indices = range(len(self.items))
        self.pairs = list(
            itertools.pairwise(indices)
            if places == "adjacent"
            else itertools.combinations(indices, 2)
        )

    @property
    def name(self) -> str:
        return f"the permutations of {listing(self.items.tolist(), 4)} under {self.places} swaps"

    def cliques(self, points: Array) -> Iterator[Holding]:
        for family, (i, j) in enumerate(self.pairs):
            both = np.repeat(points[:, None], 2, axis=1)
            rising = np.sort(points[:, [i, j]], axis=1)
            both[:, :, i], both[:, :, j] = rising, rising[:, ::-1]
            yield Holding.of_all(both, points[:, i] > points[:, j], family)

    def sweep(self, points: Array, choose: Choice, rng: np.random.Generator) -> None:
        for held in self.cliques(points):  # Each batch is made from the points as they then are.
            points[:] = choose(held)

    def contains(self, points: Array) -> Bools:
        return np.asarray((np.sort(points, axis=1) == self.items).all(axis=1))

    def families(self) -> Sequence[int]:
        return range(len(self.pairs))

    def label(self, family: int) -> Hashable:
        return self.pairs[family]

    def connects(self, families: Sequence[int]) -> bool:
        import networkx as nx

        # Transpositions generate every permutation exactly when they join all the places.
        graph = nx.empty_graph(len(self.items))
        graph.add_edges_from(self.pairs[family] for family in families)
        return bool(nx.is_connected(graph))

    @property
    def size(self) -> int:
        return math.factorial(len(self.items))

    @property
    def space(self) -> object:
        return super().space if self.size <= MOST_COMPARED else set(self.items.tolist())

    def origin(self) -> Array:
        return self.items[None].copy()

    def _listed(self) -> Array:
        return np.array(list(itertools.permutations(self.items.tolist())))


def distinct_numbers(given: int | Sequence[float], what: str) -> Array:
    """0..K-1 for a count K, or else the numbers given, once they are known to differ."""
    values = np.arange(int(given)) if isinstance(given, Integral) else np.asarray(given)
    numbers = values.ndim == 1 and values.dtype.kind in "biuf" and np.isfinite(values).all()
    if not numbers or not 2 <= len(values) == len(np.unique(values)):
        raise InputError(
            f"{what} must be a count of two or more, or that many different numbers, not "
            f"{given!r:.60}."
        )
    return values.astype(float if values.dtype.kind == "f" else np.int64)
