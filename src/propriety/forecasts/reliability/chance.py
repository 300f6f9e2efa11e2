"""How much miscalibration a calibrated forecaster of one event would show by chance.

The isotonic fit follows noise too, so miscalibration is positive even for true probabilities. To
see how large it would be, outcomes are drawn from the forecasts themselves and fitted again.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Bools, Floats, Ints
from propriety.forecasts.reliability.isotonic import best_scores
from propriety.forecasts.reliability.tally import Sorted
from propriety.rules.base import Rule

if TYPE_CHECKING:
    from propriety.fitting.dependence import Dependence

# Bins also end at these forecasts, so that a very confident miss is not averaged away.
_SMALL = 0.5 ** np.concatenate([np.arange(2.0, 53, 2), [100, 300, 1074]])
_TAILS = np.concatenate([_SMALL, 1 - _SMALL])


@dataclass(frozen=True, eq=False, repr=False)
class Chance:
    """A statistic, beside its values on outcomes that were drawn from the forecasts."""

    observed: float
    drawn: Floats

    @property
    def by_chance(self) -> float:
        """The statistic's mean for a calibrated forecaster."""
        return float(self.drawn.mean())

    @property
    def p_value(self) -> float:
        """(1 + the draws that are as large)/(1 + the draws), or 0 for an infinite statistic."""
        if math.isinf(self.observed):
            return 0.0
        larger = np.count_nonzero(self.drawn >= self.observed - 1e-9 * abs(self.observed))
        return (1 + int(larger)) / (1 + len(self.drawn))


def against_chance(
    cases: Sorted,
    rules: Sequence[Rule],
    miscalibrations: Sequence[float],
    *,
    inflation: float = 1.0,
    draws: int = 199,
    seed: int | None = 0,
) -> list[Chance]:
    """For each proper rule, the miscalibration of these cases and of calibrated ones.

    Up to 512 cases of equal weight the test is exact. More are put in bins that are much finer than
    the steps of the isotonic fit. The test is then made on the bins, and what binning took off the
    observed miscalibration is added to every draw.

    Args:
        cases: The forecaster's record.
        rules: Rules for two outcomes.
        miscalibrations: The record's miscalibration under each.
        inflation: The ``design_effect``, if the cases are dependent.
        draws: How many sets of outcomes to draw.
        seed: Fixes the draws.
    """
    starts = _bin_starts(cases)
    events, nonevents = cases.sums(starts)
    weight = events + nonevents
    forecast = np.minimum(_forecast_sums(cases, starts) / weight, 1.0)
    binned = _miscalibration(forecast, events[None], nonevents[None], rules)[:, 0]

    rng = generator(seed, events > nonevents)
    weights = squares = np.array([events, nonevents])
    if cases.norm is not None:
        weights = weights / (scale := cases.norm.max())
        squares = np.array(Sorted(cases.keys, np.square(cases.norm / scale)).sums(starts))
    draw = _with_new_weights if _follow_outcomes(weights, squares) else _with_same_weights
    drawn = draw(forecast, weights, squares, inflation, draws, rng)
    null = _miscalibration(*drawn, rules)
    return [
        Chance(float(whole), np.maximum(row + (whole - part if whole < math.inf else 0.0), 0.0))
        for whole, part, row in zip(miscalibrations, binned, null, strict=True)
    ]


def generator(seed: int | None, outcomes: Bools | Ints) -> Generator:
    """Draws that depend on the data too, so that one seed's luck does not bias every test alike."""
    return np.random.default_rng(None if seed is None else [seed, zlib.crc32(outcomes.tobytes())])


def _bin_starts(cases: Sorted) -> Ints:
    """Bins of equal weight, which are the same however the entries were merged."""
    running = None if cases.weight is None else cases.weight.cumsum()
    size = total = len(cases) if running is None else running[-1]
    if cases.norm is not None:
        size = (total / cases.norm.max()) ** 2 / np.square(cases.norm / cases.norm.max()).sum()
    # The fit has about 2·n^(1/3) steps. The irrational shift keeps rounding from moving an edge.
    count = max(512, round(12 * size ** (1 / 3)))
    targets = (np.arange(count) + math.sqrt(0.2)) * (total / count)
    rows = targets.astype(np.intp) if running is None else running.searchsorted(targets)
    starts = np.unique(cases.first_at(np.concatenate([[0.0], cases.forecasts(rows), _TAILS])))
    return starts[starts < len(cases)]


