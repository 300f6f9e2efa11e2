"""Inflated and mistyped single captures, fixed occasions, clusters and saving."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import propriety as pr

# Of 2,000 units caught at the rate 1.5, a quarter avoid capture after their first.
SHY = {1: 890, 2: 377, 3: 188, 4: 71, 5: 21, 6: 5, 7: 1}
FAMILIES = {
    "one-inflated-poisson": lambda eta: stats.poisson(np.exp(eta)),
    "one-inflated-geometric": lambda eta: stats.nbinom(1, 1 / (1 + np.exp(eta))),
    "one-inflated-binomial": lambda eta: stats.binom(6, 1 / (1 + np.exp(-eta))),
}


def test_the_headline_gives_both_readings_with_their_conditions(cli, tmp_path):
    found = pr.population_size(frequencies=SHY)
    assert found["one-inflated-poisson"].size == pytest.approx(2000, rel=0.005)
    assert found.observed < found.at_least < 2000 < found["chao"].lower
    headline = found.summary()[0]
    assert f"{found.at_least:,.0f} even if single captures are inflated" in headline
    assert f"to {found['chao'].upper:,.0f}) if they are not" in headline
    pd.DataFrame(SHY.items(), columns=["c", "f"]).to_csv(path := tmp_path / "shy.csv", index=False)
    _, out, _ = cli("population", path, "--count", "c", "--frequency", "f", "--json")
    assert json.loads(out)["at_least"] == pytest.approx(found.at_least)


def test_poisson_counts_have_no_second_reading():
    found = pr.population_size(frequencies={1: 368, 2: 184, 3: 61, 4: 15, 5: 3})
    assert (found.at_least, found.to_dict()["at_least"], found.lead.method) == (None, None, "ml")
    assert "single captures are not inflated" in found.summary()[1]


@pytest.mark.parametrize("mistyped", [False, True])
@pytest.mark.parametrize("method", FAMILIES)
def test_a_one_inflated_fit_is_the_likelihood_from_two_up(method, mistyped):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    y = FAMILIES[method](0.2 + 0.3 * x).rvs(random_state=rng)
    x, y = x[y > 0], np.where(rng.random(600) < 0.2, 1, y)[y > 0]

    def loss(theta):
        law = FAMILIES[method](theta[0] + theta[1] * x[y > 1])
        return -(law.logpmf(y[y > 1]) - np.log(law.sf(1))).sum()

    theta = optimize.minimize(loss, [0, 0], jac="3-point").x
    stands_for = 1 / FAMILIES[method](theta[0] + theta[1] * x).sf(int(mistyped))
    occasions = 6 if "binomial" in method else None
    options = {"formula": "y ~ x", "mistyped": mistyped, "occasions": occasions}
    found = pr.population_size(data={"y": y, "x": x}, **options)[method]
    assert [value for value, _ in found.coefficients.values()] == pytest.approx(theta, abs=1e-5)
    assert found.size == pytest.approx(stands_for[y > mistyped].sum(), rel=1e-5)


def test_mistyped_singles_change_nothing():
    few, many = (pr.population_size(frequencies=SHY | {1: f}, mistyped=True) for f in (5, 5000))
    assert few.records() == many.records()
    f2, f3, again = 377, 188, sum(SHY.values()) - SHY[1]
    once = 2 / 3 * f2 * (f2 - 1) / (f3 + 1)
    never = 2 / 9 * f2 * (f2 - 1) * (f2 - 2) / ((f3 + 1) * (f3 + 2))
    assert few["one-inflated-chao"].size == pytest.approx(again + once + never)
    assert again < few.at_least < again + once + never


@pytest.mark.parametrize("mistyped", [False, True])
@pytest.mark.parametrize("occasions", [None, 5])
def test_errors_and_tests_hold_over_repeated_populations(occasions, mistyped):
    rng, name = np.random.default_rng(2), "binomial" if occasions else "poisson"
    draws = rng.binomial(5, 0.35, (120, 4000)) if occasions else rng.poisson(1.8, (120, 4000))
    tables = (dict(enumerate(np.bincount(y)[1:], 1)) for y in draws)
    options = {"occasions": occasions, "mistyped": mistyped}
    found = [pr.population_size(frequencies=table, **options) for table in tables]
    for method in (f"one-inflated-{name}", "one-inflated-chao", *["ml", "chao"] * (not mistyped)):
        size, se = np.transpose([[x[method].size, x[method].se] for x in found])
        assert size.mean() == pytest.approx(4000, rel=0.01)
        assert size.std() == pytest.approx(se.mean(), rel=0.2)
    for test in ["heterogeneity"] if mistyped else ["heterogeneity", "singles"]:
        z = np.array([getattr(x, test).statistic for x in found])
        assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.25)


def test_the_interval_for_fixed_occasions_is_the_profile_of_the_multinomial():
    table = {1: 36, 2: 31, 3: 13, 4: 3}
    found = pr.population_size(frequencies=table, occasions=5)
    sizes, captures = np.arange(83, 200), sum(y * f for y, f in table.items())
    logs = [
        stats.multinomial.logpmf(
            [n - 83, *table.values(), 0], n, stats.binom.pmf(range(6), 5, captures / (5 * n))
        )
        for n in sizes
    ]
    inside = sizes[logs > np.max(logs) - stats.chi2.ppf(0.95, 1) / 2]
    assert (np.ceil(found["ml"].lower), np.floor(found["ml"].upper)) == (inside[0], inside[-1])
    assert found["chao"].size == pytest.approx(83 + 4 / 5 * 36**2 / (2 * 31))


def test_two_occasions_give_lincoln_and_petersens_size_for_equal_catches():
    found = pr.population_size(frequencies={1: 80, 2: 10}, occasions=2)
    assert [x.size for x in found.estimates] == pytest.approx([50 * 50 / 10] * 2)
    assert found.heterogeneity is found.at_least is None


def test_households_that_are_caught_together_count_once():
    y = np.random.default_rng(0).poisson(1.2, 800)
    y = y[y > 0]
    alone = pr.population_size(captures=y)
    homes = pr.population_size(captures=np.repeat(y, 4), cluster=np.repeat(np.arange(len(y)), 4))
    for one, other in zip(alone.estimates, homes.estimates, strict=True):
        assert other.se == pytest.approx(4 * one.se, rel=0.1)
    assert homes.heterogeneity.statistic == pytest.approx(alone.heterogeneity.statistic, rel=0.05)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"occasions": 2}, "row 2 was caught 3 times"),
        ({"occasions": 1}, "2 or more"),
        ({"occasions": 4.5}, "whole number"),
        ({"occasions": 4, "exposure": [1, 2, 3]}, "no exposure"),
        ({"occasions": 4, "per_catch": True}, "cannot be used with --occasions"),
        ({"cluster": ["a", "b", None]}, "no value on row 2"),
        ({"cluster": [1, 2, 2], "bootstrap": 99}, "clusters are unknown"),
        ({"interactions": "a:b"}, "--lists"),
    ],
)
def test_bad_settings_are_named(given, words):
    with pytest.raises(pr.InputError, match=words):
        pr.population_size(captures=[1, 2, 3], **given)


def test_a_saved_result_is_whole(cli, tmp_path):
    rows = {"y": [*[1] * 9, *[2] * 6, 3, 3, 4, 5, 3], "g": [*"ab"] * 10}
    pd.DataFrame(rows).to_csv(path := tmp_path / "rows.csv", index=False)
    assert cli("population", path, "--count", "y", "--by", "g", "--save", tmp_path / "kept")[0] == 0
    kept, found = pr.load(tmp_path / "kept"), pr.population_size(data=rows, count="y", by="g")
    assert (kept.to_dict(), kept.text()) == (found.to_dict(), found.text())
