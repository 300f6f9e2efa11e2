"""``recalibrate``: fit a map that makes a forecaster's probabilities mean what they say."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np

from propriety._base.errors import InputError, plural, require_choice
from propriety._base.types import Array, Bools, Floats
from propriety.fitting.solvers.newton import NoMinimumError
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.forecast import Forecast
from propriety.forecasts.inputs.keywords import (
    ReadingOptions,
    reads_forecasts,
)
from propriety.forecasts.inputs.request import Request, words_of
from propriety.forecasts.reliability.isotonic import Isotonic
from propriety.forecasts.reliability.maps import (
    Map,
    OutcomeRecalibration,
    Recalibration,
    Scaling,
    only_forecaster,
)
from propriety.forecasts.reliability.objectives import NoMapError, fit_map
from propriety.forecasts.reliability.tally import Sorted
from propriety.rules.base import Rule
from propriety.rules.spelling import as_rule

Method: TypeAlias = Literal["isotonic", "temperature", "offsets", "matrix"]
METHODS = ("isotonic", "temperature", "offsets", "matrix")
# The keywords that say what a forecast's cells mean, and so hold for new forecasts too.
_REMEMBERED = ("labels", "event", "percent", "clip", "logits", "odds", "ragged", "above")


@reads_forecasts
def recalibrate(
    outcome: Any,
    forecast: Any,
    weight: Any = None,
    *,
    method: Method | None = None,
    rule: Rule | str = "log",
    data: Any = None,
    prior: float = 0.5,
    **reading: Unpack[ReadingOptions],
) -> Map:
    """Fit a recalibration of one forecaster, to call on new forecasts.

    Plain isotonic regression is the best rising map on these cases under every proper rule, but it
    mostly ends in exactly 0 and 1, where one miss on new data makes the log score infinite. So
    ``prior`` of an event is first added at the lowest forecast, and as much of a non-event at the
    highest. That moves the end steps by about ``prior`` over their number of cases.

    Args:
        outcome: What happened. It and the other inputs are as in ``evaluate``.
        forecast: One forecaster, in any form with a fixed list of outcomes.
        weight: Each case's importance.
        method: ``"isotonic"`` is any rising map, for each outcome against the rest.
            ``"temperature"`` divides the log-probabilities by one number, ``"offsets"`` also adds a
            number for each outcome, and ``"matrix"`` also mixes them, under a ridge. The default is
            isotonic for two outcomes and temperature for more.
        rule: The smooth rule that the last three methods minimise.
        data: A table, if the inputs name its columns.
        prior: Each pseudo-observation's weight, in cases of mean weight; 0 for the plain fit.
        reading: How to read the outcomes and forecasts.

    Examples:
        >>> fitted = recalibrate([0, 0, 1, 0, 1, 1], [0.1, 0.1, 0.5, 0.6, 0.9, 0.9])
        >>> fitted([0.0, 0.55, 1.0])
        array([0.2, 0.5, 0.8])
        >>> round(recalibrate([1, 1, 1, 0], [0.9] * 4, method="temperature").temperature, 6)
        2.0
    """
    if not 0 <= prior <= 1e15:
        raise InputError(f"prior must be a number of cases, 0 or more, not {prior}.")
    rule = as_rule(rule)
    request = Request(outcome, forecast, weight, words=words_of([rule]), **reading)
    request, data = replace(request, independent=True).flattened(data)
    return recalibration_of(request.read(data), method, rule, forecast, reading, prior)


def recalibration_of(
    cases: Cases,
    method: Method | None,
    rule: Rule,
    spec: Any,
    reading: ReadingOptions,
    prior: float = 0.5,
) -> Map:
    """The map for the one forecaster in these cases, which remembers how they were read."""
    method = method or ("isotonic" if cases.binary else "temperature")
    require_choice("method", method, METHODS)
    forecast = cases.forecast(only_forecaster(cases))
    if cases.counts:
        raise InputError(
            "Recalibration needs a fixed list of outcomes, and these are counts. Recalibrate the "
            "event that they exceed K, with --above K (above=)."
        )
    if method != "isotonic" and not (rule.differentiable and rule.proper):
        raise rule.no_derivative()
    found = fit(cases.outcome, forecast, cases.weight, method, cases.matched(rule), prior)
    spec = list(cases.chosen) or spec
    named = isinstance(spec, str) or (isinstance(spec, list) and isinstance(spec[0], str))
    said: dict[str, Any] = {**reading, "event": cases.event}
    said["labels"] = None if said.get("labels") is None else np.asarray(said["labels"]).tolist()
    return replace(
        found,
        dropped=cases.left_out,
        labels=cases.labels,
        columns=spec if named else None,
        reading={k: x for k in _REMEMBERED if (x := said.get(k)) is not None and x is not False},
        notes=(*cases.all_notes, *found.notes),
    )


def fit(
    y: Array, forecast: Forecast, weight: Floats | None, method: Method, rule: Rule, prior: float
) -> Map:
    """The map for checked cases, with its outcomes numbered from 0."""
    labels = tuple(range(forecast.outcomes or 0))
    if method == "isotonic" and len(labels) == 2:
        return _isotonic(y, forecast.chance(), weight, prior)
    if method == "isotonic":
        columns = enumerate(forecast.probabilities().T)
        maps = tuple(_isotonic(y == k, p.copy(), weight, prior) for k, p in columns)
        return OutcomeRecalibration(n=len(y), labels=labels, maps=maps)
    try:
        fitted = fit_map(y, forecast, weight, rule, method)
    except NoMinimumError as error:
        raise NoMapError(
            f"No {method} map is best under {rule.name}. Either these cases can be predicted "
            "perfectly, so that more confidence always pays, or the forecasts do not vary enough. "
            "Use more cases, which the model was not trained on, or the isotonic method."
        ) from error
    found, notes = fitted.coefficients, []
    if fitted.impossible:
        notes.append(
            f"The map leaves out {plural(fitted.impossible, 'case')} whose outcome had probability "
            "0, which no temperature can change. --clip EPS (clip=) brings them in."
        )
    if method == "offsets" and (unseen := len(labels) - len(np.unique(y))):
        notes.append(f"{plural(unseen, 'outcome')} never happened, so the offsets have a ridge.")
    return Scaling(
        n=len(y) - fitted.impossible,
        labels=labels,
        method=method,
        rule=rule.name,
        temperature=1 / found.slope,
        offsets=found.offsets,
        matrix=found.matrix,
        floor=found.floor,
        notes=tuple(notes),
    )


def _isotonic(happened: Bools, p: Floats, weight: Floats | None, prior: float) -> Recalibration:
    record = Sorted.of(happened, p, weight)
    if pseudo := prior * (1.0 if weight is None else weight.mean()):
        ends = Sorted.of(np.array([True, False]), record.forecasts([0, -1]), np.full(2, pseudo))
        record = Sorted.merge([record, ends])
    x, y = Isotonic.of(record).knots()
    return Recalibration(forecast=x, probability=y, n=len(p), prior=prior)
