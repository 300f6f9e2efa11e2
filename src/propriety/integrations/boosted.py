"""Boosted trees trained under a rule, as a scikit-learn classifier."""

import inspect
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from propriety._base.errors import InputError, require
from propriety._base.types import Array, Floats
from propriety.data.alignment import check_indexes
from propriety.integrations.boosters import Objective, objective
from propriety.integrations.scorers import scorer
from propriety.rules.base import Rule
from propriety.rules.inputs import outcome_codes
from propriety.rules.simplex import logistic

require("sklearn", "sklearn", "BoostedClassifier")

from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402

Validation = tuple[Any, Array, Any] | None
"""Held-out features, events and weights."""


class BoostedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """LightGBM or XGBoost under a rule, with the start, the metric and the probabilities set.

    Training starts at the base rate, which is the best constant forecast under every proper rule.
    Only log loss also ends there on average, so the log-odds are then shifted by the constant that
    makes the mean forecast on the training cases their base rate.

    Args:
        estimator: An ``LGBMClassifier`` or ``XGBClassifier``, with its settings for the trees.
        rule: A differentiable rule for two outcomes, or its spelling.
        event: The class that the rule is about, as for ``scorer``.
        log_share: As for ``objective``.
        patience: Given validation cases, stop after this many trees without a better score under
            the rule, and predict with the best.

    Attributes:
        estimator_: The fitted booster. Predict with the classifier, which knows where it started.
        shift_: The constant that is added to the log-odds.
        classes_: The two classes, in the order of the columns of ``predict_proba``.
    """

    def __init__(
        self,
        estimator: Any,
        rule: Rule | str = "log",
        *,
        event: Any = None,
        log_share: float = 0.1,
        patience: int = 50,
    ) -> None:
        self.estimator, self.rule, self.event = estimator, rule, event
        self.log_share, self.patience = log_share, patience

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train. With ``X_val`` and ``y_val``, those cases choose the number of trees."""
        libraries = {kind.__module__.partition(".")[0] for kind in type(self.estimator).__mro__}
        if not libraries & {"lightgbm", "xgboost"} or not hasattr(self.estimator, "predict_proba"):
            found = type(self.estimator).__name__
            raise InputError(f"Give an LGBMClassifier or an XGBClassifier, not a {found}.")
        if (X_val is None) != (y_val is None):
            raise InputError("Validation cases need both X_val and y_val.")
        check_indexes(X, y, sample_weight)
        check_indexes(X_val, y_val, sample_weight_val)
        self.classes_ = multiclass.unique_labels(y)
        if len(self.classes_) != 2:
            raise InputError(f"y must hold two classes, not {len(self.classes_)}.")
        judge = scorer(self.rule, event=self.event)
        labels = judge.outcomes(self.classes_.tolist(), y)
        rule = judge.rule.matched(labels, column=getattr(y, "name", None))
        target = objective(rule, log_share=self.log_share)

        def events(outcomes: Any) -> Array:
            return outcome_codes(validation.column_or_1d(outcomes), 2, labels).astype(int)

        happened = events(y)
        held = None if y_val is None else (X_val, events(y_val), sample_weight_val)
        self.start_ = target.start(happened, sample_weight)
        self._columns, self._is_lightgbm = events(self.classes_), "lightgbm" in libraries
        train = self._lightgbm if self._is_lightgbm else self._xgboost
        self.estimator_ = train(target, X, happened, sample_weight, held)
        log_odds = self._log_odds(X)

        def excess(shift: float) -> float:
            return float(np.average(expit(log_odds + shift) - happened, weights=sample_weight))

        reach = np.abs(log_odds - self.start_).max() + 1
        self.shift_ = brentq(excess, -reach, reach)
        self.n_features_in_ = self.estimator_.n_features_in_
        return self

    def _lightgbm(self, target: Objective, X: Any, y: Array, weight: Any, held: Validation) -> Any:
        model = clone(self.estimator).set_params(objective=target, metric="None")
        more: dict[str, Any] = {}
        if held:
            if "eval_X" in inspect.signature(model.fit).parameters:  # From LightGBM 4.7.
                more = {"eval_X": held[0], "eval_y": held[1]}
            else:
                more = {"eval_set": [held[:2]]}
            more["eval_sample_weight"] = None if held[2] is None else [held[2]]
            more["eval_init_score"] = [np.full(len(held[1]), self.start_)]
            more["eval_metric"] = target.lightgbm_metric
            model.set_params(early_stopping_round=self.patience)
        start = np.full(len(y), self.start_)
        return model.fit(X, y, sample_weight=weight, init_score=start, **more)

    def _xgboost(self, target: Objective, X: Any, y: Array, weight: Any, held: Validation) -> Any:
        rate = float(expit(self.start_))
        model = clone(self.estimator).set_params(objective=target, base_score=rate)
        more: dict[str, Any] = {}
        if held:
            more = {"eval_set": [held[:2]], "sample_weight_eval_set": [held[2]], "verbose": False}
            model.set_params(eval_metric=target.scaled_score, early_stopping_rounds=self.patience)
        return model.fit(X, y, sample_weight=weight, **more)

    def _log_odds(self, X: Any) -> Floats:
        if self._is_lightgbm:  # LightGBM does not keep its starting score.
            return np.asarray(self.start_ + self.estimator_.predict(X, raw_score=True))
        return np.asarray(self.estimator_.predict(X, output_margin=True), float)

    def predict_proba(self, X: Any) -> Floats:
        """(cases, 2): the probability of each of ``classes_``."""
        validation.check_is_fitted(self, "estimator_")
        return np.column_stack(logistic(self._log_odds(X) + self.shift_)[::-1])[:, self._columns]

    def predict(self, X: Any) -> Array:
        """The likelier class. For a decision, hold ``predict_proba`` against its threshold."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
