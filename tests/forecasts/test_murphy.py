import itertools
import pickle
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

import propriety as pr
from propriety.forecasts.curves import envelope


def sample(seed, n=60, digits=1, forecasters=2):
    rng = np.random.default_rng(seed)
    chance = rng.random(n)
    forecasts = np.clip(chance + rng.normal(0, 0.2, (forecasters, n)), 0, 1).round(digits)
    return rng.random(n) < chance, forecasts, rng.integers(1, 5, n)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_curve_is_the_threshold_rule_at_every_knot_and_between(weighted):
    y, (p, _), w = sample(0)
    w = w if weighted else None
    q = np.arange(20) / 20
    expected = [pr.rules.threshold(one).mean_score(y, p, w) for one in q]
    np.testing.assert_allclose(pr.murphy(y, p, w)(q), expected, atol=1e-15)


@pytest.mark.parametrize("digits", [1, 2, 15])
def test_forecasts_of_zero_ties_and_distinct_values_are_all_counted(digits):
    y, (p, _), _ = sample(1, 150, digits)
    y[:2], p[:2] = [True, False], [0.0, -0.0]
    curve = pr.murphy(y, p)
    assert curve.knots.tolist() == sorted(set(p))
    np.testing.assert_allclose(
        curve(p), [pr.rules.threshold(q).mean_score(y, p) if q < 1 else 0 for q in p]
    )
    assert curve.base_rate == y.mean()


def test_a_forecast_equal_to_the_threshold_prompts_no_action():
    assert pr.murphy([1], [0.3])(0.3) == pytest.approx(0.7)
    assert pr.murphy([0], [0.3])(0.3) == 0
    assert pr.murphy([1, 0], [0.0, 1.0])([0, 1]).tolist() == [0.5, 0]


def test_net_benefit_counts_each_forecasters_own_false_alarms():
    assert pr.murphy([1, 0], [0.6, 0.1]).net_benefit(0.2) == pytest.approx(0.5)
    assert pr.murphy([1, 0], [0.6, 0.3]).net_benefit(0.2) == pytest.approx(0.375)


def test_relative_value_runs_from_the_base_rate_to_perfection():
    y, q = [1, 0, 0, 0], [0.1, 0.25, 0.8]
    np.testing.assert_allclose(pr.murphy(y, y).relative_value(q), 1)
    np.testing.assert_allclose(pr.murphy(y, [0.25] * 4).relative_value(q), 0, atol=1e-15)
    for w in np.random.default_rng(0).random((10, 200)):
        assert np.isnan(pr.murphy([1] * 200, w, w).relative_value(0.5))


def test_a_first_weight_of_zero_leaves_the_row_out():
    q = np.linspace(0, 1, 21)
    with_zero = pr.murphy([1, 0, 1], [0.05, 0.4, 0.7], [0, 1, 2])
    np.testing.assert_array_equal(with_zero(q), pr.murphy([0, 1], [0.4, 0.7], [1, 2])(q))


@given(st.integers(0, 10**6))
@pytest.mark.parametrize(
    ("rule", "density"),
    [
        (pr.rules.brier, lambda q: 2),
        (pr.rules.log, lambda q: 1 / (q * (1 - q))),
        (pr.rules.spherical, lambda q: (q**2 + (1 - q) ** 2) ** -1.5),
        (pr.rules.beta(2, 5), lambda q: q * (1 - q) ** 4),
        (pr.rules.boosting, lambda q: (q * (1 - q)) ** -1.5),
    ],
    ids=["brier", "log", "spherical", "beta", "boosting"],
)
def test_a_mean_score_is_the_integral_of_the_curve_against_the_measure(rule, density, seed):
    y, (p, _), w = sample(seed, n=8, digits=3)
    p = np.clip(p, 0.01, 0.99)
    curve = pr.murphy(y, p, w)
    # Gauss-Legendre in the angle, where q = sin², takes the end points' square roots exactly.
    nodes, weights = np.polynomial.legendre.leggauss(60)
    edges = np.arcsin(np.sqrt(np.append(curve.knots, 1)))
    half = np.diff(edges)[:, None] / 2
    angle = edges[:-1, None] + half * (nodes + 1)
    q = np.sin(angle) ** 2
    integral = (curve(q) * density(q) * np.sin(2 * angle) * half * weights).sum()
    assert integral == pytest.approx(rule.mean_score(y, p, w), rel=1e-8)


