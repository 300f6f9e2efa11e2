"""Leaderboards, against least squares, the jackknife and brute force."""

import json
import math
import tarfile

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import propriety as pr

nan = math.nan


def contest(cases=80, errors=(0.2, 0.5, 1.0, 2.0), answered=0.7, seed=0):
    rng = np.random.default_rng(seed)
    odds = rng.normal(0, 2, cases)
    said = expit(odds + np.array(errors)[:, None] * rng.standard_normal((len(errors), cases)))
    skipped = rng.random(said.shape) > answered
    skipped[rng.integers(len(errors), size=cases), np.arange(cases)] = False
    table = pd.DataFrame({f"f{k}": p for k, p in enumerate(np.where(skipped, nan, said))})
    return table.assign(y=rng.binomial(1, expit(odds)), site=[f"s{i % 9}" for i in range(cases)])


NAMES = ["f0", "f1", "f2", "f3"]


def least_squares(table, weight):
    """a + mean(b), from a design matrix with a column for every forecaster and case."""
    loss = (table[NAMES].to_numpy() - table[["y"]].to_numpy()) ** 2
    case, who = np.nonzero(~np.isnan(loss))
    root = np.sqrt(weight[case])
    design = np.hstack([np.eye(4)[who], np.eye(len(table))[case]])
    solved = np.linalg.lstsq(design * root[:, None], loss[case, who] * root, rcond=None)[0]
    return solved[:4] + np.average(solved[4:], weights=weight)


def figures(board, keys=("n", "mean", "adjusted", "se", "upper", "relative_skill", "behind_upper")):
    entries = sorted(board, key=lambda entry: entry.name)
    return np.array(
        [[getattr(entry, key) for key in (*keys, "could_be_best")] for entry in entries]
    )


def assert_same(one, other):
    np.testing.assert_allclose(figures(one), figures(other), rtol=1e-8)


def test_adjusted_scores_and_their_errors_are_those_of_weighted_least_squares():
    table = contest(60)
    weight = np.random.default_rng(1).uniform(0.5, 2, 60)
    board = pr.rank("y", NAMES, data=table, weight=weight)
    expected = least_squares(table, weight)
    assert [board[name].adjusted for name in NAMES] == pytest.approx(expected)
    # A case's influence is the derivative in the logarithm of its weight.
    nudged = [least_squares(table, weight * (1 + 1e-6 * one)) for one in np.eye(60)]
    se = np.linalg.norm((np.array(nudged) - expected) / 1e-6, axis=0)
    found = np.array([board[name].se for name in NAMES])
    assert ((se < found) & (found < 1.02 * se)).all()  # Fewer answers earn a small allowance.


def test_a_complete_table_gives_plain_means_with_students_intervals():
    table = contest(answered=1)
    board = pr.rank("y", NAMES, "log", data=table)
    for name in NAMES:
        loss = pr.rules.log.score(table["y"], table[name])
        assert board[name].adjusted == board[name].mean == pytest.approx(loss.mean())
        assert board[name].upper == pytest.approx(
            stats.ttest_1samp(loss, 0).confidence_interval()[1]
        )
    assert not any(entry.chose for entry in board)


def test_relative_skill_is_the_geometric_mean_of_ratios_on_shared_cases():
    table = contest()
    table.loc[table["f0"].notna(), "f3"] = nan
    loss = table[NAMES].sub(table["y"], axis=0) ** 2
    board = pr.rank("y", NAMES, data=table)
    for name in NAMES:
        shared = (loss[[name]].join(loss[rival].rename("rival")).dropna() for rival in NAMES)
        ratios = [both[name].sum() / both["rival"].sum() for both in shared if len(both)]
        assert board[name].relative_skill == pytest.approx(stats.gmean(ratios))


