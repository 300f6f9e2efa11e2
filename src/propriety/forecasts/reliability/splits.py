"""Score = miscalibration - discrimination + uncertainty, for any number of outcomes.

A rule that is a sum over events is split by the isotonic fit of each event. Any other is split by
the best map with a temperature and offsets, which holds both the forecasts and the base rate.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.progress import progress
from propriety._base.threads import chunks
from propriety._base.types import Array, Bools, Floats
from propriety.fitting.dependence import Dependence
from propriety.forecasts.inputs.forecast import Forecast, Probabilities
from propriety.forecasts.reliability.chance import Chance, against_chance, design_effect
from propriety.forecasts.reliability.isotonic import Isotonic
from propriety.forecasts.reliability.objectives import centred, fit_map, row_chunks
from propriety.forecasts.reliability.tally import Sorted
from propriety.rules.base import Rule, observed
from propriety.rules.categorical import Brier, RankedProbability, brier, log
from propriety.rules.events import OverEvents
from propriety.rules.simplex import softmax

_MOST_COUNTS = 120


@dataclass(frozen=True, eq=False)
class Record:
    """One forecaster's cases in one group.

    Attributes:
        y: The outcomes.
        forecast: The forecasts.
        weight: The weights, or None if they are all the same.
        share: Each case's share of the weight.
        dependence: How the cases depend on one another.
        dependent: Whether the user declared any dependence.
    """

    y: Array
    forecast: Forecast
    weight: Floats | None
    share: Floats
    dependence: Dependence
    dependent: bool

    def mean(self, forecast: Forecast, rule: Rule) -> float:
        """The mean score of these forecasts of the same outcomes."""
        total = forecast.total(rule, self.y, self.weight)
        return total / (len(self.y) if self.weight is None else float(self.weight.sum()))

    def inflation(self, happened: Bools, p: Floats, *, whole: bool = False) -> float:
        """The design effect for one event."""
        if not self.dependent:
            return 1.0
        return design_effect(happened, p, self.weight, self.dependence, whole=whole)


class Miscalibration(NamedTuple):
    """Miscalibration, with what it would be by chance and the p-value of being calibrated."""

    miscalibration: float
    by_chance: float | None
    p_value: float | None
    method: Literal["isotonic", "offsets"]


def over_events(rule: Rule, outcomes: int | None) -> bool:
    """Whether a rule is a sum of binary rules over events."""
    return outcomes == 2 or isinstance(rule, Brier | RankedProbability | OverEvents)


def split(record: Record, rule: Rule, score: float, seed: int | None) -> Miscalibration:
    """The miscalibration in a mean score. For counts, the rule must be a sum over events."""
    if over_events(rule, record.forecast.outcomes):
        return _by_events(record, rule, score, seed)
    return _by_offsets(record, rule, score)


def _events(record: Record, rule: Rule) -> tuple[Floats, Iterator[tuple[Bools, Floats]]]:
    """Each event's weight in the rule; and whether it happened, with its probabilities."""
    y, forecast = record.y, record.forecast
    if forecast.outcomes == 2:
        return np.ones(1), iter([(y, forecast.chance())])
    if forecast.outcomes is None:
        codes, weights = _counts(y, forecast)
    else:
        forecast = Probabilities(p := forecast.probabilities())
        if isinstance(rule, OverEvents):
            return rule.weights, ((holds[y], np.minimum(p @ holds, 1)) for holds in rule.members)
        codes = np.arange(p.shape[1] - isinstance(rule, RankedProbability))
        weights = np.ones(len(codes))
    if isinstance(rule, RankedProbability):
        return weights, ((y > k, forecast.more_than(k).chance().copy()) for k in codes.tolist())
    return weights, ((y == k, forecast.chance(k).copy()) for k in codes.tolist())


