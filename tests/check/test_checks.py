"""Every counterexample is recomputed here from the user's own function."""

import json
import math

import networkx as nx
import numpy as np
import pytest

import propriety as pr
from propriety import check


def brier(x, p):
    return p @ p - 2 * p[x] + 1


def absolute(x, p):
    return abs(p - np.eye(len(p))[x]).sum()


def euclidean(x, p):
    return math.sqrt(((p - np.eye(len(p))[x]) ** 2).sum())


def example_5_1(x, p):
    return (1 - p[2]) ** 2 if x == 2 else (1 - p[0] - p[1]) ** 2


EXAMPLE_GRAPH = {1: [2], 2: [1], 3: []}


def expected(score, p, q):
    return math.fsum(p[x] * score(x, q) for x in range(len(p)) if p[x] > 0)


def require_lie(score, verdict):
    p, q = verdict.counterexample
    assert not verdict
    assert min(*p, *q) >= 0
    np.testing.assert_allclose([p.sum(), q.sum()], 1, atol=1e-14)
    assert expected(score, p, q) < expected(score, p, p)


@pytest.mark.parametrize("outcomes", [2, 3, 8])
@pytest.mark.parametrize("score", [absolute, euclidean, lambda x, p: brier(x, p) + 0.01 * p[x]])
def test_improper_scores_are_found(score, outcomes):
    require_lie(score, check.proper(score, outcomes=outcomes))


@pytest.mark.parametrize(
    "score",
    [
        lambda x, p: 1e-12 * (brier(x, p) + 0.01 * p[x]),
        lambda x, p: 1e6 + brier(x, p) + 0.01 * p[x],
        lambda x, p: brier(x, p) + 3e-4 * p[x],
        lambda x, p: -math.log(max(p[x], 1e-6)),  # Clipping pays one to round down to 0.
        lambda x, p: brier(x, p) - 0.001 * (abs(p[0] - 0.437) < 0.003),
        lambda x, p: brier(x, p) - (p[x] == 1),
        lambda x, p: -brier(x, p),
        lambda x, p: math.inf if p[x] < 0.1 else -math.log(p[x]),
    ],
)
def test_faults_are_found_at_any_scale_and_place(score):
    require_lie(score, check.proper(score))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("score", "outcomes"),
    [
        (brier, 2),
        (brier, 12),
        (lambda x, p: 1e9 + brier(x, p), 3),
        (lambda x, p: -math.log(p[x]), 3),
        (lambda x, p: -p[x] / np.linalg.norm(p), 4),
        (lambda x, p: -np.log(p[1] if x else 1 - p[1]), 2),
        (lambda x, p: -p[1] / (1 - p[1]) if x else (p[1] / (1 - p[1])) ** 2 / 2, 2),
        (lambda x, p: brier(x, p.astype(np.float32)), 3),
        (lambda x, p: x != p.argmax(), 3),
        (lambda x, p: 0, 3),
    ],
)
def test_proper_formulas_raise_no_false_alarm(score, outcomes, seed):
    verdict = check.proper(score, outcomes, samples=300, seed=seed)
    assert verdict.counterexample is None
    assert "no proof" in repr(verdict)


@pytest.mark.parametrize(
    "rule",
    [
        *(getattr(pr.rules, name) for name in ("brier", "log", "spherical", "rps", "boosting")),
        pr.rules.beta(2, 5),
        pr.rules.power(2),
        pr.rules.threshold(0.4),
        pr.local.additive(pr.rules.log, nx.path_graph(6)),
        pr.local.additive(pr.rules.log, [(0, 1), (2, 3, 4)]),
        pr.local.additive([pr.rules.brier, pr.rules.threshold(0.3)], [(0, 1), (1, 2)]),
    ],
    ids=repr,
)
def test_the_search_agrees_with_what_rules_say_of_themselves(rule):
    assert check.proper(rule, samples=300)
    assert bool(check.strictly_proper(rule, samples=300)) == rule.strictly_proper


@pytest.mark.parametrize("score", [example_5_1, lambda x, p: x != p.argmax(), lambda x, p: 0])
def test_a_tie_can_be_recomputed(score):
    p, q = check.strictly_proper(score).counterexample
    assert abs(p - q).max() > 1e-4
    assert expected(score, p, q) == pytest.approx(expected(score, p, p), abs=1e-14)


def test_an_improper_score_is_not_strictly_proper():
    require_lie(absolute, check.strictly_proper(absolute))


@pytest.mark.parametrize("score", [absolute, euclidean, brier, pr.rules.log, pr.rules.rps])
def test_truth_directed(score):
    assert check.truth_directed(score, 4)


def test_a_proper_score_need_not_be_truth_directed():
    def score(x, p):  # Brier for the contrast between outcomes 1 and 2.
        return (p[1] - p[2] - [0, 1, -1][x]) ** 2

    assert check.proper(score)
    x, p, q = check.truth_directed(score).counterexample
    truth = np.eye(3)[x]
    assert (abs(q - truth) <= abs(p - truth)).all()
    assert score(x, q) > score(x, p)


def test_homogeneity():
    assert check.homogeneous(lambda x, a: brier(x, a / a.sum()))
    assert check.homogeneous(lambda x, a: -(a @ a) / a.sum(), degree=1)
    assert not check.homogeneous(lambda x, a: -(a @ a), degree=1)
    assert not check.homogeneous(lambda x, a: a[x] / (a.sum() + 1e-12))
    x, alpha, factor = check.homogeneous(brier).counterexample
    assert abs(brier(x, factor * alpha) - brier(x, alpha)) > 0.1


