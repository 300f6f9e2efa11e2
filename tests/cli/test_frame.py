"""What every command shares: outputs, exit statuses, interrupts, and files that have gone wrong."""

import json
import os
import pkgutil
import re
import signal
import subprocess
import sys

import pytest

import propriety as pr
from propriety.cli import commands

TABLE = "y,a,b\n1,0.6,0.7\n0,0.1,0.3\n1,0.8,0.4\n"
SCORE = ("score", "in.csv", "--outcome", "y")
COMMANDS = [module.name.split("_") for module in pkgutil.iter_modules(commands.__path__)]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PROPRIETY_DEBUG", raising=False)
    (tmp_path / "in.csv").write_text(TABLE)
    return tmp_path / "in.csv"


def brier(cli, *options):
    status, out, error = cli(*SCORE, "--rule", "brier", "--json", *options)
    assert status == 0, error
    return {row["forecaster"]: row["score"] for row in json.loads(out)["scores"]}, error


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_every_command_has_help_and_the_shared_outputs(cli, words):
    status, out, _ = cli(*words, "--help")
    out = re.sub("\x1b.*?m", "", out)
    assert status == 0
    assert all(option in out for option in ("--json", "--report", "--output", "--save"))


def test_a_report_names_its_command_and_file(cli, table):
    assert cli("score", table, "--outcome", "y", "--no-decompose", "--report", "out.html")[0] == 0
    assert "<h1>propriety score: in.csv</h1>" in table.with_name("out.html").read_text("utf-8")


def test_version(cli):
    status, out, _ = cli("--version")
    assert status == 0
    assert re.fullmatch(r"propriety \d\S+\n", out)


def test_json_is_alone_on_standard_output_and_matches_the_file(cli, table):
    table.write_text("A title\n" + TABLE)
    scores, error = brier(cli, "--output", "out.csv")
    assert "Note: Passed over line 1" in error
    written = pr.read_table("out.csv")
    assert dict(zip(written["forecaster"], written["score"], strict=True)) == scores


@pytest.mark.parametrize(
    "arguments",
    [
        (*SCORE, "--output", "in.csv"),
        (*SCORE, "--report", "./in.csv"),
        (*SCORE, "--output", "soft.csv"),
        (*SCORE, "--output", "hard.csv"),
        (*SCORE, "--rule", "costs.toml", "--report", "costs.toml"),
        (*SCORE, "--output", "new.csv", "--report", "new.csv"),
        ("score", "i*.csv", "--outcome", "y", "--output", "in.csv"),
        ("fit", "ising", "in.csv", "--save", "in.csv"),
    ],
    ids=" ".join,
)
def test_no_command_overwrites_its_input(cli, table, arguments):
    os.symlink("in.csv", "soft.csv")
    os.link("in.csv", "hard.csv")
    table.with_name("costs.toml").touch()
    status, out, error = cli(*arguments)
    assert (status, out) == (2, "")
    assert "would overwrite" in error
    assert table.read_text() == TABLE


def test_a_file_that_only_another_file_names_is_not_overwritten(cli, table):
    costs = table.with_name("costs.toml")
    costs.write_text("threshold = 0.2")
    table.with_name("tests.toml").write_text(
        'rule = "costs.toml"\n[prior]\nyes = 0.3\nno = 0.7\n[experiment.swab]\n'
        "likelihood.yes = { up = 0.8, down = 0.2 }\nlikelihood.no = { up = 0.3, down = 0.7 }"
    )
    status, _, error = cli("value", "tests.toml", "--report", "costs.toml")
    assert (status, costs.read_text()) == (2, "threshold = 0.2")
    assert "would overwrite the input" in error


@pytest.mark.parametrize("name", ["/dev/stdout", "log"])
def test_an_output_that_the_shell_appends_to_keeps_what_it_held(table, name):
    log = table.with_name("log")
    log.write_text("earlier\n")
    code = f"import propriety as pr; pr.io.write_weights([0.5], {name!r}); print('later')"
    with log.open("a") as stream:
        subprocess.run([sys.executable, "-c", code], stdout=stream, check=True)
    assert log.read_text().split() == ["earlier", "0.5", "later"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("scor",), "score"),
        (("score", "in.csv"), "outcome"),
        (("score", "absent.csv", "--outcome", "y"), "Cannot read absent.csv"),
        ((*SCORE, "--forecast", "aa"), "Did you mean 'a'"),
        (("score", "absent.csv", "--outcome", "y", "--output", "x.txt"), "must end in"),
        (("score", "absent.csv", "--outcome", "y", "--report", "no/x.html"), "does not exist"),
    ],
)
def test_bad_input_exits_with_2_and_outputs_are_checked_first(cli, arguments, message):
    status, out, error = cli(*arguments)
    assert (status, out) == (2, "")
    assert message in error


