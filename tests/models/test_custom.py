"""Users' own models, against closed forms, the built-in Ising model and brute force."""

import itertools
import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import gammaln, softmax

import propriety as pr
from propriety.local import Chain, Product, Swaps, additive
from propriety.models import JaxModel, LogLinear, asymptotic_efficiency
from propriety.rules import beta, boosting, brier, log, power, spherical

CUBE, PAIRS = Product([2] * 4), np.triu_indices(4, 1)
RNG = np.random.default_rng(0)
SPINS = (RNG.normal(size=(400, 1)) + RNG.normal(size=(400, 4)) > 0.2).astype(int)
COUNTS = RNG.poisson(5, 300)


def ising_statistics(x):
    return np.column_stack([x, x[:, PAIRS[0]] * x[:, PAIRS[1]]])


def ising_log_weight(p, x):
    return p["h"] @ x + p["J"] @ (x[PAIRS[0]] * x[PAIRS[1]])


def decaying(p, x):
    return p[0] * x.sum() + p[1] * (x[PAIRS[0]] * x[PAIRS[1]]) @ jnp.exp(
        p[2] * np.diff(PAIRS, 1, 0)[0]
    )


def factorial(y):
    return -gammaln(y + 1)


LINEAR = LogLinear(ising_statistics, CUBE)
JAX = JaxModel(ising_log_weight, {"h": np.zeros(4), "J": np.zeros(6)}, CUBE)
DECAYING = JaxModel(decaying, [0.0, 0.5, 0.0], CUBE)
POISSON = LogLinear(lambda y: {"log_rate": y}, Chain(), base=factorial)


@pytest.mark.parametrize("model", [LINEAR, JAX])
@pytest.mark.parametrize("rule", [log, brier, boosting, spherical, beta(0, 1)], ids=repr)
def test_the_general_machinery_reproduces_the_built_in_ising_fits(model, rule):
    ours, theirs = (pr.fit(m, SPINS, rule, variance="sandwich") for m in (model, pr.models.Ising()))
    np.testing.assert_allclose(ours.estimate, theirs.estimate, rtol=0, atol=1e-7)
    np.testing.assert_allclose(ours.covariance, theirs.covariance, rtol=0, atol=1e-7)
    assert ours.objective == pytest.approx(theirs.objective, abs=1e-7)
    assert ours.score(SPINS).sum() == pytest.approx(ours.objective)


