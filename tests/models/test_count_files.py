"""Counts as people save them: each gives the clean file's fit, or a question."""

import json

import numpy as np
import pandas as pd
import pytest

import propriety as pr
from propriety.models import Counts

RNG = np.random.default_rng(5)
DOSE = RNG.choice([1.25, 2.5, 3.125, 7.5], 48)
EGGS = RNG.poisson(np.exp(0.3 + 0.2 * DOSE))
PEOPLE = RNG.choice([600, 1500, 24000], 48)
CLEAN = pd.DataFrame({"eggs": EGGS, "dose": DOSE, "people": PEOPLE})


@pytest.fixture
def fitted(cli, tmp_path):
    """Fit a file's text in Python and on the command line, which must agree."""

    def run(text, formula, *options, na=(), **settings):
        path = tmp_path / "rows.csv"
        path.write_text(text, "utf-8")
        status, out, error = cli("fit", "counts", path, "--formula", formula, *options, "--json")
        try:
            fit = pr.fit(Counts(formula, **settings), pr.read_table(path, na=na))
        except pr.InputError as refusal:
            assert (status, out) == (2, "")
            assert str(refusal) in error  # noqa: PT017
            raise
        assert json.loads(out) == json.loads(pr.io.to_json(fit))
        return fit

    return run


def test_versions_are_separate_categories(fitted):
    fit = fitted("y,v\n2,1.1\n4,1.1\n8,1.10\n10,1.10\n1,1.2\n2,1.2\n", "y ~ C(v)")
    assert sorted(fit.layout.designs[0].levels["C(v)"]) == ["1.1", "1.10", "1.2"]
    np.testing.assert_allclose(fit.predict({"v": ["1.10", "1.1", "1.2"]}), [9, 3, 1.5])


@pytest.mark.parametrize(
    "spelling", ["${:,.0f}", "{:g} mg", "{:g}mg", "{:g} €", "USD {:g}", "{:g} kg/m²", "{:g} years"]
)
def test_amounts_with_units_are_asked_about(fitted, spelling):
    text = CLEAN.assign(dose=[spelling.format(1000 * x) for x in DOSE]).to_csv(index=False)
    with pytest.raises(pr.InputError, match=r"Units and currency signs.*write C\("):
        fitted(text, "eggs ~ dose")
    assert len(fitted(text, "eggs ~ C(dose)").names) == 4


@pytest.mark.parametrize(
    "labels",
    [
        ["site 1", "site 2", "site 3", "site 4"],
        ["18-24", "25-44", "45-64", "65+"],
        ["<20yrs", "20-40yrs", "41-60yrs", ">60yrs"],
        ["2A", "2B", "3A", "3B"],
        ["1st", "2nd", "3rd", "4th"],
        ["1 Poor", "2 Fair", "3 Good", "4 Best"],
    ],
)
def test_labels_that_hold_numbers_are_still_categories(labels):
    assert len(pr.fit(Counts("eggs ~ g"), CLEAN.assign(g=labels * 12)).names) == 4


def test_an_index_is_no_variable(fitted):
    table = CLEAN[["eggs", "dose"]]
    fit = fitted(table.to_csv(), "eggs ~ .")
    assert fit.names == pr.fit(Counts("eggs ~ ."), table).names == ("Intercept", "dose")
    assert "The full stop stands for dose" in fit.heading()
    for frame in (table.reset_index(), table.reset_index(names="Unnamed: 0")):
        assert pr.fit(Counts("eggs ~ ."), frame).names == fit.names


def test_a_code_for_missing_values_is_pointed_out_and_declared_for_one_column(fitted):
    age = np.append(99, RNG.integers(60, 98, 47))
    table = pd.DataFrame({"visits": [4, 99, *EGGS[2:]], "age": age})
    (note,) = fitted(table.to_csv(index=False), "visits ~ age").notes
    assert "--na visits=99" in note
    fit = fitted(table.to_csv(index=False), "visits ~ age", "--na", "visits=99", na=["visits=99"])
    assert fit.dropped == 1
    np.testing.assert_allclose(fit.estimate, pr.fit(fit.model, table.drop(1)).estimate)
    for code in (-9, 999):
        spoilt = CLEAN.assign(age=[code, *age[1:] - 55])
        assert f"--na age={code}" in pr.fit(Counts("eggs ~ age"), spoilt).notes[0]


def test_an_unused_column_does_not_set_the_decimal_mark(fitted):
    ticked = CLEAN.assign(people=[f"{x:,}" for x in PEOPLE], dose=["2,4", "1,3"] * 24)
    dated = CLEAN.assign(dose=[f"{x:.3f}".replace(".", ",") for x in DOSE], people="03.2021")
    for text, formula, exposure in [
        (ticked.to_csv(index=False), "eggs ~ offset(log(people))", "people"),
        (dated.to_csv(index=False, sep=";"), "eggs ~ dose", None),
    ]:
        clean = pr.fit(Counts("eggs ~ 1" if exposure else formula, exposure=exposure), CLEAN)
        assert_right_or_asks(lambda t=text, f=formula: fitted(t, f), clean, "--decimal")


@pytest.mark.parametrize(("name", "place"), [("Total", 0), ("Alle Bezirke", 9), ("合計", 9)])
def test_a_total_is_not_fitted(fitted, name, place):
    lines = [f"district {i},{EGGS[i] + 3 * i},{40 + 17 * i}" for i in range(9)]
    formula, header = "cases ~ log(years)", "district,cases,years"
    clean = fitted("\n".join([header, *lines]), formula)
    lines.insert(place, f"{name},{EGGS[:9].sum() + 108},{360 + 17 * 36}")
    text = "\n".join([header, *lines, "Source: the register,,"])
    if fit := assert_right_or_asks(lambda: fitted(text, formula), clean, name):
        assert fit.dropped >= 1
        assert any(name in note for note in fit.notes)


def assert_right_or_asks(run, clean, words):
    try:
        fit = run()
    except pr.InputError as refusal:
        assert words in str(refusal)  # noqa: PT017
        return None
    np.testing.assert_allclose(fit.estimate, clean.estimate, rtol=1e-9)
    return fit


def test_a_frequency_table_is_asked_about(fitted):
    text = "deaths,corps\n0,109\n1,65\n2,22\n3,3\n4,1\n"
    with pytest.raises(pr.InputError, match="--frequency corps"):
        fitted(text, "deaths ~ 1")
    table = {"deaths": range(5), "corps": [109, 65, 22, 3, 1]}
    means = [pr.fit(Counts("deaths ~ 1"), table, frequency=f).predict()[0] for f in ("corps", 1)]
    np.testing.assert_allclose(means, [0.61, 2])
