"""The bounded likelihood and the sign flips, against brute force and closed forms."""

import itertools
import math

import numpy as np
import pytest
from scipy import optimize, stats

from propriety.data.rows import Rows
from propriety.fitting import means
from propriety.fitting.dependence import dependence_of, design_of
from propriety.fitting.means import Sample


def equal(n):
    return np.full(n, 1 / n)


def within(low, high, n):
    return lambda: (np.full(n, low), np.full(n, high))


def likelihood(d, mean, low, high):
    limits = -(1 - 1e-12) / (high - mean), (1 - 1e-12) / (mean - low)
    found = optimize.minimize_scalar(
        lambda x: -np.log1p(x * (d - mean)).sum(), bounds=limits, options={"xatol": 1e-12}
    )
    return -2 * found.fun


@pytest.mark.parametrize("n", [8, 60, 3000])
@pytest.mark.parametrize("high", [1.0, 40.0])
def test_the_interval_and_p_value_invert_the_likelihood(n, high):
    d = np.random.default_rng(n).beta(0.3, 3, n) - 0.08
    found = Sample.of(d.copy()).test(design_of(equal(n)), 0.95, within(-0.1, high, n))
    stretch = math.sqrt(n / (n - 1))
    for end in found.lower, found.upper:
        root = math.sqrt(likelihood(d, end, -0.1, high))
        assert root == pytest.approx(stats.t.ppf(0.975, n - 1) * stretch, rel=1e-4)
    root = math.sqrt(likelihood(d, 0, -0.1, high)) / stretch
    assert found.p_value == pytest.approx(2 * stats.t.sf(root, n - 1), rel=1e-3)


def test_two_values_give_the_binomial_likelihood_ratio_interval():
    d, design = (np.arange(50) < 2) * 1.0, design_of(equal(50))
    found = Sample.of(d.copy()).test(design, 0.95, within(0, 1, 50))
    for end in found.lower, found.upper:
        ratio = stats.binom.logpmf(2, 50, 0.04) - stats.binom.logpmf(2, 50, end)
        assert 2 * ratio == pytest.approx(design.critical(0.025) ** 2, rel=1e-5)


def test_clusters_of_copies_count_as_single_cases():
    d = np.random.default_rng(0).beta(0.5, 3, 15) - 0.1
    design = design_of(equal(150), cluster=np.arange(150) // 10)
    copies = Sample.of(np.repeat(d, 10)).test(design, 0.95, within(-0.1, 0.9, 150))
    singles = Sample.of(d).test(design_of(equal(15)), 0.95, within(-0.1, 0.9, 15))
    assert (copies.lower, copies.upper) == pytest.approx((singles.lower, singles.upper), rel=0.02)


def test_sign_flips_agree_with_all_of_them():
    group = np.append(np.zeros(200, int), 1 + np.arange(90) // 10)
    d = np.random.default_rng(3).normal(0.1, 1, 290)
    design, sample = design_of(equal(290), cluster=group), Sample.of(d.copy())
    assert means._very_unequal(design)
    found = sample._by_signs(sample.test(design, 0.9), design, 0.05, 0)
    signs = np.array(list(itertools.product([-1, 1], repeat=10)))

    def exact(mean):
        sums = np.bincount(group, d - mean)
        return np.mean(np.abs(signs @ sums) >= abs(sums.sum()) - 1e-12)

    assert found.p_value == pytest.approx(exact(0), abs=0.015)
    assert [exact(found.lower), exact(found.upper)] == pytest.approx([0.1, 0.1], abs=0.015)


def test_large_samples_lose_nothing_by_skipping_the_likelihood():
    n = 400_000
    d, design = np.random.default_rng(0).beta(1, 3, n) - 0.2495, design_of(equal(n))
    whole = Sample.of(d.copy()).test(design, 0.95, within(-0.25, 0.76, n))
    quick = Sample.of(d).test(design, 0.95, lambda: pytest.fail("Bounds were asked for."), span=1)
    assert (quick.lower, quick.upper) == pytest.approx(
        (whole.lower, whole.upper), abs=whole.se / 100
    )


def test_clusters_with_time_cover_what_neither_does_alone():
    rng, (station, day) = np.random.default_rng(0), np.divmod(np.arange(1500), 60)
    rows = Rows(np.ones(1500), np.ones(1500), station, np.arange(25).astype(str), day)
    design, variances = dependence_of(rows, equal(1500)), []
    for _ in range(150):
        d = rng.normal(size=25)[station] + np.convolve(rng.normal(size=61), [1, 1], "valid")[day]
        variances.append(design.variance((d - d.mean()) / 1500))
    assert np.mean(variances) == pytest.approx(1 / 25 + 4 / 60, rel=0.2)
