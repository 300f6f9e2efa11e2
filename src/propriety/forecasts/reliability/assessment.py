"""``calibration``: do forecasters' probabilities mean what they say?"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from propriety._base.errors import EstimateError, InputError
from propriety._base.progress import progress
from propriety.data.levels import Levels
from propriety.fitting.dependence import dependence_of
from propriety.fitting.student import tail
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.ensembles import Samples, Shares
from propriety.forecasts.inputs.forecast import Probabilities
from propriety.forecasts.inputs.keywords import (
    ReadingOptions,
    check_independent,
    reads_forecasts,
)
from propriety.forecasts.inputs.request import Request, words_of
from propriety.forecasts.reliability import diagnostics, recalibration, text
from propriety.forecasts.reliability.curve import Reliability
from propriety.forecasts.reliability.isotonic import Isotonic
from propriety.forecasts.reliability.objectives import fit_map
from propriety.forecasts.reliability.result import Assessment, Calibration
from propriety.forecasts.reliability.splits import Record, over_events, split
from propriety.forecasts.reliability.tally import Sorted
from propriety.rules.base import Rule
from propriety.rules.categorical import RankedProbability, brier, log, rps
from propriety.rules.spelling import as_rule

_FOLDS = 5


@reads_forecasts
def calibration(
    outcome: Any = None,
    forecast: Any = None,
    rule: Rule | str | None = None,
    *,
    data: Any = None,
    weight: Any = None,
    by: Any = None,
    cluster: Any = None,
    time: Any = None,
    independent: bool = False,
    mask: Any = None,
    multilabel: bool | None = None,
    method: recalibration.Method | None = None,
    level: float = 0.95,
    seed: int | None = 0,
    **reading: Unpack[ReadingOptions],
) -> Calibration:
    """Say whether each forecaster is miscalibrated beyond chance, by how much, and in what way.

    Args:
        outcome: What happened. It and the other inputs are as in ``evaluate``.
        forecast: One forecaster or several, in any form.
        rule: The proper rule whose score is split. The default is Brier, or rps for counts. The
            temperature, slope and intercept are always the log rule's, as is customary.
        data: A table, if the inputs name its columns. A Dask collection is brought into memory.
        weight: Each case's importance. Scaling all weights changes nothing.
        by: Columns, or an array, that split the cases into groups.
        cluster: Cases that share a cluster may be dependent.
        time: Cases that are close in time may be dependent.
        independent: Take the cases as independent, even those of a grid, a row or a hub.
        mask: On a grid, True at the points to be assessed.
        multilabel: Whether each column of the outcome is an event of its own, and so a group.
        method: Also fit this recalibration of the one forecaster, as ``recalibrate`` does, and
            score it on held-out cases. It minimises ``rule`` if that is given, and otherwise log.
        level: The coverage of the intervals, and 1 less the size of the test in the verdict.
        seed: Fixes the outcomes that are drawn for the test, and the folds.
        reading: How to read the outcomes and forecasts.

    Examples:
        >>> found = calibration([0, 1] * 50, [0.9, 0.9] * 50)
        >>> round(found.miscalibration, 6), found.p_value
        (0.16, 0.001)
    """
    tail(level)
    check_independent(independent, cluster=cluster, time=time)
    given = None if rule is None else as_rule(rule)
    if given is not None and not given.proper:
        raise InputError(f"Only a proper rule's score can be split, and {given.name} is improper.")
    words = words_of([given] if given else [])
    request = Request(
        outcome, forecast, weight, by=by, time=time, cluster=cluster, words=words, **reading
    )
    request = replace(request, multilabel=multilabel, independent=independent)
    request, data = request.flattened(data, mask)
    request, data = request.by_rounds(data)
    cases = request.read(data)
    chosen, notes = given or (rps if cases.counts else brier), list(cases.all_notes)
    if cases.counts and not over_events(chosen, None):
        notes.append(text.counts_rule(chosen.name))
        chosen = rps
    matched = cases.matched(chosen)
    whole = _record(cases, next(iter(cases.forecasts)))
    fitted = held_out = None
    if method is not None:
        smooth = given if given is not None and given.differentiable else log
        fitted = recalibration.recalibration_of(cases, method, smooth, forecast, reading)
        held_out = _held_out(whole, method, cases.matched(smooth), matched, seed)
        notes += fitted.notes
    jobs = [(group, part, name) for group, part in _groups(cases) for name in cases.forecasts]
    found = []
    with progress("Assessing") if jobs[1:] else contextlib.nullcontext(lambda _: None) as advance:
        for group, part, name in jobs:
            record = _record(part, name, group is not None)
            found.append(_assess(name, group, record, part, matched, level, seed))
            advance(len(found) / len(jobs))
    overall = tuple(found[: len(cases.forecasts)])
    return Calibration(
        rule=chosen.name,
        n=len(cases),
        dropped=cases.left_out,
        labels=cases.labels,
        by=cases.carried["by"].names if "by" in cases.carried else (),
        level=level,
        forecasters=overall,
        groups=tuple(found[len(overall) :]),
        assumption=whole.dependence.assumption,
        ordered=cases.counts
        or isinstance(matched, RankedProbability)
        or (cases.order == "declared" and not cases.binary),
        chosen=cases.chosen,
        order=None if cases.counts else cases.order_used(chosen),
        recalibration=fitted,
        held_out_score=held_out,
        notes=tuple(dict.fromkeys([*notes, *chosen.notes, *text.notes(overall)])),
    )


def _groups(cases: Cases) -> Iterator[tuple[tuple[Any, ...] | None, Cases]]:
    """All the cases, and then each group's labels and cases."""
    yield None, cases
    if (table := cases.carried.get("by")) is not None:
        bare = replace(cases, carried={}, places={})
        yield from ((labels, bare.take(rows)) for labels, rows in table.members().items())


