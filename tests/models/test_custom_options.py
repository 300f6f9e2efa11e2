"""Cliques, covariates, ridges, changes and sampling in users' own models, against other routes."""

import itertools

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, gammaln, logsumexp, softmax
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import propriety as pr
from propriety.local import Chain, Described, Product, Swaps, additive
from propriety.models import JaxModel, LogLinear
from propriety.models.custom import sampling
from propriety.models.custom.long_chain import LongChain
from propriety.models.custom.reach import ConditionedPoints
from propriety.rules import brier, log

RNG = np.random.default_rng(0)
CUBE = Product([2] * 6)


def ring(x):
    return {"field": x.sum(axis=1), "coupling": (x * np.roll(x, 1, axis=1)).sum(axis=1)}


def ring_change(x, variables, values):
    step = values - x[variables]
    return np.c_[step, step * (x[variables - 1] + x[(variables + 1) % len(x)])]


RING = LogLinear(ring, CUBE)
TABLE = np.column_stack(list(ring(CUBE.points()).values()))
SPINS = CUBE.points()[RNG.choice(64, 300, p=softmax(TABLE @ [-0.8, 0.9]))]
CURVED = JaxModel(lambda p, x: p[0] * x.sum() + jnp.exp(p[1]) * x @ jnp.roll(x, 1), [0, 0], CUBE)


def test_the_whole_space_gives_maximum_likelihood():
    total = np.column_stack(list(ring(SPINS).values())).sum(axis=0)
    best = minimize(lambda t: 300 * logsumexp(TABLE @ t) - total @ t, [0, 0], tol=1e-9)
    fit = pr.fit(RING, SPINS, cliques="all")
    assert fit.estimate == pytest.approx(best.x, abs=1e-5)
    assert fit.objective == pytest.approx(best.fun) == fit.score(SPINS).sum()
    assert np.exp(pr.fit(CURVED, SPINS, cliques="all").estimate[1]) == pytest.approx(
        fit.estimate[1]
    )
    orders = np.argsort(np.arange(4) + 2 * RNG.normal(size=(50, 4)))
    first = pr.fit(LogLinear(lambda r: r[:, 0] == 0, Swaps(4)), orders, cliques="all")
    share = (orders[:, 0] == 0).mean()
    assert first.estimate == pytest.approx(np.log(3 * share / (1 - share)))


@pytest.mark.parametrize("model", [RING, CURVED])
@pytest.mark.parametrize("rule", [log, brier], ids=repr)
def test_a_shared_clique_agrees_with_a_clique_for_each_row(model, rule):
    how = {"weight": 1 + np.arange(300) % 3}
    shared, each = (pr.fit(model, SPINS, rule, cliques=c, **how) for c in ("all", [range(6)]))
    np.testing.assert_allclose(shared.estimate, each.estimate, atol=1e-8)
    np.testing.assert_allclose(shared.covariance, each.covariance, rtol=1e-6)
    np.testing.assert_allclose(shared.df, each.df, rtol=1e-6)


def test_cliques_are_part_of_a_fits_scale():
    fits = {c: pr.fit(RING, SPINS, cliques=c) for c in ("sites", "pairs")}
    assert fits["pairs"].estimate == pytest.approx(
        pr.fit(LogLinear(ring, Product([2] * 6, "pairs")), SPINS).estimate
    )
    with pytest.raises(pr.InputError, match="different scales"):
        pr.fitting.compare_fits(fits)


