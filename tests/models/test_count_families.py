"""The default fit, negative binomials, models of the zeros, and every fit's check of itself."""

import json

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from scipy import special, stats

import propriety as pr
from propriety._base.partitions import InMemory
from propriety.data.formula import design
from propriety.models import Counts
from propriety.models.counts import problem
from propriety.models.counts.families import ComPoisson, Predictors
from propriety.models.counts.negative_binomial import NegativeBinomial

COUNTS = np.arange(400)
NB = "negative-binomial"


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=600), "z": rng.normal(size=600)})
    frame["spread"] = rng.poisson(rng.gamma(2, 0.5, 600) * np.exp(1.5 + 0.3 * frame.x))
    frame["y"] = frame.spread * (rng.random(600) > special.expit(frame.z - 1))
    frame["even"] = rng.binomial(10, 0.5, 600)
    return frame


@pytest.fixture
def run(cli, rows, tmp_path):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    return lambda *options: cli("fit", "counts", tmp_path / "rows.csv", "--formula", *options)


def test_the_likelihood_is_the_default_and_a_named_rule_takes_pairs(rows, run, tmp_path):
    fit = pr.fit(Counts("spread ~ x", "geometric"), rows)
    pr.save(fit, tmp_path / "fit")
    again = pr.load(tmp_path / "fit")
    assert (again.text(), pr.fit(again.model, rows, again.rule).cliques) == (fit.text(), "all")
    assert fit.score(rows, "log").sum() == pytest.approx(-fit.log_likelihood)
    pairs = pr.fit(fit.model, rows, "log")
    assert (pairs.cliques, pairs.log_likelihood) == ("pairs", None)
    assert ("AIC" in fit.text(), "AIC" in pairs.text()) == (True, False)
    poissons = (pr.fit(Counts("spread ~ x"), rows, rule) for rule in (None, "power:1"))
    assert next(poissons).log_likelihood == pytest.approx(next(poissons).log_likelihood)
    for cliques, *options in (
        ("all",),
        ("pairs", "--rule", "log"),
        ("pairs", "--lowest", 1),
        ("pairs", "--edge-power", 0),
        ("all", "--lowest", 1, "--family", NB),
    ):
        assert json.loads(run("spread ~ x", "--json", *options)[1])["cliques"] == cliques


def test_a_family_that_cannot_be_summed_is_fitted_on_pairs():
    jnp = pytest.importorskip("jax.numpy")
    zeta = pr.models.Ratio(lambda y, eta: (1 + jnp.exp(eta)) * jnp.log((y + 1) / (y + 2)))
    fit = pr.fit(Counts("y ~ 1", zeta), {"y": np.random.default_rng(0).zipf(2.5, 500) - 1})
    assert (fit.cliques, fit.adequacy.adequate) == ("pairs", None)
    assert 1 + np.exp(fit.estimate[0]) == pytest.approx(2.5, abs=0.3)


def test_the_negative_binomial_is_that_of_statsmodels(rows):
    fit = pr.fit(Counts("spread ~ x", NB), rows, variance="sandwich")
    model = sm.NegativeBinomial(rows.spread, sm.add_constant(rows.x))
    peer = model.fit(disp=0, gtol=1e-9, cov_type="HC0")
    size = 1 / peer.params["alpha"]
    np.testing.assert_allclose(fit.estimate, [*peer.params[:2], size], 1e-6)
    np.testing.assert_allclose(fit.se, peer.bse * [1, 1, size**2], 1e-5)
    assert fit.log_likelihood == pytest.approx(peer.llf)
    (ratio,) = fit.rate_ratios()
    ends = np.exp(peer.conf_int().loc["x"])
    np.testing.assert_allclose([ratio["lower"], ratio["upper"]], ends, 1e-5)


@pytest.mark.parametrize(
    ("y", "mean", "size"),
    [(0, 1e-6, 0.01), (3, 2, 1e6), (7, 30, 19.5), (10**6, 9e5, 2), (90, 1, 3)],
)
def test_its_likelihood_is_exact_at_extremes(y, mean, size):
    def score(eta, k):
        ways = mpmath.loggamma(y + k) - mpmath.loggamma(k) - mpmath.loggamma(y + 1)
        return (y + k) * mpmath.log(mpmath.exp(eta) + k) - y * eta - k * mpmath.log(k) - ways

    point = float(np.log(mean)), size
    at = Predictors(np.array([point]), np.array([np.inf]))
    value, slopes, second = NegativeBinomial().likelihood(np.array([y], float), at, 0, 2)
    with mpmath.workdps(50):
        orders = (0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)
        exact = [float(mpmath.diff(score, point, order)) for order in orders]
    np.testing.assert_allclose([*value, *slopes[:, 0], *second.ravel()[[0, 1, 3]]], exact, 1e-6)


