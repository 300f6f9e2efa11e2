"""Tests of reflection and of simple trust, on independent cases.

Both read the forecasts in bins that depend on the forecasts alone, never on the outcomes.
"""

from itertools import combinations

import numpy as np

from propriety._base.types import Floats, Ints
from propriety.forecasts.reliability.tally import Tally
from propriety.rules.simplex import logistic

_MOST_UNBINNED = 40
_DRAWS = 1999
# A condition that holds with this p-value to spare is not one of those that might fail by chance.
_CLEARLY_MET = 1e-5


def _bins(tally: Tally) -> tuple[Ints, Floats, Floats]:
    """Each bin's first forecast, its cases and its events. Forecasts of 0 and 1 stand alone."""
    cases = tally.events + tally.nonevents
    starts = np.arange(len(tally))
    if len(tally) > _MOST_UNBINNED:
        # Even in the cases, for power; and even in the log-odds, for the overconfident extremes.
        even = cases.cumsum().searchsorted(np.arange(1, 20) / 20 * cases.sum(), "right")
        odds = np.concatenate([[-30, -14, -10], np.arange(-7, 7.1, 0.875), [10, 14, 30]])
        edges = np.concatenate([[0.0, np.nextafter(0, 1), 1.0], logistic(odds)[0]])
        starts = np.intersect1d(starts, np.append(even, tally.values.searchsorted(edges)))
    return starts, np.add.reduceat(cases, starts), np.add.reduceat(tally.events, starts)


def reflection(tally: Tally, rng: np.random.Generator) -> float:
    """The p-value of the run of bins whose events are furthest from their forecasts' sum.

    A run of n cases with k events, whose forecasts sum to e, has the binomial log-likelihood ratio

        k·ln(k/e) + (n - k)·ln((n - k)/(n - e)).

    The largest ratio of any run is compared with the same statistic for outcomes drawn from the
    forecasts, so the test holds its level at any sample size.
    """
    from scipy.special import rel_entr

    starts, cases, events = _bins(tally)
    weight = tally.events + tally.nonevents
    expected, expected_nonevents = (
        np.add.reduceat(weight * x, starts) for x in (tally.values, 1 - tally.values)
    )
    drawn = rng.binomial(
        cases.astype(np.int64), np.minimum(expected / cases, 1), (_DRAWS, len(cases))
    )
    if events[expected == 0].any() or (cases - events)[expected_nonevents == 0].any():
        return 0.0  # Something happened that was called impossible.
    before = np.pad(np.vstack([events, drawn]).astype(np.intp).T.cumsum(axis=0), [(1, 0), (0, 0)])
    largest = np.zeros(_DRAWS + 1)
    for first, stop in combinations(range(len(cases) + 1), 2):
        seen, run = before[stop] - before[first], slice(first, stop)
        # Where the draws share few counts, the ratio is worked out once for each.
        low, high = seen.min(), seen.max()
        k, at = (np.arange(low, high + 1), seen - low) if high - low < _DRAWS else (seen, ...)
        ratio = rel_entr(k, expected[run].sum()) + rel_entr(
            cases[run].sum() - k, expected_nonevents[run].sum()
        )
        np.maximum(largest, ratio[at], out=largest)
    return float(np.mean(largest >= largest[0] - 1e-9))


def simple_trust(tally: Tally) -> tuple[float, bool, int]:
    """The p-value, whether the least likely condition is on A ≥ x, and the position of that x.

    Each condition has an exact binomial test. Bonferroni's correction counts those that are not
    clearly met. A calibrated forecaster meets most with room to spare, and so is seldom rejected.
    """
    from scipy.special import betainc

    def at_least(count: Floats, size: Floats, chance: Floats) -> Floats:
        return np.where(count > 0, betainc(np.maximum(count, 1), size - count + 1, chance), 1.0)

    starts, cases, events = _bins(tally)
    places = np.append(np.append(starts[1:], len(tally)) - 1, starts)
    # Too many events tell against A ≤ x, and too many of the other outcome against A ≥ x.
    size = np.append(cases.cumsum(), cases[::-1].cumsum()[::-1])
    against = np.append(events.cumsum(), (cases - events)[::-1].cumsum()[::-1])
    upper = np.arange(len(places)) >= len(starts)
    allowed = np.where(upper, 1 - tally.values[places], tally.values[places])
    p = at_least(against, size, allowed)
    doubtful = (at_least(size - against, size, 1 - allowed) > _CLEARLY_MET) & (allowed % 1 > 0)
    worst = int(p.argmin())
    # A condition that the sample meets is no evidence against trust, whatever its p-value.
    if against[worst] <= size[worst] * allowed[worst]:
        return 1.0, False, 0
    return (
        min(float(p[worst]) * max(int(doubtful.sum()), 1), 1.0),
        bool(upper[worst]),
        int(places[worst]),
    )
