"""Overlapping lists, against Poisson log-linear models of their table."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import propriety as pr

LISTS = ["clinic", "police", "shelter"]
TABLE = pd.DataFrame(list(itertools.product([0, 1], repeat=3))[1:], columns=LISTS)
TABLE["people"] = [120, 210, 31, 160, 22, 75, 12]
UNITS = TABLE.loc[TABLE.index.repeat(TABLE.people), LISTS].reset_index(drop=True)
TERMS = {
    "equal": "I(clinic + police + shelter)",
    "independent": "clinic + police + shelter",
    "interactions": "clinic * police + shelter",
}


def sized(table=TABLE, **options):
    options = {"interactions": "clinic:police"} | options
    return pr.population_size(data=table, lists=LISTS, frequency="people", **options)


def glm(terms, table):
    import statsmodels.api as sm

    return sm.GLM.from_formula(f"people ~ {terms}", table, family=sm.families.Poisson()).fit()


@pytest.mark.parametrize("method", TERMS)
def test_a_model_is_the_log_linear_one_with_its_profile(method):
    ours, theirs, n = sized()[method], glm(TERMS[method], TABLE), len(UNITS)
    u = np.exp(theirs.params["Intercept"])
    se = np.sqrt(u + (u * theirs.bse["Intercept"]) ** 2)
    assert (ours.size, ours.se, ours.deviance, ours.df, ours.aic) == pytest.approx(
        (n + u, se, theirs.deviance, theirs.df_resid, theirs.aic), rel=1e-5
    )

    def profile(size):
        whole = pd.concat([TABLE, pd.DataFrame([[0, 0, 0, round(size) - n]], columns=[*TABLE])])
        fitted = glm(TERMS[method], whole).mu
        return stats.multinomial.logpmf(whole.people.to_numpy(), round(size), fitted / fitted.sum())

    for end in (ours.lower, ours.upper):
        assert profile(ours.size) - profile(end) == pytest.approx(1.92, abs=0.04)


def test_it_matches_rs_log_linear_models(data, reference):
    known = reference("counts")
    hiv = {"data": pr.read_table(data / "counts/hiv_lists.csv"), "frequency": "freq"}
    one, every = (
        pr.population_size(**hiv, lists="c1,c2,c3,c4", interactions=x) for x in ("c1:c2", "all")
    )
    hares = pr.read_table(data / "counts/hare_histories.csv")
    hares = pr.population_size(data=hares, lists=hares.names)
    for name, found in {
        "hiv_lists": {"c1:c2": one["interactions"], "all_pairs": every["interactions"]}
        | {x: one[x] for x in ("equal", "independent")},
        "hare_histories": {x.method: x for x in hares.estimates},
    }.items():
        for model, ours in found.items():
            theirs = known[name][model]
            assert {key: getattr(ours, key) for key in theirs} == pytest.approx(theirs, rel=1e-5)


def test_the_verdict_names_the_pair_that_is_missing():
    found = sized(interactions=None)
    assert found.missing_interaction[0] == "clinic:police"
    assert "does not fit" in found.summary()[1]
    assert (sized().lead.method, sized().missing_interaction) == ("interactions", None)


def test_equal_lists_are_fixed_occasions():
    equal, ml = sized()["equal"], pr.population_size(captures=UNITS.sum(axis=1), occasions=3)["ml"]
    assert (ml.size, ml.lower, ml.upper) == pytest.approx((equal.size, equal.lower, equal.upper))


def test_forty_occasions_need_no_sum_over_histories():
    cells = pd.DataFrame(np.random.default_rng(0).random((300, 40)) < 0.03).add_prefix("day")
    found = pr.population_size(data=cells[cells.any(axis=1)], lists=list(cells))
    assert all(x.lower < 300 < x.upper for x in found.estimates)


def test_files_as_people_save_them(cli, tmp_path):
    unknown = pd.concat([TABLE, pd.DataFrame([[0, 0, 0]], columns=LISTS)])
    path, options = tmp_path / "lists.csv", ["--lists", ",".join(LISTS), "--json"]
    for table in (unknown, UNITS, UNITS.replace({0: "no", 1: "Yes"})):
        table.to_csv(path, index=False)
        counted = ["--frequency", "people"] * ("people" in table)
        status, out, error = cli("population", path, *options, *counted, "--save", tmp_path / "m")
        assert status == 0, error
        assert json.loads(out)["estimates"][1]["size"] == pytest.approx(sized()["independent"].size)
    kept = pr.load(tmp_path / "m")
    assert kept.text() == sized(interactions=None).text()
    assert all(picture.draw(Figure().add_subplot()) for picture in kept.pictures())


def test_clusters_of_identical_units_count_once():
    homes = pd.concat([UNITS.reset_index()] * 3)
    alone = pr.population_size(data=UNITS, lists=LISTS).lead
    found = pr.population_size(data=homes, lists=LISTS, cluster="index").lead
    assert [found.se, found.lower, found.upper] == pytest.approx(
        [3 * alone.se, 3 * alone.lower, 3 * alone.upper], rel=0.01
    )


def test_lists_that_never_overlap_get_no_number(cli, tmp_path):
    UNITS[UNITS.sum(axis=1) == 1].to_csv(path := tmp_path / "apart.csv", index=False)
    status, out, error = cli("population", path, "--lists", ",".join(LISTS))
    assert (status, out) == (3, "")
    assert "never overlap" in error


def test_interacting_lists_that_share_no_unit_still_give_a_size():
    apart = TABLE[TABLE.clinic + TABLE.police < 2]
    found, theirs = sized(apart), glm(TERMS["independent"], apart)
    unseen = found["interactions"].size - found.observed
    assert unseen == pytest.approx(np.exp(theirs.params["Intercept"]))
    assert "No unit is on both lists of clinic:police" in found.notes[0]


def test_a_model_that_the_overlaps_cannot_bear_gives_its_reason():
    sparse = TABLE.assign(people=[120, 210, 0, 160, 22, 75, 12])
    found = sized(sparse, interactions=["clinic:police", ("clinic", "shelter")])
    assert found["interactions"].size is None
    assert "overlap too little" in found["interactions"].reason
    few = TABLE[TABLE.clinic == 1].assign(people=[1, 2, 2, 3])
    assert "Every unit is on clinic" in sized(few)["independent"].reason


@pytest.mark.parametrize(
    "given",
    [
        {"data": UNITS},
        {"data": UNITS, "count": "clinic"},
        {"data": UNITS.reset_index(), "id": "index"},
        {"data": UNITS.assign(total=UNITS.sum(axis=1)), "count": "total"},
        {"data": TABLE, "count": "people"},
    ],
)
def test_a_table_of_histories_points_to_lists(given):
    with pytest.raises(pr.InputError, match="--lists clinic,police,shelter"):
        pr.population_size(**given)


def test_covariates_of_0_and_1_are_not_taken_for_lists():
    rows = {"y": [1, 1, 2, 1, 3, None], "male": [0, 1] * 3, "female": [1, 0] * 3}
    assert pr.population_size(data=rows, count="y", invalid="drop").observed == 5


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"data": TABLE}, "--frequency people"),
        ({"data": pd.concat([TABLE] * 3)}, "--frequency people"),
        ({"data": UNITS.replace({"police": {0: None}})}, "Write 0"),
        ({"data": UNITS.assign(police=2 * UNITS.police)}, "'police' must hold 0/1"),
        ({"data": UNITS[UNITS.police == 0]}, "No unit is on 'police'"),
        ({"lists": LISTS[:2]}, "on some list"),
        ({"lists": ["clinic", "clinic"]}, "different columns"),
        ({"interactions": "clinic:police:shelter"}, "joins two of the lists"),
        ({"lists": LISTS[:2], "invalid": "drop", "interactions": "all"}, "needs a third"),
        ({"by": "clinic"}, "cannot be used with --by"),
    ],
)
def test_bad_histories_are_named(given, words):
    with pytest.raises(pr.InputError, match=words):
        pr.population_size(**{"data": UNITS, "lists": LISTS} | given)


def test_a_list_that_holds_every_unit_does_not_leave_equal_lists_to_lead():
    table = {"a": [1, 1], "b": [1, 0], "n": [40, 25]}
    with pytest.raises(pr.EstimateError, match="Every unit is on a"):
        pr.population_size(data=table, lists=["a", "b"], frequency="n")
