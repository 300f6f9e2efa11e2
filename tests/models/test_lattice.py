import itertools
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from scipy import ndimage, optimize, special, stats

import propriety as pr
from propriety.models import Lattice, Sites
from propriety.models.fields.lattice.encoding import encode
from propriety.models.fields.lattice.score import LatticeScore

CROSS = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])


def blotches(shape=(24, 31), states=2, seed=0):
    rng = np.random.default_rng(seed)
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), 1) + 0.2 * rng.normal(size=shape)
    return np.digitize(smooth, 0.35 * special.ndtri(np.arange(1, states) / states))


def around(plane):
    return ndimage.convolve(np.asarray(plane, float), CROSS, mode="constant")


@pytest.fixture(scope="module")
def endive(data):
    return pr.io.read_sites(data / "fields/endive.csv")


@pytest.mark.parametrize(
    ("key", "model", "factor"),
    [
        ("01_free", Lattice(), 1),
        ("01_interior", Lattice(boundary="interior"), 1),
        ("01_anisotropic", Lattice(coupling="direction"), 1),
        ("01_eight", Lattice(neighbours=8), 1),
        ("pm1_free", Lattice(coding="pm1"), 1),
        ("pm1_nofield", Lattice(field=False), -1),  # mrf2d's potential is for disagreement.
    ],
)
def test_endive(endive, reference, key, model, factor):
    expected, fit = reference("fields")["autologistic_endive"][key], pr.fit(model, endive)
    np.testing.assert_allclose(factor * fit.estimate, expected["estimate"], atol=1e-8)
    assert (fit.objective, fit.n) == (pytest.approx(-expected["logPL"]), expected["sites"])


def test_endive_centred(endive, reference):
    peer = reference("fields")["ngspatial_centered_endive"]
    fit = pr.fit(Lattice(centred=True), endive)
    np.testing.assert_allclose(fit.estimate, [peer["beta"], peer["eta"]], atol=1e-4)
    assert peer["neg_logPL"] - 1e-6 < fit.objective <= peer["neg_logPL"]


def test_covariates_and_the_sandwich_against_a_logistic_regression():
    truth = replace(pr.fit(Lattice(), blotches()), estimate=np.array([-1.2, 0.7]))
    z, x = truth.sample(seed=0)[0], np.random.default_rng(1).normal(size=(24, 31))
    design = np.column_stack([np.ones(z.size), x.ravel(), around(z).ravel()])
    peer = sm.Logit(z.ravel(), design).fit(disp=0, tol=1e-12)
    fit = pr.fit(Lattice(), Sites(z, {"x": x}), variance="sandwich")
    assert fit.names == ["field", "x", "coupling"]
    np.testing.assert_allclose(fit.estimate, peer.params, atol=1e-8)
    u = design * peer.resid_response[:, None]
    near = np.column_stack([around(column.reshape(z.shape)).ravel() for column in u.T])
    bread = peer.cov_params()
    np.testing.assert_allclose(fit.covariance, bread @ u.T @ (u + near) @ bread, rtol=1e-6)
    conditional = fit.conditional(Sites(z, {"x": x}))
    np.testing.assert_allclose(conditional[..., 1].ravel(), peer.predict(), atol=1e-8)
    assert fit.score(Sites(z, {"x": x})).sum() == pytest.approx(fit.objective)


def test_the_centred_model_against_direct_minimisation():
    z, x = blotches(), np.random.default_rng(1).normal(size=(24, 31))

    def objective(theta):
        mean = theta[0] + theta[1] * x
        return ((special.expit(mean + theta[2] * around(z - special.expit(mean))) - z) ** 2).sum()

    fit = pr.fit(Lattice(centred=True), Sites(z, {"x": x}), pr.rules.brier)
    assert fit.objective == pytest.approx(objective(fit.estimate))
    np.testing.assert_allclose(
        optimize.minimize(objective, fit.estimate).x, fit.estimate, atol=1e-5
    )
    block = LatticeScore.of(fit.model.scene(encode(Sites(z, {"x": x}))), "sites", pr.rules.brier)
    theta = fit.estimate + 0.3
    differences = optimize.approx_fprime(theta, lambda t: block.totals(t, 1).gradient, 1e-7)
    np.testing.assert_allclose(block.totals(theta, 2).hessian, differences, atol=1e-3)


