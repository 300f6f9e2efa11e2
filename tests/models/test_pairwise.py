"""Pairwise fields, their cliques and their sampler, against sums over the whole space."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats

import propriety as pr
from propriety.data.rows import Rows
from propriety.models.fields import gibbs
from propriety.models.fields.family import FieldBlock, PairwiseFamily
from propriety.models.fields.pairwise import Features, PairwiseField

SIZES = [2, 3, 4]
SPACE = np.array(list(itertools.product(*map(range, SIZES))))


def mixed():
    """A binary, a categorical and an ordinal variable, with one covariate."""
    index = np.full((5, 4), -1)
    index[[0, 0, 0, 1, 2], [1, 2, 3, 3, 3]] = [6, 7, 8, 9, 10]
    index[:4] = np.maximum(index[:4], index[:4].T)
    index[4, 3] = 11
    fields = sparse.csr_array((np.ones(6), ([1, 5, 6, 9, 10, 11], range(6))), (12, 12))
    family = PairwiseFamily(Features.of(SIZES, [False, False, True]), fields, index)
    return family, np.random.default_rng(0).normal(0, 0.5, 12)


def statistics(x, u):
    a, b, c = x.T
    pairs = [a * (b == 1), a * (b == 2), a * c, (b == 1) * c, (b == 2) * c]
    return np.column_stack([a, b == 1, b == 2, c == 1, c == 2, c == 3, *pairs, u * c])


def agrees(codes, sizes, log_weights):
    counts = np.bincount(np.ravel_multi_index(codes.T, sizes), minlength=len(log_weights))
    return stats.chisquare(counts, special.softmax(log_weights) * len(codes)).pvalue > 1e-3


def test_conditionals_and_scores_follow_from_the_joint():
    family, theta = mixed()
    field, joint = family.at(theta, np.full((24, 1), 0.7)), statistics(SPACE, 0.7) @ theta
    assert_allclose(field.log_weight(SPACE), joint)
    for v, size in enumerate(SIZES):
        own = special.softmax(joint.reshape(SIZES), axis=v).ravel()
        assert_allclose(field.conditional(SPACE)[range(24), v, SPACE[:, v]], own)
        assert not field.conditional(SPACE)[:, v, size:].any()
        for rules in (pr.rules.log, [pr.rules.log] * 3):
            assert_allclose(field.scores(SPACE, rules)[:, v], -np.log(own))


@pytest.mark.parametrize("group", [[0], [2], [2, 1], [0, 1, 2]])
def test_a_group_is_scored_on_its_conditional_likelihood(group):
    family, theta = mixed()
    block = FieldBlock(family, SPACE, Rows.plain(24), pr.rules.log, [group], np.full((24, 1), 0.7))
    t, rest = statistics(SPACE, 0.7), np.delete(SPACE, group, axis=1)
    p = (rest[:, None] == rest).all(axis=2) * np.exp(t @ theta)
    p /= p.sum(axis=1, keepdims=True)
    totals = block.totals(theta, 2)
    assert_allclose(totals.score, -np.log(np.diag(p)).sum())
    assert_allclose(totals.gradient, (p @ t - t).sum(axis=0), atol=1e-12)
    assert_allclose(totals.hessian, t.T * p.sum(axis=0) @ t - (p @ t).T @ (p @ t), atol=1e-12)


def test_draws_follow_the_joint_and_clamped_cells_stay(monkeypatch):
    family, theta = mixed()
    field, joint = family.at(theta, np.full((20000, 1), 0.7)), statistics(SPACE, 0.7) @ theta
    codes = gibbs.draw(field, 20000, None, np.random.default_rng(1))
    assert agrees(codes, SIZES, joint)
    monkeypatch.setenv("PROPRIETY_THREADS", "1")
    assert_array_equal(gibbs.draw(field, 20000, None, np.random.default_rng(1)), codes)
    codes[:] = -1, 2, -1
    gibbs.redraw(field, codes, 20, np.random.default_rng(2), free=codes < 0)
    assert (codes[:, 1] == 2).all()
    assert agrees(codes[:, [0, 2]], [2, 4], joint[SPACE[:, 1] == 2])


@pytest.mark.parametrize("states", [2, 3])
def test_tied_couplings_on_a_chain_with_an_absent_site(states):
    spins = states == 2
    features = Features.scores(4, [-1, 1]) if spins else Features.of([3] * 4, reference=False)
    links = sparse.diags_array([[0.5, -0.3, 9.0]] * 2, offsets=[1, -1])
    fields = np.random.default_rng(0).normal(0, 0.3, (4, states))
    field = PairwiseField(features, fields, links.tocsr())
    x = np.array([(*x, 254) for x in itertools.product(range(states), repeat=3)], np.uint8)
    same = x[:, :2] == x[:, 1:3]
    joint = fields[range(3), x[:, :3]].sum(axis=1) + (2 * same - 1 if spins else same) @ [0.5, -0.3]
    assert_allclose(field.log_weight(x), joint)
    codes = np.tile(x[0], (10000, 1))
    gibbs.redraw(field, codes, 20, np.random.default_rng(3), free=codes < 254)
    assert agrees(codes[:, :3], [states] * 3, joint)
