"""Which of several Murphy curves is lowest, exactly, at every threshold.

Between its knots a curve is the line (1 - q)·M + q·A, for the weights M of its misses and A of its
false alarms. Two such lines cross at q = ΔM/(ΔM - ΔA). The lower envelope is found by cutting each
piece at such crossings, after cheap bounds have ruled out the curves that cannot be lowest there.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from propriety._base.threads import parallel_map
from propriety._base.types import Bools, Floats

if TYPE_CHECKING:
    from propriety.forecasts.curves.curve import MurphyCurve

_EPS = float(np.finfo(float).eps)
# Curves are ruled out on cells that hold about this many knots of each. Smaller cells rule more
# out, and cost more to examine.
_CELL = 32
_BLOCK = 2**13  # Pieces in one task: few enough to stay in the cache.


class Ranges(NamedTuple):
    """Ranges [start, stop) of thresholds, and a mask (curves, ranges) of the lowest curves."""

    start: Floats
    stop: Floats
    best: Bools


def lowest_at(misses: Floats, alarms: Floats, q: Floats, rounding: float) -> tuple[Floats, Bools]:
    """The losses (curves, thresholds), and which are the lowest to within rounding.

    Rounding enters through the sums of weights, and through q itself: 0.1 is not a tenth, so lines
    that meet at a tenth miss each other at 0.1 in proportion to the difference of their slopes.
    """
    loss, slope = (1 - q) * misses + q * alarms, alarms - misses
    first = loss.argmin(axis=0)[None]
    gap = loss - np.take_along_axis(loss, first, 0)
    slope_gap = np.abs(slope - np.take_along_axis(slope, first, 0))
    return loss, gap <= rounding * (2 * loss + q * slope_gap)


def _rounding_gap(start: Floats, stop: Floats) -> Bools:
    """Gaps like that between 0.1 + 0.2 and 0.3. That between 0 and 1e-20 is a real one."""
    return stop - start <= np.minimum(8 * _EPS, 1e-9 * np.minimum(start, 1 - stop))


def _split(
    start: Floats, stop: Floats, misses: Floats, alarms: Floats, rounding: float
) -> Iterator[Ranges]:
    """Cut pieces on which every curve is a line, until one line is the lowest at both ends."""
    # Each cut finds one more line of the envelope, so there are fewer rounds than curves.
    for _ in range(len(misses)):
        left, lowest_left = lowest_at(misses, alarms, start, rounding)
        right, lowest_right = lowest_at(misses, alarms, stop, rounding)
        best = lowest_left & lowest_right
        real, settled = ~_rounding_gap(start, stop), best.any(axis=0)
        yield Ranges(start[real & settled], stop[real & settled], best[:, real & settled])
        cut = np.flatnonzero(real & ~settled)
        if not cut.size:
            return
        i = np.where(lowest_left, right, np.inf)[:, cut].argmin(axis=0)
        j = np.where(lowest_right, left, np.inf)[:, cut].argmin(axis=0)
        more_misses = misses[i, cut] - misses[j, cut]
        crossing = more_misses / (more_misses - (alarms[i, cut] - alarms[j, cut]))
        crossing = np.clip(crossing, start[cut], stop[cut])
        start, stop = np.append(start[cut], crossing), np.append(crossing, stop[cut])
        misses, alarms = np.tile(misses[:, cut], 2), np.tile(alarms[:, cut], 2)


def errors_at(curves: Sequence[MurphyCurve], q: Floats) -> tuple[Floats, Floats]:
    """The weights of misses and of false alarms, each (curves, thresholds)."""
    misses, alarms = zip(*(curve.errors(q) for curve in curves), strict=True)
    return np.array(misses), np.array(alarms)


def _edges(curves: Sequence[MurphyCurve]) -> Floats:
    """Thresholds from 0 to 1, between which no jump can change who is the lowest."""
    sample = np.sort(np.concatenate([curve.knots[::_CELL] for curve in curves]))
    cells = np.union1d(sample[:: len(curves)], [0.0, 1.0])
    ends = cells[:-1], cells[1:]
    misses, alarms = errors_at(curves, cells)
    # Misses only grow with q and false alarms only shrink, so two lines enclose each curve.
    floor = np.array([(1 - q) * misses[:, :-1] + q * alarms[:, 1:] for q in ends])
    ceiling = np.array([(1 - q) * misses[:, 1:] + q * alarms[:, :-1] for q in ends])
    least_ceiling = np.take_along_axis(ceiling, ceiling.sum(axis=0).argmin(axis=0)[None, None], 1)
    contends = (floor <= least_ceiling * (1 + 1e-6)).any(axis=0)
    contends &= contends.sum(axis=0) > 1
    jumps = [
        curve.knots[np.flatnonzero(where.repeat(np.diff(curve.knots.searchsorted(cells))))]
        for curve, where in zip(curves, contends, strict=True)
    ]
    return np.unique(np.concatenate([cells, *jumps]))


def _joined(parts: Sequence[Ranges]) -> Ranges:
    return Ranges(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))


def _blocks(curves: Sequence[MurphyCurve]) -> list[Floats]:
    edges = _edges(curves)
    return [edges[start : start + _BLOCK + 1] for start in range(0, len(edges) - 1, _BLOCK)]


def _pieces(curves: Sequence[MurphyCurve], edges: Floats) -> Ranges:
    """The lowest curves between these edges, in order."""
    rounding = max(curve.rounding for curve in curves)
    found = _joined(list(_split(edges[:-1], edges[1:], *errors_at(curves, edges[:-1]), rounding)))
    order = found.start.argsort()
    return Ranges(found.start[order], found.stop[order], found.best[:, order])


def _runs(pieces: Ranges) -> Ranges:
    """Join neighbours that have the same lowest curves."""
    new = np.ones(len(pieces.start), bool)
    new[1:] = (pieces.best[:, 1:] != pieces.best[:, :-1]).any(axis=0)
    start = pieces.start[new]
    return Ranges(start, np.append(start[1:], pieces.stop[-1:]), pieces.best[:, new])


def lowest_ranges(curves: Sequence[MurphyCurve]) -> Ranges:
    """Cut [0, 1) into the longest ranges inside which the same curves are the lowest."""
    return _runs(
        _joined(parallel_map(lambda edges: _runs(_pieces(curves, edges)), _blocks(curves)))
    )


def witness(curve: MurphyCurve, other: MurphyCurve) -> float | None:
    """A threshold at which the first curve is the lower, or None if there is none.

    It is the hundredth with the largest lead, and failing that the thousandth, and failing that
    the middle of the widest winning piece in the first block that has one.
    """
    pair, rounding = [curve, other], max(curve.rounding, other.rounding)
    for steps in (100, 1000):
        q = np.arange(1, steps) / steps
        # Forecasts that differ from q by rounding alone must not decide it.
        loss, lowest = lowest_at(*errors_at(pair, q), q, rounding)
        wins = ~lowest[1] & ~lowest_at(*errors_at(pair, q + 8 * _EPS), q, rounding)[1][1]
        if wins.any():
            return float(q[np.where(wins, loss[1] - loss[0], 0).argmax()])
    for edges in _blocks(pair):
        start, stop, best = _pieces(pair, edges)
        if not best[1].all():
            widest = np.where(best[1], 0, stop - start).argmax()
            middle = (start[widest] + stop[widest]) / 2
            return float(middle if middle < stop[widest] else start[widest])
    return None
