import html
import io
import json

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import propriety as pr

AWKWARD = "<b>A & $x_1$</b>"


@pytest.fixture
def compare(cli):
    def run(*args):
        status, out, err = cli("compare", *args, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


def test_the_json_has_the_promised_keys(compare, examples):
    found = compare(examples / "breast_cancer_forecasts.csv", "--outcome", "malignant", "--at", 0.1)
    assert (found["n"], found["dropped"]) == (569, 0)
    pair = found["pairs"][0]
    assert (pair["a"], pair["b"]) == ("logistic", "forest")
    assert {"difference", "se", "statistic", "p_value", "dominant"} < set(pair)
    assert set(found["best"][0]) == {"from", "to", "forecasters"}
    assert {"forecaster", "q", "loss"} < set(found["loss_at"][0])


def test_a_long_table_gives_what_the_wide_one_does(compare, examples, tmp_path):
    wide = examples / "breast_cancer_forecasts.csv"
    long = pl.read_csv(wide).with_row_index("case").unpivot(index=["case", "malignant"])
    long.write_csv(tmp_path / "long.csv")
    names = "--outcome", "malignant", "--forecaster", "variable", "--case", "case"
    found, expected = compare(tmp_path / "long.csv", *names), compare(wide, *names[:2])
    assert (found["pairs"], found["best"]) == (expected["pairs"], expected["best"])


def test_no_shared_cases_is_bad_input_and_writes_no_page(cli, tmp_path):
    (tmp_path / "in.csv").write_text("y,a,b\n1,0.5,\n0,,0.5\n")
    page = tmp_path / "out.html"
    status, _, err = cli("compare", tmp_path / "in.csv", "--outcome", "y", "--report", page)
    assert (status, page.exists()) == (2, False)
    assert "no shared cases" in err


def test_the_page_opens_with_the_verdict_and_names_stay_as_typed(cli, tmp_path):
    y = np.arange(40) % 2
    columns = {"y": y, AWKWARD: 0.1 + 0.8 * y, "_b": np.linspace(0, 1, 40), "c": np.full(40, 0.5)}
    pl.DataFrame(columns).write_csv(tmp_path / "in.csv")
    out = cli("compare", tmp_path / "in.csv", "--outcome", "y", "--report", tmp_path / "out.html")[
        1
    ]
    page = (tmp_path / "out.html").read_text()
    assert out.startswith(f"{AWKWARD} has the best mean Brier score")
    assert f'class="verdict">{html.escape(AWKWARD)} has the best' in page
    assert "<b>" not in page
    for picture in pr.compare("y", data=columns).pictures():
        figure, drawn = Figure(picture.size), io.StringIO()
        picture.draw(figure.add_subplot())
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            figure.savefig(drawn, format="svg")
        assert html.escape(AWKWARD) in drawn.getvalue(), picture.caption


@pytest.mark.parametrize("scale", ["loss", "net_benefit", "relative_value"])
def test_a_plot_draws_the_curve_with_both_sides_of_each_jump(scale):
    curve = pr.murphy([1, 0, 0], [0.6123, 0.3, 0.7])
    q, drawn = curve.plot(Figure().add_subplot(), scale=scale).lines[0].get_data()
    assert {0.6123, np.nextafter(0.6123, 0)} < set(q)
    np.testing.assert_array_equal(drawn, (curve if scale == "loss" else getattr(curve, scale))(q))


@pytest.mark.parametrize("lags", [0, 4, 10])
def test_recessions(compare, data, reference, lags):
    known = reference("forecasts")["recession_spf_probit"]["dm_brier"]["spf - probit"]
    file, names = (
        data / "forecasts/recession_spf_probit.csv",
        ("--forecast=spf", "--forecast=probit"),
    )
    (pair,) = compare(file, "--outcome=recession", *names, "--time=dt", "--lags", lags)["pairs"]
    assert pair["dominant"] == "spf"
    assert pair["statistic"] == pytest.approx(known["sandwich_bartlett"][f"lag{lags}"])


def test_flares(compare, data, reference):
    known = reference("forecasts")["solar_flares_c1"]["exact_arithmetic_not_a_peer"]
    found = compare(data / "forecasts/solar_flares_c1.csv", "--outcome=y", "--at=0.1")
    assert not any(pair["dominant"] for pair in found["pairs"])
    for ours, (start, stop, names) in zip(found["best"], known["best_by_threshold"], strict=True):
        assert (ours["from"], ours["to"]) == pytest.approx((start, stop), abs=1e-12)
        assert sorted(ours["forecasters"]) == sorted(names)
    (noaa,) = (row for row in found["loss_at"] if row["forecaster"] == "NOAA")
    assert noaa["loss"] == pytest.approx(0.0516464, abs=5e-8)


def test_governors(data, reference):
    known = reference("forecasts")["538_governors_elections"]
    given = {
        "data": pr.read_table(data / "forecasts/538_governors_elections.csv"),
        "forecaster": "forecast_type",
        "case": ["year", "state", "forecast_date", "candidate"],
    }
    rows = pr.compare("probwin_outcome", "probwin", **given)
    races = pr.compare("probwin_outcome", "probwin", cluster=["year", "state"], **given)
    assert (rows.n, rows.looks_dependent, rows.behind) == (known["n"], True, [])
    plain = pr.compare("probwin_outcome", "probwin", independent=True, **given)
    assert plain.pair("deluxe", "lite").statistic == pytest.approx(-8.85, abs=0.005)
    assert races.pair("deluxe", "lite").statistic == pytest.approx(known["t_clustered_statsmodels"])
