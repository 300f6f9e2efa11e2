import formulaic
import numpy as np
import pandas as pd
import pytest

import propriety as pr
from propriety.models import Counts


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    columns = {
        "x": rng.uniform(1, 5, 300),
        "z": rng.normal(size=300),
        "k": rng.integers(3, size=300),
    }
    columns |= {"g": rng.choice(list("abc"), 300), "road type": rng.choice(["A", "B"], 300)}
    return pd.DataFrame(columns | {"y": rng.poisson(3, 300), "cost ($)": rng.uniform(1, 2, 300)})


@pytest.mark.parametrize(
    "right",
    [
        "g * x",
        "0 + g + g:z",
        "(x + z + g)**2",
        "log(x) + np.sqrt(x) + I(z**2) + I(x * z)",
        "C(k) + C(g, contr.treatment('b'))",
        "C(g, contr.sum) + C(k, levels=[2, 0, 1])",
        "center(x) + scale(z) + standardize(k)",
        "poly(x, 3) + bs(z, df=5)",
        "cr(x, df=3, constraints='center')",
        "`road type` + log(`cost ($)`)",
    ],
)
def test_columns_and_names_are_those_of_formulaic(rows, right):
    theirs = formulaic.model_matrix(right, rows)
    fit = pr.fit(Counts(f"y ~ {right}"), rows)
    assert list(fit.names) == list(theirs.columns)
    means = np.exp(theirs.to_numpy() @ fit.estimate)
    np.testing.assert_allclose(fit.predict(rows[:7]), means[:7])
    np.testing.assert_allclose((rows.y - means) @ theirs, 0, atol=1e-7)


def test_names_with_spaces_need_no_backticks(rows):
    fit = pr.fit(Counts("claim count ~ road type + x"), rows.rename(columns={"y": "claim count"}))
    assert fit.names == ("Intercept", "road type[T.B]", "x")


def test_a_natural_spline_stands_beside_the_intercept(rows):
    plain = pr.fit(Counts("y ~ cr(x, df=4)"), rows)
    centred = pr.fit(Counts("y ~ cr(x, df=3, constraints='center')"), rows)
    assert plain.objective == pytest.approx(centred.objective)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ I(open('MARK', 'w').write('x'))",
        "y ~ {open('MARK', 'w').write('x')}",
        "open('MARK', 'w') ~ x",
        "y ~ np.savetxt('MARK', x)",
        "y ~ I(x.to_csv('MARK'))",
        "y ~ bs(x, df=open('MARK', 'w').write('xxxx'))",
        "y ~ C(g, open('MARK', 'w'))",
        "y ~ C(g, levels=open('MARK', 'w'))",
        "y ~ I([open('MARK', 'w') for _ in x])",
        "y ~ I((lambda: open('MARK', 'w'))())",
        "y ~ I(x.__class__)",
        "y ~ scale(x, _state=1)",
    ],
)
def test_a_formula_runs_no_other_code(rows, tmp_path, monkeypatch, formula):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pr.InputError):
        pr.fit(Counts(formula), rows)
    assert not list(tmp_path.iterdir())


def test_a_column_that_is_named_like_code_is_only_a_column(rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "open('MARK', 'w')"
    assert pr.fit(Counts("y ~ ."), {"y": rows.y, name: rows.x}).names[1] == name
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("x + z", "counts on the left"),
        ("y ~ xx", "Did you mean 'x'"),
        ("y ~ x +", "Cannot read the formula"),
        ("y ~ log(z)", r"log\(z\) must be a finite number"),
        ("y ~ offset(x)", "--exposure"),
        ("y ~ x + x^2", r"write I\(x\*\*2\)"),
        ("y ~ x + log(x)**2", "would be lost"),
        ("y ~ x + y", "both sides"),
        ("y ~ (x + z + g)**99", "too many terms"),
        ("y ~ I(9**9**9**9)", "finite"),
        ("y ~ bs(x, df=10000000)", "up to 100"),
        ("y ~ bs(x, df=2)", "Cannot work out"),
        ("y ~ cr(x)", "Cannot work out"),
        ("y ~ poly(k, 3)", "4 distinct values"),
        ("scale(y) ~ x", "right of ~"),
    ],
)
def test_mistakes_are_explained(rows, formula, words):
    with pytest.raises(pr.InputError, match=words):
        pr.fit(Counts(formula), rows)


def test_stray_text_among_numbers_is_not_made_a_category(rows):
    spoilt = rows.assign(x=["unknown", *rows.x[1:].astype(str)])
    with pytest.raises(pr.InputError, match="'unknown' on row 0"):
        pr.fit(Counts("y ~ x"), spoilt)


@pytest.mark.parametrize("twin", ["A", "a.", "\N{FULLWIDTH LATIN SMALL LETTER A}"])
def test_categories_that_look_alike_are_pointed_out(rows, twin):
    fit = pr.fit(Counts("y ~ g"), rows.assign(g=rows.g.replace("c", twin)))
    assert "look alike" in fit.notes[0]


@pytest.mark.parametrize(
    ("theirs", "ours", "exposure"),
    [
        ("I((x + z)^2 + 1) + (g + z)^2", "I((x + z)**2 + 1) + (g + z)**2", None),
        ("factor(k) + as.factor(g)", "C(k) + C(g)", None),
        ("z + offset(log(x))", "z", "x"),
        ("offset(log(`cost ($)`))", "1", "cost ($)"),
    ],
)
def test_the_spellings_of_r_are_understood(rows, theirs, ours, exposure):
    fit = pr.fit(Counts(f"y ~ {theirs}"), rows)
    expected = pr.fit(Counts(f"y ~ {ours}", exposure=exposure), rows)
    assert fit.names == expected.names
    np.testing.assert_allclose(fit.predict(rows), expected.predict(rows))


@pytest.mark.parametrize(
    "settings",
    [
        {"exposure": "x"},
        {"family": "binomial", "trials": 20},
        {"family": "com-poisson", "dispersion": "offset(log(x))"},
    ],
)
def test_an_offset_is_never_ignored(rows, settings):
    with pytest.raises(pr.InputError, match=r"exposure|dispersion"):
        pr.fit(Counts("y ~ offset(log(x))", **settings), rows)