def test_covariates_give_logistic_and_poisson_regression():
    z = RNG.normal(size=200)
    frame = pd.DataFrame({"z": z, "ill": RNG.random(200) < expit(z), "k": RNG.poisson(np.exp(z))})
    frame.loc[0, "z"] = np.nan
    rest = frame[1:]
    logistic = LogisticRegression(C=np.inf, tol=1e-10).fit(rest[["z"]], rest["ill"])
    for model in (
        LogLinear(lambda y, z: np.c_[y, y * z[:, 0]], Chain(0, 1), columns="ill", covariates="z"),
        JaxModel(
            lambda p, y, z: y * (p[0] + p[1] * z[0]),
            [0, 0],
            Chain(0, 1),
            columns="ill",
            covariates="z",
        ),
    ):
        fit = pr.fit(model, frame)
        assert fit.estimate == pytest.approx([*logistic.intercept_, *logistic.coef_[0]], abs=1e-5)
        assert (fit.n, fit.dropped) == (199, 1)
        assert np.isnan(fit.score(frame)[0])
        assert np.nansum(fit.score(frame[::-1])) == pytest.approx(fit.objective)
    counts = LogLinear(
        lambda y, z: np.c_[y, y * z[:, 0]],
        Chain(0, 300),
        base=lambda y, z: -gammaln(y + 1),
        covariates="z",
    )
    poisson = PoissonRegressor(alpha=0, tol=1e-10).fit(rest[["z"]], rest["k"])
    fit = pr.fit(counts, frame[["k", "z"]], cliques="all")
    assert fit.estimate == pytest.approx([poisson.intercept_, *poisson.coef_], abs=1e-5)


def test_the_whole_space_is_shared_only_within_a_value_of_the_covariates():
    frame = pd.DataFrame(SPINS).assign(z=np.arange(300) % 3)
    model = LogLinear(lambda x, z: {**ring(x), "z": x[:, 0] * z[:, 0]}, CUBE, covariates="z")
    shared, each = (pr.fit(model, frame, cliques=c) for c in ("all", [range(6)]))
    np.testing.assert_allclose(shared.covariance, each.covariance, rtol=1e-6)
    np.testing.assert_allclose(shared.score(frame), each.score(frame), rtol=1e-6)


def test_a_ridge_gives_an_estimate_where_none_exists():
    fit = pr.fit(LogLinear(lambda y: y, Chain(0, 1), ridge=0.5), [1, 1, 1])
    assert fit.estimate[0] == pytest.approx(3 * expit(-fit.estimate[0]))
    assert fit.se is None
    assert "ridge" in str(fit)
    some = pr.fit(LogLinear(ring, CUBE, ridge={"coupling": 1e9}), SPINS).estimate
    assert [expit(some[0]), some[1]] == pytest.approx([SPINS.mean(), 0], abs=1e-6)
    twice = JaxModel(lambda p, y: p["a"].sum() * y, {"a": [0, 0]}, Chain(0, 1), ridge={"a": 1})
    assert pr.fit(twice, [1, 1, 1]).estimate == pytest.approx([fit.estimate[0] / 2] * 2)


def by_copying(statistics, base):
    def change(x, variables, values, z):
        moved = np.tile(x, (len(values) + 1, 1))
        np.put_along_axis(
            moved[1:], variables.reshape(len(values), -1), values.reshape(len(values), -1), 1
        )
        terms = np.c_[statistics(moved, z[None]), base(moved, z[None])]
        return terms[1:] - terms[0]

    return change


@pytest.mark.parametrize("cliques", ["sites", "pairs"])
def test_changes_stand_in_for_the_statistics(cliques):
    def statistics(x, z):
        return np.c_[x, x[:, 0] * x[:, 2] * z[:, 0]]

    def base(x, z):
        return -gammaln(x[:, 2] + 1)

    space = Product({"a": 2, "b": 3, "c": Chain(weight=lambda y: y + 1)})
    data = {k: RNG.integers(top, size=40) for k, top in {"a": 2, "b": 3, "c": 5, "z": 4}.items()}
    plain, quick = (
        pr.fit(
            LogLinear(statistics, space, base=base, covariates="z", change=c),
            data,
            brier,
            cliques=cliques,
        )
        for c in (None, by_copying(statistics, base))
    )
    np.testing.assert_allclose(quick.estimate, plain.estimate, atol=1e-8)
    np.testing.assert_allclose(quick.covariance, plain.covariance, rtol=1e-6)


def graph_model(nodes):
    i, j = np.triu_indices(nodes, 1)

    def adjacency(x):
        a = np.zeros((nodes, nodes))
        a[i, j] = x
        return a + a.T

    def statistics(graphs):
        return np.c_[graphs.sum(axis=1), [np.vdot(a @ a, a) / 6 for a in map(adjacency, graphs)]]

    def change(x, pairs, values):
        a, step = adjacency(x), values - x[pairs]
        return np.c_[step, step * (a @ a)[i[pairs], j[pairs]]]

    return LogLinear(statistics, Product([2] * len(i)), change=change)


