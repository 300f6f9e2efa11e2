"""The sort and the isotonic fit, recalibration, and consistency bands."""

import numpy as np
import pytest
from scipy.optimize import isotonic_regression
from sklearn.isotonic import IsotonicRegression

import propriety as pr
from propriety.forecasts.reliability import tally
from propriety.forecasts.reliability.isotonic import Isotonic
from propriety.forecasts.reliability.tally import Sorted, Tally

N = 30_000
SHAPES = {
    "calibrated": lambda p, u: (u < p, p),
    "useless": lambda p, u: (u < 0.3, p),
    "backwards": lambda p, u: (u > p, p),
    "perfect": lambda p, u: (p > 0.4, p),
    "rare": lambda p, u: (u < p / 300, p),
    "never": lambda p, u: (u > 2, p),
    "alternating": lambda p, u: (np.arange(N) % 2 == 1, np.sort(p)),
    "some ties": lambda p, u: (u < p, np.where(p < 0.3, p.round(2), p)),
    "all ties": lambda p, u: (u < p, p.round(2)),
    "signed zeros": lambda p, u: (u < p, np.where(p < 0.2, np.copysign(0, 0.1 - p), p)),
}


def scipys_fit(y, p, w):
    values, codes = np.unique(p, return_inverse=True)
    total = np.bincount(codes, w)
    return values, isotonic_regression(np.bincount(codes, y * w) / total, weights=total).x


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_fit_through_bins_is_exact(shape, weighted, monkeypatch):
    monkeypatch.setattr(tally, "_CHUNK", 2**9)  # So that sorts and sums are split among threads.
    rng = np.random.default_rng(1)
    y, p = SHAPES[shape](rng.random(N), rng.random(N))
    w = rng.lognormal(0, 2, N) if weighted else None
    values, expected = scipys_fit(y, p, np.ones(N) if w is None else w)
    pieces = np.array_split(np.arange(N), [5, 9000])
    merged = Sorted.merge([Sorted.of(y[at], p[at], None if w is None else w[at]) for at in pieces])
    for cases in (Sorted.of(y, p, w), merged):
        fitted = np.interp(values, *Isotonic.of(cases).knots())
        np.testing.assert_allclose(fitted, expected, rtol=0, atol=1e-12)
    counted = Tally.of(y, p, w)
    np.testing.assert_array_equal(counted.values, values)
    codes = values.searchsorted(p)
    np.testing.assert_allclose(counted.events, np.bincount(codes, y * (1 if w is None else w)))


def test_a_fit_that_sweeps_cannot_finish():
    """One heavy last block swallows a long rising run, a block at each sweep."""
    p = np.repeat(np.linspace(0.01, 0.99, 100), 2)
    y, w = np.tile([True, False], 100), np.where(np.arange(200) % 2, 1 - p, p)
    w[-1] = 30
    values, expected = scipys_fit(y, p, w)
    np.testing.assert_allclose(pr.recalibrate(y, p, w, prior=0)(values), expected)


def test_plain_recalibration_is_scikit_learns_on_new_forecasts():
    rng = np.random.default_rng(0)
    p, w, new = rng.uniform(0.1, 0.9, 400), rng.random(400), np.linspace(0, 1, 201)
    y = rng.random(400) < p**2
    theirs = IsotonicRegression(out_of_bounds="clip").fit(p, y, sample_weight=w)
    np.testing.assert_allclose(pr.recalibrate(y, p, w, prior=0)(new), theirs.predict(new))


def test_default_recalibration_improves_the_log_score_on_new_cases():
    rng = np.random.default_rng(0)
    p = rng.random(22_000)
    y = rng.random(len(p)) < p**3
    new = pr.recalibrate(y[:2000], p[:2000])(p[2000:])
    assert 0 < new.min() <= new.max() < 1
    ideal, ours, raw = (
        pr.rules.log.mean_score(y[2000:], x) for x in (p[2000:] ** 3, new, p[2000:])
    )
    assert ideal < ours < ideal + 0.1 * (raw - ideal)


def test_recalibration_refuses_what_it_cannot_map():
    with pytest.raises(pr.InputError, match="one forecaster at a time"):
        pr.recalibrate([0, 1], {"a": [0.1, 0.9], "b": [0.2, 0.8]})
    with pytest.raises(pr.InputError, match="above="):
        pr.recalibrate([0, 3], pr.forecasts.poisson([1.0, 2.0]))
    with pytest.raises(pr.InputError, match=r"\[0, 1\]"):
        pr.recalibrate([0, 1], [0.1, 0.9])([1.5])
    with pytest.raises(pr.InputError, match="probability alone"):
        pr.recalibrate([0, 1], [0.1, 0.9])([[0.2, 0.8]])


@pytest.mark.parametrize("weighted", [False, True])
def test_a_calibrated_curve_is_in_its_band_about_as_often_as_stated(weighted):
    rng = np.random.default_rng(0)
    p = rng.uniform(0.05, 0.95, 600)
    w = rng.uniform(0.2, 2, 600) if weighted else None

    def curve():
        return pr.evaluate(rng.random(600) < p, p, pr.rules.brier, weight=w).reliability["forecast"]

    first = curve()
    lower, upper = first.band(0.9)
    fits = np.array([np.interp(first.values, *curve().fit.knots()) for _ in range(200)])
    assert ((lower <= fits) & (fits <= upper)).mean() == pytest.approx(0.9, abs=0.035)
