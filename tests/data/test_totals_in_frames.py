"""A row of totals in a data frame gives the result that the same row gives in a file."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import propriety as pr

MODEL = pr.models.Counts("falls ~ log(days)")
LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]


def wards(size=12, seed=0):
    rng = np.random.default_rng(seed)
    days = rng.integers(90, 500, size)
    names = [f"ward {k}" for k in range(size)]
    return pd.DataFrame({"ward": names, "falls": rng.poisson(days / 20), "days": days})


def with_total(frame):
    total = frame.select_dtypes("number").sum().to_frame().T.assign(ward="Gesamt")
    return pd.concat([frame, total], ignore_index=True).astype(frame.dtypes)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("size", [12, 30_000])
def test_a_count_fit_leaves_out_the_total(library, size):
    clean = wards(size)
    fit = pr.fit(MODEL, library(with_total(clean)))
    assert fit.estimate == pytest.approx(pr.fit(MODEL, clean).estimate)
    assert (fit.n, fit.dropped) == (size, 1)
    assert "totals or means" in " ".join(fit.notes)


def test_a_total_that_only_the_index_names():
    frame = wards().set_index("ward")
    frame.loc["All"] = frame.sum()
    assert pr.fit(MODEL, frame).estimate == pytest.approx(pr.fit(MODEL, wards()).estimate)


def test_forecasts_of_counts_leave_out_the_total(tmp_path):
    clean = wards().assign(expected=lambda frame: frame.days / 20)
    with_total(clean).to_csv(path := tmp_path / "wards.csv", index=False)
    plain, frame, file = (
        pr.evaluate("falls", "poisson(expected)", "log", data=data)
        for data in (clean, with_total(clean), pr.read_table(path))
    )
    assert frame.score == pytest.approx(plain.score) == file.score
    assert frame.dropped_by_reason == file.dropped_by_reason == {"holding totals or means": 1}


def test_a_population_leaves_out_the_total():
    clean = pd.DataFrame({"ward": [f"unit {k}" for k in range(80)], "seen": [1, 1, 2, 3] * 20})
    found, plain = (pr.population_size(data=x, count="seen") for x in (with_total(clean), clean))
    assert found.to_frame().equals(plain.to_frame())


def test_a_weak_match_is_asked_about_only_if_the_row_is_named_apart():
    counts, model = pd.DataFrame({"n": [11, 25, 6, 42]}), pr.models.Counts("n ~ 1")
    assert pr.fit(model, counts).n == 4
    named = counts.assign(site=list("abcd"))
    with pytest.raises(pr.InputError, match=r"row 3.*totals='drop'.*totals='keep'"):
        pr.fit(model, named)
    settled = (pr.fit(model, pr.io.Table.of(named, totals=x)).n for x in ("drop", "keep"))
    assert list(settled) == [3, 4]


def test_frames_with_no_total_lose_no_row():
    sizes = [pr.fit(MODEL, wards(5 + seed % 20, seed)).n - seed % 20 for seed in range(100)]
    assert set(sizes) == {5}


def test_records_and_batches_leave_out_the_total():
    clean = [wards(seed=k).assign(expected=lambda frame: frame.days / 20) for k in range(3)]
    assert pr.fit(MODEL, with_total(clean[0]).to_dict("records")).n == 12
    running = pr.Accumulator("log")
    for frame in clean:
        running.update("falls", "poisson(expected)", data=with_total(frame))
    plain = pr.evaluate("falls", "poisson(expected)", "log", data=pd.concat(clean))
    assert (running.result().score, running.result().dropped) == (pytest.approx(plain.score), 3)


def test_a_weak_match_does_not_stop_a_stream():
    frame = pd.DataFrame({"site": list("abcd"), "n": [11, 25, 6, 42]})
    assert pr.Accumulator("log").update("n", "poisson(20)", data=frame).n == 4


def test_a_table_of_lists_leaves_out_the_total():
    clean = pd.DataFrame({"clinic": [0, 1, 1] * 2, "police": [1, 0, 1] * 2})
    clean["people"] = [210, 160, 75, 120, 31, 22]
    frame = pd.concat([clean, clean.sum().to_frame("Total").T])
    found, plain = (
        pr.population_size(data=x, lists=["clinic", "police"], frequency="people")
        for x in (frame, clean)
    )
    assert found.to_frame().equals(plain.to_frame())


def test_a_bootstrap_says_what_was_left_out():
    drawn = pr.bootstrap(MODEL, with_total(wards()), resamples=50)
    assert "Dropped 1 row holding totals or means." in drawn.notes
