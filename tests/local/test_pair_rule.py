import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln

import propriety as pr

FREQUENCIES = {0: 11, 1: 17, 2: 9, 3: 6, 4: 2, 7: 1}
TABLE = {"y": list(FREQUENCIES), "f": list(FREQUENCIES.values())}


def fitted_rate(rule):
    return np.exp(pr.fit(pr.models.Counts("y ~ 1"), TABLE, rule, frequency="f").estimate[0])


@pytest.mark.parametrize(("m", "a"), [(0, 0), (0.5, 1), (1, 0), (1, 1), (2, 2), (2, 0), (-1, 1)])
def test_equation_10_is_the_minimum_that_newton_finds(m, a):
    rule = pr.local.pair(pr.rules.power(m), a)
    f = np.array([FREQUENCIES.get(y, 0) for y in range(9)])
    k = np.arange(1.0, 9)
    expected = (f[1:] / k ** (m - a - 1)).sum() / (f[:-1] / k ** (m - a)).sum()
    assert rule.poisson_rate(FREQUENCIES) == pytest.approx(expected, rel=1e-13)
    assert fitted_rate(rule) == pytest.approx(expected, rel=1e-9)


@given(
    st.floats(-2, 3, allow_subnormal=False),
    st.lists(st.integers(0, 40), min_size=1, max_size=30).filter(any),
)
def test_m_equal_to_a_gives_the_sample_mean(m, counts):
    frequencies = dict(zip(*np.unique(counts, return_counts=True), strict=True))
    rate = pr.local.pair(pr.rules.power(m), m).poisson_rate(frequencies)
    assert rate == pytest.approx(np.mean(counts))


@pytest.mark.parametrize("binary", [pr.rules.log, pr.rules.brier, pr.rules.power(2)])
def test_every_rule_on_the_edge_from_1_to_2_gives_zelterman(binary):
    assert fitted_rate(pr.local.pair(binary, edges=[1])) == pytest.approx(2 * 9 / 17)


def test_an_entropy_gives_the_score_of_example_4_1():
    jnp = pytest.importorskip("jax.numpy")
    rule = pr.local.pair(entropy=lambda v, y: (y + 1) * jnp.sqrt(v), a=0)
    x = np.array([0, 1, 4])
    scores = rule.score_unnormalised(x, lambda y: y * np.log(2.5) - gammaln(y + 1))
    below = np.where(x > 0, x / (2 * np.sqrt(2.5 / np.maximum(x, 1))), 0)
    np.testing.assert_allclose(scores, below + (x + 1) * np.sqrt(2.5 / (x + 1)) / 2)
    twin = pr.local.pair(pr.rules.power(0.5))
    assert fitted_rate(rule) == pytest.approx(twin.poisson_rate(FREQUENCIES))
    with pytest.raises(pr.InputError, match="concave"):
        pr.local.pair(entropy=lambda v, y: v**2)


@given(st.integers(0, 1000), st.sampled_from([{}, {"lowest": 2}, {"without": [3]}, {"highest": 3}]))
def test_it_stays_proper_with_edges_left_out(seed, edges):
    p, q = np.random.default_rng(seed).dirichlet(np.ones(7), 2)
    rule = pr.local.pair(pr.rules.brier, **edges)
    assert rule.expected_score(p, q) >= rule.expected_score(p, p) - 1e-12
    assert rule.strictly_proper == (not edges)


def test_counts_without_edges_have_no_say():
    rule = pr.local.pair(pr.rules.power(1), lowest=2, without=[7])
    assert rule.poisson_rate(FREQUENCIES) == rule.poisson_rate(FREQUENCIES | {1: 900, 7: 50})
    assert pickle.loads(pickle.dumps(rule)).name == rule.name


@pytest.mark.parametrize(
    "settings", [{"lowest": -1}, {"lowest": 3, "highest": 3}, {"a": np.nan}, {"edges": [0.5]}]
)
def test_bad_edges_are_refused(settings):
    with pytest.raises(pr.InputError):
        pr.local.pair(**settings)


def test_a_pair_rule_cannot_go_on_an_edge():
    for rule in (pr.local.pair(), pr.rules.log + pr.local.pair()):
        with pytest.raises(pr.InputError, match="from a binary rule"):
            pr.local.pair(rule)


def test_the_closed_form_says_when_it_does_not_apply():
    with pytest.raises(pr.InputError, match="closed form"):
        pr.local.pair().poisson_rate(FREQUENCIES)
    with pytest.raises(pr.EstimateError, match="goes to 0"):
        pr.local.pair(pr.rules.power(1), lowest=1).poisson_rate({1: 10})
