"""Scorers and estimators, held against scikit-learn's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import propriety as pr
from propriety.integrations import NetworkEstimator, Recalibrator, scorer

X, Y = make_classification(300, 6, n_informative=3, weights=[0.7], random_state=0)
X3, Y3 = make_classification(300, 6, n_informative=4, n_classes=3, random_state=0)
WEIGHT = np.random.default_rng(0).uniform(0.2, 3, 300)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On problems this small, threads only wait for each other."""
    with threadpool_limits(1):
        yield


def scored(score, x, y):
    return score(GaussianNB().fit(x, y), x, y)


@pytest.mark.parametrize(("x", "y"), [(X, Y), (X, np.array(["z", "a"])[Y]), (X3, Y3)])
def test_log_and_brier_are_scikit_learns(x, y):
    pairs = {"neg_log_loss": pr.rules.log}
    pairs |= {} if y.dtype.kind == "U" else {"neg_brier_score": pr.rules.brier}
    for name, rule in pairs.items():
        ours = pickle.loads(pickle.dumps(scorer(rule)))
        found, expected = (
            cross_val_score(LogisticRegression(), x, y, scoring=one) for one in (ours, name)
        )
        assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("names", "event"),
    [
        ([0, 1], None),
        ([-1, 1], None),
        (["no", "Yes"], None),
        (["ok", "fraud"], "fraud"),
        ([2, 1], 1),
    ],
)
def test_the_event_is_found_wherever_it_sorts(names, event):
    acts = GaussianNB().fit(X, Y).predict_proba(X)[:, 1] > 0.2
    cost = np.mean(0.2 * (acts & (Y == 0)) + 0.8 * (~acts & (Y == 1)))
    score = scorer(pr.rules.threshold(0.2), event=event)
    assert scored(score, X, np.array(names)[Y]) == pytest.approx(-cost)


def test_classes_need_not_be_sorted():
    class Reversed:
        classes_ = np.array([1, 0])

        def predict_proba(self, x):
            return np.array([[0.9, 0.1], [0.2, 0.8]])

    assert scorer(pr.rules.brier)(Reversed(), [[0], [0]], [1, 0]) == pytest.approx(-0.025)


def test_an_order_is_never_taken_from_the_alphabet():
    grades = ["low", "medium", "high"]
    y = np.array(grades)[Y3]
    with pytest.raises(pr.InputError, match="labels="):
        scored(scorer(pr.rules.rps), X3, y)
    expected = scored(scorer(pr.rules.rps), X3, Y3)
    assert scored(scorer(pr.rules.rps, labels=grades), X3, y) == pytest.approx(expected)
    for names in (["ok", "fraud"], [1, 2]):
        with pytest.raises(pr.InputError, match="event="):
            scored(scorer(pr.rules.threshold(0.2)), X, np.array(names)[Y])


def test_a_rule_that_names_its_outcomes_is_matched_by_name(examples):
    score = scorer(pr.io.read_rule(examples / "screening.toml"))
    expected = scored(score, X, Y)
    for other in ("benign", "sound"):
        assert scored(score, X, np.array([other, "malignant"])[Y]) == pytest.approx(expected)


def test_a_class_absent_from_training_has_probability_zero():
    model = DummyClassifier().fit([[0], [0]], [0, 2])
    assert scorer(pr.rules.brier)(model, [[0]], [1]) == -1.5
    assert scorer(pr.rules.log)(model, [[0]], [1]) == -np.inf
    assert scorer(pr.rules.rps, labels=[0, 1, 2])(model, [[0]], [0]) == -0.5


