"""Additive rules, against sums written out by hand and the identities of section 2."""

import itertools
import pickle

import networkx as nx
import numpy as np
import pytest

import propriety as pr
from propriety.local import Chain, Described, Product, Subsets, Swaps, additive, cliques, edges
from propriety.rules import beta, boosting, brier, log, power, spherical, threshold


def quotes(outcomes, count=4):
    return np.random.default_rng(outcomes).dirichlet(np.full(outcomes, 3), count)


def after(y):
    return y + 1


RULES = [
    additive([log, spherical, beta(2, 1)], [(0, 1, 2), (2, 3, 4), (4, 0)], [1, 2, 3]),
    additive(boosting, nx.wheel_graph(5)),
    additive(beta(1, 3), Chain(2, 6, after)),
    additive({0: brier, 1: beta(0, 2)}, Product([2, 3])),
    additive(beta(3, 1), Swaps(3, "all"), {(0, 1): 1, (0, 2): 2, (1, 2): 0.5}),
    2 * additive(log, [(0, 1), (2, 3)], [1, 3]) + additive(brier, Subsets([(1, 2)], range(4))),
]


@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_a_rule_is_the_gradient_of_its_homogeneous_entropy(rule):
    alpha = 5 * quotes(rule.outcomes)[0]

    def score(a):
        return rule.losses(a / a.sum())

    def entropy(a):
        return a @ score(a)

    steps = 1e-5 * np.eye(len(alpha))
    gradient = [(entropy(alpha + h) - entropy(alpha - h)) / 2e-5 for h in steps]
    jacobian = np.array([(score(alpha + h) - score(alpha - h)) / 2e-5 for h in steps])
    np.testing.assert_allclose(gradient, score(alpha), atol=1e-7)
    np.testing.assert_allclose(jacobian, jacobian.T, atol=1e-6)  # Corollary 2.5.
    np.testing.assert_allclose(jacobian @ alpha, 0, atol=1e-6)  # The key equation.
    joined = nx.to_numpy_array(rule.graph, rule.points) + np.eye(len(alpha))
    np.testing.assert_array_equal(abs(jacobian) > 1e-8, joined > 0)
    assert rule.strictly_proper
    assert pr.check.strictly_proper(rule, samples=100)


@pytest.mark.parametrize("rule", RULES, ids=repr)
@pytest.mark.parametrize("shift", [0, 500, -800])
def test_all_routes_agree_and_no_constant_matters(rule, shift):
    p, size = quotes(rule.outcomes)[0], rule.outcomes
    table = dict(zip(rule.points, np.log(p) + shift, strict=True))

    def log_weight(points):
        return [table[tuple(x) if np.ndim(x) else x] for x in points.tolist()]

    losses, weights = rule.losses(p), np.tile(np.log(p) + shift, (size, 1))
    np.testing.assert_allclose(rule.score_unnormalised(rule.points, log_weight), losses, 1e-11)
    score, gradient, hessian = pickle.loads(pickle.dumps(rule)).from_log_weights(
        range(size), weights
    )
    np.testing.assert_allclose(score, losses, 1e-11)
    step = 1e-4 * np.cos(np.arange(size))
    up, down = (rule.from_log_weights(range(size), weights + h) for h in (step, -step))
    np.testing.assert_allclose((up.score - down.score) / 2, gradient @ step, atol=1e-10)
    np.testing.assert_allclose((up.gradient - down.gradient) / 2, hessian @ step, atol=1e-10)


def test_equation_7_by_hand():
    p = quotes(4)[0]
    rule = additive({(0, 1, 2): log, (2, 3): brier}, [{0, 1, 2}, {2, 3}], weight=len)
    first, second = -3 * np.log(p[:3] / p[:3].sum()), 2 * (p[:1:-1] / p[2:].sum()) ** 2
    np.testing.assert_allclose(rule.losses(p), np.r_[first, 0] + np.r_[0, 0, second])


