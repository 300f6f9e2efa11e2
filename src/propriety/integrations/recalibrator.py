"""Recalibration as a scikit-learn classifier."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np

from propriety._base.errors import InputError, require
from propriety._base.partitions import is_dask
from propriety._base.types import Array, Floats
from propriety.data.alignment import check_indexes
from propriety.forecasts.reliability.recalibration import Method, recalibrate
from propriety.integrations.scorers import predict, require_probabilities
from propriety.rules.base import Rule

require("sklearn", "sklearn", "Recalibrator")

from sklearn import get_config, utils  # noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone  # noqa: E402
from sklearn.frozen import FrozenEstimator  # noqa: E402
from sklearn.model_selection import check_cv, cross_validate  # noqa: E402
from sklearn.utils import metadata_routing as routing  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402


class Recalibrator(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier, with its probabilities passed through ``pr.recalibrate``.

    The map is fitted to out-of-fold forecasts, and the classifier is then fitted to every row. To
    recalibrate one that is fitted already, wrap it in ``FrozenEstimator`` and fit on new rows.

    Args:
        estimator: A classifier with ``predict_proba``.
        method: ``"isotonic"``, ``"temperature"``, ``"offsets"`` or ``"matrix"``.
        rule: The rule that the last three methods minimise.
        cv: The folds, as in ``cross_val_score``. They need not cover every row.
        prior: The pseudo-observation that keeps isotonic probabilities off 0 and 1; 0 for none. As
            elsewhere in scikit-learn, a ``sample_weight`` of 2 counts as two rows.

    Attributes:
        estimator_: The fitted classifier.
        recalibration_: The map. With two classes it is for the probability of ``classes_[1]``.

    Examples:
        >>> from sklearn.naive_bayes import GaussianNB
        >>> X, y = [[0], [1], [2], [3], [6], [7], [8], [9]], [0, 0, 0, 0, 1, 1, 1, 1]
        >>> bool(Recalibrator(GaussianNB(), cv=2).fit(X, y).predict_proba([[20]])[0, 1] < 1)
        True
    """

    # Groups are only passed on, to a splitter that asks for them.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def __init__(
        self,
        estimator: Any,
        *,
        method: Method = "isotonic",
        rule: Rule | str = "log",
        cv: Any = 5,
        prior: float = 0.5,
    ) -> None:
        self.estimator, self.method, self.rule = estimator, method, rule
        self.cv, self.prior = cv, prior

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Fit the map and the classifier.

        The map uses ``sample_weight``. With metadata routing, the classifier and the folds get what
        they request. Without it, the folds get ``groups`` and the classifier gets the rest.
        """
        check_indexes(X, y, sample_weight, groups)
        require_probabilities(self.estimator)
        X, y = validation.validate_data(self, X, y, skip_check_array=True)
        y = validation.column_or_1d(y, warn=True)
        validation.assert_all_finite(y, input_name="y")
        multiclass.check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("Recalibration needs two or more classes, and y has 1 class.")
        weight = None if sample_weight is None else _weights(sample_weight, len(y))
        X, y, groups = utils.indexable(*(x.compute() if is_dask(x) else x for x in (X, y, groups)))
        for_fit, for_folds, unrouted = self._routed(weight, groups, params)
        self.estimator_ = clone(self.estimator).fit(X, y, **for_fit)
        if not np.array_equal(self.estimator_.classes_, self.classes_):
            raise InputError(
                f"y has the classes {self.classes_}, but the classifier was fitted to "
                f"{self.estimator_.classes_}."
            )
        folds = list(check_cv(self.cv, y, classifier=True).split(X, y, **for_folds))
        forecasts: list[Floats] = []

        def keep(model: Any, unseen: Any, outcome: Any) -> float:
            forecasts.append(self._forecast(model, unseen))
            return 0.0

        # cross_val_predict would refuse folds that do not cover every row, as those in time do not.
        cross_validate(
            self.estimator, X, y, cv=folds, scoring=keep, params=unrouted, error_score="raise",
            n_jobs=1,
        )  # fmt: skip
        rows = np.concatenate([test for _, test in folds])
        self.recalibration_ = recalibrate(
            codes[rows],
            np.concatenate(forecasts),
            None if weight is None else weight[rows],
            method=self.method,
            rule=self.rule,
            prior=self.prior if weight is None else self.prior / weight[weight > 0].mean(),
        )
        return self

    def _routed(
        self, weight: Floats | None, groups: Any, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        """The keywords of the classifier's ``fit``, of ``split``, and of ``cross_validate``.

        The last are the first under the user's names, since ``cross_validate`` routes them again.
        """
        if weight is not None:
            params = params | {"sample_weight": weight}
        if get_config()["enable_metadata_routing"]:
            params = params if groups is None else params | {"groups": groups}
            routed = routing.process_routing(self, "fit", **params)
            used = routing.get_routing_for_object(self.estimator).consumes("fit", params)
            return routed.estimator.fit, routed.splitter.split, {key: params[key] for key in used}
        if weight is not None and not validation.has_fit_parameter(self.estimator, "sample_weight"):
            del params["sample_weight"]
            if not isinstance(self.estimator, FrozenEstimator):
                warnings.warn(
                    f"{type(self.estimator).__name__}.fit takes no sample_weight, so only the map "
                    "uses the weights. For a pipeline, enable metadata routing and request them.",
                    stacklevel=3,
                )
        return params, {"groups": groups}, params

    def get_metadata_routing(self) -> Any:
        """Metadata of ``fit`` goes to the classifier's ``fit`` and to the folds' ``split``."""
        fit, split = (routing.MethodMapping().add(caller="fit", callee=x) for x in ("fit", "split"))
        router = routing.MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(estimator=self.estimator, method_mapping=fit)
        return router.add(splitter=self.cv, method_mapping=split)

    def _forecast(self, model: Any, X: Any) -> Floats:
        p = predict(model, X, self.classes_.tolist())
        return p[:, 1] if len(self.classes_) == 2 else p

    def predict_proba(self, X: Any) -> Floats:
        """The recalibrated probabilities, a column for each of ``classes_``."""
        validation.check_is_fitted(self)
        p = self.recalibration_(self._forecast(self.estimator_, X))
        return p if p.ndim == 2 else np.column_stack([1 - p, p])

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = utils.get_tags(self.estimator).input_tags
        return tags


def _weights(given: Any, rows: int) -> Floats:
    weight = np.asarray(given, float)
    if weight.shape not in ((), (rows,)):
        raise InputError(f"sample_weight needs a number for each of {rows:,} rows: {weight.shape}.")
    if not (np.isfinite(weight).all() and weight.min() >= 0 and weight.any()):
        raise InputError("sample_weight must be finite and not negative, and not all zero.")
    return np.full(rows, weight)