def test_a_search_weights_the_scores():
    scoring = {"ours": scorer(pr.rules.log), "theirs": "neg_log_loss"}
    search = GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, scoring=scoring, refit=False)
    results = search.fit(X, Y, sample_weight=WEIGHT).cv_results_
    assert_allclose(results["mean_test_ours"], results["mean_test_theirs"])
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight=True)
        params = {"sample_weight": WEIGHT}
        routed = cross_val_score(model, X, Y, scoring=scoring["ours"], params=params)
    assert routed.mean() == pytest.approx(results["mean_test_theirs"][1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: scorer(3), "must be one Rule"),
        (lambda: scorer(pr.rules.power(2)), "unbounded"),
        (lambda: scored(scorer(pr.rules.threshold(0.2)), X3, Y3), "2 outcomes"),
        (lambda: scored(scorer(pr.rules.log, event="won"), X, Y), "one of two classes"),
        (lambda: scorer(pr.rules.log)(LinearSVC().fit(X, Y), X, Y), "predict_proba"),
        (lambda: scored(scorer(pr.rules.log), pd.DataFrame(X), pd.Series(Y)[::-1]), "index"),
        (lambda: Recalibrator(GaussianNB()).fit(pd.DataFrame(X), pd.Series(Y)[::-1]), "index"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pr.InputError, match=message):
        call()


def test_the_recalibrator_passes_scikit_learns_checks():
    results = check_estimator(Recalibrator(LogisticRegression(tol=1e-10), cv=2), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_with_no_prior_it_is_scikit_learns_isotonic_calibration():
    ours = Recalibrator(GaussianNB(), prior=0).fit(X, Y, WEIGHT)
    theirs = CalibratedClassifierCV(GaussianNB(), method="isotonic", ensemble=False)
    assert_allclose(ours.predict_proba(X), theirs.fit(X, Y, WEIGHT).predict_proba(X), atol=1e-12)


def test_a_fitted_classifier_is_recalibrated_without_certainty():
    names = np.array(["ok", "fraud"])
    model = GaussianNB().fit(X[:150], names[Y[:150]])
    ours = Recalibrator(FrozenEstimator(model)).fit(X[150:], names[Y[150:]])
    direct = pr.recalibrate(1 - Y[150:], model.predict_proba(X[150:])[:, 1])
    found = ours.predict_proba(X)
    assert_allclose(found[:, 1], direct(model.predict_proba(X)[:, 1]))
    assert found.min() > 0


@pytest.mark.filterwarnings("ignore:Columns that determine each other")
def test_the_network_passes_scikit_learns_checks():
    results = check_estimator(NetworkEstimator(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35


def test_the_network_is_the_ising_fit_and_can_be_tuned(examples):
    wine = pd.read_csv(examples / "wine_high_low.csv")
    estimator = NetworkEstimator(pr.rules.brier, select=None).fit(wine.iloc[:, :3])
    direct = pr.fit(pr.models.Ising(), wine.iloc[:, :3], pr.rules.brier)
    assert_allclose(estimator.weights_, direct.couplings)
    assert estimator.score(wine.iloc[:, :3]) == pytest.approx(-direct.objective / len(wine))
    shuffled = wine.sample(frac=1, random_state=0)
    search = GridSearchCV(NetworkEstimator(), {"gamma": [100, 0]}, cv=2).fit(shuffled)
    assert search.best_params_ == {"gamma": 0}


def test_copied_and_constant_columns_are_named(examples):
    wine = pd.read_csv(examples / "wine_high_low.csv").iloc[:, :2]
    with pytest.warns(UserWarning, match="'alcohol' with 'opposite'"):
        weights = NetworkEstimator().fit(wine.assign(opposite=1 - wine["alcohol"])).weights_
    assert np.argwhere(~np.isfinite(weights)).tolist() == [[0, 2], [2, 0]]
    with pytest.raises(pr.EstimateError, match="'same' is constant"):
        NetworkEstimator().fit(wine.assign(same=1))


def test_a_scorer_takes_a_column_of_labels():
    model, scoring = GaussianNB().fit(X, Y), scorer(pr.rules.brier)
    assert scoring(model, X, pd.DataFrame({"y": Y})) == scoring(model, X, Y)


@pytest.mark.parametrize(
    ("cv", "groups"), [(TimeSeriesSplit(3), None), (GroupKFold(3), np.arange(300) % 7)]
)
def test_recalibration_takes_folds_by_time_or_group(cv, groups):
    folds = list(cv.split(X, Y, groups))
    p = np.concatenate([GaussianNB().fit(X[a], Y[a]).predict_proba(X[b])[:, 1] for a, b in folds])
    expected = pr.recalibrate(np.concatenate([Y[b] for _, b in folds]), p)
    fitted = Recalibrator(GaussianNB(), cv=cv).fit(X, Y, groups=groups)
    assert_allclose(fitted.recalibration_(p), expected(p))
