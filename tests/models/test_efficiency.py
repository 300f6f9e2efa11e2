"""The efficiency of built-in models, against the same models written out as log-linear ones."""

import networkx as nx
import numpy as np
import pytest
from scipy.special import gammaln

import propriety as pr
from propriety.local import Chain, Product, additive
from propriety.models import (
    CategoricalNetwork,
    Counts,
    Ising,
    Lattice,
    LogLinear,
    asymptotic_efficiency,
)

CLIQUES, RULES = ["sites", "pairs", "all"], ["log", "brier"]
RNG = np.random.default_rng(0)


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours.bound, theirs.bound, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(ours.covariance, theirs.covariance, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(("coding", "states"), [("01", (0, 1)), ("pm1", (-1, 1))])
def test_ising(coding, states):
    i, j = np.triu_indices(4, 1)
    own, theta = (
        LogLinear(lambda x: np.c_[x, x[:, i] * x[:, j]], Product([states] * 4)),
        RNG.normal(size=10) / 2,
    )
    found = asymptotic_efficiency(Ising(coding=coding), theta, RULES, cliques=CLIQUES)
    assert_same(found, asymptotic_efficiency(own, theta, RULES, cliques=CLIQUES))
    assert found.rules[4] == "log on all"
    assert found.overall[4] == pytest.approx(1)
    assert found.overall[1] < found.overall[0] < 1


def test_pairs_are_those_on_the_graphs_edges():
    graph = nx.path_graph("abcd")
    own = LogLinear(lambda x: np.c_[x, x[:, 1:] * x[:, :-1]], Product(dict.fromkeys("abcd", 2)))
    true = {"a": 0.1, "b": -1, "c": 0.5, "d": 0, "a:b": 1, "b:c": 2, "c:d": -1}
    found = asymptotic_efficiency(Ising(graph=graph), true, "brier", cliques="pairs")
    assert_same(found, asymptotic_efficiency(own, list(true.values()), "brier", cliques=graph))


def test_a_categorical_network_takes_its_states_from_data():
    def statistics(x):
        a = x[:, :1] == [1, 2]
        return np.c_[a, x[:, 1], a * x[:, 1:]]

    theta, data = RNG.normal(size=5), {"a": list("xyzx"), "b": [0, 1, 1, 0]}
    found = asymptotic_efficiency(CategoricalNetwork(), theta, RULES, data=data)
    assert_same(found, asymptotic_efficiency(LogLinear(statistics, Product([3, 2])), theta, RULES))


def test_a_small_lattice():
    def statistics(x):
        z = x.reshape(-1, 2, 3)
        return np.c_[x.sum(1), (z[:, 0] * z[:, 1]).sum(1) + (z[..., 1:] * z[..., :-1]).sum((1, 2))]

    own, squares = LogLinear(statistics, Product([2] * 6)), [(0, 1, 3, 4), (1, 2, 4, 5)]
    found = asymptotic_efficiency(Lattice(), [-1, 0.8], RULES, cliques="2x2", data=(2, 3))
    assert_same(found, asymptotic_efficiency(own, [-1, 0.8], RULES, cliques=squares))


def test_larger_cliques_matter_for_a_shared_coupling_and_not_for_free_ones():
    ladder = nx.ladder_graph(5)
    i, j = np.transpose(ladder.edges)
    tied = LogLinear(lambda x: np.c_[x.sum(1), (x[:, i] * x[:, j]).sum(1)], Product([(-1, 1)] * 10))
    found = [asymptotic_efficiency(tied, [0, 0.44], cliques=c).overall for c in ("sites", ladder)]
    assert np.ravel(found) == pytest.approx([0.73, 0.91], abs=0.005)
    couplings = 0.44 * nx.to_numpy_array(ladder, range(10))[np.triu_indices(10, 1)]
    free = asymptotic_efficiency(Ising(coding="pm1"), np.r_[np.zeros(10), couplings])
    assert free.overall == pytest.approx(0.995, abs=0.0005)


def test_count_regression():
    data = {"y": [0, 1, 2, 3], "z": [0, 1, 1, 2]}
    own = LogLinear(
        lambda y, z: np.c_[y, y * z[:, 0]],
        Chain(),
        base=lambda y, z: -gammaln(y + 1),
        covariates="z",
    )
    rules = [additive(rule, Chain(weight=lambda y: y + 1)) for rule in RULES]
    found = asymptotic_efficiency(Counts("y ~ z"), [1, 0.5], RULES, data=data)
    assert_same(found, asymptotic_efficiency(own, [1, 0.5], rules, data=data, points=range(70)))
    plain = asymptotic_efficiency(Counts("y ~ 1"), np.log(5), cliques=["pairs", "all"])
    assert plain.overall == pytest.approx([1, 1])
    assert plain.bound == pytest.approx(1 / 5)


@pytest.mark.parametrize(
    ("model", "parameters", "keywords", "cause"),
    [
        (Ising(), np.zeros(4), {}, "which variables"),
        (Ising(), np.zeros(30 * 31 // 2), {}, "1,048,576"),
        (Ising(select="ebic"), np.zeros(3), {}, "given graph"),
        (Ising(), np.zeros(3), {"points": [0, 1]}, "of your own"),
        (CategoricalNetwork(), np.zeros(3), {}, "data="),
        (Counts("y ~ x"), [0, 0], {}, "data="),
        (Counts("y ~ 1"), [25], {}, "too widely"),
        (pr.models.Potts(), [0], {}, "CategoricalNetwork"),
    ],
)
def test_refusals(model, parameters, keywords, cause):
    with pytest.raises(pr.InputError, match=cause):
        asymptotic_efficiency(model, parameters, **keywords)