@pytest.mark.parametrize("zeros", ["hurdle", "inflated"])
@pytest.mark.parametrize("family", ["poisson", NB, "com-poisson"])
def test_zero_models_maximise_their_likelihood_written_out(rows, family, zeros):
    def chances(b):
        eta = (b[0] + b[1] * rows.x.to_numpy())[:, None]
        if family == NB:
            p = stats.nbinom.pmf(COUNTS, b[4], b[4] / (b[4] + np.exp(eta)))
        else:
            p = special.softmax(eta * COUNTS - [*b, 1][4] * special.gammaln(COUNTS + 1), axis=1)
        share = special.expit(b[2] + b[3] * rows.z.to_numpy())
        p *= (share / (1 - p[:, 0]) if zeros == "hurdle" else 1 - share)[:, None]
        p[:, 0] = 1 - p[:, 1:].sum(axis=1)
        return p

    def total(b):
        return np.log(chances(b)[rows.index, rows.y]).sum()

    fit = pr.fit(Counts("y ~ x", family, zeros=zeros, zero_formula="z"), rows)
    assert fit.names[2:4] == ("zero:Intercept", "zero:z")
    assert fit.log_likelihood == pytest.approx(total(fit.estimate))
    step = 1e-3 * fit.se * np.random.default_rng(0).normal(size=len(fit.se))
    assert total(fit.estimate + step) == pytest.approx(total(fit.estimate - step), abs=1e-7)
    p = chances(fit.estimate)
    means, variances = p @ COUNTS, p @ COUNTS**2 - (p @ COUNTS) ** 2
    np.testing.assert_allclose([fit.predict(rows), fit.variance(rows)], [means, variances], 1e-6)
    np.testing.assert_allclose(fit.probabilities(rows, range(9)), p[:, :9], 1e-6, 1e-12)
    quantiles = fit.quantiles(rows, 0.6, checked=False)
    np.testing.assert_array_equal(quantiles, (p.cumsum(axis=1) < 0.6).sum(axis=1))
    pearson = ((rows.y - means) ** 2 / variances).sum() / (600 - len(fit.names))
    check = fit.adequacy
    found = check.fitted_mean, check.fitted_zeros, check.dispersion
    assert found == pytest.approx((means.mean(), p[:, 0].sum(), pearson))
    assert (fit.sample(rows, draws=20, seed=0) == 0).mean() == pytest.approx(p[:, 0].mean(), 0.05)
    ranked = ((p.cumsum(axis=1) - (rows.y.to_numpy()[:, None] <= COUNTS)) ** 2).sum(axis=1)
    (scored,) = pr.evaluate(rows.y, fit, "rps", data=rows).scores
    assert scored.score == pytest.approx(ranked.mean())


def test_truncation_gives_the_count_part_of_a_hurdle(rows):
    hurdle = pr.fit(Counts("y ~ x", NB, zeros="hurdle"), rows)
    truncated = pr.fit(Counts("y ~ x", NB), rows, pr.local.pair(lowest=1), cliques="all")
    np.testing.assert_allclose(truncated.estimate, hurdle.estimate[[0, 1, 4]], 1e-6)
    assert truncated.adequacy.fitted_mean == pytest.approx(rows.y[rows.y > 0].mean(), 0.01)
    capped = pr.fit(Counts("even ~ x"), rows, pr.local.pair(lowest=2, highest=7), cliques="all")
    assert capped.adequacy.fitted_mean == pytest.approx(capped.adequacy.observed_mean)


def test_limits_get_clear_answers(rows, run):
    status, out, _ = run("even ~ x", "--family", NB, "--json")
    found, poisson = json.loads(out), pr.fit(Counts("even ~ x"), rows)
    assert [row["estimate"] for row in found["parameters"]] == pytest.approx(poisson.estimate)
    assert (status, found["model"], found["check"]["faults"]) == (0, "Poisson", ["less spread"])
    assert "not over-dispersed" in found["notes"][0]
    drawn = pr.bootstrap(Counts("even ~ 1", NB), rows, resamples=5)
    assert (drawn.names, drawn.failed) == (("Intercept",), 0)
    status, _, error = run("I(y + 1) ~ x", "--zeros", "hurdle")
    assert (status, "there are no zeros" in error) == (3, True)
    with pytest.raises(pr.EstimateError, match="no more zeros than the family gives"):
        pr.fit(Counts("I(minimum(spread, 2)) ~ 1", zeros="inflated"), rows)
    with pytest.raises(pr.EstimateError, match="size goes to 0"):
        pr.fit(Counts("y ~ 1", NB, zeros="hurdle"), {"y": [0] * 9 + [1] * 50 + [2, 2, 3, 9, 60]})
    assert (
        run("y ~ x", "--zeros", "hurdle", "--lowest", 1)[0]
        == run("y ~ x", "--zero-formula", 1)[0]
        == 2
    )


