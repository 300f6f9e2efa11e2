"""Any differentiable binary rule as an objective for LightGBM or XGBoost, importing neither.

The slope of a proper rule in the log-odds is w(p)·(p - y): that of log loss, times a weight that
depends only on the forecast. Its true curvature can be negative, where a Newton step would go
uphill, so boosters are given the expected curvature w(p)·p·(1 - p), as in Fisher scoring.
"""

import threading
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.types import Bools, Floats
from propriety.rules import inputs
from propriety.rules.base import Rule
from propriety.rules.simplex import logistic
from propriety.rules.spelling import as_rule

# Beyond these log-odds the slope of an exponential rule would swamp every other case.
_FARTHEST = 30.0
_PROBABILITIES = (
    "This metric takes log-odds, but these look like probabilities, as a booster gives under its "
    "own objective. For log loss, train with objective(pr.rules.log), or use BoostedClassifier."
)
# What a metric has been handed on this thread since an objective last ran, by set of labels.
_since_objective = threading.local()


@dataclass(frozen=True)
class Objective:
    """See ``objective``.

    Attributes:
        rule: The rule, for which label 1 is the event.
        scale: What the rule is multiplied by, so that it has the curvature of log loss at the
            forecast where it is most curved.
        log_share: The share of log loss in the objective.
    """

    rule: Rule
    scale: float
    log_share: float

    def __call__(self, first: Any, second: Any, sample_weight: Any = None) -> tuple[Floats, Floats]:
        """Each case's gradient and curvature, from (margins, data set) or (labels, margins)."""
        event, t, weight = _cases(first, second, sample_weight)
        vars(_since_objective).clear()
        t = np.clip(t, -_FARTHEST, _FARTHEST)
        if len(t) > 1 and t[0] == t[-1] and not np.ptp(t) and 0 < event.sum() < len(t):
            _warn_of_a_poor_start(float(t[0]), self.start(event, weight))
        p, q = logistic(t)
        slope = self.rule._from_log_odds(event, t, 1).gradient
        gradient = (1 - self.log_share) * self.scale * slope
        gradient += self.log_share * np.where(event, -q, p)
        gradient *= 1.0 if weight is None else weight
        return gradient, np.abs(gradient) * np.where(event, p, q)

    def start(self, labels: ArrayLike, sample_weight: Any = None) -> float:
        """The log-odds of the base rate, which is where training should start."""
        event, _, weight = _cases(labels, np.zeros(np.shape(labels)), sample_weight)
        if not 0 < (rate := np.average(event, weights=weight)) < 1:
            raise InputError("Both classes must occur, with some weight.")
        return float(np.log(rate) - np.log1p(-rate))

    def probability(self, margin: ArrayLike) -> Floats:
        """The event's probability, from LightGBM's raw score or XGBoost's margin."""
        return logistic(inputs.numbers(margin, "margin"))[0]

    def scaled_score(self, first: Any, second: Any, sample_weight: Any = None) -> float:
        """``scale`` times the rule's mean score, with no log loss: XGBClassifier's ``eval_metric``.

        XGBoost keeps six decimals of a metric, which unscaled might all be 0.
        """
        event, t, weight = _cases(first, second, sample_weight)
        # Under its own objective a booster hands a metric probabilities. As log-odds, these would
        # put every forecast above 1/2, which no fitted model does where events are clearly fewer.
        if 2 * event.sum() < len(t) - 3 * len(t) ** 0.5 and t.min() > 0 and t.max() <= 1:
            raise InputError(_PROBABILITIES)
        return self._mean(event, t, weight)

    def _mean(self, event: Bools, t: Floats, weight: Floats | None) -> float:
        if t.min() >= 0 and t.max() <= 1:
            # These may be either. But if they changed while no objective of ours ran, the booster
            # is training under its own, and they are probabilities.
            handed = hash(t.tobytes())
            if vars(_since_objective).setdefault(str(hash(event.tobytes())), handed) != handed:
                vars(_since_objective).clear()
                raise InputError(_PROBABILITIES)
        scores = self.rule.from_log_odds(event, t, 0).score
        return self.scale * float(np.average(scores, weights=weight))

    def lightgbm_metric(
        self, first: Any, second: Any, sample_weight: Any = None
    ) -> tuple[str, float, bool]:
        """``scaled_score`` as ``feval`` in ``lightgbm.train``, or LightGBM's ``eval_metric``."""
        return "scaled_score", self.scaled_score(first, second, sample_weight), False

    def xgboost_metric(self, margin: Any, data: Any) -> tuple[str, float]:
        """``scaled_score`` as the ``custom_metric`` of ``xgboost.train``."""
        # Margins may start at 1/2 here, so one round cannot tell them from probabilities.
        return "scaled_score", self._mean(*_cases(margin, data, None))