def test_example_4_1_by_hand():
    p, m = quotes(5)[0], 2.5
    v = p[1:] / p[:-1]
    entropy, slope = -(v**m) / (m * (m - 1)), -(v ** (m - 1)) / (m - 1)
    found = additive(power(m), Chain(0, 4)).score_unnormalised(range(5), lambda y: np.log(p[y]))
    np.testing.assert_allclose(found, np.r_[0, slope] + np.r_[entropy - v * slope, 0])


def test_pseudo_likelihood_and_ratio_matching():
    p = quotes(8)[0].reshape(2, 2, 2)
    given_rest = np.array([p / p.sum(axis=i, keepdims=True) for i in range(3)]).reshape(3, 8)
    cube = Product([2] * 3)
    np.testing.assert_allclose(additive(log, cube).losses(p.ravel()), -np.log(given_rest).sum(0))
    np.testing.assert_allclose(
        additive(brier, cube).losses(p.ravel()), ((1 - given_rest) ** 2).sum(0)
    )


def test_cliques_edges_and_labels():
    graph = nx.Graph([("a", "b"), ("b", "c"), ("a", "c"), ("c", "d")])
    assert cliques(graph).subsets == [("a", "b", "c"), ("c", "d")]
    assert len(edges(graph).subsets) == 4
    rule, p = additive(log, graph), [0.1, 0.2, 0.3, 0.4]
    assert nx.utils.edges_equal(rule.graph.edges, graph.edges)
    assert rule.neighbours("d") == ["c"]
    assert rule.score("d", p) == pytest.approx(np.log(7 / 4))
    assert rule.mean_score(["d"], [p[::-1]], labels=list("dcba")) == pytest.approx(np.log(7 / 4))
    mixed = additive(log, [(("a", 1), ("b", 2)), (("b", 2), ("c", 3))])
    assert mixed.neighbours(("a", 1)) == [("b", 2)]


@pytest.mark.parametrize("points", [("lo", "mid", "hi"), (1, 2, 3), (0, 1, 2)])
def test_columns_are_matched_to_points_by_name(points):
    rule = additive(log, [points[:2], points[1:]])
    cases = [points[0], points[2]], [[0.5, 0.3, 0.2]] * 2
    due = (np.log(5 / 2) + np.log(8 / 5)) / 2
    assert rule.score(*cases, labels=points[::-1]).mean() == pytest.approx(due)
    assert rule.mean_score(*cases, labels=points[::-1]) == pytest.approx(due)
    assert pr.evaluate(*cases, rule=rule, labels=points[::-1]).score == pytest.approx(due)
    if points[0]:
        mixed = (log + rule).score(*cases, labels=points[::-1]).mean()
        assert mixed == pytest.approx(due + np.log(10) / 2)


def test_multiples_and_sums_keep_their_points():
    one, p = additive(log, Chain(1, 3)), [0.2, 0.3, 0.5]
    other = additive(brier, [(1, 3), (2,)])
    assert (one * 2 + other / 2).score(1, p) == pytest.approx(2 * np.log(2.5) + (5 / 7) ** 2 / 2)
    assert (one + other).neighbours(1) == [2, 3]
    endless = additive(log, Chain()) + additive(brier, Chain(weight=after))
    np.testing.assert_allclose(endless.losses([0.5, 0.5]), np.log(2) + 0.25)
    with pytest.raises(pr.InputError, match="one space"):
        one + additive(log, Chain(0, 2))


@pytest.mark.parametrize(
    ("rule", "strict"),
    [
        (additive(log, [(0, 1), (2, 3)]), False),
        (additive(log, Subsets([(0, 1)], range(3))), False),
        (additive(log, [(0, 1), (1, 2)], [1, 0]), False),
        (additive([log, threshold(0.5)], [(0, 1), (1, 2)]), False),
        (additive([log, log, threshold(0.5)], [(0, 1), (1, 2), (0, 2)]), True),
        (additive(log, Chain()), True),
        (additive(log, Chain(None)), True),
        (additive(log, Chain(0, 10**12)), True),
        (additive(log, Chain(weight=lambda y: y != 5)), False),
        (additive(log, Product([2] * 100)), True),
        (additive(log, Product([2, 2]), [1, 0]), False),
        (additive(log, Swaps(20)), True),
        (additive(log, Swaps(20, "all"), lambda pair: pair[0] == 0), True),
        (additive(log, Swaps(20), lambda pair: pair[0] != 7), False),
    ],
)
def test_strictness_is_connectedness(rule, strict):
    assert rule.strictly_proper is strict