def test_weights_frequencies_and_clusters_match_too():
    how = {"weight": np.arange(400) % 3, "frequency": 1 + np.arange(400) % 2}
    for cluster in (None, np.arange(400) // 8):
        ours, theirs = (
            pr.fit(m, SPINS, cluster=cluster, variance="sandwich", **how)
            for m in (LINEAR, pr.models.Ising())
        )
        np.testing.assert_allclose(ours.estimate, theirs.estimate, atol=1e-7)
        np.testing.assert_allclose(ours.covariance, theirs.covariance, atol=1e-7)
        assert ours.n == theirs.n


@pytest.mark.parametrize("constant", [500, -800])
def test_no_constant_changes_a_score_or_an_estimate(constant):
    def shifted(p, x):  # The constant may depend on the parameters.
        return decaying(p, x) + constant + 3 * jnp.sin(p[0])

    for plain, scaled in [
        (LINEAR, LogLinear(ising_statistics, CUBE, base=lambda x: np.full(len(x), constant))),
        (DECAYING, JaxModel(shifted, DECAYING.start, CUBE)),
    ]:
        a, b = pr.fit(plain, SPINS, brier), pr.fit(scaled, SPINS, brier)
        np.testing.assert_allclose(b.estimate, a.estimate, atol=1e-10)
        np.testing.assert_allclose(b.se, a.se, atol=1e-10)
        np.testing.assert_allclose(b.score(SPINS), a.score(SPINS), atol=1e-10)


def test_a_curved_model_against_a_sandwich_written_out_in_jax():
    def row_score(p, x):
        flipped = jax.vmap(decaying, (None, 0))(p, jnp.abs(x - np.eye(4)))
        return jnp.logaddexp(0, flipped - decaying(p, x)).sum()

    def total(p):
        return jax.vmap(row_score, (None, 0))(p, SPINS).sum()

    fit = pr.fit(DECAYING, SPINS, variance="sandwich")
    assert not jax.config.jax_enable_x64
    with jax.enable_x64(True):
        slopes = np.array(jax.jit(jax.vmap(jax.grad(row_score), (None, 0)))(fit.estimate, SPINS))
        bread = np.linalg.inv(jax.jit(jax.hessian(total))(fit.estimate))
    np.testing.assert_allclose(slopes.sum(axis=0), 0, atol=1e-9)
    np.testing.assert_allclose(fit.covariance, bread @ slopes.T @ slopes @ bread, rtol=1e-6)
    assert pickle.loads(pickle.dumps(fit)).score(SPINS[:3]) == pytest.approx(fit.score(SPINS[:3]))


def test_equation_10_gives_the_mean():
    rule = additive(power(2), Chain(weight=lambda y: (y + 1) ** 2))
    fit = pr.fit(POISSON, COUNTS, rule, variance="sandwich")
    assert np.exp(fit.estimate[0]) == pytest.approx(COUNTS.mean())
    assert fit.se[0] == pytest.approx(COUNTS.std() / COUNTS.mean() / np.sqrt(300))


def test_a_bounded_rule_finds_data_far_from_the_start():
    counts = np.random.default_rng(1).poisson(3000, 200)
    model = LogLinear(lambda y: np.c_[y, factorial(y)], Chain())
    fit = pr.fit(model, counts, beta(8, 8))
    assert np.exp(fit.estimate[0] / fit.estimate[1]) == pytest.approx(3000, rel=0.01)


def test_mallows_under_adjacent_swaps_counts_descents():
    orders = np.argsort(np.arange(6) + 3 * np.random.default_rng(2).normal(size=(80, 6)))
    model = LogLinear(lambda r: -np.triu(r[:, :, None] > r[:, None]).sum((1, 2)), Swaps(6))
    descents = (np.diff(orders) < 0).mean()
    assert pr.fit(model, orders).estimate == pytest.approx(np.log(1 / descents - 1))


def test_one_clique_is_maximum_likelihood_on_labelled_points():
    model = LogLinear(lambda x: np.c_[x == "b", x == "c"], [("a", "b", "c")], names=["b", "c"])
    data = {"x": ["a", "b", "c", None], "n": [2, 6, 1, 4]}
    fit = pr.fit(model, data, frequency="n", variance="sandwich")
    assert fit.estimate == pytest.approx(np.log([3, 0.5]))
    assert fit.se == pytest.approx(np.sqrt([1 / 2 + 1 / 6, 1 / 2 + 1]))
    assert (fit.n, fit.dropped) == (9, 4)


def test_a_rule_for_each_variable_against_a_direct_search():
    space = Product({"a": 2, "b": (-1, 0, 1)})
    model = LogLinear(lambda x: np.c_[x[:, 1], x[:, 0] * x[:, 1]], space)
    a, b, n = *space.points().T, np.array([5, 3, 2, 1, 4, 9])
    fit = pr.fit(model, {"b": b, "n": n, "a": a}, {"a": log, "b": spherical}, frequency="n")

    def total(theta):
        w = np.exp(theta[0] * b + theta[1] * a * b).reshape(2, 3)
        return n @ (1 - np.log(w / w.sum(0)) - w / np.linalg.norm(w, axis=1)[:, None]).ravel()

    assert fit.estimate == pytest.approx(minimize(total, [0, 0]).x, abs=1e-5)
    assert fit.objective == pytest.approx(total(fit.estimate))


def test_inference_on_ones_own_model():
    small, large = pr.fit(LogLinear(lambda x: x, CUBE), SPINS), pr.fit(LINEAR, SPINS)
    assert pr.fitting.compare_fits({"small": small, "large": large}).best == "large"
    assert pr.fitting.compare_fits({"small": small, "large": large}, SPINS).best == "large"
    assert large.wald(large.names[4:]).p_value < 1e-10
    again = pr.bootstrap(POISSON, COUNTS, resamples=200, seed=0)
    assert again.se == pytest.approx(pr.fit(POISSON, COUNTS).se, rel=0.15)
    orders = list(itertools.permutations(range(3))) + [(0, 1, 2)] * 3
    fits = {
        k: pr.fit(LogLinear(lambda r: r[:, 0], Swaps(3, k)), orders) for k in ("adjacent", "all")
    }
    with pytest.raises(pr.InputError, match="different scales"):
        pr.fitting.compare_fits(fits)


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (LogLinear(lambda x: {"a": x[:, 0], "one": np.ones(len(x))}, CUBE), ["one"]),
        (LogLinear(lambda x: {"a": x[:, 0], "b": x[:, 1], "c": 1 - x[:, 0]}, CUBE), ["a", "c"]),
        (
            JaxModel(
                lambda p, x: p["a"] * p["b"] * x[0] + p["c"] * x[1], dict.fromkeys("abc", 1), CUBE
            ),
            ["a", "b"],
        ),
    ],
)
def test_unidentified_parameters_are_named(model, names):
    with pytest.raises(pr.EstimateError, match="not identified") as caught:
        pr.fit(model, SPINS)
    assert list(caught.value.parameters) == names


def test_a_fit_that_runs_into_nan_says_so():
    with pytest.raises(pr.EstimateError, match="gave NaN"):
        pr.fit(JaxModel(lambda a, y: jnp.sqrt(a) * y, 1.0, Chain()), [0, 0, 0, 1, 2])
    with pytest.raises(pr.EstimateError, match="infinity"):
        pr.fit(POISSON, [0, 0, 0])


