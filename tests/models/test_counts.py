import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from scipy import optimize, special, stats

import propriety as pr
from propriety._base.partitions import InMemory
from propriety.fitting import Weighting
from propriety.models import Counts


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=400), "g": rng.choice(list("abc"), 400)})
    frame["t"], frame["site"] = rng.uniform(0.5, 3, 400), rng.integers(40, size=400)
    frame["y"] = rng.poisson(frame.t * np.exp(0.5 + 0.4 * frame.x + 0.3 * (frame.g == "b")))
    frame["n"] = frame.y + rng.integers(4, size=400)
    return frame


def com_chances(eta, nu, top=400):
    y = np.arange(top)
    return special.softmax(np.outer(eta, y) - np.outer(nu, special.gammaln(y + 1)), axis=1)


@pytest.mark.parametrize("cluster", [None, "site"])
def test_poisson_is_maximum_likelihood_with_robust_errors(rows, cluster):
    fit = pr.fit(Counts("y ~ g + x", exposure="t"), rows, cluster=cluster, variance="sandwich")
    glm = sm.GLM.from_formula("y ~ g + x", rows, family=sm.families.Poisson(), exposure=rows.t)
    options = {"groups": rows.site, "use_correction": False}
    theirs = glm.fit(cov_type="cluster", cov_kwds=options) if cluster else glm.fit(cov_type="HC0")
    assert list(fit.names) == list(theirs.params.index)
    np.testing.assert_allclose(fit.estimate, theirs.params, rtol=1e-7)
    np.testing.assert_allclose(fit.se, theirs.bse * np.sqrt(40 / 39 if cluster else 1), rtol=1e-6)


RATIOS = {
    "geometric": (
        Counts("y ~ x", "geometric"),
        lambda b, r, y: -np.log1p(np.exp(-b[0] - b[1] * r.x)),
    ),
    "binomial": (
        Counts("y ~ x", "binomial", trials="n"),
        lambda b, r, y: b[0] + b[1] * r.x + np.log(np.maximum(r.n - y, 1e-300) / (y + 1)),
    ),
    "com-poisson": (
        Counts("y ~ x", "com-poisson"),
        lambda b, r, y: b[0] + b[1] * r.x - b[2] * np.log1p(y),
    ),
    "dispersion": (
        Counts("y ~ x", "com-poisson", dispersion="t"),
        lambda b, r, y: b[0] + b[1] * r.x - np.exp(b[2] + b[3] * r.t) * np.log1p(y),
    ),
}


@pytest.mark.parametrize("family", RATIOS)
def test_each_family_minimises_the_score_written_out(rows, family):
    model, t = RATIOS[family]

    def total(b):
        y = rows.y.to_numpy()
        below = y * np.logaddexp(0, -t(b, rows, np.maximum(y - 1, 0)))
        return ((y + 1) * np.logaddexp(0, t(b, rows, y)) + below).sum()

    fit = pr.fit(model, rows, "log")
    assert fit.objective == pytest.approx(total(fit.estimate))
    assert fit.score(rows).sum() == pytest.approx(fit.objective)
    np.testing.assert_allclose(
        optimize.minimize(total, fit.estimate + 0.1).x, fit.estimate, atol=1e-4
    )
    problem = model.problem(rows, pr.rules.log, Weighting())
    slopes = optimize.approx_fprime(fit.estimate + 0.1, lambda b: problem.totals(b, 1).gradient)
    np.testing.assert_allclose(problem.totals(fit.estimate + 0.1, 2).hessian, slopes, 1e-4, 1e-3)
    chances = fit.probabilities(rows[:5], np.arange(300))
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(chances @ np.arange(300), fit.predict(rows[:5]))
    squares = fit.variance(rows[:5]) + fit.predict(rows[:5]) ** 2
    np.testing.assert_allclose(chances @ np.arange(300) ** 2, squares)
    for picture in fit.pictures():
        assert picture.draw(Figure().add_subplot()).has_data()


