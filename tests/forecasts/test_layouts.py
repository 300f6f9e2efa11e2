"""A row a category, outcomes in a separate table, and forecast hubs."""

import json
import runpy
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest

import propriety as pr

LEVELS = ["cold", "mild", "hot"]
P = np.array([[0.6, 0.3, 0.1], [0.2, 0.2, 0.6], [0.1, 0.5, 0.4], [0.0, 0.5, 0.5]])
Y = np.array([0, 2, 0, 1])
RPS = np.mean(np.square(P.cumsum(1) - np.eye(3)[Y].cumsum(1)).sum(1))
LAYOUT = {"category": "level", "case": "day"}


def by_category():
    rows = [(day, LEVELS[k], p, int(k == Y[day])) for (day, k), p in np.ndenumerate(P)]
    return pd.DataFrame(rows, columns=["day", "level", "p", "hit"])


def score(outcome, table, rule="rps", **more):
    return pr.evaluate(outcome, "p", rule, data=table, **LAYOUT | more)


def test_a_row_a_category_with_a_mark_or_a_name(cli, tmp_path):
    table = by_category()
    assert score("hit", table).score == pytest.approx(RPS)
    named = table.assign(hit=np.repeat(np.array(LEVELS)[Y], 3))
    assert score("hit", named).score == pytest.approx(RPS)
    assert score("hit", table[table["p"] > 0]).score == pytest.approx(RPS)
    assert score("hit", iter([table[:4], table[4:]])).score == pytest.approx(RPS)
    with np.errstate(divide="ignore"):
        logits = table.assign(p=np.log(table["p"]) + 3)[table["p"] > 0]
    assert score("hit", logits, logits=True).score == pytest.approx(RPS)
    table.to_csv(path := tmp_path / "long.csv", index=False)
    options = "--outcome hit --category level --case day --rule rps --json"
    status, out, error = cli("score", path, *options.split())
    assert status == 0, error
    assert json.loads(out)["scores"][0]["score"] == pytest.approx(RPS)


@pytest.mark.parametrize("order", [["day", "level"], ["p"]])
def test_an_order_that_a_sort_left_is_asked_about(order):
    table = by_category().sort_values(order)
    with pytest.raises(pr.InputError, match="--labels"):
        score("hit", table)
    assert score("hit", table, labels=LEVELS).score == pytest.approx(RPS)
    assert score("hit", table, "brier").score == pytest.approx(pr.rules.brier.mean_score(Y, P))


def test_categories_that_are_yes_and_no():
    table = pd.DataFrame(
        {"day": [1, 1, 2, 2], "level": ["yes", "no"] * 2, "p": [0.9, 0.1, 0.3, 0.7]}
    )
    for hit in [1, 0, 0, 1], ["yes", "yes", "no", "no"]:
        assert score("hit", table.assign(hit=hit), "threshold:0.2").score == pytest.approx(
            pr.evaluate([1, 0], [0.9, 0.3], "threshold:0.2").score
        )


def test_each_case_may_have_its_own_options():
    table = pd.DataFrame(
        {"day": [1, 1, 2, 2, 2], "level": [*"abcde"], "p": [0.8, 0.2, 0.1, 0.4, 0.5]}
    )
    found = score("won", table, "log", truth={"day": [2, 1], "won": ["d", "a"]})
    assert found.score == pytest.approx(-np.log([0.8, 0.4]).mean())
    with pytest.raises(pr.InputError, match="one of its options, but has 'a'"):
        score("won", table, "log", truth={"day": [2, 1], "won": ["a", "a"]})


@pytest.mark.parametrize(
    ("column", "row", "value", "message"),
    [
        ("level", 1, "cold", "Rows 0 and 1 are one forecast.*propriety rank"),
        ("hit", 1, 1, "day 0 has more than one outcome"),
        ("hit", 0, 0, "day 0 has no category marked"),
        ("p", 4, "x", "'x' on row 4"),
        ("p", 4, 0.9, "must sum to 1"),
        ("w", 1, 2, "different values of 'w'"),
    ],
)
def test_a_fault_is_refused_or_drops_its_whole_forecast(column, row, value, message):
    table = by_category().assign(w=1).astype(object)
    table.loc[row, column] = value
    with pytest.raises(pr.InputError, match=message):
        score("hit", table, "brier", weight="w")
    found = score("hit", table, "brier", weight="w", invalid="drop")
    kept = np.arange(4) != row // 3
    assert found.score == pytest.approx(pr.rules.brier.mean_score(Y[kept], P[kept]))