def test_zeros_can_cut_the_graph():
    rule = additive(brier, nx.path_graph(3))
    assert rule.divergence([0.5, 0, 0.5], [0.9, 0, 0.1]) == 0
    assert rule.divergence([0.5, 0.01, 0.49], [0.9, 0.01, 0.09]) > 0


def test_spaces_too_large_to_list():
    order = np.random.default_rng(0).permutation(30)
    rule = additive(log, Swaps(30))
    assert len(rule.neighbours(order)) == 29
    found = rule.score_unnormalised([order], lambda r: r @ np.arange(30.0) / 10)
    assert found == pytest.approx(np.logaddexp(0, -np.diff(order) / 10).sum())
    with pytest.raises(pr.InputError, match="list of the whole space"):
        _ = rule.graph


def test_a_described_lattice_with_two_kinds_of_clique():
    def along(step):
        return lambda x: [(x, np.add(x, step)), (x, np.subtract(x, step))]

    plane = Described({"across": along((1, 0)), "up": along((0, 1))}, 2, connected=True)
    rule = additive({"across": log, "up": brier}, plane)
    found = rule.score_unnormalised([(0, 0)], lambda x: -abs(x).sum(axis=1) * np.log(3))
    assert found == pytest.approx(2 * np.log(4 / 3) + 2 / 16)
    assert rule.strictly_proper
    assert not additive({"across": log, "up": threshold(0.5)}, plane).strictly_proper
    assert set(rule.neighbours((5, 5))) == {(4, 5), (6, 5), (5, 4), (5, 6)}


def test_a_rule_with_no_derivative_still_scores():
    rule, p = additive(threshold(0.5), [(0, 1, 2)]), np.array([0.2, 0.5, 0.3])
    np.testing.assert_allclose(rule.losses(p), [1, 0, 0.5])
    np.testing.assert_allclose(
        rule.score_unnormalised(range(3), lambda y: np.log(p[y])), [1, 0, 0.5]
    )


def test_swaps_join_exactly_the_transpositions():
    graph = additive(log, Swaps(4, "all")).graph
    for a, b in itertools.combinations(graph, 2):
        assert graph.has_edge(a, b) == (np.not_equal(a, b).sum() == 2)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: additive(log, [0, 1]), "subsets of points"),
        (lambda: additive(log, [(0, 0, 1)]), "repeats a point"),
        (lambda: additive(log, nx.DiGraph([(0, 1)])), "undirected"),
        (lambda: additive(3, [(0, 1)]), "Rule"),
        (lambda: additive([log], [(0, 1), (1, 2)]), "one rule for each"),
        (lambda: additive({(0, 2): log}, [(0, 1)]), "no clique's label"),
        (lambda: additive(log, [(0, 1)], -1), "not negative"),
        (lambda: additive(log, [(0, 1)], 0), "positive weight"),
        (lambda: additive(log, [(0, 1)]).losses([0.2, 0.3, 0.5]), "every point"),
        (lambda: additive(log, Chain()).score_unnormalised([-1], abs), "not in the integers"),
        (lambda: additive(log, Chain()).score_unnormalised([1], lambda y: y * np.nan), "NaN"),
        (lambda: additive(log, Chain()).score_unnormalised([1], np.sum), "wrong shape"),
        (lambda: Swaps(3).neighbours((0, 0, 1)), "not in the permutations"),
        (lambda: Described(lambda x: [(x, x + 1)]).neighbours(3), "disagree"),
        (lambda: Described([(0, 1)]), "function of one point"),
        (lambda: Product([1, 2]), "two or more"),
        (lambda: Chain(3, 3), "larger one"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(pr.InputError, match=cause):
        call()
