"""Neighbourhood systems, which may be directed: section 5 of Dawid, Lauritzen and Parry (2012)."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.types import Bools
from propriety.data.graphs import read_neighbourhoods
from propriety.local.additive_rule import AdditiveRule
from propriety.local.spaces.neighbourhood import Neighbourhood
from propriety.rules.categorical import log


@dataclass(frozen=True)
class System:
    """The points, in a forecast's order, and the positions N(x) that each one's score may read."""

    points: Sequence[Any]
    reads: Sequence[frozenset[int]]

    @classmethod
    def of(cls, given: Any) -> System:
        """Read any of the forms that ``relatives`` takes."""
        if isinstance(given, Neighbourhood):
            given = AdditiveRule(log, given)
        if isinstance(given, AdditiveRule):
            graph = read_neighbourhoods(given.graph, given.points)
        else:
            graph = read_neighbourhoods(given)
        reads = [{x} for x in range(len(graph.nodes))]
        for x, y in graph.ends.tolist():
            reads[x].add(y)
        return cls(graph.nodes, list(map(frozenset, reads)))

    def matrix(self) -> Bools:
        """Whether y is in N(x), at [x, y]."""
        return np.array([np.isin(np.arange(len(self.points)), list(near)) for near in self.reads])

    def core(self) -> System:
        """Each point's neighbours that also read it."""
        mutual = [{y for y in near if x in self.reads[y]} for x, near in enumerate(self.reads)]
        return System(self.points, list(map(frozenset, mutual)))

    def relatives(self) -> Iterator[int]:
        """ρ(y) for each y in turn, as the bits of an integer."""
        readers: list[list[int]] = [[] for _ in self.points]
        for x, near in enumerate(self.reads):
            for y in near:
                readers[y].append(x)
        bits = functools.cache(lambda x: sum(1 << y for y in self.reads[x]))
        return (functools.reduce(operator.or_, map(bits, each)) for each in readers)

    def separating(self) -> tuple[Any, Any] | None:
        """The two points of Condition 5.1."""
        size, earlier = len(self.points), dict[int, Any]()
        for point, own in zip(self.points, self.relatives(), strict=True):
            if own in earlier or own.bit_count() > size - 2:
                continue
            for other, first in earlier.items():
                if not own & other and (own | other).bit_count() < size:
                    return first, point
            earlier[own] = point
        return None


def relatives(graph: Any) -> dict[Any, set[Any]]:
    """ρ(y) for each point y: the points that lie with it in some neighbourhood.

    Args:
        graph: The neighbourhood N(x) of each point, which always holds x. It is a NetworkX graph,
            where an arrow x → y puts y in N(x); a mapping from x to N(x); a list of N(0), N(1),
            ...; or a ``Neighbourhood`` or additive rule whose space can be listed.

    Examples:
        >>> relatives({1: [2], 2: [1], 3: []})
        {1: {1, 2}, 2: {1, 2}, 3: {3}}
    """
    system = System.of(graph)
    return {
        point: {system.points[i] for i, bit in enumerate(f"{bits:b}"[::-1]) if bit == "1"}
        for point, bits in zip(system.points, system.relatives(), strict=True)
    }


def symmetric_core(graph: Any) -> Any:
    """The undirected NetworkX graph that joins x and y if each lies in the other's neighbourhood.

    A key local rule reads no more than this. ``graph`` is as for ``relatives``.

    Examples:
        >>> list(symmetric_core({0: [1], 1: [0, 2], 2: []}).edges)
        [(0, 1)]
    """
    import networkx as nx

    core = System.of(graph).core()
    joined = nx.empty_graph(core.points)
    for x, near in enumerate(core.reads):
        joined.add_edges_from((core.points[x], core.points[y]) for y in sorted(near) if y > x)
    return joined


def separating_points(graph: Any) -> tuple[Any, Any] | None:
    """The two points of Condition 5.1, or None if it fails.

    Their relatives are disjoint, and together leave out some point. ``graph`` is as for
    ``relatives``.

    Examples:
        >>> import networkx as nx
        >>> separating_points(nx.path_graph(7))
        (0, 6)
    """
    return System.of(graph).separating()


def separated(graph: Any) -> bool:
    """Whether Condition 5.1 holds, so that every smooth proper local rule can be ``split``.

    Examples:
        >>> import networkx as nx
        >>> separated(nx.path_graph(6)), separated(nx.path_graph(7))
        (False, True)
    """
    return separating_points(graph) is not None