@pytest.mark.parametrize("option", [{}, {"cluster": "site"}, {"time": "day"}, {"lags": 2}])
def test_long_tables_streams_and_dask_agree_with_one_wide_table(option):
    table = contest(120).assign(day=np.arange(120) // 2, half=np.arange(120) % 2, id=range(120))
    long = table.melt(["id", "y", "site", "day", "half"], NAMES, "who", "p").sort_values("id")
    option = option or {"independent": True}
    expected = pr.rank("y", NAMES, data=table, by="half", **option)
    layout = {"forecaster": "who", "case": "id"}
    for frame, forecast, more in (table, NAMES, {}), (long.dropna(), "p", layout):
        stream = (frame[start : start + 50] for start in range(0, len(frame), 50))
        for data in frame, stream, dd.from_pandas(frame.reset_index(drop=True), npartitions=3):
            found = pr.rank("y", forecast, data=data, by="half", **more, **option)
            assert_same(found, expected)
            assert_same(found.group(1), expected.group(1))
            assert np.array_equal(found.answered, expected.answered)
    assert_same(expected.group(1), pr.rank("y", NAMES, data=table[1::2], **option))


def test_dependence_that_was_not_declared_is_allowed_for():
    table = contest(360, (0.3,) * 4)
    table["f1"] = expit(np.log(table["f1"] / (1 - table["f1"])) * (np.arange(360) % 9 - 2))
    long = table.reset_index().melt(["index", "y", "site"], NAMES, "who", "p").dropna()
    declared = pr.rank("y", NAMES, data=table, cluster="site")
    for board in (
        pr.rank("y", NAMES, data=table),
        pr.rank("y", "p", data=long, forecaster="who", case="index"),
    ):
        assert_same(board, declared)
        assert any("--cluster site" in note for note in board.notes)
    assert pr.rank("y", NAMES, data=table, independent=True)["f1"].se < declared["f1"].se / 2


def test_dask_arrays_of_logits():
    table = contest()
    arrays = {x: da.from_array(np.log(table[x] / (1 - table[x])).to_numpy(), 30) for x in NAMES}
    forecasts = {name: pr.forecasts.logits(z) for name, z in arrays.items()}
    found = pr.rank(da.from_array(table["y"].to_numpy(), 30), forecasts)
    assert_same(found, pr.rank("y", NAMES, data=table))


def test_every_form_of_forecast_may_skip_cases():
    rng = np.random.default_rng(0)
    y, skipped = rng.poisson(4, 30), np.arange(30) % 3 == 0
    draws = np.where(skipped[:, None], nan, rng.poisson(5, (30, 8)))
    means = np.where(np.roll(skipped, 1), nan, 4.0)
    forecasts = {"draws": pr.forecasts.samples(draws), "scipy": stats.poisson(means)}
    board = pr.rank(y, forecasts, "rps")
    for name, forecast in forecasts.items():
        assert board[name].n == 20
        assert board[name].mean == pytest.approx(pr.evaluate(y, forecast, "rps").score)
    p = np.where(skipped[:, None], nan, rng.dirichlet([1, 1, 1], 30))
    board = pr.rank(y % 3, {"some": p, "flat": np.full((30, 3), 1 / 3)}, "log")
    assert (board["some"].n, board["flat"].adjusted) == (20, pytest.approx(math.log(3)))


def test_a_best_forecaster_stays_and_a_bad_one_goes():
    boards = [
        pr.rank("y", NAMES, data=contest(300, (0.5, 0.5, 0.5, 4), seed=seed)) for seed in range(60)
    ]
    kept = np.mean([[board[name].could_be_best for name in NAMES] for board in boards], axis=0)
    assert kept[:3].mean() >= 0.95
    assert kept[3] < 0.1


def test_answering_only_easy_cases_does_not_win_and_is_remarked_on():
    table = contest(1000, (0.2, 0.5, 1, 1), answered=1)
    table.loc[(table["f0"] - 0.5).abs() < 0.42, "f3"] = nan
    board = pr.rank("y", NAMES, data=table)
    assert min(board, key=lambda entry: entry.mean).name == "f3"
    assert board.forecasters[0].name == "f0"
    assert [entry.chose for entry in board if entry.chose] == [board["f3"].chose] == ["easier"]
    assert "f3 answered easier cases" in board.text()


def test_a_few_lucky_answers_rule_nobody_out():
    table = contest(200, (0.3, 0.3, 0.3, 0.3))
    hardest = ((table["f0"] - table["y"]).abs()).nlargest(3).index
    for count in 1, 3:
        table["lucky"] = table["y"][hardest[:count]]
        board = pr.rank("y", [*NAMES, "lucky"], data=table)
        assert board.forecasters[0].name == "lucky"
        assert math.isnan(board["lucky"].se) == (count == 1)
        assert count > 1 or len(board.could_be_best) == 5
    assert len(pr.rank("y", [*NAMES, "lucky"], data=table, min_cases=4).forecasters) == 4


def test_sets_that_share_no_case_are_named_and_ranked_apart():
    table = contest(answered=1)
    table.loc[:39, ["f0", "f1"]] = table.loc[40:, ["f2", "f3"]] = nan
    board = pr.rank("y", NAMES, data=table)
    assert sorted(map(sorted, board.to_dict()["components"])) == [["f0", "f1"], ["f2", "f3"]]
    assert "not connected" in board.summary()[0]
    alone = pr.rank("y", ["f2", "f3"], data=table)
    assert board["f3"].adjusted == pytest.approx(alone["f3"].adjusted)
    assert board["f3"].se == pytest.approx(alone["f3"].se, rel=0.02)
    # One shared case connects them, but cannot show which set is the better.
    table.loc[0, "f0"] = 0.5
    kept = pr.rank("y", NAMES, data=table).could_be_best
    assert {"f0", "f1"} & set(kept)
    assert {"f2", "f3"} & set(kept)


def test_an_infinite_score_comes_last_and_leaves_the_others_alone():
    table = contest().assign(rash=lambda t: np.where(t.index < 5, 1.0 - t["y"], nan))
    board = pr.rank("y", [*NAMES, "rash"], "log", data=table)
    *rest, last = board
    assert (last.name, last.adjusted, last.could_be_best) == ("rash", math.inf, False)
    assert_same(rest, pr.rank("y", NAMES, "log", data=table))
    assert any("--clip" in note for note in board.notes)
    assert "<img" in pr.report.to_html(board)


def test_invalid_forecasts_are_refused_or_count_as_skipped():
    forecasts = {"a": [0.9, 0.2, 7, nan], "b": [0.8, 0.3, 0.6, nan]}
    with pytest.raises(pr.InputError, match="row 2"):
        pr.rank([1, 0, 1, 0], forecasts)
    board = pr.rank([1, 0, 1, 0], forecasts, invalid="drop")
    assert (board.n, board.dropped, board["a"].n) == (3, 1, 2)
    assert "Counted as skipped: invalid forecast from a (1)." in board.notes


UPDATES = """who,q,day,closes,y,p
a,1,2025-01-09,2025-01-11,1,0.9
a,1,2025-01-01,2025-01-11,1,0.5
a,1,2025-01-12,2025-01-11,1,1.0
b,1,2025-01-11,2025-01-11,1,0.6
a,2,2025-01-03,2025-01-05,0,0.1
a,2,2025-01-03,2025-01-05,0,0.3
b,2,2025-01-02,2025-01-05,0,0.4
"""


@pytest.mark.parametrize(
    ("updates", "first"), [("last", 0.01), ("mean", 0.13), ("time", 0.8 * 0.25 + 0.2 * 0.01)]
)
def test_updates(updates, first, cli, tmp_path):
    (path := tmp_path / "log.csv").write_text(UPDATES)
    layout = [path, "--outcome", "y", "--forecast", "p", "--forecaster", "who", "--case", "q"]
    times = ["--made", "day", "--closed", "closes"]
    status, out, error = cli("rank", *layout, *times, "--updates", updates, "--json")
    assert status == 0, error
    found = json.loads(out)
    means = {entry["name"]: entry["mean"] for entry in found["forecasters"]}
    assert means == pytest.approx({"a": (first + 0.05) / 2, "b": 0.16})
    assert found["dropped_by_reason"] == {"forecast made after its case closed": 1}
    for command in "rank", "score", "compare":
        status, _, error = cli(command, *layout)
        assert status == 2
        assert "propriety rank" in error
        assert "--updates" in error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"updates": "last"}, "--made"),
        ({"updates": "time", "made": "day"}, "--closed"),
        ({"updates": "first"}, "choices"),
        ({"updates": "mean", "made": "day", "closed": "q"}, "both be dates"),
        ({"updates": "mean", "time": "day"}, "--made"),
        ({"updates": "mean", "min_cases": 3}, "two or more forecasters"),
    ],
)
def test_refusals(options, message, tmp_path):
    (path := tmp_path / "log.csv").write_text(UPDATES)
    with pytest.raises(pr.InputError, match=message):
        pr.rank("y", "p", data=pr.read_table(path), forecaster="who", case="q", **options)


