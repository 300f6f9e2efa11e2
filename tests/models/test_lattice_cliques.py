"""Larger cliques on lattices, against sums over the joint distribution written out by hand."""

import itertools
import json
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from scipy import optimize, special

import propriety as pr
from propriety.fitting.cliques import Block
from propriety.models import Lattice, Sites
from propriety.models.fields.lattice.efficiency import variances
from propriety.models.fields.lattice.encoding import encode
from propriety.models.fields.lattice.problem import parameter_names
from propriety.models.fields.lattice.sampling import pairwise_field
from propriety.models.fields.lattice.score import LatticeScore

SMALL = np.array([[0, 0, 1, 1], [0, 1, 1, 0], [1, 0, 1, 1]])


def drawn(theta, shape, n=1, seed=0):
    model = Lattice(coding="pm1")
    truth = replace(pr.fit(model, SMALL, standard_errors=False), estimate=np.array(theta))
    return truth.sample(n, like=np.zeros(shape, int), burn_in=100, seed=seed)


def groups_of(scene, cliques):
    """Every placement among the scored sites, and then each site that is left over."""
    scored, geometry = scene.scored, scene.geometry
    side = {"sites": 1, "2x2": 2, "3x3": 3}.get(cliques)
    shapes = [list(np.ndindex(side, side))] if side else [[(0, 0), x] for x in geometry.offsets]
    groups = []
    for shape, anchor in itertools.product(shapes, np.ndindex(scored.shape)):
        at = np.add(shape, anchor)
        at = at % scored.shape if geometry.periodic else at
        if ((at >= 0) & (at < scored.shape)).all() and scored[tuple(at.T)].all():
            groups.append(np.ravel_multi_index(tuple(at.T), scored.shape))
    return groups + [[x] for x in np.setdiff1d(np.flatnonzero(scored), np.concatenate(groups))]


def by_enumeration(scene, groups, rule, theta):
    """Each group's score, from the whole image's log-weight at each of the group's states."""
    field, codes, scores = pairwise_field(scene, theta), scene.field.codes.ravel(), []
    for group in groups:
        states = np.array(list(itertools.product(range(scene.states), repeat=len(group))))
        images = np.repeat(codes[None], len(states), axis=0)
        images[:, group] = states
        seen = np.flatnonzero((states == codes[group]).all(axis=1))
        p = special.softmax(field.log_weight(images))
        scores.append(rule.score(seen, p[None] if len(p) > 2 else p[1:])[0])
    return np.array(scores)


@pytest.mark.parametrize("cliques", ["2x2", "3x3"])
def test_endive(data, reference, cli, cliques):
    status, out, err = cli(
        "fit", "lattice", data / "fields/endive.csv", "--cliques", cliques, "--json"
    )
    assert status == 0, err
    found, expected = json.loads(out), reference("fields")["endive_blocks"][cliques]
    for row in found["parameters"]:
        assert row["estimate"] == pytest.approx(expected[row["name"]], abs=1e-6)
    assert found["objective"] == pytest.approx(expected["objective"], abs=1e-5)
    assert (found["n"], found["cliques"]) == (2506, cliques)


CASES = [
    (Lattice(), 2, "3x3", "log"),
    (Lattice(coding="pm1", neighbours=8), 2, "2x2", "brier"),
    (Lattice(centred=True, coupling="direction"), 2, "2x2", "log"),
    (Lattice(centred=True), 2, "pairs", "spherical"),
    (Lattice(boundary="periodic"), 3, "2x2", "rps"),
    (Lattice(neighbours=[(0, 1), (2, -1)], field=False), 3, "pairs", "log"),
    (Lattice(boundary="interior"), 2, "2x2", "log"),
]


