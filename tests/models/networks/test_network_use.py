import io
import json
import pickle
from dataclasses import replace

import networkx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import propriety as pr

Ising, Categorical, R = pr.models.Ising, pr.models.CategoricalNetwork, pr.rules


@pytest.mark.parametrize("sizes", [(2, 2, 2, 2, 2), (3, 2, 4)])
def test_the_sampler_matches_the_exact_distribution(truth, sizes):
    known = truth(*sizes, spread=0.8)
    x = known.fit().sample(30_000, seed=0)
    counts = np.bincount(np.ravel_multi_index(x.T, sizes), minlength=len(known.p))
    assert stats.chisquare(counts, 30_000 * known.p).pvalue > 0.01
    for rule in (R.log, R.brier, R.spherical, R.boosting):
        fit = pr.fit(Categorical(), known.rows, rule, frequency=counts)
        assert (np.abs(fit.estimate - known.theta) < 4 * fit.se).all()


def test_samples_depend_on_the_seed_alone(truth, monkeypatch):
    fit, draws = truth(3, 2, 2).fit(), []
    for threads, seed in ["11", "21", "22"]:
        monkeypatch.setenv("PROPRIETY_THREADS", threads)
        draws.append(fit.sample(5000, seed=int(seed)))
    assert_array_equal(draws[0], draws[1])
    assert (draws[0] != draws[2]).any()


def test_the_sampler_waits_for_slow_chains_and_refuses_stuck_ones(truth):
    blank = pr.fit(Ising(coding="pm1"), truth(2, 2, 2, 2).rows)
    spins = 2 * truth(2, 2, 2, 2).rows - 1
    weights = np.exp(0.15 * spins.sum(axis=1) + 0.7 * (spins.sum(axis=1) ** 2 - 4) / 2)
    slow = replace(blank, estimate=np.array([0.15] * 4 + [0.7] * 6))
    exact = weights @ (spins[:, 0] > 0) / weights.sum()
    assert slow.sample(4000, seed=0).mean() == pytest.approx(exact, abs=0.02)
    assert slow.sample(4000, burn_in=5, seed=0).mean() < exact - 0.05
    with pytest.raises(pr.EstimateError, match="does not mix"):
        replace(slow, estimate=5 * slow.estimate).sample(1, seed=0)


def test_conditionals_and_scores_of_new_rows(truth):
    known = truth(3, 2, 4, chain=True)
    fit, joint = known.fit(), known.p.reshape(known.sizes)
    assert_allclose(fit.conditional([[2, 1, 0]])["x2"][0], joint[2, 1] / joint[2, 1].sum())
    given = fit.conditional({"x2": [np.nan], "x1": [1], "x0": [np.nan]})
    assert_allclose(given["x0"][0], joint[:, 1].sum(axis=1) / joint[:, 1].sum())
    assert np.isnan(given["x1"]).all()
    own = [joint / joint.sum(axis=a, keepdims=True) for a in range(3)]
    assert_allclose(fit.score(known.rows), -np.log(own).sum(axis=0).ravel())
    assert np.isnan(fit.score([[0, np.nan, 1]])).all()
    with pytest.raises(pr.InputError, match="states of the fit"):
        fit.score([[0, 2, 1]])


def with_gaps(x, share, seed=7):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


def test_imputation_beats_dropping_rows(truth):
    known = truth(*[2] * 8, spread=0.4)
    errors = np.zeros(2)
    for seed in range(4):
        x = with_gaps(known.sample(1000, seed), 0.1, 10 + seed)
        dropped, imputed = (pr.fit(Ising(missing=m, bootstrap=0), x) for m in ("drop", "impute"))
        errors += [((fit.estimate - known.theta) ** 2).sum() for fit in (imputed, dropped)]
    assert (dropped.dropped, imputed.n) == (np.isnan(x).any(axis=1).sum(), 1000)
    assert imputed.imputed == np.isnan(x).sum()
    assert errors[0] < 0.8 * errors[1]


def test_imputation_is_right_where_gaps_depend_on_other_cells(truth):
    known = truth(2, 3, 2)
    x = known.sample(20_000).astype(float)
    x[:, 1] = np.where(x[:, 0] * x[:, 2] == 1, with_gaps(x[:, 1], 0.7), x[:, 1])
    rows = pd.DataFrame(x).value_counts(dropna=False).reset_index()
    fit = pr.fit(Categorical(missing="impute", bootstrap=0), rows, frequency="count")
    assert np.abs(fit.estimate - known.theta).max() < 0.2
    assert np.abs(pr.fit(Categorical(), x).estimate - known.theta).max() > 1


def test_an_imputed_fit_has_bootstrap_errors(truth):
    x = truth(2, 2, 2).sample(600)
    fit = pr.fit(Ising(missing="impute", bootstrap=25), with_gaps(x, 0.1))
    ratios = fit.se / pr.fit(Ising(), x).se
    assert 0.95 < ratios.mean() < 1.35


def test_a_pair_never_observed_together_is_named_and_has_no_edge(truth):
    x = truth(2, 2, 2, spread=1.5).sample(800).astype(float)
    x[:400, 0] = x[400:, 2] = np.nan
    for select in (None, "ebic"):
        fit = pr.fit(Ising(missing="impute", select=select, bootstrap=0), x)
        assert "Never observed together, so given no edge: 'x0' with 'x2'." in fit.notes
        assert fit.weights[0, 2] == 0
        assert fit.weights[0, 1] != 0


