"""Reflection and simple trust, from a table and from cases."""

import pickle

import numpy as np
import pytest

import propriety as pr

R = pr.rules
FIRST = [1, 0.75, 0.25, 0], [1, 0.7, 0.25, 0], [1 / 15, 1 / 3, 2 / 5, 1 / 5]
SECOND = [0.75, 0.25], [0.7, 0.3], [0.5, 0.5]


def test_first_table():
    found = pr.trust(*FIRST)
    assert (found.simply_trusts, found.reflects, found.witness) == (True, False, None)
    assert found.base_rate == pytest.approx(2 / 5)
    assert found.expected_scores(R.brier) == pytest.approx((7 / 48, 6 / 25))


def test_second_table():
    found = pickle.loads(pickle.dumps(pr.trust(*SECOND)))
    assert (found.simply_trusts, found.reflects) == (False, False)
    assert found.expected_scores(R.brier) == pytest.approx((0.2125, 0.25))
    assert found.expected_scores(R.threshold(0.72)) == pytest.approx((0.15, 0.14))
    assert np.subtract(*found.expected_scores(found.witness)) > 0
    assert found.to_dict()["witness"] in found.text()


def test_rows_are_pooled_and_impossible_rows_ignored():
    assert pr.trust([0.5, 0.5, 0.9], [0.2, 0.8, 0.0], [0.5, 0.5, 0]).reflects
    assert not pr.trust([0, 0.5], [1e-12, 0.5], [0.5, 0.5]).simply_trusts


def test_simple_trust_is_dominance_over_the_base_rate():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(300):
        k = rng.integers(1, 6)
        x, share = rng.integers(0, 21, k) / 20, rng.dirichlet(np.ones(k))
        chance = np.clip(0.5 + (x - 0.5) * rng.uniform(0.8, 1.6, k), 0, 1)
        found = pr.trust(x, chance, share)
        y, weight = np.repeat([0, 1], k), np.append(share * (1 - chance), share * chance)
        base = np.full(2 * k, found.base_rate)
        beaten = pr.murphy(y, base, weight).beats_at(pr.murphy(y, np.tile(x, 2), weight))
        assert found.simply_trusts == (beaten is None)
        if not found.simply_trusts:
            own, theirs = (found.witness.mean_score(y, p, weight) for p in (base, np.tile(x, 2)))
            assert own < theirs
        verdicts.append(found.simply_trusts)
    assert 50 < sum(verdicts) < 250


def sample(table, n, rng):
    x, chance, share = map(np.array, table)
    rows = rng.choice(len(x), n, p=share)
    return pr.trust(x[rows], outcome=rng.random(n) < chance[rows], seed=rng.integers(2**32))


def test_a_calibrated_forecaster_passes_95_times_in_100():
    rng, x = np.random.default_rng(1), [0.1, 0.4, 0.8]
    found = [sample((x, x, [0.3, 0.4, 0.3]), 500, rng) for _ in range(400)]
    assert 0.92 <= np.mean([one.reflects for one in found]) <= 0.98
    assert np.mean([one.simply_trusts for one in found]) >= 0.94


def test_large_samples_give_the_tables_verdicts():
    rng = np.random.default_rng(2)
    # The first table only just meets a condition, so it passes as often as the level says.
    first, second = [sample(FIRST, 20_000, rng) for _ in range(100)], sample(SECOND, 20_000, rng)
    assert sum(one.simply_trusts for one in first) >= 90
    assert not any(one.reflects for one in first)
    assert (second.simply_trusts, second.reflects) == (False, False)
    assert np.subtract(*pr.trust(*SECOND).expected_scores(second.witness)) > 0


def test_overconfidence_loses_trust_and_underconfidence_does_not():
    rng = np.random.default_rng(3)
    t = rng.normal(0, 1.5, 3000)
    y = rng.random(3000) < 1 / (1 + np.exp(-t))
    bold, honest, timid = (pr.trust(1 / (1 + np.exp(-k * t)), outcome=y) for k in (2, 1, 0.5))
    assert [one.reflects for one in (bold, honest, timid)] == [False, True, False]
    assert [one.simply_trusts for one in (bold, honest, timid)] == [False, True, True]
    assert np.subtract(*bold.expected_scores(bold.witness)) > 0


def test_one_impossible_outcome_settles_it():
    found = pr.trust([0.0, 0.5, 0.5, None], outcome=["yes", "no", "yes", "no"])
    assert (found.p_reflects, found.p_simply_trusts, found.n) == (0, 0, 3)
    assert np.subtract(*found.expected_scores(found.witness)) > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 0], [0.7, 0.3]), "outcome=outcome"),
        (([0.7, 0.3], [0.7, 0.3], [0.5, 0.4]), "must sum to 1"),
        (([0.7, 0.3], [0.7], [0.5, 0.5]), "an entry for each row"),
        (([70, 30], [0.7, 0.3], [0.5, 0.5]), "percentages"),
    ],
)
def test_bad_tables_are_refused(arguments, message):
    with pytest.raises(pr.InputError, match=message):
        pr.trust(*arguments)


def test_frequencies_stand_for_repeated_cases():
    forecast, outcome, times = [0.2, 0.2, 0.9, 0.9], [0, 1, 0, 1], [40, 10, 20, 30]
    short = pr.trust(forecast, outcome=outcome, frequency=times)
    long = pr.trust(np.repeat(forecast, times), outcome=np.repeat(outcome, times))
    assert short.n == 100
    assert short.to_dict() == long.to_dict()
    with pytest.raises(pr.InputError, match="Give a table"):
        pr.trust([0.5], [0.5], [1], frequency=[2])