@pytest.mark.parametrize("covariate", [False, True])
@pytest.mark.parametrize(("model", "states", "cliques", "spelling"), CASES)
def test_the_score_and_its_derivatives(model, states, cliques, spelling, covariate):
    rng, rule = np.random.default_rng(0), getattr(pr.rules, spelling)
    z = rng.integers(states, size=(5, 6)).astype(float)
    z[4, 0], inside = np.nan, np.arange(30).reshape(5, 6) != 4
    covariates = {"x": rng.normal(size=z.shape)} if covariate else {}
    scene = model.scene(encode(Sites(z, covariates, inside)))
    score = LatticeScore.of(scene, cliques, rule)
    theta = rng.normal(size=len(parameter_names(scene))) / 2
    here = score.totals(theta, 2)
    expected = by_enumeration(scene, groups_of(scene, cliques), rule, theta)
    assert (here.score, score.rows.count) == (pytest.approx(expected.sum()), len(expected))
    for step, slope, row in zip(
        np.eye(len(theta)) * 1e-5, here.gradient, here.hessian, strict=True
    ):
        ahead, behind = score.totals(theta + step, 1), score.totals(theta - step, 1)
        assert (ahead.score - behind.score) / 2e-5 == pytest.approx(slope, rel=1e-6, abs=1e-6)
        np.testing.assert_allclose((ahead.gradient - behind.gradient) / 2e-5, row, 1e-5, 1e-5)
    np.testing.assert_allclose(here.hessian, Block.totals(score, theta, 2).hessian, atol=1e-9)
    general = Block.row_gradients(score, theta)
    np.testing.assert_allclose(score.row_gradients(theta), general, atol=1e-12)


@pytest.mark.parametrize(
    ("states", "cliques"), [(2, "sites"), (4, "sites"), (3, "pairs"), (2, "3x3")]
)
@pytest.mark.parametrize(
    "model",
    [
        Lattice(),
        Lattice(neighbours=8, coupling="shared", boundary="periodic"),
        Lattice(neighbours=[(0, 1), (-2, 1)], boundary="interior", field=False),
    ],
)
def test_tallies_match_cliques_taken_one_by_one(model, states, cliques):
    rng = np.random.default_rng(2)
    z = rng.integers(states, size=(25, 50)) * (rng.random((25, 50)) < 0.3)
    z = np.where(rng.random(z.shape) < 0.01, np.nan, z)
    field = encode(Sites(z, mask=rng.random(z.shape) > 0.02))
    scene = replace(model, centred=states == 2 and model.field).scene(field)
    fast, plain = (LatticeScore.of(scene, cliques, pr.rules.log, tally=x) for x in (True, False))
    assert len(fast.rows) < len(plain.rows) == fast.rows.count
    theta = rng.normal(size=len(parameter_names(scene)))
    np.testing.assert_allclose(fast.totals(theta, 2).hessian, plain.totals(theta, 2).hessian)
    np.testing.assert_allclose(fast.variability(theta), plain.variability(theta))
    tiles = (score.overlap.tile_sums(score.row_gradients(theta)) for score in (fast, plain))
    np.testing.assert_allclose(*tiles)


@pytest.mark.parametrize(("boundary", "shape"), [("free", (60, 9)), ("periodic", (30, 4))])
def test_the_sandwich_sums_over_blocks_whose_anchors_are_near(boundary, shape):
    rng = np.random.default_rng(0)
    scene = Lattice(boundary=boundary).scene(encode(rng.integers(2, size=shape)))
    score = LatticeScore.of(scene, "2x2", pr.rules.log, tally=False)
    anchors = np.transpose(np.unravel_index([g[0] for g in groups_of(scene, "2x2")], shape))
    gaps = np.abs(anchors[:, None] - anchors)
    near = (np.minimum(gaps, shape - gaps) if boundary == "periodic" else gaps).max(axis=2) <= 2
    values = rng.normal(size=(len(anchors), 3))
    np.testing.assert_allclose(score.dependence.covariance(values), values.T @ near @ values)


def test_all_is_maximum_likelihood():
    images = np.array(list(itertools.product([0, 1], repeat=12))).reshape(-1, 3, 4)

    def statistics(z):
        pairs = (z[:, 1:] * z[:, :-1]).sum(axis=(1, 2)) + (z[..., 1:] * z[..., :-1]).sum(
            axis=(1, 2)
        )
        return np.column_stack([z.sum(axis=(1, 2)), pairs])

    every, seen = statistics(images), statistics(SMALL[None])[0]
    best = optimize.minimize(lambda t: special.logsumexp(every @ t) - seen @ t, [0, 0], tol=1e-10)
    graph = nx.grid_2d_graph(3, 4)
    for data in (SMALL, Sites({node: SMALL[node] for node in graph}, graph=graph)):
        fit = pr.fit(Lattice(), data, cliques="all")
        np.testing.assert_allclose([*fit.estimate, fit.objective], [*best.x, best.fun], atol=1e-5)
        information = np.cov(every.T, aweights=special.softmax(every @ fit.estimate), ddof=0)
        np.testing.assert_allclose(fit.covariance, np.linalg.inv(information))
        assert fit.optimism == pytest.approx(2)


