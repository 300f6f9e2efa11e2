"""The weighted mean of a rule's scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._core.errors import InputError
from propriety.rules import inputs
from propriety.rules.base import Rule


def mean_score(
    rule: Rule,
    outcome: ArrayLike,
    forecast: ArrayLike,
    weight: ArrayLike | None,
    labels: Sequence[Any] | None,
    event: Any,
) -> float:
    scores = np.asarray(rule.score(outcome, forecast, labels=labels, event=event))
    if scores.size == 0:
        raise InputError("There are no cases to score.")
    if weight is None:
        return float(scores.mean())
    w = inputs.weights(weight, scores.shape)
    return float(np.average(scores[w > 0], weights=w[w > 0] / w.max()))
