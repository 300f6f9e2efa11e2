"""Each kernel against the NumPy path, and that path against the definition."""

import itertools

import numpy as np
import pytest

import propriety as pr
from propriety.data.rows import Rows
from propriety.fitting.cliques import Block
from propriety.models.fields.potts import scoring
from propriety.models.fields.potts.layout import PottsLayout
from propriety.models.fields.potts.preconditioner import Deflating, Preconditioner
from propriety.models.fields.potts.scoring import Dense, Sparse
from propriety.models.fields.potts.weights import neighbours

RULES = [pr.rules.log, pr.rules.brier, pr.rules.spherical, pr.rules.boosting]
MIXED = 0.5 * pr.rules.log + 2 * pr.rules.rps + pr.rules.brier + 3 * pr.rules.beta(2, 8)


def problem(n, sites, q, spread=0.3):
    """Uneven frequencies, with some letters that are no state."""
    rng = np.random.default_rng(n)
    layout = PottsLayout("".join(map(chr, range(65, 65 + q))), tuple(range(1, sites + 1)))
    columns = [rng.choice(q + 1, n, p=p) for p in rng.dirichlet(np.ones(q + 1), sites)]
    theta = rng.normal(0, spread, len(layout)).astype(np.float32)
    return (
        np.column_stack(columns).astype(np.uint8),
        Rows(rng.uniform(0.1, 1, n), np.ones(n)),
        layout,
        theta,
    )


def totals(scorer, theta):
    gradient = np.empty_like(theta)
    return scorer.total(theta, gradient), gradient


@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_the_matrix_products_follow_the_definition(rule):
    codes, rows, layout, theta = problem(12, 4, 3)

    def by_loops(theta):
        fields, blocks = layout.split(theta)
        couplings = dict(zip(itertools.combinations(range(4), 2), blocks, strict=True))
        couplings |= {(j, i): block.T for (i, j), block in couplings.items()}
        total = 0.0
        for row, weight in zip(codes, rows.mass, strict=True):
            for i in (seen := np.flatnonzero(row < 3)):
                logits = fields[i] + sum(couplings[i, j][:, row[j]] for j in seen if j != i)
                total += weight * rule.from_log_weights(row[i], logits, 0).score
        return total

    theta, step = theta.astype(float), np.random.default_rng(0).normal(0, 1e-6, len(theta))
    value, gradient = totals(Dense(codes, rows, layout, rule), theta)
    assert value == pytest.approx(by_loops(theta), rel=1e-12)
    change = (by_loops(theta + step) - by_loops(theta - step)) / 2
    assert gradient @ step == pytest.approx(change, rel=1e-6)


@pytest.mark.parametrize("rule", [*RULES, pr.rules.rps, MIXED], ids=repr)
@pytest.mark.parametrize("shape", [(1, 2, 2), (150, 35, 2), (4200, 4, 5), (70, 8, 21), (64, 3, 32)])
def test_the_kernels_match_the_matrix_products(rule, shape):
    *rows, theta = problem(*shape)
    scorer = Sparse(*rows, rule)
    assert scorer.terms is not None
    value, gradient = totals(scorer, theta)
    expected, slopes = totals(Dense(*rows, rule), theta.astype(float))
    assert value == pytest.approx(expected, rel=2e-6)
    np.testing.assert_allclose(gradient, slopes, atol=2e-5 * np.abs(slopes).max())


@pytest.mark.parametrize("rule", RULES, ids=repr)
@pytest.mark.parametrize(("kind", "error"), [(Dense, 1e-11), (Sparse, 1e-4)])
def test_both_match_the_sum_over_cliques(rule, kind, error):
    *rows, theta = problem(40, 5, 4)
    block, theta = kind(*rows, rule), theta.astype(float)
    found, expected = block.totals(theta, 1), Block.totals(block, theta, 1)
    assert found.score == pytest.approx(expected.score, rel=error)
    assert Block.totals(block, theta, 0).score == pytest.approx(expected.score, rel=1e-12)
    np.testing.assert_allclose(found.gradient, expected.gradient, atol=error)


@pytest.mark.parametrize("rule", RULES[:3], ids=repr)
def test_the_kernels_take_extreme_log_weights(rule):
    *rows, theta = problem(50, 5, 4, spread=100)
    value, gradient = totals(Sparse(*rows, rule), theta)
    expected, slopes = totals(Dense(*rows, rule), theta.astype(float))
    assert value == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(gradient, slopes, atol=1e-3)


def test_bands_and_rules_outside_the_kernel_change_nothing(monkeypatch):
    *rows, theta = problem(150, 30, 4)
    expected, slopes = totals(Dense(*rows, MIXED), theta.astype(float))
    monkeypatch.setattr(scoring, "_ROWS", 50)
    monkeypatch.setattr(scoring, "_BAND", 40)
    scorer = Sparse(*rows, MIXED)
    assert len(scorer.batches[0].by_row[0]) == len(scorer.batches[0].by_state[0]) - 1 == 4
    for scorer.terms in (scorer.terms, None):  # noqa: B020
        value, gradient = totals(scorer, theta)
        assert value == pytest.approx(expected, rel=2e-6)
        np.testing.assert_allclose(gradient, slopes, atol=2e-5 * np.abs(slopes).max())


def test_moments():
    codes, rows, layout, _ = problem(4200, 6, 4)
    vectors, x = np.random.default_rng(0).normal(size=(6, 4, 5)), layout.features.design(codes)
    found = Sparse(codes, rows, layout, pr.rules.log).moments(vectors)
    expected = (x.T * rows.mass) @ x @ vectors.reshape(24, 5)
    np.testing.assert_allclose(found.reshape(24, 5), expected, atol=0.05)


@pytest.mark.parametrize("shape", [(200, 2, 2), (200, 30, 5), (200, 6, 21), (200, 3, 32)])
def test_the_compiled_preconditioner(shape):
    codes, rows, layout, u = problem(*shape)
    counts = np.tensordot(rows.mass, layout.features.design(codes), 1).reshape(-1, layout.q)
    settings = layout, pr.rules.log, counts, rows.mass.sum(), (0.01, 2.0)
    fast, plain = Deflating(*settings), Preconditioner(*settings)
    fast.deflate(Sparse(codes, rows, layout, pr.rules.log).moments)
    v = u[::-1].copy()
    assert u @ fast(u) > 0
    assert u @ fast(v) == pytest.approx(v @ fast(u), abs=1e-5 * float(u @ fast(u)))
    fast.excess[:], plain.factor = 1, fast.factor  # With nothing to flatten, the two are the same.
    np.testing.assert_allclose(fast(u), plain(u.astype(float)), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("n", "sites"), [(1, 1), (40, 5), (700, 10), (60, 600)])
@pytest.mark.parametrize("identity", [0.0, 0.8, 1.0])
def test_neighbour_counts(n, sites, identity):
    rng = np.random.default_rng(0)
    letters = (rng.random((n, sites)) < 0.11).astype(np.uint8)
    frequency = rng.integers(1, 4, n).astype(float)
    close = 10 * (letters[:, None] == letters).sum(axis=2) >= round(10 * identity) * sites
    for compiled in (False, True):
        found = neighbours(letters, frequency, identity, compiled)
        np.testing.assert_array_equal(found, close @ frequency)
