"""``propriety score``, its page, and the figures of other programs on real forecasts."""

import html
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import propriety as pr
from propriety.data.read import typed

KEYS = {
    "score": "score",
    "MCB": "miscalibration",
    "DSC": "discrimination",
    "UNC": "uncertainty",
}


@pytest.fixture
def score(cli):
    def run(*args):
        status, out, err = cli("score", *args, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


def assert_decomposition(ours, theirs):
    expected = [float(theirs[key]) for key in KEYS]
    assert [float(ours[key]) for key in KEYS.values()] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "outcome"), [("solar_flares_c1", "y"), ("recession_spf_probit", "recession")]
)
def test_every_reference_decomposition(score, data, reference, name, outcome):
    path = data / "forecasts" / f"{name}.csv"
    expected = reference("forecasts")[name]["forecasters"]
    scores = score(path, "--outcome", outcome)["scores"]
    assert len(scores) == 2 * len(expected)
    for ours in scores:
        theirs = expected[ours["forecaster"]]
        for program in theirs[f"corp_{ours['rule']}"].values():
            assert_decomposition(ours, program)
        if ours["rule"] == "log":
            assert len(ours["infinite_rows"]) == min(theirs["certain_and_wrong"], 100)
    for who, curve in pr.evaluate(outcome, data=pr.read_table(path)).reliability.items():
        steps = expected[who]["pav_bins"]["reliabilitydiag"]
        for ends in ("x_min", "x_max"):
            assert np.interp(steps[ends], *curve.fit.knots()) == pytest.approx(steps["CEP_pav"])


def test_flares_with_weights_and_by_year(data, reference):
    frame = pl.read_csv(data / "forecasts" / "solar_flares_c1.csv")
    expected = reference("forecasts")["solar_flares_c1"]
    weighted = pr.evaluate("y", data=frame, weight=1 + np.arange(len(frame)) % 3)
    yearly = pr.evaluate("y", data=frame, by=frame["date"].str.head(4))
    for who in ("NOAA", "SIDC"):
        key = "model_diagnostics_corp_brier"
        assert_decomposition(vars(weighted[who]), expected["weighted"][who][key])
        for year, theirs in expected["by_year"].items():
            assert_decomposition(vars(yearly[who, "brier", int(year)]), theirs[who][key])


def test_raw_flares_need_their_missing_value_code(cli, score, data, reference):
    args = data / "forecasts" / "solar_flares_c1_raw.csv", "--outcome", "rlz.C1"
    status, _, err = cli("score", *args)
    assert status == 2
    assert all(word in err for word in ("'MCEVOL'", "-0.01", "--na"))
    assert "'MOSWOC' (empty)" in cli("score", *args, "--na", "-0.01")[2]
    found = score(*args, "--na", "-0.01", "--forecast", "CLIM120", "--forecast", "MCSTAT")
    ours = {s["forecaster"]: s["score"] for s in found["scores"] if s["rule"] == "brier"}
    expected = reference("forecasts")["solar_flares_c1_raw"]["CLIM120 vs MCSTAT"]["common_days"]
    assert {"n": found["n"], **ours} == pytest.approx(expected, abs=1e-12)


def test_world_cup(score, data):
    found = score(
        data / "forecasts" / "538_world_cup_matches_men.csv",
        *("--outcome", "away=prob2_outcome,home=prob1_outcome,draw=probtie_outcome"),
        *("--forecast", "home=prob1,draw=probtie,away=prob2"),
        *("--rule", "brier", "--rule", "log", "--rule", "rps"),
    )
    assert [round(s["score"], 6) for s in found["scores"]] == [0.537532, 0.899169, 0.408029]


