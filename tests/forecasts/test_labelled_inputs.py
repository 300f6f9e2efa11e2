"""Labels, their order, and inputs that are matched by name."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import propriety as pr
from propriety import InputError
from propriety.data.table import Table
from propriety.rules import brier, log, rps, threshold

SCALE = ["cold", "mild", "hot"]
CODES = np.array([0, 2, 1, 2])
P = np.array([[0.7, 0.2, 0.1], [0.1, 0.5, 0.4], [0.3, 0.3, 0.4], [0.5, 0.25, 0.25]])
RPS = np.square(P.cumsum(1) - (CODES[:, None] <= np.arange(3))).sum(1).mean()
BRIER = np.square(P - np.eye(3)[CODES]).sum(1).mean()


def classes(labels, prefix=""):
    """The outcomes, and their probabilities in columns that are out of order."""
    columns = {f"{prefix}{labels[k]}": P[:, k] for k in (2, 0, 1)}
    return pd.DataFrame({"y": np.array(labels)[CODES], **columns})


@pytest.fixture
def run(cli, tmp_path):
    def run(command, frame, *options):
        frame.to_csv(tmp_path / "cases.csv", index=False)
        return cli(command, tmp_path / "cases.csv", "--outcome", "y", *options)

    return run


@pytest.mark.parametrize(
    ("labels", "prefix"), [([2, 9, 10], ""), ([1, 2, 3], "p"), ([0, 1, 2], "p_")]
)
def test_numbers_are_in_numeric_order(run, labels, prefix):
    frame = classes(labels, prefix)
    assert pr.evaluate("y", rule=rps, data=frame).score == pytest.approx(RPS)
    assert rps.mean_score(frame.y, frame.iloc[:, 1:]) == pytest.approx(RPS)
    out = run("score", frame, "--rule", "rps")[1]
    assert f"{RPS:.6g}" in out
    assert "by value: {} < {} < {}.".format(*labels) in out


@pytest.mark.parametrize("prefix", ["", "prob_"])
def test_words_need_an_order_only_if_the_rule_uses_one(run, prefix):
    frame = classes(SCALE, prefix)
    status, _, err = run("score", frame, "--rule", "rps")
    assert (status, "--labels" in err) == (2, True)
    out = run("score", frame, "--rule", "rps", "--labels", "cold,mild,hot")[1]
    assert f"{RPS:.6g}" in out
    assert "as given: cold < mild < hot." in out
    y, p = frame.y, frame.iloc[:, 1:]
    for ask in (
        lambda: rps.score(y, p),
        lambda: pr.evaluate(y, p, brier + rps),
        lambda: pr.compare(y, {"a": p, "b": p}, rps),
    ):
        with pytest.raises(InputError, match="in what order"):
            ask()
    assert rps.mean_score(y, p, labels=SCALE) == pytest.approx(RPS)
    assert pr.evaluate(y, p, "brier").score == pytest.approx(BRIER)


def test_an_ordered_category_gives_the_order(cli, tmp_path):
    import dask.dataframe as dd

    frame = classes(SCALE).astype({"y": pd.CategoricalDtype(SCALE, ordered=True)})
    frame.to_parquet(tmp_path / "a.parquet")
    enum = pl.DataFrame(classes(SCALE).to_dict("list")).cast({"y": pl.Enum(SCALE)})
    enum.write_parquet(tmp_path / "b.parquet")
    pieces = dd.from_pandas(frame.sort_values("y", ignore_index=True), npartitions=4)
    for data in frame, enum, pieces:
        assert pr.evaluate("y", rule=rps, data=data).score == pytest.approx(RPS)
    assert rps.mean_score(frame.y, frame.iloc[:, 1:]) == pytest.approx(RPS)
    for name in "a.parquet", "b.parquet":
        out = cli("score", tmp_path / name, "--outcome", "y", "--rule", "rps")[1]
        assert "cold < mild < hot" in out
    grouped = pr.evaluate("y", rule=brier, data=pieces, by="y")
    assert [score.group for score in grouped.scores] == [None, *SCALE]


def test_the_order_of_two_columns_does_not_choose_the_event():
    y, p = ["ill", "well"], pd.DataFrame({"ill": [0.3, 0.25], "well": [0.7, 0.75]})
    with pytest.raises(InputError, match="--event"):
        pr.evaluate(y, p, threshold(0.2))
    assert pr.evaluate(y, p, threshold(0.2), event="ill").score == pytest.approx(0.1)


@pytest.mark.parametrize("y", [CODES, np.array(SCALE)[CODES]])
def test_frames_with_the_same_classes_in_different_orders_are_identical(y):
    a = pd.DataFrame(P, columns=SCALE)
    found = pr.compare(y, {"a": a, "b": a[["hot", "cold", "mild"]]})
    assert found.scores == pytest.approx({"a": BRIER, "b": BRIER})
    with pytest.raises(InputError, match="match only some"):
        pr.compare(y, {"a": a, "b": a.set_axis(["hot", "cold", "warm"], axis=1)})
    assert log.divergence(a, a[["hot", "cold", "mild"]]) == pytest.approx(0)


def test_one_hot_columns_are_matched_by_name():
    y = pd.get_dummies(np.array(SCALE)[CODES], prefix="y")
    p = pd.DataFrame(P, columns=SCALE).add_prefix("p_")
    assert pr.evaluate(y, p, brier).score == pytest.approx(BRIER)


def test_a_series_of_one_case_s_probabilities_is_matched_by_name():
    p = pd.Series({"hot": 0.1, "cold": 0.7, "mild": 0.2})
    assert log.score("cold", p, labels=SCALE) == log.score("cold", p) == pytest.approx(-np.log(0.7))


def test_frames_of_events_are_matched_by_column_and_a_series_by_its_own_axis():
    y = pd.DataFrame({"east": [1, 0], "west": [0, 0]})
    p = pd.DataFrame({"west": [0.1, 0.3], "east": [0.8, 0.4]})
    scores = np.array([[0.04, 0.01], [0.16, 0.09]])
    assert brier.score(y, p) == pytest.approx(scores)
    assert brier.mean_score(pl.from_pandas(y), pl.from_pandas(p)) == pytest.approx(0.075)
    assert brier.score(y.add_prefix("y_"), p.add_prefix("p_")) == pytest.approx(scores)
    assert brier.mean_score(y, p, pd.Series([1, 0])) == pytest.approx(0.025)
    assert brier.mean_score(y, p, pd.Series({"west": 1, "east": 0})) == pytest.approx(0.05)
    assert brier.mean_score(y, p, y[["west", "east"]]) == pytest.approx(0.04)


def test_xarrays_are_matched_by_dimension_and_coordinate():
    xr = pytest.importorskip("xarray")
    rng = np.random.default_rng(0)
    coords = {"lat": [10, 20, 30], "lon": [1, 2, 3]}
    y, p = (
        xr.DataArray(rng.integers(0, 2, (3, 3)), coords),
        xr.DataArray(rng.random((3, 3)), coords),
    )
    w = xr.DataArray([1.0, 2, 7], {"lat": coords["lat"]})
    expected = float(((y - p) ** 2).weighted(w).mean())
    assert brier.mean_score(y, p[::-1].T, w[::-1]) == pytest.approx(expected)
    row = pr.evaluate(y[:, 0], {"a": p[::-1, 0]}, brier, weight=w[::-1])
    assert row.score == pytest.approx(float(((y - p)[:, 0] ** 2).weighted(w).mean()))
    for other in p.assign_coords(lat=[10, 20, 40]), p.rename(lon="x"):
        with pytest.raises(InputError, match="xarrays"):
            brier.mean_score(y, other)
    with pytest.raises(InputError, match="xarrays"):
        brier.mean_score(y.values, p, w.rename(lat="x"))
    assert brier.mean_score(y.values, p, w) == pytest.approx(expected)
    seen = xr.DataArray(np.array(SCALE)[CODES], {"day": range(4)})
    ahead = xr.DataArray(P, {"day": range(4), "class": SCALE})[::-1, [2, 0, 1]].T
    assert brier.mean_score(seen, ahead) == pytest.approx(BRIER)
    assert pr.evaluate(seen, ahead, rps, labels=SCALE).score == pytest.approx(RPS)


def test_groups_and_cases_are_their_text(run):
    groups = ["2.1", "2.10", "Total", "total"]
    frame = pd.DataFrame({"g": groups, "y": [1, 1, 0, 0], "p": [0.9, 0.6, 0.2, 0.5]})
    found = json.loads(run("score", frame, "--by", "g", "--rule", "brier", "--json")[1])
    assert {str(s["group"]): s["score"] for s in found["scores"][1:]} == pytest.approx(
        dict(zip(groups, [0.01, 0.16, 0.04, 0.25], strict=True))
    )
    assert "look alike: Total and total" in " ".join(found["notes"])
    running = pr.Accumulator(brier)
    for row in range(4):
        running.update("y", "p", data=frame[row : row + 1], by="g")
    assert running.result()["p", "brier", "2.10"].score == pytest.approx(0.16)
    assert running.result()["p", "brier", "2.1"].score == pytest.approx(0.01)
    long = pd.concat([frame.assign(who="a"), frame.assign(who="b")], ignore_index=True)
    assert pr.evaluate("y", "p", data=long, forecaster="who", case="g").n == 4


def test_a_tensor_that_tracks_gradients_is_read():
    class Tensor:
        """As in PyTorch, it converts to an array only once it is detached."""

        dtype, ndim = "torch.float32", 2

        def detach(self):
            return SimpleNamespace(cpu=lambda: SimpleNamespace(dtype=self.dtype, numpy=lambda: P))

        cpu = detach

    assert brier.mean_score(CODES, Tensor()) == pytest.approx(BRIER)
    assert pr.evaluate(CODES, Tensor(), brier).score == pytest.approx(BRIER)


def test_whole_numbers_name_columns():
    frame = pd.DataFrame({0: [1, 0, 1], 1: [0.5, 0.2, 0.9], 2: [1, 1, 0], 3: [0.1, 0.1, 0.1]})
    assert pr.evaluate(0, 1, brier, data=frame).score == pytest.approx(0.1)
    found = pr.evaluate(0, [1, 3], brier, data=frame, weight=2)
    assert (found["1"].score, found.dropped) == (pytest.approx(0.145), 1)
    with pytest.raises(InputError, match="must name a column"):
        pr.evaluate(9, 1, data=frame)


def test_rounding_at_the_ends_is_accepted(run):
    frame = pd.DataFrame({"y": [1, 0, 1], "p": [1 + 2e-16, 1 - 0.9 - 0.1, 0.7]})
    found = json.loads(run("score", frame, "--rule", "brier", "--json")[1])
    assert found["scores"][0]["score"] == pytest.approx(0.03)
    assert log.mean_score(frame.y, frame.p) == pytest.approx(-np.log(0.7) / 3)
    assert pr.evaluate([0], [[0.9, 0.1, -3e-17]], brier).score == pytest.approx(0.02)
    with pytest.raises(InputError, match="must lie in"):
        brier.score([1], [1 + 1e-8])


def test_recalibration_between_subnormal_knots():
    fitted = pr.recalibrate([0, 0, 1, 1], [0, 2e-320, 6e-320, 0.9], prior=0)
    assert fitted([4e-320]) == pytest.approx([0.5], abs=1e-3)


@pytest.fixture
def trial():
    rng = np.random.default_rng(3)
    p = rng.random(300).round(3)
    return pd.DataFrame({"y": (rng.random(300) < p) * 1, "model": p, "share": rng.random(300)})


@pytest.mark.parametrize("command", ["score", "compare"])
def test_chosen_columns_are_named_first_and_queried_if_no_better_than_chance(run, trial, command):
    second = run(command, trial)[1].split("\n\n")[1]
    assert second.startswith("Columns taken as forecasts: model and share. Is 'share' a forecast?")
    assert "no better than chance" in " ".join(
        json.loads(run(command, trial, "--json")[1])["notes"]
    )
    named = run(command, trial, "--forecast", "model,share")
    assert "no better than chance" not in "".join(named[1:])


def test_batches_query_the_same_columns(trial):
    batches = (trial[start : start + 10] for start in range(0, 300, 10))
    assert pr.evaluate("y", data=batches).doubtful == ("share",)


def test_a_column_for_each_of_two_outcomes_is_one_forecaster(run, trial):
    y, p, q = trial.y, trial.model, trial.share
    expected = pytest.approx(((y - p) ** 2).mean())
    frame = pd.DataFrame({"y": y, "p1": p, "p0": 1 - p})
    (only,) = json.loads(run("score", frame, "--rule", "brier", "--json")[1])["scores"]
    assert only["score"] == expected
    assert brier.mean_score(y, frame[["p1", "p0"]]) == expected
    both = pr.evaluate(
        "y", data={"y": y, "a_no": 1 - p, "a_yes": p, "b_1": q, "b_0": 1 - q, "c": q}
    )
    assert (both.forecasters, both["a"].score) == (("a", "b", "c"), expected)
    assert both["b"].score == pytest.approx(both["c"].score)
    assert len(pr.evaluate("y", data={"y": y, "m1": p, "m2": 1 - p}).forecasters) == 2


@pytest.mark.parametrize(
    ("values", "scales"),
    [
        ([1.5, 2.25, 7.0, 3.1], {"percentages", "decimal odds"}),
        ([0, 12, 50, 31], {"percentages", "ensemble"}),
        ([-2.5, 1.3, -0.2, 4.0], {"log-odds"}),
    ],
)
def test_every_scale_that_fits_is_named(run, values, scales):
    frame = pd.DataFrame({"y": [0, 1, 1, 0], "x": values})
    with pytest.raises(InputError) as caught:
        brier.score(frame.y, frame.x)
    for message in run("score", frame)[2], run("score", frame, "--forecast", "x")[2], caught.value:
        every = "percentages", "decimal odds", "ensemble", "log-odds"
        assert {scale for scale in every if scale in str(message)} == scales


def test_repeated_updates_are_named_as_the_cause(run):
    rows = [(who, q, day, q % 2, 0.5) for who in "ab" for q in range(9) for day in range(3)]
    frame = pd.DataFrame(rows, columns=["who", "q", "day", "y", "p"])
    status, _, err = run("score", frame, "--forecast", "p", "--forecaster", "who", "--case", "q")
    assert (status, "update" in err, "--invalid drop" in err) == (2, True, False)
    with pytest.raises(InputError, match=r"differ in 'day'.*54 of 54"):
        pr.evaluate("y", "p", data=frame, forecaster="who", case="q")


def test_compare_prints_the_range_of_times(run, trial):
    trial["day"] = pd.date_range("2023-12-30", periods=300)[::-1]
    assert "from 2023-12-30 to 2024-10-24." in run("compare", trial, "--time", "day")[1]


def test_two_ways_of_clustering(run, trial):
    rng = np.random.default_rng(1)
    trial["site"], trial["day"] = rng.integers(0, 12, 300), rng.integers(0, 20, 300)
    trial["share"] = (trial.share + trial.site / 12 + trial.day / 20) / 3
    gap = (trial.y - trial.model) ** 2 - (trial.y - trial.share) ** 2
    sums = [
        (gap - gap.mean()).groupby([trial[x] for x in way]).sum()
        for way in (["site"], ["day"], ["site", "day"])
    ]
    one, two, both = ((x**2).sum() * len(x) / (len(x) - 1) / 300**2 for x in sums)
    for options, variance in [
        (("--cluster", "site", "--cluster", "day"), max(one + two - both, one, two)),
        (("--cluster", "site,day"), both),
    ]:
        found = json.loads(run("compare", trial, "--json", *options)[1])
        assert found["pairs"][0]["se"] == pytest.approx(variance**0.5)


def test_the_reader_s_notes_and_left_out_rows_reach_every_result(trial):
    table = Table(dict(trial), notes=["Skipped a title."], left_out={"total": 2})
    for found in (
        pr.evaluate("y", "model", data=table),
        pr.Accumulator().update("y", "model", data=table).result(),
        pr.compare("y", data=table),
        pr.murphy("y", "model", data=table),
        pr.recalibrate("y", "model", data=table),
        pr.decisions.trust("model", outcome="y", data=table),
    ):
        printed = json.loads(pr.io.to_json(found))
        assert (found.dropped, printed["dropped"]) == (2, 2)
        assert printed["notes"].count("Skipped a title.") == 1
