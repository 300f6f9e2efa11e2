import json
import math
import pickle

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter
from statsmodels.stats.multitest import multipletests
from threadpoolctl import threadpool_limits

import propriety as pr
from propriety.fitting import dependence
from propriety.forecasts.curves import bands


def sample(seed=0, n=200, spreads=(0.3, 1.0)):
    rng = np.random.default_rng(seed)
    odds = rng.normal(0, 1.5, n)
    noisy = (1 / (1 + np.exp(-odds - rng.normal(0, spread, n))) for spread in spreads)
    return rng.logistic(size=n) < odds, dict(zip("abcdef", noisy, strict=False))


def differences(y, forecasts):
    return (forecasts["a"] - y) ** 2 - (forecasts["b"] - y) ** 2


def with_differences(d):
    """Cases whose Brier differences are proportional to d."""
    y, d = np.arange(len(d)) % 2, 0.4 * d / np.abs(d).max()
    return y, {"a": abs(y - np.sqrt(0.25 + d / 2)), "b": abs(y - np.sqrt(0.25 - d / 2))}


def autoregression(rng, rho, n):
    return lfilter([1], [1, -rho], rng.standard_normal(n + 50))[50:]


def test_the_verdict_names_forecasters_who_are_best_together():
    found = pr.compare([1, 0], {"a": [0.6, 0.1], "twin": [0.6, 0.1], "c": [0.7, 0.5]})
    assert "a, tied with twin, loses least at 40% of decision thresholds" in found.text()


def test_independent_cases_get_the_paired_t_test():
    y, forecasts = sample(n=30)
    d = differences(y, forecasts)
    (pair,) = pr.compare(y, forecasts, level=0.9, independent=True).pairs
    peer = stats.ttest_1samp(d, 0)
    assert (pair.difference, pair.se) == pytest.approx((d.mean(), d.std() / math.sqrt(30)))
    assert pair.p_value == pytest.approx(peer.pvalue)
    assert (pair.lower, pair.upper) == pytest.approx(peer.confidence_interval(0.9))


GROUPS = np.random.default_rng(1).integers(25, size=200)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("ours", "kind", "theirs"),
    [
        ({}, "HC0", None),
        ({"lags": 0}, "HC0", None),
        ({"lags": 4}, "HAC", {"maxlags": 4, "use_correction": False}),
        ({"cluster": GROUPS}, "cluster", {"groups": GROUPS}),
        ({"time": GROUPS, "lags": 2}, "hac-groupsum", {"time": GROUPS, "maxlags": 2}),
    ],
)
def test_standard_errors_agree_with_statsmodels(ours, kind, theirs, weighted):
    y, forecasts = sample()
    w = 1 + np.arange(200) % 3 * weighted
    theirs = theirs | {"use_correction": False} if kind == "hac-groupsum" else theirs
    peer = sm.WLS(differences(y, forecasts), np.ones(200), w).fit(cov_type=kind, cov_kwds=theirs)
    (pair,) = pr.compare(y, forecasts, weight=w * 1e-200, **ours).pairs
    assert (pair.difference, pair.se) == pytest.approx((peer.params[0], peer.bse[0]))


def test_p_values_are_adjusted_as_holm_does():
    found = pr.compare(*sample(spreads=(0.2, 0.5, 0.9, 1.5)))
    expected = multipletests([pair.p_value for pair in found.pairs], method="holm")[1]
    np.testing.assert_allclose([pair.p_adjusted for pair in found.pairs], expected)
    assert "leader's 3 comparisons" in found.text()


def test_time_puts_shuffled_rows_in_order():
    y, forecasts = with_differences(autoregression(np.random.default_rng(0), 0.5, 200))
    days, order = np.datetime64("2020-01-01") + np.arange(200), np.argsort(GROUPS)
    shuffled = pr.compare(y[order], {k: p[order] for k, p in forecasts.items()}, time=days[order])
    assert shuffled.pairs[0].se == pytest.approx(pr.compare(y, forecasts, time=days).pairs[0].se)


@pytest.mark.parametrize("rho", [0, 0.5, 0.8])
def test_the_time_series_test_holds_its_level(rho):
    rng, n = np.random.default_rng(0), 300
    design = dependence.design_of(np.full(n, 1 / n), time=np.arange(n))
    series = (autoregression(rng, rho, n) for _ in range(2000))
    t = [d.mean() / math.sqrt(design.variance((d - d.mean()) / n)) for d in series]
    assert 0.03 < np.mean(np.abs(t) > design.critical(0.025)) < 0.07


@pytest.mark.parametrize("option", [{}, {"lags": 3}, {"time": np.arange(200)}, {"cluster": GROUPS}])
@pytest.mark.parametrize("scale", [0.01, 1e-200, 1e200])
def test_scaling_the_scores_leaves_the_statistic(option, scale):
    y, forecasts = sample()
    first, second = (pr.compare(y, forecasts, k * pr.rules.brier, **option) for k in (1, scale))
    assert second.pairs[0].statistic == pytest.approx(first.pairs[0].statistic)


