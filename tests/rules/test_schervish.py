"""Rules from measures and decision tables, and the measure behind a rule."""

import math
import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import propriety as pr

R = pr.rules
X = np.array([1e-40, 1e-9, 0.003, 0.2, 0.5, 0.81, 0.999, 1 - 1e-9])
UMBRELLA = {"take it": {"rain": -1, "dry": -2}, "leave it": {"rain": -4, "dry": 0}}
DENSITIES = {
    R.brier: lambda q: 2 + 0 * q,
    R.log: lambda q: 1 / (q * (1 - q)),
    R.spherical: lambda q: (q**2 + (1 - q) ** 2) ** -1.5,
    R.beta(2, 5): lambda q: q * (1 - q) ** 4,
    R.boosting: lambda q: (q * (1 - q)) ** -1.5,
    R.power(0.75): lambda q: q**-1.25 * (1 - q) ** -1.75,
}


def both(rule, x):
    """(g0, g1) at each forecast."""
    return rule.score([[0, 1]], np.asarray(x)[:, None])


@pytest.mark.parametrize("rule", DENSITIES, ids=lambda rule: rule.name)
def test_named_rules_and_their_densities_give_each_other(rule):
    built, q = R.schervish(DENSITIES[rule]), X[1:-1]
    np.testing.assert_allclose(both(built, X), both(rule, X), rtol=1e-8, atol=1e-12)
    np.testing.assert_allclose(rule.measure().density(q), DENSITIES[rule](q), rtol=1e-6)
    assert built.strictly_proper
    assert built.convex == rule.convex
    assert rule.measure().atoms == {}


@pytest.mark.parametrize("rule", [R.beta(300, 300), R.beta(-0.99, 80), R.power(-3), R.power(50)])
def test_a_steep_smooth_rule_has_no_atoms(rule):
    assert rule.measure().atoms == {}


def test_the_density_is_minus_the_entropys_second_derivative():
    rule, q, h = R.spherical + R.beta(3, 2), np.array([0.1, 0.45, 0.8]), 1e-4
    low, mid, high = (rule.entropy(np.column_stack([1 - x, x])) for x in (q - h, q, q + h))
    np.testing.assert_allclose(rule.measure().density(q), (2 * mid - low - high) / h**2, rtol=1e-5)


def test_the_exercise_and_the_worked_families():
    x = X[1:]
    expected = np.column_stack([x, x - 1 - np.log(x)])
    np.testing.assert_allclose(both(R.schervish(lambda q: 1 / q), x), expected, 1e-9, 1e-13)
    np.testing.assert_allclose(both(R.boosting, x)[:, 1], 2 * np.sqrt((1 - x) / x))
    np.testing.assert_allclose(both(R.beta(-0.5, -0.5), x), both(R.boosting, x))
    np.testing.assert_allclose(both(R.beta(-0.7, -0.3), x), both(R.power(0.3), x))


def test_a_density_with_jumps_against_mpmath():
    def m(q):
        return 0 if q < 0.123 else math.exp(q) if q < 0.7 else 1 / math.sqrt(1 - q)

    rule = R.schervish(m)
    for x in (0.05, 0.3, 0.9):
        cuts = [0.123, 0.7]
        g0 = mp.quad(lambda q: q * m(q), [0, *(c for c in cuts if c < x), x])
        g1 = mp.quad(lambda q: (1 - q) * m(q), [x, *(c for c in cuts if c > x), 1 - 1e-15])
        assert both(rule, [x])[0] == pytest.approx([float(g0), float(g1)], abs=1e-9)
    assert not rule.strictly_proper
    assert (rule + R.between(0, 0.2)).strictly_proper
    assert not (rule + R.between(0, 0.1)).strictly_proper


