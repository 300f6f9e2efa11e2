"""The one sort behind the isotonic fit, every rule's decomposition and the Murphy curve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.limits import require_memory, thread_count
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Bools, Floats, Ints

_CHUNK = 2**17  # Small enough for a chunk's temporaries to stay in the cache.


@dataclass(frozen=True, eq=False)
class Tally:
    """All that any rule can see of a binary forecaster.

    Attributes:
        values: The distinct forecasts, in increasing order.
        events: At each, the weight of the cases in which the event happened.
        nonevents: At each, the weight of the other cases.

    Examples:
        >>> Tally.of(np.array([True, False, True]), np.array([0.7, 0.7, 0.2]))
        Tally(values=array([0.2, 0.7]), events=array([1., 1.]), nonevents=array([0., 1.]))
    """

    values: Floats
    events: Floats
    nonevents: Floats

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def of(cls, happened: Bools, forecast: Floats, weight: Floats | None = None) -> Tally:
        """Tally checked cases: float64 forecasts in [0, 1], and positive weights or none."""
        require_memory(64 * len(forecast), f"Sorting {len(forecast):,} forecasts")
        ordered = Sorted(*_ordered(_keys(happened, forecast), weight))
        starts = ordered.cuts(1)
        return cls(ordered.forecasts(starts), *ordered.sums(starts))


@dataclass(frozen=True, eq=False)
class Sorted:
    """What a tally holds, in a third of the memory when forecasts are distinct, and mergeable.

    Attributes:
        keys: Each a forecast's bits and then its outcome, in increasing order. Equal keys are
            summed into one entry whenever that halves their number.
        weight: Each entry's weight, or None if all are 1.
        norm: The Euclidean norm of the weights of each entry's cases, which says how much noise
            they carry. It is None if the cases were not weighted.
    """

    keys: Array
    weight: Floats | None
    norm: Floats | None = None

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def of(cls, happened: Bools, forecast: Floats, weight: Floats | None = None) -> Sorted:
        """Sort checked cases, as ``Tally.of`` takes them."""
        size = len(forecast)
        require_memory((16 if weight is None else 40) * size, f"Sorting {size:,} forecasts")
        keys, weight = _ordered(_keys(happened, forecast), weight)
        return cls(keys, weight, weight)._compact()

    @classmethod
    def merge(cls, parts: Sequence[Sorted]) -> Sorted:
        """All the parts' cases together."""
        if len(parts) == 1:
            return parts[0]
        size, plain = sum(map(len, parts)), all(part.weight is None for part in parts)
        require_memory((16 if plain else 40) * size, f"Merging {size:,} distinct forecasts")
        keys = np.concatenate([part.keys for part in parts])
        if plain:
            return cls(*_ordered(keys, None))._compact()
        order = keys.argsort(kind="stable")  # Timsort, which merges the runs that it finds.
        keys = keys[order]
        weight, norm = np.concatenate([part._weights() for part in parts])[order], None
        if all(part.norm is part.weight for part in parts):
            norm = weight
        elif any(part.norm is not None for part in parts):
            norms = [np.sqrt(x._weights()) if x.norm is None else x.norm for x in parts]
            norm = np.concatenate(norms)[order]
        return cls(keys, weight, norm)._compact()

    def _weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else self.weight

    def _compact(self) -> Sorted:
        later, earlier = self.keys[1:], self.keys[:-1]
        steps = parallel_map(
            lambda at: np.count_nonzero(later[at] != earlier[at]), chunks(len(later), 8 * _CHUNK)
        )
        if 2 * (1 + sum(steps)) > len(self):
            return self
        starts = np.flatnonzero(_firsts(self.keys))
        norm = None if self.norm is None else np.hypot.reduceat(self.norm, starts)
        return Sorted(self.keys[starts], self.sizes(starts), norm)

    def sizes(self, starts: Ints) -> Floats:
        """The weight of the bins with these starts."""
        if self.weight is None:
            return np.diff(starts, append=len(self)).astype(float)
        return np.add.reduceat(self.weight, starts)

    def take(self, rows: Any) -> Sorted:
        """The entries at these increasing positions, or in this slice."""
        weight, norm = (None if x is None else x[rows] for x in (self.weight, self.norm))
        return Sorted(self.keys[rows], weight, norm)

    def first_at(self, forecasts: Floats) -> Ints:
        """The position of the first entry whose forecast is at least each of these."""
        return self.keys.searchsorted(forecasts.view(np.uint64) << 1)

    def forecasts(self, rows: Any) -> Floats:
        """The forecasts at these positions."""
        values: Floats = (self.keys[rows] >> 1).view(float)
        return values

    def cuts(self, step: int) -> Ints:
        """The starts of bins of about ``step`` entries. Equal forecasts share a bin."""
        if step == 1:
            return np.flatnonzero(_firsts(self.keys >> 1))
        starts, least = np.arange(0, len(self), step), self.keys[::step] >> 1 << 1
        tied = 1 + np.flatnonzero(self.keys[step - 1 : -1 : step] >= least[1:])
        starts[tied] = self.keys.searchsorted(least[tied])
        return starts[_firsts(starts)]

    def sums(self, starts: Ints) -> tuple[Floats, Floats]:
        """The weight of the events, and of the other cases, in the bins with these starts."""
        events, nonevents = np.empty((2, len(starts)))
        edges = np.append(starts, len(self))

        def fill(bins: slice) -> None:
            part = self.take(slice(edges[bins.start], edges[bins.stop]))
            firsts, happened = starts[bins] - starts[bins.start], (part.keys & 1).view(np.int64)
            if part.weight is None:
                events[bins] = np.add.reduceat(happened, firsts)
                nonevents[bins] = part.sizes(firsts) - events[bins]
            else:
                weighted = happened * part.weight
                events[bins] = np.add.reduceat(weighted, firsts)
                nonevents[bins] = np.add.reduceat(part.weight - weighted, firsts)

        parallel_map(fill, chunks(len(starts), max(_CHUNK * len(starts) // (len(self) or 1), 1)))
        return events, nonevents


def _keys(happened: Bools, forecast: Floats) -> Array:
    """A probability's bits sort as an integer. A shift drops the sign and admits the outcome."""
    keys = np.empty(len(forecast), np.uint64)

    def fill(rows: slice) -> None:
        np.left_shift(forecast[rows].view(np.uint64), 1, out=keys[rows])
        keys[rows] |= happened[rows]

    parallel_map(fill, chunks(len(keys), _CHUNK))
    return keys


def _ordered(keys: Array, weight: Floats | None) -> tuple[Array, Floats | None]:
    """The keys, which may be changed in place, and their weights, in order."""
    if weight is None:
        _sort(keys)
        return keys, None
    order = keys.argsort()
    return keys[order], weight[order]


def _sort(keys: Array) -> None:
    """Sort in place. Halving at medians leaves pieces that threads can sort apart."""

    def halve(piece: Array) -> tuple[Array, Array]:
        piece.partition(len(piece) // 2)
        return piece[: len(piece) // 2], piece[len(piece) // 2 :]

    pieces = [keys]
    while len(pieces[0]) > 8 * _CHUNK and len(pieces) < thread_count():
        pieces = [half for halves in parallel_map(halve, pieces) for half in halves]
    parallel_map(np.ndarray.sort, pieces)


def _firsts(ordered: Array) -> Bools:
    """Which entries differ from the one before."""
    firsts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=firsts[1:])
    return firsts
