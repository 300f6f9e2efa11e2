"""Forecasts as logits, odds, weights, in low precision, and with options that vary by case."""

import json
import math

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import propriety as pr
from propriety import InputError
from propriety.forecasts.inputs.request import Request

F, R = pr.forecasts, pr.rules
RNG = np.random.default_rng(0)
Z, Y = RNG.normal(0, 2, (40, 4)), RNG.integers(4, size=40)
P = special.softmax(Z, axis=1)


def read(outcome, forecast, data=None, **reading):
    cases = Request(outcome, forecast, **reading).read(data)
    return cases, cases.forecast(next(iter(cases.forecasts)))


def losses(outcome, forecast, rule, data=None, **reading):
    cases, held = read(outcome, forecast, data, **reading)
    return held.losses(cases.matched(rule), cases.outcome)


@pytest.mark.parametrize("rule", [R.log, R.brier, R.rps, R.log + R.spherical])
@pytest.mark.parametrize(
    "form", [F.logits(Z + 5), F.log_probabilities(np.log(P)), F.weights(7 * P), F.odds(0.9 / P)]
)
def test_every_scale_is_the_distribution_that_it_stands_for(form, rule):
    kept = P.max(axis=1) < 0.9  # Odds below 1 are refused.
    form = type(form)(form.kind, form.values[kept], form.option)
    y, p = Y[kept], P[kept]
    _, held = read(y, form)
    assert_allclose(held.losses(rule, y), rule.score(y, p))
    assert_allclose(held.bounds(rule), [rule.losses(p).min(axis=1), rule.losses(p).max(axis=1)])
    own = p[np.arange(len(y)), y]
    assert_allclose(held.pit(y), [p.cumsum(axis=1)[np.arange(len(y)), y] - own, own], atol=1e-14)
    assert_allclose(held.event(2).probabilities(), p[:, 2])
    assert_allclose(held.more_than(1).probabilities(), p[:, 2:].sum(axis=1))
    assert pr.evaluate(y, form, rule).score == pytest.approx(rule.mean_score(y, p))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_extreme_logits_have_exact_log_scores(dtype):
    z = np.array([[800, -800, 0], [800, -800, 0], [40, 0, 0]], dtype)
    tiny = float(mpmath.log1p(2 * mpmath.exp(-40)))
    assert_allclose(losses([1, 2, 0], F.logits(z), R.log), [1600, 800, tiny], rtol=1e-14)
    assert_allclose(losses([1, 2, 0], F.logits(z), R.log, event=1)[0], 1600, rtol=1e-14)
    assert losses([0, 1, 1], F.logits(z[:, 1]), R.log).tolist() == [0, 800, math.log(2)]
    assert pr.evaluate([0, 1], F.logits(np.array([800, -800], dtype)), "log").score == 800


def test_infinite_logits_are_certainties():
    z = [[0, -np.inf, 0], [0, -np.inf, 0]]
    assert losses([0, 1], F.logits(z), R.log).tolist() == [math.log(2), math.inf]
    assert losses([1, 1], F.logits([np.inf, -np.inf]), R.brier).tolist() == [0, 1]
    assert losses([0], F.log_probabilities([-1e-20]), R.log) == pytest.approx(20 * math.log(10))


def test_shins_method_solves_its_equation():
    odds = np.array([2.6, 2.4, 4.3])
    q = 1 / odds

    def chances(z):
        return (np.sqrt(z * z + 4 * (1 - z) * q * q / q.sum()) - z) / (2 * (1 - z))

    z = optimize.brentq(lambda z: chances(z).sum() - 1, 0, 0.5, xtol=1e-15)
    cases, held = read([0], F.odds([odds], "shin"))
    assert_allclose(held.probabilities()[0], chances(z), rtol=1e-12)
    assert held.chance(2) < q[2] / q.sum()
    assert f"{q.sum() - 1:.2%}" in cases.notes[0]


def test_options_may_vary_by_case():
    rows, y = [[0.5, 0.5], [0.2, 0.3, 0.5], [0.1, 0.2, 0.3, 0.4]], [1, 0, 3]
    expected = -np.log([0.5, 0.2, 0.4])
    frame = pd.DataFrame([dict(enumerate(row)) for row in rows]).assign(y=y)
    for forecast in rows, pd.Series(rows), pl.Series(rows), F.logits([*map(np.log, rows)]):
        assert_allclose(losses(y, forecast, R.log), expected)
    assert_allclose(losses("y", "0=0,1=1,2=2,3=3", R.log, frame, ragged=True), expected)
    assert_allclose(losses("y", None, R.log, frame, ragged=True), expected)
    assert_allclose(losses("y", "p", R.log, pl.DataFrame({"y": y, "p": rows})), expected)
    assert_allclose(losses(y, pl.Series(rows).to_arrow(), R.log), expected)
    with pytest.raises(InputError, match="--ragged"):
        read("y", None, pd.concat([frame] * 5, ignore_index=True))
    assert_allclose(read(y, rows)[1].bounds(R.log)[1], -np.log([0.5, 0.2, 0.1]))
    with pytest.raises(InputError, match=r"row 0.*does not offer the outcome"):
        read([2, 0, 3], rows)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("q", [0.1, 0.3, 1 / 3, 0.6])