def test_a_graph_and_a_mask_give_the_grids_fit():
    z = blotches()
    grid = pr.fit(Lattice(), z)
    graph = nx.grid_2d_graph(*z.shape)
    framed = Sites(np.pad(z, 2, constant_values=7), mask=np.pad(z >= 0, 2))
    for data in (Sites({node: z[node] for node in graph}, graph=graph), framed):
        np.testing.assert_allclose(pr.fit(Lattice(), data).covariance, grid.covariance)


def test_a_missing_site_takes_its_neighbours_out_of_the_score():
    z = blotches().astype(float)
    z[5, 5] = np.nan
    fit = pr.fit(Lattice(), z)
    assert (fit.dropped, np.isnan(fit.score(z)).sum()) == (5, 5)


@pytest.mark.parametrize(
    ("model", "states", "theta"),
    [
        (Lattice(), 2, [-0.6, 0.8]),
        (Lattice(coding="pm1", neighbours=8), 2, [0.2, 0.3, -0.2]),
        (Lattice(centred=True), 2, [-0.6, 0.8]),
        (Lattice(), 3, [0.3, -0.4, 0.7]),
    ],
)
def test_the_sampler_matches_enumeration(model, states, theta):
    def log_weight(z):
        if states == 3:
            return np.r_[0, theta[:2]][z].sum() + theta[2] * (
                (z[0] == z[1]).sum() + (z[:, 0] == z[:, 1]).sum()
            )
        s = 2 * z - 1 if model.coding else z
        t = s - special.expit(theta[0]) * model.centred
        diagonal = theta[2] * (s[0, 0] * s[1, 1] + s[0, 1] * s[1, 0]) if model.coding else 0
        return theta[0] * s.sum() + theta[1] * (t * around(t)).sum() / 2 + diagonal

    images = np.array(list(itertools.product(range(states), repeat=4))).reshape(-1, 2, 2)
    exact = special.softmax([log_weight(z) for z in images])
    fit = replace(
        pr.fit(model, blotches(states=states), standard_errors=False), estimate=np.array(theta)
    )
    draws = fit.sample(20_000, like=images[0], thin=3, seed=0).reshape(-1, 4)
    seen = np.bincount(draws @ states ** np.arange(3, -1, -1), minlength=len(exact)) / len(draws)
    assert (np.abs(seen - exact) < 4.5 * np.sqrt(exact / len(draws))).all()


@pytest.mark.parametrize("rule", ["log", "brier", "spherical", "rps", "boosting"])
@pytest.mark.parametrize(("states", "theta"), [(2, [-1.2, 0.7]), (3, [0.2, -0.2, 0.6])])
def test_each_rule_recovers_the_truth(rule, states, theta):
    truth = replace(
        pr.fit(Lattice(), blotches(states=states), standard_errors=False), estimate=np.array(theta)
    )
    image = truth.sample(like=np.zeros((120, 120), int), burn_in=40, seed=1)[0]
    fit = pr.fit(Lattice(), image, getattr(pr.rules, rule))
    assert (np.abs(fit.estimate - theta) < 3.5 * fit.se).all()
    assert fit.se.max() < 0.07


def test_an_indefinite_sandwich_is_replaced_by_simulation():
    rng = np.random.default_rng(0)
    for _ in range(300):
        try:
            fit = pr.fit(Lattice(), rng.integers(2, size=(4, 4)))
        except pr.EstimateError:
            continue
        if fit.notes:
            break
    assert "simulations" in fit.notes[0]
    assert np.linalg.eigvalsh(fit.covariance)[0] > 0


def test_errors_hold_where_the_model_does_not():
    fits = [pr.fit(Lattice(), blotches((96, 130), seed=seed)) for seed in range(80)]
    assert all("48 tiles" in fit.notes[0] for fit in fits)
    spread = np.std([fit.estimate for fit in fits], axis=0)
    # Small tiles cut the negative covariance of neighbours, so they err on the safe side.
    ratio = np.mean([fit.se for fit in fits], axis=0) / spread
    assert ((ratio > 0.9) & (ratio < 1.35)).all()