def test_a_ratio_of_your_own_matches_the_built_in_family(rows):
    jnp = pytest.importorskip("jax.numpy")
    family = pr.models.Ratio(lambda y, eta, nu: eta - nu * jnp.log(y + 1), {"nu": 1.0})
    own, built = (pr.fit(Counts("y ~ x", f), rows) for f in (family, "com-poisson"))
    np.testing.assert_allclose([own.estimate, own.se], [built.estimate, built.se], rtol=1e-7)
    np.testing.assert_allclose(own.probabilities(rows[:3]), built.probabilities(rows[:3]), 1e-6)


def test_com_poisson_is_normalised_without_overflow():
    huge = pr.models.com_poisson(5.25, 0.4)
    assert huge.log_normaliser()[0] == pytest.approx(200532.9673, abs=5e-5)
    assert huge.mean()[0] == pytest.approx(501320.80, abs=5e-3)
    eta, nu = np.array([-1, 0.5, 3, 14]), np.array([0, 0.3, 1, 5.8])
    chances, ours = com_chances(eta, nu), pr.models.com_poisson(eta, nu)
    np.testing.assert_allclose(ours.pmf(np.arange(400)[:, None]).T, chances, 1e-9, 1e-300)
    np.testing.assert_array_equal(ours.ppf(0.7), (chances.cumsum(axis=1) < 0.7).sum(axis=1))
    with pytest.raises(pr.EstimateError, match="cannot be normalised"):
        pr.models.com_poisson(50, 0.01).mean()


def test_draws_follow_the_fit_and_recover_it(rows):
    fit = pr.fit(Counts("y ~ x", "com-poisson"), rows)
    draws = fit.sample(rows[:1], draws=20_000, seed=1)[0].astype(int)
    expected = np.append(chances := fit.probabilities(rows[:1], range(8))[0], 1 - chances.sum())
    assert stats.chisquare(np.bincount(np.minimum(draws, 8)), 20_000 * expected).pvalue > 0.01
    many = pd.concat([rows] * 20, ignore_index=True)
    again = pr.fit(fit.model, many.assign(y=fit.sample(many, seed=2)))
    assert (np.abs(again.estimate - fit.estimate) < 3 * again.se).all()


def test_predictions_use_the_new_rows_exposure(rows):
    fit = pickle.loads(pickle.dumps(pr.fit(Counts("y ~ x + g", exposure="t"), rows)))
    means = fit.predict({"x": [0, 0, None], "g": ["a"] * 3, "t": [1, 7, 1]})
    np.testing.assert_allclose(means, np.exp(fit.estimate[0]) * np.array([1, 7, np.nan]))
    with pytest.raises(pr.InputError, match="no column 't'"):
        fit.predict({"x": [0], "g": ["a"]})
    with pytest.raises(pr.InputError, match="categories are a, b and c"):
        fit.predict({"x": [0], "g": ["z"], "t": [1]})


def test_a_saved_fit_predicts_and_scores_as_before(rows, tmp_path):
    model = Counts("y ~ g + poly(x, 2) + cr(t, df=3)", "com-poisson", dispersion="scale(x)")
    fit = pr.fit(model, rows, pr.local.pair(lowest=1, without=[10]))
    pr.save(fit, tmp_path / "fit")
    loaded = pr.load(tmp_path / "fit")
    assert loaded.text() == fit.text()
    np.testing.assert_array_equal(loaded.predict(rows), fit.predict(rows))
    np.testing.assert_array_equal(loaded.score(rows), fit.score(rows))


