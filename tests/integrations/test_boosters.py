"""Rules as objectives, in both interfaces of LightGBM and XGBoost."""

import pickle

import lightgbm
import numpy as np
import pytest
import sklearn
import xgboost
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.model_selection import cross_validate

import propriety as pr
from propriety.integrations import BoostedClassifier, objective

pytestmark = pytest.mark.filterwarnings("ignore:Training starts at")
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 3, (3000, 1)).astype(float)
Y = (RANDOM.random(3000) < np.array([0.03, 0.15, 0.6])[X[:, 0].astype(int)]).astype(int)
WEIGHT = np.where(Y, 1.0, RANDOM.uniform(0.5, 2, 3000))
RULES = [
    pr.rules.log,
    pr.rules.brier,
    pr.rules.spherical,
    pr.rules.boosting,
    pr.rules.beta(2, 18),
    1e6 * pr.rules.between(0.1, 0.2),
]


def lightgbm_train(target, rounds):
    params = {"objective": target, "learning_rate": 0.5, "verbose": -1, "num_threads": 1}
    data, history = lightgbm.Dataset(X, Y, weight=WEIGHT), {}
    record = [lightgbm.record_evaluation(history)]
    model = lightgbm.train(
        params, data, rounds, [data], feval=target.lightgbm_metric, callbacks=record
    )
    return model.predict(X, raw_score=True), history["training"]["scaled_score"][-1]


def lightgbm_classifier(target, rounds):
    model = lightgbm.LGBMClassifier(
        objective=target, n_estimators=rounds, learning_rate=0.5, verbose=-1, n_jobs=1
    )
    watched = {"eval_X": X, "eval_y": Y, "eval_sample_weight": [WEIGHT]}
    model.fit(X, Y, sample_weight=WEIGHT, eval_metric=target.lightgbm_metric, **watched)
    (history,) = model.evals_result_.values()
    margin = pickle.loads(pickle.dumps(model)).predict(X, raw_score=True)
    return margin, history["scaled_score"][-1]


def xgboost_train(target, rounds):
    data, history = xgboost.DMatrix(X, Y, weight=WEIGHT, nthread=1), {}
    watched = {"evals": [(data, "own")], "evals_result": history, "verbose_eval": False}
    params = {"objective": "binary:logistic", "eta": 0.5, "min_child_weight": 0, "nthread": 1}
    model = xgboost.train(
        params, data, rounds, obj=target, custom_metric=target.xgboost_metric, **watched
    )
    return model.predict(data, output_margin=True), history["own"]["scaled_score"][-1]


def xgboost_classifier(target, rounds):
    model = xgboost.XGBClassifier(
        objective=target,
        eval_metric=target.scaled_score,
        min_child_weight=0,
        n_estimators=rounds,
        learning_rate=0.5,
        n_jobs=1,
    )
    watched = {"eval_set": [(X, Y)], "sample_weight_eval_set": [WEIGHT], "verbose": False}
    model.fit(X, Y, sample_weight=WEIGHT, **watched)
    margin = pickle.loads(pickle.dumps(model)).predict(X, output_margin=True)
    assert_allclose(model.predict_proba(X)[:, 1], target.probability(margin), rtol=1e-5)
    return margin, model.evals_result_["validation_0"]["scaled_score"][-1]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
@pytest.mark.parametrize(
    "train", [lightgbm_train, lightgbm_classifier, xgboost_train, xgboost_classifier]
)
def test_every_rule_trains_to_the_weighted_frequencies(train, rule):
    target = objective(rule)
    margin, reported = train(target, 20)
    p, group = target.probability(margin), X[:, 0].astype(int)
    frequency = np.bincount(group, WEIGHT * Y) / np.bincount(group, WEIGHT)
    assert_allclose(p, frequency[group], atol=0.005)
    assert reported == pytest.approx(target.scale * rule.mean_score(Y, p, WEIGHT), rel=1e-4)


