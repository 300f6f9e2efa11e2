"""The solver and the sandwich, on a logistic regression written as a model."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

import propriety as pr
from propriety.fitting.objective import Search
from propriety.fitting.resample import draws
from propriety.fitting.solvers.newton import SeparationError, UnboundedError, UnidentifiedError


def test_matches_statsmodels(logistic, rows):
    peer = sm.Logit(rows[:, 0], rows[:, 1:]).fit(disp=0, cov_type="HC0", tol=1e-12)
    fit = pr.fit(logistic(), rows, variance="sandwich")
    np.testing.assert_allclose(fit.estimate, peer.params, atol=1e-10)
    np.testing.assert_allclose(fit.covariance, peer.cov_params(), rtol=1e-6)
    np.testing.assert_allclose(fit.interval(0.9), peer.conf_int(0.1), atol=1e-7)
    assert fit.score(rows).sum() == pytest.approx(fit.objective) == pytest.approx(-peer.llf)
    test = peer.wald_test(np.eye(3)[[0, 2]], scalar=True)
    assert fit.wald(["b0", "b2"]).p_value == pytest.approx(test.pvalue, rel=1e-5)
    assert fit.wald({"b1": fit.estimate[1]}).statistic == 0
    assert fit.optimism == pytest.approx(3, abs=0.3)


def test_clusters_span_blocks(logistic, rows):
    groups = np.arange(400) % 40
    options = {"groups": groups, "use_correction": False}
    peer = sm.Logit(rows[:, 0], rows[:, 1:]).fit(disp=0, cov_type="cluster", cov_kwds=options)
    fit = pr.fit(logistic(), rows, cluster=groups, variance="sandwich")
    np.testing.assert_allclose(fit.covariance, peer.cov_params() * 40 / 39, rtol=1e-6)


def test_frequencies_repeat_rows_and_weights_have_no_scale(logistic, rows):
    counts = np.arange(400) % 3
    repeated = pr.fit(logistic(), np.repeat(rows, counts, axis=0))
    counted = pr.fit(logistic(), rows, frequency=counts)
    np.testing.assert_allclose(counted.covariance, repeated.covariance, rtol=1e-7)
    small, large = (pr.fit(logistic(), rows, weight=counts * c) for c in (1e-6, 1e6))
    np.testing.assert_allclose(small.estimate, repeated.estimate, atol=1e-9)
    np.testing.assert_allclose(small.se, large.se, rtol=1e-7)
    assert small.objective == pytest.approx(large.objective)


def test_units_do_not_matter(logistic, rows):
    units = np.array([1, 1e-7, 1e8])
    plain, scaled = (pr.fit(logistic(), rows * [1, *u], pr.rules.brier) for u in ([1] * 3, units))
    np.testing.assert_allclose(scaled.estimate * units, plain.estimate, rtol=1e-8)
    np.testing.assert_allclose(scaled.se * units, plain.se, rtol=1e-6)


@pytest.mark.parametrize("rule", [pr.rules.log, pr.rules.brier, pr.rules.boosting])
def test_separation_is_named(logistic, rows, rule):
    one_event = np.arange(400) == np.flatnonzero(rows[:, 0])[0]
    with pytest.raises(SeparationError, match="as b3 goes to infinity"):
        pr.fit(logistic(), np.column_stack([rows, one_event]), rule)
    with pytest.raises(SeparationError):
        pr.fit(logistic(), np.column_stack([rows[:, 2] > 0, rows[:, 1:]]), rule)


def test_collinear_parameters_are_named(logistic, rows):
    with pytest.raises(UnidentifiedError, match="b0, b1 and b3 are collinear"):
        pr.fit(logistic(), np.column_stack([rows, 2 * rows[:, 2] + 1]))


def test_an_unbounded_score_is_no_estimate(logistic):
    with pytest.raises(UnboundedError):
        pr.fit(logistic(), np.ones((5, 2)), pr.rules.power(2))
    with pytest.raises(pr.EstimateError):
        pr.fit(logistic(), np.ones((5, 2)), pr.rules.power(1))


def test_the_bootstrap_agrees_with_the_sandwich_and_counts_failures(logistic, rows):
    drawn = pr.bootstrap(logistic(), rows, resamples=200, seed=1)
    np.testing.assert_allclose(drawn.se, pr.fit(logistic(), rows).se, rtol=0.2)
    rare = np.column_stack([np.arange(20) == 0, np.ones(20)])
    drawn = pr.bootstrap(logistic(), rare, resamples=30, seed=1)
    assert 0 < drawn.failed == 30 - len(drawn.draws)
    assert "separation" in drawn.notes[0]


def test_models_are_ranked(logistic, rows):
    fits = {"half": pr.fit(logistic(), rows[:200]), "few": pr.fit(logistic(), rows[:25])}
    ranking = pr.fitting.compare_fits(fits, rows[200:])
    half, few = (
        pr.rules.log.score(rows[200:, 0], 1 / (1 + np.exp(-rows[200:, 1:] @ fit.estimate)))
        for fit in fits.values()
    )
    assert ranking.best == "half"
    assert ranking.rows[1]["difference"] == pytest.approx((few - half).mean())
    assert ranking.rows[1]["se"] == pytest.approx((few - half).std(ddof=1) / np.sqrt(200))
    with pytest.raises(pr.InputError, match="same rows"):
        pr.fitting.compare_fits(fits)

    nested = {k: pr.fit(logistic(), rows[:, : k + 1]) for k in (1, 2, 3)}
    criteria = {row["model"]: row["criterion"] for row in pr.fitting.compare_fits(nested).rows}
    for k, criterion in criteria.items():
        peer = sm.Logit(rows[:, 0], rows[:, 1 : k + 1]).fit(disp=0)
        assert criterion == pytest.approx(peer.aic / 2, abs=0.3)


def test_a_rule_may_be_spelt(logistic, rows):
    spelt, given = (pr.fit(logistic(), rows, rule) for rule in ("brier", pr.rules.brier))
    np.testing.assert_array_equal(spelt.estimate, given.estimate)
    np.testing.assert_array_equal(spelt.score(rows, "log"), given.score(rows, pr.rules.log))


def test_unknown_choices_are_refused(logistic, rows):
    with pytest.raises(pr.InputError, match="choices for variance"):
        pr.fit(logistic(), rows, variance="robust")
    with pytest.raises(pr.InputError, match="no choice of cliques"):
        pr.fit(logistic(), rows, cliques="3x3")


@pytest.mark.parametrize("search", [None, Search(), Search(single=True, restarts=(2, 3))])
def test_each_solver_reaches_the_ridge_estimate(logistic, rows, search):
    peer = LogisticRegression(C=1 / (2 * 5), fit_intercept=False, tol=1e-12)
    fit = pr.fit(logistic(penalty=5.0, search=search), rows)
    np.testing.assert_allclose(fit.estimate, peer.fit(rows[:, 1:], rows[:, 0]).coef_[0], atol=1e-6)


def test_a_bounded_rule_starts_from_the_log_rule(logistic, rows):
    fit = pr.fit(logistic(start=np.array([6.0, -6, 6]), convex=False), rows, "brier")
    np.testing.assert_allclose(fit.estimate, pr.fit(logistic(), rows, "brier").estimate, atol=1e-7)
    assert fit.iterations <= 5


def test_a_bootstrap_gives_no_interval_that_it_cannot_support(logistic, rows):
    few = pr.bootstrap(logistic(), rows, resamples=2)
    assert np.isnan(few.interval()).all()
    assert "39 or more" in few.notes[0]
    enough = pr.bootstrap(logistic(), rows, resamples=39)
    assert np.isfinite(enough.interval()).all()
    assert np.isnan(enough.interval(0.99)).all()
    with pytest.raises(pr.InputError, match="10 or more clusters, not 3"):
        pr.bootstrap(logistic(), rows, cluster=np.arange(400) % 3)
    with pytest.raises(pr.InputError, match="only one way"):
        pr.bootstrap(logistic(), rows, cluster=[[np.arange(400) % 20], [np.arange(400) // 20]])


def test_draws_do_not_depend_on_threads(monkeypatch):
    def drawn(threads):
        monkeypatch.setenv("PROPRIETY_THREADS", threads)
        return draws(lambda rng: rng.random(2), 19, seed=3)

    np.testing.assert_array_equal(drawn("1").values, drawn("3").values)
    assert drawn("1").p_values(np.array([2.0, 0.0])).tolist() == [1 / 20, 1.0]
