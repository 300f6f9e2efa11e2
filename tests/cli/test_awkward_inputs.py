"""Inputs that have tripped other tools, typed at the command line."""

import json
import math

import pytest


@pytest.fixture
def run(cli, tmp_path):
    """Run a command on a file of these space-separated lines; returns its JSON or its error."""

    def run(command, lines, *options, status=0):
        (tmp_path / "input").write_text(lines.replace(" ", "\n"))
        found, out, err = cli(*command.split(), tmp_path / "input", *options, "--json")
        assert found == status, err
        return err if status else json.loads(out)

    return run


@pytest.mark.parametrize(
    ("lines", "options", "expected"),
    [
        ("y,p 1,0.9 1,0.9", "--rule log", -math.log(0.9)),
        ("y,a,b dog,1,0 cat,0,1", "--rule log --forecast dog=a,cat=b", 0),
        ("y,a,b,c u,.5,.5,0 v,.5,.5,0", "--rule brier --forecast u=a,v=b,w=c", 0.5),
        ("y,p 1,1e-20", "--rule log", 20 * math.log(10)),
        ("y,p 0,1e-20", "--rule log", 1e-20),
        ("y,a,b,c w,1,0,0", "--rule rps --forecast u=a,v=b,w=c", 2),
        ("y,p 0,25% 1,75%", "--rule brier", 0.0625),
        ("y,p 1,0.3", "--rule threshold:30%", 0.7),
        ("y,p,w 0,1,0 1,0.5,2", "--rule log --weight w", math.log(2)),
    ],
)
def test_scores(run, lines, options, expected):
    (found,) = run("score", lines, "--outcome", "y", *options.split())["scores"]
    assert found["score"] == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_decision_file_takes_no_action_at_its_threshold(run, tmp_path):
    (tmp_path / "rule.toml").write_text('event = "y"\nthreshold = 0.3\n')
    for y, expected in enumerate([0, 0.7]):
        found = run("score", f"y,p {y},0.3", "--outcome", "y", "--rule", tmp_path / "rule.toml")
        assert found["scores"][0]["score"] == pytest.approx(expected)


def test_missing_days_need_their_code_and_empty_columns_are_named(run):
    lines = "y,a,b 1,0.75,NA 0,-0.01,NA 0,0.25,NA"
    error = run("score", lines, "--outcome", "y", status=2)
    assert all(word in error for word in ("'a'", "'-0.01' on line 3", "--na", "--forecast"))
    found = run("score", lines, "--outcome", "y", "--na", "-0.01")
    assert (found["n"], found["scores"][0]["score"]) == (2, 0.0625)
    assert "'b' (empty)" in " ".join(found["notes"])


@pytest.mark.parametrize("q", ["0.2", "20%", "1/5"])
def test_net_benefit_however_the_threshold_is_typed(run, q):
    options = "--outcome", "y", "--at", q, "--level", "90%"
    rows = run("compare", "y,A,B 1,0.6,0.6 0,0.1,0.3", *options)["loss_at"]
    assert [row["net_benefit"] for row in rows] == pytest.approx([0.5, 0.375])


def test_a_threshold_that_is_no_number_gets_an_example(run):
    assert "10%" in run("compare", "y,A,B 1,0.6,0.6", "--outcome", "y", "--at", "ten", status=2)


def test_a_group_whose_truncated_counts_are_all_one_is_named(run):
    lines = "y,g 1,a 1,a 1,a 1,b 2,b 3,b 1,b"
    assert "g = a" in run("fit counts", lines, "--formula", "y ~ g", "--lowest", 1, status=3)
    assert "g = a" in run("population", lines, "--formula", "y ~ g", status=3)