def test_imputed_cells_are_no_evidence_for_an_edge():
    seen = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [35, 15, 15, 35], axis=0)
    unseen = np.column_stack([np.arange(900) % 2, np.full(900, np.nan)])
    rows = np.vstack([seen, unseen])
    assert pr.fit(Ising(select="ebic"), seen).weights[0, 1] > 1
    weak = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [28, 22, 22, 28], axis=0)
    rows[:100] = weak
    assert pr.fit(Ising(select="ebic"), np.tile(weak, (10, 1))).weights.any()
    assert not pr.fit(Ising(select="ebic", missing="impute", combine="or"), rows).weights.any()


def test_the_bootstrap_agrees_with_the_sandwich(truth):
    x = truth(2, 2, 2, 2).sample(1000)
    fit = pr.fit(Ising(bootstrap=150, coding="pm1"), x)
    assert_allclose(fit.se, pr.fit(Ising(coding="pm1"), x).se, rtol=0.2)


def test_inclusion_rates(truth):
    x = truth(2, 3, 2, chain=True, spread=1.5).sample(500)
    fit = pr.fit(Categorical(select="ebic", bootstrap=5), x)
    rates = {row["name"]: row["inclusion"] for row in fit.records()}
    assert rates["x0:x1[1]"] == 1
    assert rates["x0:x2"] < 0.5
    assert fit.edges().rows[0]["inclusion"] == 1
    edge = pr.fit(Categorical(bootstrap=39), x).edges().rows[0]
    assert edge["lower"] < edge["weight"] < edge["upper"]


@pytest.mark.parametrize("select", [None, "ebic"])
def test_a_resample_with_a_constant_column_is_counted(truth, select):
    x = truth(2, 2, 2).sample(200)
    x[:, 2] = np.arange(200) == 0
    fit = pr.fit(Ising(graph=[(0, 1)], select=select, bootstrap=12), x)
    assert 0 < fit.bootstrap.failed == 12 - len(fit.bootstrap.draws)
    assert "'x2' is constant" in fit.notes[-2]


def test_the_command_writes_edges_a_page_and_a_model(truth, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = truth(2, 2, 3, 2, chain=True, spread=1.5).sample(800)
    frame = pd.DataFrame(x, columns=["<b>a</b>", "$\\b$", "c", "d"])
    frame.to_csv("rows.csv", index=False)
    common = ["fit", "ising", "rows.csv", "--categorical", "--json"]
    outputs = ["--edge-list", "edges.csv", "--report", "page.html", "--save", "model"]
    learned = json.loads(cli(*common, "--select", "ebic", *outputs)[1])
    assert_allclose(pd.read_csv("edges.csv")["weight"], [e["weight"] for e in learned["edges"]])
    page = (tmp_path / "page.html").read_text()
    assert page.count("<img") == 4  # The network, its nodes, its edges and the check.
    assert "<b>a" not in page
    loaded = pr.load("model")
    assert loaded.score(frame).sum() == pytest.approx(learned["objective"])
    refit = json.loads(cli(*common, "--edges", "edges.csv", "--rule", "c=rps")[1])
    assert (refit["rule"], len(refit["edges"])) == ("log and rps", 3)


def test_networkx_export(truth):
    fit = pr.fit(Categorical(graph=[(0, 1), (1, 2)]), truth(2, 2, 3, 2).sample(500))
    graph = pickle.loads(pickle.dumps(fit)).to_networkx()
    assert_array_equal(networkx.to_numpy_array(graph), fit.weights)
    assert graph.edges["x0", "x1"]["se"] == fit.se[fit.names.index("x0:x1")]
    networkx.write_graphml(graph, io.BytesIO())


@pytest.mark.parametrize(
    "settings",
    [
        {"coding": "pm1"},
        {"cliques": "pairs"},
        {"cliques": "all"},
        {"select": "ebic"},
        {"bias_reduction": True},
        {"missing": "impute", "bootstrap": 0},
    ],
    ids=str,
)
def test_the_check_passes_a_pairwise_network_and_finds_a_three_way_interaction(truth, settings):
    known = truth(2, 2, 2, 2, spread=0.8)
    planted = known.p * np.exp(2.0 * known.rows[:, :3].prod(axis=1))
    for p, adequate in [(known.p, True), (planted / planted.sum(), False)]:
        x = with_gaps(replace(known, p=p).sample(2000), 0.05)
        assert pr.fit(Ising(**settings), x).check().adequate is adequate


def test_fits_on_other_cliques_or_variables_are_not_compared(truth):
    x = truth(2, 2, 2).sample(300)
    full, chain = Ising(), Ising(graph=[(0, 1), (1, 2)], states={"x0": [1, 0]})
    assert (
        pr.fitting.compare_fits({"full": pr.fit(full, x), "chain": pr.fit(chain, x)}).best == "full"
    )
    for one, other, message in [
        (pr.fit(full, x), pr.fit(full, x, cliques="all"), "different scales"),
        (pr.fit(full, x, cliques="pairs"), pr.fit(chain, x, cliques="pairs"), "different scales"),
        (pr.fit(full, x), pr.fit(full, x[:, :2]), "different variables"),
    ]:
        with pytest.raises(pr.InputError, match=message):
            pr.fitting.compare_fits({"one": one, "other": other})
