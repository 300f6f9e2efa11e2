"""The isotonic fit of outcomes on forecasts, which is the best recalibration under every rule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from propriety._core.machine import chunks, parallel_map
from propriety._core.types import Floats, Ints
from propriety.forecasts.tally import Tally
from propriety.rules.base import Rule

_CHUNK = 2**17
# Ordinary data loses about half its blocks in each sweep, and is done long before this.
_MOST_SWEEPS = 24


class _Blocks(NamedTuple):
    starts: Ints
    events: Floats
    nonevents: Floats

    @property
    def rates(self) -> Floats:
        return self.events / (self.events + self.nonevents)

    def pooled(self, firsts: Ints) -> _Blocks:
        events, nonevents = (np.add.reduceat(x, firsts) for x in (self.events, self.nonevents))
        return _Blocks(self.starts[firsts], events, nonevents)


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


def _fit(events: Floats, nonevents: Floats) -> _Blocks:
    def start(at: slice) -> _Blocks:
        return _sweep(_Blocks(np.arange(at.start, at.stop), events[at], nonevents[at]), 4)[0]

    pieces = parallel_map(start, chunks(len(events), _CHUNK))
    blocks, done = _sweep(_Blocks(*map(np.concatenate, zip(*pieces, strict=True))), _MOST_SWEEPS)
    if done:
        return blocks
    from scipy.optimize import isotonic_regression

    fit = isotonic_regression(blocks.rates, weights=blocks.events + blocks.nonevents)
    return blocks.pooled(fit.blocks[:-1])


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
    def of(cls, tally: Tally) -> Isotonic:
        """Pool adjacent violators."""
        blocks = _fit(tally.events, tally.nonevents)
        ends = np.append(blocks.starts[1:], len(tally)) - 1
        weight = blocks.events + blocks.nonevents
        values = tally.values
        return cls(values[blocks.starts], values[ends], blocks.rates, weight / weight.sum())

    def mean_score(self, rule: Rule) -> float:
        """The mean score of quoting each case's fitted rate."""
        return float(self.share @ rule.entropy(np.stack([1 - self.rate, self.rate], axis=-1)))

    def knots(self) -> tuple[Floats, Floats]:
        """Forecasts, strictly increasing, and their rates: the corners of the fitted curve."""
        x, first = np.unique(np.stack([self.low, self.high], axis=-1), return_index=True)
        return x, self.rate[first // 2]
