"""The value of experiments, Blackwell's order, and elicitation."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import propriety as pr

R, D = pr.rules, pr.decisions
TEST = [[0.7, 0.3], [0.2, 0.8]]
NAMED = {"rain": {"falls": 0.8, "steady": 0.2}, "dry": {"steady": 0.7, "falls": 0.3}}
UMBRELLA = R.from_decision([[-2, -1], [0, -4]], labels=["dry", "rain"], event="rain")


@pytest.mark.parametrize(
    ("rule", "expected"), [(R.brier, 0.0445454545), (R.log, 0.1104130752), (UMBRELLA, 0.3)]
)
def test_worked_values(rule, expected):
    for prior, likelihood in [
        ([0.7, 0.3], TEST),
        (0.3, TEST),
        ({"rain": 0.3, "dry": 0.7}, NAMED),
        (pd.Series({"dry": 0.7, "rain": 0.3}), pd.DataFrame(NAMED).T),
        ([0.3, 0.7], NAMED),
    ]:
        found = pr.value_of_information(prior, likelihood, rule)
        assert type(found) is float
        assert found == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("event", ["rain", "dry"])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_plan_says_what_to_do_after_each_signal(frame, event):
    table = frame({"action": ["take", "leave"], "rain": [1, 4], "dry": [2, 0]})
    rule, prior = R.from_decision(loss=table, event="rain"), {"rain": 0.3, "dry": 0.7}
    assert D.rank_experiments(prior, {"glass": NAMED}, rule, event=event).plan == [
        {"after": "no experiment", "chance": None, "action": "leave"},
        {"after": "glass: falls", "chance": pytest.approx(0.45), "action": "take"},
        {"after": "glass: steady", "chance": pytest.approx(0.55), "action": "leave"},
    ]
    assert len(D.rank_experiments(prior, {"glass": NAMED}, rule, {"glass": 9}).plan) == 1
    assert D.rank_experiments(prior, {"glass": NAMED}, R.brier).plan == []


def test_the_plan_matches_three_states_by_name():
    rule = R.from_decision(loss={f"bet {a}": {b: a != b for b in "xyz"} for a in "xyz"})
    seen = {a: {b: a == b for b in "xyz"} for a in "xyz"}
    plan = D.rank_experiments({"y": 0.5, "z": 0.3, "x": 0.2}, {"look": seen}, rule).plan
    assert [row["action"] for row in plan] == ["bet y", "bet x", "bet y", "bet z"]


def test_a_rule_may_be_spelt_but_a_file_must_be_read():
    for call in lambda r: D.elicit(r).records(), lambda r: pr.value_of_information(0.3, TEST, r):
        assert call("beta:2,8") == call(R.beta(2, 8))
        with pytest.raises(pr.InputError, match="read_rule"):
            call("costs.toml")


def test_value_is_the_gain_in_utility_from_acting_on_the_signal():
    rng = np.random.default_rng(0)
    utility, prior = rng.normal(size=(6, 4)), np.array([0.3, 0.3, 0.4, 0])
    likelihood = np.column_stack([rng.dirichlet(np.full(5, 0.3), 4), np.zeros(4)])
    gain = ((utility * prior) @ likelihood).max(axis=0).sum() - (utility @ prior).max()
    assert gain > 0
    assert pr.value_of_information(prior, likelihood, R.from_decision(utility)) == pytest.approx(
        gain
    )


def test_an_asymmetric_rule_must_be_told_the_event():
    prior, rule = {"rain": 0.3, "dry": 0.7}, 5 * R.threshold(0.4)
    with pytest.raises(pr.InputError, match="which of 'rain' and 'dry' is the event"):
        pr.value_of_information(prior, NAMED, rule)
    assert pr.value_of_information(prior, NAMED, rule, event="rain") == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("prior", "likelihood", "message"),
    [
        (0.3, [[0.7, 0.3], [0.3, 0.8]], "the row for state 1 sums to 1.1"),
        (0.3, [[0.7, 0.2], [0.3, 0.8]], "transpose it"),
        (0.3, [[70, 30], [20, 80]], r"lie in \[0, 1\]"),
        (0.3, [0.7, 0.3], "a row for each of two or more states"),
        (0.3, NAMED, "give the prior by name"),
        ([0.5, 0.4], TEST, "prior must sum to 1"),
        ([0.5, 0.3, 0.2], TEST, "a row for each of the 3 states"),
        ({"rain": 0.3, "fine": 0.7}, NAMED, "has rows for 'rain' and 'dry'"),
    ],
)
def test_bad_experiments_are_refused(prior, likelihood, message):
    with pytest.raises(pr.InputError, match=message):
        pr.value_of_information(prior, likelihood, R.brier)


def check(proof, prior, first, second):
    """Verify a proof from its own numbers."""
    if proof.holds:
        assert proof.garbling.min() >= 0
        np.testing.assert_allclose(proof.garbling.sum(axis=1), 1)
        np.testing.assert_allclose(first @ proof.garbling, second, atol=1e-7)
        return
    ours, theirs = (((proof.loss * prior) @ x).min(axis=0).sum() for x in (first, second))
    assert theirs < ours
    values = [pr.value_of_information(prior, x, proof.rule) for x in (first, second)]
    assert values == pytest.approx(proof.values)
    assert values[1] - values[0] == pytest.approx(ours - theirs)


@pytest.mark.parametrize("states", [2, 3, 5])
def test_every_verdict_comes_with_a_valid_proof(states):
    rng = np.random.default_rng(states)
    for trial in range(20):
        prior = rng.dirichlet(np.ones(states))
        a, b = (rng.dirichlet(np.full(rng.integers(2, 7), 0.4), states) for _ in "ab")
        if trial % 2:
            b = a @ rng.dirichlet(np.full(3, 0.2), a.shape[1])
        found = D.blackwell(a, b, prior)
        assert found.forward.holds or not trial % 2
        check(found.forward, prior, a, b)
        check(found.backward, prior, b, a)


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("shares", [(0.48, 0.52), (0.3, 0.5, 0.6), np.linspace(0, 1, 21)])
def test_a_large_poll_beats_a_small_one(shares, size):
    large, small = (D.Experiment.of([[s, 1 - s] for s in shares], n) for n in (10_000, size))
    expected = stats.binom.pmf(np.arange(10_001), 10_000, np.array(shares)[:, None])
    np.testing.assert_allclose(large.likelihood, expected, atol=1e-11)
    found, prior = D.blackwell(large, small), np.full(len(shares), 1 / len(shares))
    assert found.dominant == "first"
    check(found.forward, prior, large.likelihood, small.likelihood)
    check(found.backward, prior, small.likelihood, large.likelihood)


@pytest.mark.parametrize(
    ("shares", "sizes"), [((0.48, 0.52), (1000, 100)), ((0.3, 0.5, 0.6), (10_000, 10))]
)
def test_polls_given_as_bare_likelihoods(shares, sizes):
    large, small = (stats.binom.pmf(np.arange(n + 1), n, np.c_[list(shares)]) for n in sizes)
    found = D.blackwell(large, small)
    assert found.dominant == "first"
    check(found.forward, found.prior, large, small)


def test_better_on_every_pair_of_states_need_not_be_better():
    # The first tells any two states apart as well as the second, but cannot pick one from three.
    first, second = (1 - np.eye(3)) / 2, (1 + 1.5 * np.eye(3)) / 4.5
    for pair in [0, 1], [1, 2], [0, 2]:
        assert D.blackwell(first[pair], second[pair]).dominant == "first"
    found = D.blackwell(first, second)
    assert found.dominant is None
    check(found.forward, found.prior, first, second)


def test_relabelling_and_splitting_signals_changes_nothing():
    found = D.blackwell(TEST, [[0.1, 0.2, 0.7, 0], [0.8 / 3, 1.6 / 3, 0.2, 0]])
    assert (found.forward.holds, found.backward.holds, found.dominant) == (True, True, None)
    assert "equally valuable" in found.text()


def test_a_rare_signal_counts():
    assert D.blackwell([[1, 0], [1, 0]], [[1, 0], [1 - 1e-6, 1e-6]]).dominant == "second"


def test_an_impossible_state_does_not_count():
    a, b = [[1, 0], [0, 1], [0, 1]], [[0.6, 0.4], [0.4, 0.6], [1, 0]]
    assert D.blackwell(a, b).dominant is None
    assert D.blackwell(a, b, [0.5, 0.5, 0]).dominant == "first"


def test_ranking_is_net_of_cost():
    tests = {"oracle": np.eye(2), "barometer": TEST, "coin": np.full((2, 2), 0.5)}
    found = D.rank_experiments(0.3, tests, UMBRELLA, {"oracle": 0.8, "barometer": 0.1})
    assert [row["net"] for row in found.records()] == pytest.approx([0.2, 0.1, 0])
    assert (found.best, found.perfect) == ("barometer", pytest.approx(0.9))
    assert [pair.dominant for pair in found.pairs] == ["oracle", "barometer", "oracle"]
    assert pickle.loads(pickle.dumps(found)).text() == found.text()
    assert D.rank_experiments(0.3, tests, UMBRELLA, dict.fromkeys(tests, 1)).best is None
    with pytest.raises(pr.InputError, match="costs for orcale"):
        D.rank_experiments(0.3, tests, UMBRELLA, {"orcale": 1})


def test_the_plot_by_threshold_shows_values():
    from matplotlib.figure import Figure

    found = D.rank_experiments(0.3, {"test": TEST}, R.brier)
    q, drawn = found.plot_thresholds(Figure().add_subplot()).lines[1].get_xydata()[:-1:50].T
    expected = [pr.value_of_information(0.3, TEST, R.threshold(x)) for x in q]
    np.testing.assert_allclose(drawn, expected, atol=1e-14)


def test_the_value_command(cli, examples):
    status, out, _ = cli("value", examples / "scans.toml", "--json")
    found = json.loads(out)
    # Blind, a rescan loses 12.3. After ultrasound: biopsy 0.135·15, or rescan 0.765·2 + 0.015·105.
    assert (status, found["best"], found["states"]) == (0, "ultrasound", ["benign", "malignant"])
    assert found["experiments"][0]["net"] == pytest.approx(12.3 - 2.025 - 3.105 - 1)
    assert [pair["dominant"] for pair in found["pairs"]] == [None, "ultrasound", "MRI"]


def test_a_schedule_pays_from_nothing_to_the_prize():
    brier, log = D.elicit(R.brier, prize=100), D.elicit(R.log, prize=100)
    assert brier.pay([1, 0.7]) == pytest.approx(np.array([[0, 100], [51, 91]]))
    assert brier.cost(0.7, 0.9) == pytest.approx(100 * 0.2**2)
    assert log.pay(0.99) == pytest.approx([0, 100], abs=1e-12)
    assert log.cost(0.7, 0.9) == pytest.approx(np.subtract(*log.pay([0.7, 0.9]) @ [0.3, 0.7]))
    assert log.best_report(0.37) == 0.37
    assert "unbounded" in log.notes[0]
    assert D.elicit(R.spherical, 3).records()[-1]["pay if 2"] == 1
    with pytest.raises(pr.InputError, match="finite scores"):
        D.elicit(R.log, reports=[0, 0.5])


def test_an_improper_rule_pays_for_exaggeration():
    absolute = D.elicit(R.absolute(2))
    assert absolute.best_report(0.6) == 1
    assert absolute.cost(0.6, 1) == pytest.approx(-0.08)
    # The best Euclidean report is the geometric median, where the pulls of the corners balance.
    belief = np.array([0.4, 0.35, 0.25])
    away = D.elicit(R.euclidean(3)).best_report(belief) - np.eye(3)
    np.testing.assert_allclose(belief / np.linalg.norm(away, axis=1) @ away, 0, atol=1e-6)
