"""The solver and the sandwich, on a logistic regression written as a model."""

import numpy as np
import pytest
import statsmodels.api as sm

import propriety as pr
from propriety._base.partitions import InMemory
from propriety._base.threads import chunks
from propriety.fitting import Block, Cliques, Fit, Model, Problem
from propriety.fitting.solvers.newton import SeparationError, UnboundedError, UnidentifiedError


class LogisticBlock(Block):
    def __init__(self, data, rule, rows):
        super().__init__(rows)
        self.y, self.x, self.rule = data[:, 0], data[:, 1:], rule

    def cliques(self, theta, order):
        yield Cliques(self.rule, self.y, self.x @ theta, self.x)


class LogisticProblem(Problem):
    def result(self, **fields):
        return Fit(**fields)


class Logistic(Model):
    def problem(self, data, rule, weighting):
        rows, size = weighting.rows(len(data)), data.shape[1] - 1
        blocks = [LogisticBlock(data[s], rule, rows.take(s)) for s in chunks(len(data), 150)]
        pieces = InMemory([blocks[:1], [], blocks[1:]])
        return LogisticProblem([f"b{j}" for j in range(size)], np.zeros(size), pieces)

    def scores(self, data, rule, fit):
        return LogisticBlock(data, rule, pr.fitting.Rows.plain(len(data))).row_scores(fit.estimate)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(400), rng.normal(size=(400, 2))])
    return np.column_stack([rng.random(400) < 1 / (1 + np.exp(-x @ [0.3, 1, 0])), x])


def test_matches_statsmodels(rows):
    peer = sm.Logit(rows[:, 0], rows[:, 1:]).fit(disp=0, cov_type="HC0", tol=1e-12)
    fit = pr.fit(Logistic(), rows, variance="sandwich")
    np.testing.assert_allclose(fit.estimate, peer.params, atol=1e-10)
    np.testing.assert_allclose(fit.covariance, peer.cov_params(), rtol=1e-6)
    np.testing.assert_allclose(fit.interval(0.9), peer.conf_int(0.1), atol=1e-7)
    assert fit.score(rows).sum() == pytest.approx(fit.objective) == pytest.approx(-peer.llf)
    test = peer.wald_test(np.eye(3)[[0, 2]], scalar=True)
    assert fit.wald(["b0", "b2"]).p_value == pytest.approx(test.pvalue, rel=1e-5)
    assert fit.wald({"b1": fit.estimate[1]}).statistic == 0
    assert fit.optimism == pytest.approx(3, abs=0.3)


def test_clusters_span_blocks(rows):
    groups = np.arange(400) % 40
    options = {"groups": groups, "use_correction": False}
    peer = sm.Logit(rows[:, 0], rows[:, 1:]).fit(disp=0, cov_type="cluster", cov_kwds=options)
    fit = pr.fit(Logistic(), rows, cluster=groups, variance="sandwich")
    np.testing.assert_allclose(fit.covariance, peer.cov_params() * 40 / 39, rtol=1e-6)


def test_frequencies_repeat_rows_and_weights_have_no_scale(rows):
    counts = np.arange(400) % 3
    repeated = pr.fit(Logistic(), np.repeat(rows, counts, axis=0))
    counted = pr.fit(Logistic(), rows, frequency=counts)
    np.testing.assert_allclose(counted.covariance, repeated.covariance, rtol=1e-7)
    small, large = (pr.fit(Logistic(), rows, weight=counts * c) for c in (1e-6, 1e6))
    np.testing.assert_allclose(small.estimate, repeated.estimate, atol=1e-9)
    np.testing.assert_allclose(small.se, large.se, rtol=1e-7)
    assert small.objective == pytest.approx(large.objective)


def test_units_do_not_matter(rows):
    units = np.array([1, 1e-7, 1e8])
    plain, scaled = (pr.fit(Logistic(), rows * [1, *u], pr.rules.brier) for u in ([1] * 3, units))
    np.testing.assert_allclose(scaled.estimate * units, plain.estimate, rtol=1e-8)
    np.testing.assert_allclose(scaled.se * units, plain.se, rtol=1e-6)


@pytest.mark.parametrize("rule", [pr.rules.log, pr.rules.brier, pr.rules.boosting])
def test_separation_is_named(rows, rule):
    one_event = np.arange(400) == np.flatnonzero(rows[:, 0])[0]
    with pytest.raises(SeparationError, match="as b3 goes to infinity"):
        pr.fit(Logistic(), np.column_stack([rows, one_event]), rule)
    with pytest.raises(SeparationError):
        pr.fit(Logistic(), np.column_stack([rows[:, 2] > 0, rows[:, 1:]]), rule)


def test_collinear_parameters_are_named(rows):
    with pytest.raises(UnidentifiedError, match="b0, b1 and b3 are collinear"):
        pr.fit(Logistic(), np.column_stack([rows, 2 * rows[:, 2] + 1]))


def test_an_unbounded_score_is_no_estimate():
    with pytest.raises(UnboundedError):
        pr.fit(Logistic(), np.ones((5, 2)), pr.rules.power(2))
    with pytest.raises(pr.EstimateError):
        pr.fit(Logistic(), np.ones((5, 2)), pr.rules.power(1))


def test_the_bootstrap_agrees_with_the_sandwich_and_counts_failures(rows):
    drawn = pr.bootstrap(Logistic(), rows, resamples=200, seed=1)
    np.testing.assert_allclose(drawn.se, pr.fit(Logistic(), rows).se, rtol=0.2)
    rare = np.column_stack([np.arange(20) == 0, np.ones(20)])
    drawn = pr.bootstrap(Logistic(), rare, resamples=30, seed=1)
    assert 0 < drawn.failed == 30 - len(drawn.draws)
    assert "separation" in drawn.notes[0]


def test_models_are_ranked(rows):
    fits = {"half": pr.fit(Logistic(), rows[:200]), "few": pr.fit(Logistic(), rows[:25])}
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

    nested = {k: pr.fit(Logistic(), rows[:, : k + 1]) for k in (1, 2, 3)}
    criteria = {row["model"]: row["criterion"] for row in pr.fitting.compare_fits(nested).rows}
    for k, criterion in criteria.items():
        peer = sm.Logit(rows[:, 0], rows[:, 1 : k + 1]).fit(disp=0)
        assert criterion == pytest.approx(peer.aic / 2, abs=0.3)
