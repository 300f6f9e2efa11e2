"""A given Markov graph, as the pairs of variables that may be coupled."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Array, Bools, Ints
from propriety.data.table import Table
from propriety.models.fields.network.layout import States
from propriety.models.fields.network.result import Edges
from propriety.models.fields.network.states import variable_named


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


def _joined(matrix: Array) -> Ints:
    joined = matrix != 0
    if (joined != joined.T).any():
        raise InputError("An adjacency matrix must be symmetric.")
    return np.argwhere(np.triu(joined, 1))


def _pairs(graph: Any, states: States) -> Any:
    if hasattr(graph, "edges") and hasattr(graph, "nodes"):
        return graph.edges()
    if isinstance(graph, Edges):
        return [(row["from"], row["to"]) for row in graph.rows]
    if isinstance(graph, np.ndarray) and graph.shape == (len(states),) * 2:
        return _joined(graph) if graph.dtype.kind in "biuf" else graph
    if isinstance(graph, list | tuple | set | np.ndarray):
        return graph
    table = Table.of(graph)
    own = [name for name in table.names if name in states]
    numeric = all(table.kind(name) in ("number", "boolean") for name in own)
    if numeric and len(own) == len(table) == len(states):  # A matrix, with the variables' names.
        return np.array(own, object)[_joined(np.array([table.numbers(name) for name in own]))]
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
