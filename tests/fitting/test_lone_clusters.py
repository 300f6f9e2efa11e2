"""Terms that set one cluster apart, and comparisons of fits with different clusters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import propriety as pr
from propriety.models import Counts


@pytest.fixture
def wards():
    rng, ward = np.random.default_rng(0), np.repeat(np.arange(30), 12)
    x, y = rng.normal(size=360), rng.poisson(np.exp(2 + 0.4 * rng.normal(size=30)[ward]))
    return {"y": y, "x": x, "ward": ward, "one": 1.0 * (ward == 0), "two": 1.0 * (ward < 2)}


@pytest.mark.parametrize(
    ("terms", "lost"), [("x + one", ["one"]), ("x * one", ["one", "x:one"]), ("x + two", [])]
)
def test_a_term_of_one_cluster_has_no_error(wards, terms, lost):
    fit = pr.fit(Counts(f"y ~ {terms}"), wards, cluster="ward")
    assert [row["name"] for row in fit.records() if row["p_value"] is None] == lost
    assert np.isnan(fit.se).sum() == len(lost)
    assert fit.wald("x").p_value == pytest.approx(fit.p_values()[1])
    for name in lost:
        assert name in fit.notes[-1]
        with pytest.raises(pr.EstimateError, match="has no standard error"):
            fit.wald(name)


def test_a_slope_keeps_its_error_beside_the_clusters_own_intercepts(wards):
    model = Counts("y ~ x + C(ward)")
    fit = pr.fit(model, wards, cluster="ward")
    rests = ({k: v[wards["ward"] != g] for k, v in wards.items()} for g in range(30))
    slopes = np.array([pr.fit(model, rest, standard_errors=False).estimate[1] for rest in rests])
    assert np.flatnonzero(np.isfinite(fit.se)).tolist() == [1]
    assert_allclose(fit.se[1], np.linalg.norm(slopes - fit.estimate[1]), rtol=0.01)


def test_criteria_need_the_same_clusters_and_a_covariance(wards):
    model = Counts("y ~ x")
    fits = {"a": pr.fit(model, wards), "b": pr.fit(model, wards, cluster="ward")}
    with pytest.raises(pr.InputError, match="same cluster="):
        pr.fitting.compare_fits(fits)
    with pytest.raises(pr.InputError, match="criterion for b"):
        pr.fitting.compare_fits({**fits, "b": pr.fit(model, wards, standard_errors=False)})
    with pytest.raises(pr.InputError, match="finite"):
        fits["a"].wald({"x": np.nan})


def test_neither_a_bootstrap_nor_a_criterion_rests_on_one_cluster(wards):
    model = Counts("y ~ x + one")
    drawn = pr.bootstrap(model, wards, cluster="ward", resamples=80)
    assert np.isnan(drawn.interval()).any(axis=1).tolist() == [False, False, True]
    fits = {
        name: pr.fit(Counts(f"y ~ x + {name}"), wards, cluster="ward") for name in ("x", "C(ward)")
    }
    with pytest.raises(pr.InputError, match=r"would favour C\(ward\)"):
        pr.fitting.compare_fits(fits)
