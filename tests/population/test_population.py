import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import propriety as pr

NETHERLANDS = {1: 1645, 2: 183, 3: 37, 4: 13, 5: 1, 6: 1}
METHODS = ("pair", "ml", "zelterman", "chao")


def figures(found):
    return [[x.size, x.se, x.lower, x.upper] for x in found.estimates]


@pytest.fixture(scope="module")
def units():
    """The units seen of 1,500 with g = a and 1,500 with g = b."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": np.repeat(["a", "b"], 1500), "t": rng.choice([1, 2], 3000)})
    frame["y"] = rng.poisson(frame.t * np.where(frame.g == "a", 0.3, 1.0))
    return frame[frame.y > 0].reset_index(drop=True)


def test_the_netherlands_table():
    found = pr.population_size(frequencies=NETHERLANDS, per_catch=True, variance="sandwich")
    rates = [0.2872340426, 0.3086189512, 0.2224924012]
    sizes = [7530.1234, 7079.9281, 9424.5552, 9273.5109, 7607.037037]
    np.testing.assert_allclose([x.rate for x in found.estimates[:3]], rates, rtol=1e-9)
    np.testing.assert_allclose([x.size for x in found.estimates[:5]], sizes, rtol=1e-8)
    f1, f2 = 1645, 183
    chao_1987 = f2 * ((f1 / f2) ** 4 / 4 + (f1 / f2) ** 3 + (f1 / f2) ** 2 / 2)
    assert found["chao"].se ** 2 == pytest.approx(chao_1987)
    assert found.lead.method == "chao"
    assert "at least about 9,274" in found.summary()[0]


def test_it_matches_single_r_capture(data, reference):
    names = {"ztpoisson": "ml", "zelterman": "zelterman", "chao": "chao"}
    known = [x for x in reference("counts")["results"] if "var_N" in x and x["model"] in names]
    assert len(known) >= 12
    for theirs in known:
        table = pr.read_table(data / "counts" / f"{theirs['data']}.csv")
        found = pr.population_size(data=table, formula=theirs["formula"], variance="likelihood")
        ours = found[names[theirs["model"]]]
        assert ours.size == pytest.approx(theirs["N"], rel=1e-7)
        expected = np.transpose([list(theirs[key].values()) for key in ("coef", "se")])
        np.testing.assert_allclose(list(ours.coefficients.values()), expected, rtol=1e-6)
        if ours.method != "chao":
            assert ours.se**2 == pytest.approx(theirs["var_N"], rel=1e-6)
            np.testing.assert_allclose([ours.lower, ours.upper], theirs["ci95_lognormal"], 1e-6)


def test_every_layout_gives_the_same_answer(units):
    options = {"formula": "g", "exposure": "t"}
    expected = figures(pr.population_size(data=units, count="y", **options))
    table = units.value_counts().rename("f").reset_index()
    log = units.loc[units.index.repeat(units.y)].reset_index().drop(columns="y")
    log.loc[log["index"].duplicated(), "g"] = None  # Recorded at the first capture only.
    for found in (
        pr.population_size(data=table, count="y", frequency="f", **options),
        pr.population_size(data=log.sample(frac=1, random_state=0), id="index", **options),
        pr.population_size(data=units.reset_index(), id="index", count="y", **options),
    ):
        np.testing.assert_allclose(figures(found), expected, rtol=1e-9)
    plain = pr.population_size(frequencies=units.y.value_counts())
    np.testing.assert_allclose(figures(plain), figures(pr.population_size(captures=units.y)))


@pytest.mark.parametrize("variance", ["jackknife", "sandwich", "likelihood"])
@pytest.mark.parametrize("given", [{"exposure": "t"}, {"occasions": 12}, {"mistyped": True}])
def test_strata_fitted_apart_agree_with_the_regression_on_them(units, variance, given):
    options = {"data": units, "count": "y", "by": "g", "variance": variance, **given}
    apart, joined = pr.population_size(**options), pr.population_size(**options, formula="g")
    np.testing.assert_allclose(figures(apart), figures(joined), rtol=2e-3)
    np.testing.assert_allclose(*(np.array(figures(x))[:, :2] for x in (apart, joined)), rtol=1e-6)
    assert apart.heterogeneity.statistic == pytest.approx(joined.heterogeneity.statistic)
    for one, other in zip(apart.estimates, joined.estimates, strict=True):
        assert one.coefficients == {k: pytest.approx(v) for k, v in other.coefficients.items()}


def test_more_strata_than_a_formula_has_columns():
    y = np.random.default_rng(0).poisson(1.5, (6000, 60))
    found = pr.population_size(captures=y[y > 0], by=np.nonzero(y)[0])
    assert found["ml"].strata["17"].size == pytest.approx(
        pr.population_size(captures=y[17][y[17] > 0])["ml"].size
    )
    assert found["ml"].lower < y.size < found["ml"].upper
    assert ["strata are small" in note for note in found.notes] == [True]
    assert abs(found.heterogeneity.statistic) < 2.5


def test_strata_are_sized_as_if_alone_and_add_up(units):
    found = pr.population_size(data=units, count="y", by="g", exposure="t")
    for name, rows in units.groupby("g"):
        alone = pr.population_size(data=rows, count="y", exposure="t")
        se = alone["ml"].coefficients["Intercept"][1]
        assert abs(np.log(alone["ml"].rate / {"a": 0.3, "b": 1}[name])) < 3 * se
        for method in METHODS:
            part = found[method].strata[name]
            assert (part.size, part.se) == pytest.approx((alone[method].size, alone[method].se))
            assert abs(part.size - 1500) < 3 * part.se
    assert sum(part.size for part in found["ml"].strata.values()) == pytest.approx(found["ml"].size)
    assert "Sizes by stratum" in found.text()


def test_covariates_can_explain_the_differences(units):
    assert pr.population_size(captures=units.y).units_differ
    explained = pr.population_size(data=units, count="y", formula="g", exposure="t")
    assert (explained.units_differ, explained.lead.method) == (False, "ml")
    assert explained["ml"].rate is None
    assert "(chao;" in explained.summary()[1]


def test_the_heterogeneity_test_is_the_score_test():
    """Against derivatives of the likelihood with rates λ(1 ± √v), taken numerically."""
    found = pr.population_size(frequencies={1: 50, 2: 30, 3: 9, 4: 6})
    y, rate, step = np.arange(1, 60), found["ml"].rate, 1e-6

    def log_chances(rate, v):
        both = stats.poisson.pmf(y[:, None], rate * (1 + np.sqrt(v) * np.array([-1, 1]))).sum(
            axis=1
        )
        return np.log(both / both.sum())

    null = log_chances(rate, 0)
    slopes = np.array([log_chances(rate, step), log_chances(rate + step, 0)]) - null
    information = 95 * (slopes * np.exp(null)) @ slopes.T
    z = slopes[0, :4] @ [50, 30, 9, 6] * np.sqrt(np.linalg.inv(information)[0, 0])
    assert found.heterogeneity.statistic == pytest.approx(z, rel=1e-3)


@pytest.mark.parametrize("rate", [0.5, 3])
def test_standard_errors_are_the_spread_over_repeated_populations(rate):
    draws = np.random.default_rng(1).poisson(rate, (150, 2000))
    found = [figures(pr.population_size(captures=y[y > 0], per_catch=True))[:5] for y in draws]
    size, se, _, _ = np.transpose(found)
    np.testing.assert_allclose(size.std(axis=1), se.mean(axis=1), rtol=0.15)
    np.testing.assert_allclose(size.mean(axis=1), 2000, rtol=0.01)


def test_the_bootstrap_agrees_with_the_formula(units):
    options = {"data": units, "count": "y", "by": "g", "exposure": "t"}
    drawn, plain = (
        pr.population_size(**options, bootstrap=150, seed=0),
        pr.population_size(**options),
    )
    np.testing.assert_allclose(figures(drawn), figures(plain), rtol=0.2)
    assert drawn["ml"].strata["b"].se == pytest.approx(plain["ml"].strata["b"].se, rel=0.2)


def test_resamples_without_an_estimate_are_counted():
    found = pr.population_size(frequencies={1: 30, 2: 1}, bootstrap=40)
    assert "of 40 resamples gave no estimate" in found.notes[0]
    assert np.isnan(found.lead.lower)  # Too few are left to show the tails.
    assert "interval" not in found.summary()[0]


def test_a_bootstrap_that_could_give_no_interval_is_refused():
    with pytest.raises(pr.InputError, match="39 or more resamples, not 2"):
        pr.population_size(frequencies=NETHERLANDS, bootstrap=2)
    with pytest.raises(pr.InputError, match="or more observations, not 1"):
        pr.population_size(captures=[3], bootstrap=100)


def test_the_jackknife_is_close_to_refitting_without_each_unit():
    captures = [1] * 30 + [2] * 12 + [3] * 5 + [4, 6]
    found = pr.population_size(captures=captures)
    without = {y: np.delete(captures, captures.index(y)) for y in captures}
    refits = {y: pr.population_size(captures=rest) for y, rest in without.items()}
    for method in METHODS:
        estimate, se = found[method].coefficients["Intercept"]
        moves = [refits[y][method].coefficients["Intercept"][0] - estimate for y in captures]
        assert se == pytest.approx(np.linalg.norm(moves), rel=0.05)


def test_two_units_caught_six_times_and_twice():
    found = pr.population_size(captures=[6, 2])
    assert figures(found)[3] == [2, 0, 2, 2]
    assert found["zelterman"].size is None
    assert "No unit was caught exactly once" in found["zelterman"].reason


def test_chao_sees_no_unseen_in_a_group_with_none_caught_once():
    rows = {"y": [1, 1, 1, 2, 2, 3, 2, 5, 4, 6], "g": [*"aaaaaa", *"bb", *"cc"]}
    found = pr.population_size(data=rows, count="y", formula="g")
    alone = pr.population_size(captures=rows["y"][:6])["chao"]
    assert (found["chao"].size, found["chao"].se) == pytest.approx((10 + 9 / 4, alone.se))
    assert "g = b (2 units) and g = c" in found["zelterman"].reason


def test_chaos_corrected_form_serves_when_no_unit_was_caught_twice():
    found = pr.population_size(captures=[1, 1, 1, 1, 7, 20])
    assert (found.lead.method, found.lead.size) == ("chao", 6 + 4 * 3 / 2)
    assert 6 < found.lead.lower < 12 < found.lead.upper
    assert "bias-corrected" in found.notes[0]
    strata = pr.population_size(captures=[1, 1, 1, 4, 1, 1, 2, 3], by=[*"aaaabbbb"])["chao"].strata
    assert [x.size for x in strata.values()] == [4 + 3 * 2 / 2, 4 + 2**2 / 2]


@pytest.mark.parametrize("captures", [[1000, 1100, 950], [1, 2], [1] * 50 + [2, 10**9], [3]])
def test_extreme_counts_give_finite_figures_and_pictures(captures):
    found = pr.population_size(captures=captures)
    for x in (x for x in found.estimates if x.reason is None):
        assert len(captures) <= x.lower <= x.size <= x.upper < np.inf
    assert all(picture.draw(Figure().add_subplot()) for picture in found.pictures())


def test_a_single_recapture_among_a_billion():
    found = pr.population_size(frequencies={1: 10**9, 2: 1})
    np.testing.assert_allclose([found[x].size for x in METHODS], 5e17, rtol=1e-6)


def test_an_estimate_that_leans_on_one_unit_names_it():
    rows = {"y": [1] * 17 + [2, 1, 2], "x": range(20)}
    assert "one unit (row 0)" in pr.population_size(data=rows, formula="y ~ x").notes[0]


def test_binomial_counts_are_remarked_on():
    y = np.random.default_rng(0).binomial(4, 0.3, 2000)
    assert "vary less than Poisson" in pr.population_size(captures=y[y > 0]).notes[0]


def test_what_prevents_an_estimate_is_named(units):
    with pytest.raises(pr.EstimateError, match=r"more than once in the group g = a \("):
        pr.population_size(data=units.assign(y=units.y.where(units.g == "b", 1)), formula="y ~ g")
    with pytest.raises(pr.EstimateError, match="t and u are collinear"):
        pr.population_size(data=units.assign(u=3 * units.t), formula="y ~ t + u")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"captures": [1, 0, 2]}, "never seen"),
        ({"captures": [1, -1, 2]}, "-1 on row 1"),
        ({"captures": [1, 1.5, 2]}, "1.5 on row 1"),
        ({"frequencies": {None: 9, 1: 3, 2: 1}}, "no value on row 0"),
        ({"captures": []}, "no captures"),
        ({"frequencies": {0: 4, 1: 3, 2: 1}}, "never seen"),
        ({"frequencies": {1: 3, 2: -1}}, "0 or more, but has -1"),
        ({"frequencies": [3, 1]}, "must map"),
        ({}, "Give one of"),
        ({"captures": [1, 2], "count": "x"}, "column of data="),
        ({"captures": [1, 2], "level": 95}, "between 0 and 1"),
        ({"data": {"y": [1, 2]}}, "--count"),
        ({"data": {"y": [1, 2, 3], "f": [9, 4, 1]}, "count": "y"}, "--frequency f"),
        ({"data": {"y": [1, 2, 1], "x": [1, None, 2]}, "formula": "y ~ x"}, "too small"),
        ({"data": {"i": [7, 7, 8], "g": [*"aba"]}, "id": "i", "formula": "g"}, "for 7 it is 'a'"),
    ],
)
def test_bad_input_is_named(given, words):
    with pytest.raises(pr.InputError, match=words):
        pr.population_size(**given)


def test_dropped_units_are_counted(units):
    spoilt = pd.concat([units, pd.DataFrame({"y": [0, 2], "g": ["a", None]})], ignore_index=True)
    found = pr.population_size(data=spoilt, formula="y ~ g", invalid="drop")
    assert (found.observed, found.dropped) == (len(units), 2)
    assert "leave out 1 unit seen" in found.text()


def test_the_command(cli, examples, tmp_path):
    options = ["--count", "captures", "--frequency", "people", "--report", tmp_path / "page.html"]
    status, out, _ = cli("population", examples / "netherlands.csv", *options, "--json")
    found = json.loads(out)
    assert (status, found["observed"], found["lead"]) == (0, 1880, "chao")
    sizes = {row["method"]: round(row["size"]) for row in found["estimates"]}
    assert [sizes[x] for x in (*METHODS, "one-inflated-chao")] == [7530, 7080, 9425, 9274, 2784]
    assert (tmp_path / "page.html").read_text().count("<img") == 3


def test_ten_units_each_caught_once_exit_with_3(cli, tmp_path):
    (tmp_path / "once.csv").write_text("y\n" + "1\n" * 10)
    status, out, err = cli("population", tmp_path / "once.csv", "--count", "y")
    assert (status, out) == (3, "")
    assert "No unit was caught more than once" in err


@pytest.mark.parametrize("setting", ["by", "formula"])
def test_a_frequency_table_with_strata_is_not_read_as_a_unit_a_row(setting):
    table = {"y": [1, 2, 3, 1, 2], "sex": list("mmmff"), "people": [900, 120, 20, 300, 25]}
    with pytest.raises(pr.InputError, match="--frequency people"):
        pr.population_size(data=table, count="y", **{setting: "sex"})


def test_an_offset_is_the_exposure():
    table = {"y": [1, 2, 1, 1, 3, 2, 1], "t": [1, 2, 1, 3, 3, 1, 2]}
    found = pr.population_size(data=table, formula="y ~ offset(log(t))")
    named = pr.population_size(data=table, count="y", exposure="t")
    np.testing.assert_allclose(figures(found)[:4], figures(named)[:4], rtol=1e-7)
