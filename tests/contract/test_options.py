"""Every option of every command runs.

``runs/`` has a file a command, and each line of it is one run's arguments, in a folder of made-up
files. The options that commands share are added to the first line, so it should read a table.
"""

import pkgutil
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import typer

import propriety as pr
from propriety.cli import app, commands

RUNS = Path(__file__).with_name("runs")
COMMANDS = [module.name for module in pkgutil.iter_modules(commands.__path__)]
SHARED = [
    "--json --output out.parquet",
    "--report out.html --figure out.svg",
    "--save out.propriety",
    "--na ? --not-na NA --delimiter , --decimal . --dates dmy --encoding utf-8 --skip 0",
    "--totals keep --header-rows 1",
    "--scheduler {scheduler}",
]
# Whole runs, for each command that judges forecasts against outcomes.
FORMS = [
    "rows.csv --outcome y --forecast a,b --logits --ragged --frequency times",
    "odds.csv --outcome y --forecast 0=lay,1=back --forecast 0=back,1=lay --odds --margin shin",
    "rows.csv --outcome count --forecast poisson(dose) --forecast negative-binomial(dose,3) "
    "--above 1",
    "sides.csv --truth rows.csv --outcome won --case id --category side --forecaster who "
    "--forecast p --event won",
    "hub --target change --where model_id=hub-ensemble --where model_id=lab-arima",
]


def options_of(name):
    """The names of each option, such as ``--field`` and ``--no-field``."""
    command = typer.main.get_command(app._application(name.split("_")))
    for word in name.split("_"):
        command = command.commands[word]
    every = [[*one.opts, *one.secondary_opts] for one in command.params]
    return [{x for x in names if x.startswith("--")} for names in every if "--" in "".join(names)]


def runs_of(name):
    path = RUNS / f"{name}.txt"
    own = path.read_text("utf-8").splitlines() if path.exists() else [""]
    known = set().union(*options_of(name))
    own += FORMS if {"--logits", "--outcome"} <= known else []
    return own + [f"{own[0]} {more}" for more in SHARED if more.split()[0] in known]


@pytest.fixture(scope="module")
def files(tmp_path_factory, examples):
    folder, rng, n = tmp_path_factory.mktemp("files"), np.random.default_rng(0), 144
    shutil.copytree(examples, folder / "examples")
    truth, dose = rng.uniform(0.1, 0.9, n).round(3), rng.uniform(0.5, 2, n).round(2)
    y = rng.binomial(1, truth)
    rows = pl.DataFrame(
        {
            "y": y,
            "a": truth,
            "b": rng.uniform(0.1, 0.9, n).round(3),
            "percent": (100 * truth).round(1),
            "won": np.where(y, "won", "lost"),
            "u": rng.binomial(1, 0.3 + 0.4 * y),
            "v": rng.binomial(1, 0.5, n),
            "kind": rng.choice(["low", "mid", "high"], n),
            "dose": dose,
            "count": rng.poisson(1 + dose).clip(max=9),
            "caught": 1 + rng.poisson(0.8, n),
            "site": [f"s{i % 24}" for i in range(n)],
            "times": rng.integers(1, 4, n),
            "day": np.datetime64("2024-01-01") + np.arange(n),
            "id": [f"n{i}" for i in range(n)],
            "row": np.arange(n) // 12,
            "column": np.arange(n) % 12,
        }
    )
    rows.write_csv(folder / "rows.csv")
    odds = {"back": 0.1 + 0.9 / truth, "lay": 0.1 + 0.9 / (1 - truth)}
    pl.DataFrame({"y": y, **odds}).write_csv(folder / "odds.csv")
    rows.write_csv(folder / "bare.csv", include_header=False)
    rows.write_excel(folder / "rows.xlsx", worksheet="Data")
    long = rows.unpivot(["a", "b"], index=["id", "y"], variable_name="who", value_name="p")
    long.write_csv(folder / "long.csv")
    sides = long.select("id", "who", won="p", lost=1 - pl.col("p"))
    sides = sides.unpivot(index=["id", "who"], variable_name="side", value_name="p")
    sides.write_csv(folder / "sides.csv")
    runpy.run_path(examples / "make_contests.py")["hub"](np.random.default_rng(0), folder / "hub")
    pl.DataFrame({"from": rows["id"][:-1], "to": rows["id"][1:]}).write_csv(folder / "chain.csv")
    (folder / "edges.csv").write_text("from,to\ny,u\n")
    for name, cells in {"grid": y, "height": dose, "mask": np.arange(n) > 5}.items():
        np.savetxt(folder / f"{name}.csv", cells.reshape(12, 12), "%g", ",")
    sequences = ["ACGUAC", *map("".join, rng.choice(list("ACGU-"), (29, 6)))]
    (folder / "rows.fasta").write_text("".join(f">s{i}\n{x}\n" for i, x in enumerate(sequences)))
    hairpin = pr.read_alignment(examples / "hairpin.fasta", focus="hairpin").sequences[0]
    atom = "ATOM  {0:5}  C1'   {1} A{0:4}    {0:8.3f}   0.000   0.000  1.00  0.00           C\n"
    (folder / "hairpin.pdb").write_text("".join(atom.format(*x) for x in enumerate(hairpin, 1)))
    (folder / "weights.txt").write_text("0.5\n" * 30)
    alignment = pr.read_alignment(folder / "rows.fasta", focus="s0")
    pr.save(pr.fit(pr.models.Potts(), alignment), folder / "potts.propriety")
    pr.save(pr.recalibrate("y", "a", data=rows), folder / "map.propriety")
    mutants = pl.DataFrame({"mutant": ["A1C", "C2G"], "batch": ["x", "z"]})
    mutants.write_csv(folder / "mutants.csv")
    mutants.write_excel(folder / "mutants.xlsx", worksheet="Data")
    (folder / "mutants.txt").write_text("A1C\nC2G\n")
    return folder


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **settings) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_in_a_run(name):
    used = {word for run in runs_of(name) for word in shlex.split(run)}
    assert [names for names in options_of(name) if not names & used] == []


@pytest.mark.parametrize(("name", "run"), [(x, run) for x in COMMANDS for run in runs_of(x)])
def test_a_run_succeeds(name, run, cli, files, monkeypatch, request):
    monkeypatch.chdir(files)
    if "{scheduler}" in run:
        run = run.format(scheduler=request.getfixturevalue("scheduler"))
    arguments = shlex.split(run)
    status, out, error = cli(*name.split("_"), *arguments)
    assert status == 0, error
    assert out.strip()
    for written in {word for word in arguments if word.startswith("out.")}:
        assert (files / written).stat().st_size
        (files / written).unlink()
