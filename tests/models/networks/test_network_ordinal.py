"""Ordinal networks, against the model written out from its definition."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

import propriety as pr

Ordinal, R = pr.models.OrdinalNetwork, pr.rules
WORDS = ["never", "rarely", "often", "always"]


def likert(n=400, p=3, seed=0, cuts=(-1, 0, 1)):
    rng = np.random.default_rng(seed)
    return np.digitize(rng.normal(size=(n, 1)) * 0.7 + rng.normal(size=(n, p)), cuts)


def frame(x):
    return pd.DataFrame(x, columns=list("abcdefgh"[: x.shape[1]]))


def by_definition(x, rule=R.log, age=None, middle=None):
    """The couplings, and any slopes, that minimise the score. ``middle`` gives Blume-Capel's."""
    p = x.shape[1]
    scales = [np.arange(2 * middle + 1) if middle else np.unique(own) for own in x.T]
    bases = [np.c_[s, (s - middle) ** 2] if middle else np.eye(len(s))[:, 1:] for s in scales]
    cuts = np.cumsum([*(basis.shape[1] for basis in bases), p * (p - 1) // 2])

    def score(theta):
        *fields, upper, slopes = np.split(theta, cuts)
        couplings = np.zeros((p, p))
        couplings[np.triu_indices(p, 1)] = upper
        local = x @ (couplings + couplings.T) + (0 if age is None else np.outer(age, slopes))
        each = zip(x.T, scales, bases, fields, local.T, strict=True)
        return sum(
            rule.from_log_weights(np.searchsorted(s, own), b @ h + np.outer(a, s), 0).score.mean()
            for own, s, b, h, a in each
        )

    found = minimize(score, np.zeros(cuts[-1] + p * (age is not None)), tol=1e-7)
    return found.x[cuts[-2] :], found.fun * len(x)


def test_boredom(data, reference, cli):
    known, file = reference("fields")["boredom_ordinal"], data / "fields/boredom.csv"
    options = "--ordinal --variance sandwich --by language --permutations 19 --json"
    found = json.loads(cli("fit", "ising", file, *options.split())[1])
    named = {row["name"]: row for row in found["parameters"]}
    assert found["objective"] == pytest.approx(known["objective"], abs=1e-7)
    assert_allclose([named[x]["estimate"] for x in known["names"]], known["estimate"], atol=1e-8)
    assert_allclose([named[x]["se"] for x in known["names"]], known["se_sandwich"], atol=1e-8)
    groups, known = found["groups"], known["en_minus_fr"]
    assert groups["largest_edge"] == known["largest_edge"]
    assert groups["largest_difference"] == pytest.approx(known["its_difference"], abs=1e-6)
    assert groups["strength_difference"] == pytest.approx(known["global_strength"], abs=1e-6)


def test_a_reverse_keyed_item_has_a_negative_edge(data):
    fit = pr.fit(Ordinal(["A*"], exclude=["age"]), pr.read_table(data / "fields/bfi.csv"))
    assert fit.interval()[fit.names.index("A1:A2"), 1] < 0


@pytest.mark.parametrize("rule", [R.log, R.rps], ids=lambda rule: rule.name)
def test_covariates_and_an_empty_step_give_the_minimum(rule):
    x, age = likert(200), np.random.default_rng(1).normal(size=200)
    x[:, 0] += x[:, 0] >= 2  # Nobody chooses 2.
    x[:, 2] //= 2
    fit = pr.fit(Ordinal(covariates=["age"]), frame(np.add(x, [1, 1, 0])).assign(age=age), rule)
    expected, objective = by_definition(x, rule, age)
    assert fit.names[-6:] == ["a:b", "a:c", "b:c", "a:age", "b:age", "c:age"]
    assert_allclose(fit.estimate[-6:], expected, atol=2e-4)
    assert fit.objective == pytest.approx(objective)
    assert any("Nobody chose 3 in 'a'" in note for note in fit.notes)
    assert fit.check().p_value > 0


def test_blume_capel_fields_give_empty_states_a_chance():
    x = likert(200, 2)
    x[:, 0] += x[:, 0] >= 2
    fit = pr.fit(Ordinal(fields="blume-capel", states={"*": range(5)}), frame(x))
    expected, objective = by_definition(x, middle=2)
    assert fit.names == ["a[linear]", "a[quadratic]", "b[linear]", "b[quadratic]", "a:b"]
    assert_allclose([fit.estimate[-1], fit.objective], [*expected, objective], atol=1e-5)
    assert np.isfinite(fit.score({"a": [2], "b": [4]})).all()
    assert not fit.check().adequate


@pytest.mark.parametrize("select", [None, "ebic"])
def test_binary_columns_are_as_in_ising(select):
    x = likert(cuts=[0])
    ours, plain = (pr.fit(kind(select=select), x) for kind in (Ordinal, pr.models.Ising))
    assert ours.records() == plain.records()


def test_whole_rows_give_the_likelihood_and_pairs_are_near_it():
    x, rows = likert(), np.array(list(itertools.product(range(4), repeat=3)))

    def statistics(z):
        marks = (z[:, :, None] == [1, 2, 3]).reshape(len(z), -1)
        return np.c_[marks, z[:, [0, 0, 1]] * z[:, [1, 2, 2]]]

    fit = pr.fit(Ordinal(), x, cliques="all")
    p = softmax(statistics(rows) @ fit.estimate)
    assert_allclose(p @ statistics(rows), statistics(x).mean(axis=0), atol=1e-9)
    assert_allclose(pr.fit(Ordinal(), x, cliques="pairs").weights, fit.weights, atol=0.01)
    drawn = fit.sample(4000, seed=0)
    assert_allclose(statistics(drawn).mean(axis=0), p @ statistics(rows), rtol=0.1)


def test_bias_reduction_is_firths_and_keeps_a_perfect_order_finite():
    x = np.array([[0, 0], [0, 1], [1, 1], [2, 1], [2, 2]]).repeat([9, 4, 6, 3, 8], axis=0)
    fit = pr.fit(Ordinal(), x)

    def penalised(theta):
        total, states = 0.0, np.arange(3)
        for own, other, fields in [(0, 1, theta[:2]), (1, 0, theta[2:4])]:
            z = np.dstack([np.tile(np.eye(3)[:, 1:], (30, 1, 1)), np.outer(x[:, other], states)])
            log_p = log_softmax(z @ [*fields, theta[4]], axis=1)
            z = z - np.exp(log_p)[:, None] @ z
            information = np.einsum("rk,rka,rkb->ab", np.exp(log_p), z, z)
            total -= log_p[np.arange(30), x[:, own]].sum() + np.linalg.slogdet(information)[1] / 2
        return total

    assert fit.bias_reduced
    assert_allclose(fit.estimate, minimize(penalised, np.zeros(5), tol=1e-8).x, atol=1e-3)
    with pytest.raises(pr.EstimateError, match="x0:x1"):
        pr.fit(Ordinal(bias_reduction=False), x)
    assert not pr.fit(Ordinal(), likert(300, cuts=[-3, -1, 0, 1, 3])).bias_reduced


@pytest.mark.parametrize("rule", [R.log, R.rps], ids=lambda rule: rule.name)
def test_the_lasso_meets_its_conditions_with_a_covariate_unpenalised(rule):
    x, rng = likert(600), np.random.default_rng(2)
    table = frame(x).assign(d=rng.integers(4, size=600), year=2000 + x[:, 0] + rng.normal(size=600))
    fit = pr.fit(Ordinal(select="ebic", covariates=["year"]), table, rule)
    assert fit.weights[1, 2] > 0
    assert not fit.weights[3].any()
    assert fit.estimate[fit.names.index("a:year")] > 0.5
    fit = pr.fit(Ordinal(select="ebic"), x, rule)
    slopes, fields = fit.selection.slopes[0], np.r_[0, fit.selection.intercepts[:3]]
    gradient = rule.from_log_weights(x[:, 0], fields + np.outer(x @ slopes, range(4)), 1).gradient
    assert_allclose(gradient.mean(axis=0), 0, atol=1e-6)
    pull = -(gradient @ range(4)) @ x[:, 1:] / 600 / x[:, 1:].std(axis=0)
    assert_allclose(pull, fit.selection.penalty[0], rtol=1e-3)


def test_imputation_and_resamples_that_lack_a_state():
    x = likert(300).astype(float)
    x[0, 0], x[1, 1] = -1, 4  # One row each.
    whole = pr.fit(Ordinal(), x)
    drawn = pr.fit(Ordinal(bootstrap=40), x)
    assert drawn.bootstrap.failed == 0
    assert_allclose(drawn.se[-3:], whole.se[-3:], rtol=0.4)
    x[2:][np.random.default_rng(0).random((298, 3)) < 0.1] = np.nan
    imputed = pr.fit(Ordinal(missing="impute", bootstrap=0), x)
    assert_allclose(imputed.weights, whole.weights, atol=0.1)


def test_a_mixed_network_is_saved_sampled_and_scored(tmp_path):
    rng, x = np.random.default_rng(0), likert()
    table = frame(x).assign(
        b=pd.Categorical.from_codes(x[:, 1], WORDS, ordered=True),
        town=rng.choice(["north", "east", "west"], 400),
        code=rng.integers(3, size=400),
        sex=rng.choice(["f", "m"], 400),
    )
    fit = pr.fit(Ordinal(nominal=["code"], covariates=["sex"]), table)
    assert list(fit.ordinal) == ["a", "b", "c"]
    assert {"a:town[north]", "town[west]:code[2]", "a:sex[m]"} <= set(fit.names)
    assert fit.score(table).sum() == pytest.approx(fit.objective)
    assert_allclose(fit.conditional(table)["a"].mean(axis=0), np.bincount(x[:, 0]) / 400)
    pr.save(fit, tmp_path / "fit")
    assert pr.io.to_json(pr.load(tmp_path / "fit")) == pr.io.to_json(fit)
    assert set(fit.sample(50, covariates={"sex": ["m"]})[:, 1]) <= set(WORDS)
    with pytest.raises(pr.InputError, match="covariates="):
        fit.sample(5)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, "", "--ordinal"),
        (lambda t: t.map(lambda x: WORDS[x]), "--ordinal", "share the answers"),
        (lambda t: t.replace({"a": {3: 99}}), "--ordinal", "--na a=99"),
        (lambda t: (t + 1).replace({"a": {1: -1}}), "--ordinal", "--na a=-1"),
        (lambda t: t.replace({"a": {3: 8}}), "--ordinal", "--na a=8"),
        (lambda t: t.assign(age=np.arange(400) % 60), "--ordinal", "--covariates"),
        (lambda t: t.assign(u=1), "--ordinal --covariates u", "constant or collinear: 'u'"),
        (lambda t: t, "--ordinal --coding pm1", "no coding"),
        (lambda t: t, "--categorical --fields free", "only with --ordinal"),
    ],
)
def test_doubtful_scales_are_asked_about(cli, tmp_path, change, options, message):
    change(frame(likert())).to_csv(tmp_path / "rows.csv", index=False)
    status, _, error = cli("fit", "ising", tmp_path / "rows.csv", *options.split())
    assert status in (2, 3)
    assert message in error


def test_words_fractions_and_hundreds_are_the_same_scale():
    table = frame(likert())
    expected = pr.fit(Ordinal(), table).weights
    worded = pr.fit(Ordinal(states={"*": WORDS}), table.map(lambda x: WORDS[x]))
    for fit in (worded, pr.fit(Ordinal(), table / 4), pr.fit(Ordinal(), table * 100)):
        assert_allclose(fit.weights, expected)
