"""Normalising a distribution on the counts by adding up its weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.caching import cached_property
from propriety._base.errors import EstimateError
from propriety._base.threads import chunks
from propriety._base.types import Floats, Ints

OfRows: TypeAlias = Callable[[Floats, Ints], Floats]
"""A function of counts and of the rows that they belong to; the two broadcast."""

WIDEST = 2**23
_CELLS = 2**20
NEGLIGIBLE = -40.0  # The log of a tail that is lost in rounding, beside the largest weight.


def running_sums(steps: Floats) -> Floats:
    """Along the second axis, the sum of the entries before each: log ratios give log-weights."""
    sums = np.zeros(steps.shape)
    np.cumsum(steps[:, :-1], axis=1, out=sums[:, 1:])
    return sums


def log_tail(log_weights: Floats, log_ratios: Floats, top: Floats) -> Floats:
    """The log of the weight from each row's last count on, less ``top``.

    While the ratios r do not rise, that weight is at most the geometric series w/(1 - r).
    """
    with np.errstate(divide="ignore"):
        series = -np.log(-np.expm1(np.minimum(log_ratios[:, -1], 0.0)))
    return np.asarray(log_weights[:, -1] - top + series)


def widest_sum(y: Floats) -> float:
    """The most terms that a fit to these counts will sum for one row.

    A geometric tail, the longest here, is negligible beyond 60 means. A wider distribution comes
    from a solver's step that went too far, and summing it would only waste time.
    """
    return float(np.clip(1024 * y.max(initial=0), 2**14, WIDEST))


@dataclass(frozen=True)
class _Window:
    """For some rows: counts (rows, width) that hold all the mass, their chances, and log Z."""

    rows: Ints
    counts: Floats
    chances: Floats
    log_normaliser: Floats


class Summed:
    """A distribution for each of several rows, with SciPy's names for its methods.

    Each sum runs from a row's first count that matters until the rest is negligible, over at most
    2²³ counts. Arguments broadcast against the rows along their last axis. A row whose
    first count is NaN has no distribution, and gives NaN.
    """

    def __init__(self, log_ratio: OfRows, log_weight: OfRows, first: Floats) -> None:
        self._log_ratio, self._log_weight, self._first = log_ratio, log_weight, first

    def take(self, rows: Any) -> Summed:
        """The distributions of these rows."""
        kept = np.arange(len(self._first))[rows]
        return Summed(
            lambda y, rows: self._log_ratio(y, kept[rows]),
            lambda y, rows: self._log_weight(y, kept[rows]),
            self._first[kept],
        )

    def _windows(self, rows: Ints | None = None, width: int = 32) -> Iterator[_Window]:
        rows = np.flatnonzero(~np.isnan(self._first)) if rows is None else rows
        if width > WIDEST or not (self._first[rows] < 2**52).all():
            raise EstimateError(
                f"The distribution cannot be normalised: it spreads over more than {WIDEST:,} "
                "counts."
            )
        for part in chunks(len(rows), max(_CELLS // width, 1)):
            some = rows[part]
            counts = self._first[some, None] + np.arange(width)
            ratios = self._log_ratio(counts, some[:, None])
            logs = running_sums(ratios)
            top = logs.max(axis=1)
            done = log_tail(logs, ratios, top) < NEGLIGIBLE
            if done.any():
                weights = np.exp(logs[done] - top[done, None])
                total = weights.sum(axis=1)
                start = self._log_weight(counts[done, 0], some[done])
                log_normaliser = start + top[done] + np.log(total)
                yield _Window(some[done], counts[done], weights / total[:, None], log_normaliser)
            if not done.all():
                yield from self._windows(some[~done], 2 * width)

    @cached_property
    def _summary(self) -> Floats:
        summary = np.full((3, len(self._first)), np.nan)
        for window in self._windows():
            mean = (window.chances * window.counts).sum(axis=1)
            variance = (window.chances * (window.counts - mean[:, None]) ** 2).sum(axis=1)
            summary[:, window.rows] = window.log_normaliser, mean, variance
        return summary

    def log_normaliser(self) -> Floats:
        """log Z, where the count 0 has weight 1."""
        return np.array(self._summary[0])

    def mean(self) -> Floats:
        """The expected count."""
        return np.array(self._summary[1])

    def var(self) -> Floats:
        """The variance of the count."""
        return np.array(self._summary[2])

    def logpmf(self, counts: ArrayLike) -> Floats:
        """The log probability of these counts."""
        y = np.asarray(counts, dtype=float)
        possible = np.isfinite(y) & (y >= 0) & (y == np.floor(y))
        log_normaliser = self._summary[0]
        weights = self._log_weight(np.where(possible, y, 0.0), np.arange(len(self._first)))
        return np.where(possible, weights - log_normaliser, -np.inf)

    def pmf(self, counts: ArrayLike) -> Floats:
        """The probability of these counts."""
        return np.exp(self.logpmf(counts))

    def _by_row(self, values: ArrayLike, find: Callable[[_Window, Floats], Any]) -> Floats:
        """``find(window, values)`` for each window, with values arranged as (rows, any)."""
        given = np.asarray(values, dtype=float) + np.zeros(len(self._first))
        flat = given.reshape(-1, given.shape[-1])
        if len(self._first) == 1:
            flat = given.reshape(-1, 1)
        found = np.full(flat.shape, np.nan)
        for window in self._windows():
            found[:, window.rows] = find(window, flat[:, window.rows].T).T
        return found.reshape(given.shape)

    def cdf(self, counts: ArrayLike) -> Floats:
        """The probability of a count no greater than these."""
        return self._cumulative(counts, lambda p: np.pad(p.cumsum(axis=1), ((0, 0), (1, 0))))

    def sf(self, counts: ArrayLike) -> Floats:
        """The probability of a count greater than these."""
        return self._cumulative(
            counts, lambda p: np.pad(p[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))[:, ::-1]
        )

    def _cumulative(self, counts: ArrayLike, sums: Callable[[Floats], Floats]) -> Floats:
        def find(window: _Window, y: Floats) -> Floats:
            table = np.minimum(sums(window.chances), 1.0)
            place = np.clip(np.floor(y) - window.counts[:, :1] + 1, 0, table.shape[1] - 1)
            return np.take_along_axis(table, place.astype(np.intp), axis=1)

        return self._by_row(counts, find)

    def ppf(self, shares: ArrayLike) -> Floats:
        """The least count at which the cumulative probability reaches these shares."""

        def find(window: _Window, share: Floats) -> Floats:
            below = window.chances.cumsum(axis=1)
            # A binary search in every row at once; widths are powers of two.
            place, step = np.zeros(share.shape, np.intp), below.shape[1] // 2
            while step:
                place += step * (np.take_along_axis(below, place + step - 1, axis=1) < share)
                step //= 2
            return np.asarray(window.counts[:, :1] + place)

        return self._by_row(shares, find)

    def rvs(self, size: Any = None, random_state: Any = None) -> Ints:
        """Draws by inversion. ``size`` is their shape, and ``random_state`` a seed or generator."""
        shares = np.random.default_rng(random_state).random(size or len(self._first))
        return self.ppf(shares).astype(np.int64)
