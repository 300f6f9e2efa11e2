"""The one reader of a graph, in every form that users hold one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Ints
from propriety.data.alignment import index_of
from propriety.data.levels import Levels
from propriety.data.table import Table


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes, and the (edges, 2) positions of each edge's ends, in the order given."""

    nodes: Sequence[Any]
    ends: Ints

    def arrows(self) -> Any:
        """A sparse Boolean matrix that is true at each edge's (first end, second end)."""
        from scipy import sparse

        entries = np.ones(len(self.ends), bool), tuple(self.ends.T)
        return sparse.csr_array(entries, shape=(len(self.nodes),) * 2)

    def adjacency(self) -> Any:
        """The symmetric sparse Boolean matrix of neighbours."""
        arrows = self.arrows()
        return (arrows + arrows.T).tocsr()

    def pairs(self) -> list[tuple[Any, Any]]:
        """The two nodes of each edge."""
        return [(self.nodes[a], self.nodes[b]) for a, b in self.ends.tolist()]

    def to_networkx(self) -> Any:
        """An undirected ``networkx.Graph``."""
        import networkx

        graph = networkx.empty_graph(self.nodes)
        graph.add_edges_from(self.pairs())
        return graph


def node_key(node: Any) -> Any:
    """A node as a plain hashable value: a vector becomes a tuple."""
    value = node.tolist() if isinstance(node, np.ndarray | np.generic) else node
    return tuple(map(node_key, value)) if isinstance(value, list | tuple) else value


def sorted_nodes(nodes: Iterable[Any]) -> list[Any]:
    """Distinct nodes, sorted if they can be compared and otherwise as they come."""
    distinct = list(dict.fromkeys(map(node_key, nodes)))
    try:
        return sorted(distinct)
    except TypeError:
        return distinct


def read_graph(
    given: Any, nodes: Iterable[Any] | int | None = None, *, exact: bool = True, what: str = "node"
) -> Graph:
    """An undirected graph without loops.

    Args:
        given: A NetworkX graph; pairs of nodes; a table of them, such as a fit's ``edges()``; or
            an adjacency matrix, which may be dense, sparse, or a table headed by the nodes' names.
        nodes: The names to which the graph's are matched, or their number if they have no names.
            By default a NetworkX graph's own nodes, sorted.
        exact: Refuse what would be lost: directions, loops, and weights in a matrix or table.
            Otherwise only which pairs are joined counts, and an integer may give a node's position.
        what: What a node is called in messages.

    Examples:
        >>> read_graph([("b", "A")], ["a", "b", "c"]).pairs()
        [('b', 'a')]
    """
    drawn = hasattr(given, "is_directed")
    if nodes is None and not drawn:
        raise InputError(f"This needs an undirected NetworkX graph, not {given!r:.60}.")
    if nodes is None or isinstance(nodes, int):
        names = _own_nodes(given, nodes) if drawn else range(nodes or 0)
    else:
        names = list(nodes)
        if len(set(names)) < len(names):
            raise InputError(f"Each {what} of a graph needs a name of its own.")
    reader = _EdgeReader(names, not isinstance(nodes, int), exact, what)
    ends = reader.from_networkx(given) if drawn else reader.from_data(given)
    loops = ends[:, 0] == ends[:, 1]
    if nodes is not None and loops.any():  # A point of a space is its own neighbour anyway.
        node = names[ends[loops][0, 0]]
        raise InputError(f"An edge joins two {what}s, but one joins {node!r} to itself.")
    return Graph(names, ends[~loops])


