"""Cliques that the user lists, draws as a graph, or describes by a function."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import (
    Callable,
    Collection,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
    Set,
)
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from propriety._base.errors import InputError, plural
from propriety._base.types import Array, Bools
from propriety.data.graphs import read_graph
from propriety.local.spaces.neighbourhood import Holding, Neighbourhood, key, keys, matches, ordered

Lister: TypeAlias = Callable[[Any], Iterable[Collection[Any]]]


class Subsets(Neighbourhood):
    """Any subsets of a finite space (section 3.3 of Dawid, Lauritzen and Parry).

    A subset given as a sequence keeps its order, and one given as a set follows the order of the
    points. Each is labelled by the tuple of its points. A subset of one point scores nothing.

    Args:
        subsets: Collections of points: numbers, labels, or tuples of numbers.
        points: The whole space, in a forecast's order. By default the subsets' points, sorted.

    Examples:
        >>> Subsets([("low", "mid"), ("mid", "high")]).neighbours("mid")
        ['low', 'high']
    """

    def __init__(
        self, subsets: Iterable[Collection[Any]], points: Iterable[Any] | None = None
    ) -> None:
        given: list[Any] = list(subsets) if np.iterable(subsets) else [None]
        if any(isinstance(subset, str) or not np.iterable(subset) for subset in given):
            raise InputError(
                "Give subsets of points, such as [(0, 1), (1, 2)], a NetworkX graph or a "
                f"Neighbourhood, not {subsets!r:.60}."
            )
        members = [[key(point) for point in subset] for subset in given]
        inside = (point for subset in members for point in subset)
        listed = ordered(inside) if points is None else [key(point) for point in points]
        self._index = {point: i for i, point in enumerate(listed)}
        if not 2 <= len(listed) == len(self._index):
            raise InputError(f"A space needs two or more different points, not {listed!r:.60}.")
        self._points = _array(listed)
        self.shape, self.dtype = self._points.shape[1:], self._points.dtype
        for subset, original in zip(members, given, strict=True):
            if len(self._index.keys() & subset) != len(subset):
                raise InputError(f"{subset!r:.60} repeats a point, or has one outside the space.")
            if isinstance(original, Set):
                subset.sort(key=self._index.__getitem__)
        self.subsets = [tuple(subset) for subset in members]
        sizes = np.array([len(subset) for subset in members])
        self._by_size = [
            (families, np.array([[self._index[p] for p in members[f]] for f in families]))
            for families in (np.flatnonzero(sizes == size) for size in np.unique(sizes[sizes > 1]))
        ]

    @property
    def name(self) -> str:
        return f"the {self.size:,} listed points, in {plural(len(self.subsets), 'subset')}"

    def cliques(self, points: Array) -> Iterator[Holding]:
        asked = np.array([self._index[point] for point in keys(points)], dtype=np.intp)
        for families, members in self._by_size:
            rows, seat = matches(asked, members.ravel(), self.size)
            clique, position = np.divmod(seat, members.shape[1])
            held = self._points[members[clique]]
            yield Holding(rows, held, position, families[clique], np.ones(len(rows)))

    def contains(self, points: Array) -> Bools:
        return np.array([point in self._index for point in keys(points)], dtype=bool)

    def families(self) -> Sequence[int]:
        return range(len(self.subsets))

    def label(self, family: int) -> Hashable:
        return self.subsets[family]

    def connects(self, families: Sequence[int]) -> bool:
        import networkx as nx

        graph = nx.empty_graph(self._index)
        for family in families:
            nx.add_path(graph, self.subsets[family])
        return bool(nx.is_connected(graph))

    @property
    def size(self) -> int:
        return len(self._index)

    def _listed(self) -> Array:
        return self._points


def _array(points: list[Any]) -> Array:
    """Numbers, text or equally long tuples of numbers as such; anything else as objects."""
    text = all(isinstance(point, str) for point in points)
    widths = {len(point) if isinstance(point, tuple) else None for point in points}
    entries = (e for point in points for e in (point if isinstance(point, tuple) else [point]))
    if text or (len(widths) == 1 and all(isinstance(entry, int | float) for entry in entries)):
        return np.array(points)
    return np.fromiter(points, dtype=object, count=len(points))


def cliques(graph: Any) -> Subsets:
    """The maximal cliques of an undirected NetworkX graph, over its sorted nodes."""
    import networkx as nx

    simple = read_graph(graph)
    found = Subsets(map(set, nx.find_cliques(simple.to_networkx())), simple.nodes)
    # The search's own order changes with the hashes of the nodes.
    return Subsets(sorted(found.subsets, key=lambda s: [found._index[p] for p in s]), found._index)


def edges(graph: Any) -> Subsets:
    """The edges of an undirected NetworkX graph, in its order, over its sorted nodes."""
    simple = read_graph(graph)
    return Subsets(map(set, simple.pairs()), simple.nodes)


class Described(Neighbourhood):
    """A space of any size, given by functions that list the cliques that hold one point.

    The points of a clique are put in sorted order. The rule is proper only if each of them lists
    that clique too, which is checked for a sample of the points scored. For speed, subclass
    ``Neighbourhood``, whose methods take many points at once.

    Args:
        cliques: Takes a point, an integer or a tuple of integers, and gives collections of points.
            For kinds of clique with rules or weights of their own, a mapping from labels to such
            functions.
        length: The length of a point that is a tuple.
        connected: Your word that the cliques join every point to every other.

    Examples:
        >>> ring = Described(lambda x: [(x, (x + 1) % 12), (x, (x - 1) % 12)])
        >>> ring.neighbours(0)
        [1, 11]
    """

    name = "the described space"
    _SAMPLED = 20

    def __init__(
        self,
        cliques: Lister | Mapping[Hashable, Lister],
        length: int | None = None,
        *,
        connected: bool = False,
    ) -> None:
        kinds = cliques if isinstance(cliques, Mapping) else {0: cliques}
        if not kinds or not all(map(callable, kinds.values())):
            raise InputError(f"cliques must be a function of one point, not {cliques!r:.60}.")
        self.labels, self.functions, self.connected = list(kinds), list(kinds.values()), connected
        self.shape = () if length is None else (length,)

    def _holding(self, point: Any, family: int) -> list[tuple[Any, ...]]:
        found = [tuple(sorted(set(map(key, clique)))) for clique in self.functions[family](point)]
        for clique in found:
            if point not in clique:
                raise InputError(f"The clique {clique!r:.80}, given for {point}, must hold it.")
        return [clique for clique in found if len(clique) > 1]

    def _require_agreement(self, point: Any, family: int) -> None:
        for clique, times in Counter(self._holding(point, family)).items():
            for other in clique:
                if self._holding(other, family).count(clique) != times:
                    raise InputError(
                        f"Every point of a clique must list it, or the rule is not proper, but "
                        f"{point} and {other} disagree about {clique!r:.80}."
                    )

    def cliques(self, points: Array) -> Iterator[Holding]:
        asked = keys(points)
        distinct = sorted(set(asked))
        for family in self.families():
            for point in (*distinct[:: len(distinct) // self._SAMPLED + 1], *distinct[-1:]):
                self._require_agreement(point, family)
            holding = {point: self._holding(point, family) for point in distinct}
            by_size = defaultdict(list)
            for row, point in enumerate(asked):
                for clique in holding[point]:
                    by_size[len(clique)].append((row, clique, clique.index(point)))
            for _, found in sorted(by_size.items()):
                rows, members, position = map(np.array, zip(*found, strict=True))
                yield replace(Holding.of_all(members, position, family), rows=rows)

    def contains(self, points: Array) -> Bools:
        whole = (np.abs(points) < 2**63) & (points == np.floor(points))
        return np.asarray(whole.all(axis=tuple(range(1, points.ndim))))

    def families(self) -> Sequence[int]:
        return range(len(self.labels))

    def label(self, family: int) -> Hashable:
        return self.labels[family]

    def connects(self, families: Sequence[int]) -> bool:
        return self.connected and len(families) == len(self.labels)
