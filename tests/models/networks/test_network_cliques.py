"""Cliques larger than one variable, and bias reduction, against sums written out in full."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import logsumexp, softmax

import propriety as pr
from propriety.fitting import Block, Rows
from propriety.models.fields.network import sites
from propriety.models.fields.network.layout import NetworkLayout
from propriety.models.fields.network.whole_space import Space, WholeSpaceBlock

Ising, Categorical, R = pr.models.Ising, pr.models.CategoricalNetwork, pr.rules
RULES = [R.log, R.brier, R.spherical, R.boosting, R.brier + R.log]


def statistics(rows, sizes, edges):
    marks = [[rows[..., a] == x for x in range(1, k)] for a, k in enumerate(sizes)]
    both = [x & y for a, b in edges for x in marks[a] for y in marks[b]]
    return np.stack([*itertools.chain(*marks), *both], axis=-1) * 1.0


def conditionals(x, sizes, edges, groups):
    """For each clique: the statistics of each row at each of its points, and the row's point."""
    for group in map(list, groups):
        shape = [sizes[a] for a in group]
        points = np.repeat(x[:, None], np.prod(shape), axis=1)
        points[:, :, group] = list(itertools.product(*map(range, shape)))
        yield statistics(points, sizes, edges), np.ravel_multi_index(x[:, group].T, shape)


def steepest(function, theta):
    """The largest slope of a function, by central differences."""
    steps = 1e-5 * np.eye(len(theta))
    return max(abs(function(theta + step) - function(theta - step)) for step in steps) / 2e-5


SIZES, EDGES = (2, 3, 2, 2), [(0, 1), (1, 2)]
GROUPS = {"sites": [[0], [1], [2], [3]], "pairs": [*EDGES, [3]], "all": [range(4)]}


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
@pytest.mark.parametrize("cliques", ["pairs", "all"])
def test_the_estimate_minimises_the_score_on_the_cliques(truth, cliques, rule):
    x = truth(*SIZES, chain=True).sample(400)
    fit = pr.fit(Categorical(graph=EDGES), x, rule, cliques=cliques)
    parts = list(conditionals(x, SIZES, EDGES, GROUPS[cliques]))

    def scores(theta):
        return sum(rule.from_log_weights(seen, t @ theta, 0).score for t, seen in parts)

    assert_allclose(fit.score(x), scores(fit.estimate))
    assert fit.objective == pytest.approx(scores(fit.estimate).sum())
    assert steepest(lambda theta: scores(theta).sum(), fit.estimate) < 1e-5
    assert_allclose(fit.se, pr.fit(Categorical(graph=EDGES), x).se, rtol=0.5)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_the_whole_space_kernel_agrees_with_the_general_path(truth, rule):
    rng, layout = (
        np.random.default_rng(0),
        NetworkLayout(np.array([3, 2, 4]), ~np.eye(3, dtype=bool)),
    )
    rows = Rows(rng.random(50), rng.integers(1, 4, 50) * 1.0)
    block = WholeSpaceBlock(truth(3, 2, 4).sample(50), rows, Space(layout), rule)
    theta = rng.normal(size=layout.size) / 2
    quick, general = block.totals(theta, 2), Block.totals(block, theta, 2)
    assert quick.score == pytest.approx(general.score, rel=1e-12)
    assert_allclose(quick.gradient, general.gradient, rtol=1e-9, atol=1e-9)
    assert_allclose(quick.hessian, general.hessian, rtol=1e-7, atol=1e-6)
    assert_allclose(block.row_gradients(theta), Block.row_gradients(block, theta), atol=1e-10)


def test_whole_rows_of_ten_ability_items_give_maximum_likelihood(data, cli, tmp_path):
    frame = pd.read_csv(data / "fields/ability.csv").dropna().iloc[:, :10].astype(int)
    frame.to_csv(file := tmp_path / "ten.csv", index=False)
    found = json.loads(cli("fit", "ising", file, "--cliques", "all", "--json")[1])
    pairs, points = list(itertools.combinations(range(10), 2)), np.indices([2] * 10).reshape(10, -1)
    every, seen = (statistics(x, [2] * 10, pairs) for x in (points.T, frame.to_numpy()))
    best = optimize.root(lambda t: softmax(every @ t) @ every - seen.mean(axis=0), np.zeros(55)).x
    assert_allclose([row["estimate"] for row in found["parameters"]], best, atol=1e-6)
    assert found["objective"] == pytest.approx((logsumexp(every @ best) - seen @ best).sum())


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (21, "--cliques all", "may hold up to 1,048,576"),
        (20, "--cliques all --rule boosting", "log, brier and spherical rules have no such limit"),
        (3, "--cliques 2x2", "'sites', 'pairs' and 'all'"),
        (3, "--cliques pairs --select ebic", "need complete rows and a given graph"),
        (3, "--cliques pairs --rule q0=brier", "take one rule"),
        (3, "--bias-reduction --rule brier", "derived for the log rule"),
        (3, "--bias-reduction --select ebic", "needs a given graph"),
    ],
)
def test_refusals(cli, tmp_path, columns, options, message):
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(100, columns)))
    frame.rename(columns="q{}".format).to_csv(file := tmp_path / "rows.csv", index=False)
    status, _, error = cli("fit", "ising", file, *options.split())
    assert status == 2
    assert message in error


