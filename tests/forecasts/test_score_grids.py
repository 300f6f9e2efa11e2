"""xarray grids and multi-label tables give what their long tables give."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import propriety as pr
from propriety.rules import brier, log, rps

xr = pytest.importorskip("xarray")


@pytest.fixture(scope="module")
def grid():
    rng = np.random.default_rng(0)
    coords = {"time": pd.date_range("2024-01-01", periods=70), "lat": [60.5, 10, -5], "lon": [0, 9]}
    p = xr.DataArray(rng.random((70, 3, 2)), coords)
    return xr.Dataset({"rain": p > rng.random(p.shape), "p": p, "land": (p.lat > 0) | (p.lon > 0)})


def test_weights_masks_and_kept_dimensions_are_matched_by_name(grid):
    area, turned = np.cos(np.deg2rad(grid.lat)), grid.p.T.isel(lat=[2, 0, 1])
    found = pr.evaluate(grid.rain, turned, brier, weight=area, mask=grid.land.T, by=["lat", "lon"])
    loss = ((grid.p - grid.rain) ** 2).where(grid.land)
    assert found.score == pytest.approx(float(loss.weighted(area).mean()))
    assert found.dropped_by_reason == {"outside the mask": 70}
    kept = found.to_xarray().score.squeeze(drop=True)
    xr.testing.assert_allclose(kept, loss.mean("time").sortby("lat"))


def test_time_is_the_dependence_unless_another_is_declared(grid):
    long = grid.to_dataframe().reset_index().assign(month=lambda x: x.time.dt.month)
    for ours, theirs in [
        ({}, {"time": "time"}),
        ({"independent": True}, {}),
        ({"cluster": [["lat", "lon"]]}, {"cluster": ["lat", "lon"]}),
    ]:
        found = pr.evaluate("rain", "p", data=grid, baseline="climatology:lat,time.month", **ours)
        table = pr.evaluate("rain", "p", data=long, baseline="climatology:lat,month", **theirs)
        assert [found.se, found.skill] == pytest.approx([table.se, table.skill])


def test_leads_members_categories_and_distributions(grid):
    leads = xr.concat([grid.p, grid.p**2], pd.Index(pd.to_timedelta([1, 2], "D"), name="lead"))
    found = pr.evaluate(grid.rain, leads, log, by="lead")
    assert found["p", "log", 48].score == pytest.approx(log.mean_score(grid.rain, grid.p**2))
    count = (4 * grid.p).astype(int)
    members = xr.concat([count, count * 0, count + 1], "member")
    rows = pr.forecasts.samples(members.values.reshape(3, -1).T)
    assert pr.evaluate(count, pr.forecasts.samples(members), rps).score == pytest.approx(
        pr.evaluate(count.values.ravel(), rows, rps).score
    )
    assert pr.evaluate(count, stats.poisson(grid.p.T + 1), log).score == pytest.approx(
        -stats.poisson.logpmf(count, grid.p + 1).mean()
    )
    kinds = xr.concat(
        [grid.p / 2, 1 - grid.p, grid.p / 2], pd.Index(["wet", "dry", "snow"], name="kind")
    )
    assert pr.evaluate(xr.where(grid.rain, "wet", "dry"), kinds, log).score == pytest.approx(
        -np.log(xr.where(grid.rain, grid.p / 2, 1 - grid.p)).mean().item()
    )


def test_a_grid_may_arrive_in_pieces(grid):
    running = pr.Accumulator(brier, baseline="climatology:lat")
    for part in grid.isel(time=slice(30)), grid.isel(time=slice(30, None)):
        running.update(part.rain, part.p, mask=part.land)
    whole = pr.evaluate(grid.rain, grid.p, brier, mask=grid.land, baseline="climatology:lat")
    assert running.result()["p"].skill_lower == pytest.approx(whole["p"].skill_lower)


def test_a_grid_that_does_not_match_is_refused(grid):
    for forecast, options, message in [
        (grid.p.rename(lat="latitude"), {}, "names of their dimensions"),
        (grid.p.isel(lat=[0, 1]), {}, "same coordinates"),
        (grid.p, {"by": "height"}, "no coordinate 'height'"),
        (grid.p, {"mask": grid.p}, "True or False"),
        (grid.p, {"weight": np.ones(3)}, "names of its dimensions"),
    ]:
        with pytest.raises(pr.InputError, match=message):
            pr.evaluate(grid.rain, forecast, **options)


@pytest.fixture(scope="module")
def tags():
    rng = np.random.default_rng(0)
    p = pd.DataFrame(rng.random((80, 3)) * [1, 0.9, 0.3], columns=["cat", "dog", "eel"])
    return (p > rng.random(p.shape)) * 1, p


def test_each_label_is_an_event_and_each_row_a_cluster(tags):
    y, p = tags
    found = pr.evaluate(y, p[["eel", "cat", "dog"]], brier)
    for label in y:
        expected = metrics.brier_score_loss(y[label], p[label])
        assert found["forecast", "brier", label].score == pytest.approx(expected)
    rows = ((p - y) ** 2).mean(axis=1)
    assert [found.score, found.se] == pytest.approx([rows.mean(), stats.sem(rows)])
    assert found.skill == pytest.approx(1 - rows.mean() / y.var(ddof=0).mean())
    logits = pr.forecasts.logits(np.log(p / (1 - p)).to_numpy())
    assert pr.evaluate(y.to_numpy(), logits, brier, multilabel=True).se == pytest.approx(found.se)
    with pytest.raises(pr.InputError, match="Exactly one"):
        pr.evaluate(y.to_numpy(), p.to_numpy(), multilabel=False)


def test_labels_from_a_file_and_in_batches(cli, tags, tmp_path):
    table = pd.concat([tags[0], tags[1].add_prefix("p_")], axis=1).assign(w=np.arange(80) + 1)
    table.to_csv(path := tmp_path / "tags.csv", index=False)
    y, p = "cat=cat,dog=dog,eel=eel", "net:dog=p_dog,cat=p_cat,eel=p_eel"
    found = json.loads(
        cli("score", path, "--outcome", y, "--forecast", p, "--weight", "w", "--json")[1]
    )
    expected = pr.evaluate(*tags, weight=table.w).se
    assert found["scores"][0]["se"] == pytest.approx(expected)
    batches = iter([table[:40], table[40:]])
    assert pr.evaluate(y, p, data=batches, weight="w").se == pytest.approx(expected)


@pytest.mark.parametrize("job", [pr.compare, pr.rank, pr.calibration])
def test_every_job_takes_a_grid_as_its_long_table(job, grid):
    both = grid.assign(q=(grid.p**2).T, area=np.cos(np.deg2rad(grid.lat)))
    long = both.to_dataframe(["time", "lat", "lon"]).reset_index().query("land")
    long = long[["rain", "p", "q", "area", "time", "lon"]]
    options = {"weight": "area", "by": "lon"}
    for ours, theirs in ({}, {"time": "time"}), ({"independent": True},) * 2:
        found = job("rain", ["p", "q"], data=both, mask="land", **options, **ours)
        table = job("rain", ["p", "q"], data=long, **options, **theirs)
        pd.testing.assert_frame_equal(found.to_frame("pandas"), table.to_frame("pandas"))
        assert found.dropped == 70


@pytest.mark.parametrize("job", [pr.compare, pr.rank, pr.calibration])
def test_every_job_takes_labels_as_their_long_table(job, tags):
    y, p = tags
    found = job(y, {"a": p[["eel", "cat", "dog"]], "b": p**2})
    long = y.melt(var_name="label", value_name="y").assign(a=p.melt()["value"])
    long = long.assign(b=long.a**2, row=long.index % len(y))
    table = job("y", ["a", "b"], data=long, by="label", cluster="row")
    pd.testing.assert_frame_equal(found.to_frame("pandas"), table.to_frame("pandas"))


def test_a_grid_is_recalibrated_and_watched_a_time_at_a_step(grid, tags):
    flat = grid.rain.values.ravel(), grid.p.values.ravel()
    assert pr.recalibrate(grid.rain, grid.p.T)(0.3) == pr.recalibrate(*flat)(0.3)
    assert pr.murphy(grid.rain, grid.p.T)(0.3) == pr.murphy(*flat)(0.3)
    assert pr.compare(grid.rain, {"p": grid.p, "q": grid.p**2}, sequential=True).steps[-1] == 70
    with pytest.raises(pr.InputError, match="labels of one row"):
        pr.compare(tags[0], {"a": tags[1], "b": tags[1] ** 2}, sequential=True)
