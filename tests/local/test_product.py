"""Blocks of variables, count variables and rules that depend on the rest, against brute force."""

import pickle

import networkx as nx
import numpy as np
import pytest
from scipy.special import gammaln, softmax

import propriety as pr
from propriety.local import Chain, Product, Subsets, Swaps, additive
from propriety.rules import brier, log, spherical

STATES = {"a": 2, "b": (1, -1, 0), "c": 2}
P = np.random.default_rng(0).dirichlet(np.ones(12))


def by_hand(blocks, rule_of):
    """Equation 12, from a table with an axis for each variable."""
    table, total = P.reshape(2, 3, 2), np.zeros((2, 3, 2))
    for x in np.ndindex(table.shape):
        for block in blocks:
            given = table[tuple(slice(None) if j in block else x[j] for j in range(3))]
            losses = rule_of(block, x).losses(given.ravel() / given.sum())
            total[x] += losses.reshape(given.shape)[tuple(x[j] for j in block)]
    return total.ravel()


@pytest.mark.parametrize(
    ("cliques", "blocks"),
    [
        ("sites", [(0,), (1,), (2,)]),
        ("pairs", [(0, 1), (0, 2), (1, 2)]),
        ("all", [(0, 1, 2)]),
        ([("c", "a"), "b"], [(0, 2), (1,)]),
        ({"first": {"a", "b"}, "second": [1, 2]}, [(0, 1), (1, 2)]),
        (nx.Graph([("b", "a")]), [(0, 1), (2,)]),
    ],
)
def test_any_blocks(cliques, blocks):
    rule = pickle.loads(pickle.dumps(additive(brier, Product(STATES, cliques))))
    np.testing.assert_allclose(rule.losses(P), by_hand(blocks, lambda *_: brier))
    assert rule.strictly_proper


def test_a_variable_in_no_block_is_conditioned_on():
    assert not additive(log, Product(STATES, [("a", "b")])).strictly_proper


def test_a_rule_may_depend_on_the_conditioning_values():
    def chosen(label):
        _, (b, c) = label
        return {None: log, 1: brier, -1: spherical, 0: 2 * log}[b] * (3 if c else 1)

    def expected(block, x):
        values = (None if j in block else [(0, 1), (1, -1, 0), (0, 1)][j][x[j]] for j in (1, 2))
        return chosen((block, values))

    rule = additive(chosen, Product(STATES, given=["b", "c"]))
    np.testing.assert_allclose(rule.losses(P), by_hand([(0,), (1,), (2,)], expected))
    assert pr.check.proper(rule, samples=40)


def test_a_condition_cannot_make_a_rule_improper_by_reading_its_own_block():
    space = Product([2] * 3, given={"most": lambda x: x.sum(axis=1) >= 2})
    rules = {(j, most): brier if most else log for j in range(3) for most in (False, True)}
    assert pr.check.proper(additive(rules, space), samples=40)


@pytest.mark.parametrize(("absent", "strict"), [([(0, 0)], True), ([(0, 0), (1, 0)], False)])
def test_strictness_follows_the_cliques_that_are_left(absent, strict):
    def weight(label):
        return float((label[0], label[1][1 - label[0]]) not in absent)

    assert additive(log, Product([2, 2], given=[0, 1]), weight).strictly_proper is strict


@pytest.mark.parametrize("cliques", ["sites", "pairs"])
def test_count_variables_give_a_proper_rule(cliques):
    space = Product([Chain(0, 2, weight=lambda y: y + 1), 2, Chain(1, 3)], cliques)
    rule = additive(brier, space)
    assert rule.strictly_proper
    assert pr.check.proper(rule, samples=40)


def test_endless_counts_have_the_pair_rule_on_each():
    def log_weight(x):
        return x @ [0.3, 1.1] - 0.2 * x.prod(axis=1) - gammaln(x + 1).sum(axis=1)

    rule = additive(log, Product([Chain(weight=lambda y: y + 1)] * 2))
    x = np.array([[0, 4], [7, 1]])
    for point, score in zip(x, rule.score_unnormalised(x, log_weight), strict=True):
        each = [
            pr.local.pair().score_unnormalised(
                [point[j]],
                lambda y, j=j, p=point: log_weight(np.where(np.eye(2)[j], y[:, None], p)),
            )
            for j in range(2)
        ]
        assert score == pytest.approx(np.sum(each))


@pytest.mark.parametrize(
    "space",
    [
        Product([2, Chain(0, 2), 3], [(0, 1), (1, 2)]),
        Swaps(3),
        Chain(0, 4),
        Subsets([(0, 1, 2), (2, 3), (2, 4), (0, 4)]),
    ],
    ids=repr,
)
def test_a_sweep_keeps_the_distribution(space):
    rng = np.random.default_rng(0)
    p = softmax(rng.normal(size=space.size))

    def choose(held):
        where = space.positions(held.points.reshape(-1, *space.shape))
        odds = p[where].reshape(held.points.shape[:2])
        return held.points[
            np.arange(len(odds)), (odds / rng.exponential(size=odds.shape)).argmax(1)
        ]

    points = space.points()[rng.choice(space.size, 5000, p=p)]
    start = points.copy()
    for _ in range(4):
        space.sweep(points, choose, rng)
    counts = np.bincount(space.positions(points), minlength=space.size)
    assert ((counts - 5000 * p) ** 2 / (5000 * p)).sum() < space.size + 5 * np.sqrt(space.size)
    assert (points != start).mean() > 0.2


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Product(STATES, "3x3"), "'sites', 'pairs', 'all'"),
        (lambda: Product(STATES, []), "'sites', 'pairs', 'all'"),
        (lambda: Product(STATES, [("a", "z")]), "No variable is called 'z'"),
        (lambda: Product(STATES, [("a", "a")]), "each once"),
        (lambda: Product([2] * 21, "all"), "has more"),
        (lambda: Product([2] * 30, [range(25)]), "smaller blocks"),
        (lambda: Product([2, Chain()], "all"), "endless"),
        (lambda: Product([2] * 1000, "pairs"), "too many pairs"),
        (lambda: Product([2, Chain()], given=[1]), "is a count"),
        (lambda: Product([2] * 30, given=range(30)), "kinds of clique"),
        (lambda: Product([2, 2], given={"x": lambda x: x}).neighbours((0, 0)), "True or False"),
        (lambda: Swaps(3).with_cliques("pairs"), "Only a Product"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(pr.InputError, match=cause):
        make()
