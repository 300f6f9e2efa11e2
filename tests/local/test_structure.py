"""Section 5 of the paper, against its definitions worked by brute force."""

import itertools

import networkx as nx
import numpy as np
import pytest

import propriety as pr
from propriety import local
from propriety.rules import brier, log, power, spherical

PATH = nx.path_graph(9)


def example_5_1(x, p):
    return (1 - p[2]) ** 2 if x == 2 else (1 - p[0] - p[1]) ** 2


def pair_brier(x, p):
    return sum((p[y] / (p[x] + p[y])) ** 2 for y in (x - 1, x + 1) if 0 <= y < len(p))


def homogeneous_entropy(rule, alpha):
    return alpha @ rule._losses(alpha / alpha.sum())


@pytest.mark.parametrize(
    ("family", "first"), [(nx.empty_graph, 3), (nx.path_graph, 7), (nx.hypercube_graph, 6)]
)
def test_condition_5_1_starts_to_hold_where_it_should(family, first):
    sizes = range(1, first + 2)
    assert [local.separated(family(n)) for n in sizes] == [n >= first for n in sizes]


def test_example_5_1_fails_the_condition():
    graph = nx.Graph({1: [2], 3: []})
    assert local.relatives(graph) == {1: {1, 2}, 2: {1, 2}, 3: {3}}
    assert local.separated(graph) is False
    assert local.separating_points(graph) is None
    with pytest.raises(pr.InputError, match=r"λ must be constant.*Condition 5\.1 fails"):
        local.split(example_5_1, graph)
    with pytest.raises(pr.InputError, match="key local"):
        local.expansion(example_5_1, graph)


@pytest.mark.parametrize("seed", range(20))
def test_directed_systems_against_the_definitions(seed):
    graph = nx.gnp_random_graph(7, 0.25, seed=seed, directed=True)
    near = {x: {x, *graph[x]} for x in graph}
    rho = {y: {x for x in graph if any({x, y} <= n for n in near.values())} for y in graph}
    good = [(a, b) for a in rho for b in rho if not rho[a] & rho[b] and len(rho[a] | rho[b]) < 7]
    assert local.relatives(graph) == local.relatives(list(near.values())) == rho
    assert local.separating_points(near) in (good or [None])
    assert nx.utils.graphs_equal(local.symmetric_core(near), graph.to_undirected(reciprocal=True))


def test_large_graphs_and_spaces():
    assert local.separated(nx.path_graph(20_000))
    assert not local.separated(nx.star_graph(3000))
    assert [local.separated(local.Product([2] * d)) for d in (5, 6)] == [False, True]


@pytest.mark.parametrize(
    "mixture",
    [
        0.7 * log + local.additive(brier, PATH),
        lambda x, p: -0.7 * np.log(p[x]) + pair_brier(x, p),
        lambda x, p: -0.7 * np.log(p[x] / p.sum()) + pair_brier(x, p),  # Equation 19 would give 0.
    ],
)
def test_a_planted_mixture_is_split_into_its_parts(mixture):
    parts = local.split(mixture, PATH)
    p = np.random.default_rng(0).dirichlet(np.ones(9), 5)
    assert parts.log_multiple == pytest.approx(0.7, abs=1e-10)
    expected = [[pair_brier(x, row) for x in range(9)] for row in p]
    np.testing.assert_allclose(parts.key.losses(p), expected, atol=1e-9)
    assert parts.key.proper
    assert parts.key.strictly_proper
    assert parts.points == local.separating_points(PATH)
    a = np.arange(1.0, 10)
    terms = local.expansion(parts.key, PATH).entropy(a)
    assert terms == pytest.approx({(i, i + 1): a[i] * a[i + 1] / (2 * i + 3) for i in range(8)})


def test_either_part_may_be_absent_or_the_key_improper():
    assert local.split(local.additive(power(2), PATH), PATH).log_multiple == 0
    assert local.split(log + local.additive(power(1), PATH), PATH).key.proper
    alone = local.split(3 * log, nx.empty_graph(3))
    assert alone.log_multiple == pytest.approx(3, abs=1e-10)
    assert (alone.key.proper, alone.key.strictly_proper) == (True, False)
    outweighed = local.split(lambda x, p: -np.log(p[x]) - 0.2 * pair_brier(x, p), PATH)
    assert outweighed.log_multiple == pytest.approx(1, abs=1e-10)
    assert not outweighed.key.proper


