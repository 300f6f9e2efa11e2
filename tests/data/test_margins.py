"""Subtotals that stand apart from their rows, and honest tables that resemble them."""

import collections
import itertools

import numpy as np
import pandas as pd
import pytest

import propriety as pr

MODEL = pr.models.Counts("deaths ~ 1")
KEYS = ["year", "sex", "age"]


def deaths(seed=0):
    cells = itertools.product([2021, 2022, 2023], ["F", "M"], ["0-39", "40-59", "60-79", "80+"])
    frame, rng = pd.DataFrame(cells, columns=KEYS), np.random.default_rng(seed)
    return frame.assign(deaths=rng.poisson(rng.gamma(4, 20, len(frame))))


def with_margins(frame, **labels):
    for key, label in labels.items():
        others = [name for name in KEYS if name != key]
        sums = frame.groupby(others, as_index=False, dropna=False)["deaths"].sum()
        frame = pd.concat([frame, sums.assign(**{key: label})], ignore_index=True)
    return frame


@pytest.mark.parametrize("order", [None, KEYS, KEYS[::-1], "deaths"])
@pytest.mark.parametrize(
    "labels",
    [
        {"sex": "Insgesamt"},
        {"age": None},
        {"year": 9999},
        {"sex": "Both", "age": "All"},
        {"sex": "Both", "age": "All", "year": 0},
    ],
)
def test_margins_are_left_out_wherever_they_stand(tmp_path, labels, order):
    for seed in range(3):
        clean = deaths(seed)
        frame = with_margins(clean, **labels)
        frame = frame.sort_values(order) if order else frame
        frame.to_csv(tmp_path / "deaths.csv", index=False)
        for data in (frame, pr.read_table(tmp_path / "deaths.csv")):
            fit = pr.fit(MODEL, data)
            assert (fit.n, fit.dropped) == (len(clean), len(frame) - len(clean))
            assert np.exp(fit.estimate[0]) == pytest.approx(clean.deaths.mean())


def test_a_country_and_its_regions_above_their_districts(tmp_path):
    rng = np.random.default_rng(1)
    people = rng.integers(5_000, 90_000, 24)
    clean = pd.DataFrame({"region": list("NESW") * 6, "people": people})
    clean["deaths"] = rng.poisson(people / 500)
    regions = clean.groupby("region", as_index=False).sum()
    frame = pd.concat([regions[["people", "deaths"]].sum().to_frame().T, regions, clean])
    frame.to_csv(path := tmp_path / "districts.csv", index=False)
    assert pr.read_table(path).numbers("deaths").tolist() == clean.deaths.tolist()
    # With no column of regions, nothing says which districts each of them sums.
    frame.drop(columns="region").to_csv(path, index=False)
    assert pr.read_table(path, totals="drop").numbers("deaths").tolist() == clean.deaths.tolist()


def test_a_total_of_suppressed_counts_is_asked_about(tmp_path):
    counts = [18, "", 23, 19, 22, "", 20, 17, 20, 24, 12, 183]
    lines = [f"area {k},{count}" for k, count in enumerate(counts)]
    (path := tmp_path / "areas.csv").write_text("\n".join(["area,deaths", *lines]))
    with pytest.raises(pr.InputError, match=r"line 13.*--totals drop"):
        pr.read_table(path)
    assert pr.fit(MODEL, pr.read_table(path, totals="drop")).n == 9


def test_totals_of_suppressed_counts_for_each_year_are_asked_about(tmp_path):
    clean = deaths().drop(columns="sex").assign(age=list("abcdefgh") * 3, deaths=range(30, 54))
    totals = clean.groupby("year", as_index=False).deaths.sum().assign(age="all")
    frame = pd.concat([clean.assign(deaths=clean.deaths.mask(clean.age == "c")), totals])
    frame.sort_values("year").to_csv(path := tmp_path / "years.csv", index=False)
    with pytest.raises(pr.InputError, match="--totals drop"):
        pr.read_table(path)
    assert "all" not in pr.read_table(path, totals="drop")["age"]


@pytest.mark.parametrize("keys", [["sex", "age"], KEYS])
def test_margins_that_do_not_cross(keys):
    clean = deaths()
    each = (with_margins(clean, **{key: 0 if key == "year" else "all"})[24:] for key in keys)
    fit = pr.fit(MODEL, pd.concat([clean, *each]).sample(frac=1, random_state=0))
    assert (fit.n, np.exp(fit.estimate[0])) == (24, pytest.approx(clean.deaths.mean()))