def test_a_fit_that_fails_its_check_says_so_and_withholds_quantiles(rows):
    poisson, better = (pr.fit(Counts("spread ~ x", name), rows) for name in ("poisson", NB))
    assert "does not fit" in poisson.text()
    assert "--family negative-binomial" in poisson.text()
    with pytest.raises(pr.EstimateError, match="would not cover"):
        poisson.quantiles(rows)
    assert better.adequacy.adequate
    assert rows.spread.between(*better.quantiles(rows).T).mean() > 0.94
    assert pr.compare(rows.spread, {"a": poisson, "b": better}, "log", data=rows).pairs
    assert pr.fitting.compare_fits({"a": poisson, "b": better}).best == "b"


@pytest.mark.parametrize(("size", "mean"), [(20, 3), (400, 0.1)])
def test_poisson_counts_seldom_fail(size, mean):
    samples = np.random.default_rng(0).poisson(mean, (100, size))
    fits = (pr.fit(Counts("y ~ 1"), {"y": y}, standard_errors=False) for y in samples)
    assert sum(not fit.adequacy.adequate for fit in fits) <= 7


def test_plots_keep_0_apart_and_the_poisson_ratio_flat():
    rng = np.random.default_rng(0)
    for mean in (12, 500):
        y = rng.geometric(1 / mean, 2000) * (rng.random(2000) > 0.2)
        table = pr.fit(Counts("y ~ 1"), {"y": y}).frequencies()
        assert (table.counts[1], table.observed[0]) == (1, (y == 0).sum())
    y = rng.poisson(60, 2000)
    line = pr.fit(Counts("y ~ 1"), {"y": y}).plot_ratios(Figure().add_subplot()).lines[-1]
    np.testing.assert_allclose(line.get_ydata(), y.mean())


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (Counts("y ~ x + C(g, contr.treatment(7)) + x:z"), {}),
        (Counts("y ~ 0 + C(g)"), {"variance": "sandwich"}),
        (Counts("y ~ C(g) + x", NB), {"weight": "w", "frequency": "f"}),
        (Counts("y ~ x + C(g)", zeros="hurdle", zero_formula="z"), {"cluster": "site"}),
    ],
)
def test_a_factor_kept_as_codes_gives_what_its_columns_give(rows, monkeypatch, model, options):
    rows = rows.assign(g=rows.index % 30, w=2 + np.sin(rows.z), f=1 + rows.index % 2)
    rows["site"] = rows.index // 10
    rows.loc[0, ["g", "y"]] = 99, 4  # A level of one row is fitted exactly.
    coded = pr.fit(model, InMemory([rows[:250], rows[250:]]), **options)
    assert coded.layout.designs[0].large_factor
    means = coded.predict(rows)
    monkeypatch.setattr(design, "_FEWEST_CODED", 99)
    written = pr.fit(model, rows, **options)
    assert coded.names == written.names
    np.testing.assert_allclose(coded.estimate, written.estimate, atol=1e-7)
    np.testing.assert_allclose(coded.covariance, written.covariance, 1e-4, 1e-7)
    np.testing.assert_allclose(coded.interval(), written.interval(), atol=0.02)
    np.testing.assert_allclose(means, written.predict(rows), 1e-6)


def test_a_coded_factor_with_no_estimate_is_explained(rows):
    rows = rows.assign(g=rows.index % 30)
    with pytest.raises(pr.EstimateError, match=r"C\(g\) = 3 \(20 rows, all at the smallest"):
        pr.fit(Counts("y ~ C(g)"), rows.assign(y=rows.y * (rows.g != 3)))
    with pytest.raises(pr.EstimateError, match="collinear"):
        pr.fit(Counts("y ~ C(g) + half"), rows.assign(half=rows.g / 2))


def test_starting_from_a_sample_changes_nothing(rows, monkeypatch):
    plain = pr.fit(Counts("spread ~ x", NB), rows)
    monkeypatch.setattr(problem, "_MANY_ROWS", 10)
    np.testing.assert_allclose(pr.fit(plain.model, rows).estimate, plain.estimate, 1e-9)