def test_pairs_on_a_graph_are_the_grids():
    z, graph = drawn([0, 0.2], (24, 24))[0], nx.grid_2d_graph(24, 24)
    grid = pr.fit(Lattice(), z, cliques="pairs")
    fit = pr.fit(Lattice(), Sites({node: z[node] for node in graph}, graph=graph), cliques="pairs")
    np.testing.assert_allclose(fit.estimate, grid.estimate)
    np.testing.assert_allclose(fit.se, grid.se, rtol=0.15)  # The grid sums over a few more pairs.


@pytest.mark.parametrize("rule", ["brier", "spherical"])
def test_blocks_recover_the_truth_under_other_rules(rule):
    image = drawn([0.05, 0.25], (64, 64))[0]
    fit = pr.fit(Lattice(coding="pm1"), image, getattr(pr.rules, rule), cliques="2x2")
    assert (np.abs(fit.estimate - [0.05, 0.25]) < 3 * fit.se).all()
    assert fit.se.max() < 0.02


def test_a_fit_says_when_larger_cliques_would_help():
    model, strong = Lattice(coding="pm1"), drawn([0.05, 0.35], (128, 128))[0]
    sites, blocks = (pr.fit(model, strong, cliques=cliques) for cliques in ("sites", "3x3"))
    (note,) = sites.notes
    assert "--cliques 3x3" in note
    assert int(note.split("%")[0][-2:]) == pytest.approx(
        100 - 100 * min(blocks.se / sites.se), abs=5
    )
    assert not blocks.notes
    assert "3x3" in pr.fit(model, np.tile(strong, (2, 2))[:200, :150]).notes[0]
    assert not pr.fit(model, drawn([0, 0.15], (128, 128))[0]).notes


@pytest.mark.parametrize(
    ("data", "cliques", "words"),
    [
        (np.eye(5, dtype=int), "all", "2\\^25 joint states"),
        (np.arange(100).reshape(10, 10) % 5, "3x3", "Choose 2x2"),
        (np.random.default_rng(0).integers(4, size=(200, 200)), "3x3", "too large for these data"),
        (SMALL[:2], "3x3", "fit nowhere"),
        (Sites(SMALL, mask=np.indices((3, 4)).sum(axis=0) % 2), "pairs", "fit nowhere"),
        (Sites([0, 1, 1], graph=nx.path_graph(3)), "2x2", "need a grid"),
        (SMALL, "4x4", "choices for cliques"),
    ],
)
def test_cliques_that_cannot_be_summed_are_refused(data, cliques, words):
    with pytest.raises(pr.InputError, match=words):
        pr.fit(Lattice(), data, cliques=cliques)


def test_blocks_have_no_estimate_where_the_likelihood_has_none():
    with pytest.raises(pr.EstimateError, match="separation"):
        pr.fit(Lattice(), np.indices((6, 6)).sum(axis=0) % 2, cliques="2x2")


def test_efficiency_on_a_tiny_grid_is_exact():
    model, theta, graph = Lattice(), [-1.0, 0.9], nx.grid_2d_graph(2, 3)
    ends = np.array(nx.convert_node_labels_to_integers(graph).edges).T
    own = pr.models.LogLinear(
        lambda x: np.column_stack([x.sum(axis=1), (x[:, ends[0]] * x[:, ends[1]]).sum(axis=1)]),
        pr.local.Product([2] * 6),
    )
    expected = pr.models.asymptotic_efficiency(own, theta, [pr.rules.log, pr.rules.brier])
    _, found, bound = variances(model, theta, [pr.rules.log, pr.rules.brier], like=(2, 3))
    np.testing.assert_allclose(found, expected.covariance, rtol=1e-6)
    np.testing.assert_allclose(bound, expected.bound, rtol=1e-6)
    whole = variances(model, theta, [pr.rules.log], "all", (2, 3))[1]
    np.testing.assert_allclose(whole[0], bound, rtol=1e-6)
