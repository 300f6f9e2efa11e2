"""Rules from entropies, against the named rules."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import propriety as pr
from propriety.rules import from_entropy

UMBRELLA = np.array([[1.0, 2.0], [4.0, 0.0]])


def shannon(p):
    return -(p * jnp.log(p)).sum(axis=-1)


def shannon_numpy(p):
    return -(p * np.log(p)).sum(axis=-1)


def shannon_gradient(p):
    return -np.log(p)


@pytest.fixture(scope="module", params=["jax", "gradient", "vectorised"])
def log_again(request):
    if request.param == "jax":
        return from_entropy(shannon)
    return from_entropy(shannon_numpy, shannon_gradient, vectorised=request.param == "vectorised")


def quotes(outcomes, count=40):
    return np.random.default_rng(outcomes).dirichlet(np.ones(outcomes), count)


def test_the_entropies_of_example_2_1_give_brier_and_spherical():
    brier = from_entropy(lambda a: -(a @ a) / a.sum())
    spherical = from_entropy(lambda a: -jnp.linalg.norm(a))
    p = quotes(3)
    np.testing.assert_allclose(brier.losses(p) + 1, pr.rules.brier.losses(p), atol=1e-14)
    np.testing.assert_allclose(spherical.losses(p) + 1, pr.rules.spherical.losses(p), atol=1e-14)
    np.testing.assert_allclose(spherical.entropy(p), -np.linalg.norm(p, axis=1), atol=1e-14)
    assert brier.strictly_proper
    assert spherical.differentiable


@pytest.mark.parametrize("rule", [pr.rules.brier, pr.rules.log, pr.rules.spherical, pr.rules.rps])
def test_a_rule_goes_to_its_entropy_and_back(rule):
    again = from_entropy(rule.entropy, rule.losses, vectorised=True)
    np.testing.assert_allclose(again.losses(quotes(4)), rule.losses(quotes(4)), atol=1e-13)


def test_the_simplex_and_its_extension_agree():
    on_simplex = from_entropy(lambda p: 1 - p @ p, lambda p: -2 * p)
    extended = from_entropy(
        lambda a: a.sum() - a @ a / a.sum(), lambda a: 1 - 2 * a / a.sum() + a @ a / a.sum() ** 2
    )
    np.testing.assert_allclose(on_simplex.losses(quotes(5)), extended.losses(quotes(5)), atol=1e-14)


def test_zeros_score_their_limits(log_again):
    np.testing.assert_allclose(log_again.losses([0.5, 0.5, 0]), [np.log(2), np.log(2), np.inf])
    np.testing.assert_allclose(
        log_again.score([1, 1, 0], [1e-20, 1, 1]), [46.0517, 0, np.inf], 1e-6, 1e-100
    )
    assert log_again.entropy([0, 1, 0]) == pytest.approx(0, abs=1e-100)


def test_an_entropy_that_is_not_regular_falls_to_minus_infinity():
    burg = from_entropy(lambda p: np.log(p).sum(), lambda p: 1 / p, outcomes=3)
    assert burg.losses([0.5, 0.5, 0]).tolist() == [-np.inf, -np.inf, np.inf]


def test_a_formula_in_one_probability_has_limits_too():
    rule = from_entropy(
        lambda p: -p[1] * np.log(p[1]) - (1 - p[1]) * np.log(1 - p[1]),
        lambda p: [0, np.log((1 - p[1]) / p[1])],
        outcomes=2,
    )
    np.testing.assert_allclose(rule.score([1, 0, 1], [1, 1, 0]), [0, np.inf, np.inf], atol=1e-13)
    weights = np.log(quotes(3, 5))  # A binary rule is summed over pairs.
    pairs = pr.rules.beta(0, 0).from_log_weights([0, 1, 2, 1, 0], weights)
    for ours, theirs in zip(rule.from_log_weights([0, 1, 2, 1, 0], weights), pairs, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-8)


def test_derivatives_match_the_named_rule(log_again):
    x, weights = np.arange(40) % 3, np.log(quotes(3)) + 500
    expected = pr.rules.log.from_log_weights(x, weights)
    for ours, theirs in zip(log_again.from_log_weights(x, weights), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_it_fits_and_prices_like_the_named_rule(log_again):
    rows = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [4, 2, 1, 3]}
    model = pr.models.Ising(bias_reduction=False)  # Only the named log rule would reduce the bias.
    ours, theirs = (pr.fit(model, rows, r, frequency="n") for r in (log_again, None))
    np.testing.assert_allclose(ours.estimate, theirs.estimate, atol=1e-9)
    np.testing.assert_allclose(ours.se, theirs.se, rtol=1e-7)
    value = pr.value_of_information([0.7, 0.3], [[0.7, 0.3], [0.2, 0.8]], log_again)
    assert value == pytest.approx(0.1104130752, abs=1e-10)


def test_it_pickles_and_is_float64_in_any_thread(log_again):
    copy, p = pickle.loads(pickle.dumps(log_again)), quotes(3)
    with ThreadPoolExecutor(2) as pool:
        for losses in pool.map(copy.losses, [p] * 4):
            np.testing.assert_allclose(losses, -np.log(p), atol=1e-14)
    assert not jax.config.jax_enable_x64
    assert jnp.ones(1).dtype == np.float32


def test_a_gradient_written_in_jax_is_float64_too():
    rule = from_entropy(shannon, lambda p: -jnp.log(p), outcomes=3, vectorised=True)
    np.testing.assert_allclose(rule.losses(quotes(3)), -np.log(quotes(3)), atol=1e-14)


@pytest.mark.parametrize("gradient", [None, lambda p: UMBRELLA[(UMBRELLA @ p).argmin()]])
def test_a_kink_scores_but_does_not_fit(gradient):
    rule = from_entropy(lambda p: (UMBRELLA @ p).min(), gradient)
    np.testing.assert_allclose(rule.losses([[0.9, 0.1], [0.1, 0.9]]), UMBRELLA)
    assert (rule.outcomes, rule.strictly_proper, rule.differentiable) == (2, False, False)
    assert (rule.divergence(quotes(2), [0.4, 0.6]) >= 0).all()
    with pytest.raises(pr.InputError, match="no derivative"):
        pr.fit(pr.models.Ising(), {"a": [0, 1], "b": [0, 1]}, rule)


def test_a_small_kink_in_a_strictly_concave_entropy_is_found():
    rule = from_entropy(
        lambda p: -p @ p - 0.01 * abs(p[0] - 0.3),
        lambda p: -2 * p - 0.01 * np.sign(p[0] - 0.3) * np.eye(len(p))[0],
    )
    assert (rule.strictly_proper, rule.differentiable) == (True, False)


@pytest.mark.parametrize(
    ("entropy", "gradient", "cause"),
    [
        (lambda p: p @ p, None, "not concave"),
        (lambda p: p @ p, lambda p: 2 * p, "not concave: it is"),
        (lambda p: -p @ p + 0.001 * jnp.sin(90 * p[0]), None, "not concave"),
        (lambda p: -p @ p, lambda p: -1.9 * p, "not a supergradient"),
        (lambda p: -p @ p, lambda p: -2 * p[0], "wrong shape"),
        (lambda p: -p * p, None, "wrong shape"),
        (lambda p: jnp.sqrt(p[0] - 0.3), None, "must be finite"),
        (shannon_numpy, None, "jax.numpy"),
        (lambda p: -(p @ p).astype("float32"), None, "float64"),
        (lambda p: p[40], lambda p: p, "outcomes="),
        (3.0, None, "functions"),
    ],
)
def test_refusals(entropy, gradient, cause):
    with pytest.raises(pr.InputError, match=cause):
        from_entropy(entropy, gradient)


def test_concavity_is_checked_for_each_number_of_outcomes():
    rule = from_entropy(lambda p: p[0] * p[1], lambda p: np.r_[p[1], p[0], 0 * p[2:]])
    assert rule.score(1, 0.75) == pytest.approx(0.0625)
    with pytest.raises(pr.InputError, match="not concave"):
        rule.losses([0.2, 0.3, 0.5])


def test_jax_is_not_left_to_read_past_the_end():
    with pytest.raises(pr.InputError, match="past the end"):
        from_entropy(lambda p: -(p[2] ** 2)).losses([0.5, 0.5])


def renyi(order, outcomes):
    return pr.rules.from_entropy(
        lambda p: np.log((p**order).sum(axis=1)) / (1 - order),
        lambda p: order * p ** (order - 1) / (p**order).sum(axis=1, keepdims=True) / (1 - order),
        outcomes=outcomes,
        vectorised=True,
    )


@pytest.mark.parametrize("outcomes", [2, 3, 5, 10, 40, 300])
@pytest.mark.parametrize("order", [0.5, 1.05, 1.2, 1.5, 2, 3])
def test_a_renyi_entropy_is_refused_exactly_where_it_is_not_concave(order, outcomes):
    top = np.linspace(1 / outcomes, 0.9999, 2000)
    line = np.log(top**order + (outcomes - 1) * ((1 - top) / (outcomes - 1)) ** order) / (1 - order)
    if np.diff(line, 2).max() > 1e-12:
        with pytest.raises(pr.InputError, match="not concave"):
            renyi(order, outcomes)
    else:
        assert renyi(order, outcomes).proper


def test_divergence_clamps_only_rounding():
    class Mistaken(type(pr.rules.brier)):
        def _losses(self, p):
            return 1 - p

    assert Mistaken().divergence([0.6, 0.4], [0.9, 0.1]) == pytest.approx(-0.06)
    p = np.random.default_rng(0).dirichlet(np.full(4, 0.1), 500)
    for rule in (pr.rules.brier, pr.rules.log, pr.rules.spherical):
        assert (rule.divergence(p, p * (1 - 1e-12 * np.arange(4))) >= 0).all()
