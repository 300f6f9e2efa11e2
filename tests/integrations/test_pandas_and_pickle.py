"""Across the whole API: pandas indexes must agree, and results and rules pickle."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import propriety as pr
from propriety import models, rules

RANDOM = np.random.default_rng(0)
N = 60
P = pd.Series(RANDOM.uniform(0.1, 0.9, N), name="p")
Y = pd.Series(RANDOM.random(N) < P, name="y").astype(int)
W = pd.Series(RANDOM.integers(1, 4, N), name="w")
BOTH = pd.DataFrame({0: 1 - P, 1: P})
FRAME = pd.DataFrame({"y": Y, "p": P, "w": W, "z": RANDOM.integers(0, 2, N)})
BINARY = FRAME[["y", "z"]]
TWO = {"a": P, "b": P**2}
PRIOR = pd.Series([0.3, 0.7], ["rain", "dry"])
LIKELIHOOD = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], PRIOR.index)

# Each call passes one of its arguments through ``moved``.
CALLS = {
    "score": lambda moved: rules.brier.score(Y, moved(P)),
    "score of a frame": lambda moved: rules.brier.score(Y, moved(BOTH)),
    "mean_score": lambda moved: rules.log.mean_score(moved(Y), P),
    "mean_score weight": lambda moved: rules.log.mean_score(Y, P, moved(W)),
    "divergence": lambda moved: rules.log.divergence(BOTH, moved(BOTH)),
    "expected_score": lambda moved: rules.log.expected_score(BOTH, moved(BOTH)),
    "from_log_odds": lambda moved: rules.log.from_log_odds(Y, moved(P)),
    "from_log_weights": lambda moved: rules.log.from_log_weights(Y, moved(BOTH)),
    "evaluate": lambda moved: pr.evaluate(Y, moved(P)),
    "evaluate weight": lambda moved: pr.evaluate("y", "p", data=FRAME, weight=moved(W)),
    "evaluate by": lambda moved: pr.evaluate(Y, P, by=moved(W)),
    "accumulator": lambda moved: pr.Accumulator().update(Y, moved(P)),
    "murphy": lambda moved: pr.murphy(Y, P, moved(W)),
    "recalibrate": lambda moved: pr.recalibrate(Y, moved(P)),
    "compare": lambda moved: pr.compare(Y, {"a": P, "b": moved(P**2)}),
    "compare time": lambda moved: pr.compare(Y, TWO, time=moved(P)),
    "compare cluster": lambda moved: pr.compare(Y, TWO, cluster=moved((20 * P).round())),
    "trust": lambda moved: pr.trust(PRIOR, PRIOR, moved(PRIOR)),
    "ising weight": lambda moved: pr.fit(models.Ising(), BINARY, weight=moved(W)),
    "ising cluster": lambda moved: pr.fit(models.Ising(), BINARY, cluster=moved((20 * P).round())),
    "ising columns": lambda moved: pr.fit(models.Ising(), {"y": Y, "z": moved(FRAME["z"])}),
    "counts": lambda moved: pr.fit(models.Counts("w ~ p"), FRAME, frequency=moved(W)),
    "bootstrap": lambda moved: pr.bootstrap(models.Ising(), BINARY, weight=moved(W), resamples=5),
    "population": lambda moved: pr.population_size(captures=W, exposure=moved(P)),
    "population by": lambda moved: pr.population_size(data=FRAME, count="w", by=moved(Y)),
}


@pytest.mark.parametrize("name", CALLS)
def test_indexes_that_disagree_are_refused(name):
    with pytest.raises(pr.InputError, match="same index"):
        CALLS[name](lambda values: values.iloc[::-1])


@pytest.mark.parametrize("name", CALLS)
def test_indexes_that_agree_give_a_result_that_pickles(name):
    result = CALLS[name](lambda values: values.copy())
    assert type(pickle.loads(pickle.dumps(result))) is type(result)
    if hasattr(result, "to_dict"):
        assert pr.io.to_json(pickle.loads(pickle.dumps(result))) == pr.io.to_json(result)


@pytest.mark.parametrize(
    "make",
    [
        lambda: pr.fit(models.Lattice(), RANDOM.integers(2, size=(12, 12))),
        lambda: rules.brier.describe(),
        lambda: pr.check.proper(lambda x, p: -p[x]),
        lambda: pr.decisions.blackwell(LIKELIHOOD, np.eye(2)),
        lambda: pr.decisions.elicit(rules.brier),
    ],
)
def test_other_results_pickle(make):
    result = make()
    assert pr.io.to_json(pickle.loads(pickle.dumps(result))) == pr.io.to_json(result)


def test_states_are_matched_by_name():
    value = pr.value_of_information(PRIOR, LIKELIHOOD, rules.brier)
    assert pr.value_of_information(PRIOR, LIKELIHOOD[::-1], rules.brier) == pytest.approx(value)


def test_built_in_rules_pickle(examples):
    table = rules.from_decision(loss=[[0, 3], [1, 0]])
    for rule in [
        *(rules.brier, rules.log, rules.spherical, rules.rps, rules.boosting, table),
        *(rules.beta(2, 3), rules.power(0.3), rules.threshold(0.2), rules.between(0.1, 0.3)),
        rules.schervish(lambda q: 1 / q, {0.4: 2.0}),
        rules.from_thresholds(lambda q: 2 * q, lambda q: 1 + q),
        rules.from_problems([table, rules.threshold(0.6)], [0.5, 0.5]),
        rules.brier + 2 * rules.threshold(0.4),
        pr.io.read_rule(examples / "biopsy.toml"),
        pr.io.read_rule(examples / "screening.toml"),
    ]:
        copy = pickle.loads(pickle.dumps(rule))
        assert copy.name == rule.name
        assert_array_equal(copy.losses(BOTH), rule.losses(BOTH))
