"""Forecasts of counts: distributions, unnormalised weights and samples."""

import itertools
import math

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import propriety as pr
from propriety import InputError
from propriety.forecasts.inputs import counts
from propriety.forecasts.inputs.distributions import PoissonForecasts, ZeroModified
from propriety.forecasts.inputs.request import Request

F, R = pr.forecasts, pr.rules
RULES = R.log, R.brier, R.spherical, R.rps
MEAN, Y = np.array([0.01, 0.7, 3, 12.5, 40, 250]), np.array([0, 3, 3, 0, 95, 240])
K = np.arange(20_000)[:, None]


def read(outcome, forecast, data=None, **reading):
    cases = Request(outcome, forecast, **reading).read(data)
    return cases, cases.forecast(next(iter(cases.forecasts)))


def losses(outcome, forecast, rule, data=None, **reading):
    cases, held = read(outcome, forecast, data, **reading)
    return held.losses(cases.matched(rule), cases.outcome)


def negative_binomial(size):
    return stats.nbinom(size, size / (size + MEAN))


HURDLE = np.where(K == 0, 0.3, 0.7 * stats.poisson.pmf(K, MEAN) / -np.expm1(-MEAN))
FORECASTS = [
    (F.poisson(MEAN), stats.poisson.pmf(K, MEAN)),
    (stats.poisson(mu=MEAN), stats.poisson.pmf(K, MEAN)),
    (F.negative_binomial(MEAN, np.inf), stats.poisson.pmf(K, MEAN)),
    (F.negative_binomial(MEAN, 0.5), negative_binomial(0.5).pmf(K)),
    (negative_binomial(7), negative_binomial(7).pmf(K)),
    (stats.binom(300, MEAN / 300), stats.binom.pmf(K, 300, MEAN / 300)),
    (stats.geom(1 / (1 + MEAN), loc=-1), negative_binomial(1).pmf(K)),
    (ZeroModified(PoissonForecasts(MEAN), np.full(6, 0.3)), HURDLE),
]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("forecast", "table"), FORECASTS)
def test_scores_are_those_of_a_long_table(forecast, table, compiled, monkeypatch):
    monkeypatch.setattr(counts, "COMPILE_FROM", 0 if compiled else 10**6)
    _, held = read(Y, forecast)
    for rule in RULES:
        assert_allclose(held.losses(rule, Y), rule.score(Y, table.T), rtol=1e-9, atol=1e-10)
    assert_allclose(held.pit(Y), [(table * (K < Y)).sum(0), (table * (K == Y)).sum(0)], atol=1e-11)
    chance = table[3:].sum(axis=0)
    for rule in R.log, R.threshold(0.3):
        found = losses(Y, forecast, rule, above=2)
        assert_allclose(found, rule.score(Y > 2, np.c_[table[:3].sum(0), chance.clip(0, 1)]), 1e-9)


@pytest.mark.parametrize(("forecast", "table"), FORECASTS[3:])
def test_draws_follow_the_forecast(forecast, table):
    drawn = read(Y, forecast)[1].take(np.full(2000, 2)).draw(np.random.default_rng(0))
    assert_allclose(np.bincount(drawn)[:5] / 2000, table[:5, 2], atol=0.03)


@pytest.mark.parametrize("y", [10**6, 10**6 + 1500, 994_000, 0])
def test_a_mean_of_a_million(y):
    k = np.arange(990_000, 1_010_001)
    with mpmath.workdps(30):
        logs = [x * mpmath.log(10**6) - 10**6 - mpmath.loggamma(x + 1) for x in (990_000, y)]
        first, own = float(mpmath.exp(logs[0])), float(mpmath.exp(logs[1]))
    p = first * np.append(1, np.cumprod(1e6 / k[1:]))
    ranked = ((p.cumsum() - (y <= k)) ** 2).sum() + max(k[0] - y, 0)
    expected = [-float(logs[1]), p @ p - 2 * own + 1, 1 - own / math.sqrt(p @ p), ranked]
    for forecast in stats.poisson(1e6), F.negative_binomial(1e6, np.inf):
        found = [losses([y], forecast, rule)[0] for rule in RULES]
        assert_allclose(found, expected, rtol=1e-12, atol=1e-8)


@pytest.mark.parametrize("mean", [1e-6, 1e6, 1e9])
def test_a_negative_binomial_of_any_width(mean):
    y = int(mean / 2)  # Of size 1, it is geometric.
    with mpmath.workdps(40):
        q = mpmath.mpf(mean) / (1 + mpmath.mpf(mean))
        ranked = y - 2 * q * (1 - q**y) / (1 - q) + q**2 / (1 - q**2)
        spherical = 1 - (1 - q) * q**y / mpmath.sqrt((1 - q) / (1 + q))
    found = [losses([y], F.negative_binomial(mean, 1), rule)[0] for rule in (R.rps, R.spherical)]
    assert_allclose(found, [float(ranked), float(spherical)], rtol=1e-11, atol=1e-13)


def test_a_heavy_tail_is_summed_until_it_is_spent():
    k = np.arange(1, 2 * 10**6)
    beyond = k * special.beta(k, 2.5)  # The Yule-Simon distribution's tail.
    expected = ((beyond - (k < 4)) ** 2).sum()
    assert losses([4], stats.yulesimon(1.5), R.rps)[0] == pytest.approx(expected, abs=1e-9)