@pytest.mark.parametrize("option", [{}, {"lags": 3}, {"time": np.arange(200)}, {"cluster": GROUPS}])
def test_identical_forecasters_show_no_difference(option):
    y, forecasts = sample()
    found = pr.compare(y, {"a": forecasts["a"], "b": forecasts["a"]}, **option)
    (pair,) = found.pairs
    assert (pair.difference, pair.statistic, pair.p_value, pair.dominant) == (0, 0, 1, None)
    assert found.best == ((0, 1, ("a", "b")),)
    assert found.text().startswith("Nothing separates a and b")
    assert not found.to_dict()["leads"]


def test_only_shared_cases_count():
    found = pr.compare([0, 1], {"A": [0.1, 0.5], "B": [0.2, None]})
    assert found.scores == pytest.approx({"A": 0.01, "B": 0.04})
    assert (found.n, found.dropped, found.pairs[0].dominant) == (1, 1, "A")
    assert math.isnan(found.pairs[0].p_value)
    assert "there is no test" in found.text()


def test_a_first_weight_of_zero_leaves_the_row_out():
    y, forecasts = sample()
    w = np.arange(200.0)
    whole = pr.compare(y, forecasts, weight=w).to_dict()
    rest = pr.compare(y[1:], {k: p[1:] for k, p in forecasts.items()}, weight=w[1:]).to_dict()
    for key in "n", "pairs", "best", "leads":
        assert whole[key] == rest[key]


def test_net_benefit_at_a_threshold_and_no_action_on_a_tie():
    rows = pr.compare([1, 0], {"A": [0.6, 0.1], "B": [0.6, 0.3]}, at=[0.2, 0.3]).loss_at
    assert [row["net_benefit"] for row in rows] == pytest.approx([0.5, 0.375, 0.5, 0.5])


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 8))
def test_dominance_binds_every_rule_and_witnesses_are_real(seed, n):
    y, forecasts = sample(seed, n, (0.3, 1, 2))
    forecasts = {name: p.round(1).clip(0.1, 0.9) for name, p in forecasts.items()}
    found = pr.compare(y, forecasts)
    found.text()

    def gap(rule, a, b):
        return rule.mean_score(y, forecasts[a]) - rule.mean_score(y, forecasts[b])

    for pair in [*found.pairs, *(pair.reversed() for pair in found.pairs)]:
        if pair.a_wins_at is not None:
            assert gap(pr.rules.threshold(pair.a_wins_at), pair.a, pair.b) < 0
        if pair.dominant == pair.a:
            for rule in pr.rules.brier, pr.rules.log, pr.rules.spherical, pr.rules.beta(2, 5):
                assert gap(rule, pair.a, pair.b) < 0


def test_an_infinite_score_is_explained_and_the_rest_still_tested():
    y, forecasts = sample(spreads=(0.3, 1, 1))
    forecasts["c"][7] = 1 - y[7]
    found = pr.compare(y, forecasts, pr.rules.log)
    assert "c has an infinite score, which cannot be tested" in found.summary()[0]
    assert any("row 7" in note and "--clip" in note for note in found.notes)
    assert found.pair("a", "b").p_adjusted == found.pair("a", "b").p_value < 1
    pair = json.loads(pr.io.to_json(found))["pairs"][1]
    assert (pair["difference"], pair["p_value"]) == ("-inf", None)
    assert "cannot rank" in pr.compare([1, 0], {"a": [0, 0], "b": [1, 1]}, pr.rules.log).text()


@pytest.mark.parametrize("design", ["independent", "time", "cluster"])
def test_bands_cover_everywhere_and_are_not_idly_wide(design):
    """Equally good forecasters, so that the true difference is 0."""
    option = {"time": {"time": np.arange(300)}, "cluster": {"cluster": np.arange(300) % 60}}
    q, covered, narrower = np.linspace(0, 1, 2001), [], []
    for seed in range(100):
        found = pr.compare(*sample(seed, 300, (0.7, 0.7)), seed=seed, **option.get(design, {}))
        lower, upper = found.band("a", "b")(q)
        reach = np.max(np.abs(upper + lower) / (upper - lower))
        covered.append(reach <= 1)
        narrower.append(reach <= 0.7)
    assert np.mean(covered) >= 0.9
    assert np.mean(narrower) < 0.8


@pytest.mark.parametrize("option", [{}, {"time": np.arange(6000)}, {"lags": 12}])
def test_merging_units_keeps_a_bands_width(option, monkeypatch):
    y, forecasts = sample(n=6000)
    order = np.arange(6000) if option else np.argsort(forecasts["a"])
    y, forecasts = y[order], {name: p[order] for name, p in forecasts.items()}
    merged = pr.compare(y, forecasts, **option).band("a", "b").half_widths
    monkeypatch.setattr(bands, "_MOST_UNITS", 6000)
    whole = pr.compare(y, forecasts, **option).band("a", "b").half_widths
    assert np.median(merged / whole) == pytest.approx(1, abs=0.07)