def _warn_of_a_poor_start(start: float, best: float) -> None:
    """Each tree takes a small step, so forecasts stay biased towards a start that is far off."""
    if abs(start - best) > 1:
        given, rate = logistic(np.array([start, best]))[0]
        warnings.warn(
            f"Training starts at a probability of {given:.2g} but the base rate is {rate:.2g}, so "
            "forecasts will be biased unless there are very many trees. Use BoostedClassifier, "
            "which starts at the base rate, or start at the log-odds that .start(labels) gives.",
            stacklevel=3,
        )


def _cases(first: Any, second: Any, weight: Any) -> tuple[Bools, Floats, Floats | None]:
    """Events, log-odds and weights, from a library's own interface or its scikit-learn one."""
    labels, margin = first, second
    if hasattr(second, "get_label"):
        labels, margin, weight = second.get_label(), first, second.get_weight()
    y, t = inputs.numbers(labels, "The labels"), inputs.numbers(margin, "The margins")
    if t.shape != y.shape or t.ndim != 1:
        raise InputError(
            f"This objective is for two classes, with one margin a case, but the labels have shape "
            f"{y.shape} and the margins {t.shape}."
        )
    if (bad := (y != 0) & (y != 1)).any():
        raise InputError(f"The labels must be 0 or 1, but hold {inputs.first(bad, y)}.")
    return y == 1, t, None if weight is None or not len(weight) else inputs.weights(weight, y.shape)


def objective(rule: Rule | str, *, log_share: float = 0.1) -> Objective:
    """A rule as the ``objective`` of LightGBM or XGBoost, in either of their interfaces.

    The booster minimises (1 - log_share)·scale·rule + log_share·log, which is proper too. The scale
    keeps settings such as ``min_child_weight`` meaningful whatever the rule's units. The model
    predicts log-odds, which ``probability`` converts. ``BoostedClassifier`` does this for you.

    Args:
        rule: A differentiable rule for two outcomes. Label 1 is the event.
        log_share: A rule for one decision has almost no slope far from its threshold. This
            share of log loss brings forecasts to where the rule takes over, and
            steadies the leaves that hold few cases near the threshold.

    Examples:
        >>> import propriety as pr
        >>> objective(pr.rules.log)([1, 0], [0.0, 0.0])
        (array([-0.5,  0.5]), array([0.25, 0.25]))
    """
    rule = as_rule(rule)
    if not (rule.differentiable and rule.proper):
        raise rule.no_derivative()
    if rule.fitting_only:
        raise InputError(
            f"{rule.name} is unbounded below, so trees would drive forecasts to 0 or 1 without "
            "limit. Use a bounded rule, such as power:M with M between 0 and 1."
        )
    rule.require_outcomes(2)
    if not 0 <= log_share <= 1:
        raise InputError(f"log_share must lie in [0, 1], not {log_share}.")
    rule, t = rule.matched(), np.linspace(-16, 16, 6401)
    p, q = logistic(t)
    slope = rule._from_log_odds(np.zeros(len(t), bool), t, 1).gradient
    peak = np.argmax(slope * q)
    if not slope[peak] > 0:
        raise InputError(
            f"{rule.name} has no slope to train on, or has it on too narrow a range of forecasts. "
            "Spread its threshold, as pr.rules.beta(a, b) does."
        )
    return Objective(rule, float(p[peak] / slope[peak]), float(log_share))
