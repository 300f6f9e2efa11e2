import numpy as np
import pytest

import propriety as pr
from propriety.fitting.dependence import design_of


@pytest.fixture(scope="module")
def fits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    rows = {"x": x, "y": rng.poisson(np.exp(x))}
    return {formula: pr.fit(pr.models.Counts(formula), rows) for formula in ("y ~ 1", "y ~ x")}


def test_held_out_frequencies_stand_for_repeated_rows(fits):
    table = {"x": [-1.0, 0.0, 1.0, 2.0, 3.0], "y": [0, 2, 2, 9, 1], "n": [5, 1, 3, 2, 0]}
    repeated = {name: np.repeat(table[name], table["n"]) for name in "xy"}
    gaps = fits["y ~ 1"].score(repeated) - fits["y ~ x"].score(repeated)
    for ranking in (
        pr.fitting.compare_fits(fits, table, frequency="n"),
        pr.fitting.compare_fits(fits, repeated),
    ):
        assert ranking.best == "y ~ x"
        assert ranking.rows[1]["difference"] == pytest.approx(gaps.mean())
        assert ranking.rows[1]["se"] == pytest.approx(gaps.std(ddof=1) / np.sqrt(11))


def test_copies_within_clusters_add_no_certainty(fits):
    once = {"x": [-1.0, 0.0, 1.0, 2.0], "y": [0, 2, 2, 9], "id": [1, 2, 3, 4]}
    thrice = {name: column * 3 for name, column in once.items()}
    clustered = pr.fitting.compare_fits(fits, thrice, cluster="id")
    assert clustered.rows[1] == pytest.approx(pr.fitting.compare_fits(fits, once).rows[1])


def test_clusters_that_the_parameters_fit_exactly_are_refused():
    rng = np.random.default_rng(0)
    rows = {"y": rng.poisson(3, 90), "ward": list("abc") * 30}
    with pytest.raises(pr.InputError, match="3 clusters are too few"):
        pr.fit(pr.models.Counts("y ~ ward"), rows, cluster="ward")


def test_only_fits_of_the_same_observations_are_ranked():
    rng = np.random.default_rng(0)
    rows = {name: rng.integers(2, size=200) for name in "abcd"} | {"w": rng.uniform(1, 2, 200)}
    other = {name: rng.integers(2, size=200) for name in "abcd"}
    ising, counts = pr.models.Ising(["a", "b", "c"]), pr.models.Counts("a ~ b")
    for model, unlike in (
        (ising, pr.models.Ising(["a", "b", "d"])),
        (counts, pr.models.Counts("c ~ b")),
    ):
        fit = pr.fit(model, rows)
        for second, held_out, reason in (
            (pr.fit(model, other), None, "same rows"),
            (pr.fit(model, rows, weight="w"), None, "same rows"),
            (pr.fit(unlike, rows), None, "different variables"),
            (pr.fit(unlike, rows), other, "different variables"),
            (pr.fit(model, rows, "log", cliques="pairs"), None, "scales"),
        ):
            with pytest.raises(pr.InputError, match=reason):
                pr.fitting.compare_fits({"one": fit, "two": second}, held_out)
        backwards = pr.fit(model, {name: x[::-1] for name, x in rows.items()})
        ranking = pr.fitting.compare_fits({"one": fit, "two": backwards})
        assert ranking.rows[1]["difference"] == pytest.approx(0, abs=1e-8)


def test_held_out_errors_are_those_of_a_comparison_of_scores(fits):
    rng = np.random.default_rng(1)
    table = {"x": rng.normal(size=90), "y": rng.poisson(2, 90), "day": np.arange(90) // 2}
    gaps = fits["y ~ 1"].score(table) - fits["y ~ x"].score(table)
    serial = design_of(np.full(90, 1 / 90), time=table["day"])
    ranking = pr.fitting.compare_fits(fits, table, time="day")
    assert ranking.rows[1]["se"] ** 2 == pytest.approx(serial.variance((gaps - gaps.mean()) / 90))