def test_a_forecast_at_a_threshold_does_not_act_in_any_precision(dtype, q):
    p, rule = np.array([q, q], dtype), R.threshold(q)
    assert rule.score([0, 0], p).tolist() == [0, 0]
    assert rule.mean_score([0, 0], p) == 0
    assert pr.evaluate([0, 0], p, rule).score == 0
    assert pr.evaluate([0, 0], np.array([[1 - q, q]] * 2, dtype), rule).score == 0
    assert pr.evaluate("y", "p", rule, data=pd.DataFrame({"y": [0, 0], "p": p})).score == 0
    assert read([0, 0], p)[1].chance().tolist() == [q, q]
    assert pr.evaluate([0, 0], np.nextafter(p, dtype(1)), rule).score == pytest.approx(q)
    assert pr.evaluate([0, 0], p, "brier").score == pytest.approx(float(p[0]) ** 2, rel=1e-14)


def test_a_frequency_repeats_its_row():
    y, p, f = np.array([0, 1, 1]), np.array([0.2, 0.7, 0.4]), [3, 0, 2]
    assert_allclose(losses(y, p, R.log, frequency=f), R.log.score(y.repeat(f), p.repeat(f)))


def test_ordered_outcomes_make_an_event_above_one_of_them():
    names = ["none", "mild", "bad", "dire"]
    found = losses(np.array(names)[Y], P, R.brier, labels=names, above="mild")
    assert_allclose(found, (P[:, 2:].sum(axis=1) - (Y > 1)) ** 2)


def test_columns_of_logits_and_odds_are_found_by_their_names(cli, tmp_path):
    names = ["away", "draw", "home", "void"]
    expected = R.log.mean_score(Y, P)
    for flag, values in ("--logits", Z), ("--odds", 0.999 / P):
        frame = pd.DataFrame(values, columns=[f"x_{name}" for name in names])
        frame = frame.assign(y=np.array(names)[Y], week=np.arange(40) % 7)
        frame.to_csv(path := tmp_path / "cases.csv", index=False)
        _, out, err = cli("score", path, "--outcome", "y", flag, "--rule", "log", "--json")
        assert json.loads(out)["scores"][0]["score"] == pytest.approx(expected)
    assert "margin of 0.10%" in err


@pytest.mark.parametrize(
    ("forecast", "message"),
    [
        (F.logits(P[:3]), "probabilities and not logits"),
        (F.logits([[0, 1, np.inf]] * 3), "must hold logits"),
        (F.logits([[-np.inf] * 3] * 3), "every outcome a logit of -inf"),
        (F.odds([[0.5, 3, 4]] * 3), "decimal odds, 1 or more"),
        (F.odds([[9, 9, 9]] * 3), "column may be absent"),
        (F.weights([[0, 0, 0]] * 3), "weight of 0"),
        (F.weights([[-1, 2, 0]] * 3), "weights, 0 or more"),
    ],
)
def test_impossible_values_are_refused(forecast, message):
    with pytest.raises(InputError, match=message):
        read([0, 1, 2], forecast)


def test_a_score_function_is_checked_and_compared():
    own = R.from_score(lambda x, p: -math.log(p[x]), 4, name="mine")
    assert (own.proper, own.strictly_proper) == (True, True)
    assert own.score(0, [0.5, 0.5, 0, 0]) == pytest.approx(math.log(2))
    rivals = {"a": P, "b": P[::-1]}
    ours, theirs = (pr.compare(Y, rivals, rule).pairs[0] for rule in (own, R.log))
    assert ours.difference == pytest.approx(theirs.difference)
    linear = R.from_score(lambda x, p: 1 - p[x], 4)
    assert any("improper" in note for note in pr.evaluate(Y, P, linear).notes)
    with pytest.raises(InputError, match="outcomes=2"):
        pr.evaluate([0], [0.5], own)


def test_probabilities_given_as_log_odds_are_refused_if_the_outcomes_show_it():
    rng = np.random.default_rng(0)
    t, u = rng.random((2, 500))
    t[0] = np.nan
    with pytest.raises(InputError, match="far better as probabilities"):
        pr.evaluate(u < t, t, logits=True)
    found = pr.evaluate(u < special.expit(t), t, logits=True)
    assert any("Are they log-odds" in note for note in found.notes)
