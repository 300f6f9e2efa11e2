"""Each forecaster's loss on each case, and sums over blocks of those cases."""

from __future__ import annotations

import functools
import itertools
import operator
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import IO, Any, Self, TypeAlias

import numpy as np

from propriety._base.limits import thread_count
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Floats, Ints
from propriety.data.rows import Rows
from propriety.data.table import Table

# A group's labels in the columns of ``by``. The empty key stands for all the cases.
Key: TypeAlias = tuple[str, ...]
# A block has few enough numbers for the cache, unless matrix products need more cases to be fast.
_BLOCK, _FEWEST_CASES = 2**16, 1024


class Sums:
    """A dataclass whose fields add up."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(operator.add, vars(self).values(), vars(other).values()))


class ByGroup(dict[Key, Any]):
    """Sums for each group, which add up group by group."""

    def __add__(self, other: ByGroup) -> ByGroup:
        return ByGroup(self | {k: self[k] + x if k in self else x for k, x in other.items()})


@dataclass(frozen=True)
class Losses:
    """The losses on some of the cases.

    Attributes:
        values: (forecasters, cases), with NaN where a case was skipped.
        rows: The cases' weights, clusters and times.
        groups: The positions of each group's cases.
    """

    values: Floats
    rows: Rows
    groups: Mapping[Key, Ints]

    def _blocks(self, cases: Ints | None) -> Iterator[Losses]:
        size = max(_BLOCK // len(self.values), _FEWEST_CASES)
        for part in chunks(len(self.rows if cases is None else cases), size):
            at = part if cases is None else cases[part]
            yield replace(self, values=self.values[:, at], rows=self.rows.take(at))

    def sum(self, function: Callable[..., Any], given: Mapping[Key, Any] | None = None) -> ByGroup:
        """``function(block)`` summed for each group; or ``function(block, given[key])``."""
        found = ByGroup()
        for key, cases in [((), None), *self.groups.items()] if len(self.rows) else []:
            if given is None or key in given:
                more = () if given is None else (given[key],)
                each = _each(function, self._blocks(cases), more)
                found[key] = functools.reduce(operator.add, each)
        return found

    def answered_in_runs(self, most: int) -> Floats:
        """The answers (forecasters, runs) in runs of cases, in time order; then the runs' sizes."""
        count, time = len(self.rows), self.rows.time
        starts = np.unique(np.arange(most) * count // most)[:count]
        order = slice(None) if time is None else np.argsort(time, kind="stable")
        each = [np.add.reduceat(~np.isnan(own[order]), starts, dtype=float) for own in self.values]
        return np.stack([*each, np.diff(starts, append=count)])


def _each(
    function: Callable[..., Any], blocks: Iterator[Losses], more: tuple[Any, ...]
) -> Iterator[Any]:
    """The blocks' results in order, from the pool, a few at a time because each may be large."""
    while some := list(itertools.islice(blocks, 2 * thread_count())):
        yield from parallel_map(lambda block: function(block, *more), some)


class Spool:
    """The batches of one part of the data, which can be gone through again and again.

    The latest is in memory and the others are in a temporary file, so that a stream takes constant
    memory. A Dask partition is one batch, and so has no file.
    """

    def __init__(self, *latest: Any) -> None:
        self._latest, self._stored = latest, 0
        self._file: IO[bytes] | None = None

    def __len__(self) -> int:
        return self._stored + len(self._latest)

    def add(self, batch: Any) -> None:
        """Keep a batch. All must be added before any is read."""
        if self._latest and isinstance(batch, Losses):
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            pickle.dump(self._latest[0], self._file, pickle.HIGHEST_PROTOCOL)
            self._latest, self._stored = (), self._stored + 1
        self._latest += (batch,)

    def __iter__(self) -> Iterator[Any]:
        if self._file is not None:
            self._file.seek(0)
            yield from (pickle.load(self._file) for _ in range(self._stored))
        yield from self._latest

    def sum(self, function: Callable[..., Any], given: Mapping[Key, Any] | None = None) -> ByGroup:
        """``Losses.sum`` of all the batches."""
        return sum((batch.sum(function, given) for batch in self), ByGroup())


def groups_of(by: Table | None) -> dict[Key, Ints]:
    """The rows of each combination of these columns' labels."""
    return {} if by is None else {tuple(map(str, key)): x for key, x in by.members().items()}
