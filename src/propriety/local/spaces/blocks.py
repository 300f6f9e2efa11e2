"""The forms in which users say which variables of a product change together, and given what."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.types import Array, Ints
from propriety.data.graphs import read_graph
from propriety.local.spaces.unlisted import Chain

Block: TypeAlias = tuple[int, ...]

_MOST_FAMILIES = 2**17  # An additive rule asks for the rule and the weight of each when it is made.


class Variables:
    """A product's variables, which go by their names if they have any, and by their positions."""

    def __init__(self, names: Sequence[str] | None, count: int) -> None:
        self.names, self.count = names, count
        self.labels: Sequence[Hashable] = names or range(count)
        self._position = {name: j for j, name in enumerate(names or ())}

    def position(self, variable: Any) -> int:
        if isinstance(variable, Hashable) and variable in self._position:
            return self._position[variable]
        if isinstance(variable, Integral) and 0 <= int(variable) < self.count:
            return int(variable)
        raise InputError(f"No variable is called {variable!r:.60}: {listing(self.labels)} are.")

    def block(self, given: Any) -> Block:
        several = np.iterable(given) and not isinstance(given, str)
        found = [self.position(each) for each in (given if several else [given])]
        if not 0 < len(found) == len(set(found)):
            raise InputError(f"A block needs one or more variables, each once, not {given!r:.60}.")
        return tuple(sorted(found) if isinstance(given, Set) else found)

    def label(self, block: Block) -> Hashable:
        return self.labels[block[0]] if len(block) == 1 else tuple(self.labels[j] for j in block)


def read_blocks(cliques: Any, variables: Variables) -> tuple[list[Block], list[Hashable], str]:
    """The blocks, their labels, and the words that they add to the space's name."""
    everything = range(variables.count)
    if isinstance(cliques, str) and cliques == "sites":
        return [(j,) for j in everything], list(variables.labels), ""
    if isinstance(cliques, str) and cliques == "all":
        return [tuple(everything)], ["all"], ", as one clique"
    blocks: list[Block]
    if isinstance(cliques, str) and cliques == "pairs":
        if math.comb(variables.count, 2) > _MOST_FAMILIES:
            raise InputError(
                f"{variables.count:,} variables have too many pairs to use them all. Give a graph "
                "or a list of the pairs that interact."
            )
        blocks = list(itertools.combinations(everything, min(2, variables.count)))
    elif hasattr(cliques, "is_directed"):
        joined = read_graph(cliques, variables.names or variables.count).adjacency()
        first, second = (each.tolist() for each in joined.nonzero())
        blocks = [(i, j) for i, j in zip(first, second, strict=True) if i < j]
        blocks += [(j,) for j in sorted(set(everything).difference(first))]
    elif np.iterable(cliques) and not isinstance(cliques, str):
        listed = cliques.values() if isinstance(cliques, Mapping) else cliques
        blocks = [variables.block(block) for block in listed]
    else:
        blocks = []
    if not blocks:
        raise InputError(
            "The cliques of a product are 'sites', 'pairs', 'all', a list or a mapping of blocks "
            f"of variables, or a NetworkX graph of the variables, not {cliques!r:.60}."
        )
    labels = list(cliques) if isinstance(cliques, Mapping) else list(map(variables.label, blocks))
    kind = "pair" if all(len(block) == 2 for block in blocks) else "block"
    return blocks, labels, f", in {plural(len(blocks), kind)}"


class Conditions:
    """What rules may depend on. Block n, in the c-th of their combinations, is family n·count + c.

    Attributes:
        count: The number of combinations of their values.
    """

    def __init__(
        self, given: Any, variables: Variables, states: Sequence[Array | Chain], blocks: int
    ) -> None:
        self._readers: list[int | Callable[[Array], Any]]
        if isinstance(given, Mapping):
            if not all(map(callable, given.values())):
                raise InputError("In a mapping, given= takes functions of an array of points.")
            self._readers = list(given.values())
            self._values = [np.array([False, True])] * len(given)
        else:
            chosen = variables.block(given) if not np.iterable(given) or len(given) else ()  # type: ignore[arg-type]
            self._readers, self._values = list(chosen), []
            for variable in chosen:
                if isinstance(values := states[variable], Chain):
                    raise InputError(
                        f"{variables.labels[variable]!r} is a count, so there is no list of rules "
                        "for its values. Give a condition on it, as in "
                        "given={'any': lambda x: x[:, 0] > 0}."
                    )
                self._values.append(values)
        self._sizes = [len(values) for values in self._values]
        self.count = math.prod(self._sizes)
        if self.count > 1 and self.count * blocks > _MOST_FAMILIES:
            raise InputError(
                f"The blocks and the values of given= make more than {_MOST_FAMILIES:,} kinds of "
                "clique. Give fewer variables, or a mapping of conditions on them."
            )

    def family(self, blocks: Ints, first: Array) -> Ints:
        """The family of each clique, from its block and its first point."""
        family = blocks
        for reader, values in zip(self._readers, self._values, strict=True):
            found = np.asarray(reader(first.copy())) if callable(reader) else first[:, reader]
            if found.shape != blocks.shape or not np.isin(found, values).all():
                raise InputError("A function in given= must say True or False of each point.")
            family = family * len(values) + (found[:, None] == values).argmax(axis=1)
        return family

    def families(self, blocks: Sequence[Block]) -> Sequence[int]:
        """Those that occur: in a first point, each variable of the block has its first state."""
        if self.count == 1:
            return range(len(blocks))
        codes = np.indices(self._sizes).reshape(len(self._sizes), -1)
        found: list[int] = []
        for number, block in enumerate(blocks):
            inside = [reader in block for reader in self._readers]
            found += (number * self.count + np.flatnonzero(~codes[inside].any(axis=0))).tolist()
        return found

    def values(self, combination: int, block: Block) -> tuple[Any, ...]:
        codes = np.unravel_index(combination, self._sizes)
        each = zip(self._readers, self._values, codes, strict=True)
        return tuple(None if r in block else values[code].item() for r, values, code in each)
