"""Files that a release saved open whole, and give the numbers that the release gave.

The files are never made again, since users hold files like them. This module wrote them, run as a
script under commit d104a0d. ``numbers.json`` holds what ``observed`` found in each at that commit.
"""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

import propriety as pr

FOLDER = Path(__file__).with_name("format_1")
ROWS = {
    "a": [0, 0, 1, 1, 0, 1, 1, 0, 1, 0, 1, 0],
    "b": [0, 1, 0, 1, 0, 1, 1, 1, 0, 0, 1, 0],
    "kind": list("uvwuvwwuvwuv"),
    "y": [0, 3, 1, 4, 2, 2, 5, 1, 0, 1, 3, 2],
    "dose": [0.5, 1.5, 1.0, 2.5, 2.0, 1.25, 3.0, 0.75, 0.25, 1.75, 2.25, 1.5],
    "version": ["1.5", "2", "1.5", "2", "10", "10", "2", "1.5", "10", "2", "1.5", "10"],
    "said": ["yes", "No", "no", "YES", "no", "yes", "no", "yes", "yes", "no", "no", "yes"],
    "site": [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6],
}
IMAGE = np.array([[0, 0, 1, 1], [0, 1, 1, 0], [1, 0, 1, 1], [0, 0, 0, 1]])
GRID = (np.arange(100).reshape(10, 10) ** 2 // 7 + np.arange(10) // 4) % 3
HEIGHT = np.sin(np.arange(100.0)).reshape(10, 10)
SEQUENCES = ["ACGU", "AC-U", "GCGU", "GUGA"]


def data_for(name):
    if name == "lattice-centred":
        return pr.models.Sites(GRID == 1, covariates={"height": HEIGHT})
    grids = {"lattice": IMAGE, "lattice-potts": np.array(list("ABC"))[GRID]}
    return grids.get(name, SEQUENCES if name.startswith("potts") else ROWS)


def made(folder):
    """Something of every class that can be saved, by the name of its file."""
    r, m = pr.rules, pr.models
    table = {"take": {"rain": -1, "dry": -2}, "leave": {"rain": -4, "dry": 0}}
    three = {"home": {"win": 0, "draw": 1, "loss": 3}, "away": {"win": 2, "draw": 1, "loss": 0}}
    (folder / "costs.toml").write_text('event = "rain"\nunits = "days"\nthreshold = [0.1, 0.4]')
    yield from {
        "rule-binary": r.boosting + 2 * r.power(0.5) + r.threshold(0.3) + r.between(0.2, 0.6),
        "rule-categorical": r.brier + r.log + 3 * r.rps + r.spherical,
        "rule-absolute": r.absolute(3),
        "rule-euclidean": r.euclidean(3),
        "rule-events": r.over_events(r.log, 3, [{0}, {0, 1}], weights=[1, 2]),
        "rule-umbrella": r.from_decision(utility=table, event="rain"),
        "rule-decision": r.from_decision(loss=three),
        "rule-file": pr.io.read_rule(folder / "costs.toml"),
        "rule-measure": r.schervish(density=lambda q: 1 / q, atoms={0.4: 5}),
        "recalibration": pr.recalibrate(ROWS["a"], np.array(ROWS["dose"]) / 4),
        "bootstrap": pr.bootstrap(m.Counts("y ~ dose"), ROWS, resamples=200, seed=0),
        "potts-field": m.PottsField.of(
            np.eye(4, 5), np.cos(np.arange(150.0)).reshape(6, 5, 5), "-ACGU"
        ),
    }.items()
    (folder / "costs.toml").unlink()
    fits = {
        "ising-words": (m.Ising(["a", "said"], coding="pm1"), None, {"cluster": "site"}),
        "ising-bootstrap": (m.Ising(["a", "b"], bootstrap=200, seed=1), None, {}),
        "categorical-numbers": (m.CategoricalNetwork(["a", "version"], graph=[]), None, {}),
        "counts-poisson": (m.Counts("y ~ C(version) + said", exposure="dose"), None, {}),
        "counts-binomial": (m.Counts("y ~ poly(dose, 2)", "binomial", trials=6), None, {}),
        "counts-geometric": (m.Counts("y ~ a", "geometric"), pr.local.pair(r.log, lowest=1), {}),
        "lattice-centred": (m.Lattice(neighbours=8, centred=True), None, {}),
        "lattice-potts": (m.Lattice(boundary="periodic"), r.brier, {}),
        "potts-gaps": (m.Potts(gaps="ignore"), r.brier, {}),
    }
    for name, (model, rule, options) in fits.items():
        yield name, pr.fit(model, data_for(name), rule, **options)


def observed(name, value):
    """What a user can ask of the value, in JSON's types."""
    data = data_for(name)
    if isinstance(value, pr.Rule):
        forecasts = [[0.7, 0.3], [0.15, 0.85]]
        if (value.outcomes or 3) == 3:
            forecasts = [[0.2, 0.3, 0.5], [0.7, 0.2, 0.1]]
        found = {"losses": value.losses(forecasts), "labels": value.labels, "name": value.name}
    elif name == "recalibration":
        found = {"map": value(np.linspace(0, 1, 9))}
    else:
        attributes = "names estimate se covariance objective n dropped weights fields couplings"
        found = {key: getattr(value, key) for key in attributes.split() if hasattr(value, key)}
        if found.get("se") is not None:
            found["interval"] = value.interval()
        for method in ("score", "predict", "conditional", "log_weight"):
            if hasattr(value, method):
                found[method] = getattr(value, method)(data)
    return json.loads(
        json.dumps(found, default=lambda x: x.tolist() if hasattr(x, "tolist") else [*x])
    )


def assert_close(now, then):
    if isinstance(then, dict):
        for key in then:
            assert_close(now[key], then[key])
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_close(*pair)
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-6, abs=1e-7, nan_ok=True)
    else:
        assert now == then


NAMES = sorted(path.stem for path in FOLDER.glob("*.propriety"))


@pytest.mark.parametrize("name", NAMES)
def test_a_released_file_gives_its_numbers_and_can_be_saved_again(name, tmp_path):
    then = json.loads((FOLDER / "numbers.json").read_text())[name]
    value = pr.load(FOLDER / f"{name}.propriety")
    assert_close(observed(name, value), then)
    assert repr(value)
    if hasattr(value, "to_dict"):
        assert json.loads(pr.io.to_json(value))
    pr.save(value, tmp_path / "again")
    assert_close(observed(name, pr.load(tmp_path / "again")), then)


def test_the_files_hold_all_38_classes_of_format_1():
    tags = set()
    for name in NAMES:
        with zipfile.ZipFile(FOLDER / f"{name}.propriety") as archive:
            tags |= set(
                re.findall(r'"type": "([A-Z]\w+)"', archive.read("propriety.json").decode())
            )
    assert len(tags) == 38


if __name__ == "__main__":
    for name, value in made(FOLDER):
        pr.save(value, FOLDER / f"{name}.propriety")
    lines = [
        f'"{path.stem}": {json.dumps(observed(path.stem, pr.load(path)))}'
        for path in sorted(FOLDER.glob("*.propriety"))
    ]
    (FOLDER / "numbers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
