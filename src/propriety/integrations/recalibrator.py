"""Isotonic recalibration as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np

from propriety._base.errors import InputError, require
from propriety._base.types import Array, Floats
from propriety.data.alignment import check_indexes
from propriety.forecasts.reliability.recalibration import recalibrate
from propriety.integrations.scorers import predict, require_probabilities

require("sklearn", "sklearn", "Recalibrator")

from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone  # noqa: E402
from sklearn.model_selection import check_cv  # noqa: E402
from sklearn.utils import get_tags, indexable, metaestimators, multiclass, validation  # noqa: E402


class Recalibrator(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier of two classes, with its probabilities passed through ``pr.recalibrate``.

    The map is fitted to out-of-fold forecasts, and the classifier is then fitted to every row. To
    recalibrate one that is fitted already, wrap it in ``FrozenEstimator`` and fit on new rows.

    Args:
        estimator: A classifier with ``predict_proba``.
        cv: The folds, as in ``cross_val_score``. They need not cover every row.
        prior: The pseudo-observation that keeps probabilities off 0 and 1; 0 for none. As
            elsewhere in scikit-learn, a ``sample_weight`` of 2 counts as two rows.

    Attributes:
        estimator_: The fitted classifier.
        recalibration_: The map, for the probability of ``classes_[1]``.

    Examples:
        >>> from sklearn.naive_bayes import GaussianNB
        >>> X, y = [[0], [1], [2], [3], [6], [7], [8], [9]], [0, 0, 0, 0, 1, 1, 1, 1]
        >>> bool(Recalibrator(GaussianNB(), cv=2).fit(X, y).predict_proba([[20]])[0, 1] < 1)
        True
    """

    def __init__(self, estimator: Any, *, cv: Any = 5, prior: float = 0.5) -> None:
        self.estimator, self.cv, self.prior = estimator, cv, prior

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the map and the classifier, which gets the weights too if its ``fit`` takes them.

        ``groups`` is for folds such as ``GroupKFold``.
        """
        check_indexes(X, y, sample_weight, groups)
        require_probabilities(self.estimator)
        X, y = validation.validate_data(self, X, y, skip_check_array=True)
        y = validation.column_or_1d(y, warn=True)
        validation.assert_all_finite(y, input_name="y")
        multiclass.check_classification_targets(y)
        self.classes_, events = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(
                "Only binary classification is supported. Recalibration is for one event, and y "
                f"has {len(self.classes_)} class{'' if len(self.classes_) == 1 else 'es'}."
            )
        weight, params, prior = None, {}, self.prior
        if sample_weight is not None:
            weight = validation._check_sample_weight(sample_weight, X, ensure_non_negative=True)
            prior /= weight[weight > 0].mean()
            if validation.has_fit_parameter(self.estimator, "sample_weight"):
                params["sample_weight"] = weight
        self.estimator_ = clone(self.estimator).fit(X, y, **params)
        if not np.array_equal(self.estimator_.classes_, self.classes_):
            raise InputError(
                f"y has the classes {self.classes_}, but the classifier was fitted to "
                f"{self.estimator_.classes_}."
            )
        X, y, groups = indexable(X, y, groups)
        folds = list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
        held_out = np.concatenate([self._held_out(X, y, params, *fold) for fold in folds])
        rows = np.concatenate([test for _, test in folds])
        weight = None if weight is None else weight[rows]
        self.recalibration_ = recalibrate(events[rows], held_out, weight, prior=prior)
        return self

    def _held_out(self, X: Any, y: Any, params: dict[str, Any], train: Any, test: Any) -> Floats:
        model = clone(self.estimator)
        own = {name: values[train] for name, values in params.items()}
        model.fit(*metaestimators._safe_split(model, X, y, train), **own)
        unseen, _ = metaestimators._safe_split(model, X, y, test, train)
        return predict(model, unseen, self.classes_.tolist())[:, 1]

    def predict_proba(self, X: Any) -> Floats:
        """The recalibrated probabilities, a column for each of ``classes_``."""
        validation.check_is_fitted(self)
        p = self.recalibration_(predict(self.estimator_, X, self.classes_.tolist())[:, 1])
        return np.column_stack([1 - p, p])

    def predict(self, X: Any) -> Array:
        """The likelier class."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