def test_the_truth_may_name_or_mark_outcomes_and_lack_some():
    table = by_category()
    names = {"day": [3, 2, 1, 0, 9], "seen": [*np.array(LEVELS)[Y[::-1]], "hot"]}
    marks, forecasts = table.drop(columns="p"), table.drop(columns="hit")
    winners = marks[marks["hit"] == 1]
    for truth in names, marks, winners, winners.drop(columns="hit"):
        assert score(None, forecasts, truth=truth).score == pytest.approx(RPS)
    found = score("hit", forecasts, truth=marks[:6])
    assert (found.n, found.to_dict()["dropped_by_reason"]) == (
        2,
        {"forecast with no outcome yet": 2},
    )


def test_the_truth_may_use_the_forecasts_own_heading_and_meet_them_in_batches():
    table = pd.DataFrame({"id": [1, 2, 3, 4], "value": [0.9, 0.2, 0.5, 0.5]})
    for data in table, iter([table[:2], table[2:]]):
        truth = {"id": [2, 1], "value": [0, 1]}
        found = pr.evaluate("value", "value", "brier", data=data, truth=truth)
        assert (found.score, found.dropped) == (pytest.approx(0.025), 2)


def test_a_truth_file_for_wide_forecasts(cli, tmp_path):
    (tmp_path / "f.csv").write_text("place,date,a,b\n06,2025-01-31,.9,.6\nNA,2025-01-31,.2,.4\n")
    (truth := tmp_path / "t.csv").write_text(
        "Place;date;rain\nNA;31/01/2025;no\n6;31/01/2025;yes\n"
    )
    options = [tmp_path / "f.csv", "--truth", truth, "--not-na", "NA", "--json"]
    status, out, error = cli("score", *options, "--rule", "brier")
    assert status == 0, error
    assert [x["score"] for x in json.loads(out)["scores"]] == pytest.approx([0.025, 0.16])
    truth.write_text("place,rain\n06,1\nNA,0\n06,0\n")
    status, _, error = cli("score", *options)
    assert status == 2
    assert "place '06' is matched more than once" in error
    assert "lines 2 and 4" in error
    for text, message in (
        ("town,rain\n06,1\n", "same name"),
        ("place,rain\nX,1\n", "No forecast has"),
    ):
        truth.write_text(text)
        assert message in cli("score", *options)[2]


@pytest.fixture(scope="module")
def hub(tmp_path_factory, examples):
    folder = tmp_path_factory.mktemp("hub")
    runpy.run_path(examples / "make_contests.py")["hub"](np.random.default_rng(0), folder)
    return folder


def joined_by_polars(hub, target, kind, keys):
    rows = pl.read_csv(hub / "model-output/lab-arima/*.csv", infer_schema=False)
    oracle = pl.read_csv(hub / "target-data/oracle-output.csv", infer_schema=False)
    rows = rows.filter(target=target, output_type=kind)
    rows = rows.join(
        oracle, ["target", "target_end_date", "location", *keys], maintain_order="left"
    )
    return rows["value"].cast(float).to_numpy(), rows["oracle_value"].cast(float).to_numpy()


def test_a_hubs_categories_and_samples(hub):
    p, hit = (x.reshape(-1, 3) for x in joined_by_polars(hub, "change", "pmf", ["output_type_id"]))
    board = pr.rank(rule="rps", data=pr.read_hub(hub, "change"))
    assert board["lab-arima"].mean == pytest.approx(np.square((p - hit).cumsum(1)).sum(1).mean())
    assert board["uni-late"].n == 14 * 8 - 4
    assert board.dropped_by_reason == {"forecast with no outcome yet": 12}
    assert "clusters" in board.overall.assumption
    x, y = (one.reshape(-1, 10) for one in joined_by_polars(hub, "admissions", "sample", []))
    fair = np.abs(x - y).mean() - np.abs(x[:, None] - x[..., None]).sum(axis=(1, 2)).mean() / 180
    one = pr.read_hub(hub, "admissions", where={"model_id": "lab-arima"})
    assert pr.evaluate(None, rule="rps", data=one).score == pytest.approx(fair)


