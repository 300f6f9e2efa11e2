"""What every rule must satisfy. A rule joins the suite by being listed in RULES."""

import pickle

import numpy as np
import pytest
from scipy.special import expit, logit

import propriety as pr
from propriety.rules.naming import named

R = pr.rules
RULES = [
    R.brier,
    R.log,
    R.spherical,
    R.rps,
    R.boosting,
    R.beta(2, 5),
    R.beta(0, 0),
    R.beta(-0.5, 3),
    R.power(0.25),
    R.power(0),
    R.power(1),
    R.power(2),
    R.threshold(0.3),
    R.between(0.2, 0.6),
    R.schervish(lambda q: 1 / q),
    R.schervish(lambda q: (q * (1 - q)) ** -1.25),
    R.schervish(2, {0.25: 1.5}),
    R.schervish(atoms={0.5: 0.5, 2 / 3: 7.5}),
    R.from_decision(loss=[[0, 9], [1, 4], [3, 0], [5, 5]]),
    R.from_decision(utility=[[3, 0, 1], [0, 2, 1], [1, 1, 2], [1.5, 1.5, 0]]),
    R.from_decision(loss=[[0, 5, 2], [3, 0, 1]], labels="abc").matched("cab"),
    R.brier + 0.5 * R.log,
    R.boosting + 3 * R.beta(2, 5),
    R.from_problems([R.threshold(0.5), R.spherical], [0.25, 0.75]),
    R.over_events(R.log, 3, "all"),
    R.over_events(R.beta(2, 5), 5, [{0}, {0, 1}, {2, 4}], [1, 2, 3]),
    R.over_events(R.threshold(0.3), 3),
    named(R.beta(2, 5), "mirrored", ["dry", "rain"]).matched(["rain", "dry"]),
    named(R.threshold(0.3), "mirrored step", ["dry", "rain"]).matched(["rain", "dry"]),
]
SIZES = (2, 3, 5)


def each(pairs):
    return pytest.mark.parametrize(("rule", "k"), pairs, ids=lambda x: getattr(x, "name", x))


def takes(rule, k):
    return rule.outcomes in (None, k)


judging = each([(r, k) for r in RULES for k in SIZES if takes(r, k) and not r.fitting_only])
fitting = each(
    [
        (r, k)
        for r in RULES
        for k in SIZES
        if r.differentiable and (takes(r, k) or isinstance(r, R.BinaryRule))
    ]
)


def points(k, seed, n=200):
    return np.random.default_rng(seed).dirichlet(np.ones(k), n)


def every_outcome(rule, log_weights):
    """Derivatives with axes (case, outcome, ...)."""
    return rule.from_log_weights(np.arange(log_weights.shape[1]), log_weights[:, None, :])


@judging
def test_proper(rule, k):
    p, q = points(k, 0), points(k, 1)
    extra = rule.expected_score(p, q) - rule.entropy(p)
    assert extra.min() > (0 if rule.strictly_proper else -1e-12)
    np.testing.assert_allclose(rule.divergence(p, q), extra, atol=1e-12)


@judging
def test_entropy_is_concave(rule, k):
    p, q = points(k, 2), points(k, 3)
    chord = 0.3 * rule.entropy(p) + 0.7 * rule.entropy(q)
    assert (rule.entropy(0.3 * p + 0.7 * q) >= chord - 1e-12).all()


@judging
def test_score_is_the_outcomes_loss(rule, k):
    p = points(k, 4)
    y = np.arange(len(p)) % k
    expected = rule.losses(p)[np.arange(len(p)), y]
    np.testing.assert_allclose(rule.score(y, p), expected, rtol=1e-10, atol=1e-15)
    assert rule.mean_score(y, p) == pytest.approx(expected.mean())
    if k == 2:
        np.testing.assert_allclose(rule.score(y, p[:, 1]), expected, rtol=1e-9, atol=1e-15)
    if rule.differentiable:
        from_weights = rule.from_log_weights(y, np.log(p)).score
        np.testing.assert_allclose(from_weights, expected, rtol=1e-9, atol=1e-15)


@judging
def test_corners_of_the_simplex_give_no_nan(rule, k):
    assert not np.isnan(rule.losses(np.eye(k))).any()
    assert np.isfinite(rule.entropy(np.eye(k))).all()


@fitting
def test_scale_changes_nothing(rule, k):
    log_weights = np.log(points(k, 5, 30))
    moved = every_outcome(rule, log_weights + 500)
    for plain, scaled in zip(every_outcome(rule, log_weights), moved, strict=True):
        np.testing.assert_allclose(scaled, plain, rtol=1e-8, atol=1e-10)


