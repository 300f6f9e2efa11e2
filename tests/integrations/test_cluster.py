"""A real cluster of worker processes on loopback gives the answers that one process gives."""

import itertools
import json
import os
import signal
import socket

import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import propriety as pr
from propriety._base.partitions import OnWorkers

LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        silence_logs=50,
    ) as running:
        yield running


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


def cases(n=3000):
    rng = np.random.default_rng(0)
    p, x = rng.random(n), rng.normal(size=n)
    frame = {"y": rng.binomial(1, p), "p": p, "q": p.round(1).clip(0.1, 0.9), "w": rng.random(n)}
    frame |= {
        "x": x,
        "count": rng.poisson(np.exp(1 + x / 2)),
        "site": np.sort(rng.integers(40, size=n)),
    }
    frame |= {name: rng.binomial(1, p) for name in "abc"}
    # The first partitions never see the last level.
    return pd.DataFrame(frame | {"kind": np.where(np.arange(n) < n - 200, "common", "rare")})


def sequences():
    rng = np.random.default_rng(0)
    codes = (rng.integers(4, size=(300, 1)) + rng.poisson(0.8, size=(300, 8))) % 4
    return ["".join(row) for row in np.array(list("ACGU"))[codes]]


def figures(evaluation):
    keys = ("score", "miscalibration", "discrimination", "uncertainty")
    return [[row[key] for key in keys] for row in evaluation.to_dict()["scores"]]


def test_scores(client):
    frame = cases()
    here, there = (
        pr.evaluate("y", ["p", "q"], data=data, weight="w", by="kind")
        for data in (frame, dd.from_pandas(frame, 5))
    )
    np.testing.assert_allclose(figures(there), figures(here), rtol=1e-9)
    y, p = (da.from_array(frame[name].to_numpy(), 700) for name in "yp")
    assert pr.evaluate(y, p, rule=pr.rules.brier).score == pytest.approx(
        ((frame.y - frame.p) ** 2).mean(), rel=1e-9
    )


@pytest.mark.parametrize(
    "model", [pr.models.Ising(["a", "b", "c"]), pr.models.Counts("count ~ x + kind", "com-poisson")]
)
def test_fits(client, model):
    frame = cases()
    here, there = (
        pr.fit(model, data, weight="w", cluster="site")
        for data in (frame, dd.from_pandas(frame, 5))
    )
    assert (there.n, list(there.names)) == (here.n, list(here.names))
    np.testing.assert_allclose(there.estimate, here.estimate, atol=1e-7)
    np.testing.assert_allclose(there.se, here.se, rtol=1e-6)


def test_potts(client):
    model = pr.models.Potts(tolerance=1e-8)
    here, there = (
        pr.fit(model, data) for data in (sequences(), db.from_sequence(sequences(), 100))
    )
    assert there.objective == pytest.approx(here.objective, rel=1e-7)
    np.testing.assert_allclose(there.estimate, here.estimate, atol=2e-3)


def test_the_command_line(cluster, cli, tmp_path):
    frame = cases()
    for part in range(3):
        frame[part * 1000 : (part + 1) * 1000].to_csv(tmp_path / f"{part}.csv", index=False)
    (tmp_path / "rna.txt").write_text("\n".join(sequences()))
    files = tmp_path / "*.csv"
    for command, value in [
        (["score", files, "--outcome", "y", "--forecast", "p"], lambda x: x["scores"][0]["score"]),
        (["fit", "ising", files, "--columns", "a,b,c"], lambda x: x["objective"]),
        (["fit", "counts", files, "--formula", "count ~ x"], lambda x: x["objective"]),
        (["fit", "potts", tmp_path / "rna.txt", "--tolerance", "1e-10"], lambda x: x["objective"]),
    ]:
        here, there = (
            value(json.loads(cli(*command, "--json", *more)[1]))
            for more in ([], ["--scheduler", cluster.scheduler_address])
        )
        assert there == pytest.approx(here, rel=1e-9)


def test_an_error_on_a_worker_reaches_the_user(cluster, cli, tmp_path):
    (tmp_path / "bad.csv").write_text("y,p\n1,0.5\n0,1.5\n")
    arguments = ["score", tmp_path / "bad.csv", "--outcome", "y", "--forecast", "p"]
    status, _, err = cli(*arguments, "--scheduler", cluster.scheduler_address)
    assert status == 2
    assert "line 3" in err


def test_an_address_with_no_scheduler(cli, examples, monkeypatch):
    monkeypatch.setattr(pr.integrations.dask, "_PATIENCE", 0.3)
    with socket.socket() as silent:  # Bound, so that nothing else can be at this port.
        silent.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{silent.getsockname()[1]}"
        status, _, err = cli("fit", "ising", examples / "wine_high_low.csv", "--scheduler", address)
    assert status == 2
    assert "No Dask scheduler answers" in err


JOBS = {
    "scores": (lambda data: figures(pr.evaluate("y", "p", data=data)), 1, 1e-9),
    "counts": (lambda data: pr.fit(pr.models.Counts("count ~ x"), data).estimate, 8, 1e-9),
    "ising": (lambda data: pr.fit(pr.models.Ising(["a", "b", "c"]), data).estimate, 5, 1e-6),
    "potts": (lambda data: pr.fit(pr.models.Potts(tolerance=1e-9), data).objective, 5, 1e-8),
}


@pytest.mark.parametrize("job", JOBS)
def test_a_worker_killed_in_mid_run(client, tmp_path, monkeypatch, job):
    run, fatal_pass, tolerance = JOBS[job]
    marker, passes, collect = tmp_path / "killed", itertools.count(1), OnWorkers.collect

    def die_once():
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    def fatal(self, function, *args):
        """The worker dies at a later pass, when it holds some of the pieces."""
        if next(passes) != fatal_pass:
            return collect(self, function, *args)
        return collect(self, lambda *given: die_once() or function(*given), *args)

    monkeypatch.setattr(OnWorkers, "collect", fatal)
    data = sequences() if job == "potts" else cases()
    spread = db.from_sequence(data, 100) if job == "potts" else dd.from_pandas(data, 4)
    np.testing.assert_allclose(run(spread), run(data), tolerance)
    assert marker.exists()
