import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import networkx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import propriety as pr
from propriety._base.partitions import InMemory
from propriety.fitting import Block, Problem, Rows, single
from propriety.models.fields.network import block, problem
from propriety.models.fields.network import sites as kernel
from propriety.models.fields.network.data import Coded
from propriety.models.fields.network.layout import NetworkLayout
from propriety.models.fields.network.tallies import PairTallies, tally

Ising, Categorical, R = pr.models.Ising, pr.models.CategoricalNetwork, pr.rules
RULES = [R.log, R.brier, R.spherical, R.rps, R.boosting, R.beta(0.5, 2), R.power(0.25)]


@pytest.fixture
def large(monkeypatch):
    """Send small problems down the path of large ones."""

    def switch():
        monkeypatch.setattr(kernel, "_NEWTON", 0)
        monkeypatch.setattr(block, "CELLS", 0)

    return switch


@pytest.mark.parametrize(
    ("key", "coding", "rule", "objective"),
    [
        ("joint_mple_ability10_01", "01", "log", 6537.3096),
        ("joint_mple_ability10_pm1", "pm1", "log", 6537.3096),
        ("ratio_matching_ability10_01", "01", "brier", 2171.7739),
    ],
)
def test_ability(data, reference, cli, tmp_path, key, coding, rule, objective):
    file, known = tmp_path / "ten.csv", reference("fields")[key]
    pd.read_csv(data / "fields/ability.csv").dropna().iloc[:, :10].to_csv(file, index=False)
    options = ["--coding", coding, "--rule", rule, "--variance", "sandwich", "--json"]
    found = json.loads(cli("fit", "ising", file, *options)[1])
    table = pd.DataFrame(found["parameters"])
    assert (found["n"], list(table["name"])) == (1248, known["names"])
    assert found["objective"] == pytest.approx(objective, abs=1e-4)
    assert_allclose(table["estimate"], known["estimate"], atol=1e-7)
    if rule == "log":
        assert_allclose(table["se"], known["se_sandwich"], atol=1e-9)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
@pytest.mark.parametrize("sizes", [(2, 2, 2, 2), (3, 2, 4)])
def test_every_rule_recovers_the_truth_from_the_exact_distribution(truth, rule, sizes):
    known = truth(*sizes)
    assert_allclose(pr.fit(Categorical(), known.rows, rule, weight=known.p).estimate, known.theta)


def test_a_rule_for_each_variable(truth):
    known, rules = truth(3, 2, 4), {"x0": R.rps, "X1": R.boosting, "*": R.brier}
    assert_allclose(pr.fit(Categorical(), known.rows, rules, weight=known.p).estimate, known.theta)
    x = known.sample(500)
    fit = pr.fit(Categorical(), x, rules)
    each = zip([R.rps, R.boosting, R.brier], x.T, fit.conditional(x).values(), strict=True)
    scores = sum(rule.score(outcome, p) for rule, outcome, p in each)
    assert_allclose(fit.score(x), scores)
    assert fit.objective == pytest.approx(scores.sum())


def test_two_variables_give_the_log_odds_ratio_and_woolfs_error():
    rows = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [40, 20, 10, 30]}
    fit = pr.fit(Ising(), rows, frequency="n", variance="sandwich")
    assert fit.estimate[2] == pytest.approx(np.log(6))
    assert fit.se[2] == pytest.approx(np.sqrt(1 / 40 + 1 / 20 + 1 / 10 + 1 / 30))