def test_a_density_is_called_only_while_the_rule_is_built():
    calls = []
    rule = R.schervish(lambda q: calls.append(len(q)) or 2 + 0 * q)
    before = len(calls)
    assert pickle.loads(pickle.dumps(rule)).mean_score([1, 0], [0.5, 0.5]) == pytest.approx(0.25)
    rule.score(np.ones(1000), np.linspace(0, 1, 1000))
    assert len(calls) == before
    assert rule.accuracy < 1e-12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"density": lambda q: q - 0.5}, r"not negative .* at q = 0\.4.*reward a wrong"),
        ({"density": lambda q: q**-2.0}, "grows too fast towards q = 0"),
        ({"density": lambda q: np.abs(q - 0.3) ** -0.9}, "relative accuracy|finite"),
        ({"density": 0}, "0 wherever it was sampled"),
        ({"density": "q"}, "function of q or a number"),
        ({"atoms": {1.0: 1}}, r"in \[0, 1\)"),
        ({"atoms": {0.5: -1}}, "not negative"),
        ({}, "needs some weight"),
    ],
)
def test_bad_measures_are_refused(arguments, message):
    with pytest.raises(pr.InputError, match=message):
        R.schervish(**arguments)


def test_umbrella():
    for rule in (
        R.from_decision(utility=[[-2, -1], [0, -4]]),
        R.from_decision(loss=[[0, 4], [2, 1]]),
        R.from_decision(utility=UMBRELLA, event="rain"),
        R.from_decision(utility=pd.DataFrame(UMBRELLA).T, event="rain"),
    ):
        assert rule.measure().atoms == {0.4: 5}
        assert both(rule, [0.1, 0.4, 0.41]).tolist() == [[0, 3], [0, 3], [2, 0]]
        assert (rule.proper, rule.strictly_proper) == (True, False)


def test_q1_or_q2():
    q1, q2 = R.from_decision(loss=[[0.5, 0], [0, 0.5]]), R.from_decision(loss=[[10, 0], [0, 5]])
    for rule in (
        R.from_problems([q1, q2], [0.5, 0.5]),
        R.schervish(atoms={0.5: 0.5, 2 / 3: 7.5}),
        R.from_thresholds({0.5: 0.5, 2 / 3: 0.5}, lambda q: 1 if q == 0.5 else 15),
    ):
        assert rule.measure().atoms == {0.5: 0.5, 2 / 3: 7.5}
        expected = [[0, 11 / 4], [1 / 4, 5 / 2], [1 / 4, 5 / 2], [21 / 4, 0]]
        np.testing.assert_allclose(both(rule, [0.5, 0.51, 2 / 3, 0.67]), expected)


def test_a_distribution_of_thresholds():
    doctor = R.from_thresholds(stats.uniform(), stakes=2)
    np.testing.assert_allclose(both(doctor, X), both(R.brier, X), atol=1e-12)
    narrow = R.from_thresholds(stats.norm(0.3, 1e-6), stakes=5)
    np.testing.assert_allclose(both(narrow, [0.2, 0.4]), [[0, 3.5], [1.5, 0]], atol=1e-6)
    rising = R.from_thresholds(lambda q: 2 * q, stakes=lambda q: 1 - q)
    np.testing.assert_allclose(both(rising, X), both(2 * R.beta(2, 2), X), atol=1e-12)
    with pytest.raises(pr.InputError, match="probability 1 between 0 and 1"):
        R.from_thresholds(stats.norm(0.3, 0.2))


@pytest.mark.parametrize("k", [2, 3, 6])
def test_a_table_scores_the_regret_of_the_best_action(k):
    rng = np.random.default_rng(k)
    for actions in (1, 2, 5, 40):
        utility, p = rng.normal(size=(actions, k)), rng.dirichlet(np.ones(k), 50)
        rule = R.from_decision(utility)
        regret = utility.max(axis=0) - utility[(p @ utility.T).argmax(axis=1)]
        np.testing.assert_allclose(rule.losses(p), regret, atol=1e-14)
        if k == 2 and (atoms := rule.measure().atoms):
            np.testing.assert_allclose(R.schervish(atoms=atoms).losses(p), regret, atol=1e-13)


def test_the_atoms_of_a_rule_that_does_not_know_them_are_found():
    hidden = R.over_events(R.brier + 2 * R.threshold(0.3) + R.threshold(0.31), 2, [{1}]).measure()
    np.testing.assert_allclose(list(hidden.atoms.items()), [(0.3, 2), (0.31, 1)], rtol=1e-9)
    np.testing.assert_allclose(hidden.density([0.1, 0.3, 0.9]), 2, rtol=1e-6)
    assert hidden.mass(0.2, 0.305) == pytest.approx(2.21)