@pytest.mark.parametrize("city", [400, 4_000])
def test_regions_that_only_their_size_tells_from_districts(tmp_path, city):
    districts = np.random.default_rng(0).integers(300, 500, (4, 5))
    districts[0, 0] = city  # The larger outweighs some regions.
    counts = sorted([districts.sum(), *districts.sum(axis=1), *districts.flat], reverse=True)
    pd.DataFrame({"deaths": counts}).to_csv(path := tmp_path / "areas.csv", index=False)
    if city == 400:
        assert sorted(pr.read_table(path, totals="drop")["deaths"]) == sorted(districts.flat)
    else:
        with pytest.raises(pr.InputError, match=r"line 2 seems.*cannot be told"):
            pr.read_table(path, totals="drop")


def honest(seed):
    """A table in which some rows outweigh the others, by chance or by design."""
    rng = np.random.default_rng(seed)
    sets, size = rng.choice([3, 6, 12, 40]), rng.choice([3, 5])
    who, visit = np.divmod(np.arange(sets * size), size)
    first, n = visit == 0, sets * size
    skewed = rng.lognormal(4, 1.5, n).astype(int)
    kinds = [
        {"weeks": np.where(first, 2 * size - 2, 2), "n": rng.poisson(4 + 4 * (size - 2) * first)},
        {"weight": np.where(first, size / 2, size / 2 / (size - 1)), "p": rng.random(n)},
        {"dose": (visit + 1) * rng.integers(50, 90, sets)[who], "n": rng.poisson(9, n)},
        {"n": np.sort(skewed)[::-1], "percent": np.sort(100 * skewed / skewed.sum())[::-1]},
        {"people": 500 * skewed + rng.integers(0, 500, n), "n": rng.poisson(skewed)},
        {"n": np.sort(np.where(rng.random(n) < 0.2, np.nan, skewed))},
    ]
    labels = {"who": [f"set {k}" for k in who], "visit": [f"visit {k}" for k in visit]}
    frame = pd.DataFrame(labels | kinds[seed % len(kinds)])
    return frame.sort_values("visit") if rng.random() < 0.5 else frame


def fate(frame, path):
    frame.to_csv(path, index=False)
    try:
        return "kept" if len(pr.read_table(path)) == len(frame) else "left out"
    except pr.InputError:
        return "asks"


@pytest.mark.parametrize("places", [1, 12])
def test_a_percentage_is_no_second_witness_to_a_total(tmp_path, places):
    frame = pd.DataFrame({"cause": list("abcde"), "n": [47, 21, 14, 9, 3]})
    frame["percent"] = (100 * frame.n / frame.n.sum()).round(places)
    assert fate(frame, tmp_path / "causes.csv") == "asks"


def test_rare_events_that_start_late_are_no_totals(tmp_path):
    events = np.zeros(2000, int)
    events[200:230], events[300:312], events[400:403] = 1, 2, 2
    frame = pd.DataFrame({"events": events, "cost": 70 * events + (events > 0), "p": 0.01})
    assert fate(frame, tmp_path / "rare.csv") == "kept"


def test_shares_in_sixths_add_up_by_chance(tmp_path):
    frame = pd.DataFrame({"percent": np.array([2, 4, 6, 5, 3, 1, 2, 4, 1, 6, 3, 5]) * 100 / 6})
    assert fate(frame, tmp_path / "shares.csv") == "kept"


def test_any_numbers_are_read_or_asked_about(tmp_path):
    cells = [0, 0, 0, 0, 0, 1, 2, 3, 50, 100, -1, 0.5, np.nan, np.inf, 1e308, 1e-300]
    for seed in range(300):
        rng = np.random.default_rng(seed)
        size = rng.integers(1, 30)
        columns = {name: rng.choice(rng.choice(cells, 4), size) for name in "ab"}
        frame = pd.DataFrame({"site": rng.choice(list("xyz"), size), **columns})
        assert fate(frame, tmp_path / "any.csv") in ("kept", "asks"), seed


def test_honest_tables_keep_their_rows(tmp_path):
    counts = collections.Counter(fate(honest(seed), tmp_path / "t.csv") for seed in range(180))
    assert counts["left out"] == 0
    assert counts["asks"] <= 5


def test_a_margin_or_a_total_takes_no_other_rows_with_it(tmp_path):
    for seed in range(40):
        clean = deaths(seed).assign(visits=np.random.default_rng(seed).poisson(3, 24))
        sums = clean.groupby(["year", "age"], as_index=False)[["deaths", "visits"]].sum()
        for extra in (sums.assign(sex="both"), sums[["deaths", "visits"]].sum().to_frame().T):
            pd.concat([clean, extra]).to_csv(path := tmp_path / "deaths.csv", index=False)
            assert pr.read_table(path)["deaths"].tolist() == clean.deaths.tolist()