@pytest.mark.parametrize("rule", [R.log, R.brier, R.boosting], ids=lambda rule: rule.name)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["indicators", "ordinal", "blume-capel"])
def test_the_kernels_agree_with_the_general_path(truth, rule, weighted, kind):
    rng, sizes = np.random.default_rng(0), np.array([2, 3, 2, 3, 4])
    codes, adjacent = truth(*sizes).sample(300).astype(np.int8), ~np.eye(5, dtype=bool)
    adjacent[0, 2] = adjacent[2, 0] = adjacent[1, 4] = adjacent[4, 1] = False
    piece, layout = Coded(codes, Rows.plain(300)), NetworkLayout(sizes, adjacent)
    if weighted:
        rows = Rows(rng.random(300), rng.integers(1, 4, 300) * 1.0)
        piece = Coded(codes, rows, rng.random(codes.shape) < 0.8)
    if kind != "indicators":
        scores, quadratic = {1: (0, 1, 2), 4: (0, 1, 3, 4)}, kind == "blume-capel"
        layout = NetworkLayout(sizes, adjacent, None, scores, quadratic, ("u", "v"))
        piece = Coded(codes, piece.rows, piece.observed, rng.normal(size=(300, 2)) / 2)
    tallies = PairTallies(
        tally(piece, layout), layout, {f"x{j}": range(k) for j, k in enumerate(sizes)}
    )
    problem = kernel.SiteObjective(InMemory([piece]), layout, [rule] * 5, tallies)
    theta = rng.normal(size=layout.size) / (2 if kind == "indicators" else 6)
    general, quick = Problem.totals(problem, theta, 2), problem.totals(theta, 2)
    assert quick.score == pytest.approx(general.score, rel=1e-12)
    assert_allclose(quick.gradient, general.gradient, atol=1e-9)
    assert_allclose(quick.hessian, general.hessian, atol=1e-9)
    assert_allclose(problem.totals(theta, 1, np.float32).gradient, general.gradient, atol=1e-3)
    one = block.blocks_of(piece, layout, [rule] * 5)[0]
    assert_allclose(one.row_gradients(theta), Block.row_gradients(one, theta), atol=1e-12)
    summed = np.zeros_like(general.hessian)
    for term in one.curvatures(theta):
        square = np.einsum("m,mkp,mkq->pq", one.rows.mass, term.design, term.times(term.design))
        summed[np.ix_(term.parameters, term.parameters)] += square
    assert_allclose(summed, Block.totals(one, theta, 2).hessian, atol=1e-9)


@pytest.mark.parametrize("rule", [R.log, R.brier, R.boosting], ids=lambda rule: rule.name)
@pytest.mark.parametrize("sizes", [(2,) * 8, (3, 2, 4, 2)])
def test_the_large_solver_agrees_with_newton(truth, large, rule, sizes):
    x = truth(*sizes, spread=0.5).sample(3000)
    small = pr.fit(Categorical(), x, rule)
    large()
    fit = pr.fit(Categorical(), x, rule)
    assert fit.iterations > small.iterations
    assert fit.objective == pytest.approx(small.objective, rel=1e-12)
    assert_allclose(fit.estimate, small.estimate, atol=1e-5)
    assert_allclose(fit.covariance, small.covariance, atol=1e-6)
    assert fit.optimism == pytest.approx(small.optimism, rel=1e-5)


def test_effect_coding_sums_to_zero_and_is_the_same_model(truth):
    x = truth(3, 2, 4).sample(800)
    plain, effects = (pr.fit(Categorical(coding=c), x, variance="sandwich") for c in ("01", "pm1"))
    # The jackknife's degrees of freedom are approximate, so its tests agree less closely.
    default = [pr.fit(Categorical(coding=c), x).edges().to_columns() for c in ("01", "pm1")]
    assert_allclose(*(np.log(edges["p_value"]) for edges in default), rtol=0.03)
    assert_allclose(effects.score(x), plain.score(x))
    assert_allclose(effects.weights, plain.weights / 4)
    whole = np.pad(plain.couplings[:2, 3:], ((1, 0), (1, 0)))
    whole = whole - whole.mean(axis=0) - whole.mean(axis=1, keepdims=True) + whole.mean()
    assert_allclose(effects.couplings[:2, 3:], whole[1:, 1:])
    assert plain.weights[0, 2] == pytest.approx(2 * np.linalg.norm(whole))
    for one, other in zip(plain.edges().rows, effects.edges().rows, strict=True):
        assert one["p_value"] == pytest.approx(other["p_value"])
        names = [n for n in plain.names if one["from"] in n and one["to"] in n]
        assert one["p_value"] == pytest.approx(plain.wald(names).p_value)


def test_a_given_graph_in_every_form(truth, tmp_path):
    known, pairs = truth(2, 2, 2, 2, chain=True), [("x0", "x1"), ("x2", "x1"), ("x2", "x3")]
    lines = "".join(f"{a},{b}\n" for a, b in pairs)
    (tmp_path / "bare.csv").write_text(lines)
    (tmp_path / "named.csv").write_text("from,to\n" + lines)
    chain = networkx.path_graph(4)
    matrix = networkx.to_pandas_adjacency(networkx.Graph(pairs), ["x1", "x0", "x2", "x3"])
    matrix.to_csv(tmp_path / "matrix.csv")
    files = map(pr.read_table, tmp_path.iterdir())
    edges = pr.fit(Ising(graph=pairs), known.rows).edges()
    tables = [pd.DataFrame(pairs), matrix, edges, *files]
    for graph in [pairs, chain, networkx.to_numpy_array(chain), *tables]:
        fit = pr.fit(Ising(graph=graph), known.rows, weight=known.p)
        assert fit.names[4:] == ["x0:x1", "x1:x2", "x2:x3"]
        assert_allclose(fit.estimate, known.theta[known.theta != 0])
    assert pr.fit(Ising(graph=[]), known.rows).names == ["x0", "x1", "x2", "x3"]