def test_governors_as_a_long_table(score, data, reference):
    found = score(
        data / "forecasts" / "538_governors_elections.csv",
        *("--outcome", "probwin_outcome", "--forecast", "probwin", "--rule", "brier"),
        *("--forecaster", "forecast_type", "--case", "year,state,forecast_date,candidate"),
    )
    expected = reference("forecasts")["538_governors_elections"]
    assert found["n"] == expected["n"]
    ours = {s["forecaster"]: s["score"] for s in found["scores"]}
    assert ours == pytest.approx(expected["brier_sklearn"], abs=1e-12)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (None, [], ["Cannot read", "f.csv"]),
        ("rain,p\n1,0.5\n", [], ["no column 'y'", "'rain'"]),
        ("y,p\n1,0.5\n0,1.2\n1,0.3\n", [], ["'p'", "1.2", "on line 3"]),
        ("y,p\n1,25\n0,70\n1,5\n", [], ["could be percentages", "--percent"]),
        ("y,p\n1,0.5\n0.5,0.2\n0,0.3\n", [], ["line 3", "--invalid drop"]),
        ("y,p\nwon,0.5\nlost,0.2\n", [], ["Which is the event", "--event"]),
        ("y,p\na,0.5\nb,0.2\nc,0.1\n", [], ["--forecast a=COL,b=COL,c=COL"]),
        ("y,p\n1,0.5\n", ["--forecaster", "p"], ["--case"]),
        ("y,p\n1,0.5\n", ["--rule", "bier"], ["bier"]),
    ],
)
def test_bad_input_gets_one_message_and_status_2(cli, tmp_path, text, options, words):
    if text:
        (tmp_path / "f.csv").write_text(text)
    status, out, err = cli("score", tmp_path / "f.csv", "--outcome", "y", *options)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert [word for word in words if word not in err] == []


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_glob_in_batches_is_scored_as_one_table(cli, score, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(typed, "_BATCH_CELLS", 64)
    rng = np.random.default_rng(0)
    y, p = rng.integers(2, size=300), rng.random(300)
    p[250] = 1 - y[250]
    for index, part in enumerate(pl.DataFrame({"y": y, "p": p}).iter_slices(100)):
        getattr(part, f"write_{kind}")(tmp_path / f"{index}.{kind}")
    args = tmp_path / f"*.{kind}", "--outcome", "y"
    ours, expected = score(*args)["scores"][0], vars(pr.evaluate(y, p).scores[0])
    assert [ours[k] for k in KEYS.values()] == pytest.approx([expected[k] for k in KEYS.values()])
    place = "line 52" if kind == "csv" else "row 50"
    assert f"{place} of {tmp_path / f'2.{kind}'}" in cli("score", *args)[2]


def test_a_small_file_loads_no_heavy_library(examples):
    args = [str(examples / "breast_cancer_forecasts.csv"), "--outcome", "malignant"]
    program = [sys.executable, "-X", "importtime", "-m", "propriety", "score", *args]
    lines = subprocess.run(program, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "numpy" in loaded
    assert not loaded & {"numba", "scipy", "matplotlib", "pandas"}


def test_the_page_opens_with_the_verdict_and_names_stay_text(cli, tmp_path):
    name, rng = "<b>A & $x_1$</b>", np.random.default_rng(0)
    p = rng.random(200)
    frame = pl.DataFrame({"y": rng.random(200) < p, name: p, "_other": p.round()})
    frame.write_csv(tmp_path / "f.csv")
    assert (
        cli("score", tmp_path / "f.csv", "--outcome", "y", "--report", tmp_path / "p.html")[0] == 0
    )
    page = (tmp_path / "p.html").read_text()
    assert name not in page
    assert html.unescape(page).index(f"{name} scores best") < html.unescape(page).index("<img")

    found = pr.evaluate("y", data=frame)
    plain = pr.evaluate("y", data=frame, decompose=False)
    for draw in (found.plot, plain.plot, found.reliability[name].plot):
        figure = Figure()
        draw(figure.add_subplot())
        texts = [text.get_text() for text in figure.findobj(lambda x: hasattr(x, "get_text"))]
        assert any(name.replace("$", r"\$") in text for text in texts)


def test_the_recalibration_plot_is_its_map():
    fitted = pr.recalibrate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9])
    x, y = fitted.plot(Figure().add_subplot()).lines[-1].get_data()
    assert (x[0], x[-1]) == (0, 1)
    np.testing.assert_array_equal(y, fitted(x))