def test_example_5_1_is_proper_and_local_but_its_extension_is_not():
    assert check.proper(example_5_1, outcomes=3)
    assert check.local(example_5_1, EXAMPLE_GRAPH)
    x, a, b = check.local(example_5_1, EXAMPLE_GRAPH, extension=True).counterexample
    near = [2] if x == 2 else [0, 1]
    assert (a[near] == b[near]).all()
    assert abs(example_5_1(x, a / a.sum()) - example_5_1(x, b / b.sum())) > 0.1
    assert dict(check.neighbourhoods(example_5_1)) == {0: {0, 1}, 1: {0, 1}, 2: {2}}
    assert all(len(n) == 3 for n in check.neighbourhoods(example_5_1, extension=True).values())


@pytest.mark.parametrize("score", [pr.rules.log, lambda x, p: -np.log(p[x] / p.sum())])
def test_the_log_score_is_local_and_its_extension_is_not(score):
    assert check.local(score, nx.empty_graph(4))
    assert not check.local(score, nx.empty_graph(4), extension=True)
    assert dict(check.neighbourhoods(score, 4)) == {x: {x} for x in range(4)}


def test_a_failure_of_locality_can_be_recomputed():
    x, p, q = check.local(brier, nx.path_graph(5)).counterexample
    near = [x, *nx.path_graph(5)[x]]
    assert (p[near] == q[near]).all()
    assert q.sum() == pytest.approx(1, abs=1e-14)
    assert abs(brier(x, p) - brier(x, q)) > 0.1
    assert dict(check.neighbourhoods(brier, 4)) == {x: {0, 1, 2, 3} for x in range(4)}


@pytest.mark.parametrize("seed", range(4))
def test_the_neighbourhoods_of_an_additive_rule_are_its_graph(seed):
    graph = nx.gnm_random_graph(9, 10, seed=seed)
    rule = pr.local.additive(pr.rules.spherical, graph)
    for extension in (False, True):
        found = check.neighbourhoods(rule, extension=extension)
        assert dict(found) == {x: {x, *graph[x]} for x in graph}
        assert check.local(rule, found, extension=extension, samples=200)
    graph.remove_edge(*next(iter(graph.edges)))
    assert not check.local(rule, graph, extension=True, samples=200)


@pytest.mark.parametrize(
    ("entropy", "is_regular"),
    [
        (pr.rules.brier, True),
        (pr.rules.spherical, True),
        (pr.rules.log, True),
        (pr.rules.boosting, True),
        (pr.rules.power(0.02), True),
        (pr.rules.power(0), False),
        (pr.rules.power(1), False),
        (pr.rules.power(5), False),
        (lambda p: -p[0] * math.log(p[0]) - (1 - p[0]) * math.log(1 - p[0]), True),
        (lambda p: np.log(p).sum(), False),
        (lambda p: -p @ p + 1e-4 * math.log(1 - p[1]), False),
    ],
)
def test_regular(entropy, is_regular):
    assert bool(check.regular(entropy)) is is_regular


def test_a_verdict_repeats_and_converts():
    verdict = check.proper(absolute)
    assert repr(verdict) == repr(check.proper(absolute))
    assert json.loads(json.dumps(verdict.to_dict()))["passed"] is False


def test_a_function_may_change_its_argument_or_use_jax():
    import jax.numpy as jnp

    def careless(x, p):
        p[x] -= 1
        return p @ p

    assert check.proper(careless, samples=100)
    assert check.proper(lambda x, p: -jnp.log(p[x]), 2, samples=20)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: check.proper(3), "a Rule or a function"),
        (lambda: check.proper(lambda p: 0), "must take a position"),
        (lambda: check.proper(lambda x, p: p[3]), "IndexError"),
        (lambda: check.proper(lambda x, p: p), "one number"),
        (lambda: check.proper(lambda x, p: None), "one number"),
        (lambda: check.proper(lambda x, p: np.sqrt(p[x] - 0.07)), "gave nan"),
        (lambda: check.proper(lambda x, p: math.log(p[x] - 0.05)), "raised ValueError"),
        (lambda: check.proper(brier, 1), "2 to 256"),
        (lambda: check.proper(brier, 10**9), "2 to 256"),
        (lambda: check.proper(brier, samples=10**9), "samples"),
        (lambda: check.proper(brier, tolerance=-1), "tolerance"),
        (lambda: check.proper(pr.rules.boosting, 3), "scores 2 outcomes"),
        (lambda: check.homogeneous(pr.rules.log), "extension=True"),
        (lambda: check.local(brier, {0: [1], 1: [2]}), "2 has none"),
        (lambda: check.local(brier, 3), "NetworkX"),
        (lambda: check.regular(lambda p: np.nan), "gave nan"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(pr.InputError, match=cause):
        call()


@pytest.mark.parametrize(
    ("outcomes", "region"),
    [
        (50, lambda p: p[-1] > 0.9),
        (60, lambda p: p[17] > 0.995),
        (30, lambda p: min(p[4], p[21]) > 0.45),
        (30, lambda p: p[7] < 1e-4 and p.max() < 0.04),
    ],
)
def test_a_fault_near_one_corner_or_face_of_many_is_found(outcomes, region):
    def score(x, p):
        return p @ p - 2 * p[x] - 0.1 * region(p)

    p, q = pr.check.proper(score, outcomes, samples=400).counterexample
    assert sum(p[x] * (score(x, q) - score(x, p)) for x in range(outcomes)) < 0
