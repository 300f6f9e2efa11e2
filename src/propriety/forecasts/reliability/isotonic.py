"""The isotonic fit of outcomes on forecasts, which is the best recalibration under every rule.

With the cases in order of forecast, the fit minimises Σ w_i·(y_i - r_i)² over r_1 ≤ … ≤ r_n. It is
found by pooling adjacent violators: neighbouring blocks whose event rates do not rise are merged,
until none are left. The same r minimises every proper score, as the notes to
``scipy.optimize.isotonic_regression`` explain.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from propriety._base.limits import require_memory
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Bools, Floats, Ints
from propriety.forecasts.reliability.tally import Sorted
from propriety.rules.base import Rule

_CHUNK = 2**17
# Ordinary data loses about half its blocks in each sweep, and is done long before this.
_MOST_SWEEPS = 24
# Below this many entries, a first fit on bins saves nothing.
_BINNED_FROM = 4096


class _Blocks(NamedTuple):
    starts: Ints
    events: Floats
    nonevents: Floats

    @property
    def rates(self) -> Floats:
        return self.events / (self.events + self.nonevents)

    def take(self, rows: Ints | slice) -> _Blocks:
        return _Blocks(self.starts[rows], self.events[rows], self.nonevents[rows])

    def pooled(self, firsts: Ints) -> _Blocks:
        events, nonevents = (np.add.reduceat(x, firsts) for x in (self.events, self.nonevents))
        return _Blocks(self.starts[firsts], events, nonevents)


def _joined(pieces: list[_Blocks]) -> _Blocks:
    return _Blocks(*map(np.concatenate, zip(*pieces, strict=True)))


def _sweep(blocks: _Blocks, most: int) -> tuple[_Blocks, bool]:
    """Pool every run of blocks whose rates do not rise, up to ``most`` times; say if that sufficed.

    Adjacent violators may be pooled in any order. Sweeps run on all threads and spare most
    callers SciPy's import, which takes longer than the rest of a small job.
    """
    for _ in range(most):
        rates = blocks.rates
        rises = np.concatenate([[True], rates[1:] > rates[:-1]])
        if rises.all():
            return blocks, True
        blocks = blocks.pooled(np.flatnonzero(rises))
    return blocks, False


def _fit(given: _Blocks) -> _Blocks:
    pieces = parallel_map(
        lambda at: _sweep(given.take(at), 4)[0], chunks(len(given.starts), _CHUNK)
    )
    blocks, done = _sweep(_joined(pieces), _MOST_SWEEPS)
    if done:
        return blocks
    from scipy.optimize import isotonic_regression

    fit = isotonic_regression(blocks.rates, weights=blocks.events + blocks.nonevents)
    return blocks.pooled(fit.blocks[:-1])


def best_scores(events: Floats, nonevents: Floats, rules: Sequence[Rule]) -> Floats:
    """(rules, rows): each row's total score after its own isotonic fit.

    A row holds the weight of the events, and of the other cases, in bins of rising forecasts. All
    rows are pooled in the same sweeps, and no block crosses from one row into the next.
    """
    rows, width = events.shape
    blocks = _Blocks(np.arange(rows).repeat(width), events.ravel(), nonevents.ravel())
    if not (held := blocks.events + blocks.nonevents > 0).all():
        blocks = blocks.take(np.flatnonzero(held))
    while True:
        rates, row = blocks.rates, blocks.starts
        rises = np.concatenate([[True], (rates[1:] > rates[:-1]) | (row[1:] > row[:-1])])
        if rises.all():
            break
        blocks = blocks.pooled(np.flatnonzero(rises))
    weight, fitted = blocks.events + blocks.nonevents, np.stack([1 - rates, rates], axis=-1)
    return np.array([np.bincount(row, weight * rule.entropy(fitted), rows) for rule in rules])


def _doubtful(bins: _Blocks, fit: _Blocks) -> Bools:
    """The bins inside which the fit to single forecasts might step.

    The fit is the slope of the lower convex hull of cumulative events against cumulative weight.
    Across a bin that path is lowest if all its non-events come first. If even then it stays above
    the hull of the bins' ends, the bin holds no corner of the true hull, which is lower still.
    """
    rate = fit.rates.repeat(np.diff(bins.starts.searchsorted(fit.starts), append=len(bins.starts)))
    weight = bins.events + bins.nonevents
    height = np.cumsum(bins.events - rate * weight)  # Above the hull, at each bin's end.
    dips: Bools = height - (1 - rate) * bins.events < 1e-11 * weight.sum()  # 0, but for rounding.
    return dips & (bins.events > 0) & (bins.nonevents > 0)


def _candidates(cases: Sorted) -> _Blocks:
    """Blocks that the fit never splits: runs of bins, and single forecasts where in doubt."""
    # The fit's blocks hold about n^(2/3) cases and stray n^(1/3) from the hull, so bins of a
    # fraction of that leave a few percent of the cases in doubt.
    step = 1 if len(cases) < _BINNED_FROM else round(len(cases) ** (1 / 3) / 6)
    starts = cases.cuts(step)
    bins = _Blocks(starts, *cases.sums(starts))
    if step == 1:
        return bins
    fit = _fit(bins)
    if not (doubtful := _doubtful(bins, fit)).any():
        return fit
    sizes = np.diff(starts, append=len(cases))[doubtful]
    require_memory(96 * sizes.sum(), f"The isotonic fit of {len(cases):,} forecasts")
    rows = np.arange(sizes.sum()) + (starts[doubtful] - (sizes.cumsum() - sizes)).repeat(sizes)
    opened = cases.take(rows)
    inner = opened.cuts(1)
    singles = _Blocks(rows[inner], *opened.sums(inner))
    # The other bins can be pooled up to the next corner of the first hull or bin in doubt.
    breaks = doubtful | np.roll(doubtful, 1)
    breaks[starts.searchsorted(fit.starts)] = True
    settled = bins.pooled(np.flatnonzero(breaks)).take(np.flatnonzero(~doubtful[breaks]))
    both = _joined([settled, singles])
    return both.take(both.starts.argsort(kind="stable"))


@dataclass(frozen=True, eq=False)
class Isotonic:
    """Ranges of forecasts, pooled until the event's rate rises from each to the next.

    Attributes:
        low: The least forecast in each block.
        high: The greatest.
        rate: The event's weighted frequency there.
        share: The block's share of all the weight.
    """

    low: Floats
    high: Floats
    rate: Floats
    share: Floats

    @classmethod
    def of(cls, cases: Sorted) -> Isotonic:
        """Pool adjacent violators."""
        blocks = _fit(_candidates(cases))
        ends = np.append(blocks.starts[1:], len(cases)) - 1
        weight = blocks.events + blocks.nonevents
        low, high = cases.forecasts(blocks.starts), cases.forecasts(ends)
        return cls(low, high, blocks.rates, weight / weight.sum())

    def mean_score(self, rule: Rule) -> float:
        """The mean score of the fitted rates r, which is Σ share·H(r) for the rule's entropy H."""
        return float(self.share @ rule.entropy(np.stack([1 - self.rate, self.rate], axis=-1)))

    def knots(self) -> tuple[Floats, Floats]:
        """Forecasts, strictly increasing, and their rates: the corners of the fitted curve."""
        x, first = np.unique(np.stack([self.low, self.high], axis=-1), return_index=True)
        return x, self.rate[first // 2]