def test_the_log_rule_is_lightgbms_own_objective():
    params = {"objective": "binary", "boost_from_average": False, "learning_rate": 0.5}
    own = lightgbm.train(
        params | {"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, Y, weight=WEIGHT), 3
    )
    margin, _ = lightgbm_train(objective(pr.rules.log), 3)
    assert_allclose(margin, own.predict(X, raw_score=True), rtol=1e-5)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_the_slope_and_the_expected_curvature_match_differences(rule):
    target, t, step = objective(rule, log_share=0.1), np.linspace(-4, 3, 15), 1e-4
    mixture = 0.9 * target.scale * rule + 0.1 * pr.rules.log
    p, expected = expit(t), 0.0
    for y, chance in [(0, 1 - p), (1, p)]:
        low, here, high = (mixture.score([y], expit(t + k * step)) for k in (-1, 0, 1))
        gradient, curvature = target(np.full(len(t), y), t)
        assert_allclose(gradient, (high - low) / (2 * step), rtol=1e-5)
        expected += chance * (high - 2 * here + low) / step**2
    assert_allclose(curvature, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_extreme_margins_stay_within_single_precision(rule):
    gradient, curvature = objective(rule)([0, 1, 0, 1], [1e4, 1e4, -1e4, -1e4])
    assert np.abs(gradient).max() < 1e10
    assert (curvature > 0).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: objective(pr.rules.threshold(0.2)), "differentiable"),
        (lambda: objective(pr.rules.power(2)), "unbounded"),
        (lambda: objective(pr.rules.between(0.2, 0.2 + 1e-9)), "too narrow"),
        (lambda: objective(pr.rules.log, log_share=2), "log_share"),
        (lambda: objective(pr.rules.log)([1, 2], [0.0, 0.0]), "0 or 1"),
        (lambda: objective(pr.rules.log)([0, 1], np.zeros((2, 3))), "two classes"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pr.InputError, match=message):
        call()


def test_a_metric_refuses_the_probabilities_of_a_built_in_objective():
    params = {"objective": "binary", "verbose": -1, "num_threads": 1}
    data = lightgbm.Dataset(X, Y)
    with pytest.raises(pr.InputError, match="look like probabilities"):
        lightgbm.train(params, data, 1, [data], feval=objective(pr.rules.log).lightgbm_metric)


def test_lightgbms_log_odds_can_be_scored_and_recalibrated():
    target = objective(pr.rules.brier)
    model = lightgbm.LGBMClassifier(objective=target, n_estimators=3, verbose=-1, n_jobs=1)
    p = target.probability(model.fit(X, Y).predict(X, raw_score=True))
    assert pr.integrations.scorer(pr.rules.brier)(model, X, Y) == pytest.approx(
        -np.mean((p - Y) ** 2)
    )
    recalibrated = pr.integrations.Recalibrator(model, cv=2).fit(X, Y)
    assert recalibrated.predict_proba(X)[:, 1].mean() == pytest.approx(Y.mean(), abs=0.02)


BOOSTERS = {
    "lightgbm": lightgbm.LGBMClassifier(learning_rate=0.03, num_leaves=8, verbose=-1, n_jobs=1),
    "xgboost": xgboost.XGBClassifier(learning_rate=0.03, max_depth=3, n_jobs=1),
}
each_booster = pytest.mark.parametrize("booster", BOOSTERS.values(), ids=BOOSTERS)


def rare_events(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3))
    return x, (rng.random(n) < expit(x[:, 0] - 5.08)).astype(int)


@each_booster
@pytest.mark.parametrize("rule", ["log", "brier", "beta:2,18", "beta:2,98"])
@pytest.mark.filterwarnings("error:Training starts at")
def test_the_classifier_forecasts_a_rare_event_at_its_base_rate(booster, rule):
    (x, y), (new, _) = rare_events(20_000, 0), rare_events(20_000, 1)
    forecast = BoostedClassifier(booster, rule).fit(x, y).predict_proba(new)[:, 1]
    assert y.mean() == pytest.approx(0.01, abs=0.002)
    assert forecast.mean() == pytest.approx(y.mean(), rel=0.1)


@each_booster
def test_the_classifier_predicts_with_the_trees_that_validation_chose(booster):
    (x, y), (x_val, y_val) = rare_events(2000, 0), rare_events(4000, 1)
    words = np.array(["well", "ill"])  # The event sorts first.
    model = BoostedClassifier(booster, "beta:2,18", event="ill", patience=10)
    model.fit(x, words[y], X_val=x_val, y_val=words[y_val])
    (history,) = model.estimator_.evals_result_.values()
    scores, target = history["scaled_score"], objective("beta:2,18")
    forecast = pickle.loads(pickle.dumps(model)).predict_proba(x_val)[:, 0]
    forecast = expit(logit(forecast) - model.shift_)
    assert np.argmin(scores) == len(scores) - 11
    assert target.scale * target.rule.mean_score(y_val, forecast) == pytest.approx(
        min(scores), abs=1e-6
    )
    assert set(model.predict(x_val)) == {"well"}


@each_booster
def test_the_classifier_takes_routed_weights(booster):
    with sklearn.config_context(enable_metadata_routing=True):
        model = BoostedClassifier(booster).set_fit_request(sample_weight=True)
        options = {"scoring": pr.integrations.scorer("log"), "return_estimator": True}
        splits, weights = [(np.arange(3000), np.arange(9))], {"sample_weight": 1 + 3.0 * Y}
        (fitted,) = cross_validate(model, X, Y, params=weights, cv=splits, **options)["estimator"]
    assert fitted.predict_proba(X)[:, 1] == pytest.approx(
        (np.bincount(X[:, 0].astype(int), 4 * Y) / np.bincount(X[:, 0].astype(int), 1 + 3 * Y))[
            X[:, 0].astype(int)
        ],
        abs=0.03,
    )


def test_the_objective_alone_warns_of_starting_far_from_the_base_rate():
    with pytest.warns(
        UserWarning, match="starts at a probability of 0.5 but the base rate is 0.01"
    ):
        objective("log")(np.arange(100) == 0, np.zeros(100))


@pytest.mark.parametrize("labels", [Y, 1 - Y, X[:, 0] > 0])
def test_a_metric_refuses_a_built_in_objective_at_any_base_rate(labels):
    target, data = objective("brier"), xgboost.DMatrix(X, labels, nthread=1)
    watched = {"evals": [(data, "own")], "custom_metric": target.xgboost_metric}
    with pytest.raises(pr.InputError, match="look like probabilities"):
        xgboost.train({"objective": "binary:logistic"}, data, 2, verbose_eval=False, **watched)
    data = lightgbm.Dataset(X, labels)
    with pytest.raises(pr.InputError, match="look like probabilities"):
        lightgbm.train({"objective": "binary"}, data, 2, [data], feval=target.lightgbm_metric)