def test_each_forecaster_is_the_clear_choice_where_it_is_calibrated():
    y, forecasts = sample(n=4000, spreads=[0])
    p = forecasts["a"]
    found = pr.compare(y, {"low": np.minimum(p, 0.5), "high": np.maximum(p, 0.5), "flat": 0.5})
    clear = found.standing().clearly_best()
    assert set(clear) == {"low", "high"}
    assert clear["low"][0][0] < 0.3 < clear["low"][-1][1] < 0.5 <= clear["high"][0][0] < 0.7
    assert "the clear choice is low for thresholds from" in found.text()


def test_leads_are_found_for_rare_events():
    rng = np.random.default_rng(0)
    p = rng.choice([1e-5, 8e-4], 400_000)
    found = pr.compare(rng.random(len(p)) < p, {"sharp": p, "flat": np.full(len(p), 9e-4)})
    assert any(
        start < 8e-4 and stop < 9e-4 for start, stop in found.standing().leads["sharp", "flat"]
    )
    assert found.plot().get_xlim()[1] < 1e-3


def test_results_depend_on_the_seed_alone_and_pickle(monkeypatch):
    y, forecasts = sample(n=3000, spreads=(0.3, 1, 2))
    first = pickle.loads(pickle.dumps(pr.compare(y, forecasts)))
    monkeypatch.setenv("PROPRIETY_THREADS", "1")
    with threadpool_limits(1):
        second, third = pr.compare(y, forecasts), pr.compare(y, forecasts, seed=1)
    widths = [found.band("a", "c").half_widths.tolist() for found in (first, second, third)]
    assert widths[0] == widths[1] != widths[2]
    assert first.pairs == second.pairs == third.pairs


def test_dependence_is_pointed_out_with_the_option_that_allows_for_it():
    rng = np.random.default_rng(0)

    def notes(d, order, **columns):
        y, forecasts = with_differences(d)
        frame = pl.DataFrame({"y": y, **forecasts, **columns})
        found = pr.compare(
            "y", ["a", "b"], data=frame.with_columns(b=frame["b"].scatter(3, None))[order]
        )
        assert found.looks_dependent == ("look dependent" in found.summary()[0])
        return " ".join(found.notes)

    series, mixed = autoregression(rng, 0.5, 400), rng.permutation(400)
    days, group = np.datetime64("2020-01-01") + np.arange(400), np.arange(400) % 20
    assert "neighbouring rows" in notes(series, np.arange(400))
    assert "--time day" in notes(series, np.arange(400), day=days)
    assert "--time day" in notes(series, mixed, day=days)
    assert "--cluster site" in notes(rng.normal(size=20)[group] + series, mixed, site=group)
    assert "dependent" not in notes(series[mixed], mixed, day=days, site=group)


def test_several_outcomes_get_tests_and_a_curve_each():
    rng = np.random.default_rng(0)
    p, y = rng.dirichlet([1, 1, 1], (2, 80)), rng.integers(3, size=80)
    labels = ["home", "draw", "away"]
    found = pr.compare(np.array(labels)[y], {"a": p[0], "b": p[1]}, pr.rules.rps, labels=labels)
    d = pr.rules.rps.score(y, p[0]) - pr.rules.rps.score(y, p[1])
    assert found.pairs[0].statistic == pytest.approx(d.mean() / d.std() * math.sqrt(80))
    draw = found.standing("draw").curves["b"]
    assert draw(0.3) == pytest.approx(pr.rules.threshold(0.3).mean_score(y == 1, p[1, :, 1]))
    assert {row["outcome"] for row in found.to_dict()["best"]} == set(labels)
    assert found.plot().get_legend().get_title().get_text() == "home or not"
    with pytest.raises(pr.InputError, match=r"standing\(outcome\)"):
        _ = found.curves
    many = pr.compare(y, dict(zip("ab", rng.dirichlet(np.ones(13), (2, 80)), strict=True)))
    assert "no curves" in many.text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"forecast": {"a": [0.1, None, None], "b": [None, 0.2, 0.3]}}, "no shared cases"),
        ({"forecast": {"a": [0.1, 0.2, 0.3]}, "sequential": True}, "from 2 to 100 forecasters"),
        ({"forecast": {str(k): [0.1, 0.2, 0.3] for k in range(101)}}, "there are 101"),
        ({"rule": 3}, "one Rule"),
        ({"rule": pr.rules.power(2)}, "unbounded below"),
        ({"level": 95}, "--level"),
        ({"lags": -1}, "whole number"),
        ({"lags": 3}, "below the number of times"),
        ({"cluster": [1, 1, 1]}, "two or more different values"),
        ({"time": [1, 1, 1]}, "two or more different values"),
        ({"cluster": [1, 2, 3]}, "a cluster of its own"),
        ({"thresholds": [0.5, 0.1]}, "lowest threshold and then"),
        ({"at": 20}, r"\[0, 1\]"),
    ],
)
def test_refusals(change, message):
    given = {"forecast": {"a": [0.1, 0.5, 0.7], "b": [0.2, 0.4, 0.9]}} | change
    with pytest.raises(pr.InputError, match=message):
        pr.compare([0, 1, 1], **given)
