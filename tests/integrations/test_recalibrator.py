"""``Recalibrator`` with several classes, and under metadata routing."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from propriety.integrations import Recalibrator

X, Y = make_classification(300, 6, n_informative=4, n_classes=3, random_state=0)
WEIGHT = np.random.default_rng(0).uniform(0.2, 3, 300)


def theirs(estimator, **options):
    return CalibratedClassifierCV(estimator, ensemble=False, **{"method": "isotonic"} | options)


@pytest.mark.parametrize("method", ["isotonic", "temperature"])
def test_three_classes_agree_with_scikit_learn(method):
    if method == "temperature":
        pytest.importorskip("sklearn", "1.8")
    ours = Recalibrator(GaussianNB(), method=method, prior=0).fit(X, Y, WEIGHT)
    expected = theirs(GaussianNB(), method=method).fit(X, Y, WEIGHT).predict_proba(X)
    assert_allclose(ours.predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["sample_weight", "importance"])
def test_routed_weights_and_groups_reach_a_pipeline_and_its_folds(name):
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        inner = make_pipeline(scaler, GaussianNB().set_fit_request(sample_weight=name))
        given = {name: WEIGHT, "groups": np.arange(300) % 7}
        ours = Recalibrator(inner, cv=GroupKFold(3), prior=0).fit(X, Y > 0, **given)
        direct = sklearn.clone(inner).fit(X, Y > 0, **{name: WEIGHT})
        assert_allclose(ours.estimator_.predict_proba(X), direct.predict_proba(X))

        folds = list(GroupKFold(3).split(X, Y, given["groups"]))
        if name == "sample_weight":
            expected = theirs(inner, cv=folds).fit(X, Y > 0, WEIGHT).predict_proba(X)
            assert_allclose(ours.predict_proba(X), expected, atol=1e-12)
        outer = make_pipeline(scaler, sklearn.clone(ours).set_fit_request(sample_weight=True))
        assert_allclose(outer.fit(X, Y > 0, **given).predict_proba(X), ours.predict_proba(X))


def test_weights_are_never_dropped_in_silence():
    inner = make_pipeline(StandardScaler(), LogisticRegression())
    with pytest.warns(UserWarning, match="only the map"):
        Recalibrator(inner).fit(X, Y, WEIGHT)
    unset = sklearn.exceptions.UnsetMetadataPassedError
    with sklearn.config_context(enable_metadata_routing=True), pytest.raises(unset):
        Recalibrator(inner).fit(X, Y, WEIGHT)