def test_the_integral_holds_for_a_density_with_atoms():
    y, (p, _), w = sample(3)
    curve, atoms = pr.murphy(y, p, w), {0.3: 2.0, 2 / 3: 7.5}
    rule = pr.rules.schervish(density=lambda q: 1 + q**2, atoms=atoms)
    smooth = quad(lambda q: curve(q) * (1 + q**2), 0, 1, points=curve.knots[1:])[0]
    integral = smooth + sum(mass * curve(q) for q, mass in atoms.items())
    assert integral == pytest.approx(rule.mean_score(y, p, w), rel=1e-8)


def exact_ranges(y, tenths, w):
    """The lowest forecasters between all knots and crossings, in rational arithmetic."""

    def lines(q):
        return [
            (int(w[y & (p <= int(10 * q))].sum()), int(w[~y & (p > int(10 * q))].sum()))
            for p in tenths
        ]

    cuts = {Fraction(k, 10) for k in range(11)}
    for k in range(10):
        for (m1, f1), (m2, f2) in itertools.combinations(lines(Fraction(k, 10)), 2):
            if m1 - m2 != f1 - f2:
                cuts.add(Fraction(m1 - m2, m1 - m2 - f1 + f2))
    found = []
    for start, stop in itertools.pairwise(sorted(c for c in cuts if 0 <= c <= 1)):
        q = (start + stop) / 2
        losses = [(1 - q) * m + q * f for m, f in lines(q)]
        best = [loss == min(losses) for loss in losses]
        if not found or found[-1][1] != best:
            found.append((float(start), best))
    return found


@pytest.mark.parametrize(("scale", "cell"), [(None, 32), (None, 1), (1, 2), (0.1, 1), (1e-200, 32)])
@given(st.integers(0, 10**6), st.integers(1, 25), st.integers(2, 5))
def test_ranges_and_dominance_match_rational_arithmetic(scale, cell, seed, n, forecasters):
    y, forecasts, w = sample(seed, n, forecasters=forecasters)
    w = np.ones(n, int) if scale is None else w
    tenths = (10 * forecasts).round().astype(int)
    curves = [pr.murphy(y, p, None if scale is None else w * scale) for p in forecasts]
    starts, best = zip(*exact_ranges(y, tenths, w), strict=True)
    with mock.patch.object(envelope, "_CELL", cell):
        found, q = envelope.lowest_ranges(curves), curves[0].beats_at(curves[1])
    assert found.best.T.tolist() == list(best)
    np.testing.assert_allclose(found.start, starts, atol=1e-12)
    assert (q is None) == all(second for _, (_, second) in exact_ranges(y, tenths[:2], w))
    assert q is None or curves[0](q) < curves[1](q)


