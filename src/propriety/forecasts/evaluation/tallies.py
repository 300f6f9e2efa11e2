"""Forecasts of one event, kept for the decomposition and sorted only when that is needed."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self, TypeAlias, TypeVar

import numpy as np

from propriety._base.types import Array, Bools, Floats
from propriety.data.rows import Rows
from propriety.forecasts.evaluation.cells import Key, crossed
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.reliability.tally import Sorted

GroupKey: TypeAlias = tuple[str, ...]


class _Mergeable(Protocol):
    def __len__(self) -> int: ...

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self: ...


M = TypeVar("M", bound=_Mergeable)


def piled(pile: tuple[M, ...], more: M) -> tuple[M, ...]:
    """Keep each part over twice the size of the next, so a value is merged only log n times."""
    top = [more]
    while pile and len(pile[-1]) <= 2 * sum(map(len, top)):
        pile, top = pile[:-1], [pile[-1], *top]
    return (*pile, type(more).merge(top))


def rows_by_code(codes: Array) -> list[Array]:
    """The rows that have each code from 0 to the largest."""
    # Small integers are sorted by radix, in linear time.
    order = codes.astype(np.min_scalar_type(codes.max())).argsort(kind="stable")
    return np.split(order, np.bincount(codes).cumsum()[:-1])


def grouped(by: Sequence[Key]) -> Iterator[tuple[GroupKey, Array | slice]]:
    """Each group's labels and rows."""
    if not by:
        yield (), slice(None)
        return
    for rows in rows_by_code(crossed(by)[0]):
        if len(rows):
            yield tuple(str(values[codes[rows[0]]]) for codes, values in by), rows


@dataclass(frozen=True, eq=False)
class Batch:
    """Unsorted cases. They are copies, since the user may reuse their arrays."""

    happened: Bools
    chances: dict[str, Floats]
    weight: Floats | None
    by: tuple[Key, ...]
    rows: Rows | None

    @classmethod
    def of(cls, cases: Cases, by: Sequence[Key]) -> Batch:
        """Copy what the decomposition needs."""
        chances = {name: np.array(cases.chance(name), float) for name in cases.forecasts}
        weight = None if cases.weight is None else cases.weight.copy()
        rows = cases.rows
        if rows is not None and rows.time is not None:
            rows = replace(rows, time=rows.time.copy())
        return cls(cases.happened().copy(), chances, weight, tuple(by), rows)

    def sorted(self, name: str, rows: Array | slice = slice(None)) -> Sorted:
        """One forecaster's record on these rows."""
        weight = None if self.weight is None else self.weight[rows]
        return Sorted.of(self.happened[rows], self.chances[name][rows], weight)


@dataclass(frozen=True, eq=False)
class Tallies:
    """Sorted cases by group and forecaster, and batches that have yet to join them."""

    piles: dict[tuple[GroupKey, str], tuple[Sorted, ...]] = field(default_factory=dict)
    batches: tuple[Batch, ...] = ()

    def __add__(self, other: Tallies) -> Tallies:
        piles = dict(self.piles)
        for key, more in other.piles.items():
            piles[key] = functools.reduce(piled, more, piles.get(key, ()))
        return Tallies(piles, self.batches + other.batches)

    @property
    def held(self) -> int:
        """How many forecast values there are."""
        unsorted = sum(len(p) for batch in self.batches for p in batch.chances.values())
        return unsorted + sum(len(part) for pile in self.piles.values() for part in pile)

    @property
    def distinct(self) -> bool:
        """Whether under one sorted value in 1,000 repeats, so that sorting saves no room."""
        keys = [part.keys for pile in self.piles.values() for part in pile if part.weight is None]
        size = sum(map(len, keys))
        repeats = sum(int(np.count_nonzero(x[1:] == x[:-1])) for x in keys)
        return size == self.held > 1000 * repeats

    def sorted(self) -> Tallies:
        """The same cases, with no batch left unsorted."""
        total = Tallies(self.piles)
        for batch in self.batches:
            pairs = ((group, x, rows) for group, rows in grouped(batch.by) for x in batch.chances)
            total += Tallies({(g, x): (batch.sorted(x, rows),) for g, x, rows in pairs})
        return total

    def overall(self, name: str) -> Sorted:
        """One forecaster's record over all groups."""
        parts = [part for (_, own), pile in self.piles.items() if own == name for part in pile]
        return Sorted.merge([*parts, *(batch.sorted(name) for batch in self.batches)])