@pytest.mark.parametrize(
    ("model", "data", "rule", "cause"),
    [
        (POISSON, COUNTS, pr.rules.threshold(0.3), "no derivative"),
        (POISSON, COUNTS, additive(pr.rules.threshold(0.3), Chain()), "no derivative"),
        (POISSON, COUNTS, log + additive(log, Chain()), "normalising constant"),
        (POISSON, COUNTS, additive(log, Chain(None)), "outside the model's space"),
        (POISSON, [1, 2.5], log, "the first is 2.5"),
        (POISSON, [], log, "no rows"),
        (POISSON, SPINS, log, "takes 1 column"),
        (LogLinear(np.log, Chain()), [1, 2], log, "gave -inf at the point 0"),
        (LogLinear(lambda y: np.sqrt(y - 2.0), Chain()), [2, 3], log, "gave NaN at the point 1"),
        (LogLinear(lambda x: x.T, CUBE), SPINS, log, "wrong shape"),
        (LogLinear(lambda x: x.sum(), CUBE), SPINS, log, "wrong shape"),
        (LogLinear(lambda y: y - y.mean(), Chain()), COUNTS, log, "each row"),
        (LogLinear(abs, Chain(), base=lambda y: y - y.max()), COUNTS, log, "each row"),
        (LogLinear(abs, Chain(), base=lambda y: y[:, None]), COUNTS, log, "base has the wrong"),
        (LogLinear(abs), COUNTS, log, "needs a neighbourhood"),
        (JaxModel(lambda a, x: a * x, 0.0, CUBE), SPINS, log, "wrong shape"),
        (JaxModel(lambda a, x: a * x[4], 0.0, CUBE), SPINS, log, "past the end"),
        (JaxModel(lambda a, y: y * jnp.log(a), -1.0, Chain()), COUNTS, log, "gave NaN"),
        (JaxModel(lambda a, y: y * np.exp(a), 0.0, Chain()), COUNTS, log, "jax.numpy"),
    ],
)
def test_refusals(model, data, rule, cause):
    with pytest.raises(pr.InputError, match=cause):
        pr.fit(model, data, rule)


@pytest.mark.parametrize("model", [LINEAR, DECAYING])
def test_efficiency_is_the_sandwich_of_a_perfect_sample(model):
    theta = pr.fit(model, SPINS).estimate
    p = softmax(model.log_weights(CUBE.points(), theta))
    found = asymptotic_efficiency(model, theta, [brier, additive(log, [CUBE.points()])])
    perfect = pr.fit(model, CUBE.points(), brier, frequency=np.round(p * 1e12))
    np.testing.assert_allclose(found.covariance[0], 1e12 * perfect.covariance, rtol=1e-6)
    assert (found.efficiency[0] < 1).all()
    np.testing.assert_allclose(found.efficiency[1], 1)  # One clique is maximum likelihood.


def test_efficiency_on_an_endless_space():
    rules = [additive(power(1), Chain(weight=lambda y: y + 1)), log]
    found = asymptotic_efficiency(POISSON, {"log_rate": np.log(5)}, rules, points=range(60))
    y = np.arange(60)
    p, up = softmax(y * np.log(5) + factorial(y)), 5 / (y + 6)
    slope = up - np.r_[0, 1 - up[:-1]]
    assert found.bound == pytest.approx(1 / 5)
    assert found.overall == pytest.approx([1, (p @ (slope * y)) ** 2 / (5 * p @ slope**2)])
    with pytest.raises(pr.InputError, match="List more points"):
        asymptotic_efficiency(POISSON, np.log(5), points=range(12))
    with pytest.raises(pr.InputError, match="list of the whole space"):
        asymptotic_efficiency(POISSON, np.log(5))
    with pytest.raises(pr.EstimateError, match="Not identified"):
        asymptotic_efficiency(LINEAR, np.zeros(10), additive(log, CUBE, [1, 1, 1, 0]))


WITHOUT_JAX = """
import sys
sys.modules["jax"] = None
import propriety as pr
rule = pr.rules.from_entropy(lambda p: -p @ p, lambda p: -2 * p)
print(pr.fit(pr.models.LogLinear(lambda y: y, [(0, 1)]), [0, 1, 1], rule).estimate.round(4))
print(pr.check.proper(rule, samples=20).passed)
for needy in (lambda: pr.rules.from_entropy(sum), lambda: pr.models.JaxModel(max, 0)):
    try:
        needy()
    except pr.InputError as error:
        print("'jax' extra" in str(error))
"""


def test_without_jax():
    run = subprocess.run([sys.executable, "-c", WITHOUT_JAX], capture_output=True, text=True)
    assert run.stdout.split() == ["[0.6931]", "True", "True", "True"], run.stderr
