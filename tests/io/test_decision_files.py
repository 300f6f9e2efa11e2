"""Rule names and TOML files: any input gives a result or our own error."""

import contextlib
import json
import pickle
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

import propriety as pr

R = pr.rules
LOSS = "[loss]\na = { rain = 0, dry = 2 }\nb = { rain = 3, dry = 0 }\n"
SEVERAL = """
name = "garden"
event = "rain"
[[problem]]
probability = 0.25
threshold = "2/3"
stakes = 15
[[problem]]
name = "umbrella"
probability = 0.25
[problem.utility]
"take it" = { rain = -1, dry = -2 }
"leave it" = { dry = 0, rain = -4 }
[[problem]]
probability = 0.25
threshold = [0.1, 0.3]
[[problem]]
probability = 0.25
threshold = { beta = [2, 8] }
"""
THREE = """
[loss]
back_home = { home = 0, draw = 2, away = 3 }
back_away = { home = 4, draw = 1, away = 0 }
"""
VALUE = f"""
event = "rain"
{LOSS}
[prior]
rain = 0.3
dry = 0.7
[experiment.barometer]
cost = 0.1
likelihood.rain = {{ falls = 0.8, steady = 0.2 }}
likelihood.dry = {{ falls = 0.3, steady = 0.7 }}
[experiment.three]
repeats = 3
likelihood.rain = {{ falls = 0.8, steady = 0.2 }}
likelihood.dry = {{ falls = 0.3, steady = 0.7 }}
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(content, name="plan.toml"):
        path = tmp_path_factory.getbasetemp() / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def test_the_umbrella_example_however_it_is_saved(examples, saved):
    text = (examples / "umbrella.toml").read_text()
    windows = "# Café\r\n" + text.replace("\n", "\r\n")
    paths = [saved(windows.encode(x), f"{x}.TOML") for x in ("utf-8-sig", "utf-16", "cp1252")]
    for path in [*paths, saved(text, "plain")]:
        rule = pickle.loads(pickle.dumps(pr.io.read_rule(path)))
        assert (rule.measure().atoms, rule.labels) == ({0.4: 5}, ("dry", "rain"))


def test_several_problems(saved):
    rule = pr.io.read_rule(saved(SEVERAL))
    expected = 15 * R.threshold(2 / 3) + 5 * R.threshold(0.4) + R.between(0.1, 0.3)
    expected += R.from_thresholds(stats.beta(2, 8))
    x = np.linspace(0, 1, 31)[:, None]
    np.testing.assert_allclose(rule.score([[0, 1]], x), expected.score([[0, 1]], x) / 4, atol=1e-10)
    assert (rule.name, rule.strictly_proper) == ("garden", True)
    assert "The best action in umbrella" in rule.describe().text()


@pytest.mark.parametrize("command", ["score", "compare"])
def test_a_file_works_as_a_rule_whichever_outcome_is_forecast(cli, examples, saved, command):
    rain = saved("rain,a,b\n1,0.3,0.5\n0,0.5,0.1\n0,0.4,0.5\n", "rain.csv")
    dry = saved("dry,a,b\n0,0.7,0.5\n1,0.5,0.9\n1,0.6,0.5\n", "dry.csv")
    for path in rain, dry:
        rule = ["--rule", examples / "umbrella.toml"]
        found = json.loads(cli(command, path, "--outcome", path.stem, *rule, "--json")[1])
        if command == "score":
            scores = {row["forecaster"]: row["score"] for row in found["scores"]}
            assert scores == pytest.approx({"a": 5 / 3, "b": 2 / 3})
        else:
            assert found["pairs"][0]["difference"] == pytest.approx(1)


@pytest.mark.parametrize("content", [LOSS, 'threshold = "40%"\nstakes = 5'])
def test_outcomes_in_the_files_words_need_no_event(saved, content):
    rule = pr.io.read_rule(saved(f'event = "rain"\n{content}'))
    words, a, b = ["Rain", "dry", "dry"], [0.3, 0.5, 0.4], [0.5, 0.1, 0.5]
    assert rule.score(words, a) == pytest.approx([3, 2, 0])
    table = {"dry": words, "a": a, "b": b}  # The column's name cannot turn words round.
    assert pr.compare("dry", rule=rule, data=table).scores == pytest.approx(
        {"a": 5 / 3, "b": 2 / 3}
    )
    assert pr.evaluate(words, a, rule).score == pytest.approx(5 / 3)
    running = pr.Accumulator(rule).update(words[:1], a[:1]).update(words, a)
    assert running.result().score == pytest.approx(2)
    with pytest.raises(pr.InputError, match="must hold"):
        pr.evaluate(["rain", "dry", "snow"], a, rule)
    dropping = pr.evaluate([*words, "?"], [*a, 0.5], rule, invalid="drop")
    assert dropping.score == pytest.approx(5 / 3)
    with pytest.raises(pr.InputError):  # Nothing says which column is which.
        rule.score(words, [[0.3, 0.7]] * 3)


def test_rules_that_disagree_on_the_event_do_not_choose_it(saved):
    rules = {x: pr.io.read_rule(saved(f'event = "{x}"\n{LOSS}')) for x in ("rain", "dry")}
    with pytest.raises(pr.InputError, match="Which is the event"):
        pr.evaluate(["rain", "dry"], [0.3, 0.5], rules)


@pytest.mark.parametrize(("text", "q"), [("1.1%", 0.011), ("1/3", 1 / 3)])
def test_percentages_and_fractions(saved, text, q):
    for rule in f"threshold:{text}", saved(f'threshold = "{text}"'):
        assert pr.io.read_rule(rule).measure().atoms == {q: 1}


def test_three_outcomes_are_matched_by_name(cli, saved):
    games = saved("won,a,d,h\nhome,0.8,0.1,0.1\ndraw,0.1,0.1,0.8\n", "games.csv")
    options = ["--outcome", "won", "--forecast", "away=a,draw=d,home=h", "--json"]
    found = json.loads(cli("score", games, *options, "--rule", saved(THREE))[1])
    assert found["scores"][0]["score"] == pytest.approx((4 + 1) / 2)


def test_a_smooth_file_fits_and_a_table_says_why_not(cli, examples, saved):
    fit = ["fit", "lattice", examples / "image.png", "--json", "--rule"]
    rules = saved("threshold = [0, 1]\nstakes = 2"), "brier"
    ours, brier = (json.loads(cli(*fit, rule)[1])["objective"] for rule in rules)
    assert ours == pytest.approx(brier)
    status, _, error = cli(*fit, examples / "umbrella.toml")
    assert (status, "differentiable" in error) == (2, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "needs one of .* but this has none"),
        ("event = rain", r"not valid TOML.*line 1"),
        ("threshold = 0,4", r"not valid TOML.*line 1"),
        ("treshold = 0.4", "Did you mean threshold"),
        ("threshold = 40", r"in \[0, 1\), not 40"),
        ("threshold = true", "must be a finite number"),
        ('threshold = "1/0"', "must be a finite number"),
        ("threshold = 0.4\nstakes = -1", "stakes must be finite and above 0"),
        (LOSS, "which of 'rain' and 'dry' is the event"),
        (LOSS + 'event = "rain"', "go above the first"),
        ('event = "snow"\n' + LOSS, "'snow' is neither"),
        ('event = "rain"\n' + LOSS.replace("dry = 0", "dyr = 0"), "'b' has 'rain' and 'dyr'"),
        ('event = "rain"\n' + LOSS.replace("3", "nan"), "loss.b.rain must be a finite number"),
        ('event = "a"\n' + LOSS, "Swap the rows and columns"),
        (SEVERAL.replace("0.25", "0.5"), "must sum to 1.* is 2"),
        (SEVERAL.replace("[0.1, 0.3]", "[0.3, 0.1]"), "Problem 3: A range"),
        (SEVERAL.replace("problem.utility", "utility"), "inside a problem"),
        (b"\x81\x8d\x90", "not text"),
    ],
    ids=lambda x: str(x)[-20:],
)
def test_a_malformed_file_gets_a_clear_message(saved, content, message):
    with pytest.raises(pr.InputError, match=rf"plan\.toml: .*{message}"):
        pr.io.read_rule(saved(content))


@pytest.mark.parametrize(
    "content",
    [
        "a" + ".a" * 300_000 + " = 1",
        "a" + ' . "\\""' * 100_000 + " = 1",
        "loss = " + "[" * 500_000,
        "loss = " + "{a=" * 200_000,
        "threshold = " + "9" * 5000,
        "threshold = 0x" + "f" * 5000,
        "threshold = [0x" + "f" * 5000 + "]",
        'threshold = "1e999999999/3"',
        "#" * 2**21,
        "[[problem]]\n" * 1001,
    ],
    ids=lambda x: x[:16],
)
def test_extreme_files_are_refused_in_little_memory(saved, content):
    path = saved(content)
    tracemalloc.start()
    try:
        with pytest.raises(pr.InputError) as refused:
            pr.io.read_rule(path)
        assert tracemalloc.get_traced_memory()[1] < 3e7
    finally:
        tracemalloc.stop()
    assert len(str(refused.value)) < 600


def usable(rule):
    """A rule that was read can be shown, and scores finitely inside the simplex."""
    json.loads(pr.io.to_json(rule.describe()))
    count = rule.outcomes or 2
    assert rule.fitting_only or np.isfinite(rule.losses(np.full(count, 1 / count))).all()


NUMBERS = st.one_of(st.floats(), st.floats(-1, 2), st.integers(-2, 400)).map(str)
WORDS = st.sampled_from(["beta", "Power", "threshold", "log", " brier ", "x.toml", "", "\0", "."])


@settings(max_examples=200)
@example("power:1e-310")
@given(
    st.text(max_size=30)
    | st.builds("{}:{}".format, WORDS, st.lists(NUMBERS, max_size=3).map(",".join))
)
def test_any_name_gives_a_rule_or_our_error(name):
    with contextlib.suppress(pr.InputError):
        usable(pr.io.read_rule(name))


VALUES = NUMBERS | st.sampled_from(
    ['"x"', '""', "true", "[]", "[1, 2]", "[[0]]", "{}", "{a=1}", "{beta=[1e-320,1]}", "2020-01-01"]
)


@st.composite
def edited(draw):
    """A valid file with a few values replaced, or lines dropped, moved or scrambled."""
    text = draw(st.sampled_from([SEVERAL, THREE, VALUE, VALUE]))
    for _ in range(draw(st.integers(1, 3))):
        pattern = draw(st.sampled_from([r"-?\d[\d.]*", r"(?m)(?<== ).*$", r"(?m)^.+$", r"\w+"]))
        start, stop = draw(
            st.sampled_from([m.span() for m in re.finditer(pattern, text)] or [(0, 0)])
        )
        other = st.sampled_from(["", *text.splitlines(), "rain", "loss", "rule", "event", "1"])
        new = draw(VALUES if "d" in pattern or "=" in pattern else other | st.text(max_size=3))
        text = text[:start] + new + text[stop:]
    return text


@settings(max_examples=300)
@given(edited() | st.binary(max_size=40))
def test_any_file_gives_a_result_or_our_error(saved, content):
    path = saved(content)
    with contextlib.suppress(pr.InputError):
        usable(pr.io.read_rule(path))
    with contextlib.suppress(pr.InputError):
        found = pr.decisions.rank_experiments(**pr.io.read_experiments(path))
        assert all(0 <= x <= found.perfect * (1 + 1e-9) for x in found.values.values())
        assert found.text()


def test_a_file_of_experiments(cli, saved):
    found = pr.decisions.rank_experiments(**pr.io.read_experiments(saved(VALUE)))
    assert found.values["barometer"] == pytest.approx(0.3)
    assert found.pairs[0].dominant == "three"
    out = cli("value", saved(VALUE), "--rule", "log", "--json")[1]
    assert json.loads(out)["experiments"][1]["value"] == pytest.approx(0.1104130752)
    for content, message in [
        (VALUE.replace("0.8", "0.9"), "'barometer': Each row of a likelihood"),
        (VALUE.replace(LOSS, ""), "Costs need a decision in the same units"),
        (SEVERAL, "needs a [prior]"),
    ]:
        status, _, error = cli("value", saved(content))
        assert (status, message in error) == (2, True)


def test_valuing_a_table_needs_no_event(saved):
    path = saved(VALUE.replace('event = "rain"', ""))
    found = pr.decisions.rank_experiments(**pr.io.read_experiments(path))
    assert found.values["barometer"] == pytest.approx(0.3)


def test_costs_are_not_subtracted_from_a_score_in_other_units(saved, examples, caplog):
    assert pr.io.read_experiments(saved(VALUE), "log")["costs"] == {}
    assert "Costs are left out" in caplog.text
    for content, rule in [
        (VALUE, str(examples / "umbrella.toml")),
        (VALUE.replace(LOSS, ""), "log"),
        (VALUE.replace(LOSS, 'rule = "log"\n'), "log"),
    ]:
        assert pr.io.read_experiments(saved(content), rule)["costs"]["barometer"] == 0.1


def test_names_appear_as_typed(cli, saved, tmp_path):
    name = "<b>A & $x_1$</b>"
    path = saved(VALUE.replace("barometer", f'"{name}"').replace("\na =", f'\n"{name}" ='))
    for command in "value", "rule":
        assert name in cli(command, path, "--report", tmp_path / "page.html")[1]
        page = (tmp_path / "page.html").read_text()
        assert "&lt;b&gt;A &amp; $x_1$&lt;/b&gt;" in page
        assert name not in page
    ax = pr.decisions.rank_experiments(**pr.io.read_experiments(path)).plot(Figure().add_subplot())
    assert name.replace("$", r"\$") in [label.get_text() for label in ax.get_yticklabels()]


def test_the_rule_command(cli, examples):
    found = json.loads(cli("rule", examples / "biopsy.toml", "--json")[1])
    expected = [{"threshold": 2 / 282, "stakes": 282}, {"threshold": 13 / 118, "stakes": 118}]
    assert found["atoms"] == expected
    half = json.loads(cli("rule", "brier", "--json")[1])["losses"][6]
    assert list(half.values()) == [0.5, 0.25, 0.25, 0.25, 2]