def test_the_bootstrap_draws_from_the_fit():
    image = pr.fit(Lattice(), np.random.default_rng(0).integers(2, size=(30, 30))).sample(seed=0)[0]
    drawn = pr.bootstrap(Lattice(), image, resamples=80, seed=0)
    np.testing.assert_allclose(drawn.se, pr.fit(Lattice(), image).se, rtol=0.3)


def test_images_with_no_estimate():
    with pytest.raises(pr.EstimateError, match="every site is 0"):
        pr.fit(Lattice(), np.zeros((5, 5), int))
    with pytest.raises(pr.EstimateError, match="separation"):
        pr.fit(Lattice(), np.indices((6, 6)).sum(axis=0) % 2)


def test_doubtful_states_are_refused():
    z = blotches()
    words = np.array(["healthy", "diseased"])[z]
    with pytest.raises(pr.InputError, match="Which is the event"):
        pr.fit(Lattice(), words)
    named = pr.fit(Lattice(event="diseased"), words)
    np.testing.assert_allclose(named.estimate, pr.fit(Lattice(), z).estimate)
    z[2, 3] = 9
    with pytest.raises(pr.InputError, match="9, first at row 3, column 4"):
        pr.fit(Lattice(), z)


def test_covariates_follow_the_values_whatever_the_order_of_the_nodes():
    z = blotches()
    x = np.random.default_rng(1).normal(size=z.shape) + z
    expected = pr.fit(Lattice(), Sites(z, {"x": x})).estimate
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(*z.shape))
    graph = nx.Graph(list(grid.edges)[::-1])
    frame = pd.DataFrame({"z": z.ravel(), "x": x.ravel()})
    backwards = dict(reversed(list(frame.x.items())))
    for covariates in (frame[["x"]], x.reshape(-1, 1), {"x": backwards}):
        fit = pr.fit(Lattice(), Sites(frame.z, covariates, graph=graph))
        np.testing.assert_allclose(fit.estimate, expected)
    with pytest.raises(pr.InputError, match="keyed by node"):
        pr.fit(Lattice(), Sites(z.ravel(), graph=graph))
    with pytest.raises(pr.InputError, match="same index"):
        pr.fit(Lattice(), Sites(frame.z, frame[["x"]][::-1], graph=graph))


def test_weights_in_an_adjacency_matrix_are_refused():
    z = blotches()
    linked = nx.to_numpy_array(nx.grid_2d_graph(*z.shape))
    with pytest.raises(pr.InputError, match="weights"):
        pr.fit(Lattice(), Sites(z.ravel(), graph=linked / linked.sum(axis=1, keepdims=True)))


def test_a_covariate_of_words_has_an_effect_for_each_category():
    z = blotches()
    soil = np.random.default_rng(1).choice(["clay", "loam", "sand"], z.shape)
    fit = pr.fit(Lattice(), Sites(z, {"soil": soil}))
    by_hand = pr.fit(Lattice(), Sites(z, {"loam": soil == "loam", "sand": soil == "sand"}))
    assert list(fit.names) == ["field", "soil[T.loam]", "soil[T.sand]", "coupling"]
    np.testing.assert_allclose(fit.estimate, by_hand.estimate)
    soil[0, 0] = "peat"
    with pytest.raises(pr.InputError, match="peat"):
        fit.score(Sites(z, {"soil": soil}))


def test_states_that_differ_only_in_case_stay_apart():
    z = blotches(states=3)
    genotypes = np.array(["AA", "Aa", "aa"])[z]
    fit, numbered = pr.fit(Lattice(), genotypes), pr.fit(Lattice(), z)
    assert fit.labels == ("AA", "Aa", "aa")
    np.testing.assert_allclose(fit.score(genotypes), numbered.score(z))
    two = z.clip(max=1) * 2  # New data need not hold every state.
    np.testing.assert_allclose(fit.score(np.array(fit.labels)[two]), numbered.score(two))
    with pytest.raises(pr.InputError, match="aA"):
        fit.score(np.where(z == 1, "aA", genotypes))