def _forecast_sums(cases: Sorted, starts: Ints) -> Floats:
    edges = np.append(starts, len(cases))

    def total(bins: slice) -> Floats:
        part = cases.take(slice(edges[bins.start], edges[bins.stop]))
        values = part.forecasts(slice(None))
        values = values if part.weight is None else values * part.weight
        return np.add.reduceat(values, starts[bins] - starts[bins.start])

    step = max(2**17 * len(starts) // len(cases), 1)
    return np.concatenate(parallel_map(total, chunks(len(starts), step)))


def _follow_outcomes(weights: Floats, squares: Floats) -> bool:
    """Whether events and non-events with similar forecasts clearly differ in their weights."""
    side, place = np.nonzero(squares)
    stretch = np.unique(place * 8 // squares.shape[1], return_inverse=True)[1]
    x, y = (
        values - (np.bincount(stretch, values) / np.bincount(stretch))[stretch]
        for values in (np.log(squares[side, place] / weights[side, place]), side)
    )
    return bool(x @ x > 1e-12 and len(x) * (x @ y) ** 2 > 3**2 * (x @ x) * (y @ y))


def _with_same_weights(
    forecast: Floats, weights: Floats, squares: Floats, inflation: float, draws: int, rng: Generator
) -> tuple[Floats, Floats, Floats]:
    """Forecasts, with the (draws, bins) weight of their events and of their non-events.

    ``weights`` and ``squares`` are the (2, bins) sums of w and w², events first. A bin stands for
    (Σw)²/Σw² equal cases, of which one in ``inflation`` is kept.
    """
    total = weights.sum(axis=0)
    size = np.maximum(np.floor(total**2 / np.maximum(squares.sum(axis=0), 1e-300) + 0.31), 1)
    running = size.cumsum() / min(inflation, size.sum())
    counts = np.diff(np.floor(running + 0.49), prepend=0).astype(int)
    forecast, unit, counts = (x[counts > 0] for x in (forecast, total / size, counts))
    events = rng.binomial(counts[:, None], forecast[:, None], (len(counts), draws)).T
    return forecast, events * unit, (counts - events) * unit


def _with_new_weights(
    forecast: Floats, weights: Floats, squares: Floats, inflation: float, draws: int, rng: Generator
) -> tuple[Floats, Floats, Floats]:
    """The same, where a case's weight depends on its outcome, as in a case-control sample.

    A bin of weight W gets events of weight u·Poisson(W·p/u), where u is the weight of a real event
    with a similar forecast, picked in proportion to its weight; and non-events likewise.
    """
    total, bins = weights.sum(axis=0), np.arange(len(forecast))
    reach, drawn = max(5, len(bins) // 32), []
    for weight, square, chance in zip(weights, squares, (forecast, 1 - forecast), strict=True):
        held = np.flatnonzero(square)
        running = np.concatenate([[0], weight[held].cumsum()])
        low = running[np.maximum(held.searchsorted(bins - reach) - 1, 0)]
        high = running[np.minimum(held.searchsorted(bins + reach) + 1, len(held))]
        picked = running[1:-1].searchsorted(rng.uniform(low, high, (draws, len(bins))).T).T
        unit = inflation * (square[held] / weight[held])[picked]
        drawn.append(unit * rng.poisson(np.minimum(total * chance / unit, 1e15)))
    return forecast, drawn[0], drawn[1]


def _miscalibration(
    forecast: Floats, events: Floats, nonevents: Floats, rules: Sequence[Rule]
) -> Floats:
    """(rules, rows): each row's mean score less that of its isotonic fit."""
    totals = np.empty((len(rules), len(events)))
    for index, rule in enumerate(rules):
        no, yes = rule.losses(np.stack([1 - forecast, forecast], axis=-1)).T
        total = events @ np.nan_to_num(yes, posinf=0) + nonevents @ np.nan_to_num(no, posinf=0)
        missed = events[:, np.isinf(yes)].any(axis=1) | nonevents[:, np.isinf(no)].any(axis=1)
        totals[index] = np.where(missed, np.inf, total)
    gain = totals - best_scores(events, nonevents, rules).reshape(totals.shape)
    gain[gain < 1e-12 * np.abs(totals)] = 0  # Rounding must not break a tie at 0.
    weight = events.sum(axis=1) + nonevents.sum(axis=1)
    return np.asarray(gain / np.where(weight > 0, weight, 1.0))


def design_effect(
    happened: Bools,
    forecast: Floats,
    weight: Floats | None,
    dependence: Dependence,
    *,
    whole: bool = False,
) -> float:
    """The factor, at least 1, by which dependence raises the variance of sums of w(y - p).

    The isotonic fit sums errors among similar forecasts, so the factor is taken within 8 ranges of
    the forecast. Errors that a cluster shares at all its forecasts shift the whole curve, and raise
    the factor over 1 or 2 ranges further. The result is then the geometric mean of the two,
    or the larger for a statistic that sums over the ``whole`` range.
    """
    weight = np.ones(len(forecast)) if weight is None else weight / weight.max()
    residual, factors = happened - forecast, []
    for count in (1, 2, 8):
        ranges = np.quantile(forecast, np.arange(1, count) / count).searchsorted(forecast)
        dependent = independent = 0.0
        for inside in (weight * (ranges == index) for index in np.unique(ranges)):
            influence = inside * (residual - inside @ residual / (inside.sum() or 1.0))
            dependent += dependence.variance(influence)
            independent += influence @ influence
        factors.append(max(1.0, dependent / independent if independent else 1.0))
    factor = max(factors) if whole else math.sqrt(factors[-1] * max(factors))
    # The variance is itself estimated, so it is widened as Student's t widens an interval.
    return factor * max(dependence.critical(0.025) / 1.96, 1.0) ** 2