def _record(cases: Cases, name: str, part: bool = False) -> Record:
    weight = cases.weight
    weight = None if weight is None or not np.ptp(weight) else weight / weight.max()
    share = np.full(len(cases), 1 / len(cases)) if weight is None else weight / weight.sum()
    dependence = dependence_of(cases.rows, share, part=part)
    forecast, dependent = cases.forecast(name), cases.rows is not None
    return Record(cases.outcome, forecast, weight, share, dependence, dependent)


def _assess(
    name: str, group: Any, record: Record, cases: Cases, rule: Rule, level: float, seed: int | None
) -> Assessment:
    y, forecast = record.y, record.forecast
    score, uncertainty = record.mean(forecast, rule), _uncertainty(record, rule)
    sampled = isinstance(forecast, Shares | Samples)
    # The shares of an ensemble's members are split as the probabilities that they would be used as.
    plain = (
        record.mean(Probabilities(forecast.chance()), rule) if sampled and cases.binary else score
    )
    parts = split(record, rule, plain, seed)
    facts: dict[str, Any] = parts._asdict()
    if sampled or cases.counts or (not cases.binary and Levels(cases.labels, cases.order).ordered):
        pit = diagnostics.pit(record)
        facts |= {"pit": pit.shares, "pit_p_value": pit.p_value, "pit_fault": pit.fault}
        if sampled:  # Noise in the shares is no fault of the distribution that was sampled.
            facts |= {"by_chance": None, "p_value": pit.p_value}
    if record.dependent and record.dependence.units < 2:
        facts |= {"by_chance": None, "p_value": None}
    if not cases.counts:
        with contextlib.suppress(EstimateError):
            fitted = fit_map(y, forecast, record.weight, log, "temperature")
            facts["temperature"] = 1 / fitted.coefficients.slope
    if cases.binary:
        for key, (value, se, lower, upper) in diagnostics.of_event(record, level):
            facts |= {key: value, f"{key}_se": se, f"{key}_lower": lower, f"{key}_upper": upper}
        facts["certain"] = int(np.isinf(forecast.log_odds()).sum())
        facts["reliability"] = _curve(name, y, forecast.chance(), record)
    elif not cases.counts:
        p = forecast.probabilities()
        right, confidence = p.argmax(axis=1) == y, p.max(axis=1)
        facts |= {
            "accuracy": float(record.share @ right),
            "confidence": float(record.share @ confidence),
            "reliability": _curve(name, right, confidence, record),
            "observed": tuple(np.bincount(y, record.share, p.shape[1]).tolist()),
            "expected": tuple((record.share @ p).tolist()),
            "by_outcome": {
                label: _curve(str(label), y == k, p[:, k].copy(), record)
                for k, label in enumerate(cases.labels)
            },
        }
    # An infinite score leaves only the fitted one to measure discrimination by.
    discrimination = uncertainty - plain + parts.miscalibration
    if cases.binary:
        discrimination = uncertainty - facts["reliability"].fit.mean_score(rule)
    return Assessment(
        name=name,
        group=group,
        n=len(y),
        score=plain,
        discrimination=None if np.isnan(discrimination) else max(discrimination, 0.0),
        uncertainty=uncertainty,
        sampled=sampled,
        **facts,
    )


def _curve(name: str, happened: Any, p: Any, record: Record) -> Reliability:
    ordered = Sorted.of(happened, p, record.weight)
    size = 1 / (record.share @ record.share) / np.nan_to_num(record.inflation(happened, p), nan=1)
    return Reliability.of(name, ordered, Isotonic.of(ordered), float(size))


def _uncertainty(record: Record, rule: Rule) -> float:
    """The score of always forecasting the outcomes' frequencies."""
    if record.forecast.outcomes is not None:
        y = record.y.astype(np.intp)
        return float(rule.entropy(np.bincount(y, record.share, record.forecast.outcomes)))
    values, place = np.unique(record.y, return_inverse=True)
    rates = np.bincount(place, record.share)
    below = rates.cumsum()[:-1]
    ranked = isinstance(rule, RankedProbability)
    return float(np.diff(values) @ (below * (1 - below)) if ranked else 1 - rates @ rates)


def _held_out(
    record: Record, method: recalibration.Method, smooth: Rule, rule: Rule, seed: int | None
) -> float | None:
    """The mean score when each fold, of whole clusters or times, is mapped by a fit to the rest."""
    folds = record.dependence.merged(_FOLDS, np.random.default_rng(seed)).unit
    folds = np.arange(len(record.y)) if folds is None else folds
    y, forecast, total = record.y, record.forecast, 0.0
    if not folds.any():
        return None
    for fold in np.unique(folds):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        weight = None if record.weight is None else record.weight[train]
        try:
            fitted = recalibration.fit(y[train], forecast.take(train), weight, method, smooth, 0.5)
        except EstimateError:
            return None
        new = Probabilities(fitted.mapped(forecast.take(test)))
        total += new.total(rule, y[test], record.share[test])
    return total
