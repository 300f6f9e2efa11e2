"""``fit.check()``: its size and power in small simulations, and what it keeps of the data."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import stats

import propriety as pr

STATES = np.array(list(itertools.product([0, 1], repeat=5)))


def network(rng, triple=0.0, size=2000):
    chain = (STATES[:, 1:] * STATES[:, :-1]).sum(axis=1)
    weight = np.exp(0.6 * chain - STATES.sum(axis=1) + triple * STATES[:, :3].prod(axis=1))
    return {f"v{j}": x for j, x in enumerate(STATES.T)} | {
        "n": rng.multinomial(size, weight / weight.sum())
    }


def p_values(draw, model, sets, **keywords):
    fits = (
        pr.fit(model, draw(rng), standard_errors=False, **keywords)
        for rng in np.random.default_rng(0).spawn(sets)
    )
    return np.array([fit.check().p_value for fit in fits])


@pytest.mark.parametrize("rule", ["log", "brier"])
def test_p_values_of_a_right_model_are_uniform(rule):
    found = p_values(network, pr.models.Ising(), 60, rule=rule, frequency="n")
    assert stats.kstest(found, "uniform").pvalue > 0.01


def test_a_three_way_interaction_is_found():
    found = p_values(lambda rng: network(rng, 1.0), pr.models.Ising(), 20, frequency="n")
    assert (found < 0.05).mean() >= 0.8


def test_three_states_are_checked_too():
    def draw(rng, bound):
        x = rng.integers(3, size=(1500, 3))
        x[:, 2] = np.where(rng.random(1500) < bound, x[:, :2].max(axis=1), x[:, 2])
        return x

    model = pr.models.CategoricalNetwork()
    assert 0.3 < p_values(lambda rng: draw(rng, 0), model, 20).mean() < 0.7
    assert p_values(lambda rng: draw(rng, 0.4), model, 3).max() < 0.01


def test_a_bent_regression_is_found_and_a_penalty_is_no_fault(logistic, rows):
    rng = np.random.default_rng(0)
    bent = np.column_stack(
        [rng.random(400) < stats.logistic.cdf(rows[:, 2] * (1 + rows[:, 2])), rows[:, 1:]]
    )
    check = pr.fit(logistic(), bent).check()
    assert check.adequate is False
    assert "not calibrated" in check.summary()[0]
    plain, shrunk = (pr.fit(logistic(penalty=x), rows).check() for x in (0.0, 30.0))
    assert plain.adequate
    assert shrunk.p_value == pytest.approx(plain.p_value, rel=1e-5)


def test_copies_within_clusters_add_no_evidence(logistic, rows):
    once = pr.fit(logistic(), rows, cluster=np.arange(400)).check()
    thrice = pr.fit(logistic(), np.repeat(rows, 3, axis=0), cluster=np.arange(1200) // 3).check()
    assert thrice.p_value == pytest.approx(once.p_value, rel=1e-4)
    assert pr.fit(logistic(), rows, cluster=np.arange(400) % 5).check().obstacle == "few"


def test_bins_hold_each_row_once(logistic, rows):
    fit = pr.fit(logistic(), rows)
    p = stats.logistic.cdf(rows[:, 1:] @ fit.estimate)
    for row in fit.check().bins:
        inside = (row["from"] <= p) & (p < row["to"])
        expected = p[inside].mean(), rows[inside, 0].mean(), inside.mean()
        assert (row["fitted"], row["observed"], row["share"]) == pytest.approx(expected)


def test_a_saturated_model_is_not_tested():
    table = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [40, 20, 10, 30]}
    check = pr.fit(pr.models.Ising(), table, frequency="n").check()
    assert (check.obstacle, check.adequate, check.p_value) == ("saturated", None, None)


def test_a_saved_fit_holds_no_data_and_is_checked_on_its_own(tmp_path):
    rng = np.random.default_rng(0)
    data = {"y": rng.poisson(3, 500), "x": rng.normal(size=500), "patient": ["Zebedee"] * 500}
    fit = pr.fit(pr.models.Counts("y ~ x"), data)
    pr.save(fit, tmp_path / "fit")
    assert b"Zebedee" not in (tmp_path / "fit").read_bytes() + pickle.dumps(fit)
    loaded = pr.load(tmp_path / "fit")
    assert loaded.check(data).p_value == pytest.approx(fit.check().p_value)
    np.testing.assert_array_equal(loaded.interval(), fit.interval())
    with pytest.raises(pr.InputError, match=r"fit.check\(data\)"):
        loaded.check()
    assert "The check" not in pr.report.to_html(loaded)
    data["y"][0] += 1
    with pytest.raises(pr.InputError, match="these differ"):
        fit.check()


def test_the_report_has_the_verdict(cli, tmp_path):
    table = network(np.random.default_rng(0), 2.0)
    np.savetxt(
        tmp_path / "a.csv",
        np.transpose([*table.values()]),
        "%d",
        ",",
        header=",".join(table),
        comments="",
    )
    status, _, _ = cli(
        "fit", "ising", tmp_path / "a.csv", "--frequency", "n", "--report", tmp_path / "a.html"
    )
    assert status == 0
    assert "The check rejects the model" in (tmp_path / "a.html").read_text("utf-8")