@fitting
def test_derivatives_match_differences(rule, k):
    log_weights, h = np.log(points(k, 6, 20) + 0.05), 1e-5
    exact = every_outcome(rule, log_weights)
    for j, step in enumerate(h * np.eye(k)):
        up, down = every_outcome(rule, log_weights + step), every_outcome(rule, log_weights - step)
        slope, bend = (up.score - down.score) / (2 * h), (up.gradient - down.gradient) / (2 * h)
        np.testing.assert_allclose(exact.gradient[..., j], slope, rtol=1e-6, atol=1e-7)
        np.testing.assert_allclose(exact.hessian[..., j], bend, rtol=1e-6, atol=1e-7)


@fitting
def test_derivatives_are_symmetric_and_satisfy_eulers_identity(rule, k):
    alpha = 3 * points(k, 7, 30) + 0.01
    slopes = every_outcome(rule, np.log(alpha)).gradient / alpha[:, None, :]  # ∂S(x)/∂α_y
    np.testing.assert_allclose(slopes, slopes.swapaxes(1, 2), rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(np.einsum("nx,nxy->ny", alpha, slopes), 0, atol=1e-8)


@fitting
def test_proper_from_log_weights(rule, k):
    p, q = points(k, 8), points(k, 9)
    honest, other = (every_outcome(rule, np.log(x)).score for x in (p, q))
    assert ((p * (other - honest)).sum(axis=1) > -1e-12).all()


@fitting
def test_a_convex_rule_has_no_negative_curvature(rule, k):
    hessians = every_outcome(rule, 3 * np.log(points(k, 10, 50))).hessian
    lowest = np.linalg.eigvalsh(hessians)[..., 0] / (1 + np.abs(hessians).max(axis=(-1, -2)))
    assert not rule.convex or lowest.min() > -1e-12


@each([(r, 2) for r in RULES if r.differentiable and takes(r, 2)])
def test_log_odds_agree_with_log_weights(rule, k):
    t, y = np.linspace(-6, 6, 40), np.arange(40) % k
    pair = rule.from_log_weights(y, np.column_stack([0 * t, t]))
    expected = pair.score, pair.gradient[:, 1], pair.hessian[:, 1, 1]
    np.testing.assert_allclose(rule.from_log_odds(y, t), expected, rtol=1e-9, atol=1e-13)


@judging
def test_pickles_and_saves(rule, k, tmp_path):
    p = points(k, 11, 5)
    pr.save(rule, tmp_path / "rule")
    for copy in pickle.loads(pickle.dumps(rule)), pr.load(tmp_path / "rule"):
        assert copy.name == rule.name
        np.testing.assert_array_equal(copy.losses(p), rule.losses(p))


@each([(r, 2) for r in RULES if takes(r, 2) and not r.fitting_only])
def test_a_mean_score_is_the_murphy_curve_against_the_measure(rule, k):
    rng = np.random.default_rng(12)
    p = rng.uniform(0.03, 0.97, 25).round(3) + 1e-4
    y = rng.random(25) < p
    curve, measure = pr.murphy(y, p), rule.measure()
    # Gauss-Legendre in the log-odds, on pieces where both the curve and the density are smooth.
    cuts = np.union1d(logit(np.append(p, [0.2, 0.6])), [-150, -80, -40, -20, -10, 10, 20, 30, 36])
    nodes, weights = np.polynomial.legendre.leggauss(30)
    half = np.diff(cuts)[:, None] / 2
    q = expit(cuts[:-1, None] + half * (nodes + 1))
    total = (half * weights * curve(q) * measure.density(q) * q * (1 - q)).sum()
    total += sum(mass * curve(at) for at, mass in measure.atoms.items())
    assert total == pytest.approx(rule.mean_score(y, p), rel=1e-3 if "power" in rule.name else 1e-7)


@judging
def test_garbling_never_adds_value(rule, k):
    rng = np.random.default_rng(13)
    for prior in points(k, 14, 5):
        likelihood, noise = rng.dirichlet(np.full(4, 0.5), k), rng.dirichlet(np.full(3, 0.3), 4)
        full, garbled = (
            pr.value_of_information(prior, x, rule) for x in (likelihood, likelihood @ noise)
        )
        assert 0 <= garbled <= full + 1e-12


@each([(r, r.outcomes or 2) for r in RULES])
def test_describes_itself(rule, k):
    found = rule.describe()
    assert found.text().startswith(rule.name)
    assert np.isfinite([row["entropy"] for row in found.records()]).all()
