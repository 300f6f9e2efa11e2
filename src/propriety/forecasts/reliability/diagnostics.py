"""The figures that say how a forecaster is miscalibrated: slope, intercept, O/E, AUC and PIT."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.types import Floats
from propriety.fitting.minimise import minimise
from propriety.forecasts.reliability.objectives import Logistic, starting_slope
from propriety.forecasts.reliability.splits import Record
from propriety.rules.categorical import log
from propriety.rules.simplex import logistic

PIT_BARS = 10


class Interval(NamedTuple):
    """An estimate, with its standard error and confidence limits if they exist."""

    value: float
    se: float | None = None
    lower: float | None = None
    upper: float | None = None


def _interval(
    value: float, variance: float, critical: float, back: Callable[[float], float] | None = None
) -> Interval:
    """The limits value ± critical·se; or ``back(±critical·se)``, if they are not symmetric."""
    if not variance > 0:
        return Interval(value)
    se = math.sqrt(variance)
    back = back or (lambda shift: value + shift)
    return Interval(value, se, back(-critical * se), back(critical * se))


def of_event(record: Record, level: float) -> Iterator[tuple[str, Interval]]:
    """Each figure of a forecaster of one event that exists for these cases, with its name."""
    critical = record.dependence.critical((1 - level) / 2)
    yield from _regressions(record, critical)
    y, p, share = record.y, record.forecast.chance(), record.share
    seen, expected = float(share @ y), float(share @ p)
    if expected:
        ratio = seen / expected
        variance = record.dependence.variance(share * (y - ratio * p) / expected) if seen else 0.0
        on_logs = _interval(
            ratio, variance, critical, lambda shift: ratio * math.exp(shift / ratio)
        )
        yield "observed_over_expected", on_logs
    if y.any() and not y.all():
        yield "auc", _auc(record, critical)


def _regressions(record: Record, critical: float) -> Iterator[tuple[str, Interval]]:
    """b in logit P = a + b·logit p, and a when b is held at 1.

    Errors are the model's own for independent cases of equal weight. Otherwise they are the
    sandwich's, with each case's influence divided by √(1 - its unit's leverage).
    """
    t = record.forecast.log_odds()
    finite = np.isfinite(t)  # A forecast of 0 or 1 has no log-odds, and gets no weight.
    t, w, ones = np.where(finite, t, 0.0), finite * record.share * len(t), np.ones(len(t))
    dependence = record.dependence
    for name, design in ("slope", {"b": t, "a": ones}), ("intercept", {"a": ones}):
        start = starting_slope(t) if name == "slope" else 1.0
        objective = Logistic(record.y, start * t, design, w, log)
        try:
            theta = minimise(objective).estimate
        except EstimateError:
            continue
        p, q = logistic(start * t + theta @ objective.x)
        solved = np.linalg.solve((objective.x * (w * p * q)) @ objective.x.T, objective.x)
        variance = float((w * p * q) @ solved[0] ** 2)
        if record.dependent or record.weight is not None:
            leverage = dependence.sums(w * p * q * (solved * objective.x).sum(axis=0)) / len(design)
            leverage = leverage if dependence.unit is None else leverage[dependence.unit]
            influence = w * (record.y - p) * solved[0] / np.sqrt(1 - np.minimum(leverage, 0.75))
            variance = dependence.variance(influence)
        yield name, _interval(float(theta[0]) + start * (name == "slope"), variance, critical)


def _auc(record: Record, critical: float) -> Interval:
    """The chance that an event had a higher forecast than a non-event, with ties counting half.

    A case's influence is the share of the other class that it beats, less the AUC (DeLong's
    method). The limits are taken on the log-odds scale.
    """
    y, share = record.y, record.share
    values, place = np.unique(record.forecast.log_odds(), return_inverse=True)
    yes, no = (np.bincount(place, share * side, len(values)) for side in (y, ~y))
    beaten, beating = (no.cumsum() - no / 2) / no.sum(), 1 - (yes.cumsum() - yes / 2) / yes.sum()
    auc = min(float(yes @ beaten / yes.sum()), 1.0)
    if not 1e-12 < auc < 1 - 1e-12 or min(y.sum(), (~y).sum()) < 2:
        return Interval(auc)
    gaps = np.where(y, (beaten - auc)[place] / yes.sum(), (beating - auc)[place] / no.sum())
    sizes = np.where(y, y.sum(), (~y).sum())
    variance = record.dependence.variance(share * gaps * np.sqrt(sizes / (sizes - 1)))

    def back(shift: float) -> float:
        return float(logistic(np.log(auc / (1 - auc)) + shift / (auc * (1 - auc)))[0])

    return _interval(auc, variance, critical, back)


class Pit(NamedTuple):
    """The histogram of the probability integral transform, and two tests of its being flat.

    Attributes:
        shares: The share of cases in each tenth.
        p_value: Of both tests together, by Bonferroni's method.
        fault: What the stronger test found, whether or not it is beyond chance.
    """

    shares: tuple[float, ...]
    p_value: float | None
    fault: str


def pit(record: Record) -> Pit:
    """The PIT without randomising: each case is spread evenly from F(y - 1) to F(y).

    The tests are of the mean of u - 1/2, which finds bias, and of (u - 1/2)² - 1/12, which finds
    forecasts that are too narrow or too wide.
    """
    below, own = record.forecast.pit(record.y)
    below, own = np.minimum(below, 1 - 1e-15), np.maximum(own, 1e-300)
    edges = np.arange(1, PIT_BARS) / PIT_BARS
    totals = [record.share @ np.clip((edge - below) / own, 0, 1) for edge in edges]
    middle = below + own / 2 - 0.5
    faults = {("too high", "too low"): middle}
    if record.forecast.outcomes != 2:
        faults["too wide", "too narrow"] = middle**2 + (own**2 - 1) / 12
    tests = []
    for words, values in faults.items():
        mean = float(record.share @ values)
        if (variance := record.dependence.variance(record.share * (values - mean))) > 1e-30:
            tests.append((record.dependence.p_value(mean / math.sqrt(variance)), words[mean > 0]))
    shares: Floats = np.diff(totals, prepend=0, append=1)
    if not tests:
        return Pit(tuple(shares.tolist()), None, "")
    p_value, fault = min(tests)
    return Pit(tuple(shares.tolist()), min(len(tests) * p_value, 1.0), fault)