def test_a_random_graph_is_a_logistic_regression_on_its_change_statistics():
    import networkx as nx

    graph = nx.gnp_random_graph(30, 0.15, seed=1)
    pairs = list(itertools.combinations(graph, 2))
    x = [int(graph.has_edge(*pair)) for pair in pairs]
    shared = [[len(nx.common_neighbors(graph, *pair))] for pair in pairs]
    peer = LogisticRegression(C=np.inf, tol=1e-12, solver="newton-cholesky").fit(shared, x)
    fit = pr.fit(graph_model(30), x)
    assert fit.estimate == pytest.approx([*peer.intercept_, *peer.coef_[0]], abs=1e-7)
    assert fit.variance_method == "simulated"
    assert (fit.se > 0).all()


def test_a_degenerate_graph_model_has_no_errors():
    import networkx as nx

    graph = nx.connected_watts_strogatz_graph(30, 6, 0.15, seed=0)
    fit = pr.fit(graph_model(30), nx.to_numpy_array(graph, dtype=int)[np.triu_indices(30, 1)])
    assert fit.se is None
    assert "degenerate" in str(fit)


def test_a_check_of_rows_and_of_one_observation():
    assert pr.fit(RING, SPINS, cliques="all").check().adequate
    three = softmax(
        TABLE @ [-0.5, 0.3]
        + 2 * (CUBE.points() * np.roll(CUBE.points(), 1, 1) * np.roll(CUBE.points(), 2, 1)).sum(1)
        - 1.5 * TABLE[:, 1]
    )
    assert not pr.fit(RING, CUBE.points(), frequency=np.round(2000 * three)).check().adequate
    rng, model = np.random.default_rng(0), LogLinear(ring, Product([2] * 1000), change=ring_change)
    flips = rng.random(1000) < 0.3
    assert pr.fit(model, flips.cumsum() % 2).check().adequate
    pairs_of_ones = np.hstack([[1, 1, 0] if x else [0] for x in rng.random(1000) < 0.2])[:1000]
    assert not pr.fit(model, pairs_of_ones ^ (rng.random(1000) < 0.02)).check().adequate


@pytest.mark.parametrize("change", [None, ring_change])
def test_errors_by_simulation_are_the_spread_of_repeated_estimates(change):
    """On a ring, sites two apart are independent given the rest, so J is known exactly."""
    sites, model = 60, LogLinear(ring, Product([2] * 60), change=change)
    x = (np.convolve(np.random.default_rng(1).normal(size=sites + 1), [1, 1], "valid") > 0) * 1
    fit = pr.fit(model, x)
    field, coupling = fit.estimate
    transfer = np.exp([[0, field / 2], [field / 2, field + coupling]])
    values, vectors = np.linalg.eigh(transfer)
    v, four = np.abs(vectors[:, 1]), np.array(list(np.ndindex(2, 2, 2, 2)))
    p = v[four[:, 0]] * v[four[:, 3]] * transfer[four[:, :-1], four[:, 1:]].prod(1) / values[1] ** 3
    design = [np.c_[np.ones(16), four[:, k - 1] + four[:, k + 1]] for k in (1, 2)]
    mean = [expit(d @ fit.estimate) for d in design]
    u, w = (d * (m - four[:, k])[:, None] for k, d, m in zip((1, 2), design, mean, strict=True))
    own, cross = (u.T * p) @ u, (u.T * p) @ w
    exact = np.linalg.inv(own) @ (own + cross + cross.T) @ np.linalg.inv(own) / sites
    assert (np.abs(np.log(fit.se**2 / np.diag(exact))) < 3 * np.sqrt(2 / fit.df)).all()


def assert_follows(draws, space, p):
    counts, expected = np.bincount(space.positions(draws), minlength=len(p)), len(draws) * p
    assert ((counts - expected) ** 2 / expected).sum() < len(p) + 5 * np.sqrt(len(p))