def test_frequencies_weights_and_missing_rows(truth):
    x = truth(2, 2, 2).sample(400)
    whole, (rows, counts) = pr.fit(Ising(), x), np.unique(x, axis=0, return_counts=True)
    tallied = pr.fit(Ising(), rows, frequency=counts)
    more = np.vstack([[1, 1, 1], [0, np.nan, 1], x])
    weighted = pr.fit(Ising(), more, weight=[0] + [1e-60] * 401)
    for fit in (tallied, weighted):
        assert fit.n == 400
        assert_allclose([fit.estimate, fit.se], [whole.estimate, whole.se])
    assert weighted.dropped == 2
    with pytest.raises(pr.InputError, match="Dropped 400 rows with a weight of 0"):
        pr.fit(Ising(), x, weight=np.zeros(400))


def test_labels_and_their_order(truth):
    x = truth(2, 2, 3).sample(400)
    words = {
        "id": np.arange(400),
        "wave": ["first"] * 400,
        "remarks": ["late"] * 5 + [None] * 395,
        "a": np.array(["no", "yes"])[x[:, 0]],
        "b": np.array(["lose", "gain"])[x[:, 1]],
        "c": np.array(["low", "mid", "high"])[x[:, 2]],
    }
    order = {"b": ["lose", "gain"], "c": ["low", "mid", "high"]}
    fit = pr.fit(Categorical(states=order), words, R.rps)
    assert_allclose(fit.estimate, pr.fit(Categorical(), x, R.rps).estimate)
    assert fit.names[:4] == ["a", "b", "c[mid]", "c[high]"]
    assert "Left out 'id'" in fit.notes[0]
    assert "Left out 'wave' and 'remarks'" in fit.notes[1]
    with pytest.raises(pr.InputError, match="rps needs the order of the states of 'c'"):
        pr.fit(Categorical(), words, R.rps)


@pytest.mark.parametrize(
    "settings", [{}, {"select": "ebic"}, {"missing": "impute", "bootstrap": 3}]
)
def test_partitions_give_the_same_fit(truth, settings):
    x = truth(2, 3, 2).sample(600).astype(float)
    x = x[x[:, 1].argsort()]  # So that partitions differ in the states that they hold.
    x[::40, 0] = np.nan
    frame = pd.DataFrame(x, columns=list("abc")).assign(g=np.arange(600) % 50)
    parts = InMemory([frame[:100], frame[100:100], frame[100:]])
    whole, split = (pr.fit(Categorical(**settings), d, cluster="g") for d in (frame, parts))
    assert_allclose(split.estimate, whole.estimate, atol=1e-6)
    if not settings:
        assert_allclose(split.se, whole.se)


def test_threads_do_not_change_the_answer(truth, large, monkeypatch):
    x = truth(*[2] * 6).sample(1500)
    large()
    answers = []
    for threads in "12":
        monkeypatch.setitem(os.environ, "PROPRIETY_THREADS", threads)
        with ThreadPoolExecutor(2) as pool:
            answers += pool.map(lambda _: pr.fit(Ising(), x), range(2))
    for fit in answers[1:]:
        assert_array_equal([fit.estimate, fit.se], [answers[0].estimate, answers[0].se])


@pytest.mark.parametrize("options", [(), ("--select", "ebic")])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda x: 1, "column 'd' is constant"),
        (lambda x: x[:, 1], "'b' and 'd' are identical in"),
        (lambda x: 1 - x[:, 1], "'b' and 'd' are identical or opposite"),
    ],
)
def test_constant_and_identical_columns_are_named(truth, cli, tmp_path, column, message, options):
    x, file = truth(2, 2, 2).sample(200), tmp_path / "rows.csv"
    pd.DataFrame(x, columns=list("abc")).assign(d=column(x)).to_csv(file, index=False)
    status, out, error = cli("fit", "ising", file, *options)
    assert (status, out, error.count("\n")) == (3, "", 1)
    assert message in error


def test_an_empty_cell_is_named_and_the_lasso_goes_on(truth):
    x = truth(2, 2, 2).sample(300)
    x[:, 2] &= x[:, 0]
    with pytest.raises(pr.EstimateError, match=r"no row has 'x0' = 0 with 'x2' = 1.*--select ebic"):
        pr.fit(Ising(bias_reduction=False), x)
    fit = pr.fit(Ising(select="ebic"), x)
    assert 1 < fit.weights[0, 2] < 20
    assert fit.notes[0].endswith("tables hold a 0: x0:x2.")


