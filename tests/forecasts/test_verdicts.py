"""What compare claims by default: under skew and undeclared dependence, and by threshold."""

import json
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.signal import lfilter
from scipy.special import expit
from statsmodels.stats.multitest import multipletests

import propriety as pr


def table(d, **columns):
    """Cases whose Brier differences, a less b, are proportional to d."""
    y, d = np.arange(len(d)) % 2, 0.4 * d / np.abs(d).max()
    a, b = (abs(y - np.sqrt(0.25 + sign * d / 2)) for sign in (1, -1))
    return pl.DataFrame({"y": y, "a": a, "b": b, **columns})


def compare(frame, **options):
    return pr.compare("y", ["a", "b"], data=frame, **options)


def risks(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(-1.5, 1.2, n)
    noisy, sex = expit(z + rng.normal(0, 1.5, n)), rng.choice(["f", "m"], n)
    return pl.DataFrame({"y": rng.random(n) < expit(z), "a": expit(z), "b": noisy, "sex": sex})


@pytest.fixture
def sites():
    rng = np.random.default_rng(0)
    site = rng.integers(6, size=600)
    effects = np.array([1.5, -0.8, 1.2, 0.4, -0.6, 0.3])
    return table(effects[site] + rng.normal(size=600), site=[f"s{k}" for k in site])


def test_a_blunder_that_has_not_yet_happened_is_allowed_for():
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        z = rng.standard_normal(200)
        p, timid = expit(4 * z), expit(2 * z)
        sure = np.where(abs(z) > 1, np.where(z > 0, 1 - 1e-15, 1e-15), p)
        truth = np.mean(p * np.log(sure / timid) + (1 - p) * np.log((1 - sure) / (1 - timid)))
        given = rng.random(200) < p, {"timid": timid, "sure": sure}, "log"
        pairs = [pr.compare(*given, independent=textbook).pairs[0] for textbook in (False, True)]
        covered.append([pair.lower <= truth <= pair.upper for pair in pairs])
    default, textbook = np.mean(covered, axis=0)
    assert default > 0.93
    assert textbook < 0.7


@pytest.mark.parametrize("option", [{}, {"independent": True}, {"lags": 0}])
def test_intervals_and_bands_stay_within_the_rules_range(option):
    found = pr.compare([1, 0, 1], {"a": [1, 0, 0], "b": [0, 1, 1]}, **option)
    assert -1 <= found.pairs[0].lower < found.pairs[0].upper <= 1
    np.testing.assert_array_less(np.abs(found.band("a", "b")([0.2, 0.5])).max(0), [0.801, 0.501])


def test_a_few_sites_decide_the_verdict_unless_overridden(sites):
    found, plain = compare(sites), compare(sites, independent=True)
    assert (found.looks_dependent, found.behind, plain.behind) == (True, [], ["a"])
    assert "same 'site'" in found.summary()[0]
    assert found.pairs[0].se == compare(sites, cluster="site").pairs[0].se
    peer = stats.ttest_rel(*((sites[name] - sites["y"]) ** 2 for name in "ab"))
    assert plain.pairs[0].p_value == pytest.approx(peer.pvalue)


@pytest.mark.parametrize("by_site", [False, True])
def test_several_files_are_checked_as_one_and_as_groups(sites, by_site, cli, tmp_path):
    parts = sites.partition_by("site", include_key=False) if by_site else [sites[:250], sites[250:]]
    for k, part in enumerate(parts):
        part.write_csv(tmp_path / f"{k}.csv")
    found = json.loads(cli("compare", tmp_path / "*.csv", "--outcome", "y", "--json")[1])
    assert found["pairs"][0]["se"] == pytest.approx(compare(sites).pairs[0].se)


def test_dependence_left_over_after_an_option_is_used():
    rng, (station, day) = np.random.default_rng(0), np.divmod(np.arange(1200), 40)
    d = rng.normal(size=30)[station] + rng.normal(size=40)[day] + rng.normal(size=1200)
    frame = table(d, station=station, day=day, lot=rng.integers(12, size=1200))
    both = compare(frame, cluster=[["station"], ["day"]])
    assert not both.looks_dependent
    for declared in None, "station", "day":
        found = compare(frame, cluster=declared)
        assert found.looks_dependent
        assert found.pairs[0].se == pytest.approx(both.pairs[0].se)
    assert "same 'station'" in compare(frame, time="day").summary()[0]
    assert "and serial dependence" in compare(frame, time="day", cluster="station").text()


def test_a_declared_series_leaves_nothing_over():
    d = lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=700))
    day = np.datetime64("2020-01-01") + np.arange(700)
    frame = table(d, day=day, month=np.arange(700) // 30)
    assert not compare(frame, time="day").looks_dependent


@pytest.mark.parametrize("column", ["y", "a"])
def test_sorted_rows_and_renamed_outcomes_are_not_dependence(column):
    frame = risks().with_columns(b=pl.col("a") / 2)
    assert compare(frame.sort(column)).pairs[0].p_value == pytest.approx(
        compare(frame).pairs[0].p_value, rel=1e-3
    )
    y, p = np.arange(500) % 5, np.random.default_rng(0).dirichlet(np.ones(5), 500)
    named = {"name": np.array(list("vwxyz"))[y]}
    assert not pr.compare(
        y, {"a": p, "b": p**3 * [9, 1, 1, 1, 1] / (p**3 @ [9, 1, 1, 1, 1])[:, None]}, data=named
    ).looks_dependent


def test_one_large_cluster_leaves_the_test_its_power():
    group = np.append(np.zeros(600, int), 1 + np.arange(600) // 20)
    frame = table(np.random.default_rng(0).normal(0.3, 1, 1200), group=group)
    assert compare(frame, cluster="group").pairs[0].p_value < 0.001
    assert compare(frame, cluster="group", independent=True).pairs[0].p_value > 0.05


def test_a_slow_series_is_said_to_have_little_power():
    rng = np.random.default_rng(0)
    p = expit(lfilter([0.4], [1, -0.95], rng.normal(size=200)) - 2)
    found = pr.compare(rng.random(200) < p, {"a": p, "b": (p + 0.5) / 2}, time=np.arange(200))
    assert any("little power" in note for note in found.notes)


def test_the_leader_allows_for_its_own_comparisons_only():
    rng = np.random.default_rng(0)
    z = rng.normal(size=400)
    noisy = {f"f{k}": expit(z + rng.normal(0, 0.15 * k, 400)) for k in range(10)}
    found = pr.compare(rng.random(400) < expit(z), noisy)
    leader, *others = found.ranking
    pairs = [found.pair(leader, name) for name in others]
    rejected, adjusted, *_ = multipletests([pair.p_value for pair in pairs], method="holm")
    np.testing.assert_allclose(list(found.p_behind.values()), adjusted)
    assert len(found.behind) == rejected.sum() > sum(map(found.significant, pairs))


def test_no_one_is_the_clear_choice_where_never_acting_does_as_well():
    frame = risks(4000).with_columns(a=pl.col("a").clip(0, 0.6), b=pl.lit(0.99))
    found = compare(frame)
    assert any(start < 0.8 < stop for start, stop in found.standing().leads["a", "b"])
    runs = found.standing().clearly_best()["a"]
    assert runs[0][0] < 0.2 < runs[-1][1] < 0.6
    assert found.standing().no_help[-1][0] <= 0.6 < found.standing().no_help[-1][1] == 1


def test_groups_are_compared_as_their_own_tables_are():
    frame = risks()
    found = compare(frame, by="sex", at=0.2)
    for row in found.to_dict()["groups"]:
        alone = compare(frame.filter(sex=row["group"]["sex"]), at=0.2)
        assert found.groups[row["group"]["sex"]].pairs == alone.pairs
        assert row["loss_at"] == alone.loss_at
    assert found.to_frame()["sex"].to_list() == [None, "f", "m"]
    assert "By sex, allowing for 2 groups" in found.text()


def test_a_group_of_one_cluster_has_no_test(sites):
    found = compare(sites, by="site", cluster="site")
    assert np.isnan(list(found.p_winners.values())).all()
    assert "not tested" in found.text()


def test_ten_classes_fit_a_screen():
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.ones(10), (3, 100))
    found = pr.compare(rng.integers(10, size=100), dict(zip("abc", p, strict=True)))
    assert len(found.text().splitlines()) < 30


def test_a_decision_curve_has_its_lines_range_and_legend():
    frame = risks()
    found = pr.compare("y", "a", data=frame, thresholds=(0.05, 0.4))
    figure = Figure()
    ax = found.plot(figure.add_subplot(1, 2, 1), scale="net_benefit")
    lines = {line.get_label(): np.array(line.get_data()) for line in ax.lines}
    (q, treat_all), rate = lines["Treat all"], frame["y"].mean()
    np.testing.assert_allclose(treat_all, rate - (1 - rate) * q / (1 - q), atol=1e-12)
    assert (ax.get_xlim(), lines["Treat none"][1].tolist()) == ((0.05, 0.4), [0, 0])
    figure.draw_without_rendering()
    assert all(ax.bbox.contains(*x) for x in ax.get_legend().get_window_extent().corners())
    assert found.to_frame()["q"].to_list() == [k / 100 for k in range(5, 41)]


def test_the_command_draws_one_model_by_group(cli, tmp_path):
    risks().write_csv(tmp_path / "in.csv")
    options = "--outcome=y", "--forecast=a", "--by=sex", "--figure", tmp_path / "out.svg"
    assert "the clear choice is a" in cli("compare", tmp_path / "in.csv", *options)[1]
    words = " ".join(ElementTree.parse(tmp_path / "out.svg").getroot().itertext())
    assert all(word in words for word in ("Treat all", "Treat none", "sex = f", "sex = m"))


def test_the_biopsy_model_is_no_clear_choice_where_it_harms(data, reference):
    known = reference("forecasts")["biopsy_risks_cancerpredmarker"]["net_benefit"]
    rows = pr.read_table(data / "forecasts/biopsy_risks.csv")
    models = {"model": rows["cancerpredmarker"], "all": np.ones(len(rows))}
    found = pr.compare("cancer", models, data=rows, at=list(map(float, known)))
    for row in found.loss_at[::2]:
        ours = {"model": row["net_benefit"], "treat_all": row["treat_all"]}
        assert ours == pytest.approx(known[str(row["q"])])
    assert 0.2 < found.standing().clearly_best()["model"][-1][1] < 0.8
