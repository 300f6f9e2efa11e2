"""Tables as survey tools export them."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import propriety as pr
from propriety.models.fields.network import lasso

Ising, Categorical = pr.models.Ising, pr.models.CategoricalNetwork


def test_a_negated_label_is_coded_0(truth):
    x = truth(2, 2, 2, 2).sample(400)
    pairs = ["Disagree,Agree", "incorrect,correct", "Not at all,Yes", "wrong,right"]
    words = {f"q{j}": np.array(pair.split(","))[x[:, j]] for j, pair in enumerate(pairs)}
    assert_allclose(pr.fit(Ising(), words).estimate, pr.fit(Ising(), x).estimate)
    assert pr.fit(Ising(states={"q0": ["agree", "disagree"]}), words).states["q0"][0] == "Agree"


def test_one_scale_orders_every_column_on_it(truth, cli, tmp_path):
    x, scale = truth(3, 3, 2).sample(600), np.array(["never", "at times", "often"])
    frame = pd.DataFrame({"a": scale[x[:, 0]], "b": scale[x[:, 1]], "c": x[:, 2]})
    frame.to_csv(file := tmp_path / "rows.csv", index=False)
    common = ["fit", "ising", file, "--categorical", "--rule", "rps", "--json", "--states"]
    found = json.loads(cli(*common, ",".join(scale), "--save", tmp_path / "model")[1])
    expected = pr.fit(Categorical(), x, pr.rules.rps)
    assert_allclose([row["estimate"] for row in found["parameters"]], expected.estimate)
    assert_allclose(pr.load(tmp_path / "model").score(frame), expected.score(x))
    assert "every column holds some other value" in cli(*common, "never,often")[2]
    with pytest.raises(pr.InputError, match="states maps columns"):
        Categorical(states=list(scale))


def test_words_beside_yes_or_a_number_are_states(truth):
    x, counts = truth(3, 3).sample(600), ["0", "1", "2 or more"]
    answers = np.array(["Don't know", "No", "Yes"])[x[:, 0]]
    data = {"a": answers, "b": np.array(counts)[x[:, 1]]}
    fit = pr.fit(Categorical(states={"b": counts}), data)
    assert_allclose(fit.estimate, pr.fit(Categorical(), x).estimate)
    assert fit.score(data).sum() == pytest.approx(fit.objective)
    with pytest.raises(pr.InputError, match=r"'b' must hold numbers or words.*--states"):
        pr.fit(Categorical(), data)


def test_patterns_and_repeated_options_choose_columns(truth, cli, tmp_path):
    x, file = truth(2, 2, 2, 2).sample(300), tmp_path / "rows.csv"
    frame = pd.DataFrame(x, columns=["Q[1]", "Q[2]", "Q[3]", "sex"])
    frame.assign(age=np.arange(300) % 50, site=np.arange(300) % 5).to_csv(file, index=False)

    def chosen(options):
        return list(json.loads(cli("fit", "ising", file, "--json", *options.split())[1])["states"])

    assert chosen("--columns sex --columns Q[* --exclude *2]") == ["sex", "Q[1]", "Q[3]"]
    assert chosen("--exclude age,site --exclude sex") == ["Q[1]", "Q[2]", "Q[3]"]
    assert "no column 'z*'" in cli("fit", "ising", file, "--columns", "z*")[2]
    assert "Also unusable as they are: 'site'." in cli("fit", "ising", file)[2]
    assert "holds 0, 1, 2, 3 and 4." in cli("fit", "ising", file, "--exclude", "age")[2]


@pytest.mark.parametrize("blank_if", [0, 1])
def test_a_column_that_blanks_make_constant(truth, blank_if):
    x = truth(2, 2, 2).sample(200).astype(float)
    x[x[:, blank_if] == 0, 1] = np.nan
    with pytest.raises(pr.EstimateError, match=r"is constant.*if a blank is an answer"):
        pr.fit(Ising(), x)


def test_too_few_rows_for_a_full_network():
    x = np.random.default_rng(0).integers(0, 2, (60, 25))
    assert "60 rows are too few for a variable with 25" in pr.fit(Ising(), x).notes[0]
    assert not pr.fit(Ising(), x[:, :12]).notes


def test_likert_paths_under_rps_take_few_steps(monkeypatch):
    rng, steps, direction = np.random.default_rng(0), [], lasso._Paths._direction
    x = np.digitize(rng.normal(size=(300, 1)) + rng.normal(size=(300, 3)), [-1, 0, 1, 2])
    monkeypatch.setattr(lasso._Paths, "_direction", lambda *a: steps.append(1) or direction(*a))
    fit = pr.fit(Categorical(select="ebic"), x, pr.rules.rps)
    assert len(fit.edges().rows) >= 2
    assert not fit.selection.unfinished.any()
    assert len(steps) < 500
