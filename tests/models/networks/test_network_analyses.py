"""What is published beside a network: nodes, stability, group tests, inference and the figure."""

import itertools
import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import propriety as pr
from propriety.models.fields.network.groups import _least_p, _permutations

Ordinal, compare = pr.models.OrdinalNetwork, pr.models.compare_networks


def items(n=300, loadings=(0.4, 0.7, 1.0, 1.3), seed=0):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(n, 1)) * loadings + rng.normal(size=(n, len(loadings)))
    return pd.DataFrame(np.digitize(latent, [-1, 0, 1]), columns=list("abcdef"[: len(loadings)]))


def test_noise_with_many_states_does_not_outrank_a_real_edge(cli, tmp_path):
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.integers([2, 2, 7, 7, 6], size=(1200, 5)), columns=list("abcde"))
    table["b"] = np.where(rng.random(1200) < 0.15, table["a"], table["b"])
    table.to_csv(tmp_path / "rows.csv", index=False)
    out = cli("fit", "ising", tmp_path / "rows.csv", "--categorical", "--json")[1]
    first, *others = json.loads(out)["edges"]
    assert (first["from"], first["to"]) == ("a", "b")
    assert max(edge["weight"] for edge in others) > first["weight"]
    spreads = table["a"].std(ddof=0) * table["b"].std(ddof=0)
    assert first["standardised"] == pytest.approx(first["weight"] * spreads)


def test_one_dependence_has_one_standardised_weight_however_it_is_fitted():
    rows = np.array(list(itertools.product(range(4), range(3))))
    counts = np.round(1e5 * np.exp(0.3 * rows[:, 0] * rows[:, 1] - rows.sum(axis=1) / 2))
    models = Ordinal(), pr.models.CategoricalNetwork(), pr.models.CategoricalNetwork(coding="pm1")
    found = [pr.fit(model, rows, frequency=counts).standardised[0, 1] for model in models]
    assert_allclose(found, found[0], rtol=2e-3)


@pytest.mark.parametrize("rule", [pr.rules.log, pr.rules.rps], ids=lambda rule: rule.name)
def test_predictability_is_that_of_leaving_out_each_row(rule):
    x = items(90, (0, 1, 1.3)).to_numpy() // [2, 1, 1]
    model = Ordinal(bias_reduction=False)
    fit, held, marginal = pr.fit(model, x, rule), np.zeros(3), np.zeros(3)
    rows, counts = np.unique(x, axis=0, return_counts=True)
    for place, row in enumerate(rows):
        rest = counts - (np.arange(len(rows)) == place)
        refit = pr.fit(model, rows, rule, frequency=rest, standard_errors=False)
        held += counts[place] * refit.field.scores(row[None], rule)[0]
        for j, state in enumerate(row):
            shares = np.log(np.bincount(rows[:, j], rest))[None]
            marginal[j] += counts[place] * rule.from_log_weights([state], shares, 0).score[0]
    nodes = fit.nodes().to_columns()
    assert_allclose(nodes["predictability"], 1 - held / marginal, atol=0.012)
    assert nodes["predictability"][0] < 0
    assert_allclose(nodes["strength"], np.abs(fit.weights).sum(axis=1))
    assert_allclose(nodes["expected_influence"], fit.weights.sum(axis=1))


def test_copies_in_a_cluster_do_not_raise_predictability():
    table = items(100, (0, 0, 0, 0))
    copies = pd.concat([table] * 8).reset_index()
    assert pr.fit(Ordinal(list("abcd")), copies).predictability.max() > 0
    assert pr.fit(Ordinal(), copies, cluster="index").predictability.max() < 0.005
    plenty, weighted = (pr.fit(Ordinal(), items(1000), weight=w) for w in (None, np.ones(1000)))
    assert_allclose(plenty.predictability, weighted.predictability, atol=1e-3)


def test_stability_tells_real_centralities_from_noise():
    real = pr.models.network_stability(Ordinal(), items(2000, (0, 0.5, 1.5, 1.5)), subsamples=5)
    noise = pr.models.network_stability(Ordinal(), items(200, [0] * 6), subsamples=10)
    assert real.strength == real.expected_influence == 0.75
    assert noise.strength < 0.3
    assert noise.correlations[:, 0].mean() > noise.correlations[:, -1].mean()


