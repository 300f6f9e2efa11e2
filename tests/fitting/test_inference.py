import numpy as np
import pytest

import propriety as pr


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
