"""Maps of log-weights, and applying saved maps to tables."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

import propriety as pr
from propriety.forecasts import logits


def classifier(n, classes, seed=0):
    """Outcomes, and logits that are twice too large and favour the first class."""
    rng = np.random.default_rng(seed)
    z = rng.normal(0, 1.5, (n, classes))
    return (z + rng.gumbel(size=z.shape)).argmax(axis=1), 2 * z + np.eye(classes)[0]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("rule", [pr.rules.log, pr.rules.brier, pr.rules.spherical])
@pytest.mark.parametrize("method", ["temperature", "offsets"])
def test_a_map_is_the_minimum_that_scipy_finds(method, rule, classes):
    (y, z), w = classifier(300, classes), np.random.default_rng(1).uniform(0.2, 3, 300)

    def mapped(x):
        return softmax(x[0] * z + (np.append(0, x[1:]) if method == "offsets" else 0), axis=1)

    start = np.append(0.5, np.zeros((classes - 1) * (method == "offsets")))
    best = minimize(lambda x: rule.mean_score(y, mapped(x), w), start, jac="3-point", tol=1e-10)
    fitted = pr.recalibrate(y, logits(z), w, method=method, rule=rule)
    assert fitted.temperature == pytest.approx(1 / best.x[0], rel=1e-5)
    assert_allclose(fitted(softmax(z, axis=1)), mapped(best.x), atol=1e-5)


def test_the_matrix_minimises_the_score_with_its_ridges():
    y, z = classifier(200, 3)
    fitted = pr.recalibrate(y, logits(z), method="matrix")
    x = log_softmax(z / pr.recalibrate(y, logits(z)).temperature, axis=1)

    def mapped(theta):
        return softmax(x + x @ theta[:9].reshape(3, 3).T + theta[9:], axis=1)

    ridges = np.append(6 - 3 * np.eye(3), [3, 3, 3]) / 200
    best = minimize(
        lambda t: pr.rules.log.mean_score(y, mapped(t)) + ridges @ t**2, np.zeros(12), tol=1e-9
    )
    assert_allclose(fitted(logits(z)), mapped(best.x), atol=1e-4)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_units_of_logits_only_scale_the_temperature(classes):
    y, z = classifier(400, classes)
    plain = pr.recalibrate(y, logits(z), method="temperature").temperature
    for scale in 1e-3, 400:
        found = pr.recalibrate(y, logits(scale * z + 7), method="temperature")
        assert found.temperature == pytest.approx(scale * plain, rel=1e-6)


@pytest.mark.parametrize("method", ["isotonic", "temperature", "offsets", "matrix"])
def test_zeros_and_unseen_outcomes_leave_a_usable_map(method, tmp_path):
    y, z = classifier(300, 5)
    p = softmax(z, axis=1).round(2)
    y, p = y[y < 4], p[y < 4] / p[y < 4].sum(axis=1, keepdims=True)
    pr.save(pr.recalibrate(y, p, method=method), tmp_path / "map")
    new = pr.load(tmp_path / "map")(p)
    assert_allclose(new.sum(axis=1), 1)
    assert new[p[:, 4] > 0.3, 4].min() > 1e-4
    assert pr.rules.brier.mean_score(y, new) < pr.rules.brier.mean_score(y, p)


def test_maps_that_do_not_exist_are_refused():
    y, z = classifier(100, 3)
    with pytest.raises(pr.EstimateError, match="predicted perfectly"):
        pr.recalibrate(z.argmax(axis=1), logits(z))
    with pytest.raises(pr.EstimateError, match="did not happen more often"):
        pr.recalibrate(y, logits(-z))
    with pytest.raises(pr.InputError, match="differentiable"):
        pr.recalibrate(y > 0, np.full(100, 0.4), method="offsets", rule="threshold:0.2")


def test_a_saved_map_adds_its_columns_to_a_file(cli, tmp_path):
    (y, z), names = classifier(200, 3), ["cat", "dog", "fox"]
    table = pd.DataFrame(z, columns=names).assign(id=[f"{i:03}" for i in range(200)])
    table.assign(y=np.array(names)[y]).to_csv(tmp_path / "old.csv", index=False)
    table.loc[3, "dog"] = np.nan
    table[["id", "fox", "dog", "cat"]].to_csv(tmp_path / "new.csv", index=False)
    saved, out = tmp_path / "map", tmp_path / "out.csv"
    fit = ("--outcome", "y", "--forecast", "cat,dog,fox", "--logits", "--method", "offsets")
    status, printed, error = cli(
        "calibration", tmp_path / "old.csv", *fit, "--save", saved, "--json"
    )
    assert status == 0, error
    found = json.loads(printed)
    assert found["held_out_score"] < found["forecasters"][0]["score"]
    status, _, error = cli("recalibrate", saved, tmp_path / "new.csv", "--output", out)
    assert status == 0, error
    written = pd.read_csv(out, dtype={"id": str})
    assert [*written] == ["id", "fox", "dog", "cat", *(f"recalibrated_{x}" for x in names)]
    assert written["id"].tolist() == table["id"].tolist()
    assert_allclose(written[names], table[names])
    expected = pr.recalibrate(y, logits(z), method="offsets")(logits(z))
    expected[3] = np.nan
    assert_allclose(written.iloc[:, 4:], expected, atol=1e-7)


def test_the_files_own_cells_keep_their_spelling(cli, tmp_path):
    y, z = classifier(50, 2)
    pr.save(pr.recalibrate(y, z[:, 1] - z[:, 0], logits=True), tmp_path / "map")
    lines = ["version,t", "1.10,-1.50e-05", "1.1,0.250"]
    (tmp_path / "new.csv").write_text("\n".join(lines))
    files = tmp_path / "map", tmp_path / "new.csv", "--output", tmp_path / "out.csv"
    assert cli("recalibrate", *files, "--forecast", "t")[0] == 0
    written = (tmp_path / "out.csv").read_text().splitlines()
    assert [line.rpartition(",")[0] for line in written] == lines


def test_a_map_remembers_the_event_and_the_scale():
    y, z = classifier(200, 2)
    p = softmax(z, axis=1)[:, 1]
    table = pd.DataFrame({"result": np.where(y, "won", "lost"), "p": 100 * p})
    fitted = pr.recalibrate("result", "p", data=table, event="won", percent=True)
    expected = pr.recalibrate(y, p)(p)
    assert_allclose(fitted.apply(table[["p"]]).to_frame()["recalibrated"], 100 * expected)
    assert_allclose(fitted(100 * p), expected)
    both = {"data": fitted.apply(table).to_frame(), "event": "won", "percent": True}
    assert pr.compare("result", ["p", "recalibrated"], **both).ranking[0] == "recalibrated"
    with pytest.raises(pr.InputError, match="'new' is above 1%, yet"):
        pr.compare(y, {"old": 100 * p, "new": expected}, percent=True)


def test_a_map_takes_ragged_rows_and_count_distributions():
    rng = np.random.default_rng(0)
    rows = [rng.dirichlet(np.ones(k)).tolist() for k in rng.integers(2, 5, 100)]
    fitted = pr.recalibrate([rng.choice(len(p), p=p) for p in rows], rows)
    for p, new in zip(rows, fitted(rows), strict=True):
        assert_allclose(new[: len(p)], softmax(np.log(p) / fitted.temperature))
    mean = rng.uniform(1, 9, 100)
    count, chance = rng.poisson(mean), stats.poisson.sf(4, mean)
    fitted = pr.recalibrate(count, stats.poisson(mean), method="offsets", above=4)
    expected = pr.recalibrate(count > 4, chance, method="offsets")(chance)
    for forecast in stats.poisson(mean), pr.forecasts.poisson(mean):
        assert_allclose(fitted(forecast), expected, rtol=1e-6)


def test_cifar10(data, reference):
    arrays, known = np.load(data / "forecasts/cifar10.npz"), reference("forecasts")["cifar10"]
    y, p = arrays["labels"], arrays["probabilities"]
    cooled, shifted = (pr.recalibrate(y, p, method=x)(p) for x in ("temperature", "offsets"))
    under_brier, under_log = pr.calibration(y, p), pr.calibration(y, p, "log")
    del known["from"]
    assert known == pytest.approx(
        {
            "temperature": under_brier.temperature,
            "log": under_log.score,
            "log_after_temperature": pr.rules.log.mean_score(y, cooled),
            "log_after_offsets": pr.rules.log.mean_score(y, shifted),
            "brier": under_brier.score,
            "brier_after_temperature": pr.rules.brier.mean_score(y, cooled),
            "brier_miscalibration_summed_over_outcomes": under_brier.miscalibration,
        },
        rel=1e-6,
    )
    assert under_log.miscalibration == pytest.approx(known["log"] - known["log_after_offsets"])
