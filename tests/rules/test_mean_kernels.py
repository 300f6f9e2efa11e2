"""The compiled and chunked means, held against the mean of each case's score."""

import numpy as np
import pytest

import propriety as pr
from propriety.forecasts.inputs.forecast import Digested
from propriety.forecasts.inputs.request import Request
from propriety.rules import beta, boosting, brier, log, rps, spherical, threshold
from propriety.rules.mean import losses

N = 3000


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(losses, "COMPILE_FROM", 0)
    monkeypatch.setattr(losses, "NUMPY_CHUNK", 500)
    monkeypatch.setattr(losses, "KERNEL_CHUNK", 1100)


def by_numpy(rule, y, p):
    return rule._score(y, p if p.ndim == 1 else p / p.sum(axis=1, keepdims=True))


def cases(count):
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.ones(count), N) * 0.99 if count else rng.random(N)
    return rng.integers(count or 2, size=N), p, rng.random(N)


@pytest.mark.parametrize("rule", [brier, log, spherical, rps])
@pytest.mark.parametrize(
    ("count", "weighted"), [(0, False), (0, True), (2, False), (10, False), (70, True)]
)
def test_means(rule, count, weighted):
    y, p, w = cases(count)
    w = w if weighted else None
    expected = pytest.approx(np.average(by_numpy(rule, y, p), weights=w), rel=1e-13)
    assert rule.mean_score(y, p, w) == expected
    assert pr.evaluate(y, p, rule, weight=w).score == expected
    total, weight = losses.Loop.of(rule, y, p, w).sums(y, p, w)
    assert total / weight == expected


@pytest.mark.parametrize(
    "rule",
    [brier, log, spherical, rps, boosting, beta(2, 8), beta(90, -0.5), threshold(0.3) + brier],
)
def test_each_score_keeps_its_relative_accuracy(rule):
    rng = np.random.default_rng(0)
    small = np.concatenate([10.0 ** rng.uniform(-18, 0, N), [0, 5e-324, 1e-305, 0.3, 0.5]])
    p = np.tile(np.concatenate([small, 1 - small, rng.random(N)]), 2)
    y = np.arange(len(p)) * 2 // len(p)
    np.testing.assert_allclose(rule.score(y, p), by_numpy(rule, y, p), rtol=5e-13, atol=1e-300)


def test_long_rows_are_read_once_and_their_faults_are_still_found():
    y, p, _ = cases(70)
    read = Request(y, p).read()
    assert isinstance(read.forecast("forecast"), Digested)
    for outcome in read.outcome, y[::-1].copy():
        for rule in brier, log, spherical, rps:
            found = read.forecast("forecast").losses(rule, outcome)
            np.testing.assert_allclose(found, by_numpy(rule, outcome, p), rtol=1e-12)
    p[5, :2] = -0.01, p[5, :2].sum() + 0.01
    with pytest.raises(pr.InputError, match="probabilities from 0 to 1"):
        pr.evaluate(y, p)
    kept = np.arange(N) != 5
    expected = by_numpy(log, y[kept], p[kept]).mean()
    assert pr.evaluate(y, p, log, invalid="drop").score == pytest.approx(expected, rel=1e-12)


def test_a_table_covers_a_smooth_rule_and_leaves_a_jump_to_the_rule_itself():
    assert not np.isnan(losses.tabulate(beta(2, 8))[:, :, :-1]).any()
    assert np.isnan(losses.tabulate(threshold(0.3))[:, :, :-1, :, 0]).sum() == 2


@pytest.mark.parametrize("size", [2, 7])
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("odd", [1.0, np.inf])
def test_power_sums(size, compiled, odd):
    cell, _, w = cases(size)
    x = np.random.default_rng(1).exponential(size=N)
    x[np.argmax(cell == 1)] = odd
    for factor, f in (w, w), (None, 1):
        expected = [[(f * x**i)[cell == one].sum() for i in range(4)] for one in range(size)]
        np.testing.assert_allclose(losses.power_sums(x, factor, cell, size, compiled), expected)


@pytest.mark.parametrize("rule", [brier, log])
@pytest.mark.parametrize(("outcome", "forecast"), [(0, 1e-20), (1, 1e-300), (1, 5e-324), (0, 1.0)])
def test_extremes(rule, outcome, forecast):
    mean = rule.mean_score(np.full(N, outcome), np.full(N, forecast))
    assert mean == pytest.approx(rule.score(outcome, forecast), rel=1e-13, abs=0)


def test_a_case_of_weight_zero_is_left_out_even_if_its_score_is_infinite():
    y, p, w = cases(0)
    p[0], w[0] = 1 - y[0], 0
    expected = pytest.approx(np.average(log.score(y[1:], p[1:]), weights=w[1:]))
    for scale in (1, 1e-300, 1e307):
        assert log.mean_score(y, p, w * scale) == expected


@pytest.mark.parametrize("rule", [brier, log])
@pytest.mark.parametrize(
    ("count", "which", "value"),
    [
        *[(0, 1, value) for value in (np.nan, -0.1, 1.1, np.inf)],
        *[(0, 2, value) for value in (np.nan, -1, np.inf)],
        *[(70, 1, np.r_[value, [0] * 68]) for value in ([1.01, 0], [-0.01, 1], [np.nan, 1])],
        *[(3, 1, value) for value in (np.nan, 0.5, [1.2, -0.1, -0.1])],
        (0, 0, 2),
        (3, 0, 3),
        (3, 0, -1),
    ],
)
def test_one_bad_value_is_refused_at_its_place_in_the_whole(rule, count, which, value):
    given = cases(count)
    given[which][2345] = value
    with pytest.raises(pr.InputError, match="2345"):
        rule.mean_score(*given[: 3 if which == 2 else 2])
