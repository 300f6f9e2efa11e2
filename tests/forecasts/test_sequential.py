"""Comparisons that hold at every look, and their saved state."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import integrate
from scipy.special import expit

import propriety as pr
from propriety.forecasts.comparison import evalues


def season(n=900, seed=0, spreads=(0.2, 1.5, 0.8)):
    rng = np.random.default_rng(seed)
    z = rng.normal(0, 1.5, n)
    noisy = {x: expit(z + rng.normal(0, s, n)) for x, s in zip("abc", spreads, strict=False)}
    day, kind = np.datetime64("2020-01-01") + np.arange(n), rng.choice(["u", "v"], n)
    return pl.DataFrame({"y": rng.random(n) < expit(z), **noisy, "day": day, "kind": kind})


def watch(frame, **options):
    return pr.compare("y", data=frame, **{"sequential": True} | options)


def figures(found):
    return np.array([[x.difference, x.lower, x.upper, x.e_value] for x in found.pairs])


@pytest.mark.parametrize(("total", "spread"), [(0.0, 1.0), (9.0, 4.0), (40.0, 90.0)])
def test_the_e_value_is_the_mixture_that_it_stands_for(total, spread):
    rho = 10 / (2 * np.log(20) + np.log1p(2 * np.log(20)))

    def mixed(total, spread):
        # With u = 1 - 2λ, the integrand is exp(λ·total - ψ(λ)·spread) times the mixing density.
        power, rate = (spread + rho) / 4 - 1, (spread + rho) / 4 + total / 2
        return integrate.quad(lambda u: u**power * np.exp((1 - u) * rate), 0, 1)[0]

    ours = evalues.log_e_value(np.array(total), np.array(spread), 0.05, 1)
    assert np.exp(ours) == pytest.approx(mixed(total, spread) / mixed(0, 0), rel=1e-6)


def test_flares(data, reference):
    known = reference("forecasts")["solar_flares_c1_sequential"]
    rows = pr.read_table(data / "forecasts/solar_flares_c1.csv")
    pair = pr.compare("y", data=rows, time="date", sequential=True).pair("ASSA", "NOAA")
    for key in "difference", "lower", "upper", "e_value":
        assert getattr(pair, key) == pytest.approx(known[key], rel=1e-7)


def test_looking_after_every_case_seldom_finds_a_false_winner():
    false = 0
    for seed in range(60):
        _, _, lower, upper = watch(season(400, seed, (1, 1)), lags=0).history("a", "b")
        assert len(lower) == 400
        false += bool((lower > 0).any() or (upper < 0).any())
    assert false <= 3
    assert watch(season()).behind[-1] == "b"


@pytest.mark.parametrize("options", [{}, {"lags": 3}, {"time": "day", "by": "kind"}])
def test_updates_through_a_file_give_what_one_run_does(options, tmp_path):
    frame = season()
    whole, found = watch(frame, **options), watch(frame[:1], **options)
    for part in frame[1:3], frame[3:500], frame[500:]:
        pr.save(found, tmp_path / "state")
        found = pr.load(tmp_path / "state")
        found = found.update("y", ["c", "a", "b"], data=part, time=options.get("time"))
    np.testing.assert_allclose(figures(found), figures(whole))
    np.testing.assert_allclose(found.history("b", "a"), whole.history("b", "a"))
    for key, group in found.groups.items():
        np.testing.assert_allclose(figures(group), figures(watch(frame.filter(kind=key))))


def test_lags_centre_each_difference_on_what_was_known():
    frame = season(50, spreads=(0.2, 1.5))
    d = ((frame["a"] - frame["y"]) ** 2 - (frame["b"] - frame["y"]) ** 2).to_numpy()
    spread = sum((d[t] - (d[: t - 2].mean() if t > 2 else 0)) ** 2 for t in range(50))
    assert watch(frame, lags=2).spreads[-1, 0] == pytest.approx(spread)


def test_the_command_continues_a_growing_file_and_never_counts_twice(cli, tmp_path):
    frame, file = season(), tmp_path / "in.csv"

    def run(rows, state, *options):
        rows.write_csv(file)
        return cli("compare", file, "--outcome=y", "--state", tmp_path / state, *options)

    for stop in 300, 900, 900:
        found = json.loads(run(frame[:stop], "timed", "--time=day", "--json")[1])
    assert (found["n"], found["dropped"]) == (900, 900)
    assert found["pairs"][0]["e_value"] == pytest.approx(watch(frame).pairs[0].e_value)
    assert run(frame[:300], "plain")[0] == 0
    before = (tmp_path / "plain").read_bytes()
    assert "count twice" in run(frame, "plain")[2]
    assert "--rule brier, not spherical" in run(frame[300:], "plain", "--rule=spherical")[2]
    assert "not a whole file" in run(frame, "in.csv")[2]
    assert (tmp_path / "plain").read_bytes() == before


def test_a_decision_keeps_its_units_and_its_evidence():
    frame, loss = season(), np.array([[0, 900], [100, 0]])
    pounds = watch(frame, rule=pr.rules.from_decision(loss=loss))
    plain = watch(frame, rule="threshold:0.1")
    np.testing.assert_allclose(figures(pounds), figures(plain) * [1000, 1000, 1000, 1])
    with pytest.raises(pr.InputError, match="another table"):
        watch(frame, rule=pr.rules.from_decision(loss=loss.T), sequential=pounds)


def test_a_hedge_that_loses_most_sets_the_range():
    rule = pr.rules.from_decision(loss=[[0, 5, 5], [5, 0, 5], [5, 5, 0], [1, 1, 30]])
    p = np.random.default_rng(0).dirichlet(np.ones(3), (2, 20))
    assert pr.compare(np.arange(20) % 3, {"a": p[0], "b": p[1]}, rule, sequential=True).gap == 30


def test_cases_of_one_time_make_one_step():
    frame = season(200)
    found = watch(pl.concat([frame] * 4), time="day")
    assert found.n == 800
    np.testing.assert_allclose(figures(found), figures(watch(frame)))
    with pytest.raises(pr.InputError, match="--time COL"):
        watch(pl.concat([frame] * 4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "log"}, "bounded rule"),
        ({"weight": "a"}, "--weight"),
        ({"cluster": "kind"}, "--cluster"),
        ({"at": 0.2}, "threshold:Q"),
        ({"sequential": pr.rules.brier}, "Only a sequential"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pr.InputError, match=message):
        watch(season(30), **options)


def test_forecasts_that_overlap_need_their_lags():
    frame = season(100).drop("day", "kind")[np.arange(400) // 4]
    with pytest.raises(pr.InputError, match="seem to overlap"):
        watch(frame)
    assert watch(frame, lags=3).pairs[0].upper > watch(frame, lags=0).pairs[0].upper