@pytest.mark.parametrize("cliques", ["sites", "pairs", "all"])
def test_bias_reduction_of_one_table_adds_a_half_to_each_cell(cliques):
    rows = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [400, 70, 90, 0]}
    fit, cells = pr.fit(Ising(), rows, frequency="n", cliques=cliques), np.array(rows["n"]) + 0.5
    assert fit.estimate[2] == pytest.approx(np.log(cells) @ [1, -1, -1, 1], abs=1e-6)
    assert fit.se[2] == pytest.approx(np.sqrt((1 / cells).sum()), rel=0.01)
    assert fit.se[0] == pytest.approx(np.sqrt((1 / cells[[0, 2]]).sum()), rel=0.01)


@pytest.mark.parametrize(
    ("cliques", "large"), [("sites", False), ("sites", True), ("pairs", False), ("all", False)]
)
def test_bias_reduction_is_firths_penalty_on_each_clique(truth, monkeypatch, cliques, large):
    monkeypatch.setattr(sites, "_NEWTON", 0 if large else 600)
    x, weight = truth(*SIZES, chain=True, spread=1.2).sample(40), np.linspace(0.5, 1.5, 40)
    fit = pr.fit(Categorical(graph=EDGES), x, weight=weight, cliques=cliques)
    parts = list(conditionals(x, SIZES, EDGES, GROUPS[cliques]))

    def penalised(theta):
        total = 0.0
        for t, seen in parts:
            p = softmax(t @ theta, axis=1)
            centred = (t - p[:, None] @ t)[..., np.ptp(t, axis=1).any(axis=0)]
            information = np.einsum("m,mk,mkp,mkq->pq", weight, p, centred, centred)
            total -= weight @ np.log(p[np.arange(40), seen]) + np.linalg.slogdet(information)[1] / 2
        return total

    assert fit.bias_reduced
    assert steepest(penalised, fit.estimate) < 1e-5
    assert fit.objective == pytest.approx(weight @ fit.score(x))


@pytest.mark.parametrize(
    ("cell", "option", "reduced"),
    [
        (4, [], True),
        (5, [], False),
        (4, ["--no-bias-reduction"], False),
        (5, ["--bias-reduction"], True),
    ],
)
def test_when_bias_is_reduced_the_headline_says_so(cli, tmp_path, cell, option, reduced):
    (file := tmp_path / "rows.csv").write_text(f"a,b,n\n0,0,50\n0,1,20\n1,0,10\n1,1,{cell}\n")
    command = ["fit", "ising", file, "--frequency", "n", *option]
    assert ("with bias reduction" in cli(*command)[1].splitlines()[0]) == reduced
    found = json.loads(cli(*command, "--json", "--save", tmp_path / "fit")[1])
    assert found["bias_reduced"] == pr.load(tmp_path / "fit").bias_reduced == reduced
    cells = np.array([50, 20, 10, cell]) + reduced / 2
    assert found["edges"][0]["weight"] == pytest.approx(np.log(cells) @ [1, -1, -1, 1])


def test_rare_symptoms_have_intervals_that_cover():
    rng, points = np.random.default_rng(0), np.indices([2] * 6).reshape(6, -1).T
    pairs = list(itertools.combinations(range(6), 2))
    theta = np.array([*np.linspace(-3, -1.5, 6), *(1.0 * (b == a + 1) for a, b in pairs)])
    p, covered = softmax(statistics(points, [2] * 6, pairs) @ theta), []
    for _ in range(40):
        lower, upper = pr.fit(Ising(), points, frequency=rng.multinomial(150, p)).interval().T
        covered.append((lower < theta) & (theta < upper))
    assert 0.93 < np.mean(covered) < 0.99


def test_clusters_and_resamples_only_widen_the_errors_of_a_sparse_fit(truth):
    x = truth(2, 2, 2).sample(150)
    x[:, 2] &= x[:, 0]
    once, copies = pr.fit(Ising(), x), np.repeat(x, 4, axis=0)
    clustered = pr.fit(Ising(), copies, cluster=np.repeat(np.arange(150), 4))
    assert clustered.se[3] == pytest.approx(once.se[3], rel=0.15)
    assert clustered.se[4] > 1.4  # The empty cell, which has no residual.
    resampled = pr.fit(Ising(bootstrap=40), x)
    assert resampled.bootstrap.se[4] < resampled.se[4] == once.se[4]


def test_collinear_columns_have_no_estimate_even_with_bias_reduction():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.eye(3)[rng.integers(3, size=200)], rng.integers(2, size=200)])
    with pytest.raises(pr.EstimateError, match="'x0', 'x1' and 'x2' are collinear"):
        pr.fit(Ising(), x)
