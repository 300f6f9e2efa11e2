"""The compiled and chunked means, held against the mean of each case's score."""

import numpy as np
import pytest

import propriety as pr
from propriety.rules import brier, log, spherical
from propriety.rules.mean import weighted as _mean

N = 3000


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(_mean, "COMPILE_FROM", 0)
    monkeypatch.setattr(_mean, "_NUMPY_CHUNK", 500)
    monkeypatch.setattr(_mean, "_KERNEL_CHUNK", 1100)


def cases(count):
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.ones(count), N) * 0.99 if count else rng.random(N)
    return rng.integers(count or 2, size=N), p, rng.random(N)


@pytest.mark.parametrize("rule", [brier, log, spherical])
@pytest.mark.parametrize(("count", "weighted"), [(0, False), (0, True), (2, False), (10, False)])
def test_means(rule, count, weighted):
    y, p, w = cases(count)
    w = w if weighted else None
    expected = pytest.approx(np.average(rule.score(y, p), weights=w), rel=1e-13)
    assert rule.mean_score(y, p, w) == expected
    assert pr.evaluate(y, p, rule, weight=w).score == expected
    if rule != spherical:
        total, weight = _mean._compiled_sums(rule, y, p, w)
        assert total / weight == expected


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