def test_rows_fitted_exactly_do_not_get_standard_errors_of_zero(rows):
    totals = {"cases": [30, 12], "exposed": [1, 0], "years": [1000, 2000]}
    fit = pr.fit(Counts("cases ~ exposed", exposure="years"), totals)
    np.testing.assert_allclose(fit.se, np.sqrt([1 / 12, 1 / 12 + 1 / 30]))
    assert pr.fit(Counts("cases ~ exposed", "geometric"), totals, "log").se is None
    lone = pr.fit(
        Counts("y ~ x + g", exposure="t"), rows.assign(g=["z", *rows.g[1:]], y=[4, *rows.y[1:]])
    )
    assert lone.se[-1] == pytest.approx(1 / 2, rel=0.1)
    assert np.diff(lone.interval()[-1]) == pytest.approx(2 * 1.96 * lone.se[-1], rel=0.02)
    assert (fit.variance_method, fit.df) == ("model", None)


def test_a_frequency_table_gives_what_its_rows_give(rows):
    rows = rows.assign(x=rows.x.round())
    table = rows.groupby(["y", "x", "g"]).size().rename("f").reset_index()
    model = Counts("y ~ poly(x, 2) + g", "com-poisson")
    one, other = pr.fit(model, rows), pr.fit(model, table, frequency="f")
    np.testing.assert_allclose([one.estimate, one.se], [other.estimate, other.se], rtol=1e-7)
    assert one.n == other.n == 400


def test_partitions_give_what_one_table_gives(rows):
    rows = rows.sort_values("g", ignore_index=True)  # No partition sees every category.
    model = Counts("y ~ g + bs(x, df=4)", "com-poisson", exposure="t", dispersion="scale(t)")
    whole = pr.fit(model, rows, cluster="site")
    dask = pytest.importorskip("dask.dataframe")
    for data in (InMemory([rows[:90], rows[:0], rows[90:]]), dask.from_pandas(rows, npartitions=3)):
        parts = pr.fit(model, data, cluster="site")
        np.testing.assert_allclose([parts.estimate, parts.se], [whole.estimate, whole.se], 1e-7)


def test_leaving_edges_out_ignores_inflated_zeros_and_an_outlier():
    y = np.random.default_rng(3).poisson(4, 3000)
    spoilt = {"y": np.concatenate([y, np.zeros(2000), [500]])}
    rule = pr.local.pair(pr.rules.power(1), lowest=1, highest=30)
    fit = pr.fit(Counts("y ~ 1"), spoilt, rule)
    assert fit.predict()[0] == pytest.approx(y[y > 1].sum() / (y > 0).sum())
    assert fit.dropped == 2001 + (y == 0).sum()
    assert np.nansum(fit.frequencies().fitted) == pytest.approx(fit.n)


@pytest.mark.parametrize(
    ("y", "words"),
    [([1, -2, 3], "-2 on row 1"), ([1, 2.5, 3], "2.5 on row 1"), ([1, "x", 3], "'x'")],
)
def test_bad_counts_are_named_or_dropped(y, words):
    with pytest.raises(pr.InputError, match=words):
        pr.fit(Counts("y ~ 1"), {"y": y})
    fit = pr.fit(Counts("y ~ 1", invalid="drop"), {"y": y})
    assert (fit.dropped, fit.predict()[0]) == (1, pytest.approx(2))


@pytest.mark.parametrize("family", ["poisson", "geometric", "com-poisson"])
def test_the_reason_for_no_estimate_is_named(rows, family):
    with pytest.raises(pr.EstimateError, match="x and twice are collinear"):
        pr.fit(Counts("y ~ x + t + twice", family), rows.assign(twice=2 * rows.x))
    with pytest.raises(pr.EstimateError, match=r"g = a \(\d+ rows, all at the smallest"):
        pr.fit(Counts("y ~ x + g", family), rows.assign(y=rows.y * (rows.g != "a")))
    with pytest.raises(pr.EstimateError, match="whole sample"):
        pr.fit(Counts("y ~ 1", family), {"y": [0, 0, 0]})


