import numpy as np
import pandas as pd
import pytest

import propriety as pr

R = pr.rules


def test_one_class_is_no_error():
    assert R.log.mean_score([1, 1], [0.9, 0.9]) == pytest.approx(0.105361, abs=1e-6)


def test_columns_follow_the_labels_as_given():
    assert R.log.mean_score(["dog", "cat"], [[1, 0], [0, 1]], labels=("dog", "cat")) == 0


def test_a_category_that_never_occurs():
    assert R.brier.mean_score([0, 1], [[0.5, 0.5, 0]] * 2) == 0.5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nothing_is_clipped(dtype):
    assert R.log.score([0], np.array([1], dtype=dtype))[0] == np.inf


def test_ranked_probability_is_the_plain_sum():
    assert R.rps.score(2, [1, 0, 0]) == 2


def test_a_forecast_at_the_threshold_means_no_action():
    np.testing.assert_allclose(R.threshold(0.3).score([0, 1], 0.3), [0, 0.7])
    np.testing.assert_allclose(R.threshold(0.3).score([0, 1], [[0.7, 0.3]]), [0, 0.7])


def test_weight_zero_leaves_the_case_out():
    assert R.log.mean_score([0, 1], [1, 0.5], weight=[0, 7]) == pytest.approx(np.log(2))


def test_rounded_rows_are_rescaled():
    assert R.log.score(0, [0.33, 0.33, 0.32]) == pytest.approx(-np.log(33 / 98))


def test_words_for_outcomes():
    assert R.brier.mean_score(["Yes", "no"], [0.9, 0.1]) == pytest.approx(0.01)
    assert R.brier.mean_score(["won", "lost"], [0.9, 0.1], event="won") == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("outcome", "forecast", "message"),
    [
        ([1, 2, 3], np.full((3, 3), 1 / 3), "labels"),
        (["won", "lost"], [0.5, 0.5], "event"),
        ([1, 2], [0.5, 0.5], "event"),
        ([0, 1, 1], [25, 70, 5], "percentages"),
        ([0, 1], [0.5, -0.01], "-0.01 at position 1"),
        ([0, 1], [0.5, np.nan], "missing"),
        ([0, 1], np.ma.array([0.5, 0.5], mask=[0, 1]), "missing"),
        ([0], [[0.5, 0.4]], "sum to 0.9"),
        ([0, 1, 1], [0.5, 0.5], "shapes"),
        ([[0], [1]], [0.5, 0.5], "flatten"),
        ([], [], "no cases"),
    ],
)
def test_bad_input_is_refused_with_its_cause(outcome, forecast, message):
    with pytest.raises(pr.InputError, match=message):
        R.brier.mean_score(outcome, forecast)


def test_rules_refuse_what_they_cannot_judge():
    with pytest.raises(pr.InputError, match="2 outcomes, and these have 3"):
        R.boosting.score(0, [0.2, 0.3, 0.5])
    with pytest.raises(pr.InputError, match="unbounded below"):
        R.power(1).score(0, 0.5)
    with pytest.raises(pr.InputError, match="no derivative"):
        R.threshold(0.5).from_log_odds(0, 0.0)


CLASSES = np.array([[0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0.2, 0.1, 0.7]])


def test_a_mean_does_not_take_classes_for_separate_events():
    with pytest.raises(pr.InputError, match=r"outcome\.ravel"):
        R.brier.mean_score(np.array([[0], [1]]), [[0.8, 0.2], [0.3, 0.7]])
    with pytest.raises(pr.InputError, match=r"outcome\.argmax"):
        R.log.mean_score(np.eye(3), CLASSES)
    assert R.brier.mean_score(np.eye(3), np.full((3, 3), 0.5)) == 0.25


@pytest.mark.parametrize("repeats", [1, 5000])
@pytest.mark.parametrize("names", [["c", "a", "b"], [0, 1, 2], [1, 2, 3]])
def test_a_frames_columns_are_matched_by_name(names, repeats):
    frame = pd.DataFrame(np.tile(CLASSES, (repeats, 1)), columns=names).iloc[:, [1, 2, 0]]
    y = np.tile(names, repeats)
    assert R.log.mean_score(y, frame) == pytest.approx(-np.log([0.5, 0.6, 0.7]).mean())
    expected = R.rps.mean_score([0, 1, 2], CLASSES)
    assert R.rps.mean_score(y, frame, labels=names) == pytest.approx(expected)


def test_yes_is_the_event_wherever_its_column_stands():
    y, frame = ["yes", "no"], pd.DataFrame({"yes": [0.1, 0.1], "no": [0.9, 0.9]})
    assert R.threshold(0.2).mean_score(y, frame) == pytest.approx(0.4)
    assert pr.evaluate(y, frame, R.threshold(0.2)).score == pytest.approx(0.4)