def _counts(y: Array, forecast: Forecast) -> tuple[Array, Floats]:
    """The counts that hold nearly all the score, thinned if many, and how many each stands for."""
    low, high, step = int(y.min()), int(y.max()), 1
    while low > 0 and np.square(1 - forecast.more_than(low - 1).chance()).mean() > 1e-10:
        low, step = max(low - step, 0), 2 * step
    step = 1
    while high < 2**52 and np.square(forecast.more_than(high).chance()).mean() > 1e-10:
        high, step = high + step, 2 * step
    if high - low < _MOST_COUNTS:
        return np.arange(low, high + 1), np.ones(high - low + 1)
    spaced = [space(1, high - low + 1, _MOST_COUNTS // 2) for space in (np.linspace, np.geomspace)]
    codes = low - 1 + np.unique(np.rint(spaced)).astype(np.int64)
    return codes, np.diff((codes[1:] + codes[:-1]) / 2, prepend=low - 0.5, append=high + 0.5)


def _by_events(record: Record, rule: Rule, score: float, seed: int | None) -> Miscalibration:
    """Each event is judged against chance apart, and the draws are then summed.

    Two events' statistics have a correlation of at most Σ c²/√(Σ v₁²·Σ v₂²), where v and c are each
    case's variances and covariance of the events. The sum's spread is widened to allow for that.
    """
    weights, events = _events(record, rule)
    lone = record.forecast.outcomes == 2
    binary = rule if lone else rule.rule if isinstance(rule, OverEvents) else brier
    draws = 999 if lone else 399 if len(weights) <= 12 else 199 if len(weights) <= 200 else 99
    total, drawn, spreads = 0.0, np.zeros(draws), np.zeros(len(weights))
    earlier, cross = np.zeros(len(record.y)), 0.0
    with progress("Judging miscalibration") as advance:
        for index, (happened, p) in enumerate(events):
            ordered = Sorted.of(happened, p, record.weight)
            own = score if lone else binary.mean_score(happened, p, record.weight)
            own = max(own - Isotonic.of(ordered).mean_score(binary), 0.0)
            inflation, start = record.inflation(happened, p), None if seed is None else seed + index
            (chance,) = against_chance(
                ordered, [binary], [own], inflation=inflation, draws=draws, seed=start
            )
            total += weights[index] * own
            drawn += weights[index] * chance.drawn
            spreads[index] = weights[index] * chance.drawn.std()
            if not lone and (norm := np.linalg.norm(record.share**2 * p * (1 - p))):
                # Outcomes have a covariance of -p₁p₂, and nested events one of (1 - p₁)p₂.
                scale = spreads[index] / norm * record.share**2
                cross += 2 * (scale * p**2) @ earlier
                earlier += scale * (1 - p if isinstance(rule, RankedProbability) else p) ** 2
            advance((index + 1) / len(weights))
    if apart := spreads @ spreads:
        together = spreads.sum() ** 2 if isinstance(rule, OverEvents) else apart + cross
        drawn = drawn + (math.sqrt(together / apart) - 1) * (drawn - drawn.mean())
    found = Chance(float(total), drawn)
    return Miscalibration(found.observed, found.by_chance, found.p_value, "isotonic")


def _by_offsets(record: Record, rule: Rule, score: float) -> Miscalibration:
    y, z = record.y.astype(np.intp), record.forecast.log_weights()
    rates = np.bincount(y, record.share, z.shape[1])
    best = min(score, float(rule.entropy(rates)))
    try:
        # So slight a ridge changes no score, but gives a minimum where the cases are separable.
        smooth = rule if rule.differentiable else log
        change = fit_map(y, record.forecast, record.weight, smooth, "offsets", 1e-6).coefficients
        losses = (Probabilities(softmax(change(z[at]))).losses(rule, y[at]) for at in row_chunks(z))
        best = min(best, float(record.share @ np.concatenate(list(losses))))
    except EstimateError:
        pass  # The forecasts run against the outcomes, and the base rate is the best map.
    inflation = 1.0
    if record.dependent:
        p = record.forecast.probabilities()
        events = [(y == k, p[:, k]) for k in np.argsort(-rates)[:8]]
        inflation = float(np.mean([record.inflation(*event, whole=True) for event in events]))
        inflation = max(inflation, record.inflation(y == p.argmax(1), p.max(1), whole=True))
    by_chance = inflation * _optimism(z, record.share, rule) if rule.differentiable else None
    return Miscalibration(
        score - best, by_chance, _score_test(y, z, record.share, inflation), "offsets"
    )


def _inverse(matrix: Floats) -> Floats:
    """The generalised inverse, with directions of no information left out whatever their units."""
    scale = np.sqrt(np.maximum(np.abs(np.diag(matrix)), 1e-12 * np.abs(matrix).max() + 1e-300))
    scales = np.outer(scale, scale)
    return np.asarray(np.linalg.pinv(matrix / scales, 1e-9, hermitian=True) / scales)


def _optimism(z: Array, share: Floats, rule: Rule) -> float:
    """What fitting takes off a calibrated forecaster's score: half the trace of H⁻¹J.

    With g the rule's gradient in the map's numbers and l the log rule's, J = E gg' and H = E gl'.
    Outcomes are summed over if they are few, and otherwise each case takes one at a set quantile.
    """
    count, step = z.shape[1], max(len(z) // 20_000, 1)
    z, share = z[::step], share[::step] / share[::step].sum()
    curvature, variance = np.zeros((2, count + 1, count + 1))
    for at in chunks(len(z), 2048):
        part, w = centred(z[at]), share[at]
        p = softmax(part)
        outcomes = [(np.full(len(p), k), p[:, k]) for k in range(count)]
        if count > 32:
            quantile = np.arange(at.start, at.stop) * 0.618034 % 1 + 1e-9
            outcomes = [((p[:, :-1].cumsum(1) < quantile[:, None]).sum(1), np.ones(len(p)))]
        for y, chance in outcomes:
            own, plain = (one._from_log_weights(y, part, 1).gradient for one in (rule, log))
            own, plain = (np.column_stack([np.vecdot(g, part), g]) for g in (own, plain))
            own[chance == 0] = plain[chance == 0] = 0
            curvature += (own.T * (w * chance)) @ plain
            variance += (own.T * (w**2 * chance)) @ own
    return float(np.vdot(_inverse((curvature + curvature.T) / 2), variance)) / (2 * step)


def _score_test(y: Array, z: Array, share: Floats, inflation: float) -> float:
    """Rao's test that the temperature is 1 and the offsets are 0.

    With U the total of the cases' log-likelihood gradients g and J its variance, Q = U'J⁻¹U has the
    mean d = rank J and a variance of at most 2d + Σ Var(g'J⁻¹g). It is referred to the scaled
    chi-squared distribution with those moments, which allows for rare outcomes.
    """
    from scipy.special import chdtrc

    if (observed(z, y) == -np.inf).any():
        return 0.0

    def pieces() -> Iterator[tuple[slice, Floats, Floats]]:
        for at in chunks(len(y), 2048):
            p = softmax(part := centred(z[at]))
            yield at, p, part - np.vecdot(p, part)[:, None]

    count = z.shape[1]
    total, variance = np.zeros(count + 1), np.zeros((count + 1, count + 1))
    for at, p, gaps in pieces():
        w = share[at]
        total += np.append(w @ observed(gaps, y[at]), np.bincount(y[at], w, count) - w @ p)
        variance[0] += np.append(w**2 @ np.vecdot(p, gaps**2), w**2 @ (p * gaps))
        variance[1:, 1:] += np.diag(w**2 @ p) - (scaled := p * w[:, None]).T @ scaled
    variance[:, 0] = variance[0]
    inverse = _inverse(variance)
    rank, spread = float(np.vdot(inverse, variance)), 0.0
    if rank < 0.5:
        return 1.0
    for at, p, gaps in pieces():
        mixed, side = p @ inverse[1:, 1:], inverse[0, 1:]
        gaps = np.where(p > 0, gaps, 0.0)
        leverage = inverse[0, 0] * gaps**2 + 2 * gaps * (side - (p @ side)[:, None])
        leverage += np.diag(inverse)[1:] - 2 * mixed
        leverage -= np.vecdot(p, leverage)[:, None]
        spread += float(share[at] ** 4 @ np.vecdot(p, leverage**2))
    # A heavy tail must not make a small statistic look large, so the plain test also has a say.
    statistic, scale = total @ inverse @ total / inflation, 1 + min(spread, 18 * rank) / (2 * rank)
    return float(max(chdtrc(rank / scale, statistic / scale), chdtrc(rank, statistic)))