def test_a_fit_that_is_no_distribution_is_no_estimate():
    with pytest.raises(pr.EstimateError, match=r"leaves the COM-Poisson model: it has nu = -"):
        pr.fit(Counts("y ~ 1", "com-poisson"), {"y": [0] * 30 + [1, 1, 2, 3, 8, 20, 40]}, "log")
    with pytest.raises(pr.EstimateError, match="one or two neighbouring values"):
        pr.fit(Counts("y ~ 1", "com-poisson"), {"y": [3, 4] * 10})


def test_freight_matches_the_reference_under_every_rule(data, reference):
    table, model = (
        pr.read_table(data / "counts/freight.csv"),
        Counts("broken ~ transfers", "com-poisson"),
    )
    known = {
        x["model"]: list(x["coef"].values()) for x in reference("counts")["results"] if "coef" in x
    }
    for name, a in [("log", 0), ("log", 1), (0.75, 1), (1, 1)]:
        rule = pr.local.pair(pr.rules.log if name == "log" else pr.rules.power(name), a)
        expected = known[f"cmp pair rule {name}, weight (y+1)^{a}"]
        np.testing.assert_allclose(pr.fit(model, table, rule).estimate, expected, rtol=1e-6)
    with pytest.raises(pr.EstimateError, match="unbounded below"):
        pr.fit(model, table, pr.local.pair(pr.rules.power(2), 2))


def test_the_command_on_freight_and_couple(cli, data):
    com = ("--family", "com-poisson", "--rule", "log", "--json", "--formula")
    status, out, _ = cli("fit", "counts", data / "counts/freight.csv", *com, "broken ~ transfers")
    found = {row["name"]: round(row["estimate"], 5) for row in json.loads(out)["parameters"]}
    assert (status, found) == (0, {"Intercept": 14.07249, "transfers": 1.47247, "nu": 5.86392})
    status, out, err = cli("fit", "counts", data / "counts/couple.csv", *com, "UPB ~ .")
    assert (status, out) == (3, "")
    assert "more dispersed than any COM-Poisson" in err


def test_the_command_fits_a_truncated_frequency_table(cli, examples, tmp_path):
    options = ["--formula", "captures ~ 1", "--frequency", "people", "--lowest", 1, "--json"]
    page = tmp_path / "page.html"
    status, out, _ = cli("fit", "counts", examples / "netherlands.csv", *options, "--report", page)
    assert status == 0
    assert np.exp(json.loads(out)["parameters"][0]["estimate"]) == pytest.approx(540 / 1880)
    assert page.read_text().count("<img") == 3  # Frequencies, ratios and the check.


def test_an_empty_stratum_is_dropped_but_cases_without_exposure_are_refused():
    model = Counts("y ~ 1", exposure="t")
    fit = pr.fit(model, {"y": [10, 0, 20], "t": [100, 0, 100]})
    assert (fit.dropped, np.exp(fit.estimate[0])) == (1, pytest.approx(0.15))
    with pytest.raises(pr.InputError, match="above 0"):
        pr.fit(model, {"y": [10, 1, 20], "t": [100, 0, 100]})


def test_the_p_value_of_nu_tests_the_poisson():
    fit = pr.fit(Counts("y ~ 1", "com-poisson"), {"y": np.random.default_rng(0).poisson(4, 500)})
    statistic = abs(fit.estimate[-1] - 1) / fit.se[-1]
    assert fit.records()[-1]["p_value"] == pytest.approx(2 * stats.t.sf(statistic, fit.df[-1]))


@pytest.mark.parametrize("cliques", ["pairs", "all"])
def test_the_jackknife_is_close_to_refitting_without_each_row(rows, cliques):
    model, few = Counts("y ~ x", "com-poisson", exposure="t", cliques=cliques), rows[:60]
    fit = pr.fit(model, few)
    refits = [pr.fit(model, few.drop(i), standard_errors=False).estimate for i in few.index]
    np.testing.assert_allclose(fit.se, np.linalg.norm(refits - fit.estimate, axis=0), rtol=0.1)
