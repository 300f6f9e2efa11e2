"""The jackknife, against its definition with every matrix formed, and against real refits."""

import dask
import numpy as np
import pytest
from scipy import stats

import propriety as pr
from propriety._base.partitions import OnWorkers
from propriety.fitting import Block, Weighting
from propriety.fitting.covariance import covariance
from propriety.fitting.dependence import design_of


def by_definition(gradients, hessians, groups):
    """Each group's step (H - H_g)⁻¹U_g, and the degrees of freedom."""
    total, steps, shares = hessians.sum(axis=0), [], []
    bread = np.linalg.inv(total)
    for members in (groups == group for group in np.unique(groups)):
        own = hessians[members].sum(axis=0)
        steps.append(np.linalg.solve(total - own, gradients[members].sum(axis=0)))
        shares.append(np.diag(bread @ own @ bread))
    df = np.sum(shares, axis=0) ** 2 / np.sum(np.square(shares), axis=0)
    return np.array(steps), np.minimum(df, len(steps) - 1)


def derivatives(rows, fit):
    x = rows[:, 1:]
    p = 1 / (1 + np.exp(-x @ fit.estimate))
    return (p - rows[:, 0])[:, None] * x, np.einsum("i,ij,ik->ijk", p * (1 - p), x, x)


def assert_same(actual, desired, tolerance=1e-5):
    scale = np.sqrt(np.outer(np.diag(desired), np.diag(desired)))
    np.testing.assert_allclose(actual / scale, desired / scale, atol=tolerance)


UNEQUAL = np.sqrt(np.arange(400) * 7 % 400).astype(int) // 3


@pytest.mark.parametrize("groups", [None, np.arange(400) % 7, UNEQUAL])
def test_rows_and_clusters_follow_the_definition(logistic, rows, groups):
    fit = pr.fit(logistic(), rows, cluster=groups)
    steps, df = by_definition(*derivatives(rows, fit), np.arange(400) if groups is None else groups)
    assert_same(fit.covariance, steps.T @ steps)
    np.testing.assert_allclose(fit.df, df, rtol=1e-6)
    np.testing.assert_allclose(fit.interval(0.9).T, stats.t.interval(0.9, df, fit.estimate, fit.se))
    np.testing.assert_allclose(fit.p_values(), 2 * stats.t.sf(abs(fit.estimate) / fit.se, df), 1e-4)
    assert fit.wald("b2").p_value == pytest.approx(fit.records()[2]["p_value"])
    sandwich = pr.fit(logistic(), rows, cluster=groups, variance="sandwich")
    assert fit.optimism == pytest.approx(sandwich.optimism)
    assert (fit.variance_method, sandwich.variance_method, sandwich.df) == (
        "jackknife",
        "sandwich",
        None,
    )


def test_one_step_is_close_to_refitting(logistic, rows):
    fit, groups = pr.fit(logistic(), rows, cluster=np.arange(400) % 20), np.arange(400) % 20
    moves = [pr.fit(logistic(), rows[groups != g]).estimate - fit.estimate for g in range(20)]
    np.testing.assert_allclose(fit.se, np.linalg.norm(moves, axis=0), rtol=0.03)


@pytest.mark.parametrize("rule", ["log", "brier"])
def test_rows_of_many_cliques_follow_the_definition(rule):
    data = np.random.default_rng(0).integers(3, size=(150, 3))
    model = pr.models.CategoricalNetwork()
    fit = pr.fit(model, data, rule)
    problem, each = model.problem(data, fit.rule, Weighting()), []
    for block in problem.blocks.collect(list)[0]:
        rows = block.rows
        for row in range(len(rows)):
            block.rows = pr.fitting.Rows(1.0 * (np.arange(len(rows)) == row), np.ones(len(rows)))
            each += [Block.totals(block, fit.estimate, 2)] * int(rows.frequency[row])
    gradients, hessians = np.array([x.gradient for x in each]), np.array([x.hessian for x in each])
    steps, df = by_definition(gradients, hessians, np.arange(150))
    assert_same(fit.covariance, steps.T @ steps)
    np.testing.assert_allclose(fit.df, df, rtol=1e-5)


def test_a_frequency_is_so_many_rows_left_out_one_by_one(logistic, rows):
    counts = np.arange(400) % 3
    repeated = pr.fit(logistic(), np.repeat(rows, counts, axis=0))
    counted = pr.fit(logistic(), rows, frequency=counts)
    np.testing.assert_allclose([counted.se, counted.df], [repeated.se, repeated.df], rtol=1e-7)


def test_a_cluster_with_a_parameter_to_itself_has_no_interval(logistic, rows):
    groups = np.arange(400) % 10
    fit = pr.fit(logistic(), np.column_stack([rows, groups == 0]), cluster=groups)
    assert np.isfinite(fit.covariance).all()
    assert np.isnan(fit.interval()[3]).all()
    assert fit.df[1] > 8


def test_two_ways_of_clustering(logistic, rows):
    a, b = np.arange(400) % 10, np.arange(400) // 30
    for variance in ("jackknife", "sandwich"):
        one, other, cells, both = (
            pr.fit(logistic(), rows, cluster=cluster, variance=variance)
            for cluster in (a, b, [a, b], [[a], [b]])
        )
        expected = np.max([one.se**2 + other.se**2 - cells.se**2, one.se**2, other.se**2], axis=0)
        np.testing.assert_allclose(both.se**2, expected)
        assert np.linalg.eigvalsh(both.covariance)[0] >= 0
        if variance == "jackknife":
            np.testing.assert_allclose(both.df, np.minimum(one.df, other.df))


