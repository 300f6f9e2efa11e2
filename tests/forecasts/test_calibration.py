"""The split, its test against chance, and the figures that say what is wrong."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit, softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import propriety as pr
from propriety.forecasts.reliability.chance import against_chance
from propriety.forecasts.reliability.tally import Sorted


def event(n, slope=1.0, seed=0):
    rng = np.random.default_rng(seed)
    t = rng.normal(-0.5, 1.3, n)
    return rng.random(n) < expit(slope * t), expit(t)


def classes(n, count, temperature=1.0, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(0, 1.5, (n, count))
    return (z + rng.gumbel(size=z.shape)).argmax(axis=1), softmax(temperature * z, axis=1)


def isotonic_gain(y, p, w=None):
    fitted = IsotonicRegression(out_of_bounds="clip").fit_transform(p, y, sample_weight=w)
    return np.average((p - y) ** 2 - (fitted - y) ** 2, weights=w)


@pytest.mark.parametrize("w", [None, np.array([1.0, 3, 1, 2, 1, 2])])
def test_chance_is_the_sum_over_every_set_of_outcomes(w):
    p, y = np.array([0.1, 0.3, 0.4, 0.6, 0.7, 0.9]), np.array([1, 0, 1, 0, 0, 1], bool)
    every = np.array(list(itertools.product([0, 1], repeat=6)))
    gains = np.array([isotonic_gain(row, p, w) for row in every])
    chances, own = np.where(every, p, 1 - p).prod(axis=1), isotonic_gain(y, p, w)
    (found,) = against_chance(Sorted.of(y, p, w), [pr.rules.brier], [own], draws=40_000)
    assert found.by_chance == pytest.approx(chances @ gains, rel=0.02)
    assert found.p_value == pytest.approx(chances @ (gains >= own - 1e-12), abs=0.01)


@pytest.mark.parametrize("weighted", [False, True])
def test_chance_is_the_same_however_cases_were_merged(weighted):
    y, p = event(3000)
    p, w = p.round(3), 1.0 + np.arange(3000) % 3 if weighted else None
    parts = [Sorted.of(y[k::5], p[k::5], None if w is None else w[k::5]) for k in range(5)]
    whole, merged = (
        against_chance(cases, [pr.rules.log], [0.01])[0].drawn
        for cases in (Sorted.of(y, p, w), Sorted.merge(parts))
    )
    assert_allclose(whole, merged)


def test_calibrated_forecasters_pass_and_others_fail():
    for make, rule in (event, "brier"), (lambda n, x, seed: classes(n, 10, x, seed), "log"):
        honest = [pr.calibration(*make(200, 1.0, seed), rule) for seed in range(30)]
        assert sum(x.p_value <= 0.05 for x in honest) <= 4
        shown = np.mean([x.miscalibration for x in honest])
        assert np.mean([x.by_chance for x in honest]) == pytest.approx(shown, rel=0.25)
        assert pr.calibration(*make(600, 2.0, 0), rule).p_value < 0.01


def test_copies_of_cases_are_no_evidence_once_they_are_clustered():
    y, p = (x.repeat(10) for x in event(80))
    assert pr.calibration(y, p).p_value < 0.01
    found, once = pr.calibration(y, p, cluster=np.arange(800) // 10), pr.calibration(*event(80))
    assert found.p_value > 0.1
    assert found.auc_se == pytest.approx(once.auc_se, rel=0.05)
    assert found.slope_se == pytest.approx(once.slope_se, rel=0.25)


def test_the_figures_of_one_event_agree_with_other_programs():
    (y, p), w = event(400, 0.6), np.random.default_rng(1).uniform(0.2, 3, 400)
    p = p.round(2).clip(0.01, 0.99)
    found = pr.calibration(y, p, weight=w)
    line = LogisticRegression(C=1e12, tol=1e-12).fit(logit(p)[:, None], y, w)
    assert found.slope == pytest.approx(line.coef_.item(), rel=1e-5)
    assert w @ (y - expit(logit(p) + found.intercept)) == pytest.approx(0, abs=1e-8)
    assert found.observed_over_expected == pytest.approx(w @ y / (w @ p))
    assert found.auc == pytest.approx(roc_auc_score(y, p, sample_weight=w))
    assert found.miscalibration == pytest.approx(isotonic_gain(y, p, w))
    assert "too extreme" in found.text()
    wins = (np.sign(p[y, None] - p[~y]) + 1) / 2
    delong = wins.mean(1).var(ddof=1) / y.sum() + wins.mean(0).var(ddof=1) / (~y).sum()
    assert pr.calibration(y, p).auc_se == pytest.approx(delong**0.5)


def test_rules_that_are_sums_over_events_are_split_event_by_event():
    y, p = classes(300, 4, 1.5)
    each = sum(isotonic_gain(y == k, p[:, k]) for k in range(4))
    cuts = sum(isotonic_gain(y <= k, p.cumsum(axis=1)[:, k]) for k in range(3))
    same = pr.rules.over_events("brier", 4)
    for rule, expected in ("brier", each), (same, each), ("rps", cuts):
        found = pr.calibration(y, p, rule)
        assert found.miscalibration == pytest.approx(expected)
        assert found.score == pytest.approx(expected - found.discrimination + found.uncertainty)
    assert found.accuracy == pytest.approx((p.argmax(axis=1) == y).mean())
    assert found.by_outcome[2].fit.share @ found.by_outcome[2].fit.rate == pytest.approx(
        (y == 2).mean()
    )


def test_counts_have_the_pit_and_the_split_of_their_table():
    rng = np.random.default_rng(0)
    mean = rng.uniform(2, 6, 300)
    y = rng.negative_binomial(2, 2 / (2 + mean))
    found, law = pr.calibration(y, stats.poisson(mean)), stats.poisson(mean[:, None])
    spread = (np.linspace(0, 1, 11) - law.cdf(y[:, None] - 1)) / law.pmf(y[:, None])
    assert_allclose(found.pit, np.diff(spread.clip(0, 1).mean(axis=0)), atol=1e-9)
    cuts = sum(isotonic_gain(y > k, stats.poisson.sf(k, mean)) for k in range(50))
    assert found.miscalibration == pytest.approx(cuts)
    assert "too narrow" in found.text()


def test_a_small_ensemble_is_not_blamed_for_its_noise():
    rng = np.random.default_rng(0)
    draws = rng.poisson(rng.uniform(2, 6, (2000, 1)), (2000, 6))
    assert pr.calibration(draws[:, 0], pr.forecasts.samples(draws[:, 1:])).p_value > 0.05
    assert pr.calibration(draws[:, 0], pr.forecasts.samples(draws[:, 1:] + 1)).p_value < 1e-6


def test_groups_are_assessed_as_if_alone_and_results_can_be_saved(tmp_path):
    y, p = classes(200, 3)
    site = np.where(np.arange(200) % 2, "1.1", "1.10")
    pr.save(pr.calibration(y, {"model": p}, by=site), tmp_path / "found")
    found, alone = pr.load(tmp_path / "found"), pr.calibration(y[::2], {"model": p[::2]})
    assert found["model", "1.10"].figures() == alone["model"].figures()
    assert found.to_frame()["by"].to_list() == [None, "1.1", "1.10"]


@pytest.mark.parametrize(
    ("y", "p"),
    [
        ([1], [0.3]),
        ([0, 0, 0], [0.1, 0.2, 0.3]),
        ([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9]),
        ([0, 1, 1, 0], [0.0, 1.0, 0.0, 0.0]),
        ([0, 1, 1, 0], [0.5] * 4),
        ([0, 1, 2], np.eye(3)),
        ([1, 1, 2], np.eye(3)),
        ([0, 1, 1], np.full((3, 3), 1 / 3)),
        ([2], [[0.2, 0.3, 0.5]]),
    ],
)
@pytest.mark.parametrize("rule", ["brier", "log"])
def test_figures_that_do_not_exist_are_missing_and_no_error(y, p, rule):
    found = pr.calibration(y, p, rule)
    assert found.score == pytest.approx(pr.io.read_rule(rule).mean_score(y, p))
    assert found.slope is None
    assert found.miscalibration >= 0
    assert 0 <= found.p_value <= 1
    assert "nan" not in found.text()


def test_published_figures(cli, data, reference):
    def run(name, *options):
        status, out, error = cli("calibration", data / "forecasts" / name, *options, "--json")
        assert status == 0, error
        return json.loads(out)["forecasters"][0]

    found = run("biopsy_risks.csv", "--outcome", "cancer", "--forecast", "cancerpredmarker")
    known = reference("forecasts")["biopsy_risks_cancerpredmarker"]
    for key in "slope", "slope_se", "intercept", "intercept_se", "observed_over_expected", "auc":
        assert found[key] == pytest.approx(known[key], abs=1e-6)
    assert found["score"] == pytest.approx(known["brier"])
    found = run("solar_flares_c1.csv", "--outcome", "y", "--forecast", "NOAA")
    figures = [found[key] for key in ("slope", "intercept", "auc")]
    assert figures == pytest.approx([1.217557, -0.145059, 0.839197], abs=1e-6)
    laws = {"poisson": "poisson(mean)", "negative_binomial": "negative-binomial(mean,size)"}
    for name, law in laws.items():
        found = run("campylobacter.csv", "--outcome", "cases", "--forecast", f"model:{law}")
        known = reference("forecasts")["campylobacter"][name]
        assert_allclose(found["pit"], known["pit_shares"], atol=1e-6)


def test_a_row_for_each_category_needs_no_reshaping():
    y, p = classes(60, 3)
    rows = pd.DataFrame({"case": np.arange(60).repeat(3), "kind": np.tile([0, 1, 2], 60)})
    rows = rows.assign(p=p.ravel(), y=np.eye(3, dtype=int)[y].ravel())
    found = pr.calibration("y", "p", data=rows, case="case", category="kind")
    assert found.miscalibration == pytest.approx(pr.calibration(y, p).miscalibration)
