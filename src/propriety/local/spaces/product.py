"""Product spaces, with cliques in which a block of variables changes and the rest stay.

This is section 4.2 of Dawid, Lauritzen and Parry (2012), with any block in place of one variable.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.caching import cached_property
from propriety._base.errors import InputError, listing, plural
from propriety._base.limits import require_memory
from propriety._base.types import Array, Bools, Ints
from propriety.local.spaces.blocks import Conditions, Variables, read_blocks
from propriety.local.spaces.neighbourhood import (
    MOST_COMPARED,
    MOST_LISTED,
    Choice,
    Holding,
    Neighbourhood,
)
from propriety.local.spaces.unlisted import Chain, distinct_numbers

States: TypeAlias = int | Sequence[float] | Chain


@dataclass(frozen=True)
class Moves(Holding):
    """Cliques whose ``points`` (m, K, b) hold only the b ``variables`` (m, b) that change."""

    variables: Ints

    def in_full(self, points: Array) -> Holding:
        """The same cliques with whole points, given the points that they hold."""
        size = self.points.shape[1]
        require_memory(8.0 * len(self.rows) * size * points.shape[1], "The points of these cliques")
        whole = np.repeat(points[self.rows, None], size, axis=1)
        np.put_along_axis(whole, self.variables[:, None], self.points, axis=2)
        return Holding(self.rows, whole, self.position, self.family, self.weight)


class Product(Neighbourhood):
    """Vectors of variables. In each clique a block of them changes, and the rest stay.

    On single variables the log rule is pseudo-likelihood and Brier is ratio matching. On ``"all"``
    the log rule is the likelihood. A clique lists its block's states in the order given, with the
    last variable changing fastest.

    Args:
        states: For each variable, in a sequence or by name: the number K of its states 0..K-1, the
            numbers that it may be, or a ``Chain`` for a count. A count moves along one edge
            {y, y + 1} of its chain at a time, and the clique takes that edge's weight.
        cliques: The blocks: ``"sites"``, all ``"pairs"``, ``"all"``, a list of blocks of variables,
            a mapping from names to blocks, or a NetworkX graph for the pairs on its edges. A clique
            is labelled by its variable, its tuple of variables, or its block's name.
        given: What a clique's rule and weight may depend on beside its block (equation 12):
            variables, or a mapping from names to functions that say yes or no of each row of an
            array of points. A function sees the clique's first point, so that all its points agree.
            The label is then (block, values), where a variable of the block itself has value None.

    Examples:
        >>> Product([2, (-1, 1)]).neighbours((0, 1))
        [(1, 1), (0, -1)]
        >>> Product({"ill": 2, "visits": Chain()}, cliques="pairs").neighbours((1, 0))
        [(0, 0), (0, 1), (1, 1)]
    """

    def __init__(
        self,
        states: Sequence[States] | Mapping[str, States],
        cliques: Any = "sites",
        *,
        given: Sequence[Any] | Mapping[str, Callable[[Array], ArrayLike]] = (),
    ) -> None:
        if not np.iterable(states) or len(states) == 0:
            raise InputError(f"Give the states of each variable, such as [2] * 5, not {states!r}.")
        self.variables = tuple(states) if isinstance(states, Mapping) else None
        self._arguments = (states, given)
        described = list(states.values() if isinstance(states, Mapping) else states)
        # Variables that share one description are handled together, as a graph's pairs must be.
        kinds = {id(each): each for each in described}
        number = {identity: k for k, identity in enumerate(kinds)}
        self._kinds = [_checked(each) for each in kinds.values()]
        self._kind = np.array([number[id(each)] for each in described])
        self.states = [self._kinds[k] for k in self._kind.tolist()]
        self.shape = (len(self.states),)
        self.dtype = np.result_type(*{kind.dtype for kind in self._kinds})
        names = Variables(self.variables, len(self.states))
        self.blocks, self._labels, self._described = read_blocks(cliques, names)
        self.whole = isinstance(cliques, str) and cliques == "all"
        if self.whole:
            self._kinds = self._listable_kinds()
        self._conditions = Conditions(given, names, self.states, len(self.blocks))
        for alike in self._alike:
            size = math.prod(_width(self._kinds[k]) for k in self._kind[alike.variables[0]])
            if size > MOST_LISTED:
                raise InputError(
                    f"A clique may have up to {MOST_LISTED:,} points, and that of the block "
                    f"{self._labels[alike.blocks[0]]!r:.60} has more. Use smaller blocks."
                )

    def _listable_kinds(self) -> list[Array | Chain]:
        if self.size is None or self.size > MOST_LISTED:
            raise InputError(
                f"cliques='all' sums over the whole space, which may have up to {MOST_LISTED:,} "
                f"points, and this one {'is endless' if self.size is None else 'has more'}. Use "
                "'pairs' or blocks of your own."
            )
        return [_listed(kind) for kind in self._kinds]

    @cached_property
    def _alike(self) -> list[_Alike]:
        kind, groups = self._kind.tolist(), defaultdict(list)
        for number, block in enumerate(self.blocks):
            groups[tuple(kind[variable] for variable in block)].append(number)
        return [
            _Alike(np.array(numbers), np.array([self.blocks[n] for n in numbers]))
            for numbers in groups.values()
        ]

    def with_cliques(self, cliques: Any) -> Neighbourhood:
        return Product(self._arguments[0], cliques, given=self._arguments[1])

    @property
    def name(self) -> str:
        kinds = dict.fromkeys(
            f"({kind.name if isinstance(kind, Chain) else listing(kind.tolist(), 4)})"
            for kind in self._kinds
        )
        variables = plural(len(self.states), "variable")
        return f"the product of {variables} with states {listing(kinds, 3)}{self._described}"

    def moves(self, points: Array) -> Iterator[Moves]:
        """``cliques`` without the variables that stay, in as few batches as can be."""
        for alike in self._alike:
            yield from self._every_move(points, alike)

    def cliques(self, points: Array) -> Iterator[Holding]:
        for alike in self._one_by_one():
            for moves in self._every_move(points, alike):
                yield moves.in_full(points)

    def _one_by_one(self) -> Iterator[_Alike]:
        return (_Alike(np.array([n]), np.array([block])) for n, block in enumerate(self.blocks))

    def _every_move(self, points: Array, alike: _Alike) -> Iterator[Moves]:
        counts = [isinstance(self._kinds[k], Chain) for k in self._kind[alike.variables[0]]]
        for below in itertools.product(*([0, 1] if count else [0] for count in counts)):
            if len((moves := self._moves(points, alike, np.array(below))).rows):
                yield moves

    def _moves(self, points: Array, alike: _Alike, below: Ints) -> Moves:
        """One clique for each point and block. ``below`` says which counts use their lower edge."""
        rows = np.repeat(np.arange(len(points)), len(alike.blocks))
        blocks = np.tile(alike.blocks, len(points))
        variables = np.tile(alike.variables, (len(points), 1))
        current = points[rows[:, None], variables]
        kinds = [self._kinds[k] for k in self._kind[alike.variables[0]]]
        grid = np.indices([_width(kind) for kind in kinds]).reshape(len(kinds), -1)
        require_memory(8.0 * len(rows) * grid.size, "The points of these cliques")
        values = np.empty((len(rows), grid.shape[1], len(kinds)), self.dtype)
        position, weight = np.zeros(len(rows), np.intp), np.ones(len(rows))
        for j, kind in enumerate(kinds):
            if isinstance(kind, Chain):
                place = below[..., j]
                lower = current[:, j].astype(np.int64) - place
                values[:, :, j] = lower[:, None] + grid[j]
                weight *= kind.weights_inside(lower)
            else:
                order = kind.argsort()
                place = order[np.searchsorted(kind[order], current[:, j])]
                values[:, :, j] = kind[grid[j]]
            position = position * _width(kind) + place
        moves = Moves(rows, values, position, blocks, weight, variables)
        return self._conditioned(moves if weight.all() else moves.take(weight > 0), points)

    def _conditioned(self, moves: Moves, points: Array) -> Moves:
        if self._conditions.count > 1:
            first = points[moves.rows]
            np.put_along_axis(first, moves.variables, moves.points[:, 0], axis=1)
            moves.family[:] = self._conditions.family(moves.family, first)
        return moves

    def _random_moves(self, points: Array, alike: _Alike, rng: np.random.Generator) -> Moves:
        # Both ends of a count's edge offer it with probability 1/2, so no correction is needed.
        shape = len(points) * len(alike.blocks), alike.variables.shape[1]
        return self._moves(points, alike, rng.integers(2, size=shape))

    def random_moves(self, points: Array, used: Bools, rng: np.random.Generator) -> Iterator[Moves]:
        """For each point, the clique that a Gibbs step would use in each of the blocks ``used``."""
        for alike in self._alike:
            at = np.flatnonzero(used[alike.blocks])
            some = _Alike(alike.blocks[at], alike.variables[at])
            if len(at) and len((moves := self._random_moves(points, some, rng)).rows):
                yield moves

    def sweep(self, points: Array, choose: Choice, rng: np.random.Generator) -> None:
        for alike in self._one_by_one():
            held = self._random_moves(points, alike, rng).in_full(points)
            points[held.rows] = choose(held)

    def contains(self, points: Array) -> Bools:
        inside = np.ones(len(points), bool)
        for k, kind in enumerate(self._kinds):
            some = points[:, self._kind == k]
            inside &= (kind.contains(some) if isinstance(kind, Chain) else np.isin(some, kind)).all(
                1
            )
        return inside

    def families(self) -> Sequence[int]:
        return self._conditions.families(self.blocks)

    def label(self, family: int) -> Hashable:
        block, context = divmod(family, self._conditions.count)
        if self._conditions.count == 1:
            return self._labels[block]
        return self._labels[block], self._conditions.values(context, self.blocks[block])

    def lookup_key(self, label: Any) -> Hashable:
        if self._conditions.count > 1 and isinstance(label, tuple) and len(label) == 2:
            values = tuple(label[1]) if np.iterable(label[1]) else (label[1],)
            return super().lookup_key(label[0]), values
        return super().lookup_key(label)

    def connects(self, families: Sequence[int]) -> bool:
        # It is enough that each variable is in a block which may change whatever the rest are.
        broken = {f // self._conditions.count for f in set(self.families()).difference(families)}
        free = {v for n, block in enumerate(self.blocks) if n not in broken for v in block}
        chains = (kind for kind in self._kinds if isinstance(kind, Chain))
        if len(free) == len(self.states) and all(c.connects(c.families()) for c in chains):
            return True
        return self._conditions.count > 1 and self._joins_listed(families)

    @cached_property
    def size(self) -> int | None:
        total = 1
        for kind, times in zip(self._kinds, np.bincount(self._kind).tolist(), strict=True):
            if isinstance(kind, Chain) and kind.size is None:
                return None
            total *= int(kind.size or 0) ** times
        return total

    @property
    def space(self) -> object:
        if self.size is not None and self.size <= MOST_COMPARED:
            return super().space
        return [each.space if isinstance(each, Chain) else each.tolist() for each in self.states]

    def _listed(self) -> Array:
        states = [_listed(each) for each in self.states]
        return np.stack(np.meshgrid(*states, indexing="ij"), axis=-1).reshape(-1, *self.shape)

    def origin(self) -> Array:
        first = [kind.origin()[0] if isinstance(kind, Chain) else kind[0] for kind in self._kinds]
        return np.array(first, self.dtype)[None, self._kind]

    def positions(self, points: Array) -> Ints:
        position = np.zeros(len(points), np.intp)
        for column, states in zip(points.T, map(_listed, self.states), strict=True):
            order = states.argsort()
            position = position * len(states) + order[np.searchsorted(states[order], column)]
        return position


@dataclass(frozen=True)
class _Alike:
    """B blocks, and their (B, b) variables, which have the same states from block to block."""

    blocks: Ints
    variables: Ints


def _checked(states: States) -> Array | Chain:
    return states if isinstance(states, Chain) else distinct_numbers(states, "A variable's states")


def _listed(kind: Array | Chain) -> Array:
    return kind.points() if isinstance(kind, Chain) else kind


def _width(kind: Array | Chain) -> int:
    """The number of values that a variable takes within a clique."""
    return 2 if isinstance(kind, Chain) else len(kind)
