"""evaluate on data in memory: its numbers, the ways of giving it cases, and its refusals."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

import propriety as pr
from propriety.rules import beta, boosting, brier, log, rps, spherical, threshold

PARTS = ("score", "miscalibration", "discrimination", "uncertainty")


def parts(score):
    return [getattr(score, name) for name in PARTS]


def sample(n, seed=0, digits=17):
    rng = np.random.default_rng(seed)
    p = rng.random(n).round(digits)
    return (rng.random(n) < 0.1 + 0.8 * p**2).astype(int), p, rng.exponential(size=n)


@pytest.mark.parametrize("rule", [brier, log, spherical, boosting, beta(2, 5), threshold(0.3)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("digits", [1, 17])
def test_decomposition_is_that_of_scikit_learns_isotonic_fit(rule, weighted, digits):
    y, p, w = sample(500, digits=digits)
    p, w = p.clip(0.01, 0.99), w if weighted else None
    fitted = IsotonicRegression().fit_transform(p, y, sample_weight=w)
    rate = np.full(len(y), np.average(y, weights=w))
    own, best, base = (np.average(rule.score(y, x), weights=w) for x in (p, fitted, rate))
    found = pr.evaluate(y, p, rule, weight=w)
    assert parts(found) == pytest.approx([own, own - best, base - best, base], abs=1e-12)
    assert found.skill == pytest.approx(1 - own / base)


def test_categorical_scores_are_scikit_learns():
    rng = np.random.default_rng(0)
    p, y, w = rng.dirichlet(np.ones(4), 300), rng.integers(4, size=300), rng.random(300)
    found = pr.evaluate(y, p, weight=w)
    assert found.score == pytest.approx(metrics.brier_score_loss(y, p, sample_weight=w))
    assert found["forecast", "log"].score == pytest.approx(metrics.log_loss(y, p, sample_weight=w))
    rates = np.bincount(y, w) / w.sum()
    assert found.scores[0].reference == pytest.approx(1 - rates @ rates)
    assert found.miscalibration is None
    against_rest = pr.evaluate(y, p, event=2)
    assert parts(against_rest) == pytest.approx(parts(pr.evaluate(y == 2, p[:, 2])))


@pytest.mark.parametrize(
    ("outcome", "forecast", "options", "rule", "expected"),
    [
        ([1, 1], [0.9, 0.9], {}, log, -math.log(0.9)),
        (["dog", "cat"], [[1, 0], [0, 1]], {"labels": ["dog", "cat"]}, log, 0),
        ([0, 1], [[0.5, 0.25, 0.25]] * 2, {}, brier, 0.625),
        ([1], [1e-20], {}, log, 20 * math.log(10)),
        ([0], [1e-20], {}, log, 1e-20),
        ([0], [1e-20], {}, brier, 1e-40),
        ([2], [[1, 0, 0]], {}, rps, 2),
        ([1], [[0.3, 0.7]], {}, brier, 0.09),
        ([0], [[0.33, 0.33, 0.33]], {}, log, math.log(3)),
        (["yes", "No"], [0.9, 0.1], {}, brier, 0.01),
        ([True, False], [0.9, 0.1], {}, brier, 0.01),
        (["won", "lost"], [0.9, 0.1], {"event": "won"}, brier, 0.01),
        ([1, 2], [0.9, 0.1], {"event": 1}, brier, 0.01),
        ([1, 0], [0.3, 0.3], {}, threshold(0.3), 0.35),
        ([0], [[0.7, 0.3]], {}, threshold(0.3), 0),
    ],
)
def test_awkward_cases_in_both_entry_points(outcome, forecast, options, rule, expected):
    expected = pytest.approx(expected, rel=1e-12, abs=0)
    assert pr.evaluate(outcome, forecast, rule, **options).score == expected
    assert rule.mean_score(outcome, forecast, **options) == expected


def test_a_row_that_sums_to_one_but_for_rounding_is_left_alone():
    row = [[0.6, 0.3, 0.1]]
    assert np.sum(row) != 1
    assert pr.evaluate([0], row, threshold(0.3), event=1).score == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_certain_and_wrong_is_infinite_and_named(dtype):
    y, p = [1, np.nan, 0, 1], np.array([0.5, 0.5, 1, 0.5], dtype)
    found = pr.evaluate(y, p, log)
    assert (found.score, found.scores[0].infinite_rows) == (math.inf, (2,))
    assert any("row 2" in note for note in found.notes)
    clipped = pr.evaluate(y, p, log, clip=0.01)
    assert clipped.score == pytest.approx(-math.log(0.5 * 0.01 * 0.5) / 3)


def test_forecasters_are_scored_on_the_cases_they_share():
    found = pr.evaluate([0, 1], {"A": [0.1, 0.5], "B": [0.2, None]}, brier)
    assert (found.n, found.dropped_by_reason) == (1, {"missing forecast from B": 1})
    assert [found["A"].score, found["B"].score] == pytest.approx([0.01, 0.04])
    assert "A scores best" in found.summary()[0]
    with pytest.raises(pr.InputError, match="several forecasters"):
        _ = found.score


def test_weights_are_importance():
    y, p, w = sample(50)
    w[0], p[0] = 0, 1 - y[0]
    expected = pytest.approx(parts(pr.evaluate(y[1:], p[1:], log, weight=w[1:])))
    for scale in (1, 1e-200, 1e200):
        assert parts(pr.evaluate(y, p, log, weight=scale * w)) == expected


def test_percentages():
    assert pr.evaluate([0, 1], ["25%", "75%"], brier).score == 0.0625
    assert pr.evaluate([0, 1], [25, "75%"], brier, percent=True).score == 0.0625


@pytest.mark.parametrize(
    ("outcome", "forecast", "options", "message"),
    [
        ([1, 2, 3], [[0.2, 0.3, 0.5]] * 3, {}, "has 3 on row 2.*labels="),
        (["won", "lost"], [0.5, 0.5], {}, "Which is the event"),
        ([1, 2], [0.5, 0.5], {}, "Which is the event"),
        ([0, 1, 0], [25, 70, 5], {}, "could be percentages.*--percent"),
        ([0, 1, 0], [25, 70, 1], {"invalid": "drop"}, "could be percentages"),
        ([0, 1, 0], [0.5, -0.01, 0.2], {}, "-0.01 on row 1.*--na"),
        ([0, 1, 0.5], [0.5] * 3, {}, "0.5 on row 2.*--invalid drop"),
        ([0], [[0.5, 0.2, 0.2]], {}, "sum to 0.9 on row 0"),
        ([0, 1], [0.5], {}, "each of 2 rows"),
        ([0, 1], [0.5, 0.5], {"weight": [1, -1]}, "-1 on row 1"),
        ([0, 1], {"A": [0.5, None], "B": [None, 0.5]}, {}, "no shared cases"),
        ([], [], {}, "no cases"),
        ([0], [[0.2, 0.3, 0.5]], {"rule": boosting}, "2 outcomes"),
        ([0], [0.5], {"rule": pr.rules.power(2)}, "unbounded below"),
        ([0], [0.5], {"rule": 3}, "pr.rules.brier"),
        ("y", "p", {}, "data="),
        (pd.Series([0, 1]), pd.Series([0.1, 0.9], index=[1, 0]), {}, "same index"),
    ],
)
def test_refusals(outcome, forecast, options, message):
    with pytest.raises(pr.InputError, match=message):
        pr.evaluate(outcome, forecast, **options)


def test_invalid_rows_can_be_dropped_and_are_counted():
    found = pr.evaluate([0, 1, 0.5, 1], [0.25, 0.75, 0.5, 1.5], brier, invalid="drop")
    assert found.score == 0.0625
    assert found.dropped_by_reason == {"invalid outcome": 1, "invalid forecast from forecast": 1}


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_columns_of_probabilities_are_found_and_groups_scored_apart(frame):
    y, p, w = sample(60)
    site = np.tile(["b", "a", "c"], 20)
    data = frame({"id": np.arange(60), "y": y, "p": p, "q": p**2, "w": w, "site": site})
    found = pr.evaluate("y", data=data, weight="w", by="site")
    assert found.forecasters == ("p", "q")
    assert "'id' (row numbers)" in found.notes[0]
    assert parts(found["p"]) == pytest.approx(parts(pr.evaluate(y, p, weight=w)))
    for group in "abc":
        own = site == group
        alone = pr.evaluate(y[own], p[own] ** 2, log, weight=w[own])
        assert parts(found["q", "log", group]) == pytest.approx(parts(alone))
    assert found.to_frame().shape[0] == 2 * 2 * 4


def test_a_frame_of_class_probabilities_is_matched_by_name():
    p = pd.DataFrame({"dog": [0.7, 0.1], "cat": [0.2, 0.8], "eel": [0.1, 0.1]})
    expected = pytest.approx(-math.log(0.7 * 0.8) / 2)
    assert pr.evaluate(["dog", "cat"], p, log).score == expected
    assert pr.evaluate(["dog", "cat"], p, log, labels=["cat", "dog", "eel"]).score == expected
    assert pr.evaluate([[1, 0, 0], [0, 1, 0]], p, log).score == expected


def test_a_rule_that_names_its_outcomes_is_matched_to_the_data():
    rule = pr.rules.from_decision(loss=[[0, 5, 9], [1, 0, 2], [3, 1, 0]], labels=["a", "b", "c"])
    y, p = ["a", "c", "b"], np.array([[0.1, 0.2, 0.7], [0.9, 0.1, 0.0], [0.1, 0.8, 0.1]])
    for order in ([0, 1, 2], [2, 0, 1]):
        found = pr.evaluate(y, p[:, order], rule, labels=["abc"[k] for k in order])
        assert found.score == pytest.approx((3 + 9 + 0) / 3)


def long_table():
    rows = [(1, "A", 0, 0.1), (1, "B", 0, 0.2), (2, "B", 1, 0.6), (2, "A", 1, 0.5), (3, "A", 1, 0)]
    return pd.DataFrame(rows, columns=["day", "who", "y", "p"])


def test_a_long_table_is_scored_on_shared_cases():
    found = pr.evaluate("y", "p", brier, data=long_table(), forecaster="who", case="day")
    assert [found["A"].score, found["B"].score] == pytest.approx([0.13, 0.1])
    assert (found.n, found.dropped) == (2, 1)


@pytest.mark.parametrize(
    ("column", "value", "message"), [("who", "A", "same forecaster"), ("y", 1, "differ in outcome")]
)
def test_a_long_table_that_contradicts_itself_is_refused(column, value, message):
    data = long_table()
    data.loc[1, column] = value
    options = {"data": data, "forecaster": "who", "case": "day"}
    with pytest.raises(pr.InputError, match=f"Rows 0 and 1 .*{message}"):
        pr.evaluate("y", "p", **options)
    assert pr.evaluate("y", "p", brier, invalid="drop", **options)["A"].score == 0.25


def test_the_input_is_left_as_it_was():
    given = sample(5000)
    for array in given:
        array.flags.writeable = False
    assert pr.evaluate(given[0], given[1], weight=given[2], clip=0.1).n == 5000