def read_neighbourhoods(given: Any, nodes: Sequence[Any] | None = None) -> Graph:
    """A directed graph with an edge from each node to each that it lists.

    ``given`` is a NetworkX graph, a mapping from each node to others, or a list of those of nodes
    0, 1, and so on. The nodes are sorted, unless ``nodes`` gives their order.
    """
    near = given.adj if hasattr(given, "is_directed") else given
    near = dict(enumerate(near)) if isinstance(near, list | tuple) else near
    if not isinstance(near, Mapping) or not all(map(np.iterable, near.values())):
        raise InputError(
            "Give a NetworkX graph, a mapping from each point to the points that it reads, or "
            f"a Neighbourhood, not {given!r:.60}."
        )
    nodes = sorted_nodes(near) if nodes is None else nodes
    place = {node: position for position, node in enumerate(nodes)}
    try:
        ends = [(place[node_key(x)], place[node_key(y)]) for x in near for y in near[x]]
    except KeyError as error:
        raise InputError(
            f"Every point needs a neighbourhood of its own, and {error.args[0]!r} has none."
        ) from None
    return Graph(nodes, np.array(ends, np.intp).reshape(-1, 2))


def _own_nodes(graph: Any, count: int | None) -> list[Any]:
    """A NetworkX graph's nodes: sorted, or in its own order if ``count`` values follow them."""
    if count is None:
        return sorted_nodes(graph)
    nodes = list(graph)
    if len(nodes) != count:
        raise InputError(f"There are {count:,} values, but the graph has {len(nodes):,} nodes.")
    counting = any(set(nodes) == set(range(start, start + count)) for start in (0, 1))
    if counting and nodes != sorted(nodes):
        raise InputError(
            f"The graph's nodes come in the order {listing(nodes)}, so the values could follow "
            "that order or the nodes' numbers. Give them as a dict or Series keyed by node."
        )
    return nodes