def test_the_jackknife_of_separate_pairs_is_near_that_of_clusters():
    """On a graph of disjoint edges, the neighbourhoods are clusters of two."""
    rng = np.random.default_rng(0)
    z = (rng.normal(size=(30, 1)) + rng.normal(size=(30, 2)) > 0).astype(int)
    x = rng.lognormal(sigma=0.7, size=z.shape)
    sites = Sites(z.ravel(), {"x": x.ravel()}, graph=np.arange(60).reshape(30, 2))
    fit, sandwich = (pr.fit(Lattice(), sites, variance=v) for v in ("jackknife", "sandwich"))
    design = np.stack([np.ones(z.shape), x, z[:, ::-1]], axis=-1)
    p = special.expit(design @ fit.estimate)
    hessians = np.einsum("gi,gip,giq->gpq", p * (1 - p), design, design)
    gradients = np.einsum("gi,gip->gp", p - z, design)
    steps = np.linalg.solve(hessians.sum(axis=0) - hessians, gradients[..., None])[..., 0]
    np.testing.assert_allclose(fit.se, np.linalg.norm(steps, axis=0), rtol=0.06)
    assert (fit.se > sandwich.se).all()
    bread = np.linalg.inv(hessians.sum(axis=0))
    shares = np.diagonal(bread @ hessians @ bread, axis1=1, axis2=2)
    np.testing.assert_allclose(fit.df, shares.sum(axis=0) ** 2 / (shares**2).sum(axis=0))


def test_labelled_grids_are_matched_by_their_labels():
    z, x = blotches(), np.random.default_rng(1).normal(size=(24, 31))
    expected = pr.fit(Lattice(), Sites(z, {"x": x})).estimate
    values, covariate = (xr.DataArray(a, {"y": range(24), "x": range(31)}) for a in (z, x))
    for sites in (
        Sites(values, {"x": covariate[::-1].T}),
        Sites(pd.DataFrame(z), {"x": pd.DataFrame(x).iloc[:, ::-1]}),
    ):
        np.testing.assert_allclose(pr.fit(Lattice(), sites).estimate, expected)
    with pytest.raises(pr.InputError, match="same index"):
        pr.fit(Lattice(), Sites(pd.DataFrame(z), {"x": pd.DataFrame(x)[::-1]}))


@pytest.mark.parametrize("cliques", ["sites", "2x2"])
def test_the_check_passes_the_right_model_and_fails_a_wrong_one(cliques):
    truth = replace(pr.fit(Lattice(), blotches()), estimate=np.array([-1.2, 0.7]))
    images = truth.sample(20, like=np.zeros((48, 48), int), burn_in=50, thin=5, seed=0)
    p_values = [pr.fit(Lattice(), image, cliques=cliques).check().p_value for image in images]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    squares = np.random.default_rng(0).integers(2, size=(32, 32)).repeat(2, 0).repeat(2, 1)
    squares ^= np.random.default_rng(1).random(squares.shape) < 0.05
    assert pr.fit(Lattice(), squares, cliques=cliques).check().adequate is False


def test_the_criterion_needs_the_same_image_and_cliques():
    z = blotches()
    fits = {"four": pr.fit(Lattice(), z), "eight": pr.fit(Lattice(neighbours=8, event=0), z)}
    assert len(pr.fitting.compare_fits(fits).rows) == 2
    for other in (pr.fit(Lattice(), blotches(seed=1)), pr.fit(Lattice(), z, cliques="2x2")):
        with pytest.raises(pr.InputError, match=r"same rows|cliques"):
            pr.fitting.compare_fits(fits | {"other": other})


@pytest.mark.parametrize(("states", "rule"), [(2, "log"), (2, "brier"), (3, "log")])
def test_a_fit_in_strips_from_a_sample_is_the_fit_in_one_piece(states, rule, monkeypatch):
    rng = np.random.default_rng(0)
    z = rng.integers(states, size=(60, 70))
    sites = pr.models.Sites(z, {"x": rng.normal(0.3 * z)}, rng.random(z.shape) < 0.95)
    whole = pr.fit(pr.models.Lattice(), sites, rule)
    monkeypatch.setattr("propriety.models.fields.lattice.conditionals._STRIP", 100)
    cut = pr.fit(pr.models.Lattice(), sites, rule)
    np.testing.assert_allclose(cut.estimate, whole.estimate, rtol=1e-7)
    np.testing.assert_allclose(cut.se, whole.se, rtol=1e-6)
    np.testing.assert_allclose(cut.calibration, whole.calibration, rtol=1e-6)