def test_a_hub_as_people_leave_it(hub, tmp_path):
    expected = pr.io.to_json(pr.rank(rule="rps", data=pr.read_hub(hub, "change")))
    folder = shutil.copytree(hub, tmp_path / "hub")
    first = min((folder / "model-output/lab-arima").iterdir())
    frame = pl.read_csv(first, infer_schema=False).with_columns(pl.col("horizon") + ".0")
    frame = frame.with_columns(pl.col("location").str.strip_chars_start("0"))
    frame[::-1, ::-1].write_csv(first, include_bom=True, line_terminator="\r\n")
    (first.parent / "README.md").write_text("Our model.")
    oracle = pl.read_csv(path := folder / "target-data/oracle-output.csv", infer_schema=False)
    stale = oracle.with_columns(as_of=pl.lit("2026-01-01"), oracle_value=pl.lit("1"))
    pl.concat([stale, oracle.with_columns(as_of=pl.lit("2026-06-01"))]).write_csv(path)
    assert pr.io.to_json(pr.rank(rule="rps", data=pr.read_hub(folder, "change"))) == expected
    first.write_text("location,value\n06,1\n")
    with pytest.raises(pr.InputError, match=f"{first.name} has no column 'target'"):
        pr.read_hub(folder, "change")


@pytest.mark.parametrize("day", ["%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%Y/%m/%d"])
def test_a_hub_file_that_a_spreadsheet_has_saved(hub, tmp_path, day):
    folder = shutil.copytree(hub, tmp_path / "hub")
    first = min((folder / "model-output/lab-arima").iterdir())
    frame = pl.read_csv(first, try_parse_dates=True).rename(str.upper)
    frame.write_csv(first, separator=";", decimal_comma=True, date_format=day)
    found, expected = (pr.rank(rule="rps", data=pr.read_hub(x, "change")) for x in (folder, hub))
    assert pr.io.to_json(found) == pr.io.to_json(expected)


@pytest.mark.parametrize(
    ("clean", "spoilt", "message"),
    [
        ("decrease", "decraese", "must hold the outcomes decrease, stable and increase"),
        ("2025-10-04,0", "45934,0", "'reference_date' must hold dates.*'45934' on lines 2"),
        ("output_type_id", "id", "no column 'output_type_id'"),
        (",pmf,", ",", "line 2 has 7 cells"),
    ],
)
def test_a_fault_in_one_file_of_a_hub_is_named(hub, tmp_path, clean, spoilt, message):
    folder = shutil.copytree(hub, tmp_path / "hub")
    first = min((folder / "model-output/lab-arima").iterdir())
    first.write_text(first.read_text().replace(clean, spoilt))
    with pytest.raises(pr.InputError, match=message) as refusal:
        pr.rank(rule="rps", data=pr.read_hub(folder, "change"))
    assert first.name in str(refusal.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score --target change --rule rps", "propriety rank"),
        ("rank", "'change' and 'admissions'"),
        ("rank --target deaths", "no target 'deaths'"),
        ("rank --target change --forecast p", "settles --forecast"),
        ("rank --target change --where horizon=7", "No row has horizon=7"),
    ],
)
def test_refusals_of_a_hub(arguments, message, hub, cli):
    command, *options = arguments.split()
    status, _, error = cli(command, hub, *options)
    assert status == 2
    assert message in error


def test_every_forecast_command_reads_a_hub(hub, cli):
    two = ["--where", "model_id=lab-arima", "--where", "model_id=uni-late"]
    for command in "score", "compare", "rank":
        status, out, error = cli(command, hub, "--target", "change", "--rule", "rps", *two)
        assert status == 0, error
        assert "decrease < stable < increase" in out


@pytest.mark.parametrize("job", [pr.evaluate, pr.calibration])
def test_a_hubs_rounds_are_clusters_unless_told_otherwise(job, hub):
    one = pr.read_hub(hub, "change", where={"model_id": "lab-arima"})
    found, declared, plain = (
        job(rule="rps", data=one, **options)
        for options in ({}, {"cluster": "reference_date"}, {"independent": True})
    )
    assert found.records() == declared.records() != plain.records()
    assert any("clustered by reference_date" in note for note in found.notes)
    assert not any("clustered" in note for note in plain.notes)


def test_codes_for_one_column_reach_the_truth(cli, tmp_path):
    (tmp_path / "f.csv").write_text("place,p\nNA,.9\nZA,.2\nKE,.5\n")
    (tmp_path / "t.csv").write_text("place,result\nNA,yes\nZA,no\nKE,annulled\n")
    options = ["--outcome", "result", "--na", "result=annulled", "--not-na", "place=NA", "--json"]
    status, out, error = cli("score", tmp_path / "f.csv", "--truth", tmp_path / "t.csv", *options)
    assert status == 0, error
    assert json.loads(out)["scores"][0]["score"] == pytest.approx(0.025)


def test_an_outcomes_letter_may_end_a_name_with_no_break():
    odds = {"PSH": [2, 4, 4], "PSD": [4, 2, 4], "PSA": [4, 4, 2]}
    odds |= {"B365A": [2, 2, 2], "B365D": [4, 4, 4], "B365H": [4, 4, 4], "result": list("HDA")}
    found = pr.evaluate("result", [*odds][:6], "log", data=odds, odds=True)
    assert [found[x].score for x in ("PS", "B365")] == pytest.approx(np.log([2, 32 ** (1 / 3)]))