def two_groups():
    turned = items(seed=1).assign(d=lambda table: 3 - table["d"])
    return pd.concat([items().assign(g="x"), turned.assign(g="y")], ignore_index=True)


def test_groups_have_their_own_fits_even_if_one_lacks_a_state():
    table = two_groups()
    table = table[~((table["g"] == "y") & ((table["a"] == 0) | (table["b"] == 2)))]
    found = compare(Ordinal(), table, by="g", permutations=39)
    own = [pr.fit(Ordinal(list("abcd")), part).weights for _, part in table.groupby("g")]
    assert_allclose(found.weights, own, atol=1e-6)
    assert (found.largest_edge, found.p_largest) == ("c:d", 1 / 40)
    assert found.largest_difference == pytest.approx(own[0][2, 3] - own[1][2, 3], abs=1e-6)
    assert all(row["p_adjusted"] >= row["p_value"] for row in found.rows)
    parts = compare(Ordinal(), dd.from_pandas(table, npartitions=3), by="g", permutations=39)
    assert_allclose(parts.to_columns()["p_value"], found.to_columns()["p_value"])


def test_a_group_that_cannot_be_fitted_is_named():
    table = two_groups()
    with pytest.raises(pr.InputError, match="Group 'z' of 'g' has 4 usable rows"):
        compare(Ordinal(), pd.concat([table, table[:4].assign(g="z")]), by="g")
    lacking = table[(table["g"] == "x") | (table["a"] != 1)]
    with pytest.raises(pr.EstimateError, match=r"In group 'y'.*'a' is never 1"):
        compare(pr.models.CategoricalNetwork(["a", "b"]), lacking, by="g")
    with pytest.raises(pr.InputError, match="holds x"):
        compare(Ordinal(), table[:300], by="g")


def test_pairs_are_permuted_within_and_other_clusters_whole():
    cluster, group = np.arange(12) // 2, np.array([0, 1, 1, 0, 0, 1, 0, 0, 1, 1, 1, 1])
    permute, within, whole = _permutations(group, cluster)
    drawn = np.array([permute(rng) for rng in np.random.default_rng(0).spawn(200)])
    assert (within, whole, len(np.unique(drawn, axis=0))) == (3, 3, 8 * 3)
    pairs = drawn.reshape(-1, 6, 2).sum(axis=2)
    assert (pairs[:, :3] == 1).all()
    assert (np.sort(pairs[:, 3:]) == [0, 2, 2]).all()


def test_three_groups_with_frequencies_and_selection():
    table = pd.concat([two_groups(), items(seed=2).assign(g="z")])
    counted = table.value_counts().reset_index()
    found = compare(Ordinal(select="ebic"), counted, by="g", frequency="count", permutations=4)
    own = [pr.fit(Ordinal(list("abcd"), select="ebic"), x).weights for _, x in table.groupby("g")]
    assert [group["n"] for group in found.groups] == [300] * 3
    assert found.largest_difference == pytest.approx(np.ptp(own, axis=0).max(), abs=1e-5)


def test_intervals_after_selection():
    table = items(600, (0, 1, 1, 1))
    plain = pr.fit(Ordinal(), table).edges().rows
    fit = pr.fit(Ordinal(select="ebic", inference="debiased"), table)
    assert [row["lower"] for row in fit.inference.rows] == [row["lower"] for row in plain]
    assert sum(row["selected"] for row in fit.inference.rows) == len(fit.edges().rows) == 3
    split = pr.fit(Ordinal(select="ebic", inference="split"), table).inference
    assert (split.n, len(split.rows)) == (300, 3)
    assert (
        1.2 < np.mean([x["se"] for x in split.rows]) / np.mean([x["se"] for x in plain[:3]]) < 1.7
    )
    text = pr.fit(Ordinal(select="ebic", bootstrap=3), table).text(notes=False)
    assert "95% interval" not in text
    with pytest.raises(pr.InputError, match="--inference split"):
        pr.fit(Ordinal(select="ebic", inference="debiased"), table[:25])


