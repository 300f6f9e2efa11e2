"""Observed and fitted frequencies, from summaries small enough to keep with a fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.types import Floats
from propriety.models.counts.blocks import Scoring

SKETCH_ROWS = 1000
MOST_BINS = 60


def tally(counts: Floats, mass: Floats) -> Floats:
    """(2, distinct): each count that occurs, and its total mass."""
    if 0 <= counts.min(initial=0) <= (largest := counts.max(initial=0)) < len(counts):
        distinct, index = np.arange(largest + 1), counts.astype(np.intp)  # This spares a sort.
    else:
        distinct, index = np.unique(counts, return_inverse=True)
    totals = np.bincount(index, mass, len(distinct))
    return np.array([distinct, totals])[:, totals > 0]


def sketch(rows: Floats) -> Floats:
    """Few rows that stand for many. The last column is mass, and the first is the predictor η.

    Past ``SKETCH_ROWS``, rows are picked at evenly spaced quantiles of η.
    """
    if len(rows) <= SKETCH_ROWS:
        return rows
    order = np.argsort(rows[:, 0])
    running = np.cumsum(rows[order, -1])
    share = running[-1] / SKETCH_ROWS
    picked = rows[order[np.searchsorted(running, (np.arange(SKETCH_ROWS) + 0.5) * share)]]
    picked[:, -1] = share
    return np.asarray(picked)


@dataclass(frozen=True)
class Frequencies:
    """Bins of counts. The last is open-ended, and the first takes any smaller counts.

    However wide the others are, 0 has a bin to itself.

    Attributes:
        counts: The count at which each bin starts.
        observed: The observations in each.
        fitted: Their expected number, given that they are in a clique in use; NaN elsewhere.
    """

    counts: Floats
    observed: Floats
    fitted: Floats

    @classmethod
    def of(cls, tallied: Floats, scoring: Scoring, rows: Any, mass: Floats) -> "Frequencies":
        """Compare a ``tally`` with the distributions of some rows, which have these masses."""
        values, totals = tallied
        # The range leaves out stray counts, which would squeeze the rest into a bin or two.
        low, high = np.quantile(values, [0.005, 0.995], weights=totals, method="inverted_cdf")
        margin = max(high - low, 5) // 2
        low, high = max(values[0], low - margin), min(values[-1], high + margin)
        low = 0 if low <= margin else low
        # A long thin tail goes into the last bin, so that the common counts keep a bin each.
        bulk = np.quantile(values, 0.9, weights=totals, method="inverted_cdf")
        high = min(high, MOST_BINS - 2) if low == 0 and bulk < MOST_BINS - 2 else high
        width = np.ceil((high + 2 - low) / MOST_BINS)
        counts = np.arange(max(low, 1), high + 1 + width, width)
        counts = np.append(0.0, counts) if low == 0 else counts
        place = np.maximum(np.searchsorted(counts, values, side="right") - 1, 0)
        used = scoring.holds(counts) | scoring.holds(np.append(counts[1:] - 1, counts[-1]))
        chances = np.diff(rows.cdf(counts[1:, None] - 1), axis=0, prepend=0.0, append=1.0)[used]
        fitted = np.full(len(counts), np.nan)
        fitted[used] = chances / np.maximum(chances.sum(axis=0), 1e-300) @ mass
        return cls(counts, np.bincount(place, totals, len(counts)).astype(float), fitted)
