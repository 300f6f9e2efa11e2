"""The one sort behind the isotonic fit, every rule's decomposition and the Murphy curve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from propriety._core.machine import chunks, parallel_map, require_memory
from propriety._core.types import Array, Bools, Floats

_CHUNK = 2**17  # Small enough for a chunk's temporaries to stay in the cache.
_BYTES_A_CASE = 48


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
        require_memory(_BYTES_A_CASE * len(forecast), f"Sorting {len(forecast):,} forecasts")
        keys = _keys(happened, forecast)
        if weight is None:
            _sort(keys)
        else:
            order = keys.argsort()
            keys, weight = keys[order], weight[order]
        return _count(keys, weight)

    @classmethod
    def merge(cls, parts: Sequence[Tally]) -> Tally:
        """The tally of all the parts' cases together."""
        if len(parts) == 1:
            return parts[0]
        size = sum(map(len, parts))
        require_memory(_BYTES_A_CASE * size, f"Merging {size:,} distinct forecasts")
        values = np.concatenate([part.values for part in parts])
        values.sort()
        values = values[_firsts(values)]
        events, nonevents = np.zeros(len(values)), np.zeros(len(values))
        for part in parts:
            places = values.searchsorted(part.values)
            events[places] += part.events
            nonevents[places] += part.nonevents
        return cls(values, events, nonevents)

    def __add__(self, other: Tally) -> Tally:
        return Tally.merge([self, other])


def _keys(happened: Bools, forecast: Floats) -> Array:
    """A probability's bits sort as an integer. A shift drops the sign and admits the outcome."""
    keys = np.empty(len(forecast), np.uint64)

    def fill(rows: slice) -> None:
        np.left_shift(forecast[rows].view(np.uint64), 1, out=keys[rows])
        keys[rows] |= happened[rows]

    parallel_map(fill, chunks(len(keys), _CHUNK))
    return keys


def _sort(keys: Array) -> None:
    """Sort in place. Halving at medians leaves pieces that threads can sort apart."""

    def halve(piece: Array) -> tuple[Array, Array]:
        piece.partition(len(piece) // 2)
        return piece[: len(piece) // 2], piece[len(piece) // 2 :]

    pieces = [keys]
    while len(pieces[0]) > 8 * _CHUNK and len(pieces) < 8:
        pieces = [half for halves in parallel_map(halve, pieces) for half in halves]
    parallel_map(np.ndarray.sort, pieces)


def _firsts(ordered: Array) -> Bools:
    """Which entries differ from the one before."""
    firsts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=firsts[1:])
    return firsts


def _count(keys: Array, weight: Floats | None) -> Tally:
    """Sum the runs of equal forecasts in sorted keys."""
    # Each piece starts where a forecast does, so that no run is cut.
    starts = sorted(set(keys.searchsorted(keys[::_CHUNK] >> 1 << 1).tolist()))
    pieces = list(map(slice, starts, [*starts[1:], len(keys)]))
    firsts = parallel_map(lambda rows: _firsts(keys[rows] >> 1), pieces)
    ends = np.cumsum([0, *map(np.count_nonzero, firsts)])
    tally = Tally(np.empty(ends[-1]), np.empty(ends[-1]), np.empty(ends[-1]))

    def fill(index: int) -> None:
        piece, out = keys[pieces[index]], slice(ends[index], ends[index + 1])
        size = 1.0 if weight is None else weight[pieces[index]]
        events = (piece & 1).astype(bool) * size
        nonevents = size - events
        if out.stop - out.start < len(piece):
            runs = np.flatnonzero(firsts[index])
            piece = piece[runs]
            events, nonevents = np.add.reduceat(events, runs), np.add.reduceat(nonevents, runs)
        np.right_shift(piece, 1, out=tally.values[out].view(np.uint64))
        tally.events[out], tally.nonevents[out] = events, nonevents

    parallel_map(fill, range(len(pieces)))
    return tally
