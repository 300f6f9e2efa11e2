import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import propriety as pr
from propriety.models.fields.network import lasso

Ising, Categorical, R = pr.models.Ising, pr.models.CategoricalNetwork, pr.rules


@pytest.mark.parametrize(("combine", "edges"), [("and", 70), ("or", 88)])
def test_isingfit_on_ability(data, reference, combine, edges):
    known = reference("fields")["isingfit_ability"]
    fit = pr.fit(Ising(select="ebic", combine=combine), pr.read_table(data / "fields/ability.csv"))
    assert (fit.n, fit.dropped, len(fit.edges().rows)) == (1248, 277, edges)
    assert_array_equal(fit.weights != 0, np.array(known[f"weights_{combine}"]) != 0)
    assert_allclose(fit.weights, known[f"weights_{combine}"], atol=5e-4)
    assert_allclose(fit.selection.penalty, known["lambda"], rtol=1e-9)
    assert_allclose(fit.selection.intercepts, known["thresholds_tight"], atol=2e-5)


def test_the_senate(data, cli):
    file = data / "fields/senate109_votes.csv"
    status, _, error = cli("fit", "ising", file)
    assert status == 2
    assert "--missing impute" in error
    _, out, notes = cli("fit", "ising", file, "--missing", "impute", "--select", "ebic", "--json")
    assert "Left out 'rollcall'" in notes
    assert "no edge: 'CORZINE (D NJ)' with 'MENENDEZ (D NJ)'" in notes
    edges = [(e["from"], e["to"]) for e in json.loads(out)["edges"] if e["weight"] > 0]
    assert ("CORZINE (D NJ)", "MENENDEZ (D NJ)") not in edges
    assert sum(a.split("(")[1][0] == b.split("(")[1][0] for a, b in edges[:50]) >= 45


def test_the_choice_is_that_of_scikit_learns_path(truth):
    from sklearn.linear_model import LogisticRegression

    x = truth(*[2] * 5, chain=True, spread=1.5).sample(400)[:, [2, 0, 1, 3, 4]]
    selection = pr.fit(Ising(select="ebic"), x).selection
    z, y, path = (x[:, 1:] - x[:, 1:].mean(axis=0)) / x[:, 1:].std(axis=0), x[:, 0], []
    model = LogisticRegression(l1_ratio=1, solver="saga", tol=1e-9, warm_start=True, random_state=0)
    for penalty in np.abs(z.T @ y).max() / 400 * np.geomspace(1, 1e-4, 100)[:45]:
        slopes = model.set_params(C=1 / (400 * penalty)).fit(z, y).coef_[0] / x[:, 1:].std(axis=0)
        deviance = 2 * R.log.score(y, model.predict_proba(z)).sum()
        path.append((deviance + (slopes != 0).sum() * np.log(400 * 4**0.5), penalty, slopes))
    _, penalty, slopes = min(path, key=lambda point: point[0])
    assert selection.penalty[0] == pytest.approx(penalty)
    assert slopes.any()
    assert_allclose(selection.slopes[0, 1:], slopes, atol=1e-4)


@pytest.mark.parametrize("rule", [R.log, R.brier], ids=lambda rule: rule.name)
def test_the_group_lasso_finds_a_chain_and_minimises_its_objective(truth, rule):
    x = truth(3, 2, 4, 3, chain=True, spread=1.2).sample(1000)
    fit = pr.fit(Categorical(select="ebic"), x, rule)
    assert np.diag(fit.weights, 1).min() > np.triu(fit.weights, 2).max()
    assert fit.weights[0, 3] == 0
    assert fit.notes == ()
    groups = [np.eye(k)[x[:, a], 1:] for a, k in [(1, 2), (2, 4), (3, 3)]]

    def objective(coefficients):
        full = np.pad(coefficients, ((0, 0), (1, 0)))
        parts = [g @ b for g, b in zip(groups, np.split(full[1:], [1, 4]), strict=True)]
        score = rule.from_log_weights(x[:, 0], full[0] + sum(parts), 0).score.mean()
        spreads = [(p - p.mean(axis=1, keepdims=True)).var(axis=0).sum() for p in parts]
        return score + fit.selection.penalty[0] * np.sqrt(np.multiply(spreads, [2, 6, 4])).sum()

    best = np.vstack([fit.selection.intercepts[:2], fit.selection.slopes[:2, 2:].T])
    nudges = np.vstack([np.eye(best.size), -np.eye(best.size)]).reshape(-1, *best.shape)
    assert min(objective(best + 1e-3 * nudge) for nudge in nudges) > objective(best)


