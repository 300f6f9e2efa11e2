"""Any rule as a scikit-learn scorer."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Floats
from propriety.data.alignment import check_indexes
from propriety.data.levels import Levels
from propriety.data.table import Table
from propriety.integrations.boosters import Objective
from propriety.rules.base import Rule
from propriety.rules.classes import in_order
from propriety.rules.inputs import outcome_codes
from propriety.rules.simplex import logistic
from propriety.rules.spelling import as_rule


def require_probabilities(estimator: Any) -> None:
    """Refuse an estimator that gives none."""
    if not hasattr(estimator, "predict_proba"):
        raise InputError(
            f"A rule scores probabilities, and {type(estimator).__name__} has no predict_proba. "
            "Wrap it in CalibratedClassifierCV."
        )


def predict(estimator: Any, X: Any, labels: Sequence[Any]) -> Floats:
    """A classifier's probability of each label: 0 for one that its training rows lacked."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot compute class probabilities")
        p = np.asarray(estimator.predict_proba(X))
    if p.ndim == 1:  # Under any objective but its own, LightGBM gives log-odds.
        settings = [getattr(estimator, "objective", None), *estimator.get_params().values()]
        if not any(isinstance(one, Objective) for one in settings):
            raise InputError("predict_proba must give a column for each class, but gave only one.")
        p = np.column_stack(logistic(p)[::-1])
    forecast = np.zeros((len(p), len(labels)))
    forecast[:, outcome_codes(np.asarray(estimator.classes_), len(labels), labels)] = p
    return forecast


@dataclass(frozen=True)
class Scorer:
    """See ``scorer``."""

    rule: Rule
    event: Any = None
    labels: tuple[Any, ...] | None = None

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        check_indexes(X, y, sample_weight)
        outcome = np.asarray(y)
        if outcome.shape[1:] not in ((), (1,)):
            raise InputError(f"y must have one label a row, but its shape is {outcome.shape}.")
        outcome = outcome.ravel()
        require_probabilities(estimator)
        labels = self.outcomes(np.union1d(estimator.classes_, outcome).tolist(), y)
        forecast = predict(estimator, X, labels)
        rule = self.rule.matched(labels, column=getattr(y, "name", None))
        codes = outcome_codes(outcome, len(labels), labels)
        return -rule.mean_score(codes, forecast, sample_weight)

    def outcomes(self, seen: list[Any], y: Any) -> list[Any]:
        """The outcomes in the rule's order, which is never left to the alphabet."""
        if self.labels is not None:
            return list(self.labels)
        if self.event is not None:
            if len(seen) != 2 or self.event not in seen:
                raise InputError(
                    f"event={self.event!r} must be one of two classes, but they are "
                    f"{listing(map(repr, seen))}."
                )
            return sorted(seen, key=lambda label: label == self.event)
        self.rule.require_outcomes(len(seen))
        own = Levels.of(Table({"y": y if np.ndim(y) == 1 else np.ravel(y)}), "y")[1]
        levels = in_order(seen, own, "alphabetical")
        if len(seen) == 2 and levels.order == "numeric" and levels.find(1) != 1:
            levels = Levels(levels.labels, "alphabetical")  # Of 1 and 2, either may be the event.
        self.rule._require_order(levels)
        return list(levels)

    def _accept_sample_weight(self) -> bool:
        """What a search asks each of several scorers, when it is given weights."""
        return True

    def get_metadata_routing(self) -> Any:
        """Ask for ``sample_weight``, where scikit-learn's metadata routing is on."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        return request


def scorer(rule: Rule | str, *, event: Any = None, labels: Sequence[Any] | None = None) -> Scorer:
    """A rule as scikit-learn's ``scoring=``: minus the mean score, since there more is better.

    The columns of ``predict_proba`` are matched to outcomes through ``classes_``. A class that was
    absent from training has probability 0. A rule that names its outcomes is matched by name.

    Args:
        rule: Any rule that judges forecasts.
        event: Of two classes, the one that a rule such as ``threshold(q)`` is about. It is not
            needed for 0/1, -1/1, yes/no or true/false, nor by a symmetric rule.
        labels: Every class, in the rule's order. Without it, three or more numbers are sorted,
            and an ordered categorical keeps its order.

    Examples:
        >>> import propriety as pr
        >>> from sklearn.dummy import DummyClassifier
        >>> X, y = [[0]] * 4, ["fraud", "ok", "ok", "ok"]
        >>> scorer(pr.rules.threshold(0.2), event="fraud")(DummyClassifier().fit(X, y), X, y)
        -0.15000000000000002
    """
    rule = as_rule(rule)
    if event is not None and labels is not None:
        raise InputError(
            "Give event= or labels=, not both. Of two labels, the second is the event."
        )
    rule.require_outcomes(len(labels) if labels is not None else rule.outcomes or 2)
    return Scorer(rule, event, None if labels is None else tuple(labels))
