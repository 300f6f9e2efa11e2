"""``evaluate``: one accumulator, filled from memory, from a stream or on a cluster."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any, Unpack

from propriety.forecasts.evaluation.accumulator import (
    Accumulator,
    Rules,
    named_rules,
)
from propriety.forecasts.evaluation.request import ScoreRequest
from propriety.forecasts.evaluation.result import Evaluation
from propriety.forecasts.inputs import forms
from propriety.forecasts.inputs.keywords import (
    ReadingOptions,
    check_independent,
    reads_forecasts,
)
from propriety.forecasts.inputs.parts import filled
from propriety.forecasts.inputs.request import words_of


@reads_forecasts
def evaluate(
    outcome: Any = None,
    forecast: Any = None,
    rule: Rules = None,
    *,
    data: Any = None,
    weight: Any = None,
    by: Any = None,
    baseline: Any = None,
    cluster: Any = None,
    time: Any = None,
    independent: bool = False,
    mask: Any = None,
    multilabel: bool | None = None,
    level: float = 0.95,
    seed: int | None = 0,
    decompose: bool | None = None,
    **reading: Unpack[ReadingOptions],
) -> Evaluation:
    """Mean scores and skills of forecasters on the cases they share, each with an interval.

    For two outcomes and any proper rule, score = miscalibration - discrimination + uncertainty,
    where the parts come from the isotonic regression of outcomes on forecasts (CORP).

    Args:
        outcome: What happened: an array, a column's name, or one-hot columns as a 2-D array, as
            ``{label: column}`` or as ``"home=COL,draw=COL,away=COL"``.
        forecast: One forecaster, a list of columns, or a mapping from names to forecasters. A
            forecaster is an array or column of the event's probability; or it has a column for
            each outcome, written as for ``outcome``. Text may start with ``NAME:``. By default,
            each other column of probabilities in ``data``. Logits, odds, samples and count
            distributions may stand wherever probabilities do.
        rule: A rule, a list, or a mapping from names to rules; by default, Brier and log, or
            the rules that suit forecasts which have no log score.
        data: A data frame, a Table or a mapping of columns; an iterator of those, such as
            ``pr.io.scan_tables`` gives; or a Dask data frame. Without it, the other inputs may be
            Dask arrays or series, or xarrays. A Dataset holds the variables of a grid.
        weight: Each case's importance. Scaling all weights changes nothing.
        by: Columns, or an array, that split the cases into groups. On a grid, the
            dimensions or coordinates along which scores are kept.
        baseline: What skill is measured against: the name of a forecaster or a column, or a
            forecast. ``"climatology:A,B"`` is the base rate within each value of those columns,
            and ``"climatology"`` within each group. By default, the base rate of the cases scored.
        cluster: One or more columns: cases that agree in all of them may be dependent. A list of
            lists, as ``[["station"], ["date"]]``, clusters in several ways at once.
        time: Each case's date or number in a time series. Cases may share a time.
        independent: Take the cases as independent. By default a grid's dimension of time is
            ``time``, and each multi-label row and each round of a hub is a cluster.
        mask: On a grid, True at the points to be scored.
        multilabel: Whether each column of the outcome is an event of its own. By default it is so
            if neither the outcomes nor the forecasts sum to 1 across their columns.
        level: The coverage of the intervals.
        seed: Fixes the draws that judge miscalibration against chance. Nothing else is random.
        decompose: False gives no decomposition. By default, data in several batches or partitions
            is decomposed until 10 million distinct forecasts are held; True lifts that limit.
        **reading: The keywords of ``ReadingOptions``, such as ``labels``, ``event`` and ``clip``.

    Examples:
        >>> from propriety.rules import brier
        >>> result = evaluate([0, 1, 0, 1], [0.25, 0.25, 0.5, 1.0], brier)
        >>> result.score, result.uncertainty
        (0.21875, 0.25)
    """
    rules = named_rules(forms.usual_rules(forecast) if rule is None else rule)
    check_independent(independent, cluster=cluster, time=time)
    request = ScoreRequest(outcome, forecast, weight, by=by, cluster=cluster, time=time, **reading)
    request = dataclasses.replace(
        request, words=words_of(rules.values()), multilabel=multilabel, independent=independent
    )
    request, data = request.against(baseline).flattened(data, mask)
    request, data = request.by_rounds(data)
    options: dict[str, Any] = {"baseline": request.baseline, "level": level, "seed": seed}
    empty = Accumulator(rules, decompose=decompose, event=request.event, **options)
    sinks, notes = filled(request, data, empty._part_of)
    found: Evaluation = sinks.sum(copy.copy).result()
    return dataclasses.replace(found, notes=tuple(dict.fromkeys([*notes, *found.notes])))