def test_many_weak_categorical_edges_are_not_all_lost():
    rng = np.random.default_rng(0)
    x = np.digitize(rng.normal(size=(800, 1)) + 1.3 * rng.normal(size=(800, 6)), [-1, 0, 1])
    assert pr.fit(Categorical(select="ebic"), x).weights.any(axis=0).all()


def test_no_reference_state_is_favoured(truth):
    x = truth(3, 2, 4, chain=True, spread=1).sample(700)
    one = pr.fit(Categorical(select="ebic"), x)
    other = pr.fit(Categorical(select="ebic", states={"x0": [2, 0, 1], "x2": [1, 3, 0, 2]}), x)
    assert one.weights.any()
    assert_allclose(other.weights, one.weights, atol=1e-4)


def test_fields_are_refitted_so_that_the_conditionals_match_the_means(truth):
    x = truth(*[2] * 5, chain=True, spread=1.5).sample(300)
    fit = pr.fit(Ising(select="ebic"), x)
    assert_allclose([p[:, 1].mean() for p in fit.conditional(x).values()], x.mean(axis=0))
    assert fit.objective == pytest.approx(fit.score(x).sum())
    assert fit.se is None


def test_ending_paths_early_changes_nothing(truth, monkeypatch):
    x = truth(*[2] * 10, chain=True, spread=1).sample(600)
    quick = pr.fit(Ising(select="ebic"), x)
    monkeypatch.setattr(lasso._Paths, "_floor", lambda paths: np.full(len(paths.n), -np.inf))
    assert_allclose(pr.fit(Ising(select="ebic"), x).estimate, quick.estimate, atol=1e-6)


def test_options_of_selection(truth):
    known = truth(*[2] * 6, spread=0.5)
    x = known.sample(500)

    def edges(rows=x, frequency=None, **settings):
        return pr.fit(Ising(select="ebic", **settings), rows, frequency=frequency).weights

    assert (edges(gamma=3) != 0).sum() < (edges() != 0).sum() < (edges(combine="or") != 0).sum()
    assert_allclose(edges(coding="pm1"), edges() / 4)
    assert_allclose(edges(*np.unique(x, axis=0, return_counts=True)), edges(), atol=1e-5)
    assert not edges(graph=[(0, 1), (1, 2)])[3:].any()
    assert not edges(known.rows).any()  # Exactly independent.


def test_more_variables_than_rows():
    x = np.random.default_rng(0).integers(2, size=(30, 40))
    x[2:, 1] = x[2:, 0]
    x[:2, 1] = 1 - x[:2, 0]
    fit = pr.fit(Ising(select="ebic"), pd.DataFrame(x))
    assert np.argmax(fit.weights) == 1


@pytest.mark.parametrize("case", ["plain", "weighted", "near copies", "covariate"])
def test_compiled_paths_are_those_taken_a_step_at_a_time(truth, monkeypatch, case):
    rng, x = np.random.default_rng(0), truth(*[2] * 7, chain=True, spread=1.5).sample(300)
    if case == "near copies":
        x[2:, 1] = x[2:, 0]
        x[:2, 1] = 1 - x[:2, 0]
    table = pd.DataFrame(x, columns=list("abcdefg")).assign(u=1e4 + rng.normal(size=300) + x[:, 0])
    model = Ising(list("abcdefg"), select="ebic", covariates=["u"] * (case == "covariate"))
    weight = 1e30 * rng.lognormal(size=300) if case == "weighted" else None
    compiled = pr.fit(model, table, weight=weight).selection
    monkeypatch.setattr(lasso, "_MOST_CELLS", 0)
    stepped = pr.fit(model, table, weight=weight).selection
    assert compiled.slopes.any()
    assert_allclose(compiled.penalty, stepped.penalty)
    assert_allclose(compiled.slopes, stepped.slopes, atol=1e-5)


def test_the_compiled_logistic_score_is_good_to_single_precision():
    from propriety.models.fields.network.lasso_steps import _logistic

    t = np.r_[np.linspace(-20, 20, 321), -1e6, -70, 70, 1e6].astype(np.float32)
    one, slope = np.ones(1, np.float32), np.zeros(1)
    for x in t:
        score = _logistic(one[None], one, one, np.array([x], float), slope, one.copy())
        assert score == pytest.approx(np.logaddexp(0, float(x)), abs=1e-7)
        assert slope[0] == pytest.approx((1 + np.tanh(float(x) / 2)) / 2, abs=1e-7)
