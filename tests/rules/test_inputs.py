import numpy as np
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
