"""Counts scored on the one clique that holds them all."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import propriety as pr
from propriety.models import Counts
from propriety.models.counts.families import ComPoisson, Predictors

COUNTS = np.arange(250)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=150), "t": rng.uniform(0.5, 2, 150)})
    frame["y"] = rng.poisson(frame.t * np.exp(0.8 + 0.4 * frame.x))
    frame["n"] = frame.y + rng.integers(1, 4, size=150)
    return frame


def com_log_weights(b, rows):
    return np.outer(b[0] + b[1] * rows.x, COUNTS) - b[2] * special.gammaln(COUNTS + 1)


@pytest.mark.parametrize("family", ["poisson", "geometric", "binomial"])
def test_the_log_rule_is_the_likelihood_of_statsmodels(rows, family):
    x, trials = sm.add_constant(rows.x), "n" if family == "binomial" else None
    peer = {
        "poisson": sm.GLM(rows.y, x, sm.families.Poisson()),
        "geometric": sm.GLM(rows.y, x, sm.families.NegativeBinomial(alpha=1)),
        "binomial": sm.GLM(np.column_stack([rows.y, rows.n - rows.y]), x, sm.families.Binomial()),
    }[family].fit(tol=1e-13)
    fit = pr.fit(Counts("y ~ x", family, trials=trials), rows, cliques="all")
    np.testing.assert_allclose(fit.estimate, peer.params, rtol=1e-6)
    assert fit.objective == pytest.approx(-peer.llf) == pytest.approx(fit.score(rows).sum())
    assert "by maximum likelihood" in fit.heading()


@pytest.mark.parametrize("rule", ["log", "brier", "spherical", "rps", "power:0.5"])
def test_any_rule_minimises_its_score_of_the_whole_distribution(rows, rule):
    rule = pr.io.read_rule(rule)

    def total(b):
        return rule.from_log_weights(rows.y.to_numpy(), com_log_weights(b, rows), 0).score.sum()

    fit = pr.fit(Counts("y ~ x", "com-poisson"), rows, rule, cliques="all")
    assert fit.objective == pytest.approx(total(fit.estimate), rel=1e-10)
    slopes = [total(fit.estimate + h) - total(fit.estimate - h) for h in 1e-5 * np.eye(3)]
    np.testing.assert_allclose(np.array(slopes) / 2e-5, 0, atol=1e-4)


@pytest.mark.parametrize(
    "kept", [{"lowest": 1}, {"lowest": 2}, {"highest": 5}, {"lowest": 1, "without": [3]}]
)
def test_leaving_counts_out_gives_the_truncated_likelihood(rows, kept, tmp_path):
    inside = (kept.get("lowest", 0) <= COUNTS) & (kept.get("highest", 999) >= COUNTS)
    inside &= ~np.isin(COUNTS, kept.get("without", []))
    used = rows[inside[rows.y]]

    def total(b):
        means = np.exp(b[0] + b[1] * used.x.to_numpy())
        kept = special.logsumexp(stats.poisson.logpmf(COUNTS[inside, None], means), axis=0)
        return (kept - stats.poisson.logpmf(used.y, means)).sum()

    fit = pr.fit(Counts("y ~ x"), rows, pr.local.pair(**kept), cliques="all")
    assert (fit.n, fit.dropped) == (len(used), len(rows) - len(used))
    assert fit.objective == pytest.approx(total(fit.estimate))
    np.testing.assert_allclose(optimize.minimize(total, [1, 0]).x, fit.estimate, atol=1e-4)
    pr.save(fit, tmp_path / "fit")
    assert pr.load(tmp_path / "fit").score(rows).sum() == pytest.approx(fit.objective)


@pytest.mark.parametrize("rule", [None, "log"])
def test_the_check_passes_poisson_counts_and_rejects_dispersed_ones(rows, rule):
    model = Counts("y ~ x", exposure="t")
    rng, means = np.random.default_rng(2), rows.t * np.exp(1 + 0.4 * rows.x)

    def rejected(samples):
        return sum(not pr.fit(model, rows.assign(y=y), rule).check().adequate for y in samples)

    assert rejected(rng.geometric(1 / (1 + means), (8, len(rows))) - 1) >= 5
    assert rejected(rng.poisson(means, (8, len(rows)))) <= 2


def test_a_likelihood_has_one_check_however_it_was_reached(rows):
    pairs, whole = (pr.fit(Counts("y ~ x"), rows, cliques=x).check() for x in ("pairs", "all"))
    assert pairs.p_value == pytest.approx(whole.p_value)
    huge = {"y": np.random.default_rng(0).poisson(10**6, 100)}
    assert pr.fit(Counts("y ~ 1"), huge, cliques="all").check().bins


def test_fits_of_other_responses_or_cliques_are_not_ranked(rows):
    fit = pr.fit(Counts("y ~ x"), rows, "log")
    for other in (Counts("n ~ x"), Counts("y ~ 1", cliques="all")):
        with pytest.raises(pr.InputError, match="different"):
            pr.fitting.compare_fits({"one": fit, "other": pr.fit(other, rows, "log")})


@pytest.mark.parametrize(
    ("eta", "nu", "y"),
    [(-0.01, 0, 300), (-30, 2, 0), (0.1, 0.03, 9), (5.25, 0.4, 500_000), (9, 1, 8000), (90, 40, 9)],
)
def test_the_compiled_likelihood_is_exact_for_wide_and_narrow_distributions(eta, nu, y):
    counts = np.arange(600_000.0)
    statistics = np.array([counts, -special.gammaln(counts + 1)])
    logs = special.log_softmax([eta, nu] @ statistics)
    centred = statistics - (statistics @ np.exp(logs))[:, None]
    at = Predictors(np.array([[eta, nu]], float), np.array([np.inf]))
    score, gradient, hessian = ComPoisson().likelihood(np.array([y], float), at, 0, 2)
    assert score[0] == pytest.approx(-logs[y], rel=1e-8, abs=1e-12)
    np.testing.assert_allclose(gradient[:, 0], -centred[:, y], rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(hessian[..., 0], centred * np.exp(logs) @ centred.T, 1e-6, 1e-12)


def test_a_family_with_a_parameter_of_its_own_is_summed_too():
    jnp = pytest.importorskip("jax.numpy")

    def negative_binomial(y, eta, log_size):
        return jnp.log((y + jnp.exp(log_size)) / (y + 1)) - jnp.logaddexp(0, log_size - eta)

    rng = np.random.default_rng(1)
    x = rng.normal(size=200)
    y = rng.poisson(rng.gamma(0.8, 1 / 0.8, 200) * np.exp(1 + 0.4 * x))
    family = pr.models.Ratio(negative_binomial, {"log_size": 0})
    fit = pr.fit(Counts("y ~ x", family), {"x": x, "y": y}, cliques="all")
    peer = sm.NegativeBinomial(y, sm.add_constant(x)).fit(disp=0, gtol=1e-9)
    np.testing.assert_allclose([*fit.estimate[:2], np.exp(-fit.estimate[2])], peer.params, 1e-5)
    assert fit.objective == pytest.approx(-peer.llf)


def test_what_has_no_estimate_or_no_sum_is_named(rows):
    def fit(family, y, rule=None):
        return pr.fit(Counts("y ~ 1", family), {"y": y}, rule, cliques="all")

    with pytest.raises(pr.EstimateError, match="more dispersed than any COM-Poisson"):
        fit("com-poisson", [0] * 30 + [1, 1, 2, 3, 8, 20, 40])
    with pytest.raises(pr.EstimateError, match="one or two neighbouring values"):
        fit("com-poisson", [3, 4] * 10)
    with pytest.raises(pr.EstimateError, match=r"whole sample \(3 rows, all at the smallest"):
        fit("poisson", [0, 0, 0])
    with pytest.raises(pr.InputError, match="no finite sum"):
        fit("poisson", rows.y, pr.rules.power(0))
    with pytest.raises(pr.InputError, match="no edges to weight"):
        fit("poisson", rows.y, pr.local.pair(a=0))
    with pytest.raises(pr.InputError, match="'pairs' and 'all', not '3x3'"):
        pr.fit(Counts("y ~ 1"), rows, cliques="3x3")