@pytest.mark.parametrize(
    ("failure", "expected", "message"),
    [
        (pr.EstimateError("None exists."), 3, "Error: None exists.\n"),
        (MemoryError(), 2, "more memory"),
        (KeyboardInterrupt(), 130, ""),
        (KeyError("slip"), 1, "PROPRIETY_DEBUG"),
    ],
)
def test_a_failure_has_its_status_and_writes_nothing(cli, monkeypatch, failure, expected, message):
    def fail(*args, **kwargs):
        raise failure

    monkeypatch.setattr(pr, "evaluate", fail)
    status, out, error = cli(*SCORE, "--output", "out.csv", "--report", "out.html")
    assert (status, out, os.listdir()) == (expected, "", ["in.csv"])
    assert message in error
    assert "Traceback" not in error


def test_control_characters_in_names_do_not_reach_the_terminal(cli, table):
    table.write_text(TABLE.replace("a", "a\x1b[2J"))
    _, out, _ = cli(*SCORE)
    assert r"a\x1b[2J" in out
    assert "\x1b" not in out


def test_options_for_reading_reach_the_reader(cli, table):
    table.write_bytes("x\n1:0,5\n0:—\n".encode("mac-roman"))
    reading = ["--skip", 1, "--no-header", "--delimiter", ":", "--decimal", ",", "--na", "—"]
    scores, _ = brier(cli, "--outcome", "x0", "--encoding", "mac-roman", *reading)
    assert scores == {"x1": 0.25}


@pytest.mark.parametrize("cell", ["about 0.4", "#DIV/0!", "4", "-0.01", "0..4", "O.4", "inf"])
def test_one_bad_cell_does_not_hide_a_forecaster(cli, table, cell):
    table.write_text(TABLE.replace("0.4", cell))
    status, _, error = cli(*SCORE)
    assert status == 2
    assert re.search(f"'b'.*{re.escape(cell)}.*line 4.*--na", error)
    for way_out in [("--na", cell), ("--invalid", "drop")]:
        assert brier(cli, *way_out)[0] == pytest.approx({"a": 0.085, "b": 0.09})


def test_percentages(cli, table):
    table.write_text("y,a\n0,25\n1,70\n0,5\n")
    status, _, error = cli(*SCORE)
    assert status == 2
    assert re.search("percentages.*--percent", error)
    expected = pytest.approx({"a": (0.25**2 + 0.3**2 + 0.05**2) / 3})
    assert brier(cli, "--percent")[0] == expected
    table.write_text("y,a\n0,25%\n1,70%\n0,5%\n")
    assert brier(cli)[0] == brier(cli, "--percent")[0] == expected


def test_the_raw_flare_file(cli, data):
    arguments = ("score", data / "forecasts" / "solar_flares_c1_raw.csv", "--outcome", "rlz.C1")
    status, _, error = cli(*arguments)
    assert status == 2
    assert re.search(r"Column '\w+'.*-0\.01.*--na", error)
    status, _, error = cli(*arguments, "--na", "-0.01")
    assert status == 0
    assert re.search(r"'ASAP'.*\(empty\)", error)


def start(*arguments, **streams):
    command = [sys.executable, *arguments]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **streams)


def test_ctrl_c_stops_a_real_process_quietly():
    os.mkfifo("pipe")
    arguments = ("score", "pipe", "--outcome", "y", "--output", "out.csv")
    # Started in the background, as in CI, a process inherits a SIGINT that is ignored.
    listen = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    # Opening the pipe waits until the command has opened it too.
    with start("-m", "propriety", *arguments, **listen) as process:
        with open("pipe", "w"):
            process.send_signal(signal.SIGINT)
        error = process.communicate(timeout=60)[1]
    assert (process.returncode, error.strip()) == (130, "")
    assert not os.path.exists("out.csv")


def test_a_small_job_imports_nothing_heavy_and_survives_a_closed_pipe():
    arguments = ("-X", "importtime", "-m", "propriety", *SCORE, "--output", "out.csv")
    with start(*arguments, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        error = process.stderr.read()
    imported = set(re.findall(r"\| +(\w+)$", error, re.M))
    assert "polars" in imported
    assert not imported & {"numba", "matplotlib", "pandas", "sklearn", "formulaic", "dask", "jax"}
    assert "Error" not in error
    assert len(pr.read_table("out.csv")) == 4


def test_a_name_with_a_comma_and_a_network_with_no_edges(cli, tmp_path):
    rows, edges = tmp_path / "rows.csv", tmp_path / "edges.csv"
    rows.write_text('a,"b, c",d\n' + "0,0,0\n0,1,1\n1,0,1\n1,1,0\n" * 10)
    fit = "fit", "ising", rows, "--columns", 'a,"b, c"'
    assert cli(*fit, "--select", "ebic", "--edge-list", edges)[0] == 0
    assert edges.read_text().split() == ["from,to,weight"]
    status, out, _ = cli(*fit, "--edges", edges)
    assert status == 0
    assert "b, c" in out