def test_exact_and_gibbs_draws_follow_the_model(monkeypatch):
    p = softmax(TABLE @ [-0.8, 0.9])
    assert_follows(RING.sample({"coupling": 0.9, "field": -0.8}, 4000, seed=0), CUBE, p)
    monkeypatch.setattr(sampling, "MOST_LISTED", 0)
    assert_follows(RING.sample([-0.8, 0.9], 4000, seed=0), CUBE, p)


def test_proposing_many_variables_at_once_is_exact():
    model, theta = LogLinear(ring, CUBE, change=ring_change), np.array([-1.5, 1.5])
    chain = LongChain(model, CUBE, theta, ConditionedPoints.of(SPINS[:1]), np.random.default_rng(0))
    chain._steps = 1  # Uncorrected, simultaneous draws would make neighbours independent.
    draws = np.array([chain.after(1) for _ in range(2000)])
    agree = (CUBE.points() == np.roll(CUBE.points(), 1, axis=1)).mean(axis=1)
    found = (draws == np.roll(draws, 1, axis=1)).mean()
    assert found == pytest.approx(softmax(TABLE @ theta) @ agree, abs=0.03)


def test_chains_run_until_they_reach_counts_far_from_their_start():
    model = LogLinear(
        lambda y, z: y * z[:, 0], Chain(), base=lambda y, z: -gammaln(y + 1), covariates="z"
    )
    draws = model.sample(np.log(5), 600, covariates={"z": [1, 2] * 300}, seed=0).reshape(300, 2)
    assert draws.mean(axis=0) == pytest.approx([5, 25], rel=0.08)
    assert draws.var(axis=0) == pytest.approx([5, 25], rel=0.25)


def test_a_fit_samples_a_described_space_from_its_observations():
    clock = Described(lambda x: [(x, (x + 1) % 5), (x, (x - 1) % 5)])
    model = LogLinear(lambda x: x == 0, clock)
    fit = pr.fit(model, [0, 0, 0, 0, 1, 2, 3, 4])
    assert (fit.sample(400, sweeps=8, seed=0) == 0).mean() == pytest.approx(0.5, abs=0.08)
    with pytest.raises(pr.InputError, match="start="):
        model.sample([0.0], 3)


def test_weights_with_no_finite_sum_are_not_sampled(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_STEPS", 2**9)
    with pytest.raises(pr.EstimateError, match="no finite sum"):
        LogLinear(lambda y: y, Chain()).sample([0.5], 10, seed=0)


WITH_Z = LogLinear(lambda y, z: y * z[:, 0], Chain(0, 1), covariates="z")


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (lambda: pr.fit(RING, SPINS, cliques="2x2"), "'sites', 'pairs', 'all'"),
        (lambda: pr.fit(RING, SPINS, additive(log, CUBE), cliques="all"), "own cliques"),
        (lambda: pr.fit(LogLinear(abs, Chain()), [1, 2], cliques="all"), "list of the whole"),
        (lambda: pr.fit(WITH_Z, {"y": [0, 1], "z": ["low", "high"]}), "columns of 0 and 1"),
        (lambda: pr.fit(WITH_Z, {"y": [0, 1]}), "'z'"),
        (lambda: WITH_Z.sample([1], 2), "conditioned on z"),
        (lambda: WITH_Z.sample([1], 3, covariates={"z": [1, 2]}), "1 or 3 rows"),
        (lambda: RING.sample([1], 2), "field and coupling"),
        (lambda: LogLinear(ring, CUBE, ridge=-1), "ridge"),
        (lambda: pr.fit(LogLinear(ring, CUBE, ridge={"h": 1}), SPINS), "ridge names 'h'"),
        (lambda: LogLinear(ring, Swaps(3), change=ring_change), "Product"),
        (
            lambda: pr.fit(LogLinear(ring, CUBE, change=lambda *a: -ring_change(*a)), SPINS),
            "disagrees",
        ),
        (
            lambda: pr.fit(LogLinear(ring, CUBE, change=lambda x, j, v: v - x[j]), SPINS),
            "each of the 2",
        ),
    ],
)
def test_refusals(run, cause):
    with pytest.raises(pr.InputError, match=cause):
        run()