def test_ruling_out_curves_changes_nothing(monkeypatch):
    y, forecasts, _ = sample(1, n=20_000, digits=9, forecasters=3)
    curves = [pr.murphy(y, p) for p in [*forecasts, np.sqrt(forecasts[0])]]
    every = len(np.unique(np.concatenate([curve.knots for curve in curves])))
    assert len(envelope._edges(curves)) < 0.7 * every
    with monkeypatch.context() as patch:
        patch.setattr(envelope, "_CELL", 2**30)
        patch.setattr(envelope, "_BLOCK", 2**30)
        assert len(envelope._edges(curves)) == every
        whole = envelope.lowest_ranges(curves)
    for ours, theirs in zip(envelope.lowest_ranges(curves), whole, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_win_narrower_than_any_grid_is_found():
    y = [1, 0, 0]
    good, poor = pr.murphy(y, [0.9, 0.1, 0.3000002]), pr.murphy(y, [0.6, 0.2, 0.3000001])
    assert 0.3000001 <= poor.beats_at(good) < 0.3000002
    assert not good.dominates(poor)


def test_forecasts_that_differ_by_rounding_tie():
    y, (p, _), _ = sample(2, n=300, digits=2)
    rounded = 1 - (1 - p)
    assert (rounded != p).any()
    first, second = pr.murphy(y, p), pr.murphy(y, rounded)
    assert first.beats_at(second) is None
    assert second.beats_at(first) is None
    assert envelope.lowest_ranges([first, second]).best.tolist() == [[True], [True]]


def test_tiny_forecasts_are_not_taken_for_rounding():
    assert pr.murphy([1, 0], [1e-20, 0.0]).dominates(pr.murphy([1, 0], [1e-30, 0.0]))


@given(st.integers(0, 10**6))
def test_observed_frequencies_are_nowhere_worse_than_the_forecast(seed):
    y, (p, _), _ = sample(seed, n=200)
    w = np.random.default_rng(seed).random(200)
    group = np.unique(p, return_inverse=True)[1]
    frequency = (np.bincount(group, w * y) / np.bincount(group, w))[group]
    best = pr.murphy(y, frequency, w)
    assert pr.murphy(y, p, w).beats_at(best) is None
    assert pr.murphy(y, np.average(y, weights=w), w).beats_at(best) is None


def test_one_outcome_against_the_rest():
    p = np.array([[0.5, 0.25, 0.25], [0.125, 0.125, 0.75]])
    curve = pr.murphy(["a", "c"], p, labels=["a", "b", "c"], event="c")
    assert curve(0.2) == pr.murphy([0, 1], p[:, 2])(0.2)
    with pytest.raises(pr.InputError, match="event="):
        pr.murphy([0, 2], p)


def test_refusals():
    curve = pr.murphy([1, 0], [0.6, 0.3])
    with pytest.raises(pr.InputError, match=r"\[0, 1\], not 20"):
        curve(20)
    with pytest.raises(pr.InputError, match="same cases"):
        curve.dominates(pr.murphy([1, 0, 0], [0.6, 0.3, 0.1]))
    with pytest.raises(pr.InputError, match=r"pr\.compare"):
        pr.murphy([1, 0], {"a": [0.6, 0.3], "b": [0.5, 0.5]})


def test_a_curve_prints_converts_and_pickles():
    curve = pickle.loads(pickle.dumps(pr.murphy([1, 0], [0.6, 0.3])))
    assert "base rate of 0.5 at 30% of thresholds" in repr(curve)
    assert curve.to_frame()["q"].to_list() == [0, 0.3, 0.6]


@pytest.mark.parametrize("name", ["solar_flares_c1", "recession_spf_probit"])
def test_curves_agree_with_other_programs(name, data, reference):
    table, known = pr.read_table(data / "forecasts" / f"{name}.csv"), reference("forecasts")[name]
    q = known["murphy_thresholds"]
    for forecaster, values in known["forecasters"].items():
        curve = pr.murphy(known["outcome_column"], forecaster, data=table)
        np.testing.assert_allclose(curve(q), 2 * np.array(values["murphy"]["scores"]), rtol=1e-12)
        # These programs act on a forecast equal to the threshold.
        below = np.nextafter(q, 0)
        benefit, value = values["net_benefit"], values["relative_economic_value"]
        np.testing.assert_allclose(curve.net_benefit(below), benefit["dcurves"], atol=1e-12)
        np.testing.assert_allclose(curve.relative_value(below), value["scores"], atol=1e-12)