def test_times_are_scored_as_a_comparison_of_forecasts_scores_them(logistic, rows):
    time = np.arange(400) * 7 % 200
    fit = pr.fit(logistic(), rows, time=time, variance="sandwich")
    gradients, hessians = derivatives(rows, fit)
    serial = design_of(np.full(400, 1 / 400), time=time)
    influences = gradients @ np.linalg.inv(hessians.sum(axis=0))
    np.testing.assert_allclose(fit.se**2, [serial.variance(x) for x in influences.T], rtol=1e-6)
    default = pr.fit(logistic(), rows, time=time)
    assert (default.df == serial.df).all()
    np.testing.assert_allclose(default.se, fit.se, rtol=0.06)


@pytest.mark.parametrize("given", [{}, {"cluster": UNEQUAL}, {"time": np.arange(400) % 90}])
def test_partitions_on_workers_give_the_same_errors(logistic, rows, given):
    def on_workers(pieces):
        return OnWorkers(dask.delayed(piece, traverse=False) for piece in pieces)

    with dask.config.set(scheduler="synchronous"):
        spread = pr.fit(logistic(on_workers), rows, **given)
        checked = spread.check()
    here = pr.fit(logistic(), rows, **given)
    np.testing.assert_allclose([spread.se, spread.df], [here.se, here.df])
    assert checked.p_value == pytest.approx(here.check().p_value)


def test_even_leverage_is_exact_for_a_mean(logistic, rows):
    exact, even = (pr.fit(logistic(leverage=how), rows[:40, :2]) for how in ("exact", "even"))
    np.testing.assert_allclose([even.se, even.df], [exact.se, exact.df])


@pytest.mark.parametrize(("states", "variables", "size"), [(2, 20, 400), (3, 9, 500)])
@pytest.mark.parametrize("clusters", [None, 50])
def test_the_approximation_for_large_networks_holds(states, variables, size, clusters):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(size, variables)) + 0.6 * rng.normal(size=(size, 1))
    data = np.digitize(latent + rng.uniform(-0.4, 0.4, variables), [-0.45, 0.45][3 - states :])
    weighting = Weighting(cluster=clusters and np.arange(size) % clusters)
    problem = pr.models.CategoricalNetwork().problem(data, pr.rules.log, weighting)
    solution, reach = problem.solve(), {}
    for problem.leverage in ("exact", "conditional"):
        found = covariance(problem, solution)
        reach[problem.leverage] = stats.t.ppf(0.975, found.df) * np.sqrt(np.diag(found.matrix))
    sandwich = 1.96 * np.sqrt(np.diag(covariance(problem, solution, "sandwich").matrix))
    ratio = reach["conditional"] / reach["exact"]
    assert np.median(sandwich / reach["exact"]) < 0.97
    assert np.median(ratio) == pytest.approx(1, abs=0.015)
    assert 0.93 < ratio.min() < ratio.max() < 1.07


def test_a_joint_test_is_hotellings(logistic):
    # With eight like clusters there are seven degrees of freedom, whatever the parameter.
    rng = np.random.default_rng(0)
    x = np.tile(np.column_stack([np.ones(60), rng.normal(size=(60, 8))]), (8, 1))
    data, groups = np.column_stack([rng.integers(2, size=480), x]), np.arange(480) // 60
    fit = pr.fit(logistic(), data[:, :5], cluster=groups)
    test = fit.wald(["b1", "b2", "b3"])
    assert test.denominator_df == pytest.approx(5)
    assert test.p_value == pytest.approx(stats.f.sf(test.statistic * 5 / 21, 3, 5))
    with pytest.raises(pr.EstimateError, match="too few rows or clusters"):
        pr.fit(logistic(), data[:, :5], cluster=groups // 2).wald(["b0", "b1", "b2", "b3"])


def test_clusters_too_few_for_a_network_are_refused():
    data = np.random.default_rng(0).integers(2, size=(600, 12))
    for variance in ("jackknife", "sandwich"):
        with pytest.raises(pr.InputError, match="3 clusters are too few"):
            pr.fit(pr.models.Ising(), data, cluster=np.arange(600) % 3, variance=variance)


@pytest.mark.parametrize("treated", [[3], [3, 4, 5, 6]])
def test_the_approximation_finds_the_terms_of_one_cluster(treated):
    rng, ward = np.random.default_rng(0), np.arange(1600) % 40
    answers = rng.normal(size=(1600, 8)) + 0.6 * rng.normal(size=(1600, 1)) > 0
    data = dict(zip("abcdefgh", answers.T, strict=True)) | {"drug": np.isin(ward, treated) * 1.0}
    model = pr.models.Ising(covariates=["drug"])
    problem = model.problem(data, pr.rules.log, Weighting(cluster=ward))
    solution = problem.solve()
    for problem.leverage in ("exact", "conditional"):
        lost = np.isnan(covariance(problem, solution).df).tolist()
        assert lost == ["drug" in name and len(treated) == 1 for name in problem.names]


def test_notes_name_the_ways_of_clustering_and_a_bootstrap_refuses_times():
    rng, row = np.random.default_rng(0), np.arange(360)
    data = {"y": rng.poisson(2, 360), "ward": row % 12, "week": row // 12}
    fit = pr.fit(pr.models.Counts("y ~ 1"), data, cluster=[["ward"], ["week"]])
    assert any("12 clusters of ward and 30 clusters of week" in note for note in fit.notes)
    with pytest.raises(pr.InputError, match="takes no times"):
        pr.bootstrap(pr.models.Counts("y ~ 1"), data, time="week")
