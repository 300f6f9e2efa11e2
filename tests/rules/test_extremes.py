"""Scores near 0 and 1, against high-precision arithmetic."""

import mpmath as mp
import numpy as np
import pytest

import propriety as pr

R = pr.rules
FORECASTS = [1e-100, 1e-20, 1e-9, 0.03, 0.3, 0.5, 0.77, 0.96, 1 - 1e-9, 1 - 2**-53]


def beta_losses(a, b):
    a, b = mp.mpf(a), mp.mpf(b)
    return lambda p: (mp.betainc(a + 1, b, 0, p), mp.betainc(b + 1, a, 0, 1 - p))


FORMULAS = {
    R.brier: lambda p: (p**2, (1 - p) ** 2),
    R.rps: lambda p: (p**2, (1 - p) ** 2),
    R.log: lambda p: (-mp.log(1 - p), -mp.log(p)),
    R.spherical: lambda p: (1 - (1 - p) / mp.hypot(p, 1 - p), 1 - p / mp.hypot(p, 1 - p)),
    R.boosting: lambda p: (2 * mp.sqrt(p / (1 - p)), 2 * mp.sqrt((1 - p) / p)),
    R.power(0.75): beta_losses(-0.25, -0.75),
    R.beta(0, 0): lambda p: (-mp.log(1 - p), -mp.log(p)),
    R.beta(0, 1): lambda p: (p, p - 1 - mp.log(p)),
    **{
        R.beta(a, b): beta_losses(a, b)
        for a, b in [(2, 5), (-0.5, -0.5), (-0.999, 0.3), (-1e-7, 1.5), (1e-7, 2), (-0.3, 40.5)]
    },
}


@pytest.mark.parametrize("rule", FORMULAS, ids=lambda rule: rule.name)
def test_binary_scores_keep_their_relative_accuracy(rule):
    with mp.workdps(260):
        exact = [[float(g) for g in FORMULAS[rule](mp.mpf(p))] for p in FORECASTS]
    ours = rule.score([[0, 1]], np.array(FORECASTS)[:, None])
    np.testing.assert_allclose(ours, exact, rtol=1e-10, atol=1e-300)


@pytest.mark.parametrize("t", [-800.0, -40.0, 40.0, 800.0])
@pytest.mark.parametrize("rule", [R.log, R.beta(0, 0)], ids=lambda rule: rule.name)
def test_the_log_score_survives_extreme_log_weights(rule, t):
    exact = [float(mp.log1p(mp.exp(s))) for s in (t, -t)]
    np.testing.assert_allclose(rule.from_log_odds([0, 1], t).score, exact, rtol=1e-12)
    np.testing.assert_allclose(rule.from_log_weights([0, 1], [0, t]).score, exact, rtol=1e-12)


def test_a_nearly_certain_categorical_forecast():
    p, tiny = [1 - 2e-20, 1e-20, 1e-20], 1e-20
    assert R.log.losses(p) == pytest.approx([2 * tiny, 46.0517019, 46.0517019], rel=1e-8, abs=0)
    assert R.brier.score(0, p) == pytest.approx(6 * tiny**2, rel=1e-12, abs=0)
    assert R.rps.score(0, p) == pytest.approx(5 * tiny**2, rel=1e-12, abs=0)
    assert R.spherical.score(0, p) == pytest.approx(tiny**2, rel=1e-12, abs=0)
