"""Tables as survey tools export them."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import propriety as pr
from propriety.models.fields.network.regressions import LassoRegressions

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
    with pytest.raises(pr.InputError, match=r"'b' must hold numbers or words.*--labels"):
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
    plain = Ising(bias_reduction=False)
    assert "60 rows are too few for a variable with 25" in pr.fit(plain, x).notes[0]
    assert not pr.fit(plain, x[:, :12]).notes


def test_likert_paths_under_rps_take_few_steps(monkeypatch):
    rng, steps, step = np.random.default_rng(0), [], LassoRegressions.step
    x = np.digitize(rng.normal(size=(300, 1)) + rng.normal(size=(300, 3)), [-1, 0, 1, 2])
    monkeypatch.setattr(LassoRegressions, "step", lambda *a, **k: steps.append(1) or step(*a, **k))
    fit = pr.fit(Categorical(select="ebic"), x, pr.rules.rps)
    assert len(fit.edges().rows) >= 2
    assert not fit.selection.unfinished.any()
    assert len(steps) < 500


@pytest.fixture
def both_ways(cli, tmp_path):
    """Fit a frame, and the file that pandas saves it as, and give the one answer."""

    def run(frame, *options, model=None, index=False, **keywords):
        frame.to_csv(file := tmp_path / "rows.csv", index=index)
        status, out, error = cli("fit", "ising", file, "--json", *options)
        assert status == 0, error
        found, fit = json.loads(out), pr.fit(model or Ising(), frame, **keywords)
        assert [row["name"] for row in found["parameters"]] == fit.names
        assert_allclose([row["estimate"] for row in found["parameters"]], fit.estimate)
        return fit

    return run


@pytest.mark.parametrize("labels", [("BB", "Bb", "bb"), ("2.1", "2.10", "2.100")])
def test_labels_that_differ_only_in_case_or_zeros_are_different_states(truth, both_ways, labels):
    x = truth(3, 2).sample(500)
    frame = pd.DataFrame({"gene": np.array(labels)[x[:, 0]], "ill": x[:, 1]})
    fit = both_ways(frame, "--categorical", model=Categorical())
    assert fit.states["gene"] == labels
    assert_allclose(fit.score(frame), pr.fit(Categorical(), x).score(x))


@pytest.mark.parametrize("unticked", ["Left blank", "0", "no"])
def test_a_label_that_tick_boxes_share_is_the_0(truth, both_ways, unticked):
    x, own = truth(2, 2, 2, 2).sample(400), ["Bus", "Tram", "Other", "Other"]
    frame = pd.DataFrame({f"q{j}": np.where(x[:, j], own[j], unticked) for j in range(4)})
    assert_allclose(both_ways(frame).estimate, pr.fit(Ising(), x).estimate)


def test_labels_overrule_the_order_of_tick_boxes(truth, both_ways):
    x = truth(2, 2).sample(400)
    frame = pd.DataFrame(
        {"a": np.where(x[:, 0], "Bus", "Off"), "b": np.where(x[:, 1], "Up", "Off")}
    )
    model = Ising(states={"*": ["Bus", "Off"]})
    turned = both_ways(frame, "--labels", "Bus,Off", model=model)
    assert turned.weights[0, 1] == pytest.approx(-pr.fit(Ising(), x).weights[0, 1])


def test_an_ordered_category_keeps_its_order_in_any_partitions(truth, cli, tmp_path):
    x, scale = truth(2, 2, 3).sample(600), ["mild", "harsh", "dire"]
    frame = pd.DataFrame({"b": x[:, 1]})
    for name, codes in [("a", x[:, 0]), ("c", x[:, 2])]:
        frame[name] = pd.Categorical.from_codes(codes, scale, ordered=True)
    frame = frame[["a", "b", "c"]].sort_values(["a", "c"], ignore_index=True)
    expected = pr.fit(Categorical(), x, pr.rules.rps).estimate
    fit = pr.fit(Categorical(), dd.from_pandas(frame, npartitions=7), pr.rules.rps)
    assert_allclose(fit.estimate, expected)
    assert "rps takes the states in this order: mild, harsh, dire." in fit.notes
    frame.to_parquet(file := tmp_path / "rows.parquet")
    found = json.loads(cli("fit", "ising", file, "--categorical", "--rule", "rps", "--json")[1])
    assert_allclose([row["estimate"] for row in found["parameters"]], expected)
    with pytest.raises(pr.InputError, match="rps needs the order of the states of 'c'"):
        pr.fit(Categorical(), frame.assign(c=frame["c"].cat.as_unordered()), pr.rules.rps)


def test_an_index_is_no_variable(truth, both_ways):
    x = truth(2, 2).sample(300)
    frame = pd.DataFrame(x, columns=["a", "b"], index=np.arange(300) % 150)  # Two files, stacked.
    assert both_ways(frame, index=True).names == ["a", "b", "a:b"]


def test_a_second_header_is_no_row(truth, cli, tmp_path):
    x, file = truth(2, 2, spread=1.5).sample(200), tmp_path / "rows.csv"
    lines = [f"{i},{'Yes' if a else 'No'},{'Yes' if b else 'No'}" for i, (a, b) in enumerate(x)]
    file.write_text("\n".join(["Id,Tea?,Milk?", ",Answer,Answer", *lines]))
    found = json.loads(cli("fit", "ising", file, "--categorical", "--json")[1])
    fit = pr.fit(Categorical(), pr.read_table(file))
    assert (found["n"], found["dropped"]) == (fit.n, fit.dropped) == (200, 1)
    assert_allclose(fit.estimate, pr.fit(Ising(), x).estimate)


def test_a_few_clusters_do_not_make_noise_significant(cli, tmp_path):
    rng, shares = np.random.default_rng(0), []
    for _ in range(4):
        frame = pd.DataFrame(rng.integers(2, size=(600, 8))).assign(ward=np.arange(600) % 3)
        frame = frame.rename(columns="q{}".format)
        frame.to_csv(file := tmp_path / "rows.csv", index=False)
        status, out, error = cli("fit", "ising", file, "--cluster", "qward", "--json")
        if status:
            assert "3 clusters are too few" in error
            with pytest.raises(pr.InputError, match="3 clusters are too few"):
                pr.fit(Ising(), frame, cluster="qward")
        shares += [0] if status else [edge["p_value"] < 0.05 for edge in json.loads(out)["edges"]]
    assert np.mean(shares) < 0.1


@pytest.mark.parametrize("rows", [40, 400])
def test_two_resamples_give_no_interval(truth, cli, tmp_path, rows):
    frame = pd.DataFrame(truth(2, 2, 2).sample(rows), columns=list("abc"))
    frame.to_csv(file := tmp_path / "rows.csv", index=False)
    found = json.loads(cli("fit", "ising", file, "--bootstrap", "2", "--json")[1])
    fit = pr.fit(Ising(bootstrap=2), frame)
    for row in [*found["parameters"], *found["edges"], *fit.edges().rows]:
        assert row["lower"] is row["upper"] is row["p_value"] is None
    assert np.isnan(fit.interval()).all()
    assert "none is given" in fit.notes[-1]