def test_other_functions_point_here_when_they_lose_many_cases():
    table = contest()
    assert any("pr.rank" in note for note in pr.evaluate("y", NAMES, data=table).notes)
    with pytest.raises(pr.InputError, match=r"no shared cases.*pr\.rank"):
        pr.compare([0, 1], {"a": [0.5, nan], "b": [nan, 0.5]})


def test_a_leaderboard_is_saved_whole(tmp_path):
    board = pr.rank("y", NAMES, data=contest(), by="site")
    pr.save(board, tmp_path / "board.propriety")
    assert pr.io.to_json(pr.load(tmp_path / "board.propriety")) == pr.io.to_json(board)


def assert_matches(board, expected):
    assert board.n == expected["cases"]
    assert [entry.name for entry in board] == list(expected["forecasters"])
    for name, own in expected["forecasters"].items():
        assert {key: getattr(board[name], key) for key in own} == pytest.approx(own, rel=1e-9)


def test_flusight(data, reference, tmp_path):
    with tarfile.open(data / "forecasts/flusight.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    hub = pr.read_hub(tmp_path / "flusight", "wk flu hosp rate change")
    assert_matches(pr.rank(rule="rps", data=hub), reference("forecasts")["flusight_rps"])


def test_solar_flares(data, reference):
    expected = reference("forecasts")["solar_flares_c1_raw_brier"]
    raw = pr.read_table(data / "forecasts/solar_flares_c1_raw.csv", na=-0.01)
    assert_matches(pr.rank("rlz.C1", list(expected["forecasters"]), data=raw), expected)
    p_values = reference("forecasts")["solar_flares_c1_confidence_set"]["p_values"]
    board = pr.rank("y", list(p_values), data=pr.read_table(data / "forecasts/solar_flares_c1.csv"))
    assert board.could_be_best == [name for name, p in p_values.items() if p > 0.05]