def test_rules_add_and_scale():
    rule = sum([np.float64(2) * R.brier, R.log / 4])
    np.testing.assert_allclose(both(rule, X), 2 * both(R.brier, X) + both(R.log, X) / 4)
    for factor in (0, -1, math.nan, math.inf):
        with pytest.raises(pr.InputError, match="finite and above 0"):
            factor * R.brier
    with pytest.raises(pr.InputError, match="as many outcomes"):
        R.threshold(0.5) + R.from_decision(np.eye(3))


def test_named_outcomes_are_matched_by_name():
    rule = R.from_decision(utility=UMBRELLA, event="rain")
    assert rule.score(["rain", "dry"], [0.4, 0.5], event="rain").tolist() == [3, 2]
    assert rule.score(["rain", "dry"], [0.6, 0.5], event="dry").tolist() == [3, 2]
    rows = [[0.4, 0.6], [0.5, 0.5]]
    assert rule.score(["Rain", "Dry"], rows, labels=["Rain", "Dry"]).tolist() == [3, 2]
    assert rule.score(pd.Series([0, 1], name="dry"), [0.6, 0.5]).tolist() == [3, 2]
    with pytest.raises(pr.InputError, match="same names"):
        rule.score(["won", "lost"], [0.6, 0.5], event="won")
    with pytest.raises(pr.InputError, match="which of 'rain' and 'dry' is the event"):
        R.from_decision(utility=UMBRELLA)


def test_names_are_matched_however_many_the_cases():
    rule, n = R.from_decision(utility=UMBRELLA, event="rain"), 100_000
    assert rule.mean_score(pd.Series(np.zeros(n), name="dry"), np.full(n, 0.7)) == 3
    three = R.from_decision(loss=[[0, 5, 2], [3, 0, 1]], labels="abc")
    frame = pd.DataFrame(np.tile([0.0, 0.0, 1.0], (n, 1)), columns=list("cab"))
    assert three.mean_score(np.full(n, "a"), frame) == 3
    with pytest.raises(pr.InputError, match="outcome must be one of 'c', 'a' and 'b'"):
        three.mean_score(np.ones(n), frame)


def test_a_vanishing_beta_exponent_is_zero():
    np.testing.assert_array_equal(both(R.beta(1e-320, 1), X), both(R.beta(0, 1), X))


def test_alice_and_bob():
    people = [[0.005, 0.275, 0.230, 0.490], [0.033, 0.127, 0.137, 0.703]]
    for rule in (R.brier, R.over_events(R.brier, 4)):
        np.testing.assert_allclose(rule.score([0, 0], people), [1.35865, 1.464196], atol=5e-7)
    np.testing.assert_allclose(R.log.score([0, 0], people), [5.298317, 3.411248], atol=5e-7)


def test_families_of_events():
    p = np.random.default_rng(0).dirichlet(np.ones(4), 20)
    ranked = R.over_events(R.brier, 4, [{0}, {0, 1}, {0, 1, 2}])
    np.testing.assert_allclose(ranked.losses(p), R.rps.losses(p))
    np.testing.assert_allclose(R.over_events(R.brier, 4, "all").losses(p), 4 * R.brier.losses(p))
    assert ranked.strictly_proper
    assert not R.over_events(R.brier, 4, [{0, 1}, {2, 3}]).strictly_proper
    assert ranked.score_credences(1, [0.9, 0.5, 0.2]) == pytest.approx(0.81 + 0.25 + 0.64)


@pytest.mark.parametrize("make", [R.absolute, R.euclidean])
def test_absolute_and_euclidean_are_truth_directed_and_improper(make):
    rule, belief = make(3, "all"), [0.6, 0.3, 0.1]
    assert not rule.proper
    assert rule.divergence(belief, [0.9, 0.08, 0.02]) < 0
    rng = np.random.default_rng(1)
    far = rng.random((200, 6))
    near = far + rng.random(far.shape) * (rule.members[:, 0] - far)
    assert (rule.score_credences(0, near) <= rule.score_credences(0, far)).all()
    with pytest.raises(pr.InputError, match="Only a proper rule"):
        make(2).measure()
