"""Intervals on scores and skills, baselines, groups and actions, against direct computation."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import propriety as pr
from propriety.forecasts.evaluation import accumulator, intervals
from propriety.rules import brier, log, rps, threshold


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    site, day = np.tile(np.arange(30), 20), np.repeat(np.arange(20), 30)
    z = rng.normal(size=30)[site] + rng.normal(size=600)
    columns = {"y": (rng.random(600) < special.expit(z)) * 1, "p": special.expit(z)}
    columns |= {"old": special.expit(z / 3), "w": rng.exponential(size=600)}
    return pd.DataFrame(columns | {"site": site, "day": day, "zone": np.where(site < 9, "n", "s")})


def influences(loss, base, w):
    """On the mean score and on the skill, by the delta method."""
    share = w / w.sum()
    mean, reference = share @ loss, share @ base
    return share * (loss - mean), share * (loss - mean / reference * base) / reference


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("cluster", [None, "site"])
@pytest.mark.parametrize("baseline", [None, "old", "climatology:zone"])
def test_standard_errors_are_the_sandwich(frame, weight, cluster, baseline):
    w = frame.w.to_numpy() if weight else np.ones(600)
    strata = frame.zone if baseline else np.zeros(600)
    rate = (frame.y * w).groupby(strata).transform("sum") / pd.Series(w).groupby(strata).transform(
        "sum"
    )
    loss, base = (
        log.score(frame.y, p) for p in (frame.p, frame.old if baseline == "old" else rate)
    )
    terms = influences(loss, base, w)
    if cluster:
        terms = [np.bincount(frame.site, x) * (30 / 29) ** 0.5 for x in terms]
    found = pr.evaluate(
        "y", "p", log, data=frame, weight=weight, cluster=cluster, baseline=baseline
    )
    own = found["p"]
    assert [own.se, own.skill_se] == pytest.approx(np.linalg.norm(terms, axis=1))
    assert found.skill == pytest.approx(1 - (w @ loss) / (w @ base))
    assert own.lower < own.score < own.upper
    assert own.skill_lower < own.skill < own.skill_upper
    assert own.upper - own.lower == pytest.approx(4 * own.se, rel=0.15)


@pytest.mark.parametrize("options", [{"time": "day"}, {"cluster": [["site"], ["day"]]}])
def test_a_score_has_the_error_of_its_difference_from_a_constant_score(frame, options):
    pair = pr.compare("y", {"p": "p", "coin": 0.5}, data=frame, **options).pairs[0]
    assert pr.evaluate("y", "p", brier, data=frame, **options).se == pytest.approx(pair.se)


@pytest.mark.parametrize(
    "options",
    [
        {"weight": "w", "baseline": "old"},
        {"cluster": [["site"], ["day"]], "baseline": "climatology:site"},
        {"time": "day", "by": "zone", "baseline": "climatology"},
    ],
)
def test_batches_in_any_order_give_the_same_intervals(frame, options):
    dask = pytest.importorskip("dask")
    import dask.dataframe as dd

    def numbers(data):
        found = pr.evaluate("y", "p", data=data, decompose=False, **options)
        return found.to_frame("pandas").select_dtypes(float).to_numpy()

    expected, shuffled = numbers(frame), frame.sample(frac=1, random_state=0, ignore_index=True)
    np.testing.assert_allclose(numbers(shuffled[k : k + 70] for k in range(0, 600, 70)), expected)
    with dask.config.set(scheduler="synchronous"):
        np.testing.assert_allclose(numbers(dd.from_pandas(shuffled, npartitions=3)), expected)


def test_an_accumulator_carries_clusters_across_batches(frame):
    running = pr.Accumulator(brier, baseline="old")
    for part in frame[:250], frame[250:]:
        running.update("y", "p", data=part, cluster="site")
    whole = pr.evaluate("y", "p", brier, data=frame, cluster="site", baseline="old")
    assert running.result()["p"].skill_lower == pytest.approx(whole["p"].skill_lower)
    with pytest.raises(pr.InputError, match="same declared dependence"):
        running.update("y", "p", data=frame)


@pytest.mark.parametrize("cluster", [None, "day"])
def test_a_group_gets_what_it_would_alone(frame, cluster):
    options = {"weight": "w", "cluster": cluster, "baseline": "old"}
    found = pr.evaluate("y", "p", log, data=frame, by=["zone", "site"], **options)
    alone = pr.evaluate("y", "p", log, data=frame[frame.site == 12], **options)["p"]
    keys = ["score", "se", "lower", "upper", "skill_lower", "skill_upper", "miscalibration"]
    own = found["p", "log", ("s", 12)]
    assert [getattr(own, key) for key in keys] == pytest.approx([getattr(alone, k) for k in keys])
    table = found.to_frame("pandas")
    assert table.query("zone == 's' and site == 12 and forecaster == 'p'").se.item() == own.se


@pytest.mark.parametrize(
    ("rule", "truth", "said"),
    [
        (log, lambda z: 4 * z, lambda z: 4 * z),
        (log, lambda z: 2 * z - 5.5, lambda z: 2 * z - 5.5),
        (brier, lambda z: z - 3.9, lambda z: 0 * z - 3.5),
    ],
)
def test_intervals_hold_their_level_on_skewed_scores(rule, truth, said):
    rng, runs = np.random.default_rng(0), 2000
    z, grid = rng.normal(size=300 * runs), stats.norm.ppf((np.arange(10**5) + 0.5) / 10**5)
    q, p = special.expit(truth(grid)), special.expit(said(grid))
    expected = rule.expected_score(np.c_[1 - q, q], np.c_[1 - p, p]).mean()
    y, run = rng.random(len(z)) < special.expit(truth(z)), np.arange(len(z)) // 300
    table = pr.evaluate(y, special.expit(said(z)), rule, by=run, decompose=False).to_frame(
        "pandas"
    )[1:]
    assert 0.93 <= ((table["lower"] <= expected) & (expected <= table["upper"])).mean() <= 0.97


def test_intervals_keep_to_what_the_rule_can_give_and_allow_for_an_unseen_miss():
    quiet = pr.evaluate(np.zeros(300, int), np.zeros(300), brier)
    assert (quiet.score, quiet.lower) == (0, 0)
    assert quiet.upper == pytest.approx(stats.beta.ppf(0.975, 1, 300), rel=0.15)
    few = pr.evaluate([0, 1, 1], [1.0, 0.2, 0.9], brier)["forecast"]
    assert (few.lower, few.upper, few.skill_upper) == (0, 1, 1)
    steady = pr.evaluate([0, 1] * 10, [0.25, 0.75] * 10, brier)["forecast"]
    assert steady.skill_lower == pytest.approx(1 - 4 * steady.upper)
    assert pr.evaluate([1], [0.5]).se is None
    assert pr.evaluate([1, 0], [0.0, 0.5], log).upper is None


def test_group_keys_of_mixed_types_make_a_frame():
    running = pr.Accumulator(brier).update([0, 1], [0.2, 0.6], by=[1, 2.5])
    assert running.result().to_frame()["by"].to_list() == [None, 1, 2.5]
    assert running.update([1], [0.5], by=["x"]).result().to_frame()["by"][1:].to_list() == [
        "1",
        "2.5",
        "x",
    ]


def test_student_is_scipys():
    df = np.array([1, 7.5, 50, 300, 1e9])
    for tail in 0.025, 0.0005:
        assert intervals.student(df, tail) == pytest.approx(stats.t.isf(tail, df), rel=1e-6)


@pytest.mark.parametrize("rule", [brier, rps])
def test_the_reference_for_counts_is_their_own_distribution(rule):
    y = np.array([0, 0, 3, 7, 7, 7, 20])
    found = pr.evaluate(y, stats.poisson(y + 1.0), rule)["forecast"]
    assert found.reference == pytest.approx(rule.entropy(np.bincount(y) / 7))
    assert 0 <= found.lower < found.score < found.upper
    assert pr.evaluate(y, stats.poisson(y + 1.0), log).skill is None


def test_a_baseline_may_be_forecasts_and_an_unknown_one_is_refused(frame):
    assert pr.evaluate(frame.y, frame.p, brier, baseline=0.5).skill == pytest.approx(
        1 - 4 * brier.mean_score(frame.y, frame.p)
    )
    with pytest.raises(pr.InputError, match=r"one of the forecasters 'p'.*'nobody'"):
        pr.evaluate("y", "p", data=frame, baseline="nobody")
    with pytest.raises(pr.InputError, match="climatology:COL"):
        pr.evaluate("y", "p", data=frame, baseline="climatology")


def test_actions_are_counted():
    table = {"take it": {"rain": -1, "dry": -2}, "leave it": {"rain": -4, "dry": 0}}
    rule = pr.rules.from_decision(utility=table, event="rain")
    y, p = ["rain", "dry", "dry", "rain"], np.array([0.9, 0.4, 0.1, 0.3])
    expected = pytest.approx({"take it": 0.5, "leave it": 0.5})
    assert pr.evaluate(y, p, rule, weight=[3, 1, 1, 1])["forecast"].actions == expected
    assert (
        pr.evaluate(y, 1 - p, rule, event="dry", weight=[3, 1, 1, 1])["forecast"].actions
        == expected
    )
    found = pr.evaluate(y, p, threshold(0.3), event="rain", by=[0, 0, 1, 1])
    assert found.to_columns()["action: act"] == [0.5, 1, 0]


def test_a_decomposition_is_that_of_the_arrays_as_they_were(frame):
    y, p = frame.y.to_numpy() == 1, frame.p.to_numpy().copy()
    found = pr.evaluate(y, p)
    y[:], p[:] = True, 0.5
    assert found.miscalibration == pr.evaluate(frame.y, frame.p).miscalibration


def test_batches_without_repeats_are_not_sorted_in_vain(monkeypatch):
    rng = np.random.default_rng(0)
    p = rng.random((4, 2**16))
    y = rng.random(p.shape) < p
    running = pr.Accumulator(brier)
    for batch in zip(y, p, strict=True):
        running.update(*batch)
    assert len(running._totals.tallies.batches) >= 2
    assert running.result().miscalibration == pytest.approx(
        pr.evaluate(y.ravel(), p.ravel()).miscalibration
    )
    monkeypatch.setattr(accumulator, "MOST_HELD", p.size)
    assert running.update(y[0], p[0]).result().miscalibration is None


def test_the_command(cli, frame, tmp_path):
    frame.to_csv(path := tmp_path / "f.csv", index=False)
    args = "score", path, "--outcome", "y", "--forecast", "p", "--baseline", "old"
    args += "--cluster", "site", "--cluster", "day", "--level", "90%"
    ours = json.loads(cli(*args, "--json")[1])["scores"][0]
    options = {"baseline": "old", "cluster": [["site"], ["day"]], "level": 0.9}
    theirs = vars(pr.evaluate("y", "p", data=frame, **options)["p"])
    for key in "se", "lower", "upper", "skill", "skill_lower", "by_chance":
        assert ours[key] == pytest.approx(theirs[key])
    out = cli(*args)[1]
    assert all(words in out for words in ("better than old", "90% intervals", "by_chance"))