def test_names_do_not_collide_and_stay_text():
    names = [f"$feeling {word} most days" for word in "abcdefghijklmnop"]
    x = np.hstack([items(seed=seed).to_numpy() for seed in range(4)])
    fit = pr.fit(Ordinal(), pd.DataFrame(x, columns=names))
    picture = fit.with_analyses(node_groups={"First": names[:4]}).pictures()[0]
    figure = Figure(picture.size, layout="constrained")
    picture.draw(ax := figure.add_subplot())
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) == 16
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_from_an_spss_file_with_gaps_to_the_report(cli, tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    table = (two_groups().replace({"x": "0", "y": "1"}).astype(float) + 1).reset_index(drop=True)
    table.loc[::15, "a"] = 9
    scale = {1: "never", 2: "rarely", 3: "often", 4: "always", 9: "No answer"}
    labels = dict.fromkeys("abcd", scale) | {"g": {1: "patient", 2: "control"}}
    file, page, saved = (tmp_path / name for name in ("survey.sav", "page.html", "fit.propriety"))
    pyreadstat.write_sav(table, str(file), variable_value_labels=labels)
    assert '--na "No answer"' in cli("fit", "ising", file, "--ordinal")[2]
    pyreadstat.write_sav(table, str(file), variable_value_labels=labels, missing_ranges={"a": [9]})
    options = "--ordinal --missing impute --bootstrap 0 --by g --permutations 39 --stability 2"
    status, out, error = cli(
        "fit", "ising", file, *options.split(), "--report", page, "--save", saved
    )
    assert status == 0, error
    assert "never, rarely, often, always" in error
    assert "The networks differ by g" in page.read_text("utf-8")
    assert pr.load(saved).text(notes=False) == out.rstrip("\n")


def test_noise_with_many_states_does_not_hide_a_difference_between_groups():
    rng = np.random.default_rng(0)
    table = two_groups().assign(u=rng.integers(6, size=600), v=rng.integers(5, size=600))
    model = Ordinal(["c", "d", "u", "v"], nominal=["u", "v"])
    found = compare(model, table, by="g", permutations=9)
    assert (found.largest_edge, found.p_largest) == ("c:d", 0.1)
    assert max(row["difference"] for row in found.rows) > found.largest_difference
    spreads = table["c"].std(ddof=0) * table["d"].std(ddof=0)
    assert found.rows[0]["standardised"] == pytest.approx(found.largest_difference * spreads)
    assert (np.abs(found.standardised).max(axis=(1, 2)) == abs(found.standardised[:, 0, 1])).all()


def test_a_test_that_could_not_find_a_difference_does_not_deny_one():
    table, model = two_groups(), Ordinal(["c", "d"])
    assert "takes 39 permutations" in compare(model, table, by="g", permutations=3).text()
    clustered = compare(model, table, by="g", cluster=np.arange(600) // 75, permutations=3)
    assert clustered.least_p == pytest.approx(2 / 70)  # Four of eight, under either label.
    assert "too few clusters" in clustered.text()
    pairs, unequal = np.arange(10), np.array([0, 1, 1])
    assert _least_p(pairs % 2, pairs // 2) == pytest.approx(2 / 2**5)
    assert _least_p(unequal, np.arange(3)) == pytest.approx(1 / 3)


def test_rows_in_no_group_are_counted():
    table, model = two_groups(), Ordinal(["c", "d"])
    table.loc[:3, "g"] = None
    fit = pr.fit(model, table).with_analyses(groups=compare(model, table, by="g", permutations=2))
    assert "uses 596 of the 600 rows" in fit.notes[-1]


def test_notes_name_each_scale_and_every_answer_that_may_be_missing():
    words = np.array(["never", "rarely", "often", "always", "Don't know", "Refused"])
    table = items(100)[["a", "b"]].assign(b=lambda x: x["b"].replace(1, 0))
    scales = {"a": words[:4], "b": words[[0, 2, 3]]}
    worded = {k: pd.Categorical(words[table[k]], x, ordered=True) for k, x in scales.items()}
    notes = " ".join(pr.fit(Ordinal(), pd.DataFrame(worded)).notes)
    assert "in 'a': never, rarely, often, always" in notes
    assert "in 'b': never, often, always" in notes
    worded["a"] = pd.Categorical(words[np.arange(100) % 6], words, ordered=True)
    with pytest.raises(pr.InputError, match='''--na "Don't know" --na "Refused"'''):
        pr.fit(Ordinal(), pd.DataFrame(worded))