@pytest.mark.parametrize("rule", [R.log, R.brier, R.boosting], ids=lambda rule: rule.name)
@pytest.mark.parametrize("as_large", [False, True])
def test_separation_that_no_pair_shows(large, rule, as_large):
    x = np.random.default_rng(0).integers(2, size=(600, 6))
    x[:, 3] = x[:, :3].sum(axis=1) >= 2
    if as_large:
        large()
    with pytest.raises(pr.EstimateError, match=r"x0:x3.*separation"):
        pr.fit(Ising(bias_reduction=False), x, rule)
    if rule == R.log:
        fit = pr.fit(Ising(), x)
        assert "the plain estimate does not exist" in fit.notes[0]
        assert 5 < fit.weights[0, 3] < 20


def test_large_but_finite_estimates_are_not_called_separation(truth, large):
    known = truth(*[2] * 5, spread=2.5)
    large()
    assert_allclose(pr.fit(Ising(), known.rows, weight=known.p).estimate, known.theta, atol=1e-3)


@pytest.mark.parametrize("rule", [R.log, R.brier * 1e-6], ids=lambda rule: rule.name)
def test_strong_and_rare_variables_converge_quickly(rule):
    rng = np.random.default_rng(0)
    x = 1.5 * rng.normal(size=(4000, 1)) + rng.logistic(size=(4000, 36)) > np.linspace(
        -2.5, 2.5, 36
    )
    fit = pr.fit(Ising(), x, rule, standard_errors=False)
    assert kernel._FIRST_STEPS < fit.iterations < 45
    nudges = 1e-3 * np.eye(len(fit.estimate))[::111]
    for nudge in [*nudges, *-nudges]:
        assert replace(fit, estimate=fit.estimate + nudge).score(x).sum() > fit.objective


def test_jobs_too_large_for_memory_are_refused_with_their_size(monkeypatch):
    import psutil

    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Memory", (), {"available": 2e9}))
    x = np.random.default_rng(0).integers(2, size=(200, 3000))
    with pytest.raises(pr.InputError, match=r"3,000 variables would need about 3\.6 GB"):
        pr.fit(Ising(), x)
    with pytest.raises(pr.InputError, match=r"11,325 parameters .* 6\.2 GB.*--no-standard-errors"):
        pr.fit(Ising(), x[:, :150])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "'c' must hold two values, but has '2' on line 4"),
        ("--columns a,e", "no column 'e'"),
        ("--columns a", "two or more variables"),
        ("--columns a,d", "--missing impute"),
        ("--columns a,b --rule threshold:0.5", "differentiable"),
        ("--columns a,b --rule z=log", "no column 'z'"),
        ("--columns a,b --rule log --rule brier", "once for each column"),
        ("--columns a,b --states b=0,2", "also holds 1"),
        ("--columns a,b --gamma -1", "gamma must be"),
        ("--columns a,b --gamma 0.5", "only with --select ebic"),
        ("--columns a,b --bootstrap 1", "2 to 100,000"),
    ],
)
def test_bad_input(cli, tmp_path, options, message):
    file = tmp_path / "rows.csv"
    file.write_text("a,b,c,d\n0,0,0,\n0,1,1,\n1,0,2,\n1,1,0,\n,1,1,0\n,0,1,1\n")
    status, _, error = cli("fit", "ising", file, *options.split())
    assert status == 2
    assert message in error


@pytest.mark.parametrize(
    ("coding", "cut", "variance", "most"),
    [
        ("01", 0, "jackknife", 200),
        ("pm1", -1, "jackknife", 200),
        ("01", 1, "sandwich", 200),
        ("01", 0, "sandwich", 1),
    ],
)
def test_single_precision_keeps_the_standard_errors(monkeypatch, coding, cut, variance, most):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(4000, 24)) + 0.5 * rng.normal(size=(4000, 1)) > cut).astype(int)
    options = {"variance": variance, "weight": rng.uniform(1, 3, len(x))}
    monkeypatch.setattr(block, "CELLS", 2**14)
    double = pr.fit(Ising(coding=coding), x, **options)
    monkeypatch.setattr(problem, "_DOUBLE", 0)
    for name, value in {"_TILE": 128, "_CELLS": 1, "_MOST_CANCELLATION": most}.items():
        monkeypatch.setattr(single, name, value)
    found = pr.fit(Ising(coding=coding), x, **options)
    # Too much cancellation sends the fit back to double precision.
    assert np.array_equal(found.covariance, double.covariance) == (most == 1)
    assert_allclose(found.se, double.se, rtol=1e-4)
    assert (
        np.abs((found.covariance - double.covariance) / np.outer(found.se, found.se)).max() < 2e-4
    )
    assert found.optimism == pytest.approx(double.optimism, rel=1e-5)
