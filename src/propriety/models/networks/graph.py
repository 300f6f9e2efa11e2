"""A given Markov graph, as the pairs of variables that may be coupled."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from propriety._core.errors import InputError
from propriety._core.table import Table
from propriety._core.types import Bools
from propriety.models.networks.data import variable_named
from propriety.models.networks.layout import States


def adjacency(graph: Any, states: States) -> Bools:
    """(variables, variables), from any of the forms that the models take; None joins all."""
    count = len(states)
    if graph is None:
        return ~np.eye(count, dtype=bool)
    places = {name: place for place, name in enumerate(states)}

    def place(node: Any) -> int:
        if isinstance(node, Integral) and str(node) not in places and 0 <= int(node) < count:
            return int(node)
        return places[variable_named(str(node), states)]

    adjacent = np.zeros((count, count), bool)
    for pair in _pairs(graph, states):
        if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise InputError(f"An edge is a pair of variables, such as ('a', 'b'), not {pair!r}.")
        a, b = map(place, pair)
        if a == b:
            raise InputError(f"An edge joins two variables, but one joins {pair[0]!r} to itself.")
        adjacent[a, b] = adjacent[b, a] = True
    return adjacent


def _pairs(graph: Any, states: States) -> Any:
    if hasattr(graph, "edges") and hasattr(graph, "nodes"):
        return graph.edges()
    if isinstance(graph, np.ndarray) and graph.shape == (len(states),) * 2:
        if graph.dtype.kind not in "biuf":
            return graph
        joined = graph != 0
        if (joined != joined.T).any():
            raise InputError("An adjacency matrix must be symmetric.")
        return np.argwhere(np.triu(joined, 1))
    if isinstance(graph, list | tuple | set | np.ndarray):
        return graph
    table = Table.of(graph)
    ends = table.names[:2]
    if len(ends) < 2:
        raise InputError("A table of edges needs two columns, which name each edge's variables.")
    columns = []
    for end in ends:
        codes, labels = table.categories(end)
        if (codes < 0).any():
            raise table.refusal(end, codes < 0, "the name of a variable", "")
        columns.append([labels[code] for code in codes])
    # A file with no header has lost its first edge to the names of the columns.
    named = table.source and (not len(table) or table.row_numbers([0])[0] > 1)
    headless = named and set(ends) <= set(states)
    return [*([ends] if headless else []), *zip(*columns, strict=True)]