def ranked(hub, target="change", **more):
    return pr.io.to_json(pr.rank(rule="rps", data=pr.read_hub(hub, target), **more))


def revised(hub, first, last):
    """The hub's outcomes, after an earlier vintage in which they were all 1."""
    oracle = pl.read_csv(hub / "target-data/oracle-output.csv", infer_schema=False)
    stale = oracle.with_columns(as_of=pl.lit(first), oracle_value=pl.lit("1"))
    return pl.concat([stale, oracle.with_columns(as_of=pl.lit(last))])


@pytest.mark.parametrize(
    ("day", "first", "last"),
    [
        ("%d/%m/%Y", "09/05/2026", "02/06/2026"),
        ("%m/%d/%Y", "9/5/2026", "10/2/2026"),
        ("%Y-%m-%d", "9 May 2026", "2 Jun 2026"),
    ],
)
def test_the_latest_revision_however_its_date_is_spelt(hub, tmp_path, day, first, last):
    folder = shutil.copytree(hub, tmp_path / "hub")
    respelt = pl.col("target_end_date").str.to_date().dt.strftime(day)
    path = folder / "target-data/oracle-output.csv"
    revised(hub, first, last).with_columns(respelt).write_csv(path)
    assert ranked(folder, "admissions") == ranked(hub, "admissions")
    revised(hub, "09/05/2026", "02/06/2026").write_csv(path)
    with pytest.raises(pr.InputError, match=r"'as_of' must hold dates.*09/05/2026"):
        ranked(folder)


def test_a_hubs_files_in_other_formats(hub, tmp_path):
    folder = shutil.copytree(hub, tmp_path / "hub")
    files = sorted((folder / "model-output/lab-arima").iterdir())
    frames = [pl.read_csv(file, infer_schema=False) for file in files[:4]]
    files[0].rename(files[0].with_suffix(".CSV"))
    frames[1].to_pandas().to_csv(files[1].with_suffix(".csv.gz"), index=False)
    for k in (2, 3):  # The second stands beside its CSV file.
        frames[k].write_excel(files[k].with_suffix(".xlsx"))
    pl.DataFrame({"idea": ["more lags"]}).write_excel(files[0].with_name("notes.xlsx"))
    files[1].unlink()
    files[2].unlink()
    assert ranked(folder) == ranked(hub)
    frames[1].to_pandas().to_csv(files[1].with_suffix(".zip"), index=False)
    files[1].with_suffix(".csv.gz").unlink()
    assert ranked(folder) == ranked(hub)
    files[4].rename(odd := files[4].with_suffix(".json"))
    assert odd.name in ranked(folder)


def test_outcomes_in_folders_named_after_a_column(hub, tmp_path):
    folder = shutil.copytree(hub, tmp_path / "hub")
    (folder / "target-data/oracle-output.csv").unlink()
    oracle = revised(hub, "2026-01-01", "2026-06-01").to_pandas()
    oracle.to_parquet(folder / "target-data/oracle-output", partition_cols=["as_of", "target"])
    assert ranked(folder, "admissions") == ranked(hub, "admissions")


@pytest.mark.parametrize("target", ["change", "admissions"])
def test_the_truth_may_be_laid_out_as_the_hubs_own(hub, tmp_path, target):
    (oracle := revised(hub, "2026-01-01", "2026-06-01")).write_csv(path := tmp_path / "new.csv")
    assert ranked(hub, target, truth=path) == ranked(hub, target)
    assert ranked(hub, target, truth=oracle) == ranked(hub, target)


def test_a_forecast_of_a_total_keeps_its_outcome(cli, tmp_path):
    counts = np.random.default_rng(0).integers(200, 900, (6, 4))
    counts[:, 3] = counts[:, :3].sum(axis=1)
    keys = pd.DataFrame({"week": np.repeat(range(6), 4), "place": ["A", "B", "C", "all"] * 6})
    keys.assign(seen=counts.ravel()).to_csv(truth := tmp_path / "truth.csv", index=False)
    keys.assign(mean=500).to_csv(file := tmp_path / "forecasts.csv", index=False)
    assert pr.evaluate("seen", "poisson(mean)", data=pr.read_table(file), truth=truth).n == 24
    printed = cli("score", file, "--truth", truth, "--forecast", "poisson(mean)", "--json")[1]
    assert json.loads(printed)["n"] == 24