def test_campylobacter(data, reference):
    table = pr.read_table(data / "forecasts" / "campylobacter.csv")
    forms = {"poisson": "poisson(mean)", "negative_binomial": "negative-binomial(mean,size)"}
    found = pr.evaluate("cases", forms, RULES, data=table)
    for row in found.scores:
        expected = reference("forecasts")["campylobacter"][row.forecaster][row.rule]
        assert row.score == pytest.approx(expected, abs=1e-9)


def test_log_weights_need_no_normalising():
    def weight(k, mean):
        return k * np.log(mean) - special.gammaln(k + 1) + mean**2

    rule = pr.local.pair("brier")
    each = [lambda k, mean=mean: weight(k, mean) for mean in MEAN]
    expected = [rule.score_unnormalised([y], own)[0] for y, own in zip(Y, each, strict=True)]
    for forecast in F.log_weights(weight, MEAN), each, lambda k: weight(k, MEAN), F.poisson(MEAN):
        assert_allclose(losses(Y, forecast, rule), expected, rtol=1e-9)
    rivals = {"a": F.log_weights(weight, MEAN), "b": F.poisson(2 * MEAN)}
    assert pr.evaluate(Y, rivals, rule)["a"].score == pytest.approx(np.mean(expected))
    with pytest.raises(InputError, match=r"pr\.local\.pair"):
        pr.evaluate(Y, F.log_weights(weight, MEAN), "log")


@pytest.mark.parametrize("size", [2, 3, 5])
@pytest.mark.parametrize("rule", [R.brier, R.rps])
def test_fair_scores_have_the_distributions_score_as_their_mean(size, rule):
    p = np.array([0.2, 0.5, 0.3])
    draws = np.array(list(itertools.product(range(3), repeat=size)))
    chance, y = p[draws].prod(axis=1), np.ones(len(draws), int)
    for reading in {}, {"labels": [0, 1, 2]}:
        fair = losses(y, F.samples(draws), rule, **reading)
        assert chance @ fair == pytest.approx(rule.score(1, p))
        shares = (draws[..., None] == np.arange(3)).mean(axis=1)
        plain = losses(y, F.samples(draws, fair=False), rule, **reading)
        assert_allclose(plain, rule.score(y, shares), atol=1e-14)
    assert chance @ losses(y, F.samples(draws + 0.25), rule, above=1.5) == pytest.approx(0.09)


def test_ensembles_may_differ_in_size_and_hold_labels():
    rows = [[4, 1, 7, 7], [2, 0], [5, 5, 1]]
    for rule in R.rps, R.brier, R.spherical:
        alone = [losses([5], F.samples([row]), rule)[0] for row in rows]
        assert_allclose(losses([5, 5, 5], F.samples(rows), rule), alone)
    frame = pd.DataFrame({"y": ["wet", "dry"], "m1": ["wet", "wet"], "m2": ["dry", "wet"]})
    assert losses("y", "samples(m*)", R.brier, frame, event="wet").tolist() == [0, 1]
    assert losses([1, 0], F.samples([[1, 0], [1, 1]]), R.brier).tolist() == [0, 1]


def test_rows_with_a_missing_parameter_are_dropped():
    cases, held = read([1, 2, np.nan], stats.binom([5, np.nan, 5], 0.5))
    assert (len(held), sum(cases.dropped.values())) == (1, 2)


@pytest.mark.parametrize(
    ("forecast", "rule", "message"),
    [
        (F.samples([[1, 2], [3, 4]]), "log", "Samples have no log"),
        (F.samples([[1, 0], [1, 1]]), "log", "Samples have no log"),
        (F.samples([[1, 2.5], [3, 4]]), "rps", "row 0.*not counts"),
        (F.samples([[1], [3]]), "rps", "fair score needs two"),
        (stats.norm([1, 2]), "rps", "not whole numbers"),
        (stats.poisson(2, loc=0.5), "rps", "not whole numbers"),
        (stats.rv_discrete(values=([0, 1.5], [0.5, 0.5])), "rps", "not whole numbers"),
        (stats.skellam(1, 2), "rps", "negative numbers"),
        (stats.poisson, "rps", "with its parameters"),
        (stats.poisson([1, -2]), "rps", "row 1.*does not allow"),
        (stats.poisson([1, 2, 3]), "rps", "each of 2 rows"),
        (F.poisson([1, 2]), "threshold:0.2", "--above"),
        ({"a": F.poisson(1), "b": [0.2, 0.5]}, "log", "'b' cannot go with it"),
    ],
)
def test_what_cannot_be_scored_is_explained(forecast, rule, message):
    with pytest.raises(InputError, match=message):
        pr.evaluate([1, 0], forecast, rule)


def test_a_rule_scores_each_case_of_a_form():
    expected = -stats.poisson.logpmf(Y, MEAN)
    assert_allclose(R.log.score(Y, F.distribution(stats.poisson(MEAN))), expected)
    assert R.log.mean_score(Y, F.poisson(MEAN), MEAN) == pytest.approx(expected @ MEAN / MEAN.sum())
    assert pr.local.pair(a=0).score([0], F.poisson(1)) == pytest.approx(math.log(2))
    with pytest.raises(InputError, match="missing forecast"):
        R.log.score([1, 2], F.poisson([1, np.nan]))