def test_a_split_may_exist_without_the_condition_or_under_arrows():
    short = local.split(0.7 * log + local.additive(log, nx.path_graph(5)), nx.path_graph(5))
    assert (short.log_multiple, short.points) == (pytest.approx(0.7), None)
    arrows = nx.DiGraph(PATH)
    arrows.add_edge(0, 2)
    assert local.split(2 * log + local.additive(log, PATH), arrows).log_multiple == pytest.approx(2)


@pytest.mark.parametrize(
    ("score", "graph", "cause"),
    [
        (brier, PATH, "must be local"),
        (lambda x, p: -p[x], PATH, "must be proper"),
        (brier, nx.complete_graph(4), "every two points are relatives"),
        (local.additive(log, PATH), nx.path_graph(8), "scores 9 outcomes"),
    ],
)
def test_split_refuses_what_the_theorem_does_not_cover(score, graph, cause):
    with pytest.raises(pr.InputError, match=cause):
        local.split(score, graph)


@pytest.mark.parametrize(("part", "regular"), [(spherical, True), (log, True), (power(2), False)])
def test_mobius_terms_against_equation_25(part, regular):
    graph = nx.Graph([(0, 1), (1, 2), (0, 2), (2, 3), (1, 3), (3, 4), (4, 0)])
    graph.add_node(5)
    rule = local.additive(part, graph)
    found = local.expansion(rule, graph)
    assert (found.regular, found.reference) == (regular, 0 if regular else 1)
    alpha = np.random.default_rng(1).uniform(0.5, 3, 6)
    subsets = [b for size in range(7) for b in itertools.combinations(range(6), size)]
    rest = 1e-30 if regular else 1
    eta = {
        a: homogeneous_entropy(rule, np.where(np.isin(range(6), a), alpha, rest)) for a in subsets
    }
    collected = dict.fromkeys(found.cliques, 0.0)
    for b in subsets:
        term = sum((-1) ** (len(b) - len(a)) * eta[a] for a in subsets if set(a) <= set(b))
        if len(b) < 4:
            assert found.mobius(b, alpha) == pytest.approx(term, abs=1e-11)
        if holders := [c for c in found.cliques if set(b) <= set(c)]:
            collected[holders[0]] += term
        else:
            assert term == pytest.approx(0, abs=1e-11)
    terms = found.entropy(alpha)
    assert terms == pytest.approx(collected, abs=1e-11)
    assert sum(terms.values()) == pytest.approx(homogeneous_entropy(rule, alpha))
    scaled = found.entropy(7 * alpha)
    assert (scaled == pytest.approx({c: 7 * h for c, h in terms.items()})) is regular
    for x in graph:
        step = 1e-5 * np.eye(6)[x]
        up, down, slopes = (
            *map(found.entropy, [alpha + step, alpha - step]),
            found.score(x, alpha),
        )
        assert slopes == pytest.approx({c: (up[c] - down[c]) / 2e-5 for c in slopes}, abs=1e-7)
        assert sum(slopes.values()) == pytest.approx(rule._losses(alpha / alpha.sum())[x])


def test_terms_need_not_be_concave():
    triangle = nx.complete_graph(3)
    found = local.expansion(brier, triangle)
    ends = np.array([[1, 1, 1e-3], [1e-3, 1e-3, 1]])
    h = [found.mobius(triangle, a) for a in (*ends, ends.mean(axis=0))]
    assert h[2] < (h[0] + h[1]) / 2 - 0.1


def test_cost_follows_the_cliques():
    calls = []

    def counted(x, p):
        calls.append(x)
        return pair_brier(x, p)

    found = local.expansion(counted, nx.path_graph(40))
    calls.clear()
    assert len(found.entropy(np.ones(40))) == 39
    assert len(calls) < 3 * 40
    two = local.additive(log, [range(30), range(25, 60)])
    assert len(local.expansion(two, two).entropy(np.ones(60))) == 2


def test_expansion_refusals():
    graph = nx.path_graph("abc")
    with pytest.raises(pr.InputError, match="0 for a regular entropy"):
        local.expansion(local.additive(power(1), graph), graph, reference=0)
    with pytest.raises(pr.InputError, match="split"):
        local.expansion(log, graph)
    with pytest.raises(pr.InputError, match="not proper"):
        local.expansion(lambda x, p: p[0] / (p[0] + p[1]) if x < 2 else 0, graph).score(
            "a", [1] * 3
        )
    found = local.expansion(pair_brier, graph)
    with pytest.raises(pr.InputError, match="3 positive"):
        found.entropy([1, 0, 1])
    with pytest.raises(pr.InputError, match="not a point"):
        found.score("d", [1, 1, 1])