@pytest.mark.parametrize("nu", [0.0, 0.05, 1.0, 3.0, 7.9, 12.0])
@pytest.mark.parametrize("lowest", [0, 2])
def test_com_poisson_sums_are_exact_on_every_path(nu, lowest):
    eta = np.append(-np.geomspace(30, 0.05, 20), nu * np.linspace(0, 5.5, 30 * (nu > 0)))
    y, counts = np.full(len(eta), 3.0), np.arange(lowest, 3000.0)
    at = Predictors(np.column_stack([eta, np.full(len(eta), nu)]), np.full(len(eta), np.inf))
    score, gradient, hessian = ComPoisson().likelihood(y, at, lowest, 2)
    statistics = np.array([counts - 3, special.gammaln(4) - special.gammaln(counts + 1)])
    logs = at.values @ statistics
    chances = special.softmax(logs, axis=1)
    mean = statistics @ chances.T
    centred = statistics[:, None] - mean[..., None]
    assert score == pytest.approx(special.logsumexp(logs, axis=1), rel=1e-11)
    assert gradient == pytest.approx(mean, rel=1e-10)
    assert hessian == pytest.approx(np.einsum("amk,bmk,mk->abm", centred, centred, chances), 1e-9)


@pytest.mark.parametrize(("size", "formula"), [(0.5, "y ~ x"), (0.5, "y ~ 0 + g"), (1.2, "y ~ 1")])
def test_com_poisson_settles_its_geometric_edge_in_few_passes(monkeypatch, size, formula):
    rng, passes, totals = np.random.default_rng(1), [], problem.CountProblem.totals
    monkeypatch.setattr(problem.CountProblem, "totals", lambda *x: passes.append(1) or totals(*x))
    x = rng.normal(size=2000)
    y = rng.poisson(rng.gamma(size, 1 / size, 2000) * np.exp(1.5 + 0.1 * x))
    model, data = Counts(formula, "com-poisson"), {"y": y, "x": x, "g": np.where(x > 0, "a", "b")}
    if size < 1:
        with pytest.raises(pr.EstimateError, match="more dispersed than any"):
            pr.fit(model, data)
    else:
        fit = pr.fit(model, data)
        chances = pr.models.com_poisson(*fit.estimate).pmf(COUNTS[:, None])[:, 0]
        assert 0 < fit.estimate[1] < 0.1
        assert chances @ COUNTS == pytest.approx(y.mean())
        assert chances @ special.gammaln(COUNTS + 1) == pytest.approx(special.gammaln(y + 1).mean())
    assert len(passes) < 60


def test_a_report_says_why_its_two_verdicts_can_differ():
    rng = np.random.default_rng(0)
    y = rng.poisson(2, 20_000)
    y[(y == 3) & (rng.random(len(y)) < 0.1)] = 2
    fit = pr.fit(Counts("y ~ 1"), {"y": y})
    assert fit.adequacy.adequate
    assert "different questions" in fit.appendix().notes[-1]


def test_doctor_visits(cli, data, reference):
    known, path = reference("counts")["doctor_visits"], data / "counts/doctor_visits.csv"
    inflated = "--zeros", "inflated", "--zero-formula", "chronic + insurance"
    for name, *options in (
        ("poisson", "poisson"),
        ("geometric", "geometric"),
        ("negative_binomial", NB),
        ("hurdle_negative_binomial", NB, "--zeros", "hurdle"),
        ("zero_inflated_negative_binomial", NB, *inflated),
    ):
        out = cli(
            "fit", "counts", path, "--formula", known["formula"], "--json", "--family", *options
        )
        found = json.loads(out[1])
        values = [row["estimate"] for row in found["parameters"]] + [found["log_likelihood"]]
        np.testing.assert_allclose(values, list(known[name].values()), rtol=0, atol=1e-5)
        assert found["check"]["adequate"] == (name != "poisson")

    table, com = pd.read_csv(path), known["com_poisson"]
    fit = pr.fit(Counts(known["formula"], "com-poisson"), table)
    peer = sm.GLM.from_formula(known["formula"], table)
    x, y = peer.exog[:, [peer.exog_names.index(name) for name in fit.names[:-1]]], table.visits

    def log_likelihood(b, top):
        counts = np.arange(top + 1)
        logs = np.outer(x @ b[:-1], counts) - b[-1] * special.gammaln(counts + 1)
        return (logs[np.arange(len(y)), y] - special.logsumexp(logs, axis=1)).sum()

    # The reference stops at the count 300, which leaves out part of the widest distributions.
    assert fit.log_likelihood == pytest.approx(log_likelihood(fit.estimate, 1000), abs=1e-6)
    assert log_likelihood(fit.estimate, 300) == pytest.approx(com["loglik"], abs=5e-3)
    assert fit.estimate[-1] == pytest.approx(com["nu"], abs=1e-4)
    assert fit.predict(table).mean() == pytest.approx(com["mean_prediction"])