@dataclass(frozen=True)
class _EdgeReader:
    """Turns each form of a graph into the (edges, 2) positions of its edges' ends."""

    nodes: Sequence[Any]
    named: bool
    exact: bool
    what: str

    def find(self, labels: Sequence[Any]) -> Ints:
        """The position of each of these distinct labels, or a negative number."""
        place = {node: position for position, node in enumerate(self.nodes)}
        found = np.array([place.get(label, -1) for label in labels], np.intp)
        if (found < 0).any():
            found = np.where(found < 0, Levels(tuple(self.nodes)).match(labels), found)
        for at in () if self.exact else np.flatnonzero(found < 0).tolist():
            if isinstance(labels[at], Integral) and 0 <= labels[at] < len(self.nodes):
                found[at] = labels[at]
        return found

    def places(self, labels: Iterable[Any]) -> Ints:
        every = list(map(node_key, labels))
        distinct = list(dict.fromkeys(every))
        place = dict(zip(distinct, self.find(distinct).tolist(), strict=True))
        if lacking := [label for label in distinct if place[label] < 0]:
            raise InputError(
                f"The graph has {listing(map(repr, lacking))}, but the data has no such "
                f"{self.what}. Its {self.what}s are {listing(map(repr, self.nodes))}."
            )
        return np.array([place[label] for label in every], np.intp)

    def from_networkx(self, graph: Any) -> Ints:
        if self.exact:
            self.places(graph)  # Even a node without edges must be in the data.
            if graph.is_directed() and not all(graph.has_edge(b, a) for a, b in graph.edges()):
                raise InputError(
                    "The graph must be undirected. Join each pair that has an arrow either way "
                    "with .to_undirected(), or only those with both by pr.local.symmetric_core."
                )
        if graph.is_directed() or graph.is_multigraph():
            import networkx

            graph = networkx.Graph(graph)
        return self.from_pairs(graph.edges())

    def from_data(self, given: Any) -> Ints:
        if hasattr(given, "tocoo"):
            return self.from_matrix(given)
        if hasattr(given, "to_columns"):
            return self.from_pairs(zip(*list(given.to_columns().values())[:2], strict=True))
        if isinstance(given, str) or np.isscalar(given):
            raise InputError(f"{given!r:.60} is not a graph. To read a file, use read_table(path).")
        if not isinstance(given, list | tuple | set | np.ndarray):
            return self.from_table(Table.of(given))
        size = len(self.nodes)
        rows = len(given) == size and all(isinstance(row, list | np.ndarray) for row in given)
        if rows and all(len(row) == size for row in given):
            matrix = np.asarray(given)
            if matrix.dtype.kind in "biuf":
                return self.from_matrix(matrix)
        if isinstance(given, np.ndarray) and given.ndim == 2 and given.shape[1] != 2:
            return self.from_matrix(given)
        return self.from_pairs(given)

    def from_pairs(self, pairs: Iterable[Any]) -> Ints:
        ends = []
        for pair in pairs:
            if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
                raise InputError(
                    f"An edge is a pair of {self.what}s, such as ('a', 'b'), not {pair!r:.60}."
                )
            ends += list(pair)
        return self.places(ends).reshape(-1, 2)

    def from_matrix(self, matrix: Any) -> Ints:
        from scipy import sparse

        if matrix.shape != (len(self.nodes),) * 2 or matrix.dtype.kind not in "biuf":
            raise InputError(
                f"There are {len(self.nodes):,} {self.what}s, but the graph has shape "
                f"{matrix.shape}. An adjacency matrix has a row and a column of numbers for each."
            )
        weights = sparse.csr_array(matrix)
        if np.isnan(weights.data).any():
            raise InputError("An adjacency matrix cannot have missing values. Use 0 for no edge.")
        if self.exact and len(np.unique(weights.data[weights.data != 0])) > 1:
            raise InputError(
                "The graph's matrix holds weights or distances, but neighbours all count alike. "
                "Give a matrix of 0 and 1, such as weights > 0."
            )
        joined = weights != 0
        if (joined != joined.T).nnz:
            raise InputError("The graph must be undirected: its adjacency matrix is not symmetric.")
        return np.column_stack(sparse.triu(joined, int(not self.exact)).nonzero())

    def from_table(self, table: Table) -> Ints:
        names, size = list(table.names), len(self.nodes)
        numeric = [name for name in names if table.kind(name) in ("number", "boolean")]
        if len(table) == size and len(names) - size in (0, 1) and names[-size:] == numeric[-size:]:
            heads = self.find(names[-size:]) if self.named else np.arange(size)
            if np.array_equal(np.sort(heads), np.arange(size)):
                return self._headed_matrix(table, heads)
        if len(names) == 1:  # The first end of each edge may stand as the row's name.
            names = [*table.index_names, *names]
        if len(names) < 2 or (self.exact and len(names) > 2):
            raise InputError(
                f"{table.source or 'A table of edges'} needs two columns, such as from,to, which "
                f"name each edge's {self.what}s, but has {listing(map(repr, names))}."
            )
        ends = []
        for name in names[:2]:
            codes, labels = table.categories(name)
            ends.append(np.append(self.find(labels), -1)[codes])
            if (ends[-1] < 0).any():
                raise table.refusal(name, ends[-1] < 0, f"the data's {self.what}s", "")
        # A file with no header has lost its first edge to the names of the columns.
        headed = table.source and (not len(table) or table.row_numbers([0])[0] > 1)
        first = [heads] if headed and (heads := self.find(names[:2])).min() >= 0 else []
        return np.vstack([*first, np.column_stack(ends)])

    def _headed_matrix(self, table: Table, heads: Ints) -> Ints:
        """Rows are matched by name if the table names them, and otherwise follow the columns."""
        size, sides = len(heads), heads
        others, index = [*table.names[:-size], *table.index_names], index_of(table)
        if self.named and (others or index is not None):
            codes, labels = table.categories(others[0]) if others else (range(size), list(index))
            found = np.append(self.find(labels), -1)[codes]
            # pandas numbers the rows of any frame 0, 1, 2, ..., and those are not names.
            counted = list(labels) == list(range(size)) and not others
            if not counted and np.array_equal(np.sort(found), np.arange(size)):
                sides = found
        cells = np.column_stack([table.numbers(name) for name in table.names[-size:]])
        return self.from_matrix(cells[np.ix_(np.argsort(sides), np.argsort(heads))])
